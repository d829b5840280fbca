"""Lesson 12: Right while you watch."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, Wrong, exhibit, require, require_type, within_memory

from .arrays import random_values
from .ordering import (
    all_in_streams,
    all_ordered,
    exhibit_run,
    gpu_work,
    host_goes_on,
    pinned_copy_of,
    work_of,
)


def square_and_add(machine: Any, x: Any, y: Any) -> Any:
    gpu = machine.devices[0]
    copies, kernels = gpu.stream(), gpu.stream()
    inbox, total = gpu.malloc(x.nbytes, "inbox"), gpu.malloc(x.nbytes, "total")

    machine.upload(inbox, x, stream=copies)
    kernels.wait_event(copies.record())
    gpu.launch(np.square, inbox, total, stream=kernels)
    copies.wait_event(kernels.record())  # x is in use until the square has ended
    machine.upload(inbox, y, stream=copies)
    kernels.wait_event(copies.record())
    gpu.launch(np.add, [total, inbox], total, stream=kernels)
    return total


def send_frames(machine: Any, frames: Any, staging: Any, buffers: Any) -> None:
    gpu = machine.devices[0]
    stream = gpu.stream()
    for frame, buffer in zip(frames, buffers, strict=True):
        staging[:] = frame
        machine.upload(buffer, staging, stream=stream)
        uploaded = stream.record()
        gpu.launch(np.square, buffer, stream=stream)
        uploaded.synchronize()


def take_turns(machine: Any, plans: Any, buffers: Any, streams: Any, turns: Any) -> None:
    gpu = machine.devices[0]
    area = gpu.malloc(max(plan.work_bytes[0] for plan in plans), "area")
    for plan in plans:
        plan.set_work_area(area)
    area_is_free = gpu.event()
    for i in turns:
        streams[i].wait_event(area_is_free)
        plans[i].execute([buffers[i]], stream=streams[i])
        streams[i].record(area_is_free)


# Exercise 1. Each program as the lesson prints it, and what to ask of one who misjudges it.
PROGRAMS = {
    "A": (
        "e = b1.record(); write(b1); b2.wait_event(e); read(b2)",
        "What had `b1` been given when the event was recorded?",
    ),
    "B": ("write(b1); read(null)", "Which streams does work in the null stream wait for?"),
    "C": (
        "write(n1); null.synchronize(); read(b1)",
        "The host waits for the null stream. Does that stream wait for a non-blocking one?",
    ),
    "D": (
        "write(b1); b2.wait_event(b1.record()); n1.wait_event(b2.record()); read(n1)",
        "Can `b2` reach its own event while it is still waiting for `b1`?",
    ),
    "E": ("write(n1); gpu.free(spare); read(b1)", "What does the host do before it frees?"),
}


def run_program(letter: str) -> pg.Machine:
    """Run one of PROGRAMS. The write is an upload, and the read a kernel."""

    def read(values: Any) -> Any:  # it only gives its name to a bar of the timeline
        return values

    machine = pg.Machine("h100", devices=1, data=False)
    gpu, x = machine.devices[0], np.empty(2**19)
    buffer, result, spare = (gpu.malloc(x.nbytes, name) for name in ("x", "result", "spare"))
    streams = {"b1": gpu.stream(), "b2": gpu.stream(), "n1": gpu.stream(blocking=False)}
    for name, stream in streams.items():
        stream.name = name
    names = streams | {
        "gpu": gpu,
        "null": gpu.null_stream,
        "spare": spare,
        "write": lambda stream: machine.upload(buffer, x, stream=stream),
        "read": lambda stream: gpu.launch(read, buffer, result, stream=stream),
    }
    exec(PROGRAMS[letter][0], names)
    return machine


def _draw_programs(letters: str) -> str:
    runs = {f"Program {letter}": run_program(letter) for letter in letters}
    since = {name: gpu_work(machine.timeline)[0].start for name, machine in runs.items()}
    draw.stack({name: machine.timeline for name, machine in runs.items()}, since=since)
    return f"The timeline of each of the programs {', '.join(letters)}, with any race marked."


def _letters(answer: Any) -> None:
    if isinstance(answer, list | tuple) and [type(part) for part in answer] == [bool] * 5:
        answer = [letter for letter, yes in zip(PROGRAMS, answer, strict=True) if yes]
    advice = 'Give the letters of the ordered programs, from A to E, as a string such as "AC".'
    require(isinstance(answer, str | list | tuple | set), advice)
    chosen = set("".join(map(str, answer)).upper()) - set(", ")
    require(chosen <= set(PROGRAMS), advice)
    ordered = {letter for letter in PROGRAMS if not run_program(letter).timeline.races}
    wrong = sorted(chosen ^ ordered)
    exhibit(picture=partial(_draw_programs, wrong[0] if wrong else "".join(PROGRAMS)))
    if wrong:
        code, question = PROGRAMS[wrong[0]]
        detail = f"{wrong[0]}: {code}\nYou have {5 - len(wrong)} of the 5 right."
        raise Wrong(f"Look again at {wrong[0]}. {question}", detail)


def _given_sum(machine: Any, x: Any, y: Any) -> Any:
    gpu = machine.devices[0]
    copies, kernels = gpu.stream(), gpu.stream()
    inbox, total = gpu.malloc(x.nbytes, "inbox"), gpu.malloc(x.nbytes, "total")

    machine.upload(inbox, x, stream=copies)
    kernels.wait_event(copies.record())
    gpu.launch(np.square, inbox, total, stream=kernels)
    machine.upload(inbox, y, stream=copies)
    kernels.wait_event(copies.record())
    gpu.launch(np.add, [total, inbox], total, stream=kernels)
    return total


def _summed(answer: Any, values: int) -> None:
    machine = pg.Machine("h100", devices=1)
    x, y = 5 + random_values((2, values), float)
    given, timeline = (x.copy(), y.copy()), machine.timeline
    total = answer(machine, *given)
    exhibit_run(timeline)
    uploads, kernels = work_of(timeline, "upload", "kernel")
    # Whether each upload reads `x`, and whether it reads `y`.
    carried = {tuple(map(upload.reads[0].within, given)) for upload in uploads}
    require(
        kernels and carried == {(True, False), (False, True)} and np.array_equal(given, (x, y)),
        "Upload both `x` and `y` themselves, unchanged, and leave the arithmetic to the kernels.",
        f"Uploads: {len(uploads)}. Kernels: {len(kernels)}.",
    )
    require_type(total, pg.Buffer, "a device buffer", "Return `total`. The check downloads it.")
    host_goes_on(timeline, gpu_work(timeline))
    all_in_streams(gpu_work(timeline))
    shared = {upload.stream for upload in uploads} & {kernel.stream for kernel in kernels}
    advice = "One stream would order them, but here the uploads and the kernels keep a stream each."
    require(not shared, advice, f"There are uploads and kernels in {', '.join(map(str, shared))}.")
    places = {(upload.writes[0].memory, upload.writes[0].start) for upload in uploads}
    advice = "A second place would avoid the race, but here both arrays go through `inbox`."
    require(len(places) == 1, advice, "The uploads go to different places.")
    all_ordered(
        timeline,
        "Two pieces of work use one buffer, and neither waits for the other. It takes both calls: "
        "`record` in the earlier stream, then `wait_event` in the later.",
    )
    machine.synchronize()  # so that our download falls outside the picture
    right = np.isclose(machine.download(total, shape=values), x * x + y).sum()
    require(
        right == values,
        "There is no race, but the result is not `x * x + y`. Keep the uploads and the kernels "
        "as they were given, in that order, and return `total`.",
        f"{right:,} of the {values:,} values are right.",
    )


def _given_frames(machine: Any, frames: Any, staging: Any, buffers: Any) -> None:
    gpu = machine.devices[0]
    stream = gpu.stream()
    for frame, buffer in zip(frames, buffers, strict=True):
        staging[:] = frame
        machine.upload(buffer, staging, stream=stream)
        gpu.launch(np.square, buffer, stream=stream)


def _sent(answer: Any, frames: int, values: int) -> None:
    machine, staging = pg.Machine("h100", devices=1), np.zeros(values)
    data, timeline = 5 + random_values((frames, values), float), machine.timeline
    buffers = [machine.malloc(staging.nbytes, f"buffer {i}") for i in range(frames)]
    answer(machine, data.copy(), staging, list(buffers))
    exhibit_run(timeline)
    uploads, kernels = work_of(timeline, "upload", "kernel")
    require(
        len(uploads) == frames <= len(kernels),
        "Give each frame one upload, and a kernel that squares it on the GPU.",
        f"Frames: {frames}. Uploads: {len(uploads)}. Kernels: {len(kernels)}.",
    )
    all_in_streams(gpu_work(timeline))
    advice = (
        "Upload from `staging` itself, the only pinned array. `staging[:] = frame` fills it; "
        "`staging = frame` and `.copy()` give another array."
    )
    for upload in uploads:
        pinned_copy_of(staging, upload, advice)
    advice = "Upload each frame as it is. The kernel squares it on the GPU."
    squared = np.allclose(staging, data[-1] ** 2)
    require(not squared, advice, "`staging` holds the last frame's squares.")
    if all(race.second.device is not None for race in timeline.races):  # the host's come below
        advice = "Each kernel must wait for its upload. Sharing a buffer orders nothing."
        all_ordered(timeline, advice)
    machine.synchronize()
    holds = [
        next((i for i, squares in enumerate(data**2) if np.allclose(got, squares)), None)
        for got in map(machine.download, buffers)
    ]
    _refilled_in_time(timeline, uploads, holds)
    _kernels_overlap(uploads, kernels)


def _refilled_in_time(timeline: pg.Timeline, uploads: list[pg.Event], holds: list[Any]) -> None:
    """`holds` has, for each buffer, the frame whose squares it ended up with, or None."""
    named = ", ".join(str(frame).lower() for frame in holds)
    detail = f"Buffers 0 to {len(holds) - 1} hold the squares of these frames: {named}."
    if not all(upload.awaited_before(following) for upload, following in pairwise(uploads)):
        kinds = {event.kind for event in timeline.submitted}
        advice = "The host refills `staging` while an upload has yet to read it."
        if "wait" in kinds:
            advice += " `wait_event` holds back a stream, and it is the host that must wait."
        elif "record" in kinds:
            advice += " Record the event after the upload, and call its `synchronize()`."
        raise Wrong(advice, detail)
    advice = "The host does wait for each upload, but only after it has refilled `staging`."
    require(holds[:-1] != list(range(1, len(holds))), advice, detail)
    advice = "Each buffer should get its own frame, and then be squared once."
    require(holds == list(range(len(holds))), advice, detail)


def _kernels_overlap(uploads: list[pg.Event], kernels: list[pg.Event]) -> None:
    for frame, (upload, following) in enumerate(pairwise(uploads)):
        between = [kernel for kernel in kernels if upload.number < kernel.number < following.number]
        require(
            between,
            "Launch each frame's kernel before you go on to the next frame. Otherwise the GPU has "
            "nothing to compute while the host fills `staging`.",
            f"Frame {frame + 1} is uploaded before frame {frame}'s kernel has been submitted.",
        )
        require(
            not any(kernel.awaited_before(following) for kernel in between),
            "The host waits for the kernel too, which never touches `staging`. Wait for the "
            "upload alone.",
            f"Before it submitted the next upload, the host waited for frame {frame}'s kernel.",
        )


def _turns_taken(answer: Any, shapes: list[tuple[int, int]], turns: list[int]) -> None:
    machine, xs = pg.Machine("h100", devices=1), [random_values(shape) for shape in shapes]
    layouts, timeline = [pg.split(shape, (1, 1)) for shape in shapes], machine.timeline
    plans = [pg.plan_fft(machine, rows, rows, axes=[1], in_place=True) for rows in layouts]
    buffers = [machine.malloc(x.nbytes, f"buffers[{i}]") for i, x in enumerate(xs)]
    streams = [machine.devices[0].stream() for _ in plans]
    for i, stream in enumerate(streams):
        stream.name = f"streams[{i}]"
        machine.upload(buffers[i], xs[i], stream=stream)
    answer(machine, list(plans), list(buffers), list(streams), list(turns))
    exhibit_run(timeline)
    work = gpu_work(timeline)
    ffts = [event for event in work if event.kind == "transform"]
    counted = f"Turns: {len(turns)}. FFTs on the GPU: {len(ffts)}."
    require(len(ffts) == len(turns), "Call `execute` once for each entry of `turns`.", counted)
    all_in_streams(work)
    require(
        [fft.stream for fft in ffts] == [streams[i].name for i in turns],
        "Follow `turns` in order, and run each plan in its own stream: `plans[i]` in `streams[i]`.",
        f"The FFTs went to {', '.join(str(fft.stream) for fft in ffts)}.",
    )
    host_goes_on(timeline, work)
    _one_area(timeline, plans, sum(x.nbytes for x in xs))
    for access in ffts[0].writes:
        if access.memory.name == "buffer":  # the default, which would seem to mean `buffers`
            access.memory.name = "area"
    all_ordered(timeline, "Whenever the area changes hands, in either direction, a wait is needed.")
    machine.synchronize()
    for i in turns:
        xs[i] = np.fft.fft(xs[i])
    for i, (x, buffer) in enumerate(zip(xs, buffers, strict=True)):
        right = np.allclose(machine.download(buffer, complex, x.shape), x, atol=1e-9 * abs(x).max())
        advice = "On each turn, `plans[i]` should transform `buffers[i]`."
        require(right, advice, f"`buffers[{i}]` does not hold the result.")


def _one_area(timeline: pg.Timeline, plans: list[Any], buffer_bytes: int) -> None:
    """Besides the two buffers, the GPU must hold just one area, of the larger plan's size."""
    mallocs = sum(event.kind == "malloc" for event in timeline.events) - len(plans)
    advice = (
        "Allocate one area, and give it to both plans. An area each would be safe, but it takes "
        "more memory."
    )
    if mallocs > 1 and not all(plan.areas.buffers for plan in plans):
        advice = (
            "A plan that has not been given an area takes one of its own. Call `set_work_area` on "
            "both plans."
        )
    require(mallocs == 1, advice, f"It allocates {mallocs} times.")
    budget = buffer_bytes + max(plan.work_bytes[0] for plan in plans)
    advice = "The plans take turns, so the area needs only the larger of their sizes."
    within_memory(timeline.peak_bytes[0], budget, advice)


