"""Find a notebook's answers. Progress, updating, grading and the running kernel all use this.

An answer is the argument of a check, with every statement that its value depends on. So it does not
matter which cell it was typed in, or what tags, id and outputs that cell has. No code is run here.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from . import cells, stamps
from .cells import Cell, Notebook
from .statements import (
    BUILT_IN,
    FUNCTIONS,
    IMPORTS,
    MINE,
    Check,
    Renaming,
    Statement,
    behind,
    bound,
    module_of,
    parse,
    used,
)

LESSON_CALL = re.compile(r"(?m)^\w+ *= *(?:[\w.]+\.)?[Ll]esson\(\s*(\d{1,9})\b")


@dataclass(frozen=True, eq=False)
class Answer:
    """What one check is given, at one place in a notebook."""

    check: Check
    before: Sequence[Statement]  # everything that runs before the check

    @cached_property
    def statements(self) -> list[Statement]:
        return behind(self.before, self.check.uses)

    @cached_property
    def lesson(self) -> int | None:
        return lesson_number("\n".join(each.text for each in self.before))

    @property
    def undefined(self) -> list[str]:
        return sorted(self.check.uses - bound(self.statements) - BUILT_IN)


@dataclass(frozen=True)
class Protected:
    """A cell as it is run, renamed so that a learner's variable cannot replace the lesson's.

    If the learner assigns to a name that the lesson needs, such as `x`, it becomes `x_mine` in
    that cell and in their later ones. The lesson's cells keep the lesson's `x`, and so does an
    answer whose exercise mentions `x`. So does a call `x(...)`, unless theirs is a function too.
    """

    statements: tuple[Statement, ...]
    renaming: Renaming = field(default_factory=Renaming)
    taken: Sequence[Statement] = ()  # the statements so far that made a renamed name
    new: frozenset[str] = frozenset()  # first renamed here. Each starts with the lesson's value
    lessons: frozenset[str] = frozenset()  # renamed earlier, but here they mean the lesson's


@dataclass(eq=False)
class Work:
    """A learner's notebook, beside the `original` that it is a copy of, if that is known."""

    path: Path
    notebook: Notebook
    original: "Work | None" = None
    record: stamps.Fingerprint = field(default_factory=dict)  # its entry in the manifest

    @property
    def folders(self) -> list[Path]:
        return [each.path.parent for each in (self, self.original) if each]

    @cached_property
    def code_cells(self) -> list[Cell]:
        return [cell for cell in self.notebook["cells"] if cells.code(cell).strip()]

    @cached_property
    def number(self) -> int | None:
        """The n of its `lesson(n)`, which still tells the lesson if the file is renamed."""
        return lesson_number("\n".join(map(cells.code, self.code_cells)))

    @cached_property
    def own_checks(self) -> dict[str, Check]:
        """The first check of each exercise in this notebook."""
        every = [each for cell in self.code_cells for each in cells.statements(cell)]
        owners = bound(s for s in every if s.uses & {"lesson", "Lesson", "Exercise"})
        found: dict[str, Check] = {}
        for check in (check for each in every for check in each.checks):
            if check.owner == "exercises" or check.owner in owners:
                found.setdefault(check.name, check)
        return found

    @cached_property
    def checks(self) -> dict[str, Check]:
        """Its checks and the original's, so an answer is found even if its check was deleted."""
        ours = self.original.checks if self.original else {}
        return ours | {name: check for name, check in self.own_checks.items() if name not in ours}

    @cached_property
    def answer_names(self) -> set[str]:
        return {name for check in self.checks.values() for name in check.uses}

    def is_stub(self, cell: Cell) -> bool:
        return cells.tagged(cell, "stub") or bool(bound(cells.statements(cell)) & self.answer_names)

    @cached_property
    def version(self) -> stamps.Fingerprint:
        """The cells as the learner was given them, or {} if there is no way to know."""
        ours = stamps.of_notebook(self.original.notebook) if self.original else {}
        return stamps.given(self.notebook, self.record, ours)

    @cached_property
    def given_cells(self) -> stamps.Fingerprint:
        """The cells that the learner was given: `version`, or else a guess from their ids."""
        ids = {cell["id"] for cell in (self.original or self).notebook["cells"]}
        return self.version or {
            cell["id"]: stamps.digest(cell)
            for cell in cells.filled(self.notebook)
            if cell["id"] in ids - {""} or re.fullmatch(r"cell-\d+", cell["id"])
            if not self.is_stub(cell) or all(each.blank for each in cells.statements(cell))
        }

    @cached_property
    def given_statements(self) -> set[str]:
        """The hash (Statement.meaning) of each statement that the learner did not write."""
        hashes = set(self.given_cells.values())
        untouched = [cell for cell in self.code_cells if stamps.digest(cell) in hashes]
        untouched += self.original.code_cells if self.original else []
        return {each.meaning for cell in untouched for each in cells.statements(cell)}

    def is_own(self, statement: Statement) -> bool:
        return statement.meaning not in self.given_statements and not statement.blank

    def hides_answer(self, statement: Statement, earlier: Sequence[Statement]) -> bool:
        """Whether this is an untouched stub that would replace an answer typed in another cell."""
        names = statement.binds & self.answer_names
        if not names or self.is_own(statement):
            return False
        return any(names <= other.binds and self.is_own(other) for other in earlier)

    @cached_property
    def lesson_cells(self) -> list[Cell]:
        """The code cells that came with the lesson, edited or not, other than the stubs."""
        given = {*self.given_cells, *self.given_cells.values()}
        came = [cell for cell in self.code_cells if {cell["id"], stamps.digest(cell)} & given]
        return [cell for cell in came if not self.is_stub(cell)]

    @cached_property
    def tools(self) -> set[str]:
        """The lesson's functions and imports, and Python's own functions."""
        every = [each for cell in self.lesson_cells for each in cells.statements(cell)]
        defined = bound(each for each in every if isinstance(each.node, FUNCTIONS + IMPORTS))
        return defined | BUILT_IN if self.code_cells else set()

    @cached_property
    def needed(self) -> set[str]:
        """The names that the lesson needs: `tools`, and variables that its cells share."""
        made = bound(each for cell in self.lesson_cells for each in cells.statements(cell))
        given = self.lesson_cells + (self.original.code_cells if self.original else [])
        shared = {n for cell in map(cells.statements, given) for n in used(cell) - bound(cell)}
        return (self.tools | (made & shared)) - self.answer_names

    def _offered(self, answer_names: Set[str]) -> tuple[set[str], set[str]]:
        """The names in these answers' stubs, and those that their questions quote."""
        in_stubs, quoted = set[str](), set[str]()
        for question, stub in pairwise(self.original.notebook["cells"] if self.original else ()):
            if bound(given := cells.statements(stub)) & answer_names:
                in_stubs |= bound(given) | used(given)
                quoted |= set(re.findall(r"`(\w+)", question["source"]))
        return in_stubs, quoted

    def _renaming(self, source: str, cell_id: str, taken: Sequence[Statement]) -> Renaming:
        """Which names in a cell are the learner's, by the rules that Protected gives."""
        typed = parse(source)
        clashing = bound(filter(self.is_own, typed)) & self.needed
        if not clashing and not taken:
            return Renaming()
        in_stubs, quoted = self._offered(bound(typed) & self.answer_names)
        offered = in_stubs | (quoted - self.tools)
        names = clashing | (bound(taken) - offered)
        names -= bound(each for each in typed if isinstance(each.node, IMPORTS))
        for cell in self.lesson_cells:  # the lesson's own cell sets and reads the lesson's names
            if (cell_id and cell["id"] == cell_id) or cell["source"].strip() == source.strip():
                names &= clashing - bound(cells.statements(cell))
            # Not every editor says which cell is running, so a similar text may set names too.
            elif SequenceMatcher(None, cell["source"].split(), source.split()).ratio() >= 0.6:
                names -= bound(cells.statements(cell))
        functions = bound(each for each in taken if each.may_make_function) - quoted
        functions |= bound(each for each in typed if each.may_make_function)
        return Renaming(frozenset(names), frozenset((names & self.tools) - functions))

    def with_star_names(self, statement: Statement) -> Statement:
        """`from module import *` makes what the module defines, if it is beside the notebook."""
        if "*" not in statement.binds or not (module := module_of(statement, self.folders)):
            return statement
        inside = parse(module.read_text(encoding="utf-8-sig", errors="replace"))
        names = {"*"} | bound(each for each in inside if not isinstance(each.node, IMPORTS))
        return replace(statement, binds=names, makes=names)

    def protect(self, source: str, cell_id: str, taken: Sequence[Statement]) -> Protected:
        """A cell's statements, renamed. `taken` is Protected.taken of the cell that ran before."""
        renaming = self._renaming(source, cell_id, taken)
        run = parse(source, renaming) if renaming.names else parse(source)
        new = renaming.names - bound(taken)
        # A name is the lesson's again once a lesson's cell sets it, as in a second Run All.
        theirs = (renaming.names | bound(taken)) - bound(run)
        makers = [each for each in (*taken, *parse(source)) if each.binds & theirs]
        makers = [replace(each, binds=each.binds & theirs) for each in makers]
        copies = parse("\n".join(f"{name}{MINE} = {name}" for name in sorted(new)))
        lessons = frozenset(used(filter(self.is_own, run)) & bound(taken))
        run = tuple(map(self.with_star_names, copies + run))
        return Protected(run, renaming, makers, new, lessons)

    @cached_property
    def program(self) -> list[Statement]:
        """The notebook's statements as Run All runs them."""
        found: list[Statement] = []
        last = Protected(())
        for cell in self.code_cells:
            last = self.protect(cell["source"], cell["id"], last.taken)
            for each in last.statements:
                if not self.hides_answer(each, found):
                    found.append(each)
        return found

    def answers(self, name: str) -> list[Answer]:
        """The attempts at an exercise: at each of its checks, and at the notebook's end."""
        places = [(c, i) for i, s in enumerate(self.program) for c in s.checks if c.name == name]
        checks = dict.fromkeys([self.checks[name], *(check for check, _ in places)])
        places += [(check, len(self.program)) for check in checks]
        found: dict[object, Answer] = {}  # the same code at two places is one attempt
        for check, at in places:
            answer = Answer(check, self.program[:at])
            typed_in_check = check != self.checks[name]
            misspelt = answer.undefined and name in self.own_checks
            if typed_in_check or misspelt or any(map(self.is_own, answer.statements)):
                found.setdefault((check, *answer.statements), answer)
        return list(found.values())

    def misspelling(self, name: str, statements: Sequence[Statement]) -> str:
        """A sentence about a name that the learner may have typed in place of `name`, or ""."""
        typed = bound(filter(self.is_own, statements)) - self.answer_names
        close = get_close_matches(name, typed, 1, 0.8) or [n for n in typed if n.lower() == name]
        if not close or name not in self.answer_names:
            return ""
        return f"You defined `{close[0]}`, but the exercise needs `{name}`."


def lesson_number(source: str) -> int | None:
    return int(called[1]) if (called := LESSON_CALL.search(source)) else None


def read(path: Path, originals: Sequence[Work] = ()) -> Work:
    """A notebook, matched with the original that it is most like. ValueError if it is damaged."""
    alone = Work(path, cells.read(path))

    def shared(original: Work) -> int:
        return len(original.checks.keys() & alone.checks.keys())

    def is_copy_of(original: Work) -> bool:
        if original.path.name == path.name and alone.number in (None, original.number):
            return True
        # The number alone is not enough: a trainer's lesson may share it with one of the course.
        has_no_checks = alone.number is not None and not alone.checks
        return original.number == alone.number and (has_no_checks or shared(original) > 0)

    alike = filter(is_copy_of, originals)
    return Work(path, alone.notebook, max(alike, key=shared, default=None))
