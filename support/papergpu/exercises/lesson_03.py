"""Lesson 03: More GPUs."""

from math import gcd
from numbers import Real
from typing import Any

import numpy as np

import papergpu as pg
from papergpu.exercises import Exercise, exhibit, require, within_time

A100 = pg.load_profile("a100")
BUDGETS = {2048: 48e-3, 256: 220e-6}  # from an array's side to the seconds that its FFT may take


def _link_ms(pieces: int, piece_mib: int = 16, link: str = "network_bandwidth") -> float:
    """The milliseconds that so many pieces take over one of an A100's links."""
    return round(1e3 * pieces * piece_mib * pg.MiB / A100[link], 2)


def _diagnose_time(got: float, wanted: float) -> str:
    if 0.8 * wanted < got < 1.2 * wanted:
        return "That is close. Count only the sending, a MiB as 2**20 bytes and a GB as 10**9."
    return ""


def most_slab_gpus(shape: tuple[int, ...]) -> int:
    return min(shape[0], shape[1])


def bytes_sent(n: int, p: int, q: int) -> int:
    held = 16 * n**3 // (p * q)
    return held // q * (q - 1) + held // p * (p - 1)


def _sends(share: Any) -> Any:
    """A wrong bytes_sent, in which a GPU sends share(p, q) times the bytes that it holds."""
    return lambda n, p, q: 16 * n**3 / (p * q) * share(p, q)


# Pairs of a diagnosis and the wrong share that earns it. The right share is 2 - 1 / p - 1 / q.
WRONG_SHARES: list[tuple[str, Any]] = [
    ("A GPU keeps one piece of each exchange for itself.", lambda p, q: 2),
    ("That is what a GPU holds. It sends most of that, and does so twice.", lambda p, q: 1),
    ("That is what a GPU keeps. It sends the other pieces.", lambda p, q: 1 / p + 1 / q),
    ("A GPU sends each partner one piece of its brick, not all of it.", lambda p, q: p + q - 2),
    ("That is one of the two exchanges. Add the other.", lambda p, q: 1 - 1 / p),
    ("That is one of the two exchanges. Add the other.", lambda p, q: 1 - 1 / q),
    ("The two exchanges differ: one is among q GPUs, and one among p.", lambda p, q: 2 - 2 / p),
    ("The two exchanges differ: one is among q GPUs, and one among p.", lambda p, q: 2 - 2 / q),
    (
        "That is one exchange among all the GPUs. Pencils make two, among q and among p.",
        lambda p, q: 1 - 1 / (p * q),
    ),
    (
        "Neither exchange is among all the GPUs. One is among q, and the other among p.",
        lambda p, q: 2 - 2 / (p * q),
    ),
    (
        "An exchange among q GPUs cuts a brick into q pieces, not p * q. Likewise for p.",
        lambda p, q: (p + q - 2) / (p * q),
    ),
    (
        "p and q are mixed up. Among q GPUs, each sends q - 1 pieces of a brick cut in q.",
        lambda p, q: (q - 1) / p + (p - 1) / q,
    ),
    (
        "Put brackets round the number of GPUs: `/ p * q` multiplies by q.",
        lambda p, q: (2 - 1 / p - 1 / q) * q**2,
    ),
    ("That is the total for all the GPUs. Give one GPU's.", lambda p, q: 2 * p * q - p - q),
    ("You counted elements. Each is 16 bytes.", lambda p, q: (2 - 1 / p - 1 / q) / 16),
]


def _check_grids(grids: Any) -> None:
    numbers = np.array(grids, dtype=object)
    is_whole = all(isinstance(parts, Real) and parts in range(1, 65) for parts in numbers.flat)
    advice = "Give two pairs of whole numbers from 1 to 64, as in [(2, 32), (2, 32)]."
    require(numbers.shape == (2, 2) and is_whole, advice, f"It is {grids}.")
    scores = []
    for (n, budget), (p, q) in zip(BUDGETS.items(), numbers.astype(int).tolist(), strict=True):
        require(p * q == 64, "Each grid must use all 64 GPUs.", f"{p} x {q} is {p * q}.")
        layouts = pg.split((n, n, n), (p, q, 1)), pg.split((n, n, n), (1, p, q))
        plan = pg.plan_fft(pg.Machine(A100, devices=64), *layouts, precision="single")
        seconds = plan.estimate().seconds
        if n == 2048:
            advice = "The large array pays for its bytes, and a second exchange moves them again."
        elif p + q > 32:
            advice = f"The small array pays for each piece, and a GPU sends {p + q - 2} of them."
        else:
            advice = "Both of the small array's exchanges cross the network. Keep one in a node."
        within_time(seconds, budget, advice)
        scores.append(f"n = {n} on {p} x {q}: {pg.format_time(seconds)}")
    exhibit("\n".join(scores))


