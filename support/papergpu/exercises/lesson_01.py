"""Lesson 01: Splitting an FFT."""

import re
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, explained, plain, require


def cut_sizes(rows: int, parts: int) -> list[int]:
    each, extra = divmod(rows, parts)
    return [each + 1 if part < extra else each for part in range(parts)]


def _diagnose_sizes(got: Any, wanted: list[int], rows: int, parts: int) -> str:
    if len(got) != parts:
        return f"Give one size for each of the {parts} GPUs."
    if any(size % 1 for size in got):
        return "A GPU gets whole rows. `//` divides and rounds down, and `%` gives what is left."
    if sum(got) > rows:
        return f"That hands out {sum(got)} rows of {rows}. Only `rows % parts` GPUs get an extra."
    if sum(got) < rows:
        return "The sizes do not add up: rows left over were dropped."
    if sorted(got) == sorted(wanted):
        return "The extra rows should go to the first parts."
    if got[-1] > wanted[0]:
        return (
            "The last part takes all the extra rows. That is a valid cut (rocFFT's tests use it), "
            "but its GPU finishes late. Spread them."
        )
    if got[0] > wanted[0]:
        return "The first part takes all the extra rows. Spread them, one each."
    return "Rounding up starves the last part." if got[-1] < wanted[-1] else ""


def exchange(slabs: list[Any]) -> list[Any]:
    pieces = [np.array_split(slab, len(slabs), axis=1) for slab in slabs]
    return [np.concatenate([cut[j] for cut in pieces], axis=0) for j in range(len(slabs))]


def _slabs(rows: int, columns: int, parts: int) -> list[Any]:
    return np.array_split(np.random.default_rng(rows).integers(0, 99, (rows, columns)), parts)


class _Tracked(np.ndarray):
    """An array that notes the size of every array that NumPy's functions make from it."""

    sizes: list[int] = []  # one list for them all, which each check empties

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        return _track(result) if isinstance(result, np.ndarray) else result

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _track(values: Any) -> Any:
    owner = array = np.asarray(values)
    while isinstance(owner.base, np.ndarray):  # a view keeps all of its parent in memory
        owner = owner.base
    _Tracked.sizes.append(owner.size)
    return array.view(_Tracked)


