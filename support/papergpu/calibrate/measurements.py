"""Tables of real timings: those that ship in data/, whose README gives their methods, and yours."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, get_type_hints

from papergpu.simulator.arguments import one_of
from papergpu.simulator.files import AnyPath, read_text

FOLDER = Path(__file__).parent / "data"
FORMAT = 1  # a file with no `format` column is format 1
Row = dict[str, Any]


def data_path(name: str) -> Path:
    """The path of the shipped table or trace `name`, for pg.read_timings or pg.read_trace.

    >>> data_path("h100/copies.csv").read_text(encoding="utf-8").split(",")[:3]
    ['method', 'direction', 'host_memory']
    """
    paths = [*FOLDER.rglob("*.csv"), *FOLDER.rglob("*.json.gz")]
    names = sorted(path.relative_to(FOLDER).as_posix() for path in paths)
    return FOLDER / one_of("name", name, names)


def measurements(name: str, **where: object) -> list[Row]:
    """The rows of the shipped table `name`, as dicts. Sizes are in bytes, and times in seconds.

    Each keyword of `where` names a column, and keeps only the rows that have that value in it.

    >>> measurements("h100/ffts.csv", shape="256x256x256", dtype="complex64")[0]["seconds"]
    0.00031606
    """
    with data_path(name).open(encoding="utf-8", newline="") as file:
        rows = [{key: _parse(text) for key, text in row.items()} for row in csv.DictReader(file)]
    if unknown := set(where) - set(rows[0]):
        raise ValueError(f"{name} has no column {min(unknown)!r}. It has: {', '.join(rows[0])}.")
    return [row for row in rows if all(row[key] == value for key, value in where.items())]


def _parse(text: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


@dataclass(frozen=True, order=True)
class Timing:
    """One timed copy. The fields are the columns of its file.

    >>> Timing("memcpy2d", "h2d", "pinned", 64, 8, 128, 64, 9e-06)
    Timing(memcpy2d h2d pinned, 8 rows of 64 B, 9e-06 s)
    """

    method: str
    direction: str
    host_memory: str
    width_bytes: int
    height_rows: int
    src_pitch_bytes: int
    dst_pitch_bytes: int
    seconds: float

    def __post_init__(self) -> None:
        one_of("method", self.method, ("flat", "memcpy2d", "kernel", "row_loop"))
        one_of("direction", self.direction, ("h2d", "d2h", "d2d"))
        memories = ["none"] if self.direction == "d2d" else ["pinned", "pageable"]
        one_of(f"for {self.direction}, host_memory", self.host_memory, memories)
        if not self.width_bytes or not self.height_rows:
            raise ValueError("width_bytes and height_rows must be positive.")
        if self.width_bytes > min(self.src_pitch_bytes, self.dst_pitch_bytes):
            raise ValueError(f"width_bytes is {self.width_bytes}, which is more than a pitch.")

    def __repr__(self) -> str:
        return (
            f"Timing({self.method} {self.direction} {self.host_memory}, "
            f"{self.height_rows} rows of {self.width_bytes} B, {self.seconds:.3g} s)"
        )


def read_timings(path: AnyPath) -> list[Timing]:
    """Read the CSV of copy timings at `path`, as a list for pg.fit_copies.

    Its columns are method, direction, host_memory, width_bytes, height_rows, src_pitch_bytes,
    dst_pitch_bytes and seconds. A row that is unclear is refused, with its line number.

    >>> first = read_timings(data_path("h100/copies.csv"))[0]
    >>> first.method, first.direction, first.width_bytes
    ('flat', 'h2d', 64)
    """
    if not (timings := read_csv(path, get_type_hints(Timing), Timing)):
        raise ValueError(f"{Path(path).name}: there are no timings below the header.")
    return timings


def read_csv(
    path: AnyPath, columns: Mapping[str, type], make: Callable[..., Any] = dict
) -> list[Any]:
    """`make(**row)` for each row of a table, whether a script or a spreadsheet saved it.

    `columns` gives each one's type: str (read in lower case), int (0 or more) or float (positive).
    """
    lines, name = io.StringIO(read_text(path), newline=None).readlines(), Path(path).name
    first, delimiter, header = _find_header(name, lines, columns)
    rows = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    table = []
    try:
        for cells in ([cell.strip() for cell in row] for row in rows):
            if not any(cells) or _names(cells) == header:  # joined files repeat the header
                continue
            if cells[0].startswith("#") and header[0] in columns:  # a comment
                continue
            _check_cells(cells, header, delimiter, columns)
            row = dict(zip(header, cells, strict=False))
            if row.get("format") and _parse(row["format"].replace(",", ".")) != FORMAT:
                raise ValueError(f"format is {row['format']!r}, but this papergpu reads {FORMAT}.")
            table.append(make(**{c: _value(c, row.get(c), kind) for c, kind in columns.items()}))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{name}, line {first + rows.line_num}: {error}") from None
    return table


def _names(cells: list[str]) -> list[str]:
    """The cells as names of columns: "Width Bytes" is width_bytes."""
    return [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]


def _find_header(name: str, lines: list[str], names: Collection[str]) -> tuple[int, str, list[str]]:
    """The line, of the first 50, that holds most of the names: its number, delimiter and cells."""
    candidates = [
        (number, mark, _names(next(csv.reader([line[:4096]], delimiter=mark), [])))
        for number, line in enumerate(lines[:50] or [""], start=1)
        for mark in ",;\t|"
    ]
    number, delimiter, header = max(candidates, key=lambda c: len(set(c[2]) & set(names)))
    for column in names:
        if header.count(column) != 1:
            fault = "appears twice" if column in header else "is missing"
            raise ValueError(
                f"{name}, line {number}: the column {column!r} {fault}. "
                f"This CSV needs a header with: {', '.join(names)}."
            )
    return number, delimiter, header


def _check_cells(cells: list[str], header: list[str], mark: str, names: Collection[str]) -> None:
    """Refuse a row that an open quotation mark or a comma in a number has cut up wrongly."""
    if any("\n" in cell and cell.count(mark) >= len(names) - 1 for cell in cells):
        raise ValueError("a quotation mark on an earlier line is not closed, and swallows rows.")
    # A time such as 6,5e-06 or 0,001 would be read as whole seconds, with the rest beside it.
    split = mark == "," and any(
        name.endswith("seconds") and cell.isdigit() and re.fullmatch(r"\d+[eE]-\d+|0\d+", beside)
        for name, cell, beside in zip(header, cells, cells[1:], strict=False)
        if name in names
    )
    # Extra cells are harmless notes only if they cannot be the rest of a number cut at a comma.
    named = max(at for at, name in enumerate(header) if name) + 1
    last, notes = header[named - 1], ",".join(cells[named:])
    harmless = last == "format" or (last.endswith("seconds") and not notes[:1].isdigit())
    if split or (notes.strip(",") and not harmless):
        raise ValueError(
            f"{len(cells)} cells do not line up with {named} column names. "
            "A comma inside a number needs quotes, or semicolons between the cells."
        )


def _value(column: str, text: str | None, kind: type) -> str | int | float:
    if not text:
        raise ValueError(f"{column} is empty.")
    if kind is str:
        return text.lower()
    if kind is int:
        return _whole(column, text)
    with suppress(ValueError):
        if 0 < (number := float(text.replace(",", "."))) < math.inf:
            return number
    raise ValueError(f"{column} is {text!r}. Write a positive number, such as 6.582e-06.")


def _whole(column: str, text: str) -> int:
    # A count has no fraction, so marks between groups of three group thousands, as in 1,024.00.
    groups = r"([1-9]\d{0,2}([,. '\u00a0\u202f])\d{3}(\2\d{3})*)((?!\2)[.,]0+)?"
    grouped = re.fullmatch(groups, text)
    plain = re.sub(r"\D", "", grouped[1]) if grouped else text.replace(",", ".")
    unclear = re.fullmatch(r"[1-9]\d{0,2}[.,]000", text)  # 1.000 is 1 or 1000
    if not unclear and re.fullmatch(r"\+?\d{1,18}(\.\d*)?([eE]\+?\d\d?)?", plain):
        number = Decimal(plain)
        # 2.56E+02 has all its digits. 1.05E+06 may have been rounded.
        if number == int(number) and int(number.as_tuple().exponent) <= 0:
            return int(number)
    raise ValueError(f"{column} is {text!r}. Write a whole number in plain digits.")
