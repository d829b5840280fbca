"""For each exercise of lessons 12 to 14 that takes a machine: its arguments, and its right values.

A job takes a machine of either kind, puts its data in place, and returns the answer's other
arguments with a function that says whether the result was right. `size` scales its arrays.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import papergpu as pg
from papergpu.exercises.arrays import gather, random_values, scatter
from papergpu.exercises.lesson_13 import row_transform
from papergpu.exercises.lesson_14 import exchange, pieces_between, twiddle_factors

Setup = tuple[list[Any], Callable[[Any], bool]]


def _values(machine: Any, shape: tuple[int, ...], dtype: type = np.float64) -> NDArray[Any]:
    return _random(shape, dtype).copy() if machine.data else np.empty(shape, dtype)


_random = lru_cache(maxsize=2)(random_values)  # each run of a trial needs the same values


def _close(got: NDArray[Any], wanted: NDArray[Any]) -> bool:
    """Whether every value is right, but for rounding. A NaN is wrong."""
    tolerance = 1000 * np.finfo(got.dtype).eps * abs(wanted).max()
    return got.shape == wanted.shape and bool((abs(got - wanted) <= tolerance).all())


def double_on_gpu(machine: Any, watch: bool) -> Setup:
    return [watch], lambda got: _close(got, 2 * np.arange(1.0, 4_000_001))


def square_and_add(machine: Any, size: int = 4_000_000) -> Setup:
    x, y = _values(machine, (2, size))
    return [x, y], lambda total: _close(machine.download(total, shape=size), x * x + y)


def send_frames(machine: Any, size: int = 1_000_000) -> Setup:
    frames = _values(machine, (4, size))
    buffers = [machine.malloc(frame.nbytes) for frame in frames]
    arguments = [frames, np.zeros(size), buffers]
    return arguments, lambda _: _close(np.array(list(map(machine.download, buffers))), frames**2)


def take_turns(machine: Any, size: int = 256) -> Setup:
    xs = [_values(machine, (size, n), complex) for n in (8191, 10007)]  # primes need work areas
    layouts = [pg.split(x.shape, (1, 1)) for x in xs]
    plans = [pg.plan_fft(machine, rows, rows, axes=[1], in_place=True) for rows in layouts]
    buffers = [scatter(machine, rows, x)[0] for rows, x in zip(layouts, xs, strict=True)]
    streams = [machine.devices[0].stream() for _ in plans]

    def right(_: object) -> bool:
        got = (machine.download(b, complex, x.shape) for b, x in zip(buffers, xs, strict=True))
        return all(map(_close, got, (np.fft.fft(np.fft.fft(x)) for x in xs)))

    return [plans, buffers, streams, [0, 1, 1, 0]], right


def pipeline(machine: Any, chunks: int = 8, ffts: int = 24, size: int = 16_384) -> Setup:
    """Lesson 13's opening: 128 MiB in rows of 1024, each transformed 24 times."""
    if not 1 <= ffts <= 24:
        raise ValueError(f"ffts must be from 1 to 24, not {ffts}. With more, the values overflow.")
    x, y = _values(machine, (size, 1024), np.complex64), np.zeros((size, 1024), np.complex64)

    def right(_: object) -> bool:
        wanted = x * 1024.0 ** (ffts // 4 * 2)  # four FFTs only multiply by the length squared
        for _ in range(ffts % 4):
            wanted = np.fft.fft(wanted)
        return _close(y, wanted)

    return [x, y, chunks, row_transform(machine, ffts)], right


def two_buffers(machine: Any, rows: int = 2048, ffts: int = 24, size: int = 16_384) -> Setup:
    return pipeline(machine, rows, ffts, size)


def _slabs(name: str, machine: Any, size: int = 250) -> Setup:
    """Lesson 14's jobs. Four GPUs divide neither side of the array evenly."""
    shape, gpus = (9 * size, 7 * size), len(machine.devices)
    rows, columns = pg.split(shape, (gpus, 1)), pg.split(shape, (1, gpus))
    x = _values(machine, shape, complex)
    inputs = scatter(machine, rows, x)
    outputs = scatter(machine, columns, np.broadcast_to(complex("nan"), shape))
    arguments: list[Any] = [rows, inputs, columns, outputs]
    if name in ("stream_fft", "packed_fft"):
        arguments.append(pieces_between(rows, inputs, columns, outputs))
    if name == "packed_fft":
        sizes = (src.size + dst.size for src, dst in zip(inputs, outputs, strict=True))
        arguments.append([gpu.malloc(n) for gpu, n in zip(machine.devices, sizes, strict=True)])
    if name == "long_fft":
        arguments.append(scatter(machine, columns, twiddle_factors(shape)))
    if name in ("slab_fft", "long_fft"):
        arguments.append(exchange)

    def right(_: object) -> bool:
        if name == "long_fft":
            wanted = np.fft.fft(x.ravel()).reshape(shape[::-1]).T
            return _close(gather(machine, rows, inputs), wanted)
        wanted = x if name == "slab_exchange" else np.fft.fft2(x)
        return _close(gather(machine, columns, outputs), wanted)

    return arguments, right


# By the answer's name: how many GPUs it has, and its job.
JOBS: dict[str, tuple[int, Callable[..., Setup]]] = {}
for job in (double_on_gpu, square_and_add, send_frames, take_turns, pipeline, two_buffers):
    JOBS[job.__name__] = 1, job
for name in ("slab_exchange", "slab_fft", "stream_fft", "packed_fft", "long_fft"):
    JOBS[name] = 4, partial(_slabs, name)
