"""An exchange between two layouts, piece by piece."""

from bisect import bisect_left, bisect_right
from math import prod
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.patheffects import withStroke

from papergpu.simulator.arguments import whole_number
from papergpu.simulator.fft.layouts import Brick, Layout, check_tiling, intersections
from papergpu.simulator.units import format_shape, plural

from .output import show
from .sliders import explore
from .style import GREY, caption, centred, check_type, colour, start

MOST_BRICKS = 16
NOTES = "#444444"  # the colour of headings and the key
Box = tuple[float, float, float, float]  # left, top, width and height, in inches


class Piece(NamedTuple):
    part: Brick  # what one brick of the source shares with one of the target
    sender: int
    receiver: int
    round: int | None  # None if it stays on its GPU


class Exchange:
    """The pieces that two layouts cut each other into, and the round in which each is sent."""

    def __init__(self, source: Layout, target: Layout) -> None:
        for name, layout in (("source", source), ("target", target)):
            check_type(name, layout, Layout, "pg.split((8, 8), grid=(4, 1))")
            if len(layout.bricks) > MOST_BRICKS:
                raise ValueError(
                    f"{name} has {len(layout.bricks)} bricks, and at most {MOST_BRICKS} can be "
                    "drawn piece by piece. draw.traffic(plan) shows who sends to whom on any "
                    "number."
                )
            check_tiling(layout, name)
        if source.shape != target.shape:
            shapes = f"{format_shape(source.shape)} and {format_shape(target.shape)}"
            raise ValueError(f"source and target must have one shape, but they are {shapes}.")
        cut = sorted({*source.cut_axes, *target.cut_axes})
        if len(cut) > 2:
            raise ValueError(
                f"source and target cut axes {cut} between them, and a page has room for two. "
                "Pencils exchange within one row of their grid, so draw that row as slabs of a "
                "2-D array."
            )
        whole = [axis for axis in range(len(source.shape)) if axis not in cut]
        self.axes = tuple(sorted([*cut, *whole][:2]))  # down the page and across it, or just across
        self.layouts, self.shape = {"source": source, "target": target}, source.shape
        self.pieces: list[Piece] = []
        receivers = [brick.device for brick in target.bricks]
        for brick, overlaps in zip(source.bricks, intersections(source, target), strict=True):
            parts = [Brick(a, b, receivers[i]) for i, a, b in zip(*overlaps, strict=True)]
            leaving = [part for part in parts if part.device != brick.device]
            leaving.sort(key=lambda part: (part.device < brick.device, part.device))
            for part in parts:
                turn = leaving.index(part) + 1 if part in leaving else None
                self.pieces.append(Piece(part, brick.device, part.device, turn))
        self.last = 1 + max(piece.round or 0 for piece in self.pieces)  # the step after the rounds

    def placed_in(self, step: int) -> list[Piece]:
        """The pieces that reach the target in this step."""
        return [piece for piece in self.pieces if (piece.round or self.last) == step]

    def summary(self, step: int) -> str:
        pieces = plural(len(self.placed_in(step) if step else self.pieces), "piece")
        if step == 0:
            return f"Before: {pieces}, cut where the target's bricks meet"
        if step < self.last:
            verb = "is" if pieces == "1 piece" else "are"
            return f"Round {step} of {self.last - 1}: {pieces} {verb} sent"
        share = sum(piece.part.size for piece in self.pieces if piece.round) / prod(self.shape)
        return f"After: {100 * share:.3g}% of the array was sent, and {pieces} stayed put"

    def heading(self, side: str) -> str:
        """What a layout is good for: a GPU can transform only along an axis that it holds whole."""
        cut = self.layouts[side].cut_axes
        if len(self.shape) == 2 and len(cut) == 1:
            return f"{side}: whole {'rows' if cut == (0,) else 'columns'}"
        return side


