"""Figures of plain data: curves, bars, pictures, and a graph of files."""

import reprlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike, NDArray

from papergpu.simulator.arguments import as_array, one_of
from papergpu.simulator.units import format_bytes, format_time, plural

from .style import BESIDE, GREY, caption, centred, check_type, legend, number, plain, start

Series = Mapping[Any, tuple[ArrayLike, ArrayLike]]
Curve = tuple[str, NDArray[Any], NDArray[Any]]
# These are not the GPUs' colours, as a curve is not a GPU. Dashes tell curves apart too.
INKS, DASHES = ("#222222", "#C23B00", "#4B3FA8", GREY), ("-", "--", "-.", ":")
FORMATS: dict[str, Callable[[float], str]] = {
    "time": format_time,
    "bytes": format_bytes,
    "count": lambda value: f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}",
    "ratio": lambda value: f"{value:.3g}×",
}


def curves(
    lines: Series,
    points: Series | None = None,
    *,
    title: str = "",
    xlabel: str = "",
    ylabel: str | None = None,
    xunit: str = "count",
    yunit: str = "time",
    log: str = "xy",
    ax: Axes | None = None,
) -> Axes:
    """Scaling and cost curves: `lines` for the model, `points` for real timings.

    lines, points: each maps a label to (xs, ys).
    xunit, yunit: "time" (values in seconds), "bytes", "count" or "ratio".
    xlabel, ylabel: the names of the axes. With no `ylabel`, an axis of time is called "time".
    log: the axes that are logarithmic: "xy", "x", "y" or "".
    title, ax: the heading, and the matplotlib axes to draw on. With no `ax`, a new figure.

    >>> ax = draw.curves({"slabs": ([1, 2, 4], [8e-3, 5e-3, 3e-3])}, xlabel="GPUs")
    >>> ax.get_ylabel(), ax.get_yscale()
    ('time', 'log')
    """
    one_of("log", log, ("xy", "yx", "x", "y", ""))
    one_of("xunit", xunit, FORMATS)
    one_of("yunit", yunit, FORMATS)
    solid = _curves("lines", lines, log)
    dotted = [] if points is None else _curves("points", points, log)
    count = max(len(solid), len(dotted))
    inks = INKS if count <= len(INKS) else colormaps["turbo"](np.linspace(0.02, 0.98, count))
    columns = 1 + (len(solid) + len(dotted)) // 16  # of the legend
    ax, keys = start(ax, title, (5.8 + 1.2 * columns, 3.7)), []
    for (label, xs, ys), ink, dashes in zip(solid, inks, cycle(DASHES)):
        marker = "." if len(xs) <= 40 else ""
        [line] = ax.plot(xs, ys, color=ink, linestyle=dashes, marker=marker, label=label)
        keys.append((label, line))
    for (label, xs, ys), ink, marker in zip(dotted, inks, cycle("osD^")):
        size = 8 if len(xs) <= 40 else 4
        [line] = ax.plot(xs, ys, marker, color=ink, mfc="none", markersize=size, label=label)
        keys.append((label, line))
    for name, axis, unit in (("x", ax.xaxis, xunit), ("y", ax.yaxis, yunit)):
        if name in log:
            base = 10 if unit == "time" else 2
            getattr(ax, f"set_{name}scale")("log", base=base, nonpositive="mask")
            low, high = axis.get_view_interval()
            multiples = (1, 2, 5) if base == 10 and high < 300 * low else (1,)
            most = 7 if name == "x" and high > 1e5 else 11  # long numbers need room side by side
            axis.set_major_locator(LogLocator(base, multiples, numticks=most))
            axis.set_minor_formatter(NullFormatter())
        elif unit == "count":
            axis.set_major_locator(MaxNLocator(integer=True))
    ax.xaxis.set_major_formatter(lambda value, _: FORMATS[xunit](value))
    ax.yaxis.set_major_formatter(lambda value, _: FORMATS[yunit](value))
    if "y" not in log and ax.dataLim.y0 >= 0:
        ax.set_ylim(bottom=0)
    ylabel = "time" if ylabel is None and yunit == "time" else ylabel
    ax.set(xlabel=caption(xlabel), ylabel=caption(ylabel))
    ax.grid(alpha=0.25)
    if any(label for label, _ in keys):
        legend(ax, keys, **(BESIDE | {"ncols": columns} if len(keys) > 6 else {}))
    return ax


