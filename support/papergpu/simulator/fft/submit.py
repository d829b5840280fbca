"""A plan's steps become events, and go to the same scheduler as every kernel and copy."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..gpu.accesses import Access
from ..gpu.events import Event
from ..gpu.memory import Buffer, bytes_of
from ..gpu.pending import Move
from ..gpu.scheduler import Scheduler
from ..hardware.costs import Cost, cost_of_kernel, cost_of_send
from .execution import Callbacks, run_step
from .kernels import step_kernels
from .problem import Problem
from .steps import Step, collector_paused

# By a Region's (area, number): the buffer where that area starts, and its size in bytes.
Places = Mapping[tuple[str, int], tuple[Buffer, int]]
# For steps that are alike: the name, the bytes and the cost of each of their kernels.
Prices = dict[Hashable, list[tuple[str, int, Cost]]]


@collector_paused()
def submit_steps(
    scheduler: Scheduler,
    problem: Problem,
    steps: Sequence[Step],
    schedule: str,
    places: Places,
    callbacks: Callbacks,
    start: Event | None = None,
) -> range:
    """Submit every step, and return the events' numbers. In a stream, they follow `start`.

    A GPU runs its kernels in the order listed. Beyond that a step waits only for its `after`.
    A real library has a host thread for each GPU, so calls for different GPUs overlap in time.
    """
    if callbacks.pointers:  # function pointers come at run time, so no step has them yet
        flags: dict[str, Any] = dict.fromkeys(callbacks.pointers, True)
        steps = [replace(step, **flags) for step in steps]
    submitted, per_step = scheduler.timeline.submitted, problem.profile["library_step_seconds"]
    entry = problem.profile["plan_call_seconds"] - per_step  # that call includes the first step
    threads: dict[int, float] = defaultdict(lambda: entry)  # the time of each GPU's calls so far
    numbers: dict[int, int] = {}  # from a step's id to the number of its last event
    last_kernel: dict[int, tuple[int, ...]] = {}
    prices: Prices = {}
    first = len(submitted)
    stream, begun = (start.stream, (start.number,)) if start else (None, ())
    for step in steps:
        device = step.src.device
        after = tuple([numbers[n] for n in step.after if n in numbers]) if step.after else ()
        if schedule == "one_by_one" and numbers:  # one thread, which waits before each step
            scheduler.call("execute", max(threads.values()), first)
            scheduler.wait(after, raise_errors=False)
            threads = defaultdict(float)
        work = _events(problem, step, callbacks, prices)
        for event, cost in work:
            event.step, event.stream, move = step.id, stream, None
            if event is work[-1][0]:  # of a step's kernels, the last moves its bytes
                event.accesses = StepAccesses(step, places)
                if scheduler.data:
                    src, dst, *scratch = (bytes_of(*places[r.area, r.number]) for r in step.regions)
                    move = Move(partial(run_step, problem, step, callbacks, dst, scratch), [src])
                elif start:
                    move = Move()
            if step.kind == "send":
                event.after = begun + after
            else:
                event.after = last_kernel.get(device, begun) + after
                # Kernels on the stream's GPU join the stream's queue. Other GPUs get one each.
                event.queue = (
                    stream if start and device == start.device else (stream or first, device)
                )
                last_kernel[device] = (len(submitted),)
            threads[device] += per_step
            scheduler.add_task(event, cost, move, threads[device])
        numbers[step.id] = len(submitted) - 1
    scheduler.call("execute", max(threads.values(), default=0.0), first)
    return range(first, len(submitted))


def _events(
    problem: Problem, step: Step, callbacks: Callbacks, prices: Prices
) -> list[tuple[Event, Cost]]:
    """The events of one step. Many steps are alike, so `prices` caches their kernels' costs."""
    src, dst, device = step.src, step.dst, step.src.device
    if step.kind == "send":
        nbytes, way = dst.nbytes, "d2d" if device == dst.device else "peer"
        event = Event(step.name, "send", device, nbytes=nbytes, peer=dst.device, direction=way)
        return [(event, cost_of_send(problem.profile, nbytes, device, dst.device))]
    ops = step.ops
    sort = step.kind, step.axes, ops, device, src.shape, src.dtype, dst.shape, dst.dtype
    if (kernels := prices.get(sort)) is None:
        kernels = prices[sort] = [
            (name, dst.nbytes, cost_of_kernel(problem.profile, device, seconds))
            for name, seconds in step_kernels(problem, step, callbacks.pointers)
        ]
    return [(Event(name, step.kind, device, nbytes=n, ops=ops), cost) for name, n, cost in kernels]


@dataclass(slots=True)
class StepAccesses:
    """The bytes that a step uses. Timing does not need them, so they are worked out on demand."""

    step: Step
    places: Places
    found: list[Access] | None = None

    def __iter__(self) -> Iterator[Access]:
        if self.found is None:
            self.found = [
                region.access(self.places[region.area, region.number][0], writes=at > 0)
                for at, region in enumerate(self.step.regions)
            ]
        return iter(self.found)
