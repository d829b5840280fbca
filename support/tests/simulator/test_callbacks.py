import math
from dataclasses import replace

import numpy as np
import pytest
from cases import input_for, noise, refused, slabs, transforms
from hypothesis import given

import papergpu as pg
from papergpu.extras.explain import error_ratio, numpy_answer

GAIN = 2


def load(buffer, offset, data):
    np.add.at(data["visits"], offset, 1)
    return buffer[offset] * data["weights"][offset]


def store(buffer, offset, value, data):
    np.add.at(data["visits"], offset, 1)
    buffer[offset] = value * data["weights"][offset] + data["shift"]


def double(buffer, offset, data):
    return 2 * buffer[offset]


def laid_out(array, brick):
    """A brick's part of an array, as it lies in the brick's buffer."""
    flat = np.zeros(brick.span)
    np.lib.stride_tricks.as_strided(flat, brick.shape, [8 * s for s in brick.strides])[...] = array[
        brick.slices
    ]
    return flat


def one_gpu(machine, **options):
    layout = pg.split((8,), (1,))
    return pg.plan_fft(machine, layout, layout, **options)


def compiles(machine):
    return sum(event.kind == "compile" for event in machine.timeline.events)


@pytest.mark.filterwarnings("ignore:This is not the spectrum")  # the weights are random
@given(transforms())
def test_each_element_is_loaded_once_and_scaled_and_stored_once(arguments):
    plan, rng = (
        pg.plan_fft(**arguments, load=pg.jit(load), store=pg.jit(store)),
        np.random.default_rng(0),
    )
    sides = (plan.source, plan.target)
    weights = [rng.choice([0.5, 1, 2], side.shape) for side in sides]
    data = [
        [
            {"weights": laid_out(w, b), "visits": np.zeros(b.span), "shift": 0.125}
            for b in side.bricks
        ]
        for side, w in zip(sides, weights, strict=True)
    ]
    x = input_for(plan)
    output = plan.run(x, load_data=data[0], store_data=data[1]).output
    expected = numpy_answer(plan, x * weights[0]) * weights[1] + 0.125
    assert error_ratio(plan, output, expected) <= 4  # the weights can magnify an error fourfold
    for side, entries in zip(sides, data, strict=True):
        for brick, entry in zip(side.bricks, entries, strict=True):
            assert np.array_equal(entry["visits"], laid_out(np.ones(side.shape), brick))


def test_ops_are_placed_as_rocfft_places_them(machine):
    ops = {"load": pg.jit(double), "store": pg.jit(store), "scale": 0.5}

    def names(plan):
        return {step.name for step in plan.steps if step.kind != "send"}

    assert names(slabs(machine, **ops)) == {
        "load + transform axes 1, 2",
        "pack",
        "unpack",
        "transform axis 0 + scale + store",
    }
    gathered = slabs(machine, strategy="gather_scatter", **ops)
    assert names(gathered) == {
        "load + pack",
        "unpack",
        "transform axes 0, 1, 2",
        "pack",
        "unpack + scale + store",
    }
    assert [step.device for step in gathered.steps if step.load] == [0, 1, 2, 3]


def test_editing_a_plan_reproduces_the_double_load(machine):
    shape, x = (4, 4, 4), noise((4, 4, 4))
    good = pg.plan_fft(
        machine, pg.split(shape, (2, 2, 1)), pg.split(shape, (4, 1, 1)), load=pg.jit(double)
    )
    buggy = good.with_steps(replace(s, load=True) if s.axes == (0,) else s for s in good.steps)
    assert np.allclose(good.run(x).output, 2 * np.fft.fftn(x))
    assert np.allclose(buggy.run(x).output, 4 * np.fft.fftn(x))


