"""What pg.plan_fft gives on a RealMachine: a cuFFT plan for complex values on one GPU."""

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any

import papergpu as pg
from papergpu.simulator.fft.layouts import row_major
from papergpu.simulator.gpu.memory import Buffer, as_buffer, check_buffer

from .cuda import RealStream, Subset, check_aligned, check_stream


@cache
def _simulated(devices: int) -> pg.Machine:
    return pg.Machine("h100", devices, data=False)


class RealPlan(Subset):
    """It has `execute`, `set_work_area` and `work_bytes`. The work sizes are cuFFT's own."""

    def __init__(self, machine: Any, **arguments: Any) -> None:
        plan = pg.plan_fft(_simulated(len(machine.devices)), **arguments)  # checks the arguments
        shape, brick, axes = plan.source.shape, plan.source.bricks[0], sorted(plan.axes)
        lengths = shape[axes[0] : axes[-1] + 1]
        before, after = prod(shape[: axes[0]]), prod(shape[axes[-1] + 1 :])
        lacks = {
            "load= or store=": plan.load or plan.store,
            "real=": plan.real,
            "input_dtype=": plan.input_dtype != plan.complex_dtype,
            "scale=": plan.scale != 1,
            "several bricks or GPUs": len(plan.source.bricks) > 1 or plan.target != plan.source,
            "padded strides": brick.strides != row_major(shape),
            "axes= other than the first few or the last few": len(lengths) > len(axes)
            or min(before, after) > 1,
        }
        for what, asked in lacks.items():
            if asked:
                raise NotImplementedError(f"On a real GPU, pg.plan_fft cannot take {what} here.")
        self._cuda, self._device, self._dtype = machine.cuda, brick.device, plan.complex_dtype
        cufft, self._in_place = self._cuda.cufft, plan.in_place
        self._direction = cufft.CUFFT_INVERSE if plan.inverse else cufft.CUFFT_FORWARD
        self._nbytes = prod(shape) * self._dtype.itemsize
        name = f"transform axis {', '.join(map(str, axes))}"
        self._event = pg.Event(name, "transform", brick.device, nbytes=2 * self._nbytes)
        # cuFFT's stride is the elements from one value to the next, and its distance those from one
        # FFT to the next. The input and the output are laid out alike.
        stride, distance, batch = (after, 1, after) if after > 1 else (1, prod(lengths), before)
        side = lengths, stride, distance
        kind = cufft.CUFFT_C2C if plan.precision == "single" else cufft.CUFFT_Z2Z
        self._arguments = (lengths, *side, *side, kind, batch, "C", -1, None)
        self._needs = int(self._cufft_plan().work_area.mem.size)
        self._area: Buffer | None = None
        self.work_bytes = tuple(self._needs * (g.index == self._device) for g in machine.devices)

    def set_work_area(self, buffer: Buffer | None) -> None:
        if self._needs:
            self._area = self._checked("The work area", buffer, self._needs)

    def execute(
        self,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer] | None = None,
        *,
        stream: RealStream | None = None,
    ) -> None:
        if self._in_place and outputs is not None and list(outputs) != list(inputs):
            raise ValueError("This plan is in place: its output lands in `inputs`. Omit `outputs`.")
        src = dst = self._view("inputs", inputs)
        if not self._in_place:
            dst = self._view("outputs", outputs)
            if outputs and abs(outputs[0].address - inputs[0].address) < self._nbytes:
                raise ValueError("The input and the output overlap. Plan with in_place=True.")
        check_stream(stream, self._cuda, [self._device], "The plan")
        if self._area:
            plan = self._cufft_plan(self._checked("The work area", self._area, self._needs).address)
        else:
            # The simulator gives each run an area of its own. One for each stream is as safe.
            plan = self._cufft_plan(owner=stream.raw.ptr if self._needs and stream else None)

        def work(raw_stream: Any) -> None:
            with raw_stream:
                plan.fft(src, dst, self._direction)

        self._cuda.submit(self._event, stream, work)

    def _cufft_plan(self, area: int | None = None, owner: int | None = None) -> Any:
        """A cuFFT plan whose work area is at the address `area`, or else is `owner`'s alone."""
        cuda = self._cuda
        key = self._device % cuda.cards, self._arguments, area, owner
        if key not in cuda.plans:
            # CuPy has no cufftSetWorkArea, but it asks the allocator for an area as it plans.
            allocator = None if area is None else partial(cuda.pointer, self._device, area)
            cuda.use(self._device)
            with cuda.cupy.cuda.using_allocator(allocator):
                cuda.plans[key] = cuda.cufft.PlanNd(*self._arguments)
        return cuda.plans[key]

    def _view(self, name: str, buffers: object) -> Any:
        if not isinstance(buffers, list | tuple) or len(buffers) != 1:
            raise ValueError(f"{name} must be a list of 1 buffer.")
        buffer = self._checked(f"{name}[0]", buffers[0], self._nbytes)
        check_aligned(buffer, self._dtype)
        return self._cuda.view(buffer, self._dtype, self._nbytes // self._dtype.itemsize)

    def _checked(self, what: str, value: object, nbytes: int) -> Buffer:
        buffer = as_buffer(what, value)
        check_buffer(buffer, self._cuda, nbytes, what, self._device)
        return buffer
