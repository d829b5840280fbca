"""What lesson 01 claims, and how it judges answers. A model wrote and labelled the answers."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy import array_split as split
from numpy import concatenate as join
from numpy.fft import fft, fft2

from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")


def test_pieces_transformed_apart_give_the_wrong_spectrum(opening):
    names = opening(1)
    assert names["relative_error"] > 0.5


def test_sending_one_by_one_takes_nearly_nine_times_as_long(opening):
    timeline = opening(0)["fft_timeline"]
    queued = timeline("mi300x", 4, schedule="one_by_one")
    assert sum(event.kind == "send" for event in queued.events) == 12
    assert 8.5 < queued.seconds / timeline("mi300x", 4).seconds < 9


def columns_of(slabs):
    return split(np.arange(slabs[0].shape[1]), len(slabs))


def filled(slabs, columns=slice(None)):
    """These columns of every slab, joined with no function of NumPy's."""
    pieces = [slab[:, columns] for slab in slabs]
    result, row = np.empty((sum(map(len, pieces)), pieces[0].shape[1]), pieces[0].dtype), 0
    for piece in pieces:
        result[row : row + len(piece)] = piece
        row += len(piece)
    return result


def equal_widths(slabs):
    width = slabs[0].shape[1] // len(slabs)
    return [filled(slabs, slice(j * width, (j + 1) * width)) for j in range(len(slabs))]


def refills_its_list(slabs, exchange):
    for i in range(len(slabs)):
        slabs[i] = fft(slabs[i])
    return [fft(slab, axis=0) for slab in exchange(slabs)]


def sweep(sort=True, reach=max, tail=True):
    def dropped_rows(rows, ranges):
        if sort:
            ranges.sort()
        found, at = [], 0
        for lower, upper in ranges:
            found += range(at, lower)
            at = reach(at, upper)
        return found + list(range(at, rows)) * tail

    return dropped_rows


def removes_each_row(rows, ranges):
    left = list(range(rows))
    for lower, upper in ranges:
        for row in range(lower, upper):
            left.remove(row)
    return left


def compares_whole_tuples(a, b):
    lower, upper = tuple(map(max, a.lower, b.lower)), tuple(map(min, a.upper, b.upper))
    return (lower, upper) if lower < upper else None


def two_axes_only(a, b):
    box = lesson(1).overlap.answer(a, b)
    return box and (box[0][:2], box[1][:2])


def corners(a, b, low=max, high=min):
    return tuple(map(low, a.lower, b.lower)), tuple(map(high, a.upper, b.upper))


def ranges_by_axis(a, b):
    box = lesson(1).overlap.answer(a, b)
    return box and tuple(zip(*box, strict=True))


def lets_bricks_touch(a, b):
    return corners(a, b) if np.less_equal(*corners(a, b)).all() else None


