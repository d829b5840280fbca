"""What lesson 15 claims, and how it judges answers that a model wrote."""

import json
import math
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest

import papergpu as pg
from papergpu.checker.outcomes import run
from papergpu.checker.sources import fingerprint
from papergpu.exercises import lesson, universe

from .conftest import NOTEBOOKS

NOTEBOOK = NOTEBOOKS / "15-a-solver-of-your-own.ipynb"
DT = 0.00055
pytestmark = pytest.mark.usefixtures("unwatched")


def defined_in(*ids):
    """The names that these cells of the notebook define."""
    cells = {cell["id"]: cell for cell in json.loads(NOTEBOOK.read_bytes())["cells"]}
    names = {}
    for each in ("imports", *ids):
        exec("".join(cells[each]["source"]), names)
    return names


def numpy_run(psi, dt, steps):
    """Written apart from the lesson's code, so that they share no mistake."""
    ks = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in psi.shape), indexing="ij")
    k2 = sum(k**2 for k in ks)
    green, drift = -1 / np.where(k2 == 0, np.inf, k2), np.exp(-0.5j * dt * k2)
    for _ in range(steps):
        v = np.fft.ifftn(green * np.fft.fftn(abs(psi) ** 2)).real
        psi = np.fft.ifftn(drift * np.fft.fftn(psi * np.exp(-1j * dt * v)))
    return psi


def test_the_opening_grows_a_web_and_its_grid_is_fine_enough(opening, monkeypatch):
    """The lesson itself prints that the GPUs match NumPy, so NumPy stands in for them here."""

    def evolve(make_step, psi, dt, steps, every):
        return psi, numpy_run(psi, dt, steps)

    monkeypatch.setattr(universe, "evolve", evolve)
    first, last = opening(15)["frames"]
    assert np.max(abs(first) ** 2) < 1.5 * np.mean(abs(first) ** 2) < np.max(abs(last) ** 2) / 20
    power = abs(np.fft.fftn(last)) ** 2  # energy is kept even on a grid that is too coarse
    assert power[universe.all_k_squared(last.shape) > 110**2].sum() < 1e-3 * power.sum()


def test_the_lesson_shows_the_code_that_made_its_picture():
    names = defined_in("make-filter", "make-step")
    for name in ("make_filter", "make_step"):
        assert fingerprint(names[name]) == fingerprint(vars(universe)[name])


@pytest.mark.parametrize("shape", [(10, 13), (9, 6, 7)])
def test_the_same_code_is_right_in_two_and_three_dimensions(shape):
    psi = universe.ripples(shape)
    last = universe.evolve(universe.make_step, psi, DT, 3, 3)[-1]
    assert np.allclose(last, numpy_run(psi, DT, 3))
    assert not np.allclose(last, numpy_run(psi, 1.01 * DT, 3))


def test_a_small_ripple_grows_at_the_rate_that_theory_gives():
    """Linearised, a ripple at rest grows as cosh(t sqrt(density - k^4 / 4))."""
    x = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    psi = np.sqrt(100 * (1 + 1e-5 * np.cos(3 * x))) * np.ones((4, 1), complex)
    density = abs(numpy_run(psi, 0.0004, 500)) ** 2
    growth = (density[0, 0] / 100 - 1) / 1e-5
    assert growth == pytest.approx(np.cosh(0.2 * np.sqrt(100 - 3**4 / 4)), rel=0.003)


def test_the_energys_error_halves_with_the_step():
    psi, errors = universe.ripples((96, 96)), []
    for steps in (20, 40):
        motion, gravity = universe.energies(numpy_run(psi, 40 * DT / steps, steps))
        errors.append(abs(motion + gravity - sum(universe.energies(psi))) / motion)
    assert errors[1] < 0.06
    assert errors[0] / errors[1] == pytest.approx(2, rel=0.1)


def test_slabs_count_axes_as_numpy_does():
    machine = pg.Machine(devices=2)
    assert universe.slabs(machine, (4, 6, 8), -2) == pg.split((4, 6, 8), (1, 2, 1))
    with pytest.raises(IndexError, match="axis 2"):
        universe.slabs(machine, (4, 6), 2)


