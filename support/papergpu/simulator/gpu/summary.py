"""A timeline's totals: time by kind of work and by name, bytes, rates and idle time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf

from ..units import as_text, format_bytes, format_rate, format_time, plural
from .events import Event

NAMES_SHOWN, GPUS_SHOWN = 8, 8
HEADINGS: tuple[str, ...] = ("work", "count", "where", "time", "bytes", "rate", "longest", "")


@dataclass(frozen=True)
class Total:
    """Some events added up. Where they overlap, `seconds` counts each in full."""

    count: int
    seconds: float
    nbytes: int
    longest: Event
    devices: tuple[int, ...]  # empty for the host

    @property
    def rate(self) -> float:
        """Bytes a second, or 0 if the bytes are not known."""
        return self.nbytes / self.seconds if self.seconds else 0.0


@dataclass(frozen=True, repr=False)
class Summary:
    """A table of where the time went. `seconds` runs from the GPUs' first work to their last."""

    measured: str
    seconds: float
    idle: dict[int, float]  # by GPU: the seconds of the run in which it did nothing
    by_work: dict[str, Total]  # by Event.work, the largest time first
    by_name: dict[str, Total]  # the kernels, likewise

    def __repr__(self) -> str:
        how = f"measured on {short_name(self.measured)}" if self.measured else "simulated"
        lines = [f"{format_time(self.seconds)} from the first work of a GPU to the last, {how}."]
        for gpu, idle in list(self.idle.items())[:GPUS_SHOWN]:
            share = idle / (self.seconds or 1)
            lines.append(f"GPU {gpu} is idle for {format_time(idle)} ({share:.0%}).")
        if len(self.idle) > GPUS_SHOWN:
            lines.append(f"(.idle has {plural(len(self.idle) - GPUS_SHOWN, 'more GPU')}.)")
        rows = [HEADINGS]
        for work, total in self.by_work.items():
            rows.append(_row(work, total))
            if work == "kernel":
                names = list(self.by_name.items())
                rows += [_row(f"  {short_name(name)}", one) for name, one in names[:NAMES_SHOWN]]
                if len(names) > NAMES_SHOWN:
                    rows.append((f"  and {len(names) - NAMES_SHOWN:,} more", *[""] * 7))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(row, "<><>>>><", widths, strict=True)
            lines.append("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
        return "\n".join(lines)


def summarise(events: Sequence[Event], measured: str) -> Summary:
    by_work, by_name, by_gpu = defaultdict(list), defaultdict(list), defaultdict(list)
    for event in events:
        by_work[event.work].append(event)
        if event.kind == "kernel":
            by_name[event.name].append(event)
        if event.device is not None:
            by_gpu[event.device].append((event.start, event.end))
    spans = [span for own in by_gpu.values() for span in own]
    seconds = max(end for _, end in spans) - min(spans)[0] if spans else 0.0
    idle = {gpu: max(0.0, seconds - _covered(by_gpu[gpu])) for gpu in sorted(by_gpu)}
    return Summary(measured, seconds, idle, _totals(by_work), _totals(by_name))


@lru_cache(maxsize=4096)
def short_name(name: str, letters: int = 40) -> str:
    """A name that fits in a table. A C++ kernel's can run to thousands of characters.

    >>> short_name("void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float>>(int)", 30)
    'reduce_kernel<512, 1, Reduc...'
    """
    name = as_text(re.sub(r"^void |(\b\w+|\(anonymous namespace\))::", "", name[:400]))
    return name if len(name) <= letters else f"{name[: letters - 3]}..."


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """The time that lies inside at least one of the spans."""
    total, reached = 0.0, -inf
    for start, end in sorted(spans):
        if end > reached:
            total, reached = total + end - max(start, reached), end
    return total


def _totals(groups: dict[str, list[Event]]) -> dict[str, Total]:
    totals = {
        name: Total(
            len(events),
            sum(event.seconds for event in events),
            sum(event.nbytes for event in events),
            max(events, key=lambda event: event.seconds),
            tuple(sorted({event.device for event in events if event.device is not None})),
        )
        for name, events in groups.items()
    }
    return dict(sorted(totals.items(), key=lambda item: -item[1].seconds))


def _row(name: str, total: Total) -> tuple[str, ...]:
    gpus, longest = total.devices, total.longest
    where = f"GPU {gpus[0]}" if len(gpus) == 1 else plural(len(gpus), "GPU") if gpus else "host"
    size = format_bytes(total.nbytes) if total.nbytes else ""
    rate = format_rate(total.rate) if total.rate and longest.lane == "transfers" else ""
    pieces = f"in {longest.submissions:,} submissions" if longest.submissions > 1 else ""
    time, most = format_time(total.seconds), format_time(longest.seconds)
    return name, f"{total.count:,}", where, time, size, rate, most, pieces
