"""Compare the cost model with the shipped timings, and remake docs/model.md's tables and plots."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import wiring
from constants import allocation_seconds, callback_seconds, fft_plan, fft_seconds
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from replays import host_cost_seconds, pipeline_seconds

import papergpu as pg
from papergpu.calibrate.copy_fit import miss

DOCS = Path(__file__).parents[1] / "docs"
RUN = DOCS.parents[1] / "notebooks" / "extras" / "h200-run"
PROFILES = ("mi300x", "mi250x", "h100", "a100")
MAIN_CONSTANTS = (
    "memory_bandwidth", "kernel_latency", "launch_seconds", "copy_call_seconds", "wait_latency",
    "h2d_bandwidth", "h2d_pageable_bandwidth", "d2h_pageable_bandwidth", "link_bandwidth",
    "link_latency", "network_bandwidth", "network_latency",
)  # fmt: skip
SELENE_SIZES = (2048, 1024)
TIMES = FuncFormatter(lambda value, _: pg.format_time(value))
INKS = ("#222222", "#C23B00", "#4B3FA8", "#0072B2", "#007A5A")


@dataclass
class Comparison:
    name: str
    panel: str
    tested: bool  # False if the model was fitted to these timings
    pairs: list[tuple[float, float]]  # simulated, real

    @property
    def misses(self) -> Any:
        return miss(*np.transpose(self.pairs))


def ffts() -> list[Comparison]:
    def pairs(table: str, **where: int) -> list[tuple[float, float]]:
        return [(fft_seconds(row), row["seconds"]) for row in pg.measurements(table, **where)]

    panel = "One H100: FFTs of fresh shapes"
    complex_, real = (pairs("h100/fft-test.csv", real=real) for real in (0, 1))
    return [
        Comparison("FFTs on one H100, half of them awkward", "", True, complex_ + real),
        Comparison("– complex", panel, True, complex_),
        Comparison("– real, forward and inverse", panel, True, real),
        Comparison("H100 FFTs, `fft-lengths.csv`", "", False, pairs("h100/fft-lengths.csv")),
        # fft_pass_length was read off shapes that are also in this table.
        Comparison("H100 FFTs, `ffts.csv`", "", False, pairs("h100/ffts.csv")),
    ]


@cache
def a100_seconds(
    n: int, p: int, q: int, precision: str = "single", schedule: str = "phased"
) -> float:
    """An in-place n³ FFT on a p x q grid, with its spectrum left transposed."""
    layouts = pg.split((n, n, n), (p, q, 1)), pg.split((n, n, n), (1, p, q))
    options: Any = {"precision": precision, "in_place": True, "strategy": "exchange"}
    return (
        pg.plan_fft(pg.Machine("a100", p * q), *layouts, **options, schedule=schedule)
        .estimate()
        .seconds
    )


def cudecomp() -> list[Comparison]:
    every, fastest = [], []
    for precision in ("single", "double"):
        for p in (1, 2, 4, 8):
            rows = pg.measurements("published-fft-times.csv", precision=precision, grid_rows=p)
            pairs = [(a100_seconds(2048, p, 8 // p, precision), row["seconds"]) for row in rows]
            every += pairs
            fastest.append(min(pairs))
    panel = "Eight A100s: cuDecomp, 2048³"
    return [
        Comparison("cuDecomp on eight A100s, published", panel, True, every),
        Comparison("– the fastest of each grid", panel, True, fastest),
    ]


def table_of_pipelining() -> str:
    """The time with pipelining over the time without, for cuDecomp and for our plans."""
    rows = pg.measurements("published-fft-times.csv")
    times = {(r["precision"], r["grid_rows"], r["library"]): r["seconds"] for r in rows}
    published, simulated = [], []
    for (precision, p, library), seconds in times.items():
        if " pipelined" in library:
            published.append(seconds / times[precision, p, library.replace(" pipelined", "")])
            plan = (2048, p, 8 // p, precision)
            simulated.append(a100_seconds(*plan, "pipelined") / a100_seconds(*plan))
    lines = ["| Pipelined over phased | Pairs | Least | Median | Most |", "|---|---|---|---|---|"]
    for name, ratios in (("cuDecomp, published", published), ("Simulated", simulated)):
        figures = " | ".join(f"{q:.2f}" for q in np.quantile(ratios, [0, 0.5, 1]))
        lines.append(f"| {name} | {len(ratios)} | {figures} |")
    return "\n".join(lines)


def overlap() -> list[Comparison]:
    panel, parts = "One H100: copies and FFTs in streams", []
    for memory in ("pinned", "pageable"):
        rows = pg.measurements("h100/overlap.csv", host_memory=memory)
        pairs = [(pipeline_seconds(row), row["seconds"]) for row in rows]
        parts.append(Comparison(f"– {memory} memory", panel, True, pairs))
    every = [pair for part in parts for pair in part.pairs]
    return [Comparison("Copies and FFTs in streams on one H100", "", True, every), *parts]


def host_cost_pairs(table: str, *words: str) -> list[tuple[float, float]]:
    """The rows of launches and flat copies, or only those with one of these words in their name."""
    return [
        (host_cost_seconds(row), row["ended_seconds"])
        for row in pg.measurements(f"{table}.csv")
        if row["what"].startswith(("launch", "pinned", "pageable", "copy"))
        and ("into new" in row["what"]) == ("into new" in words)
        and any(word in row["what"] for word in words or [""])
    ]


def host_costs() -> list[Comparison]:
    test, panel = "h200/host-costs-test", "One H200: launches and flat copies from C++"
    pageable = host_cost_pairs(test, "pageable")
    others = [pair for pair in host_cost_pairs(test) if pair not in pageable]
    tested = {
        "Launches and flat copies from C++, on one H200": others + pageable,
        "– launches, and copies that are not pageable": others,
        "– pageable copies": pageable,
        "The same on an H200 in a busy server": host_cost_pairs("h200/host-costs-busy"),
        "The same on an H100 in a slow server": host_cost_pairs("h100/host-costs-test"),
        "Downloads into memory that was never touched": host_cost_pairs(test, "into new"),
    }
    found = [Comparison(n, panel * n.startswith("–"), True, pairs) for n, pairs in tested.items()]
    return found + [
        Comparison(f"Launches and flat copies, `{table}.csv`", "", False, host_cost_pairs(table))
        for table in ("h200/host-costs", "h200/host-costs-fit")
    ]


def program_times(table: str | Path = "programs.csv") -> dict[str, tuple[float, float]]:
    """For each program, the seconds that were predicted before it ran, and those that it took."""
    rows = csv.DictReader((RUN / table).read_text(encoding="utf-8").splitlines())
    return {r["program"]: (float(r["predicted_seconds"]), float(r["seconds"])) for r in rows}


def programs() -> list[Comparison]:
    tables = {
        "New Python programs on one H200, by its measured profile": "programs.csv",
        "– a repeat": "programs-repeat.csv",
        "– another H200": "programs-another-server-*.csv",
        "– the same on an H100": "programs-on-h100.csv",
        "– an earlier set": "programs-earlier-set.csv",
    }
    found = []
    for name, files in tables.items():
        pairs = [pair for path in sorted(RUN.glob(files)) for pair in program_times(path).values()]
        found.append(Comparison(name, "One H200 or H100: Python programs", True, pairs))
    return found


def selene_pairs(n: int) -> dict[int, tuple[float, float]]:
    """For each number of GPUs, the simulated and the published seconds."""
    rows = pg.measurements("published-selene-times.csv", nx=n, library="cuFFTMp; read from plot")
    return {row["gpus"]: (a100_seconds(n, row["gpus"], 1), row["seconds"]) for row in rows}


def selene() -> list[Comparison]:
    def pairs(least: int, most: int) -> list[tuple[float, float]]:
        found = (item for n in SELENE_SIZES for item in selene_pairs(n).items())
        return [pair for gpus, pair in found if least <= gpus <= most]

    return [
        Comparison("cuFFTMp on 8 to 256 A100s, published", "", True, pairs(8, 256)),
        Comparison("– 16 to 128", "", True, pairs(16, 128)),
        Comparison("– 256", "", True, pairs(256, 256)),
    ]


def copies() -> list[Comparison]:
    fit = pg.fit_copies(pg.read_timings(pg.data_path("h100/copies.csv")))
    groups = [
        ("– memcpy2d, pinned", "memcpy2d", ["pinned"], True),
        ("– memcpy2d, on the GPU", "memcpy2d", ["none"], True),
        ("– memcpy2d, pageable", "memcpy2d", ["pageable"], True),
        ("– copy kernel (shader)", "kernel", ["pinned", "none"], True),
        ("– one copy a row, not pageable", "row_loop", ["pinned", "none"], True),
        ("H100 memcpy2d, not pageable", "memcpy2d", ["pinned", "none"], False),
        ("H100 memcpy2d, pageable", "memcpy2d", ["pageable"], False),
    ]
    every = [(fit.predict(t), t.seconds) for t in fit.tested]
    found = [Comparison("Copies of every kind on one H100", "", True, every)]
    for name, method, memories, tested in groups:
        rows = [
            t
            for t in (fit.tested if tested else fit.fitted)
            if t.method == method and t.host_memory in memories
        ]
        panel = "One H100: memcpy2d, unseen widths" if tested and method == "memcpy2d" else ""
        found.append(Comparison(name, panel, tested, [(fit.predict(t), t.seconds) for t in rows]))
    for card, name in (
        ("h200", "Pageable memcpy2d at new widths, on one H200"),
        ("h100", "– the same on an H100 in a slow server"),
    ):
        fresh = pg.read_timings(pg.data_path(f"{card}/pageable-test.csv"))
        found.append(Comparison(name, "", True, [(fit.predict(t), t.seconds) for t in fresh]))
    return found


def amd_copies() -> list[Comparison]:
    machine, found = pg.Machine("mi300x", 1), []
    for gpu, name in (
        ("gfx942", "gfx942 copies (calibration)"),
        ("mi50", "MI50 copies, by the mi300x profile"),
    ):
        pairs = []
        for row in pg.measurements("published-copy-times.csv", gpu=gpu):
            cost = pg.copy_cost(
                machine,
                row["width_bytes"],
                row["height_rows"],
                direction=row["direction"],
                pinned=row["host_memory"] != "pageable",
                router=getattr(pg, row["runtime"]),
            )
            pairs.append((cost.seconds, row["seconds"]))
        found.append(Comparison(name, "", gpu == "mi50", pairs))
    return found


def callbacks() -> list[Comparison]:
    def pairs(table: str, **where: str) -> list[tuple[float, float]]:
        rows = pg.measurements(f"h100/callback-{table}.csv", **where)
        return [(callback_seconds(row), row["callback_seconds"]) for row in rows]

    panel = "One H100: callbacks at fresh lengths"
    parts = [
        Comparison(f"– {name} {side}", panel, True, pairs("test", callback=kind, side=side))
        for name, kind in (("pointer", "function_pointer"), ("JIT", "jit"))
        for side in ("load", "store")
    ]
    every = [pair for part in parts for pair in part.pairs]
    return [
        Comparison("cuFFT's callbacks on one H100", "", True, every),
        *parts,
        Comparison("cuFFT's callbacks, `callback-sides.csv`", "", False, pairs("sides")),
        Comparison("cuFFT's callbacks, `callback-placement.csv`", "", False, pairs("placement")),
    ]


def allocations() -> list[Comparison]:
    rows = pg.measurements("h100/allocations.csv", allocator="driver")
    pairs = [(allocation_seconds(row), row["alloc_plus_free_seconds"]) for row in rows]
    return [Comparison("H100 driver allocations", "", False, pairs)]


def comparisons() -> list[Comparison]:
    parts = (
        ffts,
        callbacks,
        copies,
        host_costs,
        overlap,
        programs,
        cudecomp,
        selene,
        amd_copies,
        allocations,
    )
    return [comparison for part in parts for comparison in part()]


def table_of_misses(found: list[Comparison], tested: bool) -> str:
    lines = [
        "| Timings | Count | Median miss | Nine in ten within | Worst |",
        "|---|---|---|---|---|",
    ]
    for comparison in found:
        if comparison.tested == tested:
            figures = " | ".join(f"{q:.2f}" for q in np.quantile(comparison.misses, [0.5, 0.9, 1]))
            lines.append(f"| {comparison.name} | {len(comparison.pairs)} | {figures} |")
    return "\n".join(lines)


def table_of_programs() -> str:
    lines = ["| Program | Simulated | Measured | Miss |", "|---|---|---|---|"]
    times = program_times()
    for name in sorted(times, key=lambda name: -miss(*times[name]))[:6]:
        figures = " | ".join(map(pg.format_time, times[name]))
        lines.append(f"| `{name}` | {figures} | {miss(*times[name]):.2f} |")
    return "\n".join(lines)


def table_of_constants() -> str:
    lines = [f"| Constant | {' | '.join(PROFILES)} |", "|---" * (len(PROFILES) + 1) + "|"]
    for key in MAIN_CONSTANTS:
        constants = (pg.load_profile(name).constants[key] for name in PROFILES)
        lines.append(f"| `{key}` | {' | '.join(f'{c.text}, {c.origin}' for c in constants)} |")
    return "\n".join(lines)


def table_of_selene() -> str:
    gpus = list(selene_pairs(SELENE_SIZES[0]))
    lines = [f"| GPUs | {' | '.join(map(str, gpus))} |", "|---" * (len(gpus) + 1) + "|"]
    for n in SELENE_SIZES:
        for at, origin in ((1, "published"), (0, "simulated")):
            cells = [pg.format_time(pair[at]) for pair in selene_pairs(n).values()]
            lines.append(f"| {n}³, {origin} | {' | '.join(cells)} |")
    return "\n".join(lines)


def work_memory() -> str:
    rows = pg.measurements("h100/fft-test.csv")
    ours, real = np.transpose([(fft_plan(row).work_bytes[0], row["work_bytes"]) for row in rows])
    right = (abs(ours - real) < 0.1 * real).sum()
    return (
        f"Of {(real > 0).sum()} tested FFTs that took work memory, the model is within 10% for "
        f"{right}, and gives {((real > 0) & (ours == 0)).sum()} none. Of {(real == 0).sum()} that "
        f"took none, it gives {((real == 0) & (ours > 0)).sum()} some."
    )


def page(found: list[Comparison]) -> str:
    """model.md, with the text between its markers brought up to date."""
    text = (DOCS / "model.md").read_text(encoding="utf-8")
    parts = {
        "tested": table_of_misses(found, tested=True),
        "fitted": table_of_misses(found, tested=False),
        "pipelining": table_of_pipelining(),
        "selene": table_of_selene(),
        "programs": table_of_programs(),
        "links": wiring.table(wiring.rows()),
        "work": work_memory(),
        "constants": table_of_constants(),
    }
    for name, part in parts.items():
        between = f"(?s)(?<=<!-- {name} -->).*?(?=<!-- end -->)"
        text = re.sub(between, f"\n{part}\n", text)
    return text


def plot_pairs(ax: Any, shown: list[Comparison]) -> None:
    for comparison, marker, ink in zip(shown, "os^vD", INKS, strict=False):
        simulated, real = np.transpose(comparison.pairs)
        label = comparison.name.removeprefix("– ").partition(" on one H200, by")[0]
        ax.loglog(real, simulated, marker, color=ink, mfc="none", ms=5, label=label)
    ends = np.array([f([c for each in shown for c in each.pairs]) for f in (np.min, np.max)])
    ax.plot(ends, ends, color="black", linewidth=0.8)
    ax.fill_between(
        ends, ends / 1.25, ends * 1.25, color="black", alpha=0.1, label="within 1.25 times"
    )
    ax.set(title=shown[0].panel, xlabel="real", ylabel="simulated")
    for axis in (ax.xaxis, ax.yaxis):
        if ends[1] < 100 * ends[0]:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(TIMES)


def plot_selene(ax: Any) -> None:
    for n, ink in zip(SELENE_SIZES, INKS, strict=False):
        gpus, (simulated, real) = list(selene_pairs(n)), zip(*selene_pairs(n).values(), strict=True)
        ax.loglog(gpus, real, "o-", color=ink, label=f"{n}³, published")
        ax.loglog(gpus, simulated, "s--", color=ink, mfc="none", label=f"{n}³, simulated")
    ax.set(title="Across nodes: cuFFTMp on Selene", xlabel="A100s, 8 in a node", ylabel="time")
    ax.set_xticks(gpus, map(str, gpus))
    ax.yaxis.set_major_formatter(TIMES)


def plot(found: list[Comparison]) -> Figure:
    figure = Figure(figsize=(10, 15), layout="constrained")
    figure.suptitle("Simulated against real, on timings that the model was not fitted to")
    panels = dict.fromkeys(comparison.panel for comparison in found if comparison.panel)
    *axes, last = (figure.add_subplot(4, 2, at + 1) for at in range(len(panels) + 1))
    for ax, panel in zip(axes, panels, strict=True):
        plot_pairs(ax, [comparison for comparison in found if comparison.panel == panel])
    plot_selene(last)
    for ax in figure.axes:
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.legend(fontsize=9)
    return figure


if __name__ == "__main__":
    everything = comparisons()
    (DOCS / "model.md").write_text(page(everything), encoding="utf-8", newline="\n")
    plot(everything).savefig(DOCS / "model.png", dpi=90)
    print("Remade model.md and model.png in support/docs.")
