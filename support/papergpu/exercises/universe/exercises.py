"""Lesson 15's exercises: their solutions, and how each is judged."""

import math
import re
from functools import partial
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import (
    Exercise,
    Wrong,
    exhibit,
    explained,
    kind_of,
    offsets_reversed,
    require,
    within_memory,
    within_time,
)

from ..arrays import random_values
from ..capstone.scorecard import holdings
from . import (
    Array,
    all_k_squared,
    k_squared,
    make_filter,
    make_step,
    new_field,
    poisson,
    pull,
    slabs,
)
from .trial import Trial, builds_no_host_array, same_work
from .values import close, filtered_rightly, stepped_rightly, why_not_the_waves

SECONDS, BYTES = 41e-3, 12 * pg.GiB  # the last exercise's budgets
SETTING_UP = ("malloc", "compile", "cache hit")  # kinds of event
PAST_THE_AXIS = (
    "An index is out of range. Offsets count within the brick, so unravel them with `brick.shape`. "
    "Places count along the whole axis, whose length is in `shape`."
)


def my_k_squared(shape: Any, brick: Any, offset: Any) -> Any:
    total = 0
    local = np.unravel_index(offset, brick.shape)
    for axis, n in enumerate(shape):
        place = brick.lower[axis] + local[axis]
        k = np.where(place < n / 2, place, place - n)
        total = total + k**2
    return total


