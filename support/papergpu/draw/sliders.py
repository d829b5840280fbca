"""Sliders that redraw a figure in place."""

import html
import inspect
import io
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any, Never, TypeVar
from uuid import uuid4

import matplotlib.pyplot as plt

from .output import Picture, frames, notebook, publish

Drawing = TypeVar("Drawing", bound=Callable[..., object])
WIDGET = "application/vnd.jupyter.widget-view+json"
# Sliders need a running kernel, and a reopened notebook shows an error in their place. In
# JupyterLab, these rules show the note while there are no sliders, and hide that error.
NOTE = (
    '<p class="papergpu-note"><em>If you see no sliders here, run this cell.</em></p><style>'
    ".jp-OutputArea:has(.papergpu-live) .papergpu-note,"
    ".jp-OutputArea:has(.papergpu-note) .jp-OutputArea-child:has(>.jupyter-widgets):not("
    ":has(.papergpu-live)){display:none}</style>"
)


def explore(*unnamed: Never, **controls: Any) -> Callable[[Drawing], Drawing]:
    """Put sliders on a function that draws a figure and ends with draw.show.

    Each keyword of `controls` names an argument of the function, and starts at its default.
    (low, high) or (low, high, step) makes a slider, a list makes a menu, and any ipywidgets
    control is used as it is. What the function prints goes under the picture.
    Outside a notebook, the function is just called once.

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
    if widget is not given and widget.has_trait("continuous_update"):
        widget.continuous_update = False  # draw where a slider is let go, not each value on the way
    return widget


def _display(function: Callable[..., object], widgets: dict[str, Any]) -> None:
    """Show the controls as a widget, and under them the picture as an output that is updated.

    The picture is not a widget, so every editor shows it once, and it is saved with the notebook.
    """
    from ipywidgets import Box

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
    first, place = pictures[0], {"display_id": uuid4().hex}

    def frame(pictures: list[Picture], text: str, error: str = "", update: bool = True) -> None:
        """Show one frame, in a box that never shrinks, so that the page under it holds still."""
        nonlocal height, lines
        height = max(height, sum(picture.height for picture in pictures))
        lines = max(lines, len(text.splitlines()))
        tags = "".join(picture.tag for picture in pictures) or html.escape(error)
        box = f"max-width:{width}px;aspect-ratio:{width}/{height};display:grid;align-content:start"
        words = f"margin:0;white-space:pre-wrap;line-height:1.5;min-height:{1.5 * lines}em"
        body = f'<div style="{box}">{tags}</div><pre style="{words}">{html.escape(text)}</pre>'
        page = f'<div class="papergpu-still">{NOTE}{body}</div>'
        publish(pictures[0] if pictures else first, page, transient=place, update=update)

    def redraw(_: object) -> None:
        try:
            frame(*run())  # one message, so the old frame stays until the new one is ready
        except Exception as error:  # a widget's error would go to a log that nobody sees
            frame([], "", f"{type(error).__name__}: {error}")

    for widget in widgets.values():
        widget.observe(redraw, "value")
    row = Box(list(widgets.values()), layout={"flex_flow": "row wrap"})
    row.add_class("papergpu-live")
    model = {"version_major": 2, "version_minor": 0, "model_id": row.model_id}
    notebook().display_pub.publish({WIDGET: model, "text/html": "", "text/plain": ""})
    frame(pictures, text, update=False)
