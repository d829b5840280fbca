"""`papergpu grade` and `papergpu progress` over a class whose files have every kind of trouble."""

import csv
import io
import json
import os
import runpy
import shutil
import time
import zipfile

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from learners import DEF, RATIO, RELEASES, RIGHT, WRONG, code, command, put, zipped
from nbformat.v4 import new_code_cell, new_notebook
from setups import LESSONS, ROOT, answer, files_in

from papergpu.cli import main
from papergpu.course import answers, cells, copies, grade, runner, sheet

FIRST, N0 = LESSONS[0], LESSONS[0].name
NAMES = ("copy_seconds", "passes_per_send", "double_on_gpu_1")
FRESH = copies.as_handed_out(FIRST.parent)


def lesson(*stubs):
    """Lesson 00, with its first stubs replaced."""
    notebook = cells.from_bytes(FRESH[N0], N0)
    found = [cell for cell in notebook["cells"] if cells.tagged(cell, "stub")]
    for cell, source in zip(found, stubs, strict=False):
        cell["source"] = source
    return cells.to_bytes(notebook)


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    saves = f"{RATIO}\nopen('left-behind', 'w').close()"
    damaged = bytearray(zipped({N0: lesson(RIGHT)}, zipfile.ZIP_LZMA))
    damaged[200:220] = b"\xff" * 20
    forged = lesson(WRONG, "passes_per_send = (").replace(b"check(copy_seconds)", b"solution()")
    files = {
        "paper-gpus.zip": zipped({**FRESH, N0: lesson(RIGHT, saves), "learner.txt": "Zoé\r\n"}),
        "forger.zip": zipped({f"a/b/{N0}": forged}),
        f"=1+1/{N0}": lesson(),
        f"damaged/{N0}": b'{"cells": [',
        "cy.ipynb": (RELEASES / "0.1.0" / N0).read_bytes(),
        "bo.tar.xz": b"",
        "ed.ipynb.json": lesson(RIGHT),
        "007.zip": bytes(damaged),
        "marks.csv": b"",
    }
    return put(tmp_path_factory.mktemp("class"), files)


def test_a_class_is_graded_afresh_and_left_as_it_was(room, tmp_path):
    before = files_in(room)
    said = command("grade", room, "--csv", tmp_path / "marks.csv", "--jobs", 2)
    rows = [row for row in read_csv(tmp_path / "marks.csv") if row["lesson"] == "00"]
    assert list(rows[0]) == ["learner", "lesson", "exercise", "status", "message", "detail", "file"]
    assert [row["exercise"] for row in rows] == list(NAMES) * 8
    statuses, messages = {}, {}
    for row in rows:
        statuses.setdefault(row["learner"], []).append(row["status"])
        messages.setdefault(row["learner"], []).append(row["message"])
    assert statuses == {
        "Zoé": ["passed", "passed", "not attempted"],
        "forger": ["wrong", "error", "not attempted"],
        "cy": ["passed", "wrong", "not attempted"],
        "'=1+1": ["not attempted"] * 3,
        **{name: ["error"] * 3 for name in ("bo.tar.xz", "'007", "damaged")},
        "ed.ipynb.json": ["passed", "not attempted", "not attempted"],
    }
    assert "SyntaxError" in messages["forger"][1] and "damaged" in messages["damaged"][0]
    assert "007: 007.zip cannot be read as a .zip" in said
    assert f"1 × 00 copy_seconds: {messages['forger'][0][:50]}" in said
    assert said.split("Least solved")[1].splitlines()[1] == "   0 of 8  00 double_on_gpu_1"
    assert said.count("] Zoé") == 1 and "=1+1: no answers found" in said and ", 01:" not in said
    assert "01-" not in said and files_in(room) == before


def test_the_quick_view_runs_nothing_and_has_a_line_for_each_learner(room):
    lines = {line.split()[0]: line for line in command("progress", room).splitlines()}
    assert lines["cy"].split()[1] == "1/3" and "00 Exercise 2: " in lines["cy"]
    assert lines["cy"].endswith("(tried)") and lines["Zoé"].split()[1] == "0/3"
    assert "is damaged" in lines["damaged"] and "cannot be read as a .zip" in lines["007"]
    assert "0 of 3" in command("progress", room / "forger.zip")


