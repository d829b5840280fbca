"""Exactly which bytes some work reads or writes, and whether two pieces of work share one.

An access is a few numbers, not an array, so races can be found in buffers too large to exist.
"""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Axes = tuple[tuple[int, int], ...]  # a count and a stride in bytes for each, widest stride first


@dataclass(eq=False)
class Memory:
    """A block of bytes on a GPU or on the host. Two blocks never share a byte."""

    name: str


class Access(NamedTuple):
    """The bytes that an event reads or writes. `start` and `end` are byte offsets in `memory`.

    >>> machine = pg.Machine()
    >>> x = machine.malloc(64)
    >>> first, second = (machine.upload(x.at(at), np.ones(4)).writes[0] for at in (0, 32))
    >>> second.start, second.end, second.within(x), second.overlaps(first)
    (32, 64, True, False)
    """

    memory: Memory
    start: int
    end: int  # one past its last byte
    axes: Axes  # the pattern of bytes between the two. The last axis is an unbroken row
    writes: bool

    def overlaps(self, other: "Access") -> bool:
        """Whether it shares a byte with the access `other`. Rows that only interleave do not."""
        near = self.memory is other.memory and self.start < other.end and other.start < self.end
        return near and _share_a_byte(self.axes, other.axes, other.start - self.start)

    def covers(self, other: "Access") -> bool:
        """True only if every byte of `other`, in the same memory, is one of ours."""
        if self.axes == ((self.end - self.start, 1),):
            return self.start <= other.start and other.end <= self.end
        return self.start == other.start and self.axes == other.axes

    def within(self, place: Any) -> bool:
        """Whether these bytes are in the same allocation as `place`, a buffer or a NumPy array."""
        is_array = isinstance(place, np.ndarray)
        return self.memory is (host_access(place).memory if is_array else place.allocation)


def access(
    memory: Memory, start: int, width: int, rows: Iterable[tuple[int, int]] = (), *, writes: bool
) -> Access:
    """`width` bytes from `start`, repeated along each (count, stride) of `rows`."""
    axes, length = _pattern(width, tuple(rows))
    return Access(memory, start, start + length, axes, writes)


_HOST_MEMORIES: dict[int, Memory] = {}  # by the id of each living array that owns its bytes


def host_access(array: NDArray[Any]) -> Access:
    """A read of a NumPy array, from its first byte to its last. All its views share one Memory."""
    owner: NDArray[Any] = array
    base: Any = array
    while base is not None:  # some views lead to their owner through objects that are no arrays
        owner = base if isinstance(base, np.ndarray) else owner
        base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
    if id(owner) not in _HOST_MEMORIES:
        weakref.finalize(owner, _HOST_MEMORIES.pop, id(owner), None)
        _HOST_MEMORIES[id(owner)] = Memory("an array on the host")
    # Offsets count from the owner's first byte, as real addresses differ on every run.
    (start, end), first = byte_bounds(array), byte_bounds(owner)[0]
    return access(_HOST_MEMORIES[id(owner)], start - first, end - start, writes=False)


@lru_cache(maxsize=1024)  # a plan's pieces have only a few shapes
def _pattern(width: int, rows: tuple[tuple[int, int], ...]) -> tuple[Axes, int]:
    """The fewest axes that describe these rows, and the bytes from their first to their last."""
    axes = [(width, 1)]
    for stride, count in sorted((stride, count) for count, stride in rows if count > 1):
        if stride == axes[0][0] * axes[0][1]:  # no padding, so the two axes are one longer axis
            axes[0] = (count * axes[0][0], axes[0][1])
        else:
            axes.insert(0, (count, stride))
    return tuple(axes), _last_offset(axes) + 1


def _last_offset(axes: Iterable[tuple[int, int]]) -> int:
    return sum((count - 1) * stride for count, stride in axes)


@lru_cache(maxsize=2**14)  # a loop of plans asks the same few questions again and again
def _share_a_byte(a: Axes, b: Axes, gap: int) -> bool:
    """np.shares_memory for arrays that need not exist: b starts `gap` bytes after a."""
    if not a and not b:
        return gap == 0
    if not a or (b and b[0][1] > a[0][1]):
        return _share_a_byte(b, a, -gap)
    # Go along the axis with the widest stride, and try only those rows that b can reach.
    (count, stride), row, first = a[0], a[1:], 0
    if b and b[0][1] == stride:  # only the difference between the two row numbers matters
        first, b = 1 - b[0][0], b[1:]
    low, high = -((_last_offset(row) - gap) // stride), (gap + _last_offset(b)) // stride
    rows = range(max(first, low), min(count, high + 1))
    return any(_share_a_byte(row, b, gap - number * stride) for number in rows)
