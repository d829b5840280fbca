"""The first job: a noisy scan, the machine that filters it, and the budgets."""

import gc
import warnings
from collections import defaultdict
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import require

from ..ordering import duration as span  # the lesson calls it scanner.span
from .scorecard import Scorecard, budget_line, error_line, whole_job_done

SHAPE, SPECTRUM = (128, 128, 253), (128, 128, 127)
STAGE_BUDGET = 200e-6  # seconds
MEMORY_BUDGET = 26 * pg.MiB
WORST_ERROR = 0.05  # in grey levels, of 255


def new_machine(data: bool = True) -> pg.Machine:
    """Four small MI300Xs with the runtime from before lesson 04's fix."""
    return pg.Machine(
        "mi300x", devices=4, memory_bytes=96 * pg.MiB, router=pg.before_fix, data=data
    )


@cache
def job() -> tuple[Any, Any, Any]:
    """A scan of a ball in noise, the filter's weights and NumPy's answer, all read-only."""
    z, y, x = (axis.astype(np.int16) for axis in np.ogrid[:128, :128, :253])
    inside = (z - 64) ** 2 + (y - 64) ** 2 + (x - 126) ** 2 < 45**2
    volume = np.random.default_rng(11).integers(0, 141, SHAPE, np.uint8)
    volume[inside] += 110
    kz, ky, kx = np.ix_(np.fft.fftfreq(128), np.fft.fftfreq(128), np.fft.rfftfreq(253))
    weights = np.exp(-(kz**2 + ky**2 + kx**2) / 0.01).astype(np.float32)
    arrays = volume, weights, filtered(volume, weights)
    for array in arrays:
        array.flags.writeable = False
    return arrays


def filtered(volume: Any, weights: Any) -> Any:
    """The job, done by NumPy."""
    waves = np.fft.rfftn(volume.astype(np.float32))
    waves *= weights
    return np.fft.irfftn(waves, volume.shape, (0, 1, 2))


def draw_slices(output: Any, left: Any, right: Any) -> None:
    """Draw the middle slice of `output`, and that of NumPy's answer, on two axes."""
    draw.image(output[:, 64], "yours", (0, 255), ax=left)
    draw.image(job()[2][:, 64], "NumPy's", (0, 255), ax=right)


def score(denoise: Any) -> Scorecard:
    """Run `denoise(machine, volume, weights)` on the scan, and hold it to the budgets."""
    gc.collect()  # the previous run's machine holds 100 MB, in a cycle of references
    machine, (volume, weights, expected) = new_machine(), job()
    with warnings.catch_warnings():  # wrong weights cause this one, and the scorecard shows them
        warnings.filterwarnings("ignore", "This is not the spectrum")
        output = denoise(machine, volume.copy(), weights.copy())
    timeline, work = machine.timeline, stages(machine.timeline)
    least = {"upload": volume.size, "FFT": 8 * volume.size, "download": 4 * volume.size}
    rule = "The whole scan must go up, through both transforms, and come down."
    whole_job_done(timeline, least, rule)
    rule = f"It should return the filtered scan, of shape {SHAPE}."
    require(np.shape(output) == SHAPE, rule, f"What it returned has the shape {np.shape(output)}.")
    require(machine.router is pg.before_fix, "You cannot change the machine.")
    lines = {
        "picture": error_line(np.abs(output - expected).max(), WORST_ERROR, " grey levels"),
        "upload": budget_line(span(work["upload"]), STAGE_BUDGET),
        "transforms": budget_line(span(work["transforms"]), STAGE_BUDGET),
        "extra kernels": budget_line(len(work["extra kernels"]), 0, str),
        "download": budget_line(span(work["download"]), STAGE_BUDGET),
        "memory": budget_line(max(timeline.peak_bytes), MEMORY_BUDGET, pg.format_bytes),
    }
    return Scorecard(lines, output, deepcopy(timeline))  # a copy holds on to no buffers


def stages(timeline: pg.Timeline) -> dict[str, list[pg.Event]]:
    """The GPUs' work, by the line of the scorecard that it counts towards."""
    work: dict[str, list[pg.Event]] = defaultdict(list)
    for event in timeline.events:
        if event.kind == "copy":  # in any direction: before the first transform, or after it
            work["download" if work["transforms"] else "upload"].append(event)
        elif event.device is not None:
            work["extra kernels" if event.kind == "kernel" else "transforms"].append(event)
    return work
