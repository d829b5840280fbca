"""A timeline as NumPy arrays, which let the rules look at a million events in a moment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from papergpu.simulator.gpu.events import Event
from papergpu.simulator.gpu.timeline import Timeline

Array = NDArray[Any]
LAUNCH_DELAY = 10e-6  # an idle GPU starts work within this time of the call's return


class Spans:
    """The moments that lie between some start and its end. Overlaps count once."""

    def __init__(self, starts: Array, ends: Array) -> None:
        order = np.argsort(starts, kind="stable")
        reached = np.maximum.accumulate(np.maximum(starts, ends)[order])
        # Each span begins where the earlier ones stop, if they reach into it.
        begins = np.maximum(starts[order], np.r_[-np.inf, reached][:-1])
        self.edges, self.lengths = np.column_stack([begins, reached]).ravel(), reached - begins
        self.seconds = float(self.lengths.sum())

    def between(self, starts: Array, ends: Array) -> Array:
        """How much of each of these stretches is covered."""
        covered = np.r_[0, np.cumsum(self.lengths).repeat(2)[:-1]]  # the time up to each edge
        by_start, by_end = np.interp([starts, ends], self.edges, covered)
        return np.asarray(np.maximum(by_end - by_start, 0))


@dataclass
class Gpu:
    """One GPU's events, in the order in which they start."""

    rows: Array  # their places in the run's arrays
    start: Array
    end: Array
    idle_from: Array  # when the gap before each began. With no gap, this is its start
    starved: Spans  # when it was idle because the host had not yet submitted its next work


class Run:
    """The GPUs' events, with an array for each of their properties, and the host's calls."""

    def __init__(self, timeline: Timeline) -> None:
        work = [event for event in timeline.events if event.device is not None]
        host = [event for event in timeline.events if event.device is None] + timeline.calls
        self.start, self.end, self.number = _times_and_numbers(work)
        self.seconds = self.end - self.start
        self.span = float(self.end.max() - self.start.min())  # the seconds of the whole run
        self.nbytes = np.array([event.nbytes for event in work], float)
        self.submissions = np.array([event.submissions for event in work], float)
        self.work = np.array([event.work for event in work], object)
        self.pageable = np.array([bool(e.copy and not e.copy.pinned) for e in work], bool)
        self.pinned = np.array([bool(e.copy and e.copy.pinned) for e in work], bool)
        self.call_start, self.call_end, self.call_number = _times_and_numbers(host)
        self.call_kind = np.array([call.kind for call in host], object)

        # An event's call is the one with its number, or the nearest below: a call may submit many.
        numbered = np.flatnonzero((self.call_number >= 0) & self.calls("call", "synchronize"))
        numbered = numbered[np.argsort(self.call_number[numbered], kind="stable")]
        at = np.searchsorted(self.call_number[numbered], self.number, "right")
        self.call = np.r_[-1, numbered][at]  # -1 if it has none
        # When its call began, and when an idle GPU would have started it.
        self.submitted = np.minimum(np.r_[self.call_start, np.inf][self.call], self.start)
        due = np.minimum(np.r_[self.call_end, np.inf][self.call] + LAUNCH_DELAY, self.start)

        devices, self.gpus = np.array([event.device for event in work]), list[Gpu]()
        order = np.lexsort((self.start, devices))
        for rows in np.split(order, np.flatnonzero(np.diff(devices[order])) + 1):
            start, end = self.start[rows], self.end[rows]
            free = np.r_[self.start.min(), end[:-1]]
            idle_from = np.minimum(np.maximum.accumulate(free), start)
            self.gpus.append(Gpu(rows, start, end, idle_from, Spans(idle_from, due[rows])))

    def doing(self, *works: str) -> Array:
        """Which events are of these kinds of work."""
        return np.isin(self.work, works)

    def calls(self, *kinds: str) -> Array:
        """Which of the host's calls are of these kinds."""
        return np.isin(self.call_kind, kinds)


def _times_and_numbers(events: list[Event]) -> tuple[Array, Array, Array]:
    """Times are rounded to nanoseconds, so that one event can end exactly as the next starts."""
    starts, ends = [event.start for event in events], [event.end for event in events]
    numbers = np.array([event.number for event in events], np.int64)
    return np.array(starts, float).round(9), np.array(ends, float).round(9), numbers
