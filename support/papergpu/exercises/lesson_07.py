"""Lesson 07: Callbacks across GPUs."""

from dataclasses import replace
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, kind_of, require, require_type, same

# The faulty libraries of loads_once differ in which of the plan's transforms run the load callback.
AXES_THAT_LOAD = {"loads once": [(2,)], "loads twice": [(2,), (0,)], "never loads": []}


def global_index(offset: Any, brick: Any) -> tuple[Any, Any]:
    row, column = divmod(offset, brick.strides[0])
    return row + brick.lower[0], column + brick.lower[1]


def _diagnose_index(got: Any, wanted: Any, offset: Any, brick: Any) -> str:
    if len(got) != 2 or any(np.shape(part) != offset.shape for part in got):
        return "Return two arrays, all the rows and then all the columns, each as long as `offset`."
    if np.any(np.mod(got, 1)):
        return "An index is a whole number. Divide with `//`, not `/`."
    if same(got[::-1], wanted, 0):
        return "Give the row first, then the column."
    right = [same(got[axis], wanted[axis], 0) for axis in (0, 1)]
    by_width = divmod(offset, brick.shape[1])
    if any(same(got[i], by_width[i] + brick.lower[i], 0) and not right[i] for i in (0, 1)):
        return "The brick's width leaves out the padding. Both `//` and `%` need `strides[0]`."
    if right[0]:
        return "The rows are right. A column is the remainder, plus the brick's first column."
    if right[1]:
        return "The columns are right. A row is the quotient, plus the brick's first row."
    return "A new row starts every `brick.strides[0]` offsets. Divide first, then add the corner."


def cut_data(weights: Any, layout: Any) -> list[Any]:
    return [weights[brick.slices].ravel() for brick in layout.bricks]


def _diagnose_parts(got: Any, wanted: Any, weights: Any, layout: Any) -> str:
    if isinstance(got, dict) or len(got) != len(wanted):
        return f"Return a list with one array for each brick, {len(wanted)} here."
    if all(np.size(part) == weights.size for part in got):
        return "Every brick gets all the weights, so each reads the first ones."
    if same([np.ravel(part) for part in got], wanted, 0):
        return "The parts are right, but offsets are flat. Ravel each part."
    if same([np.sort(part) for part in got], wanted, 0):
        return "Each brick has its own weights, but in another order. Offsets go row by row."
    if same(np.concatenate(got), weights.ravel(), 0):
        return "Cutting the flat array works only for even row slabs. Use each brick's own slices."
    return "A brick has other weights than its own. `brick.slices` cuts along every axis."


def _draw_weights(answer: Any) -> str:
    weights, layout = np.add.outer(np.arange(12.0), np.arange(12.0)), pg.split((12, 12), (2, 2))
    seen = np.zeros_like(weights)
    for brick, data in zip(layout.bricks, answer(weights, layout), strict=True):
        seen[brick.slices] = data[np.arange(brick.size)].reshape(brick.shape)
    left, right = draw.row(2, "Four bricks look up data[offset]")
    draw.image(seen, "what your data gives them", (0, 22), ax=left)
    draw.image(weights, "the weights", (0, 22), ax=right)
    return "The weights that four bricks get from your data, beside the ramp that they should get."


def _read_placement(answer: Any) -> list[list[int]]:
    """The numbers of the steps that load, and of those that store."""
    advice = 'Answer in the form `{"load": [1, 2, 3], "store": [4]}`.'
    require_type(answer, dict, "a dict", advice)
    lists = [answer.get(role) for role in ("load", "store")]
    are_lists = all(isinstance(ids, list | tuple | set | np.ndarray) for ids in lists)
    detail = 'The keys "load" and "store" each need a list of step numbers, from 0 to 12.'
    require(are_lists and all(step in range(13) for ids in lists for step in ids), advice, detail)
    return [sorted(map(int, ids)) for ids in lists]


