"""The pages to read: the front page, the lessons with their stored outputs, and the docs."""

import base64
import html
import os
import re
import shutil
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import nbformat
from course import GUIDE, LINK, NOTEBOOKS, PROGRAMS, REFERENCE, ROOT, Lesson, read_cells, write
from markup import inline
from sphinx.cmd.build import build_main

from papergpu.course.cells import tagged
from papergpu.course.editions import START_PAGE, lessons_in
from papergpu.course.folders import files_in
from papergpu.draw.sliders import NOTE
from papergpu.exercises import Exercise, Feedback

HERE = Path(__file__).parent
DOCS = ROOT / "support" / "docs"
UNLISTED = "---\norphan: true\nnosearch: true\n---\n"  # in no menu, and not found by a search
UNLISTED_BUT_SEARCHED = "---\norphan: true\n---\n"
WHOLE_LINK = re.compile(r"\[([^][]+)\]\(([\w./-]+)(?:#[^)\s]*)?\)")
# As in "lesson 04", "lessons 05, 09 and 10", "the first half of 07" and "notebooks/04-".
LESSON_NUMBERS = re.compile(
    r"(?i)\b(?:lessons? |(?:half|opening|points) of |notebooks/)(\d\d(?:(?:, \d\d)* and \d\d)?)\b"
)
LESSON_SECTION = re.compile(r"(?ms)^### (\d\d) .*?(?=^#|\Z)")
ROW_OR_PARAGRAPH = re.compile(r"(?m)^\|.*\n|(?<=\n\n)[A-Z].*(?:\n.+)*")
SENTENCE_END = re.compile(r"(?<=\.)(?=\s+[A-Z])")
EMPTY_TABLE = re.compile(r"(?m)^\|.*\n\|[-:|]+\n(?!\|)")
HEADING_LINK = re.compile(r"(\]\([\w./-]*#)([^)\s]+)")


def build(lessons: list[Lesson], edition: Path, out: Path, scratch: Path) -> None:
    """Write the pages to `out`, at the paths that their sources have. Sphinx warns of bad links."""
    sources = Sources(scratch / "pages", edition)
    numbered = [NOTEBOOKS / f"{lesson.name}.ipynb" for lesson in lessons]
    notebooks = [NOTEBOOKS / name for name in files_in(edition) if name.endswith(".ipynb")]
    to_look_up = [*(NOTEBOOKS / name for name in (*REFERENCE, "further.md")), DOCS / "reference.md"]
    contents = {
        "Lessons": numbered,
        "Look up": [path for path in to_look_up if sources.original(path).exists()],
        "Extras": sorted({*notebooks} - {*numbered, NOTEBOOKS / START_PAGE}),
        "More": [ROOT / "README.md", *sorted({*DOCS.glob("*.md")} - {*to_look_up})],
    }
    sources.lessons = dict(zip(numbered, map(lesson_cells, lessons), strict=True))
    write(sources.folder / "teach.md", teachers_page(lessons))
    front = sources.follow_links(front_page(lessons, sources.folder), ROOT / "index.md")
    write(sources.folder / "index.md", front + table_of_contents(contents))
    for path in chain(*contents.values()):
        sources.add(path)
    options = ["-q", "-c", HERE, "-d", scratch / "doctrees", sources.folder, out]
    if build_main(list(map(str, options))):
        raise ValueError("Sphinx could not build the pages. It says why above.")


