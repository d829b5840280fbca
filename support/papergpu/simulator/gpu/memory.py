"""Device memory: real bytes, behind pointers that are checked on every use."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arguments import instance_of, whole_number
from ..errors import GpuError, UseAfterFree, warn
from ..units import GiB, format_bytes, format_time
from .accesses import Access, Memory, access

ALIGNMENT = 256  # of every allocation, and of hipMallocPitch's rows


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@cache
def host_memory_bytes() -> int:
    """This computer's memory, or its container's share. 8 GiB where the system does not say."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="utf-8")))
    return min(limits, default=8 * GiB)


def check_host_can_hold(nbytes: int, what: str) -> None:
    # A 32-bit Python, as in a browser, holds no array of 2 GiB, whatever the system says.
    limit = min(host_memory_bytes(), sys.maxsize + 1) * 3 // 4  # the rest is for other programs
    if nbytes > limit:
        raise ValueError(
            f"{what} needs {format_bytes(nbytes)} of this computer's real memory, and the limit "
            f"here is {format_bytes(limit)}. Use a smaller size, or price it with no data: "
            "plan.estimate() for a transform, pg.copy_cost for a copy, or any program on "
            "a Machine with data=False."
        )


@dataclass(eq=False)
class Allocation(Memory):
    """A block of one GPU's memory. The array that holds its bytes is made on first use."""

    owner: object  # its machine's Scheduler, so that another machine can refuse it
    device: int
    address: int
    size: int
    allocated_at: float
    freed_at: float | None = None
    in_pool: bool = False
    times_idle: int = 0  # how many times it is in its pool's free list: twice, if freed twice
    # A pool renames a block when it reuses it. Each pair is (n, the block's name before event n).
    former_names: list[tuple[int, str]] = field(default_factory=list)
    content: NDArray[np.uint8] | None = None

    def __str__(self) -> str:
        return f"{self.name!r} ({format_bytes(self.size)} at {self.address:#x}, GPU {self.device})"


@dataclass(frozen=True)
class Buffer:
    """A pointer into a GPU's memory, from `malloc`. It lies `offset` bytes into its `allocation`.

    It holds bytes, with no type or shape: each kernel or download says how to read them.

    >>> buffer = pg.Machine().devices[2].malloc(64)
    >>> buffer.device, buffer.size, buffer.freed
    (2, 64, False)
    """

    allocation: Allocation
    offset: int = 0

    @property
    def address(self) -> int:
        """Its simulated address, in bytes."""
        return self.allocation.address + self.offset

    @property
    def device(self) -> int:
        """The number of the GPU that it is on."""
        return self.allocation.device

    @property
    def size(self) -> int:
        """The bytes from here to the end of the allocation."""
        return self.allocation.size - self.offset

    @property
    def freed(self) -> bool:
        """Whether its allocation has been given back, so that using it is an error."""
        return self.allocation.freed_at is not None

    def at(self, offset: int) -> "Buffer":
        """The pointer `offset` bytes further on: bytes, not elements.

        >>> pg.Machine().malloc(64).at(16).size
        48
        """
        offset = whole_number("offset", offset)
        _check_size(self, offset, "hipErrorInvalidValue", "That offset")
        return Buffer(self.allocation, self.offset + offset)

    def __repr__(self) -> str:
        freed = ", freed" if self.freed else ""
        return f"Buffer({format_bytes(self.size)} at {self.address:#x} on GPU {self.device}{freed})"


def bytes_of(buffer: Buffer, count: int) -> NDArray[np.uint8]:
    """The first `count` bytes behind a pointer. Read or write them only in a pending.Move."""
    block = buffer.allocation
    if block.content is None:
        check_host_can_hold(block.size, f"Touching {block}")
        block.content = np.zeros(block.size, np.uint8)  # the system maps pages on first use
    return block.content[buffer.offset : buffer.offset + count]


def access_to(buffer: Buffer, nbytes: int, *, writes: bool) -> Access:
    """A read or a write of the first `nbytes` behind a pointer."""
    return access(buffer.allocation, buffer.offset, nbytes, writes=writes)


def as_buffer(name: str, value: object) -> Buffer:
    return instance_of(name, value, Buffer, "be a device buffer from malloc")


def check_buffer(
    buffer: Buffer,
    owner: object,
    nbytes: int,
    what: str,
    device: int | None = None,
    status: str = "hipErrorIllegalAddress",
) -> None:
    """Refuse to let `what` use `nbytes` of the buffer, from `device`, unless that is safe."""
    block = buffer.allocation
    if block.owner is not owner:
        raise ValueError(f"{what} uses {block}, which belongs to another Machine.")
    if block.freed_at is not None:
        raise UseAfterFree(
            status,
            f"{what} uses {block} after its free: it was allocated at "
            f"{format_time(block.allocated_at)} and freed at {format_time(block.freed_at)} on the "
            "timeline.",
        )
    if device is not None and device != block.device:
        raise GpuError(
            status,
            f"{what} is for GPU {device}, but {block} is in another GPU's memory. "
            f"Use a buffer allocated on GPU {device}, and copy any data there first.",
            kind="another GPU",
        )
    _check_size(buffer, nbytes, status, what)


def check_free(owner: object, buffer: Buffer, device: int) -> Allocation:
    """Refuse to free anything but a buffer that this GPU's malloc gave. Returns its block."""
    block = as_buffer("What you free", buffer).allocation
    check_buffer(buffer, owner, 0, "This free", device, "hipErrorInvalidValue")
    if buffer.offset:
        raise GpuError(
            "hipErrorInvalidValue",
            f"That is {buffer.offset} bytes into {block}. Free the buffer that malloc gave.",
        )
    if block.in_pool:
        raise ValueError(f"{block} came from a pool. Give it back with that pool's free.")
    return block


def warn_if_misaligned(buffer: Buffer, dtype: np.dtype[Any], what: str) -> None:
    if dtype.kind in "iufc" and buffer.offset % dtype.itemsize:
        warn(
            f"{what} starts at byte {buffer.offset} of {buffer.allocation}, which is not a "
            f"multiple of the {dtype.itemsize} bytes of a {dtype}. That works here, but a real GPU "
            "or library would refuse it. Buffer.at counts bytes, not elements."
        )


def _check_size(buffer: Buffer, nbytes: int, status: str, what: str) -> None:
    if nbytes > buffer.size:
        raise GpuError(
            status,
            f"{what} reaches {buffer.offset + nbytes:,} bytes into {buffer.allocation}, which "
            f"has {buffer.allocation.size:,}. Allocate more, or use less.",
            kind="past the end",
        )