def _steps() -> Any:
    """The thirteen steps of the lesson's plan, which gathers the array on GPU 0."""
    rows = pg.split((64, 64), (2, 1))
    load, store = pg.jit(lambda b, o, d: b[o]), pg.jit(lambda b, o, v, d: None)
    return pg.plan_fft(pg.Machine("mi300x", 2), rows, rows, load=load, store=store).steps


def _diagnose_placement(got: list[list[int]], wanted: list[list[int]]) -> str:
    kinds = {step.kind for step in _steps() if step.id in got[0] + got[1]}
    if "send" in kinds:
        return "A send is a copy, and a copy cannot run code."
    if "transform" in kinds:
        return "The transform sees the gathered array. Offsets and data belong to bricks."
    if got == wanted[::-1]:
        return "That is the wrong way round. The load comes before the FFT, and the store after."
    for role, ids, right in zip(("load", "store"), got, wanted, strict=True):
        if extra := sorted(set(ids) - set(right)):
            end = "read `input`" if role == "load" else "write `output`"
            return f"Step {extra[0]} does not {end}, so it is no place for the {role}."
    return "There are two bricks, and each has its own load and its own store, once."


def _draw_placement(answer: Any) -> str:
    (loads, stores), steps = _read_placement(answer), _steps()
    (ax,) = draw.row(1, "The steps that you gave the ops to", height=1.9)
    ax.figure.set_figwidth(8)  # type: ignore[union-attr]
    for step in steps:
        ops = [op for op, ids in (("LOAD", loads), ("STORE", stores)) if step.id in ids]
        label = "\n".join([step.kind.replace("transform", "FFT"), *ops])
        ax.barh(step.device, 0.94, left=step.id - 0.47, color="#F2C56B" if ops else "#DDDDDD")
        ax.text(step.id, step.device, label, ha="center", va="center", size=8.5)
    ax.set(xlabel="step", xticks=range(len(steps)), xlim=(-0.6, len(steps) - 0.4), ylim=(1.5, -0.5))
    ax.set_yticks([0, 1], ["GPU 0", "GPU 1"])
    return f"The steps, with the load on {loads} and the store on {stores}."


def loads_once(run_with: Any) -> bool:
    x = np.random.default_rng(0).random((4, 4, 4))
    output = run_with(lambda buffer, offset, data: 2 * buffer[offset], x)
    return bool(np.allclose(output, np.fft.fftn(2 * x)))


def _try_test(test: Any, library: str) -> bool:
    """What the learner's test says about a library that behaves as `library` describes."""

    def run_with(load: Any, x: Any) -> Any:
        advice = "Pass the plain function first, and then the array. `run_with` applies `pg.jit`."
        require(callable(load), advice, f"run_with was given {kind_of(load)} as its callback.")
        layouts = pg.split((4, 4, 4), (2, 2, 1)), pg.split((4, 4, 4), (4, 1, 1))
        plan = pg.plan_fft(pg.Machine("mi300x", devices=4), *layouts, load=pg.jit(load))
        steps = [replace(step, load=step.axes in AXES_THAT_LOAD[library]) for step in plan.steps]
        return plan.with_steps(steps).run(x).output

    verdict = test(run_with)
    advice = (
        "`==` and `np.isclose` give a verdict for each element. `np.allclose` gives one for all."
    )
    require(not isinstance(verdict, np.ndarray), advice, "It gave an array, not True or False.")
    require_type(verdict, bool | np.bool_ | int, "True or False")
    return bool(verdict)


def _passes(*load_counts: int) -> Any:
    """A wrong loads_once, which passes the libraries that load so many times."""

    def test(run_with: Any) -> bool:
        spectrum = run_with(lambda buffer, offset, data: 2 * buffer[offset], np.ones((4, 4, 4)))
        return any(np.isclose(spectrum[0, 0, 0], 64 * 2**count) for count in load_counts)

    return test


