"""How the checker treats any exercise."""

import dataclasses
import itertools
import re
import sys
import time
import tracemalloc
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import papergpu as pg
from papergpu.checker.exercise import Replaced
from papergpu.exercises import (
    Exercise,
    Feedback,
    Lesson,
    exhibit,
    explained,
    plain,
    require,
    within_time,
)
from papergpu.simulator.fft.callbacks import offsets_reversed

HINTS = ("First <hint>.", "Second hint.")


def exercise(answer=lambda n: 2 * n, **options):
    return Exercise("f", answer, HINTS, "Twice.", **{"cases": [(3,), (10,)]} | options)


def defined(source):
    names = {"np": np, "itertools": itertools, "time": time}
    exec(source, names)
    return names["f"]


@pytest.fixture
def shown(monkeypatch):
    """What a notebook would have shown above the verdict."""
    plt = pytest.importorskip("matplotlib.pyplot")  # Pyodide under Node has none
    outputs = []
    shell = SimpleNamespace(
        kernel=True,
        display_pub=SimpleNamespace(publish=outputs.append),
        display_formatter=SimpleNamespace(format=lambda note: [repr(note)]),
    )
    plt.close(plt.figure())  # matplotlib looks for IPython when it makes its first figure
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr("papergpu.draw.show", outputs.append)
    return outputs


def test_a_rule_and_a_function_can_name_a_mistake():
    def observe(answer, n):
        require(answer(n) >= 0, "negative", f"It gave {answer(n)}.", "Sizes are never negative.")
        return answer(n)

    task = exercise(observe=observe, diagnose=lambda got, wanted, n: "Squared." * (got == n * n))
    feedback = task.check(lambda n: -1)
    assert repr(feedback) == "✗ Not yet. Sizes are never negative.\nWith n = 3:\nIt gave -1."
    assert feedback.named
    assert task.check(lambda n: n * n).message == "Squared."
    assert not exercise(diagnose=lambda *_: 1 / 0).check(lambda n: n**3).named


def test_a_known_mistake_does_not_claim_another_error_of_its_type():
    task = exercise(mistakes=[("Not a list.", lambda n: len(n))])
    assert task.check(lambda n: len(n) + 1).message == "Not a list."
    assert "arguments" in task.check(lambda: 1).message


def test_changing_the_input_is_allowed_unless_the_exercise_says():
    def in_place(values):
        values.sort()
        return values

    cases = [([2, 1],)]
    assert exercise(lambda values: sorted(values), cases=cases).check(in_place).passed
    strict = exercise(lambda values: sorted(values), cases=cases, keeps_input=True)
    assert "changed its input" in strict.check(in_place).detail
    assert cases == [([2, 1],)]


def test_results_count_as_what_they_mean():
    task = exercise(lambda n: list(range(n)))
    for answer in (range, np.arange, lambda n: map(float, range(n)), lambda n: {*range(n)}):
        assert task.check(answer).passed != isinstance(answer(1), set)
        assert dataclasses.replace(task, any_order=True).check(answer).passed
    assert not dataclasses.replace(task, any_order=True).check(lambda n: [0, *range(n)]).passed
    grid = exercise((4, 8), cases=[()], observe=lambda g: pg.split((8, 8), g).bricks[0].shape)
    assert grid.check((np.int64(4), 32 / 4)).passed
    assert not grid.check((4, 8.5)).passed
    assert exercise(27.0, cases=[()], tolerance=0.01).check(26.9).passed
    assert plain({"a": {1: 2}.values()}) == {"a": [2]}


def test_a_pass_keeps_its_detail_and_the_picture_reuses_the_run(shown):
    calls = []

    def observe(answer, n):
        machine = pg.Machine("h100", devices=1)
        machine.upload(machine.malloc(8 * n), np.ones(n))
        exhibit(f"score {n}", machine.timeline)
        return answer(n)

    task = exercise(observe=observe)
    assert task.check(lambda n: calls.append(n) or n + n).detail == "score 10"
    assert calls == [3, 10]
    assert [text[:24] for text in shown] == ["The timeline of your run"]
    assert task.check(lambda n: 20).detail.endswith("score 3")
    assert "has not passed" in shown[1]


def test_any_callback_can_be_given_its_offsets_last_first(machine):
    def store(buffer, offset, value, data):
        data.append(offset.tolist())
        buffer[offset] = value

    line, seen = pg.split((3,), (1,)), []
    load = pg.jit(lambda buffer, offset, data: buffer[offset] * offset)
    plan = pg.plan_fft(machine, line, line, load=load, store=pg.jit(store))
    for order in (offsets_reversed(), nullcontext()):
        with order:
            output = plan.run([5, 6, 7], store_data=[seen]).output
        assert np.allclose(output, np.fft.fft([0, 6, 14]))
    assert seen == [[2, 1, 0], [0, 1, 2]]


