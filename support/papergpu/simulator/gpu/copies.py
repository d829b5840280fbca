"""A copy: its checks, in the order that HIP makes them, and how it becomes an event."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..arguments import as_array, number_type, whole_numbers
from ..errors import GpuError, with_kind
from ..hardware.costs import STAGING_BYTES, cost_of_copy, submissions
from ..hardware.routes import Copy, Router, check_pitches, choose_route
from .accesses import Access, Memory, access, host_access
from .events import Event
from .memory import Buffer, as_buffer, bytes_of, check_buffer, check_host_can_hold
from .pending import Move
from .scheduler import Scheduler
from .streams import Stream, check_stream

Side = Buffer | NDArray[Any]


def submit_copy(
    scheduler: Scheduler,
    dst: Side,
    src: Side,
    copy: Copy,
    router: Router | None,
    stream: Stream | None,
) -> Event | None:
    """Fill in a copy's direction and offsets, check it and submit it. Flat ones have no router."""
    if not copy.nbytes:
        return None
    direction = direction_of(dst, src)
    copy = replace(copy, direction=direction, src_offset=_place(src)[1], dst_offset=_place(dst)[1])
    ends = [side.device if isinstance(side, Buffer) else None for side in (src, dst)]
    try:
        check_sides(scheduler, dst, src, copy)
        check_stream(stream, scheduler, {end for end in ends if end is not None}, "The copy")
        route = choose_route(scheduler.profile, copy, router) if router else "flat"
    except GpuError as error:
        error.copy, error.dst, error.src = copy, dst, src  # for an exercise's checker to explain
        raise
    _check_stand_ins(scheduler, dst, src)
    read, written = _access(src, copy, "src"), _access(dst, copy, "dst")
    move, on_host, host_waits = Move(), None, False
    if scheduler.data:
        source, target = _view(src, copy, "src"), _view(dst, copy, "dst")
        move = Move(partial(np.copyto, target), [source])
        on_host = {"h2d": source, "d2h": target}.get(direction)
    if stream and copy.pinned:  # only such a copy uses the array after its call has returned
        move.pinned = on_host
    elif direction == "h2d":
        # An earlier download may still be filling the array.
        scheduler.wait(scheduler.pending_conflicts([read]), raise_errors=False)
        host_waits = not copy.pinned and copy.nbytes > STAGING_BYTES
        if not host_waits and (stream or scheduler.pending_conflicts([written])):
            move.keep_sources()  # it will run later, so take the array's values now
    elif direction == "d2h":
        host_waits = not copy.pinned or bool(scheduler.pending_conflicts([read, written]))
    event = copy_event(copy, route, (read, written), *ends)
    (stream or scheduler).submit(event, cost_of_copy(scheduler.profile, copy, route, *ends), move)
    if host_waits:
        scheduler.wait([event.number])
    return event


def copy_event(
    copy: Copy, route: str, accesses: Sequence[Access], src: int | None, dst: int | None
) -> Event:
    """A copy from GPU `src` to GPU `dst`, where None is the host."""
    names = {"h2d": "upload", "d2h": "download", "d2d": "copy", "peer": f"copy to GPU {dst}"}
    event = Event(names[copy.direction], "copy", dst if src is None else src, accesses=accesses)
    event.copy, event.direction, event.nbytes = copy, copy.direction, copy.nbytes
    event.route, event.submissions = route, submissions(copy, route)
    event.peer = dst if copy.direction == "peer" else None
    return event


def wait_to_read(scheduler: Scheduler, array: NDArray[Any]) -> None:
    """Before the simulator reads an array on the host, wait for any download into it."""
    if array.size:
        scheduler.wait(scheduler.pending_conflicts([host_access(array)]), raise_errors=False)


def _place(side: Side) -> tuple[Memory, int]:
    """The block of memory that a source or destination lies in, and its offset there in bytes."""
    return (side.allocation, side.offset) if isinstance(side, Buffer) else host_access(side)[:2]


def _access(side: Side, copy: Copy, name: str) -> Access:
    pitch, slice_pitch = copy.pitches(name)
    rows = (copy.depth, slice_pitch), (copy.height, pitch)
    return access(*_place(side), copy.width, rows, writes=name == "dst")


def _view(side: Side, copy: Copy, name: str) -> NDArray[np.uint8]:
    """Exactly the bytes of one side that the copy uses, as slices of rows."""
    if isinstance(side, Buffer):
        raw = bytes_of(side, side.size)
    else:
        raw = np.asarray(side).reshape(-1).view(np.uint8)
    pitch, slice_pitch = copy.pitches(name)
    strides = slice_pitch if copy.depth > 1 else 0, pitch if copy.height > 1 else 0, 1
    return np.ndarray((copy.depth, copy.height, copy.width), np.uint8, raw, strides=strides)


