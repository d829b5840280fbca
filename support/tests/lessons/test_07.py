"""What lesson 07 claims, and how it judges answers that a model wrote."""

import numpy as np
import pytest

import papergpu as pg
from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")


def test_right_on_one_gpu_and_wrong_on_four(opening):
    names = opening(7)
    assert np.allclose(names["outputs"][1], names["expected"])
    assert not np.allclose(names["outputs"][4], names["expected"])


def test_the_second_half_shows_what_it_says(opening):
    names = opening(7, count=None)
    steps = names["with_ops"].steps
    placed = {op: [step.id for step in steps if getattr(step, op)] for op in ("load", "store")}
    assert placed == lesson(7).placement.answer
    assert [volume.max() for volume in names["seen"].values()] == pytest.approx([1, 0.5, 0.25])
    assert not names["patient"].estimate().races
    (race,) = names["hasty"].estimate().races
    assert (race.first.kind, race.second.kind) == ("send", "unpack")
    assert not np.allclose(names["hasty"].run(names["noise"]).output, np.fft.fft2(names["noise"]))


def test_a_picture_of_parts_that_are_not_flat_cannot_look_right():
    with pytest.raises(IndexError):
        lesson(7).cut_data.picture(lambda w, layout: [w[b.slices] for b in layout.bricks])


def unravelled(offset, brick):
    return tuple(np.unravel_index(offset, brick.shape)[i] + brick.lower[i] for i in (0, 1))


def index(row, column):
    return lambda o, b: (row(o, b.strides[0]) + b.lower[0], column(o, b.strides[0]) + b.lower[1])


def a_test_with(function, wrap=lambda callback: callback, compare=np.allclose):
    def loads_once(run_with):
        x = np.arange(-32.0, 32.0).reshape(4, 4, 4)
        spectrum = run_with(wrap(lambda buffer, offset, data: function(buffer[offset])), x)
        return compare(spectrum, np.fft.fftn(function(x)))

    return loads_once


def divides_in_place(offset, brick):
    columns = offset % brick.strides[0] + brick.lower[1]
    offset //= brick.strides[0]
    return offset + brick.lower[0], columns


def clears_the_weights(weights, layout):
    parts = [weights[brick.slices].flatten() for brick in layout.bricks]
    weights[:] = 0
    return parts


def doubling_test(reference, verdict=True):
    """A test whose callback doubles, and which compares with `reference` times the spectrum."""

    def loads_once(run_with):
        x = np.arange(64.0).reshape(4, 4, 4)
        spectrum = run_with(lambda buffer, offset, data: 2 * buffer[offset], x)
        return np.allclose(spectrum, np.fft.fftn(reference * x)) == verdict

    return loads_once


WRONG = [
    ("global_index", unravelled, "leaves out the padding"),
    ("global_index", index(np.divide, np.mod), "whole number"),
    ("global_index", index(np.floor_divide, lambda o, stride: o), "rows are right"),
    ("global_index", lambda o, b: [(i // 4, i % 4) for i in o], "two arrays"),
    ("cut_data", lambda w, lay: [w[b.slices].ravel("F") for b in lay.bricks], "another order"),
    ("cut_data", lambda w, lay: w.ravel(), "one array for each brick"),
    ("cut_data", lambda w, lay: [w.ravel()[b.slices] for b in lay.bricks], "index it first"),
    ("placement", {"load": [6], "store": [6]}, "gathered array"),
    ("placement", {"load": [1, 3], "store": [11, 12]}, "cannot run code"),
    ("placement", {"load": [0], "store": [12]}, "two bricks"),
    ("placement", {"load": [0, 2, 7, 9], "store": [4, 5, 11, 12]}, "Step 7 does not read"),
    ("placement", {"load": [0, 2], "store": [7, 9]}, "Step 7 does not write"),
    ("placement", {"load": [0, 2], "store": [12, 13]}, "form"),
    ("loads_once", a_test_with(np.zeros_like), "twice differs from once"),
    ("loads_once", a_test_with(np.negative, wrap=pg.jit), "plain function"),
    ("loads_once", a_test_with(np.negative, compare=np.isclose), "`np.allclose` gives one"),
    (
        "loads_once",
        lambda run: run(lambda b, o: b[o], np.ones((4, 4, 4))),
        "callback takes",
    ),
    (
        "global_index",
        lambda o, b: (b.lower[0] + o // b.strides[0], b.lower[1] + o % b.shape[1]),
        "Both `//` and `%`",
    ),
    (
        "global_index",
        lambda o, b: (b.lower[0] + o // b.shape[1], b.lower[1] + o % b.strides[0]),
        "Both `//` and `%`",
    ),
    (
        "global_index",
        lambda o, b: np.add(divmod(o, b.shape[1]), np.vstack(b.lower)),
        "width leaves",
    ),
    ("global_index", lambda o, b: (o // b.strides[0] + b.lower[0], o % b.strides[0]), "first col"),
    ("global_index", lambda o, b: index(np.floor_divide, np.mod)(o, b)[::-1], "row first"),
    ("global_index", divides_in_place, "Leave the input"),
    ("cut_data", lambda w, lay: [w[b.slices[:2]].ravel() for b in lay.bricks], "every axis"),
    ("cut_data", clears_the_weights, "Leave the input"),
    ("cut_data", lambda w, lay: [w.ravel()] * len(lay.bricks), "all the weights"),
    ("cut_data", lambda w, lay: [w[b.slices] for b in lay.bricks], "Ravel each part"),
    ("cut_data", lambda w, lay: np.array_split(w.ravel(), len(lay.bricks)), "even row slabs"),
    ("loads_once", a_test_with(np.positive), "passes everything"),
    ("loads_once", doubling_test(1), "leaves the callback out"),
    ("loads_once", doubling_test(3), "even the good library"),
    ("loads_once", doubling_test(4), "only the bug passes"),
    ("loads_once", doubling_test(4, verdict=False), "never loads"),
    ("loads_once", doubling_test(2, verdict=False), "backwards"),
]
RIGHT = [
    ("global_index", lambda o, b: np.array(divmod(o, b.strides[0])) + np.array(b.lower)[:, None]),
    ("cut_data", lambda w, layout: (w[b.slices].flatten() for b in layout.bricks)),
    ("placement", {"load": range(0, 3, 2), "store": np.array([12, 11])}),
    ("loads_once", a_test_with(np.negative)),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(7), name).check(answer)
    assert (feedback.status, feedback.named) == ("wrong", True)
    assert words in feedback.message


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(7), name).check(answer)
    assert feedback.passed, feedback
