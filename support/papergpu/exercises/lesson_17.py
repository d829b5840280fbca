"""Lesson 17: Where did the time go?"""

from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

import papergpu as pg
from papergpu.exercises import Exercise, brief, exhibit, require, require_type

FAULTS = ("pageable", "host_waits", "small_copies", "small_kernels", "allocation", "no_overlap")
FIRST_RUN, BACKLOG = 35e-3, 11e-3  # seconds: the extra cost of a first run, and of earlier work


def time_it(machine: Any, work: Any) -> float:
    work()
    machine.synchronize()
    start = machine.now
    work()
    machine.synchronize()
    return float(machine.now - start)


def _check_timing(answer: Any, kernels: int, milliseconds: float) -> None:
    machine, seconds = pg.Machine("h100", devices=1, data=False), milliseconds / 1000
    gpu, runs = machine.devices[0], list[pg.Event]()
    stream, buffer = gpu.stream(), gpu.malloc(pg.MiB)

    def work() -> None:
        if not runs:
            gpu.launch(np.zeros_like, buffer, stream=stream, seconds=FIRST_RUN)
        for _ in range(kernels):
            last = gpu.launch(np.negative, buffer, stream=stream, seconds=seconds / kernels)
        runs.append(last)

    gpu.launch(np.copy, buffer, stream=stream, seconds=BACKLOG)
    got = answer(machine, work)
    require_type(got, Real, "a number of seconds")
    require(runs, "It never calls `work()`, so there is nothing to time.")
    detail = f"It gave {pg.format_time(got)}. A warm run takes {pg.format_time(seconds)}."

    def near(value: float) -> bool:
        return bool(abs(got - value) <= 0.03 * seconds)

    advice = "It does not wait for the last run, so the clock stops while the GPU still works."
    require(runs[-1].waited_before is not None, advice, detail)
    advice = "Stop the clock only after the wait. The clock is `machine.now`, not Python's own."
    require(got > seconds / 20, advice, detail)
    advice = "It times the first run, which is slow. Call `work()` once before you start the clock."
    require(len(runs) > 1, advice, detail)
    advice = "The clock starts while earlier work still runs. Wait before you start it, too."
    require(runs[0].awaited_before(runs[1]) or near(seconds), advice, detail)
    require(got < 900 * seconds, "Give seconds, not ms.", detail)
    advice = "That is the time of several runs. Divide by their number."
    require(not any(near(n * seconds) for n in range(2, len(runs))), advice, detail)
    advice = (
        "Read `machine.now` just before and just after a warm run, and leave the first run out."
    )
    require(near(seconds), advice, detail)
    exhibit(detail)


def idle_time(spans: Any) -> float:
    spans = sorted(spans)
    idle, busy_until = 0, spans[0][0]
    for start, end in spans:
        idle += max(0, start - busy_until)
        busy_until = max(busy_until, end)
    return idle


def _length(spans: Any) -> float:
    return float(max(end for _, end in spans) - min(spans)[0])


# For each of the four traces: its fault, and what to look at if that is missed.
TRACES = {
    "A": ("host_waits", "What is the host doing while the GPU works, and the other way round?"),
    "B": ("small_kernels", "The colour on the GPU is that of kernels. How much of the lane is it?"),
    "C": ("allocation", "Which two colours fill the host's lane?"),
    "D": ("none", "The host waits once, for long. But is the GPU ever without work?"),
}


def _check_faults(answer: Any) -> None:
    require_type(answer, list | tuple, "a list of four names")
    require(len(answer) == len(TRACES), "Give one name for each of A, B, C and D, in that order.")
    for name in answer:
        advice = f"Use the names in the table, or 'none': {', '.join(FAULTS)}."
        require(name in (*FAULTS, "none"), advice, f"{brief(name)} is not one of them.")
    for name, (letter, (fault, look)) in zip(answer, TRACES.items(), strict=True):
        require(name == fault, f"Look at {letter} again. {look}")


def pinning_saves(copies: Any, rate: float) -> float:
    slow = [(nbytes, seconds) for nbytes, seconds, pinned in copies if pinned is False]
    return float(sum(max(0, seconds - nbytes / rate) for nbytes, seconds in slow))


