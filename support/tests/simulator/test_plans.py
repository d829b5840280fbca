import pickle
import warnings
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from cases import input_for, noise, refused, slabs, transforms
from hypothesis import given

import papergpu as pg
from papergpu.extras.explain import error_ratio, numpy_answer


@given(transforms())
def test_any_plan_matches_numpy_twice_and_leaves_nothing_behind(arguments):
    plan = pg.plan_fft(**arguments)
    for seed in (0, 1):
        x = input_for(plan, seed)
        before = x.copy()
        run = plan.run(x)
        assert error_ratio(plan, run.output, numpy_answer(plan, x)) <= 1
        assert run.output.dtype == plan.output_dtype
        assert np.array_equal(x, before)
    assert all(device.used_bytes == 0 for device in plan.machine.devices)
    assert run.timeline.events == plan.estimate().events
    assert plan.machine.timeline.peak_bytes == plan.estimate().peak_bytes


@given(transforms())
def test_the_dependencies_are_enough(arguments):
    """Executing in the order of the timeline, not of the list, must give the same answer."""
    plan = pg.plan_fft(**arguments)
    x, events = input_for(plan), plan.estimate().events
    for moment in ("start", "end"):
        steps = sorted(plan.steps, key=lambda step: getattr(events[step.id], moment))
        assert np.array_equal(plan.with_steps(steps).run(x).output, plan.run(x).output)


def test_the_tolerance_can_fail(machine):
    plan, x = slabs(machine), noise((8, 8, 8))
    assert error_ratio(plan, np.fft.fftn(x) * (1 + 1e-13), np.fft.fftn(x)) > 1
    assert not error_ratio(plan, np.fft.fftn(x) * np.nan, np.fft.fftn(x)) <= 1


def test_the_inverse_is_not_normalised(machine):
    x = noise((8, 8, 8))
    assert np.allclose(slabs(machine, inverse=True).run(np.fft.fftn(x)).output, 512 * x)


@pytest.mark.parametrize(
    ("source", "target", "options", "strategy", "reason"),
    [
        ((4, 1, 1), (1, 4, 1), {}, "exchange", "one exchange"),
        ((4, 1, 1), (1, 4, 1), {"in_place": True}, "exchange", "one exchange"),
        ((4, 1, 1), (1, 4, 1), {"real": True}, "exchange", "one exchange"),
        ((2, 2, 1), (1, 2, 2), {}, "exchange", "in between"),
        ((2, 2, 1), (4, 1, 1), {}, "exchange", "in between"),
        ((1, 1, 1), (4, 1, 1), {}, "exchange", "one exchange"),
        ((4, 1, 1), (4, 1, 1), {}, "gather_scatter", "axis 0 is cut on both sides"),
        ((2, 2, 1), (1, 2, 2), {"real": True}, "gather_scatter", "is real"),
        ((2, 2, 1), (1, 2, 2), {"in_place": True}, "gather_scatter", "in place"),
        ((1, 1, 4), (4, 1, 1), {"real": True}, "gather_scatter", "real side"),
        ((4, 1, 1), (1, 1, 4), {"real": True}, "exchange", "one exchange"),
        ((4, 1, 1), (4, 1, 1), {"axes": (1, 2)}, "gather_scatter", "batch"),
        ((4, 1, 1), (1, 1, 4), {"axes": (2,)}, "gather_scatter", "no axis is left"),
        ((1, 1, 1), (1, 1, 1), {}, "single", "one brick"),
    ],
)
def test_the_strategy_is_rocffts(machine, source, target, options, strategy, reason):
    spectrum = (8, 8, 5) if options.get("real") else (8, 8, 8)
    plan = pg.plan_fft(machine, pg.split((8, 8, 8), source), pg.split(spectrum, target), **options)
    assert plan.strategy == strategy
    assert reason in plan.reason


