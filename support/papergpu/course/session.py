"""Follows the cells of a running notebook, so that a check judges the code that the learner sees.

Python remembers every definition, even one whose cell has since been edited, broken or deleted.
So this keeps each statement that has run, and the latest text of each cell, and compares the two.
"""

import ast
import builtins
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from papergpu.checker.exercise import AROUND_CHECK, Exercise
from papergpu.checker.feedback import Feedback
from papergpu.checker.lesson import SAVED_PROGRESS

from . import answers, cells, editions, progress, verdicts
from .answers import Answer, Protected, Work
from .console import reason
from .statements import MINE, Check, Statement, bound, parse

RUN_ALL = (
    "If a cell above makes it, that cell has not run since Python started: choose Run ▸ Run All "
    "Cells. Your answers are kept."
)
NO_LESSON = Work(Path(), {"cells": [], "metadata": {}})


class Session:
    """The state of one IPython shell. Its methods are called by IPython and by the checker."""

    def __init__(self, shell: Any) -> None:
        self.shell, self.folder = shell, Path.cwd()
        self.work = NO_LESSON  # the lesson, as it was saved when it began to run
        self.history: list[Statement] = []  # in the order that they ran
        self.texts: dict[str, str] = {}  # each cell's source when it last ran, by the cell's id
        self.saved_at: dict[str, float] = {}  # and the notebook file's modification time then
        self.cell = Protected(())  # the latest one to start
        self.running: list[Statement] = []  # the statements of the cell that is running
        self.skipped: set[str] = set()  # the hashes of its statements that will not be run
        self.records: list[verdicts.Record] = []  # of the checks made since Python started
        self.checked: dict[str, Check] = {}  # the latest call of each exercise's check
        for source in shell.history_manager.input_hist_raw:  # up to the cell that imports us
            self.history += self.running
            self.texts[source] = source
            self.running = list(map(self.work.with_star_names, parse(source)))

    def before_cell(self, info: Any) -> None:
        """Note the cell's new text, and decide what in it to rename or leave out."""
        source, request = info.raw_cell, {}
        with suppress(AttributeError, KeyError, TypeError):  # a terminal has no requests
            request = dict(self.shell.kernel.get_parent()["metadata"])
        cell_id = getattr(info, "cell_id", None) or request.get("cellId")
        key = cell_id or self._misspelt_cell(source) or source
        # Forget the errors and the renamed names of deleted cells, and of this cell's old text.
        gone = {self.texts.pop(id, None) for id in (*request.get("deletedCells", ()), key)}
        self.history = [each for each in self.history if not (each.error and each.cell in gone)]
        taken = [each for each in self.cell.taken if each.cell not in gone]
        self.cell = self.work.protect(source, key, taken)
        self.running = list(self.cell.statements)
        for name in sorted(self.cell.new):
            self.shell.user_ns[name + MINE] = self.shell.user_ns.get(name, vars(builtins).get(name))
            self._say(
                f"The name `{name}` is already in use. The lesson keeps its own, and yours is "
                f"stored as `{name}{MINE}`. It is clearer to choose another name."
            )
        for name in sorted(self.cell.lessons):
            self._say(f"This cell uses the lesson's `{name}`. For yours, write `{name}{MINE}`.")
        for each in self.cell.statements:
            if cell_id and self.work.hides_answer(each, self._visible()):
                self.running.remove(each)
                self.skipped.add(each.meaning)
                name = min(each.binds & self.work.answer_names)
                self._say(f"`{name}` is still your answer from another cell.")
        self.texts[key], self.saved_at[key] = source, _save_time(self.folder)

    def visit(self, tree: ast.Module) -> ast.Module:
        """IPython passes each cell through this before it runs it."""
        if self.skipped:
            hashes = {node: parse(ast.unparse(node))[0].meaning for node in tree.body}
            tree.body = [node for node in tree.body if hashes[node] not in self.skipped]
        if self.running:  # not for code that the editor itself runs between cells
            self.cell.renaming.apply(tree)
        return tree

    def after_cell(self, result: Any) -> None:
        """Note what ran. If there was an error, the statements from its line on did not."""
        error = result and (result.error_before_exec or result.error_in_exec)
        line = getattr(error, "lineno", 0) if error else sys.maxsize
        for frame, number in traceback.walk_tb(error.__traceback__ if error else None):
            if frame.f_globals is self.shell.user_ns:
                line = number
                break
        for each in self.running:
            failed = error and (getattr(each.node, "end_lineno", None) or 0) >= (line or 0)
            why = each.error or (f"{type(error).__name__}: {error}"[:300] if failed else "")
            self.history.append(replace(each, error=why))
        source = self.running[-1].cell if self.running else ""
        self.running, self.skipped = [], set()
        self._find_lesson(source)
        if type(error) is NameError and error.name:
            advice = f"Python does not know `{error.name}` yet. {RUN_ALL}"
            self._say(self._misspelling(error.name) or advice)

    def around_check(self, exercise: Exercise, judge: Callable[[], Feedback]) -> Feedback:
        """Refuse an answer that is out of date, or else judge it and record the verdict."""
        if not (answer := self._answer_to(exercise)):
            return judge()
        if objection := self._objection(answer):
            return Feedback("wrong", objection, named=True)
        feedback = judge()
        if feedback.status == "not attempted":
            misspelt = next(filter(None, map(self._misspelling, sorted(answer.check.uses))), "")
            return replace(feedback, message=misspelt or feedback.message)
        record = verdicts.record(answer, feedback.status, [self.folder])
        self.records.append(record)
        self.checked[answer.check.name] = answer.check
        try:
            verdicts.save(self.folder, record)
        except OSError as error:
            self._say(f"This pass is kept only in the output below. {reason(error)}")
        return replace(feedback, record=record)

    def statuses(self, work: Work) -> dict[str, str]:
        """Each exercise's status: as saved, unless its answer has changed since the save."""
        records = verdicts.saved_in(self.folder) + self.records
        found = progress.statuses(work, records)
        known = {each["key"]: each["status"] for each in records}
        saved = {each.meaning for each in work.program}
        for name in found:
            now = Answer(self.checked.get(name, work.checks[name]), self.history)
            if name in self.checked and self._objection(now):
                found[name] = "wrong"
            elif now.check != work.checks[name] or {s.meaning for s in now.statements} - saved:
                found[name] = known.get(verdicts.key(now, [self.folder]), "not attempted")
        return found

    def _answer_to(self, exercise: Exercise) -> Answer | None:
        for i, each in enumerate(self.running):
            for check in each.checks:
                with suppress(NameError, AttributeError):
                    if eval(check.exercise, self.shell.user_ns) is exercise:
                        return Answer(check, self.history + self.running[:i])
        return None

    def _objection(self, answer: Answer) -> str:
        """A message if the answer that Python holds is not the one in the notebook, or else ""."""
        texts = dict(self.texts)
        with suppress(OSError, ValueError):  # an edit that was saved, but never run
            time = _save_time(self.folder)
            saved_since = {key for key, then in self.saved_at.items() if then != time}
            for cell in cells.read(_notebook_path(self.folder))["cells"] if saved_since else ():
                if cell["id"] in saved_since & texts.keys():
                    texts[cell["id"]] = cells.code(cell)
        shown = {each.meaning for text in texts.values() for each in parse(text)}
        for each in reversed(answer.statements):
            name = min(each.makes & answer.check.uses or each.makes)
            if each.error:
                return f"The cell that makes `{name}` did not run to its end. {each.error}"
            is_our_copy = each.text == f"{name} = {name.removesuffix(MINE)}"
            if each.meaning not in shown and not is_our_copy:
                stale = f"Python has an earlier `{name}`, which your notebook no longer shows."
                advice = "Run the cell that makes it and those that use it, then this one."
                return self._misspelling(name) or f"{stale} {self.history[-1].error or advice}"
        return ""

    def _visible(self) -> list[Statement]:
        return [self.work.with_star_names(s) for text in self.texts.values() for s in parse(text)]

    def _misspelling(self, name: str) -> str:
        return self.work.misspelling(name, self._visible())

    def _misspelt_cell(self, source: str) -> str | None:
        """With no cell ids: the cell that this one replaces, if it misspells an answer's name."""
        functions = [each for each in parse(source) if isinstance(each.node, ast.FunctionDef)]
        for name in self.work.answer_names - bound(functions):
            if self.work.misspelling(name, functions):
                makers = [key for key, text in self.texts.items() if name in bound(parse(text))]
                return makers[-1] if makers else None
        return None

    def _find_lesson(self, source: str) -> None:
        number = answers.lesson_number(source)
        # Once the lesson is known, a later `lesson(1).overlap.answer` must not switch to lesson 1.
        is_first = number is not None and self.work is NO_LESSON
        if is_first or "exercises" in bound(self.cell.statements):
            self.folder = Path.cwd()
            self.work = saved_lesson(self.folder, number)
            verdicts.keep_passes(self.work, verdicts.saved_in(self.folder))

    def _say(self, message: str) -> None:
        data, metadata = self.shell.display_formatter.format(Feedback("note", message))
        self.shell.display_pub.publish(data, metadata)


