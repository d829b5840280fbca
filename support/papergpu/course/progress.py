"""What is done in a folder of saved notebooks, and where to go on. No notebook's code is run."""

import html
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from papergpu.checker.feedback import boxed

from . import answers, cells, editions, verdicts
from .answers import Work
from .console import printable, reason


@dataclass(frozen=True)
class Place:
    """Where an exercise is in a learner's notebook."""

    name: str
    title: str  # its heading, such as "Exercise 3: place the ops"
    cell: str  # the id of the heading's cell, or "" if the notebook lacks the exercise


@dataclass(frozen=True)
class Progress:
    """How far a learner has got in one lesson."""

    path: Path  # the copy with the most passes
    label: str
    title: str
    statuses: dict[str, str]  # by exercise: "passed", "wrong" or "not attempted"
    next: Place | None = None
    problem: str = ""  # why the file could not be read

    @property
    def passed(self) -> int:
        return sum(status == "passed" for status in self.statuses.values())

    @property
    def begun(self) -> bool:
        return any(status != "not attempted" for status in self.statuses.values())

    @property
    def score(self) -> str:
        return self.problem or f"{self.passed} of {len(self.statuses)}"


@dataclass(frozen=True)
class Overview:
    """A folder's lessons, in order. It prints as lines, and shows as links in a notebook."""

    folder: Path
    lessons: tuple[Progress, ...]

    @property
    def go_on(self) -> Progress | None:
        """The first unfinished lesson from the furthest one begun, wrapping round to the start."""
        furthest = max((i for i, each in enumerate(self.lessons) if each.begun), default=0)
        return next((each for each in self.lessons[furthest:] + self.lessons if each.next), None)

    def __repr__(self) -> str:
        width = max((len(each.title) for each in self.lessons), default=0)
        lines = [f"{each.label}  {each.title:{width}}  {each.score}" for each in self.lessons]
        return "\n".join([*lines, self._advice(lambda lesson, text, cell: text)])

    def _repr_html_(self) -> str:
        rows = ""
        for each in self.lessons:
            tick = " ✓" if each.begun and not each.next else ""
            link, score = self._link(each, each.title, ""), html.escape(each.score) + tick
            row = (html.escape(each.label), link, score)
            rows += "<tr>" + "".join(f'<td style="text-align:left">{c}</td>' for c in row) + "</tr>"
        table = f'<table style="margin:.4em 0;font-size:1em">{rows}</table>'
        return boxed(f"<b>{self._advice(self._link)}</b>{table}")

    def _advice(self, link: Callable[[Progress, str, str], str]) -> str:
        """What to do next. `link` writes the name of a place, as `_link` does."""
        if not self.lessons:
            return "There are no lessons in this folder."
        if not (lesson := self.go_on) or not lesson.next:
            readable = " that can be read" if any(each.problem for each in self.lessons) else ""
            return f"Every exercise{readable} has passed."
        if not any(each.begun for each in self.lessons):
            return f"Start with {link(lesson, lesson.title, '')}."
        place = f"{lesson.label} {lesson.title}, {lesson.next.title}"
        lacks = "" if lesson.next.cell else " Your copy lacks it: start the course with --update."
        return f"Go on with {link(lesson, place, lesson.next.cell)}.{lacks}"

    def _link(self, lesson: Progress, text: str, cell_id: str) -> str:
        path = Path(os.path.relpath(lesson.path, self.folder)).as_posix()
        fragment = f"#cell-id={quote(cell_id)}" if cell_id else ""
        return f'<a href="{quote(path)}{fragment}">{html.escape(text)}</a>'


def overview(folder: str | os.PathLike[str] = ".") -> Overview:
    """How many exercises have passed in each lesson of `folder`, and where to go on.

    It reads the notebooks as they were last saved. If there are several copies of a lesson, a pass
    in any of them counts.

    >>> import shutil, tempfile
    >>> from papergpu.course.editions import lessons_in, originals
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = shutil.copy(lessons_in(originals())[0], folder)
    ...     overview(folder)  # doctest: +ELLIPSIS
    00  ...  0 of ...
    Start with ...
    """
    if not isinstance(folder, str | os.PathLike) or not Path(folder).is_dir():
        raise NotADirectoryError(f"{folder} is not a folder. Name the one with your lessons.")
    return read(Path(folder), editions.lessons(editions.of(Path(folder))), Path.cwd())


