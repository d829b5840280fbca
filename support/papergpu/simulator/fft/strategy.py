"""Which strategy rocFFT 1.0.41 would choose, and why. The rules come from reading its plan.cpp.

rocFFT tries two ways to exchange data. If neither applies it gathers, and says so only in a log.
"""

from math import isqrt

from .layouts import Index
from .lengths import has_factor_above
from .problem import Problem

STRATEGIES = ("exchange", "gather_scatter", "single")
# rocFFT's changelog says only "large prime factors". Smaller ones than this may fall back too.
LARGE_PRIME = 127


def fft_axes(problem: Problem) -> list[int]:
    """The axes to transform, the real or innermost one first. Those of length 1 are left out."""
    order = sorted(problem.axes, key=lambda axis: (axis == problem.real_axis, axis), reverse=True)
    return [a for a in order if problem.lengths[a] > 1 or a == problem.real_axis] or order[:1]


def even_pair(count: int, room: Index) -> tuple[int, int] | None:
    """The most nearly square grid p x q = count that fits within the two lengths of `room`."""
    for p in range(isqrt(count), 0, -1):
        for pair in ((p, count // p), (count // p, p)):
            if count % p == 0 and pair[0] <= room[0] and pair[1] <= room[1]:
                return pair
    return None


def pencil_grids(problem: Problem) -> dict[int, tuple[int, int] | None]:
    """For each axis, a grid over the other two. Empty unless both sides cut two of three axes."""
    axes = sorted(fft_axes(problem))
    sides = (problem.source, problem.target)
    if len(axes) < 3 or any(len(set(side.cut_axes) & set(axes)) != 2 for side in sides):
        return {}
    shape, count = problem.source.shape, len(problem.source.bricks)
    return {a: even_pair(count, tuple(shape[b] for b in axes if b != a)) for a in axes}


def choose(problem: Problem, both_fields: bool = True) -> tuple[str, str]:
    """The strategy and its reason. `both_fields` is False if a token gave a side no bricks."""
    bricks = problem.source.bricks + problem.target.bricks
    if len(bricks) == 2 and bricks[0].device == bricks[1].device:
        return "single", "Input and output are each one brick, on the same GPU."
    axes = set(fft_axes(problem))
    cut_in, cut_out = axes & set(problem.source.cut_axes), axes & set(problem.target.cut_axes)
    if len(bricks) == 2:
        return "gather_scatter", "Neither side is split, but they are on different GPUs."
    if not cut_in | cut_out:
        return "gather_scatter", "Only the batch is split, and rocFFT 1.0.41 gathers such plans."
    many = _why_not_many_exchanges(problem, axes, cut_in, cut_out, both_fields)
    one = _why_not_one_exchange(problem, cut_in, cut_out)
    if one and many:
        return "gather_scatter", f"One exchange will not do, as {one}; nor will more, as {many}."
    if awkward := [n for a in axes if has_factor_above(n := problem.lengths[a], LARGE_PRIME)]:
        return "gather_scatter", (
            f"The length {max(awkward)} has a large prime factor, and rocFFT gathers such plans "
            "until 1.0.42."
        )
    why = "Every axis is whole on the input or on the output, so one exchange is enough."
    if both := cut_in & cut_out:
        why = f"Axis {min(both)} is cut on both sides, so it needs a layout in between."
    return "exchange", why


def _why_not_many_exchanges(
    problem: Problem, axes: set[int], cut_in: set[int], cut_out: set[int], both_fields: bool
) -> str | None:
    """Why rocFFT's BuildOptMultiDevicePlan, which may exchange several times, would decline."""
    source, count = problem.source, len(problem.source.bricks)
    if problem.real:
        return "the transform is real"
    if problem.in_place:
        return "the transform is in place"
    if not both_fields:
        return "one side is not given as bricks"
    if any(brick.span > brick.size for brick in source.bricks + problem.target.bricks):
        return "a brick is padded"
    if not axes - cut_in:
        return "no transform axis is whole on the input"
    if not cut_in - cut_out:
        return "no axis is cut on the input and whole on the output"
    grids = pencil_grids(problem)
    if None in grids.values():
        return f"{count} bricks do not fit a grid across every pair of axes"
    if not grids or any(pair and 1 in pair for pair in grids.values()):
        for axis in cut_in & cut_out:
            if max(n for a, n in enumerate(source.shape) if a != axis) < count:
                return f"no other axis is long enough for {count} slabs"
    return None


def _why_not_one_exchange(problem: Problem, cut_in: set[int], cut_out: set[int]) -> str | None:
    """Why rocFFT's BuildMultiDevicePlan, which makes exactly one exchange, would decline."""
    if both := cut_in & cut_out:
        return f"axis {min(both)} is cut on both sides"
    if problem.real_axis in (cut_out if problem.inverse else cut_in):
        return f"axis {problem.real_axis}, which the transform halves, is cut on the real side"
    before: list[int] = []
    after: list[int] = []
    for axis in fft_axes(problem):
        if axis == problem.real_axis:
            (after if problem.inverse else before).append(axis)
        elif axis in cut_in or (axis not in cut_out and not after):
            after.append(axis)
        else:
            before.append(axis)
    if not before or not after:
        return f"no axis is left to transform {'after' if before else 'before'} it"
    return None
