"""Every argument of every public call is given every usual slip, and none gives a raw error."""

import inspect
import traceback
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from cases import refused

import papergpu as pg
from papergpu.simulator.gpu.device import Device

LINE, ROWS, COLUMNS = pg.split((8,), (1,)), pg.split((4, 4), (2, 1)), pg.split((4, 4), (1, 2))
TOKEN = "complex_forward_len_8_double_op_batch_1_istride_1_CI_ostride_1_CI"
CONFIG, COPY = pg.Config("a", 1e-3, 0), pg.Copy(3, 1000, 3, 256)
TIMINGS = [
    t
    for t in pg.read_timings(pg.data_path("h100/copies.csv"))
    if (t.method, t.direction, t.host_memory) == ("memcpy2d", "h2d", "pinned")
][::8]
SLIPS = [None, "word", "", 2.5, -1, True, float("nan"), 1j, 2**70, [], [None], ["a"], [[1], [1, 2]],
         (1.5, 2), {}, {"a": 1}, np.zeros((2, 2)), np.array([1, 2]), np.array(1), LINE]  # fmt: skip


def same(buffer, offset, data):
    return buffer[offset]


def good_calls(machine):
    """Each public call, with the arguments that it cannot do without."""
    gpu, host, profile = machine.devices[0], np.zeros(32), machine.profile
    a, b, stream, pool = gpu.malloc(256), gpu.malloc(256), gpu.stream(), pg.Pool(gpu)
    plan = pg.plan_fft(machine, LINE, LINE)
    return {
        "Brick": (pg.Brick, (0,), (4,)),
        "Config": (pg.Config, "a", 1e-3, 0),
        "Config.run": (CONFIG.run, gpu, a),
        "Copy": (pg.Copy, 3, 1000, 3, 256),
        "Layout": (pg.Layout, (8,), LINE.bricks),
        "Machine": (pg.Machine,),
        "Pool": (pg.Pool, gpu),
        "SharedWorkAreas": (pg.SharedWorkAreas, machine),
        "SharedWorkAreas.attach": (pg.SharedWorkAreas(machine).attach, plan),
        "after_fix": (pg.after_fix, COPY),
        "before_fix": (pg.before_fix, COPY),
        "copy_cost": (pg.copy_cost, machine, 4, 4),
        "data_path": (pg.data_path, "h100/ffts.csv"),
        "estimate_work_size": (pg.estimate_work_size, machine, (4, 4)),
        "fit_copies": (pg.fit_copies, TIMINGS),
        "format_bytes": (pg.format_bytes, 1),
        "format_time": (pg.format_time, 1),
        "function_pointer": (pg.function_pointer, same, gpu),
        "jit": (pg.jit, same),
        "load_profile": (pg.load_profile, "h100"),
        "load_records": (pg.load_records, "records"),
        "measurements": (pg.measurements, "h100/ffts.csv"),
        "plan_fft": (pg.plan_fft, machine, ROWS, COLUMNS),
        "plan_from_token": (pg.plan_from_token, TOKEN),
        "read_timings": (pg.read_timings, pg.data_path("h100/copies.csv")),
        "save_records": (pg.save_records, "records", {"a": "b"}),
        "split": (pg.split, (4, 4), (2, 1)),
        "tune": (pg.tune, gpu, "blur", [CONFIG], "records", "1.0"),
        "work_size": (pg.work_size, machine, ROWS, COLUMNS),
        "Machine.path": (machine.path, 0, 1),
        "Machine.malloc": (machine.malloc, 8),
        "Machine.free": (machine.free, a),
        "Machine.memcpy": (machine.memcpy, a, host, 8),
        "Machine.memcpy2d": (machine.memcpy2d, a, 8, host, 8, 8, 2),
        "Machine.memcpy3d": (machine.memcpy3d, a, 8, 16, host, 8, 16, 8, 2, 2),
        "Machine.upload": (machine.upload, a, host),
        "Machine.download": (machine.download, a),
        "Device.malloc": (gpu.malloc, 8),
        "Device.malloc_pitch": (gpu.malloc_pitch, 8, 2),
        "Device.free": (gpu.free, a),
        "Device.launch": (gpu.launch, np.negative, a),
        "Device.stream": (gpu.stream,),
        "Buffer.at": (a.at, 8),
        "Stream.record": (stream.record,),
        "Stream.wait_event": (stream.wait_event, gpu.event()),
        "Timeline.save_trace": (machine.timeline.save_trace, "trace"),
        "Plan.estimate": (plan.estimate,),
        "Plan.run": (plan.run, np.ones(8)),
        "Plan.execute": (plan.execute, [a], [b]),
        "Plan.with_steps": (plan.with_steps, plan.steps),
        "Plan.listing": (plan.listing,),
        "Plan.set_work_area": (plan.set_work_area, a),
        "Plan.set_work_areas": (plan.set_work_areas, [a, None]),
        "Pool.alloc": (pool.alloc, 8),
        "Pool.free": (pool.free, pool.alloc(8)),
        "Profile.save": (profile.save, "profile"),
        "Profile.with_values": (profile.with_values,),
    }


