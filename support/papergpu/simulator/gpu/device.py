"""One simulated GPU: it holds memory, has streams, and runs one kernel at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arguments import instance_of, true_or_false, whole_number
from ..errors import GpuError
from ..units import format_bytes
from .events import Event
from .launches import checked_launch, submit_launch
from .memory import Allocation, Buffer, access_to, aligned, check_free
from .scheduler import Scheduler
from .streams import Stream, StreamEvent, check_stream
from .timeline import MemorySample


class Device:
    """One simulated GPU, from `machine.devices`.

    `index` is its number, `memory_bytes` its capacity, and `used_bytes` the part that is allocated.
    `null_stream` is its default stream, which HIP and CUDA call stream 0.
    """

    def __init__(self, machine: Any, scheduler: Scheduler, index: int, memory_bytes: int) -> None:
        self.machine, self.scheduler = machine, scheduler
        self.index, self.memory_bytes = index, memory_bytes
        self.null_stream = Stream(scheduler, index, f"GPU {index}'s null stream")
        self.allocations: dict[int, Allocation] = {}  # by address, until they are freed
        self.used_bytes = 0
        self.idle_bytes = 0  # the part of used_bytes that pools keep for reuse

    def malloc(self, size: int, name: str = "buffer") -> Buffer:
        """Allocate a Buffer of `size` bytes on this GPU. Errors will call it by `name`.

        >>> pg.Machine().devices[1].malloc(pg.MiB)
        Buffer(1 MiB at 0x7f0000000000 on GPU 1)
        """
        size = whole_number("size", size)
        if size > self.memory_bytes - self.used_bytes:
            raise GpuError(
                "hipErrorOutOfMemory",
                f"GPU {self.index} cannot give {format_bytes(size)} ({size:,} bytes) for {name!r}: "
                f"{format_bytes(self.used_bytes)} of its {format_bytes(self.memory_bytes)} is "
                "taken. Free something, or ask for less.",
            )
        scheduler, address = self.scheduler, self.new_address(size)
        scheduler.on_host(f"malloc {name}", "malloc", self._driver_seconds(size), size)
        block = Allocation(name, scheduler, self.index, address, size, scheduler.now)
        # Both change in one statement with no call in it, so Ctrl-C cannot come between them.
        self.allocations[address], self.used_bytes = block, self.used_bytes + size
        self.note_memory()
        return Buffer(block)

    def malloc_pitch(self, width: int, height: int, name: str = "buffer") -> tuple[Buffer, int]:
        """Allocate `height` rows of `width` bytes, as malloc does under this `name`.

        Returns the buffer and its pitch: the bytes from row to row, padded to a multiple of 256.

        >>> pg.Machine().devices[0].malloc_pitch(1001, 4)[1]
        1024
        """
        pitch = aligned(whole_number("width", width))
        return self.malloc(pitch * whole_number("height", height), name), pitch

    def free(self, buffer: Buffer | None) -> None:
        """Give `buffer` back. Like hipFree, this first waits for all of this GPU's work.

        >>> gpu = pg.Machine().devices[0]
        >>> kernel = gpu.launch(np.sin, gpu.malloc(8), seconds=1e-3)
        >>> gpu.free(gpu.malloc(64))  # a buffer that the kernel does not even use
        >>> gpu.machine.now > kernel.end
        True
        """
        if buffer is None:  # as in C
            return
        block = check_free(self.scheduler, buffer, self.index)
        self.wait_to_free(block)
        self.release(block)

    def launch(
        self,
        kernel: Callable[..., Any],
        src: Buffer | Sequence[Buffer],
        dst: Buffer | None = None,
        *,
        dtype: DTypeLike | Sequence[DTypeLike] = np.float64,
        out_dtype: DTypeLike | None = None,
        count: int | None = None,
        out_count: int | None = None,
        stream: Stream | None = None,
        seconds: float | None = None,
    ) -> Event:
        """Submit the kernel dst[:out_count] = kernel(src[:count]), and return its Event.

        kernel: a function that takes a flat NumPy array for each input, and returns the result.
        src: a buffer, or a list with one for each argument of `kernel`.
        dst: the buffer for the result. By default the result replaces the first input.
        dtype, out_dtype: the type of the inputs, or a list of types, and that of the result.
        count, out_count: how many elements it reads and writes, by default the whole first input.
        stream: the stream to run in. With no stream, it waits for earlier work on the same bytes.
        seconds: how long it runs. By default, as long as it takes to read and write its bytes.

        >>> machine = pg.Machine("h100", devices=1)
        >>> a, b = machine.malloc(24), machine.malloc(24)
        >>> _ = machine.upload(a, [1.0, 2.0, 3.0]), machine.upload(b, [4.0, 5.0, 6.0])
        >>> _ = machine.devices[0].launch(np.dot, [a, b], out_count=1)
        >>> machine.download(a, shape=1)
        array([32.])
        """
        check_stream(stream, self.scheduler, {self.index}, "The kernel")
        options = dtype, out_dtype, count, out_count, seconds
        inputs, output = checked_launch(self.scheduler, self.index, kernel, src, dst, *options)
        return submit_launch(self.scheduler, kernel, inputs, output, stream, seconds)

    def stream(self, blocking: bool = True) -> Stream:
        """A new stream. A `blocking` one and the null stream wait for each other's earlier work.

        >>> pg.Machine().devices[2].stream(blocking=False)
        Stream(stream 1 of GPU 2)
        """
        null = self.null_stream if true_or_false("blocking", blocking) else None
        self.scheduler.streams_made += 1
        name = f"stream {self.scheduler.streams_made}"
        return Stream(self.scheduler, self.index, name, null)

    def event(self) -> StreamEvent:
        """A new event, to pass to a stream's `record`. Until then, waiting for it does nothing.

        >>> pg.Machine().devices[2].event()
        StreamEvent(GPU 2, never recorded)
        """
        return StreamEvent(self.scheduler, self.index)

    def synchronize(self) -> float:
        """Stop the host until all this GPU's streams are done. Returns the time in seconds.

        >>> gpu0, gpu1 = pg.Machine(devices=2).devices
        >>> kernel = gpu1.launch(np.sin, gpu1.malloc(8), seconds=1e-3)
        >>> gpu0.synchronize() < kernel.end < gpu1.synchronize()
        True
        """
        return self.scheduler.wait(self.scheduler.unwaited(self.index))

    # The rest is for the simulator's own use.

    def new_address(self, size: int) -> int:
        """Internal: an address for `size` bytes. None is reused, so a stale pointer is caught."""
        address = self.scheduler.next_address
        self.scheduler.next_address += aligned(size + 1)
        return address

    def wait_to_free(self, block: Allocation) -> None:
        """Internal: wait for this GPU, for other GPUs' use of `block`, and for the driver."""
        scheduler = self.scheduler
        users = scheduler.conflicts([access_to(Buffer(block), block.size, writes=True)])
        scheduler.wait(scheduler.unwaited(self.index) + users, raise_errors=False)
        seconds = self._driver_seconds(block.size)
        scheduler.on_host(f"free {block.name}", "free", seconds, block.size)

    def release(self, block: Allocation, time: float | None = None) -> None:
        """Internal: free `block` with no wait and no cost, now or at an earlier `time`."""
        if block.freed_at is not None:
            return
        time = self.scheduler.now if time is None else time
        idle = self.idle_bytes - (block.size if block.times_idle else 0)
        block.freed_at, self.used_bytes, self.idle_bytes = time, self.used_bytes - block.size, idle
        block.content = None
        del self.allocations[block.address]
        self.note_memory(time)

    def note_memory(self, time: float | None = None) -> None:
        """Internal: add a sample of this GPU's memory to the timeline, now or at `time`."""
        scheduler, live = self.scheduler, self.used_bytes - self.idle_bytes
        time = scheduler.now if time is None else time
        scheduler.timeline.memory.append(MemorySample(time, self.index, self.used_bytes, live))

    def _driver_seconds(self, size: int) -> float:
        profile = self.scheduler.profile
        return profile["malloc_seconds"] + size * profile["malloc_byte_seconds"]

    def __repr__(self) -> str:
        used, total = format_bytes(self.used_bytes), format_bytes(self.memory_bytes)
        return f"Device({self.index}, {used} of {total} used)"


def as_device(value: object) -> Device:
    return instance_of("device", value, Device, "be a GPU, such as machine.devices[0]")


def check_index(index: object, devices: int, what: str) -> int:
    index = whole_number(what, index)
    if index >= devices:
        raise GpuError(
            "hipErrorInvalidDevice",
            f"{what} names device {index}, but this machine has only 0 to "
            f"{devices - 1}. Make a Machine with devices={index + 1} or more.",
        )
    return index
