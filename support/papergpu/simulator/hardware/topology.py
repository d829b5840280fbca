"""Reads the tables in which nvidia-smi, rocm-smi and amd-smi say how a node's GPUs are linked."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple

from ..files import AnyPath, read_text

MAX_CHARACTERS, MAX_GPUS = 1_000_000, 64
TOOLS = "`nvidia-smi topo -m`, `rocm-smi --showtopo --shownodesbw` or `amd-smi topology`"
ESCAPE_CODE = re.compile(r"(\x1b|\^\[|\\033|\\x1b)?\[[\d;]{0,12}m")  # pasting may lose the ESC
WORD = re.compile(r"[\w:./-]+")  # so tabs, spaces, commas and Markdown's bars all separate cells
GPU_NAME = re.compile(r"GPU\d+|[\dA-F]{4}:[\dA-F]{2}:[\dA-F]{2}\.\d")  # amd-smi gives PCI addresses
MEANT_AS_RATE = re.compile(r"^\s*(GPU ?\d|NV\d|XGMI|host)[\w -]*=|\d ?\w?i?B/s", re.IGNORECASE)
RATE = re.compile(r"([^=]{1,80})=\s*(\d{1,6}(?:\.\d{1,9})?)\s*[Gg]B/s")
# For each useful kind of table: the text on its diagonal, and a pattern for its other cells. Tables
# of hops and of link types are no use: AMD's tools print 1 and XGMI even for a pair with no link.
KINDS = {
    "nvidia": ("X", r"NV[1-9]\d?|PIX|PXB|PHB|NODE|SYS|SOC"),
    "bandwidth": ("N/A", r"\d{1,9}-\d{1,9}|N/A"),
    "weight": ("0", r"[1-9]\d{1,3}"),
}
Pair = tuple[int, int]


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    line: int
    names: list[str]  # of the GPUs, from the heading
    rows: list[Row]


class Rate(NamedTuple):
    """A line such as `GPU0 - GPU1 = 47 GB/s`, which a user adds for a link they have measured."""

    line: int
    link: str
    bandwidth: float


@dataclass
class Topology:
    """What a text says about one node. GPUs are numbered in the order of its columns."""

    gpus: int
    vendor: str = "amd"
    widths: dict[Pair, int] = field(default_factory=dict)  # how many NVLinks or xGMI links
    pcie: dict[Pair, str] = field(default_factory=dict)  # nvidia-smi's word, such as PIX
    rates: list[Rate] = field(default_factory=list)


def text_of(wiring: AnyPath) -> tuple[str, str]:
    """The table's text, and a name for it in messages. A string of one line is taken as a path."""
    if not isinstance(wiring, str | os.PathLike):
        raise TypeError(f"wiring must be what {TOOLS} prints, or a file's path, not {wiring!r}.")
    if isinstance(wiring, str) and re.search(r"[\r\n]", wiring):
        return wiring, "wiring"
    if not os.path.isfile(wiring):  # noqa: PTH113 (Path raises if a long line is no valid name)
        raise FileNotFoundError(
            f"There is no file {str(wiring)[:200]!r}. To paste a table, keep its line breaks, and "
            "put it in triple quotes."
        )
    return read_text(wiring), Path(wiring).name


def read_topology(text: str) -> Topology:
    r"""Find the tables among the prompts and legends of a text, and check that they agree.

    >>> read_topology("GPU0 GPU1 \n GPU0 X NV2 \n GPU1 NV2 X").widths
    {(0, 1): 2, (1, 0): 2}
    """
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"The text is over the limit of {MAX_CHARACTERS:,} characters.")
    lines = dict(enumerate(re.split(r"\r*\n|\r", ESCAPE_CODE.sub("", text)), start=1))
    rates = [_rate(number, line) for number, line in lines.items() if MEANT_AS_RATE.search(line)]
    tables = list(_tables(lines | {rate.line: "" for rate in rates}))
    if not tables:
        number, line = next(((n, line) for n, line in lines.items() if line.strip()), (1, ""))
        raise ValueError(
            f"Line {number} is {line.strip()[:40]!r}, and no line is a heading such as "
            f"'GPU0 GPU1'. Give what {TOOLS} prints."
        )
    facts = _facts(tables)
    node = Topology(len(tables[0].names), rates=rates, pcie=facts.get("pcie", {}))
    if "nvlink" in facts:
        node.vendor = "nvidia"
        node.widths = {pair: int(cell[2:]) for pair, cell in facts["nvlink"].items()}
    else:
        node.widths = _xgmi_widths(facts.get("bandwidth", {}), facts.get("weight", {}))
    return node


def _rate(number: int, line: str) -> Rate:
    match = RATE.fullmatch(line.strip())
    if not match or not float(match[2]):
        raise ValueError(
            f"Line {number} is {line.strip()[:60]!r}. Give only what {TOOLS} prints, and any "
            "measured rates above 0 in the form 'GPU0 - GPU1 = 47.5 GB/s'."
        )
    return Rate(number, match[1].strip(), float(match[2]) * 1e9)