def exchange(
    source: Layout, target: Layout, step: int | None = None, title: str = "", ax: Axes | None = None
) -> Axes:
    """How an array gets from layout `source` to `target`, in pieces coloured by their first GPU.

    In round k, each GPU sends a piece to the k-th of its partners after itself, as a plan does.
    `step` 0 is the start, step k is round k, and in the last step the pieces that stay on their
    GPU fall into place. With no `step`, the steps are drawn side by side.
    The layouts may have up to 16 bricks each, and may cut up to two axes between them.
    `title` is the heading, and `ax` the matplotlib axes to draw on.

    >>> rows, columns = pg.split((8, 8), grid=(4, 1)), pg.split((8, 8), grid=(1, 4))
    >>> draw.exchange(rows, columns, step=1).get_title()
    'Round 1 of 3: 4 pieces are sent'
    """
    moves = Exchange(source, target)
    if step is None:
        ax = start(ax, title, (8, 4.65 if caption(title) else 4.4))
        _every_step(ax, moves)
    elif whole_number("step", step) > moves.last:
        raise ValueError(f"step must be from 0 to {moves.last} in this exchange, not {step}.")
    else:
        ax = start(ax, title if caption(title) else moves.summary(step), (8, 4.2))
        _one_step(ax, moves, step)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def explore_exchange(source: Layout, target: Layout) -> None:
    """Show draw.exchange from layout `source` to `target`, with a slider for its steps.

    >>> draw.explore_exchange(pg.split((8, 8), (4, 1)), pg.split((8, 8), (1, 4)))  # doctest: +SKIP
    """
    moves = Exchange(source, target)

    @explore(step=(0, moves.last))
    def frame(step: int = 0) -> None:
        exchange(source, target, step)
        sent = [piece for piece in moves.pieces if piece.round == step]
        pairs = "".join(f" GPU {piece.sender} sends to GPU {piece.receiver}." for piece in sent)
        show(f"An exchange between two layouts. {moves.summary(step)}.{pairs}")


def _one_step(ax: Axes, moves: Exchange, step: int) -> None:
    """The source on the left and the target on the right, with an arrow for each piece sent."""
    places = {}
    for side, left in (("source", 0.65), ("target", 4.8)):
        places[side] = _array(ax, moves, step, side, (left, 0, 3, 3))
        centred(ax, left + 1.5, -0.2, moves.heading(side), va="bottom", size=11, color=NOTES)
    sent = [piece for piece in moves.pieces if piece.round == step]
    for piece in sent:
        boxes = places["source"][piece], places["target"][piece]
        # Below the labels, and each sender at its own height, as two may share a row.
        row = [other for other in sent if places["source"][other][1] == boxes[0][1]]
        drop = 0.7 + 0.24 * (row.index(piece) + 0.5) / len(row)
        tail, head = [(x + width / 2, y + drop * height) for x, y, width, height in boxes]
        arrow = FancyArrowPatch(tail, head, arrowstyle="-|>", mutation_scale=15, shrinkA=0)
        ink, halo = colour(piece.sender), withStroke(linewidth=4, foreground="white")
        ax.add_patch(arrow).set(color=ink, linewidth=2.2, path_effects=[halo], zorder=5)
        ax.plot(*tail, "o", color=ink, markersize=6, zorder=6)
    _key(ax, moves, 4.2, 3.42)
    ax.set(xlim=(0, 7.9), ylim=(3.62, -0.42))


def _every_step(ax: Axes, moves: Exchange) -> None:
    """A column for each step, with the source above the target. Five columns fit."""
    rounds = {step: f"Round {step}" for step in range(1, moves.last)}
    if len(rounds) > 3:
        rounds = {1: "Round 1", 2: "Round 2", len(rounds): f"… Round {len(rounds)}"}
    size, left, tops = 1.3, 0.62, {"source": 0, "target": 1.95}
    for step, name in {0: "Before", **rounds, moves.last: "After"}.items():
        for side, top in tops.items():
            _array(ax, moves, step, side, (left, top, size, size))
        centred(ax, left + size / 2, -0.16, name, va="bottom", size=11, weight="bold")
        if placed := len(moves.placed_in(step)):
            words = f"↓ {placed} sent" if step < moves.last else f"↓ {placed} kept"
            centred(ax, left + size / 2, 1.665, words, size=10)
        left += size + 0.17
    for side, top in tops.items():
        words = moves.heading(side).replace(": ", ":\n")
        centred(ax, left + 0.1, top + size / 2, words, rotation=-90, size=10, color=NOTES)
    _key(ax, moves, (0.62 + left) / 2, 3.61)
    ax.set(xlim=(0, left + 0.3), ylim=(3.81, -0.4))