def test_a_slip_in_making_a_universe_is_named():
    with pytest.raises(TypeError, match="seed"):
        universe.ripples((8, 8), seed="mine")
    with pytest.raises(ValueError, match="every"):
        universe.evolve(universe.make_step, np.ones((8, 8)), DT, 1, every=0)
    frames = universe.evolve(universe.make_step, np.ones((8, 8)), DT, 1, 1)  # real will do
    with pytest.raises(ValueError, match="Pick one frame"):
        universe.paint(frames)


def edited(name, *changes):
    """A solution as it is printed, with each (old, new) pair of `changes` made to it."""
    source = getattr(lesson(15), name).solution().detail
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    names = vars(universe) | {"math": math, "np": np, "pg": pg, "__name__": "learner"}
    exec(source, names)
    return names[name]


K, GRAVITY, LEAN, FAST = (exercise.name for exercise in lesson(15))
WRAP, SUM = "np.where(place < n / 2, place, place - n)", "total + k**2"
FACTOR, SCALE = "pull(k_squared(shape, brick, np.arange(values.size)))", "1 / math.prod(shape)"
SHARE = "forward.set_work_areas(areas)\n    inverse.set_work_areas(areas)"
STORE, DATA = ", store=pg.jit(multiply)", ", store_data=columns.bricks"
BACK, LAUNCH = "inverse.execute(spectrum, field)", "gpu.launch(multiply, buffer, dtype=complex)"
OWN = "forward.auto_allocate(), inverse.auto_allocate()"
ATTACH = "shared.attach(forward)\n        shared.attach(inverse)"
PIPELINED = ("real=real,", 'real=real, schedule="pipelined",')
UNFUSED = (
    STORE, "", DATA + ")",
    ")\n            for g, b, s in zip(machine.devices, columns.bricks, spectrum):"
    "\n                g.launch(lambda v: v * factor(k_squared(shape, b, np.arange(v.size)))"
    " / math.prod(shape), s, dtype=complex)",
)  # fmt: skip
BY_TABLE = "np.fft.fftfreq(n, 1 / n)[place]"
WRONG = [
    (K, "forgets where", "brick.lower[axis] + ", ""),
    (K, "as a whole array", "brick.lower[axis] + ", "", "e(shape)", "e(brick.shape)"),
    (K, "negative wave numbers", WRAP, "place"),
    (K, "unravel them", "offset, brick.shape", "offset, shape"),
    (K, "unravel them", "offset, brick.shape", "offset, shape", WRAP, BY_TABLE),
    (K, "along the whole axis", "e(shape)", "e(brick.shape)", WRAP, BY_TABLE),
    (K, "not at the brick's", "enumerate(shape)", "enumerate(brick.shape)"),
    (K, "waves per point", WRAP, "np.fft.fftfreq(n)[place]"),
    (K, "factor of 2π", WRAP, "2 * np.pi * n * np.fft.fftfreq(n)[place]"),
    (K, "not in the middle", WRAP, "place - n // 2"),
    (K, "two axes only", "enumerate(shape)", "enumerate(shape[:2])"),
    (K, "Only the last", SUM, "k**2"),
    (K, "odd n", "n / 2", "n // 2"),
    (K, "Square each", SUM, "total + k", "return total", "return total**2"),
    (K, "without squaring", SUM, "total + k"),
    (K, "square root", "return total", "return total**0.5"),
    (K, "minus sign", "return total", "return -total"),
    (K, "order of `offset`", "(offset, brick", "(np.arange(brick.size), brick"),
    (K, "flat array", "return total", "return total.reshape(brick.shape)"),
    (K, "np.where", WRAP, "place if place < n / 2 else place - n"),
    (K, "`brick.lower` first", "brick.lower[axis] + ", "", WRAP, WRAP + " + brick.lower[axis]"),
    (GRAVITY, "may be three", "*shape[:-1], shape[-1]", "shape[0], shape[1]"),
    (GRAVITY, "field of floats", "real=True, ", "", ", real=True", "", "e, halved", "e, shape"),
    (LEAN, "no fixed order", "brick, offset))", "brick, np.arange(value.size)))"),
    (LEAN, "sees the field", STORE, "", DATA, "", "inverse=True", "inverse=True" + STORE,
     BACK, BACK[:-1] + DATA + ")", "data=columns", "data=rows"),
    (FAST, "not the halved one", "k_squared(shape", "k_squared(spectrum_shape"),
    (FAST, "own layout's bricks", "=columns.bricks", "=slabs(machine, shape, 1).bricks"),
    (FAST, "single precision reads", "real=real,", 'real=real, precision="single",'),
    (FAST, "is real", "abs(psi) ** 2", "psi**2"),
    (GRAVITY, "return a function", "return apply", "pass"),
    (GRAVITY, "n // 2 + 1", "(machine, halved", "(machine, shape"),
    (GRAVITY, "n // 2 + 1", "// 2 + 1", "// 2"),
    (GRAVITY, "real=True", "real=True, inverse", "inverse"),
    (GRAVITY, "real=True", "columns, real=True", "columns"),
    (GRAVITY, "inverse=True", "inverse=True, ", ""),
    (GRAVITY, "144 times", ", scale=scale", ""),
    (GRAVITY, "scale it once", SCALE, "1 / math.prod(halved)"),
    (GRAVITY, "not the halved one", "k_squared(shape", "k_squared(halved"),
    (GRAVITY, "dtype=complex", ", dtype=complex", ""),
    (GRAVITY, "too small", "columns, complex", "columns, float"),
    (GRAVITY, "gathers", "halved, axis=1", "halved, axis=0"),
    (GRAVITY, "k² itself", "pull(", "("),
    (GRAVITY, "wrong sign", "pull(", "-pull("),
    (GRAVITY, "where k is 0", "* pull(", "/ -("),
    (GRAVITY, "Only the mean", "* pull(", "/ -np.maximum(1, "),
    (GRAVITY, "first brick's", "brick = brick", "brick = columns.bricks[0]"),
    (GRAVITY, "rows' bricks", "columns.bricks", "rows.bricks"),
    (GRAVITY, "as it was", LAUNCH, "pass"),
    (GRAVITY, "as it was", BACK, "inverse.execute(spectrum, new_field(machine, rows, float))"),
    (GRAVITY, "through the host", BACK, "machine.download(spectrum[0]), " + BACK),
    (GRAVITY, "sends too much", BACK, f"{BACK}, forward.execute(field, spectrum), {BACK}"),
    (LEAN, "store_data", DATA, ""),
    (LEAN, "as it was", DATA, "", STORE, ""),
    (LEAN, "Pass the brick", "(shape, brick,", "(shape, columns.bricks[0],"),
    (LEAN, "first brick's", "=columns.bricks", "=columns.bricks[:1] * len(areas)"),
    (LEAN, "rows' bricks", "=columns.bricks", "=rows.bricks"),
    (LEAN, "write", "buffer[offset] = value", "return value"),
    (LEAN, "`value`", "= value *", "= buffer[offset] *"),
    (LEAN, "pg.jit", "pg.jit(multiply)", "multiply"),
    (LEAN, "whatever `factor`", "* factor(", "* pull("),
    (GRAVITY, "divides where", "pull(", "-("),
    (GRAVITY, "twice", LAUNCH, f"{LAUNCH}, {LAUNCH}"),
    (GRAVITY, "last brick's", "brick = brick", "brick = columns.bricks[-1]"),
    (LEAN, "k² itself", "* factor(", "* ("),
    (LEAN, "mirrored", "inverse=True, ", ""),
    (LEAN, "108 times", SCALE, "1"),
    (LEAN, "allocates on each call", SHARE, "forward.set_work_areas(areas)"),
    (LEAN, "plans share", SHARE, OWN, "gpu.malloc(size)", "None"),
    (LEAN, "larger of their two", "gpu.malloc(size)", "gpu.malloc(2 * size)"),
    (LEAN, "smaller than the plan needs", "map(max,", "map(min,"),
    (LEAN, "plans once", BACK, f"{BACK}, pg.plan_fft(machine, rows, columns{STORE})"),
    (LEAN, "no kernel of your own", BACK,
     f"{BACK}, machine.devices[0].launch(np.positive, field[0])"),
    (FAST, "does not drift", "drift(field)", "pass"),
    (FAST, "check the sign", "-1j * dt * v", "1j * dt * v"),
    (FAST, "half in it", "-0.5j", "-1j"),
    (FAST, "the kick is not", "abs(psi) ** 2", "abs(psi)"),
    (FAST, "the drift is not", "-0.5j", "0.5j"),
    (FAST, "Kick first", "drift(field)", "pass",
     "def step(field):", "def step(field):\n        drift(field)"),
    (FAST, "no effect", "-1j * dt * v", "0 * v"),
    (FAST, "too small", ", out_dtype=float", ""),
    (FAST, "floats cannot be used as a complex", "[complex, float]", "complex"),
    (FAST, "floats needs a plan with `real=True`", "(*shape[:-1], shape[-1] // 2 + 1), real=True",
     "shape, real=False"),
    (FAST, "step is the same whatever `dt`", "* dt *", "* 0.00055 *"),
    (FAST, "kick is the same whatever `dt`", "-1j * dt", "-1j * 0.00055"),
    (FAST, "drift is the same whatever `dt`", "-0.5j * dt", "-0.5j * 0.00055"),
    (FAST, "overwritten while it is still needed", "density, psi, v", "density, v, psi"),
    (FAST, "another `dt`", "* dt *", "* 0.02 *"),
    (FAST, "not in 2-D", "*shape[:-1], shape[-1]", "shape[0], shape[1], shape[2]"),
    (FAST, "on 4 GPUs", "slabs(machine, spectrum_shape, axis=1)",
     "pg.split(spectrum_shape, (1, 8, 1)[: len(shape)])"),
    (FAST, "largest plan first", "    # The", "    early = lean(pull, HALVED, True)\n    #",
     "gravity(potential)", "early(potential)", "HALVED", "(*shape[:-1], shape[-1] // 2 + 1)"),
    (FAST, "too big", ATTACH, OWN),
    (FAST, "while it allocates", ATTACH, "pass"),
    (FAST, "fewer bytes", *UNFUSED),
    (FAST, "on the host", "    # The", "    table = all_k_squared(shape)\n    #"),
    (FAST, "same work", "real=real,",
     'real=real, schedule="phased" if machine.data else "pipelined",'),
    (FAST, "same work", "float])", "float], count=None if machine.data else 1)"),
]  # fmt: skip