def test_a_load_callback_can_widen_the_input(machine):
    layouts, ones = (pg.split((2048,), (1,)), pg.split((1025,), (1,))), np.ones(2048, np.int16)
    plan = pg.plan_fft(
        machine, *layouts, real=True, input_dtype=np.int16, load=pg.jit(lambda b, o, d: b[o])
    )
    assert plan.input_bytes == (4096,)
    assert np.allclose(plan.run(ones).output, [2048] + [0] * 1024)
    with pytest.raises(ValueError, match="cannot hold"):
        plan.run(ones * 0.5)
    with pytest.raises(ValueError, match="needs a load callback"):
        pg.plan_fft(machine, *layouts, real=True, input_dtype=np.int16).run(ones)


def test_only_new_code_compiles(machine):
    first = one_gpu(machine, load=pg.jit(double))
    again = one_gpu(machine, load=pg.jit(double), scale=3.0)
    again.run(np.ones(8), load_data=["anything"])
    assert [e.kind for e in machine.timeline.events[:2]] == ["compile", "cache hit"]
    assert compiles(machine) == 1
    one_gpu(machine, load=pg.jit(lambda b, o, d: 3 * b[o]))
    assert compiles(machine) == 2
    assert first.load.hash[:8] in first.listing()
    assert "return 2 * buffer[offset]" in first.listing()


def test_a_plan_keeps_its_snapshot_and_a_new_plan_gets_new_code(machine, monkeypatch):
    table, settings = np.ones(8), {"gain": [1]}

    def helper(values):
        return values * GAIN

    def callback(buffer, offset, data, extra=1):
        return (
            helper(buffer[offset])
            * table[offset]
            * settings["gain"][0]
            * extra
            * np.cos(0)
            * math.cos(0)
        )

    marked, plans = pg.jit(callback), []
    for change in (
        lambda: None,
        lambda: table.fill(3),
        lambda: settings["gain"].insert(0, 5),
        lambda: monkeypatch.setitem(globals(), "GAIN", 4),
        lambda: setattr(callback, "__defaults__", (10,)),
    ):
        change()
        plans.append(one_gpu(machine, load=marked))
    assert [plan.run(np.ones(8)).output[0].real / 8 for plan in plans] == [2, 6, 30, 60, 600]
    assert compiles(machine) == 5


def test_a_function_redefined_without_source_is_not_stale(machine):
    for factor in (2, 3):  # as in a %%time cell, Python keeps no source for these
        cell = {}
        exec(f"def window(b, o, d): return {factor} * b[o]", cell)
        plan = one_gpu(machine, load=pg.jit(cell["window"]))
        assert plan.run(np.ones(8)).output[0] == 8 * factor
        assert "no source" in plan.listing()
    assert compiles(machine) == 2


def test_what_cannot_be_compiled_is_named(machine):
    with pytest.raises(TypeError, match="reads 'machine'.*`data`"):
        one_gpu(machine, load=pg.jit(lambda b, o, d: b[o] * len(machine.devices)))
    with pytest.raises(ValueError, match="'missing', which is not defined"):
        one_gpu(machine, load=pg.jit(lambda b, o, d: b[o] * missing))  # noqa: F821
    assert machine.timeline.events == []


def test_a_jit_callback_cannot_quietly_change_its_copies(machine):
    seen, count = [], 0

    def counts(buffer, offset, data):
        nonlocal count
        count += 1

    with pytest.raises(TypeError, match="assigns to 'count'"):
        one_gpu(machine, load=pg.jit(counts))
    plan = one_gpu(machine, load=pg.jit(lambda b, o, d: seen.append(o)))
    with pytest.raises(TypeError, match="frozen copy"):
        plan.run(np.ones(8))
    assert one_gpu(machine, load=plan.load).load.hash == plan.load.hash


def test_a_pointer_changes_with_no_new_plan_and_costs_a_call_per_element(machine):
    plan, gpu = one_gpu(machine), machine.devices[0]
    for function, total in ((double, 16), (lambda b, o, d: b[o] * d, 40)):
        pointer = pg.function_pointer(function, gpu)
        assert plan.run(np.ones(8), load=pointer, load_data=[5]).output[0] == total
    assert compiles(machine) == 0
    extra = plan.estimate(load=pointer).seconds - plan.estimate().seconds
    assert extra == pytest.approx(8 * machine.profile["pointer_call_seconds"], rel=1e-6, abs=0)


