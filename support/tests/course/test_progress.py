"""A pass lasts for as long as its answer and its exercise are unchanged, and no longer."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from learners import (
    DEF,
    RATIO,
    RELEASES,
    RIGHT,
    WRONG,
    Tab,
    code,
    command,
    end_python,
    notebook,
    put,
)
from setups import LESSONS

from papergpu.course import answers, cells, copies, verdicts
from papergpu.course.statements import parse
from papergpu.exercises import Lesson, lesson, overview

TWO = {"copy_seconds", "passes_per_send"}


@pytest.fixture
def done(tab):
    return tab.solve(copy_seconds=RIGHT, passes_per_send=RATIO)


def test_passes_outlive_cleared_outputs_errors_and_restarts(done):
    assert done.clear().passed() == TWO
    done.restart()
    assert "NameError" in done.begin().check("copy_seconds") and done.passed() == TWO
    done.stub("copy_seconds")["source"] = RIGHT.replace("):", ":")
    done.clear().restart()
    assert done.run_all().passed() == {"passes_per_send"}


def test_a_pass_stops_when_its_answer_changes_and_returns_with_it(done):
    done.type("passes_per_send", "passes_per_send = 7")
    assert "1 of 3 passed" in done.run(code("exercises.progress()"))  # saved or not
    assert done.passed() == {"copy_seconds"}
    done.stub("passes_per_send")["source"] = "# Mine.\npasses_per_send=(41.6)\nprint(1)"
    assert done.passed() == TWO


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("def half(x): return x / 2\npasses_per_send = half(83.2)", "/ 2", "/ 3"),
        ("parts = [40]\nparts.append(1.6)\npasses_per_send = sum(parts)", "1.6", "9"),
        ("passes_per_send = 40\npasses_per_send += 1.6", "40", "4"),
        ("t = 1.6\nfor _ in range(4):\n    t = t + 10\npasses_per_send = t", "1.6", "9"),
        ("d = {}\nd['a'] = 41.6\npasses_per_send = d['a']", "41.6", "9"),
        ("k = 41.6\npasses_per_send = (lambda k=k: k)()", "41.6", "9"),
        (">>> passes_per_send = 41.6", "41.6", "9"),
        ("%time passes_per_send = 41.6\nlen?", "41.6", "9"),
    ],
)
def test_an_answer_is_all_that_it_rests_on(tab, source, old, new):
    assert tab.solve(passes_per_send=source).clear().passed() == {"passes_per_send"}
    tab.stub("passes_per_send")["source"] = source.replace(old, new)
    assert not tab.passed()


def test_a_pass_stops_when_its_exercise_changes_but_not_for_a_new_hint(done, monkeypatch):
    exercises = verdicts.course_exercises(0)
    ratio = exercises["passes_per_send"]
    monkeypatch.setitem(exercises, ratio.name, replace(ratio, hints=("New.", "Hints.")))
    assert done.passed() == TWO
    monkeypatch.setitem(exercises, ratio.name, replace(ratio, answer=20.0))
    assert done.passed() == {"copy_seconds"}


def test_a_notebook_handed_in_alone_carries_its_passes(done, tmp_path):
    shutil.copy(done.path, tmp_path / "ann.ipynb")
    assert "2 of 3" in command("progress", tmp_path / "ann.ipynb")
    done.stub("copy_seconds")["source"] = WRONG  # with "Passed" still below it
    shutil.copy(done.save().path, tmp_path / "ann.ipynb")
    assert "1 of 3" in command("progress", tmp_path / "ann.ipynb")


def test_the_stored_form_of_a_pass_and_of_a_statement_does_not_drift(done):
    """If this fails, every pass that learners have stored stops counting."""
    source = 'def f(x, *, k=2):\n    """Words."""\n    return [f"{i:3}" for i in x if i > k]'
    assert [each.meaning for each in parse(source)] == ["028c57f6d270"]
    [path] = (done.path.parent / "passes").glob("00-passes_per_send-*.json")
    record = json.loads(path.read_bytes())
    assert re.fullmatch("[0-9a-f]{12}", record.pop("key"))
    assert record == {"format": 1, "lesson": 0, "exercise": "passes_per_send", "status": "passed"}


@pytest.mark.parametrize("content", [b"{", b"[]", b'{"format": 1}', b'{"format": 2, "key": 1}'])
def test_a_damaged_or_newer_record_costs_only_itself(done, content):
    next((done.path.parent / "passes").glob("*copy_seconds*")).write_bytes(content)
    assert done.clear().passed() == {"passes_per_send"}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("first", ["lab", "run", "update"])
def test_what_a_release_stored_counts_and_then_follows_the_answer(
    tmp_path, edition, release, first
):
    folder = shutil.copytree(RELEASES / release, tmp_path / "old")
    assert overview(folder).lessons[0].statuses == {
        "copy_seconds": "passed",
        "passes_per_send": "wrong",
        "double_on_gpu_1": "not attempted",
    }
    if first != "run":
        command(
            "lab", folder, "--lessons", edition, "--copy-only", *["--update"] * (first != "lab")
        )
    tab = Tab(folder / LESSONS[0].name)
    if first == "run":
        tab.begin()
    right, tab.stub("copy_seconds")["source"] = tab.stub("copy_seconds")["source"], WRONG
    assert not tab.passed()
    tab.stub("copy_seconds")["source"] = right
    assert tab.clear().passed() == {"copy_seconds"} and "My note" in tab.path.read_text("utf-8")


def test_an_old_pass_beside_a_blank_stub_does_not_count(tmp_path):
    tab = Tab(shutil.copytree(RELEASES / "0.1.0", tmp_path / "old") / LESSONS[0].name)
    tab.stub("copy_seconds")["source"] = DEF + "..."
    assert not tab.passed()


def test_the_lessons_own_count_has_earlier_days_in_it(done, monkeypatch):
    done.clear().save().restart()
    assert "2 of 3 passed" in done.begin().run(code("exercises.progress()"))
    end_python()  # and outside a notebook
    monkeypatch.chdir(done.path.parent)
    assert "2 of 3 passed" in repr(lesson(0).progress())


def test_checks_work_with_no_notebook_on_disk_as_in_colab(tab):
    tab.path.unlink()
    tab.ids = False
    tab.restart()
    tab.begin().type("passes_per_send", RATIO)
    assert "Passed" in tab.check("passes_per_send")
    assert "1 of 3 passed" in tab.run(code("exercises.progress()"))


def test_go_on_names_the_exercise_as_the_lesson_does_and_links_to_it(tab, monkeypatch):
    monkeypatch.chdir(tab.path.parent)
    assert repr(overview()).endswith("0 of 3\nStart with A GPU on paper.")
    tab.solve(copy_seconds=RIGHT, passes_per_send=RATIO)
    [heading] = [cell for cell in tab.cells if "### Exercise 3" in cell["source"]]
    assert "Go on with 00 A GPU on paper, Exercise 3: " in repr(overview())
    assert f'href="{tab.path.name}#cell-id={heading["id"]}"' in overview()._repr_html_()
    tab.delete(tab.cell("double_on_gpu_1.check"))
    tab.save().path.rename("my <#1>.ipynb" if os.name != "nt" else "my #1.ipynb")
    assert "2 of 3" in repr(overview()) and "Your copy lacks it" in repr(overview())
    assert "%231" in overview()._repr_html_() and "<#" not in overview()._repr_html_()


def test_the_passes_of_two_copies_are_added_up(tab):
    blank = tab.path.read_bytes()
    tab.solve(copy_seconds=RIGHT)
    (other := tab.path.with_name("00-copy.ipynb")).write_bytes(blank)
    Tab(other).begin().solve(passes_per_send=RATIO)
    assert [each.passed for each in overview(tab.path.parent).lessons] == [2]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"cells": [1]}', b"\xff\xfe\xfd", "pipe"])
def test_a_file_that_cannot_be_read_is_named_and_the_rest_still_count(done, content):
    path = done.path.with_name("01-b.ipynb")
    if content == "pipe" and os.name == "nt":
        pytest.skip("Windows has no such pipes")
    os.mkfifo(path) if content == "pipe" else path.write_bytes(content)
    assert re.search(r"2 of 3\n01 .* 01-b.ipynb is ", command("progress", path.parent))
    command("progress", path, status=2)


def test_a_replaced_exercise_still_answers_and_is_not_counted(tab, monkeypatch, edition):
    exercises = verdicts.course_exercises(0)
    new = replace(exercises["passes_per_send"], name="newer", replaces="passes_per_send")
    assert "replaced by `newer`" in repr(Lesson(0, [new]).passes_per_send.check(41.6))
    assert [each.name for each in Lesson(0, [new])] == ["newer"]
    monkeypatch.setitem(exercises, "newer", new)
    ours = edition / tab.path.name
    ours.write_bytes(ours.read_bytes().replace(b"passes_per_send", b"newer"))
    tab.solve(passes_per_send=RATIO)
    assert set(overview(tab.path.parent).lessons[0].statuses) & {"newer", new.replaces} == {"newer"}

    copies.copy_course(edition, tab.path.parent, update=True)
    sources = list(map(cells.code, cells.read(tab.path)["cells"]))
    assert f"# Your answer to an exercise that the lesson no longer has.\n{RATIO}" in sources
    assert any(source.startswith("newer = ...") for source in sources)


@pytest.mark.skipif(sys.platform == "emscripten", reason="Pyodide starts no processes")
def test_it_needs_neither_matplotlib_nor_jupyter(done):
    program = (
        "import sys; sys.modules.update(matplotlib=None, nbformat=None, IPython=None)\n"
        "from papergpu.exercises import overview; print(overview())"
    )
    assert b"2 of 3" in subprocess.check_output(
        [sys.executable, "-c", program], cwd=done.path.parent
    )


def test_what_is_not_a_folder_is_refused(tmp_path):
    (tmp_path / "notes.ipynb").write_bytes(notebook(code("layout.check(1)")))
    assert repr(overview(tmp_path)) == "There are no lessons in this folder."
    for bad in ("nowhere", None):
        with pytest.raises(NotADirectoryError, match=f"{bad} is not a folder"):
            overview(bad)


def test_lessons_under_any_names_are_one_learners_unless_two_are_the_same(done, tmp_path):
    work = done.path.read_bytes()
    own = notebook(code("exercises = Lesson(50, EXERCISES)"), code("exercises.kib.check(kib)"))
    folder = put(tmp_path / "ann", {"a.ipynb": work, "b.ipynb": own, "my_exercises.py": b""})
    assert re.match(r"00 .*\n50 .* 0 of 1\nGo on", command("progress", folder))
    put(folder, {"c.ipynb": work})
    assert command("progress", folder).startswith("learner")


def test_a_trainers_lesson_is_not_taken_for_a_later_one_with_its_number(tmp_path):
    own = notebook(code("exercises = Lesson(16, EXERCISES)"), code("exercises.kib.check(kib)"))
    [found] = overview(put(tmp_path, {"sending.ipynb": own})).lessons
    assert found.statuses == {"kib": "not attempted"}


def test_an_answer_from_a_star_import_follows_its_module(tab, monkeypatch):
    monkeypatch.syspath_prepend(put(tab.path.parent, {"my_ratio.py": RATIO.encode()}))
    monkeypatch.delitem(sys.modules, "my_ratio", raising=False)
    assert tab.solve(passes_per_send="from my_ratio import *").passed() == {"passes_per_send"}
    put(tab.path.parent, {"my_ratio.py": b"passes_per_send = 7"})
    assert not tab.passed()


@pytest.mark.parametrize("below", ["lesson(0)", "passes_per_send = ..."])
def test_a_star_import_answers_from_above_or_below_a_blank_stub(tab, monkeypatch, below):
    module = f"import papergpu as pg\n{RATIO}".encode()
    monkeypatch.syspath_prepend(put(tab.path.parent, {"my_ratio.py": module}))
    monkeypatch.delitem(sys.modules, "my_ratio", raising=False)
    tab.add("from my_ratio import *", below=tab.cell(below))
    tab.cells[tab.cells.index(tab.cell("passes_per_send.check(")) + 1 :] = []
    assert tab.run_all().passed() == {"passes_per_send"}
    work = answers.read(tab.path)
    assert [name for name in work.checks if work.answers(name)] == ["passes_per_send"]


def test_a_librarys_star_import_may_be_edited_or_added_to(tab):
    tab.run(imports := tab.add("from math import *", below=tab.cell("lesson(0)")))
    imports["source"] = "from statistics import *"
    tab.run(imports)
    tab.solve(passes_per_send="passes_per_send = mean([41.6])")
    tab.add("from itertools import *", below=imports)
    assert tab.passed() == {"passes_per_send"}
