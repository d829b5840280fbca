"""What lesson 09 claims, and how it judges answers that a model wrote."""

import tracemalloc
from contextlib import nullcontext

import pytest

import papergpu as pg
from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")

NOT_PRINTED = {"9 ms"}  # a budget


def test_the_test_crashes_on_the_small_gpu_only(opening, capsys):
    opening(9)
    large, small = capsys.readouterr().out.splitlines()
    assert small.startswith(" 32 GiB GPU: hipErrorIllegalAddress")
    assert large == "192 GiB GPU: passed"


def test_the_predicted_reuses_are_the_pools():
    pool = pg.Pool(pg.Machine("h100", 1).devices[0])
    old = [pool.alloc(size) for size in (1024, 8192, 8193)]
    for block in old:
        pool.free(block)
    sizes = dict(d=1024, e=1024, f=8000, g=8192, h=8193)
    assert [name for name in sizes if pool.alloc(sizes[name]) in old] == lesson(9).reused.answer


@pytest.mark.parametrize("threshold", [256, 4095, 4095.5, 4096, 4097])
def test_a_threshold_passes_when_the_stale_write_faults(threshold):
    machine = pg.Machine("mi300x", devices=1)
    pool = pg.Pool(machine.devices[0], int(threshold))
    totals = pool.alloc(4096)
    pool.free(totals)
    passed = lesson(9).test_threshold.check(threshold).passed
    with pytest.raises(pg.GpuError) if passed else nullcontext():
        machine.upload(totals, [1.0])


def test_it_fits_in_a_browser(opening):
    """tracemalloc counts zeros that were never touched, as a browser's heap does."""
    tracemalloc.start()
    try:
        names = opening(9, count=None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * pg.MiB
    assert names["results"].tolist() == [-999, 2, 3]


def flush(gpu, waiting):
    while waiting:
        gpu.free(waiting.pop())


def frees_only(gpu, waiting):
    for block in waiting:
        gpu.free(block)


def skips_some(gpu, waiting):
    for block in waiting:
        gpu.free(block)
        waiting.remove(block)


def pool(among=list, fits=int.__eq__, remove=True, flush=flush, retry=True, eager=False):
    def answer(gpu, waiting, size):
        for block in among(waiting):
            if fits(block.size, size):
                if remove:
                    waiting.remove(block)
                return block
        if eager:
            flush(gpu, waiting)
        try:
            return gpu.malloc(size)
        except pg.GpuError:
            flush(gpu, waiting)
            if not retry:
                raise
            return gpu.malloc(size)

    return answer


def frees_the_match(gpu, waiting, size):
    block = pool()(gpu, waiting, size)
    gpu.free(block)
    return block


def test_right_answers_in_other_forms_pass():
    assert lesson(9).pool_alloc.check(pool()).passed
    assert lesson(9).reused.check("D, G").passed
    assert lesson(9).threshold.check(1e8).passed


def retries_by_calling_itself(gpu, waiting, size):
    try:
        return pool()(gpu, waiting, size)
    except pg.GpuError:
        return retries_by_calling_itself(gpu, waiting, size)


WRONG = [
    ("pool_alloc", retries_by_calling_itself, "only once more"),
    ("reused", ["a", "b"], "Name the requests"),
    ("reused", ["d"], "equal to the threshold"),
    ("reused", ["d", "e", "g", "h"], "Only one block"),
    ("reused", ["d", "f"], "never splits"),
    ("reused", ["d", "g", "h"], "over the threshold"),
    ("pool_alloc", pool(fits=int.__ge__), "another size"),
    ("pool_alloc", pool(among=reversed), "waited longest"),
    ("pool_alloc", pool(among=lambda waiting: waiting[:1]), "whole list"),
    ("pool_alloc", pool(remove=False), "two owners"),
    ("pool_alloc", pool(eager=True), "Flush only when"),
    ("pool_alloc", pool(flush=lambda gpu, waiting: None), "flush, and ask"),
    ("pool_alloc", pool(flush=lambda gpu, waiting: waiting.clear()), "frees nothing"),
    ("pool_alloc", pool(flush=frees_only), "still listed"),
    ("pool_alloc", pool(flush=skips_some), "skips some"),
    ("pool_alloc", pool(retry=False), "made room"),
    ("pool_alloc", frees_the_match, "a freed block"),
    ("threshold", 64, "in bytes"),
    ("threshold", 200 * pg.MiB, "equal to the threshold"),
    ("threshold", -1, "0 or more"),
    ("test_threshold", 255, "stay pooled"),
    ("threshold", 3 * pg.GiB, "never matches"),
    ("threshold", 0, "With no pool"),
    ("threshold", 8192, "At most the 4 KiB"),
    ("threshold", pg.MiB, "repeats too"),
    ("threshold", 64_000_000, "Just short"),
    ("test_threshold", 8192, "lands unnoticed"),
    ("test_threshold", 4096, "equal to the threshold"),
    ("test_threshold", 0, "stay pooled"),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG, ids=[row[0] for row in WRONG])
def test_a_mistake_is_named(name, answer, words):
    feedback = getattr(lesson(9), name).check(answer)
    assert feedback.status == "wrong"
    assert words in feedback.message
