"""Each format, and each way in which a file can be wrong."""

import gzip
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import papergpu as pg
from papergpu.cli import main
from papergpu.traces import reading

DATA = Path(__file__).parents[1] / "data/traces"
NSYS = (DATA / "run_cuda_gpu_trace.csv").read_text(encoding="utf-8")
OWN = (DATA / "saved-by-0.2.0.json").read_text(encoding="utf-8")
RECORDED = sorted(pg.data_path("traces/times.csv").parent.glob("*.json.gz"))
VALUE = re.compile(r'"[^"]*"|[\d.]+')
EPOCH = 1_700_000_000_000_000  # µs. Scaled to seconds first, it would lose a quarter of a µs


def entry(cat, name, ts, dur, **args):
    return dict(ph="X", cat=cat, name=name, pid=9, tid=9, ts=EPOCH + ts, dur=dur, args=args)


ROCM = json.dumps({
    "deviceProperties": [{"name": "AMD Instinct MI300X"}],
    "traceEvents": [
        {"ph": "M", "name": "process_name", "pid": 9, "args": {"name": "python"}},
        entry("cpu_op", "aten::to", -9, 900),
        entry("cuda_runtime", "hipGetDevice", -7, 1, correlation=1),
        entry("cuda_runtime", "hipMemcpyWithStream", -5, 810, correlation=2, size="8000000"),
        entry("gpu_memcpy", "Memcpy HtoD (Host -> Device)", 0, 800, device=2, correlation=2),
        entry("cuda_runtime", "hipMalloc", 810, 40, correlation=3),
        entry("kernel", "ncclDevKernel_Generic(ncclDevComm*)", 901, 99, device=2, stream=4),
    ],
})  # fmt: skip
ROCPROF = {
    "7_kernel_trace.csv": '"Kind","Agent_Id","Queue_Id","Kernel_Name","Correlation_Id",'
    '"Start_Timestamp","End_Timestamp"\n'
    '"KERNEL_DISPATCH","Agent 4",1,"scale(float*, int)",3,9000000000002001,9000000000003001\n'
    '"KERNEL_DISPATCH","Agent 5",2,"rccl_main_kernel",4,9000000000003001,9000000000005001\n',
    "7_memory_copy_trace.csv": '"Kind","Direction","Source_Agent_Id","Destination_Agent_Id",'
    '"Correlation_Id","Start_Timestamp","End_Timestamp"\n'
    '"MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE",0,4,2,9000000000000001,9000000000001001\n'
    '"MEMORY_COPY","MEMORY_COPY_DEVICE_TO_DEVICE",4,5,5,9000000000005001,9000000000006001\n'
    '"MEMORY_COPY","MEMORY_COPY_DEVICE_TO_HOST",5,0,6,9000000000006001,9000000000007001\n',
    "7_hip_api_trace.csv": '"Function","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
    '"hipLaunchKernel",3,9000000000001501,9000000000001801\n',
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="trace.json"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return pg.read_trace(tmp_path / name)

    return read


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.name)
def test_no_work_of_a_recorded_trace_is_lost(path):
    entries = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    wanted = sorted((e["ts"], e["name"], e["dur"]) for e in entries if "cuda" not in e["cat"])
    work = [event for event in pg.read_trace(path).events if event.device is not None]
    assert [event.name for event in work] == [name for _, name, _ in wanted]
    times = [(ts - wanted[0][0], dur) for ts, _, dur in wanted]
    np.testing.assert_allclose([(e.start * 1e6, e.seconds * 1e6) for e in work], times, atol=1e-6)


def test_pytorch_on_rocm_has_sizes_but_no_word_on_pinning(read):
    timeline = read(ROCM)
    upload, malloc, collective = timeline.events
    assert (upload.work, upload.device, upload.nbytes, upload.copy) == ("upload", 2, 8e6, None)
    assert (malloc.work, collective.work) == ("allocate", "communication")
    assert collective.start == pytest.approx(901e-6, abs=1e-12)
    assert [(call.work, round(call.start * 1e6)) for call in timeline.calls] == [("wait", -5)]
    assert (timeline.measured, timeline.pinned_rate) == ("AMD Instinct MI300X", 55e9)
    findings = pg.diagnose(timeline)
    assert "pageable" not in [finding.kind for finding in findings]
    assert "does not say whether the host's memory was pinned, for 1 copy" in str(findings)


