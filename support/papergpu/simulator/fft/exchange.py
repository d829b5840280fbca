"""The exchange strategy: transform the axes that are whole, swap pieces, and repeat.

An axis is whole if every brick holds its full length, and cut if not. Only a whole axis can be
transformed on one GPU, so the GPUs exchange pieces of their bricks to make the next axis whole.
"""

from math import prod
from operator import sub
from typing import NamedTuple

import numpy as np

from .layouts import Brick, Index, Layout, intersections, split
from .problem import Problem
from .schedules import Exchanges, Piece
from .steps import Region, StepList, check_step_count, collector_paused, end_regions
from .strategy import fft_axes, pencil_grids


class Stage(NamedTuple):
    """The `axes` to transform between two exchanges. Only a real FFT changes the layout."""

    before: Layout
    axes: Index
    after: Layout


@collector_paused()
def build_exchange(problem: Problem, schedule: str) -> StepList:
    """List the steps. The data alternates between work area parts "stage 0" and "stage 1"."""
    stages = plan_stages(problem)
    check_step_count(_count_steps(stages))
    steps = StepList(problem)
    exchanges = Exchanges(steps)
    regions, outputs = end_regions(problem, "input"), end_regions(problem, "output")
    dtype = problem.loaded_dtype
    for number, (before, axes, after) in enumerate(stages):
        last, area = number == len(stages) - 1, f"stage {number % 2}"
        changes_type = problem.real_axis in axes
        if number:
            # Unpack straight into the output if the last transform can run in place there. With a
            # store callback the output must stay untouched, so reuse the area that was packed from.
            if last and not changes_type and not (axes and problem.store):
                targets = outputs
            else:
                reuse = last and not changes_type and regions[0].area != "input"
                part = regions[0].area if reuse else area
                targets = steps.side_by_side(part, before.bricks, dtype)
            pieces = _pieces(steps, stages[number - 1].after, regions, before, targets)
            getattr(exchanges, schedule)(pieces, last=last and not axes)
            regions = targets
        if axes:
            if changes_type:
                dtype = problem.output_dtype
            if last:
                results = outputs
            elif number and not changes_type:  # in place, as these are not the caller's inputs
                results = regions
            else:
                results = steps.side_by_side("result" if number else area, after.bricks, dtype)
            for brick, (src, dst) in enumerate(zip(regions, results, strict=True)):
                steps.kernel("transform", src, dst, brick=brick, axes=axes, last=last)
            regions = results
    return steps


def plan_stages(problem: Problem) -> list[Stage]:
    """The layouts that the data passes through, and the axes transformed in each."""
    source, target, real_axis = problem.source, problem.target, problem.real_axis
    todo, layout, stages = fft_axes(problem), source, []
    cut_out = set(target.cut_axes)
    all_whole = not set(todo) & {*source.cut_axes, *cut_out}
    if all_whole and _reshaped(source, target.shape) == _reshaped(target, target.shape):
        return [Stage(source, tuple(sorted(todo)), target)]  # nothing has to move
    while True:
        cut = layout.cut_axes
        ready = [axis for axis in todo if axis not in cut]
        # The real axis must be transformed first going forward, and last going back.
        if real_axis in todo and not problem.inverse and real_axis not in ready:
            ready = []
        if real_axis in ready and problem.inverse and (ready != todo or real_axis not in cut_out):
            ready.remove(real_axis)
        if ready == todo:  # as rocFFT does, leave one axis to transform after the exchange
            spare = [a for a in ready if a not in cut_out and a != real_axis]
            if spare and not (problem.real and problem.inverse) and len(ready) > 1:
                ready.remove(spare[0])
        after = _reshaped(layout, target.shape) if real_axis in ready else layout
        stages.append(Stage(layout, tuple(sorted(ready)), after))
        todo = [axis for axis in todo if axis not in ready]
        if not cut_out & set(todo) and (problem.inverse or real_axis not in todo):
            before = _reshaped(target, after.shape)
            return [*stages, Stage(before, tuple(sorted(todo)), target)]
        if real_axis in todo and not problem.inverse:
            wanted = todo[0]
        else:
            others = [axis for axis in todo if axis != real_axis] or todo
            wanted = max(others, key=lambda axis: axis in cut_out)
        layout = _between(problem, after, wanted, todo)