def test_a_picture_is_limited_too(shown, impatient, capsys):
    task = exercise(picture=lambda answer: f"It is {answer(0)}.")
    assert task.check(defined("def f(n):\n while n == 0: print(n)\n return 2 * n")).passed
    assert (shown, capsys.readouterr().out) == ([], "")


def test_hints_and_the_solution_fold_out_of_the_html_alone():
    task = exercise()
    for feedback in (task.check(...), task.check(abs)):
        page = feedback._repr_html_()
        assert re.search(r"Hint 1.*First &lt;hint.*<details.*Second.*<details.*2 \* n", page, re.S)
        assert page.endswith("</details>" * 3 + "</div>")
        assert not re.search(r"hint\.|2 \* n|Twice", repr(feedback))
    assert "<details" not in task.check(task.answer)._repr_html_()
    assert HINTS[1] not in repr(task.hint())
    assert HINTS[1] in repr(task.hint())


def test_an_exercise_takes_its_solutions_name_one_hint_and_a_dict_of_mistakes():
    task = Exercise(answer=abs, cases=[(-2,)], hints="No sign.", mistakes={"Same.": lambda n: n})
    assert task.name == "abs"
    assert repr(task.hint()) == repr(task.hint()) == "Hint: No sign."
    assert task.check(lambda n: n + 0).message == "Same."


@pytest.mark.parametrize(
    ("rule", "diagnosis", "detail"),
    [
        (("Free it.",), "Free it.", ""),
        (("Is it freed?", "64 bytes are held."), "Is it freed?", "64 bytes are held."),
        (("leak", "64 bytes are held.", "Free it."), "Free it.", "64 bytes are held."),
        (("leak", "64 bytes are held."), "", "64 bytes are held."),
    ],
)
def test_a_rule_is_a_sentence_or_has_a_label_that_no_learner_sees(rule, diagnosis, detail):
    task = Exercise("one", 1, "Count.", observe=lambda answer: require(answer == 1, *rule))
    feedback = task.check(2)
    assert (feedback.fault, feedback.detail, feedback.named) == (rule[0], detail, bool(diagnosis))
    assert feedback.message == (diagnosis or "This is where it goes wrong.")
    assert task.check(1).passed


def test_an_exercise_explains_an_error_by_its_kind_its_status_or_a_pattern():
    def observe(answer):
        causes = {"past the end": "Kind.", "hipErrorOutOfMemory": "Status.", "zero": "Never."}
        with explained(causes | {re.compile("has no len"): "Pattern.", LookupError: "Class."}):
            answer(pg.Machine("h100"))

    task = Exercise("f", lambda machine: machine.malloc(8), "Think.", observe=observe)
    assert task.check(lambda m: m.memcpy(m.malloc(8), m.malloc(8), 16)).message == "Kind."
    assert task.check(lambda m: m.malloc(pg.GiB**2)).message == "Status."
    assert task.check(lambda m: len(3)).message == "Pattern."
    assert task.check(lambda m: [][0]).message == "Class."
    assert task.check(lambda m: {}["key"]).detail.startswith("It raised KeyError: 'key'")
    assert task.check(lambda m: 1 / 0).message.startswith("It divides by zero.")


def test_feedback_shows_the_learners_line_as_text_and_none_of_ours():
    def answer(n):
        raise ValueError("<script>" + "!" * 10**6)

    feedback = exercise().check(answer)
    assert feedback.detail.endswith('raise ValueError("<script>" + "!" * 10**6)')
    assert len(feedback.detail) < 1200
    assert "<script>" not in feedback._repr_html_()


