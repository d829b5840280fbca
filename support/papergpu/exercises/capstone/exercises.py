"""Lesson 11's list of exercises, and the checks of its two whole pipelines."""

from functools import partial
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, Wrong, exhibit

from . import pieces, pipelines, scanner, sonar
from .scorecard import Scorecard
from .suspects import DIAGNOSIS

# What to say of each failing line, when the timeline shows no particular cause.
WHERE_TO_LOOK = {
    "picture": "Does each buffer get its own slab, and each brick its own weights, once?",
    "upload": "The four uploads must run side by side, with one copy for each slab.",
    "transforms": "The transforms take too long. Look in the timeline for gaps, or for extra work.",
    "extra kernels": "Is there a `launch` left? The plans' callbacks can do that work.",
    "download": "The four downloads must run side by side. `machine.download` waits for each in "
    "turn, and `memcpy` does not.",
    "memory": "A GPU has room for its part of `raw`, `waves` and `clean`, and one work area.",
}


def _figure(height: float) -> Any:
    import matplotlib.pyplot as plt  # here, as judging an answer needs none

    return plt.figure(figsize=(8, height), layout="constrained")


def _draw_scan(card: Scorecard) -> str:
    """A pipeline's output beside NumPy's, above the timeline of what follows its upload."""
    figure = _figure(4.7)
    above, below = figure.subfigures(2, height_ratios=[2, 3], squeeze=False)[:, 0]
    scanner.draw_slices(card.output, *above.subplots(1, 2))
    start = min(event.start for event in card.timeline.events if event.lane == "compute")
    title = "Your pipeline, from its first kernel on"
    draw.timeline(card.timeline, title, since=start, ax=below.subplots())
    return "A slice of your pipeline's output beside NumPy's smooth ball, and then its timeline."


def _denoised(answer: Any) -> None:
    card = scanner.score(answer)
    exhibit(str(card), partial(_draw_scan, card))
    if card.failed:  # the label is the whole card, so any progress differs from the given code
        advice = _why_it_fails(card)
        used = [piece for piece in pieces.EXERCISES if piece is not pieces.GATHERS]
        if waiting := [f"`{piece.name}`" for piece in used if piece.status != "passed"]:
            advice += f" These have yet to pass their own checks: {', '.join(waiting)}."
        raise Wrong(str(card), str(card), advice)


def _why_it_fails(card: Scorecard) -> str:
    """Explain the first failing line, naming only a cause that the timeline shows."""
    line, events = card.failed[0], card.timeline.events
    work = scanner.stages(card.timeline)[line]
    during = events[events.index(work[0]) : events.index(work[-1])] if work else []
    allocates = any(event.kind in ("malloc", "free") for event in during)
    gpus_with_ffts = {event.device for event in events if event.kind == "transform"}
    if line in ("transforms", "memory") and len(gpus_with_ffts) == 1:
        return "One GPU runs every FFT, so the plans still gather. Cut the spectrum another way."
    if line == "transforms" and allocates:
        return "It allocates between the transforms, as a plan with no work areas does."
    if slow_copy := pieces.row_by_row(work):
        return slow_copy
    if line == "upload" and allocates:
        return (
            "The four uploads must run side by side, but the host stops for every `malloc` and "
            "`free`. A flat copy needs no extra buffer."
        )
    return WHERE_TO_LOOK[line]


def _draw_pings(card: Scorecard) -> str:
    """The sonar's whole timeline, above that of its last upload and what follows."""
    figure = _figure(4.2)
    above, below = figure.subplots(2, height_ratios=[3, 2])
    start = max(event.start for event in card.timeline.events if event.direction == "h2d")
    draw.timeline(card.timeline, "The whole job", ax=above)
    draw.timeline(card.timeline, "From the last upload on", since=start, ax=below)
    total = pg.format_time(card.timeline.seconds)
    return f"The timeline of the whole job, {total} in all, and a close view of its last ping."


