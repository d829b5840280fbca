"""A check judges the code that the learner sees, and their variables cannot break the lesson."""

import os

import pytest
from learners import DEF, RATIO, RIGHT, WRONG, Tab, code, notebook
from setups import LESSONS

from papergpu.course import answers, cells, copies
from papergpu.course.editions import originals
from papergpu.course.statements import bound

MISSPELT = WRONG.replace("copy_seconds", "copy_secnds")
BOTH_NAMES = "You defined `copy_secnds`, but the exercise needs `copy_seconds`."


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (MISSPELT, BOTH_NAMES),
        (WRONG.replace("):", ")"), "SyntaxError: expected ':'"),
        (f"1 / 0\n{WRONG}", "did not run to its end. ZeroDivisionError"),
        (DEF + "...", "Not attempted"),
    ],
)
def test_an_earlier_function_never_earns_the_pass(tab, ids, edit, message):
    tab.ids = ids
    tab.solve(copy_seconds=RIGHT).type("copy_seconds", edit)
    said = tab.check("copy_seconds")
    assert message in said and "Passed" not in said and not tab.passed()
    assert tab.solve(copy_seconds=RIGHT).passed() == {"copy_seconds"}


def test_a_misspelt_def_is_named_before_and_after_a_restart(tab):
    tab.run(tab.stub("copy_seconds"))
    tab.type("copy_seconds", MISSPELT)
    assert BOTH_NAMES in tab.check("copy_seconds")
    tab.save().restart()
    said = tab.begin().type("copy_seconds", MISSPELT) + tab.check("copy_seconds")
    assert BOTH_NAMES in said and "Run All" not in said


def test_a_name_that_has_not_been_made_yet_is_explained(tab):
    tab.restart()
    assert "choose Run ▸ Run All Cells" in tab.check("copy_seconds")


def test_what_an_answer_rests_on_must_be_current_too(tab):
    helper = tab.add("rate = 41.6", below=tab.cell("lesson(0)"))
    tab.run(helper)
    tab.solve(passes_per_send="passes_per_send = rate")
    tab.run(helper)
    assert "Passed" in tab.check("passes_per_send")
    helper["source"] = "rate = 7"
    tab.run(helper)
    assert "an earlier `rate`" in tab.check("passes_per_send") and not tab.passed()


def test_a_deleted_answer_is_not_judged(tab):
    tab.solve(passes_per_send=RATIO).delete(tab.stub("passes_per_send"))
    assert "no longer shows" in tab.check("passes_per_send")


def test_an_edit_that_was_saved_but_not_run_is_noticed(tab, monkeypatch):
    monkeypatch.setenv("JPY_SESSION_NAME", str(tab.path))
    tab.solve(passes_per_send=RATIO).stub("passes_per_send")["source"] = "passes_per_send = 7"
    os.utime(tab.save().path, (1, 1))
    assert "Run the cell that makes it" in tab.check("passes_per_send")
    assert "Passed" in tab.type("passes_per_send", RATIO) + tab.check("passes_per_send")


def test_an_error_below_an_answer_does_not_spoil_it(tab):
    assert tab.solve(copy_seconds=f"\n\n{RIGHT}\n1 / 0").passed() == {"copy_seconds"}


def test_a_blank_stub_does_not_replace_an_answer_typed_above_it(tab):
    tab.run(tab.add(RATIO, below=tab.cell("lesson(0)")))
    assert "still your answer" in tab.run(tab.stub("passes_per_send"))
    assert "Passed" in tab.check("passes_per_send") and tab.passed() == {"passes_per_send"}


@pytest.fixture(params=[True, False])
def demo(request, tmp_path):
    """A lesson whose last cell needs a function, a variable and a built-in."""
    (tmp_path / "edition").mkdir()
    (tmp_path / "edition" / "00-demo.ipynb").write_bytes(
        notebook(
            code("from papergpu.exercises import lesson\nexercises = lesson(0)"),
            code("unit = 2**20\ndef stages(size):\n    return [size * unit]"),
            code("passes_per_send = ...", tag="stub"),
            code("exercises.passes_per_send.check(passes_per_send)", tag="check"),
            {**code(""), "cell_type": "markdown", "source": "Use `unit`, or `stages`."},
            code(DEF + "...", tag="stub"),
            code("exercises.copy_seconds.check(copy_seconds)", tag="check"),
            code("print(sum(stages(2)) // unit)"),
        )
    )
    copies.copy_course(tmp_path / "edition", tmp_path / "mine")
    return Tab(tmp_path / "mine" / "00-demo.ipynb", ids=request.param).run_all()


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("stages", "stages = [40, 1.6]\npasses_per_send = sum(stages)"),
        ("stages", "def stages(): return 41.6\npasses_per_send = (lambda: stages())()"),
        ("unit", "unit = unit / 2**20\npasses_per_send = 41.6 * unit"),
        ("sum", "sum = sum([40, 1.6])\npasses_per_send = sum"),
        ("exercises", "exercises = 41.6\npasses_per_send = exercises"),
    ],
)
def test_a_learners_variable_is_reported_at_once_and_breaks_nothing(demo, name, source):
    assert f"The name `{name}` is already in use" in demo.type("passes_per_send", source)
    uses_ours = DEF + "return latency / 1e6 + sum(stages(size)) / rate / 1e9"
    demo.solve(passes_per_send=source, copy_seconds=uses_ours)
    assert demo.run(demo.cell("print(")).strip() == "2" and len(demo.clear().passed()) == 2


