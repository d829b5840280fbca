"""A tuner that tries every kernel once, and the records that save it from trying again."""

import io
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..arguments import as_path, instance_of, list_of, one_number, whole_number
from ..errors import GpuError
from ..files import AnyPath, decode, read_bytes, write_whole
from ..hardware.costs import cost_of_kernel
from ..units import format_bytes, format_time
from .device import Device, as_device
from .events import Event
from .machine import all_or_nothing
from .memory import Buffer, access_to, as_buffer, check_buffer
from .pending import Move

FORMAT = 1
OPENING = '{"format"'  # how every line that we write begins


@dataclass(frozen=True)
class Config:
    """One variant of a kernel: its `label`, its run's `seconds`, and its scratch `workspace_bytes`.

    >>> pg.Config("tile 16", seconds=2e-3, workspace_bytes=pg.MiB)
    Config('tile 16', 2 ms, workspace 1 MiB)
    """

    label: str
    seconds: float
    workspace_bytes: int

    def __post_init__(self) -> None:
        whole_number("workspace_bytes", self.workspace_bytes)
        instance_of("label", self.label, str, "be a str")
        if not 0 <= one_number("seconds", self.seconds, "2e-3") < math.inf:
            raise ValueError(f"seconds must be finite and 0 or more, not {self.seconds!r}.")

    def run(self, device: Device, workspace: Buffer | None) -> Event:
        """Launch the kernel on `device`, or refuse if the buffer `workspace` is too small.

        >>> pg.Config("tile 16", 2e-3, 0).run(pg.Machine().devices[0], None).seconds
        0.002
        """
        scheduler = as_device(device).scheduler
        given = 0 if workspace is None else as_buffer("workspace", workspace).size
        if workspace is not None:
            check_buffer(workspace, scheduler, 0, f"The kernel {self.label!r}", device.index)
        if given < self.workspace_bytes:
            raise GpuError(
                "miopenStatusUnknownError",
                f"Not enough workspace: {self.label!r} needs {format_bytes(self.workspace_bytes)} "
                f"and was given {format_bytes(given)}. Size it for the kernel that will run.",
            )
        used = [access_to(workspace, given, writes=True)] if workspace and given else []
        event = Event(self.label, "kernel", device.index, accesses=used)
        cost = cost_of_kernel(scheduler.profile, device.index, float(self.seconds))
        return scheduler.submit(event, cost, Move())

    def __repr__(self) -> str:
        cost = f"{format_time(self.seconds)}, workspace {format_bytes(self.workspace_bytes)}"
        return f"Config({self.label!r}, {cost})"


@dataclass(frozen=True)
class Choice:
    """The `config` that `tune` chose, whether it `searched`, and any `warnings` about records."""

    config: Config
    searched: bool
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        how = "found by a search" if self.searched else "from its record"
        return "\n".join([f"Choice({self.config.label!r}, {how})", *self.warnings])


def tune(
    device: Device, problem: str, configs: Sequence[Config], path: AnyPath, version: str
) -> Choice:
    """Choose the fastest of `configs` on `device`, by running each once or from a saved record.

    `problem` names the record in the file at `path`. `version` is the library's, such as "0.4.1".
    A label may mean another kernel in another major.minor version, so such a record is not used.

    >>> gpu, configs = pg.Machine().devices[0], [pg.Config("a", 2e-3, 0), pg.Config("b", 1e-3, 0)]
    >>> [pg.tune(gpu, "blur", configs, "tuned.jsonl", "0.4.1") for _ in range(2)]
    [Choice('b', found by a search), Choice('b', from its record)]
    """
    match = isinstance(version, str) and re.fullmatch(r"unknown|(\d+\.\d+)(\..+)?", version)
    if not match:
        raise ValueError(f"version must be text like '0.4.1', or 'unknown', not {version!r}.")
    stamp = f"v{match[1]}" if match[1] else version
    instance_of("problem", problem, str, "be a str that names it")
    configs = list_of("configs", configs, Config)
    if len({config.label for config in configs}) < len(configs):
        raise ValueError("Two configurations share a label, so a record could not tell them apart.")
    records, damaged = _read(path)
    warnings = [f"Warning: line {n} of {Path(path).name} is unreadable; skipped." for n in damaged]
    if problem in records:
        for config in configs:
            if stamp != "unknown" and records[problem] == f"{stamp}:{config.label}":
                return Choice(config, False, tuple(warnings))
        warnings.append(f"Warning: {records[problem]!r} selects nothing in version {version}.")
    if not configs:
        raise ValueError("There are no configurations to search.")
    for config in configs:
        with all_or_nothing(as_device(device).machine):
            workspace = device.malloc(config.workspace_bytes, "workspace")
            config.run(device, workspace)
            device.free(workspace)
    best = min(configs, key=lambda config: config.seconds)
    save_records(path, {problem: f"{stamp}:{best.label}"})
    return Choice(best, True, tuple(warnings))


def load_records(path: AnyPath) -> dict[str, str]:
    """The text stored for each problem in the file at `path`. Unreadable lines are skipped.

    >>> pg.save_records("found.jsonl", {"blur": "v0.4:tile 16"})
    >>> pg.load_records("found.jsonl"), pg.load_records("missing.jsonl")
    ({'blur': 'v0.4:tile 16'}, {})
    """
    return _read(path)[0]


def save_records(path: AnyPath, records: Mapping[str, str]) -> None:
    """Add or replace `records`, {problem: text}, in the file at `path`. Its other lines stay.

    >>> pg.save_records("records.jsonl", {"blur": "v0.4:tile 16"})
    >>> pg.load_records("records.jsonl")
    {'blur': 'v0.4:tile 16'}
    """
    pairs = records.items() if isinstance(records, Mapping) else [(None,)]
    if not all(isinstance(text, str) for pair in pairs for text in pair):
        raise TypeError("records must be a dict from a problem's name (a str) to a str to store.")
    lines = _lines(path)
    content = "".join(lines).strip("\0 \t")
    if not (OPENING in content or OPENING.startswith(content) or any(map(_parse, lines))):
        raise ValueError(f"{Path(path).name} is not a file of tuning records. Choose another name.")
    kept = [line for line in lines if (_parse(line) or [None])[0] not in records]
    kept += [json.dumps({"format": FORMAT, "problem": p, "config": c}) for p, c in records.items()]
    write_whole(path, "\n".join([*kept, ""]).encode("utf-8"), overwrite=True, read_back=True)


def _lines(path: AnyPath) -> list[str]:
    raw = read_bytes(path) if as_path(path).exists() else b""
    # Version 0.1.0 appended its lines in ASCII even to a UTF-16 file, so decode those apart.
    head, *tail = raw.partition(f"\n{OPENING}".encode())
    text = decode(head) + decode(b"".join(tail))
    return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]


def _read(path: AnyPath) -> tuple[dict[str, str], list[int]]:
    """The records, and the numbers of the lines that could not be read."""
    parsed = {n: _parse(line) for n, line in enumerate(_lines(path), start=1) if line.strip()}
    return dict(filter(None, parsed.values())), [n for n, pair in parsed.items() if not pair]


@lru_cache(maxsize=4096)  # a loop that tunes many problems reads the same lines each time
def _parse(line: str) -> tuple[str, str] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match record:
        case {"format": version, "problem": str(problem), "config": str(text)} if version == FORMAT:
            return problem, text
    return None
