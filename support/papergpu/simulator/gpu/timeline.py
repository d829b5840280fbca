"""A timeline is the record of what ran when, whether it was simulated or measured."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..arguments import list_of
from ..files import AnyPath, save_result
from ..units import format_time, plural
from .events import Event
from .races import Race, find_races
from .summary import Summary, summarise

FORMAT = 1  # of a saved trace
SAVED = ("route", "submissions", "direction", "peer", "ops", "number")  # fields that it saves


class MemorySample(NamedTuple):
    time: float  # in seconds
    device: int
    held: int  # the bytes that are allocated on the device
    live: int  # those bytes, less the ones that a pool keeps for reuse


class Timeline:
    """What ran when. Every machine keeps one, and you can build one from any list of events.

    events: the Events that figures draw as bars.
    capacity_bytes: each GPU's memory, in bytes.
    memory: samples of (time in seconds, GPU, bytes held, bytes in use).
    submitted: the events in the order submitted, with the streams' records and waits among them.
    calls: Events for the host's launches, copy calls and waits.
    measured: "" for simulated times. For real ones, what they were measured on.
    pinned_rate: the bytes a second of a pinned copy on that machine, or 0 if it is not known.

    >>> pg.Timeline([pg.Event("fft", "kernel", 0, 0.0, 2e-3)], measured="an H100")
    Timeline(1 event, 2 ms measured)
    """

    def __init__(
        self,
        events: Iterable[Event] = (),
        *,
        capacity_bytes: Sequence[int] = (),
        memory: Iterable[MemorySample] = (),
        submitted: Iterable[Event] = (),
        calls: Iterable[Event] = (),
        measured: str = "",
        pinned_rate: float = 0.0,
    ) -> None:
        self.events = list_of("events", events, Event)
        self.submitted, self.calls = list(submitted), list(calls)
        self.memory = [MemorySample(*sample) for sample in memory]
        self.capacity_bytes = tuple(capacity_bytes)
        self.measured, self.pinned_rate = measured, pinned_rate
        self.host_races: list[Race] = []  # races with the program's own writes, from pending.py
        self._races: list[Race] = []
        self._searched = 0  # how many events had been submitted when those were found

    @property
    def seconds(self) -> float:
        """When the last event ends, in seconds."""
        return max((event.end for event in self.events), default=0.0)

    @property
    def peak_bytes(self) -> tuple[int, ...]:
        """The most bytes held at once, for each GPU."""
        peaks: dict[int, int] = defaultdict(int)
        for sample in self.memory:
            peaks[sample.device] = max(peaks[sample.device], sample.held)
        gpus = max(len(self.capacity_bytes), max(peaks, default=-1) + 1)
        return tuple(peaks[gpu] for gpu in range(gpus))

    @property
    def fits(self) -> bool:
        """Whether every GPU's peak is within its memory, where that is known."""
        return all(p <= c for p, c in zip(self.peak_bytes, self.capacity_bytes, strict=False))

    @property
    def races(self) -> list[Race]:
        """Pairs of events that share a byte, one writing it, with no wait between them.

        A race is listed even if the timing happened to give the right values. So is a pinned array
        that your program changes while a copy in a stream has yet to use it.

        >>> gpu = pg.Machine("h100", devices=1).devices[0]
        >>> buffer = gpu.malloc(64, "x")
        >>> for kernel in (np.sin, np.cos):
        ...     _ = gpu.launch(kernel, buffer, stream=gpu.stream())
        >>> [(race.first.name, race.second.name) for race in gpu.machine.timeline.races]
        [('sin', 'cos')]
        """
        if self._searched != len(self.submitted):
            self._races, self._searched = find_races(self.submitted), len(self.submitted)
        return self._races + self.host_races

    def summary(self) -> Summary:
        """The time, bytes and rate of each kind of work and each kernel, and each GPU's idle time.

        >>> events = [pg.Event("fft", "kernel", 0, start, start + 1e-3) for start in (0, 3e-3)]
        >>> pg.Timeline(events).summary()
        4 ms from the first work of a GPU to the last, simulated.
        GPU 0 is idle for 2 ms (50%).
        work    count  where  time  bytes  rate  longest
        kernel      2  GPU 0  2 ms                  1 ms
          fft       2  GPU 0  2 ms                  1 ms
        """
        return summarise(self.events, self.measured)

    def save_trace(self, path: AnyPath, overwrite: bool = False) -> None:
        """Write Chrome trace JSON to the file `path`, for Perfetto or pg.read_trace.

        It replaces a trace that it saved and that nobody edited. Any other file needs `overwrite`.

        >>> pg.Timeline([pg.Event("fft", "kernel", 0, 0.0, 2e-3)]).save_trace("trace.json")
        >>> pg.read_trace("trace.json")
        Timeline(1 event, 2 ms simulated)
        """
        text = json.dumps(_chrome_trace(self))
        # The checksum is the last entry of "otherData", which is the last entry of the trace.
        save_result(path, text.encode("utf-8")[:-2] + b', "checksum": "', b'"}}', overwrite)

    def __getstate__(self) -> dict[str, object]:
        """Copied events lose their accesses, so a copy or a pickle takes the races with it."""
        races = self.races
        return vars(self) | {"_races": races, "host_races": []}

    def __repr__(self) -> str:
        events = plural(len(self.events), "event")
        how = "measured" if self.measured else "simulated"
        return f"Timeline({events}, {format_time(self.seconds)} {how})"


