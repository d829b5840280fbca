"""One lane of a timeline: the colour, place and label of each event's bar.

The scale of the figure is `across`, the inches to a second, and `down`, the inches to a lane.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch

from papergpu.simulator.gpu.events import Event
from papergpu.simulator.gpu.summary import short_name
from papergpu.simulator.units import format_time, plural

from .style import TAG, ink_on, plain

# Kernels are cool and transfers warm. Within each family the lightness differs too, which is
# what keeps them apart for colour-blind readers, and in lanes too thin for a label.
FILLS = {
    "upload": "#F9B98F",
    "FFT": "#12386B",
    "kernel": "#3585CC",
    "pack": "#A9D8F5",
    "send": "#E69F00",
    "send between\nnodes": "#9E2F25",
    "communication": "#E69F00",
    "unpack": "#1B8A6B",
    "memset": "#8FD1B9",
    "copy": "#F7EE8A",
    "download": "#6B3418",
    "call": "#7F5AA2",
    "wait": "#E3D5B5",
    "allocate": "#D4D4D4",
    "free": "#555555",
    "compile": "#CC79A7",
    "cache hit": "#F2D3E6",
}
ENGINES = ("uploads", "kernels", "copies", "sends", "downloads")
ENGINE_OF = {"upload": "uploads", "copy": "copies", "send": "sends", "download": "downloads"}
EDGE, EDGES = "#222222", {"FFT": "#9DB4D6"}  # a dark edge would not show between navy bars
LETTER, LINE = 0.074, 0.14  # inches: the width of a label's letter, and the height of its line
SLIVER = 0.035  # inches: any narrower, and a bar would be all outline
HATCH = "////"
OVER_BARS = {"zorder": 4.5, "in_layout": False}  # for labels, which need no room of their own
CROWD = 30  # a real trace's lane with more such narrow bars than this is drawn as columns


@dataclass(eq=False)
class Bar:
    event: Event
    work: str  # its key in FILLS
    engine: str  # the part of a GPU that does the work
    left: float  # in seconds from the start of the axis
    right: float
    top: float = 0.0  # in lanes
    bottom: float = 0.0

    @property
    def middle(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def corners(self) -> list[tuple[float, float]]:
        left, right, top, bottom = self.left, self.right, self.top, self.bottom
        return [(left, top), (right, top), (right, bottom), (left, bottom)]


def bar_for(event: Event, since: float, until: float, gpus_per_node: int | None) -> Bar:
    """The bar for the part of an event that lies between two times."""
    if (work := event.work) not in FILLS:
        raise ValueError(f"{event} is of an unknown kind, {event.kind!r}.")
    engine = "sends" if work == "communication" else ENGINE_OF.get(work, "kernels")
    if work == "send" and gpus_per_node:
        nodes = {gpu // gpus_per_node for gpu in (event.device, event.peer) if gpu is not None}
        work = "send between\nnodes" if len(nodes) > 1 else work
    return Bar(event, work, engine, max(event.start, since) - since, min(event.end, until) - since)


def lay_out(
    ax: Axes, bars: list[Bar], top: float, bottom: float, across: float, down: float, headroom: bool
) -> list[Bar]:
    """Place and label a lane's bars, and return those that are still to be painted."""
    fine = [bar for bar in bars if bar.event.measured and (bar.right - bar.left) * across < SLIVER]
    if len(fine) > CROWD:
        _paint_columns(ax, fine, across, top, bottom)
        painted = set(fine)
        bars, headroom = [bar for bar in bars if bar not in painted], False
    bars = _stacked(bars, top, bottom)
    unlabelled = [bar for bar in bars if not _label_inside(ax, bar, across, down)]
    if headroom:
        _label_above(ax, [bar for bar in unlabelled if needs_label(bar)], top, across, down)
    return bars