@dataclass
class Sources:
    """What Sphinx reads: a folder laid out as the repository, with `edition` as notebooks/."""

    folder: Path
    edition: Path
    lessons: dict[Path, list[Any]] = field(default_factory=dict)  # each one's cells, as shown

    def original(self, path: Path) -> Path:
        """Where to read the file that has this path in the repository."""
        return self.edition / path.relative_to(NOTEBOOKS) if NOTEBOOKS in path.parents else path

    def add(self, path: Path) -> None:
        """Add a file, and all that it links to."""
        original, target = self.original(path), self.folder / path.relative_to(ROOT)
        if target.exists() or not original.is_file():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, target)  # first, so that a link back to it ends here
        if path.suffix == ".ipynb":
            write(target, self.notebook(path, self.lessons.get(path) or read_cells(original)))
        elif path.suffix == ".md":
            text = original.read_text(encoding="utf-8")
            if path in (ROOT / "README.md", NOTEBOOKS / GUIDE):
                text = without_dropped_lessons(text, path.read_text(encoding="utf-8"), self.edition)
            text = self.follow_links(text, path)
            write(target, (UNLISTED if path.name == GUIDE else UNLISTED_BUT_SEARCHED) + text)
        elif language := PROGRAMS.get(path.suffix):
            listing = f"```{{literalinclude}} {path.name}\n:language: {language}\n```\n"
            write(target.with_name(f"{path.name}.md"), f"{UNLISTED}# `{path.name}`\n\n{listing}")

    def notebook(self, path: Path, cells: list[Any]) -> str:
        for cell in cells:
            if cell.cell_type == "markdown":
                cell.source = self.follow_links(HEADING_LINK.sub(as_slug, cell.source), path)
        metadata = {"language_info": {"name": "python", "pygments_lexer": "ipython3"}}
        notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
        return str(nbformat.writes(nbformat.from_dict(notebook)))  # type: ignore[no-untyped-call]

    def follow_links(self, text: str, path: Path) -> str:
        """Add what this Markdown links to. Returns it with links that work on the site."""

        def unlink(link: re.Match[str]) -> str:
            linked = Path(os.path.normpath(path.parent / link[2]))
            dropped = linked.exists() and not self.original(linked).exists()  # by this edition
            return link[1] if dropped or linked.is_dir() else link[0]

        def follow(link: re.Match[str]) -> str:
            linked = Path(os.path.normpath(path.parent / unquote(link[0])))
            if linked.name == START_PAGE:
                return "/index.md"
            if linked.is_relative_to(ROOT):
                self.add(linked)
            return link[0] + ".md" * (linked.suffix in PROGRAMS)

        return LINK.sub(follow, WHOLE_LINK.sub(unlink, text))


def without_dropped_lessons(text: str, ours: str, edition: Path) -> str:
    """The README or the guide, less each section, row or sentence on a lesson that has gone.

    A row or sentence that is not in `ours`, the course's own text, is the trainer's, and stays.
    """
    dropped = {path.name[:2] for path in lessons_in(NOTEBOOKS)}
    dropped -= {path.name[:2] for path in lessons_in(edition)}

    def stays(words: str) -> bool:
        named = re.findall(r"\d\d", " ".join(LESSON_NUMBERS.findall(words)))
        return dropped.isdisjoint(named) or words.strip() not in ours

    def unless_dropped(part: re.Match[str]) -> str:
        pieces = [part[0]] if part[0].startswith("|") else SENTENCE_END.split(part[0])
        return "".join(filter(stays, pieces))

    def section(part: re.Match[str]) -> str:
        return "" if part[1] in dropped else part[0]

    text = LESSON_SECTION.sub(section, text)
    return EMPTY_TABLE.sub("", ROW_OR_PARAGRAPH.sub(unless_dropped, text))


def as_slug(heading: re.Match[str]) -> str:
    """Jupyter's name for a heading keeps its capitals and commas, and Sphinx's does not."""
    return heading[1] + re.sub(r"[^\w-]", "", heading[2].lower())


