"""Streams and events, by HIP's and CUDA's rules and with CuPy's names."""

from ..arguments import instance_of
from ..errors import GpuError
from ..hardware.costs import Cost
from .events import Event
from .pending import Move
from .scheduler import Scheduler


class StreamEvent:
    """A place in a stream, for another stream or the host to wait for. From `gpu.event()`."""

    def __init__(self, scheduler: Scheduler, device: int) -> None:
        self.scheduler, self.device = scheduler, device
        self.marker: Event | None = None  # where it was last recorded

    def synchronize(self) -> float:
        """Stop the host until the work before this event has ended. Returns the time in seconds.

        >>> gpu = pg.Machine("h100", devices=1).devices[0]
        >>> stream, buffer = gpu.stream(), gpu.malloc(8)
        >>> first = gpu.launch(np.sin, buffer, stream=stream, seconds=1e-3)
        >>> between = stream.record()
        >>> second = gpu.launch(np.cos, buffer, stream=stream, seconds=1e-3)
        >>> first.end < between.synchronize() < second.end
        True
        """
        return self.scheduler.wait([self.marker.number] if self.marker else [])

    def __repr__(self) -> str:
        where = f"recorded in {self.marker.stream}" if self.marker else "never recorded"
        return f"StreamEvent(GPU {self.device}, {where})"


class Stream:
    """A queue of one GPU's work, which runs in the order given. From `gpu.stream()`.

    Work in two streams may run in any order, even if it uses the same buffer, unless an event or a
    wait on the host orders it. The exception is the null stream, which is a GPU's default one: it
    and that GPU's blocking streams (the usual kind) wait for each other's earlier work.
    """

    def __init__(
        self, scheduler: Scheduler, device: int, name: str, null: "Stream | None" = None
    ) -> None:
        self.scheduler, self.device, self.name = scheduler, device, name
        self._null = null  # its GPU's null stream, if it is a blocking stream
        self._last: tuple[int, ...] = ()  # the number of its latest event, if any
        # A null stream keeps here the blocking streams that got work after its own latest work.
        self._blockers: set[Stream] = set()

    def record(self, event: StreamEvent | None = None) -> StreamEvent:
        """Mark the work given to this stream so far, in a new event or in `event`.

        Returns the event. Recording it again moves the mark, but only for waits submitted later.

        >>> pg.Machine("h100", devices=1).devices[0].stream().record()
        StreamEvent(GPU 0, recorded in stream 1)
        """
        event = StreamEvent(self.scheduler, self.device) if event is None else self._checked(event)
        if event.device != self.device:
            raise GpuError(
                "hipErrorInvalidHandle",
                f"That event belongs to GPU {event.device}, so it cannot be recorded in "
                f"{self.name}, which is GPU {self.device}'s. Use stream.record() for a new one.",
                kind="another GPU's event",
            )
        event.marker = self._mark("record", self._work_to_follow())
        # On a real H100, neither the null stream nor synchronize() waited for a record that was
        # in a blocking stream. So only a null or non-blocking stream counts it as its last event.
        if not self._null:
            self._set_last(event.marker)
        return event

    def wait_event(self, event: StreamEvent) -> None:
        """Make this stream's later work wait for `event`, which may be any GPU's.

        The host goes on at once. If the event has not been recorded yet, this does nothing.

        >>> gpu0, gpu1 = pg.Machine("h100", devices=2).devices
        >>> earlier, later = gpu0.stream(), gpu1.stream()
        >>> first = gpu0.launch(np.sin, gpu0.malloc(8), stream=earlier, seconds=1e-3)
        >>> later.wait_event(earlier.record())
        >>> gpu1.launch(np.cos, gpu1.malloc(8), stream=later).start == first.end
        True
        """
        if marker := self._checked(event).marker:
            self._set_last(self._mark("wait", (marker.number, *self._latest_work())))

    def synchronize(self) -> float:
        """Stop the host until this stream's work has ended. Returns the time in seconds.

        >>> gpu = pg.Machine("h100", devices=1).devices[0]
        >>> _ = gpu.launch(np.sin, gpu.malloc(8), stream=(stream := gpu.stream()), seconds=2.0)
        >>> pg.format_time(stream.synchronize())
        '2 s'
        """
        now = self.scheduler.wait(self._latest_work())
        self._blockers.clear()
        return now

    def submit(self, event: Event, cost: Cost, move: Move | None = None) -> Event:
        """Internal: queue `event`, with its `cost` and its `move` (see simulator/README.md)."""
        event.after += self._work_to_follow()
        event.stream = event.queue = self.name
        self._set_last(self.scheduler.submit(event, cost, move, self.device))
        return event

    def _mark(self, kind: str, after: tuple[int, ...]) -> Event:
        """Submit a "record" or a "wait". It costs the host a call, and the GPU nothing."""
        marker = Event(kind, kind, self.device, stream=self.name, after=after, queue=self.name)
        cost = Cost(call=self.scheduler.profile["event_call_seconds"])
        return self.scheduler.submit(marker, cost)

    def _set_last(self, event: Event) -> None:
        self._last = (event.number,)
        self._blockers.clear()
        if self._null:
            self._null._blockers.add(self)

    def _latest_work(self) -> tuple[int, ...]:
        """What synchronize() waits for. The null stream's includes the blocking streams' work."""
        return self._last + tuple(sorted(n for other in self._blockers for n in other._last))

    def _work_to_follow(self) -> tuple[int, ...]:
        """What new work waits for. In a blocking stream, that includes the null stream's work."""
        return self._latest_work() + (self._null._last if self._null else ())

    def _checked(self, event: object) -> StreamEvent:
        event = instance_of("event", event, StreamEvent, "come from stream.record() or gpu.event()")
        if event.scheduler is not self.scheduler:
            raise ValueError("That event belongs to another Machine than this stream.")
        return event

    def __repr__(self) -> str:
        return f"Stream({self.name} of GPU {self.device})"


def check_stream(stream: object, scheduler: Scheduler, devices: set[int], what: str) -> None:
    """Refuse a stream that cannot take work which uses these GPUs. None is no stream."""
    if stream is None:
        return
    stream = instance_of("stream", stream, Stream, "come from gpu.stream() or be gpu.null_stream")
    if stream.scheduler is not scheduler:
        raise ValueError(f"{what} was given {stream.name}, which belongs to another Machine.")
    if stream.device not in devices:
        wanted = " or ".join(map(str, sorted(devices)[:8]))
        raise GpuError(
            "hipErrorInvalidHandle",
            f"{what} was given {stream.name}, which belongs to GPU {stream.device}. "
            f"Give it a stream of GPU {wanted}.",
            kind="another GPU's stream",
        )
