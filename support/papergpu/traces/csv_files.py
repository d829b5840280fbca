"""The tables of AMD's rocprofv3, and of NVIDIA's `nsys stats`."""

import csv
import io
import re
from collections.abc import Callable, Iterator

from papergpu.simulator.gpu.events import Event
from papergpu.simulator.gpu.timeline import Timeline

from .records import classify, host_call, measured_timeline

Row = dict[str, str]  # by column, in lower case and without its unit
# nsys gives a column's unit in its name. These are in nanoseconds, and in bytes.
UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
UNITS |= {"b": 1, "kb": 10**3, "kib": 2**10, "mb": 10**6, "mib": 2**20, "gb": 10**9, "gib": 2**30}
START = re.compile(r"(?i)start_timestamp|start ?\(\w+\)")  # a column that only a header has


def read_tables(texts: dict[str, str], progress: Callable[[float], None]) -> Timeline:
    """One timeline from the tables of one run, which are given by their files' names."""
    events, gpus, agents = list[Event](), set[str](), False
    for file, text in texts.items():
        for line, row, units in _rows(text, progress):
            try:
                agents |= "start_timestamp" in row
                event = _rocprof(row) if "start_timestamp" in row else _nsys(row, units, gpus)
            except (KeyError, ValueError, OverflowError) as error:
                where = f"line {line:,} of {file}" if len(texts) > 1 else f"line {line:,}"
                fault = f"{error} is missing" if isinstance(error, KeyError) else error
                advice = "If it was cut off or a spreadsheet saved it, export it again."
                raise ValueError(f"in {where}, {fault}. {advice}") from None
            events += [event] if event else []
    if agents:  # rocprofv3 numbers the CPUs and GPUs together
        used = sorted({each.device for each in events if each.device is not None})
        for each in events:
            each.device = None if each.device is None else used.index(each.device)
    gpu = min(gpus, default="an AMD GPU" if agents else "a GPU")
    return measured_timeline(events, gpu, 1e-9)


def _rows(text: str, progress: Callable[[float], None]) -> Iterator[tuple[int, Row, Row]]:
    """Each row below a header, with its line and its columns' units. nsys prints notices too."""
    header = next(filter(START.search, text[:20_000].splitlines()), None)
    if not header:
        raise ValueError(
            "it is neither a profiler's JSON nor a table with a start time for each kernel. Record "
            "with torch.profiler, `rocprofv3 --kernel-trace --output-format csv`, or nsys and then "
            "`nsys stats --report cuda_gpu_trace --format csv`."
        )
    lines, delimiter = io.StringIO(text, newline=None), max(",;\t|", key=header.count)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    units: Row = {}
    try:
        for cells in ([cell.strip() for cell in row] for row in rows):
            if rows.line_num % 20_000 == 0:
                progress(lines.tell() / len(text))
            if any(map(START.fullmatch, cells)):
                columns = [cell.lower().rstrip(")").partition("(") for cell in cells]
                names = [name.strip() for name, _, _ in columns]
                units = {name.strip(): unit for name, _, unit in columns}
            elif units and any(cells) and not cells[0].startswith(("Processing ", "SKIPPED", "#")):
                yield rows.line_num, dict(zip(names, cells, strict=False)), units
    except csv.Error as error:
        raise ValueError(f"line {rows.line_num:,} is damaged ({error}). Export it again.") from None


def _whole(row: Row, column: str) -> int:
    """A timestamp or an id. A spreadsheet's 8.81933E+15 has lost the digits that matter."""
    if not (digits := re.fullmatch(r"(?:Agent )?(\d{1,20})(\.0)?", row[column])):
        raise ValueError(f"{column} is {row[column][:30]!r}, and not a whole number")
    return int(digits[1])


def _amount(row: Row, column: str, units: Row) -> int:
    """A time in nanoseconds, or a size in bytes."""
    if units[column] not in UNITS:
        raise ValueError(f"the unit of {column} is {units[column][:30]!r}, which is not known")
    if UNITS[units[column]] == 1:
        return _whole(row, column)
    return round(float(row[column].replace(",", ".")) * UNITS[units[column]])


def _rocprof(row: Row) -> Event | None:
    start, end = _whole(row, "start_timestamp"), _whole(row, "end_timestamp")
    if end < start:
        raise ValueError("the work ends before it starts")
    number = _whole(row, "correlation_id") or -1
    if "function" in row:
        return host_call(row["function"], start, end - start, number)
    stream = f"stream {row['stream_id']}" if "stream_id" in row else None
    if "direction" not in row:
        event = Event(row["kernel_name"], "kernel", _whole(row, "agent_id"), start, end - start)
        event.stream, event.number = stream or f"queue {row['queue_id']}", number
        return classify(event)
    source, target = _whole(row, "source_agent_id"), _whole(row, "destination_agent_id")
    event = Event(row["direction"], "copy", source, start, end - start)
    event.stream, event.number = stream, number
    classify(event)
    if event.direction == "h2d":
        event.device = target
    elif event.direction == "d2d" and source != target:
        event.kind, event.direction = "communication", "peer"
    return event


def _nsys(row: Row, units: Row, gpus: set[str]) -> Event | None:
    """A row's event. The name of its GPU is added to `gpus`."""
    start, duration = _amount(row, "start", units), _amount(row, "duration", units)
    name, number = row["name"], -1 if row["corrid"] in ("", "None") else _whole(row, "corrid")
    if "result" in row:  # the report cuda_api_trace
        return host_call(name, start, duration, number)
    if not (gpu := re.fullmatch(r"(.*?) ?\((\d+)\)", row["device"][-200:])):
        raise ValueError(f"device is {row['device'][:30]!r}, and not like 'NVIDIA H100 (0)'")
    gpus.add(gpu[1] or "a GPU")
    stream = f"stream {row['strm']}"
    event = Event(name, "kernel", int(gpu[2]), start, duration, stream=stream, number=number)
    if not name.startswith("[CUDA "):
        return classify(event)
    event.kind = "memset" if "memset" in name else "copy"
    event.nbytes = 0 if row["bytes"] in ("", "None") else _amount(row, "bytes", units)
    return classify(event, row["srcmemkd"] + row["dstmemkd"])
