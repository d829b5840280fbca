"""Saved verdicts. Each one counts only while its answer and its exercise are unchanged.

A verdict's record has a key, which is a hash of those two. It counts for any answer with that key,
wherever it is found: in a check's output, in a notebook's metadata, or as a file in `passes`.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from papergpu.checker.exercise import Exercise
from papergpu.checker.feedback import HEADINGS

from . import cells, folders, stamps
from .answers import Answer, Work
from .statements import Statement, behind, digest, module_of, parse

FORMAT = 1
PASSES = "passes"
BEST_FIRST = ("passed", "wrong", "error", "not attempted")
PASSED, WRONG = HEADINGS["passed"][0], HEADINGS["wrong"][0]  # how a verdict's words start
Record = dict[str, Any]
FIELDS = {"format": int, "lesson": int | None, "exercise": str, "key": str, "status": str}


def record(answer: Answer, status: str, places: Sequence[Path]) -> Record:
    """The record of a verdict. `places` are the folders that may have the notebook's modules."""
    about = {"format": FORMAT, "lesson": answer.lesson, "exercise": answer.check.name}
    return about | {"key": key(answer, places), "status": status}


def key(answer: Answer, places: Sequence[Path]) -> str:
    code = [*answer.statements, *parse(answer.check.argument)]
    return digest(task(answer, places), _code_digest(code, places))


def task(answer: Answer, places: Sequence[Path]) -> str:
    """A hash of the exercise. For a trainer's own, which we cannot import, hash its code."""
    if exercise := course_exercises(answer.lesson).get(answer.check.name):
        return _exercise_digest(exercise)
    return _code_digest(behind(answer.before, {answer.check.owner}), places)


@cache
def course_exercises(lesson: int | None) -> dict[str, Exercise]:
    exercises = import_module("papergpu.exercises")  # by name, because it imports this module
    return {e.name: e for e in exercises.lesson(lesson)} if lesson in exercises.LESSONS else {}


@cache
def _exercise_digest(exercise: Exercise) -> str:
    """A hash that changes with the solution, cases or tolerance, but not with hints or messages."""
    value = _rounded([exercise.answer, exercise.cases, exercise.tolerance])
    functions = [s.meaning for s in parse(exercise.solution().detail) if hasattr(s.node, "body")]
    return digest(exercise.name, value, functions)


def _rounded(value: Any) -> Any:
    """The numbers and strings in a value, without the last digits that vary between computers."""
    if isinstance(value, list | tuple | dict):
        return [_rounded(part) for part in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, Real):
        return f"{float(value):.6g}"
    return value if isinstance(value, str) else None


def _code_digest(statements: Sequence[Statement], places: Sequence[Path]) -> str:
    """A hash of the code that ignores how often, and in which order, independent cells ran."""
    parts: list[object] = []
    for each in sorted(statements, key=lambda each: sorted(each.makes)[:1]):
        if each.meaning not in parts or each.makes & each.uses:  # `x += 1` counts each time
            parts.append(each.meaning)
            if module := module_of(each, places):
                parts.append(stamps.of_file(module))
    return digest(parts)


def save(folder: Path, new: Record) -> None:
    """Keep a pass as a file of its own, so that no two kernels or hand-ins write the same one."""
    name = f"{PASSES}/{new['lesson'] or 0:02}-{new['exercise']}-{new['key']}.json"
    if new["status"] == "passed" or (folder / name).exists():
        folders.save(folder, {name: json.dumps(new).encode()})


def saved_in(folder: Path, pattern: str = f"{PASSES}/*.json") -> list[Record]:
    found = []
    for path in sorted(folder.glob(pattern)):
        with suppress(OSError, ValueError, RecursionError):  # Run All replaces a damaged one
            if path.is_file() and path.stat().st_size < 1000:
                found.append(json.loads(path.read_bytes()))
    return _valid(found)


def _valid(records: Iterable[Any]) -> list[Record]:
    return [
        each
        for each in records
        if isinstance(each, dict) and each.get("format") == FORMAT
        if all(isinstance(each.get(name, ...), kind) for name, kind in FIELDS.items())
    ]


def _stored_in(work: Work) -> tuple[list[Record], dict[str, str]]:
    """A notebook's own records, and the status of each exercise whose check shows only words."""
    records, shown = [], {}
    with suppress(*stamps.MALFORMED):
        records += work.notebook["metadata"]["papergpu"]["verdicts"]
    for cell in work.code_cells:
        with suppress(*stamps.MALFORMED):
            for output in cell["outputs"]:
                text = "".join(output.get("text") or output.get("data", {}).get("text/plain", ""))
                if stored := output.get("metadata", {}).get("papergpu"):
                    records.append(stored)
                elif text.startswith((PASSED, WRONG)):
                    name = cells.statements(cell)[-1].checks[0].name
                    shown[name] = "passed" if text.startswith(PASSED) else "wrong"
    return _valid(records), shown


def holding(work: Work, elsewhere: Sequence[Record]) -> dict[str, tuple[str, Answer]]:
    """The verdicts that still hold: by exercise, the best status and the answer that got it."""
    records, shown = _stored_in(work)
    records = [each for each in (*records, *elsewhere) if each["lesson"] == work.number]
    found = {}
    for name in work.checks:
        if known := {each["key"]: each["status"] for each in records if each["exercise"] == name}:
            for answer in work.answers(name):
                status = known.get(key(answer, work.folders))
                if status == "passed" or (status == "wrong" and name not in found):
                    found[name] = status, answer
        elif name in shown:
            # Versions up to 0.2.0 stored only a verdict's words. Those are taken on trust, until
            # the exercise has a record.
            for answer in work.answers(name)[:1]:
                if not answer.undefined and not any(each.error for each in answer.statements):
                    found[name] = shown[name], answer
    return found


def keep_passes(work: Work, saved: Sequence[Record]) -> None:
    """Save the passes that are only in the notebook's outputs, before those can be cleared."""
    for status, answer in holding(work, saved).values():
        if (new := record(answer, status, work.folders)) not in saved:
            with suppress(OSError):  # in a read-only folder, the outputs cannot be cleared either
                save(work.path.parent, new)
