"""What lesson 16 claims, and how it judges answers. A model wrote and labelled the answers."""

import runpy
from collections import Counter
from itertools import permutations
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import papergpu as pg
from papergpu.checker.outcomes import run
from papergpu.exercises import lesson, lesson_16

pytestmark = pytest.mark.usefixtures("unwatched")
SUPPORT = Path(__file__).parents[2]
NOT_PRINTED = {"883 µs"}  # by hand


def crowding(lumi, order):
    pairs = [(order[i - 1], order[i]) for i in range(len(order))]
    links = Counter(link for a, b in pairs for link in lumi.path(a, b) + lumi.path(b, a))
    return max(copies / link.bandwidth for link, copies in links.items())


def test_placement_alone_doubles_or_triples_the_time(opening):
    names, lumi = opening(16, count=3), pg.Machine("mi250x")
    times = [names["halo"](order).seconds for order in names["ORDERS"]]
    assert np.divide(times, times[0]) == pytest.approx([1, 2, 3], rel=0.05)
    assert times[0] == pytest.approx(32 * pg.MiB / 38e9, rel=0.05)
    rings = [crowding(lumi, (0, *rest)) * 38e9 for rest in permutations(range(1, 8))]
    assert (min(rings), max(rings)) == pytest.approx((1, 3))  # so 0 to 7 is among the best
    assert 0.6 < np.mean(np.array(rings) > 1.99) < 0.65  # "most others"


def test_the_prediction_is_the_simulators():
    copies = [(0, 3, 380e6), (1, 3, 190e6), (3, 0, 380e6), (0, 5, 380e6)]
    lumi = pg.Machine("mi250x", data=False)
    seconds = lesson_16._copy_together(lumi, copies)
    assert 1e3 * seconds == pytest.approx(lesson(16).copies_ms.answer, rel=0.002)


def test_the_solution_of_the_halo_computes_the_heat_equation():
    machine, grid = pg.Machine("mi250x", 3), np.random.default_rng(0).random((12, 5))
    parts = np.split(grid, [3, 8])
    slabs = [lesson_16.Slab(gpu, len(p), 40) for gpu, p in zip(machine.devices, parts, strict=True)]
    for slab, part in zip(slabs, parts, strict=True):
        machine.upload(slab.row(1), part)
    machine.synchronize()
    lesson_16.heat_step(machine, slabs)
    got = np.vstack([machine.download(s.new.at(40), shape=(s.rows, 5)) for s in slabs])
    np.testing.assert_allclose(got, grid / 2 + (np.roll(grid, 1, 0) + np.roll(grid, -1, 0)) / 4)


def verdict(name, *edits):
    """What the check says of the printed solution, once these (old, new) edits are made."""
    exercise, names = getattr(lesson(16), name), {"np": np}
    code = exercise.solution().detail
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    exec(code, names)
    return exercise.check(names[name])


