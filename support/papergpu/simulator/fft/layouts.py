"""Which GPU holds which part of an array. Each part is a brick, and together they are a layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arguments import list_of, whole_number, whole_numbers
from ..errors import GpuError
from ..hardware.wiring import MAX_DEVICES
from ..units import format_shape, plural

Index = tuple[int, ...]
MAX_ELEMENTS = 2**56  # so that byte counts fit 64 bits


@lru_cache(maxsize=1024)  # a big plan asks for the same few shapes many thousands of times
def row_major(shape: Index) -> Index:
    """The strides, in elements, of an array with no padding."""
    return tuple([prod(shape[axis + 1 :]) for axis in range(len(shape))])


def span(shape: Index, strides: Index) -> int:
    """How many elements lie from the first of an array to its last, padding included."""
    return 1 + sum([(length - 1) * stride for length, stride in zip(shape, strides, strict=True)])


def box_text(lower: Sequence[int], upper: Sequence[int]) -> str:
    return "[" + ", ".join(f"{a}:{b}" for a, b in zip(lower, upper, strict=True)) + "]"


@dataclass(frozen=True, init=False)
class Brick:
    """The part of an array with `lower` <= index < `upper` on each axis, held by GPU `device`.

    `lower` and `upper` count elements. `strides` are the elements from one index to the next along
    each axis of its buffer. By default they are row-major, with no padding.

    >>> brick = pg.Brick((0, 4), (2, 8), device=1)
    >>> brick.shape, brick.strides
    ((2, 4), (4, 1))
    """

    lower: Index
    upper: Index
    device: int
    strides: Index

    def __init__(
        self,
        lower: Sequence[int],
        upper: Sequence[int],
        device: int = 0,
        strides: Sequence[int] | None = None,
    ) -> None:
        object.__setattr__(self, "lower", whole_numbers("lower", lower))
        object.__setattr__(self, "upper", whole_numbers("upper", upper))
        object.__setattr__(self, "device", whole_number("device", device))
        steps = None if strides is None else whole_numbers("strides", strides)
        if len(self.upper) != len(self.lower) or len(steps or self.lower) != len(self.lower):
            raise GpuError(
                "rocfft_status_invalid_dimensions",
                f"lower {lower}, upper {upper} and any strides need one entry per axis each.",
            )
        if not self.lower or min(self.shape) < 1:
            raise ValueError(
                f"The brick {box_text(lower, upper)} is empty: upper must exceed lower."
            )
        object.__setattr__(self, "strides", steps or row_major(self.shape))
        reach = 1
        for stride, length in sorted(zip(self.strides, self.shape, strict=True)):
            if length > 1 and stride < reach:
                raise ValueError(
                    f"Strides {strides} make the rows of a {format_shape(self.shape)} brick run "
                    f"into each other. With no padding they would be {row_major(self.shape)}."
                )
            reach += (length - 1) * stride

    @cached_property
    def shape(self) -> Index:
        """Its length along each axis, in elements."""
        return tuple(b - a for a, b in zip(self.lower, self.upper, strict=True))

    @property
    def size(self) -> int:
        """How many elements it has."""
        return prod(self.shape)

    @cached_property
    def span(self) -> int:
        """The elements that its buffer must hold, padding included."""
        return span(self.shape, self.strides)

    @property
    def is_packed(self) -> bool:
        """Whether its elements lie in row-major order with no padding."""
        axes = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return all(length == 1 or stride == tight for length, stride, tight in axes)

    @property
    def slices(self) -> tuple[slice, ...]:
        """x[brick.slices] is this brick's part of x."""
        return tuple(map(slice, self.lower, self.upper))

    def __repr__(self) -> str:
        strides = "" if self.strides == row_major(self.shape) else f", strides {self.strides}"
        return f"Brick({box_text(self.lower, self.upper)} on GPU {self.device}{strides})"


@dataclass(frozen=True, init=False)
class Layout:
    """Which GPU holds which part of an array: its `shape`, in elements, and a list of `bricks`.

    pg.split makes the regular ones. plan_fft refuses a layout that has gaps or overlaps.

    >>> pg.Layout((4, 4), [pg.Brick((0, 0), (1, 4), 0), pg.Brick((1, 0), (4, 4), 1)])
    Layout(4x4, 2 bricks, cut on axis 0)
    """

    shape: Index
    bricks: tuple[Brick, ...]

    def __init__(self, shape: Sequence[int], bricks: Sequence[Brick]) -> None:
        object.__setattr__(self, "shape", _shape(shape))
        object.__setattr__(self, "bricks", tuple(list_of("bricks", bricks, Brick)))
        _check_count(len(self.bricks))
        for number, brick in enumerate(self.bricks):
            if len(brick.lower) != len(self.shape):
                raise GpuError(
                    "rocfft_status_failure",
                    f"Brick {number}, {brick}, has {len(brick.lower)} axes, but the shape "
                    f"{self.shape} has {len(self.shape)}. Give it one range per axis.",
                )

    @cached_property
    def cut_axes(self) -> Index:
        """The axes that some brick does not span. The others are whole."""
        return tuple(
            axis
            for axis, length in enumerate(self.shape)
            if any(brick.upper[axis] - brick.lower[axis] < length for brick in self.bricks)
        )

    def __repr__(self) -> str:
        cut = ", ".join(map(str, self.cut_axes))
        bricks = plural(len(self.bricks), "brick") + (f", cut on axis {cut}" if cut else "")
        return f"Layout({format_shape(self.shape)}, {bricks})"


