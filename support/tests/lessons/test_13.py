"""What lesson 13 claims, and how it judges answers. A model wrote and labelled the answers."""

import json
import math

import numpy as np
import pytest

import papergpu as pg
from papergpu.exercises import lesson, lesson_13

from .conftest import NOTEBOOKS

pytestmark = pytest.mark.usefixtures("unwatched")

NOT_PRINTED = {
    *("940 µs", "3.2 ms", "99 µs"),  # sums by hand, which are tested below
    *("48 ms", "16 ms", "24 ms"),  # exercise 1's job
}


@pytest.fixture
def names(opening):
    """The lesson's names as far as `stage_seconds`, and its `by_hand`."""
    [path], names = NOTEBOOKS.glob("13-*.ipynb"), opening(13, count=5)
    [cell] = (cell for cell in json.loads(path.read_bytes())["cells"] if cell["id"] == "by-hand")
    exec("".join(cell["source"]), names)
    return names


def test_chunks_take_under_half_the_time_but_only_if_pinned(names):
    for job in (lambda *setting: names["simulate_job"](*setting)[0], names["measure_job"]):
        assert job(8, 4) < job(1, 1) / 2 < job(8, 1)
        assert job(256, 4) > 3 * job(1, 1)
        assert job(8, 4, False) > 0.95 * job(1, 1, False) > 2 * job(1, 1)


def test_the_sums_in_the_prose(names):
    stages = [round(stage * 1e6) for stage in names["stage_seconds"](16 * pg.MiB, 24)]
    assert sum(stages) == 940 and round((940 + 7 * max(stages)) / 1000, 1) == 3.2


def test_the_time_by_hand_is_near_the_simulators(names):
    for chunks in (1, 4, 8, 16, 32, 64):
        by_hand = names["by_hand"](128 * pg.MiB, 24, chunks)
        assert by_hand == pytest.approx(names["simulate_job"](chunks, 4)[0], rel=0.05)


def test_with_256_chunks_the_host_is_always_busy_and_no_engine_is(names):
    seconds, bars = names["simulate_job"](256, 4)
    busy = {bar.work: 0 for bar in bars}
    for bar in bars:
        busy[bar.work] += bar.seconds / seconds
    assert round(bars[0].seconds * 1e6) == 99
    assert busy.pop("call") > 0.99 and max(busy.values()) < 0.7


def test_the_kernel_that_plays_an_fft_takes_as_long_as_one(names):
    rows = pg.split((2048, 1024), (1, 1))
    plan = pg.plan_fft(pg.Machine("h100"), rows, rows, [1], precision="single", in_place=True)
    [fft] = plan.estimate().events
    assert fft.seconds == pytest.approx(names["stage_seconds"](16 * pg.MiB, 1)[1])


def test_a_notebook_with_the_retired_exercise_is_sent_to_the_new_one():
    assert "best_chunks" in repr(lesson(13).choose_chunks.check(lambda *_: 8))


def program(size, *lines):
    """An answer to exercise 2 or 3, as a learner would type it."""
    names, header = {"np": np}, f"def answer(machine, x, y, {size}, transform):"
    exec("\n    ".join([header, "gpu = machine.devices[0]", *lines]), names)
    return names["answer"]


STEPS = {
    "up": "machine.upload(b, x[i:j], stream=s)",
    "fft": "transform(b, len(x[i:j]), s)",
    "down": "machine.memcpy(y[i:j], b, y[i:j].nbytes, stream=s)",
    "then": "",
}


def loop(size, setup, edges, s, b, end="machine.synchronize()", **steps):
    """A loop over chunks x[i:j], in stream s and buffer b, with any of STEPS replaced."""
    return program(
        size,
        f"streams = [gpu.stream() for _ in range(4)]; {setup}; edges = list({edges})",
        "for n, (i, j) in enumerate(zip(edges, edges[1:])):",
        f"    s, b = {s}, {b}",
        *(f"    {line}" for line in (STEPS | steps).values()),
        end,
    )


def piped(s="streams[n % 4]", b="whole.at(i * 8192)", edges=None, **steps):
    edges = edges or "k * len(x) // chunks for k in range(chunks + 1)"
    return loop("chunks", "whole = gpu.malloc(x.nbytes)", edges, s, b, **steps)


