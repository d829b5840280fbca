"""What lesson 02 claims, and how it judges answers. A model wrote and labelled the answers."""

import numpy as np
import pytest

import papergpu as pg
from papergpu.exercises import lesson

E, G = "exchange", "gather_scatter"


def test_the_fallback_is_six_times_slower_unless_small_or_one_by_one(opening):
    cube = opening(2)["plan_cube"]

    def ratio(n, schedule="phased"):
        return (
            cube(n, (4, 1, 1), (4, 1, 1), schedule=schedule).estimate().seconds
            / cube(n, (4, 1, 1), (1, 4, 1), schedule=schedule).estimate().seconds
        )

    assert round(ratio(256)) == 6
    assert ratio(32) < 1
    assert round(ratio(256, "one_by_one"), 1) == 1.3


def test_the_predicted_strategies_are_the_planners(machine):
    grids = [
        ((4, 1, 1), (1, 1, 4), True),
        ((1, 4, 1), (1, 4, 1), False),
        ((2, 2, 1), (1, 4, 1), False),
        ((2, 2, 1), (1, 2, 2), True),
    ]
    plans = [
        pg.plan_fft(machine, pg.split((64,) * 3, a), pg.split((64,) * 3, b), in_place=p)
        for a, b, p in grids
    ]
    assert [plan.strategy for plan in plans] == lesson(2).strategies.answer


def test_length_4097_takes_twelve_times_as_long_as_4725():
    runs = pg.measurements("h100/fft-lengths.csv", dtype="complex64", real=0)
    measured = {str(run["shape"]): run["seconds"] for run in runs}
    simulated = {}
    for length in (4097, 4725):
        rows = pg.split((2**25 // length, length), (1, 1))
        plan = pg.plan_fft(pg.Machine("h100", 1), rows, rows, axes=[1], precision="single")
        simulated[length] = plan.estimate().seconds
    assert round(measured["4097"] / measured["4725"]) == 12
    assert round(simulated[4097] / simulated[4725]) == 12


def padded(signal):
    return lesson(2).pad_to_friendly.answer(signal)


def test_a_real_transform_gathers_pencils_and_a_cut_last_axis(machine):
    for grids in [((2, 2, 1), (1, 2, 2)), ((1, 1, 4), (4, 1, 1))]:
        layouts = map(pg.split, [(64, 64, 64), (64, 64, 33)], grids)
        assert pg.plan_fft(machine, *layouts, real=True).strategy == G


def test_a_prime_factor_above_127_gathers(machine):
    for length, strategy in [(127, E), (131, G)]:
        layouts = [pg.split((8, length), grid) for grid in [(4, 1), (1, 4)]]
        assert pg.plan_fft(machine, *layouts).strategy == strategy


def test_the_padding_is_to_the_next_product_of_small_primes():
    friendly = {2**a * 3**b * 5**c * 7**d for a, b, c, d in np.ndindex(13, 8, 6, 5)}
    for n in (*range(1, 130), 253, 4097):
        assert len(padded(np.ones(n))) == min(m for m in friendly if m >= n)
    assert len(padded(np.ones(4097))) == 4097 + 19


def shapes(shape, grid):
    return [brick.shape for brick in pg.split(shape, grid).bricks]


def row(shape):
    return 2 * (shape[2] // 2 + 1)


def divides_once(signal):
    length = len(signal)
    while True:  # for ever, beyond 2 * 3 * 5 * 7
        rest = length
        for prime in (2, 3, 5, 7):
            if rest % prime == 0:
                rest //= prime
        if rest == 1:
            return np.pad(signal, (0, length - len(signal)))
        length += 1


def test_an_endless_search_is_stopped_and_named(impatient):
    assert "as often as it goes" in lesson(2).pad_to_friendly.check(divides_once).message


def resizes_in_place(signal):
    signal.resize(len(padded(signal)), refcheck=False)
    return signal


WRONG = [
    ("strategies", [G, G, E, G], "at A again"),
    ("strategies", [E, E, E, G], "at B again"),
    ("strategies", [E, G, G, E], "at C again"),
    ("strategies", [E, G, E, E], "at D again"),
    ("strategies", [E, G, E], "four strings"),
    ("spectrum_shapes", lambda s, p: shapes((*s[:2], s[2] // 2 + 1), (p, 1, 1)), "only it is cut"),
    ("spectrum_shapes", lambda s, p: pg.split(s, (1, 1, p)).bricks, "the bricks"),
    ("padded_strides", lambda s: (s[0] * row(s), row(s), 1), "step along axis 0"),
    ("padded_strides", lambda s: (1, row(s), s[1] * row(s)), "in reverse"),
    ("padded_strides", lambda s: (s[1] * (s[2] + 1), 2 * s[2] // 2 + 1, 1), "7 reals is too short"),
    ("target_grid", (1, 1, 8), "multiply to 4"),
    ("target_grid", (1, 4), "three small whole numbers"),
    ("target_grid", (1, 4, 1), "Axis 1 is cut on both sides"),
    ("target_grid", (2, 1, 2), "Axis 0 is cut on both sides"),
    ("pad_to_friendly", lambda x: len(padded(x)), "not its length"),
    ("pad_to_friendly", lambda x: np.pad(x, (0, len(x) % 2)), "prime factor above 7"),
    ("pad_to_friendly", lambda x: np.resize(x, len(padded(x))), "only zeros after it"),
    ("pad_to_friendly", lambda x: x[:8], "cuts values off"),
    ("pad_to_friendly", lambda x: np.pad(x, len(padded(x)) - len(x)), "zeros in front"),
    ("pad_to_friendly", lambda x: np.pad(x, (0, len(padded(x)))), "not the length to reach"),
    ("pad_to_friendly", lambda x: np.pad(x, (0, len(x) - len(padded(x)))), "negative number"),
    ("strategies", [E, E, E, E], "axis 1 is never whole. At least one other"),
    ("strategies", [G, G, G, G], "at A again"),
    ("spectrum_shapes", lambda s, p: shapes(s, (1, 1, p)), "tile the input"),
    ("padded_strides", lambda s: (s[1] * s[2], s[2], 1), "no padding"),
    ("padded_strides", lambda s: np.zeros((*s[:2], row(s))).strides, "are bytes"),
    ("padded_strides", lambda s: (s[1] * row(s) // 2, row(s) // 2, 1), "counts complex values"),
    ("padded_strides", lambda s: (s[1] * (s[2] + 2), s[2] + 2, 1), "only for even rows"),
    ("target_grid", (4, 1, 1), "Axis 0 is cut on both sides"),
    ("target_grid", (2, 2, 1), "own grid"),
    ("pad_to_friendly", lambda x: padded(np.append(x, 0)), "friendly already"),
    ("pad_to_friendly", resizes_in_place, "Leave the input"),
]
RIGHT = [
    ("strategies", ["Exchange", "gather-scatter", E, "gather scatter"]),
    ("padded_strides", lambda s: np.array(np.zeros((*s[:2], row(s))).strides) / 8),
    ("target_grid", (1, 1, 8 / 2)),
    ("target_grid", np.array([1, 1, 4])),
    ("pad_to_friendly", lambda x: np.fft.ifft(np.fft.fft(x, len(padded(x)))).real),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(2), name).check(answer)
    assert feedback.status == "wrong" and words in feedback.message, feedback


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(2), name).check(answer)
    assert feedback.passed, feedback
