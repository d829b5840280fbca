"""Lesson 14: Build the library. This file has the exercises, and how each one is judged."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

import papergpu as pg
from papergpu.exercises import (
    Exercise,
    Wrong,
    brief,
    exhibit,
    explained,
    plain,
    require,
    require_type,
    within_time,
    without_races,
)

from ..arrays import gather, scatter
from ..lesson_01 import overlap
from ..ordering import all_in_streams, host_goes_on
from . import mistakes, rules, solutions
from .mistakes import ERRORS
from .trial import Trial, exchange, pieces_between, twiddle_factors

__all__ = ["EXERCISES", "exchange", "pieces_between", "twiddle_factors"]

TIMES_FASTER = 5  # Exercises 4 and 5 must beat the library's "one_by_one" by this factor.


def _in_turn(judge: Any, cases: list[tuple[pg.Layout, pg.Layout]], answer: Any) -> None:
    """Stop at the first fault: the large cases hold no data, so they judge only the time."""
    for layouts in cases:
        try:
            judge(answer, *layouts)
        except Wrong as wrong:
            if layouts is UNEVEN:
                wrong.diagnosis += " It is right for equal slabs, but these differ in size."
            raise


def _exchanged(answer: Any, source: pg.Layout, target: pg.Layout) -> None:
    trial = Trial("mi300x", source, target)
    trial.exhibit_beside('the library, "phased"', trial.library_exchange)
    _run(trial, answer)
    if trial.machine.data:
        got = _outputs(trial, trial.x)
        _same(got, trial.x, f"Some values end in the wrong place. {mistakes.CHECK_COPIES}")
    rules.crosses_once(trial)
    made, needed = len(trial.sends), len(trial.crossing)
    advice = "Send each piece as one copy. Every copy pays the link's latency."
    require(made <= needed, advice, f"It makes {made} copies between GPUs, where {needed} will do.")


def _listed(answer: Any, source: pg.Layout, target: pg.Layout) -> None:
    boxes = []

    def noted_overlap(old: pg.Brick, new: pg.Brick) -> Any:
        boxes.append(overlap(old, new))
        return boxes[-1]

    def copy_the_pieces(machine: pg.Machine, *layouts_and_buffers: Any) -> None:
        try:
            pieces = plain(answer(*layouts_and_buffers, noted_overlap))
        except (TypeError, AttributeError) as error:
            if boxes and boxes[-1] is None:
                advice = "`overlap` gives None for two bricks that share nothing. Skip those pairs."
            elif boxes and getattr(error, "obj", None) is boxes[-1]:
                advice = "`overlap` gives a plain pair of tuples: `lower, upper = box`."
            else:
                raise
            raise Wrong(advice, f"It raised {type(error).__name__}: {error}") from error
        require_type(pieces, list | tuple, "a list of pieces")
        for piece in pieces:
            six = isinstance(piece, list | tuple) and len(piece) == 6
            require(
                six and isinstance(piece[0], pg.Buffer) and isinstance(piece[2], pg.Buffer),
                "Each piece is a tuple `(dst, dst_pitch, src, src_pitch, width, height)`, in which "
                "`dst` and `src` are buffers. Leave out the pairs of bricks that share nothing.",
                f"Its list has {brief(piece)} in it.",
            )
            machine.memcpy2d(*piece)

    _exchanged(copy_the_pieces, source, target)


def _transformed(answer: Any, rows: pg.Layout, columns: pg.Layout) -> None:
    trial = Trial("mi300x", rows, columns)
    _judge_fft(trial, answer, rules.checked_exchange(trial), streams=False)


def _streamed(answer: Any, rows: pg.Layout, columns: pg.Layout) -> None:
    trial = Trial("h100", rows, columns)
    _judge_fft(trial, answer, list(trial.pieces), streams=True)


def _packed(answer: Any, rows: pg.Layout, columns: pg.Layout) -> None:
    trial = Trial("mi300x", rows, columns)
    spare = [  # with room for an answer that unpacks too
        gpu.malloc(src.size + dst.size, f"spare[{gpu.index}]")
        for gpu, src, dst in zip(trial.machine.devices, trial.inputs, trial.outputs, strict=True)
    ]
    errors = ERRORS | {"past the end": mistakes.OUTSIDE_SPARE}
    _judge_fft(trial, answer, list(trial.pieces), spare, streams=True, errors=errors)


def _judge_fft(trial: Trial, answer: Any, *more: Any, streams: bool, errors: Any = ERRORS) -> None:
    trial.exhibit_beside('the library, "pipelined"', partial(trial.library, "pipelined"))
    _run(trial, answer, *more, errors=errors)
    rules.plans_do_the_ffts(trial)
    if streams:
        all_in_streams(trial.work)
        host_goes_on(trial.timeline, trial.work)
    if trial.machine.data:
        wanted = np.fft.fft2(trial.x)
        got = _outputs(trial, wanted)
        rules.crosses_once(trial)
        _same(got, wanted, mistakes.why_not_the_spectrum(trial, got))
        return
    rules.skips_nothing(trial, exchanges=1)
    rules.no_race(trial, looks_right=False)
    slow, phased = (trial.library(name).seconds for name in ("one_by_one", "phased"))
    exhibit(
        f"With {trial}, yours takes {pg.format_time(trial.seconds)} (simulated).\n"
        f'"one_by_one" takes {pg.format_time(slow)}, or {slow / trial.seconds:.2f} times as long. '
        f'"phased" takes {pg.format_time(phased)}.'
    )
    if streams and trial.seconds > slow / TIMES_FASTER:
        advice = f"It is right and has no race, but is too slow. {rules.why_slow(trial)}"
        raise Wrong(advice, f"The budget is {pg.format_time(slow / TIMES_FASTER)}.")


def _four_steps(answer: Any, rows: pg.Layout, columns: pg.Layout) -> None:
    trial = Trial("h100", rows, columns, "spare")
    machine, line = trial.machine, pg.split((prod(rows.shape),), (len(rows.bricks),))
    twiddles = scatter(machine, columns, twiddle_factors(trial.x.shape), "twiddles")
    gathering = pg.plan_fft(machine, line, line).estimate()
    trial.exhibit_beside("the library, which gathers", lambda: gathering)
    _run(trial, answer, twiddles, rules.checked_exchange(trial), one_exchange=False)
    rules.plans_do_the_ffts(trial, other_kernels=1)
    advice = "Each step on a slab must wait for the one before. Give them one stream, or none."
    without_races(trial.timeline, advice)
    if machine.data:
        got = gather(machine, rows, trial.inputs)
        wanted = np.fft.fft(trial.x.ravel()).reshape(rows.shape[::-1]).T
        _same(got, wanted, mistakes.why_not_the_four_steps(trial, got))
        return
    rules.skips_nothing(trial, exchanges=2)
    ratio = gathering.seconds / trial.seconds
    exhibit(f"The plan that gathers takes {ratio:.2f} times as long as yours (simulated).")
    advice = "Two exchanges, two rounds of FFTs and one multiply are all that it needs."
    within_time(trial.seconds, gathering.seconds, advice)


def _run(
    trial: Trial, answer: Any, *more: Any, errors: Any = ERRORS, one_exchange: bool = True
) -> None:
    """Run an answer. A broken rule or a wrong copy explains more than the error that follows."""
    with explained(errors):
        try:
            trial.run(answer, *more)
        except Exception:
            rules.no_shortcuts(trial)
            if one_exchange:  # the pieces are those of one direction only
                mistakes.copies_match_pieces(trial)
            raise
    rules.no_shortcuts(trial)


def _outputs(trial: Trial, wanted: Any) -> Any:
    """What `outputs` holds, unless the answer's copies or a race fail it first."""
    got = gather(trial.machine, trial.target, trial.outputs)
    looks_right = np.allclose(got, wanted)
    if not looks_right:
        mistakes.copies_match_pieces(trial)
        mistakes.every_piece_arrives(trial)
    rules.no_race(trial, looks_right)
    advice = "Part of `outputs` is never written, or is read before it is."
    require(not np.isnan(got).any(), advice, "The output still holds NaN, as at the start.")
    return got