def reused(s="streams[n % 2]", b="pair[n % 2]", edges=None, size="rows * 8192", **steps):
    edges = edges or "range(0, len(x) + rows, rows)"
    return loop("rows", f"pair = [gpu.malloc({size}) for _ in 'ab']", edges, s, b, **steps)


HANDED_ON = {
    "s": "streams[0]",
    "fft": "s = streams[1]; s.wait_event(streams[0].record()); " + STEPS["fft"],
    "down": "s = streams[2]; s.wait_event(streams[1].record()); " + STEPS["down"],
}
EITHER = [
    ({"s": "None"}, "a `stream=`"),
    ({"fft": "transform(b, len(x[i:j]))"}, "a `stream=`"),
    ({"s": "streams[0]"}, "one stream"),
    ({"s": "gpu.null_stream"}, "one stream"),
    ({"s": "[gpu.null_stream, streams[0]][n % 2]"}, "null stream takes turns"),
    ({"then": "s.synchronize()"}, "The host waits"),
    ({"then": "gpu.free(gpu.malloc(0))"}, "`free`"),
    ({"end": ""}, "End with"),
    ({"end": "streams[0].synchronize()"}, "End with"),
    ({"down": "y[i:j] = machine.download(b, x.dtype, y[i:j].shape, stream=s)"}, "A new array"),
    ({"down": "machine.memcpy(y[i:j], b, y[i:j].size, stream=s)"}, "counts bytes"),
    ({"down": "machine.memcpy(y, b, y[i:j].nbytes, stream=s)"}, "its own slice"),
    ({"down": "machine.memcpy(b, y[i:j], y[i:j].nbytes, stream=s)"}, "destination first"),
    ({"down": "machine.memcpy(x[i:j], b, y[i:j].nbytes, stream=s)"}, "overwrites `x`"),
    ({"up": "machine.upload(b, x[i:j], pinned=False, stream=s)"}, "pinned"),
    ({"up": "machine.upload(b, x[i:j].copy(), stream=s)"}, "`x` itself"),
    ({"fft": "y[i:j] = np.fft.fft(x[i:j])"}, "on the GPU"),
    ({"fft": "transform(b, x[i:j].nbytes, s)"}, "how many rows"),
    ({"fft": "transform(b, x[i:j], s)"}, "how many rows"),
    ({"fft": STEPS["down"], "down": STEPS["fft"]}, "in that order"),
    ({"s": "streams[0]", "fft": "transform(b, len(x[i:j]), streams[1])"}, "three steps"),
]


def fewest(nbytes, ffts, room):
    return math.ceil(3 * nbytes / room)


def best(nbytes, ffts, room):
    return lesson_13.best_chunks(nbytes, ffts, room)