def _curves(name: str, series: Series, log: str) -> list[Curve]:
    """Each curve's label and values. The label counts any points that cannot be drawn."""
    check_type(name, series, Mapping, '{"label": (xs, ys)}')
    found = []
    for label, pair in series.items():
        try:
            xs, ys = (np.array(values, float, ndmin=1) for values in pair)
        except (TypeError, ValueError):
            wanted = f"{name}[{label!r}] must be numbers as (xs, ys)"
            raise TypeError(f"{wanted}, not {reprlib.repr(pair)}.") from None
        if xs.ndim > 1 or xs.shape != ys.shape:
            shapes = f"xs has the shape {xs.shape} and ys {ys.shape}"
            raise ValueError(f"{name}[{label!r}] needs one y for each x, but {shapes}.")
        lost = ~np.isfinite([xs, ys]).all(axis=0)
        lost |= (xs <= 0) & ("x" in log) | (ys <= 0) & ("y" in log)  # a log axis has no 0
        note = f" ({plural(int(lost.sum()), 'point')} not drawn)" if lost.any() else ""
        found.append((plain(label, 70) + note, xs, ys))
    return found


def bars(
    values: Mapping[Any, float],
    title: str = "",
    *,
    xlabel: str | None = None,
    unit: str = "time",
    ax: Axes | None = None,
) -> Axes:
    """One bar for each entry of `values`, a dictionary from a label to a number.

    `unit` says what the numbers are: "time" (in seconds), "bytes", "count" or "ratio".
    With no `xlabel`, an axis of time is called "simulated time". `title` goes above the bars, and
    `ax` is the matplotlib axes to draw on, by default a new figure's.

    >>> ax = draw.bars({"upload": 163e-6, "kernel": 6e-6})
    >>> [text.get_text() for text in ax.texts]
    ['163 µs', '6 µs']
    """
    check_type("values", values, Mapping, '{"upload": 163e-6}')
    lengths = [number(f"values[{label!r}]", value) for label, value in values.items()]
    as_text = FORMATS[one_of("unit", unit, FORMATS)]
    names = [plain(label, 50) for label in values]
    lines = max([2, *(1 + name.count("\n") for name in names)])
    ax = start(ax, title, (7, 1.1 + 0.18 * lines * len(values)))
    drawn = ax.barh(range(len(values)), lengths, color="#9AA5B1")
    ax.set_yticks(range(len(values)), names)
    ax.bar_label(drawn, list(map(as_text, lengths)), padding=4)
    ax.margins(x=0.25)
    ax.invert_yaxis()
    ax.set_xlabel("simulated time" if xlabel is None and unit == "time" else caption(xlabel))
    ax.set_xticks([])  # each bar has its own label
    return ax


