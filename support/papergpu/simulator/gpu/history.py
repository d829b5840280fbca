"""Which earlier work used the same bytes, found without looking at all of it."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from math import gcd
from operator import attrgetter
from typing import NamedTuple

from .accesses import Access, Memory
from .events import Event

START = attrgetter("start")


class Conflict(NamedTuple):
    """An `earlier` event's access `old` shares a byte with `new`, and one of the two writes."""

    earlier: Event
    old: Access
    new: Access


class Shape(NamedTuple):
    """Accesses of a similar shape are kept sorted by start, so a search can skip distant ones."""

    writes: bool
    span: int  # an upper bound on the distance from an access's first byte to its last
    width: int  # an upper bound on the bytes in one of its rows
    pitch: int  # the distance between any two rows is a multiple of this, or it is 0 for one row


class History:
    """The accesses so far. If one queue repeats an access, only its latest event is kept."""

    def __init__(self) -> None:
        self._events: dict[Access, dict[Hashable, Event]] = {}
        self._groups: dict[Memory, dict[Shape, list[Access]]] = defaultdict(dict)  # by start

    def add(self, event: Event) -> None:
        for new in event.accesses:
            if new not in self._events:
                insort(self._groups[new.memory].setdefault(_shape(new), []), new, key=START)
            self._events.setdefault(new, {})[event.queue] = event

    def conflicts(self, accesses: Iterable[Access], number: int) -> list[Conflict]:
        """The earlier accesses that conflict with these, which are those of event `number`.

        Call it for events in the order submitted: work that the host had waited for by then cannot
        conflict, so it is forgotten.
        """
        found = []
        for new in accesses:
            for old in list(self._overlapping(new)):
                events = self._events.get(old, {})
                for queue, earlier in list(events.items()):
                    if earlier.waited_before is None or earlier.waited_before > number:
                        found.append(Conflict(earlier, old, new))
                    else:
                        del events[queue]
                if not events:
                    self._forget(old)
        return found

    def forget_overwritten(self, conflicts: Iterable[Conflict]) -> None:
        """Once all of an access's bytes are overwritten, later work need only see that write."""
        for _, old, new in conflicts:
            if new.writes and old in self._events and new.covers(old):
                self._forget(old)

    def _forget(self, old: Access) -> None:
        self._events.pop(old, None)
        group = self._groups[old.memory][_shape(old)]
        del group[group.index(old, bisect_left(group, old.start, key=START))]

    def _overlapping(self, new: Access) -> Iterator[Access]:
        for shape, group in self._groups[new.memory].items():
            if not (shape.writes or new.writes):
                continue
            # The columns of a table interleave, so comparing starts and ends rules none out. But
            # rows that repeat every `period` bytes meet only if their starts are close modulo that.
            period, width = gcd(shape.pitch, _pitch(new)), new.axes[-1][0]
            at = bisect_left(group, new.start - shape.span, key=START)
            while at < len(group) and (old := group[at]).start < new.end:
                phase = (old.start - new.start + shape.width) % period if period else 0
                if phase > shape.width + width:
                    at = bisect_left(group, old.start + period - phase, at, key=START)
                    continue
                if old.overlaps(new):
                    yield old
                at += 1


def _shape(access: Access) -> Shape:
    """Sizes are rounded up to powers of two, to keep the groups few."""
    span, width = access.end - access.start, access.axes[-1][0]
    return Shape(access.writes, 1 << span.bit_length(), 1 << width.bit_length(), _pitch(access))


def _pitch(access: Access) -> int:
    return gcd(*[stride for _, stride in access.axes[:-1]])