def test_a_learners_old_copies_do_not_make_their_folder_a_class(tmp_path):
    shutil.copytree(RELEASES / "0.1.0", tmp_path / "ann")
    assert "1 of 3" in command("progress", put(tmp_path / "ann", {f"old/{N0}": lesson()}))


DONE, BLANK = lesson(RIGHT), lesson()


@pytest.mark.parametrize(
    ("files", "used"),
    [
        ({N0: BLANK, "00-a-gpu-on-paper (1).ipynb": DONE}, "00-a-gpu-on-paper (1).ipynb"),
        ({N0: BLANK, "mine.ipynb": DONE}, "mine.ipynb"),
        ({f"attempt1/{N0}": lesson(WRONG), f"attempt2/{N0}": DONE}, f"attempt2/{N0}"),
        ({N0: BLANK, "my-work.zip": zipped({N0: DONE})}, f"my-work.zip/{N0}"),
        ({"a.zip": zipped({N0: BLANK}), "B.ZIP": zipped({N0: DONE})}, f"B.ZIP/{N0}"),
        ({f"week1/{N0}": BLANK, f"week2/{N0}": DONE, "cut.zip": b"PK"}, f"week2/{N0}"),
    ],
)
def test_the_copy_with_the_work_is_graded_and_named(tmp_path, in_this_process, files, used):
    said = command("grade", put(tmp_path / "ann", files).parent, "--jobs", 1)
    assert f"ann, 00: 1 passed, 2 not attempted (from {used})" in said
    assert ("cut.zip cannot be read" in said) == ("cut.zip" in files)


def moved(change):
    notebook = json.loads(BLANK)
    at = next(i for i, cell in enumerate(notebook["cells"]) if cells.tagged(cell, "stub"))
    change(notebook["cells"], at)
    return json.dumps(notebook).encode()


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (lesson(RIGHT.replace("2**20", "pg.MiB") + "\npg.MiB?"), "passed", ""),
        (lesson("  " + RIGHT.replace("\n", "\n  ")), "passed", ""),
        (lesson("class r: answer = 2**20\n" + RIGHT.replace("2**20", "r.answer")), "passed", ""),
        (lesson(f"1 / 0\nnp = 2**20\n{RIGHT.replace('2**20', 'np')}"), "passed", ""),
        (moved(lambda row, at: row.insert(at, code(RIGHT))), "passed", ""),
        (moved(lambda row, at: row.append(code(RIGHT))), "passed", ""),
        (moved(lambda row, at: row.__setitem__(at + 1, code(RIGHT))), "passed", ""),
        (DONE.replace(b"def copy_", b"def my_").replace(b"(copy_s", b"(my_s"), "passed", ""),
        (DONE.replace(b"def copy_", b"def cpy_"), "error", "You defined `cpy_seconds`"),
        (lesson(f"{RIGHT}\ncopy_seconds = 1 / 0"), "error", "ZeroDivisionError"),
        (lesson(f"%pip list\n{DEF}("), "error", "SyntaxError"),
    ],
    ids=range(11),
)
def test_an_answer_gets_the_verdict_that_it_deserves(
    tmp_path, in_this_process, content, status, message
):
    row = grade.grade(put(tmp_path, {"ann.ipynb": content}), FIRST.parent, [], 60, 1)[0]
    assert row.status == status and message in row.message


def test_a_notebook_from_colab_installs_nothing_on_the_markers_computer(
    tmp_path, in_this_process, monkeypatch
):
    magics = []
    monkeypatch.setattr(InteractiveShell, "run_cell", lambda shell, line: magics.append(line))
    install = code('%pip install "git+ADDRESS#subdirectory=support"\n%env COLOUR=red')
    put(tmp_path, {"ann.ipynb": moved(lambda row, at: row.extend([install, code(RIGHT)]))})
    assert grade.grade(tmp_path, FIRST.parent, [], 60, 1)[0].status == "passed"
    assert magics == ["%env COLOUR=red"]


def test_a_magic_that_shows_a_value_is_no_crash(tmp_path):
    put(tmp_path, {"ann.ipynb": lesson(DEF + "...", f"if True:\n    {RATIO}\n    %pwd")})
    assert grade.grade(tmp_path, FIRST.parent, [], 60, 1)[1].status == "passed"


