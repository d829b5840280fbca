"""Chrome's trace event format, as torch.profiler writes it and as Timeline.save_trace does."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from papergpu.simulator.errors import GpuError
from papergpu.simulator.gpu.events import Event
from papergpu.simulator.gpu.races import Race
from papergpu.simulator.gpu.timeline import FORMAT, MemorySample, Timeline
from papergpu.simulator.hardware.routes import Copy
from papergpu.simulator.units import as_text

from .records import check_events, classify, host_call, measured_timeline

# PyTorch's categories, and their kinds of event. Those with capitals are from before version 1.13.
ON_GPU = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "memset"}
ON_GPU |= {"Kernel": "kernel", "Memcpy": "copy", "Memset": "memset"}
ON_HOST = {"cuda_runtime", "cuda_driver", "Runtime"}
OURS = r'"times":\s*"(simulated by papergpu|measured on )'  # save_trace puts this in otherData
WRONG_ENTRY = LookupError, TypeError, AttributeError, OverflowError, RecursionError, GpuError


def read_json(text: str, progress: Callable[[float], None]) -> Timeline:
    try:
        if re.search(OURS, text[:1000] + text[-1000:]):
            return _own(json.loads(text))
        return _pytorch(text, progress)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is cut off or damaged at line {error.lineno:,}. Copy it again, or "
            "record it again and let the program end by itself."
        ) from None
    except WRONG_ENTRY as error:
        raise ValueError(
            f"an entry is not as a profiler writes it ({type(error).__name__}: {error}). "
            "Give the file as the profiler saved it."
        ) from None


def _pytorch(text: str, progress: Callable[[float], None]) -> Timeline:
    events: list[Event] = []
    sizes: dict[int, int] = {}  # on ROCm, a copy's size is recorded with its call
    entries, seen = text.count('"ph"'), 0

    def keep(entry: dict[str, Any]) -> dict[str, Any] | None:
        """The parser calls this for each object, so that the whole trace is never in memory."""
        nonlocal seen
        if "ph" not in entry:
            return entry
        if (seen := seen + 1) % 20_000 == 0:
            progress(seen / max(entries, seen))
        category, args = entry.get("cat"), entry.get("args") or {}
        if entry["ph"] == "X" and category in ON_GPU:
            events.append(_on_gpu(entry, args, ON_GPU[category]))
        elif entry["ph"] == "X" and category in ON_HOST:
            number = int(args.get("correlation", -1))
            if call := host_call(entry["name"], entry["ts"], entry["dur"], number):
                events.append(call)
                if "size" in args:
                    sizes[number] = int(args["size"])
        return None

    trace = json.loads(text, object_hook=keep, strict=False)
    if not seen and not (isinstance(trace, dict) and "traceEvents" in trace):
        raise ValueError(
            "it is JSON, but has no traceEvents. Give the file that torch.profiler's "
            "export_chrome_trace wrote. With rocprofv3, use --output-format csv."
        )
    for each in events:
        if each.kind == "copy" and not each.nbytes:
            each.nbytes = sizes.get(each.number, 0)
    gpus = trace.get("deviceProperties") if isinstance(trace, dict) else None
    return measured_timeline(events, str(gpus[0]["name"]) if gpus else "a GPU", 1e-6)


def _on_gpu(entry: dict[str, Any], args: dict[str, Any], kind: str) -> Event:
    name, device = entry["name"], int(args["device"] if "device" in args else entry["pid"])
    event = Event(name, kind, device, entry["ts"], entry["dur"], int(args.get("bytes", 0)))
    event.stream = f"stream {args['stream'] if 'stream' in args else entry['tid']}"
    event.number = int(args.get("correlation", -1))
    return classify(event, memory=name)  # such as "Memcpy HtoD (Pageable -> Device)"


def _own(trace: dict[str, Any]) -> Timeline:
    """Undo save_trace. Process 1 is the host, and the GPUs are numbered from 2."""
    about, entries = trace["otherData"], trace["traceEvents"]
    if about["format"] != FORMAT:
        raise ValueError(f"it has format {about['format']!r}, not {FORMAT}. Upgrade papergpu.")
    measured = as_text(about["times"]).partition("measured on ")[2]
    timeline = Timeline(measured=measured, pinned_rate=float(about.get("pinned_rate", 0)))
    notes = [entry for entry in entries if entry["ph"] == "M"]
    tracks = {e["tid"]: as_text(e["args"]["name"]) for e in notes if e["name"] == "thread_name"}
    # Older files name the GPUs that were used, but do not give their sizes.
    gpus = max(e["pid"] - 1 for e in notes if e["name"] == "process_name")
    sizes = about.get("capacity_bytes", [sys.maxsize] * min(gpus, 2**16))
    timeline.capacity_bytes = tuple(map(int, sizes))
    racing = defaultdict(list)
    for entry in entries:
        if entry["ph"] == "X":
            event = _own_event(entry, tracks[entry["tid"]], about.get("origin", 0.0))
            event.measured = bool(measured)
            (timeline.calls if tracks[entry["tid"]] == "calls" else timeline.events).append(event)
        elif entry["ph"] == "i":  # it follows the event that it marks
            racing[as_text(entry["args"]["race"])].append(timeline.events[-1])
        elif entry["ph"] == "C":
            held, live = int(entry["args"]["held"]), int(entry["args"]["live"])
            gpu = range(len(timeline.capacity_bytes))[entry["pid"] - 2]  # it must be one of them
            timeline.memory.append(MemorySample(entry["ts"] / 1e6, gpu, held, live))
    check_events(timeline.events + timeline.calls)
    for sentence, ends in racing.items():  # races in a loop can share one sentence
        firsts = [end for end in ends if end.phrase == ends[0].phrase]
        seconds = [end for end in ends if end.phrase != ends[0].phrase]
        buffer = sentence.partition("Race on ")[2].partition(": the ")[0].strip("'\"")
        for first, second in zip_longest(firsts, seconds, fillvalue=ends[0]):
            timeline.host_races.append(Race(first, second, buffer, sentence))
    return timeline


def _own_event(entry: dict[str, Any], track: str, origin: float) -> Event:
    args, name, start = entry["args"], as_text(entry["name"]), origin + entry["ts"] / 1e6
    device = None if entry["pid"] == 1 else int(entry["pid"]) - 2
    event = Event(name, as_text(entry["cat"]), device, start, start + entry["dur"] / 1e6)
    event.nbytes, event.submissions = int(args["bytes"]), int(args["submissions"])
    event.route, event.stream = args["route"], track.rpartition(": ")[0] or None
    event.number, event.ops = int(args.get("number", -1)), tuple(args.get("ops", ()))
    event.copy = Copy(**args["copy"]) if args.get("copy") else None
    if "direction" in args:
        event.direction, event.peer = args["direction"], args["peer"]
    elif event.lane == "transfers":  # older files have these only in the name
        peer = re.search(r"to GPU (\d+)$", name)
        event.peer = int(peer[1]) if peer else None
        event.direction = "peer" if peer else {"upload": "h2d", "download": "d2h"}.get(name, "d2d")
    return event
