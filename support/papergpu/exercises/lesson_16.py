"""Lesson 16: Not all neighbours are equal."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import (
    Exercise,
    Wrong,
    exhibit,
    explained,
    plain,
    require,
    require_type,
    within_time,
)

from . import ordering
from .ordering import duration, first_awaited, gpu_work

FACE_BYTES = 32 * pg.MiB  # what a rank sends to each neighbour, in the cases that are timed


def heat_step(machine: Any, slabs: Any) -> None:
    for rank, slab in enumerate(slabs):
        above, below = slabs[rank - 1], slabs[(rank + 1) % len(slabs)]
        top, interior, bottom = (slab.gpu.stream() for _ in range(3))
        machine.memcpy(slab.row(0), above.row(above.rows), slab.row_bytes, stream=top)
        machine.memcpy(slab.row(slab.rows + 1), below.row(1), slab.row_bytes, stream=bottom)
        slab.update(2, slab.rows, interior)
        slab.update(1, 2, top)
        slab.update(slab.rows, slab.rows + 1, bottom)
    machine.synchronize()


def all_reduce(machine: Any, pieces: Any, spare: Any, count: int) -> None:
    n = len(pieces)
    for step in range(2 * (n - 1)):
        for rank in range(n):
            to, p = (rank + 1) % n, (rank - step) % n
            if step < n - 1:
                machine.memcpy(spare[to], pieces[rank][p], 8 * count)
                machine.devices[to].launch(np.add, [pieces[to][p], spare[to]], count=count)
            else:
                machine.memcpy(pieces[to][p], pieces[rank][p], 8 * count)


def place(machine: Any, gpus: Any) -> list[int]:
    from itertools import permutations

    def most_crowded(order: Any) -> Any:
        load: Any = {}
        for rank, gpu in enumerate(order):
            for link in machine.path(order[rank - 1], gpu) + machine.path(gpu, order[rank - 1]):
                load[link] = load.get(link, 0) + 1 / link.bandwidth
        return max(load.values())

    return list(min(permutations(gpus), key=most_crowded))


def _draw_prediction(answer: Any) -> str:
    """The links' shares would give the answer away, so only a right one is shown the run."""
    lumi = pg.Machine("mi250x", data=False)
    if not np.isclose(answer, 15, rtol=0.01):
        draw.wiring(lumi, title="Follow each copy's path")
        return "The links of a node of LUMI."
    _copy_together(lumi, [(0, 3, 380e6), (1, 3, 190e6), (3, 0, 380e6), (0, 5, 380e6)])
    draw.wiring(lumi, lumi.timeline, "The four copies (simulated)")
    return "The links of a node of LUMI. The one from GPU 1 to GPU 3 is busiest."


def _copy_together(machine: pg.Machine, copies: Sequence[tuple[int, int, float]]) -> float:
    """The seconds that these copies take. Each is a sender, a receiver and a size in bytes."""
    ends = [[machine.devices[gpu].malloc(int(size)) for gpu in pair] for *pair, size in copies]
    for src, dst in ends:
        machine.memcpy(dst, src, src.size)
    machine.synchronize()
    return duration(gpu_work(machine.timeline))


def heat(above: Any, middle: Any, below: Any) -> Any:
    """The kernel of `Slab.update`: heat flows between a row and the two beside it."""
    return middle + 0.25 * (above - 2 * middle + below)