def _check_stand_ins(scheduler: Scheduler, dst: Side, src: Side) -> None:
    """Refuse a copy that may race on an np.broadcast_to array, whose slices share one address."""
    for side in (dst, src):
        if _is_stand_in(scheduler, side):
            memory = _place(side)[0]
            # `only` is the one view that copies have used so far, or None if there were several.
            only, written = scheduler.stand_ins.get(memory, (side, False))
            if only is not side and (written or side is dst):
                raise ValueError(
                    "Slices of one np.broadcast_to array have no addresses, so it is unknown "
                    "whether this copy and an earlier one share bytes. Give each part a "
                    "np.broadcast_to of its own, or use np.empty, which takes no memory here."
                )
            scheduler.stand_ins[memory] = side if only is side else None, written or side is dst


# The rest are checks. They need no clock, so RealMachine uses them too. `owner` is what the buffers
# must belong to: here, the machine's Scheduler.


def direction_of(dst: Side, src: Side) -> str:
    """Which way a copy goes: "h2d", "d2h", "d2d" or "peer"."""
    for name, side in (("src", src), ("dst", dst)):
        if side is None:
            raise GpuError("hipErrorInvalidValue", f"{name} is None. Give a buffer or an array.")
        holds_numbers = isinstance(side, np.ndarray) and not side.dtype.hasobject
        if not (holds_numbers or isinstance(side, Buffer)):
            raise TypeError(f"{name} must be a device buffer or a NumPy array of numbers.")
    if isinstance(dst, Buffer) and isinstance(src, Buffer):
        return "d2d" if dst.device == src.device else "peer"
    if isinstance(dst, Buffer) or isinstance(src, Buffer):
        return "h2d" if isinstance(dst, Buffer) else "d2h"
    raise ValueError("dst and src are both NumPy arrays. One side must be a device buffer.")


def check_sides(owner: object, dst: Side, src: Side, copy: Copy) -> None:
    """Refuse a copy that HIP would refuse. `copy` must have its direction already."""
    check_pitches(copy)
    _check_side(owner, src, copy, "src")
    _check_side(owner, dst, copy, "dst")
    if copy.direction == "d2d" and _access(src, copy, "src").overlaps(_access(dst, copy, "dst")):
        message = "src and dst overlap, which HIP and CUDA leave undefined. Use two buffers."
        raise with_kind("overlap", ValueError(message))


def checked_upload(owner: object, buffer: Buffer, values: Any) -> NDArray[Any]:
    """The values as an array that fits in the buffer. It may not be C-contiguous."""
    array, buffer = as_array("array", values), as_buffer("buffer", buffer)
    is_words = array.dtype.kind == "U" and not isinstance(values, np.ndarray)  # "ab" or ["a", "b"]
    if array.dtype.hasobject or is_words:
        raise TypeError("array must be numbers on the host. Between two buffers, use memcpy.")
    check_buffer(buffer, owner, array.nbytes, "The upload", None, "hipErrorInvalidValue")
    return array


def checked_download(
    owner: object, buffer: Buffer, dtype: DTypeLike, shape: int | Sequence[int] | None
) -> NDArray[Any]:
    """A new array to download into. With no shape, it is as large as the buffer."""
    buffer, dtype = as_buffer("buffer", buffer), number_type("dtype", dtype)
    shape = buffer.size // dtype.itemsize if shape is None else shape
    shape = whole_numbers("shape", shape if np.iterable(shape) else [shape])
    nbytes = prod(shape) * dtype.itemsize
    check_buffer(buffer, owner, nbytes, "The download", None, "hipErrorInvalidValue")
    check_host_can_hold(2 * nbytes, "The download")
    return np.empty(shape, dtype)


def _is_stand_in(owner: object, side: Side) -> bool:
    """With data=False, np.broadcast_to(0.0, shape) stands in for an array too large to make."""
    no_data = isinstance(owner, Scheduler) and not owner.data
    return no_data and isinstance(side, np.ndarray) and set(side.strides) == {0}


def _check_side(owner: object, side: Side, copy: Copy, name: str) -> None:
    what, depth, height = f"The copy's {name}", copy.depth, copy.height
    pitch, slice_pitch = copy.pitches(name)
    reach = (depth - 1) * slice_pitch + (height - 1) * pitch + copy.width
    if isinstance(side, Buffer):
        return check_buffer(side, owner, reach, what, status="hipErrorInvalidValue")
    if not (side.flags.c_contiguous or _is_stand_in(owner, side)):
        raise ValueError(
            f"{name} is not C-contiguous (it is a transpose, or a slice with gaps), so its bytes "
            "are not in the order that you see. Pass the whole array, or array.ravel()[start:], "
            "and let the pitch skip the gaps."
        )
    if reach > side.nbytes:
        slices = f"{depth - 1:,} slice pitches of {slice_pitch:,}, " if depth > 1 else ""
        parts = f" ({slices}{height - 1:,} pitches of {pitch:,}, then {copy.width:,})"
        raise GpuError(
            "hipErrorInvalidValue",
            f"{what} reaches {reach:,} bytes{parts if copy.rows > 1 else ''}, but the array has "
            f"{side.nbytes:,}. {'Widths and pitches' if copy.rows > 1 else 'Sizes'} are in bytes.",
            kind="past the end",
        )
    if name == "dst" and not (side.flags.writeable or _is_stand_in(owner, side)):
        raise ValueError("dst is a read-only array. Copy into a writeable one, as from np.empty.")
