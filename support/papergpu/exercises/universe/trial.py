"""Run a learner's filter or solver on a new machine, and apply the rules that they all share."""

import math
import tracemalloc
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import exhibit, explained, kind_of, require, without_races

from . import Array, Shape, download, new_field, slabs

# What each kind of error means in this lesson.
ERRORS = {
    "outside a brick": "`k_squared` got more offsets than its brick has values. Pass "
    "the spectrum's own brick, and launch with `dtype=complex`: the default reads a value as two.",
    "real shape": "A real plan's layouts do not fit. The spectrum's last axis has n // 2 + 1 "
    "values, and the plan that goes from it to the field needs `inverse=True`.",
    "complex shape": "A plan with a halved spectrum needs `real=True`, in both directions.",
    "number of axes": "The spectrum has as many axes as the field, which may be three. Halve the "
    "last, `shape[-1]`, and keep all the others.",
    "input too small": "A plan reads more bytes than its input holds. A field of floats needs a "
    "plan with `real=True`.",
    "output too small": "A buffer is too small for what a plan writes to it. Only an inverse plan "
    "with `real=True` writes floats, and any other writes complex values.",
    "result type": "A kernel's result is not of its output's type. The density, "
    "`abs(psi) ** 2`, is real, and the kicked `psi` is complex.",
    "past the end": "A buffer is too small for the type that is used on it. A kernel's `dtype` and "
    "`out_dtype` must match its buffers: a field of floats cannot be used as a complex one.",
    "area freed": "A shared area grew, which freed the one that an earlier plan has. Attach the "
    "largest plan first, or attach them all a second time.",
    "cannot be compiled": "A JIT callback may use numbers and plain functions from outside, but "
    "not a layout, a brick or a module of the course. Pass the brick in `store_data`.",
}


class Trial:
    """The function that `make(machine, shape, *arguments)` returns, and a field to call it on."""

    def __init__(
        self, make: Any, gpus: int, shape: Shape, dtype: type, *arguments: Any, data: bool = True
    ) -> None:
        self.make, self.shape, self.dtype = make, shape, dtype
        self.machine = pg.Machine("h100", devices=gpus, data=data)
        with explained(ERRORS):
            self.work = make(self.machine, shape, *arguments)
        advice = "It should return a function that takes a field. Return its name, with no `()`."
        require(callable(self.work), advice, f"It gave {kind_of(self.work)}.")
        self.setup = list(self.machine.timeline.events)
        self.rows = slabs(self.machine, shape, axis=0)
        self.field = new_field(self.machine, self.rows, dtype)

    def call(self, values: Array | None = None) -> None:
        """Put these values in the field, if any, call the function once, and apply the rules."""
        if values is not None:
            for brick, buffer in zip(self.rows.bricks, self.field, strict=True):
                self.machine.upload(buffer, values[brick.slices])
        self.start, mark = self.machine.synchronize(), len(self.machine.timeline.events)
        with explained(ERRORS), np.errstate(all="ignore"):  # a NaN gets a verdict of its own
            self.work(list(self.field))
            self.seconds = self.machine.synchronize() - self.start
        self.events = self.machine.timeline.events[mark:]
        exhibit(picture=self.picture)
        moved = sum(e.nbytes for e in self.setup + self.events if e.direction in ("h2d", "d2h"))
        advice = "That goes through the host. Use `execute`, not `run`, and compute in kernels."
        require(not moved, advice, f"It uploads or downloads {pg.format_bytes(moved)}.")
        ffts = [event.device for event in self.events if event.kind == "transform"]
        advice = (
            "The function that you return must `execute` the plans, on the machine it was given."
        )
        require(ffts, advice, "No FFT ran on the GPUs when it was called.")
        counts = [ffts.count(gpu.index) for gpu in self.machine.devices]
        advice = "One GPU gathers the whole array. Cut a plan's two sides along different axes."
        require(min(counts) == max(counts), advice, f"The GPUs ran {counts} FFT kernels.")
        if any(event.stream for event in self.events):  # only these can race, and a search is slow
            without_races(self.machine.timeline)

    def values(self) -> Array:
        return download(self.machine, self.field, self.shape, self.dtype)

    @property
    def peak(self) -> int:
        return max(self.machine.timeline.peak_bytes)

    def count(self, *kinds: str) -> int:
        """How many events of these kinds the latest call had."""
        return sum(event.kind in kinds for event in self.events)

    def total(self, *kinds: str) -> int:
        """How many bytes those events handled."""
        return sum(event.nbytes for event in self.events if event.kind in kinds)

    def picture(self) -> str:
        took = pg.format_time(self.seconds)
        size = " × ".join(map(str, self.shape))
        title = f"One call of yours at {size}: {took}, and {pg.format_bytes(self.peak)} on a GPU"
        timeline, until = self.machine.timeline, self.start + self.seconds
        (ax,) = draw.row(1, height=1.2 + 0.42 * len(self.machine.devices))
        ax.figure.figure.set_figwidth(9.5)  # room for the names of a step's kernels
        draw.timeline(timeline, title, since=self.start, until=until, lanes="gpu", ax=ax)
        return "The simulated timeline of one call of your function, with a lane for each GPU."


def builds_no_host_array(make: Any, gpus: int, *arguments: Any) -> None:
    """Try a middling size first, since a table of 1024³ values would crash the learner's Python."""
    was_tracing, shape = tracemalloc.is_tracing(), (160, 160, 160)
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        Trial(make, gpus, shape, complex, *arguments, data=False).call()
        taken = tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
    advice = (
        "It builds a large array on the host, which at 1024³ would take gigabytes. Work out k² "
        "inside a kernel or a callback."
    )
    detail = f"At 160³ it already takes {pg.format_bytes(taken)} of the host's memory."
    require(taken < 2 * math.prod(shape), advice, detail)


def same_work(small: Trial, large: Trial) -> None:
    """Fail the answer if the timed run does less work for each value than the checked one."""
    advice = "It must do the same work at both sizes, or the price is not that of a right answer."
    work = [[(e.kind, e.device, e.peer, e.stream, e.ops) for e in t.events] for t in (small, large)]
    detail = "Its kernels and copies at 1024³ are not those of the small run, in their order."
    require(work[0] == work[1], advice, detail)
    kinds = sorted({event.kind for event in small.events})
    amounts = {kind: [small.total(kind), large.total(kind)] for kind in kinds}
    amounts["memory"] = [sum(trial.machine.timeline.peak_bytes) for trial in (small, large)]
    for kind, (few, many) in amounts.items():
        checked, timed = few / math.prod(small.shape), many / math.prod(large.shape)
        detail = f"Bytes for each value ({kind}): {checked:.1f} when small, {timed:.1f} at 1024³."
        require(timed >= 0.95 * checked - 0.1, advice, detail)