TOP = "machine.memcpy(slab.row(0), above.row(above.rows), slab.row_bytes, stream=top)"
BOTTOM = "machine.memcpy(slab.row(slab.rows + 1)"


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ((" % len(slabs)", ""), "The slab after the last is the first"),
        ((TOP, f"rank and {TOP}", BOTTOM, f"slab is slabs[-1] or {BOTTOM}"), "periodic"),
        ((TOP, "pass"), "both need a copy"),
        ((TOP, f"{TOP}; {TOP}"), "copied twice"),
        (("above.rows)", "slab.rows)"), "its own `rows + 1`"),
        (("above.rows)", "1)"), "the row that adjoins it"),
        (("above.rows)", "-1)"), "negative number"),
        (("below.row(1)", "below.row(0)"), "A ghost row is sent on"),
        (("above, below =", "below, above ="), "Row 0 comes from the slab before"),
        (
            ("slab.row(0), above.row(above.rows)", "above.row(above.rows), slab.row(0)"),
            "destination",
        ),
        (("slab.row_bytes", "slab.row_bytes // 8"), "counts bytes"),
        (("update(1, 2,", "update(1, 1,"), "`stop` is left out"),
        (("update(2, slab.rows,", "update(2, slab.rows - 1,"), "Update each of the rows"),
        (("update(1, 2, top)", "update(1, 2, interior)"), "before that ghost has arrived"),
        ((TOP, "pass", "2, top)", f"2, top); {TOP}"), "stale row"),
        ((", stream=top", ""), "Give every copy"),
        (("slab.gpu.stream", "machine.devices[0].stream"), "Streams belong to one GPU"),
        (("machine.synchronize()", "pass"), "End with `machine.synchronize()`"),
        (("slab.rows, interior", "slab.rows, top"), "not hidden"),
        (("    machine.synchronize()", "        machine.synchronize()"), "Synchronise once"),
    ],
)
def test_mistakes_in_the_halo(edits, words):
    feedback = verdict("heat_step", *edits)
    assert words in feedback.message and not feedback.passed, feedback


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (("(rank + 1) % n", "rank + 1"), "go round in a ring"),
        (("(rank + 1) % n", "(rank - 1) % n"), "incomplete"),
        (("8 * count", "count"), "counts bytes"),
        ((", count=count", ""), "`count=count`"),
        (("2 * (n - 1)", "n - 1"), "does not reach them all"),
        (("2 * (n - 1)", "2 * n - 3"), "does not reach them all"),
        (("step < n - 1", "True"), "added twice"),
        (("step < n - 1", "step < n - 2"), "incomplete"),
        (("rank - step", "rank"), "incomplete"),
        (("[pieces[to][p], spare[to]]", "[spare[to], pieces[to][p]]"), "incomplete"),
        (("spare[to], pieces[rank][p]", "spare[to], pieces[rank][0]"), "mixed up"),
        (("2 * (n - 1)", "3 * (n - 1)"), "sends too much"),
        (("        for rank", "        machine.synchronize()\n        for rank"), "host waits"),
        (("8 * count)", "8 * count, stream=machine.devices[to].stream())"), "must wait"),
        (("memcpy(pieces[to][p]", "memcpy(np.zeros(count)"), "never to the host"),
    ],
)
def test_mistakes_in_the_ring(edits, words):
    feedback = verdict("all_reduce", *edits)
    assert words in feedback.message and not feedback.passed, feedback


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (("min(permutations(gpus), key=most_crowded)", "gpus"), "the order given"),
        (("min(permutations(gpus), key=most_crowded)", "range(len(gpus))"), "their own numbers"),
        (("list(min(permutations(gpus), key=most_crowded))", "1.5"), "a list of GPUs"),
        (("enumerate(order)", "list(enumerate(order))[1:]"), "last rank and the first"),
        (("max(load.values())", "sum(v * link.bandwidth for link, v in load.items())"), "share"),
        (("min(perm", "max(perm"), "share"),
        (("1 / link.bandwidth", "1"), "over its rate"),
        ((" + machine.path(gpu, order[rank - 1])", ""), "to the rank before count too"),
    ],
)
def test_mistakes_in_the_placement(edits, words):
    feedback = verdict("place", *edits)
    assert words in feedback.message and not feedback.passed, feedback


def test_the_check_draws_the_placement():
    place = lesson(16).place
    assert "Busiest" in run(place.observe, place.answer, place.cases[0], False, None).picture()
    plt.close("all")


def test_an_order_may_be_the_tuple_that_permutations_gives():
    assert verdict("place", "return list(", "return (").passed


@pytest.mark.parametrize("case", lesson(16).place.cases, ids=str)
def test_the_budget_is_met_by_every_least_crowded_order_and_by_few_others(case):
    (first, *others), lumi = case[0], pg.Machine("mi250x", 16)
    orders = [(first, *rest) for rest in permutations(others)]
    times = np.array([lesson_16._halo(order)[1] for order in orders])
    crowded = np.array([crowding(lumi, order) for order in orders])
    passes = times <= 1.1 * lesson_16._halo(lesson_16.place(lumi, case[0]))[1]
    assert (passes == (crowded < 1.01 * crowded.min())).all()
    assert not passes[0] and passes.mean() <= 0.2


def test_the_model_page_has_the_published_rates_beside_the_simulated():
    script = runpy.run_path(str(SUPPORT / "benchmarks/wiring.py"))
    rows = script["rows"]()
    misses = {(row.machine, row.test) for row in rows if row.miss > 1.27}
    assert misses == {
        ("MI250X", "512³ real FFT and its inverse"),
        ("A100", "512³ real FFT and its inverse"),
        ("8 MI300X", "each of 56 pairs at once"),
        ("8 V100", "both ways over SYS"),
        *(("8 A100", f"all-reduce of {size}") for size in ("1 KiB", "1 MiB", "16 MiB")),
    }
    for nccl in pg.measurements("published-allreduce-times.csv"):
        if nccl["bytes"] >= 64 * pg.MiB:
            assert 1 < script["all_reduce_seconds"](nccl["bytes"]) / nccl["seconds"] < 1.3
    assert script["table"](rows) in (SUPPORT / "docs/model.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("gpus", [2, 10])
def test_the_last_cell_says_when_it_places_only_some_gpus(opening, capsys, gpus):
    names = opening(16, count=-1)
    rows = [" ".join("X" if i == j else "SYS" for j in range(gpus)) for i in range(gpus)]
    heading = " ".join(f"GPU{i}" for i in range(gpus))
    capsys.readouterr()
    names["try_on"]("a100", "\n".join([heading, *(f"GPU{i} {r}" for i, r in enumerate(rows))]))
    printed = capsys.readouterr().out
    assert f"in the order {list(range(min(gpus, 8)))}" in printed and f"on {gpus} GPUs" in printed
    assert ("only GPUs 0 to 7" in printed) == (gpus > 8)