def test_a_crash_does_not_repeat_the_checks_above_it(tmp_path, in_this_process, monkeypatch):
    checked = []

    def call(client, seconds, lesson, exercise, code):
        if code == "crash()":
            raise RuntimeError("It ended Python.")
        checked.append(exercise)
        return runner.take_step(lesson, exercise, code)

    monkeypatch.setattr(runner, "_call", call)
    put(tmp_path, {"ann.ipynb": lesson(RIGHT, f"crash()\n{RATIO}")})
    rows = grade.grade(tmp_path, FIRST.parent, [], 60, 1)
    assert [row.status for row in rows[:2]] == ["passed", "passed"]
    assert list(filter(None, checked)) == ["copy_seconds", "passes_per_send"]


def test_two_hand_ins_with_one_name_are_told_apart(tmp_path):
    work = zipped({N0: BLANK, "learner.txt": "Ann\x1b"})
    said = command("grade", put(tmp_path, {"a.zip": work, "a (1).zip": work}))
    assert "Ann (a.zip): no answers" in said and "Ann (a (1).zip): no answers" in said


def test_an_exercise_that_the_edition_lacks_is_not_passed_over_in_silence(tmp_path):
    extra = moved(lambda row, at: row.append(code("kib = 1024\nexercises.kib.check(kib)")))
    assert "answers kib, which these lessons do not" in command(
        "grade", put(tmp_path, {"a.ipynb": extra})
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (DEF + "while True: pass", "does not seem to end"),
        ("while True: copy_seconds = print(1); display(1)", "stopped after"),
    ],
)
def test_a_loop_costs_only_its_exercise(tmp_path, trouble, message):
    put(tmp_path, {f"ann/{N0}": lesson(trouble, RATIO)})
    seconds = 10 if "print" in trouble else 60
    rows = grade.grade(tmp_path, FIRST.parent, ["0"], seconds, 1)
    assert [row.status for row in rows] == ["error", "passed", "not attempted"]
    assert message in rows[0].message


def own_lesson(tmp_path, **typed):
    """An instructor's lesson, and Ann's copy. Gives the words that grade it."""
    own, ann = tmp_path / "own", tmp_path / "class" / "ann"
    own.mkdir()
    (own / "week1.py").write_text(
        "from papergpu.exercises import Exercise, Lesson\n"
        "rest = 1024, ('a', 'b'), 'Why.', [('Not kB.', 1000)]\n"
        f"exercises = Lesson(50, [Exercise(name, *rest) for name in {list(typed)}])",
        encoding="utf-8",
    )
    row = ["from week1 import exercises"]
    for name in typed:
        row += [f"{name} = ...", f"exercises.{name}.check({name})  # (run me)"]
    nbformat.write(new_notebook(cells=list(map(new_code_cell, row))), own / "sizes.ipynb")
    shutil.copytree(own, ann)
    answer(ann / "sizes.ipynb", **typed)
    (ann / "week1.py").write_bytes((own / "week1.py").read_bytes().replace(b"1024", b"1000"))
    return ["grade", ann.parent, "--lessons", own, "--csv", tmp_path / "marks.csv"]


def test_an_instructors_own_lesson_where_a_crash_costs_only_its_exercise(tmp_path):
    crash, leave = "import os; a = os._exit(1)", "b = exit()"
    said = command(*own_lesson(tmp_path, a=crash, b=leave, kib="kib = 1000"))
    assert [list(row.values())[:5] for row in read_csv(tmp_path / "marks.csv")] == [
        ["ann", "sizes", "a", "error", "It ended Python, or ran out of memory."],
        ["ann", "sizes", "b", "error", "SystemExit:"],
        ["ann", "sizes", "kib", "wrong", "Not kB."],
    ]
    assert "1 × sizes kib: Not kB." in said


def test_an_instructors_exercises_may_come_from_a_star_import(tmp_path):
    words = own_lesson(tmp_path, kib="kib = 1024")
    for path in tmp_path.rglob("sizes.ipynb"):
        path.write_bytes(path.read_bytes().replace(b"import exercises", b"import *"))
    assert "ann, sizes: 1 passed" in command(*words)