WRONG = {
    "pipeline": [
        *((piped(**change), words) for change, words in EITHER),
        (piped(b="whole"), "a place of its own"),
        (piped(b="whole.at(i * 1024)"), "`at` counts bytes"),
        (piped(b="whole.at(n * x[i:j].nbytes)"), "differ in length"),
        (piped(fft="transform(whole, j - i, s)"), "was uploaded to"),
        (piped(down="machine.memcpy(y[i:j], whole, y[i:j].nbytes, stream=s)"), "was uploaded to"),
        (piped(fft="transform(b, len(x), s)"), "this chunk's number of rows"),
        (piped(s="streams[n % 2]"), "only two of the three"),
        (piped(edges="range(0, len(x) + 1, len(x) // chunks)"), "left out"),
        (piped(edges="[*range(0, len(x), len(x) // chunks), len(x)]"), "exactly `chunks`"),
        (piped(edges="[*range(0, len(x), -(-len(x) // chunks)), len(x)]"), "exactly `chunks`"),
        (piped(edges="k * -(-len(x) // chunks) for k in range(chunks + 1)"), "no rows"),
        (piped(edges="[0, len(x)]"), "exactly `chunks`"),
        (piped(fft="transform(b, len(x) // chunks, s)"), "left out"),
        (piped(then="streams[(n + 1) % 4].wait_event(s.record())"), "more than it needs"),
    ],
    "two_buffers": [
        *((reused(**change), words) for change, words in EITHER),
        (reused(size="x.nbytes"), "just two buffers"),
        (reused(b="gpu.malloc(rows * 8192)"), "just two buffers"),
        (reused(size="rows * 1024"), "in bytes"),
        (reused(b="pair[n % 2].at(i * 8192)"), "start of that buffer"),
        (reused(edges="range(0, len(x) + rows, rows + 1)"), "more rows than it holds"),
        (reused(down="machine.memcpy(y[i:j], b, b.size, stream=s)"), "its own slice"),
        (reused(b="pair[0]"), "earlier chunk"),
        (reused(s="gpu.stream()"), "that chunk's download"),
        (reused(s="streams[n % 3]"), "that chunk's download"),
        (reused(**HANDED_ON), "that chunk's download"),
        (reused(**HANDED_ON, then="streams[0].wait_event(s.record())"), "more than it needs"),
        (reused(edges="range(0, len(x) + 1, rows)"), "left out"),
        (reused(fft="transform(b, rows, s)"), "its own length"),
    ],
    "best_chunks": [
        (lambda *_: 1, "Too few"),
        (lambda *_: 40, "Too many"),
        (lambda *_: 8, "Too few"),
        (lambda *_: 16, "Too many"),
        (fewest, "Too few"),
        (lambda *case: max(fewest(*case), 16), "Too many"),
        (lambda nbytes, ffts, room: best(nbytes, ffts, 3 * nbytes), "must fit"),
        (lambda nbytes, ffts, room: best(nbytes, ffts, 3 * room), "must fit"),
        (lambda nbytes, ffts, room: best(nbytes, ffts, 1.02 * room), "Round their number up"),
        (lambda nbytes, ffts, room: best(nbytes, 24, room), "Too few"),
        (lambda nbytes, ffts, room: best(nbytes, 1, room), "Too many"),
        (lambda nbytes, ffts, room: nbytes // best(nbytes, ffts, room), "from 1 to 256"),
        (lambda nbytes, ffts, room: 3 * nbytes // room, "from 1 to 256"),
        (lambda *case: best(*case) - 1, "a position"),
        (lambda *case: best(*case) - fewest(*case) + 1, "a position"),
        (lambda *case: 2 ** math.ceil(math.log2(best(*case))), "power of two"),
        (lambda nbytes, *_: min(range(257), key=lambda n: nbytes / n), "starts at 0"),
        (lambda nbytes, _, room: min(n for n in (1, 2) if nbytes / n > room), "nothing to choose"),
        (lambda *_: 3.5e-3, "not a time"),
    ],
}
RIGHT = [
    ("best_ms", 53),
    ("pipeline", piped(s="streams[n % 3]")),
    ("pipeline", piped(**HANDED_ON)),
    ("two_buffers", reused(up="s.synchronize(); " + STEPS["up"])),
    ("best_chunks", lambda *case: float(best(*case))),
]


@pytest.mark.parametrize(
    ("name", "answer", "words"), [(name, *row) for name, rows in WRONG.items() for row in rows]
)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(13), name).check(answer)
    assert feedback.status == "wrong" and words in feedback.message, feedback


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(13), name).check(answer)
    assert feedback.passed, feedback


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (piped(b="whole.at(x[i:j].nbytes * (n > 0))"), "its offset is"),
        (piped(fft="transform(whole.at(i * 1024), j - i, s)"), "was uploaded to"),
        (piped(down="machine.memcpy(y[i:j], whole.at(i), y[i:j].nbytes, stream=s)"), "uploaded to"),
        (piped(up="machine.upload(whole.at(x.nbytes - j * 8192), x[i:j], stream=s)"), "loaded to"),
    ],
)
def test_a_race_from_a_wrong_offset_is_not_told_to_add_a_wait(answer, words):
    feedback = lesson(13).pipeline.check(answer)
    assert words in feedback.message and "race" in feedback.detail
    assert "event" not in repr(feedback) and "wait" not in repr(feedback)


def test_a_flat_copy_that_is_too_long_hears_nothing_of_pitches():
    answer = piped(down="machine.memcpy(y[i:j], b, b.size, stream=s)")
    feedback = lesson(13).pipeline.check(answer)
    assert "longer than its slice" in feedback.message and "pitch" not in repr(feedback)


def test_the_pipeline_that_is_drawn_for_a_count_has_no_race():
    machine, _ = lesson_13._through_three_buffers(48 * pg.MiB, 2, 6)
    assert not machine.timeline.races