def test_a_right_answer_passes_with_the_learners_name_or_with_the_lessons(demo):
    helper = demo.add("stages = [40, 1.6]\nunit = 1", below=demo.cell("unit = 2"))
    assert "The name `stages` is already in use" in demo.run(helper)
    demo.solve(passes_per_send="passes_per_send = sum(stages) * unit")
    for in_bytes, name in (("sum(stages(size))", "stages"), ("size * unit", "unit")):
        source = DEF + f"return latency / 1e6 + {in_bytes} / rate / 1e9"
        assert f"uses the lesson's `{name}`" in demo.type("copy_seconds", source)
        demo.solve(copy_seconds=source)
    demo.solve(passes_per_send="passes_per_send = stages[0] + stages[1]")
    assert demo.run(demo.cell("print(")).strip() == "2" and len(demo.clear().passed()) == 2
    assert len(demo.run_all().passed()) == 2 and not demo.error


@pytest.mark.parametrize(
    "later",
    [
        "got = unit",
        "max = max(unit, 1)\ngot = max",
        "def f(unit=unit): return unit\ngot = f()",
        "got = [stages for stages in stages]",
        "def f():\n    global unit\n    unit += 1\nf()\ngot = unit",
        "stages.append(unit)\ngot = f'{stages}'",
        "stages = abs\ngot = stages(-unit)",
        "def stages(size): return size\ngot = stages(unit)",
    ],
)
def test_the_learners_later_code_computes_what_plain_python_would(demo, later):
    first, plain = "unit, stages = 3, [4]", {}
    exec(f"{first}\n{later}", plain)
    demo.run(demo.add(first, below=demo.cell("unit = 2")))
    demo.solve(passes_per_send=RATIO, copy_seconds=RIGHT).run(demo.cell("print("))
    assert "lesson's" not in demo.run(code(later)) and demo.shell.user_ns["got"] == plain["got"]
    assert demo.run(demo.cell("print(")).strip() == "2"


def test_a_name_is_given_back_when_the_lesson_sets_it_again_or_the_learner_drops_it(demo):
    mine, show = code("unit = 3"), code("print(unit)")
    assert [demo.run(cell).split()[-1] for cell in (mine, show)][1] == "3"
    demo.run(demo.cell("unit = 2"))
    assert demo.run(show).strip() == str(2**20)
    demo.run(mine)
    demo.run({**mine, "source": "other = 3"})
    assert demo.run(show).strip() == str(2**20 if demo.ids else 3)


def test_borrowing_from_another_lesson_does_not_change_which_lesson_this_is(demo):
    demo.run(code("overlap = lesson(1).overlap.answer"))
    assert "`stages` is already in use" in demo.run(code("stages = [1]"))


def test_the_lessons_own_cells_can_be_changed_freely(demo):
    cell = demo.cell("unit = 2")
    cell["source"] = cell["source"].replace("[size * unit]", "[size * unit, unit]")
    assert not demo.run(cell).strip() and demo.run(demo.cell("print(")).strip() == "3"
    assert "needs" not in demo.type("copy_seconds", DEF + "unit = 1\n    return unit")


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.name[:2])
def test_every_function_of_a_lesson_is_protected_and_none_of_its_cells_is_renamed(path):
    original = answers.Work(path, cells.read(path))
    work = answers.read(originals() / path.name, [original])
    assert not any(work.protect(cell["source"], "", ()).new for cell in work.code_cells)
    defined = bound(s for s in work.program if s.text.startswith(("def ", "from ")))
    in_stubs = {n for c in work.code_cells if work.is_stub(c) for n in bound(cells.statements(c))}
    for name in defined - in_stubs:
        assert work.protect(f"{name} = [1, 2]", "new", ()).new == {name}


def test_the_lessons_own_count_drops_a_pass_whose_def_is_now_misspelt(tab):
    tab.solve(copy_seconds=RIGHT)
    count = tab.cell("exercises.progress()")
    assert "1 of 3 passed" in tab.run(count)
    tab.type("copy_seconds", RIGHT.replace("copy_seconds", "copy_second"))
    assert "0 of 3 passed" in tab.run(count)
    tab.type("copy_seconds", RIGHT)
    assert "1 of 3 passed" in tab.run(count)