def test_a_copy_in_an_older_spelling_keeps_its_direction(read):
    timeline = read(ROCM.replace("Memcpy HtoD (Host -> Device)", "CopyHostToDevice"))
    assert (timeline.events[0].work, timeline.events[0].copy) == ("upload", None)


@pytest.mark.parametrize(
    "text",
    [ROCM, OWN, NSYS, *list(ROCPROF.values())[:2]],
    ids=["torch", "own", "nsys", "k", "copy"],
)
def test_no_control_character_of_a_file_is_ever_printed(read, text):
    marked = "\\u001b\\ud800" if text.startswith("{") else "\x1b\x07"
    words = r'nccl|Instinct|cos|stream 1|scale|CUDA memcpy|_TO_HOST|H200|(?<="cat": ")copy'
    timeline = read(re.sub(words, lambda word: word[0] + marked, text))
    shown = [timeline.measured, *map(repr, timeline.events), *str(timeline.summary()).split("\n")]
    assert all(line.isprintable() for line in shown)


def test_a_folder_from_rocprofv3_counts_only_gpus(tmp_path):
    (tmp_path / "node").mkdir()
    for name, text in ROCPROF.items():
        (tmp_path / "node" / name).write_text(text, encoding="utf-8")
    timeline = pg.read_trace(tmp_path)
    assert [(e.work, e.device, round(e.start * 1e9)) for e in timeline.events] == [
        ("upload", 0, 0),
        ("kernel", 0, 2000),
        ("communication", 1, 3000),
        ("communication", 0, 5000),
        ("download", 1, 6000),
    ]
    assert [call.number for call in timeline.calls] == [timeline.events[1].number]
    assert "no size for 2 copies" in str(pg.diagnose(timeline))
    (tmp_path / "node/8_kernel_trace.csv").touch()
    with pytest.raises(ValueError, match="2 files named .* several runs or processes"):
        pg.read_trace(tmp_path)


def test_the_tables_of_nsys_alone_and_together():
    alone, both = pg.read_trace(DATA / "run_cuda_gpu_trace.csv"), pg.read_trace(DATA)
    works = ["memset", *["upload", "kernel", "copy", "download", "download"] * 2]
    assert [event.work for event in alone.events] == works
    upload, kernel, _, download = alone.events[1:5]
    assert (upload.copy.pinned, download.copy.pinned, upload.nbytes) == (False, True, 16_777_000)
    assert (kernel.name, kernel.stream) == ("void scale<float>(T1 *, int)", "stream 7")
    assert kernel.seconds == pytest.approx(10976e-9) and alone.measured == "NVIDIA H200"
    assert "none of the host's calls" in str(pg.diagnose(alone))
    assert [event for event in both.events if event.device is not None] == alone.events
    # The program had no warm-up, so loading its kernel took most of the run.
    assert "record only after a warm-up" in str(pg.diagnose(both))


@pytest.mark.parametrize(
    "saved",
    [
        NSYS.replace("\n", "\r\n").encode("utf-16"),
        NSYS.encode("utf-8-sig"),
        gzip.compress(NSYS.encode()),
        "Generating SQLite file\nProcessing [a.sqlite] with [cuda_gpu_trace.py]...\n" + NSYS + "\n",
        NSYS.replace(",,", ",None,"),
        NSYS.replace("Host-to-Device", "HtoD").replace(",120,", ",120.0,").replace("(ns)", "(NS)"),
        NSYS.replace(",", ";").replace("*;", "*,").replace(".", ","),
    ],
    ids=["PowerShell", "BOM", "gzip", "printed", "None", "respelt", "semicolons"],
)
def test_a_table_reads_alike_however_it_was_saved(read, saved):
    got, wanted = read(saved, "a.csv").events, read(NSYS, "b.csv").events
    assert [replace(e, name=e.name.replace("HtoD", "Host-to-Device")) for e in got] == wanted


