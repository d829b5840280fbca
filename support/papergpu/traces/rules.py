"""The six rules. Each estimates what one cure would save. docs/traces.md tests them on real runs.

A cure saves time in two ways: it shortens work that a GPU does alone, or it frees the host to
submit work that an idle GPU is waiting for.
"""

import textwrap
from dataclasses import dataclass

import numpy as np

from papergpu.simulator.gpu.timeline import Timeline
from papergpu.simulator.units import KiB, format_bytes, format_rate, format_time, plural

from .records import PCIE_4
from .run import Array, Gpu, Run, Spans

SMALL_BYTES = 256 * KiB  # a smaller copy spends most of its time on being submitted and started
SMALL_SECONDS = 10e-6  # and so does a shorter kernel, or a shorter copy of unknown size
MANY = 10  # fewer small kernels or copies than this are not worth joining
KERNEL_START = 2e-6  # the part of a kernel's time that it takes however little it does
LONGEST_CALL = 50e-6  # seconds of a gap that a call can explain. The rest is the program's work
READING_BACK = 10e-6  # the host's time to fetch a result, besides its wait
CHUNKS = 8  # how finely work can be cut for overlap, if it is not cut more finely already
WORTH_SAYING = 0.02  # the least saving to report, as a share of the run


@dataclass(frozen=True)
class Finding:
    """One fault. Mending it alone would save about `saving` seconds, or this `share` of the run."""

    kind: str
    saving: float
    share: float
    evidence: str
    cure: str
    lesson: int

    def __repr__(self) -> str:
        saves = f"about {format_time(self.saving)} to save ({self.share:.0%} of the run)"
        parts = (self.evidence, f"{self.cure} See lesson {self.lesson:02}.")
        lines = [line for part in parts for line in textwrap.wrap(part, 90)]
        return "\n  ".join([f"{self.kind}: {saves}.", *lines])


class Findings(list[Finding]):
    """A list of findings. It prints with its `notes`, which say what could not be judged."""

    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        nothing = f"No rule finds {WORTH_SAYING:.0%} of the run to save."
        return "\n\n".join([*(map(str, self) if self else [nothing]), *self.notes])


def diagnose(timeline: Timeline) -> Findings:
    """What slows a measured or simulated `timeline`, with the largest saving first.

    There is at most one finding of each kind: pageable, host_waits, small_copies, small_kernels,
    allocation and no_overlap. Two cures can save the same time, so savings do not add up.

    >>> first = pg.diagnose(pg.read_trace(pg.data_path("traces/frames.json.gz")))[0]
    >>> first.kind, first.lesson, first.share > 0.5
    ('pageable', 13, True)
    """
    if not isinstance(timeline, Timeline):
        found = type(timeline).__name__
        raise TypeError(f"diagnose needs a Timeline, such as pg.read_trace(path), not a {found}.")
    findings = Findings()
    if all(event.device is None for event in timeline.events):
        return findings
    run = Run(timeline)
    rules = Rules(run, timeline.pinned_rate or PCIE_4)
    for kind, (cure, lesson) in CURES.items():
        saved, evidence = getattr(rules, kind)()
        ends = [gpu.end.max() - each for gpu, each in zip(run.gpus, saved, strict=True)]
        saving = min(float(run.end.max() - max(ends)), run.span)  # the last GPU to end decides
        if run.span and saving > WORTH_SAYING * run.span:
            findings.append(Finding(kind, saving, saving / run.span, evidence, cure, lesson))
    findings.sort(key=lambda finding: -finding.saving)
    findings.notes = tuple(rules.notes(sum(finding.saving for finding in findings)))
    return findings


CURES = {
    "pageable": ("Pin the host's arrays once, and copy from and to those.", 13),
    "host_waits": ("Keep results on the GPU and fetch them once, or wait with an event.", 12),
    "small_copies": ("Gather the pieces on the host, and make one copy.", 4),
    "small_kernels": ("Do their work in one kernel. A CUDA or HIP graph saves part of that.", 17),
    "allocation": ("Allocate once, before the loop, or use a memory pool.", 9),
    "no_overlap": ("If the work can be cut into independent chunks, use several streams.", 13),
}
Estimate = tuple[list[float], str]  # the seconds that each GPU would save, and the evidence