@pytest.mark.parametrize(
    "body",
    [
        "while True: pass",
        "while True:\n  try:\n   n += 1\n  except Exception:\n   pass",
        "while True:\n  try:\n   while True: n += 1\n  except:\n   pass",
        "kept = []\n while 1:\n  try: sum(1 for _ in itertools.count())\n  except BaseException as e: kept.append(e)",  # noqa: E501
        "while True:\n  try: n += 1\n  finally: continue",
        "while True: time.sleep(0.01)",
        "while True:\n  if n < 0: yield n",
        "return [i for i in itertools.count() if i < 0]",
        "while n > 5: np.ones(3).sum()\n return 0",
    ],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_an_answer_that_never_ends_is_stopped(impatient, body):
    def debugger(frame, event, arg):
        return None

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        feedback = exercise().check(defined(f"def f(n):\n {body}"))
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert "does not seem to end" in feedback.message
    assert feedback.fault == "never ends"


def test_an_iterator_that_never_ends_is_cut_off():
    assert "never end" in exercise().check(itertools.count).message


@pytest.mark.parametrize(
    "guess", [itertools.count(), map(int, "a"), (n for n in itertools.count() if n < 0)]
)
def test_a_prediction_that_cannot_be_read_is_wrong(impatient, guess):
    assert "could not be read" in exercise([1, 2], cases=[()]).check(guess).message


def test_a_prediction_that_is_an_iterator_is_read_once(shown):
    task = exercise([0, 1], picture=str)
    assert task.check(iter([0, 1])).passed
    assert task.check([0, 1], picture=False).passed
    assert shown == ["[0, 1]"]


def test_a_result_that_cannot_be_compared_is_wrong():
    class Touchy:
        def __eq__(self, other):
            raise RuntimeError

    assert exercise().check(lambda n: Touchy()).status == "wrong"


def test_a_number_too_long_to_print_is_described():
    assert "about 5,001 digits" in exercise().check(lambda n: 10**5000).detail


def test_a_known_mistake_is_run_once_and_only_until_it_differs():
    ran = []
    task = exercise(mistakes=[("Thrice.", lambda n: ran.append(n) or 3 * n)])
    assert not task.check(lambda n: 6).passed
    assert ran == [10]
    assert task.check(lambda n: 3 * n).message == "Thrice."
    assert ran == [10, 3]


def test_an_honest_answer_on_a_slow_or_busy_computer_is_not_stopped(monkeypatch):
    clock = SimpleNamespace(cpu=0, wall=0)
    fake = SimpleNamespace(process_time=lambda: clock.cpu, monotonic=lambda: clock.wall)
    for module in ("limits", "outcomes"):
        monkeypatch.setattr(f"papergpu.checker.{module}.time", fake)

    def taking(cpu, wall):
        def answer(n):
            clock.cpu, clock.wall = clock.cpu + cpu, clock.wall + wall
            return n

        return answer

    assert exercise(taking(0, 0)).check(taking(1, 20)).passed
    assert exercise(taking(1, 1)).check(taking(20, 20)).passed
    assert not exercise(taking(0, 0)).check(taking(20, 20)).passed


def test_the_course_can_record_a_verdict_or_give_its_own(monkeypatch):
    hooks = [lambda task, judge: dataclasses.replace(judge(), record={"name": task.name})]
    monkeypatch.setattr("papergpu.checker.exercise.AROUND_CHECK", hooks)
    task = exercise()
    assert task.check(task.answer)._repr_mimebundle_() == ({}, {"papergpu": {"name": "f"}})
    hooks.append(lambda task, judge: Feedback("wrong", "That is old code."))
    assert task.check(task.answer).message == "That is old code."
    assert task.status == "wrong"


def test_a_retired_exercise_answers_every_call_with_one_line():
    old = Replaced("old", "new")
    for said in old.check(abs, picture=False), old.hint(), old.solution():
        assert re.fullmatch("`old` has been replaced by `new`.*", repr(said))
        assert not said.passed
    assert old.status == "not attempted"


def test_stop_ends_the_cell_with_one_line():
    def interrupted(n):
        raise KeyboardInterrupt

    before = sys.stdout, sys.gettrace()
    with pytest.raises(KeyboardInterrupt) as caught:
        exercise().check(interrupted)
    assert len(caught.value._render_traceback_()) == 1
    assert (sys.stdout, sys.gettrace()) == before


def test_what_an_answer_prints_is_cut(capsys):
    def chatty(n):
        for line in range(2000):
            print(line, "x" * 10_000)
        return 2 * n

    tracemalloc.start()
    feedback = exercise().check(chatty)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert feedback.passed
    assert re.fullmatch(r"It printed:\n0 x+ \.\.\.\n\.\.\. and 1,999 more lines", feedback.detail)
    assert peak < 2_000_000
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("body", ["...", "pass", "'''To do.'''", "raise NotImplementedError"])
def test_a_blank_answer_is_not_attempted(body):
    assert exercise().check(defined(f"def f(n):\n {body}")).status == "not attempted"


def test_only_the_untouched_stub_is_the_given_code():
    task = exercise(given=lambda n: n if n < 99 else 0)
    stub = "def f(size: int):\n '''Mine.'''\n return size if size < 99 else 0  # why?"
    assert task.check(defined(stub)).message == "This is still the given code."
    assert task.check(defined(stub.replace("<", "<="))).status == "wrong"

    def observe(answer):
        require(answer() < 5, "big", f"It holds {answer()}.")

    def whole(part):  # the same code, calling a part that may have been repaired
        return lambda: part()

    task = exercise(lambda: 1, cases=[()], observe=observe, given=whole(lambda: 9))
    assert task.check(whole(lambda: 9)).status == "not attempted"
    assert task.check(whole(lambda: 7)).status == "wrong"


def test_a_solution_prints_as_it_would_be_typed():
    def twice(n: int, by: int = 2) -> int:  # a comment
        return by * n

    _, second = (lambda n: n, lambda n, by=2: sum(map(lambda k: k * by, [n])))
    assert exercise(twice).solution().detail == "def twice(n, by=2):\n    return by * n"
    assert exercise(second).solution().detail == (
        "def f(n, by=2):\n    return sum(map(lambda k: k * by, [n]))"
    )
    assert exercise(lambda n: 7).solution().detail == "def f(n):\n    return 7"
    assert exercise(defined("def f(n): return n")).check(...).status == "not attempted"


def test_an_authors_slips_are_errors():
    with pytest.raises(RuntimeError, match=r"(?s)own solution fails.*ZeroDivisionError"):
        exercise(lambda n: n / 0).check(lambda n: n / 0)
    with pytest.raises(ValueError, match="tuples"):
        exercise(cases=[3, 10])
    with pytest.raises(ValueError, match="its solution"):
        Exercise("f", hints="Think.")
    with pytest.raises(ValueError, match="Give `name`"):
        Exercise(answer=lambda n: n, hints="Think.")
    with pytest.raises(ValueError, match="a hint"):
        Exercise("f", 1, None, "why")
    with pytest.raises(ValueError, match="Python name"):
        Exercise(None, 1, HINTS, "why")
    with pytest.raises(ValueError, match="list of pairs"):
        exercise(mistakes=[(abs, "The wrong way round.")])
    with pytest.raises(TypeError, match="list of Exercise"):
        Lesson(50, exercise())
    with pytest.raises(TypeError, match="number must be"):
        Lesson("50", [exercise()])
    with pytest.raises(ValueError, match="name of its own"):
        Lesson(50, [exercise(), exercise()])
    with pytest.raises(AttributeError, match="This lesson has: f"):
        Lesson(50, [exercise()]).g  # noqa: B018
    with pytest.raises(dataclasses.FrozenInstanceError):
        exercise().answer = abs


def test_a_checker_with_everything_spelt_out_works_as_the_short_one_does():
    def observe(answer, n):
        require(answer(n) > 0, "low", f"It gave {answer(n)}.", "Too low.")
        within_time(answer(n), 25, diagnosis="Too slow.")
        return answer(n)

    mistakes = [("Once.", lambda n: n)]
    task = Exercise("f", lambda n: 2 * n, HINTS, "Twice.", mistakes, [(3,), (10,)], observe)
    said = [task.check(lambda n, k=k: k * n).message for k in (0, 1, 2, 9)]
    assert said == ["Too low.", "Once.", "Twice.", "Too slow."]


def test_the_documented_lesson_works_in_a_folder_of_its_own(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/exercises.md").read_text(encoding="utf-8")
    module, cells = re.findall(r"```python\n(.*?)```", page, re.S)
    [said] = re.findall(r"```text\n(.*?)\n```", page, re.S)
    (tmp_path / "my_exercises.py").write_text(module, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    *setup, check = cells.splitlines()
    names = {}
    exec("\n".join(setup), names)
    del sys.modules["my_exercises"]  # another page's example has the same name
    assert repr(eval(check, names)) == said
    for each in names["exercises"]:
        assert each.check(each.answer).passed
        assert all(each.check(wrong).message == text for text, wrong in each.mistakes)


@pytest.mark.parametrize(
    ("detail", "shown"),
    [("", ">With n = 3.</pre>"), ("`n` <b>", ">With n = 3:\n<code>n</code> &lt;b&gt;</pre>")],
)
def test_a_detail_ends_its_sentence_and_shows_names_as_code(detail, shown):
    def observe(answer, n):
        require(answer(n) == n, "Give it back.", detail)

    exercise = Exercise("same", lambda n: n, ("Look.",), "Why.", cases=[(3,)], observe=observe)
    assert shown in exercise.check(lambda n: 0)._repr_html_()


@pytest.mark.parametrize(
    "items",
    [
        [np.array([1, 2]), np.array([3, 4])],
        [{1}, {2}],
        [{"a": 1}, {"a": 2}],
        [1j, 2, "three", None],
    ],
)
def test_any_order_holds_for_items_that_python_cannot_sort(items):
    task = Exercise("f", lambda: items, "Think.", any_order=True)
    assert task.check(lambda: items[::-1]).passed
    assert not task.check(lambda: [items[0]] * len(items)).passed


def test_a_prediction_of_a_whole_number_has_a_tolerance_only_if_it_is_given_one():
    roughly = Exercise("ms", 100, "Think.", tolerance=0.1)
    assert [roughly.check(ms).passed for ms in (100, 109, 90.5, 111)] == [True, True, True, False]
    assert not Exercise("size", 2**40, "Think.").check(2**40 + 1).passed
