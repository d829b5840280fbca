"""What lesson 06 claims, and how it judges answers that a model wrote."""

import math

import numpy as np
import pytest

import papergpu as pg
from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")

NOT_PRINTED = {"136 µs", "4 µs", "370 µs"}  # each is tested below


def test_a_window_doubles_the_time(opening):
    names = opening(6)
    assert names["separate"] / names["fft_alone"] == pytest.approx(2, rel=0.01)


def test_the_times_that_only_the_prose_gives():
    plain = {r["callback"]: r["seconds"] * 1e6 for r in pg.measurements("h100/plain-kernel.csv")}
    assert round(plain["function_pointer"] - plain["none"]) == 136
    assert round(plain["inlined"] - plain["none"]) == 4
    extra = pg.measurements("h100/callback-kernels.csv", kernel="separate_callback_storer")
    assert [row["seconds"] for row in extra] == pytest.approx([370e-6] * 9, rel=0.01)


def test_a_pointer_on_the_load_is_slower_than_a_separate_kernel():
    rows = pg.measurements("h100/callback-sides.csv", callback="function_pointer", side="load")
    assert min(row["callback_seconds"] / row["separate_kernel_seconds"] for row in rows) > 1.3


def test_a_pointers_extra_time_on_the_load_vanishes_in_place():
    rows = pg.measurements(
        "h100/callback-placement.csv", callback="function_pointer", side="load", in_place=1
    )
    assert 1 < max(row["callback_seconds"] / row["separate_kernel_seconds"] for row in rows) < 1.1


def test_the_advice_holds_on_lengths_that_no_fit_saw():
    wins = {}
    for row in pg.measurements("h100/callback-test.csv"):
        won = row["callback_seconds"] < row["separate_kernel_seconds"]
        assert row["callback"] == "jit" or not won
        wins.setdefault((row["callback"], row["side"], row["length"]), []).append(won)
    always = [side for (_, side, _), timings in wins.items() if all(timings)]
    assert (always.count("store"), always.count("load")) == (13, 6)


def test_the_predicted_kernel_counts_are_the_profilers():
    counts = [
        len(pg.measurements("h100/callback-kernels.csv", side="store", length=n, callback=kind))
        for n in (1024, 262_144)
        for kind in ("function_pointer", "jit")
    ]
    assert counts == lesson(6).kernel_counts.answer


def windows_in_place(buffer, offset, data):
    buffer[offset] *= data[offset % len(data)]


def storing(values):
    def keep_low(buffer, offset, value, data):
        buffer[offset] = values(offset, value, *data)

    return keep_low


def clears_everything_first(buffer, offset, value, data):
    kept = offset % data[0] < data[1]
    buffer[:] = 0
    buffer[offset[kept]] = value[kept]


def only_changes_value(buffer, offset, value, data):
    value[offset % data[0] >= data[1]] = 0


def runs(count):
    return lambda c, baseline, jit: count(c, baseline, jit) if baseline > jit else math.inf


def tiles_the_window(buffer, offset, data):
    return buffer[offset] * np.tile(data, len(buffer) // len(data))[offset]


def masks_the_whole_buffer(buffer, offset, value, data):
    kept = np.arange(len(buffer)) % data[0] < data[1]
    buffer[offset] = value * kept[offset]


def clears_the_window(buffer, offset, data):
    values = buffer[offset] * data[offset % len(data)]
    data[:] = 0
    return values


def skips_the_rest(buffer, offset, value, data):
    kept = offset % data[0] < data[1]
    buffer[offset[kept]] = value[kept]


def keeps_the_junk(buffer, offset, value, data):
    buffer[offset] = np.where(offset % data[0] < data[1], buffer[offset], 0)


def pops_the_arguments(request):
    del request["scale"], request["data"]
    return tuple(request.values())


WRONG = [
    ("window_rows", lambda b, o, d: (b.reshape(-1, len(d)) * d).ravel(), "every offset, in order"),
    ("window_rows", lambda b, o, d: b[o] * np.resize(d, len(o)), "every offset, in order"),
    ("window_rows", lambda b, o, d: b * d[o % len(d)], "one element at a time"),
    ("window_rows", lambda b, o, d: b[o] * d, "values must match it"),
    ("window_rows", windows_in_place, "only reads"),
    ("keep_low", lambda b, o, v, d: np.where(o % d[0] < d[1], v, 0), "returns nothing"),
    ("keep_low", storing(lambda o, v, n, k: (v.reshape(-1, n) * (o[:n] < k)).ravel()), "in order"),
    ("keep_low", storing(lambda o, v, n, k: v.real * (o % n < k)), "as it is"),
    ("window_rows", lambda b, o, d: b[o] + d[o % len(d)], "buffer[0] * data[0]"),
    ("keep_low", storing(lambda o, v, n, k: v * (o % n == 0)), "column 1, so it should keep"),
    ("keep_low", clears_everything_first, "Store only to"),
    ("keep_low", only_changes_value, "Nothing was stored"),
    ("cache_key", lambda r: (r["code"],), "length is compiled in"),
    ("cache_key", lambda r: (len(r["code"]), r["length"]), "all of it"),
    ("cache_key", lambda r: tuple(r.values()), "scale is an argument"),
    ("cache_key", lambda r: (r["code"], r["length"], r["data"]), "data is an argument"),
    ("cache_key", lambda r: object(), "equal keys"),
    ("break_even", runs(lambda c, b, j: c / (b - j)), "Round up"),
    ("break_even", runs(lambda c, b, j: math.ceil(c / (j - b))), "does save"),
    ("break_even", runs(lambda c, b, j: math.ceil(c / b)), "still behind"),
    ("kernel_counts", [2, 1, 3, 3], "Look again at D"),
    ("kernel_counts", [2, 1], "four counts"),
    ("window_rows", lambda b, o, d: b[o] * d[o], "past the end of the window"),
    ("window_rows", tiles_the_window, "as long as the buffer"),
    ("window_rows", lambda b, o, d: b[o] * np.resize(d, o.max() + 1)[o], "as long as the buffer"),
    ("window_rows", clears_the_window, "changed the window"),
    ("keep_low", masks_the_whole_buffer, "as long as the buffer"),
    ("keep_low", skips_the_rest, "never written"),
    ("keep_low", keeps_the_junk, "is in `value`"),
    ("cache_key", pops_the_arguments, "changed `request`"),
    ("break_even", lambda c, b, j: math.ceil(c / (b - j)), "saves nothing"),
    ("break_even", lambda c, b, j: math.ceil(c / (b - j)) if b >= j else math.inf, "Equal times"),
    ("break_even", runs(lambda c, b, j: c // (b - j)), "round up"),
    ("break_even", runs(lambda c, b, j: math.ceil(c / j)), "not by what it takes"),
    ("break_even", runs(lambda c, b, j: c // (b - j) + 1), "A tie counts"),
]
RIGHT = [
    ("window_rows", lambda b, o, d: b[o] * np.resize(d, 2 * len(d))[o % len(d)]),
    ("keep_low", storing(lambda o, v, n, k: v * (o % n < k))),
    ("cache_key", lambda r: (hash(r["code"]), r["length"])),
    ("break_even", runs(lambda c, b, j: np.ceil(c / (b - j)))),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(6), name).check(answer)
    assert (feedback.status, feedback.named) == ("wrong", True)
    assert words in feedback.message


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(6), name).check(answer)
    assert feedback.passed, feedback