def split(
    shape: Sequence[int], grid: Sequence[int], devices: Sequence[int] | None = None
) -> Layout:
    """A Layout that cuts axis i of `shape`, in elements, into `grid[i]` parts, as bricks.

    If a length does not divide evenly, the first parts get one element more. The bricks go to the
    GPU numbers in `devices`, in row-major order, and by default to 0, 1, 2 and so on.

    >>> [brick.shape for brick in pg.split((10, 6), grid=(4, 1)).bricks]
    [(3, 6), (3, 6), (2, 6), (2, 6)]
    """
    shape, grid = _shape(shape), whole_numbers("grid", grid, least=1)
    if len(grid) != len(shape):
        raise ValueError(
            f"grid {grid} needs one entry per axis of {shape}. 1 leaves an axis whole."
        )
    _check_count(prod(grid))
    devices = whole_numbers("devices", range(prod(grid)) if devices is None else devices)
    if len(devices) != prod(grid):
        raise ValueError(f"grid {grid} makes {prod(grid)} bricks, but devices has {len(devices)}.")
    ranges = []
    for axis, (length, parts) in enumerate(zip(shape, grid, strict=True)):
        if parts > length:
            raise GpuError(
                "HIPFFT_NOT_SUPPORTED",
                f"Axis {axis} of {format_shape(shape)} has length {length}, so it cannot be cut "
                f"{parts} ways. Cut it at most {length} ways, or cut another axis too.",
                "cannot be cut",
            )
        each, extra = divmod(length, parts)
        ranges.append(list(pairwise(i * each + min(i, extra) for i in range(parts + 1))))
    boxes = zip(product(*ranges), devices, strict=True)
    return Layout(shape, [Brick([a for a, _ in box], [b for _, b in box], d) for box, d in boxes])


def intersections(
    a: Layout, b: Layout
) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """For each brick of `a`: the bricks of `b` that overlap it, and each overlap's two corners."""
    # One row per axis, so that NumPy's loops run along the many bricks and not the few axes.
    lower = np.array([brick.lower for brick in b.bricks], np.int64).T.copy()
    upper = np.array([brick.upper for brick in b.bricks], np.int64).T.copy()
    for brick in a.bricks:
        low, high = np.array(brick.lower)[:, None], np.array(brick.upper)[:, None]
        met = np.flatnonzero(((low < upper) & (lower < high)).all(axis=0))
        yield met, np.maximum(low, lower[:, met]).T, np.minimum(high, upper[:, met]).T


def check_tiling(layout: Layout, side: str) -> None:
    """Refuse a layout unless every element is in exactly one brick."""

    def refuse(fault: str) -> GpuError:
        rule = "Every element must be in exactly one brick."
        return GpuError("rocfft_status_failure", f"In the {side} layout, {fault}. {rule}", "tiling")

    if not layout.bricks:
        raise refuse("there are no bricks")
    for number, brick in enumerate(layout.bricks):
        if any(end > length for end, length in zip(brick.upper, layout.shape, strict=True)):
            raise refuse(f"brick {number}, {brick}, reaches outside {format_shape(layout.shape)}")
    for number, (met, lower, upper) in enumerate(intersections(layout, layout)):
        if len(met) > 1:  # met[0] is this brick, as earlier bricks overlap nothing
            raise refuse(f"bricks {number} and {met[1]} overlap at {box_text(lower[1], upper[1])}")
    if sum(brick.size for brick in layout.bricks) < prod(layout.shape):
        raise refuse(f"there is a gap: no brick holds {_first_gap(layout)}")


def _first_gap(layout: Layout) -> str:
    """Find a gap by narrowing each axis in turn to the first range that is not filled."""
    bricks, lower, upper = list(layout.bricks), [], []
    for axis, length in enumerate(layout.shape):
        cuts = {0, length} | {edge[axis] for b in bricks for edge in (b.lower, b.upper)}
        for start, end in pairwise(sorted(cuts)):
            here = [b for b in bricks if b.lower[axis] <= start < b.upper[axis]]
            if sum(prod(b.shape[axis + 1 :]) for b in here) < prod(layout.shape[axis + 1 :]):
                bricks = here
                lower.append(start)
                upper.append(end)
                break
    return box_text(lower, upper)


def _shape(shape: Sequence[int]) -> Index:
    lengths = whole_numbers("shape", shape)
    if not lengths or 0 in lengths:
        raise GpuError("rocfft_status_invalid_arg_value", f"The shape {lengths} has no elements.")
    if prod(lengths) > MAX_ELEMENTS or len(lengths) > 16:
        raise ValueError(f"The shape {lengths} is over the limit of 2**56 elements or 16 axes.")
    return lengths


def _check_count(bricks: int) -> None:
    if bricks > MAX_DEVICES:
        raise ValueError(f"{bricks:,} bricks are over the limit of {MAX_DEVICES:,} in a layout.")
