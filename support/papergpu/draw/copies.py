"""A rectangle of bytes, and a map of the routes that can copy it."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from numpy.typing import NDArray

from papergpu.calibrate.measurements import measurements
from papergpu.simulator.arguments import true_or_false, whole_number
from papergpu.simulator.errors import GpuError
from papergpu.simulator.gpu.machine import Machine, copy_cost
from papergpu.simulator.hardware.routes import ROUTERS, ROUTES, Copy, Router
from papergpu.simulator.units import format_bytes, format_time, plural

from .style import TAG, centred, check_type, colour, start

POWERS = range(21)  # widths and heights on the map go from 2**0 to 2**20
FILLS = {"rect": "#F5CF6B", "row_by_row": "#B497D6", "shader": "#BFE1F6", "refused": "#E58F8F"}
TIE = "#F1F1F1"


def rect(width: int, height: int, pitch: int, title: str = "", ax: Axes | None = None) -> Axes:
    """Draw rows in memory, one to a line: the data, and then the padding. Up to 12 are drawn.

    `width` is the bytes of data in a row, `height` the number of rows, and `pitch` the bytes from
    row to row. `title` is the heading, and `ax` the matplotlib axes to draw on.

    >>> ax = draw.rect(width=600, height=3, pitch=768)
    >>> ax.texts[2].get_text()
    'row 2 starts at byte 1,536'
    """
    width, pitch = whole_number("width", width, 1), whole_number("pitch", pitch, 1)
    rows, reach = min(whole_number("height", height, 1), 12), max(width, pitch)
    ax = start(ax, title, (7, 1.5 + 0.3 * rows))
    ys = np.arange(rows) + 0.5
    note, hatch = ("padding", "///") if pitch > width else ("overlap", "xxx")
    ax.barh(ys, width, 1, color=colour(0, 0.4), edgecolor="black")
    ax.barh(ys, pitch - width, 1, left=width, color="white", edgecolor="grey", hatch=hatch)
    names = [f"row {y} starts at byte {y * pitch:,}" for y in range(rows)]
    if height > rows:
        names.append(f"and {plural(height - rows, 'more row')}")
    for y, name in enumerate(names):
        centred(ax, -0.01 * reach, y + 0.5, name, ha="right", size=9)
    arrow = {"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", (0, -0.4), (width, -0.4), arrowprops=arrow)
    ax.text(0, -0.55, f"width: {plural(width, 'byte')}", va="bottom")
    ax.annotate("", (0, rows + 0.4), (pitch, rows + 0.4), arrowprops=arrow)
    ax.text(0, rows + 0.6, f"pitch: {plural(pitch, 'byte')}", va="top")
    if pitch != width:
        ax.text(reach * 1.01, rows / 2, f"← {note}", va="center", size=9)
    ax.set(xlim=(-0.42 * reach, 1.18 * reach), ylim=(rows + 1.4, -1.4))
    ax.set_axis_off()
    return ax


def route_map(
    machine: Machine,
    aligned: bool,
    router: Router | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Map uploads on `machine` by width and height: the cheapest route, or the one `router` takes.

    The pitch is the width rounded up to a multiple of 4 if `aligned`, and otherwise made odd.
    Routes within a tenth of each other share a region. Regions, and the contours of time, are
    simulated. On an AMD machine, the map of the cheapest also has a dot for each published
    timing, with the route that the real runtime took. `title` is the heading, and `ax` the axes.

    >>> ax = draw.route_map(pg.Machine("mi300x"), aligned=False, router=pg.after_fix)
    >>> sorted(text.get_text() for text in ax.texts)
    ['row_by_row', 'shader']
    """
    check_type("machine", machine, Machine, 'pg.Machine("mi300x")')
    aligned = true_or_false("aligned", aligned)
    regions = np.empty((len(POWERS), len(POWERS)), object)
    seconds = np.full(regions.shape, np.nan)
    for y, x in np.ndindex(regions.shape):
        regions[y, x], seconds[y, x] = _choice(machine, 2**x, 2**y, aligned, router)
    ax = start(ax, title, (4.6, 4))
    fills = [[to_rgb(FILLS.get(region, TIE)) for region in line] for line in regions]
    ax.imshow(fills, origin="lower", aspect="auto", interpolation="nearest")
    # Borders too, so that the regions do not rely on colour.
    ys, xs = np.nonzero(regions[:, 1:] != regions[:, :-1])
    ax.vlines(xs + 0.5, ys - 0.5, ys + 0.5, color="black", linewidth=1)
    ys, xs = np.nonzero(regions[1:] != regions[:-1])
    ax.hlines(ys + 0.5, xs - 0.5, xs + 0.5, color="black", linewidth=1)
    for region in sorted(set(regions.flat)):
        _name_region(ax, region, regions == region)
    if router is None and machine.profile.vendor == "amd":
        _published(ax, aligned)
    if router is None:  # a router's times jump at its borders, which contours would smooth over
        for time in (1e-4, 1e-2, 1):
            _contour(ax, regions, seconds, time)
    ax.set_xticks(POWERS[::5], [format_bytes(2**x) for x in POWERS[::5]])
    ax.set_yticks(POWERS[::4], [f"{2**y:,}" for y in POWERS[::4]])
    ax.set(xlim=(-0.5, 20.5), ylim=(-0.5, 20.5), ylabel="rows")
    ax.set_xlabel("width" if router else "width\n(regions and dotted times: simulated)")
    return ax