def make_gravity(machine: Any, shape: Any) -> Any:
    halved = (*shape[:-1], shape[-1] // 2 + 1)
    rows, columns = slabs(machine, shape, axis=0), slabs(machine, halved, axis=1)
    scale = 1 / math.prod(shape)
    forward = pg.plan_fft(machine, rows, columns, real=True)
    inverse = pg.plan_fft(machine, columns, rows, real=True, inverse=True, scale=scale)
    spectrum = new_field(machine, columns, complex)

    def apply(field: Any) -> None:
        forward.execute(field, spectrum)
        for gpu, brick, buffer in zip(machine.devices, columns.bricks, spectrum, strict=True):

            def multiply(values: Any, brick: Any = brick) -> Any:
                return values * pull(k_squared(shape, brick, np.arange(values.size)))

            gpu.launch(multiply, buffer, dtype=complex)
        inverse.execute(spectrum, field)

    return apply


def make_lean_filter(machine: Any, shape: Any, factor: Any) -> Any:
    def multiply(buffer: Any, offset: Any, value: Any, brick: Any) -> None:
        buffer[offset] = value * factor(k_squared(shape, brick, offset))

    rows, columns = slabs(machine, shape, axis=0), slabs(machine, shape, axis=1)
    forward = pg.plan_fft(machine, rows, columns, store=pg.jit(multiply))
    inverse = pg.plan_fft(machine, columns, rows, inverse=True, scale=1 / math.prod(shape))
    sizes = map(max, forward.work_bytes, inverse.work_bytes)
    areas = [gpu.malloc(size) for gpu, size in zip(machine.devices, sizes, strict=True)]
    forward.set_work_areas(areas)
    inverse.set_work_areas(areas)
    spectrum = new_field(machine, columns, complex)

    def apply(field: Any) -> None:
        forward.execute(field, spectrum, store_data=columns.bricks)
        inverse.execute(spectrum, field)

    return apply


def make_fast_step(machine: Any, shape: Any, dt: Any) -> Any:
    rows, shared = slabs(machine, shape, axis=0), pg.SharedWorkAreas(machine)

    def lean(factor: Any, spectrum_shape: Any, real: Any) -> Any:
        def multiply(buffer: Any, offset: Any, value: Any, brick: Any) -> None:
            buffer[offset] = value * factor(k_squared(shape, brick, offset)) / math.prod(shape)

        columns = slabs(machine, spectrum_shape, axis=1)
        forward = pg.plan_fft(machine, rows, columns, real=real, store=pg.jit(multiply))
        inverse = pg.plan_fft(machine, columns, rows, real=real, inverse=True)
        shared.attach(forward)
        shared.attach(inverse)
        spectrum = new_field(machine, columns, complex)

        def apply(field: Any) -> None:
            forward.execute(field, spectrum, store_data=columns.bricks)
            inverse.execute(spectrum, field)

        return apply

    # The largest plan comes first, so that the area need not grow.
    drift = lean(lambda k2: np.exp(-0.5j * dt * k2), shape, real=False)
    gravity = lean(pull, (*shape[:-1], shape[-1] // 2 + 1), real=True)
    potential = new_field(machine, rows, float)

    def density(psi: Any) -> Any:
        return abs(psi) ** 2

    def kick(psi: Any, v: Any) -> Any:
        return psi * np.exp(-1j * dt * v)

    def step(field: Any) -> None:
        for gpu, psi, v in zip(machine.devices, field, potential, strict=True):
            gpu.launch(density, psi, v, dtype=complex, out_dtype=float)
        gravity(potential)
        for gpu, psi, v in zip(machine.devices, field, potential, strict=True):
            gpu.launch(kick, [psi, v], psi, dtype=[complex, float])
        drift(field)

    return step


def _side_by_side(title: str, arrays: dict[str, Array], colours: str) -> str:
    """Draw each array, or its first layer if it is 3-D. The last one sets the scale of colours."""
    layers = [np.real(array[(0,) * (array.ndim - 2)]) for array in arrays.values()]
    for ax, label, layer in zip(draw.row(len(arrays), title), arrays, layers, strict=True):
        ax.imshow(layer, cmap=colours, vmin=layers[-1].min(), vmax=layers[-1].max())
        ax.set(title=label, xticks=[], yticks=[])
    return f"{title}: {', beside '.join(arrays)}."


def _waves(answer: Any, shape: tuple[int, ...], grid: tuple[int, ...]) -> None:
    mine, runs = np.zeros(shape), []
    for brick in pg.split(shape, grid).bricks:
        offset = np.random.default_rng(0).permutation(brick.size)
        with explained({re.compile("out of bounds for axis"): PAST_THE_AXIS}):
            got = answer(shape, brick, offset.copy())
        found = f"an array of shape {got.shape}" if isinstance(got, np.ndarray) else kind_of(got)
        advice = "Return a flat array, with one k² for each offset."
        detail = f"For {offset.size} offsets it gave {found}."
        require(np.shape(got) == offset.shape, advice, detail)
        mine[brick.slices].flat[offset] = got
        runs.append((brick, offset, got))
    panels = {"yours, brick by brick": mine, "the whole spectrum's": all_k_squared(shape)}
    exhibit(picture=partial(_side_by_side, "k² at each place", panels, "viridis"))
    for brick, _, _ in runs:
        got, wanted = mine[brick.slices].ravel(), k_squared(shape, brick, np.arange(brick.size))
        if not np.allclose(got, wanted):
            at = np.flatnonzero(~np.isclose(got, wanted))[0]
            detail = (
                f"In the brick from {brick.lower} to {brick.upper}, offset {at} should give "
                f"{wanted[at]}, not {got[at]:g}."
            )
            raise Wrong("values", detail, why_not_the_waves(shape, runs))


def _gravity(answer: Any, shape: tuple[int, ...], gpus: int) -> None:
    trial = Trial(answer, gpus, shape, float)
    for seed in (0, 1):
        density = random_values(shape, float, seed) ** 2
        trial.call(density)
        panels = {"your V": trial.values(), "NumPy's": poisson(density)}
        title = "The potential of a random density"
        exhibit(picture=partial(_side_by_side, title, panels, "magma"))
        filtered_rightly(trial, density, pull)
    sent, half = trial.total("send", "copy"), 16 * math.prod(shape[:-1]) * (shape[-1] // 2 + 1)
    detail = f"It moves {sent:,} bytes. The halved spectrum, there and back, is {2 * half:,}."
    advice = "It is right, but sends too much. Use `real=True`, and one exchange each way."
    require(sent <= 2 * half, advice, detail)


def _lean(answer: Any, shape: tuple[int, ...], gpus: int) -> None:
    def factor(k2: Array) -> Array:
        return np.asarray(np.exp(-0.1j * gpus * k2) / (2 + k2 / 50))

    trial = Trial(answer, gpus, shape, complex, factor)
    for seed in (0, 1):
        before = random_values(shape, seed=seed)
        trial.call(before)
        filtered_rightly(trial, before, factor)
        launches, mallocs = trial.count("kernel"), trial.count("malloc")
        advice = "Launch no kernel of your own: let a callback of the plan multiply."
        require(not launches, advice, f"A call launches {launches} kernels.")
        advice = "Make the plans once, outside the function that you return."
        plans = trial.count("compile", "cache hit")
        require(not plans, advice, "A call compiles a kernel, or looks one up.")
        advice = "It allocates on each call. Allocate once, and give both plans their area."
        require(not mallocs, advice, f"A call allocates {mallocs} buffers.")
    with offsets_reversed():
        again = Trial(answer, gpus, shape, complex, factor)
        again.call(before)
    advice = "A GPU visits elements in no fixed order. Use the callback's `offset`, not `arange`."
    detail = "With each brick's offsets in reverse order, the values are wrong."
    require(close(again.values(), trial.values()), advice, detail)
    rows, columns = (slabs(trial.machine, shape, axis) for axis in (0, 1))
    area = max(
        *pg.work_size(trial.machine, rows, columns), *pg.work_size(trial.machine, columns, rows)
    )
    room = area + 16 * (rows.bricks[0].size + columns.bricks[0].size)
    advice = (
        "A GPU holds more than the field, the spectrum and one area. Let the plans share one, "
        "of just the larger of their two sizes."
    )
    within_memory(trial.peak, room, advice)


def _two_steps(answer: Any, gpus: int, shape: tuple[int, ...], dt: float) -> Trial:
    """Check a solver's values on a small box."""
    trial = Trial(answer, gpus, shape, complex, dt)
    for seed in (0, 1):
        psi = 20 * random_values(shape, seed=seed)
        trial.call(psi)
        stepped_rightly(trial, psi, dt)
    return trial


def _fast(answer: Any) -> None:
    dt = 0.02
    small = _two_steps(answer, 8, (16, 24, 64), dt)
    try:
        _two_steps(answer, 4, (16, 24), dt / 2)  # as the lesson's last cell will run it
    except Exception as error:
        advice = (
            "It is right in 3-D on 8 GPUs, but not in 2-D on 4 GPUs with another `dt`. Take the "
            "axes from `shape`, the GPUs from `machine`, and the time from `dt`."
        )
        raise Wrong(advice, f"In 2-D: {error}") from error
    builds_no_host_array(answer, 8, dt)
    large = Trial(answer, 8, (1024, 1024, 1024), complex, dt, data=False)
    large.call()
    if large.count(*SETTING_UP):  # it may set itself up on its first call, which is not timed
        large.call()
    same_work(small, large)
    took, held = pg.format_time(large.seconds), pg.format_bytes(large.peak)
    verdict = f"Right at a small size. At 1024³: {took} a step (simulated), {held} a GPU."
    exhibit(f"{verdict}\n{holdings(large.machine.timeline, 0)}")
    advice = (
        "It is too slow. Most of a step is the plans' own packing, sending and transforming. "
        "Could they move fewer bytes, or do two things at once?"
    )
    if large.count(*SETTING_UP):
        advice = "It is too slow, and each step waits while it allocates or plans."
    # The label has the figures, so that any gain differs from the given code.
    within_time(large.seconds, SECONDS, f"{took}, {held}", "A step", advice)
    advice = "It is fast enough, but too big. What does a GPU hold, and what could be shared?"
    within_memory(large.peak, BYTES, advice)


EXERCISES = [
    Exercise(
        answer=my_k_squared,
        observe=_waves,
        cases=[((6, 8), (1, 2)), ((7, 9), (3, 1)), ((4, 6, 5), (1, 3, 2)), ((30, 41), (1, 5))],
        hints=(
            "Go from offsets to indices in the brick, to places in the whole spectrum, to wave "
            "numbers. Do that for one axis at a time, and add up the squares.",
            "With `local = np.unravel_index(offset, brick.shape)`, the places along an axis are "
            "`brick.lower[axis] + local[axis]`. Where a place is n / 2 or more, subtract n, "
            "which is `shape[axis]`. `np.where` does that for a whole array.",
        ),
        why="A GPU needs only its brick's corner to know its wave numbers. So the spectrum can "
        "stay wherever the FFT leaves it, and no table is stored.",
    ),
    Exercise(
        answer=make_gravity,
        observe=_gravity,
        cases=[((9, 16), 3), ((10, 7, 9), 4), ((40, 54), 2)],
        hints=(
            "Start from a copy of `make_filter`. The factor is `pull`, both plans are real, and "
            "the spectrum has another shape. Which lines need that shape, and which the field's "
            "own?",
            "Only the spectrum's layout is made from `(*shape[:-1], shape[-1] // 2 + 1)`. The "
            "scale and `k_squared` still take `shape`, and the spectrum is still complex.",
        ),
        why="A real transform keeps half of the spectrum, so there is half as much to transform, "
        "pack and send. The waves that remain keep their wave numbers.",
    ),
    Exercise(
        answer=make_lean_filter,
        given=make_filter,
        observe=_lean,
        cases=[((9, 12), 3), ((10, 7, 9), 4), ((32, 32, 32), 2)],
        hints=(
            "A store callback takes `(buffer, offset, value, data)` and writes `buffer[offset]`. "
            "Define it before the forward plan, and let each GPU's `data` be its brick.",
            "Plan with `store=pg.jit(multiply)`, and execute with `store_data=columns.bricks`. In "
            "place of `auto_allocate`, give each GPU one buffer of the larger `work_bytes`, and "
            "pass that list to both plans' `set_work_areas`.",
        ),
        why="A callback gets each value while the FFT has it in hand, so the multiply needs no "
        "pass of its own. The two plans take turns, so one work area serves both.",
    ),
    Exercise(
        answer=make_fast_step,
        given=make_step,
        observe=_fast,
        hints=(
            "Take time first. Most of it is four FFTs, whose cost is their bytes: could some move "
            "fewer, or overlap their sends with their packing? Then list what one GPU holds. A "
            "brick of psi is 2 GiB, and a complex plan's work area is 5.75 GiB.",
            "One way joins exercises 2 and 3: real transforms for gravity, both multiplies fused, "
            "and one `pg.SharedWorkAreas` for all four plans, the largest first. A real V needs "
            "`out_dtype=float` on the density's launch, and `dtype=[complex, float]` on the "
            "kick's.",
        ),
        why="There are several ways: real transforms for gravity, fused multiplies, the pipelined "
        "schedule, single precision; and for memory, one work area, one spectrum or plans in "
        "place. They add up, so see how far below the budgets you can go.",
    ),
]
