"""Lesson 13: Hiding the copies."""

import math
import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import combinations
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import (
    Exercise,
    Wrong,
    brief,
    exhibit,
    explained,
    plain,
    require,
    require_type,
    within_time,
)

from .arrays import random_values
from .ordering import (
    all_awaited,
    all_in_streams,
    all_ordered,
    duration,
    exhibit_run,
    first_awaited,
    gpu_work,
    pinned_copy_of,
    work_of,
)

LENGTH, ROW_BYTES = 1024, 8192  # of a row of complex64 values
MOST_COMPUTED = 500  # rows. A larger case holds no data, and is only timed.
PASSES = 20  # In exercises 2 and 3, one FFT is priced as this many, to imitate heavier work.
MOST_CHUNKS = 256


def pipeline(machine: Any, x: Any, y: Any, chunks: int, transform: Any) -> None:
    gpu = machine.devices[0]
    buffer, offset = gpu.malloc(x.nbytes), 0
    for source, result in zip(np.array_split(x, chunks), np.array_split(y, chunks), strict=True):
        stream, place = gpu.stream(), buffer.at(offset)
        machine.upload(place, source, stream=stream)
        transform(place, len(source), stream)
        machine.memcpy(result, place, result.nbytes, stream=stream)
        offset += source.nbytes
    machine.synchronize()


def two_buffers(machine: Any, x: Any, y: Any, rows: int, transform: Any) -> None:
    gpu = machine.devices[0]
    buffers = [gpu.malloc(rows * x[0].nbytes) for _ in range(2)]
    streams = [gpu.stream(), gpu.stream()]
    for number, first in enumerate(range(0, len(x), rows)):
        buffer, stream = buffers[number % 2], streams[number % 2]
        source, result = x[first : first + rows], y[first : first + rows]
        machine.upload(buffer, source, stream=stream)
        transform(buffer, len(source), stream)
        machine.memcpy(result, buffer, result.nbytes, stream=stream)
    machine.synchronize()


def best_chunks(nbytes: int, ffts: int, room: int) -> int:
    h100 = pg.load_profile("h100")
    on_host = ffts * h100["launch_seconds"] + 2 * h100["copy_call_seconds"]

    def seconds(chunks: Any) -> Any:  # the lesson's by_hand
        size = nbytes / chunks
        on_gpu = [
            h100["h2d_latency"] + size / h100["h2d_bandwidth"],
            ffts * (h100["kernel_latency"] + 2 * size / h100["memory_bandwidth"]),
            h100["d2h_latency"] + size / h100["d2h_bandwidth"],
        ]
        return sum(on_gpu) + (chunks - 1) * max(*on_gpu, on_host)

    fewest = math.ceil(3 * nbytes / room)
    return min(range(fewest, 257), key=seconds)


def _draw_prediction(answer: Any) -> str:
    """All eight chunks would give the answer away, so a wrong one is shown the first three."""
    chunks = 8 if np.isclose(answer, 53, rtol=0.005) else 3
    events = []
    for chunk in range(chunks):
        at, stream = 6e-3 * chunk, f"stream {chunk + 1}"
        events += [
            pg.Event("upload", "copy", 0, at, at + 6e-3, stream=stream, direction="h2d"),
            pg.Event("FFTs", "transform", 0, at + 6e-3, at + 8e-3, stream=stream),
            pg.Event("download", "copy", 0, at + 8e-3, at + 11e-3, stream=stream, direction="d2h"),
        ]
    title = "All eight chunks" if chunks == 8 else "The first three of the eight chunks"
    draw.timeline(events, title, lanes="engine", xlabel="time, by hand")
    return f"{title}. The uploads follow each other with no gap, and the other engines have gaps."


def row_transform(machine: Any, ffts: int = 1) -> Callable[..., None]:
    """The `transform` of exercises 2 and 3, which submits `ffts` FFTs of each row in place."""

    @cache
    def plan(rows: int) -> pg.Plan:
        layout = pg.split((rows, LENGTH), (1, 1))
        return pg.plan_fft(machine, layout, layout, axes=[1], precision="single", in_place=True)

    def transform(buffer: Any, rows: int, stream: Any = None) -> None:
        for _ in range(ffts):
            plan(int(rows)).execute([buffer], stream=stream)

    return transform


