"""RealMachine, on a NumPy fake of CuPy, and the record of its run on a real GPU.

No GPU runs here: see fake_cupy.py for what the fake can and cannot show.
"""

import importlib
import json
import sys
from collections import Counter
from functools import partial
from itertools import count

import fake_cupy
import numpy as np
import pytest
import record_trials
from setups import ROOT

import papergpu as pg
from papergpu.calibrate import jobs, real_machine, runs, trials
from papergpu.calibrate.real_machine import RealMachine
from papergpu.exercises import lesson

RECORD = ROOT / "notebooks" / "extras" / "h200-run" / "trials.json"
SMALL = {
    "square_and_add": (12, {"size": 100}),
    "send_frames": (12, {"size": 100}),
    "take_turns": (12, {"size": 1}),
    "pipeline": (13, {"size": 11, "chunks": 3, "ffts": 5}),
    "two_buffers": (13, {"size": 11, "rows": 3, "ffts": 24}),
    **{name: (14, {"size": 2}) for name, (gpus, _) in jobs.JOBS.items() if gpus == 4},
}


@pytest.fixture
def fake(request, monkeypatch):
    cupy = fake_cupy.make(getattr(request, "param", 1))
    for name in ("cupy", "cupyx", "cupyx.scipy.fftpack"):
        monkeypatch.setitem(sys.modules, name, cupy)
    monkeypatch.setitem(sys.modules, "cupy.cuda", cupy.cuda)
    monkeypatch.setattr(real_machine, "require", lambda extra: None)
    return cupy.state


@pytest.fixture
def machine(fake):
    with RealMachine() as machine:
        yield machine


def outline(events):
    return [
        (e.kind, e.device, e.peer, e.stream, e.direction, e.nbytes * (e.kind == "copy"))
        for e in events
    ]


def whole(shape, device=0):
    return pg.split(shape, [1] * len(shape), [device])


@pytest.mark.parametrize(
    ("name", "fake"),  # with one real GPU, and where there is a choice, with three
    [(name, cards) for name in SMALL for cards in (1, 3) if cards <= jobs.JOBS[name][0]],
    indirect=["fake"],
)
def test_both_right_answers_run_unchanged_and_do_the_simulators_work(fake, name):
    number, options = SMALL[name]
    other = getattr(importlib.import_module(f"other_answers.lesson_{number}"), name)
    for answer in (getattr(lesson(number), name).answer, other):
        trial = trials.run_for_real(name, answer, runs=1, **options)
        assert trial.right == [True]
        assert outline(trial.events) == outline(trials.simulate(name, answer, **options))
        assert ("mean nothing" in repr(trial)) == (number == 14)
        assert not fake.blocks and not fake.pinned


@pytest.mark.parametrize("name", SMALL)
def test_an_answer_that_loses_its_last_copy_or_fft_is_wrong(fake, name, monkeypatch):
    number, options = SMALL[name]
    answer = getattr(lesson(number), name).answer
    last = len(trials.run_for_real(name, answer, runs=1, **options).events) - 1

    def careless(machine, *arguments):
        submit, numbers = machine.cuda.submit, count()
        with monkeypatch.context() as patch:
            patch.setattr(
                machine.cuda, "submit", lambda *work: next(numbers) < last and submit(*work)
            )
            return answer(machine, *arguments)

    assert trials.run_for_real(name, careless, runs=1, **options).right == [False]


def test_plans_are_made_only_in_the_warm_up(fake):
    made = []

    def answer(*arguments):
        fake.log.clear()
        lesson(14).stream_fft.answer(*arguments)
        made.append(fake.log.count("plan"))

    assert len(trials.run_for_real("stream_fft", answer, runs=2, size=2).times) == 2
    assert made[0] > 0 and made[1:] == [0, 0, 0]


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("axes", [None, [0], [2], [1, 0], [1, 2], [-1]])
def test_a_plan_transforms_the_axes_asked_for(machine, axes, inverse):
    x = np.random.default_rng(0).random((3, 4, 10)).view(complex)
    src, dst = machine.malloc(x.nbytes + 32).at(32), machine.malloc(x.nbytes)
    machine.upload(src, x)
    pg.plan_fft(machine, whole(x.shape), whole(x.shape), axes, inverse=inverse).execute(
        [src], [dst]
    )
    wanted = np.fft.ifftn(x, axes=axes, norm="forward") if inverse else np.fft.fftn(x, axes=axes)
    assert np.allclose(machine.download(dst, complex, x.shape), wanted)


