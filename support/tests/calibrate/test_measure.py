"""`papergpu measure`, and the stored run that it made. Nothing here needs a GPU."""

import csv
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from setups import ROOT, files_in

import papergpu as pg
from papergpu import cli
from papergpu.calibrate import measure, runs
from papergpu.calibrate.copy_fit import miss
from papergpu.simulator.hardware.profile import Profile

EXTRAS = ROOT / "notebooks" / "extras"
RUN, OLD_RUN = EXTRAS / "h200-run", EXTRAS / "h100-run"  # version 0.2.0 wrote the second


# Your own GPU: the stored run


def measured_keys(profile):
    return {key for key, constant in profile.constants.items() if constant.origin == "measured"}


@pytest.fixture(scope="module")
def fit():
    return runs.fit_profile(RUN)


def test_one_kernel_predicts_ffts_that_the_fit_never_read(tmp_path):
    blind = shutil.copytree(RUN, tmp_path / "run", ignore=shutil.ignore_patterns("ffts.csv"))
    profile, rows = runs.fit_profile(str(blind)).profile, runs.read_table(f"{RUN}/ffts.csv")
    predicted = [runs.predict_fft(profile, row) for row in rows]
    misses = miss(predicted, [row["seconds"] for row in rows])
    assert round(np.median(misses), 1) == 1.4
    assert round(misses.max()) == 3
    assert rows[misses.argmax()]["shape"] == "3000x3000"


def test_a_folder_of_version_0_2_still_opens_and_tests_the_h100_profile():
    fit, stored = runs.fit_profile(OLD_RUN), pg.Machine(OLD_RUN / "profile.toml").profile
    assert runs.with_calls(fit.profile, OLD_RUN) is fit.profile
    assert stored["launch_seconds"] == fit.profile["launch_seconds"] == 6.83e-6
    assert stored.constants["wait_latency"].source.startswith("inherited from the h100")
    h100, rows = pg.load_profile("h100"), runs.read_table(OLD_RUN / "ffts.csv")
    for profile in (stored, fit.profile, h100):
        predicted = [runs.predict_fft(profile, row) for row in rows]
        assert np.median(miss(predicted, [row["seconds"] for row in rows])) <= 1.25
        pinned = replace(fit, profile=profile).misses(method="memcpy2d", host_memory="pinned")
        assert np.median(pinned) <= 1.25


def test_the_stored_profile_follows_from_the_stored_timings(fit):
    stored, fitted = pg.load_profile(RUN / "profile.toml"), runs.with_calls(fit.profile, RUN)
    assert measured_keys(stored) == measured_keys(fitted)
    assert stored["d2d_bandwidth"] == stored["memory_bandwidth"] / 2
    for key in stored:
        assert stored[key] == pytest.approx(fitted[key], rel=0.02, abs=0), key


def test_every_value_is_marked_as_measured_here_or_inherited(fit):
    h100, constants = pg.load_profile("h100"), fit.profile.constants
    inherited = {key for key in constants if constants[key].source.startswith("inherited from")}
    assert inherited == set(constants) - measured_keys(fit.profile)
    assert {"link_bandwidth", "fft_pass_length", "compile_seconds"} <= inherited
    assert all(fit.profile[key] == h100[key] for key in inherited)


