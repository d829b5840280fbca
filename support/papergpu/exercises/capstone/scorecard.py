"""One run of a whole pipeline: the budgets that it met or missed, and a profiler's summary."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import papergpu as pg
from papergpu import format_bytes, format_time
from papergpu.exercises import require

Line = tuple[bool, str]  # of a scorecard: whether the budget is met, and the figures


def whole_job_done(timeline: pg.Timeline, least_bytes: dict[str, int], rule: str) -> None:
    """Skipping a stage would meet its budget, so fail a run if a kind of work has too few bytes."""
    for kind, least in least_bytes.items():
        size = sum(event.nbytes for event in timeline.events if event.work == kind)
        require(size >= least, rule, f"Its {kind}s come to only {format_bytes(size)}.")


def budget_line(used: float, budget: float, as_text: Callable[[Any], str] = format_time) -> Line:
    """A figure against its budget. By default, both are in seconds."""
    return used <= budget, f"{as_text(used)} (budget {as_text(budget)})"


def error_line(error: float, budget: float, unit: str = "") -> Line:
    """The largest difference from NumPy's answer against what is allowed."""
    if error <= budget:
        return True, "matches NumPy's"
    rounded = float(f"{error:.2g}")
    return False, f"off by up to {rounded:g}{unit} (budget {budget:g})"


def holdings(timeline: pg.Timeline, gpu: int) -> str:
    """The buffers that a GPU holds when it is fullest.

    >>> machine = pg.Machine()
    >>> _, early = machine.malloc(256, "x"), machine.malloc(256, "early")
    >>> machine.free(early)
    >>> _ = machine.malloc(512, "area"), machine.malloc(256, "x")
    >>> holdings(machine.timeline, 0)
    'GPU 0 holds at its peak: 2 × x 256 B, area 512 B'
    """
    # A malloc or a free has the buffer's name, and the memory sample at its end has the GPU.
    calls = (event for event in timeline.events if event.kind in ("malloc", "free"))
    names = {event.end: event.name.partition(" ")[2] for event in calls}
    held: list[tuple[str, int]] = []
    total, peak = 0, timeline.peak_bytes[gpu]
    for sample in timeline.memory:
        if sample.device == gpu and total < peak:
            change, total = sample.held - total, sample.held
            name = names.get(sample.time, "work area")  # a plan in a stream frees with no call
            if change > 0:
                held.append((name, change))
            elif (name, -change) in held:
                held.remove((name, -change))
    counts = Counter(f"{name} {format_bytes(size)}" for name, size in held)
    parts = [f"{count} × {buffer}" if count > 1 else buffer for buffer, count in counts.items()]
    shown = [*parts[:8], "..."] if len(parts) > 8 else parts
    return f"GPU {gpu} holds at its peak: {', '.join(shown)}"


@dataclass(frozen=True, repr=False)
class Scorecard:
    """The `lines` of a run by name, the pipeline's `output`, and its `timeline`."""

    lines: dict[str, Line]
    output: Any
    timeline: pg.Timeline

    @property
    def failed(self) -> list[str]:
        """The names of the lines that miss their budgets."""
        return [name for name, (met, _) in self.lines.items() if not met]

    def summary(self) -> str:
        """The timeline's summary, and then what each GPU holds."""
        held = [holdings(self.timeline, gpu) for gpu in range(len(self.timeline.capacity_bytes))]
        return "\n".join([str(self.timeline.summary()), "", *held])

    def __repr__(self) -> str:
        rows = self.lines.items()
        return "\n".join(f"{'ok' if ok else 'FAILS':6}{name:15}{text}" for name, (ok, text) in rows)