def _name_region(ax: Axes, name: str, inside: NDArray[np.bool]) -> None:
    """Write a name on the cell that is furthest from its region's edge, and nearest its middle."""
    cells, outside = np.argwhere(inside), np.argwhere(~np.pad(inside, 1)) - 1
    depth = np.linalg.norm(cells[:, None] - outside, axis=2).min(axis=1)
    y, x = cells[np.argmax(depth - 0.01 * np.linalg.norm(cells - cells.mean(axis=0), axis=1))]
    upright = inside[y].sum() < min(7, inside[:, x].sum())
    x, y = (x, np.clip(y, 5, 15)) if upright else (np.clip(x, 3, 17), y)  # to keep it on the map
    text = centred(ax, x, y, name, rotation=90 if upright else 0, size=9, weight="bold", zorder=4)
    text.set_bbox(TAG | {"facecolor": FILLS.get(name, TIE)})


def _contour(ax: Axes, regions: NDArray[Any], seconds: NDArray[Any], time: float) -> None:
    """Draw the line on which copies take this time, and label it as far as can be from all text."""
    if not seconds.min() < time < seconds.max():
        return
    above = np.log2(seconds / time)
    line = ax.contour(above, [0], colors="#444444", linewidths=0.8, linestyles=":")
    # A label can go on a cell of the line that is not beside a border, nor near the map's edge.
    free = (abs(above) < 0.6) & (np.roll(regions, 1, axis=1) == np.roll(regions, -1, axis=1))
    if len(spots := np.argwhere(free.T[4:-2, 2:-2]) + (4, 2)):
        boxes = np.array([text.get_window_extent().get_points() for text in ax.texts])
        pixels = ax.transData.transform(spots)[:, None]
        room = np.linalg.norm(pixels - pixels.clip(boxes[:, 0], boxes[:, 1]), axis=2).min(axis=1)
        ax.clabel(line, fmt={0: format_time(time)}, fontsize=9, manual=[spots[room.argmax()]])


def _choice(
    machine: Machine, width: int, rows: int, aligned: bool, router: Router | None
) -> tuple[str, float]:
    """One upload's region of the map, and its seconds."""
    pitch, costs = max(width, 4) if aligned else width | 1, []
    forced = [lambda _, route=route: route for route in ROUTES]  # a router for each route
    for choose in forced if router is None else [router]:
        with suppress(GpuError):  # the engine refuses this pitch
            costs.append(copy_cost(machine, width, rows, pitch, pitch, router=choose))
    if not costs:
        return "refused", np.nan
    best = min(cost.seconds for cost in costs)  # within a tenth, the model cannot tell them apart
    return " ≈ ".join(cost.route for cost in costs if cost.seconds <= 1.1 * best), best


def _published(ax: Axes, aligned: bool) -> None:
    """Mark each published timing with a dot, and with the route that its runtime took."""
    timings = defaultdict(list)
    table = "published-copy-times.csv"
    for row in measurements(table, gpu="gfx942", direction="h2d", host_memory="pinned"):
        width, rows = row["width_bytes"], row["height_rows"]
        if (width % 4 == 0) == aligned:
            route = ROUTERS[row["runtime"]](Copy(width, rows, width, width))
            timing = f"{route if rows > 1 else 'flat'}, {format_time(row['seconds'])}"
            timings[math.log2(width), math.log2(rows)].append(timing)
    for (x, y), lines in timings.items():
        ax.plot(x, y, "ko", markersize=6, clip_on=False, zorder=6)
        side, shift = ("left", 7) if x < 10 else ("right", -7)  # towards the middle of the map
        words = "\n".join(["published:", *lines])
        text = ax.annotate(words, (x, y), (shift, 0), textcoords="offset points", zorder=5)
        text.set(ha=side, va="top" if y > 10 else "bottom", size=8.5)
        text.set_bbox({"facecolor": "white", "linewidth": 0.5, "pad": 2})