def _key(ax: Axes, moves: Exchange, x: float, y: float) -> None:
    key = "A piece has the colour of the GPU that it starts on. 0→1 goes from GPU 0 to GPU 1."
    if len(moves.shape) > 2:
        key += f" Axis {moves.axes[0]} runs down, {moves.axes[1]} across."
    centred(ax, x, y, key, va="top", size=9, color=NOTES)


def _array(ax: Axes, moves: Exchange, step: int, side: str, box: Box) -> dict[Piece, Box]:
    """Draw the source or the target as it is at one step, and return each piece's place."""
    layout, small = moves.layouts[side], box[2] < 2
    places = {piece: _place(piece.part, layout, moves.axes, box) for piece in moves.pieces}
    for piece, (x, y, width, height) in places.items():
        arrived, moving = (piece.round or moves.last) <= step, piece.round == step
        here = arrived if side == "target" else not arrived
        patch = ax.add_patch(Rectangle((x, y), width, height, fc="white", ec="#DDDDDD", lw=0.8))
        if here:
            patch.set(facecolor=colour(piece.sender, 0.55), edgecolor="white", zorder=2)
        if moving and here:
            patch.set(edgecolor="black", zorder=4, linewidth=1.6 if small else 2.4)
        elif moving:
            patch.set(edgecolor="black", zorder=4, linewidth=1, linestyle=(0, (2, 1.5)))
        words = f"{piece.sender}→{piece.receiver}"
        size = min(12, 72 * height / 1.5, 72 * width / (0.92 * len(words)))  # 72 points an inch
        if (here or moving) and size >= 6:
            ink = "black" if here else GREY
            centred(ax, x + width / 2, y + height / 2, words, size=size, color=ink, zorder=7)
    size = 9.0 if small else 11.0
    if len(layout.bricks) > (4 if small else 8):
        size -= 2.5
    in_margin = step == 0 or not small  # of steps side by side, only the first has room on its left
    for brick in layout.bricks:
        x, y, width, height = _place(brick, layout, moves.axes, box)
        frame = Rectangle((x, y), width, height, fill=False, edgecolor="#555555")
        ax.add_patch(frame).set(linewidth=0.8 if small else 1.3, zorder=3)
        name = f"GPU {brick.device}" if width > 0.5 else str(brick.device)
        if min(width, height) < 0.09 and brick.device % 2:  # so thin that the names would touch
            continue
        if height > box[3] - 1e-9:  # a slab of columns is named below
            centred(ax, x + width / 2, y + height + 0.06, name, va="top", size=size)
            if in_margin and x == box[0] and "GPU" not in name:
                ax.text(x - 0.06, y + height + 0.06, "GPU", ha="right", va="top", size=size)
        elif width < box[2] - 1e-9:  # a block is named above
            ax.text(x, y - 0.015, name, va="bottom", size=6.5 if small else 9)
        elif in_margin:  # and a slab of rows on the left
            centred(ax, x - 0.06, y + height / 2, name, ha="right", size=size)
    return places


def _place(part: Brick, layout: Layout, axes: tuple[int, ...], box: Box) -> Box:
    """Where a part of the array goes in `box`, if there are gaps between the layout's bricks."""

    def along(axis: int, origin: float, room: float, gap: float) -> tuple[float, float]:
        cuts = sorted({brick.lower[axis] for brick in layout.bricks} - {0})
        gap = min(gap, 0.3 * room / max(1, len(cuts)))
        scale = (room - gap * len(cuts)) / layout.shape[axis]
        low, high = part.lower[axis], part.upper[axis]
        first = low * scale + gap * bisect_right(cuts, low)
        return origin + first, high * scale + gap * bisect_left(cuts, high) - first

    left, top, width, height = box
    gap = 0.04 * width
    if len(axes) == 2:  # blocks have their names in the gap above them
        top, height = along(axes[0], top, height, gap + 0.11 if axes[1] in layout.cut_axes else gap)
    left, width = along(axes[-1], left, width, gap)
    return left, top, width, height
