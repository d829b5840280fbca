"""What all figures share: colours, sizes, and being shown with alt text."""

import base64
import html
import io
import math
import os
import reprlib
import sys
from collections.abc import Callable, Collection
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from ..arguments import whole_number
from ..hardware.files import AnyPath, write_whole
from ..hardware.units import format_bytes, format_time

# Safe for colour-blind readers. Past eight GPUs they repeat, so figures also label.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F5AA2", "#B8A800")
GREY = "#777777"
TAG = {"facecolor": "white", "edgecolor": "none", "pad": 1}  # behind a label on a busy ground
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1.02), "frameon": False}
FORMATS: dict[str, Callable[[float], str]] = {
    "time": format_time,
    "bytes": format_bytes,
    "count": lambda value: f"{value:,.0f}",
    "ratio": lambda value: f"{value:.3g}×",
}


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
        found = reprlib.repr(value)
        raise TypeError(
            f"{name} must be of type {wanted.__name__}, such as {example}, not {found}."
        )


def number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise TypeError(f"{name} must be a finite number, not {reprlib.repr(value)}.")
    return float(value)


def plain(label: object) -> str:
    """Any label as text, with no dollar sign for matplotlib to read as mathematics."""
    return str(label).replace("$", r"\$")


def start(ax: Axes | None, title: str, size: tuple[float, float] = (7, 3.2)) -> Axes:
    """The axes to draw on: `ax`, or else those of a new figure of this size in inches."""
    if isinstance(title, Axes):
        raise TypeError("title must be text. Pass the axes by name, as ax=...")
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").subplots()
    check_type("ax", ax, Axes, "one of draw.row(2)")
    ax.set_title("" if title is None else plain(title), fontsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(owner: Axes | Figure, keys: Collection[tuple[str, Artist]], **options: Any) -> None:
    """A legend with every one of `keys`. Matplotlib's own leaves out labels that start with _."""
    drawn = owner.legend([key for _, key in keys], ["?"] * len(keys), fontsize=9, **options)
    for text, (label, _) in zip(drawn.get_texts(), keys, strict=True):
        text.set_text(label)


def time_axis(ax: Axes, seconds: float, label: str = "simulated time") -> None:
    ax.set_xlim(0, seconds if seconds > 0 else 1)
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]))
    ax.xaxis.set_major_formatter(lambda value, _: format_time(value) if value else "0")
    ax.set_xlabel(plain(label))


def row(panels: int, title: str = "", height: float = 2.9) -> list[Axes]:
    """Axes side by side, each to pass to a figure as `ax`. `height` is in inches.

    >>> from papergpu import draw
    >>> left, right = draw.row(2, "Before and after")
    >>> draw.image([[0, 1], [1, 0]], "before", ax=left) is left
    True
    """
    size = min(8, 3.8 * whole_number("panels", panels, 1)), number("height", height)
    if height <= 0:
        raise ValueError(f"height must be more than 0 inches, not {height}.")
    figure = plt.figure(figsize=size, layout="constrained")
    if title:
        figure.suptitle(plain(title), fontsize=12)
    return list(figure.subplots(1, panels, squeeze=False)[0])


def notebook() -> Any:
    """The running IPython kernel's shell, or None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


class Picture(NamedTuple):
    """A figure as a page holds it."""

    png: str  # in base64
    alt: str
    width: int  # in pixels
    height: int

    @property
    def tag(self) -> str:
        size = f'width="{self.width}" height="{self.height}" style="max-width:100%;height:auto"'
        return f'<img alt="{html.escape(self.alt)}" {size} src="data:image/png;base64,{self.png}">'


def publish(picture: Picture, page: str) -> None:
    """JupyterLab ignores a PNG's alt text, so a picture goes out as a `page` of HTML too."""
    data = {"text/plain": f"Figure: {picture.alt}", "image/png": picture.png, "text/html": page}
    notebook().display_pub.publish(data, {"image/png": {"alt": picture.alt}})


frames: list[list[Picture]] = []  # while a slider redraws, pictures go to the last of these
_last_shown: list[Figure] = []


def show(alt: str) -> None:
    """Show the figure, in place of plt.show(). `alt` says what it shows, for screen readers.

    This closes the figure, so plt.savefig would then write a blank one. Use draw.save.

    >>> from papergpu import draw
    >>> ax = draw.bars({"upload": 163e-6, "kernel": 6e-6})
    >>> draw.show("The upload takes 163 µs, and the kernel 6 µs.")  # doctest: +SKIP
    """
    if not isinstance(alt, str):
        raise TypeError(f"alt must be a sentence that says what the figure shows, not {alt!r}.")
    if not plt.get_fignums():
        raise ValueError("There is no figure to show. Draw one first, in the same cell.")
    figure, full, small = plt.gcf(), io.BytesIO(), io.BytesIO()
    _last_shown[:] = [figure]
    if not notebook():
        plt.show()
        return
    plt.close(figure)
    figure.savefig(full, format="png", dpi=110, facecolor="white")  # white suits dark themes too
    image = Image.open(full).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(small, "png", optimize=True)  # a third of the size
    picture = Picture(base64.b64encode(small.getvalue()).decode("ascii"), alt, *image.size)
    if frames:
        frames[-1].append(picture)
    else:
        publish(picture, picture.tag)


def save(path: AnyPath, overwrite: bool = False) -> None:
    """Save the figure being drawn, or else the one last shown, as a .png, .svg or .pdf file.

    A file that is already there is replaced only if `overwrite` is true.

    >>> from papergpu import draw
    >>> ax = draw.bars({"upload": 163e-6, "kernel": 6e-6})
    >>> draw.save("times.png")  # doctest: +SKIP
    """
    kind = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else None
    if kind not in (".png", ".svg", ".pdf"):
        raise ValueError(f"path must be a name that ends in .png, .svg or .pdf, not {path!r}.")
    # A failed plt.savefig leaves an empty figure open, which is not the one that is meant.
    figures = [plt.gcf()] if plt.get_fignums() and plt.gcf().axes else _last_shown
    if not figures:
        raise ValueError("There is no figure to save. Run the cell that draws it, then save it.")
    content = io.BytesIO()
    figures[0].savefig(content, format=kind[1:], dpi=200, facecolor="white")
    write_whole(path, content.getvalue(), overwrite)
