"""Compare results while ignoring how they are stored, and describe them briefly."""

import math
import reprlib
from collections import deque
from collections.abc import Iterator, MappingView
from itertools import islice
from numbers import Number, Real
from typing import Any

import numpy as np

from papergpu import Event

MOST_ITEMS = 100_000  # of a range or an iterator, which may have no end
SEQUENCES = (list, tuple, np.ndarray)


def plain(value: Any, whole: bool = False) -> Any:
    """`value` with ranges and iterators as lists, and NumPy's scalars as Python's.

    With `whole`, floats such as 8.0 become ints too.

    >>> plain((range(2), map(abs, [-1]), np.int64(3), 32 / 4), whole=True)
    ([0, 1], [1], 3, 8)
    """
    if isinstance(value, range | Iterator | MappingView | deque):
        value = list(islice(value, MOST_ITEMS + 1))  # type: ignore[arg-type]
        if len(value) > MOST_ITEMS:
            raise OverflowError(f"The values never end, or number over {MOST_ITEMS:,}.")
    if type(value) in (list, tuple):
        return type(value)(plain(item, whole) for item in value)
    if type(value) is dict:
        return {key: plain(item, whole) for key, item in value.items()}
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        value = value.item()
    if whole and isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def same(got: Any, wanted: Any, tolerance: float) -> bool:
    """Whether `got` equals `wanted`. A list, a tuple and an array of equal values count as equal.

    Floats may differ by `tolerance` times the wanted value, or in an array times the largest one.

    >>> same([1, 2.001], np.array([1.0, 2.0]), tolerance=0.01)
    True
    """
    try:
        return _same(got, wanted, tolerance)
    except Exception:  # too unlike even to compare
        return False


def _same(got: Any, wanted: Any, tolerance: float) -> bool:
    if isinstance(wanted, np.ndarray):
        if not isinstance(got, SEQUENCES) or np.shape(got) != wanted.shape:
            return False
        if wanted.dtype.kind not in "fc":
            return np.array_equal(got, wanted)
        near = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        return np.allclose(got, wanted, 0, near, equal_nan=True)
    if isinstance(wanted, list | tuple):
        sequence = isinstance(got, SEQUENCES) and len(got) == len(wanted)
        return sequence and all(_same(a, b, tolerance) for a, b in zip(got, wanted, strict=True))
    if isinstance(wanted, set | frozenset) and isinstance(got, SEQUENCES):
        return len(got) == len(wanted) and set(got) == wanted
    if isinstance(wanted, dict):
        keys = isinstance(got, dict) and got.keys() == wanted.keys()
        return keys and all(_same(got[key], wanted[key], tolerance) for key in wanted)
    if isinstance(got, SEQUENCES):
        return False
    if isinstance(wanted, float | complex) and isinstance(got, Real | complex | np.number):
        return bool(got == wanted or abs(got - wanted) <= tolerance * abs(wanted) < np.inf)  # type: ignore[operator]
    return bool(got == wanted)


def in_order(value: Any) -> Any:
    """A collection as a sorted list, so that its order makes no difference."""
    return sorted(value, key=_rank) if isinstance(value, (*SEQUENCES, set, frozenset)) else value


def _rank(value: Any) -> tuple[Any, ...]:
    """A key by which any two values can be sorted, even arrays, sets or those of two types."""
    if isinstance(value, dict):
        value = in_order(list(value.items()))
    elif isinstance(value, set | frozenset):
        value = in_order(value)
    if isinstance(value, SEQUENCES):
        return "sequence", [_rank(plain(item)) for item in value]
    if isinstance(value, int | float | complex | np.number):
        return "number", value.real, value.imag
    return "text", str(value)


def flat(value: Any) -> Any:
    """All the numbers in a value, in one array. Raises TypeError if it holds anything else."""
    if isinstance(value, list | tuple):
        return np.concatenate([np.empty(0), *map(flat, value)])
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "iufc":
        raise TypeError(f"{kind_of(value)} is not made of numbers")
    return numbers.astype(complex if numbers.dtype.kind == "c" else float)


def outline(value: Any) -> Any:
    """A value's shape. For a ragged list, it is the list of its items' shapes."""
    if not isinstance(value, list | tuple):
        return value.shape if isinstance(value, np.ndarray) else ()
    items = [outline(item) for item in value] or [()]
    regular = isinstance(items[0], tuple) and all(item == items[0] for item in items)
    return (len(value), *items[0]) if regular else items


def first_difference(got: Any, wanted: Any, tolerance: float, at: str = "") -> str:
    """Where two results first differ, and how."""
    keys: Any = ()
    if isinstance(got, dict) and isinstance(wanted, dict) and got.keys() == wanted.keys():
        keys = wanted
    elif isinstance(got, SEQUENCES) and isinstance(wanted, SEQUENCES):
        arrays = isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray)
        if len(got) != len(wanted) or (arrays and outline(got) != outline(wanted)):
            what, size = ("shape", outline) if arrays else ("length", len)
            return f"result{at} has {what} {size(got)}, and should have {size(wanted)}."
        keys = range(len(wanted))
    for key in keys:
        if not same(got[key], wanted[key], tolerance):
            return first_difference(got[key], wanted[key], tolerance, f"{at}[{key!r}]")
    return f"result{at} is {brief(got)}, and should be {brief(wanted)}."


def kind_of(value: Any) -> str:
    """What sort of thing `value` is, in a learner's words.

    >>> kind_of(3.5), kind_of(len)
    ('a number', 'a function')
    """
    for types, name in (
        (type(None), "None"),
        (bool | np.bool_, "True or False"),
        (Number, "a number"),
        (str, "a string"),
        (dict, "a dict"),
        (Event, "a timeline event"),
        (SEQUENCES, "a sequence of values"),
    ):
        if isinstance(value, types):
            return name
    name = "function" if callable(value) else type(value).__name__
    return f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxdict = self.maxset = 10
        self.maxstring = self.maxother = 160
        self.maxlevel = 3

    def repr1(self, value: Any, level: int) -> str:
        if isinstance(value, np.ndarray):
            if value.size > 16 or value.dtype.kind == "c":
                return f"<array of shape {value.shape}>"
            value = value.tolist()
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, int) and abs(value) > 10**40:  # Python will not print the longest
            return f"<a number of about {math.log10(abs(value)) + 1:,.0f} digits>"
        if isinstance(value, complex) or (isinstance(value, float) and value % 1):
            return f"{value:.7g}"
        return str(getattr(value, "__name__", "")) or super().repr1(value, level)


def brief(value: Any) -> str:
    """`value` as a message should show it, cut short if it is long.

    >>> brief([0.1 + 0.2, np.zeros((64, 64))])
    '[0.3, <array of shape (64, 64)>]'
    """
    return _Brief().repr(value)
