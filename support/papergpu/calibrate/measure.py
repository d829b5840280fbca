"""The command `papergpu measure`: time calls, copies, FFTs and allocations on a real GPU.

docs/profiles.md gives the method, and the hardware that this has been run on.
"""

import csv
import json
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from datetime import date
from itertools import product
from math import nan, prod
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

import papergpu as pg
from papergpu.extras.needs import require
from papergpu.simulator.arguments import as_path, whole_number
from papergpu.simulator.files import AnyPath
from papergpu.simulator.units import GiB, KiB, MiB, format_shape

from .measurements import FORMAT, Timing
from .runs import COLUMNS, INHERITED, fit_profile, with_calls

LEAST_BUDGET = 64 * MiB
SLOW_SECONDS = 1.0  # after a copy this slow, those of its kind with more rows are left out
WAYS = [*product(("h2d", "d2h"), ("pinned", "pageable")), ("d2d", "none")]
WIDTHS = [1, 2, 3, 4, 7, 8, 16, 24, 32, 64, 100, 128, 256, 512, 1001, 1024, 4096, 16384]
CUBES = [32, 64, 96, 128, 200, 256, 384, 512, 640, 1024]
SQUARES = [512, 1000, 1024, 2048, 3000, 4096, 8192, 16384]
LINES = [64, 256, 1000, 1024, 4096, 8191, 16384, 65536, 2**20, 2**24]
Table = list[tuple[Any, ...]]
Case = TypeVar("Case")


