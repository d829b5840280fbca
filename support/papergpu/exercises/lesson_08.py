"""Lesson 08: Work areas."""

from typing import Any

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, explained, plain, require, require_type, within_memory


def allocate_areas(machine: Any, sizes: Any) -> list[Any]:
    return [gpu.malloc(size) for gpu, size in zip(machine.devices, sizes, strict=True)]


def _check_areas(answer: Any, sizes: tuple[int, ...]) -> None:
    machine = pg.Machine("mi300x", devices=len(sizes))
    areas = plain(answer(machine, sizes))
    require_type(areas, list | tuple, "a list of buffers")
    advice = "The list needs exactly one entry for each GPU, even for one that needs no memory."
    require(len(areas) == len(sizes), advice, f"The list has {len(areas)} for {len(sizes)} GPUs.")
    for i, (area, size) in enumerate(zip(areas, sizes, strict=True)):
        if area is None and size == 0:
            continue
        require_type(area, pg.Buffer, f"a buffer for GPU {i}")
        detail = f"GPU {i} needs {size} bytes. Its area has {area.size}, on GPU {area.device}."
        advice = f"Area {i} is on GPU {area.device}. Select each GPU just before its own malloc."
        require(area.device == i, advice, detail)
        require(area.size >= size, "Too short: give area i exactly `sizes[i]` bytes.", detail)
        advice = "That is safe, but wasteful. Give area i exactly `sizes[i]` bytes."
        require(area.size == size, advice, detail)
    for gpu, size in zip(machine.devices, sizes, strict=True):
        detail = f"GPU {gpu.index} holds {gpu.used_bytes} bytes, and its area has {size}."
        require(gpu.used_bytes >= size, "An area that it returned has been freed.", detail)
        advice = "It leaks: some memory is neither returned nor freed. Allocate each area once."
        require(gpu.used_bytes == size, advice, detail)


def grow(gpu: Any, area: Any, size: int) -> Any:
    if area is not None and area.size >= size:
        return area
    gpu.free(area)
    return gpu.malloc(size)


def _check_growth(answer: Any, requests: list[int]) -> None:
    machine = pg.Machine("mi300x", devices=1)
    gpu, area, largest = machine.devices[0], None, 0
    for size in requests:
        old, area = area, answer(gpu, area, size)
        require_type(area, pg.Buffer, f"a buffer for the request of {size} bytes")
        after = f"After the request for {size} bytes,"
        held, peak = gpu.used_bytes, machine.timeline.peak_bytes[0]
        detail = f"{after} the area has {area.size}. The GPU holds {held}, and peaked at {peak}."
        advice = "It allocated a larger area, but gave back the old one. Return the new one."
        require(not (area == old and area.size < size <= held), advice, detail)
        require(area.size >= size, "An area that is too small must be replaced.", detail)
        advice = "Keep an area that is large enough, even if it is only just."
        require(size > largest or area == old, advice, f"{after} it replaced one of {largest}.")
        largest = max(largest, size)
        advice = "Plans take turns, so a new area needs just `size` bytes: no sum, and no spare."
        require(area.size == largest, advice, detail)
        require(held <= largest, "An old area was never freed.", detail)
        advice = "The area that it returned has been freed. Free only one that you replace."
        require(held == largest, advice, detail)
        advice = "The GPU briefly held both areas. Free the old one first: nothing in it matters."
        require(peak == largest, advice, detail)


def prepare(machine: Any, plans: list[Any]) -> None:
    areas = [gpu.malloc(max(p.work_bytes[gpu.index] for p in plans)) for gpu in machine.devices]
    for plan in plans:
        plan.set_work_areas(areas)


def _given(machine: Any, plans: list[Any]) -> None:
    for plan in plans:
        plan.auto_allocate()


def _prepared(answer: Any) -> tuple[pg.Machine, list[pg.Plan]]:
    machine = pg.Machine("mi300x", devices=4)
    plans = [
        pg.plan_fft(machine, pg.split((n, n, n), (4, 1, 1)), pg.split((n, n, n), grid))
        for n, grid in ((32, (1, 4, 1)), (64, (1, 4, 1)), (64, (4, 1, 1)))
    ]
    answer(machine, list(plans))
    return machine, plans