def _pinning(counted: tuple[Any, ...], saving: Any) -> Any:
    """A wrong answer, which adds up `saving(seconds, pinned_seconds)` for these kinds of copy."""
    return lambda copies, rate: sum(saving(s, n / rate) for n, s, pin in copies if pin in counted)


def fusing_saves(kernels: Any) -> float:
    saved = 0
    for i in range(1, len(kernels)):
        start, end = kernels[i]
        if end - start < 10:
            saved += min(start - kernels[i - 1][1], 50)
    return saved


def _fusing(saving: Any) -> Any:
    """A wrong answer, which adds up `saving(gap, length before it, length after it)`."""
    return lambda kernels: sum(
        saving(start - last_end, last_end - last_start, end - start)
        for (last_start, last_end), (start, end) in pairwise(kernels)
    )


def _check_first_cure(answer: Any) -> None:
    form = 'Give a fault and a number of ms, such as ("small_copies", 2.5).'
    require(isinstance(answer, list | tuple) and len(answer) == 2, form)
    fault, ms = answer
    require(fault in FAULTS and isinstance(ms, Real), form)
    advice = (
        "That is one of the two. But `cudaFree` spends part of its time waiting for kernels that "
        "must run anyway, so this cure cannot save more than the GPU's idle time."
    )
    require(fault != "allocation", advice)
    require(fault == "pageable", "That is not one of the two. Which rows take the most time?")
    require(not 15.85 <= ms <= 16.1, "Pinned copies take time too. Subtract bytes / rate.")
    require(not 19 <= ms <= 21, "That is how long the mended run would take. Give the saving.")
    require(not 1.1 <= ms <= 1.3, "That is the pinned copies' time. How much less is it than now?")
    advice = "The fault is right. For the ms, use the uploads' row and the rule of exercise 4."
    require(14 <= ms < 15.85, advice)