def test_a_trace_that_we_saved_reads_back_and_is_diagnosed_alike(tmp_path):
    machine = pg.Machine("h100", devices=2)
    gpu = machine.devices[0]
    x, streams = gpu.malloc(8 * pg.MiB, "x"), (gpu.stream(), gpu.stream())
    machine.upload(x, np.ones(pg.MiB), pinned=False)
    for stream in streams * 2:
        gpu.launch(np.sin, x, stream=stream)
    machine.synchronize()
    rows, columns = pg.split((8, 8), (2, 1)), pg.split((8, 8), (1, 2))
    pg.plan_fft(machine, rows, columns).run(np.ones((8, 8), complex))

    def essence(event):
        return replace(event, start=0, end=0, step=None, after=(), waited_before=None)

    for timeline in (machine.timeline, pg.read_trace(pg.data_path("traces/scans.json.gz"))):
        timeline.save_trace(tmp_path / "ours.json")
        back = pg.read_trace(tmp_path / "ours.json")
        assert list(map(essence, back.events)) == list(map(essence, timeline.events))
        assert list(map(essence, back.calls)) == list(map(essence, timeline.calls))
        times = [[(e.start, e.end) for e in t.events + t.calls] for t in (back, timeline)]
        np.testing.assert_allclose(*times, rtol=0, atol=1e-9)
        assert (back.measured, back.peak_bytes) == (timeline.measured, timeline.peak_bytes)
        assert sorted(map(str, back.races)) == sorted(map(str, timeline.races))
        shares = {finding.kind: finding.share for finding in pg.diagnose(timeline)}
        assert "pageable" in shares
        assert {f.kind: f.share for f in pg.diagnose(back)} == pytest.approx(shares, abs=1e-4)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_trace_of_an_earlier_release_reads_whole(release):
    timeline = pg.read_trace(DATA / f"saved-by-{release}.json")
    assert [(e.work, e.device, e.peer, e.nbytes) for e in timeline.events[1:5]] == [
        ("allocate", None, None, pg.MiB),
        ("upload", 0, None, pg.MiB),
        ("send", 0, 1, pg.MiB),
        ("download", 1, None, pg.MiB),
    ]
    assert timeline.events[4].end == pytest.approx(122.462e-6)
    assert (timeline.measured, timeline.peak_bytes) == ("", (pg.MiB, pg.MiB))
    races = [(r.first.stream, r.second.name, r.buffer) for r in timeline.races]
    assert races == [("stream 1", "cos", "x")] * (release == "0.2.0")


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.json", ROCM[:-40], "cut off or damaged .* Copy it again"),
        ("a.json.gz", gzip.compress(ROCM.encode())[:-20], "cut off .* does not unpack"),
        ("a.csv", NSYS[:-60], "in line 12, .* is missing. If it was cut off"),
        ("a.csv", NSYS[: NSYS.index("T1 *")], "line 4 is damaged"),
        ("a.csv", NSYS.replace("935851938", "9.35852E+08"), "line 2.*a spreadsheet saved it"),
        ("a.csv", "Time (%),Total Time (ns),Name\n1,2,a\n", "--report cuda_gpu_trace"),
        ("a.csv", ROCPROF["7_kernel_trace.csv"].replace("5001", "1"), r"line \d+.* ends before"),
        ("a.json", "", "it is empty"),
        ("a.json", '{"traceEvents": []}', "no work of a GPU.*ProfilerActivity.CUDA"),
        ("a.csv", ROCPROF["7_hip_api_trace.csv"], "no work of a GPU.*give the folder"),
        ("a.nsys-rep", b"NVIDIA Tegra", "Run `nsys stats --report cuda_gpu_trace"),
        ("a.pftrace", b"\n\x00", "rocprofv3 --output-format csv"),
        ("a.ipynb", '{"cells": []}', "has no traceEvents.*export_chrome_trace"),
        ("a.json", "[1, 2]", "has no traceEvents"),
        ("a.json", "[" * 100_000, "not as a profiler writes it"),
        ("a.json", ROCM.replace('"dur": 99', '"dur": NaN'), "impossible time"),
        ("a.json", OWN.replace('"format": 1', '"format": 2'), "Upgrade papergpu"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "",
)  # fmt: skip
def test_a_file_that_cannot_be_read_says_what_to_do(read, name, content, advice):
    with pytest.raises(ValueError, match=f"^Cannot read {name}: .*{advice}"):
        read(content, name)


