"""A plan whose buffers share bytes gives the right answer, or is refused."""

import numpy as np
import pytest
from cases import input_for, noise, transforms
from hypothesis import given
from hypothesis import strategies as st

import papergpu as pg
from papergpu.extras.explain import error_ratio, numpy_answer

X = noise((4, 4))


def square(machine, devices=None, **options):
    sides = pg.split((4, 4), (2, 1), devices), pg.split((4, 4), (1, 2), devices)
    return pg.plan_fft(machine, *sides, **options)


def laid_out(flat, brick):
    strides = [flat.itemsize * stride for stride in brick.strides]
    return np.lib.stride_tricks.as_strided(flat, brick.shape, strides)


def execute(plan, inputs, outputs):
    for brick, buffer in zip(plan.source.bricks, inputs, strict=True):
        plan.machine.upload(buffer, X[brick.slices])
    plan.execute(inputs, outputs)
    return np.hstack([plan.machine.download(buffer, complex, (4, 2)) for buffer in outputs])


def test_overlaps_that_would_corrupt_are_refused_by_name(machine):
    plan = square(machine, strategy="gather_scatter")
    inputs, outputs = ([gpu.malloc(4096) for gpu in machine.devices[:2]] for _ in range(2))
    plan.set_work_areas([outputs[0], None, None, None])
    with pytest.raises(ValueError, match="Output brick 0 overlaps work area 0"):
        execute(plan, inputs, outputs)
    plan, inputs = square(machine, [0, 0]), [machine.malloc(128) for _ in range(2)]
    used = machine.devices[0].used_bytes
    for offset in (0, 16):
        with pytest.raises(ValueError, match="Output brick . overlaps output brick"):
            execute(plan, inputs, [outputs[0], outputs[0].at(offset)])
    assert machine.devices[0].used_bytes == used


@pytest.mark.parametrize("strategy", ["exchange", "gather_scatter"])
def test_harmless_overlaps_still_give_the_right_answer(machine, strategy):
    plan = square(machine, strategy=strategy)
    buffers = [gpu.malloc(4096) for gpu in machine.devices[:2]]
    assert np.allclose(execute(plan, buffers, buffers), np.fft.fft2(X))
    # Two bricks whose rows interleave, which together are the whole array.
    halves = [pg.Brick((0, left), (4, left + 2), 0, (4, 1)) for left in (0, 2)]
    plan = pg.plan_fft(machine, plan.source, pg.Layout((4, 4), halves), strategy=strategy)
    whole = machine.malloc(256)
    execute(plan, buffers, [whole, whole.at(32)])
    assert np.allclose(machine.download(whole, complex, (4, 4)), np.fft.fft2(X))


def test_a_work_area_cannot_hold_an_input(machine):
    columns = pg.split((4, 4), (1, 2), [0, 0])
    plan = pg.plan_fft(machine, columns, columns, strategy="gather_scatter")
    block, outputs = machine.malloc(1024), [machine.malloc(128) for _ in range(2)]
    plan.set_work_area(block)
    with pytest.raises(ValueError, match="Input brick 0 overlaps work area 0"):
        execute(plan, [block, block.at(128)], outputs)


@given(transforms().filter(lambda arguments: arguments["in_place"]))
def test_an_output_may_replace_its_input_even_if_the_plan_is_not_in_place(arguments):
    plan = pg.plan_fft(**arguments | {"in_place": False})
    machine, sizes = plan.machine, map(max, plan.input_bytes, plan.output_bytes)
    buffers = [machine.devices[b.device].malloc(next(sizes)) for b in plan.source.bricks]
    x, output = input_for(plan), np.empty(plan.target.shape, plan.output_dtype)
    for brick, buffer in zip(plan.source.bricks, buffers, strict=True):
        laid_out(flat := np.zeros(brick.span, x.dtype), brick)[...] = x[brick.slices]
        machine.upload(buffer, flat)
    plan.execute(buffers, buffers)
    for brick, buffer in zip(plan.target.bricks, buffers, strict=True):
        output[brick.slices] = laid_out(machine.download(buffer, output.dtype, brick.span), brick)
    assert error_ratio(plan, output, numpy_answer(plan, x)) <= 1
    assert machine.timeline.races == []


@given(
    st.lists(st.integers(0, 100), min_size=3, max_size=3),
    st.sampled_from(["exchange", "gather_scatter"]),
    st.sampled_from(["phased", "one_by_one", "pipelined"]),
)
def test_any_overlap_gives_the_right_answer_or_is_refused(places, strategy, schedule):
    machine = pg.Machine(devices=2)
    plan, block = square(machine, strategy=strategy, schedule=schedule), machine.malloc(4096)
    first = [block.at(8 * (place - place % 2)) for place in places]
    second = [machine.devices[1].malloc(1024) for _ in places]
    plan.set_work_areas([first[2], second[2]])
    try:
        output = execute(plan, [first[0], second[0]], [first[1], second[1]])
    except ValueError as error:
        assert "overlaps" in str(error)
    else:
        assert np.allclose(output, np.fft.fft2(X))
