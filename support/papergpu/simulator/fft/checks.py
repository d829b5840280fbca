"""What planning and running refuse. You can skip this file on a first reading."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arguments import as_array, list_of, whole_numbers
from ..errors import GpuError, with_kind
from ..gpu.device import check_index
from ..gpu.memory import Buffer, access_to, as_buffer, check_buffer, warn_if_misaligned
from ..gpu.streams import Stream
from ..units import format_shape, plural
from .layouts import Index, check_tiling
from .problem import Problem, halved
from .steps import KINDS, MAX_STEPS, Step, WorkParts, check_step_count, end_regions
from .work_areas import WorkAreas


def checked_axes(axes: Any, shape: Index) -> Index:
    axes = range(len(shape)) if axes is None else axes
    given = whole_numbers("axes", axes if np.iterable(axes) else [axes], least=-len(shape))
    if not 1 <= len(given) <= 3:
        raise GpuError(
            "rocfft_status_invalid_dimensions",
            f"A transform has 1 to 3 axes, not {len(given)}. Name them in axes=.",
        )
    positive = tuple(axis % len(shape) for axis in given)
    if max(given) >= len(shape) or len(set(positive)) < len(given):
        raise ValueError(f"axes {given} must be distinct axes of the shape {shape}.")
    return positive


def checked_scale(scale: object) -> float:
    if not isinstance(scale, Real):
        raise TypeError(f"scale must be a real number, not {scale!r}.")
    if not math.isfinite(scale):
        raise GpuError("rocfft_status_invalid_arg_value", f"scale must be finite, not {scale}.")
    return float(scale)


def check_problem(problem: Problem) -> None:
    source, target = problem.source, problem.target
    for side, layout in (("source", source), ("target", target)):
        check_tiling(layout, side)
        for number, brick in enumerate(layout.bricks):
            check_index(brick.device, problem.device_count, f"Brick {number} of the {side}")
    signal, spectrum = (target, source) if problem.inverse else (source, target)
    wanted, why = signal.shape, "A complex transform keeps the shape"
    if len(source.shape) != len(target.shape):
        raise GpuError(
            "rocfft_status_failure",
            f"The source is {format_shape(source.shape)} and the target is "
            f"{format_shape(target.shape)}, but a transform keeps the number of axes.",
            "number of axes",
        )
    if problem.real:
        wanted = halved(signal.shape, problem.axes[-1])
        why = f"A real transform keeps n // 2 + 1 values of axis {problem.axes[-1]}"
    if spectrum.shape != wanted:
        raise GpuError(
            "rocfft_status_failure",
            f"The {'source' if problem.inverse else 'target'} is {format_shape(spectrum.shape)}. "
            f"{why}, so with {format_shape(signal.shape)} it must be {format_shape(wanted)}.",
            "real shape" if problem.real else "complex shape",
        )
    devices = [[brick.device for brick in layout.bricks] for layout in (source, target)]
    if problem.in_place and devices[0] != devices[1]:
        raise GpuError(
            "rocfft_status_failure",
            f"In place, source and target brick i share a buffer, but the source is on devices "
            f"{devices[0]} and the target on {devices[1]}. Match them, or use in_place=False.",
            "in place devices",
        )
    if problem.input_dtype.kind not in "biufc":
        raise TypeError(f"input_dtype must be a type of number, not {problem.input_dtype}.")


def check_input_is_read(problem: Problem, has_load: bool) -> None:
    if problem.input_dtype != problem.loaded_dtype and not has_load:
        raise ValueError(
            f"This transform reads {problem.loaded_dtype}. Input of type {problem.input_dtype} "
            "needs a load callback to convert it."
        )


def checked_input(problem: Problem, x: Any) -> NDArray[Any]:
    array, dtype = as_array("x", x), problem.input_dtype
    if array.dtype.kind not in "biufc":
        error = TypeError(f"x must be an array of numbers, not of {array.dtype}.")
        raise with_kind("not an array", error)
    if array.shape != problem.source.shape:
        raise ValueError(f"x has shape {array.shape}, but the plan takes {problem.source.shape}.")
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(
            f"x is complex, but the plan reads real {dtype}. "
            "Pass x.real, or plan a complex transform."
        )
    if dtype.kind in "biu" and not np.can_cast(array.dtype, dtype):
        with np.errstate(invalid="ignore"):
            if not np.array_equal(array.astype(dtype), array):
                raise ValueError(f"x has values that the plan's {dtype} input cannot hold.")
    return array


def checked_buffers(problem: Problem, areas: WorkAreas, inputs: Any, outputs: Any) -> list[Buffer]:
    """Check the buffers given to `execute`, and return those that the output goes to."""
    _check_side(problem, areas.machine.scheduler, "input", inputs)
    if isinstance(outputs, Stream):
        raise TypeError("outputs is a stream. Give that by name: stream=...")
    if problem.in_place:
        if outputs is not None and list_of("outputs", outputs, Buffer) != list(inputs):
            raise ValueError("This plan is in place: its output lands in `inputs`. Omit `outputs`.")
        outputs = inputs
    _check_side(problem, areas.machine.scheduler, "output", outputs)
    _check_no_overlap(problem, areas, inputs, outputs)
    return list(outputs)


def _check_side(problem: Problem, owner: object, area: str, buffers: Any) -> None:
    regions = end_regions(problem, area)
    if not isinstance(buffers, list | tuple) or len(buffers) != len(regions):
        error = ValueError(
            f"{area}s must be a list of {plural(len(regions), 'buffer')}, one per brick. "
            "Even one buffer goes in a list: [buffer]."
        )
        raise with_kind(f"{area}s not a list", error)
    kinds = {"past the end": f"{area} too small", "another GPU": f"{area} on another GPU"}
    sizes = problem.input_bytes if area == "input" else problem.output_bytes
    for region, buffer, size in zip(regions, buffers, sizes, strict=True):
        what = f"{area.capitalize()} brick {region.number}"
        try:
            check_buffer(as_buffer(what, buffer), owner, size, what, region.device)
        except GpuError as refusal:
            refusal.kind = kinds.get(refusal.kind, refusal.kind)
            raise
        warn_if_misaligned(buffer, region.dtype, what)


def _check_no_overlap(problem: Problem, areas: WorkAreas, inputs: Any, outputs: Any) -> None:
    """Refuse buffers that share a byte, except that output brick i may replace input brick i."""
    uses: dict[object, list[Any]] = defaultdict(list)  # by allocation
    for area, buffers in (("input", inputs), ("output", outputs)):
        for region, buffer in zip(end_regions(problem, area), buffers, strict=True):
            name, brick = f"{area} brick {region.number}", (region.number, buffer)
            uses[buffer.allocation].append((name, brick, region.access(buffer, area == "output")))
    for device, buffer in areas.attached().items():
        used = access_to(buffer, areas.sizes[device], writes=True)
        uses[buffer.allocation].append((f"work area {device}", None, used))
    for block, found in uses.items():
        for (one, brick, a), (two, other, b) in combinations(found, 2):
            if brick != other and (a.writes or b.writes) and a.overlaps(b):
                raise ValueError(
                    f"{one.capitalize()} overlaps {two} in {block}, so the plan could overwrite "
                    "values that it still needs. Give each its own bytes. Buffer.at counts bytes, "
                    "not elements."
                )


def checked_steps(problem: Problem, work: WorkParts, steps: Iterable[Step]) -> tuple[Step, ...]:
    steps = tuple(list_of("steps", steps, Step))
    check_step_count(len(steps))
    sizes: dict[tuple[str, int], tuple[int, int]] = {}  # each area's device and bytes
    for area in ("input", "output"):
        sizes |= {(area, r.number): (r.device, r.end_bytes) for r in end_regions(problem, area)}
    for device, parts in enumerate(work):
        sizes |= {(area, device): (device, size) for area, size in parts.items()}
    for step in steps:
        _check_step(problem, step, sizes)
    return steps


def _check_step(
    problem: Problem, step: Step, sizes: Mapping[tuple[str, int], tuple[int, int]]
) -> None:
    """Refuse an edited step that could not run safely, but not one that gives a wrong result."""
    if step.kind not in KINDS:
        raise TypeError(f"Step {step.id} has the kind {step.kind!r}, which is not one of {KINDS}.")
    whole_numbers(f"The `after` of step {step.id}", step.after, least=-MAX_STEPS)
    for region in step.regions:
        device, size = sizes.get((region.area, region.number), (region.device, 0))
        local = step.kind == "send" or region.device == step.device
        if region.device != device or not local:
            fault = f"{region.area} {region.number}, which is in GPU {device}'s memory"
        elif min(region.start, *region.strides) < 0 or region.end_bytes > size:
            fault = f"{region.end_bytes:,} bytes into {region.area}, which has {size:,}"
        else:
            continue
        raise GpuError("hipErrorIllegalAddress", f"{step} reaches {fault}.")
    if step.kind == "send" and (step.load or step.store or step.scale != 1):
        raise ValueError(f"{step} is a copy, and a copy cannot run code. Give that to a kernel.")
    bricks = {"load": len(problem.source.bricks), "store": len(problem.target.bricks)}
    for role, count in bricks.items():
        if getattr(step, role) and (getattr(problem, role) is None or not 0 <= step.brick < count):
            raise ValueError(f"{step} runs a {role} callback, but the plan has none for its brick.")
    if (step.kind == "transform") != bool(step.axes) or not set(step.axes) <= set(problem.axes):
        raise ValueError(f"{step}: transforms alone have axes, from the plan's {problem.axes}.")
    shape = list(step.src.shape)
    if problem.real_axis in step.axes:
        shape[problem.axes[-1]] = problem.target.shape[problem.axes[-1]]
    if tuple(shape) != step.dst.shape:
        raise ValueError(f"{step} makes shape {tuple(shape)}, but writes to {step.dst.shape}.")