def lesson_cells(lesson: Lesson) -> list[Any]:
    title, *rest = deepcopy(lesson.cells)
    run = f"../run/lab/index.html?path={lesson.name}.ipynb"
    buttons = (
        f'<p class="actions"><a class="action first" href="{run}">Run in your browser</a> '
        f'<a class="action" href="../slides/{lesson.name}.html">Slides</a> '
        f'<a class="action" href="../print/{lesson.name}.html">Handout</a></p>'
    )
    title.source += f"\n\n{buttons}"
    cells = [title]
    for cell in rest:
        for output in cell.get("outputs", []):
            if page := output.get("data", {}).get("text/html"):
                note = f'<p><em><a href="{run}">Run the lesson</a> to get the sliders.</em></p>'
                output.data["text/html"] = page.replace(NOTE, note)
        if exercise := lesson.exercise(cell):
            text = f"``````{{raw}} html\n{help_with(exercise, cell)}\n``````"
            cell = {"cell_type": "markdown", "id": cell.id, "metadata": {}, "source": text}
        cells.append(nbformat.from_dict(cell))  # type: ignore[no-untyped-call]
    return cells


def help_with(exercise: Exercise, check: Any) -> str:
    """In place of a check: how any given code fails, then the folded hints and solution."""
    shown = [output.get("data", {}) for output in check.outputs]
    pictures = "".join(data["text/html"] for data in shown if "image/png" in data)
    failure = shown[-1].get("text/plain", "").partition("\n")[2] if shown else ""
    hints = [(f"Hint {n}", Feedback("note", hint)) for n, hint in enumerate(exercise.hints, 1)]
    folds = (*hints, ("Solution", exercise.solution()))
    fails = Feedback("note", "The given code fails like this:", failure)._repr_html_()
    folded = Feedback("note", "", folds=folds)._repr_html_()
    return f'<div class="help">{fails * bool(failure)}{pictures}{folded}</div>'


def front_page(lessons: list[Lesson], source: Path) -> str:
    words = {
        "LESSONS": str(len(lessons)),
        "EXERCISES": str(sum(len(lesson.tasks) for lesson in lessons)),
        "FIRST": lessons[0].name,
        "CARDS": "".join(card(lesson, source) for lesson in lessons),
    }
    text = (HERE / "front.md").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda name: words[name[1]], text)


def card(lesson: Lesson, source: Path) -> str:
    """A lesson on the front page, under the first figure of its deck."""
    cells = sorted(lesson.cells, key=lambda cell: not tagged(cell, "slide"))
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    picture = ""
    if png := next((data["image/png"] for data in shown if "image/png" in data), None):
        (source / "cards").mkdir(exist_ok=True)
        (source / "cards" / f"{lesson.name}.png").write_bytes(base64.b64decode(png))
        picture = f'<img src="_static/{lesson.name}.png" alt="" loading="lazy">'
    return (
        f'<a class="lesson" href="notebooks/{lesson.name}.html">{picture}'
        f"<b>{html.escape(lesson.title)}</b><span>{inline(lesson.hook)}</span>"
        f"<small>{lesson.minutes}</small></a>"
    )


def teachers_page(lessons: list[Lesson]) -> str:
    def row(title: str, **links: str) -> str:
        items = (f'<a href="{href}">{word}</a>' for word, href in links.items())
        return f"| {title} | {' · '.join(items)} |\n"

    rows = [
        row(
            lesson.title,
            Slides=f"slides/{lesson.name}.html",
            Handout=f"print/{lesson.name}.html",
            Answers=f"print/{lesson.name}-answers.html",
        )
        for lesson in lessons
    ]
    rows.append(row("The whole course", Handout="print/course.html", Answers="print/answers.html"))
    rows.append(row("Formulas and glossary", Handout="print/reference.html"))
    return (
        f"{UNLISTED}"  # so that no lesson's menu leads to the answers
        "# Slides and handouts\n\nIn a deck, **F** fills the screen and **S** opens the speaker's "
        "notes. A poll's answer comes on the next click. The answer sheets have the solutions and "
        "the polls' answers.\n\n| Lesson | To project or print |\n|---|---|\n" + "".join(rows)
    )


def table_of_contents(contents: dict[str, list[Path]]) -> str:
    text = ""
    for caption, paths in contents.items():
        if not paths:
            continue
        names = "\n".join(path.relative_to(ROOT).with_suffix("").as_posix() for path in paths)
        names = re.sub(r"(?m)^README$", "About the course <README>", names)
        text += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{names}\n```\n"
    return text
