"""Rules about streams, waits and races, for any exercise. They read the answer's timeline."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Wrong, exhibit, require, without_races


def gpu_work(timeline: pg.Timeline) -> list[pg.Event]:
    """The copies and kernels so far, in the order submitted."""
    return [event for event in timeline.events if event.device is not None]


def work_of(timeline: pg.Timeline, *kinds: str) -> list[list[pg.Event]]:
    """A list of events for each of these kinds of work, such as "upload", "FFT" or "kernel"."""
    return [[event for event in timeline.events if event.work == kind] for kind in kinds]


def duration(work: Sequence[pg.Event]) -> float:
    """The seconds from the first start to the last end."""
    return max(event.end for event in work) - min(event.start for event in work)


def exhibit_run(timeline: pg.Timeline, lanes: str = "stream") -> None:
    """Show the work so far above the verdict, with a lane for each "stream" or "engine".

    Among engines, the host is shown too.
    """
    work = gpu_work(timeline)

    def picture() -> str:
        since, seconds = min(event.start for event in work), duration(work)
        title = f"Your run takes {pg.format_time(seconds)} (simulated)"
        until, calls = since + seconds, lanes == "engine"
        draw.timeline(timeline, title, since=since, until=until, lanes=lanes, calls=calls)
        return f"{title}. This is its timeline, with a lane for each {lanes} and any race marked."

    exhibit(picture=picture if work else None)


def pinned_copy_of(array: NDArray[Any], copy: pg.Event, advice: str) -> None:
    """Fail the answer unless this upload or download uses `array` itself, as pinned memory."""
    uses_it = any(access.within(array) for access in copy.reads + copy.writes)
    require(uses_it, advice, f"The host's side of {copy.phrase} is some other array.")
    advice = "A pageable copy is safe, but it is slow, and stops the host. Keep every copy pinned."
    require(copy.copy and copy.copy.pinned, advice, f"The {copy.name} has `pinned=False`.")


def all_in_streams(work: Sequence[pg.Event]) -> None:
    """Fail the answer if it leaves any ordering to the simulator."""
    advice = (
        "Give every copy, kernel and FFT a `stream=`. With none, the simulator orders it for you, "
        "and a real GPU would not."
    )
    for event in work:
        require(event.stream, advice, f"No stream was given for {event.phrase}.")


def first_awaited(work: Sequence[pg.Event]) -> pg.Event | None:
    """The last work that the host's first wait covered, if it still had some to submit."""
    awaited = [event for event in reversed(work) if event.awaited_before(work[-1])]
    return min(awaited, key=lambda event: event.waited_before or 0, default=None)


def host_goes_on(timeline: pg.Timeline, work: Sequence[pg.Event]) -> None:
    """Fail the answer if the host waits for any of this work before it has submitted the last."""
    if awaited := first_awaited(work):
        effect = "The race is still there, and" if timeline.races else "That is safe, but"
        why = (
            f"The host waits while it still has work to submit. {effect} the wait holds up "
            "everything else. Make a stream wait instead, with `wait_event`."
        )
        if any(e.kind == "free" for e in timeline.submitted[awaited.number : work[-1].number]):
            why = "`free` makes the host wait for that GPU. Free only once all is submitted."
        raise Wrong(why, f"The host waited for {awaited.phrase}.")


def all_awaited(work: Sequence[pg.Event], effect: str = "The work is not over") -> None:
    """Fail the answer if it returned before the host had waited for all of this work."""
    advice = f"{effect} until the host has waited. End with `machine.synchronize()`."
    ended = all(event.waited_before is not None for event in work)
    require(ended, advice, "It returns while work may still be running.")


def all_ordered(timeline: pg.Timeline, advice: str) -> None:
    """Fail the answer if it has a race. If a wait was misplaced say how, or else give `advice`."""
    if timeline.races:
        first, second = timeline.races[0].first, timeline.races[0].second
        advice = _misplaced_wait(timeline, first, second) or advice
        without_races(timeline, advice, f"{first.name} and {second.name}: {advice}")


def _misplaced_wait(timeline: pg.Timeline, first: pg.Event, second: pg.Event) -> str:
    """What is wrong with a `wait_event` that was probably meant to order two racing events."""
    submitted, work = timeline.submitted, gpu_work(timeline)
    # Such a wait lies between the work that comes before and after `second` in its stream.
    neighbours = [event.number for event in work if event.stream == second.stream]
    start = max((n for n in neighbours if n < second.number), default=0)
    stop = min((n for n in neighbours if n > second.number), default=len(submitted))
    for wait in reversed([event for event in submitted[start:stop] if event.kind == "wait"]):
        record = submitted[wait.after[0]]
        if (wait.stream, record.stream) == (second.stream, first.stream):
            if record.number < first.number:
                return "An event is recorded too early. It marks only the work submitted before it."
            return "A wait comes too late. It holds back only what its stream is given afterwards."
        # A wait whose stream gets other work before `second` was meant for that work.
        busy = {event.stream for event in work if wait.number < event.number < second.number}
        if not first.number < wait.number < second.number or wait.stream in busy:
            continue
        if (wait.stream, record.stream) == (first.stream, second.stream):
            return "A wait is the wrong way round. Write `later.wait_event(earlier.record())`."
        if wait.stream == record.stream:
            return "A stream waits for its own event, which adds nothing. Record it in the other."
    return ""