@pytest.mark.parametrize("case", WRONG, ids=lambda case: f"{case[0]}-{case[1]}")
def test_a_wrong_answer_is_named(case):
    name, words, *changes = case
    feedback = getattr(lesson(15), name).check(edited(name, *changes))
    assert (feedback.status, feedback.named) == ("wrong", True), feedback
    assert words in feedback.message, feedback


@pytest.mark.parametrize(("name", "panels"), [(K, 2), (GRAVITY, 2), (LEAN, 1)])
def test_the_check_draws_the_answer(name, panels):
    exercise = getattr(lesson(15), name)
    run(exercise.observe, exercise.answer, exercise.cases[0], False, None).picture()
    assert sum(ax.has_data() for ax in plt.gcf().axes) == panels
    plt.close("all")


def test_a_line_of_ours_inside_a_callback_is_not_called_the_learners():
    feedback = lesson(15).make_lean_filter.check(edited(LEAN, "=columns.bricks", "=[columns] * 3"))
    assert "has no `.slices`" in feedback.message and "brick.slices" not in feedback.detail


def test_a_third_design_meets_the_budgets_and_may_set_up_on_its_first_call():
    """The solution fuses, and the other answer is in single precision. This one does neither."""
    make = edited(FAST, *UNFUSED, *PIPELINED)

    def lazily(*arguments):
        step = cache(lambda: make(*arguments))
        return lambda field: step()(field)

    feedback = lesson(15).make_fast_step.check(lazily)
    assert feedback.passed, feedback
    assert "at its peak: 2 × field 2 GiB, shared area 5.75 GiB," in feedback.detail