class Rules:
    """A method for each rule. The attributes are masks that pick out kinds of events and calls."""

    def __init__(self, run: Run, pinned_rate: float) -> None:
        self.run, self.over_pcie = run, run.doing("upload", "download")
        each = run.nbytes / np.maximum(run.submissions, 1)
        small = np.where(each > 0, each < SMALL_BYTES, run.seconds < SMALL_SECONDS)
        self.small_copy = run.doing("upload", "download", "copy") & small
        self.compute = run.doing("kernel", "memset", "FFT", "pack", "unpack")
        self.large = self.over_pcie & ~small
        timed = self.large & run.pinned & (run.nbytes > 0) & (run.seconds > 0)
        self.rate = np.max(run.nbytes[timed] / run.seconds[timed], initial=pinned_rate)

        # Some waits are part of another call: a free waits, and so does a pageable copy.
        waits, slow = run.calls("synchronize"), self.large & run.pageable
        self.allocating = run.calls("malloc", "free")
        self.allocating |= waits & np.isin(run.call_end, run.call_start[run.calls("free")])
        self.staging = self._calls_of(slow) | waits & self._calls_during(run.end[slow])
        waits |= self._calls_of(self.small_copy & run.pageable & run.doing("download"))
        self.waiting = waits & ~self.allocating & ~self.staging
        self.stopping = self.waiting | self.allocating | self.staging  # all that stop the host

    def pageable(self) -> Estimate:
        """Pinned, the copies would run at the link's rate, and the host would not wait for them."""
        run, slow = self.run, self.large & self.run.pageable & (self.run.nbytes > 0)
        seconds = np.where(slow, np.minimum(run.seconds, run.nbytes / self.rate), run.seconds)
        held = run.call_start[self.staging], run.call_end[self.staging]
        saved = [_shortening(gpu, seconds) + gpu.starved.between(*held).sum() for gpu in run.gpus]
        nbytes, took = run.nbytes[slow].sum(), run.seconds[slow].sum()
        return saved, (
            f"{_copies(slow.sum())} moved {format_bytes(nbytes)} of pageable memory at "
            f"{format_rate(nbytes / (took or 1))}. Pinned is taken to reach "
            f"{format_rate(self.rate)}."
        )

    def host_waits(self) -> Estimate:
        saved, count, seconds = self._without(self.waiting, READING_BACK)
        waited = f"The host stopped to wait {plural(count, 'time')}, for {format_time(seconds)}"
        return saved, f"{waited} in all, and a GPU ran out of work."

    def allocation(self) -> Estimate:
        saved, _, seconds = self._without(self.allocating, 0.0)
        spent = f"The host spent {format_time(seconds)} allocating and freeing memory"
        return saved, f"{spent}, and a GPU ran out of work."

    def small_copies(self) -> Estimate:
        run, small = self.run, self.small_copy
        count = int(run.submissions[small].sum())
        size = run.nbytes[small].sum() / max(count, 1)
        each = f"{format_bytes(size)} each, on average" if size else "very little"
        saved = self._joined(small & (count >= MANY), run.nbytes / self.rate)
        return saved, f"{_copies(count)} moved {each}."

    def small_kernels(self) -> Estimate:
        run, small = self.run, self.compute & (self.run.seconds < SMALL_SECONDS)
        count = int(small.sum())
        saved = self._joined(small & (count >= MANY), np.maximum(run.seconds - KERNEL_START, 0))
        each = format_time(run.seconds[small].sum() / max(count, 1))
        return saved, f"{plural(count, 'kernel')} ran for only {each} each, on average."

    def no_overlap(self) -> Estimate:
        """A pipeline takes its busiest engine's time, and one chunk's time on the others."""
        run, movable = self.run, self.large & ~self.run.pageable  # a pageable copy stops the host
        engines = {
            "uploads": movable & run.doing("upload"),
            "kernels": self.compute,
            "downloads": movable & run.doing("download"),
            "communication": run.doing("send", "communication"),
        }
        saved, evidence = [], []
        for gpu in run.gpus:
            own = {name: which[gpu.rows] for name, which in engines.items()}
            busy = {name: Spans(gpu.start[at], gpu.end[at]).seconds for name, at in own.items()}
            chunks = max(CHUNKS, own["uploads"].sum(), own["downloads"].sum())
            most, together = max(busy.values()), np.logical_or.reduce(list(own.values()))
            took = Spans(gpu.start[together], gpu.end[together]).seconds
            saved.append(max(0.0, took - most - (sum(busy.values()) - most) / chunks))
            parts = ", ".join(f"{name} {format_time(time)}" for name, time in busy.items() if time)
            evidence.append(f"Work that could overlap ({parts}) took {format_time(took)}.")
        return saved, evidence[int(np.argmax(saved))]

    def notes(self, explained: float) -> list[str]:
        run, notes = self.run, []
        if not len(run.call_start):
            notes.append(
                "The trace has none of the host's calls, so waits and allocations cannot be seen. "
                "The gaps that they cause may be put down to small kernels or copies."
            )
        if count := int((self.over_pcie & ~run.pinned & ~run.pageable).sum()):
            notes.append(
                f"The trace does not say whether the host's memory was pinned, for "
                f"{_copies(count)}. Check that yourself: only pinned copies can overlap."
            )
        if count := int((self.over_pcie & (run.nbytes == 0)).sum()):
            notes.append(
                f"The trace gives no size for {_copies(count)}. Short ones count as small."
            )
        idle = run.span - Spans(run.start, run.end).seconds
        if idle - explained > run.span / 4:
            notes.append(
                f"No GPU works for {idle / run.span:.0%} of the run, which is more than the rules "
                "explain. Profile the host's own code, and record only after a warm-up."
            )
        return notes

    def _calls_of(self, events: Array) -> Array:
        return np.isin(np.arange(len(self.run.call_start)), self.run.call[events])

    def _calls_during(self, moments: Array) -> Array:
        moments, run = np.sort(moments), self.run
        return np.searchsorted(moments, run.call_end) > np.searchsorted(moments, run.call_start)

    def _without(self, calls: Array, extra: float) -> tuple[list[float], int, float]:
        """Each GPU's saving if these calls took no time, the host's stops in them, and their time.

        The host would get ahead by as long as it was stopped. That fills the GPU's idle time
        until the host is next stopped. Calls with no submission between them are one stop.
        """
        run, submitted = self.run, np.sort(self.run.submitted)
        before = np.searchsorted(submitted, run.call_start, "right")  # submissions before each call
        # If work was submitted meanwhile, the call was in another thread, and held nothing up.
        alone = before >= np.searchsorted(submitted, run.call_end)
        stops = self.stopping & alone & (before > 0)
        began = np.full(len(submitted) + 2, np.inf)  # of each stop, by the submissions before it
        np.minimum.at(began, before[stops], run.call_start[stops])
        next_stop = np.minimum.accumulate(began[::-1])[::-1]
        calls = calls & stops & (before < len(submitted))  # after the last, nothing is held up
        which, stop = np.unique(before[calls], return_inverse=True)
        lead = np.bincount(stop, (run.call_end - run.call_start)[calls])
        idle = [gpu.starved.between(began[which], next_stop[which + 1]) for gpu in run.gpus]
        return [np.minimum(each, lead + extra).sum() for each in idle], len(which), lead.sum()

    def _joined(self, small: Array, needed: Array) -> list[float]:
        """What each GPU would save if these events took only the `needed` time, with no gaps."""
        run, saved = self.run, []
        seconds = np.where(small, np.minimum(run.seconds, needed), run.seconds)
        resumed = np.sort(run.call_end[self.stopping])
        for gpu in run.gpus:
            # A gap in which the host returns from a wait or an allocation belongs to that call.
            plain = np.searchsorted(resumed, gpu.idle_from) == np.searchsorted(resumed, gpu.start)
            gaps = np.minimum(gpu.start - gpu.idle_from, LONGEST_CALL)[small[gpu.rows] & plain]
            saved.append(gaps.sum() + _shortening(gpu, seconds))
        return saved


def _shortening(gpu: Gpu, seconds: Array) -> float:
    """How much less a GPU is busy if the run's events take these times."""
    before, after = Spans(gpu.start, gpu.end), Spans(gpu.start, gpu.start + seconds[gpu.rows])
    return before.seconds - after.seconds


def _copies(count: int) -> str:
    return f"{count:,} {'copy' if count == 1 else 'copies'}"
