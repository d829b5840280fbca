"""One run of an answer: the arguments that it is given, and the record of what it did."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import papergpu as pg
from papergpu import draw
from papergpu.exercises import exhibit

from ..arrays import random_values, scatter
from ..lesson_01 import overlap
from .solutions import list_pieces

MOST_VALUES = 10_000  # A larger array holds no data, and is only timed.


class Piece(NamedTuple):
    """The arguments of a `memcpy2d`. A flat `memcpy` is one row, whose pitches are its width."""

    dst: Any
    dst_pitch: int
    src: Any
    src_pitch: int
    width: int
    height: int

    @property
    def nbytes(self) -> int:
        return self.width * self.height

    @property
    def flat(self) -> bool:
        return self.height == 1 and self.src_pitch == self.dst_pitch == self.width


def pieces_between(source: pg.Layout, inputs: Any, target: pg.Layout, outputs: Any) -> list[Piece]:
    """The `pieces` that exercises 4 and 5 are given."""
    return [Piece(*piece) for piece in list_pieces(source, inputs, target, outputs, overlap)]


def exchange(machine: Any, source: pg.Layout, inputs: Any, target: pg.Layout, outputs: Any) -> None:
    """The `exchange` that exercises 2 and 6 are given. It sends the pieces in rounds."""
    pieces, gpus = pieces_between(source, inputs, target, outputs), len(machine.devices)
    for piece in sorted(pieces, key=lambda p: (p.dst.device - p.src.device) % gpus):
        machine.memcpy2d(*piece)


def twiddle_factors(shape: tuple[int, ...]) -> NDArray[Any]:
    """What the four-step method multiplies a table of this shape by."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.asarray(np.exp(-2j * np.pi * rows * columns / prod(shape)))


class Trial:
    """A machine with random values `x` in `inputs`, and NaN in `outputs` so that a gap shows.

    `name` is what the exercise calls `outputs`. `pieces` are the copies of a right answer. After
    `run`, `copies` are those that the answer made, or tried to, in the same form.
    """

    def __init__(
        self, profile: str, source: pg.Layout, target: pg.Layout, name: str = "outputs"
    ) -> None:
        gpus = 1 + max(brick.device for brick in source.bricks + target.bricks)
        self.machine = pg.Machine(profile, gpus, data=prod(source.shape) <= MOST_VALUES)
        self.source, self.target, self.timeline = source, target, self.machine.timeline
        self.x = random_values(source.shape if self.machine.data else (1, 1))
        self.inputs = scatter(self.machine, source, self.x, "inputs")
        self.outputs = scatter(self.machine, target, self.x * np.nan, name)
        self.pieces = pieces_between(source, self.inputs, target, self.outputs)
        self.crossing = [piece for piece in self.pieces if piece.src.device != piece.dst.device]

    def run(self, answer: Any, *more: Any) -> None:
        """Call `answer` on the idle machine, and keep what it submitted, even if it fails."""
        self.start, first = self.machine.synchronize(), len(self.timeline.events)
        inputs, outputs, refused = list(self.inputs), list(self.outputs), []
        try:
            answer(self.machine, self.source, inputs, self.target, outputs, *more)
            self.machine.synchronize()
        except pg.GpuError as error:
            sides = getattr(error, "dst", None), getattr(error, "src", None)
            if all(isinstance(side, pg.Buffer) for side in sides):
                refused = [_as_piece(error.copy, *sides)]
            raise
        finally:
            self.events = self.timeline.events[first:]
            self.work = [event for event in self.events if event.device is not None]
            self.sends = [event for event in self.work if event.direction == "peer"]
            on_gpus = [e for e in self.work if e.kind == "copy" and e.direction in ("d2d", "peer")]
            self.copies = [_as_piece(e.copy, *_pointers(e)) for e in on_gpus] + refused

    @property
    def seconds(self) -> float:
        """From the call until the GPUs are done. Any frees after that are not counted."""
        return max((event.end for event in self.work), default=self.start) - self.start

    @property
    def ffts(self) -> list[int]:
        """How many FFTs each GPU ran."""
        devices = [event.device for event in self.work if event.kind == "transform"]
        return [devices.count(gpu.index) for gpu in self.machine.devices]

    def library(self, schedule: str) -> pg.Timeline:
        """The timeline of the library's FFT between the same layouts."""
        return pg.plan_fft(self.machine, self.source, self.target, schedule=schedule).estimate()

    def library_exchange(self) -> pg.Timeline:
        """The library's exchange alone, from a plan that transforms an added axis of length 1."""
        source, target = _with_new_axis(self.source), _with_new_axis(self.target)
        plan = pg.plan_fft(self.machine, source, target, axes=[0], strategy="exchange")
        return pg.Timeline([event for event in plan.estimate().events if event.kind != "transform"])

    def exhibit_beside(self, name: str, library: Callable[[], pg.Timeline]) -> None:
        """Show the answer's timeline with the verdict, above the library's, which is `name`."""

        def picture() -> str:
            steps = [self.as_step(event) for event in self.timeline.submitted]
            yours = pg.Timeline([steps[event.number] for event in self.events], submitted=steps)
            theirs, took = library(), pg.format_time(self.seconds)
            since = {"yours": self.start, name: min(event.start for event in theirs.events)}
            draw.stack({"yours": yours, name: theirs}, str(self), since=since, lanes="gpu")
            return f"Your timeline, which takes {took}, above that of {name}."

        exhibit(f"That was with {self}.", picture)

    def as_step(self, event: pg.Event) -> pg.Event:
        """A copy renamed as a plan's pack, send or unpack, so both timelines have one legend."""
        slabs, kind = self.inputs + self.outputs, event.kind
        if event.direction == "peer":
            kind = "send"
        elif event.direction == "d2d" and not any(map(event.writes[0].within, slabs)):
            kind = "pack"
        elif event.direction == "d2d" and not any(map(event.reads[0].within, slabs)):
            kind = "unpack"
        return replace(event, kind=kind, route=None)

    def __str__(self) -> str:
        (rows, columns), kind = self.source.shape, self.machine.profile.name.upper()
        return f"{rows} × {columns} values on {len(self.machine.devices)} {kind}s"


def _pointers(copy: Any) -> list[pg.Buffer]:
    """The `dst` and `src` that a copy was called with."""
    return [pg.Buffer(access.memory, access.start) for access in copy.writes + copy.reads]


def _as_piece(copy: Any, dst: Any, src: Any) -> Piece:
    return Piece(dst, copy.dst_pitch, src, copy.src_pitch, copy.width, copy.height)


def _with_new_axis(layout: pg.Layout) -> pg.Layout:
    bricks = [pg.Brick((0, *b.lower), (1, *b.upper), b.device) for b in layout.bricks]
    return pg.Layout((1, *layout.shape), bricks)