def _is_one_slab(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


def _check_no_gathering(answer: Any, slabs: list[Any]) -> Any:
    """Return answer(slabs), unless some array held all the values on the way."""
    _Tracked.sizes.clear()
    result = plain(answer([_track(slab.copy()) for slab in slabs]))
    require(not _is_one_slab(result), "Return a list with a slab for each GPU. Do not join them.")
    if not isinstance(result, list | tuple):
        return result
    in_pieces = any(isinstance(slab, list | tuple) and np.ndim(slab[0]) == 2 for slab in result)
    require(not in_pieces, "Each GPU must join the pieces that it receives into one slab.")
    result = [np.asarray(_track(slab)) for slab in result]
    total = sum(slab.size for slab in slabs)
    advice = (
        "That gathers the whole array in one place, so one GPU would need room for all of it. "
        "Work on one slab, or one piece, at a time."
    )
    require(max(_Tracked.sizes) < total, advice, f"One array held all {total} values.")
    return result


def _diagnose_exchange(got: Any, wanted: list[Any], slabs: list[Any]) -> str:
    if len(got) != len(slabs):
        return f"There are {len(slabs)} GPUs here. Make one piece for each: `len(slabs)`."
    if any(len(slab) != len(wanted[0]) for slab in got):
        return "A column slab has all the rows, so it needs one piece from every GPU."
    if sum(slab.shape[1] for slab in got) < slabs[0].shape[1]:
        return "The columns left over were dropped. `np.array_split` shares them out."
    if [slab.shape for slab in got] != [slab.shape for slab in wanted]:
        return "Cut the columns as `np.array_split` does: evenly, with the wider slabs first."
    return ""


def _pieces(slabs: list[Any], axis: int = 1) -> list[list[Any]]:
    """For wrong answers: item [i][j] is the piece that GPU i has cut for GPU j."""
    return [np.array_split(slab, len(slabs), axis) for slab in slabs]


def slab_fft2(slabs: list[Any], exchange: Any) -> list[Any]:
    rows_done = [np.fft.fft(slab, axis=1) for slab in slabs]
    return [np.fft.fft(slab, axis=0) for slab in exchange(rows_done)]


def _check_slab_fft2(answer: Any, slabs: list[Any]) -> Any:
    exchanged = []

    def checked_exchange(rows_done: Any) -> list[Any]:
        advice = "Call `exchange` once, with the list of all the slabs."
        require(not _is_one_slab(rows_done), advice, "It gave `exchange` a single array.")
        exchanged.append(True)
        return exchange([_track(slab) for slab in rows_done])

    advice = "The second argument of `fft` is a length. Name the axis: `np.fft.fft(slab, axis=0)`."
    with explained({re.compile("number of FFT data points"): advice}):
        result = _check_no_gathering(lambda tracked: answer(tracked, checked_exchange), slabs)
    advice = "No GPU holds whole columns until you call `exchange`. Transform, exchange, transform."
    require(exchanged, advice, "It never called `exchange`.")
    return result


def _diagnose_fft2(got: Any, wanted: list[Any], slabs: list[Any]) -> str:
    if [slab.shape for slab in got] == [slab.shape for slab in slabs]:
        return "Those are still row slabs. `exchange` changes nothing: go on with what it returns."
    return ""


# Wrong answers to slab_fft2, as the axes that they transform before the exchange and after it.
WRONG_AXES: dict[str, tuple[list[int], list[int]]] = {
    "Axis 0 was transformed while still cut: the mistake that opened this lesson.": ([0, 1], []),
    "Axis 1 was transformed twice. `fft` uses the last axis unless you name one.": ([1], [1]),
    "The axes are the wrong way round. Row slabs hold axis 1 whole.": ([0], [1]),
    "The columns were never transformed.": ([1], []),
    "The rows were never transformed. Do that before the exchange cuts them.": ([], [0]),
    "After the exchange, axis 1 is cut. Transform it before, while it is whole.": ([], [0, 1]),
    "After the exchange, transform axis 0 alone. `fft2` does axis 1 a second time.": ([1], [0, 1]),
    "`fft2` also transforms the axis that is cut. Use `fft`, one axis at a time.": ([0, 1], [0]),
    "`fft2` transforms both axes, but one is always cut. Use `fft`.": ([0, 1], [0, 1]),
}


def _transforms(before: list[int], after: list[int]) -> Any:
    def answer(slabs: list[Any], exchange: Any) -> list[Any]:
        columns = exchange([np.fft.fftn(slab, axes=before) if before else slab for slab in slabs])
        return [np.fft.fftn(slab, axes=after) if after else slab for slab in columns]

    return answer


def _draw_spectrum(answer: Any) -> str:
    y, x = np.mgrid[:64, :64]
    picture = (np.hypot(y - 28, x - 36) < 14) + 0.3 * np.cos(2 * np.pi * (5 * y + 9 * x) / 64)
    result = list(answer(np.array_split(picture, 4), lambda slabs: exchange(list(slabs))))
    joined = np.concatenate(result, axis=int(len(result[0]) == len(picture)))
    left, right = draw.row(2)
    draw.spectrum(joined, "Your slabs, joined", ax=left)
    draw.spectrum(np.fft.fft2(picture), "np.fft.fft2", ax=right)
    return "Your spectrum of a disc with stripes, beside NumPy's."


def dropped_rows(rows: int, ranges: list[tuple[int, int]]) -> list[int]:
    return [row for row in range(rows) if not any(lower <= row < upper for lower, upper in ranges)]


def _diagnose_rows(got: Any, wanted: list[int], rows: int, ranges: Any) -> str:
    if isinstance(got, set) or sorted(got) == wanted:
        return "Return a list, with the rows in rising order."
    if len(set(got)) < len(got):
        return "A row is listed twice. Decide once for each row, after looking at every range."
    if sorted([*got, *wanted]) == list(range(rows)):
        return "Those are the rows that are held."
    if held := sorted(set(got) & set(range(rows)) - set(wanted)):
        holder = next(pair for pair in ranges if pair[0] <= held[0] < pair[1])
        return (
            f"Row {held[0]} is held by {holder}. A row is dropped only if no range at all holds "
            "it, and ranges may be out of order, or lie inside one another."
        )
    if missed := sorted(set(wanted) - set(got)):
        return f"No range holds row {missed[0]}. A gap can come before, between or after them."
    return ""


def overlap(a: Any, b: Any) -> Any:
    lower = tuple(map(max, a.lower, b.lower))
    upper = tuple(map(min, a.upper, b.upper))
    if all(start < end for start, end in zip(lower, upper, strict=True)):
        return lower, upper
    return None


def _diagnose_box(got: Any, wanted: Any, a: pg.Brick, b: pg.Brick) -> str:
    if wanted is None:
        if np.less_equal(*got).all():
            return "Bricks that only touch share no element, so they must give None."
        return "These share nothing, so give None. One empty axis is enough: compare axis by axis."
    if np.array_equal(got, [np.minimum(a.lower, b.lower), np.maximum(a.upper, b.upper)]):
        return "That is the box around both bricks, not the box inside both."
    if np.array_equal(got, [max(a.lower, b.lower), min(a.upper, b.upper)]):
        return "`max` of two tuples picks one whole tuple. Go axis by axis."
    if np.array_equal(got, np.transpose(wanted)):
        return "Those are ranges, one for each axis. Give two corners: `(lower, upper)`."
    if len(got) == 2 and len(got[0]) < len(a.lower):
        return f"These bricks have {len(a.lower)} axes. Go through all that there are."
    return ""


EXERCISES = [
    Exercise(
        answer=cut_sizes,
        cases=[(10, 4), (7, 3), (8, 4), (11, 4), (5, 5), (9, 1)],
        diagnose=_diagnose_sizes,
        hints=(
            "Give every part `rows // parts` rows. How many are left over?",
            "`rows % parts` rows are left. Give one each to that many parts, from the front.",
        ),
        why="No part has more than one row above another, so no GPU keeps the rest waiting long. "
        "`np.array_split`, `pg.split` and hipFFT all cut this way.",
    ),
    Exercise(
        answer=exchange,
        observe=_check_no_gathering,
        cases=[(_slabs(2, 4, 2),), (_slabs(6, 6, 3),), (_slabs(10, 7, 4),)],
        diagnose=_diagnose_exchange,
        hints=(
            "First let each GPU cut its slab into one piece per GPU: "
            "`np.array_split(slab, len(slabs), axis=1)`.",
            "GPU j then takes piece j from every GPU, and stacks them with "
            "`np.concatenate(..., axis=0)`.",
        ),
        why="Piece j of slab i goes from GPU i to GPU j. Every GPU sends to every other, which is "
        "why this is also called an all-to-all.",
        mistakes={
            "Each GPU still has its own rows. Piece j of every slab must go to GPU j.": list,
            "Your slabs are transposed. The data changes GPU, but rows stay rows.": (
                lambda slabs: [slab.T for slab in exchange(slabs)]
            ),
            "Each GPU stacked its own pieces. GPU j needs piece j of every slab.": (
                lambda slabs: map(np.vstack, _pieces(slabs))
            ),
            "Transposing a slab moves nothing to another GPU. Cut it, and trade the pieces.": (
                lambda slabs: [slab.T for slab in slabs]
            ),
            "Each GPU kept its own piece but received none of the others.": (
                lambda slabs: [own[i] for i, own in enumerate(_pieces(slabs))]
            ),
            "The pieces are joined side by side. They are different rows, so join on axis 0.": (
                lambda slabs: map(np.hstack, zip(*_pieces(slabs), strict=True))
            ),
            "Cut each slab along axis 1. `array_split` cuts axis 0 unless you say.": (
                lambda slabs: map(np.vstack, zip(*_pieces(slabs, axis=0), strict=True))
            ),
        },
    ),
    Exercise(
        answer=slab_fft2,
        observe=_check_slab_fft2,
        cases=[(_slabs(4, 6, 2),), (_slabs(10, 7, 4),)],
        diagnose=_diagnose_fft2,
        picture=_draw_spectrum,
        hints=(
            "A GPU can transform only an axis that it holds whole. Which is that, before and "
            "after?",
            "`np.fft.fft(slab, axis=1)` on each slab, then `exchange`, then `axis=0` on each.",
        ),
        why="Each axis is transformed once, while it is whole. The result stays cut into columns.",
        mistakes={diagnosis: _transforms(*axes) for diagnosis, axes in WRONG_AXES.items()},
    ),
    Exercise(
        answer=dropped_rows,
        cases=[
            (6, [(0, 2), (2, 4)]),
            (7, [(0, 2), (3, 7)]),
            (4, [(2, 4), (0, 2)]),
            (9, [(5, 8), (1, 3), (2, 4)]),
            (8, [(0, 6), (1, 3)]),
        ],
        diagnose=_diagnose_rows,
        hints=(
            "Ask of each row in `range(rows)` whether any range holds it.",
            "A range holds a row if `lower <= row < upper`.",
        ),
        why="Checking every row finds gaps anywhere. Adding up the sizes would not: an overlap in "
        "one place can hide a gap in another.",
        mistakes={
            "You count `upper` as held. As in a slice, it is the first row that is not.": (
                lambda rows, ranges: dropped_rows(rows, [(a, b + 1) for a, b in ranges])
            ),
            "A range holds its `lower` row too, as a slice does: `lower <= row < upper`.": (
                lambda rows, ranges: dropped_rows(rows, [(a + 1, b) for a, b in ranges])
            ),
            "The last row is never listed. `range(rows)` already stops at `rows - 1`.": (
                lambda rows, ranges: dropped_rows(rows - 1, ranges)
            ),
        },
    ),
    Exercise(
        answer=overlap,
        cases=[
            (pg.Brick((0, 0), (3, 8)), pg.Brick((0, 2), (10, 4))),
            (pg.Brick((0, 0), (2, 2)), pg.Brick((1, 5), (3, 6))),
            (pg.Brick((0, 0), (3, 8)), pg.Brick((3, 0), (6, 8))),
            (pg.Brick((4, 0, 1), (9, 5, 6)), pg.Brick((2, 3, 0), (7, 8, 4))),
        ],
        diagnose=_diagnose_box,
        hints=(
            "Do one axis at a time. Where do two ranges on a line overlap?",
            "Take the larger `lower` and the smaller `upper`. If that is empty on any axis, "
            "return None.",
        ),
        why="This is all that a planner needs for an exchange: for every old brick and every new "
        "one, the box that they share is one piece.",
    ),
]