@cache
def _blank_pair(rows: int) -> tuple[Any, Any]:
    """`x` and `y` for every run that is only timed: in a browser, even zeros take memory."""
    return np.zeros((rows, LENGTH), np.complex64), np.zeros((rows, LENGTH), np.complex64)


def _new_job(rows: int, memory_bytes: int | None = None) -> tuple[pg.Machine, Any, Any]:
    """The machine, `x` and `y` of one case of exercise 2 or 3."""
    h100 = pg.load_profile("h100")
    slowed = h100.with_values(memory_bandwidth=h100["memory_bandwidth"] / PASSES)
    machine = pg.Machine(slowed, 1, memory_bytes, data=rows <= MOST_COMPUTED)
    if machine.data:
        x = random_values((rows, LENGTH), np.complex64)
        return machine, x, np.zeros_like(x)
    return machine, *_blank_pair(rows)


@cache
def _solutions_work(solution: Any, rows: int, size: int) -> list[pg.Event]:
    machine, x, y = _new_job(rows)
    solution(machine, x, y, size, row_transform(machine))
    return gpu_work(machine.timeline)


OVERRUNS = {
    re.compile("but the array has"): "A copy is longer than its slice of the array. Chunks can "
    "differ in length, so take each one's size from its own slice: `.nbytes`.",
    "past the end": "A chunk does not fit in its place on the GPU. Check the buffer's size in "
    "bytes, and that no chunk has more rows than it holds. `at` counts from the start of that "
    "buffer, and the chunks before this one can differ in length.",
}


def _run(answer: Any, machine: pg.Machine, x: Any, y: Any, size: int) -> list[pg.Event]:
    """Run an answer to exercise 2 or 3, check all but its speed, and return its work."""
    timeline, submit_ffts, transformed = machine.timeline, row_transform(machine), []
    wanted = np.fft.fft(x) if machine.data else None

    def transform(buffer: Any, rows: Any, stream: Any = None) -> None:
        given = f"`transform` was given {brief(rows)} as its number of rows."
        advice = "The second argument of `transform` is how many rows the chunk has: `len(chunk)`."
        require(isinstance(rows, int | np.integer) and rows <= len(x), advice, given)
        advice = "A chunk is left with no rows. `np.array_split` shares them among all the chunks."
        require(rows > 0, advice, given)
        if isinstance(buffer, pg.Buffer):
            require(
                rows * ROW_BYTES <= buffer.size,
                "`transform` runs past the end of its buffer. Give it the place that this chunk "
                "was uploaded to, and this chunk's number of rows.",
                f"`transform` was given {rows} rows, and a place for {buffer.size / ROW_BYTES:g}.",
            )
        submit_ffts(buffer, rows, stream)
        transformed.append(rows)

    try:
        with explained(OVERRUNS):
            answer(machine, x, y, size, transform)
    finally:
        exhibit_run(timeline, "engine")
    work = gpu_work(timeline)
    uploads, downloads = work_of(timeline, "upload", "download")
    up, down = (sum(copy.nbytes for copy in way) / ROW_BYTES for way in (uploads, downloads))
    _each_row_once(len(x), up, sum(transformed), down)
    all_in_streams(work)
    for upload in uploads:
        advice = "Upload slices of `x` itself, which is pinned. A copy of one would not be."
        pinned_copy_of(x, upload, advice)
    for download in downloads:
        advice = "A download overwrites `x`. Each chunk's result belongs in a slice of `y`."
        require(not download.writes[0].within(x), advice, f"That is {download.phrase}.")
        advice = (
            "Download straight into a slice of `y`, with `machine.memcpy`. A new array, as from "
            "`machine.download` or `.copy()`, is not pinned."
        )
        pinned_copy_of(y, download, advice)
    if timeline.races:
        _explain_race(timeline, x_fits=x.nbytes <= machine.devices[0].memory_bytes)
    all_awaited(work, "`y` is not filled")
    if wanted is not None:
        wrong = np.flatnonzero(~np.isclose(y, wanted, atol=0.01).all(axis=1))
        if len(wrong):
            advice = _wrong_place(timeline) or (
                "There is no race, but the values are wrong. Each chunk should be uploaded, "
                "transformed and downloaded, in that order."
            )
            raise Wrong(advice, f"{len(wrong)} of the rows of `y` are wrong, from row {wrong[0]}.")
    return work