NAMES = list(good_calls(pg.Machine(devices=2)))


def test_no_public_call_is_left_out():
    records = {"Buffer", "Event", "GpuError", "Plan", "Timeline"}
    records |= {"diagnose", "read_trace"}  # tests/traces gives these their bad input
    wanted = {name for name in pg.__all__ if callable(getattr(pg, name))} - records
    for kind in (pg.Machine, pg.Plan, pg.Pool, Device):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if ">>>" in (method.__doc__ or "") and len(inspect.signature(method).parameters) > 1:
                wanted.add(f"{kind.__name__}.{name}")
    assert wanted - set(NAMES) == set()


@pytest.mark.parametrize("name", NAMES)
def test_a_slip_works_or_is_refused_in_our_words_with_nothing_changed(name, tmp_path, monkeypatch):
    def fresh():
        for path in tmp_path.iterdir():
            path.unlink()
        machine = pg.Machine(devices=2)
        call, *arguments = good_calls(machine)[name]
        given = inspect.signature(call).bind(*arguments).arguments
        return machine, call, given, state(machine)

    def state(machine):
        return len(machine.timeline.events), machine.devices[0].used_bytes, list(tmp_path.iterdir())

    monkeypatch.chdir(tmp_path)
    machine, call, given, before = fresh()
    call(**given)
    machine, call, given, before = fresh()
    for argument, slip in product(inspect.signature(call).parameters, SLIPS):
        if (name, argument) == ("work_size", "options"):  # Python names an unknown option
            continue
        try:
            call(**given | {argument: slip})
        except (TypeError, ValueError, pg.GpuError, FileNotFoundError) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            ours = "papergpu" in Path(last.filename).parts and last.line.startswith("raise")
            assert ours or isinstance(error, FileNotFoundError), (argument, slip)
            assert state(machine) == before, (argument, slip)
        else:
            machine, call, given, before = fresh()


@pytest.mark.parametrize("word", ["no", "False"])
def test_a_word_is_not_taken_as_leave_to_overwrite(machine, tmp_path, word):
    (path := tmp_path / "mine").write_text("work", encoding="utf-8")
    for save in (machine.profile.save, machine.timeline.save_trace):
        with pytest.raises(TypeError, match="overwrite must be True or False"):
            save(path, overwrite=word)
    assert path.read_text(encoding="utf-8") == "work"


def test_a_router_is_not_told_of_a_copy_that_makes_no_sense():
    with refused("hipErrorInvalidMemcpyDirection", "'D2D'"):
        pg.Copy(3, 1000, 3, 256, "D2D")
    with pytest.raises(TypeError, match="height must be one number"):
        pg.Copy(3, "1000", 3, 256)
    assert pg.after_fix(pg.Copy(3.0, 2000 / 2, np.int32(3), 256, pinned=None)) == "shader"


