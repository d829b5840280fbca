"""When each piece of work starts and ends. The clock knows nothing of bytes.

A task is ready once the host has submitted it and all that it waits for has ended. It queues for
its engine, which is hardware that does one task at a time, and then takes its cost's `seconds`. A
transfer also takes the time that its bytes need to cross its links, which it may have to share.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import islice
from math import inf

from ..hardware.costs import Cost
from ..hardware.links import Traffic
from .events import Event


@dataclass(slots=True)
class Task:
    number: int  # the same as event.number
    event: Event
    cost: Cost
    submitted: float  # it cannot start before this time


class Clock:
    """Tasks are known by their events' numbers. The same tasks always give the same times."""

    def __init__(self, tasks: Iterable[Task] = ()) -> None:
        self.tasks: dict[int, Task] = {}
        self.starts: dict[int, float] = {}
        self.ends: dict[int, float] = {}
        self.moments: deque[tuple[Task, bool]] = deque()  # each start (False) and end, in order
        # A heap of what is due: a time, a task's number, and the method to call for it then.
        self._timers: list[tuple[float, int, Callable[[Task, float], None]]] = []
        self._unmet: dict[int, int] = {}  # how many tasks each has yet to wait for
        self._followers: dict[int, list[int]] = defaultdict(list)  # which tasks wait for each
        # The tasks that are ready for each engine. The first of them is running.
        self._engine_queues: dict[Hashable, deque[Task]] = defaultdict(deque)
        self._traffic = Traffic()
        for task in tasks:
            self.add(task)

    def add(self, task: Task) -> None:
        number, unmet = task.number, 0
        for earlier in task.event.after:
            if earlier in self.tasks and earlier not in self.ends:
                self._followers[earlier].append(number)
                unmet += 1
        self.tasks[number], self._unmet[number] = task, unmet
        if not unmet:
            heappush(self._timers, (task.submitted, number, self._join_queue))

    def run_until(self, limit: float, numbers: Iterable[int] = ()) -> None:
        """Do all that is due by the time `limit`, and go on until these tasks have ended."""
        timers, traffic, tasks = self._timers, self._traffic, self.tasks
        awaited = [number for number in numbers if number in tasks]
        while True:
            while awaited and awaited[-1] in self.ends:
                awaited.pop()
            is_timer = timers and timers[0][0] <= traffic.due
            time = timers[0][0] if is_timer else traffic.due
            if time == inf or (time > limit and not awaited):
                return
            if is_timer:
                _, number, action = heappop(timers)
                action(tasks[number], time)
            else:
                for number in traffic.update():
                    self._end(tasks[number], time)

    def _join_queue(self, task: Task, time: float) -> None:
        if task.cost.engine is not None:
            queue = self._engine_queues[task.cost.engine]
            queue.append(task)
            if len(queue) > 1:
                return
        self._start(task, time)

    def _start(self, task: Task, time: float) -> None:
        self.starts[task.number] = time
        self.moments.append((task, False))
        then = self._flow if task.cost.path else self._end
        heappush(self._timers, (time + task.cost.seconds, task.number, then))

    def _flow(self, task: Task, time: float) -> None:
        self._traffic.add(task.number, task.cost.path, task.event.nbytes, time)

    def _end(self, task: Task, time: float) -> None:
        self.ends[task.number] = time
        self.moments.append((task, True))
        if task.cost.engine is not None:
            queue = self._engine_queues[task.cost.engine]
            queue.popleft()
            if queue:
                self._start(queue[0], time)
        for number in self._followers.pop(task.number, ()):
            self._unmet[number] -= 1
            if not self._unmet[number]:
                follower = self.tasks[number]
                if follower.submitted > time:
                    heappush(self._timers, (follower.submitted, number, self._join_queue))
                else:
                    self._join_queue(follower, time)


class Forecast:
    """When unfinished work will start and end, if the host submits nothing more.

    In general this takes a second clock, which is given the same tasks and run to its end. But a
    loop that read each event's time as it submitted it would then be very slow. So a new task that
    only goes to the back of its queue, and delays nothing, is added without running the others.
    """

    def __init__(self) -> None:
        self.times: dict[int, tuple[float, float]] = {}  # each task's start and end
        # When the last task joined each engine's queue, and when each engine or link is free.
        self._joined: dict[Hashable, float] = defaultdict(lambda: -inf)
        self._free: dict[Hashable, float] = defaultdict(float)

    def update(self, tasks: dict[int, Task]) -> None:
        new = list(islice(reversed(tasks.values()), len(tasks) - len(self.times)))
        if not all(map(self._append, reversed(new))):
            clock = Clock(tasks.values())
            clock.run_until(inf)
            for table in (self.times, self._joined, self._free):
                table.clear()
            for number, task in tasks.items():
                self._note(task, clock.starts[number], clock.ends[number])

    def _append(self, task: Task) -> bool:
        """Note the task's times, or return False if it may overtake a task or share its link."""
        cost, ready = task.cost, self._ready(task)
        start = max(ready, self._free[cost.engine])
        if ready <= self._joined[cost.engine] or any(self._free[n] > start for n in cost.path):
            return False
        flowing = max((task.event.nbytes / link.bandwidth for link in cost.path), default=0.0)
        self._note(task, start, start + cost.seconds + flowing)
        return True

    def _ready(self, task: Task) -> float:
        ends = [self.times[number][1] for number in task.event.after if number in self.times]
        return max([task.submitted, *ends])

    def _note(self, task: Task, start: float, end: float) -> None:
        engine = task.cost.engine
        if engine is not None:
            self._joined[engine] = max(self._joined[engine], self._ready(task))
            self._free[engine] = max(self._free[engine], end)
        for link in task.cost.path:
            self._free[link] = max(self._free[link], end)
        self.times[task.number] = start, end