def test_an_older_trace_that_left_a_gpu_unused_keeps_its_numbers(read):
    timeline = read(OWN.replace('"pid": 3', '"pid": 5'))
    assert timeline.peak_bytes == (pg.MiB, 0, 0, pg.MiB)


def test_the_limit_is_on_the_unpacked_size(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", pg.MiB)
    large = ROCM.encode() + b" " * pg.MiB
    for content in (large, gzip.compress(large)):
        with pytest.raises(ValueError, match="over the limit of 1 MiB, unpacked"):
            read(content)


def test_a_packed_file_far_over_the_limit_is_refused_before_it_is_all_unpacked(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 16 * pg.MiB)
    damaged = bytearray(gzip.compress(random.Random(0).randbytes(10 * pg.MiB).hex().encode(), 1))
    damaged[6 * pg.MiB : 7 * pg.MiB] = b"\xff" * pg.MiB  # unpacking this far would fail
    with pytest.raises(ValueError, match="over the limit"):
        read(bytes(damaged))


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_file_is_refused_or_gives_sane_findings(read, tmp_path, seed):
    dice, machine = random.Random(seed), pg.Machine("h100", devices=1)
    machine.upload(machine.malloc(800), np.ones(100))
    machine.timeline.save_trace(today := tmp_path / "today.json")
    samples = [ROCM, NSYS, OWN, today.read_text(encoding="utf-8"), *ROCPROF.values()]
    values = ["null", "-1", "1e999", "[]", "{}", '"x"', "true", "9" * 400, "0", "0.5", "", '"']
    readable = 0
    for _ in range(250):
        text = dice.choice(samples)
        for _ in range(dice.randint(1, 2)):
            start, end = dice.choice([m.span() for m in VALUE.finditer(text)])
            text = text[:start] + dice.choice(values) + text[end:]
        try:
            timeline = read(text[: dice.randrange(len(text))] if dice.random() < 0.1 else text)
        except ValueError as error:
            assert str(error).startswith("Cannot read trace.json: ")
            continue
        readable += 1
        assert len(timeline.peak_bytes) == len(timeline.capacity_bytes)
        assert "idle" in str(timeline.summary()) or not timeline.measured
        assert all(0 < finding.share <= 1 for finding in pg.diagnose(timeline))
    assert 20 < readable < 230


def test_the_command_prints_and_draws_and_keeps_names_as_text(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    name = "$\\\\bad{$<script>\\u001b[2J\\n" + "x" * 5000
    trace, plot = tmp_path / "a.json", tmp_path / "a.svg"
    trace.write_text(ROCM.replace("ncclDevKernel_Generic", name), encoding="utf-8")
    assert main(["diagnose", str(trace), "--plot", str(plot)]) == 0
    out, progress = capsys.readouterr()
    assert "  $\\bad{$<script> [2J xxx" in out and "x" * 50 not in out and not progress
    assert "<script>" not in (svg := plot.read_text(encoding="utf-8")) and "measured on AMD" in svg
    assert main(["diagnose", str(trace), "--plot", str(plot)]) == 0  # its own picture
    plot.write_text(svg.replace("measured on", "edited on"), encoding="utf-8")
    assert main(["diagnose", str(trace), "--plot", str(plot)]) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_the_command_shows_progress_on_a_large_file(tmp_path, capsys):
    entries = [entry("kernel", "k", 10 * i, 1, device=0, stream=7) for i in range(25_000)]
    (tmp_path / "a.json").write_text(json.dumps({"traceEvents": entries}), encoding="utf-8")
    assert main(["diagnose", str(tmp_path / "a.json")]) == 0
    out, progress = capsys.readouterr()
    assert progress == "Reading: 80%\r" and "25,000 kernels ran for only 1 µs each" in out
