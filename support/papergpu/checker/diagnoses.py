"""Mistakes that are possible in any exercise, found by comparing results with the right ones.

A diagnosis is given only if it is true of every case that gave a value, or of the case shown.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from .values import SEQUENCES, flat, kind_of, outline, same

BYTES = "Is it bytes where elements are meant, or the other way round?"
UNITS = "Check the units: milli, micro and nano, or kilo, mega and giga."
BINARY = "KiB, MiB and GiB are powers of 1024, and kB, MB and GB of 1000."
NOT_IT = "That is not it."
FACTORS = {2: "Something is counted twice, or only once.", 4: BYTES, 8: BYTES, 16: BYTES}
FACTORS |= {1000**n: UNITS for n in (1, 2, 3)} | {1024**n: UNITS for n in (1, 2, 3)}
NEAR_ONE = {1.024**n: BINARY for n in (1, 2, 3)}


@dataclass(frozen=True)
class Trial:
    """One case: its arguments by name, what the answer gave, and what it should have given."""

    arguments: dict[str, Any]
    got: Any
    wanted: Any


def diagnose_results(trials: list[Trial], tolerance: float) -> str:
    """Name what a function does wrong, or return ""."""
    with np.errstate(all="ignore"):
        return next(_diagnoses(trials, tolerance), "")


def _diagnoses(trials: list[Trial], tolerance: float) -> Iterator[str]:
    wrong = [t for t in trials if not same(t.got, t.wanted, tolerance)]
    got, wanted = wrong[0].got, wrong[0].wanted

    def always(holds: Callable[[Any, Any], Any]) -> bool:
        try:
            return all(holds(t.got, t.wanted) for t in trials)
        except (TypeError, ValueError, AttributeError, IndexError):  # so the test does not apply
            return False

    def fixed_by(change: Callable[[Any], Any]) -> bool:
        return always(lambda g, w: same(change(g), w, tolerance))

    if always(lambda g, w: g is None):
        yield "It gives None. Is a `return` missing? `print` shows a value but does not return it."
    if got is None:
        yield "It gives None in the case below, which has a result. Check each path's `return`."
    if wanted is None:
        yield "The case below has no result, so it should give None."
    if fixed_by(lambda g: g[0] if len(g) == 1 else ...):
        yield "The right result is there, wrapped in one list or axis too many."
    if kind_of(got) != kind_of(wanted):
        yield f"It gives {kind_of(got)}, where {kind_of(wanted)} is needed."
    for name in trials[0].arguments:
        if len(wrong) > 1 and all(same(t.got, t.arguments.get(name), 0) for t in trials):
            yield f"The result is just `{name}`, unchanged."
    varies = not always(lambda g, w: same(w, wanted, tolerance))
    if varies and always(lambda g, w: isinstance(g, bool) and g != w):
        yield "True and False are the wrong way round."
    if varies and len(trials) > 2 and always(lambda g, w: same(g, got, 0)):
        yield "It gives the same result in every case, though the right one varies."
    if isinstance(wanted, str):
        if fixed_by(str.strip):
            yield "The text is right but for spaces or a newline at its ends."
        if always(lambda g, w: g.lower() == w.lower()):
            yield "The text is right but for its capital letters."
        if got and always(lambda g, w: g == w or g in w):
            yield "Part of the text is cut off."
    if isinstance(wanted, dict) and got.keys() != wanted.keys():
        yield "It does not have the right keys."
    if isinstance(wanted, SEQUENCES):
        if fixed_by(_transposed):
            yield "The values are right, but transposed: rows and columns have changed places."
        if fixed_by(lambda g: g[::-1]):
            swapped = always(lambda g, w: len(w) == 2)
            yield f"The values are right, but {'swapped' if swapped else 'in reverse order'}."
        if always(lambda g, w: len(g) == len(w) and _within(g, w, tolerance)):
            yield "The values are right, but in the wrong order."
        if outline(got) != outline(wanted):
            if always(lambda g, w: same(flat(g), flat(w), tolerance)):
                yield "The values are right, but their shape is not."
            if len(got) and always(lambda g, w: _within(g, w, tolerance)):
                yield "The values that it gives are right, but some are missing."
            if len(wanted) and always(lambda g, w: _within(w, g, tolerance)):
                yield "All the right values are there, with others that do not belong."
            yield f"The result has the wrong {'length' if len(got) != len(wanted) else 'shape'}."
    if always(lambda g, w: same(g, w, 0) or (outline(g) == outline(w) and flat(g).size)):
        yield from _numbers(trials, tolerance)
    if isinstance(wanted, tuple) and always(lambda g, w: len(g) == len(w) == len(wanted)):
        parts = [
            [replace(t, got=t.got[i], wanted=t.wanted[i]) for t in trials]
            for i in range(len(wanted))
        ]
        for i, part in enumerate(parts):
            if not all(same(t.got, t.wanted, tolerance) for t in part):
                for found in _diagnoses(part, tolerance):
                    yield f"Look at item {i} of the result, counting from 0. {found}"


def _numbers(trials: list[Trial], tolerance: float) -> Iterator[str]:
    """Diagnoses that compare the numbers of two results of the same shape."""
    try:
        pairs = [(flat(t.got), flat(t.wanted), t.arguments) for t in trials if t.wanted is not None]
    except (TypeError, ValueError):
        return
    got, wanted = (np.concatenate([pair[side] for pair in pairs]) for side in (0, 1))
    if np.any(~np.isfinite(got) & np.isfinite(wanted)):
        yield "It gives inf or nan where a number is needed. Does it divide by zero?"
    if not np.array_equal(np.isfinite(got), np.isfinite(wanted)):
        return
    got, wanted = got[np.isfinite(wanted)], wanted[np.isfinite(wanted)]
    noise = 1e-12 * np.abs(wanted).max(initial=0) * np.iscomplexobj(wanted)  # an FFT's rounding

    def near(a: Any, b: Any, share: float = max(tolerance, 1e-9)) -> Any:
        return np.isclose(a, b, share, noise)

    right, varied = near(got, wanted), len(np.unique(wanted[wanted != 0])) > 1
    if right.all():
        return
    if not got.any():
        yield "Every value is 0."
    for changed, diagnosis in (
        (-wanted, "The sign is wrong."),
        (wanted.conj(), "The values are conjugated. Is a transform going in the wrong direction?"),
        (wanted.real, "The imaginary parts were lost. Was the result put in an array of floats?"),
        (np.abs(wanted), "Those are the magnitudes of the right values."),
        (1 / wanted, "That is 1 over the right value: the division is upside down."),
        (np.floor(wanted.real), "It is rounded down, and should not be. `//` and `int` round."),
        (np.ceil(wanted.real), "It is rounded up, and should not be."),
        (np.round(wanted), "It is rounded, and should not be."),
    ):
        if near(got, changed).all():
            yield diagnosis
    if varied:  # one value alone is always some multiple of another
        largest = np.abs(wanted).argmax()
        factor, offset = (got[largest] / wanted[largest]).real, (got - wanted)[largest].real
        if factor > 0 and near(got, factor * wanted).all() and abs(factor - 1) > 1e-3:
            size = f"{max(factor, 1 / factor):,.7g} times too {'large' if factor > 1 else 'small'}"
            yield f"It is always {size}. {_cause(factor, 1e-4)}".strip()
        if near(got - wanted, offset, 1e-6).all():
            off = f"It is always {abs(offset):,.6g} too {'high' if offset > 0 else 'low'}."
            ends = "Counting starts at 0, and a range leaves out its end."
            yield f"{off} {ends}" if abs(offset) == 1 else off
        for name in trials[0].arguments:
            if all(type(each.get(name)) in (int, float) for _, _, each in pairs):
                if all(near(g * each[name], w).all() for g, w, each in pairs):
                    yield f"It is always too small by a factor of `{name}`."
                if all(near(g, w * each[name]).all() for g, w, each in pairs):
                    yield f"It is always too large by a factor of `{name}`."
    if np.all(wanted == np.round(wanted.real)) and not np.iscomplexobj(got):
        if np.all(np.abs(got - wanted) < 1):
            yield "It gives fractions where whole numbers are needed. Which way should they round?"
        for step, word in ((1, "high"), (-1, "low")):
            if np.sum(~right) > 1 and np.all((got - wanted)[~right] == step):
                yield f"Some values are 1 too {word}. Check each rounding, and `<` against `<=`."
    if got.size > 8 and not got[~right].any():
        yield "Part of the result is right, and the rest is 0."
    if varied and near(got, wanted, 1e-3).all() and np.any(wanted != np.round(wanted)):
        yield "It is close, but not close enough. Is something rounded, or a small term left out?"
    if got.size > 8 and all(same(_sorted(g), _sorted(w), tolerance) for g, w, _ in pairs):
        yield "The values are right, but in the wrong places."


def diagnose_prediction(got: Any, wanted: Any, tolerance: float) -> str:
    """Name the kind of mistake in a prediction, but never its size: that would be the answer."""
    if kind_of(got) != kind_of(wanted):
        return f"The answer should be {kind_of(wanted)}, not {kind_of(got)}."
    if isinstance(wanted, SEQUENCES) and len(got) != len(wanted):
        return f"It has too {'many' if len(got) > len(wanted) else 'few'} values."
    if isinstance(wanted, dict) and got.keys() != wanted.keys():
        return "It does not have the right keys."
    if isinstance(wanted, SEQUENCES):
        for mine, right in zip(got, wanted, strict=True):
            if kind_of(mine) != kind_of(right):
                return f"It has {kind_of(mine)} where {kind_of(right)} is needed."
    if isinstance(wanted, str) and got.strip().lower() == wanted.lower():
        return "Write it exactly as the exercise spells it."
    if (
        type(wanted) in (int, float)
        and type(got) in (int, float)
        and 0 < abs(got) < 1e30
        and wanted
    ):
        cause = _cause(abs(got / wanted), min(max(tolerance, 1e-3), 0.1))
        if cause in (UNITS, BINARY):
            return f"It is off by as much as a slip in the units would give. {cause}"
        if cause:
            return "It is off by about a small whole factor. What is counted, and how often?"
    return ""


def how_far_off(got: Any, wanted: Any, tolerance: float) -> str:
    """What differs in a prediction, in words that do not give the answer away."""
    if type(wanted) in (int, float) and type(got) in (int, float) and got == got:
        is_near = wanted == 0 or abs(wanted) / 10 < abs(got) < abs(wanted) * 10
        return f"That is {'too' if is_near else 'far too'} {'high' if got > wanted else 'low'}."
    if isinstance(wanted, list | tuple | dict):
        keys = wanted if isinstance(wanted, dict) else range(len(wanted))
        key = next(key for key in keys if not same(got[key], wanted[key], tolerance))
        if not isinstance(wanted[key], bool):  # pointing at a True or False gives it away
            return f"Look again at item `[{key!r}]`, which is the first that is not right."
        return "At least one of them is not right."
    return NOT_IT


def diagnose_edge(right: list[dict[str, Any]], wrong: list[dict[str, Any]]) -> str:
    """Name an edge case, such as `n` being 0, that all failing cases have and no others do."""
    if len(right) < 2 or len(right) < len(wrong):
        return ""
    shared = set.intersection(*(set(_edges(case)) for case in wrong))
    shared -= {edge for case in right for edge in _edges(case)}
    edge = next((edge for edge in _edges(wrong[0]) if edge in shared), "")
    return edge and f"Of the cases tried, it fails only where {edge}."


def _edges(arguments: dict[str, Any]) -> Iterator[str]:
    numbers = {name: value for name, value in arguments.items() if type(value) in (int, float)}
    for name, value in arguments.items():
        if value is None or (name in numbers and value in (0, 1)):
            yield f"`{name}` is {value}"
        elif isinstance(value, list | tuple | str | dict) and not value:
            yield f"`{name}` is empty"
    for (a, x), (b, y) in permutations(numbers.items(), 2):
        if x == y:
            yield f"`{a}` equals `{b}`"
        if type(x) is type(y) is int and y > 1:
            yield f"`{a}` is {'not a' if x % y else 'a'} multiple of `{b}`"


def _cause(factor: float, share: float) -> str:
    """The usual reason for being off by this factor, with a relative tolerance `share`, or ""."""
    factor = max(factor, 1 / factor)
    causes = (FACTORS | NEAR_ONE).items() if share < 0.01 else FACTORS.items()
    return next((why for known, why in causes if math.isclose(factor, known, rel_tol=share)), "")


def _transposed(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.T
    if all(isinstance(item, np.ndarray) and item.ndim > 1 for item in value):
        return [item.T for item in value]
    return list(zip(*value, strict=True))


def _within(some: Any, others: Any, tolerance: float) -> bool:
    """Whether each of `some` matches a different one of `others`. False for over 200 others."""
    left = list(others) if len(others) <= 200 else []
    for item in some:
        match = next((i for i, other in enumerate(left) if same(item, other, tolerance)), None)
        if match is None:
            return False
        del left[match]
    return True


def _sorted(numbers: Any) -> Any:
    return np.sort(numbers.real + math.pi * numbers.imag)  # one key, so noise cannot reorder ties
