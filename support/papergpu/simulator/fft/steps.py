"""A plan is a list of steps. The same list is executed, timed and drawn."""

import gc
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from ..gpu.accesses import Access, access
from ..gpu.memory import Buffer
from ..units import format_bytes, format_shape
from .layouts import Brick, Index, row_major, span
from .lengths import scratch_spectra
from .problem import Problem

MAX_STEPS = 1_000_000
KINDS = ("transform", "pack", "send", "unpack")
WorkParts = list[dict[str, int]]  # for each device, the sizes of the named parts of its work area


class Region(NamedTuple):
    """The elements that a step reads or writes. `start` and `strides` count elements."""

    area: str  # "input" or "output", or a part of the device's work area
    number: int  # which input or output brick; for a work area, the device
    device: int
    start: int
    shape: Index
    strides: Index
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def end_bytes(self) -> int:
        return (self.start + span(self.shape, self.strides)) * self.dtype.itemsize

    def part(self, corner: Iterable[int], shape: Index) -> "Region":
        """The block of this `shape` whose first element has the index `corner`."""
        area, number, device, start, _, strides, dtype = self
        start += sum(map(mul, corner, strides))
        return Region(area, number, device, start, shape, strides, dtype)

    def access(self, buffer: Buffer, writes: bool) -> Access:
        """The bytes that this region covers, given the `buffer` that holds its area."""
        size = self.dtype.itemsize
        rows = zip(self.shape, [stride * size for stride in self.strides], strict=True)
        return access(
            buffer.allocation, buffer.offset + self.start * size, size, rows, writes=writes
        )

    def __repr__(self) -> str:
        where = f"{self.area} on GPU {self.device}"
        return f"Region({format_shape(self.shape)} {self.dtype} in {where})"


@dataclass(frozen=True, slots=True)
class Step:
    """One kernel or one send, from region `src` to `dst`. Edit a copy with dataclasses.replace.

    `kind` is "transform" (along `axes`), "pack" (into one contiguous block), "send" or "unpack".
    A GPU runs its kernels in the order listed, and a step also waits for each `id` in its `after`.
    `load` and `store` say whether it runs those callbacks, on the data of brick number `brick`.
    """

    id: int
    kind: str
    src: Region
    dst: Region
    after: Index = ()
    brick: int = 0
    axes: Index = ()
    load: bool = False
    store: bool = False
    scale: float = 1.0
    scratch: Region | None = None

    @property
    def device(self) -> int:
        return self.src.device

    @property
    def peer(self) -> int:
        """The GPU that gets the result. Only for a send can it differ from `device`."""
        return self.dst.device

    @property
    def nbytes(self) -> int:
        return self.dst.nbytes

    @property
    def regions(self) -> tuple[Region, ...]:
        """What it reads, and then what it writes."""
        return (self.src, self.dst, self.scratch) if self.scratch else (self.src, self.dst)

    @property
    def ops(self) -> tuple[str, ...]:
        """Which of "load", "scale" and "store" it runs."""
        runs = self.load, self.scale != 1, self.store
        return tuple(compress(("load", "scale", "store"), runs))

    @property
    def name(self) -> str:
        what = self.kind
        if self.kind == "send":
            what = "copy" if self.peer == self.device else f"send to GPU {self.peer}"
        elif self.kind == "transform":
            what += f" {'axes' if len(self.axes) > 1 else 'axis'} {', '.join(map(str, self.axes))}"
        if self.scale != 1:
            what += " + scale"
        if self.store:
            what += " + store"
        return f"load + {what}" if self.load else what

    def __repr__(self) -> str:
        moves = f"{self.src.area} -> {self.dst.area}, {format_bytes(self.nbytes)}"
        return f"Step({self.id}: GPU {self.device}, {self.name}, {moves})"


def end_regions(problem: Problem, area: str) -> list[Region]:
    """Where each of the caller's "input" or "output" bricks lies in its buffer."""
    layout = problem.source if area == "input" else problem.target
    dtype = problem.input_dtype if area == "input" else problem.output_dtype
    return [
        Region(area, number, brick.device, 0, brick.shape, brick.strides, dtype)
        for number, brick in enumerate(layout.bricks)
    ]


class StepList:
    """Collects a plan's steps, and the work memory that they use on each device."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.steps: list[Step] = []
        self.work: WorkParts = [{} for _ in range(problem.device_count)]
        self.last_kernel: dict[int, int] = {}  # for each device, the id of its latest kernel

    def side_by_side(
        self, area: str, boxes: Iterable[Brick | Region], dtype: np.dtype[Any]
    ) -> list[Region]:
        """Lay arrays of these shapes end to end in part `area` of their devices' work areas."""
        regions, taken = [], defaultdict[int, int](int)
        for box in boxes:
            device, shape = box.device, box.shape
            regions.append(
                Region(area, device, device, taken[device], shape, row_major(shape), dtype)
            )
            taken[device] += prod(shape)
        for device, count in taken.items():
            self.work[device][area] = max(self.work[device].get(area, 0), count * dtype.itemsize)
        return regions

    def send(self, src: Region, dst: Region, after: Index = ()) -> int:
        self.steps.append(Step(len(self.steps), "send", src, dst, after))
        return len(self.steps) - 1

    def kernel(
        self,
        kind: str,
        src: Region,
        dst: Region,
        after: Index = (),
        brick: int = 0,
        axes: Index = (),
        last: bool = False,
    ) -> int:
        """Add a kernel and return its id. If `last`, it also applies the scale and the store."""
        problem, number = self.problem, len(self.steps)
        load = problem.load is not None and src.area == "input"
        store, scale = (problem.store is not None, problem.scale) if last else (False, 1.0)
        scratch = self._scratch(src, dst, axes) if axes else None
        self.steps.append(
            Step(number, kind, src, dst, after, brick, axes, load, store, scale, scratch)
        )
        self.last_kernel[src.device] = number
        return number

    def _scratch(self, src: Region, dst: Region, axes: Index) -> Region | None:
        """Space for an FFT's partial results, if it needs any."""
        problem, real_axis = self.problem, self.problem.real_axis
        lengths = [problem.lengths[axis] for axis in sorted(axes, key=lambda a: a == real_axis)]
        count = scratch_spectra(problem.profile, lengths, real_axis in axes)
        box = dst._replace(shape=(count, *(src if problem.inverse else dst).shape))
        return self.side_by_side("scratch", [box], problem.complex_dtype)[0] if count else None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause Python's cycle collector, which would search a long list of steps again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def check_step_count(count: int) -> None:
    if count > MAX_STEPS:
        raise ValueError(
            f"This plan would have {count:,} steps, over the limit of {MAX_STEPS:,}. "
            "Use fewer bricks, or pencils: each exchanges with fewer others than a slab does."
        )
