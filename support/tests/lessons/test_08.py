"""What lesson 08 claims, and how it judges answers that a model wrote."""

from fractions import Fraction

import numpy as np
import pytest
from cases import refused

import papergpu as pg
from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")


def test_input_and_output_fit_but_the_run_does_not(opening):
    names = opening(8)
    plan = names["cramped"]
    assert plan.input_bytes[0] + plan.output_bytes[0] == 2 * pg.MiB
    with refused("hipErrorOutOfMemory", "work area"):
        plan.run(names["x"])


def test_the_predicted_peak_is_the_simulators(opening):
    names = opening(8, count=4)
    for plan in (names["exchanging"], names["gathering"]):
        plan.auto_allocate()
    plan.run(names["x"])
    assert names["machine"].timeline.peak_bytes[0] == lesson(8).peak_mib.answer * pg.MiB


def one_at_a_time(machine, sizes):
    for index, size in enumerate(sizes):
        machine.current_device = index
        yield machine.malloc(size)


def selects_afterwards(machine, sizes):
    for index, size in enumerate(sizes):
        yield machine.malloc(size)
        machine.current_device = index


def allocates_before_freeing(gpu, area, size):
    if area is not None and area.size >= size:
        return area
    new = gpu.malloc(size)
    gpu.free(area)
    return new


def growing(enough, new_size=lambda held, size: size):
    def grow(gpu, area, size):
        held = area.size if area else 0
        if enough(held, size):
            return area
        gpu.free(area)
        return gpu.malloc(new_size(held, size))

    return grow


def frees_what_it_keeps(gpu, area, size):
    gpu.free(area)
    return area if area and area.size >= size else gpu.malloc(size)


def drops_the_new_area(gpu, area, size):
    if area is None:
        return gpu.malloc(size)
    if area.size < size:
        gpu.free(area)
        gpu.malloc(size)
    return area


def sharing(sizes_for, count=3):
    def prepare(machine, plans):
        areas = [gpu.malloc(n) for gpu, n in zip(machine.devices, sizes_for(plans), strict=True)]
        for _ in range(count):
            plans.pop().set_work_areas(areas)

    return prepare


def attaches_once(machine, plans):
    shared = pg.SharedWorkAreas(machine)
    for plan in plans:
        shared.attach(plan)


def largest_first(machine, plans):
    plans.sort(key=lambda plan: -max(plan.work_bytes))
    shared = pg.SharedWorkAreas(machine)
    for plan in plans:
        shared.attach(plan)


def selects_all_first(machine, sizes):
    for index in range(len(sizes)):
        machine.current_device = index
    return [machine.malloc(size) for size in sizes]


def allocates_twice(machine, sizes):
    list(one_at_a_time(machine, sizes))
    return list(one_at_a_time(machine, sizes))


def frees_its_areas(machine, sizes):
    areas = list(one_at_a_time(machine, sizes))
    machine.free(areas[0])
    return areas


def shares_too_late(machine, plans):
    for plan in plans:
        plan.auto_allocate()
    sharing(lambda plans: BUDGET)(machine, plans)


def takes_the_largest_tuple(machine, plans):
    sizes = max(plan.work_bytes for plan in plans)
    areas = [gpu.malloc(n) if n else None for gpu, n in zip(machine.devices, sizes, strict=True)]
    plans[0].set_work_areas(areas)


def all_on_gpu_0(machine, plans):
    plans[0].set_work_areas([machine.malloc(size) for size in plans[0].work_bytes])


BUDGET = [4 * pg.MiB, 3 * pg.MiB, 3 * pg.MiB, 3 * pg.MiB]
WRONG = [
    ("peak_mib", 1 + 2.75 + 4, "output brick"),
    ("peak_mib", 4 + 4 + 2.75 + 4, "quarter"),
    (
        "allocate_areas",
        lambda m, sizes: [m.devices[0].malloc(n) for n in sizes],
        "Area 1 is on GPU 0",
    ),
    ("allocate_areas", selects_afterwards, "just before its own malloc"),
    ("allocate_areas", lambda m, s: [g.malloc(n) for g in m.devices for n in s], "one entry"),
    ("allocate_areas", lambda m, s: [g.malloc(s[0]) for g in m.devices], "exactly"),
    ("grow", allocates_before_freeing, "held both"),
    ("grow", lambda gpu, area, n: area if area.size >= n else gpu.malloc(n), "no area yet"),
    ("grow", drops_the_new_area, "gave back the old one"),
    ("grow", frees_what_it_keeps, "has been freed"),
    ("grow", growing(lambda held, size: held > size), "only just"),
    ("grow", growing(lambda held, size: held > 0), "too small"),
    ("grow", growing(lambda held, size: held >= size, lambda held, size: held + size), "no sum"),
    ("grow", lambda g, a, size: a if a and a.size >= size else g.malloc(size), "never freed"),
    ("prepare", lambda machine, plans: plans.clear(), "no areas"),
    ("prepare", sharing(lambda plans: BUDGET, count=2), "no areas"),
    ("prepare", sharing(lambda plans: [4 * pg.MiB] * 4), "GPUs 1 to 3"),
    ("prepare", sharing(lambda plans: max(p.work_bytes for p in plans)), "too short"),
    ("allocate_areas", selects_all_first, "Area 0 is on GPU 1"),
    ("allocate_areas", lambda m, s: one_at_a_time(m, [max(s)] * len(s)), "wasteful"),
    ("allocate_areas", allocates_twice, "It leaks"),
    ("allocate_areas", frees_its_areas, "has been freed"),
    ("prepare", attaches_once, "attach again"),
    ("prepare", shares_too_late, "one area at a time"),
    ("prepare", sharing(lambda plans: np.sum([p.work_bytes for p in plans], 0)), "not the sum"),
    ("prepare", takes_the_largest_tuple, "each GPU separately"),
    ("prepare", all_on_gpu_0, "wrong GPU"),
    ("prepare", sharing(lambda plans: plans[-1].work_bytes), "too short"),
]
RIGHT = [
    ("peak_mib", Fraction(35, 4)),
    ("allocate_areas", one_at_a_time),
    ("prepare", sharing(lambda plans: BUDGET)),
    ("prepare", largest_first),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(8), name).check(answer)
    assert (feedback.status, feedback.named) == ("wrong", True)
    assert words in feedback.message


def test_a_misspelt_method_is_not_taken_for_the_missing_first_area():
    feedback = lesson(8).grow.check(lambda gpu, area, size: gpu.alloc(size))
    assert "no attribute 'alloc'" in feedback.detail and "no area yet" not in feedback.message


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(8), name).check(answer)
    assert feedback.passed, feedback