SESSIONS: list[Session] = []  # at most one


def _notebook_path(folder: Path) -> Path:
    """The running notebook's path as the kernel started. After a rename there is no such file."""
    return folder / Path(os.environ.get("JPY_SESSION_NAME", "")).name


def _save_time(folder: Path) -> float:
    return path.stat().st_mtime if (path := _notebook_path(folder)).is_file() else 0


def saved_lesson(folder: Path, number: int | None) -> Work:
    """The running notebook as last saved, or else the likeliest copy of it, or its original."""
    originals: list[Work] = []
    with suppress(OSError, ValueError):
        originals = editions.lessons(editions.of(folder))
    others = [] if number is None else folder.glob("[!.]*.ipynb")
    for path in (_notebook_path(folder), *sorted(others, key=lambda path: len(path.name))):
        with suppress(OSError, ValueError):
            if Work(path, cells.read(path)).number == number:
                return answers.read(path, originals)
    same = [each for each in originals if number is not None and each.number == number]
    return Work(folder / "unsaved", same[0].notebook, same[0]) if same else NO_LESSON


def saved_progress(number: int, latest: dict[str, str]) -> dict[str, str]:
    """For Lesson.progress. `latest` has the checks made since Python started."""
    if SESSIONS:
        return SESSIONS[0].statuses(saved_lesson(SESSIONS[0].folder, number))
    saved = progress.statuses(saved_lesson(Path.cwd(), number), verdicts.saved_in(Path.cwd()))
    return saved | latest if saved else {}


def start() -> None:
    """Follow the notebook that Python is running in, if there is one."""
    SAVED_PROGRESS[:] = [saved_progress]
    if (ipython := sys.modules.get("IPython")) and (shell := ipython.get_ipython()):
        load_ipython_extension(shell)


def load_ipython_extension(shell: Any) -> None:
    """The course's kernel calls this as it starts, to give advice even before any import."""
    if not SESSIONS:
        SESSIONS.append(session := Session(shell))
        shell.events.register("pre_run_cell", session.before_cell)
        shell.events.register("post_run_cell", session.after_cell)
        shell.ast_transformers.append(session)
        AROUND_CHECK.append(session.around_check)
