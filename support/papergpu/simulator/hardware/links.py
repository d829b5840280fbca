"""The links that a transfer crosses, and how transfers share them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from heapq import heapify, heappop, heappush
from math import inf
from typing import NamedTuple

from ..units import format_rate


class Link(NamedTuple):
    """One direction of a connection. Each end is a GPU's index, None for the host, or a name."""

    src: Hashable
    dst: Hashable
    bandwidth: float  # bytes a second, for all the transfers on it together
    latency: float = 0.0  # seconds

    def __repr__(self) -> str:
        ends = f"{point_name(self.src)} → {point_name(self.dst)}"
        return f"Link({ends}, {format_rate(self.bandwidth)})"


Path = tuple[Link, ...]


def point_name(point: Hashable) -> str:
    return "host" if point is None else f"GPU {point}" if isinstance(point, int) else str(point)


def fair_rates(paths: Mapping[int, Path]) -> dict[int, float]:
    """Each transfer's bytes a second, when the transfers share their links (max-min fairness).

    Split the most crowded link equally, subtract those transfers' rates from their other links, and
    repeat. Below, transfer 1 can use only 2 of the wide link's 10, so transfer 0 gets the rest.

    >>> wide, narrow = Link(0, 1, bandwidth=10.0), Link(1, 2, bandwidth=2.0)
    >>> fair_rates({0: (wide,), 1: (wide, narrow)})
    {1: 2.0, 0: 8.0}
    """
    users: dict[Link, list[int]] = defaultdict(list)
    for transfer, path in paths.items():
        for link in path:
            users[link].append(transfer)
    spare = {link: link.bandwidth for link in users}
    rates: dict[int, float] = {}
    heap = [(link.bandwidth / len(users[link]), at, link) for at, link in enumerate(users)]
    heapify(heap)
    while heap:
        old_share, at, link = heappop(heap)
        crowd = [transfer for transfer in users[link] if transfer not in rates]
        share = spare[link] / len(crowd) if crowd else 0.0
        if share > old_share * (1 + 1e-9):  # less crowded than it was, so its turn comes later
            heappush(heap, (share, at, link))
            continue
        for transfer in crowd:
            rates[transfer] = share
            for other in paths[transfer]:
                spare[other] -= share
    return rates


# Working out the rates at every start and end would take minutes for an exchange among hundreds of
# GPUs. So with over 64 transfers under way, each may start or end late by 2% of its own time.
EXACT_TRANSFERS, LATENESS = 64, 0.02


class Traffic:
    """The transfers that are under way, each known by its event's number."""

    def __init__(self) -> None:
        self.due = inf  # when to call `update` next
        self._updated = 0.0
        self._paths: dict[int, Path] = {}
        self._sizes: dict[int, int] = {}
        self._left: dict[int, float] = {}  # the bytes that each had yet to move at the last update
        self._rates: dict[int, float] = {}
        self._slack = 0.0  # the seconds by which a transfer may be late, for each of its bytes

    def add(self, number: int, path: Path, nbytes: int, time: float) -> None:
        self._paths[number], self._sizes[number], self._left[number] = path, nbytes, nbytes
        self.due = min(self.due, time + nbytes * self._slack)

    def update(self) -> list[int]:
        """Move on to the time `due`, and share the links out again. Returns what has arrived."""
        time, left, sizes, arrived = self.due, self._left, self._sizes, []
        for number, rate in self._rates.items():
            left[number] -= rate * (time - self._updated)
            if left[number] <= rate * time * 1e-12:  # only rounding error is left
                arrived.append(number)
                del left[number], sizes[number], self._paths[number]
        self._updated, self._rates = time, fair_rates(self._paths)
        late = LATENESS if len(left) > EXACT_TRANSFERS else 0.0
        self._slack = late / max(self._rates.values()) if late else 0.0
        seconds = (max(left[n], late * sizes[n]) / rate for n, rate in self._rates.items())
        self.due = time + min(seconds, default=inf)
        return arrived
