"""Work areas: the memory that a plan needs besides its input and output."""

from collections.abc import Sequence
from typing import Any

from ..errors import GpuError, UseAfterFree
from ..gpu.machine import Machine, all_or_nothing, as_machine
from ..gpu.memory import Buffer, as_buffer, check_buffer
from ..units import format_bytes


class WorkAreas:
    """The buffers attached to one plan, by device, and whether the plan or its caller owns them."""

    def __init__(self, machine: Machine, sizes: tuple[int, ...]) -> None:
        self.machine, self.sizes = machine, sizes
        self.buffers: dict[int, Buffer] = {}
        self.owned = False

    def attached(self) -> dict[int, Buffer]:
        """The attached buffers, checked again, since the caller may have freed one."""
        if self.owned and any(buffer.freed for buffer in self.buffers.values()):
            self.release()  # finish a release that was interrupted
        return {device: self._checked(device, area) for device, area in self.buffers.items()}

    def allocate(self) -> dict[int, Buffer]:
        gpus = self.machine.devices
        return {d: gpus[d].malloc(size, "work area") for d, size in enumerate(self.sizes) if size}

    def own(self) -> None:
        try:
            if not (self.owned and self.attached()):
                with all_or_nothing(self.machine):
                    self.buffers, self.owned = self.allocate(), True
        except GpuError as error:
            raise GpuError("HIPFFT_ALLOC_FAILED", error.message) from None

    def attach(self, buffers: Sequence[Buffer | None]) -> None:
        if not isinstance(buffers, list | tuple):
            raise TypeError(f"Give a list with one buffer per device, not {buffers!r}.")
        if len(buffers) != len(self.sizes):
            raise GpuError(
                "HIPFFT_INVALID_VALUE",
                f"Give one work area per device, {len(self.sizes)} in all, not {len(buffers)}. "
                "None will do where plan.work_bytes is 0.",
            )
        areas = {d: self._checked(d, buffers[d]) for d, size in enumerate(self.sizes) if size}
        self.release()
        self.buffers = areas

    def _checked(self, device: int, buffer: Buffer | None) -> Buffer:
        what, size = f"The work area for GPU {device}", self.sizes[device]
        if buffer is None:
            raise GpuError(
                "HIPFFT_INVALID_VALUE",
                f"{what} is None, but the plan needs {size:,} bytes there. Give it a buffer, or "
                "attach none at all and each run will allocate its own.",
            )
        try:
            check_buffer(
                as_buffer(what, buffer), self.machine.scheduler, 0, "This plan's work", device
            )
        except UseAfterFree as error:
            advice = " If a larger area replaced it, attach that one to the plan."
            raise UseAfterFree(error.status, error.message + advice, "area freed") from None
        if buffer.size < size:
            raise GpuError(
                "rocfft_status_invalid_work_buffer",
                f"{what} has {buffer.size:,} bytes, but the plan needs {size:,}. "
                "plan.work_bytes has each device's size.",
            )
        return buffer

    def release(self) -> None:
        for buffer in self.buffers.values():
            if self.owned and not buffer.freed:
                self.machine.free(buffer)
        self.buffers, self.owned = {}, False


class SharedWorkAreas:
    """One work area on each device of `machine`, for plans that take turns, as in hipFFT's tests.

    `attach(plan)` replaces an area that is too small with a larger one. That frees the old one, so
    plans that were attached before must be attached again.

    >>> machine, rows = pg.Machine(devices=2), pg.split((8, 8), (2, 1))
    >>> shared = pg.SharedWorkAreas(machine)
    >>> shared.attach(pg.plan_fft(machine, rows, rows))
    >>> shared
    SharedWorkAreas(1 KiB in all)
    >>> shared.release()
    >>> machine.devices[0].used_bytes
    0
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = as_machine(machine)
        self.buffers: list[Buffer | None] = [None] * len(machine.devices)

    def attach(self, plan: Any) -> None:
        """Grow any area that is too small for `plan`, and give the plan them all."""
        if not hasattr(plan, "set_work_areas"):
            raise TypeError(f"plan must come from pg.plan_fft, but it is {plan!r}.")
        if plan.machine is not self.machine:
            raise ValueError("That plan belongs to another Machine than these work areas.")
        self.buffers = self._live()
        held = [buffer.size if buffer else 0 for buffer in self.buffers]
        growing = [d for d in self.machine.devices if plan.work_bytes[d.index] > held[d.index]]
        for device in growing:  # check them all first, so that a refusal changes nothing
            size = plan.work_bytes[device.index]
            if size - held[device.index] > device.memory_bytes - device.used_bytes:
                raise GpuError(
                    "hipErrorOutOfMemory",
                    f"{device} has no room to grow its work area to {format_bytes(size)}.",
                )
        for device in growing:
            with all_or_nothing(self.machine):
                device.free(self.buffers[device.index])
                size = plan.work_bytes[device.index]
                self.buffers[device.index] = device.malloc(size, "shared area")
        plan.set_work_areas(self.buffers)

    def release(self) -> None:
        """Free the areas. A plan must be attached again before it runs."""
        for buffer in self._live():
            self.machine.free(buffer)
        self.buffers = [None] * len(self.buffers)

    def _live(self) -> list[Buffer | None]:
        """The buffers, with None for any that the program has freed itself."""
        return [buffer if buffer and not buffer.freed else None for buffer in self.buffers]

    def __repr__(self) -> str:
        total = sum(buffer.size for buffer in self._live() if buffer)
        return f"SharedWorkAreas({format_bytes(total)} in all)"