def read(folder: Path, originals: Sequence[Work], links_from: Path | None = None) -> Overview:
    works, unread = notebooks_in(folder, originals)
    saved = verdicts.saved_in(folder, f"**/{verdicts.PASSES}/*.json")
    copies: dict[object, list[Work]] = {}
    for work in works:
        if counted(work):
            copies.setdefault(work.original or work.number or work.path.name, []).append(work)
    found = [_progress(same, saved) for same in copies.values()]
    found += [Progress(p, editions.label(p), p.stem, {}, problem=why) for p, why in unread.items()]
    return Overview(links_from or folder, tuple(sorted(found, key=lambda each: each.label)))


def notebooks_in(folder: Path, originals: Sequence[Work]) -> tuple[list[Work], dict[Path, str]]:
    """The notebooks at any depth, nearest first, and why each of the others cannot be read."""
    works, unread = [], {}
    # An extra may borrow a lesson's exercises, but it is not a copy of that lesson.
    extras = {path.name for each in originals[:1] for path in each.path.parent.glob("*/*.ipynb")}
    extras -= {each.path.name for each in originals}
    paths = folder.glob("**/*.[iI][pP][yY][nN][bB]")
    for path in sorted(paths, key=lambda path: (len(path.parts), len(path.name), path)):
        hidden = (".", "__MACOSX", editions.KEPT)
        if not any(p.startswith(hidden) or p in extras for p in path.relative_to(folder).parts):
            try:
                works.append(answers.read(path, originals))
            except (OSError, ValueError) as error:
                unread[path] = printable(reason(error))
    return works, unread


def counted(work: Work) -> list[str]:
    """A notebook's exercises, without those that the course has since replaced."""
    if work.original and work.checks.keys() == work.original.checks.keys():
        return list(work.checks)  # the usual case, which need not import the lesson's exercises
    replaced = {each.replaces for each in verdicts.course_exercises(work.number).values()}
    return [name for name in work.checks if name not in replaced]


def statuses(work: Work, saved: Sequence[verdicts.Record]) -> dict[str, str]:
    held = {name: status for name, (status, _) in verdicts.holding(work, saved).items()}
    return {name: held.get(name, "not attempted") for name in counted(work)}


def keep_old_passes(folder: Path) -> None:
    """Save in `passes` each pass that an earlier version stored only as a check's output."""
    saved = verdicts.saved_in(folder, f"**/{verdicts.PASSES}/*.json")
    for work in notebooks_in(folder, editions.lessons(editions.of(folder)))[0]:
        verdicts.keep_passes(work, saved)


def _progress(copies: list[Work], saved: Sequence[verdicts.Record]) -> Progress:
    """One lesson's progress, with each exercise's best status in any copy."""
    found = {work: statuses(work, saved) for work in copies}
    counts = {work: Counter(found[work].values()) for work in copies}
    work = max(copies, key=lambda work: (counts[work]["passed"], counts[work]["wrong"]))
    best = {}
    for name in found[work]:
        in_copies = [each[name] for each in found.values() if name in each]
        best[name] = min(in_copies, key=verdicts.BEST_FIRST.index)
    left = [_place(work, name) for name, status in best.items() if status != "passed"]
    first = min(left, key=lambda place: not place.cell, default=None)  # prefer one that it has
    label = editions.label((work.original or work).path)
    if not label.isdecimal() and work.number is not None:
        label = f"{work.number:02}"
    return Progress(work.path, printable(label), editions.title(work), best, first)


def _place(work: Work, name: str) -> Place:
    """Where an exercise is: at the last heading between the previous check and its own."""
    unnamed = title, cell_id = f"the exercise {name}", ""
    for cell in work.notebook["cells"]:
        headings = re.findall(r"(?m)^#{2,} +(.{1,80}?)(?: \(.*\))? *$", cell["source"])
        if headings and cell["cell_type"] == "markdown":
            title, cell_id = printable(headings[-1].replace("`", "")), cell["id"]
        if (checked := cells.checked(cell)) == name:
            return Place(name, title, cell_id or cell["id"] or "?")
        if checked:
            title, cell_id = unnamed
    return Place(name, *unnamed)
