"""What lesson 03 claims, and how it judges answers. A model wrote and labelled the answers."""

import numpy as np
import pytest

import papergpu as pg
from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")

NOT_PRINTED = {"48 ms", "220 µs"}  # budgets


@pytest.fixture
def names(opening):
    return opening(3)


def sending_seconds(plan):
    sends = [event for event in plan.estimate().events if event.kind == "send"]
    return max(event.end for event in sends) - min(event.start for event in sends)


def test_sixteen_take_1_4_times_as_long_as_eight_on_selene_and_on_paper(names):
    published, simulated = names["published"], names["simulated"]
    assert round(published[16] / published[8], 1) == round(simulated[16] / simulated[8], 1) == 1.4
    assert published[32] > published[8] and simulated[32] < simulated[8]
    runs = pg.measurements("published-selene-times.csv", nx=1024, library="cuFFTMp; read from plot")
    smaller = {run["gpus"]: run["seconds"] for run in runs}
    assert round(smaller[16] / smaller[8], 1) == 1.9
    eight, sixteen = (names["plan_grid"](gpus, n=1024).estimate().seconds for gpus in (8, 16))
    assert sixteen / eight < 1.5


def test_the_sums_by_hand_are_the_simulators(names):
    grid = names["plan_grid"]
    for gpus, by_hand in [(8, 7 * pg.GiB / 232e9), (16, 2 * pg.GiB / 24e9)]:
        assert sending_seconds(grid(gpus)) == pytest.approx(by_hand, rel=0.005)
        passes = 5 * 2 * 64 * pg.GiB / gpus / 1700e9
        assert names["simulated"][gpus] == pytest.approx(by_hand + passes, rel=0.005)
    assert lesson(3).sending_ms.answer == pytest.approx(1e3 * sending_seconds(grid(64)), rel=0.01)
    in_double_precision = 2 * grid(3, 4, n=24).sent_bytes / 12
    assert lesson(3).bytes_sent.answer(24, 3, 4) == pytest.approx(in_double_precision)


def test_pencils_win_only_where_the_slabs_gpus_wait_for_the_host(names):
    grid = names["plan_grid"]
    for n, least, most in [(128, 0.4, 0.5), (256, 0.7, 0.8), (512, 1.1, 1.2), (2048, 1.1, 1.2)]:
        assert least < grid(4, 8, n=n).estimate().seconds / grid(32, n=n).estimate().seconds < most
    small = grid(32, n=128).estimate()
    kernels = [event for event in small.events if event.device == 0 and event.kind != "send"]
    assert sum(event.seconds for event in kernels) < small.seconds / 2
    assert grid(1, n=128).estimate().seconds < grid(4, 8, n=128).estimate().seconds
    assert grid(4, 8).estimate().seconds < grid(2, 16).estimate().seconds


@pytest.mark.parametrize("precision", ["single", "double"])
def test_cudecomps_fastest_slabs_beat_its_fastest_pencils(precision):
    runs = pg.measurements("published-fft-times.csv", precision=precision)
    best = {p: min(r["seconds"] for r in runs if r["grid_rows"] == p) for p in (1, 2, 4, 8)}
    assert max(best[1], best[8]) < min(best[2], best[4])


WRONG = [
    ("sending_ms", 89.5, "sixteen GPUs"),
    ("sending_ms", 44, "stay in the node"),
    ("sending_ms", 44.7, "stay in the node"),
    ("sending_ms", 45.5, "any kernels"),
    ("sending_ms", 4.05, "port's bandwidth"),
    ("sending_ms", 36.5, "2**20 bytes"),
    ("bytes_sent", lambda n, p, q: 32 * n**3 / (p * q) * (p - 1) / p, "exchanges differ"),
    ("best_grids", [(8, 8), (8, 8)], "pays for its bytes"),
    ("best_grids", [(32, 2), (8, 8)], "pays for its bytes"),
    ("best_grids", [(64, 1), (64, 1)], "sends 63"),
    ("best_grids", [(64, 1), (32, 2)], "sends 32"),
    ("best_grids", [(64, 1), (4, 16)], "cross the network"),
    ("best_grids", [(8, 1), (8, 8)], "all 64 GPUs"),
    ("best_grids", (8, 8), "two pairs"),
    ("best_grids", [64, (8, 8)], "two pairs"),
    ("best_grids", [(2.5, 8), (8, 8)], "two pairs"),
    ("best_grids", [("64", "1"), ("8", "8")], "two pairs"),
    (
        "bytes_sent",
        lambda n, p, q: 32 * n**3 // (p * q) * (p * q - 1) // (p * q),
        "Neither exchange",
    ),
]
RIGHT = [
    ("sending_ms", 39),
    ("bytes_sent", lambda n, p, q: 16 * n**3 / (p * q) * (2 - 1 / p - 1 / q)),
    ("best_grids", np.array([[64, 1], [8, 64 / 8]])),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(3), name).check(answer)
    assert feedback.status == "wrong" and words in feedback.message, feedback


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(3), name).check(answer)
    assert feedback.passed, feedback