EXERCISES = [
    Exercise(
        answer=global_index,
        cases=[
            (np.array([0, 1, 4]), pg.Brick((2, 0), (4, 4))),
            (np.array([0, 2, 3, 5]), pg.Brick((1, 5), (3, 8))),
            (np.array([0, 2, 5, 12]), pg.Brick((4, 2), (7, 5), strides=(5, 1))),
        ],
        keeps_input=True,
        diagnose=_diagnose_index,
        hints=(
            "First find the row and column inside the brick. Then add where the brick starts.",
            "`divmod(offset, brick.strides[0])` gives both. Add `brick.lower[0]` and "
            "`brick.lower[1]`.",
        ),
        why="The stride, not the brick's width, says where a new row begins, since offsets count "
        "the padding too. In a real callback, the corner and the stride arrive in its `data`.",
        mistakes={
            "That is the position inside the brick. Add the brick's lower corner.": (
                lambda offset, brick: divmod(offset, brick.strides[0])
            ),
            "`brick.shape` leaves out the padding. With it, a row is `strides[0]` long.": (
                lambda offset, b: np.add(np.unravel_index(offset, b.shape), np.vstack(b.lower))
            ),
        },
    ),
    Exercise(
        answer=cut_data,
        cases=[
            (np.arange(8).reshape(4, 2), pg.split((4, 2), (2, 1))),
            (np.arange(10).reshape(2, 5), pg.split((2, 5), (1, 2))),
            (np.arange(60).reshape(3, 4, 5), pg.split((3, 4, 5), (2, 1, 3))),
        ],
        keeps_input=True,
        diagnose=_diagnose_parts,
        picture=_draw_weights,
        hints=(
            "Each brick needs its own part of `weights`, laid out just as its own buffer is.",
            "Loop with `for brick in layout.bricks`, and take `weights[brick.slices]`. Offsets are "
            "flat, so `.ravel()` it.",
        ),
        why="Data that is cut like the array needs no index arithmetic at all: the same local "
        "offset finds an element and its weight.",
    ),
    Exercise(
        name="placement",
        answer={"load": [0, 2], "store": [11, 12]},
        observe=_read_placement,
        diagnose=_diagnose_placement,
        picture=_draw_placement,
        hints=(
            "The load belongs to whatever reads `input`, and the store to whatever writes "
            "`output`.",
            "Each brick has its own data, on its own GPU, so there are two of each.",
        ),
        why="The packs and unpacks at the two ends exist only to run the callbacks, on each "
        "brick's own GPU. The transform must then not run them again.",
        mistakes={
            "Those kernels work on GPU 0's temporary copies. Use each brick's own GPU.": (
                {"load": [4, 5], "store": [7, 9]}
            ),
            "With the transform as well, every element would be loaded and stored twice.": (
                {"load": [0, 2, 6], "store": [6, 11, 12]}
            ),
        },
    ),
    Exercise(
        answer=loads_once,
        observe=_try_test,
        cases=[(library,) for library in AXES_THAT_LOAD],
        hints=(
            "Choose a callback for which twice differs from once, and an input that is not "
            "all zeros.",
            "Let the callback return `2 * buffer[offset]`. Double your array yourself too, and "
            "compare its `np.fft.fftn` with the library's spectrum, using `np.allclose`.",
        ),
        why="A test can only see a bug that changes its result. A callback that only copies "
        "gives the same once or twice; one that doubles cannot.",
        mistakes={
            "Your test passes everything. With a callback that changes nothing, or an input of "
            "zeros, twice looks like once.": _passes(0, 1, 2),
            "Your reference leaves the callback out. Apply it once before NumPy's FFT.": _passes(0),
            "Your test passes a library that never loads. Check for the right answer, not against "
            "one wrong one.": _passes(0, 1),
            "Your test passes the library that loads twice. Choose a callback for which twice "
            "differs from once.": _passes(1, 2),
            "Your reference applies the callback twice, so only the bug passes.": _passes(2),
            "That is backwards. Return True when the library is right.": _passes(0, 2),
            "Your test fails even the good library. Compare with `np.fft.fftn` of the loaded "
            "input, using `np.allclose`.": _passes(),
        },
    ),
]