WRONG = [
    ("cut_sizes", lambda n, p: [n // p + (i <= n % p) for i in range(p)], "11 rows of 10"),
    ("cut_sizes", lambda n, p: [n // p] * p, "were dropped"),
    ("cut_sizes", lambda n, p: [n / p] * p, "whole rows"),
    ("exchange", lambda s: split(join(s), len(s), axis=1), "gathers"),
    ("exchange", lambda s: [np.vstack(s)[:, c].copy() for c in columns_of(s)], "gathers"),
    ("exchange", lambda s: split(filled(s), len(s), axis=1), "gathers"),
    ("exchange", lambda s: split(np.array([r for x in s for r in x]), len(s), axis=1), "gathers"),
    ("exchange", lambda s: [join(split(x, len(s), axis=1)) for x in s], "its own pieces"),
    ("exchange", lambda s: [[x[:, c] for x in s] for c in columns_of(s)], "must join"),
    ("exchange", lambda s: [join([split(x, 2, 1)[j] for x in s]) for j in (0, 1)], "3 GPUs"),
    (
        "exchange",
        lambda s: [*map(join, zip(*(np.split(x, len(s), 1) for x in s), strict=True))],
        "needs equal",
    ),
    ("exchange", equal_widths, "left over"),
    ("slab_fft2", lambda s, swap: swap(split(fft2(join(s)), len(s))), "gathers"),
    ("slab_fft2", lambda s, swap: swap(split(fft2(filled(s)), len(s))), "gathers"),
    ("slab_fft2", lambda s, swap: split(fft2(np.hstack(swap(s))), len(s), axis=1), "gathers"),
    ("slab_fft2", lambda s, swap: np.hstack(refills_its_list(s, swap)), "Do not join"),
    ("slab_fft2", lambda s, swap: [fft(swap(fft(x)), axis=0) for x in s], "once, with the list"),
    ("slab_fft2", lambda s, swap: [fft2(x) for x in s], "until you call"),
    ("slab_fft2", lambda s, swap: [fft2(x) for x in swap(s)], "axis 1 is cut"),
    ("slab_fft2", lambda s, swap: swap(s) and [fft2(x) for x in s], "what it returns"),
    ("dropped_rows", sweep(reach=lambda at, upper: upper), "held by (0, 6)"),
    ("dropped_rows", sweep(sort=False), "held by (0, 2)"),
    ("dropped_rows", sweep(tail=False), "No range holds row 4"),
    ("dropped_rows", removes_each_row, "removed already"),
    ("slab_fft2", lambda s, swap: map(fft2, swap([fft2(x) for x in s])), "one is always cut"),
    ("slab_fft2", lambda s, swap: [fft(x, 0) for x in swap([fft(x, 1) for x in s])], "a length"),
    ("overlap", lambda a, b: (max(a.lower, b.lower), min(a.upper, b.upper)), "one whole tuple"),
    ("overlap", two_axes_only, "3 axes"),
    ("overlap", compares_whole_tuples, "axis by axis"),
    (
        "dropped_rows",
        lambda n, rs: [r for r in range(n) if not any(a < r < b for a, b in rs)],
        "`lower` row too",
    ),
    (
        "dropped_rows",
        lambda n, rs: [r for r in range(n - 1) if not any(a <= r < b for a, b in rs)],
        "last row",
    ),
    ("cut_sizes", lambda n, p: [n // p] * (p - 1) + [n // p + n % p], "last part takes all"),
    ("cut_sizes", lambda n, p: [n // p + n % p] + [n // p] * (p - 1), "first part takes all"),
    ("cut_sizes", lambda n, p: np.diff([*range(0, n, -(-n // p)), n]), "starves the last"),
    ("cut_sizes", lambda n, p: np.bincount(np.arange(n) % p)[::-1], "to the first parts"),
    ("dropped_rows", lambda n, rs: range(max(b for _, b in rs), n), "before, between or after"),
    ("dropped_rows", lambda n, rs: [r for a, b in rs for r in range(a, b)], "rows that are held"),
    ("overlap", lambda a, b: corners(a, b, min, max), "around both"),
    ("overlap", corners, "One empty axis"),
    ("overlap", ranges_by_axis, "two corners"),
    ("overlap", lets_bricks_touch, "only touch"),
]
RIGHT = [
    ("cut_sizes", lambda n, p: np.bincount(np.arange(n) % p)),
    ("exchange", lambda s: (filled(s, columns) for columns in columns_of(s))),
    ("slab_fft2", lambda s, swap: [fft(x, axis=0) for x in swap(map(fft, s))]),
    ("slab_fft2", refills_its_list),
    ("dropped_rows", sweep()),
    ("dropped_rows", lambda n, rs: range(4, 6) if n == 6 else sweep()(n, rs)),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(1), name).check(answer)
    assert feedback.status == "wrong" and words in feedback.message, feedback


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(1), name).check(answer)
    assert feedback.passed, feedback


def test_an_answer_made_of_iterators_is_drawn_too():
    assert lesson(1).slab_fft2.picture(lambda s, swap: (fft(x, axis=0) for x in swap(map(fft, s))))
    plt.close("all")
