"""The command `papergpu grade`: run each learner's notebooks afresh, and check their answers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from threading import Event

from . import editions, handins, runner
from .answers import Work
from .console import printable
from .editions import label
from .handins import Handin
from .sheet import Row, tally
from .verdicts import BEST_FIRST


def grade(folder: Path, edition: Path, only: list[str], seconds: int, jobs: int) -> list[Row]:
    """A row for each learner and each exercise of the lessons that anyone has handed in."""
    if not find_spec("nbclient"):
        raise ValueError("Grading needs JupyterLab. `papergpu check` says how to get it.")
    originals = editions.lessons(edition)
    lessons, rows = _chosen(originals, only, edition), []
    if folder.is_dir() and handins.is_one_learners(folder):
        raise ValueError(f"{folder} is one learner's. Put each learner's in a subfolder or a .zip.")
    with ExitStack() as stack:
        room = stack.enter_context(handins.of_class(folder, originals))
        handed_in = {work.original for handin in room for work in handin.works}
        lessons = [lesson for lesson in lessons if only or lesson in handed_in]
        for handin in room:
            for note in _not_graded(handin):
                print(printable(f"{handin.learner}: {note}"))
        if not room or not lessons:
            raise ValueError(
                f"No hand-in in {folder} has any of the lessons in {edition}. "
                "For lessons of your own, add --lessons FOLDER."
            )
        pool, stop = ThreadPoolExecutor(jobs), Event()
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stop.set)  # first, so that Ctrl-C does not wait for the running notebooks
        results = [[pool.submit(_rows, h, each, seconds, stop) for each in lessons] for h in room]
        for count, (handin, futures) in enumerate(zip(room, results, strict=True), 1):
            lines = []
            for lesson, future in zip(lessons, futures, strict=True):
                rows += (new := future.result())
                if files := {row.file for row in new if row.status != "not attempted"} - {""}:
                    source = _from(files, handin, lesson)
                    lines.append(f", {label(lesson.path)}: {tally(new)}{source}")
            for line in lines or [": no answers found"]:
                print(f"[{count}/{len(room)}] {handin.learner}{line}")
    return rows


def _from(files: set[str], handin: Handin, lesson: Work) -> str:
    """Names the files that were used, unless there is one copy under its usual name."""
    names = [work.path.name for work in handin.works if work.original is lesson]
    return "" if names == [lesson.path.name] else f" (from {', '.join(sorted(files))})"


def _chosen(originals: list[Work], only: list[str], edition: Path) -> list[Work]:
    found = [work for work in originals if work.checks]
    if not found:
        raise ValueError(f"No notebook in {edition} calls exercises.NAME.check(...).")
    labels = [label(work.path) for work in found]
    wanted = [word.zfill(2) if word not in labels else word for word in only]
    if unknown := [word for word in wanted if word not in labels]:
        raise ValueError(f"There is no lesson {unknown[0]}. There are: {', '.join(labels)}.")
    return [work for work in found if not only or label(work.path) in wanted]


def _not_graded(handin: Handin) -> list[str]:
    """The files that cannot be read, and the answers to exercises that the edition lacks."""
    notes = list(handin.problems)
    for work in handin.works:
        others = work.checks.keys() - (work.original.checks if work.original else ())
        if names := ", ".join(sorted(filter(work.answers, others))):
            file = handin.name_of(work)
            notes.append(f"{file} answers {names}, which these lessons do not have.")
    return notes


def _rows(handin: Handin, lesson: Work, seconds: int, stop: Event) -> list[Row]:
    """Each exercise's best verdict in any of the learner's copies of the lesson."""
    blank = Row(handin.learner, label(lesson.path), "", "not attempted", "")
    copies = [work for work in handin.works if work.original is lesson]
    if not copies:
        why = " ".join(handin.problems) or f"{lesson.path.name} was not handed in."
        blank = replace(blank, status="error", message=why)
    rows = {name: [replace(blank, exercise=name)] for name in lesson.checks}
    for work in copies:
        for name, verdict in runner.run(work, lesson, seconds, stop):
            row = Row(blank.learner, blank.lesson, name, *verdict, handin.name_of(work))
            rows[name].insert(-1, row)  # before the blank, which then loses a tie
    return [min(each, key=lambda row: BEST_FIRST.index(row.status)) for each in rows.values()]
