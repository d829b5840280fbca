"""A kernel launch: its checks, and how it becomes an event."""

import inspect
from collections.abc import Callable, Sequence
from math import inf
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arguments import number_type, one_number, whole_number
from ..errors import warn, with_kind
from ..hardware.costs import cost_of_kernel, kernel_seconds
from ..units import plural
from .captures import as_launched
from .events import Event
from .memory import Buffer, access_to, as_buffer, bytes_of, check_buffer, warn_if_misaligned
from .pending import Move
from .scheduler import Scheduler
from .streams import Stream


class Array(NamedTuple):
    """A buffer, read as `length` values of one type."""

    buffer: Buffer
    dtype: np.dtype[Any]
    length: int

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * self.length


def submit_launch(
    scheduler: Scheduler,
    kernel: Callable[..., Any],
    inputs: list[Array],
    output: Array,
    stream: Stream | None,
    seconds: float | None,
) -> Event:
    name, device, arrays = _name(kernel), output.buffer.device, [*inputs, output]
    accesses = [access_to(a.buffer, a.nbytes, writes=a is output) for a in arrays if a.nbytes]
    event = Event(name, "kernel", device, nbytes=sum(a.nbytes for a in arrays), accesses=accesses)
    seconds = kernel_seconds(scheduler.profile, event.nbytes) if seconds is None else float(seconds)
    move = Move()
    if scheduler.data:
        if stream or scheduler.pending_conflicts(accesses):  # then it will run after this call
            kernel = as_launched(kernel)
        *sources, written = (bytes_of(array.buffer, array.nbytes) for array in arrays)

        def run(*sources: NDArray[np.uint8]) -> None:
            values = [raw.view(array.dtype) for raw, array in zip(sources, inputs, strict=True)]
            result = checked_result(name, kernel, values, output.dtype, output.length)
            written.view(output.dtype)[:] = result

        move = Move(run, sources)
    cost = cost_of_kernel(scheduler.profile, device, seconds)
    return (stream or scheduler).submit(event, cost, move)


def checked_result(
    name: str,
    kernel: Callable[..., Any],
    values: list[NDArray[Any]],
    dtype: np.dtype[Any],
    count: int,
) -> NDArray[Any]:
    """Call the kernel, and refuse a result that is not `count` values of the type `dtype`."""
    for array in values:
        array.flags.writeable = False
    try:
        returned = kernel(*values)
    except ValueError as error:
        if "read-only" in str(error):  # NumPy gives this no type of its own
            raise ValueError(
                f"The kernel {name!r} changes its input, which is read-only. Return the new "
                "values instead: write `return a * 2`, not `a *= 2`."
            ) from error
        raise
    if returned is None:
        raise ValueError(f"The kernel {name!r} must return its {count} values, but returned None.")
    result = np.asarray(returned)
    if result.shape != (count,) and not (count == 1 and result.shape == ()):
        raise ValueError(
            f"The kernel {name!r} must return {count} values, one per element, but its result "
            f"has shape {result.shape}. For a reduction, pass out_count=."
        )
    if not np.can_cast(result.dtype, dtype, "same_kind"):
        fault = f"The kernel {name!r} must return {dtype}, or pass out_dtype=."
        raise with_kind("result type", TypeError(fault))
    return result


def checked_launch(
    owner: object,
    device: int,
    kernel: object,
    src: Buffer | Sequence[Buffer],
    dst: Buffer | None,
    dtype: Any,
    out_dtype: Any,
    count: int | None,
    out_count: int | None,
    seconds: float | None = None,
) -> tuple[list[Array], Array]:
    """Check the arguments of `launch`, and return the inputs and the output that they describe.

    This needs no clock, so RealMachine uses it too. The buffers must belong to `owner`.
    """
    if not callable(kernel):
        raise TypeError(f"kernel must be a function, such as np.negative, not {kernel!r}.")
    if seconds is not None and not 0 <= one_number("seconds", seconds, "2.4e-3") < inf:
        raise ValueError(f"seconds must be a time of 0 or more, not {seconds!r}.")
    buffers = [as_buffer("src", b) for b in (src if isinstance(src, list | tuple) else [src])]
    _check_inputs(kernel, len(buffers))
    several = isinstance(src, list | tuple) and isinstance(dtype, list | tuple)
    dtypes = [number_type("dtype", one) for one in (dtype if several else [dtype] * len(buffers))]
    if not buffers or len(dtypes) != len(buffers):
        raise ValueError("src needs at least one buffer, and dtype one type for all or for each.")
    count = buffers[0].size // dtypes[0].itemsize if count is None else whole_number("count", count)
    inputs = [Array(buffer, one, count) for buffer, one in zip(buffers, dtypes, strict=True)]
    output = Array(
        buffers[0] if dst is None else as_buffer("dst", dst),
        dtypes[0] if out_dtype is None else number_type("out_dtype", out_dtype),
        count if out_count is None else whole_number("out_count", out_count),
    )
    what = f"The kernel {_name(kernel)!r}"
    for array in (*inputs, output):
        # The likely cause of a result that is too large is a reduction with no out_count.
        too_large = array is output and array.nbytes > array.buffer.size
        hint = f", writing out_count={array.length} values," if too_large else ""
        check_buffer(array.buffer, owner, array.nbytes, what + hint, device)
        warn_if_misaligned(array.buffer, array.dtype, f"A buffer of the kernel {_name(kernel)!r}")
    for array in inputs:
        _check_overlap(what, array, output)
    return inputs, output


def _name(kernel: object) -> str:
    return getattr(kernel, "__name__", "kernel")


def _check_overlap(what: str, src: Array, dst: Array) -> None:
    """A kernel's threads run in no set order, so each may overwrite only its own input."""
    gap = dst.buffer.address - src.buffer.address
    if not (dst.nbytes and -dst.nbytes < gap < src.nbytes):
        return
    why = "On a real GPU, one thread would overwrite what another has yet to read."
    if gap:
        where = f"{abs(gap):,} bytes {'after' if gap > 0 else 'before'}"
        message = f"{what} has a dst that overlaps its src, and starts {where} it. {why}"
        raise with_kind("overlap", ValueError(f"{message} Write to another buffer."))
    if src.dtype.itemsize != dst.dtype.itemsize and dst.length > 1:
        warn(f"{what} writes {dst.dtype} over its own {src.dtype} input. {why} Give it a dst.")


def _check_inputs(kernel: object, count: int) -> None:
    advice = f"but src has {count}. Inputs go in one list, before dst: launch(kernel, [a, b], dst)."
    if isinstance(kernel, np.ufunc) and kernel.nin != count:
        raise TypeError(f"np.{kernel.__name__} takes {plural(kernel.nin, 'input')}, {advice}")
    if isinstance(kernel, FunctionType) and kernel.__code__.co_argcount != count:
        signature = inspect.signature(kernel, follow_wrapped=False)
        try:
            signature.bind(*range(count))
        except TypeError:
            takes = ", ".join(signature.parameters)
            raise TypeError(f"The kernel {kernel.__name__!r} takes ({takes}), {advice}") from None