def copy_cases(buffer_bytes: int) -> list[Timing]:
    """Copies with no seconds yet: each method and kind of memory in turn, the fewest rows first."""
    rectangles = []
    for total, width in product((64 * KiB, MiB, 16 * MiB), WIDTHS):
        # No padding, a padded multiple of 4, an odd pitch, and a padded multiple of 256.
        padded, rows = (width + 7) // 4 * 4, total // width
        pitches = width, padded, padded + 1, (width // 256 + 1) * 256
        rectangles += [(width, rows, pitch) for pitch in pitches if rows <= 2**22]
    shapes = {
        "flat": [(2**power, 1, 2**power) for power in range(6, 29)],
        "memcpy2d": rectangles,
        "kernel": rectangles,
        "row_loop": [(width, 4**power, width + 1) for width in (1, 64, 4096) for power in range(8)],
    }
    return [
        Timing(method, direction, memory, width, rows, pitch, pitch, nan)
        for (direction, memory), method in product(WAYS, shapes)
        for width, rows, pitch in sorted(shapes[method], key=lambda shape: shape[1])
        if rows * pitch <= buffer_bytes
        and (method, memory) != ("kernel", "pageable")  # a kernel cannot reach pageable memory
    ]


def fft_cases(budget: int) -> list[tuple[tuple[int, ...], int, str]]:
    """The shape, the batch and the dtype of each FFT that fits in `budget` bytes."""
    points = min(2**26, budget // 128)  # in each batch of 1-D transforms
    shapes: list[tuple[tuple[int, ...], int]] = [((n, n, n), 1) for n in CUBES]
    shapes += [((n, n), 1) for n in SQUARES]
    shapes += [((n,), points // n) for n in LINES if n <= points]
    return [
        (shape, batch, dtype)
        for dtype in ("complex64", "complex128")
        for shape, batch in shapes
        # The input, the output, and a work area that has been seen to reach four times either.
        if 6 * prod(shape) * batch * np.dtype(dtype).itemsize <= budget
    ]


def progress(label: str, cases: Sequence[Case]) -> Iterator[Case]:
    """Yield the cases, while a line of 40 dots grows."""
    start = perf_counter()
    print(f"{label:12}{len(cases):5} ", end="", flush=True)
    for done, case in enumerate(cases):
        yield case
        print("." * (40 * (done + 1) // len(cases) - 40 * done // len(cases)), end="", flush=True)
    print(f" {perf_counter() - start:.0f} s", flush=True)


def time_everything(gpu: Any, budget: int) -> dict[str, Table]:
    """Each file's rows, from a timers.Gpu. No case takes more than `budget` bytes of its memory."""
    half, tables = budget // 2, dict[str, Table]()
    # Allocations go first: once other buffers exist, the driver fits small ones in beside them.
    tables["allocations.csv"] = [
        (allocator, size, gpu.allocation(allocator, size))
        for size in progress("allocations", [2**n for n in range(8, 34) if 2**n <= half])
        for allocator in (("driver", "pool") if gpu.has_pool else ("driver",))
    ]
    size = min(half // MiB * MiB, GiB)  # large, so that the pass waits for memory and not the cache
    tables["kernels.csv"] = [("empty", 0, gpu.launch()), ("pass", size, gpu.memory_pass(size))]
    tables["ffts.csv"] = [
        (format_shape(shape), batch, dtype, *gpu.fft(shape, batch, dtype))
        for shape, batch, dtype in progress("FFTs", fft_cases(budget))
    ]
    size = min(half, 256 * MiB)  # of each of four buffers: two on the GPU and two on the host
    tables["copies.csv"] = measure_copies(gpu.copy_timer(size), copy_cases(size))
    tables["calls.csv"] = list(gpu.calls().items())
    return tables


def measure_copies(time_copy: Callable[[Timing], float], cases: Sequence[Timing]) -> Table:
    rows: Table = []
    most_rows: dict[tuple[str, str, str], int] = {}
    for case in progress("copies", cases):
        kind = case.method, case.direction, case.host_memory
        if case.height_rows <= most_rows.get(kind, case.height_rows):
            seconds = time_copy(case)
            rows.append((*astuple(case)[:-1], seconds))
            if seconds > SLOW_SECONDS:
                most_rows[kind] = case.height_rows
    if len(rows) < len(cases):
        print(f"Left out {len(cases) - len(rows)} copies that would have been too slow.")
    return rows


def check_new(folder: Path) -> None:
    try:
        folder.mkdir()  # the only test of a name and its permissions that works everywhere
    except OSError as error:
        advice = "Choose a new name, in a folder that you can write in."
        raise type(error)(f"Cannot make {folder}: {error.strerror}. {advice}") from None
    folder.rmdir()


def save(folder: Path, card: dict[str, Any], tables: dict[str, Table]) -> None:
    """Write a temporary folder and then rename it, so that a failure leaves nothing behind."""
    with TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
        draft = Path(scratch, "run")
        draft.mkdir()
        text = json.dumps({"format": FORMAT, **card}, indent=2) + "\n"
        (draft / "card.json").write_text(text, encoding="utf-8")
        for name, rows in tables.items():
            with (draft / name).open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file, lineterminator="\n")
                writer.writerow([*COLUMNS[name], "format"])
                writer.writerows([*cells, f"{seconds:.4e}", FORMAT] for *cells, seconds in rows)
        with_calls(fit_profile(draft).profile, draft).save(draft / "profile.toml")
        check_new(folder)
        draft.rename(folder)


def open_gpu() -> Any:
    require("gpu")
    from .timers import Gpu

    return Gpu()


def measure(folder: AnyPath, memory_mib: int | None = None) -> None:
    """Time this computer's GPU for up to about two minutes, and fit a profile for pg.Machine.

    `folder` must be new, and is written whole or not at all. At most `memory_mib` MiB of the GPU's
    memory are used, and never more than three quarters of what is free.

    >>> measure("my-gpu", memory_mib=256)  # doctest: +SKIP
    """
    folder = as_path(folder).expanduser()
    if memory_mib is not None:
        whole_number("memory_mib", memory_mib, LEAST_BUDGET // MiB)
    check_new(folder)  # now, and not only after two minutes of work
    gpu = open_gpu()
    budget = gpu.free_bytes * 3 // 4
    if memory_mib is not None:
        budget = min(budget, memory_mib * MiB)
    if budget < LEAST_BUDGET:
        needed, got = map(pg.format_bytes, (LEAST_BUDGET, budget))
        raise ValueError(f"Measuring needs {needed} of the GPU's memory, and may use only {got}.")
    print(f"Measuring {gpu.card['name']}, in at most {pg.format_bytes(budget)} of its memory.")
    host = {"system": f"{platform.system()} {platform.machine()}", "date": str(date.today())}
    save(folder, {**gpu.card, **host, "budget_bytes": budget}, time_everything(gpu, budget))
    path = folder / "profile.toml"
    constants = pg.load_profile(path).constants.values()
    inherited = sum(constant.source.startswith(INHERITED) for constant in constants)
    print(f"Wrote {folder}: {len(constants) - inherited} values measured, {inherited} inherited.")
    print(f"Use it with pg.Machine({path.as_posix()!r}).")
