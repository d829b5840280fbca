"""The host's side of a machine: it submits work, spends time on calls, and waits.

Submitting work to a stream only queues it. Its bytes move when the host next waits. Work with no
stream gets its times in the same way, but its bytes move at the call if its inputs are ready.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from ..hardware.costs import Cost
from ..hardware.profile import Profile
from .accesses import Access, Memory
from .clock import Clock, Forecast, Task
from .events import MARKERS, Event
from .history import History
from .pending import Move, Pending
from .timeline import Timeline


class Scheduler:
    """The state that a machine's GPUs share. All work passes through here, and gets a number."""

    def __init__(self, profile: Profile, capacity_bytes: Sequence[int], data: bool) -> None:
        self.profile, self.data = profile, data
        self.timeline = Timeline(
            capacity_bytes=capacity_bytes, pinned_rate=profile["h2d_bandwidth"]
        )
        self.now = 0.0  # the host's clock
        self.pending = Pending(self.timeline.host_races)
        self.when_ended: dict[int, Callable[[], None]] = {}  # to call when that event ends
        self.next_address = 0x7F00_0000_0000
        self.streams_made = 0
        self.stand_ins: dict[Memory, tuple[Any, bool]] = {}  # see copies._check_stand_ins
        self._submitted = self.timeline.submitted
        self._clock = Clock()  # holds the tasks submitted since the machine was last idle
        self._forecast = Forecast()
        self._unwaited: dict[int | None, list[int]] = defaultdict(list)  # by GPU
        self._in_streams, self._without_stream = History(), History()
        self._last_in_queue: dict[Hashable, int] = {}

    def submit(
        self, event: Event, cost: Cost, move: Move | None = None, gpu: int | None = None
    ) -> Event:
        """Queue the work of one call by the program, and move the host's clock on by its cost."""
        self.add_task(event, cost, move, cost.call, gpu)
        if cost.call or cost.busy:
            self.call(event.name, cost.call + cost.busy, event.number)
        return event

    def add_task(
        self, event: Event, cost: Cost, move: Move | None, delay: float, gpu: int | None = None
    ) -> None:
        """Number the work and give it to the clock. It starts at least `delay` seconds from now.

        `gpu` is the GPU whose synchronize() must wait for it, by default the one that it runs on.
        """
        # A plan without a stream runs alone, so its steps cannot conflict with other work.
        alone = event.step is not None and not event.stream
        if not alone:
            move = self._order_streamless_work(event, move)
        number = event.number = len(self._submitted)
        event.forecast = self._forecast_of
        if event.queue is None:  # then it is in a queue of its own
            event.queue = number
        del event.start, event.end  # not known yet: reading them now calls event.forecast
        try:
            self._clock.add(Task(number, event, cost, self.now + delay))
            self._submitted.append(event)
        except BaseException:  # Ctrl-C
            self._rebuild_clock()
            raise
        if event.kind not in MARKERS:
            self.timeline.events.append(event)
        if not alone:
            (self._in_streams if event.stream else self._without_stream).add(event)
        self._unwaited[event.device if gpu is None else gpu].append(number)
        if move:
            self.pending.add(event, move)

    def call(self, name: str, seconds: float, number: int) -> None:
        """Move the host's clock on by the `seconds` that it takes to submit event `number`."""
        self.timeline.calls.append(
            Event(name, "call", None, self.now, self.now + seconds, number=number)
        )
        self.now += seconds

    def on_host(self, name: str, kind: str, seconds: float, nbytes: int = 0) -> None:
        """Work that the host does itself, such as a malloc."""
        event = Event(name, kind, None, self.now, self.now + seconds, nbytes)
        event.number, event.waited_before = len(self._submitted), len(self._submitted) + 1
        self._submitted.append(event)
        self.timeline.events.append(event)
        self.now = event.end
        self.run_clock()

    def wait(self, numbers: Iterable[int], raise_errors: bool = True) -> float:
        """Stop the host until these events have ended. Returns the time.

        It takes no time if the host has already waited for them all. An earlier kernel's error is
        raised here, as on a real GPU, or kept for a later wait if `raise_errors` is False.
        """
        new = tuple(n for n in numbers if self._submitted[n].waited_before is None)
        if self.pending.running and any(number in self.pending.moves for number in new):
            raise ValueError("A kernel or a callback cannot wait for work that has yet to run.")
        if new:
            began, ended = self.now, self.run_clock(new)
            awake = ended + self.profile["wait_latency"]
            self.now = max(began + self.profile["wait_call_seconds"], awake)
            call = Event("wait", "synchronize", None, began, self.now, after=new)
            self.timeline.calls.append(call)
            self.run_clock()
        self.pending.move_bytes()
        self._mark_as_waited_for(list(new))
        if raise_errors:
            self.pending.raise_failure()
        return self.now

    def unwaited(self, device: int) -> list[int]:
        """The numbers of one GPU's events that the host has not waited for."""
        left = [n for n in self._unwaited[device] if self._submitted[n].waited_before is None]
        self._unwaited[device] = left
        return left

    def conflicts(self, accesses: Iterable[Access]) -> list[int]:
        """The numbers of earlier events that use these bytes, where either side writes them."""
        histories, number = (self._in_streams, self._without_stream), len(self._submitted)
        return [c.earlier.number for h in histories for c in h.conflicts(accesses, number)]

    def pending_conflicts(self, accesses: Iterable[Access]) -> list[int]:
        """Like `conflicts`, but only the events whose bytes have yet to move."""
        moves = self.pending.moves
        return [number for number in self.conflicts(accesses) if number in moves] if moves else []

    def run_clock(self, numbers: Sequence[int] = ()) -> float:
        """Run the clock up to now, and on to the end of these events. Returns that end.

        Each start and end that it passes is handed to `pending`, which will move the bytes.
        """
        clock = self._clock
        try:
            clock.run_until(self.now, numbers)
            while clock.moments:
                task, ended = clock.moments.popleft()
                number, event = task.number, task.event
                if number in self.pending.moves:
                    self.pending.moments.append((event, ended))
                if ended:
                    event.start, event.end = clock.starts[number], clock.ends[number]
                    event.forecast = None
                    if number in self.when_ended:
                        self.when_ended[number]()
                        del self.when_ended[number]
        except BaseException:
            self._rebuild_clock()
            raise
        if clock.tasks and len(clock.ends) == len(clock.tasks):  # the machine is idle
            self._clock, self._forecast = Clock(), Forecast()
        return max([self._submitted[number].end for number in numbers], default=self.now)

    def _order_streamless_work(self, event: Event, move: Move | None) -> Move | None:
        """Make work that has no stream wait for whatever it could race with, by adding to `after`.

        Returns `move`, or None if it has been run already. You can skip this on a first reading.
        """
        if event.stream:  # it waits for earlier work on its bytes only if that had no stream
            conflicts = self._without_stream.conflicts(event.accesses, len(self._submitted))
            event.after += tuple({conflict.earlier.number for conflict in conflicts})
            return move
        if move and not self.pending_conflicts(event.accesses):
            move.run()  # its inputs are final, so run it now, and any error shows at its launch
            move = None
        # It waits for earlier work on its bytes, and for the last work of its kind with no stream.
        number, after = len(self._submitted), set()
        for history in (self._in_streams, self._without_stream):
            conflicts = history.conflicts(event.accesses, number)
            after |= {conflict.earlier.number for conflict in conflicts}
            history.forget_overwritten(conflicts)
        event.queue = event.lane, event.device, event.direction, event.peer
        if self._last_in_queue.get(event.queue, number) < number:
            after.add(self._last_in_queue[event.queue])
        event.after, self._last_in_queue[event.queue] = tuple(sorted(after)), number
        return move

    def _mark_as_waited_for(self, numbers: list[int]) -> None:
        """Note that the host has waited for these events, and so for all that they waited for."""
        while numbers:
            event = self._submitted[numbers.pop()]
            if event.waited_before is None:
                event.waited_before = len(self._submitted)
                numbers += event.after

    def _forecast_of(self, number: int) -> tuple[float, float]:
        """An event's start and end if the host submits nothing more."""
        if len(self._forecast.times) != len(self._clock.tasks):
            self._forecast.update(self._clock.tasks)
        return self._forecast.times[number]

    def _rebuild_clock(self) -> None:
        """Replace a clock that Ctrl-C left half updated. The same tasks give the same times."""
        tasks = [task for n, task in self._clock.tasks.items() if n < len(self._submitted)]
        self._clock = Clock(tasks)
