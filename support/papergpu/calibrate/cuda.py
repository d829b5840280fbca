"""What the parts of a RealMachine share: CuPy itself, the order of work, streams and events.

A `device` is one of the machine's GPUs, and a `card` is the real GPU that runs its work: several
devices may share a card.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import permutations
from time import perf_counter
from typing import Any

import numpy as np

import papergpu as pg


class Subset:
    """A class with only some of the simulator's calls. It refuses the others by name."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{type(self).__name__} has no {name!r}. On a real GPU, there are only the calls that "
            "lessons 12 to 14 use."
        )


class Cuda:
    """The first `devices` GPUs that CuPy can see, or as many as there are."""

    def __init__(self, devices: int, timed: bool) -> None:
        # Imported only now, so that a computer with no GPU can still read recorded trials.
        import cupy
        from cupy.cuda import cufft, runtime
        from cupyx import empty_pinned

        self.cupy, self.cufft, self.runtime, self.empty_pinned = cupy, cufft, runtime, empty_pinned
        self.cards = min(devices, int(runtime.getDeviceCount()))
        self.name = str(runtime.getDeviceProperties(0)["name"].decode())
        for card, peer in permutations(range(self.cards), 2):
            if runtime.deviceCanAccessPeer(card, peer):
                runtime.setDevice(card)
                try:
                    runtime.deviceEnablePeerAccess(peer)
                except runtime.CUDARuntimeError as error:
                    if "PeerAccessAlreadyEnabled" not in str(error):
                        raise
        # CuPy's streams and plans are slow to make, so they are kept for the program's next run.
        self.streams: dict[Hashable, Any] = {}
        self.plans: dict[Hashable, Any] = {}
        self.null_streams = [RealStream(self, device, 0) for device in range(devices)]
        self._began, self.streams_made = perf_counter(), 0
        self.restart(timed)

    def now(self) -> float:
        return perf_counter() - self._began

    def use(self, device: int) -> int:
        """Make the device's card the current one, and return it."""
        card = device % self.cards
        self.runtime.setDevice(card)
        return card

    def synchronize(self) -> float:
        for card in range(self.cards):
            self.use(card)
            self.runtime.deviceSynchronize()
        self._busy_with: Hashable = None
        return self.now()

    def restart(self, timed: bool) -> None:
        """Wait for all work and forget it. If `timed`, the GPU notes when later work runs."""
        self.synchronize()
        self._timed = timed
        self._stamped: list[tuple[pg.Event, int, Any, Any]] = []  # work, card, start and end
        self.submitted: list[float] = []  # when the host gave the first work, and the latest
        self._origins = [self._stamp(stream) for stream in self.null_streams[: self.cards]]
        self.synchronize()

    def order(self, device: int, has_stream: bool) -> int:
        """Get ready for a device's next call, and return its card.

        In the simulator, work with no stream never races. Here it goes in its card's null stream,
        and the host waits for every GPU between such work and any other.
        """
        group = "streams" if has_stream else device % self.cards
        if self._busy_with not in (None, group):
            self.synchronize()
        self._busy_with = group
        return self.use(device)

    def submit(
        self, event: pg.Event, stream: "RealStream | None", work: Callable[[Any], None]
    ) -> None:
        """Call `work` with the CuPy stream that it must use."""
        queue = stream or self.null_streams[event.device or 0]
        card = self.order(queue.device, has_stream=stream is not None)
        self.submitted[1:] = [self.now()]
        start = self._stamp(queue) if self._timed else None
        work(queue.raw)
        if self._timed:
            end, name = self._stamp(queue), stream.name if stream else None
            self._stamped.append((replace(event, stream=name), card, start, end))

    def events(self) -> list[pg.Event]:
        """Wait for the timed work, and return it with its measured times."""
        self.synchronize()

        def seconds(card: int, stamp: Any) -> float:
            return float(self.cupy.cuda.get_elapsed_time(self._origins[card], stamp)) / 1000

        return [
            replace(event, start=seconds(card, start), end=seconds(card, end))
            for event, card, start, end in self._stamped
        ]

    def _stamp(self, stream: "RealStream") -> Any:
        """A CUDA event, in which the GPU will note when the stream gets this far."""
        self.use(stream.device)
        return stream.raw.record(self.cupy.cuda.Event(disable_timing=False))

    def pointer(self, device: int, address: int, size: int) -> Any:
        """Bytes of ours as CuPy's pointer, which will not free them."""
        memory = self.cupy.cuda.UnownedMemory(address, size, None, device % self.cards)
        return self.cupy.cuda.MemoryPointer(memory, 0)

    def view(self, buffer: pg.Buffer, dtype: np.dtype[Any], count: int) -> Any:
        """A buffer's first `count` values, as a CuPy array."""
        pointer = self.pointer(buffer.device, buffer.address, count * dtype.itemsize)
        return self.cupy.ndarray((count,), dtype, pointer)