@pytest.mark.parametrize(("length", "strategy"), [(10007, "gather_scatter"), (10000, "exchange")])
def test_a_large_prime_factor_falls_back(machine, length, strategy):
    plan = pg.plan_fft(machine, pg.split((16, length), (4, 1)), pg.split((16, length), (1, 4)))
    assert (plan.strategy, "prime" in plan.reason) == (strategy, length == 10007)


def test_a_forced_batch_split_sends_nothing(machine):
    layout = pg.split((4, 8), (4, 1))
    plan = pg.plan_fft(machine, layout, layout, axes=[1], strategy="exchange")
    assert [step.kind for step in plan.steps] == ["transform"] * 4


def test_work_memory_is_about_what_upstream_takes(machine):
    n = 8**3 * 16
    assert slabs(machine).work_bytes == (2.75 * n / 4,) * 4
    same, other = pg.split((8, 8, 8), (4, 1, 1)), pg.split((8, 8, 8), (1, 4, 1))
    assert pg.plan_fft(machine, same, same).work_bytes == (n, 0, 0, 0)
    assert pg.plan_fft(machine, other, other).work_bytes == (2 * n, 0, 0, 0)


@pytest.mark.parametrize("name", ["mi300x", "h100"])
def test_slabs_cost_what_the_formula_says(name):
    machine = pg.Machine(name, 4)
    p, brick = machine.profile, 256**3 * 16 / 4
    pieces_a_link = 1 if name == "mi300x" else 3
    sends = p["link_latency"] + pieces_a_link * brick / 4 / p["link_bandwidth"]
    kernels = 10 * brick / p["memory_bandwidth"] + 11 * p["kernel_latency"]
    total = p["plan_call_seconds"] + kernels + sends
    assert slabs(machine, 256).estimate().seconds == pytest.approx(total)


def test_pencils_talk_only_within_rows_and_columns():
    shape = (24, 24, 24)
    plan = pg.plan_fft(
        pg.Machine("h100", 12), pg.split(shape, (3, 4, 1)), pg.split(shape, (1, 3, 4))
    )
    assert sum(step.kind == "send" for step in plan.steps) == 12 * (3 + 4 - 2)


def test_pricing_allocates_nothing_and_running_refuses_early():
    machine = pg.Machine("h100", 8)
    plan = slabs(machine, 4096)
    assert not plan.estimate().fits
    with pytest.raises(ValueError, match="estimate"):
        plan.run([0j])  # before it looks at the array, which a 32-bit NumPy could not describe
    assert machine.timeline.events == []


def test_too_many_steps_are_counted_and_refused():
    with pytest.raises(ValueError, match=f"{3 * 1024**2 + 1024:,} steps"):
        slabs(pg.Machine("h100", 1024), 1024)


def test_running_out_of_device_memory_loses_none():
    machine = pg.Machine("mi300x", 4, memory_bytes=5000)
    with refused("hipErrorOutOfMemory", "work area"):
        slabs(machine).run(noise((8, 8, 8)))
    assert [device.used_bytes for device in machine.devices] == [0] * 4


