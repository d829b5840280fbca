"""The second job: find the echoes in a sonar's recordings, as inherited and as repaired."""

from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

import papergpu as pg
from papergpu.exercises import require

from ..ordering import gpu_work, work_of
from .scorecard import Scorecard, budget_line, error_line, whole_job_done

PINGS, CHANNELS, SAMPLES, CHIRP = 4, 64, 4500, 150
WORST_ERROR = 0.01  # an echo's height is about CHIRP


@cache
def job() -> tuple[Any, Any, Any]:
    """The recordings, each ping's chirp and NumPy's answer, all read-only."""
    rng, t = np.random.default_rng(11), np.arange(CHIRP)
    sweeps = np.array([[1.0], [-1.0], [0.8], [-0.8]])
    chirps = np.exp(1j * np.pi * sweeps * t**2 / CHIRP).astype(np.complex64)
    noise = rng.standard_normal((PINGS, CHANNELS, 2 * SAMPLES), np.float32)
    recordings = 1.5 * noise.view(np.complex64)
    for ping, channel in np.ndindex(PINGS, CHANNELS):  # a sloping seabed, with a mound on it
        delay = int(3800 - 12 * channel - 1500 * np.exp(-(((channel - 28 - ping) / 7) ** 2)))
        recordings[ping, channel, delay : delay + CHIRP] += chirps[ping]
    arrays = recordings, chirps, matched(recordings, chirps)
    for array in arrays:
        array.flags.writeable = False
    return arrays


def matched(recordings: Any, chirps: Any) -> Any:
    """The job, done by NumPy."""
    waves = np.fft.fft(recordings, 4800) * np.fft.fft(chirps, 4800).conj()[:, None]
    return np.fft.ifft(waves)[..., :SAMPLES]


def matcher(pattern: Any) -> Any:
    def match(buffer: Any, offset: Any, value: Any, data: Any) -> None:
        buffer[offset] = value * pattern[offset % len(pattern)]

    return pg.jit(match)


def inherited(machine: Any, recordings: Any, chirps: Any) -> Any:
    channels, samples = recordings[0].shape
    length = samples + len(chirps[0]) - 1
    rows = pg.split((channels, length), (1, 1))
    options: Any = {"axes": [1], "precision": "single"}
    sound, waves = machine.malloc(channels * length * 8), machine.malloc(channels * length * 8)
    inverse = pg.plan_fft(machine, rows, rows, inverse=True, **options)
    echoes = []
    for recording, chirp in zip(recordings, chirps, strict=True):
        pattern = np.fft.fft(chirp, length).conj() / length
        forward = pg.plan_fft(machine, rows, rows, store=matcher(pattern), **options)
        machine.upload(sound, np.pad(recording, ((0, 0), (0, length - samples))))
        forward.execute([sound], [waves])
        inverse.execute([waves], [sound])
        echoes.append(machine.download(sound, np.complex64, (channels, length))[:, :samples])
    return np.stack(echoes)


def find_echoes(machine: Any, recordings: Any, chirps: Any) -> Any:
    def match(buffer: Any, offset: Any, value: Any, data: Any) -> None:
        buffer[offset] = value * data[offset % len(data)]

    channels, samples = recordings[0].shape
    length = 4704  # 2**5 * 3 * 7**2, the first friendly length from 4649 on
    rows = pg.split((channels, length), (1, 1))
    options: Any = {"axes": [1], "precision": "single"}
    sound, waves = machine.malloc(channels * length * 8), machine.malloc(channels * length * 8)
    forward = pg.plan_fft(machine, rows, rows, store=pg.jit(match), **options)
    inverse = pg.plan_fft(machine, rows, rows, inverse=True, **options)
    echoes = []
    for recording, chirp in zip(recordings, chirps, strict=True):
        pattern = np.fft.fft(chirp, length).conj() / length
        machine.upload(sound, np.pad(recording, ((0, 0), (0, length - samples))))
        forward.execute([sound], [waves], store_data=[pattern])
        inverse.execute([waves], [sound])
        echoes.append(machine.download(sound, np.complex64, (channels, length))[:, :samples])
    return np.stack(echoes)


def score(answer: Any) -> Scorecard:
    """Run `answer(machine, recordings, chirps)` on one H100, and hold it to the budgets."""
    machine, (recordings, chirps, expected) = pg.Machine("h100", devices=1), job()
    output = np.asarray(answer(machine, recordings.copy(), chirps.copy()))
    timeline, whole = machine.timeline, recordings.nbytes
    rule = "Every recording must go up, through both FFTs on the GPU, and come down."
    whole_job_done(timeline, {"upload": whole, "FFT": 2 * whole, "download": whole}, rule)
    up, down = work_of(timeline, "upload", "download")
    work = [event for event in gpu_work(timeline) if event.work not in ("upload", "download")]
    fetched = sum(event.nbytes for event in down) / whole
    rule = "Every recording must come down once, padded to less than twice its length."
    require(fetched < 2, rule, f"It downloads {fetched:.2f} times the recordings' bytes.")
    rule = f"It should return an array of the recordings' shape, {expected.shape}, with no padding."
    require(output.shape == expected.shape, rule, f"What it returned has the shape {output.shape}.")
    lines = {
        "echoes": error_line(np.abs(output - expected).max(), WORST_ERROR),
        "upload": budget_line(sum(event.seconds for event in up), 400e-6),
        "GPU work": budget_line(sum(event.seconds for event in work), 75e-6),
        "download": budget_line(sum(event.seconds for event in down), 400e-6),
        "memory": budget_line(max(timeline.peak_bytes), 32 * pg.MiB, pg.format_bytes),
        "whole job": budget_line(timeline.seconds, 0.7),
    }
    return Scorecard(lines, output, deepcopy(timeline))  # a copy holds on to no buffers
