"""A plan: a transform's steps, ready to be run, timed or edited."""

from __future__ import annotations  # so that help() shows types as they are written

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arguments import whole_number
from ..errors import GpuError
from ..gpu.copies import copy_event, wait_to_read
from ..gpu.events import Event
from ..gpu.machine import Machine, all_or_nothing, check_has_data
from ..gpu.memory import Allocation, Buffer, access_to, bytes_of, check_host_can_hold
from ..gpu.pending import Move
from ..gpu.scheduler import Scheduler
from ..gpu.streams import Stream, check_stream
from ..gpu.timeline import MemorySample, Timeline
from ..hardware.costs import Cost, cost_of_copy
from ..hardware.routes import Copy
from ..units import format_shape, format_time, plural
from . import checks, kernels
from .callbacks import FunctionPointer, bind, check_pointer
from .execution import Callbacks, view
from .problem import Problem
from .steps import Step, WorkParts, collector_paused, end_regions
from .submit import Places, submit_steps
from .work_areas import WorkAreas

Buffers = Sequence[Buffer]
Data = Sequence[Any] | None
Pointer = FunctionPointer | None


@dataclass(frozen=True, eq=False)
class Run:
    """What `plan.run` gives: the `output` array, and the `timeline` of the plan's steps."""

    output: NDArray[Any]
    timeline: Timeline

    def __repr__(self) -> str:
        output = f"{format_shape(self.output.shape)} {self.output.dtype}"
        return f"Run({output}, {format_time(self.timeline.seconds)} simulated)"


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Problem):
    """A transform that is ready to run. It comes from plan_fft: do not build one yourself.

    It keeps plan_fft's arguments as attributes, and help(pg.plan_fft) explains them. `strategy` is
    how it moves the data, `reason` is why, and `steps` is what it does.

    >>> plan = pg.plan_fft(pg.Machine(), pg.split((8, 8), (4, 1)), pg.split((8, 8), (1, 4)))
    >>> plan.strategy, plan.schedule, len(plan.steps)
    ('exchange', 'phased', 52)
    """

    machine: Machine
    strategy: str
    reason: str
    schedule: str
    steps: tuple[Step, ...]
    work_parts: WorkParts

    @cached_property
    def work_bytes(self) -> tuple[int, ...]:
        """The bytes of work memory that a run takes on each device of the machine."""
        return tuple(sum(parts.values()) for parts in self.work_parts)

    @property
    def sent_bytes(self) -> int:
        """All the bytes that go from one device to another."""
        return sum(step.nbytes for step in self.steps if step.peer != step.device)

    @cached_property
    def areas(self) -> WorkAreas:
        """The plan's attached work areas. `areas.buffers` is a dict of them by GPU number."""
        return WorkAreas(self.machine, self.work_bytes)

    @collector_paused()
    def estimate(self, *, load: Pointer = None, store: Pointer = None) -> Timeline:
        """Simulate the steps on an idle machine, with no data or memory, and return the timeline.

        `load` and `store` are function pointers, as for `run`.

        >>> layout = pg.split((256, 256, 256), (1, 1, 1))
        >>> pg.plan_fft(pg.Machine("mi300x"), layout, layout).estimate()
        Timeline(1 event, 423 µs simulated)
        """
        inputs, outputs = self._new_buffers(_imagined)
        work = {d: _imagined(d, size, "work area") for d, size in enumerate(self.work_bytes)}
        places = self._places(inputs, outputs, work)
        idle = Scheduler(self.profile, self.machine.timeline.capacity_bytes, data=False)
        callbacks = Callbacks(self._pointers(load, store))
        idle.run_clock(submit_steps(idle, self, self.steps, self.schedule, places, callbacks))
        idle.timeline.memory += [MemorySample(0.0, d, n, n) for d, n in enumerate(self._held_bytes)]
        return idle.timeline

    def run(
        self,
        x: Any,
        *,
        load: Pointer = None,
        store: Pointer = None,
        load_data: Data = None,
        store_data: Data = None,
    ) -> Run:
        """Upload the array `x`, execute, and download the result. It frees all that it allocates.

        load, store: callbacks from pg.function_pointer, for a plan on one GPU.
        load_data, store_data: lists with an entry for each brick, which its callback gets as
            `data`. They serve callbacks from pg.jit too.

        Returns a Run, which has the `.output` array and the `.timeline`.

        >>> plan = pg.plan_fft(pg.Machine(), pg.split((4,), (1,)), pg.split((4,), (1,)))
        >>> plan.run([1, 1, 1, 1]).output.real
        array([4., 0., 0., 0.])
        """
        check_has_data(self.machine, "run", "plan.execute and plan.estimate price the transform")
        on_host = prod(self.target.shape) * self.output_dtype.itemsize
        on_host += 2 * max(self.output_bytes)  # NumPy's FFT makes temporary copies of a brick
        check_host_can_hold(sum(self._held_bytes) + on_host, "Running this plan")
        if isinstance(x, np.ndarray):
            wait_to_read(self.machine.scheduler, x)
        x, gpus = checks.checked_input(self, x), self.machine.devices
        callbacks = self._callbacks(load, store, load_data, store_data, later=False)
        with all_or_nothing(self.machine):
            attached = self.areas.attached()
            inputs, outputs = self._new_buffers(lambda d, size, name: gpus[d].malloc(size, name))
            buffers = inputs if self.in_place else [*inputs, *outputs]
            work = attached or self.areas.allocate()
            self._copy_bricks("input", x, inputs)
            self._run_and_wait(self._places(inputs, outputs, work), callbacks)
            output = np.empty(self.target.shape, self.output_dtype)
            self._copy_bricks("output", output, outputs)
            for buffer in reversed(buffers if attached else [*buffers, *work.values()]):
                self.machine.free(buffer)
        return Run(output, self.estimate(load=load, store=store))

    def execute(
        self,
        inputs: Buffers,
        outputs: Buffers | None = None,
        *,
        load: Pointer = None,
        store: Pointer = None,
        load_data: Data = None,
        store_data: Data = None,
        stream: Stream | None = None,
    ) -> Timeline:
        """Transform `inputs` into `outputs`, each a list with one buffer per brick.

        For a plan that is in place, omit `outputs`. With no `stream` the host waits for the plan.
        Given a stream of one of the plan's GPUs, the host goes on, and the whole plan takes its
        turn in that stream. `load`, `store`, `load_data` and `store_data` are as for `run`.
        It returns `estimate()`; `machine.timeline` shows when the steps really ran.

        >>> machine, layout = pg.Machine("h100", devices=1), pg.split((4,), (1,))
        >>> plan = pg.plan_fft(machine, layout, layout, in_place=True)
        >>> buffer, stream = machine.malloc(64), machine.devices[0].stream()
        >>> _ = machine.upload(buffer, np.ones(4, complex), stream=stream)
        >>> _ = plan.execute([buffer], stream=stream)
        >>> machine.download(buffer, complex, stream=stream).real
        array([4., 0., 0., 0.])
        """
        outputs = checks.checked_buffers(self, self.areas, inputs, outputs)
        check_stream(stream, self.machine.scheduler, self._devices, "The plan")
        later = stream is not None and self.machine.data
        callbacks = self._callbacks(load, store, load_data, store_data, later)
        if self.machine.data:
            check_host_can_hold(sum(self._held_bytes), "Executing this plan")
        with all_or_nothing(self.machine):
            attached = self.areas.attached()
            temporary = {} if attached else self.areas.allocate()
            places = self._places(inputs, outputs, attached or temporary)
            if stream:
                self._run_in(stream, places, callbacks, list(temporary.values()))
            else:
                self._run_and_wait(places, callbacks)
                for buffer in reversed(temporary.values()):
                    self.machine.free(buffer)
        return self.estimate(load=load, store=store)

    def with_steps(self, steps: Iterable[Step]) -> Plan:
        """This plan with other `steps`. They must stay within their buffers, but may be wrong.

        >>> from dataclasses import replace
        >>> plan = pg.plan_fft(pg.Machine(), pg.split((8, 8), (2, 1)), pg.split((8, 8), (1, 2)))
        >>> hasty = plan.with_steps(replace(step, after=()) for step in plan.steps)
        >>> len(plan.estimate().races), len(hasty.estimate().races)
        (0, 4)
        """
        steps = checks.checked_steps(self, self.work_parts, steps)
        kernels.compile_kernels(self.machine, self, steps)
        return replace(self, steps=steps, reason="Its steps were edited.")

    def listing(
        self, step: Step | int | None = None, *, load: Pointer = None, store: Pointer = None
    ) -> str:
        """Pseudo-code for the kernel of `step`, which is a Step or its index in `steps`.

        The default is the first step with a callback, or else the first transform. `load` and
        `store` are function pointers to show in it, as for `run`.

        >>> plan = pg.plan_fft(pg.Machine(), pg.split((4,), (1,)), pg.split((4,), (1,)))
        >>> plan.listing().splitlines()[0]
        'kernel fft_fwd_len4_complex128(input, output):'
        """
        self._pointers(load, store)  # to check them
        if step is None:
            step = max(self.steps, key=lambda s: (s.load or s.store, s.kind == "transform"))
        elif not isinstance(step, Step):
            if whole_number("step", step, least=-len(self.steps)) >= len(self.steps):
                raise ValueError(f"step is {step}, but the last is {len(self.steps) - 1}.")
            step = self.steps[step]
        on_load, on_store = self.load if step.load else load, self.store if step.store else store
        return kernels.listing(self, step, on_load, on_store)

    def auto_allocate(self) -> None:
        """Allocate the work areas now and keep them until `release`, as hipFFT does at planning.

        Otherwise each run allocates its own, and frees them when it ends.

        >>> plan = pg.plan_fft(pg.Machine(), pg.split((8, 8), (2, 1)), pg.split((8, 8), (1, 2)))
        >>> plan.auto_allocate()
        >>> plan.machine.devices[0].used_bytes == plan.work_bytes[0]
        True
        """
        self.areas.own()

    def set_work_areas(self, buffers: Sequence[Buffer | None]) -> None:
        """Use your own `buffers` as work areas, in a list with one for each GPU of the machine.

        Buffer i needs `work_bytes[i]` bytes, and may be None if that is 0. You must free them.

        >>> machine = pg.Machine(devices=2)
        >>> plan = pg.plan_fft(machine, pg.split((8, 8), (2, 1)), pg.split((8, 8), (1, 2)))
        >>> plan.set_work_areas([g.malloc(plan.work_bytes[g.index]) for g in machine.devices])
        >>> plan.areas.buffers[1].size == plan.work_bytes[1]
        True
        """
        self.areas.attach(buffers)

    def set_work_area(self, buffer: Buffer | None) -> None:
        """Use your own `buffer` as the work area of a one-GPU plan. `work_bytes` has its size.

        >>> machine, layout = pg.Machine(), pg.split((2**16,), (1,))
        >>> plan = pg.plan_fft(machine, layout, layout)
        >>> plan.set_work_area(machine.malloc(plan.work_bytes[0]))
        >>> plan.areas.buffers
        {0: Buffer(1 MiB at 0x7f0000000000 on GPU 0)}
        """
        if len(self._devices) > 1:
            raise GpuError(
                "HIPFFT_INVALID_PLAN",
                f"This plan uses {len(self._devices)} GPUs, and one buffer can serve only one of "
                "them. Use set_work_areas, with one buffer per device.",
            )
        self.areas.attach([buffer] * self.device_count)  # ignored where the size is 0

    def release(self) -> None:
        """Free the plan's own work areas, or detach yours. The plan stays usable.

        >>> plan = pg.plan_fft(pg.Machine(), pg.split((8, 8), (2, 1)), pg.split((8, 8), (1, 2)))
        >>> plan.auto_allocate()
        >>> plan.release()
        >>> plan.machine.devices[0].used_bytes
        0
        """
        self.areas.release()

    # The rest is how estimate, run and execute do their work.

    @cached_property
    def _devices(self) -> set[int]:
        bricks = self.source.bricks + self.target.bricks
        return {step.device for step in self.steps} | {brick.device for brick in bricks}

    @cached_property
    def _held_bytes(self) -> list[int]:
        """What each device holds throughout a run: its input, output and work area."""
        held = list(self.work_bytes)
        inputs, outputs = self._new_buffers(_imagined)
        for buffer in {*inputs, *outputs}:
            held[buffer.device] += buffer.size
        return held

    def _new_buffers(self, allocate: Callable[[int, int, str], Buffer]) -> tuple[Buffers, Buffers]:
        """A run's inputs and outputs, each made by `allocate(device, size, name)`."""
        sources = zip(self.source.bricks, self.input_bytes, strict=True)
        inputs = [allocate(brick.device, size, "input") for brick, size in sources]
        if self.in_place:
            return inputs, inputs
        targets = zip(self.target.bricks, self.output_bytes, strict=True)
        return inputs, [allocate(brick.device, size, "output") for brick, size in targets]

    def _pointers(self, load: Pointer, store: Pointer) -> list[str]:
        """Check the function pointers, and say which of "load" and "store" were given."""
        first = self.machine.devices[self.source.bricks[0].device]
        only_gpu = first if self.strategy == "single" else None
        given = {role: p for role, p in (("load", load), ("store", store)) if p is not None}
        for role, pointer in given.items():
            check_pointer(role, pointer, getattr(self, role), only_gpu)
        return list(given)

    def _callbacks(
        self, load: Pointer, store: Pointer, load_data: Data, store_data: Data, later: bool
    ) -> Callbacks:
        pointers = self._pointers(load, store)
        checks.check_input_is_read(self, bool(load or self.load))
        loads = bind("load", load or self.load, load_data, len(self.source.bricks), later)
        stores = bind("store", store or self.store, store_data, len(self.target.bricks), later)
        return Callbacks(pointers, loads, stores)

    def _places(self, inputs: Buffers, outputs: Buffers, work: Mapping[int, Buffer]) -> Places:
        """The buffer and size of each area that the steps name. Work area parts lie end to end."""
        places = {}
        for area, buffers in (("input", inputs), ("output", outputs)):
            for region, buffer in zip(end_regions(self, area), buffers, strict=True):
                places[area, region.number] = buffer, region.end_bytes
        for device, buffer in work.items():
            offset = buffer.offset
            for area, size in self.work_parts[device].items():
                places[area, device] = Buffer(buffer.allocation, offset), size
                offset += size
        return places

    def _run_and_wait(self, places: Places, callbacks: Callbacks) -> None:
        """With no stream, the host waits for earlier work on the plan's bytes, and for the plan."""
        scheduler = self.machine.scheduler
        scheduler.wait(scheduler.conflicts([access_to(*at, writes=True) for at in places.values()]))
        scheduler.wait(submit_steps(scheduler, self, self.steps, self.schedule, places, callbacks))

    def _run_in(
        self, stream: Stream, places: Places, callbacks: Callbacks, temporary: Buffers
    ) -> None:
        """The plan starts after the stream's earlier work, and later work waits for the plan."""
        scheduler = stream.scheduler
        start = stream.submit(Event("start", "marker", stream.device), Cost())
        steps = submit_steps(scheduler, self, self.steps, self.schedule, places, callbacks, start)
        end = stream.submit(Event("end", "marker", stream.device, after=tuple(steps)), Cost())

        def release() -> None:  # in place of a free, which would make the host wait
            for area in temporary:
                self.machine.devices[area.device].release(area.allocation, end.end)

        scheduler.when_ended[end.number] = release

    def _copy_bricks(self, area: str, array: NDArray[Any], buffers: Buffers) -> None:
        """Upload each input brick's part of `array`, or download each output brick's."""
        up = area == "input"
        bricks = (self.source if up else self.target).bricks
        for brick, region, buffer in zip(bricks, end_regions(self, area), buffers, strict=True):
            size, ends = region.end_bytes, (None, brick.device) if up else (brick.device, None)
            copy = Copy(size, 1, size, size, "h2d" if up else "d2h")
            there, here = view(bytes_of(buffer, size), region), array[brick.slices]
            move = Move(partial(np.copyto, there if up else here, here if up else there, "unsafe"))
            event = copy_event(copy, "flat", [access_to(buffer, size, writes=up)], *ends)
            cost = cost_of_copy(self.profile, copy, "flat", *ends)
            self.machine.scheduler.submit(event, cost, move)

    def __repr__(self) -> str:
        steps = plural(len(self.steps), "step")
        return f"Plan({format_shape(self.lengths)} {self.kind}, {self.strategy}, {steps})"


def _imagined(device: int, size: int, name: str) -> Buffer:
    """A buffer that takes no GPU's memory, for timing a plan without running it."""
    return Buffer(Allocation(name, None, device, 0, size, 0.0))