EXERCISES = [
    Exercise(
        name="ordered",
        answer="BDE",
        observe=_letters,
        hints=(
            "For each, look for an unbroken chain of waits from the write to the read. A link is "
            "one stream's order, an event, the null stream, or a wait by the host.",
            "An event marks only earlier work, waits included. The null stream ignores "
            "non-blocking streams. One call in these programs stops the host without saying so.",
        ),
        why="A's event marks an empty stream. In B, the null stream waits for the blocking `b1`, "
        "but in C it ignores the non-blocking `n1`. D is a chain of two events. In E, `free` "
        "stops the host until the whole GPU is idle.",
    ),
    Exercise(
        answer=square_and_add,
        given=_given_sum,
        observe=_summed,
        cases=[(100_000,), (7,), (150_001,)],
        hints=(
            "Both kernels wait for their uploads already. What is still using `inbox` when the "
            "second upload may start?",
            "Between the first launch and the second upload, record an event in `kernels` and "
            "make `copies` wait for it.",
        ),
        why="A read must wait for the write before it, and a write must also wait for the read "
        "before it. The second kind is easy to miss, and it turns up whenever a buffer is reused.",
    ),
    Exercise(
        answer=send_frames,
        given=_given_frames,
        observe=_sent,
        cases=[(3, 50_000), (2, 9), (5, 70_001)],
        hints=(
            "It is your own Python that changes `staging`, so the host must wait. "
            "`stream.synchronize()` at the end of the loop would wait for the kernel as well.",
            "Record an event between the upload and the launch. Call that event's "
            "`synchronize()` before the loop comes round to refill `staging`.",
        ),
        why="A pinned array belongs to the copy until the copy has ended. The host waits for "
        "just that, so it can fill in the next frame while the GPU works on this one.",
    ),
    Exercise(
        answer=take_turns,
        observe=_turns_taken,
        cases=[
            ([(3, 2**15), (1, 2**15)], [0, 1]),
            ([(1, 2**15), (1, 2**16)], [1, 0, 0, 1]),
            ([(1, 2**16), (1, 2**15)], [0, 1, 0, 1, 1, 0]),
        ],
        hints=(
            "Set up as the lesson did, but with the larger of the two sizes. Then treat the area "
            "like `inbox` in exercise 2: whoever uses it next must wait for whoever used it last.",
            "Before `plans[i].execute(...)`, make `streams[i]` wait for an event recorded in the "
            "other stream, which is `streams[1 - i]`.",
        ),
        why="The area is a buffer that both plans write, though no `execute` names it. Each turn "
        "waits for the one before, while the streams' other work and the host go on.",
    ),
]