EXERCISES = [
    Exercise(
        answer=time_it,
        observe=_check_timing,
        cases=[(1, 2.0), (3, 0.9)],
        hints=(
            "Three things can spoil it: the slow first run, work that is still running when the "
            "clock starts, and work that is still running when it stops.",
            "Call `work()`, wait, read `machine.now`, call `work()`, wait, and read it again.",
        ),
        why="The first wait keeps the warm-up and all earlier work out, and the second keeps the "
        "run in. On a real machine, also repeat it and take the median.",
    ),
    Exercise(
        answer=idle_time,
        cases=[
            ([(0, 2), (5, 6)],),
            ([(1, 4), (3, 6), (8, 9)],),
            ([(0, 10), (2, 3), (5, 6), (12, 13)],),
            ([(20, 21.5), (3, 30), (41, 44), (1, 4), (35, 36)],),
            ([(4, 7)],),
        ],
        hints=(
            "Sort the spans by their start. As you go through them, remember until when the GPU "
            "is known to be busy.",
            "A span that starts after `busy_until` adds the difference. Then `busy_until` becomes "
            "the later of itself and that span's end.",
        ),
        why="A moment is idle only if no span covers it. A short span can lie inside a long one, "
        "so what counts is the latest end so far, and not the end of the span before.",
        mistakes={
            "Where spans overlap, it counts the same moments twice, or subtracts a negative gap.": (
                lambda spans: _length(spans) - sum(end - start for start, end in spans)
            ),
            "A long span can outlast the short ones after it. Keep the latest end so far.": (
                lambda spans: sum(max(0, new[0] - old[1]) for old, new in pairwise(sorted(spans)))
            ),
            "That is the time for which the GPU is busy.": lambda s: _length(s) - idle_time(s),
            "The run starts with its first span, and not at 0.": lambda s: idle_time([(0, 0), *s]),
            "The spans come in any order. Sort them first.": lambda spans: sum(
                max(0, spans[i][0] - max(end for _, end in spans[:i])) for i in range(1, len(spans))
            ),
        },
    ),
    Exercise(
        name="faults",
        answer=[fault for fault, _ in TRACES.values()],
        observe=_check_faults,
        hints=(
            "Start with the GPU's lane. Where it is empty, look straight up at the host.",
            "A long wait is no fault if the GPU is busy throughout. Waits cost time when the GPU "
            "then stands idle until the host has caught up.",
        ),
        why="In A the host and the GPU take turns. In B the GPU ends each kernel long before the "
        "next is launched. In C it waits for cudaMalloc and cudaFree. In D it never waits.",
    ),
    Exercise(
        answer=pinning_saves,
        cases=[
            ([(100, 5.0, False)], 50),
            ([(100, 5.0, False), (200, 4.5, True), (50, 7.0, False)], 50),
            ([(300, 19.0, None), (60, 8.0, False)], 20),
            ([(100, 1.5, False), (100, 6.0, False)], 50),
            ([(80, 3.0, True)], 40),
        ],
        hints=(
            "Pinned, a copy would take `nbytes / rate`. What it takes beyond that is its saving.",
            "`not pinned` is also true of None, so test `pinned is False`. Use `max(0, ...)`.",
        ),
        why="Only a copy that is known to be pageable can gain, and only down to the link's rate. "
        "Pinning also frees the host during the copy, which this sum leaves out.",
        mistakes={
            "Pinned copies take time too. Subtract `nbytes / rate`.": (
                _pinning((False,), lambda now, then: now)
            ),
            "That is the time that the copies would still take. Give the saving.": (
                _pinning((False,), lambda now, then: then)
            ),
            "None means that the trace does not say. Do not count it as pageable.": (
                _pinning((False, None), lambda now, then: max(0, now - then))
            ),
            "Count only the copies that are known to be pageable.": (
                _pinning((False, None, True), lambda now, then: max(0, now - then))
            ),
            "A copy that already beats the rate saves nothing, and not less than nothing.": (
                _pinning((False,), lambda now, then: now - then)
            ),
            "`not pinned` is also true of None. And no copy saves less than nothing.": (
                _pinning((False, None), lambda now, then: now - then)
            ),
        },
    ),
    Exercise(
        answer=fusing_saves,
        cases=[
            ([(0, 2), (8, 10), (17, 18)],),
            ([(0, 30), (42, 44), (48, 90)],),
            ([(5, 105), (111, 113), (120, 400), (403, 404)],),
            ([(0, 1), (901, 903), (910, 920), (925, 934)],),
            ([(3, 4)],),
        ],
        hints=(
            "The gap before a kernel runs from the end of the one before to its own start.",
            "Loop from the second kernel. If `end - start < 10`, add `min(gap, 50)`.",
        ),
        why="The gap before a short kernel is the host's time to launch it, and goes when that "
        "launch goes. A far longer gap is the program's own work, which fusing does not touch.",
        mistakes={
            "Count at most 50 µs of a gap. The rest is other work of the host's.": (
                _fusing(lambda gap, before, after: gap * (after < 10))
            ),
            "A long kernel is not fused, so the gap before it stays.": (
                _fusing(lambda gap, before, after: min(gap, 50))
            ),
            "That is the gap after each short kernel. Its own launch is the gap before it.": (
                _fusing(lambda gap, before, after: min(gap, 50) * (before < 10))
            ),
            "It is the kernel that must run for under 10 µs. The gap may be longer.": (
                _fusing(lambda gap, before, after: gap * (gap < 10))
            ),
            "A long gap still has one launch in it, so it counts as 50 µs.": (
                _fusing(lambda gap, before, after: gap * (after < 10 and gap <= 50))
            ),
            "A gap starts at the end of the kernel before, and not at its start.": (
                _fusing(lambda gap, before, after: min(gap + before, 50) * (after < 10))
            ),
            "A kernel of exactly 10 µs is not shorter than 10 µs.": (
                _fusing(lambda gap, before, after: min(gap, 50) * (after <= 10))
            ),
        },
    ),
    Exercise(
        name="first_cure",
        answer=("pageable", 14.8),
        observe=_check_first_cure,
        hints=(
            "Estimate both cures. One cannot save more than the time for which the GPU is idle.",
            "64 MiB are 67 million bytes. How long would they take at 55 GB/s, and how long now?",
        ),
        why="Pinning saves 16 − 1.2 = 14.8 ms, and a pool at most the 12.6 ms of idle time. "
        "Measured without the profiler, the run took 37.4 ms: 18.6 ms pinned, 23.8 ms with a pool, "
        "and 8.04 ms with both.",
    ),
]
