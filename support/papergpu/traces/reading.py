"""From a file or a folder to a Timeline."""

import gzip
import json
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

from papergpu.simulator.arguments import as_path
from papergpu.simulator.files import AnyPath
from papergpu.simulator.gpu.timeline import Timeline
from papergpu.simulator.units import GiB, MiB, format_bytes

from .csv_files import read_tables
from .json_files import read_json

MAX_BYTES = 2 * GiB  # unpacked
# The files of a folder that are read: rocprofv3's, and those of `nsys stats`.
TABLES = ("kernel", "memory_copy", "hip_api", "hip_runtime", "cuda_gpu", "cuda_api")
NSYS = "Run `nsys stats --report cuda_gpu_trace,cuda_api_trace --format csv --output run FILE`"
ROCPROF = "Record again with `rocprofv3 --output-format csv`, and give the folder that it writes."
OTHER_FORMATS = {
    **dict.fromkeys((".nsys-rep", ".qdrep", ".sqlite"), f"{NSYS}, and give the CSVs' folder."),
    **dict.fromkeys((".pftrace", ".perfetto-trace", ".otf2", ".db"), ROCPROF),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".zst", ".xz", ".bz2"), "Unpack it first."),
}


def read_trace(path: AnyPath, progress: Callable[[float], None] = lambda share: None) -> Timeline:
    """A profiler's record of a real program, as a Timeline that is marked as measured.

    `path` is the JSON of torch.profiler or of Timeline.save_trace, a CSV of rocprofv3 or of
    `nsys stats`, or the folder with one run's CSVs. A file may be gzipped, and may have up to
    2 GiB unpacked. As a large one is read, `progress` is called with the share done, 0 to 1.

    >>> timeline = pg.read_trace(pg.data_path("traces/frames.json.gz"))
    >>> timeline.measured, timeline.events[0].name
    ('NVIDIA H200', 'Memcpy HtoD (Pageable -> Device)')
    """
    path = as_path(path)
    try:
        if path.stat().st_size > 8 * MiB:  # unpacking comes first, and can take seconds
            progress(0)
        if path.is_dir():
            return read_tables({file.name: _text(file) for file in _tables_in(path)}, progress)
        text = _text(path)
        if text[:1000].lstrip().startswith(("{", "[")):
            return read_json(text, progress)
        return read_tables({path.name: text}, progress)
    except ValueError as error:
        raise ValueError(f"Cannot read {path.name or path}: {error}") from None
    except MemoryError:
        raise ValueError(f"{path.name} does not fit in memory. Record fewer steps.") from None


def show_progress(share: float) -> None:
    """A `progress` for read_trace, which writes over its own line of the terminal."""
    print(f"Reading: {share:.0%}", end="\r", file=sys.stderr)


def _tables_in(folder: Path) -> list[Path]:
    """rocprofv3 puts its files one folder down, under the name of the computer."""
    below, files = "" if any(folder.glob("*_trace.csv*")) else "*/", []
    for table in TABLES:
        found = list(folder.glob(f"{below}*{table}_trace.csv*"))
        if len(found) > 1:
            raise ValueError(
                f"it has {len(found)} files named *{table}_trace.csv, from several runs or "
                "processes. Put those of one process in a folder of their own."
            )
        files += found
    if not files:
        raise ValueError("the folder has no CSV of rocprofv3 or nsys. For JSON, name the file.")
    return files


def _text(path: Path) -> str:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    for suffix in path.suffixes[-2 if packed else -1 :]:
        if advice := OTHER_FORMATS.get(suffix.lower()):
            raise ValueError(f"papergpu does not read {suffix} files. {advice}")
    try:
        if (_unpacked_size(path) if packed else path.stat().st_size) > MAX_BYTES:
            limit = format_bytes(MAX_BYTES)
            raise ValueError(f"it is over the limit of {limit}, unpacked. Record fewer steps.")
        with gzip.open(path) if packed else path.open("rb") as file:
            raw = file.read()
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ValueError("it is cut off or damaged, and does not unpack. Copy it again.") from None
    if not raw:
        raise ValueError("it is empty. Record it again, and let the program end by itself.")
    return raw.decode(json.detect_encoding(raw), errors="replace")


def _unpacked_size(path: Path) -> float:
    """Counted without keeping the bytes, or only estimated if that is well over the limit."""
    with path.open("rb") as packed, gzip.open(packed) as file:
        # The last four bytes give the size, but not past 4 GiB, and not if the file was cut off.
        length = path.stat().st_size
        packed.seek(max(length - 4, 0))
        margin = 1 if int.from_bytes(packed.read(), "little") > MAX_BYTES else 2
        size = packed.seek(0)
        while size <= MAX_BYTES and (piece := file.read(4 * MiB)):
            size += len(piece)
            likely = size * length / packed.tell()  # if the rest is packed as tightly
            if size > MAX_BYTES / 16 and likely > margin * MAX_BYTES:
                return likely
    return size