def test_streams_share_a_work_area_only_when_given_one(machine, fake):
    plan = pg.plan_fft(machine, whole((5000,)), whole((5000,)), in_place=True)
    buffer, streams = machine.malloc(80_000), [machine.devices[0].stream() for _ in range(2)]

    def areas():
        fake.log.clear()
        for stream in streams:
            plan.execute([buffer], stream=stream)
        return {entry[1] for entry in fake.log if entry[0] == "fft"}

    assert len(areas()) == 2
    with pytest.raises(pg.GpuError, match="reaches 160,000 bytes"):
        plan.set_work_area(buffer)
    plan.set_work_area(area := machine.malloc(plan.work_bytes[0]))
    assert areas() == {area.address}
    machine.free(area)
    with pytest.raises(pg.GpuError, match="after its free"):
        areas()


def test_the_host_waits_only_where_work_with_no_stream_could_race(machine, fake):
    x, buffer, stream = np.ones(8), machine.malloc(64), machine.devices[0].stream()

    def upload(**options):
        fake.log.clear()
        machine.upload(buffer, x[2:], **options)
        return fake.log, fake.pinned

    assert upload() == upload() == (["copy"], {})
    assert upload(stream=stream, pinned=False) == (["wait", "copy"], {})
    assert upload(stream=stream) == (["copy"], {x.ctypes.data: 64})
    assert upload(stream=stream, pinned=False)[0] == ["copy", "wait"]  # x is pinned by now
    assert upload()[0] == ["wait", "copy", "wait"]


@pytest.mark.parametrize(
    ("kernel", "one_pass"),
    [
        (np.hypot, True),
        (lambda a, b: np.sqrt(abs(a)) * 3 - b / np.float32(7), True),
        (lambda a, b: abs(a**2 * 1j - b), True),
        (lambda a, b: a, True),
        (lambda a, b: (a + b, a - b)[0], True),
        (lambda a, b: (a > b) * 2.5, False),
        (lambda a, b: a**3 + b, False),
        (lambda a, b: a[::-1] + b, False),
        (lambda a, b: a - np.mean(b), False),
        (lambda a, b: a + b if (a > 9).any() else a - b, False),
    ],
)
def test_plain_arithmetic_is_one_pass_and_anything_else_is_still_right(
    machine, fake, kernel, one_pass
):
    x, y = np.random.default_rng(0).normal(size=(2, 8))
    a, b = machine.malloc(64), machine.malloc(64)
    machine.upload(a, x)
    machine.upload(b, y)
    machine.devices[0].launch(kernel, [a, b])
    assert np.allclose(machine.download(a), kernel(x, y))
    assert ("copyto" not in fake.log) == one_pass


def test_a_kernel_reads_todays_numbers_and_is_compiled_once(machine, fake):
    buffer, settings = machine.malloc(8), {}
    machine.upload(buffer, [1.0])
    for settings["factor"] in (2, 3, 5):
        machine.devices[0].launch(lambda a: a * settings["factor"], buffer)
    assert machine.download(buffer) == 30 and fake.log.count("compile") == 1


def test_each_kernel_with_no_name_is_checked_for_writes_to_its_input(machine):
    class Doubler:
        def __call__(self, a):
            return a.__imul__(2)

    gpu, buffer = machine.devices[0], machine.malloc(8)
    machine.upload(buffer, [1.0])
    gpu.launch(partial(lambda a, step: a[::step], step=-1), buffer)
    for kernel in (partial(lambda a, factor: a.__imul__(factor), factor=2), Doubler()):
        with pytest.raises(ValueError, match="changes its input"):
            gpu.launch(kernel, buffer)