def _chrome_trace(timeline: Timeline) -> dict[str, object]:
    """Chrome's trace event format, with a process for each GPU and tracks within it."""
    events, calls = timeline.events, timeline.calls
    tracks: dict[tuple[int, str], int] = {}
    trace: list[dict[str, object]] = []
    sentences = defaultdict(list)
    for race in timeline.races:
        for event in (race.first, race.second):
            sentences[event].append(race.sentence)
    # Viewers drop negative times, which the first calls of a real program have.
    origin = min([0.0, *(call.start for call in calls)])
    for at, event in enumerate([*events, *calls]):
        # The bars of a track must not overlap, but transfers can, so each name gets a track.
        lane = event.name if event.lane == "transfers" else event.lane
        lane, pid = lane if at < len(events) else "calls", _process(event.device)
        track = f"{event.stream}: {lane}" if event.stream else lane
        tid = tracks.setdefault((pid, track), len(tracks) + 1)
        # Round both ends to nanoseconds, so that events which only touch never overlap.
        start, end = round((event.start - origin) * 1e9), round((event.end - origin) * 1e9)
        args = {"bytes": event.nbytes, "copy": event.copy and vars(event.copy)}
        args |= {name: getattr(event, name) for name in SAVED}
        place = dict(pid=pid, tid=tid, ts=start / 1e3)
        trace.append(
            dict(place, ph="X", name=event.name, cat=event.kind, args=args, dur=(end - start) / 1e3)
        )
        for sentence in sentences.get(event, ()):
            trace.append(dict(place, ph="i", name="race", cat="race", args={"race": sentence}))
    for time, device, held, live in timeline.memory:
        args = {"held": held, "live": live}
        trace.append(dict(ph="C", name="bytes", pid=_process(device), ts=time * 1e6, args=args))
    for (pid, track), tid in tracks.items():
        trace.append(dict(ph="M", name="thread_name", pid=pid, tid=tid, args={"name": track}))
    devices = {event.device for event in events} | {sample.device for sample in timeline.memory}
    for owner in sorted(devices | {None}, key=_process):
        name = {"name": "host" if owner is None else f"GPU {owner}"}
        trace.append(dict(ph="M", name="process_name", pid=_process(owner), args=name))
    times = f"measured on {timeline.measured}" if timeline.measured else "simulated by papergpu"
    about = {"capacity_bytes": timeline.capacity_bytes, "pinned_rate": timeline.pinned_rate}
    about |= {"origin": origin, "format": FORMAT, "times": times}
    return {"traceEvents": trace, "otherData": about}


def _process(device: int | None) -> int:
    return 1 if device is None else device + 2  # viewers reserve 0
