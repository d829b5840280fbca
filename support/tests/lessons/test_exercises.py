"""Every exercise, held to the same rules."""

import json
import math
from importlib import import_module

import numpy as np
import pytest

import papergpu as pg
from papergpu.checker.sources import fingerprint, is_blank
from papergpu.course.editions import originals
from papergpu.exercises import LESSONS, lesson, universe
from papergpu.exercises.capstone.pipelines import allocate

pytestmark = pytest.mark.usefixtures("unwatched")
ALL = [(n, exercise) for n in LESSONS for exercise in lesson(n)]
every_exercise = pytest.mark.parametrize(
    ("number", "exercise"), ALL, ids=[f"{n:02}-{exercise.name}" for n, exercise in ALL]
)


def answer_from(namespace, name):
    return (namespace["make_plans"], namespace["transform"]) if name == "fused" else namespace[name]


@every_exercise
def test_the_solution_passes_as_it_is_printed(number, exercise):
    namespace = {"np": np, "pg": pg, "math": math, "allocate": allocate}
    namespace |= {key: vars(universe)[key] for key in ("k_squared", "new_field", "pull", "slabs")}
    for other in lesson(number):
        exec(other.solution().detail, namespace)
    feedback = exercise.check(answer_from(namespace, exercise.name))
    assert feedback.passed, feedback
    assert "Any" not in exercise.solution().detail
    assert len(set(exercise.hints)) == len(exercise.hints)
    assert exercise.why


@every_exercise
def test_a_right_answer_unlike_the_solution_passes(number, exercise):
    feedback = exercise.check(
        getattr(import_module(f"other_answers.lesson_{number:02}"), exercise.name)
    )
    assert feedback.passed, feedback


@every_exercise
def test_each_mistake_gets_its_own_message(number, exercise):
    for diagnosis, mistake in exercise.mistakes:
        feedback = exercise.check(mistake)
        assert (feedback.status, feedback.message) == ("wrong", diagnosis)


@every_exercise
def test_cheats_and_nonsense_fail_without_raising(number, exercise):
    cheats = [
        "text",
        [],
        {},
        -1,
        [[1], 2],
        lambda: 1,
        lambda *_: "rect",
        lambda *_: True,
        lambda *a: a[0],
    ]
    if callable(exercise.answer):
        for result in exercise._solved[0]:  # any one case's expected value
            cheats += [lambda *_, result=result: result] * (
                result is not True and result is not None
            )
    for cheat in cheats:
        assert not exercise.check(cheat).passed, cheat


@pytest.mark.parametrize("exercise", [e for _, e in ALL if e.picture], ids=lambda e: e.name)
def test_the_picture_draws_the_solution_and_has_alt_text(exercise):
    plt = pytest.importorskip("matplotlib.pyplot")  # Pyodide under Node has none
    plt.close("all")
    assert exercise.picture(exercise.answer).endswith(".")
    assert plt.gcf().axes
    plt.close("all")


@pytest.mark.parametrize("number", LESSONS)
def test_an_untouched_stub_is_not_an_attempt(number):
    [path] = originals().glob(f"{number:02}-*.ipynb")
    names = {"np": np, "pg": pg, "math": math}
    for cell in json.loads(path.read_bytes())["cells"]:
        if "stub" in cell["metadata"].get("tags", ()):
            exec("".join(cell["source"]), names)
    for exercise in lesson(number):
        stub = answer_from(names, exercise.name)
        assert is_blank(stub) or fingerprint(stub) == fingerprint(exercise.given), exercise.name
