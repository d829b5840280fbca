"""A callback that would give a wrong number in NumPy gives the right one, or is refused."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from cases import input_for, noise, refused, transforms
from hypothesis import given

import papergpu as pg
from papergpu.extras.explain import error_ratio, numpy_answer

X, LINE = noise((4, 4)), pg.split((8,), (1,))


def square(machine, devices=None, **options):
    sides = pg.split((4, 4), (2, 1), devices), pg.split((4, 4), (1, 2), devices)
    return pg.plan_fft(machine, *sides, **options)


@given(transforms())
def test_a_store_callback_finds_the_output_as_the_caller_left_it(arguments):
    def add(buffer, offset, value, data):
        buffer[offset] += value

    plan = pg.plan_fft(**arguments | {"in_place": False}, store=pg.jit(add))
    x = input_for(plan)
    run = plan.run(x)
    assert error_ratio(plan, run.output, numpy_answer(plan, x)) <= 1
    assert run.timeline.races == []


def test_a_store_callback_takes_no_more_work_memory(machine):
    store = pg.jit(lambda buffer, offset, value, data: None)
    assert square(machine, store=store).work_bytes == square(machine).work_bytes


@dataclass(frozen=True)
class Holder:
    w: object


@pytest.mark.parametrize(
    ("wrap", "find"),
    [
        (namedtuple("Named", "w"), lambda d: d.w),
        (Holder, lambda d: d.w),
        (lambda w: {"w": [w]}, lambda d: d["w"][0]),
        (lambda w: w, lambda d: np.conj(d)),
        (lambda w: w, lambda d: d[:8]),
        (lambda w: w.reshape(2, 4), lambda d: d.ravel()),
        (lambda w: w.reshape(2, 4), lambda d: d.flat),
        (lambda w: w.reshape(1, 8), lambda d: d[0]),
        (lambda w: w, lambda d: np.concatenate([d, d])),
        (lambda w: [[[[[{"w": (w,)}]]]]], lambda d: d[0][0][0][0][0]["w"][0]),
    ],
)
def test_a_negative_offset_does_not_wrap_round_in_nested_or_derived_data(machine, wrap, find):
    def plan(shift):
        load = pg.jit(lambda buffer, offset, data: buffer[offset] * find(data)[offset - shift])
        return pg.plan_fft(machine, LINE, LINE, load=load)

    data = wrap(window := np.arange(8.0))
    with refused("hipErrorIllegalAddress", "offset -1"):
        plan(1).run(window, load_data=[data])
    assert np.allclose(plan(0).run(window, load_data=[data]).output, np.fft.fft(window**2))
    assert type(find(data)) in (np.ndarray, np.flatiter)


@pytest.mark.parametrize(
    ("array", "use"),
    [
        (np.arange(8.0), lambda w: np.percentile(w * 2, 100)),
        (np.arange(8.0), lambda w: w[1:][[0, -1]].sum() + (w * 2)[-1]),
        (np.arange(8.0), lambda w: np.median(w) + np.interp(2.5, w, w) + np.roll(w, 1)[0]),
        (np.eye(3), lambda w: np.linalg.det(w @ w.T) + np.concatenate([w, w]).sum()),
        (np.ma.masked_less(np.arange(8.0), 3), lambda w: w.sum()),
        (np.rec.fromarrays([np.arange(8.0)], names="a"), lambda w: w.a.sum()),
    ],
)
def test_ordinary_numpy_on_a_callbacks_data_gives_numpys_answer(machine, array, use):
    load = pg.jit(lambda buffer, offset, data: buffer[offset] * use(data.w))
    run = pg.plan_fft(machine, LINE, LINE, load=load).run(np.ones(8), load_data=[Holder(array)])
    assert run.output[0] == 8 * use(array)


def test_what_a_callback_leaves_in_its_data_is_plain_arrays(machine):
    def store(buffer, offset, value, data):
        data["sum"] += value.real
        data["twice"] = 2 * data["sum"]

    data = {"sum": (total := np.zeros(8))}
    pg.plan_fft(machine, LINE, LINE, store=pg.jit(store)).run(np.ones(8), store_data=[data])
    assert data["sum"] is total and type(data["twice"]) is np.ndarray and data["twice"][0] == 16


def test_a_store_may_write_through_a_view_of_its_own_precision_only(machine):
    def narrow(buffer, offset, value, data):
        buffer.view(np.complex64)[offset] = value

    def real_parts(buffer, offset, value, data):
        buffer.view(np.float64)[2 * offset] = value.real

    with pytest.raises(TypeError, match="writes complex64 through a view .* complex128"):
        square(machine, store=pg.jit(narrow)).run(X)
    output = square(machine, store=pg.jit(real_parts)).run(X).output
    assert np.allclose(output, np.fft.fft2(X).real)


def on_a_line(machine, **callbacks):
    return pg.plan_fft(machine, LINE, LINE, **{role: pg.jit(f) for role, f in callbacks.items()})


@pytest.mark.parametrize(
    ("shape", "write"),
    [
        (2, "data[offset % 2] += abs(value)"),
        (2, "data[offset % 2] += 1"),
        ((2, 2), "data[offset % 2, offset // 4] += 1"),
        ((2, 1), "data.ravel()[offset % 2] += 1"),
        (2, "data[list(offset % 2)] += 1"),
        (2, "data.put(offset % 2, data[offset % 2] + 1)"),
        (2, "buffer[offset // 2] = value"),
    ],
)
def test_a_store_that_would_lose_updates_is_refused(machine, shape, write):
    exec(f"def store(buffer, offset, value, data): {write}", cell := {})
    with pytest.raises(ValueError, match="several values to one element.*np.add.at"):
        on_a_line(machine, store=cell["store"]).run(np.ones(8), store_data=[np.zeros(shape)])


def test_a_callback_can_print_what_it_is_given(machine, capsys):
    def load(buffer, offset, data):
        print(buffer, repr(data))
        return buffer[offset]

    on_a_line(machine, load=load).run(np.ones(8), load_data=[np.arange(2)])
    assert capsys.readouterr().out == f"{np.ones(8, complex)} array([0, 1])\n"


def test_a_store_can_add_into_bins_as_an_atomic_does_and_set_a_flag(machine):
    def store(buffer, offset, value, data):
        np.add.at(data["bins"], offset % 2 - data["shift"], abs(value))
        data["seen"][offset // 8] = 1

    plan, data = on_a_line(machine, store=store), dict(bins=np.zeros(2), seen=np.zeros(1), shift=0)
    plan.run(np.eye(8)[0], store_data=[data])
    assert (list(data["bins"]), list(data["seen"])) == ([4, 4], [1])
    with refused("hipErrorIllegalAddress", "offset -1 of data"):
        plan.run(np.eye(8)[0], store_data=[data | {"shift": 1}])


def test_a_function_pointers_captured_array_is_guarded_and_then_put_back(machine):
    window = kept = np.ones(8)
    load = pg.function_pointer(lambda b, o, d: window[o - 1], machine.devices[0])
    with refused("hipErrorIllegalAddress", "offset -1 of window"):
        on_a_line(machine).run(np.ones(8), load=load)
    assert window is kept


@pytest.mark.parametrize("narrow", [np.float32, np.complex64])
def test_a_load_of_less_precision_than_its_plan_is_refused(machine, narrow):
    load = pg.jit(lambda buffer, offset, data: np.ones(offset.size, narrow))
    with pytest.raises(TypeError, match="would not widen"):
        pg.plan_fft(machine, LINE, LINE, load=load).run(np.ones(8))
    for options in ({"precision": "single"}, {"input_dtype": np.float32}):
        assert pg.plan_fft(machine, LINE, LINE, load=load, **options).run(np.ones(8)).output[0] == 8