def _each_row_once(rows: int, up: float, transformed: int, down: float) -> None:
    """Fail the answer unless just `rows` rows went up, were transformed and came down."""
    detail = f"Rows uploaded: {up:g}. Transformed: {transformed}. Downloaded: {down:g}."
    advice = "Nothing comes down, and too much goes up. `memcpy` takes its destination first."
    require(down or up <= rows, advice, detail)
    advice = "Each row must go up, through `transform` on the GPU, and down into `y`."
    require(up and transformed and down, advice, detail)
    advice = "The downloads are far too short. `memcpy` counts bytes: `.nbytes`."
    require(8 * down > up, advice, detail)  # a value has 8 bytes
    advice = "Some rows are left out. The chunks need not be equal."
    require(min(up, transformed, down) >= rows, advice, detail)
    advice = "Too many rows are handled. Take each row once, and each chunk at its own length."
    require(max(up, transformed, down) <= rows, advice, detail)


def _explain_race(timeline: pg.Timeline, x_fits: bool) -> None:
    """No wait can mend a wrong offset, so look for one of those before advising a wait."""
    first, second = timeline.races[0].first, timeline.races[0].second
    mistake = _wrong_place(timeline)
    if not mistake and second.work == "upload" and x_fits:
        mistake = (
            "Two chunks use the same bytes of the GPU. There is room to give each a place of its "
            "own: its offset is the bytes of all the chunks before it."
        )
    require(not mistake, mistake, f"There is a race between {first.phrase} and {second.phrase}.")
    advice = "A chunk's three steps need an order: one stream for all three, or events between."
    if second.work == "upload":
        advice = (
            "An upload goes to bytes that an earlier chunk may still be using. Use the two "
            "buffers in turn, and make the upload wait for that chunk's download."
        )
    all_ordered(timeline, advice)


def _wrong_place(timeline: pg.Timeline) -> str:
    """The diagnosis if a chunk's three steps disagree on where it is, or else ""."""
    ups, ffts, downs = work_of(timeline, "upload", "FFT", "download")
    if any(a.writes[0].overlaps(b.writes[0]) for a, b in combinations(downs, 2)):
        return "Two chunks use the same rows on the host. Give each its own slice."
    # Each chunk's offset in the host's array, and its place on the GPU.
    sent = {(up.reads[0].start, up.writes[0].memory, up.writes[0].start) for up in ups}
    fetched = {(down.writes[0].start, down.reads[0].memory, down.reads[0].start) for down in downs}
    transformed = {(place.memory, place.start) for fft in ffts for place in fft.writes}
    if not sent <= fetched or not {chunk[1:] for chunk in sent} <= transformed:
        return "Give `transform` and the download the place that their chunk was uploaded to."
    places = [up.writes[0] for up in ups]
    if any(a.overlaps(b) and a.start != b.start for a, b in combinations(places, 2)):
        return (
            "The chunks' places on the GPU overlap. `at` counts bytes, and chunks can differ "
            "in length, so each starts after the bytes of all those before it."
        )
    return ""


def _in_time(work: list[pg.Event], budget: float, streams_needed: int) -> None:
    seconds, streams = duration(work), {event.stream for event in work}
    exhibit(
        f"It takes {pg.format_time(seconds)} (simulated). The budget is {pg.format_time(budget)}."
    )
    if len(streams) == 1:
        advice = "Everything is in one stream, so nothing overlaps."
    elif first_awaited(work):
        advice = (
            "The host waits while it has chunks left to submit, and the engines stand idle. "
            "`synchronize` and `free` both stop it."
        )
    elif any("null" in str(name) for name in streams):
        advice = "The null stream takes turns with every blocking stream. Use streams of your own."
    elif len(streams) < streams_needed:
        advice = "Two streams can keep only two of the three engines busy."
    else:
        advice = (
            "A chunk waits for more than it needs to. Look for an idle engine in the timeline, and "
            "ask what is ahead of its next piece of work, in that stream or through an event."
        )
    within_time(seconds, budget, advice)


