"""A class's verdicts, as a CSV file and as a summary."""

import csv
import io
import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, fields

from papergpu.simulator.units import plural

from .console import printable

STATUSES = ("passed", "wrong", "not attempted", "error")
MOST_LISTED, MOST_CHARACTERS = 8, 1000
# A spreadsheet would read these as formulas, or rewrite them as numbers or dates: 007, 1e5, 3-4.
NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠].*|(?![1-9]\d{0,10}$)[\d.][\d.,:/%eE+\- ]*", re.DOTALL)


@dataclass(frozen=True)
class Row:
    learner: str
    lesson: str
    exercise: str
    status: str  # one of STATUSES
    message: str
    detail: str = ""
    file: str = ""  # the notebook that was graded


def to_csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Row))
    for row in rows:
        writer.writerow(_as_text(name, value) for name, value in asdict(row).items())
    return text.getvalue().encode("utf-8-sig")  # without the byte order mark, Excel garbles é and µ


def _as_text(column: str, value: str) -> str:
    value = printable(value)[:MOST_CHARACTERS]
    is_lesson_number = column == "lesson" and value.isdecimal()
    return f"'{value}" if NOT_TEXT.fullmatch(value) and not is_lesson_number else value


def tally(rows: list[Row]) -> str:
    counts = Counter(row.status for row in rows)
    return ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])


def _commonest(rows: list[Row]) -> list[str]:
    """How many learners got each message. An error that several exercises share is listed once."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.lesson, row.message, row.exercise if row.status == "wrong" else ""].append(row)
    counts = Counter({key: len({row.learner for row in same}) for key, same in alike.items()})
    lines = []
    for key, count in counts.most_common(MOST_LISTED):
        lesson, message, _ = key
        first, *others = {row.exercise for row in alike[key]}
        where = lesson if others else f"{lesson} {first}"
        lines.append(f"{count:4} × {where}: {printable(message)[:200]}")
    return lines


def summary(rows: list[Row]) -> str:
    learners = len({row.learner for row in rows})
    begun = {row.lesson for row in rows if row.file and row.status != "not attempted"}
    rows = [row for row in rows if row.lesson in begun] or rows
    lines = [f"\n{plural(learners, 'learner')}, in the lessons that anyone began: {tally(rows)}"]
    for status, heading in (("wrong", "Commonest mistakes"), ("error", "Errors")):
        listed = _commonest([row for row in rows if row.status == status])
        lines += [f"\n{heading}", *listed] if listed else []
    passes = Counter({(row.lesson, row.exercise): 0 for row in rows if row.lesson in begun})
    passes.update((row.lesson, row.exercise) for row in rows if row.status == "passed")
    hardest = sorted(passes.items(), key=lambda item: item[1])[:MOST_LISTED]
    listed = [f"{n:4} of {learners}  {' '.join(key)}" for key, n in hardest if n < learners]
    lines += ["\nLeast solved", *listed] if listed else []
    return "\n".join(lines)
