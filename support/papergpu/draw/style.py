"""What all figures share: colours, titles, legends, and the checks of their arguments."""

import math
import reprlib
import textwrap
from collections.abc import Collection
from numbers import Real
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from papergpu.simulator.arguments import whole_number
from papergpu.simulator.gpu.summary import short_name
from papergpu.simulator.units import format_time

# Safe for colour-blind readers. Past eight GPUs they repeat, so figures also label.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F5AA2", "#B8A800")
GREY = "#777777"
LETTERS = 10  # per inch of title. Wrapping is slow, so only a title with more than this is wrapped
TAG = {"facecolor": "white", "edgecolor": "none", "pad": 1}  # a white box behind a label
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1.02), "frameon": False}


def colour(device: int | None, strength: float = 1.0) -> tuple[float, float, float]:
    """A device's colour (grey for the host), mixed with white."""
    red, green, blue = to_rgb(GREY if device is None else COLOURS[device % len(COLOURS)])
    return 1 - strength * (1 - red), 1 - strength * (1 - green), 1 - strength * (1 - blue)


def ink_on(fill: Any) -> str:
    """Black or white, whichever can be read on this colour."""
    red, green, blue = to_rgb(fill)
    return "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"


def check_type(name: str, value: object, wanted: type, example: str) -> None:
    if not isinstance(value, wanted):
        kind, found = wanted.__name__, reprlib.repr(value)
        raise TypeError(f"{name} must be of type {kind}, such as {example}, not {found}.")


def number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise TypeError(f"{name} must be a finite number, not {reprlib.repr(value)}.")
    return float(value)


def plain(label: object, letters: int = 100) -> str:
    """A label as text, wrapped at `letters`, with $ escaped so that it is not read as maths."""
    lines = (textwrap.fill(line, letters) for line in str(label).split("\n"))
    return "\n".join(lines).replace("$", r"\$")


def caption(words: object) -> str:
    """A title or the name of an axis, where None means that there is none."""
    if isinstance(words, Axes):
        raise TypeError("title must be text. Pass the axes by name, as ax=...")
    return "" if words is None else plain(words)


def new_figure(size: tuple[float, float], title: str = "", fontsize: int = 12) -> Figure:
    """An empty figure of this size in inches."""
    title = caption(title)
    figure = plt.figure(figsize=size, layout="constrained")
    if title:
        figure.suptitle(title, fontsize=fontsize, wrap=len(title) > LETTERS * size[0])
    return figure


def start(ax: Axes | None, title: str, size: tuple[float, float] = (7, 3.2)) -> Axes:
    """The axes to draw on: `ax`, or else those of a new figure of this size in inches."""
    title = caption(title)
    if ax is None:
        ax = new_figure(size).subplots()
    check_type("ax", ax, Axes, "one of draw.row(2)")
    wrap = len(title) > LETTERS * ax.bbox.width / ax.figure.dpi
    ax.set_title(title, fontsize=11, wrap=wrap, y=1)  # with no y, each draw searches for it
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def centred(ax: Axes, x: float, y: float, words: str, **look: Any) -> Text:
    """Write text centred on a point. `look` goes to matplotlib, and may change the alignment."""
    look = {"ha": "center", "va": "center"} | look
    return ax.text(x, y, words, **look)


def legend(owner: Axes | Figure, keys: Collection[tuple[str, Artist]], **options: Any) -> None:
    """A legend with every one of `keys`. Matplotlib's own leaves out labels that start with _."""
    drawn = owner.legend([key for _, key in keys], ["?"] * len(keys), fontsize=9, **options)
    for text, (label, _) in zip(drawn.get_texts(), keys, strict=True):
        text.set_text(label)


def time_label(measured: str) -> str:
    """What to call an axis of time, given what it was measured on, if anything."""
    return f"time, measured on {short_name(measured)}" if measured else "simulated time"


def time_axis(ax: Axes, seconds: float, label: str = "simulated time") -> None:
    ax.set_xlim(0, seconds if seconds > 0 else 1)
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]))
    ax.xaxis.set_major_formatter(lambda value, _: format_time(value) if value else "0")
    ax.set_xlabel(caption(label))


def row(panels: int, title: str = "", height: float = 2.9) -> list[Axes]:
    """A figure of `panels` empty axes side by side (up to 64), each to pass on as `ax`.

    `title` goes above them all, and `height` is in inches.

    >>> left, right = draw.row(2, "Before and after")
    >>> draw.image([[0, 1], [1, 0]], "before", ax=left).get_title()
    'before'
    """
    if whole_number("panels", panels, 1) > 64:
        raise ValueError(f"panels must be from 1 to 64, not {panels}.")
    if not 0 < number("height", height) <= 100:
        raise ValueError(f"height must be more than 0 and at most 100 inches, not {height}.")
    figure = new_figure((min(8, 3.8 * panels), height), title)
    return list(figure.subplots(1, panels, squeeze=False)[0])