def _check_budget(answer: Any) -> None:
    each_gpu = "Take the maximum for each GPU separately."
    diagnoses = {
        "another GPU": "An area is on the wrong GPU. Allocate each on its own.",
        "area freed": "A plan points at freed memory. After an area has grown, attach again.",
        "rocfft_status_invalid_work_buffer": f"An area is too short for some plan. {each_gpu}",
        "HIPFFT_INVALID_VALUE": f"These plans need a buffer on all four GPUs. {each_gpu}",
    }
    with explained(diagnoses):
        machine, plans = _prepared(answer)
        first, *others = machine.timeline.peak_bytes
        advice = "GPU 0 has room for one area at a time. Size it for the largest need, not the sum."
        within_memory(first, 4 * pg.MiB, advice)
        advice = "GPUs 1 to 3 hold too much. Each needs one area, as large as its own largest need."
        detail = f"GPU 1, 2 or 3 peaks at {pg.format_bytes(max(others))}. The budget is 3 MiB."
        require(max(others) <= 3 * pg.MiB, advice, detail)
        inputs, outputs = (allocate_areas(machine, [pg.MiB] * 4) for _ in range(2))
        advice = "A plan has no areas, so it allocates on every run. Attach them to all three."
        for number, plan in enumerate(plans):
            allocations = len(machine.timeline.memory)
            plan.execute(inputs, outputs)
            detail = f"plans[{number}] allocated work areas of its own as it ran."
            require(len(machine.timeline.memory) == allocations, advice, detail)


def _draw_memory(answer: Any) -> str:
    machine, _ = _prepared(answer)
    require(machine.timeline.memory, "There is nothing to draw.")
    draw.memory(machine.timeline, "Work memory during your prepare")
    held = pg.format_bytes(machine.devices[0].used_bytes)
    return f"Work memory over time. GPU 0 ends with {held}."


EXERCISES = [
    Exercise(
        name="peak_mib",
        answer=8.75,
        tolerance=0.01,
        hints=(
            "List what GPU 0 holds while a plan runs. Does the other plan give its area back?",
            "One input brick, one output brick, and both plans' entries for GPU 0.",
        ),
        why="1 + 1 + 2.75 + 4. A plan that owns its areas keeps them whether or not it is running, "
        "so they add up. That is hipFFT's default.",
        mistakes={
            "That is the input and the output. Add the work areas.": 2.0,
            "That would be right if the plans shared an area. An idle plan keeps its own.": 6.0,
            "Those are the work areas. The input and output bricks are there too.": 6.75,
            "That is the peak on GPUs 1 to 3, or GPU 0's with the first plan alone.": 4.75,
            "Count both the input brick and the output brick.": 7.75,
            "GPU 0 holds only its own quarter of the input and of the output.": 14.75,
            "That is the larger work area alone. Add the other, the input and the output.": 4.0,
            "That is all four GPUs together. Count only GPU 0.": 23.0,
            "Both runs use the same input and output buffers.": 10.75,
        },
    ),
    Exercise(
        answer=allocate_areas,
        given=lambda machine, sizes: [machine.malloc(size) for size in sizes],
        observe=_check_areas,
        cases=[((1000, 3000),), ((4096, 0, 512, 64),), ((64, 64),)],
        hints=(
            "Which GPU does `machine.malloc` use?",
            "Loop with `for i, size in enumerate(sizes)`. Set `machine.current_device = i` before "
            "each malloc, or call `machine.devices[i].malloc(size)`.",
        ),
        why="`hipMalloc` takes no device: it uses whichever is current. The real fix was to select "
        "each GPU inside the loop, just before its allocation.",
    ),
    Exercise(
        answer=grow,
        observe=_check_growth,
        cases=[([1000, 4000, 2000],), ([64, 64, 32, 100, 100],)],
        hints=(
            "There are two cases: the area that you have is enough, or it is not. It may be None.",
            "If `area is not None and area.size >= size`, return it. Otherwise call "
            "`gpu.free(area)`, which accepts None, and only then allocate.",
        ),
        why="The area ends up as the largest request, not the sum. Freeing before allocating keeps "
        "the peak down, and is safe because a work area holds nothing between runs.",
        mistakes={
            "The first call has no area yet. Test for `None` before you read `area.size`.": (
                lambda gpu, area, size: area.size
            )
        },
    ),
    Exercise(
        answer=prepare,
        given=_given,
        observe=_check_budget,
        picture=_draw_memory,
        hints=(
            "One area on each GPU can serve all three plans. How large must it be on that GPU?",
            "Allocate each GPU's maximum first, then call `set_work_areas` on every plan.",
        ),
        why="When you know all the plans, size the areas once and nothing ever grows. Attaching "
        "every plan twice with `pg.SharedWorkAreas` works too.",
    ),
]
