"""The command `papergpu explain`: describe, check and draw the plan of a rocFFT test's token."""

from math import log, log2, prod, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from papergpu.simulator.fft.plan import Plan
from papergpu.simulator.fft.problem import Problem
from papergpu.simulator.gpu.memory import check_host_can_hold
from papergpu.simulator.units import format_bytes, format_shape, format_time, plural

EPSILON = {"single": 3.75e-5, "double": 1e-15}  # as in the tolerances of rocFFT's own tests


def summary(plan: Plan) -> str:
    timeline = plan.estimate()
    place = "in place" if plan.in_place else "out of place"
    work = ", ".join(f"GPU {d}: {format_bytes(size)}" for d, size in enumerate(plan.work_bytes))
    sends = sum(step.peer != step.device for step in plan.steps)
    moved = f"{format_bytes(plan.sent_bytes)} between GPUs, in {plural(sends, 'message')}"
    rows = {
        "transform": f"{format_shape(plan.lengths[1:])}, batch {plan.lengths[0]}, {plan.kind}, "
        f"{plan.precision}, {place}",
        "source": f"{plan.source} (axis 0 is the batch)",
        "target": plan.target,
        "machine": plan.machine,
        "strategy": plan.strategy,
        "reason": plan.reason,
        "schedule": plan.schedule,
        "bytes moved": moved,
        "work memory": work + ("" if timeline.fits else " (the plan does not fit these GPUs)"),
        "time": f"{format_time(timeline.seconds)}, simulated",
    }
    return "\n".join(f"{name:13}{text}" for name, text in rows.items())


def compare_with_numpy(plan: Plan) -> float:
    """Run the plan on seeded noise. Returns the error as a share of rocFFT's tolerance."""
    check_host_can_hold(8 * 16 * prod(plan.lengths), "--check")  # eight complex128 copies
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(plan.lengths)
    if plan.real:  # a real inverse needs the spectrum of a real array
        x = np.fft.rfftn(noise, axes=plan.axes) if plan.inverse else noise
    else:
        x = noise + 1j * rng.standard_normal(plan.lengths)
    x = x.astype(plan.input_dtype, copy=False)
    return error_ratio(plan, plan.run(x).output, numpy_answer(plan, x))


def numpy_answer(plan: Problem, x: NDArray[Any]) -> NDArray[Any]:
    """What the plan should give without its callbacks, worked out in double precision."""
    x = x.astype(np.result_type(plan.loaded_dtype, np.float64), copy=False)
    lengths = [plan.lengths[axis] for axis in plan.axes]
    if plan.inverse:
        inverse = np.fft.irfftn if plan.real else np.fft.ifftn
        return inverse(x, lengths, plan.axes, norm="forward") * plan.scale
    return (np.fft.rfftn if plan.real else np.fft.fftn)(x, lengths, plan.axes) * plan.scale


def error_ratio(plan: Problem, output: NDArray[Any], reference: NDArray[Any]) -> float:
    """The error as a share of the tighter of rocFFT's two tolerances: at most 1 passes."""
    length = max(2, prod(plan.lengths[axis] for axis in plan.axes))
    error, size, eps = np.abs(output - reference), np.abs(reference), EPSILON[plan.precision]
    if not size.any():
        return float("inf") if error.any() else 0.0
    largest = error.max() / (eps * size.max() * log(length))
    overall = np.linalg.norm(error) / (eps * np.linalg.norm(size) * sqrt(log2(length)))
    return float(np.maximum(largest, overall))


def plot(plan: Plan, path: Path, overwrite: bool) -> None:
    import matplotlib.pyplot as plt

    from papergpu import draw

    figure = plt.figure(figsize=(11, 9), layout="constrained")
    mosaic = [["source", "target", "traffic"], ["time"] * 3, ["memory"] * 3]
    axes = figure.subplot_mosaic(mosaic, height_ratios=[3, 3, 1.4])  # type: ignore[arg-type]
    timeline = plan.estimate()
    draw.bricks(plan.source, "Input", ax=axes["source"])
    draw.bricks(plan.target, "Output", ax=axes["target"])
    draw.traffic(plan, ax=axes["traffic"])
    title, node = f"{plan.strategy}: {format_time(timeline.seconds)}", plan.profile["gpus_per_node"]
    draw.timeline(timeline, title, gpus_per_node=int(node), ax=axes["time"])
    draw.memory(timeline, ax=axes["memory"])
    axes["memory"].set_xlim(axes["time"].get_xlim())
    draw.save(path, overwrite)
    plt.close(figure)
