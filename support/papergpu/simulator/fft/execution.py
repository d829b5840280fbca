"""Carry out one step of a plan with NumPy, on the bytes in device buffers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import warn
from ..gpu.pending import Bytes
from .problem import Problem
from .steps import Region, Step

NOTICEABLE = 1e-3  # as a share of the largest value: far above rounding errors


@dataclass
class Callbacks:
    """What the steps of one run share, which is mainly each brick's callbacks."""

    pointers: Collection[str]  # "load" or "store", if that callback is a function pointer
    loads: Sequence[Callable[..., Any]] = ()
    stores: Sequence[Callable[..., Any]] = ()
    largest: float = 0.0  # the largest value that a real inverse has seen


def view(raw: Bytes, region: Region) -> NDArray[Any]:
    """The elements of a region, as an array that shares the bytes of its buffer."""
    size = region.dtype.itemsize
    strides = [stride * size for stride in region.strides]
    return np.ndarray(region.shape, region.dtype, raw, region.start * size, strides)


def run_step(
    problem: Problem, step: Step, callbacks: Callbacks, dst: Bytes, scratch: list[Bytes], src: Bytes
) -> None:
    """`src`, `dst` and any `scratch` are the bytes of the buffers that hold the step's regions."""
    if step.load:
        buffer, offsets = _flat(src, step.src)
        buffer.flags.writeable = False
        values = _loaded(problem, step, callbacks.loads[step.brick](buffer, offsets))
    else:
        values = view(src, step.src)
    result = view(dst, step.dst)
    if step.kind == "transform":
        out = None if step.store else result  # a store callback does the writing itself
        if scratch:  # really use it, so that plans which share a work area can corrupt each other
            out = np.ndarray(result.shape, result.dtype, scratch[0])
        values = _transform(problem, step, values, out, callbacks)
    if step.scale != 1:
        values = values * step.scale
    if step.store:
        callbacks.stores[step.brick](*_flat(dst, step.dst), values.reshape(-1))
    elif values is not result:
        result[...] = values


def _flat(raw: Bytes, region: Region) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """What a callback is given: the whole buffer, flat, and the offsets of the region in it."""
    offsets: Any = np.intp(region.start)
    for length, stride in zip(region.shape, region.strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(length) * stride)
    offsets.flags.writeable = False
    return np.ndarray(len(raw) // region.dtype.itemsize, region.dtype, raw), offsets.reshape(-1)


def _loaded(problem: Problem, step: Step, values: NDArray[Any]) -> NDArray[Any]:
    """Convert what a load callback returned to the type that the step computes in."""
    wanted = problem.loaded_dtype if step.src.area == "input" else step.src.dtype
    fault = f"The load callback returned {values.dtype}; this plan needs {wanted}."
    if not np.can_cast(values.dtype, wanted, "same_kind"):
        raise TypeError(fault)
    # Widening the input itself loses nothing, and is what input_dtype is for.
    if _bits(values.dtype) < min(_bits(wanted), _bits(step.src.dtype)):
        why = "A GPU would not widen it, but read its bits as other numbers."
        advice = f"Compute in {wanted}, or plan in the other precision."
        raise TypeError(f"{fault} {why} {advice}")
    return values.astype(wanted, copy=False).reshape(step.src.shape)


def _bits(dtype: np.dtype[Any]) -> int:
    """The precision of a floating-point type. Whole numbers are exact, so they count as double."""
    return np.finfo(dtype).bits if dtype.kind in "fc" else 64


def _transform(problem: Problem, step: Step, values: Any, out: Any, run: Callbacks) -> Any:
    """Transform one axis at a time, into `out`. As in rocFFT, an inverse is not normalised."""
    real_axis = problem.real_axis if problem.real_axis in step.axes else None
    to_real = real_axis is not None and problem.inverse
    spare = None if to_real else out  # where the complex values go
    if real_axis is not None and not problem.inverse:
        values = spare = np.fft.rfft(values, axis=real_axis, out=spare)
    for axis in reversed([axis for axis in step.axes if axis != real_axis]):
        if problem.inverse:
            values = spare = np.fft.ifft(values, axis=axis, norm="forward", out=spare)
        else:
            values = spare = np.fft.fft(values, axis=axis, out=spare)
    if problem.real and problem.inverse:  # over all bricks, as one may hold only rounding errors
        run.largest = max(run.largest, np.abs(values).max())
    if real_axis is not None and to_real:
        length = problem.lengths[real_axis]
        ends = values.take([0] if length % 2 else [0, -1], real_axis)
        if np.abs(ends.imag).max() > NOTICEABLE * run.largest:
            run.largest = np.inf  # so that a run warns once
            warn(
                "This is not the spectrum of any real array: it lacks the symmetry "
                f"X[-k] = conj(X[k]) in bin 0{'' if length % 2 else f' or bin {length // 2}'} of "
                f"axis {real_axis}. You get NumPy's answer, but a GPU library may give another. "
                "After multiplying by 1j * k, set each even axis's bin n // 2 to zero."
            )
        values = np.fft.irfft(values, length, real_axis, "forward", out=out)
    return values
