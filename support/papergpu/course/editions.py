"""An edition is a folder of lessons. The course's own is only the default one."""

import linecache
import re
import sys
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from papergpu.checker.exercise import Exercise

from . import cells, folders, stamps
from .answers import Work
from .statements import behind
from .verdicts import PASSES

PACKAGE = Path(__file__).resolve().parents[1]
START_PAGE = "start-here.ipynb"
KEPT = "before-update"  # where an update puts the old files
NAME_FILE = "learner.txt"
NAVIGATION = re.compile(r"(?m)^(\[Start\]\(start-here.ipynb\))(.*)")  # a lesson's line of links
NEIGHBOUR = re.compile(r" · (Previous|Next): \[[^\]]*\]\(\d\d-[^)]*\)")
# A Markdown link. Code is matched first, so that `table[i](x)` is not taken for one.
LINK = re.compile(r"```[\s\S]*?```|`[^`\n]*`|(?<!!)\[([^\]\n]+)\]\((?!\w+:|#)([^)#\s]+)[^)]*\)")


def lessons_in(folder: Path) -> list[Path]:
    """The notebooks whose names start with a lesson's number, in order."""
    return sorted(folder.glob("[0-9][0-9]-*.ipynb"))


def originals() -> Path:
    """The course's own edition: inside a built package, or beside it in a clone."""
    for folder in (PACKAGE / "lessons", PACKAGE.parent.parent / "notebooks"):
        if lessons_in(folder):
            return folder
    raise FileNotFoundError("The lessons are missing. Install papergpu again from a whole clone.")


def of(folder: Path) -> Path:
    """The edition that a learner's folder was copied from. It may no longer be there."""
    return Path(str(stamps.read_manifest(folder).get("edition") or originals()))


def lessons(edition: Path) -> list[Work]:
    """Its notebooks, in order."""
    paths = [path for path in sorted(edition.glob("*.ipynb")) if not path.name.startswith(".")]
    return [Work(path, cells.read(path)) for path in paths]


def label(path: Path) -> str:
    """The number that a lesson's file name starts with, or else the name."""
    number = path.name.partition("-")[0]
    return number if number.isdecimal() else path.stem


def title(work: Work) -> str:
    prose = "\n".join(c["source"] for c in work.notebook["cells"] if c["cell_type"] == "markdown")
    heading = re.search(r"(?m)^# +(?:\d+ · )?(.{1,80})", prose)
    return "".join(filter(str.isprintable, heading[1])).strip() if heading else work.path.stem


def files(edition: Path) -> dict[str, bytes]:
    """Every file of an edition by name, with a start page, and links only to files that it has."""
    titles = {work.path: f"{label(work.path)} {title(work)}" for work in lessons(edition)}
    if not titles:
        raise ValueError(f"{edition} is not a folder with notebooks in it.")
    previous, following = {}, {}
    for first, second in pairwise(lessons_in(edition)):
        previous[second.name] = f" · Previous: [{titles[first]}]({quote(first.name)})"
        following[first.name] = f" · Next: [{titles[second]}]({quote(second.name)})"

    def mended(text: str, name: str) -> str:
        def with_neighbours(line: re.Match[str]) -> str:
            others = NEIGHBOUR.sub("", line[2])
            return line[1] + previous.get(name, "") + others + following.get(name, "")

        return _without_dead_links(NAVIGATION.sub(with_neighbours, text), edition / name)

    personal = (f"{PASSES}/", f"{KEPT}/", NAME_FILE)  # left by a trainer who tried the lessons
    paths = {n: edition / n for n in folders.files_in(edition) if not n.startswith(personal)}
    found = {}
    for name, path in ({START_PAGE: originals() / START_PAGE} | paths).items():
        found[name] = path.read_bytes()
        if name.endswith(".md"):
            text = mended(found[name].decode(errors="surrogateescape"), name)
            found[name] = text.encode(errors="surrogateescape")
        elif name.endswith(".ipynb"):
            notebook = cells.read(path)
            for cell in [c for c in cells.filled(notebook) if c["cell_type"] == "markdown"]:
                cell["source"] = mended(cell["source"], name)
                if not cell["source"]:
                    notebook["cells"].remove(cell)
            found[name] = cells.to_bytes(notebook)
    return found


def _without_dead_links(text: str, page: Path) -> str:
    """Some Markdown of `page`, with each link to a missing file made plain text."""

    def is_dead(link: re.Match[str]) -> bool:
        if not link[2] or link[2].endswith(START_PAGE) or "../support/" in link[2]:
            return False
        return not (page.parent / unquote(link[2])).exists()

    if page.name == START_PAGE and (items := re.findall(r"(?m)^- .*\n?", text)):
        # These lists are routes and pointers, each of no use without all that it links to.
        dead = [item for item in items if any(map(is_dead, LINK.finditer(item)))]
        for item in dead:
            text = text.replace(item, "")
        if dead == items:  # its heading goes too
            return ""
    return LINK.sub(lambda link: link[1] if is_dead(link) else link[0], text)


def exercises_of(path: Path) -> dict[str, Exercise]:
    """The exercises that a lesson checks. This runs the statements that make them, and no other."""
    lesson, names = Work(path, cells.read(path)), dict[str, Any]()
    owners = {check.owner for check in lesson.checks.values()}
    source = "\n".join(each.code for each in behind(lesson.program, owners, guess=True)) + "\n"
    file = f"<{path.name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)  # to print solutions
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        with chdir(folder):
            exec(compile(source, file, "exec"), names)
    finally:
        sys.path.remove(folder)
    return {name: eval(check.exercise, names) for name, check in lesson.checks.items()}
