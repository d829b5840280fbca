"""Time `papergpu progress` on a whole course and `papergpu grade` on a class's copies of a lesson.

Exits 1 if a goal is missed.
"""

import argparse
import csv
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from papergpu.course import answers, cells, copies, editions, verdicts
from papergpu.course.editions import lessons_in, originals
from papergpu.course.statements import behind, bound, parse

SUPPORT = Path(__file__).parents[1]
PROGRESS_SECONDS = 2
SECONDS_A_LEARNER = 180 / 30  # on two cores


def solve(lesson: Path) -> None:
    """Type a right answer at the end of every stub of a learner's copy."""
    notebook = cells.read(lesson)
    file = SUPPORT / "tests" / "other_answers" / f"lesson_{lesson.name[:2]}.py"
    right = parse(file.read_text(encoding="utf-8"))
    stubs = [cell for cell in notebook["cells"] if cells.tagged(cell, "stub")]
    in_stubs = bound(each for stub in stubs for each in cells.statements(stub))
    for stub in stubs:
        made = bound(cells.statements(stub))
        usable = [each for each in right if not each.binds & in_stubs - made]
        stub["source"] += "".join(f"\n{each.text}" for each in behind(usable, made))
    lesson.write_bytes(cells.to_bytes(notebook))


def timed(*words: object) -> tuple[float, str]:
    """The seconds that a command takes, with Python's start, and what it prints."""
    start, command = time.perf_counter(), [sys.executable, "-m", "papergpu", *map(str, words)]
    said = subprocess.check_output(command, text=True, errors="replace")
    return time.perf_counter() - start, said


def time_progress(folder: Path) -> bool:
    """Every exercise has an answer and a stored pass, which is the most work for `progress`."""
    copies.copy_course(originals(), folder)
    lessons, total = editions.lessons(originals()), 0
    for path in lessons_in(folder):
        solve(path)
        work = answers.read(path, lessons)
        for name in work.checks:
            record = verdicts.record(work.answers(name)[0], "passed", work.folders)
            verdicts.save(folder, record)
            total += 1
    seconds, said = sorted(timed("progress", folder) for _ in range(3))[1]
    counted = sum(map(int, re.findall(r"(?m)(\d+) of \d+$", said)))
    print(f"progress, {counted} of {total} passes: {seconds:.2f} s (at most {PROGRESS_SECONDS})")
    return seconds <= PROGRESS_SECONDS and counted == total


def time_grade(room: Path, lesson: Path, learners: int) -> bool:
    for learner in range(learners):
        (copy := room / f"learner-{learner}" / lesson.name).parent.mkdir(parents=True)
        copy.write_bytes(lesson.read_bytes())
    marks, goal = room / "marks.csv", SECONDS_A_LEARNER * learners
    seconds, _ = timed("grade", room, "--csv", marks, "--jobs", 2)
    rows = list(csv.DictReader(marks.read_text(encoding="utf-8-sig").splitlines()))
    passed = sum(row["status"] == "passed" for row in rows)
    print(f"grade, {learners} copies of {lesson.stem}: {seconds:.0f} s (at most {goal:.0f})")
    print(f"{passed} of {len(rows)} right answers passed")
    return seconds <= goal and passed == len(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=30)
    parser.add_argument("--lesson", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        quick = time_progress(course := Path(scratch, "course"))
        [lesson] = course.glob(f"{options.lesson:02}-*.ipynb")
        return int(not (time_grade(Path(scratch, "class"), lesson, options.learners) and quick))


if __name__ == "__main__":
    sys.exit(main())
