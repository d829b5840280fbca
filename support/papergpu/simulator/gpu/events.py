"""An Event records one piece of work: a kernel, a copy, or a step of a plan."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from ..hardware.routes import Copy
from ..units import format_time, plural
from .accesses import Access

# Events of these kinds only put other work in order. They take no time, and are not drawn.
MARKERS = ("record", "wait", "marker")
WORKS = {"transform": "FFT", "malloc": "allocate", "synchronize": "wait"}


@dataclass(slots=True)
class Event:
    """One bar of a timeline: what ran, where, and from when to when, in seconds.

    name: the label of its bar.
    kind: usually "kernel" or "copy". docs/reference.md lists the other kinds, and every field.
    device: a GPU's number, or None for the host.
    start, end: in seconds. Until the host has waited for the event, these are a forecast: work
        that is submitted later can still delay it.
    nbytes: the bytes that a copy moves, or that a launched kernel reads and writes.
    after: the `number` of each event that must end before it starts.

    Use dataclasses.replace to make a changed copy.

    >>> machine = pg.Machine("h100", devices=1)
    >>> event = machine.upload(machine.malloc(800, "x"), np.ones(100))
    >>> print(event.phrase, "writes", event.nbytes, "bytes of", event.writes[0].memory.name)
    the upload on GPU 0 writes 800 bytes of x
    """

    name: str
    # On a GPU: kernel or copy, or a plan's transform, pack, send or unpack.
    # A real trace also has memset, and communication: NCCL's kernels, and copies between GPUs.
    # On the host: call, synchronize, malloc, free, compile or cache hit.
    kind: str
    device: int | None  # None is the host
    start: float = 0.0
    end: float = 0.0
    nbytes: int = 0
    peer: int | None = None  # the GPU that a transfer goes to
    route: str | None = None  # how a copy is made: "flat", or one of routes.ROUTES
    submissions: int = 1  # how many commands the driver splits a copy into
    stream: str | None = None  # the name of the stream that it was given
    direction: str | None = None  # of a transfer: h2d, d2h, d2d or peer
    ops: tuple[str, ...] = ()  # which of load, scale and store a plan's kernel runs
    copy: Copy | None = None  # a copy's width, height, pitches, offsets and so on
    step: int | None = None  # its id, if it is a step of a plan
    number: int = -1  # its place in timeline.submitted
    after: tuple[int, ...] = ()  # the numbers of the events that must end before it starts
    # How many events had been submitted when the host first waited for this one, if it has.
    waited_before: int | None = None
    measured: bool = False  # whether its times come from a profiler's trace
    # The bytes that it reads and writes.
    accesses: Iterable[Access] = field(default=(), compare=False)
    # Events with the same queue, such as a stream's, run in the order submitted.
    queue: Hashable = field(default=None, compare=False)
    # Until the event ends, this is a function from its number to its predicted start and end.
    forecast: Callable[[int], tuple[float, float]] | None = field(
        default=None, compare=False, init=False
    )

    if not TYPE_CHECKING:  # or mypy would accept any attribute

        def __getattr__(self, name):
            """Unfinished work has no `start` or `end` yet, so Python asks here for them."""
            if name not in ("start", "end"):
                raise AttributeError(f"An Event has no attribute {name!r}.")
            start, end = self.forecast(self.number)
            return start if name == "start" else end

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def reads(self) -> tuple[Access, ...]:
        return tuple(access for access in self.accesses if not access.writes)

    @property
    def writes(self) -> tuple[Access, ...]:
        return tuple(access for access in self.accesses if access.writes)

    @property
    def lane(self) -> str:
        """What the event keeps busy: the "host", a GPU's "compute" units or its "transfers"."""
        if self.device is None:
            return "host"
        return "transfers" if self.kind in ("send", "copy", "communication") else "compute"

    @property
    def work(self) -> str:
        """The kind of work, as figures and summaries name it."""
        if self.kind not in ("send", "copy"):
            return WORKS.get(self.kind, self.kind)
        if self.peer is None or self.peer == self.device:
            return {"h2d": "upload", "d2h": "download"}.get(self.direction or "", "copy")
        return "send"

    def awaited_before(self, later: "Event") -> bool:
        """Whether the host had waited for this event by the time that it submitted `later`.

        >>> gpu = pg.Machine().devices[0]
        >>> first = gpu.launch(np.sin, x := gpu.malloc(8))
        >>> _ = gpu.synchronize()
        >>> first.awaited_before(gpu.launch(np.cos, x))
        True
        """
        return self.waited_before is not None and self.waited_before <= later.number

    def __hash__(self) -> int:
        return hash((self.name, self.start if self.number < 0 else self.number))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it without its accesses, which would bring all of the machine's memory along."""
        return Event, tuple(getattr(self, each.name) for each in fields(self) if each.compare)

    def _replace(self, **changes: Any) -> "Event":
        """The same as dataclasses.replace. This is what a named tuple calls it."""
        return replace(self, **changes)

    @property
    def phrase(self) -> str:
        """Words to use in a sentence, such as 'the upload on GPU 0 in stream 1'."""
        if self.device is None:
            return f"the host's {self.name}"
        what = f"the kernel {self.name!r}" if self.lane == "compute" else f"the {self.name}"
        what = what if self.step is None else f"step {self.step}, {self.name!r},"
        return f"{what} on GPU {self.device}" + (f" in {self.stream}" if self.stream else "")

    def __repr__(self) -> str:
        where = "host" if self.device is None else f"GPU {self.device}"
        where += f", {self.stream}" if self.stream else ""
        route = f", {self.route}, {plural(self.submissions, 'submission')}" if self.route else ""
        when = f"starts at {format_time(self.start)}, takes {format_time(self.seconds)}"
        return f"Event({self.name} on {where}: {when}{route})"
