"""What each GPU did, and when."""

import reprlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.gridspec import GridSpec
from matplotlib.lines import Line2D

from papergpu.simulator.arguments import one_of, true_or_false, whole_number
from papergpu.simulator.gpu.events import Event
from papergpu.simulator.gpu.summary import short_name
from papergpu.simulator.gpu.timeline import Timeline
from papergpu.simulator.units import format_time

from . import style
from .lanes import ENGINES, FILLS, LINE, Bar, bar_for, lay_out, needs_label, paint
from .usage import plot_memory

Events = Timeline | Sequence[Event]
Lanes = dict[tuple[int | None, str], list[Bar]]  # by device, then by stream or engine
WIDTH, TALLEST = 8.0, 4.7  # inches: 880 by 517 pixels, which a 720-line screen shows whole
MARGINS, MEMORY = 0.9, 1.2  # inches: for the title and the time axis, and for a panel of memory
RACE = "#F0147A"


def timeline(
    timeline: Events,
    title: str = "",
    *,
    memory: bool = False,
    since: float = 0.0,
    until: float | None = None,
    lanes: str = "stream",
    gpus_per_node: int | None = None,
    calls: bool | None = None,
    xlabel: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """A bar for each event of `timeline` (or of a list of events), coloured by its kind of work.

    memory: whether to add a panel of each GPU's memory below.
    since, until: the stretch to draw, in seconds. The axis counts from `since`.
    lanes: a row for each "stream" of each GPU, each "engine" (uploads, kernels, downloads and so
        on) or each "gpu". A GPU with no work in the stretch has none.
    gpus_per_node: if given, nodes are ruled off, and sends between them get their own colour.
    calls: whether to add the host's launches and waits. By default only a real trace has them.
    xlabel: the name of the time axis. By default it says if the times are simulated or measured.
    title, ax: the heading, and the matplotlib axes to draw on. With no `ax`, a new figure.

    The two ends of each race are joined by a line. Where a real trace is too fine for bars, the
    height of the colour is the share of the time that is busy.

    >>> rows, columns = pg.split((64, 64), (2, 1)), pg.split((64, 64), (1, 2))
    >>> plan = pg.plan_fft(pg.Machine("h100", 2), rows, columns)
    >>> ax = draw.timeline(plan.estimate(), "One exchange")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['FFT', 'pack', 'send', 'unpack']
    """
    if true_or_false("memory", memory):
        style.check_type("With memory=True, timeline", timeline, Timeline, "machine.timeline")
    timeline = _as_timeline("timeline", timeline)
    bars, seconds = _lanes(timeline, since, until, lanes, gpus_per_node, calls)
    xlabel = style.time_label(timeline.measured) if xlabel == "auto" else xlabel
    margins = MARGINS + MEMORY if memory else MARGINS
    height, given = min(_height(bars), TALLEST - margins), ax is not None
    ax = style.start(ax, title, (WIDTH, height + margins))
    style.time_axis(ax, seconds, "" if memory else xlabel)
    if memory:
        below = _split_off(ax, [height, 1.1])
        plot_memory(below, timeline, None, since, most=3)
        style.time_axis(below, seconds, xlabel)
    if given:
        height = ax.bbox.height / ax.figure.dpi
    if keys := _draw(ax, timeline, bars, height, gpus_per_node):
        columns = 2 if 0.2 * len(keys) > height + 0.6 else 1
        style.legend(ax, keys.items(), **style.BESIDE, ncols=columns)
    return ax


def stack(
    timelines: Mapping[str, Events],
    title: str = "",
    *,
    since: float | Mapping[str, float] = 0.0,
    lanes: str = "stream",
    gpus_per_node: int | None = None,
    calls: bool | None = None,
    xlabel: str = "auto",
) -> list[Axes]:
    """Draw `timelines`, {name: timeline}, one above another on one time axis. Returns their axes.

    `since` is the second at which they start, or a dictionary with one for any of the names.
    If some were measured and some not, each heading says which. `title`, `lanes`, `gpus_per_node`,
    `calls` and `xlabel` are as in draw.timeline.

    >>> rows, columns = pg.split((64, 64), (2, 1)), pg.split((64, 64), (1, 2))
    >>> plans = {name: pg.plan_fft(pg.Machine(name, 2), rows, columns) for name in ("h100", "a100")}
    >>> upper, lower = draw.stack({name: plan.estimate() for name, plan in plans.items()})
    >>> upper.get_xlim() == lower.get_xlim()
    True
    """
    style.check_type("timelines", timelines, Mapping, '{"yours": a, "the library\'s": b}')
    if not 1 <= len(timelines) <= 6:
        raise ValueError(f"timelines must hold 1 to 6 timelines, not {len(timelines)}.")
    starts = since if isinstance(since, Mapping) else dict.fromkeys(timelines, since)
    if unknown := [name for name in starts if name not in timelines]:
        raise ValueError(f"since has {unknown[0]!r}, which is not one of {list(timelines)}.")
    named = {name: _as_timeline(f"timelines[{name!r}]", one) for name, one in timelines.items()}
    panels = {
        name: _lanes(one, starts.get(name, 0.0), None, lanes, gpus_per_node, calls)
        for name, one in named.items()
    }
    labels = {name: style.time_label(one.measured) for name, one in named.items()}
    mixed = len(set(labels.values())) > 1
    if xlabel == "auto":
        xlabel = "time" if mixed else min(labels.values())
    margins = (0.85 if style.caption(title) else 0.55) + 0.33 * len(panels)
    heights = [_height(bars) for bars, _ in panels.values()]
    heights = [each * min(1, (TALLEST - margins) / sum(heights)) for each in heights]
    figure = style.new_figure((WIDTH, sum(heights) + margins), title, fontsize=11)
    axes = [*figure.subplots(len(panels), sharex=True, height_ratios=heights, squeeze=False).flat]
    style.time_axis(axes[-1], max(seconds for _, seconds in panels.values()), xlabel)
    keys: dict[str, Artist] = {}
    for ax, height, (name, (bars, seconds)) in zip(axes, heights, panels.items(), strict=True):
        heading = f"{style.plain(name)}: {format_time(seconds)}"
        if mixed:
            heading += f" ({style.plain(labels[name]).removeprefix('time, ')})"
        style.start(ax, "").set_title(heading, loc="left", size=10, weight="bold", pad=3, y=1)
        keys |= _draw(ax, named[name], bars, height, gpus_per_node)
    if keys:
        ordered = {name: keys[name] for name in FILLS if name in keys} | keys
        style.legend(figure, ordered.items(), loc="outside right center", frameon=False)
    return axes


def _as_timeline(name: str, given: Events) -> Timeline:
    if isinstance(given, Timeline):
        return given
    if not isinstance(given, list | tuple) or not all(isinstance(e, Event) for e in given):
        raise TypeError(
            f"{name} must be a Timeline, such as run.timeline or plan.estimate(), or a list of "
            f"events, not {reprlib.repr(given)}."
        )
    return Timeline(given, measured="a real GPU" if any(e.measured for e in given) else "")


def _lanes(
    timeline: Timeline,
    since: float,
    until: float | None,
    by: str,
    per_node: int | None,
    calls: bool | None,
) -> tuple[Lanes, float]:
    """The bars of each lane, from the top, and the seconds that the axis spans."""
    one_of("lanes", by, ("stream", "engine", "gpu"))
    if per_node is not None:
        whole_number("gpus_per_node", per_node, 1)
    events, since = timeline.events, style.number("since", since)
    if true_or_false("calls", bool(timeline.measured) if calls is None else calls):
        events = events + timeline.calls
    if until is None:
        # A real program's host goes on after its GPUs have finished.
        counted = [event for event in events if event.device is not None or not event.measured]
        until = max([since, *(event.end for event in counted or events)])
    elif style.number("until", until) <= since:
        raise ValueError(f"until ({until}) must be later than since ({since}). Both are seconds.")
    lanes: Lanes = defaultdict(list)
    for event in events:
        if event.end > since and event.start < until:
            bar = bar_for(event, since, until, per_node)
            part = {"stream": event.stream or "", "engine": bar.engine, "gpu": ""}[by]
            lanes[event.device, "" if event.device is None else part].append(bar)

    def order(lane: tuple[int | None, str]) -> tuple[int, int, str]:
        device, part = lane  # by length, "stream 9" comes before "stream 10"
        rank = ENGINES.index(part) if part in ENGINES else 0 if part == "null stream" else len(part)
        return -1 if device is None else device, rank, part

    return {lane: lanes[lane] for lane in sorted(lanes, key=order)}, until - since


def _height(lanes: Lanes) -> float:
    """The height in inches for these lanes, if there is room."""
    return min(max(0.6 * len(lanes), 0.8), TALLEST - MARGINS)


def _split_off(ax: Axes, heights: list[float]) -> Axes:
    """Give the lower part of the place of `ax` to new axes with the same time axis."""
    (left, bottom), (right, top) = ax.get_position().get_points()
    place = ax.get_subplotspec() or GridSpec(1, 1, None, left, bottom, right, top)[0]
    halves = place.subgridspec(2, 1, height_ratios=heights)
    ax.set_subplotspec(halves[0])
    ax.tick_params(labelbottom=False)
    return style.start(ax.figure.add_subplot(halves[1], sharex=ax), "")


def _draw(
    ax: Axes, timeline: Timeline, lanes: Lanes, height: float, per_node: int | None
) -> dict[str, Artist]:
    """Draw lanes on axes `height` inches tall, and return what the legend needs."""
    if not lanes:
        last = f" in this stretch. The last ends at {format_time(timeline.seconds)}"
        words = f"No work{last if timeline.seconds else ''}."
        style.centred(ax, 0.5, 0.5, words, transform=ax.transAxes)
        ax.set_yticks([])
        return {}
    # Lane y is centred on y. Among many lanes, the host's grows upwards to have room for its name.
    extra = max(0, 0.2 * len(lanes) / height - 1) if (None, "") in lanes else 0
    ax.set_ylim(len(lanes) - 0.5, -0.5 - extra)
    width = 0.88 * ax.bbox.width / ax.figure.dpi  # once the legend and the names have their room
    across, down = width / ax.get_xlim()[1], height / (len(lanes) + extra)
    above, below = (0.12, 0.07) if down > 0.09 else (0, 0)  # the gaps in a lane, round its bars
    headroom = down >= 0.36 and any(needs_label(bar) for lane in lanes.values() for bar in lane)
    if headroom:
        above = (LINE + 0.035) / down
    bars, middles = [], []
    for y, ((device, _), lane) in enumerate(lanes.items()):
        top, bottom = y - 0.5 + above - (extra if device is None else 0), y + 0.5 - below
        bars += lay_out(ax, lane, top, bottom, across, down, headroom)
        middles.append((top + bottom) / 2)
    keys = paint(ax, bars, across, down)
    nodes = {gpu: gpu // per_node for gpu, _ in lanes if gpu is not None and per_node}
    _name_lanes(ax, lanes, middles, down, nodes)
    _rule_off(ax, [device for device, _ in lanes], nodes)
    return keys | _mark_races(ax, bars, timeline)


def _name_lanes(
    ax: Axes, lanes: Lanes, middles: list[float], down: float, nodes: dict[int, int]
) -> None:
    """Name every lane if there is room, or else every few GPUs. A node is named where it starts."""
    parts: dict[int | None, dict[float, str]] = defaultdict(dict)  # each device's lanes, by place
    for (device, part), y in zip(lanes, middles, strict=True):
        parts[device][y] = part
    every = 1
    while every * down * len(lanes) / len(parts) < 1.3 * LINE:
        every *= 2
    ticks = dict.fromkeys(parts.pop(None, {}), "host")
    unnamed = set(nodes.values()) if len(set(nodes.values())) > 1 else set()
    for rank, (gpu, own) in enumerate(parts.items()):
        in_full = down >= LINE and any(own.values())
        if rank % every and not in_full:
            continue
        name = f"GPU {gpu}"
        if gpu in nodes and nodes[gpu] in unnamed:
            name = f"node {nodes[gpu]}:  {name}"
            unnamed.remove(nodes[gpu])
        if in_full:
            ticks |= {y: style.plain(short_name(part) or "no stream") for y, part in own.items()}
            ticks[min(own)] = f"{name}:  {ticks[min(own)]}"
        else:
            ticks[(min(own) + max(own)) / 2] = name
    ax.set_yticks(list(ticks), list(ticks.values()), size=10 if down > 0.25 else 9)


def _rule_off(ax: Axes, devices: list[int | None], nodes: dict[int, int]) -> None:
    """Given each lane's device, draw lines between nodes, and between GPUs of several lanes."""
    divided, few_nodes = len(set(devices)) < len(devices), len(set(nodes.values())) <= 16
    for y, (upper, lower) in enumerate(pairwise(devices)):
        if upper in nodes and lower in nodes and nodes[upper] != nodes[lower]:
            ax.axhline(y + 0.5, color="white", linewidth=3.5 if few_nodes else 0)
            ax.axhline(y + 0.5, color="black", linewidth=1.2 if few_nodes else 0.3)
        elif upper != lower and divided:
            ax.axhline(y + 0.5, color=style.GREY, linewidth=0.6)


def _mark_races(ax: Axes, bars: list[Bar], timeline: Timeline) -> dict[str, Artist]:
    """Join the two bars of each race, or mark the one that is in view. Returns a legend's key."""
    bar_of = {bar.event: bar for bar in bars} if timeline.races else {}
    racing, lines = set(), []
    for race in timeline.races:
        pair = [bar_of[event] for event in (race.first, race.second) if event in bar_of]
        racing.update(pair)
        # From the edge that faces the other bar, so as not to cover either's label.
        facing = zip(pair, reversed(pair), strict=True)
        if ends := [(a.middle[0], a.top if b.top < a.top else a.bottom) for a, b in facing]:
            lines.append(ends)
    if not lines:
        return {}
    if len(racing) <= 12:
        boxes = [bar.corners for bar in bars if bar in racing]
        ax.add_collection(PolyCollection(boxes, facecolor="none", edgecolor=RACE, lw=2, zorder=4))
    scale = 1.0 if len(racing) <= 12 else 0.7 if len(racing) <= 100 else 0.35
    ax.add_collection(LineCollection(lines, color=RACE, linewidth=1.5 * scale, zorder=4))
    [dots] = ax.plot(*np.concatenate(lines).T, "D", color=RACE, label="race", zorder=5)
    dots.set(markersize=7 * scale, markeredgecolor="white", markeredgewidth=0.8 * scale)
    return {"race": Line2D([], [], color=RACE, marker="D", markeredgecolor="white", markersize=7)}