def image(
    array: ArrayLike,
    title: str = "",
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A 2-D `array` in grey, from `limits[0]` as black to `limits[1]` as white. NaNs are pink.

    The default limits are the array's own. `title` is the heading, and `ax` the axes to draw on.

    >>> ax = draw.image([[0, 128], [128, 255]], "Four pixels", limits=(0, 255))
    >>> ax.images[0].get_clim()
    (0.0, 255.0)
    """
    pixels = _pixels(array, (1,), (3,), (4,))  # grey, RGB or RGBA
    if pixels.dtype.kind == "c":
        raise TypeError("array is complex. Draw array.real or abs(array), or use draw.spectrum.")
    pair = (None, None) if limits is None else limits
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise TypeError(f"limits must be (black, white), such as (0, 255), not {limits!r}.")
    low, high = (end if end is None else number("Each of limits", end) for end in pair)
    if low is not None and high is not None and low > high:
        raise ValueError(f"limits must have the lower first, not {limits!r}.")
    ax, greys = start(ax, title, (3.2, 3.2)), colormaps["gray"].with_extremes(bad="hotpink")
    ax.imshow(pixels, cmap=greys, vmin=low, vmax=high, interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    return ax


def spectrum(array: ArrayLike, title: str = "", ax: Axes | None = None) -> Axes:
    """The magnitudes in `array`, a 2-D FFT, on a log scale with frequency 0 in the middle.

    `title` is the heading, and `ax` the matplotlib axes to draw on.

    >>> ax = draw.spectrum(np.fft.fft2(np.eye(8)), "A diagonal line")
    >>> ax.images[0].get_clim()  # black is 10**-4 of the largest magnitude
    (-4.0, 0.0)
    """
    strength = np.abs(np.fft.fftshift(_pixels(array, (1,))))
    strength = np.maximum(strength / (strength.max() or 1), 1e-4)
    return image(np.log10(strength), title, (-4, 0), ax)


def _pixels(array: ArrayLike, *channels: tuple[int]) -> NDArray[Any]:
    pixels = as_array("array", array)
    if pixels.dtype.kind not in "biufc":
        raise TypeError(f"array must be a NumPy array of numbers, not {reprlib.repr(array)}.")
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), *channels):
        raise ValueError(
            f"array must have rows and columns, but its shape is {pixels.shape}. "
            "Of a volume, draw one slice, such as array[0]."
        )
    return pixels


def includes(graph: Mapping[str, Sequence[str]], title: str = "", ax: Axes | None = None) -> Axes:
    """An arrow from each file to each one that it includes.

    `graph` maps a file's name to the names that it includes. A file with no entry is grey.
    `title` is the heading, and `ax` the matplotlib axes to draw on.

    >>> ax = draw.includes({"a.cpp": ["b.h"], "b.h": ["<thread>"]})
    >>> [text.get_text() for text in ax.texts[:3]]
    ['a.cpp', 'b.h', '<thread>']
    """
    check_type("graph", graph, Mapping, '{"a.cpp": ["b.h"]}')
    edges = []
    for name, headers in graph.items():
        listed = np.iterable(headers) and not isinstance(headers, str)
        found = [(name, header) for header in headers] if listed else []
        if not listed or not all(isinstance(header, Hashable) for _, header in found):
            raise TypeError(f'graph[{name!r}] must be a list of files, such as ["b.h"].')
        edges += found
    depth = dict.fromkeys([*graph, *(header for _, header in edges)], 0)
    for _ in depth:  # enough rounds for the longest chain, and an end even if there is a cycle
        for name, header in edges:
            depth[header] = min(len(depth), max(depth[header], depth[name] + 1))
    tallest = max(Counter(depth.values()).values(), default=0)
    ax, boxes = start(ax, title, (7.5, max(2.6, 0.36 * tallest))), {}
    for name, x in depth.items():
        column = [other for other in depth if depth[other] == x]
        style = {"boxstyle": "round", "facecolor": "white" if name in graph else "#D5DBE1"}
        y = (column.index(name) + 0.5) / len(column)
        boxes[name] = centred(ax, x, y, plain(name), bbox=style, zorder=2)
    arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 4, "shrinkB": 4}
    for name, header in edges:  # from the right side of one box to the left side of the other
        ax.annotate("", (0, 0.5), (1, 0.5), boxes[header], boxes[name], arrow)
    ax.set(xlim=(-0.4, max(depth.values(), default=0) + 0.4), ylim=(1, 0))
    ax.set_axis_off()
    return ax
