"""Build the course's static site: pages to read, lessons to run, slides and handouts."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import decks
import reading
import running
import sheets
from course import NOTEBOOKS, REFERENCE, ROOT, copy_edition, read_lesson, write
from serve import RECORD, built_files

from papergpu.course import console
from papergpu.course.editions import lessons_in
from papergpu.course.folders import files_in, located, require_writable


def require_ours(out: Path, source: Path) -> None:
    """Refuse a folder that has anything in it which an earlier build did not put there."""
    if any(map(out.is_relative_to, (source, NOTEBOOKS, ROOT / "support"))):
        raise ValueError(f"{out} is among the course's sources. Choose a folder elsewhere.")
    require_writable(out)
    require_writable(out.parent)
    if not out.exists() or not any(out.iterdir()):
        return
    try:
        ours = built_files(out)
    except ValueError as error:
        raise ValueError(f"{error} Name a new or empty folder.") from None
    if others := [name for name in files_in(out) if name not in ours]:
        raise ValueError(
            f"{out} has files that are not the site's, such as {others[0]}. Move them."
        )


def replace(out: Path, site: Path) -> None:
    """Swap the new site in. Hidden files at the top, such as .git, stay."""
    out.mkdir(exist_ok=True)
    old = site.with_name("old")
    old.mkdir()
    for path in list(out.iterdir()):
        if not path.name.startswith("."):
            path.rename(old / path.name)
    for path in sorted(site.iterdir(), key=lambda path: path.name != RECORD):
        path.replace(out / path.name)


def build(out: Path, source: Path, pyodide: Path | None) -> None:
    """Make or renew the site in `out`, which changes only once all is built."""
    require_ours(out, source)
    if pyodide:
        running.pyodide_lock(pyodide)
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryDirectory(prefix=".site-", dir=out.parent) as beside,
    ):
        site = Path(scratch).resolve() / "site"
        edition = copy_edition(source, site.with_name("edition"))
        lessons = [read_lesson(path) for path in lessons_in(edition)]
        reference = [edition / name for name in REFERENCE if (edition / name).exists()]
        print(f"Making the pages, slides and handouts of {len(lessons)} lessons")
        reading.build(lessons, edition, site, site.parent)
        decks.build(lessons, site / "slides")
        sheets.build(lessons, reference, site / "print")
        print("Making the lessons that run in the browser")
        running.build(edition, site / "run", site.parent, pyodide)
        write(site / ".nojekyll", "")  # or GitHub Pages may drop _static/
        write(site / RECORD, json.dumps({"format": 1, "files": files_in(site)}))
        require_ours(out, source)
        replace(out, Path(shutil.move(site, beside)))
    for lesson in lessons:
        for before in {poll[0] for poll in lesson.polls} - {"", *(c.id for c in lesson.cells)}:
            print(f"WARNING: the guide puts a poll before {before}, no cell of {lesson.name}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 support/start.py site", description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path, help="a new folder, or an earlier site")
    parser.add_argument(
        "--pyodide",
        metavar="FOLDER",
        type=Path,
        help="a Pyodide distribution for the site to carry, so that it needs no network",
    )
    about = "a folder of lessons to build it from, in place of notebooks/"
    parser.add_argument("--lessons", metavar="EDITION", type=Path, default=NOTEBOOKS, help=about)
    args = parser.parse_args()
    build(located(args.out), located(args.lessons), args.pyodide and located(args.pyodide))
    print(f"The site is in {args.out}. To open it: python3 support/start.py serve {args.out}")
    return 0


if __name__ == "__main__":
    sys.exit(console.exit_status("site", main))