def test_each_kind_of_callback_is_refused_where_it_does_not_belong(machine):
    pointer, x = pg.function_pointer(double, machine.devices[1]), np.ones(8)
    with refused("rocfft_status_invalid_arg_value", "multi-GPU"):
        slabs(machine).run(noise((8, 8, 8)), load=pointer)
    with refused("hipErrorIllegalAddress", "means nothing on GPU 0"):
        one_gpu(machine).run(x, load=pointer)
    with pytest.raises(TypeError, match="At planning"):
        one_gpu(machine, load=pointer)
    with pytest.raises(TypeError, match="At run time"):
        one_gpu(machine).run(x, load=pg.jit(double))
    with pytest.raises(TypeError, match=r"takes \(buffer, offset, value, data\)"):
        one_gpu(machine, store=pg.jit(double))
    with refused("rocfft_status_failure", "4 in all, but it has 3"):
        slabs(machine, load=pg.jit(double)).run(noise((8, 8, 8)), load_data=[1, 2, 3])


@pytest.mark.parametrize(
    ("callback", "error", "message"),
    [
        (lambda b, o, d: b[o + 1], pg.GpuError, "offset 128 of buffer"),
        (lambda b, o, d: b[o - 1], pg.GpuError, "offset -1 of buffer"),
        (lambda b, o, d: d[o - 1], pg.GpuError, "offset -1 of data"),
        (lambda b, o, d: b.take(o - 1), pg.GpuError, "offset -1 of buffer"),
        (lambda b, o, d: b[o] if o < 3 else 0, ValueError, "np.where"),
        (lambda b, o, d: b[o][:5], ValueError, r"shape \(128,\)"),
        (lambda b, o, d: b * 2, TypeError, "one element at a time"),
        (lambda b, o, d: math.cos(o), TypeError, "math module"),
        (lambda b, o, d: None, ValueError, "returned None"),
        (lambda b, o, d: b.__setitem__(o, b[o]), ValueError, "read-only"),
    ],
)
def test_a_faulty_callback_is_explained_and_loses_no_memory(machine, callback, error, message):
    with pytest.raises(error, match=message):
        slabs(machine, load=pg.jit(callback)).run(noise((8, 8, 8)), load_data=[np.ones(128)] * 4)
    assert [device.used_bytes for device in machine.devices] == [0] * 4


def test_arrays_inside_data_or_captured_are_guarded_too(machine):
    w = np.ones(8)
    for callback, data in (
        (lambda b, o, d: d[0][o - 1], (w, 1)),
        (lambda b, o, d: d["w"][o - 1], {"w": w}),
        (lambda b, o, d: w[o - 1], None),
    ):
        with refused("hipErrorIllegalAddress", "offset -1"):
            one_gpu(machine, load=pg.jit(callback)).run(w, load_data=[data])
    data = {"w": w}
    plan = one_gpu(machine, load=pg.jit(lambda b, o, d: b[o] * d["w"][-1]))
    assert plan.run(w, load_data=[data]).output[0] == 8
    assert data["w"] is w


def test_a_store_cannot_drop_an_imaginary_part(machine):
    layouts, store = (
        (pg.split((5,), (1,)), pg.split((8,), (1,))),
        lambda b, o, v, d: b.__setitem__(o, v * 1j),
    )
    with pytest.raises(TypeError, match="holds real numbers"):
        pg.plan_fft(machine, *layouts, real=True, inverse=True, store=pg.jit(store)).run(np.ones(5))


def test_the_plan_works_after_its_callback_raised(machine):
    plan, x = slabs(machine, load=pg.jit(lambda b, o, d: b[o] * (1 / d))), noise((8, 8, 8))
    with pytest.raises(ZeroDivisionError):
        plan.run(x, load_data=[1, 1, 0, 1])
    assert np.allclose(plan.run(x, load_data=[1] * 4).output, np.fft.fftn(x))