def _reshaped(layout: Layout, shape: Index) -> Layout:
    """The same bricks, unpadded, in an array of `shape`. Only the halved axis can differ."""
    growth = np.subtract(shape, layout.shape)  # every brick spans that axis
    bricks = [Brick(b.lower, (growth + b.upper).tolist(), b.device) for b in layout.bricks]
    return Layout(shape, bricks)


def _between(problem: Problem, layout: Layout, wanted: int, todo: list[int]) -> Layout:
    """A layout on the same devices in which axis `wanted` is whole."""
    shape, count = layout.shape, len(layout.bricks)
    others = [axis for axis in range(len(shape)) if axis != wanted]
    grids: list[dict[int, int]] = []  # in order of preference, as {axis: parts}
    pencils = pencil_grids(problem)
    if pencils:
        # Cut an axis that is already transformed, so a GPU exchanges only within its grid row.
        parts = {a: len({brick.lower[a] for brick in layout.bricks}) for a in range(len(shape))}
        done = [a for a in pencils if a not in todo and parts[a] == 1]
        grids += [parts | {wanted: 1, axis: parts[wanted]} for axis in done]
        if pair := pencils[wanted]:
            grids.append(dict(zip([a for a in pencils if a != wanted], pair, strict=True)))
    grids += [{axis: count} for axis in others]
    devices = [brick.device for brick in layout.bricks]
    for grid in grids:
        if prod(grid.values()) == count and all(n <= shape[axis] for axis, n in grid.items()):
            return split(shape, [grid.get(axis, 1) for axis in range(len(shape))], devices)
    # No grid fits, as when the caller forced this strategy. Use fewer GPUs.
    fewer, left = [1] * len(shape), count
    for axis in others:
        fewer[axis] = min(left, shape[axis])
        left //= fewer[axis]
    return split(shape, fewer, devices[: prod(fewer)])


def _count_steps(stages: list[Stage]) -> int:
    """Count without making them, so that a plan that is too large is refused quickly."""
    count = sum(len(stage.before.bricks) for stage in stages if stage.axes)
    for old, new in zip(stages, stages[1:], strict=False):
        targets = np.array([brick.device for brick in new.before.bricks])
        pairs = zip(old.after.bricks, intersections(old.after, new.before), strict=True)
        for brick, (met, _, _) in pairs:
            count += 2 * len(met) + int((targets[met] != brick.device).sum())
    return count


def _pieces(
    steps: StepList, old: Layout, sources: list[Region], new: Layout, targets: list[Region]
) -> list[Piece]:
    """Every piece that an old brick shares with a new one, with space to pack and to receive it."""
    routes, parts, ends, count = [], [], [], steps.problem.device_count
    for number, overlaps in enumerate(intersections(old, new)):
        source, corner = sources[number], old.bricks[number].lower
        # Each GPU starts with the next GPU after itself, so that not all send to the same one.
        shared = [
            ((targets[other].device - source.device) % count, other, lower, upper)
            for other, lower, upper in zip(*(array.tolist() for array in overlaps), strict=True)
        ]
        for turn, (_, other, lower, upper) in enumerate(sorted(shared)):
            shape = tuple(map(sub, upper, lower))
            routes.append((turn, number, other))
            parts.append(source.part(map(sub, lower, corner), shape))
            ends.append(targets[other].part(map(sub, lower, new.bricks[other].lower), shape))
    packed = steps.side_by_side("send", parts, targets[0].dtype)
    arriving = [end for part, end in zip(parts, ends, strict=True) if part.device != end.device]
    space = iter(steps.side_by_side("receive", arriving, targets[0].dtype))
    return [
        Piece(*route, part, there, there if part.device == end.device else next(space), end)
        for route, part, there, end in zip(routes, parts, packed, ends, strict=True)
    ]