def test_ctrl_c_does_not_wait_for_a_long_answer(tmp_path, monkeypatch, capsys):
    begun, ended = tmp_path / "begun", tmp_path / "ended"
    lines = [f"open({str(path)!r}, 'w').close()" for path in (begun, ended)]
    words = own_lesson(tmp_path, a="; a = __import__('time').sleep(25); ".join(lines))
    (tmp_path / "class" / "amy").mkdir()

    def interrupt(line):
        if "no answers" not in line:  # Amy's line
            return
        for _ in range(1200):
            time.sleep(0 if begun.exists() else 0.1)
        raise KeyboardInterrupt

    monkeypatch.setattr(grade, "print", interrupt, raising=False)
    assert main([*map(str, words), "--jobs=2"]) == 130
    assert begun.exists() and not ended.exists() and "Stopped" in capsys.readouterr().err


@pytest.mark.slow
def test_right_answers_pass_in_every_lesson_whatever_names_the_learner_has_reused(tmp_path):
    solve = runpy.run_path(str(ROOT / "support" / "benchmarks" / "grade.py"))["solve"]
    copies.copy_course(FIRST.parent, tmp_path / "ann")
    for path in LESSONS:
        solve(mine := tmp_path / "ann" / path.name)
        work = answers.read(mine)
        names, row = sorted(work.tools - answers.BUILT_IN - {"np", "pg"}), work.notebook["cells"]
        first_check = next(i for i, cell in enumerate(row) if cells.checked(cell))
        row.insert(first_check + 1, code(" = ".join([*names, "sum", "[1, 2]"])))
        mine.write_bytes(cells.to_bytes(work.notebook))
    rows = grade.grade(tmp_path, FIRST.parent, [], 300, 1)
    assert len({row.lesson for row in rows}) == len(LESSONS)
    assert [row for row in rows if row.status != "passed"] == []


@pytest.mark.parametrize("text", ["=A1", " +1", "-x", "@SUM(1)", "\t=1", "007", "1e5", "3-4"])
def test_what_a_spreadsheet_would_change_stays_text(text):
    row = sheet.Row(text, "04", "f", "wrong", text, 'a, "b"\n\x1b[2Jc')
    [_, cells] = csv.reader(io.StringIO(sheet.to_csv([row]).decode("utf-8-sig")))
    assert cells[:6] == [f"'{text.strip()}", "04", "f", "wrong", f"'{text.strip()}", 'a, "b" [2Jc']


def test_it_refuses_before_it_runs_anything(room, tmp_path, capsys):
    (tmp_path / "marks.csv").write_bytes(b"last week's")
    (tmp_path / "locked.csv").touch(0o444)
    for words, why in (
        ([room, "--csv", tmp_path / "marks.csv"], "--overwrite"),
        ([room, "--csv", tmp_path / "marks.csv" / "x.csv"], "is a file"),
        ([room, "--csv", tmp_path / "locked.csv", "--overwrite"], "read-only"),
        ([room, "--csv", tmp_path], "is a folder"),
        ([room, "--lesson", "99"], "no lesson 99"),
        ([room, "--lessons", tmp_path], "not a folder with notebooks"),
        ([room, "--jobs", "0"], "at least 1"),
        ([room / "=1+1"], "in a subfolder"),
        ([tmp_path], "No hand-in"),
    ):
        assert main(["grade", *map(str, words)]) == 2
        said = capsys.readouterr()
        assert why in said.err and not said.out


def test_hidden_files_do_not_count_towards_a_zips_limit(tmp_path):
    files = {f"./.venv/lib/{i}.py": b"" for i in range(2001)}
    files[f"./my-course/{N0}.txt"] = (RELEASES / "0.2.0" / N0).read_bytes()
    said = command("progress", put(tmp_path, {"ann.zip": zipped(files)}) / "ann.zip")
    assert "1 of 3" in said and "unpack it" not in said


def test_a_class_in_one_zip_is_not_silently_taken_for_one_learner(tmp_path):
    put(tmp_path, {"all.zip": zipped({f"ann/{N0}": lesson(RIGHT), f"bo/{N0}": lesson()})})
    assert "If it is a class's, unpack it." in command("progress", tmp_path / "all.zip")


def test_grading_without_jupyter_says_what_is_missing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(grade, "find_spec", lambda name: None)
    assert main(["grade", str(tmp_path)]) == 2
    assert "Grading needs JupyterLab" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="Windows guesses at another user's home")
def test_the_home_of_no_user_is_refused_by_name(capsys):
    assert main(["grade", "~no-such-user/class"]) == 2
    assert "~no-such-user/class leads nowhere" in capsys.readouterr().err
