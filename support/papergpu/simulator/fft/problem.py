"""The transform that the caller asked for, before any choice of how to do it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arguments import one_of
from ..hardware.profile import Profile
from .jit import Jit
from .layouts import Index, Layout

DTYPES = {"single": (np.float32, np.complex64), "double": (np.float64, np.complex128)}


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """The arguments of plan_fft, once checked. A Plan is a Problem with its steps added."""

    profile: Profile
    device_count: int
    source: Layout
    target: Layout
    axes: Index
    real: bool
    inverse: bool
    precision: str
    scale: float
    in_place: bool
    load: Jit | None
    store: Jit | None
    input_dtype: np.dtype[Any]

    @property
    def complex_dtype(self) -> np.dtype[Any]:
        """The NumPy type of its complex values."""
        return side_dtype(self.precision, real=False)

    @property
    def loaded_dtype(self) -> np.dtype[Any]:
        """The type that the transform starts from. A load callback converts any other to it."""
        return side_dtype(self.precision, self.real and not self.inverse)

    @property
    def output_dtype(self) -> np.dtype[Any]:
        """The NumPy type of the result, which is real only for a real inverse."""
        return side_dtype(self.precision, self.real and self.inverse)

    @property
    def real_axis(self) -> int | None:
        """The axis that a real transform halves, or None for a complex one."""
        return self.axes[-1] if self.real else None

    @property
    def lengths(self) -> Index:
        """The array's full lengths: for a real transform, those of its real side."""
        return (self.target if self.inverse else self.source).shape

    @property
    def input_bytes(self) -> tuple[int, ...]:
        """The bytes of each input buffer. In an in-place plan it must fit the output brick too."""
        sizes = [brick.span * self.input_dtype.itemsize for brick in self.source.bricks]
        if self.in_place:
            outputs = [brick.span * self.output_dtype.itemsize for brick in self.target.bricks]
            return tuple(map(max, sizes, outputs))
        return tuple(sizes)

    @property
    def output_bytes(self) -> tuple[int, ...]:
        """The bytes of each output buffer."""
        sizes = tuple(brick.span * self.output_dtype.itemsize for brick in self.target.bricks)
        return self.input_bytes if self.in_place else sizes

    @property
    def kind(self) -> str:
        """Words such as "real forward" or "complex inverse"."""
        return f"{'real' if self.real else 'complex'} {'inverse' if self.inverse else 'forward'}"


def side_dtype(precision: str, real: bool) -> np.dtype[Any]:
    return np.dtype(DTYPES[one_of("precision", precision, DTYPES)][0 if real else 1])


def halved(shape: Index, axis: int) -> Index:
    """The shape of a real array's spectrum."""
    return (*shape[:axis], shape[axis] // 2 + 1, *shape[axis + 1 :])
