"""Sliders that redraw a figure in place."""

import html
import inspect
import io
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any, Never, TypeVar

import matplotlib.pyplot as plt

from .output import Picture, frames, notebook, publish

Drawing = TypeVar("Drawing", bound=Callable[..., object])
WIDGET = "application/vnd.jupyter.widget-view+json"
# Sliders die with their kernel, and a reopened notebook puts an error in their place. So the
# first frame follows them as a plain output, and these rules show whichever of the two is of use.
STILL_OR_LIVE = (
    "<style>"
    ".jp-OutputArea:has(.papergpu-live) .jp-OutputArea-child:has(.papergpu-still),"
    ".jp-OutputArea:has(.papergpu-still) .jp-OutputArea-child:has(>.jupyter-widgets):not("
    ":has(.papergpu-live)){display:none}"
    "</style>"
)
NOTE = "<p><em>Run this cell to get its sliders.</em></p>"


def explore(*unnamed: Never, **controls: Any) -> Callable[[Drawing], Drawing]:
    """Put sliders on a function that draws a figure and ends with draw.show.

    Each keyword names one of the function's arguments, and starts at that argument's default.
    (low, high) or (low, high, step) makes a slider, a list makes a menu, and any ipywidgets
    control is used as it is. What the function prints goes under the picture.
    Outside a notebook, the function is just called once.

    >>> from papergpu import draw
    >>> @draw.explore(pitch=(4, 32))
    ... def rows(pitch=6):
    ...     print(f"{pitch - 4} bytes of padding")
    ...     draw.rect(4, 3, pitch)
    ...     # draw.show(f"Rows of 4 bytes that start {pitch} bytes apart.")
    2 bytes of padding
    """
    if unnamed:
        raise TypeError("Give each slider its argument's name: @draw.explore(pitch=(4, 32)).")

    def decorate(function: Drawing) -> Drawing:
        widgets = {name: _control(function, name, given) for name, given in controls.items()}
        if notebook():
            _display(function, widgets)
        else:
            function(**{name: widget.value for name, widget in widgets.items()})
        return function

    return decorate


def _control(function: Callable[..., object], name: str, given: Any) -> Any:
    from ipywidgets import interactive
    from traitlets import TraitError

    arguments = inspect.signature(function).parameters
    if name not in arguments:
        raise TypeError(f"{name} has a slider, but the function's arguments are {list(arguments)}.")
    widget = None
    if not isinstance(given, str | int | float) or isinstance(given, bool):
        with suppress(TraitError, TypeError, ValueError):
            widget = interactive.widget_from_abbrev(given, arguments[name].default)
    if widget is None or not getattr(widget, "options", True):
        raise TypeError(
            f"{name} must be (low, high), (low, high, step) or a list of choices, not {given!r}."
        )
    widget.description = widget.description or name
    widget.style.description_width = "initial"  # a long name is not cut short
    return widget


def _display(function: Callable[..., object], widgets: dict[str, Any]) -> None:
    from ipywidgets import HTML, Box, VBox

    def run() -> tuple[list[Picture], str]:
        before = set(plt.get_fignums())
        pictures: list[Picture] = []
        frames.append(pictures)
        try:
            with redirect_stdout(io.StringIO()) as printed:
                function(**{name: widget.value for name, widget in widgets.items()})
        finally:
            frames.pop()
            for number in set(plt.get_fignums()) - before:
                plt.close(number)
        return pictures, printed.getvalue().rstrip()

    pictures, text = run()
    if not pictures:
        raise ValueError('The function must end by showing its figure: draw.show("what it shows").')
    width, height, lines = max(picture.width for picture in pictures), 0, 0

    def page(pictures: list[Picture], text: str, error: str = "") -> str:
        """A frame, in a box that never shrinks, so that the page under it holds still."""
        nonlocal height, lines
        height = max(height, sum(picture.height for picture in pictures))
        lines = max(lines, len(text.splitlines()))
        tags = "".join(picture.tag for picture in pictures) or html.escape(error)
        box = f"max-width:{width}px;aspect-ratio:{width}/{height};display:grid;align-content:start"
        words = f"margin:0;white-space:pre-wrap;line-height:1.5;min-height:{1.5 * lines}em"
        return f'<div style="{box}">{tags}</div><pre style="{words}">{html.escape(text)}</pre>'

    def redraw(_: object) -> None:
        try:
            view.value = page(*run())  # one message, so the old frame stays until the new is ready
        except Exception as error:  # a widget's error would go to a log that nobody sees
            view.value = page([], "", f"{type(error).__name__}: {error}")

    view = HTML(page(pictures, text))
    for widget in widgets.values():
        widget.observe(redraw, "value")
    row = Box(list(widgets.values()), layout={"flex_flow": "row wrap"})
    live = VBox([row, view]).add_class("papergpu-live")
    model = {"version_major": 2, "version_minor": 0, "model_id": live.model_id}
    notebook().display_pub.publish({WIDGET: model, "text/html": "", "text/plain": ""})
    still = f'<div class="papergpu-still">{NOTE}{view.value}</div>{STILL_OR_LIVE}'
    publish(pictures[0], still)