class RealEvent(Subset):
    """What `gpu.event()` and `stream.record()` give. `raw` is CuPy's event."""

    def __init__(self, cuda: Cuda, device: int) -> None:
        cuda.use(device)
        self.cuda, self.device, self.raw = cuda, device, cuda.cupy.cuda.Event(disable_timing=True)

    def synchronize(self) -> float:
        self.raw.synchronize()
        return self.cuda.now()


class RealStream(Subset):
    """What `gpu.stream()` gives. Number 0 is the null stream, and `raw` is CuPy's stream."""

    def __init__(self, cuda: Cuda, device: int, number: int, blocking: bool = True) -> None:
        self.cuda, self.device = cuda, device
        self.name = f"stream {number}" if number else f"GPU {device}'s null stream"
        key = cuda.use(device), number, blocking
        if key not in cuda.streams:
            cuda.streams[key] = cuda.cupy.cuda.Stream(null=number == 0, non_blocking=not blocking)
        self.raw = cuda.streams[key]

    def record(self, event: RealEvent | None = None) -> RealEvent:
        event = RealEvent(self.cuda, self.device) if event is None else _as_event(event)
        if event.device != self.device:
            message = f"That event is GPU {event.device}'s, and {self.name} is GPU {self.device}'s."
            raise pg.GpuError("hipErrorInvalidHandle", message)
        self.cuda.order(self.device, has_stream=True)
        self.raw.record(event.raw)
        return event

    def wait_event(self, event: RealEvent) -> None:
        self.cuda.order(self.device, has_stream=True)
        self.raw.wait_event(_as_event(event).raw)

    def synchronize(self) -> float:
        self.cuda.use(self.device)  # CUDA's null stream is that of the current card
        self.raw.synchronize()
        return self.cuda.now()


def _as_event(event: object) -> RealEvent:
    if not isinstance(event, RealEvent):
        raise TypeError(f"event must come from stream.record() or gpu.event(), not {event!r}.")
    return event


def check_stream(stream: object, cuda: Cuda, devices: list[int], what: str) -> None:
    """Refuse a stream that is not of one of these GPUs. None is no stream."""
    ours = isinstance(stream, RealStream) and stream.cuda is cuda and stream.device in devices
    if stream is not None and not ours:
        wanted = " or ".join(map(str, sorted(set(devices))))
        raise pg.GpuError("hipErrorInvalidHandle", f"{what} needs a stream of GPU {wanted}.")


def check_aligned(buffer: pg.Buffer, dtype: np.dtype[Any]) -> None:
    """The simulator only warns of this. After such a pointer, CUDA refuses all further work."""
    if buffer.offset % dtype.itemsize:
        message = f"Byte {buffer.offset} of {buffer.allocation} is not a multiple of the size"
        raise pg.GpuError("hipErrorMisalignedAddress", f"{message} of a {dtype}.")
