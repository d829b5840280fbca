"""A race is two accesses that share a byte, one of them a write, with no ordering between them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from .accesses import Access
from .events import Event
from .history import History
from .memory import Allocation


@dataclass(frozen=True)
class Race:
    """Two events that race, in the order submitted. It prints as advice on which wait to add."""

    first: Event
    second: Event
    buffer: str  # the name of the memory that they share
    sentence: str

    def __repr__(self) -> str:
        return self.sentence


def find_races(submitted: Sequence[Event]) -> list[Race]:
    """List the races. Only waits order two events: it is not enough that one ended first."""
    history, order, races = History(), Order(submitted), {}
    for event in submitted:
        conflicts = history.conflicts(event.accesses, event.number)
        for earlier, old, new in conflicts:
            pair = earlier.number, event.number
            if pair in races or _read_at_call(earlier, old):
                continue
            if not order.between(earlier, event):
                races[pair] = _describe(earlier, old, event, new)
        history.forget_overwritten(conflicts)
        history.add(event)
    return list(races.values())


class Order:
    """Finds whether one event waited for another. Ask about events in the order submitted.

    A queue, such as a stream, runs in order. So if B waits for A, everything after B in B's queue
    also waits for everything before A in A's. Remembering this makes long programs quick.
    """

    def __init__(self, submitted: Sequence[Event]) -> None:
        self._submitted = submitted
        # For each pair of queues: the last event of the first that the second has waited for.
        self._reached: dict[Hashable, int] = {}
        # For each pair of queues: the last two events for which no chain of waits was found.
        self._missed: dict[Hashable, tuple[int, int]] = {}

    def between(self, first: Event, second: Event) -> bool:
        """Whether a chain of waits makes `second` start after `first` has ended."""
        queues = first.queue, second.queue
        if first.queue == second.queue or self._reached.get(queues, -1) >= first.number:
            return True
        old_first, old_second = self._missed.get(queues, (0, -1))
        todo, seen = [second], set()
        while todo:
            for number in todo.pop().after:
                event = self._submitted[number]
                if event.queue == first.queue and number >= first.number:
                    self._reached[queues] = number
                    return True
                # An earlier search went back from here, and did not reach `first` in its queue.
                searched = event.queue == second.queue and number <= old_second
                if number in seen or (searched and old_first <= first.number):
                    continue
                # An event that began before `first` ended cannot have waited for it, so skip it.
                if number > first.number and event.start >= first.end:
                    seen.add(number)
                    todo.append(event)
        self._missed[queues] = first.number, second.number
        return False


def race_with_host(copy: Event, used: Access) -> Race:
    """The program changed a pinned array between a copy's call and its end."""
    write = Event("write to the array", "call", None, copy.start, copy.start)
    sentence = (
        f"Race on {used.memory.name}: {copy.phrase} {'writes' if used.writes else 'reads'} bytes "
        "that the host changed before that copy had ended. Make the host wait first, with "
        f"synchronize() on {copy.stream}, or on an event recorded after the copy."
    )
    return Race(copy, write, used.memory.name, sentence)


def _read_at_call(event: Event, used: Access) -> bool:
    """Whether this is a read by a pageable (not pinned) upload, which ends within the call."""
    pageable = event.copy is not None and not event.copy.pinned
    return pageable and event.direction == "h2d" and not used.writes


def _describe(first: Event, old: Access, second: Event, new: Access) -> Race:
    if first.stream == second.stream and None not in (first.step, second.step):
        mend = f"Add {first.step} to the `after` of step {second.step}."
    else:
        mend = (
            f"Record an event in {first.stream} after the first, and make {second.stream} "
            "wait for it before the second."
        )
    does = ["writes" if access.writes else "reads" for access in (old, new)]
    name = where = new.memory.name
    if isinstance(new.memory, Allocation):  # a pool may since have given it to someone else
        name = next((n for until, n in new.memory.former_names if second.number < until), name)
        where = repr(name)
    sentence = (
        f"Race on {where}: {first.phrase} {does[0]} bytes that {second.phrase} {does[1]}, "
        f"and nothing orders them. {mend}"
    )
    return Race(first, second, name, sentence)
