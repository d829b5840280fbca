"""Lesson 09: The pool that hides your bug."""

import math
import re
from functools import partial
from numbers import Real
from typing import Any

import papergpu as pg
from papergpu import draw
from papergpu.exercises import (
    Exercise,
    exhibit,
    explained,
    require,
    require_type,
    within_memory,
    within_time,
)


def _read_names(answer: Any) -> list[str]:
    answer = re.findall(r"\w", answer) if isinstance(answer, str) else answer
    require_type(answer, list | tuple | set, "a list", 'Give a list, such as ["e", "h"].')
    return sorted({str(name).lower() for name in answer})


def _diagnose_reuse(got: list[str], wanted: list[str]) -> str:
    if not set(got) <= set("defgh"):
        return 'Name the requests that get an old block, from "d" to "h", each in its own quotes.'
    reasons = {
        "d": "The block of 1024 was freed, and it is under the threshold, so it waits.",
        "e": "Only one block of 1024 was waiting, and `d` still has it.",
        "f": "This pool never splits a block: 8000 is not served by 8192.",
        "g": "A size equal to the threshold is pooled.",
        "h": "A block over the threshold goes straight back to the driver.",
    }
    return reasons[min(set(got) ^ set(wanted))]


def pool_alloc(gpu: Any, waiting: list[Any], size: int) -> Any:
    for block in waiting:
        if block.size == size:
            waiting.remove(block)
            return block
    try:
        return gpu.malloc(size)
    except pg.GpuError:
        while waiting:
            gpu.free(waiting.pop())
        return gpu.malloc(size)


def _check_alloc(answer: Any, waiting_sizes: tuple[int, ...], size: int, gpu_bytes: int) -> None:
    gpu = pg.Machine("mi300x", devices=1, memory_bytes=gpu_bytes).devices[0]
    blocks = [gpu.malloc(waiting) for waiting in waiting_sizes]
    waiting, block = list(blocks), None
    try:
        with explained({RecursionError: "It keeps trying. After a flush, ask only once more."}):
            block = answer(gpu, waiting, size)
    except pg.GpuError as error:
        if error.status != "hipErrorOutOfMemory":
            raise
        got = "It raised an out-of-memory error"
    else:
        advice = (
            "Every path must return a block: when nothing is waiting, and after a flush too. If "
            "the driver says no a second time, let its error through."
        )
        require_type(block, pg.Buffer, "a block", advice)
        which = f"waiting block {blocks.index(block)}" if block in blocks else "a new block"
        got = f"It gave {which}, of {block.size} bytes"
    left = [b.size for b in waiting]
    detail = f"{got}. Still waiting: {left}. The GPU holds {gpu.used_bytes} bytes."
    rule = partial(require, detail=detail)

    rule(not block or block.size == size, "A block of another size will not do, even a larger one.")
    rule(block not in waiting, "A block in use must not be on the list, or it will get two owners.")
    rule(not (block and block.freed), "It returned a freed block. Hand out a waiting one as it is.")
    matches = [b for b in blocks if b.size == size]
    if matches:
        rule(block in matches, "A block of that size was waiting. Look through the whole list.")
        rule(block == matches[0], "Take the block that has waited longest: the first in the list.")
    kept = gpu.used_bytes - (size if block and block not in blocks else 0)  # all but a new block
    if matches or sum(waiting_sizes) + size <= gpu_bytes:  # no flush was needed
        advice = "The other blocks must go on waiting. Flush only when the driver has said no."
        rule(waiting == [b for b in blocks if b != block] and kept >= sum(waiting_sizes), advice)
        rule(kept == sum(waiting_sizes), "It took a block that nobody gets.")
        return
    advice = (
        "Freed blocks are still listed. `waiting = []` makes a new list; use `waiting.clear()`."
    )
    rule(kept or not waiting, advice)
    rule(waiting or not kept, "Emptying the list frees nothing. Give each block to `gpu.free`.")
    rule(waiting != blocks, "When the driver says no, flush, and ask once more.")
    advice = (
        "A flush gives back every block. (Removing from a list while looping over it skips some.)"
    )
    rule(not waiting, advice)
    rule(block or size > gpu_bytes, "The flush made room. Ask the driver once more.")


