"""From the folder that `papergpu measure` writes to a profile, and how far that profile misses."""

import json
from collections import defaultdict
from dataclasses import replace
from statistics import median
from typing import Any, get_type_hints

import papergpu as pg
from papergpu.simulator.arguments import as_path, one_of
from papergpu.simulator.files import AnyPath, read_text
from papergpu.simulator.hardware.profile import PARENTS, Profile

from .copy_fit import CopyFit
from .measurements import FORMAT, Row, Timing, read_csv

INHERITED = "inherited from "
CALLS = {  # each row of calls.csv, and the constant that it sets
    "launch": "launch_seconds",
    "copy": "copy_call_seconds",
    "execute": "plan_call_seconds",
    "record and wait_event": "event_call_seconds",
    "wait": "wait_call_seconds",
}
COLUMNS: dict[str, dict[str, type]] = {
    "copies.csv": get_type_hints(Timing),
    "calls.csv": {"call": str, "seconds": float},
    "kernels.csv": {"kernel": str, "bytes": int, "seconds": float},
    "ffts.csv": {"shape": str, "batch": int, "dtype": str, "work_bytes": int, "seconds": float},
    "allocations.csv": {"allocator": str, "bytes": int, "alloc_plus_free_seconds": float},
}


def read_card(folder: AnyPath) -> Row:
    """What a run's card.json says of its GPU, such as its "name" and "memory_bytes"."""
    path = as_path(folder) / "card.json"
    if not path.is_file():
        raise FileNotFoundError(f"{folder} has no card.json: `papergpu measure` did not make it.")
    try:
        card = dict(json.loads(read_text(path)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if card.get("format", FORMAT) != FORMAT:
        raise ValueError(f"{path} has format {card['format']!r}, but this version reads {FORMAT}.")
    if not {"name", "memory_bytes"} <= set(card) or card.get("vendor") not in list(PARENTS):
        raise ValueError(f"{path} needs a name, memory_bytes, and a vendor of nvidia or amd.")
    return card


def read_table(path: AnyPath) -> list[Row]:
    """The rows of one of a run's tables, whose name says which columns it has."""
    return read_csv(path, COLUMNS[one_of("The file", as_path(path).name, COLUMNS)])


def fit_profile(folder: AnyPath) -> CopyFit:
    """Fit the constants that one GPU can show, and inherit the rest. FFT timings are not used.

    The profile is for a program whose calls are as cheap as C++'s. See `with_calls` for Python's.
    """
    folder, card = as_path(folder), read_card(folder)
    base = PARENTS[card["vendor"]]
    profile = replace(pg.load_profile(base), name=card["name"])
    for key, old in profile.constants.items():
        source = f"{INHERITED}the {base} profile, where it is {old.origin}: {old.source}"
        profile = profile.with_values("illustrative", source, name=None, **{key: old.value})
    source = "as the driver reports it"
    profile = profile.with_values("measured", source, memory_bytes=card["memory_bytes"])
    profile = _with_kernels(profile, read_table(folder / "kernels.csv"))
    profile = _with_allocations(profile, read_table(folder / "allocations.csv"))
    fit = pg.fit_copies(pg.read_timings(folder / "copies.csv"), profile)
    # Most of the copies timed within the GPU are too short to show its full rate.
    source, rate = "half of memory_bandwidth", profile["memory_bandwidth"] / 2
    return replace(fit, profile=fit.profile.with_values("measured", source, d2d_bandwidth=rate))


def with_calls(profile: Profile, folder: AnyPath) -> Profile:
    """`profile` with the cost of each call through RealMachine, if the run has a calls.csv."""
    path = as_path(folder) / "calls.csv"
    if not path.exists():
        return profile
    seconds = {row["call"]: row["seconds"] for row in read_table(path)}
    if set(seconds) != set(CALLS):
        raise ValueError(f"calls.csv needs a row for each of: {', '.join(CALLS)}.")
    seconds["record and wait_event"] /= 2
    values = {key: seconds[call] for call, key in CALLS.items()}
    # A copy's latency includes its call, so it grows by as much as the call does.
    for way in ("h2d", "d2h", "d2d"):
        before = profile["library_step_seconds" if way == "d2d" else "copy_call_seconds"]
        values[f"{way}_latency"] = profile[f"{way}_latency"] + max(seconds["copy"] - before, 0)
    for key, value in values.items():
        profile = _measured(profile, key, value, "with Python's calls through RealMachine")
    return profile


def _measured(profile: Profile, key: str, value: float, source: str) -> Profile:
    return profile.with_values("measured", source, name=None, **{key: float(f"{value:.3g}")})


def _with_kernels(profile: Profile, rows: list[Row]) -> Profile:
    kernels = {row["kernel"]: row for row in rows}
    if set(kernels) != {"empty", "pass"}:
        raise ValueError("kernels.csv needs a row for 'empty' and a row for 'pass'.")
    launch, size = kernels["empty"]["seconds"], kernels["pass"]["bytes"]
    profile = _measured(profile, "launch_seconds", launch, "an empty kernel, each of 1000 queued")
    source = f"a kernel that reads {pg.format_bytes(size)} and writes as much"
    return _measured(profile, "memory_bandwidth", 2 * size / kernels["pass"]["seconds"], source)


def _with_allocations(profile: Profile, rows: list[Row]) -> Profile:
    """Half of each time goes to the allocation, and half to its free."""
    driver, pool = (
        {r["bytes"]: r["alloc_plus_free_seconds"] / 2 for r in rows if r["allocator"] == name}
        for name in ("driver", "pool")
    )
    if small := [seconds for size, seconds in driver.items() if size <= pg.MiB]:
        fixed = median(small)
        profile = _measured(profile, "malloc_seconds", fixed, "the median of sizes up to 1 MiB")
        if slopes := [(t - fixed) / size for size, t in driver.items() if size >= 16 * pg.MiB]:
            source = "the median of sizes from 16 MiB"
            profile = _measured(profile, "malloc_byte_seconds", max(median(slopes), 0), source)
    if pool:
        source = "the median of the driver's own pool"
        profile = _measured(profile, "pool_seconds", median(pool.values()), source)
    return profile


def predict_fft(profile: Profile, row: Row) -> float:
    """The simulated seconds for a row of ffts.csv."""
    shape = (row["batch"], *map(int, row["shape"].split("x")))
    whole = pg.split(shape, grid=(1,) * len(shape))
    precision = {"complex64": "single", "complex128": "double"}[row["dtype"]]
    machine = pg.Machine(profile, devices=1)
    plan = pg.plan_fft(machine, whole, whole, axes=range(1, len(shape)), precision=precision)
    return plan.estimate().seconds


def read_seconds(path: AnyPath) -> dict[tuple[Any, ...], float]:
    """A timing file as a mapping from each case to its time."""
    rows = ([row[key] for key in row if key != "work_bytes"] for row in read_table(path))
    return {tuple(case): seconds for *case, seconds in rows}


def compare(folder: AnyPath, earlier: AnyPath) -> dict[str, float]:
    """For each kind of case that both runs timed, the median ratio of their times."""
    ratios = defaultdict(list)
    for name, label in (
        ("ffts.csv", "FFTs"),
        ("copies.csv", "copies: {}"),  # the first column: the method
        ("allocations.csv", "allocations: {}"),
    ):
        before = read_seconds(as_path(earlier) / name)
        for case, seconds in read_seconds(as_path(folder) / name).items():
            if case in before:
                ratios[label.format(case[0])].append(seconds / before[case])
    return {label: median(values) for label, values in ratios.items()}