def _same(got: Any, wanted: Any, advice: str) -> None:
    wrong = np.argwhere(~np.isclose(got, wanted))
    if len(wrong):
        first = f"The first is at row {wrong[0][0]}, column {wrong[0][1]} of the whole array."
        raise Wrong(advice, f"{len(wrong)} of {got.size} values are wrong. {first}")


def _slabs(gpus: int, *shape: int) -> tuple[pg.Layout, pg.Layout]:
    return pg.split(shape, (gpus, 1)), pg.split(shape, (1, gpus))


def _ragged(*bricks: tuple[Any, ...]) -> pg.Layout:
    return pg.Layout((8, 9), [pg.Brick(*brick) for brick in bricks])


UNEVEN, SQUARE = _slabs(3, 10, 7), _slabs(4, 4096, 4096)
SMALL = [_slabs(3, 6, 15), UNEVEN, _slabs(2, 5, 9), _slabs(5, 103, 17)]
LAYOUTS = [
    (pg.split((6, 10), (2, 2)), pg.split((6, 10), (3, 1))),
    (pg.split((7, 11), (1, 3)), pg.split((7, 11), (2, 2))),
    (pg.split((9, 8), (2, 3), devices=[2, 0, 1, 1, 0, 2]), pg.split((9, 8), (2, 2), [3, 2, 1, 0])),
    (
        _ragged(((0, 0), (3, 9), 1, (12, 1)), ((3, 0), (8, 4)), ((3, 4), (8, 9), 2)),
        _ragged(((0, 0), (8, 2), 2), ((0, 2), (5, 9), 0, (8, 1)), ((5, 2), (8, 9), 1)),
    ),
    (pg.split((4096, 4096), (2, 2)), pg.split((4096, 4096), (4, 1))),
]