EXERCISES = [
    Exercise(
        name="sending_ms",
        replaces="exchange_ms",
        answer=_link_ms(56),
        tolerance=0.04,
        diagnose=_diagnose_time,
        hints=(
            "How large is a piece? And how many of one GPU's 64 pieces are for other nodes?",
            "A GPU holds 1 GiB, so a piece is 16 MiB. Eight are for its own node, and the other "
            "56 share its adapter's 24 GB/s.",
        ),
        why="The adapter carries 56 pieces of 16 MiB at 24 GB/s, while the port's 7 go beside "
        "them. With four times as many adapters as on 16 GPUs, the sending is only 2.3 times as "
        "fast, because seven eighths of the data now leaves its node, not half.",
        mistakes={
            "Leave out any kernels, and the seven sends that stay in the node.": _link_ms(63),
            "That is one piece. How many share the adapter?": _link_ms(1),
            "More than eight pieces leave the node: there are now seven other nodes.": _link_ms(8),
            "That is the port's time. The adapter's is longer.": _link_ms(7, link="link_bandwidth"),
            "That is at the port's bandwidth. Pieces for other nodes go through the adapter.": (
                _link_ms(56, link="link_bandwidth")
            ),
            "That is in microseconds. Give milliseconds.": _link_ms(56) * 1000,
            "That is in seconds. Give milliseconds.": _link_ms(56) / 1000,
            "That is for sixteen GPUs. With 64, the pieces are more and smaller.": _link_ms(8, 256),
            "A GPU sends each partner one piece of its slab, not all of it.": _link_ms(56, 1024),
            "That is a whole node's bytes. Each GPU has an adapter of its own.": _link_ms(8 * 56),
        },
    ),
    Exercise(
        answer=most_slab_gpus,
        cases=[((8, 4, 2),), ((5, 9, 3),), ((64, 64, 512),)],
        hints=(
            "Every GPU needs at least one layer of the axis that is cut.",
            "Axis 0 is cut before the exchange and axis 1 after it. Both must be long enough.",
        ),
        why="Both cuts must give every GPU something. Axis 2 is never cut, so it does not matter.",
        mistakes={
            "That is enough for the input, but the output is cut on axis 1.": lambda s: s[0],
            "That is enough for the output, but the input is cut on axis 0.": lambda s: s[1],
            "Axis 2 is never cut here, so it sets no limit.": min,
            "That many would need pencils. A slab is cut on one axis only.": lambda s: s[0] * s[1],
            "The longest axis is no help: the two axes that are cut set the limit.": max,
            "The shorter of the two cut axes sets the limit.": lambda s: max(s[:2]),
            "Slabs may be uneven, so the count need not divide an axis.": lambda s: gcd(*s[:2]),
        },
    ),
    Exercise(
        answer=bytes_sent,
        cases=[(8, 2, 2), (8, 4, 1), (24, 3, 4), (64, 2, 8)],
        hints=(
            "Each GPU holds `16 * n**3 / (p * q)` bytes. In an exchange among g GPUs it keeps "
            "one piece in g.",
            "Add two exchanges: one sends `(q - 1) / q` of what it holds, the other `(p - 1) / p`.",
        ),
        why="Each exchange sends nearly all that a GPU holds, so pencils send up to twice as much "
        "as slabs. With q = 1 the first exchange vanishes and this is the slab's formula.",
        mistakes=[(diagnosis, _sends(share)) for diagnosis, share in WRONG_SHARES],
    ),
    Exercise(
        name="best_grids",
        replaces="grid",
        answer=[(64, 1), (8, 8)],
        observe=_check_grids,
        hints=(
            "For each array, which costs more: its bytes, or the number of its pieces?",
            "One exchange moves the fewest bytes. A GPU sends `p + q - 2` pieces, so which grid "
            "sends the fewest of those?",
        ),
        why="The large array's time goes on bytes, so slabs win with their one exchange. The small "
        "one's goes on submitting steps, and on an 8 x 8 grid a GPU sends 14 pieces, not 63.",
    ),
]