def _pipelined(answer: Any, rows: int, chunks: int) -> None:
    work = _run(answer, *_new_job(rows), chunks)
    sizes = [event.nbytes // ROW_BYTES for event in work if event.work == "upload"]
    require(
        len(sizes) == chunks,
        "Make exactly `chunks` uploads. `np.array_split` shares out the rows that are left over.",
        f"Its uploads have these numbers of rows: {brief(sizes)}.",
    )
    if rows > MOST_COMPUTED:
        _in_time(work, 1.1 * duration(_solutions_work(pipeline, rows, chunks)), streams_needed=3)


def _in_two_buffers(answer: Any, rows_in_all: int, rows: int) -> None:
    job = _new_job(rows_in_all, memory_bytes=2 * rows * ROW_BYTES)
    no_room = "There is room for just two buffers. Allocate them before the loop."
    with explained({"hipErrorOutOfMemory": no_room}):
        work = _run(answer, *job, rows)
    if rows_in_all > MOST_COMPUTED:
        in_turn = sum(event.seconds for event in _solutions_work(two_buffers, rows_in_all, rows))
        _in_time(work, 0.65 * in_turn, streams_needed=2)


@lru_cache(maxsize=16)
def _through_three_buffers(nbytes: int, ffts: int, chunks: int) -> tuple[pg.Machine, float]:
    """Run exercise 4's pipeline, and return its machine and its seconds."""

    def fft(values: Any) -> Any:  # it costs one pass, as a real one does, and is quick to simulate
        return values

    machine, count = pg.Machine("h100", 1, data=False), math.ceil(nbytes / 8 / chunks)
    gpu = machine.devices[0]
    lanes = [(gpu.malloc(8 * count), gpu.stream()) for _ in range(3)]
    start = machine.synchronize()
    for chunk in range(chunks):
        buffer, stream = lanes[chunk % 3]
        host = np.broadcast_to(0.0, count)  # it takes no memory. Chunks that shared one would race.
        machine.upload(buffer, host, stream=stream)
        for _ in range(ffts):
            gpu.launch(fft, buffer, stream=stream)
        machine.memcpy(host, buffer, host.nbytes, stream=stream)
    return machine, machine.synchronize() - start


def _chosen(answer: Any, mib: int, ffts: int, room_mib: int) -> None:
    nbytes, room = mib * pg.MiB, room_mib * pg.MiB
    chunks = plain(answer(nbytes, ffts, room), whole=True)
    advice = "Return the number of chunks: a whole number, not a time or a size."
    require_type(chunks, int, "a whole number", advice)
    best, fewest = best_chunks(nbytes, ffts, room), math.ceil(3 * nbytes / room)
    slip = ""  # for a position among the counts from 1, or among those from `fewest`
    if chunks in (best - 1, best - fewest, best - fewest + 1):
        slip = " If you used `argmin` or `index`, that gives a position, not the count there."
    advice = f"Return a number of chunks from 1 to {MOST_CHUNKS}. `nbytes` and `room` are in bytes."
    require(1 <= chunks <= MOST_CHUNKS, advice + slip, f"It gave {chunks:,}.")
    machine, seconds = _through_three_buffers(nbytes, ffts, chunks)
    exhibit_run(machine.timeline, "engine")
    peak = machine.timeline.peak_bytes[0]
    exhibit(f"With chunks = {chunks}, the three buffers take {pg.format_bytes(peak)}.")
    advice = "The chunks are too large: three of them must fit in `room`."
    if chunks == fewest - 1:
        advice += " Round their number up."
    detail = f"There is room for {pg.format_bytes(room)}, and they need {peak - room:,} bytes more."
    require(peak <= room, advice + slip, detail)
    advice = (
        "Too many chunks. Each pays its latencies again, and costs the host the same calls."
        if chunks > best
        else "Too few chunks. The first upload and the last download overlap with nothing."
    )
    if slip:
        advice += slip
    elif best / 2 < chunks < 2 * best and chunks.bit_count() == 1:
        advice += " The count need not be a power of two."
    budget = 1.02 * _through_three_buffers(nbytes, ffts, best)[1]
    within_time(seconds, budget, advice)


EXERCISES = [
    Exercise(
        name="best_ms",
        answer=53.0,
        tolerance=0.005,
        picture=_draw_prediction,
        hints=(
            "Work out the three times for one chunk. Which engine is the slowest here?",
            "A chunk takes 6, 2 and 3 ms. The first pays for all three, and each of the other "
            "seven ends one slowest stage later.",
        ),
        why="The first chunk takes 6 + 2 + 3 = 11 ms, and the other seven follow 6 ms apart. "
        "The uploads set the pace, so a faster FFT would save almost nothing.",
        mistakes=[
            ("That is the time with no overlap. The three engines can work at once.", 88),
            ("That is the uploads alone. The last chunk's FFTs and download come after.", 48),
            ("The first chunk is counted twice. Only seven more follow it.", 59),
            ("That gives every stage the time of the slowest. Two of them are quicker.", 60),
            ("That is one chunk. Seven more follow it, and each needs the same engines.", 11),
            ("The stages are not equal, so three engines do not divide the time by three.", 88 / 3),
            ("The FFTs do not set the pace here. The slowest stage does.", 25),
            ("The downloads do not set the pace here. The slowest stage does.", 32),
            ("Uploads and downloads have an engine each, so they overlap too.", 74),
            ("Uploads and downloads have an engine each, so they overlap too.", 72),
            ("The last chunk's download is missing.", 50),
            ("The last chunk's FFTs are missing.", 51),
            ("That is seven uploads. The first chunk's three stages come before them.", 42),
            ("Those are the whole job's times. A chunk takes an eighth of each.", 424),
            ("That is in seconds. Give milliseconds.", 0.053),
        ],
    ),
    Exercise(
        answer=pipeline,
        observe=_pipelined,
        # A chunk length rounded down makes 5 chunks of 50 rows, and rounded up makes 3 of 9.
        cases=[(12, 3), (50, 4), (9, 4), (7, 1), (8003, 8)],
        hints=(
            "Give each chunk a stream of its own, and a place of its own on the GPU. Its three "
            "steps are then in order, and nothing else needs to be.",
            "Loop over `zip(np.array_split(x, chunks), np.array_split(y, chunks))`. Make a stream, "
            "then `upload`, `transform` and `memcpy` in it. Synchronise once, after the loop.",
        ),
        why="Each stream orders one chunk's steps, and chunks share no bytes, so no event is "
        "needed. A stream for each engine, with events to hand a chunk on, is just as fast.",
    ),
    Exercise(
        answer=two_buffers,
        observe=_in_two_buffers,
        cases=[(12, 3), (47, 10), (7001, 900)],
        hints=(
            "Chunk 2 reuses chunk 0's buffer, so its upload must come after chunk 0's download. "
            "What is the simplest thing that keeps work in order?",
            "Give each buffer its own stream, and use pair `number % 2` for each chunk. "
            "`x[first : first + rows]` stops at the end, so take the chunk's length from it.",
        ),
        why="A buffer's stream orders its reuse as well as each chunk's steps. This is double "
        "buffering. Two chunks keep at most two engines busy, so a third buffer would gain more.",
    ),
    Exercise(
        answer=best_chunks,
        replaces="choose_chunks",
        observe=_chosen,
        cases=[(128, 8, 1024), (16, 12, 64), (1000, 1, 4096), (200, 12, 13), (48, 40, 1024)],
        hints=(
            "Memory sets the fewest chunks that you may use. Among the rest, try them all: "
            "`by_hand` is quick.",
            "The fewest is `math.ceil(3 * nbytes / room)`. Then `min(range(fewest, 257), key=...)` "
            "gives the count with the least time.",
        ),
        why="The best count moves with the size and the work, so no one number will do. When "
        "memory forces more chunks than that, take as few as fit.",
    ),
]