def _require_size(threshold: Any) -> None:
    require_type(threshold, Real, "a number of bytes")
    advice = "A threshold is a size: 0 or more, and finite."
    require(0 <= threshold < math.inf, advice, f"It is {threshold}.")


def _check_budget(threshold: int) -> None:
    _require_size(threshold)
    machine = pg.Machine("mi300x", devices=1)
    pool = pg.Pool(machine.devices[0], int(threshold))
    for step in range(50):
        sizes = 4 * pg.KiB, pg.MiB, 64 * pg.MiB, (200 + step) * pg.MiB
        for block in [pool.alloc(size) for size in sizes]:
            pool.free(block)
    timeline = machine.timeline
    seconds, peak = timeline.seconds, timeline.peak_bytes[0]

    def picture() -> str:
        draw.memory(timeline, f"With your threshold of {pg.format_bytes(threshold)}")
        return f"Held and live memory over 50 steps, peaking at {pg.format_bytes(peak)}."

    figures = f"Simulated time: {pg.format_time(seconds)}. Most held: {pg.format_bytes(peak)}."
    exhibit(figures, picture)
    advice = (
        "The growing block never matches, so the pool keeps it for nothing. Stay below its first "
        "size: a block equal to the threshold is pooled too."
    )
    within_memory(peak, 512 * pg.MiB, advice)
    if threshold == 0:
        advice = "With no pool, every request pays the driver's price."
    elif threshold < pg.MiB:
        advice = "At most the 4 KiB block is pooled. Remember that the threshold is in bytes."
    elif threshold < 64_000_000:
        advice = "The 64 MiB block repeats too, and it still goes to the driver."
    else:
        advice = "Just short: a MiB is 1,048,576 bytes, not a million. Use `pg.MiB`."
    within_time(seconds, 9e-3, advice, "Allocating and freeing")


def _check_exposed(threshold: int) -> None:
    """The block that is written after its free has 4096 bytes, and the small ones have 256."""
    _require_size(threshold)
    advice = "That does expose it, but the small blocks should stay pooled."
    require(threshold >= 256, advice, "The 256-byte blocks go to the driver every time.")
    require(threshold != 4096, "A block equal to the threshold is still pooled.")
    require(threshold < 4096, "The stale block is still pooled, so the write lands unnoticed.")


EXERCISES = [
    Exercise(
        name="reused",
        answer=["d", "g"],
        observe=_read_names,
        diagnose=_diagnose_reuse,
        hints=(
            "After the three frees, which blocks are waiting? Compare each size with the "
            "threshold.",
            "A request reuses a block only of exactly its size, and a block serves one "
            "request at a time.",
        ),
        why="`a` and `b` wait in the pool, and `c` is over the threshold. `d` takes a's "
        "block, which leaves none for `e`. `f` is not an exact match, `g` takes b's, and "
        "`h` goes to the driver.",
    ),
    Exercise(
        answer=pool_alloc,
        observe=_check_alloc,
        cases=[
            ((), 100, 1000),
            ((100,), 100, 1000),
            ((200,), 100, 1000),
            ((50, 100, 100), 100, 1000),
            ((300, 400), 500, 1000),
            ((300,), 2000, 1000),
        ],
        hints=(
            "Three parts: look through `waiting`, then try the driver, then flush and try "
            "once more.",
            "Catch `pg.GpuError` around `gpu.malloc(size)`. In the handler, free every "
            "waiting block and empty the list.",
        ),
        why="With the threshold test, that is LLVM's whole rule. If the second try fails too, the "
        "error goes to the caller and the pool stays empty.",
    ),
    Exercise(
        name="threshold",
        answer=100 * pg.MiB,
        observe=_check_budget,
        hints=(
            "Which of the four sizes come back exactly, and which never does?",
            "Pool the three that repeat, and let the growing one go to the driver.",
        ),
        why="Anything from 64 MiB up to just under 200 MiB works. A pool pays only for sizes that "
        "repeat; for the others it holds memory and saves little.",
    ),
    Exercise(
        name="test_threshold",
        answer=1024,
        observe=_check_exposed,
        hints=(
            "Find the name that is used after its free. How large is its block?",
            "That block must be over the threshold, so that its free reaches the driver.",
        ),
        why="`totals` is written after its free. With a threshold from 256 to 4095 its block goes "
        "back to the driver, and the write faults. In real testing, 0 exposes every size at once.",
    ),
]