def square(machine, **options):
    return pg.plan_fft(machine, ROWS, COLUMNS, **options)


def test_errors_name_their_argument(machine, tmp_path):
    def in_place(values):
        values *= 2

    def total(buffer, offset, value, data):
        data[0] += value.real

    plan, gpu, buffer = square(machine), machine.devices[0], machine.malloc(64)
    inputs = [device.malloc(128) for device in machine.devices[:2]]
    weigh = pg.jit(lambda buffer, offset, data: buffer[offset] * data[offset])
    for words, call in {
        "step is 99": lambda: plan.listing(99),
        "step must be a whole number": lambda: plan.listing("pack"),
        "'in_place' changes its input": lambda: gpu.launch(in_place, buffer),
        "np.add takes 2 inputs, but src has 1": lambda: gpu.launch(np.add, buffer, buffer),
        r"takes \(x, y\), but src has 1": lambda: gpu.launch(lambda x, y: x + y, buffer, buffer),
        "out_count=8 values": lambda: gpu.launch(np.sum, buffer, buffer.at(56)),
        "by name: stream=": lambda: plan.execute(inputs, gpu.stream()),
        "`after` of step 0": lambda: plan.with_steps([replace(plan.steps[0], after=3)]),
        "returned None": lambda: gpu.launch(lambda values: None, buffer),
        "from papergpu import": lambda: square(machine, load=pg.jit(lambda b, o, d: b[o] * pg.KiB)),
        "use memcpy": lambda: machine.upload(buffer, buffer),
        "steps must be a list": lambda: plan.with_steps(plan),
        "such as timeline.seconds": lambda: pg.format_time(plan.estimate()),
        "size must be one number": lambda: pg.format_bytes(plan.work_bytes),
        "read_timings returns": lambda: pg.fit_copies(tmp_path),
        "kernel must be a function": lambda: gpu.launch(buffer, buffer),
        "shape must be a tuple": lambda: pg.estimate_work_size(machine, 8),
        "configs must be": lambda: pg.tune(gpu, "c", ["a"], tmp_path / "r", "1.0"),
        "problem must be": lambda: pg.tune(gpu, (1, 2), [], tmp_path / "r", "1.0"),
        "seconds must be one number": lambda: pg.Config("a", "1", 0),
        "records must be a dict": lambda: pg.save_records(tmp_path / "r", [("a", "b")]),
        "dtype must be": lambda: machine.download(buffer, str),
        "plan must come from": lambda: pg.SharedWorkAreas(machine).attach(None),
        "bricks must be a list": lambda: pg.Layout((4, 4), plan.source.bricks[0]),
        "pinned must be": lambda: pg.copy_cost(machine, 1, 1, pinned="pageable"),
        r"value.sum\(\)": lambda: square(machine, store=pg.jit(total)).run(
            np.ones((4, 4)), store_data=[np.zeros(1)] * 2
        ),
        "holds a device buffer": lambda: square(machine, load=weigh).run(
            np.ones((4, 4)), load_data=[buffer] * 2
        ),
    }.items():
        with pytest.raises((TypeError, ValueError, pg.GpuError), match=words):
            call()


@pytest.mark.parametrize(
    ("given", "ending"),
    [
        (np.complex64, "not <class 'numpy.complex64'>."),
        (2.5, "not 2.5."),
        (np.ones(9999), "not a NumPy array."),
        ([None], "or loop over them."),
        (same, "Call it, with `()`."),
    ],
)
def test_advice_on_an_object_of_the_wrong_type_fits_what_was_given(machine, given, ending):
    with pytest.raises(TypeError, match="must be a device buffer") as caught:
        machine.download(given)
    assert str(caught.value).endswith(ending)


def test_words_are_not_uploaded_and_numbers_are_no_timeline(machine):
    with pytest.raises(TypeError, match="array must be numbers"):
        machine.upload(machine.malloc(64), ["1", "2"])
    with pytest.raises(TypeError, match="events must be a list of Event"):
        pg.Timeline([1, 2])