def test_a_timed_machine_has_a_measured_timeline(fake):
    with RealMachine(timed=True) as machine:
        machine.upload(buffer := machine.malloc(8), [1.0], stream=machine.devices[0].stream())
        machine.devices[0].launch(np.square, buffer)
        (upload, square), measured = machine.timeline.events, machine.timeline.measured
    assert (upload.stream, square.name, measured) == ("stream 1", "square", "Fake")
    assert upload.start < upload.end < square.start < square.end


def test_every_kind_of_call_is_timed(fake, monkeypatch):
    timers = importlib.import_module("papergpu.calibrate.timers")
    del sys.modules[timers.__name__]  # it has imported the fake
    monkeypatch.setattr(timers, "ROUNDS", 1)
    seconds = timers.Gpu.calls()
    assert not fake.blocks and not fake.pinned
    assert set(seconds) == set(runs.CALLS) and seconds["launch"] > 0


def test_an_array_that_was_pinned_already_stays_so(machine, fake):
    x = np.ones(8)
    fake.pinned[x.ctypes.data] = 64
    machine.pin(x)
    machine.reset()
    assert fake.pinned == {x.ctypes.data: 64}


@pytest.mark.parametrize("fake", [2], indirect=True)
def test_it_warns_only_when_gpus_are_shared(fake, recwarn):
    assert not RealMachine(2).shared and not recwarn
    with pytest.warns(UserWarning, match="3 GPUs were played by 2.* mean nothing"):
        assert RealMachine(3).shared


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("m.memcpy3d", "no 'memcpy3d'"),
        ("m.timeline", "timed=True"),
        ("setattr(m, 'router', None)", "router"),
        ("gpu.malloc_pitch", "no 'malloc_pitch'"),
        ("pg.plan_fft(m, one, one).run", "no 'run'"),
        ("pg.plan_fft(m, one, one, real=True)", "real="),
        ("pg.plan_fft(m, one, one, scale=2)", "scale="),
        ("pg.plan_fft(m, one, one, input_dtype=np.dtype(float))", "input_dtype="),
        ("pg.plan_fft(m, one, one, inverse='no')", "inverse must be True or False"),
        ("pg.plan_fft(m, *[whole((2,))] * 2).execute([b], [b.at(16)])", "overlap"),
        ("m.memcpy(b.at(8), b, 24)", "src and dst overlap"),
        ("m.upload(b, 'text')", "must be numbers"),
        ("gpu.launch(np.negative, b, b.at(8), count=4)", "overlaps its src"),
        ("gpu.launch(lambda a: a.__imul__(2), b, m.malloc(64))", "changes its input"),
        ("gpu.launch(lambda a: a[::-1].__imul__(2), b)", "changes its input"),
        ("gpu.launch(lambda a: a * 1j, b)", "must return float64"),
        ("gpu.launch(np.negative, b, out_count=1)", "must return 1 values"),
        ("gpu.launch(lambda a: np.asarray(a), b)", "cannot run on a real GPU"),
        ("pg.plan_fft(m, one, one, axes=[1])", "axes="),
        ("pg.plan_fft(m, one, one, axes=[0, 2])", "axes="),
        ("pg.plan_fft(m, *[pg.split((4, 4), (2, 1), [0, 0])] * 2)", "several bricks"),
        ("pg.plan_fft(m, *[pg.Layout((2, 2), [pg.Brick((0, 0), (2, 2), 0, (3, 1))])] * 2)", "pad"),
        ("pg.plan_fft(m, one, one).execute([b], [b])", "reaches 128 bytes"),
        ("m.upload(b, np.ones(9))", "reaches 72 bytes"),
        ("m.memcpy2d(np.ones(4), 16, b, 8, 8, 3)", "reaches 40 bytes"),
        ("m.memcpy2d(np.ones(4), 4, b, 8, 8, 3)", "less than the width"),
        ("m.memcpy(np.ones(8)[::2], b, 8)", "not C-contiguous"),
        ("m.memcpy(np.ones(8), np.ones(8), 8)", "device buffer"),
        ("gpu.launch(np.square, b.at(4))", "not a multiple"),
        ("gpu.launch(lambda a: a[:2], b)", "must return 8 values"),
        ("gpu.launch(np.square, b, stream=pg.Machine().devices[0].stream())", "a stream of GPU 0"),
        ("gpu.launch(np.square, pg.Machine().malloc(8))", "another Machine"),
        ("gpu.stream().wait_event(None)", "event must come from"),
        ("gpu.stream().record(gpu.null_stream)", "event must come from"),
        ("gpu.stream('no')", "blocking must be"),
        ("m.upload(b, np.ones(8), pinned='no')", "pinned must be"),
        ("setattr(m, 'current_device', 1), m.malloc(8)", "current_device names device 1"),
        ("trials.simulate('pipeline', 'pipeline')", "answer must be your function"),
        ("m.free(b.at(8))", "that malloc gave"),
        ("m.free(b), m.download(b)", "after its free"),
        ("trials.run_for_real('ordered', print)", "must be one of"),
        ("trials.run_for_real('send_frames', lambda *a: None, size=1)", "no work"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Buffer.at counts bytes")
def test_what_it_cannot_do_is_refused_by_name_before_the_gpu_sees_it(machine, fake, call, words):
    names = {"m": machine, "gpu": machine.devices[0], "b": machine.malloc(64)}
    errors = AttributeError, NotImplementedError, TypeError, ValueError, pg.GpuError
    with pytest.raises(errors, match=words):
        eval(call, globals(), names | {"one": whole((2, 2, 2))})
    assert not any(
        entry in ("copy", "copyto", "compile") or entry[0] == "fft" for entry in fake.log
    )


def test_trials_come_back_as_saved_and_a_bad_file_says_why(fake, tmp_path):
    trial = trials.run_for_real("slab_fft", lesson(14).slab_fft.answer, size=2)
    trials.save_trials(path := tmp_path / "trials.json", {'a "label"': trial})
    [(label, back)] = trials.read_trials(path).items()
    assert (label, repr(back)) == ('a "label"', repr(trial))
    assert outline(back.events) == outline(trial.events)
    assert [e.end for e in back.events] == pytest.approx([e.end for e in trial.events])
    with pytest.raises(FileExistsError):
        trials.save_trials(path, {})
    for text, words in ((json.dumps({"format": 2}), "format 2"), ("[", "trials.json cannot be")):
        path.write_text(text, encoding="utf-8")
        with pytest.raises(ValueError, match=words):
            trials.read_trials(path)


# The record of a real run


@pytest.fixture(scope="module")
def recorded():
    return trials.read_trials(RECORD)


def test_the_record_is_of_the_work_that_the_lessons_code_does_now(recorded):
    cases = record_trials.cases()
    assert list(recorded) == list(cases)
    for label, (exercise, answer, options) in cases.items():
        trial = recorded[label]
        assert (trial.exercise, trial.options) == (exercise, options) and "H200" in trial.gpu
        if trial.events:
            simulated = trials.simulate(exercise, answer, **options)
            work = Counter(outline(trial.events))
            assert work == Counter(outline(simulated)), f"Record {label} again."


def test_the_solutions_were_right_and_three_of_four_races_always_went_wrong(recorded):
    wrong = {label: trial.right for label, trial in recorded.items() if not all(trial.right)}
    racy = ["opening, not watching", "square_and_add, as given", "take_turns, with no event"]
    assert wrong == dict.fromkeys(racy, [False] * 10)


def test_the_notebook_quotes_the_record(recorded):
    cells = json.loads((RECORD.parents[1] / "your-own-gpu.ipynb").read_bytes())["cells"]
    prose = "".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    answer, profile = lesson(13).pipeline.answer, RECORD.with_name("profile.toml")
    for ffts in (24, 1):
        events = trials.simulate("pipeline", answer, profile, chunks=8, ffts=ffts)
        for seconds in (trials.seconds_of(events), recorded[f"pipeline 8 x {ffts}"].seconds):
            assert pg.format_time(seconds) in prose


def test_trials_of_version_0_2_still_open():
    trial = trials.read_trials(RECORD.parents[1] / "h100-run" / "trials.json")["pipeline 8 x 24"]
    assert (pg.format_time(trial.seconds), len(trial.events)) == ("5.85 ms", 8 * 26)
