"""Exercises 2 to 7: the checks of the scanner's pieces, one at a time."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import (
    Exercise,
    Wrong,
    exhibit,
    explained,
    offsets_reversed,
    require,
    within_memory,
    within_time,
)

from ..ordering import work_of
from . import pipelines, scanner
from .pipelines import GIVEN
from .scorecard import error_line

SLABS = pg.split(scanner.SHAPE, (4, 1, 1))
GRIDS = [grid for grid in product((4, 2, 1), repeat=3) if prod(grid) == 4]


def _draw_with(brick_weights: Any) -> str:
    """The scan, filtered with the weights that each brick is given."""
    volume, weights, _ = scanner.job()
    seen = np.empty_like(weights)
    for brick in pg.split(scanner.SPECTRUM, (4, 1, 1)).bricks:
        seen[brick.slices] = np.reshape(brick_weights(weights.copy(), brick), brick.shape)
    panels = draw.row(2, "A slice filtered with your weights", height=2.3)
    scanner.draw_slices(scanner.filtered(volume, seen), *panels)
    return "A slice of the scan filtered with your weights, beside NumPy's smooth ball."


def _cuts_axis_0(weights: Any, brick: pg.Brick) -> Any:
    return weights[brick.slices[0]].ravel()


def _flattens_first(weights: Any, brick: pg.Brick) -> Any:
    return weights.ravel()[np.ravel_multi_index(brick.lower, weights.shape) :][: brick.size]


def _by_gpu(weights: Any, brick: pg.Brick) -> Any:
    return weights.ravel()[brick.device * brick.size :][: brick.size]


BRICK_WEIGHTS = Exercise(
    answer=pipelines.brick_weights,
    given=GIVEN["brick_weights"],
    cases=[
        (np.arange(8).reshape(2, 2, 2), pg.Brick((1, 0, 0), (2, 2, 2), device=1)),
        (np.arange(12).reshape(2, 3, 2), pg.Brick((0, 1, 0), (2, 3, 2))),
        (np.arange(24).reshape(2, 3, 4), pg.Brick((0, 0, 1), (2, 3, 3))),
    ],
    picture=_draw_with,
    hints=(
        "Every brick's offsets start at 0, so every brick is getting the first weights.",
        "`weights[brick.slices]` is the brick's own part. Make it flat.",
    ),
    why="Cutting the weights like the spectrum is right for any grid, which matters when you "
    "change it.",
    mistakes={
        "That cuts only axis 0, and a brick may be cut on any axis.": _cuts_axis_0,
        "That is the right part, but offsets are flat.": lambda w, b: w[b.slices],
        "It starts at the right weight. But only a brick cut on axis 0 is one unbroken run of the "
        "flat array: cut first, and flatten afterwards.": _flattens_first,
        "A GPU's number does not say where its brick lies. The brick's `.slices` do.": _by_gpu,
    },
)


def _uploaded(answer: Any) -> None:
    machine = scanner.new_machine()
    slab = np.random.default_rng(0).integers(1, 256, SLABS.bricks[0].shape, np.uint8)
    dst = machine.malloc(slab.size, "dst")
    start = machine.synchronize()
    overrun = (
        "It goes past an end. `slab` and `dst` have just `slab.nbytes` each, which leaves no room "
        "for padding or a wider type. And longer rows must be fewer."
    )
    with explained({"past the end": overrun}):
        answer(machine, dst, slab.copy())
    seconds = machine.synchronize() - start
    copies = [event for event in machine.timeline.events if event.kind == "copy"]
    advice = "That copies from the GPU to the host. The destination comes first."
    require(all(e.direction != "d2h" for e in copies), advice, "It made a download, not an upload.")
    arrived = machine.download(dst, np.uint8, slab.shape)
    detail = f"{np.sum(arrived != slab):,} of the {slab.size:,} bytes in dst are wrong."
    advice = "Part of `dst` got nothing. It needs `slab.nbytes`."
    if len(copies) > 1 and np.count_nonzero(arrived) < sum(event.nbytes for event in copies):
        advice = "Its copies land on one another. Each needs a place of its own, `dst.at(offset)`."
    require(arrived.all(), advice, detail)
    require((arrived == slab).all(), "The bytes must keep the slab's order.", detail)
    require(machine.router is pg.before_fix, "You cannot change the machine.")
    advice = "It does more than one plain copy needs."
    if len(copies) > 2:
        advice = f"It makes {len(copies):,} copies, and each pays a latency. One is enough."
    what = "The upload of one slab"
    within_time(seconds, scanner.STAGE_BUDGET, row_by_row(copies) or advice, what)
    exhibit(f"{what} takes {pg.format_time(seconds)} (simulated).")


def row_by_row(events: list[pg.Event]) -> str:
    """A diagnosis for the first of these copies that goes a row at a time, if any does."""
    for event in events:
        if event.route == "row_by_row" and (copy := event.copy) and copy.rows > 1:
            return (
                f"Its {copy.rows:,} rows go one at a time. The source's pitch is "
                f"{copy.src_pitch} and the destination's is {copy.dst_pitch}, and both must be "
                "multiples of 4. Need it be described in such rows at all?"
            )
    return ""


UPLOAD = Exercise(
    answer=pipelines.upload,
    given=GIVEN["upload"],
    observe=_uploaded,
    hints=(
        "The pitch is 253 on both sides. Is there any padding to step over?",
        "With no padding, the slab is one unbroken run of bytes, so a flat `machine.memcpy` will "
        "do. It takes the destination, the source and the number of bytes.",
    ),
    why="This runtime does not notice that a rectangle with no padding is flat, so say it "
    "yourself. A `memcpy2d` with one row for each whole layer works too, as that pitch is a "
    "multiple of 4.",
)


def gathers(scan_grid: Any, wave_grid: Any) -> bool:
    cut_on_both = any(a > 1 and b > 1 for a, b in zip(scan_grid, wave_grid, strict=True))
    return cut_on_both or scan_grid[2] > 1


def _verdict(answer: Any, scan_grid: Any, wave_grid: Any) -> bool:
    said = answer(scan_grid, wave_grid)
    how = "It should return True if the plan gathers, and False if it exchanges."
    require(isinstance(said, int | np.bool_ | np.integer), how, f"It gave {said!r}.")
    return bool(said)


def _rule_missed(got: bool, wanted: bool, scan_grid: Any, wave_grid: Any) -> str:
    if got:
        why = "No axis is cut on both sides here, and the scan's last is whole: it exchanges."
        return f"{why} Only the real side needs its last axis whole." if wave_grid[2] > 1 else why
    both = [axis for axis in range(3) if scan_grid[axis] > 1 and wave_grid[axis] > 1]
    if both:
        return f"Axis {both[0]} is cut on both sides: its entry is above 1 in each. That is enough."
    return "A real transform has a second rule: the last axis must be whole on the real side."


GATHERS = Exercise(
    answer=gathers,
    cases=list(product(GRIDS, GRIDS)),
    observe=_verdict,
    diagnose=_rule_missed,
    hints=(
        "Lesson 02 has two rules for a real transform: one for every axis, and one for the last.",
        "An axis is cut where its entry is above 1. No axis may be cut in both grids, and the "
        "scan's last axis may not be cut at all.",
    ),
    why="A real transform never gets two exchanges. So each axis must be whole on one side or "
    "the other, and the halving, which comes first, needs whole rows.",
    mistakes={"That is the opposite: True means that it gathers.": lambda *g: not gathers(*g)},
)


def _fast(grid: Any) -> None:
    how = "A grid is three whole numbers: the parts along each axis, with 1 for a whole axis."
    with explained({TypeError: how, ValueError: how}):
        spectrum = pg.split(scanner.SPECTRUM, grid)
    count = len(spectrum.bricks)
    how = "There must be four bricks, one for each GPU, so the three numbers must multiply to 4."
    require(count == 4, how, f"The grid's product is {count}.")
    forward, inverse = GIVEN["make_plans"](scanner.new_machine(), SLABS, spectrum)
    seconds = forward.estimate().seconds + inverse.estimate().seconds
    what = f"With the strategy {forward.strategy}, there and back"
    why = "Axis 0 is still cut on both sides, so both plans still gather."
    within_time(seconds, scanner.STAGE_BUDGET, f"{spectrum.cut_axes} cut", what, why)
    exhibit(f"{what} takes {pg.format_time(seconds)} (simulated).")


SPECTRUM_GRID = Exercise(
    "spectrum_grid",
    pipelines.spectrum_grid,
    given=GIVEN["spectrum_grid"],
    observe=_fast,
    hints=(
        "The scan is cut on axis 0. When is that axis ever whole?",
        "Cut the spectrum on any axes but axis 0.",
    ),
    why="The filter does not care how the spectrum is cut, and the inverse undoes the exchange. "
    "(1, 4, 1), (1, 1, 4) and (1, 2, 2) all work.",
)


FUSING_ERRORS = {
    "outside data": "The weights fit only the spectrum, which the forward plan stores and the "
    "inverse loads. Apply them in one of those two places, as `data[offset]`.",
    "input too small": "A plan reads more than its input holds. `raw` has one byte for each value. "
    "To read it, the forward plan needs a load callback and `input_dtype=np.uint8`.",
}


def _fused(pair: Any) -> None:
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and all(map(callable, pair))
    require(is_pair, "Give both functions: `(make_plans, transform)`.")
    machine, rng = scanner.new_machine(), np.random.default_rng(0)
    volume = rng.integers(0, 256, (8, 12, 9), np.uint8)  # a small scan is quicker to check
    waves = np.abs(np.fft.rfftn(rng.standard_normal(volume.shape)))
    weights = (waves / waves.max()).astype(np.float32)  # symmetric, as a real filter's are
    denoise = pipelines.pipeline(make_plans=pair[0], transform=pair[1])
    with explained(FUSING_ERRORS):
        output = denoise(machine, volume, weights)
    downloads, ffts, kernels = work_of(machine.timeline, "download", "FFT", "kernel")
    require(
        len(downloads) <= len(machine.devices),  # the result's
        "Nothing may come back to the host between the upload and the result. A trip over the "
        "link costs far more than the kernel did.",
        "`transform` makes a download.",
    )
    error = np.abs(output - scanner.filtered(volume, weights)).max()
    right, off = error_line(error, scanner.WORST_ERROR, " grey levels")
    if not right:
        why = "Both plans must run: forward into `waves`, and then the inverse into `clean`."
        if len(ffts) >= 16:  # two plans, each with two FFTs on every GPU
            why = _weights_in_effect(output, volume, weights)
        raise Wrong(why, f"The picture is {off}.")
    converting = 5 * volume.size // 4  # bytes: it reads 1 and writes 4 for each value of a slab
    kinds = {"converting" if kernel.nbytes == converting else "filtering" for kernel in kernels}
    jobs = " and for ".join(sorted(kinds))
    advice = {
        "converting": "Only the conversion is left. A load callback can do it.",
        "filtering": "Only the filter is left. A store callback can apply it.",
    }.get(jobs, "Once a callback does a kernel's job, take out the launch.")
    require(not jobs, advice, f"It launches a separate kernel for {jobs}.")
    with offsets_reversed():
        again = denoise(scanner.new_machine(), volume, weights)
    require(
        np.allclose(again, output, atol=1e-3),
        "A GPU visits elements in no fixed order, so a callback must look up each one by its "
        "offset: `data[offset]`, not all of `data`.",
        "With each brick's offsets in reverse order, the picture is wrong.",
    )


def _weights_in_effect(output: Any, volume: Any, weights: Any) -> str:
    """Name a wrong picture by the weights that would give it."""
    factor = output.sum() / scanner.filtered(volume, weights).sum()
    first = np.split(weights, 4, axis=1)[0]
    slips = {
        "The result is all zeros. With no kernel to fill `clean`, the forward plan must read "
        "`raw`. And in a store, the wave is `value`: `buffer` does not hold it yet.": 0,
        "The weights are never applied.": 1,
        "The weights are applied twice. Keep one of the two places.": weights**2,
        "Every brick gets the first one's weights. Pass all of `data`.": np.tile(first, (1, 4, 1)),
        f"Every value is {factor:.3g} times what it should be. The load should only convert, and "
        "one of the plans needs the `scale`.": factor * weights,
    }
    tolerance = abs(factor) * scanner.WORST_ERROR
    for why, used in slips.items():
        if np.allclose(output, scanner.filtered(volume, used), atol=tolerance):
            return why
    return "The waves are not each multiplied by their own weight, which is `data[offset]`."


FUSED = Exercise(
    "fused",
    (pipelines.make_plans, pipelines.transform),
    given=(GIVEN["make_plans"], GIVEN["transform"]),
    observe=_fused,
    hints=(
        "Give the forward plan `load=pg.jit(...)` with `input_dtype=np.uint8`, and "
        "`store=pg.jit(...)`. A load takes `(buffer, offset, data)`, and a store takes "
        "`(buffer, offset, value, data)`.",
        "The load returns `buffer[offset]` as floats, and the store writes `value * data[offset]` "
        "to `buffer[offset]`. Then run `forward.execute(raw, waves, store_data=data)`, with no "
        "launches.",
    ),
    why="Both jobs now happen in passes that the FFT makes anyway. The filter could also be the "
    "inverse's load, but in cuFFT a callback usually costs less on the store.",
)


AREA_ERRORS = {
    "area freed": "A plan's area has been freed. If the inverse grew a shared area, the forward "
    "plan must be attached again.",
    "another GPU": "An area is on the wrong GPU. Allocate each with its own GPU's `malloc`.",
}


def _lean(answer: Any) -> None:
    machine, spectrum = scanner.new_machine(data=False), pg.split(scanner.SPECTRUM, (1, 4, 1))
    plans = GIVEN["make_plans"](machine, SLABS, spectrum)
    with explained(AREA_ERRORS):
        answer(machine, plans)
    kinds = [event.kind for event in machine.timeline.events]
    _raw, clean = pipelines.allocate(machine, SLABS, 1), pipelines.allocate(machine, SLABS, 4)
    waves = pipelines.allocate(machine, spectrum, 8)
    peak = max(machine.timeline.peak_bytes)
    needs = " and ".join(pg.format_bytes(max(plan.work_bytes)) for plan in plans)
    why = f"The plans need {needs} on each GPU. They take turns, so hold only the larger."
    if kinds.count("malloc") - kinds.count("free") == 2 * len(machine.devices):
        why += " Now each has its own: make one list, or one `SharedWorkAreas`, for both."
    within_memory(peak, scanner.MEMORY_BUDGET, why)
    runs = {"forward": (clean, waves), "inverse": (waves, clean)}
    for plan, (name, buffers) in zip(plans, runs.items(), strict=True):
        samples = len(machine.timeline.memory)  # each allocation adds one
        with explained(AREA_ERRORS):
            plan.execute(*buffers)
        why = "A plan with no areas allocates them on every run. Give both plans theirs."
        require(len(machine.timeline.memory) == samples, why, f"The {name} plan has no work areas.")
    exhibit(f"The fullest GPU peaks at {pg.format_bytes(peak)}.")


GIVE_WORK_AREAS = Exercise(
    answer=pipelines.give_work_areas,
    given=GIVEN["give_work_areas"],
    observe=_lean,
    hints=(
        "The two plans never run at the same time.",
        "On each GPU, allocate the larger of the two `work_bytes`. Give that one list to each "
        "plan's `set_work_areas`.",
    ),
    why="The inverse needs the larger area, and the forward plan fits inside it.",
)
EXERCISES = [BRICK_WEIGHTS, UPLOAD, GATHERS, SPECTRUM_GRID, FUSED, GIVE_WORK_AREAS]