def test_compare_pairs_the_same_cases(tmp_path):
    slower = shutil.copytree(RUN, tmp_path / "run")
    rows = runs.read_table(RUN / "ffts.csv")[::-2]
    with (slower / "ffts.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows({**row, "work_bytes": 1, "seconds": 3 * row["seconds"]} for row in rows)
    ratios = runs.compare(str(slower), str(RUN))
    assert ratios.pop("FFTs") == pytest.approx(3)
    assert set(ratios.values()) == {1}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("pool,256,1e-6,2", "format is '2'"),
        ("pool,256,-1,1", "alloc_plus_free_seconds is '-1'"),
        ("pool,256,nan,1", "alloc_plus_free_seconds is 'nan'"),
        ("pool,many,1e-6,1", "bytes is 'many'"),
        ("pool,,1e-6,1", "bytes is empty"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, row, message):
    path = tmp_path / "allocations.csv"
    path.write_text(f"allocator,bytes,alloc_plus_free_seconds,format\n{row}\n", encoding="utf-8")
    with pytest.raises(ValueError, match=f"allocations.csv, line 2: {message}"):
        runs.read_table(path)


@pytest.mark.parametrize(("column", "cells"), [(",format", ",1,0.5,,slow"), ("", ",slow")])
def test_notes_beside_a_table_are_ignored_but_a_split_number_is_not(tmp_path, column, cells):
    path, header = tmp_path / "allocations.csv", f"allocator,bytes,alloc_plus_free_seconds{column}"
    path.write_text(f"{header}\npool,256,1e-6{cells}\n", encoding="utf-8")
    assert [list(row.values()) for row in runs.read_table(path)] == [["pool", 256, 1e-6]]
    path.write_text(f"{header}\npool,1,256,1e-6{cells}\n", encoding="utf-8")
    with pytest.raises(ValueError, match="line 2"):
        runs.read_table(path)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (None, "has no card.json"),
        ('{"name": "x"', "is damaged"),
        ("3", "is damaged"),
        ('{"format": 2}', "has format 2"),
        ('{"name": "x", "memory_bytes": 1, "vendor": "intel"}', "vendor of nvidia or amd"),
    ],
)
def test_a_folder_that_is_no_run_is_refused(tmp_path, card, message):
    if card:
        (tmp_path / "card.json").write_text(card, encoding="utf-8")
    with pytest.raises((FileNotFoundError, ValueError), match=message):
        runs.fit_profile(tmp_path)


# Your own GPU: the command


def measure_command(arguments):
    return cli.main(["measure", *arguments])


class PretendGpu:
    """Answers as timers.Gpu does, with times from known constants."""

    has_pool, free_bytes = True, 2 * pg.GiB
    card = {"name": "Pretend GPU", "vendor": "nvidia", "memory_bytes": 3 * pg.GiB}

    def allocation(self, allocator, size):
        return 2e-6 if allocator == "pool" else 2 * (5e-5 + size * 1e-12)

    def launch(self):
        return 7e-6

    def calls(self):
        return dict(zip(runs.CALLS, (3e-5, 2e-5, 1.5e-5, 6e-6, 1e-6), strict=True))

    def memory_pass(self, size):
        return 2 * size / 2e11

    def fft(self, shape, batch, dtype):
        return 0, 1e-3

    def copy_timer(self, size):
        self.buffer_bytes = size
        return lambda case: 1e-5 + case.width_bytes * case.height_rows / 6e9


@pytest.fixture
def gpu(monkeypatch):
    pretend = PretendGpu()
    monkeypatch.setattr(measure, "open_gpu", lambda: pretend)
    return pretend


def test_a_run_writes_tables_and_a_profile_that_recovers_the_gpu(gpu, tmp_path, capsys):
    folder = tmp_path / "my gpü"
    assert measure_command([str(folder)]) == 0
    assert list(tmp_path.iterdir()) == [folder]
    assert set(files_in(folder)) == {*runs.COLUMNS, "card.json", "profile.toml"}
    profile = pg.Machine(folder / "profile.toml").profile
    assert profile.name == "Pretend GPU"
    for key, value in {
        "memory_bytes": 3 * pg.GiB,
        "launch_seconds": 3e-5,
        "copy_call_seconds": 2e-5,
        "plan_call_seconds": 1.5e-5,
        "event_call_seconds": 3e-6,
        "memory_bandwidth": 2e11,
        "h2d_latency": 1e-5 + 2e-5 - pg.load_profile("h100")["copy_call_seconds"],
        "d2h_bandwidth": 6e9,
        "malloc_seconds": 5e-5,
        "malloc_byte_seconds": 1e-12,
        "pool_seconds": 1e-6,
    }.items():
        assert profile[key] == pytest.approx(value, rel=0.02, abs=0), key
    for name in ("copies.csv", "ffts.csv", "allocations.csv"):
        with (folder / name).open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        assert set(rows[0]) == {*pg.measurements(f"h100/{name}")[0], "format"}
        assert {row["format"] for row in rows} == {"1"}
    assert capsys.readouterr().out.count("." * 40) == 3