def test_bad_arguments_are_named(machine):
    square = pg.split((8, 8), (2, 1))
    with refused("rocfft_status_failure", "must be 8x5"):
        pg.plan_fft(machine, square, square, real=True)
    with refused("rocfft_status_failure", "8x8 and the target is 8, but"):
        pg.plan_fft(machine, square, pg.split((8,), (1,)), real=True)
    with refused("hipErrorInvalidDevice", "device 7"):
        pg.plan_fft(machine, square, pg.split((8, 8), (1, 2), devices=[0, 7]))
    with refused("rocfft_status_failure", "In place"):
        pg.plan_fft(machine, square, pg.split((8, 8), (1, 2), devices=[1, 0]), in_place=True)
    with refused("rocfft_status_invalid_arg_value", "finite"):
        pg.plan_fft(machine, square, square, scale=float("nan"))
    with refused("rocfft_status_invalid_dimensions", "1 to 3"):
        pg.plan_fft(machine, square, square, axes=())
    for options in ({"axes": (0, -2)}, {"axes": (2,)}, {"precision": "half"}, {"strategy": "a"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            pg.plan_fft(machine, square, square, **options)
    real = pg.plan_fft(machine, square, pg.split((8, 5), (1, 2)), real=True)
    with pytest.raises(TypeError, match="complex"):
        real.run(noise((8, 8)))
    with pytest.raises(ValueError, match=r"shape \(8, 7\)"):
        real.run(np.ones((8, 7)))


def test_execute_works_on_the_callers_buffers(machine):
    plan, x = slabs(machine, in_place=True), noise((8, 8, 8))
    buffers = [d.malloc(size) for d, size in zip(machine.devices, plan.input_bytes, strict=True)]
    for brick, buffer in zip(plan.source.bricks, buffers, strict=True):
        machine.upload(buffer, x[brick.slices])
    with refused("hipErrorIllegalAddress", "Input brick 0 is for GPU 0"):
        plan.execute(buffers[::-1])
    with refused("hipErrorIllegalAddress", "reaches"):
        plan.execute([buffers[0].at(16), *buffers[1:]])
    timeline = plan.execute(buffers)
    assert pickle.loads(pickle.dumps(timeline)).events == timeline.events == plan.estimate().events
    assert not hasattr(timeline, "second")
    parts = [machine.download(buffer, complex, (8, 2, 8)) for buffer in buffers]
    assert np.allclose(np.concatenate(parts, axis=1), np.fft.fftn(x))


def test_edited_steps_are_what_runs(machine):
    plan, x = slabs(machine), noise((8, 8, 8))
    silent = plan.with_steps(step for step in plan.steps if step.kind != "send")
    assert not np.allclose(silent.run(x).output, np.fft.fftn(x))
    assert silent.estimate().seconds < plan.estimate().seconds
    first = plan.steps[0]
    with pytest.raises(FrozenInstanceError):
        first.scale = 2
    with refused("hipErrorIllegalAddress", "bytes into input"):
        plan.with_steps([replace(first, src=first.src._replace(start=1))])
    with refused("hipErrorIllegalAddress", "GPU 1's memory"):
        plan.with_steps([replace(first, dst=plan.steps[1].dst)])
    with pytest.raises(ValueError, match="cannot run code"):
        plan.with_steps(replace(step, scale=2.0) for step in plan.steps)


def test_an_exchange_forced_on_one_axis_says_that_it_gathers(machine):
    line = pg.split((64,), (4,))
    plan = pg.plan_fft(machine, line, line, strategy="exchange")
    assert plan.strategy == "gather_scatter" and "one axis alone" in plan.reason


@pytest.mark.parametrize(
    ("shape", "bad", "warns"),
    [
        ((8,), (4,), True),
        ((8,), (0,), True),
        ((7,), (3,), False),
        ((8, 8), (1, 4), True),
        ((8, 8), (1, 3), False),
    ],
)
def test_a_real_inverse_warns_once_of_a_spectrum_that_no_real_array_has(machine, shape, bad, warns):
    spectrum = np.fft.rfftn(noise(shape, float))
    spectrum[bad] += 4j
    grid = (1, 4)[: len(shape)]
    source, target = pg.split(spectrum.shape, grid), pg.split(shape, grid[::-1])
    plan = pg.plan_fft(machine, source, target, real=True, inverse=True, scale=1 / np.prod(shape))
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        output = plan.run(spectrum).output
    assert ["not the spectrum of any real array" in str(w.message) for w in said] == [True] * warns
    assert np.allclose(output, np.fft.irfftn(spectrum, shape, range(len(shape))))


@pytest.mark.filterwarnings("error")
def test_bricks_that_hold_only_rounding_errors_are_no_bad_spectrum(machine):
    field = np.zeros((12, 12))
    field[1, :] = noise(12, float)
    layouts = pg.split((12, 7), (1, 4)), pg.split((12, 12), (4, 1))
    plan = pg.plan_fft(machine, *layouts, real=True, inverse=True, scale=1 / 144)
    assert np.allclose(plan.run(np.fft.rfft2(field) * (1 + 1e-15 * noise((12, 7)))).output, field)
