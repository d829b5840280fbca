"""A node (one computer) as a graph of its host, GPUs and switches, and a copy's path through it."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from ..units import format_rate, plural
from .links import Link, Path, point_name
from .topology import Pair, Rate, Topology, read_topology

MAX_DEVICES = 4096
MOST_NVLINKS = 18  # on one GPU. If a table gives a GPU more, they must go through a switch
Point = int | str | None  # a GPU's index, a switch's name, or the host


class Wire(NamedTuple):
    """What joins two points: `width` links side by side. It is a Link in each direction."""

    kind: str
    width: int = 1


Graph = dict[Point, dict[Point, Wire]]  # for each point, its neighbours
HOST_WIRE = Wire("host link")


class Wiring:
    """The links of a profile's nodes. Print it to see each link's rate, and where that is from.

    `fabric` is the graph of links between GPUs (NVIDIA's NVLink or AMD's xGMI), and `tree` is that
    of links to the host, which are usually PCIe. Every node is alike, so both describe node 0.

    >>> print(pg.Machine("a100").wiring)
    Each node has 8 GPUs. Rates are for one direction.
    NV12: 232 GB/s, assumed from a100's link_bandwidth × 1
      GPU 0 - switch, GPU 1 - switch, GPU 2 - switch, GPU 3 - switch, and 4 more
    host link: 26.3 GB/s, assumed from a100's h2d_bandwidth
      host - GPU 0, host - GPU 1, host - GPU 2, host - GPU 3, and 4 more
    A network adapter has 24 GB/s, and serves 1 GPU.
    """

    def __init__(self, profile: Any) -> None:  # a Profile, whose file imports this one
        self.profile, self.gpus = profile, min(int(profile["gpus_per_node"]), MAX_DEVICES)
        self.fabric: Graph = {}
        self.tree: Graph = {}
        self.measured: dict[frozenset[Point], float] = {}  # rates, by a wire's two ends
        node = read_topology(profile.table) if profile.table else Topology(self.gpus)
        if node.gpus != self.gpus:
            raise ValueError(f"gpus_per_node is {self.gpus}, but the wiring has {node.gpus} GPUs.")
        if profile.table and node.vendor != profile.vendor:
            fitting = '"a100" or "h100"' if node.vendor == "nvidia" else '"mi250x" or "mi300x"'
            raise ValueError(
                f"The table is of {node.vendor.upper()}'s GPUs, and the rates of {profile.name!r} "
                f"are not. Use a profile such as {fitting}."
            )
        self._build_fabric(node)
        self._build_tree(node)
        for rate in node.rates:
            self._set_rate(rate)
        # A large plan asks for the same few routes and links many thousands of times.
        self._within, self._ports = cache(self._path_in_node), cache(self._network_links)
        self._search = cache(self._routes_from)

    def path(self, src: int | None, dst: int | None) -> Path:
        """The links from one GPU to another, in order. None is the host."""
        if src is None or dst is None or src // self.gpus == dst // self.gpus:
            return self._within(src, dst)
        return self._ports(src)[0], self._ports(dst)[1]

    def wires(self) -> Iterator[tuple[Point, Point, Wire]]:
        """Each wire of node 0 once, with its ends."""
        for graph in (self.fabric, self.tree):
            seen = set()
            for a, neighbours in graph.items():
                seen.add(a)
                yield from ((a, b, wire) for b, wire in neighbours.items() if b not in seen)

    def link(self, a: Point, b: Point, wire: Wire, node: int = 0) -> Link:
        """One direction of a wire of node 0, or the same link in a later `node`."""
        # A profile's latency is from GPU to GPU, so a link to a switch has half of it.
        direct = isinstance(a, int) and isinstance(b, int)
        latency = self.profile["link_latency"] / (1 if direct else 2)
        ends = self.in_node(a, node), self.in_node(b, node)
        return Link(*ends, self._rate(a, b, wire)[0], latency)

    def in_node(self, point: Point, node: int) -> Point:
        """What a point of node 0 is called in another node."""
        if isinstance(point, int):
            return point + node * self.gpus
        return f"{point} of node {node}" if point and node else point

    def _rate(self, a: Point, b: Point, wire: Wire) -> tuple[float, str]:
        """The bytes a second from a to b, and where that figure is from."""
        profile, assumed = self.profile, f"assumed from {self.profile.name}'s"
        if given := self.measured.get(frozenset((a, b))):
            return given, "as given"
        if wire is HOST_WIRE:  # each point's first neighbour is the one towards the host
            key = "d2h_bandwidth" if a is not None and b == [*self.tree[a]][0] else "h2d_bandwidth"
            return profile[key], f"{assumed} {key}"
        times = wire.width / profile["link_width"]
        return profile["link_bandwidth"] * times, f"{assumed} link_bandwidth × {times:.3g}"

    # Building the two graphs.

    def _wire(self, width: int) -> Wire:
        return Wire(f"{'NV' if self.profile.vendor == 'nvidia' else 'XGMI'}{width}", width)

    def _build_fabric(self, node: Topology) -> None:
        gpus, whole = range(node.gpus), self._wire(int(self.profile["link_width"]))
        if self.profile.topology == "mesh":  # all GPUs have the same neighbours, so share a dict
            self.fabric = dict.fromkeys(gpus, dict.fromkeys(gpus, whole))
        elif self.profile.topology == "switch":
            self.fabric = {gpu: {"switch": whole} for gpu in gpus}
            self.fabric["switch"] = dict.fromkeys(gpus, whole)
        groups = _groups(node.widths)
        self.fabric |= {gpu: {} for group in groups for gpu in group}  # to list them in order
        for number, group in enumerate(groups):
            rows = {
                a: {b: node.widths[a, b] for b in group if (a, b) in node.widths} for a in group
            }
            widest = max(sum(row.values()) for row in rows.values())
            switched = node.vendor == "nvidia" and len(group) > 2 and widest > MOST_NVLINKS
            switch = f"switch {number}" if groups[1:] else "switch"
            for a, row in rows.items():
                for b, width in [(switch, max(row.values()))] if switched else row.items():
                    _join(self.fabric, a, b, self._wire(width))

    def _build_tree(self, node: Topology) -> None:
        """Link each GPU to the host. A PIX pair shares a PCIe switch, and PXB a higher one."""
        outer, inner = (
            _groups([pair for pair, word in node.pcie.items() if word in words])
            for words in (("PIX", "PXB"), ("PIX",))
        )
        switches = outer + [group for group in inner if group not in outer]
        for gpu in range(node.gpus):
            above = [f"PCIe switch {n}" for n, group in enumerate(switches) if gpu in group]
            for a, b in pairwise([None, *above, gpu]):
                _join(self.tree, a, b, HOST_WIRE)

    def _set_rate(self, rate: Rate) -> None:
        """Apply a user's measured rate, which names a kind of wire or the two ends of one."""

        def letters(text: str) -> str:
            return re.sub(r"[\W_]", "", text.upper())

        names = defaultdict(list)
        for a, b, wire in self.wires():
            ends = point_name(a), point_name(b)
            for name in (wire.kind, "".join(ends), "".join(ends[::-1])):
                names[letters(name)].append(frozenset((a, b)))
        if letters(rate.link) not in names:
            kinds = ", ".join(sorted({wire.kind for *_, wire in self.wires()}))
            raise ValueError(
                f"Line {rate.line} gives a rate for {rate.link!r}, which is no link here. Name a "
                f"kind ({kinds}), or two ends that one link joins, as in 'GPU0 - GPU1'."
            )
        self.measured |= dict.fromkeys(names[letters(rate.link)], rate.bandwidth)

    # Finding paths.

    def _path_in_node(self, src: int | None, dst: int | None) -> Path:
        if src == dst:
            return ()
        node = (src or dst or 0) // self.gpus
        a, b = (None if end is None else end % self.gpus for end in (src, dst))
        if b in self.fabric.get(a, ()):
            return (self.link(a, b, self.fabric[a][b], node),)
        on_fabric = a in self.fabric and b in self.fabric and b in self._search(a, True)
        graph, route = self.fabric if on_fabric else self.tree, self._search(a, on_fabric)[b]
        return tuple(self.link(p, q, graph[p][q], node) for p, q in pairwise(route))

    def _routes_from(self, start: Point, on_fabric: bool) -> dict[Point, list[Point]]:
        """The widest route to each point. Ties go to the shortest, and then to lower GPU numbers.

        That is our own rule, as the tables do not give routes. AMD's GPUs pass on other GPUs'
        bytes, and NVIDIA's do not.
        """
        graph = self.fabric if on_fabric else self.tree
        best: dict[Point, list[Point]] = {}
        for least in sorted({w.width for row in graph.values() for w in row.values()})[::-1]:
            routes, queue = {start: [start]}, deque([start])
            while queue:  # a breadth-first search, over the wires that are at least this wide
                point = queue.popleft()
                for neighbour, wire in graph[point].items():  # GPUs are listed in order
                    if wire.width >= least and neighbour not in routes:
                        routes[neighbour] = [*routes[point], neighbour]
                        if self.profile.vendor == "amd" or not isinstance(neighbour, int):
                            queue.append(neighbour)
            best = routes | best
        return best

    def _network_links(self, gpu: int) -> tuple[Link, Link]:
        """The links out of this GPU's network adapter, and into it."""
        node, local = divmod(gpu, self.gpus)
        adapter = self.in_node(f"adapter {local // int(self.profile['gpus_per_adapter'])}", node)
        rate, half = self.profile["network_bandwidth"], self.profile["network_latency"] / 2
        return Link(adapter, "network", rate, half), Link("network", adapter, rate, half)

    def __repr__(self) -> str:
        alike, profile = defaultdict(list), self.profile
        for a, b, wire in self.wires():
            rate, origin = self._rate(a, b, wire)
            ends = f"{point_name(a)} - {point_name(b)}"
            alike[f"{wire.kind}: {format_rate(rate)}, {origin}"].append(ends)
        lines = [f"Each node has {plural(self.gpus, 'GPU')}. Rates are for one direction."]
        for heading, wires in alike.items():
            more = [f"and {len(wires) - 4} more"] if wires[6:] else wires[4:]
            lines += [heading, "  " + ", ".join(wires[:4] + more)]
        if seconds := profile["peer_byte_seconds"]:
            lines += [f"A copy engine sends one copy at up to {format_rate(1 / seconds)}."]
        network, share = format_rate(profile["network_bandwidth"]), int(profile["gpus_per_adapter"])
        lines += [f"A network adapter has {network}, and serves {plural(share, 'GPU')}."]
        return "\n".join(lines)


def _join(graph: Graph, a: Point, b: Point, wire: Wire) -> None:
    graph.setdefault(a, {})[b] = graph.setdefault(b, {})[a] = wire


def _groups(pairs: Collection[Pair]) -> list[list[int]]:
    """The sets of GPUs that these pairs connect, directly or through others."""
    groups: list[set[int]] = []
    for pair in pairs:
        touched = [group for group in groups if group & set(pair)]
        groups = [group for group in groups if group not in touched] + [set(pair).union(*touched)]
    return sorted(sorted(group) for group in groups)
