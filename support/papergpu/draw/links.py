"""A node's links, and how busy a run kept them."""

import math
from collections import defaultdict
from collections.abc import Hashable
from itertools import permutations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

import papergpu as pg
from papergpu.simulator.hardware.links import Link, point_name
from papergpu.simulator.hardware.wiring import Point, Wiring
from papergpu.simulator.units import format_rate

from .style import TAG, centred, check_type, colour, ink_on, legend, plain, start

BUSIEST, USED, IDLE = "#D55E00", "#333333", "#C4C4C4"
CROWDED = 28  # links, as in a full mesh of eight GPUs, which leave no room for labels
Places = dict[Hashable, tuple[float, float]]  # where each GPU, switch or host is drawn
Ends = tuple[Hashable, Hashable]  # where a link is from, and where it goes
Lines = list[tuple[Link, str]]  # one direction of each wire, and the wire's kind


def wiring(
    machine: pg.Machine,
    timeline: pg.Timeline | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """The links between the GPUs of a node of `machine`, and those to the host and the network.

    A faster link is thicker. With the `timeline` of a run on this machine, each link is marked
    with how busy its busier direction was: the time that its bytes need at its full rate, as a
    share of the time from the first copy to the last. The busiest links are orange. Of several
    nodes, the one with the busiest link is drawn. `title` is the heading, and `ax` the axes.

    >>> machine = pg.Machine("mi250x", data=False)
    >>> src, dst = (machine.devices[gpu].malloc(pg.GiB) for gpu in (0, 3))
    >>> _ = machine.memcpy(dst, src, pg.GiB)
    >>> draw.wiring(machine, machine.timeline).get_xlabel()
    'Busiest: GPU 1 → GPU 3, for 100% of the 28.3 ms from the first copy to the last'
    """
    check_type("machine", machine, pg.Machine, 'pg.Machine("mi250x")')
    if machine.wiring.gpus > 64:
        raise ValueError(f"A node of {machine.wiring.gpus} GPUs is over the limit of 64 to draw.")
    busy, node, verdict = ({}, 0, "") if timeline is None else _busy(machine, timeline)
    both = bool(machine.wiring.fabric)  # a node with only PCIe has just the second panel
    panels = {"between GPUs": _fabric(machine.wiring, node)} if both else {}
    networked = len(machine.devices) > machine.wiring.gpus
    heading = "to the host and the network" if networked else "to the host"
    panels[heading] = _tree(machine, node, networked, left=1.6 if both else 0)
    ax, keys = start(ax, title, (8.4, 4.3) if both else (6.5, 3.6)), {}
    fastest = max(link.bandwidth for _, lines in panels.values() for link, _ in lines)
    thickest = 1 if any(len(lines) >= CROWDED for _, lines in panels.values()) else 4
    most = max(busy.values(), default=0)
    for heading, (places, lines) in panels.items():
        xs = [x for x, _ in places.values()]
        centred(ax, (min(xs) + max(xs)) / 2, 1.32, heading, fontsize=10, color=USED)
        ends = np.array([[places[link.src], places[link.dst]] for link, _ in lines])
        for at, (link, kind) in enumerate(lines):
            share = max(busy.get((link.src, link.dst), 0), busy.get((link.dst, link.src), 0))
            width = 0.7 + thickest * link.bandwidth / fastest
            ink = BUSIEST if share > 0.99 * most else USED if timeline is None or share else IDLE
            ax.plot(*ends[at].T, color=ink, linewidth=width, zorder=1 + share / 2)
            keys[link.bandwidth, kind] = Line2D([], [], color=USED, linewidth=width)
            if share and len(lines) < CROWDED:
                x, y = _clearest_spot(ends[at], np.delete(ends, at, axis=0))
                centred(ax, x, y, f"{share:.0%}", fontsize=8, color=ink, bbox=TAG, zorder=2)
        for point, (x, y) in places.items():
            _draw_point(ax, point, x, y, len(machine.devices))
    labels = [(f"{kind}: {format_rate(rate)}", keys[rate, kind]) for rate, kind in sorted(keys)]
    columns = 4 if len(labels) == 4 else 3
    legend(ax, labels[::-1], loc="lower center", ncols=columns, frameon=False, borderaxespad=0)
    ax.set(xticks=[], yticks=[], xlim=(-1.25 if both else -0.25, max(xs) + 0.3), ylim=(-1.65, 1.45))
    ax.set_xlabel(plain(verdict), color=BUSIEST, wrap=not both)
    ax.spines[:].set_visible(False)
    return ax


def _clearest_spot(line: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """Where on a line its label is clear of the others. Each line is an array of its two ends."""
    spots = [line[0] + part * (line[1] - line[0]) for part in (0.5, 0.35, 0.65, 0.22, 0.78)]
    dots = np.linspace(others[:, 0], others[:, 1], 40)
    room = [np.linalg.norm(dots - spot, axis=-1).min(initial=0.25) for spot in spots]
    return np.asarray(spots[np.argmax(room)])


def _busy(machine: pg.Machine, timeline: pg.Timeline) -> tuple[dict[Ends, float], int, str]:
    """Each link's share of the time, the node of the busiest link, and a sentence about it."""
    check_type("timeline", timeline, pg.Timeline, "machine.timeline or plan.estimate()")
    copies = [event for event in timeline.events if event.direction in ("h2d", "d2h", "peer")]
    seconds: dict[Ends, float] = defaultdict(float)
    nodes = {}
    for copy in copies:
        src, dst = (None, copy.device) if copy.direction == "h2d" else (copy.device, copy.peer)
        gpus = [gpu for gpu in (src, dst) if gpu is not None]
        for link in machine.path(src, dst):
            seconds[link.src, link.dst] += copy.nbytes / link.bandwidth
            owner = gpus[-1] if link.src == "network" else gpus[0]
            nodes[link.src, link.dst] = owner // machine.wiring.gpus
    span = max((c.end for c in copies), default=0) - min((c.start for c in copies), default=0)
    if not (span and any(seconds.values())):
        return {}, 0, "No bytes crossed a link"
    busy = {ends: time / span for ends, time in seconds.items()}
    top = max(busy, key=lambda ends: busy[ends])
    name = " → ".join(map(point_name, top))
    if ties := sum(share > 0.99 * busy[top] for share in busy.values()) - 1:
        name += f" and {ties} more"
    during = f"the {pg.format_time(span)} from the first copy to the last"
    return busy, nodes[top], f"Busiest: {name}, for {busy[top]:.0%} of {during}"


def _fabric(wired: Wiring, node: int) -> tuple[Places, Lines]:
    """GPUs in a circle, in the order that keeps the links short, with any switch in the middle."""
    wires = [(a, b, wire) for a, b, wire in wired.wires() if wire.kind != "host link"]
    direct = [(a, b, wire.width) for a, b, wire in wires if not isinstance(b, str)]
    order, count = tuple(range(wired.gpus)), wired.gpus

    def length(order: tuple[int, ...]) -> float:
        gaps = ((abs(order.index(a) - order.index(b)), width) for a, b, width in direct)
        return sum(width * math.sqrt(min(gap, count - gap)) for gap, width in gaps)

    if count <= 8 and 0 < len(direct) < math.comb(count, 2):
        order = min(((0, *rest) for rest in permutations(order[1:])), key=length)
    elif direct:  # too many orders to try, so try putting each GPU's partners after it
        walk = [gpu for link in sorted(direct) for gpu in link[:2] if isinstance(gpu, int)]
        order = min(order, tuple(dict.fromkeys([*walk, *order])), key=length)
    places: Places = {}
    for at, gpu in enumerate(order):
        angle = 2 * math.pi * (at - 0.5) / count
        places[wired.in_node(gpu, node)] = math.sin(angle), math.cos(angle)
    for switch, gpus in wired.fabric.items():
        if isinstance(switch, str):
            xs, ys = zip(*(places[wired.in_node(gpu, node)] for gpu in gpus), strict=True)
            places[wired.in_node(switch, node)] = sum(xs) / len(xs), sum(ys) / len(ys)
    return places, [(wired.link(a, b, wire, node), wire.kind) for a, b, wire in wires]


def _tree(machine: pg.Machine, node: int, networked: bool, left: float) -> tuple[Places, Lines]:
    """The host above a row of GPUs, and below them the network, if there are several nodes."""
    wired = machine.wiring
    floor, step = (-0.2 if networked else -0.9), min(0.8, 2.7 / max(1, wired.gpus - 1))
    row = (left + step * gpu for gpu in range(wired.gpus))
    places: Places = {}
    lines = []

    def place(point: Point, children: list[Point]) -> tuple[float, float]:
        """Each point goes above the middle of the points that hang from it."""
        below = [place(one, [far for far in wired.tree[one] if far != point]) for one in children]
        for child in children:
            lines.append((wired.link(point, child, wired.tree[point][child], node), "host link"))
        if below:
            height = 1 if point is None else (max(y for _, y in below) + 1) / 2
            at = (below[0][0] + below[-1][0]) / 2, height
        else:
            at = next(row), floor
        places[wired.in_node(point, node)] = at
        return at

    place(None, list(wired.tree[None]))
    for gpu in range(node * wired.gpus, (node + 1) * wired.gpus) if networked else ():
        link = wired.path(gpu, gpu + wired.gpus)[0]
        if link.src not in places:  # GPUs that share an adapter are side by side
            shift = step * (machine.profile["gpus_per_adapter"] - 1) / 2
            places[link.src] = places[gpu][0] + shift, floor - 0.22
            places[link.dst] = places[None][0], -1.1
            lines.append((link, "network"))
    return places, lines


def _draw_point(ax: Axes, point: Hashable, x: float, y: float, devices: int) -> None:
    """A GPU is a disc with its number, which is pale if the machine leaves that GPU out."""
    if isinstance(point, int):
        fill = colour(point, 1 if point < devices else 0.15)
        box = {"boxstyle": "circle", "facecolor": fill, "edgecolor": "white"}
        centred(ax, x, y, str(point), bbox=box, color=ink_on(fill), fontsize=10, zorder=3)
    else:
        name = point_name(point).partition(" of node")[0].replace("adapter ", "NIC ")
        box = {"boxstyle": "round", "facecolor": "#E8EBEE", "edgecolor": USED}
        size = 6 if "NIC" in name else 9
        centred(ax, x, y, name.replace("PCIe ", "PCIe\n"), bbox=box, fontsize=size, zorder=3)
