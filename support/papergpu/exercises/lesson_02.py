"""Lesson 02: Layouts and the silent fallback."""

from math import prod
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, exhibit, require, require_type, within_time

STRATEGIES = {"exchange", "gather_scatter"}


def _read_strategies(answer: Any) -> list[str]:
    """The four words, whatever their capitals, hyphens and spaces."""
    require_type(answer, list | tuple | np.ndarray, "a list of four strings")
    words = ["_".join(str(word).lower().replace("-", " ").split()) for word in answer]
    advice = 'Give four strings, each "exchange" or "gather_scatter".'
    require(len(words) == 4 and set(words) <= STRATEGIES, advice, f"It is {answer}.")
    return words


def _diagnose_strategies(got: list[str], wanted: list[str]) -> str:
    advice = [
        "Look at A again. In place is no obstacle to a single exchange.",
        "Look at B again. Equal layouts do not mean that nothing moves: axis 1 is never whole.",
        "Look at C again. An axis that is cut on both sides can be done in between.",
        "Look at D again. rocFFT never makes two exchanges in place.",
    ]
    wrong = [text for text, a, b in zip(advice, got, wanted, strict=True) if a != b]
    return wrong[0] if len(wrong) == 1 else f"{wrong[0]} At least one other is wrong too."


def spectrum_shapes(shape: tuple[int, ...], parts: int) -> list[tuple[int, ...]]:
    n0, n1, n2 = shape
    layout = pg.split((n0, n1, n2 // 2 + 1), (1, 1, parts))
    return [brick.shape for brick in layout.bricks]


def _diagnose_shapes(got: Any, wanted: Any, shape: tuple[int, ...], parts: int) -> str:
    if isinstance(got[0], pg.Brick):
        return "Those are the bricks. List the `.shape` of each."
    if any(tuple(slab[:2]) != shape[:2] for slab in got):
        return "Axes 0 and 1 keep their lengths. Only the last axis is halved, and only it is cut."
    length = sum(slab[2] for slab in got)
    if length == shape[2]:
        return "Those bricks tile the input. The spectrum is shorter along its last axis."
    if length == shape[2] // 2 + 1:
        return "Cut as `pg.split` does: evenly, with the larger slabs first."
    return ""


def _slab_shapes(shape: tuple[int, ...], parts: int) -> list[tuple[int, ...]]:
    return [brick.shape for brick in pg.split(shape, (1, 1, parts)).bricks]


def _check_grid(grid: Any) -> None:
    is_grid = np.shape(grid) == (3,) and all(parts in range(1, 130) for parts in grid)
    require(is_grid, "Give a grid of three small whole numbers, as in (1, 2, 2).", f"It is {grid}.")
    grid = tuple(map(int, grid))
    advice = "There are four GPUs, so the grid's three numbers must multiply to 4."
    require(prod(grid) == 4, advice, f"They multiply to {prod(grid)}.")
    source, target = pg.split((256, 256, 256), (2, 2, 1)), pg.split((256, 256, 129), grid)
    plan = pg.plan_fft(pg.Machine("mi300x", devices=4), source, target, real=True)
    timeline = plan.estimate()

    def picture() -> str:
        title = f"Your plan: {plan.strategy}, {pg.format_time(timeline.seconds)}"
        draw.timeline(timeline, title)
        return f"{title} in simulated time."

    exhibit(picture=picture)
    axis = min(target.cut_axes)  # the source is cut on axes 0 and 1
    advice = f"Axis {axis} is cut on both sides, so the plan still gathers."
    if grid == (2, 2, 1):
        advice = "With the input's own grid, two axes are never whole."
    # A label for each way to cut, so that (1, 4, 1) is not taken for the given (1, 2, 2).
    within_time(timeline.seconds, 400e-6, f"cut on {target.cut_axes}", "The plan", advice)


def padded_strides(shape: tuple[int, ...]) -> tuple[int, int, int]:
    row = 2 * (shape[2] // 2 + 1)
    return (shape[1] * row, row, 1)


def _diagnose_strides(got: Any, wanted: tuple[int, ...], shape: tuple[int, ...]) -> str:
    if tuple(got[1:]) == wanted[1:]:
        return "The rows are right. A step along axis 0 skips `shape[1]` of those padded rows."
    if tuple(got[::-1]) == wanted:
        return "Those are in reverse. As in NumPy, the last axis has the stride of 1."
    if got[2] == 8:
        return "Those are bytes, as in NumPy. FFT libraries count strides in elements."
    if got[2] != 1 or got[0] != shape[1] * got[1]:
        return ""
    row = got[1]
    slips = {
        shape[2]: "There is no padding, so the spectrum's rows would not fit.",
        shape[2] + 2: "Adding 2 is right only for even rows.",
        wanted[1] // 2: "That counts complex values. These strides count reals, two for each.",
    }
    return slips.get(row) or (
        f"A row of {row} reals is too {'short' if row < wanted[1] else 'long'}. First count the "
        "spectrum's complex values, and then double that whole number."
    )


def pad_to_friendly(signal: Any) -> Any:
    zeros = 0
    while True:
        rest = len(signal) + zeros
        for prime in (2, 3, 5, 7):
            while rest % prime == 0:
                rest //= prime
        if rest == 1:
            return np.pad(signal, (0, zeros))
        zeros += 1


def _diagnose_padding(got: Any, wanted: Any, signal: Any) -> str:
    if np.ndim(got) == 0:
        return "" if got is None else "Return the padded signal, not its length."
    length = len(got)
    if length < len(signal):
        return "That cuts values off. Go up to the next friendly length, not down."
    if got[0] == 0 and np.any(got):
        return "There are zeros in front. `np.pad(signal, (0, zeros))` adds them only after it."
    if length == len(signal) + len(wanted):
        return "`np.pad` takes how many zeros to add, not the length to reach."
    if len(pad_to_friendly(got)) > length:
        return f"{length} has a prime factor above 7. Divide out 2, 3, 5 and 7: is 1 left?"
    if length == len(wanted):
        return "The length is right. Keep the signal at the front, and put only zeros after it."
    if len(signal) == len(wanted):
        return "A length that is friendly already needs no padding."
    return (
        f"{length} is friendly, but so is {len(wanted)}. Try every length in turn, and divide by "
        "each prime as often as it goes."
    )


def _pads_with_only(*primes: int) -> Any:
    """A wrong pad_to_friendly, which accepts no prime factors but these."""

    def answer(signal: Any) -> Any:
        lengths = range(len(signal), 2 * len(signal))
        length = next(n for n in lengths if pow(prod(primes), n, n) == 0)  # n divides a power
        return np.pad(signal, (0, length - len(signal)))

    return answer


def _draw_padding(answer: Any) -> str:
    wave = np.cos(2 * np.pi * 40 * np.arange(253) / 253)
    padded = np.asarray(answer(wave.copy()))
    panels = draw.row(2, "The spectrum of one pure wave, before and after your padding", height=2.5)
    for ax, values in zip(panels, (wave, padded), strict=True):
        ax.bar(range(30, 52), np.abs(np.fft.fft(values))[30:52], color="black")
        ax.set(title=f"{len(values)} values", xlabel="repeats", ylabel="strength", ylim=(0, 135))
    return f"A wave of 253 values has one bar. Beside it, its spectrum at length {len(padded)}."


EXERCISES = [
    Exercise(
        name="strategies",
        answer=["exchange", "gather_scatter", "exchange", "gather_scatter"],
        observe=_read_strategies,
        diagnose=_diagnose_strategies,
        hints=(
            "An axis is cut where its number in the grid is above 1. Which are cut on both sides?",
            "If none is, one exchange is enough. Otherwise rocFFT also needs an axis for before "
            "and one for after, and the transform must not be in place.",
        ),
        why="A cuts no axis on both sides. B cuts axis 1 on both, and has none for after. C and D "
        "have axis 2 for before, axis 1 for in between and axis 0 for after, but D is in place.",
    ),
    Exercise(
        answer=spectrum_shapes,
        cases=[((4, 6, 8), 2), ((3, 5, 9), 2), ((8, 8, 16), 4), ((2, 2, 7), 3), ((2, 3, 10), 4)],
        diagnose=_diagnose_shapes,
        hints=(
            "Find the shape of the whole spectrum first, and cut it afterwards.",
            "With `n0, n1, n2 = shape`, it is `(n0, n1, n2 // 2 + 1)`. Split that on the grid "
            "`(1, 1, parts)`.",
        ),
        why="The bricks tile the spectrum, not the input. With 129 values along an axis, four GPUs "
        "cannot have equal shares.",
        mistakes={
            "One value is missing: the last axis keeps n // 2 + 1.": (
                lambda shape, parts: _slab_shapes((*shape[:2], shape[2] // 2), parts)
            ),
            "The values left over were dropped. The slabs need not be equal.": (
                lambda shape, parts: [min(spectrum_shapes(shape, parts))] * parts
            ),
            "You cut first and halved each brick. Halve the whole axis, then cut.": (
                lambda shape, parts: [(a, b, c // 2 + 1) for a, b, c in _slab_shapes(shape, parts)]
            ),
        },
    ),
    Exercise(
        name="target_grid",
        answer=(1, 1, 4),
        given=(1, 2, 2),
        observe=_check_grid,
        hints=(
            "A real transform gets one exchange or none, so no axis may be cut on both sides.",
            "The input is cut on axes 0 and 1. The halved axis may be cut on the output.",
        ),
        why="Axis 2 is halved while it is whole on the input. One exchange then makes axes 0 and 1 "
        "whole together. The halved axis has to be whole only on the real side.",
    ),
    Exercise(
        answer=padded_strides,
        cases=[((3, 4, 6),), ((2, 5, 7),), ((80, 160, 160),)],
        diagnose=_diagnose_strides,
        hints=(
            "A row must have room for `shape[2] // 2 + 1` complex values. How many reals is that?",
            "A padded row is `2 * (shape[2] // 2 + 1)` reals. A step along axis 1 skips one such "
            "row, and a step along axis 0 skips `shape[1]` of them.",
        ),
        why="An even row gains two reals of padding and an odd row one. In rocFFT's own tests, "
        "rows of 160 lie 162 apart for this reason.",
    ),
    Exercise(
        answer=pad_to_friendly,
        cases=[(np.arange(1.0, n + 1),) for n in (11, 13, 8, 17, 37, 253, 1021, 4097)],
        keeps_input=True,
        diagnose=_diagnose_padding,
        picture=_draw_padding,
        hints=(
            "Count up from `len(signal)`. To test a length, divide it by 2 for as long as that "
            "leaves no remainder, then by 3, 5 and 7. What is left if it was friendly?",
            "Inside `for prime in (2, 3, 5, 7):` put `while rest % prime == 0: rest //= prime`. "
            "If `rest` ends as 1, return `np.pad(signal, (0, zeros))`.",
        ),
        why="Friendly lengths lie close together: 4097 needs only 19 zeros, where the next power "
        "of two would need 4095. But look at the picture: the spectrum is not the same.",
        mistakes={
            "A power of two can nearly double the data. 3, 5 and 7 are fine.": _pads_with_only(2),
            "7 is a friendly factor too.": _pads_with_only(2, 3, 5),
        },
    ),
]
