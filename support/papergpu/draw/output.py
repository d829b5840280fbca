"""A finished figure: shown with alt text, or saved."""

import base64
import html
import io
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from papergpu.simulator.files import AnyPath, save_result

# For each kind of file, the text before and after its checksum. Viewers skip all three.
COMMENTS = {".png": (b"", b""), ".svg": (b"<!-- ", b" -->\n"), ".pdf": (b"% ", b"\n")}


def notebook() -> Any:
    """The running IPython kernel's shell, or None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


class Picture(NamedTuple):
    """A finished figure, in the form that a notebook stores."""

    png: str  # in base64
    alt: str
    width: int  # in pixels
    height: int

    @property
    def tag(self) -> str:
        size = f'width="{self.width}" height="{self.height}" style="max-width:100%;height:auto"'
        return f'<img alt="{html.escape(self.alt)}" {size} src="data:image/png;base64,{self.png}">'


def publish(picture: Picture, page: str, **where: Any) -> None:
    """Send a picture to the notebook: as a PNG, and as a `page` of HTML, which has its alt text."""
    data = {"text/plain": f"Figure: {picture.alt}", "image/png": picture.png, "text/html": page}
    notebook().display_pub.publish(data, {"image/png": {"alt": picture.alt}}, **where)


@dataclass
class LastShown:
    """What draw.save needs to know of the figure that draw.show last closed."""

    figure: Figure | None = None
    alt: str = ""
    cell: int = 0  # the execution count of the last cell that showed it or saved it
    count: int = 0  # how many figures have been shown


frames: list[list[Picture]] = []  # while a slider redraws, pictures go to the last of these
_last = LastShown()


def show(alt: str) -> None:
    """Show the figure, in place of plt.show(). `alt` says what it shows, for screen readers.

    >>> ax = draw.bars({"upload": 163e-6, "kernel": 6e-6})
    >>> draw.show("The upload takes 163 µs, and the kernel 6 µs.")  # doctest: +SKIP
    """
    if not isinstance(alt, str):
        raise TypeError(f"alt must be a sentence that says what the figure shows, not {alt!r}.")
    if not plt.get_fignums():
        raise ValueError("There is no figure to show. Draw one first, in the same cell.")
    figure = plt.gcf()
    _last.figure, _last.alt, _last.cell, _last.count = figure, alt, _cell(), _last.count + 1
    if not notebook():
        plt.show()
        return
    plt.close(figure)
    # With the figure closed, matplotlib's own savefig would write a blank image.
    plt.savefig = lambda *args, **options: _figure_to_save().savefig(*args, **options)
    figure.set(dpi=110, facecolor="white")  # white suits dark themes too
    # savefig would draw it twice, and then encode a picture that we are about to change.
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    image, png = Image.frombytes("RGBA", size, pixels).convert("RGB"), io.BytesIO()
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(png, "png")  # a third of the size
    picture = Picture(base64.b64encode(png.getvalue()).decode("ascii"), alt, *size)
    if frames:
        frames[-1].append(picture)
    else:
        publish(picture, picture.tag)


def save(path: AnyPath, overwrite: bool = False) -> None:
    """Save the figure being drawn, or the one just shown, to a .png, .svg or .pdf `path`.

    In a notebook, call it in the figure's own cell, or in a cell that you run straight after it.
    A file that draw.save wrote is replaced. Any other, or one that has been edited since, is
    replaced only if `overwrite` is true.

    >>> ax = draw.bars({"upload": 163e-6, "kernel": 6e-6})
    >>> draw.save("times.png")  # doctest: +SKIP
    """
    suffix = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else None
    if suffix not in COMMENTS:
        raise ValueError(f"path must be a name that ends in .png, .svg or .pdf, not {path!r}.")
    content, (before, after) = io.BytesIO(), COMMENTS[suffix]
    _figure_to_save().savefig(content, format=suffix[1:], dpi=200, facecolor="white")
    save_result(path, content.getvalue() + before, after, overwrite)


def _cell() -> int:
    """The execution count of the running cell, or 0 outside a notebook."""
    return notebook().execution_count if notebook() else 0


def _figure_to_save() -> Figure:
    if plt.get_fignums():
        return plt.gcf()
    if _last.figure is None:
        raise ValueError("There is no figure to save. Run the cell that draws it, then save it.")
    # Python cannot see where a cell stands on the page, only the order in which cells are run.
    if _last.count > 1 and _cell() > _last.cell + 1:
        raise ValueError(
            "Other cells have run since the last figure was shown, so it is not clear which "
            "figure you mean. Run the cell that draws it, and then run this cell again."
        )
    if _cell() != _last.cell:
        print(f"Saving this figure: {_last.alt}")
    _last.cell = _cell()
    return _last.figure
