"""The kernels behind a plan's steps: their simulated times, their names and their listings."""

import textwrap
from collections.abc import Collection, Iterable
from dataclasses import replace
from math import prod

from ..gpu.machine import Machine
from ..hardware.costs import kernel_seconds
from ..units import format_shape
from .callbacks import ARGUMENTS, FunctionPointer
from .jit import Jit
from .lengths import axis_passes
from .problem import Problem
from .steps import Step

POINTER_KERNELS = {"load": "separate_callback_loader", "store": "separate_callback_storer"}


def step_kernels(
    problem: Problem, step: Step, pointers: Collection[str]
) -> list[tuple[str, float]]:
    """The name and the seconds of each kernel that a step launches. docs/model.md has the rules.

    `pointers` holds "load" or "store" if that callback is a function pointer, and not JIT.
    """
    profile, src, dst = problem.profile, step.src, step.dst
    seconds = kernel_seconds(profile, src.nbytes + dst.nbytes)
    nbytes = min(prod(src.shape), prod(dst.shape)) * problem.complex_dtype.itemsize
    one_pass = kernel_seconds(profile, 2 * nbytes)
    if step.axes:
        lengths, real_axis = problem.lengths, problem.real_axis
        passes = sum(axis_passes(profile, lengths[a], a == real_axis) for a in step.axes)
        seconds += (passes - 1) * one_pass  # `seconds` already has the first
    apart: dict[str, list[tuple[str, float]]] = {"load": [], "store": []}  # callbacks' own kernels
    for role, used, region in (("load", step.load, src), ("store", step.store, dst)):
        if not used:
            continue
        if role not in pointers:
            seconds += prod(region.shape) * profile["inline_call_seconds"]
            seconds += profile[f"jit_{role}_passes"] * one_pass if step.axes else 0.0
        elif step.axes and profile["pointer_kernel_passes"]:  # cuFFT gives it its own kernel
            apart[role] = [(POINTER_KERNELS[role], profile["pointer_kernel_passes"] * one_pass)]
        else:  # rocFFT calls it from within the kernel
            seconds += prod(region.shape) * profile["pointer_call_seconds"]
    if apart["load"] and not problem.in_place:
        stall = profile["pointer_stall_seconds"] + nbytes * profile["pointer_stall_byte_seconds"]
        if stall:
            apart["load"].insert(0, ("stall", stall))
    main = replace(
        step, load=step.load and not apart["load"], store=step.store and not apart["store"]
    )
    return [*apart["load"], (main.name, seconds), *apart["store"]]


def kernel_name(problem: Problem, step: Step, digits: int = 64) -> str:
    """The kernel cache's key. It leaves out the data and the scale, which are not compiled in."""
    words = [step.kind]
    if step.kind == "transform":
        lengths = format_shape(tuple(problem.lengths[axis] for axis in step.axes))
        words = ["fft", "back" if problem.inverse else "fwd", f"len{lengths}"]
    words += dict.fromkeys([step.src.dtype.name, step.dst.dtype.name])
    for role in ARGUMENTS:
        if getattr(step, role) and (callback := getattr(problem, role)):
            words += [role, callback.hash[:digits]]
    return "_".join(words)


def compile_kernels(machine: Machine, problem: Problem, steps: Iterable[Step]) -> None:
    """Compile the kernels that hold JIT callbacks. The others come with the library."""
    names = {kernel_name(problem, s): s for s in steps if s.load or s.store}
    for name, step in names.items():
        hit = name in machine.kernel_cache
        seconds = machine.profile["cache_hit_seconds" if hit else "compile_seconds"]
        short = kernel_name(problem, step, digits=8)
        machine.scheduler.on_host(short, "cache hit" if hit else "compile", seconds)
        machine.kernel_cache.add(name)


def listing(problem: Problem, step: Step, *callbacks: Jit | FunctionPointer | None) -> str:
    """Pseudo-code for a step's kernel, given its load and its store callback."""
    if step.kind == "send":
        raise ValueError(f"{step} is a copy. It runs no code, so it has no listing.")
    arguments, inlined = ["input", "output"], []
    lines = ["value = input[offset]", "output[offset] = value"]
    calls = ["value = {}(input, offset, load_data)", "{}(output, offset, value, store_data)"]
    for line, (role, callback) in enumerate(zip(ARGUMENTS, callbacks, strict=True)):
        if isinstance(callback, Jit):
            inlined += [f"# compiled in with the kernel:\n{callback.source}", ""]
            lines[line] = calls[line].format(callback.function.__name__) + "  # inlined: no call"
            arguments.append(f"{role}_data")
        elif callback:
            lines[line] = calls[line].format(f"{role}_address") + "  # one call per element"
            arguments += [f"{role}_address", f"{role}_data"]
    if step.scale != 1:
        arguments.append("scale")
        lines.insert(1, "value = value * scale")
    if step.kind == "transform":
        lines.insert(1, f"value = fft(value, axes={step.axes})")
    body = "\n".join([*inlined, "# every element, side by side:", *lines])
    head = f"kernel {kernel_name(problem, step, digits=8)}({', '.join(arguments)}):"
    return f"{head}\n{textwrap.indent(body, '    ')}"
