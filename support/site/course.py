"""What the site is made from: an edition's stored lessons, and its instructor's guide."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nbformat

from papergpu.course import editions, folders
from papergpu.course.cells import checked, tagged
from papergpu.course.editions import lessons_in
from papergpu.exercises import Exercise

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = ROOT / "notebooks"
GUIDE = "instructor-guide.md"
REFERENCE = ["formulas.md", "glossary.md"]
PROGRAMS = {".py": "python", ".toml": "toml", ".cu": "cuda", ".h": "cuda"}  # each gets a page
LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")  # a relative target in Markdown
POLL = re.compile(r"\s*(?:<!-- before (\S+) --> )?(.+?) \*([^*\s][^*]*)\*(?=\s|$)")
IN_JUPYTER_ONLY = re.compile(r"(?m)^.*(start-here\.ipynb|Coming back\? ).*$")
EXERCISE_HEADING = re.compile(r"(?m)^### ")


@dataclass(frozen=True)
class Task:
    """An exercise as a lesson sets it."""

    heading: str
    statement: str  # in Markdown, without the heading
    given: str  # the code in the cell that the learner fills in
    exercise: Exercise
    ids: list[str]  # of the cells that it is made from


@dataclass(frozen=True)
class Lesson:
    name: str  # of its file, without .ipynb
    cells: list[Any]
    guide: dict[str, str]  # "Poll", "Skip" and so on; empty if the guide has no section for it
    exercises: dict[str, Exercise]  # by name, with any that a trainer has added

    @property
    def title(self) -> str:
        return self._opening[0].partition("\n")[0].removeprefix("# ")

    @property
    def hook(self) -> str:
        """The first paragraph, in Markdown."""
        return self._opening[1]

    @property
    def aims(self) -> str:
        """The paragraph that gives the lesson's length, what it needs and what it teaches."""
        return next((text for text in self._opening[2:] if " minutes" in text), "")

    @property
    def minutes(self) -> str:
        found = re.search(r"\d+ minutes", self.aims)
        return found[0] if found else ""

    @property
    def _opening(self) -> list[str]:
        return [*self.cells[0].source.split("\n\n"), ""]

    @property
    def polls(self) -> list[tuple[str, str, str]]:
        """Each poll's place (the id of the cell that it comes before), question and answer."""
        return POLL.findall(self.guide.get("Poll", ""))

    def exercise(self, cell: Any) -> Exercise | None:
        """The exercise that this cell checks."""
        return self.exercises.get(checked(cell) or "")

    @cached_property
    def parts(self) -> list[Any]:
        """The cells after the first, with a Task in place of the cells of each exercise."""
        parts: list[Any] = []
        since_last_task: list[Any] = []
        unset = dict(self.exercises)  # an exercise may be checked again further down
        for cell in self.cells[1:]:
            if (exercise := self.exercise(cell)) and unset.pop(exercise.name, None):
                parts += _with_task(since_last_task, cell, exercise)
                since_last_task = []
            else:
                since_last_task.append(cell)
        return parts + since_last_task

    @property
    def tasks(self) -> list[Task]:
        return [part for part in self.parts if isinstance(part, Task)]


def _with_task(cells: list[Any], check: Any, exercise: Exercise) -> list[Any]:
    """The cells above a check, with its exercise's made into one Task.

    An exercise starts at the last ### heading, or if there is none, at the last Markdown cell.
    """
    texts = [i for i, cell in enumerate(cells) if cell.cell_type == "markdown"]
    headed = [i for i in texts if EXERCISE_HEADING.search(cells[i].source)]
    start = (headed or texts or [0])[-1]
    before, own = cells[:start], cells[start:]
    heading = exercise.name
    statement = "\n\n".join(cell.source for cell in own if cell.cell_type == "markdown")
    if headed:
        *lead_in, statement = EXERCISE_HEADING.split(statement)
        heading, _, statement = statement.partition("\n")
        if text := "### ".join(lead_in).strip():
            before.append(nbformat.NotebookNode(own[0], source=text))  # type: ignore[no-untyped-call]
    code = [cell for cell in own if cell.cell_type == "code"]
    stubs = [cell for cell in code if tagged(cell, "stub")] or code[-1:]
    given = "\n\n\n".join(cell.source for cell in stubs)
    task = Task(heading, statement, given, exercise, [cell.id for cell in (*own, check)])
    return [*before, *(cell for cell in code if cell not in stubs), task]


def read_cells(path: Path) -> list[Any]:
    """A notebook's cells, without what makes sense only in Jupyter."""
    cells = nbformat.reads(path.read_text(encoding="utf-8"), 4).cells  # type: ignore[no-untyped-call]
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = IN_JUPYTER_ONLY.sub("", cell.source).strip()
    return [cell for cell in cells if cell.source not in ("", "exercises.progress()")]


def read_guide(text: str) -> dict[int, dict[str, str]]:
    """Each `### NN Title: timing` section's `- **Label:** text` items, by lesson."""
    sections = {}
    for number, heading, body in re.findall(r"(?ms)^### (\d\d) (.*?)$(.*?)(?=^#|\Z)", text):
        items = re.findall(r"(?m)^- \*\*(.+?):\*\* (.*(?:\n +\S.*)*)", body)
        timing = {"Minutes": heading.rpartition(": ")[2]} if ": " in heading else {}
        sections[int(number)] = timing | {label: " ".join(said.split()) for label, said in items}
    return sections


def copy_edition(source: Path, folder: Path) -> Path:
    """Copy a folder of lessons, with a start page, and with links only to files that it has."""
    if not lessons_in(source):
        raise ValueError(f"{source} has no lessons, which have names such as 01-copies.ipynb.")
    folders.save(folder, editions.files(source))
    return folder


def read_lesson(path: Path) -> Lesson:
    guide = path.with_name(GUIDE)
    sections = read_guide(guide.read_text(encoding="utf-8")) if guide.exists() else {}
    cells = read_cells(path)
    if not cells or not cells[0].source.startswith("# "):
        raise ValueError(f"{path.name} must start with its title, as a Markdown heading: # Title")
    return Lesson(
        path.stem, cells, sections.get(int(path.name[:2]), {}), editions.exercises_of(path)
    )


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
