"""Who holds what, and who sends what to whom."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon, Rectangle
from matplotlib.ticker import MaxNLocator

from papergpu.simulator.fft.layouts import Brick, Index, Layout, intersections
from papergpu.simulator.fft.plan import Plan
from papergpu.simulator.units import format_bytes, plural

from .style import TAG, centred, check_type, colour, start


def bricks(layout: Layout, title: str = "", ax: Axes | None = None) -> Axes:
    """Each brick of `layout`, labelled with its GPU. Gaps are dotted and overlaps are crossed.

    Up to three axes are drawn. Beyond that, axes that are not cut are left out.
    `title` is the heading, and `ax` the matplotlib axes to draw on.

    >>> ax = draw.bricks(pg.split((8, 8), grid=(2, 1)), "Two slabs")
    >>> [text.get_text() for text in ax.texts[:2]]
    ['GPU 0', 'GPU 1']
    """
    check_type("layout", layout, Layout, "plan.source")
    # Leave out axes of length 1 and then, while there are more than three, whole ones.
    shown = [axis for axis, length in enumerate(layout.shape) if length > 1] or [0]
    for axis in [axis for axis in shown if axis not in layout.cut_axes]:
        if len(shown) > 3:
            shown.remove(axis)
    if len(shown) > 3:
        raise ValueError(f"{layout} is cut on more than three axes, which cannot be drawn.")
    ax = start(ax, title, (4.2, 3.6))
    # The array is drawn as a box, whose edges run down, right and into the distance.
    # A 2-D array has no depth, and a 1-D array is a low strip that runs to the right.
    edges = [1] if len(shown) == 1 else list(range(len(shown)))
    lengths, sides = np.array(layout.shape)[shown], np.array([0.25, 0, 0])
    sides[edges] = np.maximum(lengths / lengths.max(), 0.5)  # so that a thin array can be seen
    on_page = np.array([(0, -1), (1, 0), (0.5, 0.38)]) * sides[:, None]

    def paint(lower: Index, upper: Index, **look: Any) -> list[np.ndarray]:
        """Draw a part's faces that lie on the front, top or right of the array, and return them."""
        low, high = np.zeros(3), np.ones(3)  # as shares of each edge
        low[edges], high[edges] = np.array([lower, upper])[:, shown] / lengths
        corner, (down, right, back) = low @ on_page, (high - low)[:, None] * on_page
        seen = [(corner, down, right)] if low[2] == 0 else []
        if sides[2] and low[0] == 0:
            seen.append((corner, right, back))
        if sides[2] and high[1] == 1:
            seen.append((corner + right, down, back))
        faces = [np.array([at, at + a, at + a + b, at + b]) for at, a, b in seen]
        for face in faces:
            ax.add_patch(Polygon(face, edgecolor="black", **look))
        return faces

    paint((0,) * len(layout.shape), layout.shape, facecolor="white", hatch="...", linewidth=0.6)
    hidden, line = [], 0.8 if len(layout.bricks) <= 16 else 0.15
    for number, brick in enumerate(layout.bricks):
        if faces := paint(brick.lower, brick.upper, fc=colour(brick.device, 0.6), linewidth=line):
            _label(ax, faces[0], brick, number, len(layout.bricks))
        else:
            hidden.append(str(brick.device))
    if hidden:
        unseen = f"GPU {', '.join(hidden)}" if len(hidden) <= 4 else plural(len(hidden), "brick")
        centred(ax, 0.5, 0, f"out of sight: {unseen}", va="top", transform=ax.transAxes)
    for number, (others, lower, upper) in enumerate(intersections(layout, layout)):
        for overlap in zip(lower[others > number], upper[others > number], strict=True):
            paint(*overlap, facecolor="white", hatch="xxx")
    names = {e: f"axis {a} ({layout.shape[a]:,})" for e, a in zip(edges, shown, strict=True)}
    height, width, depth = sides
    if 0 in names:
        centred(ax, -0.03, -height / 2, f"← {names[0]}", rotation=90, ha="right")
    centred(ax, width / 2, -height - 0.04, f"{names[1]} →", va="top")
    if 2 in names:
        x, y = width + 0.25 * depth + 0.08, -height + 0.19 * depth - 0.08
        centred(ax, x, y, f"{names[2]} →", rotation=37)
    ax.margins(0.12)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _label(ax: Axes, face: np.ndarray, brick: Brick, number: int, count: int) -> None:
    """Name a brick on one of its faces, as fully as there is room for."""
    (x1, y1), (x2, y2) = face[1] - face[0], face[3] - face[0]
    area = abs(x1 * y2 - y1 * x2)
    thickness, across = area / max(np.hypot(x1, y1), np.hypot(x2, y2)), area / max(abs(y1), abs(y2))
    x, y = face.mean(axis=0)
    if thickness >= 0.075:
        text = f"GPU {brick.device}" if count <= 8 and across > 0.42 else str(brick.device)
        centred(ax, x, y, text, size=9 if count <= 16 else 7)
    elif count <= 16 or (x1 == 0 and y2 == 0 and number % (count // 4) == count // 8):
        # Too thin to hold a label, so only one brick in every few gets one, in a white box.
        centred(ax, x, y, str(brick.device), size=7, bbox=TAG)


def traffic(plan: Plan, title: str = "Who sends to whom", ax: Axes | None = None) -> Axes:
    """The bytes that `plan` sends from each GPU (a row) to each other GPU (a column).

    Where there are several nodes, a box goes round each: what lies outside crosses the network.
    `title` is the heading, and `ax` the matplotlib axes to draw on.

    >>> rows, columns = pg.split((64, 64), (2, 1)), pg.split((64, 64), (1, 2))
    >>> ax = draw.traffic(pg.plan_fft(pg.Machine("h100", 2), rows, columns))
    >>> [text.get_text().split() for text in ax.texts]
    [['16', 'KiB'], ['16', 'KiB']]
    """
    check_type("plan", plan, Plan, "pg.plan_fft(...)")
    count = len(plan.machine.devices)
    sent = np.zeros((count, count))
    for step in plan.steps:
        if step.peer != step.device:
            sent[step.device, step.peer] += step.nbytes
    ax = start(ax, title, (4.6, 4))
    most = sent.max() or 1
    ax.imshow(sent, cmap="Greys", vmin=0, vmax=most * (2.5 if count <= 8 else 1.3))
    ax.set(xlabel="to GPU", ylabel="from GPU")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 4, 8], min_n_ticks=1))
    if count <= 8:
        for src, dst in zip(*sent.nonzero(), strict=True):
            text = format_bytes(sent[src, dst]).replace(" ", "\n")
            centred(ax, dst, src, text, size=9 if count <= 4 else 7)
    else:
        ax.set_xlabel(f"to GPU (darkest: {format_bytes(sent.max())}; white: nothing)")
    per_node = int(plan.machine.profile["gpus_per_node"])
    if count > per_node:
        for first in range(0, count, per_node):
            side, corner = min(per_node, count - first), (first - 0.5, first - 0.5)
            box = Rectangle(corner, side, side, fill=False, edgecolor="#E69F00", linewidth=2)
            ax.add_patch(box).set(clip_on=False, zorder=3)
        ax.set_xlabel(f"{ax.get_xlabel()}\neach orange box is one node")
    return ax