def _stacked(bars: list[Bar], top: float, bottom: float) -> list[Bar]:
    """Set each bar's top and bottom. Bars that overlap in time share the height, by engine."""
    bars = sorted(bars, key=lambda bar: bar.left)
    groups: list[dict[str, list[list[Bar]]]] = []  # for each busy stretch, each engine's rows
    busy_until = -np.inf
    for bar in bars:
        start = bar.left + 1e-12  # rounding must not make neighbours overlap
        if start >= busy_until:
            groups.append({engine: [] for engine in ENGINES})
        busy_until = max(busy_until, bar.right)
        rows = groups[-1][bar.engine]
        if free := next((row for row in rows if row[-1].right <= start), None):
            free.append(bar)
        else:
            rows.append([bar])
    for group in groups:
        rows = [row for engine in ENGINES for row in group[engine]]
        depth = (bottom - top) / len(rows)
        for level, row in enumerate(rows):
            for bar in row:
                bar.top, bar.bottom = top + level * depth, top + (level + 1) * depth
    return bars


def paint(ax: Axes, bars: list[Bar], across: float, down: float) -> dict[str, Artist]:
    """Draw bars, and return a legend's keys. Those that look alike are drawn at once, for speed."""
    slivers = {bar for bar in bars if (bar.right - bar.left) * across < SLIVER}
    # A few very thin bars are widened so that they show. Many are not, or they would hide others.
    widen = len(slivers) <= 12 * len({bar.event.device for bar in bars})
    batches, stripes = defaultdict(list), []
    for bar in bars:
        event, tall = bar.event, (bar.bottom - bar.top) * down > 0.06
        layer, edge, line, hatch = 1, EDGES.get(bar.work, EDGE), 0.5 if tall else 0, None
        if bar in slivers:
            layer, edge, line = 2, FILLS[bar.work], 0.8 if widen or event.measured else 0
        elif event.measured and event.copy and not event.copy.pinned:
            hatch = HATCH  # in a real trace, the first thing to ask of a copy is if it was pageable
            edge = "#D9A984" if bar.work == "download" else edge  # the hatching has this colour too
        batches[bar.work, layer, edge, line, hatch].append(bar.corners)
        whole = bar.right - bar.left >= 0.999 * event.seconds
        if tall and whole and 1 < event.submissions < event.seconds * across / SLIVER:
            xs = np.linspace(bar.left, bar.right, event.submissions + 1)[1:-1]
            stripes += [[(x, bar.top), (x, bar.bottom)] for x in xs]
    for (work, layer, edge, line, hatch), corners in batches.items():
        boxes = PolyCollection(corners, label=work, zorder=layer, antialiased=line > 0)
        boxes.set(facecolor=FILLS[work], edgecolor=edge, linewidth=line, hatch=hatch)
        ax.add_collection(boxes, autolim=False)
    if stripes:
        ax.add_collection(LineCollection(stripes, color=EDGE, linewidth=0.5), autolim=False)
    key = partial(Patch, edgecolor=EDGE, linewidth=0.5)
    drawn = {artist.get_label() for artist in ax.get_children()}  # by _paint_columns too
    keys: dict[str, Artist] = {work: key(facecolor=FILLS[work]) for work in FILLS if work in drawn}
    if any(hatch for *_, hatch in batches):
        keys["pageable"] = key(facecolor="white", hatch=HATCH)
    return keys


def _paint_columns(ax: Axes, bars: list[Bar], across: float, top: float, bottom: float) -> None:
    """Cut a lane into narrow columns, each filled to the share of its time that these bars take.

    Drawn one by one, thousands of slivers would vanish, or make an idle GPU look busy.
    """
    end = ax.get_xlim()[1]
    edges = np.linspace(0, end, max(1, int(end * across / SLIVER)) + 1)
    times = defaultdict(list)
    for bar in bars:
        times[bar.work].append((bar.left, bar.right))
    levels = np.zeros((1 + len(times), len(edges) - 1))  # each kind of work lies on the one before
    for kind, spans in enumerate(times.values()):
        left, right = np.array(spans).T
        # A bar is narrower than a column, so one cut leaves two parts that each lie in a column.
        cut = np.minimum(right, edges.take(edges.searchsorted(left, "right"), mode="clip"))
        busy, _ = np.histogram([left, cut], edges, weights=[cut - left, right - cut])
        levels[kind + 1] = levels[kind] + busy / edges[1]
    # A column with any work is tall enough to see, and none is taller than the lane.
    levels *= np.clip(levels[-1], 0.08, 1) / np.maximum(levels[-1], 1e-12)
    ys = bottom + (top - bottom) * levels
    ax.axhspan(top, bottom, color="#F3F3F3", lw=0, zorder=-1)
    for work, (low, high) in zip(times, pairwise(ys), strict=True):
        columns = ax.stairs(high, edges, baseline=low, fill=True, label=work)
        columns.set(color=FILLS[work], linewidth=0, zorder=0)