def _tables(lines: dict[int, str]) -> Iterator[Table]:
    """Each table: a heading and its GPUs' rows. Network adapters' rows and columns are dropped."""
    table = None
    for number, line in lines.items():
        words = WORD.findall(line.upper())
        start = next((at for at, word in enumerate(words) if GPU_NAME.fullmatch(word)), len(words))
        names = list(takewhile(GPU_NAME.fullmatch, words[start:]))
        rest = words[start + len(names) :]
        if table and names:
            if names != [table.names[len(table.rows)]]:
                raise ValueError(f"Line {number} starts with {names[0]}, {_missing_row(table)}")
            table.rows.append(Row(number, rest[: len(table.names)]))
            if len(rest) < len(table.names):
                raise ValueError(
                    f"Line {number} is cut short: it has cells for {len(rest)} of the "
                    f"{len(table.names)} GPUs that line {table.line} names."
                )
            if len(table.rows) == len(table.names):
                yield table
                table = None
        elif names[1:] or (names and _may_head_one_gpu(line, rest)):
            if len(names) > MAX_GPUS or len(set(names)) < len(names):
                raise ValueError(f"Line {number} must name each GPU once, and at most {MAX_GPUS}.")
            table = Table(number, names, [])
        elif names and rest and any(re.fullmatch("|".join(c), rest[0]) for c in KINDS.values()):
            raise ValueError(
                f"Line {number} is a row for {names[0]}, but no heading above it names that GPU. "
                "Include the whole line that starts 'GPU0 GPU1'."
            )
    if table:
        last = table.rows[-1].line if table.rows else table.line
        raise ValueError(f"The table is cut short after line {last}, {_missing_row(table)}")


def _may_head_one_gpu(line: str, rest: list[str]) -> bool:
    """Whether this may be a one-GPU table's heading, and not a prompt such as [me@gpu01 ~]$."""
    return bool(re.match(r"$|CPU|NIC|MLX", "".join(rest))) and not re.search(r"gpu\d|@", line)


def _missing_row(table: Table) -> str:
    return f"where the heading in line {table.line} needs a row for {table.names[len(table.rows)]}."


def _facts(tables: list[Table]) -> dict[str, dict[Pair, str]]:
    """The cells of all tables, sorted into "nvlink", "pcie", "bandwidth" and "weight"."""
    facts: dict[str, dict[Pair, str]] = {}
    first = tables[0]
    for table in tables:
        if table.names != first.names:
            raise ValueError(f"Lines {first.line} and {table.line} name different GPUs.")
        if (kind := _kind(table)) is None:
            continue
        facts.setdefault("nvlink" if kind == "nvidia" else kind, {})
        for (a, b), cell in _cells(table, kind):
            sort = kind if kind != "nvidia" else "nvlink" if cell.startswith("NV") else "pcie"
            if (earlier := facts.setdefault(sort, {}).setdefault((a, b), cell)) != cell:
                raise ValueError(
                    f"Line {table.rows[a].line} has {cell} for {table.names[b]}, where an earlier "
                    f"table has {earlier}. Give the tables of one node only."
                )
    if not facts:
        raise ValueError(
            f"The table in line {first.line} has cells such as {first.rows[0].cells[-1][:20]!r}, "
            f"which do not say which GPUs are linked. Give all that {TOOLS} prints."
        )
    return facts


def _kind(table: Table) -> str | None:
    for kind, (itself, other) in KINDS.items():
        diagonal = any(row.cells[at] == itself for at, row in enumerate(table.rows))
        others = (cell for row in table.rows for cell in row.cells if cell != itself)
        if diagonal and (not table.rows[1:] or any(re.fullmatch(other, c) for c in others)):
            return kind
    return None


def _cells(table: Table, kind: str) -> Iterator[tuple[Pair, str]]:
    """The cells off the diagonal. Each must be of the table's kind, and equal its mirror image."""
    itself, other = KINDS[kind]
    for a, b in product(range(len(table.names)), repeat=2):
        row, mirror = table.rows[a], table.rows[b]
        found = f"Line {row.line} has {row.cells[b][:20]!r} for {table.names[b]}"
        if not re.fullmatch(itself if a == b else other, row.cells[b]):
            wanted = f"{itself!r}, as that is the row's own GPU" if a == b else "a link"
            raise ValueError(f"{found}, where it needs {wanted}. Is a cell missing or mistyped?")
        if b < a and row.cells[b] != mirror.cells[a]:
            raise ValueError(
                f"{found}, but line {mirror.line} has {mirror.cells[a]!r} for {table.names[a]}. "
                "A link is the same from both ends."
            )
        if a != b:
            yield (a, b), row.cells[b]


def _xgmi_widths(bandwidths: dict[Pair, str], weights: dict[Pair, str]) -> dict[Pair, int]:
    """Each pair's xGMI links. 50000-200000 (MB/s) means four, and a weight of 15 means one hop."""
    ranges = {pair: [int(n) for n in re.findall(r"\d+", cell)] for pair, cell in bandwidths.items()}
    if one := min((n for numbers in ranges.values() for n in numbers if n), default=0):
        return {pair: round(max(numbers) / one) for pair, numbers in ranges.items() if any(numbers)}
    return {pair: 1 for pair, weight in weights.items() if int(weight) <= 15}