EXERCISES = [
    Exercise(
        answer=solutions.slab_exchange,
        observe=partial(_in_turn, _exchanged, [*SMALL, SQUARE]),
        hints=(
            "Use two loops, one over the old bricks and one over the new. The piece has the old "
            "brick's rows and the new brick's columns. Where did each number in the worked copy "
            "come from?",
            "For bricks `old` and `new`, the piece is `old.shape[0]` rows of `new.shape[1]` "
            "values. In the old buffer, `new.lower[1]` values come before it. In the new one, "
            "`old.lower[0]` whole rows do.",
        ),
        why="Each piece is one rectangle, with a pitch of its own on each side. Copied "
        "straight across, a GPU's three pieces take turns, where the library's go side by side. "
        "Exercise 5 shows why.",
    ),
    Exercise(
        answer=solutions.slab_fft,
        observe=partial(_in_turn, _transformed, [*SMALL, SQUARE]),
        hints=(
            "There are three stages, and the first and last are alike. Write a small function "
            "that transforms one axis of every slab of a layout.",
            "For each brick and its buffer, plan on `pg.split(brick.shape, (1, 1), "
            "devices=[brick.device])`. Use `axes=[1]` before the exchange and `axes=[0]` after.",
        ),
        why="Each GPU transforms the axis that it holds whole, and needs to know nothing of the "
        "others. If the FFTs form a staircase, that is the host, which waits for each `execute` "
        "that has no stream. Exercise 4 mends that.",
    ),
    Exercise(
        answer=solutions.list_pieces,
        observe=partial(_in_turn, _listed, LAYOUTS),
        hints=(
            "Keep exercise 1's two loops. The box from `overlap` gives the width and the height. "
            "Its lower corner is a place in the whole array, which each side must turn into a "
            "place in its own buffer.",
            "On either side, the pitch is `brick.strides[0] * 16`, and the offset is "
            "`(lower[0] - brick.lower[0]) * pitch + (lower[1] - brick.lower[1]) * 16`.",
        ),
        why="Slabs, blocks and ragged layouts are all one problem: intersect every old brick "
        "with every new one. This list is the heart of a plan. What is left is when to run each.",
    ),
    Exercise(
        answer=solutions.stream_fft,
        observe=partial(
            _in_turn, _streamed, [*SMALL, _slabs(7, 7168, 8960), _slabs(8, 8192, 8192)]
        ),
        hints=(
            "One stream for each GPU is enough. Put each copy in its sender's stream, where it "
            "follows the row FFT, and record an event after it. Submit all the copies, then let "
            "each receiver's stream wait for its events, then submit the column FFTs.",
            "For the speed, send in rounds: sort the pieces by "
            "`(piece.dst.device - piece.src.device) % len(machine.devices)`.",
        ),
        why="Streams order each GPU's own work, and events order the arrivals, so the host never "
        "stops. Rounds keep every port busy. So does a stream for each piece, if the GPU has "
        "enough copy engines. With no packing, this can even beat `phased` in our model.",
    ),
    Exercise(
        answer=solutions.packed_fft,
        observe=partial(_in_turn, _packed, [*SMALL, _slabs(6, 6144, 3072), SQUARE]),
        hints=(
            "Only the loop over the pieces changes. Pack with a `memcpy2d` into the sender's "
            "spare buffer, at a pitch of `width`. Keep count, for each GPU, of the bytes that you "
            "have used there.",
            "Pack in the sender's main stream. Make a new stream for the send, let it wait for an "
            "event recorded after the pack, and give it `machine.memcpy(dst, packed, "
            "width * height, stream=...)`. The receiver waits for an event recorded after that.",
        ),
        why="Flat copies in separate streams keep all the links busy at once, and each piece "
        "leaves as soon as it is packed. That is a pipelined schedule. To beat `phased`, do no "
        "unpacking, and leave the piece that stays on its GPU until last.",
    ),
    Exercise(
        answer=solutions.long_fft,
        observe=partial(_in_turn, _four_steps, [*SMALL, SQUARE]),
        hints=(
            "The columns come first, and they are cut, so begin with an exchange. The rows come "
            "last, so a second exchange must bring them back.",
            "Exchange into `spare`, transform axis 0 there, multiply each slab by its twiddles, "
            "call `exchange(machine, columns, spare, rows, inputs)`, and transform axis 1.",
        ),
        why="A long FFT is a 2-D one with a multiply in the middle, so the same exchange serves. "
        "No GPU ever holds more than its share. The library's result is in the usual order, which "
        "would cost you a third exchange and a transpose on each GPU.",
    ),
]