def _label_inside(ax: Axes, bar: Bar, across: float, down: float) -> bool:
    """Write the longest of a bar's names that fits in it, and return whether any does."""
    size = min(9, 9.5 * (bar.bottom - bar.top) * down / LINE)
    letters = (bar.right - bar.left) * across / LETTER - 0.5
    if size < 7.5 or letters < 1:
        return False
    if names := [name for name in _names(bar) if len(name) <= letters]:
        ground = {"facecolor": FILLS[bar.work], "linewidth": 0, "pad": 0}  # hides any stripes
        text = ax.text(*bar.middle, plain(names[0]), ha="center", va="center_baseline", size=size)
        text.set(color=ink_on(FILLS[bar.work]), bbox=ground, **OVER_BARS)
    return bool(names)


def _label_above(ax: Axes, bars: list[Bar], top: float, across: float, down: float) -> None:
    """Write one label above each run of bars that have the same name."""
    runs = [list(run) for _, run in groupby(bars, lambda bar: _names(bar)[-1])]
    if len(runs) > 6:  # with more than a few, the legend does better
        return
    taken: list[tuple[float, float]] = []
    # Where labels would collide, the work that takes longest keeps its own.
    for run in sorted(runs, key=lambda run: -sum(bar.event.seconds for bar in run)):
        # With a callback, name the FFT too, as the time is not the callback's alone.
        words = _names(run[0])[0 if run[0].event.ops else -1]
        if len(times := {format_time(bar.event.seconds) for bar in run}) == 1:
            words += f", {times.pop()}" if len(run) == 1 else f", {times.pop()} each"
        if len(run) > 1:
            words = f"{len(run):,} × {words}"
        x, width = run[0].middle[0], (len(words) + 1) * LETTER / across
        # A label starts at its bar, or ends there if the axis is too short.
        fits = x + width <= ax.get_xlim()[1]
        left, side, shift = (x, "left", 5) if fits else (x - width, "right", -5)
        if left >= 0 and all(left >= b or left + width <= a for a, b in taken):
            ax.plot(x, top - 0.045 / down, "v", color=EDGE, markersize=4, clip_on=False)
            text = ax.annotate(plain(words), (x, top), (shift, 1), textcoords="offset points")
            text.set(ha=side, va="bottom", size=9, bbox=TAG | {"pad": 0}, **OVER_BARS)
            taken.append((left, left + width))


def needs_label(bar: Bar) -> bool:
    """Whether a label would say more than the legend does."""
    return bar.event.kind not in ("transform", "pack", "send", "unpack") or bool(bar.event.ops)


def _names(bar: Bar) -> list[str]:
    """What a bar could be called, the longest first."""
    event = bar.event
    if ops := event.ops:
        return [f"{bar.work} + {' + '.join(ops)}", " + ".join(ops)]
    if event.kind in ("transform", "pack", "unpack"):
        return [bar.work]
    if event.route not in (None, "flat"):
        routed = f"{event.name}: {event.route}"
        return [f"{routed}, {plural(event.submissions, 'submission')}", routed, f"{event.route}"]
    if event.measured and event.kind == "copy":
        memory = "" if not event.copy else "pinned " if event.copy.pinned else "pageable "
        name = memory + bar.work
    elif event.measured:  # a profiler's names are long, so leave out a kernel's arguments
        name = short_name(re.split(r"(?<=\w)[<(]", event.name[:400])[0], 28)
    elif event.peer not in (None, event.device):
        return [f"to GPU {event.peer}", f"to {event.peer}"]
    else:  # a compile's own name is its kernel's, with a hash in it
        name = bar.work if event.kind in ("malloc", "compile", "cache hit") else event.name
    return [f"{name}, {format_time(event.seconds)}", name]
