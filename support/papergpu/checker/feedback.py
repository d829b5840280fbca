"""What the checker says, as plain text and as HTML that suits light and dark themes."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# Verdicts that earlier releases saved in notebooks are read by these words, so do not change them.
HEADINGS = {
    "passed": ("✓ Passed.", "#009E73"),
    "wrong": ("✗ Not yet.", "#D55E00"),
    "not attempted": ("○ Not attempted.", "#888888"),
    "note": ("", "#0072B2"),
}


@dataclass(frozen=True)
class Feedback:
    """A verdict, a hint or a solution. It is displayed when it is the last line of a cell.

    `status` is "passed", "wrong", "not attempted" or "note". `message` is the text, `detail` is
    shown below it as code, and `named` says whether the message names the mistake. `fault` is the
    broken rule's label, the error's type or "never ends", if the answer gave no value.

    >>> Feedback("wrong", "You counted elements.", named=True)
    ✗ Not yet. You counted elements.
    """

    status: str
    message: str
    detail: str = ""
    named: bool = False
    folds: tuple[tuple[str, "Feedback"], ...] = ()  # hints and solution, which unfold in HTML
    fault: str = ""
    # Which answer got this verdict (course/verdicts.py). It is saved with the cell's output.
    record: Mapping[str, Any] | None = field(default=None, compare=False)

    @property
    def passed(self) -> bool:
        """Whether the answer was right."""
        return self.status == "passed"

    def __repr__(self) -> str:
        text = f"{HEADINGS[self.status][0]} {self.message}".strip()
        return f"{text}\n{self.detail}" if self.detail else text

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        return {}, {"papergpu": self.record} if self.record else {}

    def _repr_html_(self) -> str:
        heading, colour = HEADINGS[self.status]
        folds = ""
        for title, inside in reversed(self.folds):
            folds = (
                f'<details style="margin-top:.3em"><summary style="cursor:pointer">{title}'
                f"</summary>{_body(inside)}{folds}</details>"
            )
        return boxed(f"<b>{heading}</b> {_body(self)}{folds}", colour)


def boxed(content: str, colour: str = HEADINGS["note"][1]) -> str:
    """HTML with a coloured bar on its left. The text takes the theme's own colour."""
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" role="status" '
        f'style="border-left:4px solid {colour};padding:.2em .7em">{content}</div>'
    )


def _marked_up(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text))


def _body(feedback: Feedback) -> str:
    message = _marked_up(feedback.message)
    if not feedback.detail:
        return message
    # JupyterLab breaks the words of an output's <pre> anywhere, unless told otherwise.
    style = "white-space:pre-wrap;word-break:normal;margin:.4em 0 0"
    as_html = html.escape if feedback.status == "note" else _marked_up  # a solution is all code
    return f'{message}<pre style="{style}">{as_html(feedback.detail)}</pre>'