class Slab:
    """One GPU's rows of the grid, numbered from 1, between the ghost rows 0 and `rows` + 1."""

    def __init__(self, gpu: Any, rows: int, row_bytes: int) -> None:
        self.gpu, self.rows, self.row_bytes = gpu, rows, row_bytes
        self.old = gpu.malloc((rows + 2) * row_bytes, f"slab {gpu.index}")
        self.new = gpu.malloc((rows + 2) * row_bytes, f"slab {gpu.index}'s new values")
        self.updated: list[int] = []

    def row(self, number: int) -> Any:
        """A pointer to the start of a row of the old values."""
        require(
            isinstance(number, int | np.integer) and 0 <= number <= self.rows + 1,
            "A slab's rows go from 0 to its own `rows + 1`. Slabs can differ in their number of "
            "rows, and a negative number does not count from the end.",
            f"It asked for row {number!r} of a slab with rows = {self.rows}.",
        )
        return self.old.at(number * self.row_bytes)

    def update(self, start: int, stop: int, stream: Any = None) -> None:
        """Submit a kernel for the new values of the rows in range(start, stop)."""
        require(
            1 <= start < stop <= self.rows + 1,
            "`update` takes some of the rows from 1 to `rows`. As in `range`, `stop` is left out, "
            "so `update(1, 2, stream)` is row 1 alone. Ghost rows are not updated.",
            f"It called update({start}, {stop}) on a slab with rows = {self.rows}.",
        )
        size, rows = (stop - start) * self.row_bytes, [self.row(start + n) for n in (-1, 0, 1)]
        one_pass = 2 * size / self.gpu.machine.profile["memory_bandwidth"]  # a cache helps stencils
        result = self.new.at(start * self.row_bytes)
        self.gpu.launch(heat, rows, result, count=size // 8, stream=stream, seconds=one_pass)
        self.updated += range(start, stop)


def _step(answer: Any, rows: Sequence[int], row_bytes: int) -> tuple[pg.Timeline, list[Slab]]:
    """Run a `heat_step`. Every rule can be read from the timeline, so the machine needs no data."""
    machine = pg.Machine("mi250x", len(rows), data=False)
    slabs = [Slab(gpu, n, row_bytes) for gpu, n in zip(machine.devices, rows, strict=True)]
    wrap = "The slab after the last is the first: `slabs[(rank + 1) % len(slabs)]`."
    stream = "Streams belong to one GPU, so make new ones for each slab: `slab.gpu.stream()`."
    with explained({IndexError: wrap, "another GPU's stream": stream}):
        answer(machine, list(slabs))
    return machine.timeline, slabs


def _ghosts_filled(slabs: list[Slab], copies: list[pg.Event]) -> None:
    """Each ghost row must get one copy, of the row that adjoins it in the neighbouring slab."""
    size, ranks = slabs[0].row_bytes, {slab.old.allocation: slab.gpu.index for slab in slabs}
    empty = [(rank, row) for rank, slab in enumerate(slabs) for row in (0, slab.rows + 1)]
    for copy in copies:
        require(
            copy.nbytes == size,
            "Copy one whole row at a time. `memcpy` counts bytes, and a row has `slab.row_bytes`.",
            f"It copied {copy.nbytes:,} bytes, and a row has {size:,}.",
        )
        read, write = copy.reads[0], copy.writes[0]
        advice = "Copy straight from one slab's `row(...)` to another's."
        require({read.memory, write.memory} <= set(ranks), advice, "A copy uses some other memory.")
        sender, source = ranks[read.memory], read.start / size
        rank, target = ranks[write.memory], write.start / size
        detail = f"It copies row {source:g} of slab {sender} to row {target:g} of slab {rank}."
        advice = "A copy overwrites a slab's own row. The destination comes first, and is a ghost."
        require(target in (0, slabs[rank].rows + 1), advice, detail)
        advice = "A ghost row is sent on. Send a slab's own first or last row: 1, or `rows`."
        require(1 <= source <= slabs[sender].rows, advice, detail)
        advice = "Row 0 comes from the slab before, and row `rows + 1` from the slab after."
        require(sender == (rank + (1 if target else -1)) % len(slabs), advice, detail)
        advice = (
            "A ghost needs the row that adjoins it: the last row of the slab before, by that "
            "slab's own `rows`, or the first row of the slab after."
        )
        require(source == (1 if target else slabs[sender].rows), advice, detail)
        advice = (
            "A ghost row is copied twice. Let each slab either fetch its ghosts or send its edges."
        )
        require((rank, target) in empty, advice, detail)
        empty.remove((rank, int(target)))
    advice = "Each slab has two ghost rows, and both need a copy."
    if empty == [(0, 0), (len(slabs) - 1, slabs[-1].rows + 1)]:
        advice = "The grid is periodic, so the first slab and the last are neighbours too."
    require(not empty, advice, f"Nothing is copied to these (slab, row) pairs: {empty[:4]}.")


def _stepped(answer: Any, rows: tuple[int, ...], row_bytes: int) -> None:
    timeline, slabs = _step(answer, rows, row_bytes)
    work = gpu_work(timeline)
    ordering.exhibit_run(timeline, "engine")
    _ghosts_filled(slabs, [event for event in work if event.kind == "copy"])
    for slab in slabs:
        advice = "Update each of the rows from 1 to `rows` once. As in `range`, `stop` is left out."
        detail = f"A slab with rows = {slab.rows} had these updated: {sorted(slab.updated)[:12]}."
        require(sorted(slab.updated) == list(range(1, slab.rows + 1)), advice, detail)
    ordering.all_in_streams(work)
    advice = (
        "A row beside a ghost may be updated before that ghost has arrived. The interior is only "
        "rows 2 to `rows - 1`. Update each edge row after its copy, in the same stream."
    )
    ordering.all_ordered(timeline, advice)
    advice = "An edge row is updated before its ghost is copied, so it uses a stale row."
    for earlier, later in combinations(work, 2):
        stale = later.kind == "copy" and any(map(later.writes[0].overlaps, earlier.reads))
        require(not stale, advice, f"That is {earlier.phrase}.")
    ordering.all_awaited(work)
    if row_bytes == FACE_BYTES:
        advice = (
            "The host waits while it has work left to submit. Synchronise once, at the very end."
            if first_awaited(work)
            else "The copies are not hidden. The interior needs no ghost, so update it with a "
            "kernel of its own, in a stream that has no copy."
        )
        solution, _ = _step(heat_step, rows, row_bytes)
        within_time(duration(work), 1.15 * duration(gpu_work(solution)), advice)
        exhibit(f"It takes {pg.format_time(duration(work))} (simulated).")


def _reduced(answer: Any, gpus: int, nbytes: int) -> None:
    machine, count = pg.Machine("a100", gpus, data=nbytes < pg.MiB), nbytes // 8 // gpus
    buffers = [gpu.malloc(nbytes, f"GPU {gpu.index}'s array") for gpu in machine.devices]
    spare = [gpu.malloc(8 * count, f"GPU {gpu.index}'s spare") for gpu in machine.devices]
    for rank, buffer in enumerate(buffers if machine.data else ()):
        # Divided by its position, a sum has two decimal digits for each GPU, which count how often
        # that GPU's value was added in.
        machine.upload(buffer, 100.0**rank * np.arange(1, gpus * count + 1))
    start, first = machine.synchronize(), len(machine.timeline.events)
    pieces = [[buffer.at(8 * count * p) for p in range(gpus)] for buffer in buffers]
    slips = {
        IndexError: "Ranks and pieces go round in a ring, so take each number `% len(pieces)`.",
        "past the end": "A piece has `count` values: give `launch` `count=count`, and `memcpy` "
        "`8 * count` bytes.",
    }
    with explained(slips):
        answer(machine, pieces, spare, count)
    seconds, events = machine.synchronize() - start, machine.timeline.events[first:]
    copies = [event for event in events if event.kind == "copy" and event.direction != "d2d"]
    require(copies, "Nothing is copied between GPUs. Each must pass pieces on to the next.")
    for copy in copies:
        neighbours = [((copy.device or 0) + step) % gpus for step in (1, -1)]
        advice = "In a ring, a GPU copies only to a neighbour, and never to the host."
        require(copy.peer in neighbours, advice, f"It submits {copy.phrase}.")
    advice = "`memcpy` counts bytes, and a piece has `8 * count` of them."
    require(any(copy.nbytes != count for copy in copies), advice, f"It copies {count} at a time.")
    advice = "With streams, a copy must wait for its sender's last step."
    ordering.all_ordered(machine.timeline, advice)
    if machine.data:
        _all_summed([machine.download(buffer) for buffer in buffers], gpus, count)
        return
    [nccl] = pg.measurements("published-allreduce-times.csv", bytes=nbytes)
    advice = "Some GPUs stand idle. In each step, every GPU should send a different piece."
    if sum(copy.nbytes for copy in copies) > 2 * (gpus - 1) * nbytes:
        advice = "It sends too much. Each GPU needs to send just 2 × (n − 1) pieces."
    elif first_awaited(gpu_work(machine.timeline)) or any(e.kind == "malloc" for e in events):
        advice = "The host waits or allocates, and the links stand idle. It needs to do neither."
    within_time(seconds, 1.3 * nccl["seconds"], advice)
    yours, theirs = pg.format_time(seconds), pg.format_time(nccl["seconds"])
    exhibit(f"Yours takes {yours} (simulated), and NCCL took {theirs} (published).")


def _all_summed(arrays: list[Any], gpus: int, count: int) -> None:
    sums = np.array(arrays) / np.arange(1, gpus * count + 1)
    right = np.isclose(sums, sum(100.0**rank for rank in range(gpus)), rtol=1e-12)
    if right.all():
        return
    rank, index = np.argwhere(~right)[0]
    where, pieces = f"Piece {index // count} on GPU {rank}", sums.reshape(gpus, gpus, count)
    advice = (
        "Different pieces are mixed up. Piece p of one GPU belongs only with piece p of the next, "
        "and each copy and each addition covers exactly one piece."
    )
    require((pieces == pieces[..., :1].round()).all(), advice, f"{where} is wrong.")
    times = [int(sums[rank, index] // 100**other % 100) for other in range(gpus)]
    detail = f"{where} should hold each GPU's values once. The counts are {times}."
    advice = (
        "Some values are added twice. Add only in the first n − 1 steps, and always pass on the "
        "piece that has just arrived."
    )
    require(max(times) <= 1, advice, detail)
    advice = (
        "A sum is incomplete. Does each GPU send the piece that it received in the step before? "
        "For n − 1 steps, it must first add that, from `spare`, to its own."
    )
    require(right.any(axis=0).all(), advice, detail)
    advice = (
        "Each piece's full sum is on some GPU, but does not reach them all. The second half takes "
        "n − 1 steps, passes on the finished piece, and copies without adding."
    )
    raise Wrong(advice, detail)


def _halo(order: Sequence[int]) -> tuple[pg.Machine, float]:
    """A machine on which the ranks have exchanged faces, and the seconds that it took."""
    lumi = pg.Machine("mi250x", 16 if max(order) > 7 else 8, data=False)
    pairs = [(order[rank - 1], gpu) for rank, gpu in enumerate(order)]
    copies = [(*ends, FACE_BYTES) for pair in pairs for ends in (pair, pair[::-1])]
    return lumi, _copy_together(lumi, copies)


def _placed(answer: Any, gpus: list[int]) -> None:
    lumi = pg.Machine("mi250x", 16, data=False)
    order = answer(lumi, list(gpus))
    order = plain(order.tolist() if isinstance(order, np.ndarray) else order, whole=True)
    require_type(order, list | tuple, "a list of GPUs, with rank 0's first")
    advice = "Return each of the given GPUs once: their own numbers, not their places in the list."
    each_once = len(order) == len(gpus) and all(gpu in order for gpu in gpus)
    require(each_once, advice, f"It gave {str(order)[:60]}.")
    (machine, seconds), (_, best) = _halo(order), _halo(place(lumi, gpus))

    def picture() -> str:
        title = f"{list(order)} takes {pg.format_time(seconds)} (simulated)"
        ax = draw.wiring(machine, machine.timeline, title)
        return f"The node's links under your placement. {ax.get_xlabel()}."

    exhibit(picture=picture)
    onward = [(order[rank - 1], gpu) for rank, gpu in enumerate(order)]
    back = [(dst, src) for src, dst in onward]
    users: dict[Any, list[tuple[int, int]]] = {}  # the copies that cross each link
    for ends in onward + back:
        for link in lumi.path(*ends):
            users.setdefault(link, []).append(ends)
    link = max(users, key=lambda link: len(users[link]) / link.bandwidth)
    sharing = users[link]
    # Several mistakes give the same order, so state the method, and only ask about each slip.
    advice = "Copies share a slow link. Compare orders by each link's copies over its rate."
    if list(order) == gpus:
        advice = f"That is the order given. {advice}"
    elif onward[0] in sharing or back[0] in sharing:
        advice += " Is the pair of the last rank and the first counted?"
    if set(sharing) & set(onward) and set(sharing) & set(back):
        advice += " Do copies to the rank before count too, as well as those to the rank after?"
    listed = " and ".join(f"{src} → {dst}" for src, dst in sharing)
    within_time(seconds, 1.1 * best, advice, f"{link} carries {listed}, so the exchange")


EXERCISES = [
    Exercise(
        name="copies_ms",
        answer=15.0,
        tolerance=0.01,
        picture=_draw_prediction,
        hints=(
            "List the links that are used, with each direction apart. Add up the MB on each.",
            "1 → 3 carries two of the copies, and so does 0 → 1. MB over GB/s gives ms.",
        ),
        why="The link from GPU 1 to GPU 3 carries 380 + 190 MB at 38 GB/s. The link from 0 to 1 "
        "carries more, but it is four times as wide.",
        mistakes=[
            ("That is the slowest copy alone. Two of the copies cross the same link.", 10),
            ("That adds the two directions of a link. Each has the full rate to itself.", 25),
            ("That is one copy after another. Copies on different links run together.", 35),
            (
                "Two copies share a link only until the shorter ends, and the links of a path "
                "work at once. Divide each link's own bytes by its rate, and take the largest.",
                20,
            ),
            ("That adds the links of a path. Bytes flow through all of them at once.", 17.5),
            ("That link has the most bytes, but it is wide. Divide each by its own rate.", 5),
            ("That is in seconds. Give milliseconds.", 0.015),
        ],
    ),
    Exercise(
        answer=heat_step,
        observe=_stepped,
        cases=[((4, 6, 5), 64), ((3, 4), 64), ((48,) * 8, FACE_BYTES)],
        hints=(
            "Only rows 1 and `rows` need a ghost. Give each slab three streams: one for each "
            "ghost's copy and then its edge row, and one for the interior.",
            "Row 0 is `above.row(above.rows)`, where `above = slabs[rank - 1]`. Copy it, and then "
            "`slab.update(1, 2, stream)`. The interior is `slab.update(2, slab.rows, ...)`.",
        ),
        why="Only the edge rows wait for the ghosts. The copies end while the interior is still "
        "being updated, so they cost almost nothing.",
    ),
    Exercise(
        answer=all_reduce,
        observe=_reduced,
        cases=[(3, 96), (2, 80), (5, 120), (8, 64 * pg.MiB), (8, pg.GiB)],
        hints=(
            "In step 0, GPU `rank` sends piece `rank`. After that it sends the piece that it has "
            "just received. Which piece is that in step 1, and in step 2?",
            "In every step it sends piece `(rank - step) % n`. While `step < n - 1`, copy that to "
            "the next GPU's `spare` and add. After that, copy it straight over that GPU's piece.",
        ),
        why="Every GPU sends in every step, and in all it sends less than twice its array, "
        "however many GPUs there are.",
    ),
    Exercise(
        answer=place,
        observe=_placed,
        # The later two catch a search that forgets the closing pair, or that counts only hops.
        cases=[([0, 1, 2, 6, 7],), ([6, 15, 11, 1, 14, 2],), ([3, 4, 8, 9, 10, 14],)],
        hints=(
            "Write exercise 1 as a function of an order. There are few enough orders to try all.",
            "For each pair of neighbours, both ways, add `1 / link.bandwidth` to a dictionary for "
            "each link of `machine.path(a, b)`. Choose the order whose largest entry is least.",
        ),
        why="The most crowded link sets the time, so the best order is the one that crowds it "
        "least. Short paths alone are not enough, as two of them can share a link.",
    ),
]