def _echoes_found(answer: Any) -> None:
    card = sonar.score(answer)
    report = f"{card}\n\n{card.summary()}"
    exhibit(report, partial(_draw_pings, card))
    if card.failed:
        raise Wrong(str(card), report, _what_next(card))


def _what_next(card: Scorecard) -> str:
    """Name a mistake that the learner added. For an inherited fault, say only where to look."""
    if "echoes" in card.failed:
        return _why_not_the_echoes(card)
    advice = []
    if "whole job" in card.failed:
        advice.append("The stages add up to far less than the whole job. What fills the rest?")
    if "GPU work" in card.failed:
        sizes = {event.nbytes for event in card.timeline.events if event.kind == "transform"}
        as_given = sizes == {sonar.CHANNELS * (sonar.SAMPLES + sonar.CHIRP - 1) * 8}
        advice.append(
            "Each FFT takes longer than its upload, though one pass over memory is far quicker."
            if as_given
            else "The GPU's work is still slow. Has the new length a prime factor above 7?"
        )
    return " ".join(advice) or "It moves or holds far more than the job needs."


def _why_not_the_echoes(card: Scorecard) -> str:
    output, (recordings, chirps, wanted) = card.output, sonar.job()
    if not output.any():
        return "The echoes are all zeros. In a store, the wave is `value`: `buffer` lacks it yet."
    right = np.abs(output - wanted) <= sonar.WORST_ERROR
    if right[..., : -sonar.CHIRP].all():
        return (
            "Only the last samples are wrong. The FFTs are too short, so the end of a recording "
            "wraps round to its start."
        )
    for ping in np.flatnonzero(right.all(axis=(1, 2))):
        if np.allclose(output, sonar.matched(recordings, chirps[[ping]]), atol=sonar.WORST_ERROR):
            return (
                f"Every ping is matched with `chirps[{ping}]`, but each has its own chirp. Give "
                "each its own pattern: for a callback, in that ping's `store_data`."
            )
    if right.all(axis=(1, 2)).any():
        return "Some pings are right and others wrong. Does each get the pattern of its own chirp?"
    factor = np.vdot(wanted, output) / np.vdot(wanted, wanted)
    if np.allclose(output / factor, wanted, atol=sonar.WORST_ERROR):
        return (
            f"Every value is {abs(factor):.4g} times what it should be. The pattern is divided "
            "by the FFTs' length, once."
        )
    if np.allclose(output / output[0, 0, 0], recordings / recordings[0, 0, 0], atol=1e-2):
        return "The recordings come back unmatched: nothing multiplies by the pattern."
    return (
        "The echoes are wrong throughout. The pattern must be made at the FFTs' own length, and "
        "multiply each row of the spectrum once."
    )


EXERCISES = [
    DIAGNOSIS,
    *pieces.EXERCISES,
    Exercise(
        answer=pipelines.denoise,
        given=pipelines.inherited,
        observe=_denoised,
        hints=(
            "`denoise` uses the latest version of each piece. Did you run each cell after "
            "editing it?",
            "Make each piece's own check pass first. `denoise` itself needs no change.",
        ),
        why="The picture is right, and every stage is within its budget.",
    ),
    Exercise(
        answer=sonar.find_echoes,
        given=sonar.inherited,
        observe=_echoes_found,
        hints=(
            "What does the host do once for every ping, and why does the cache not help (lesson "
            "06)? And one pass over 2.3 MiB takes an H100 under 6 µs. How many passes does each "
            "FFT take, and what makes an FFT take so many (lesson 02)?",
            "Each pattern is built into its callback, so each is a new compile: plan once, and "
            "give the pattern as `store_data=[pattern]`. And 4649 is prime: take a friendly "
            "length that is no shorter.",
        ),
        why="The pipeline compiled a callback for every ping, and its length, 4649, is prime. "
        "Any friendly length from 4649 up gives the same echoes, as a recording has ends. Passing "
        "the pattern as data leaves one compile. A plain kernel needs none, so for only four "
        "pings it is hundreds of times quicker still: the scanner's repair would be a fault here.",
    ),
]