def test_a_small_gpu_with_no_pool_still_gets_a_profile(gpu, tmp_path):
    gpu.has_pool = False
    assert measure_command([str(tmp_path / "run"), "--memory-mib", "64"]) == 0
    profile = pg.load_profile(tmp_path / "run" / "profile.toml")
    assert "pool_seconds" not in measured_keys(profile)
    assert {"malloc_byte_seconds", "d2d_row_seconds"} <= measured_keys(profile)


@pytest.mark.parametrize("budget", [measure.LEAST_BUDGET, 777 * pg.MiB + 1, 60 * pg.GiB])
def test_every_case_fits_its_budget(gpu, budget):
    tables = measure.time_everything(gpu, budget)
    assert max(rows * pitch for *_, rows, _, pitch, _ in tables["copies.csv"]) <= gpu.buffer_bytes
    [_, (_, pass_bytes, _)] = tables["kernels.csv"]
    assert 2 * max(gpu.buffer_bytes, pass_bytes) <= budget
    assert pass_bytes % 16 == 0
    assert max(size for _, size, _ in tables["allocations.csv"]) <= budget
    ffts = measure.fft_cases(budget)
    assert {len(shape) for shape, _, _ in ffts} == {1, 2, 3}
    for shape, batch, dtype in ffts:
        assert 0 < 6 * np.prod(shape) * batch * np.dtype(dtype).itemsize <= budget


def test_a_runtime_with_a_cliff_is_not_timed_for_hours(capsys):
    def before_the_fix(case):
        odd = case.method == "memcpy2d" and case.direction != "d2d" and case.src_pitch_bytes % 4
        return 8e-6 * case.height_rows if odd else 1e-4

    every = measure.copy_cases(256 * pg.MiB)
    rows = measure.measure_copies(before_the_fix, every)
    assert sum(row[-1] for row in rows) < 60 < sum(map(before_the_fix, every))
    assert sum(row[0] == "kernel" for row in rows) == sum(c.method == "kernel" for c in every)
    assert f"Left out {len(every) - len(rows)} copies" in capsys.readouterr().out


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError("full"), 2)])
@pytest.mark.parametrize("during", [(PretendGpu, "copy_timer"), (Profile, "save")])
def test_a_run_that_stops_leaves_nothing(gpu, tmp_path, monkeypatch, during, error, status):
    def stop(*arguments):
        raise error

    monkeypatch.setattr(*during, stop)
    assert measure_command([str(tmp_path / "run")]) == status
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_appears_during_the_run_is_left_alone(gpu, tmp_path):
    folder = tmp_path / "run"
    gpu.launch = lambda: folder.mkdir() or 7e-6
    assert measure_command([str(folder)]) == 2
    assert list(tmp_path.rglob("*")) == [folder]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine.txt"], "Choose a new name"),
        (["."], "Choose a new name"),
        (["no/such"], "a folder that you can write in"),
        (["run", "--memory-mib", "-1"], "must be 64 or more"),
    ],
)
def test_bad_arguments_are_refused_before_measuring(
    gpu, tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_bytes(b"mine")
    assert measure_command(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), files_in(tmp_path)) == ("", 1, {"mine.txt": b"mine"})
    assert message in err


@pytest.mark.parametrize(
    "cupy",
    [
        r"raise ImportError('\n=====\nFailed to import CuPy.\n\nlibcuda is missing')",
        "class cuda:\n  class runtime:\n    def getDeviceCount(): raise RuntimeError('NoDevice')",
        "class cuda:\n  class runtime:\n    def getDeviceCount(): return 0",
    ],
)
def test_with_no_gpu_the_command_says_so_in_one_line(tmp_path, monkeypatch, capsys, request, cupy):
    (tmp_path / "cupy.py").write_text(cupy, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    request.addfinalizer(lambda: sys.modules.pop("cupy", None))
    assert measure_command([str(folder := tmp_path / "run")]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "no GPU" in line and "traceback" not in line
    assert not folder.exists()
