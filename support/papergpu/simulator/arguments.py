"""Checks of a caller's arguments. Each returns the value, or raises an error that names it."""

import inspect
import operator
import os
from collections.abc import Collection
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .errors import with_kind

T = TypeVar("T")


def instance_of(name: str, value: Any, kind: type[T], wanted: str) -> T:
    """`wanted` completes the sentence "`name` must ...", and says where to get such an object."""
    if not isinstance(value, kind):
        given = "a NumPy array" if isinstance(value, np.ndarray) else f"{value!r:.200}"
        raise TypeError(f"{name} must {wanted}, not {given}.{_advice(value)}")
    return value


def _advice(value: Any) -> str:
    """What may have gone wrong, if `value` was given where one number or object belongs."""
    if isinstance(value, list | tuple):
        return " Give just one: pick it out by index, or loop over them."
    return " Call it, with `()`." if inspect.isroutine(value) else ""


def true_or_false(name: str, value: Any) -> bool:
    if np.iterable(value) or value not in (True, False, None):
        hint = " Give a stream by name: `stream=...`." if type(value).__name__ == "Stream" else ""
        raise TypeError(f"{name} must be True or False, not {value!r}.{hint}")
    return bool(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}.")
    return value


def whole_number(name: str, value: Any, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        is_float = isinstance(value, float | np.floating)
        advice = " `/` always gives a float; `//` does not." if is_float else _advice(value)
        raise TypeError(f"{name} must be a whole number (an int), not {value!r}.{advice}")
    if number < least:
        raise with_kind("too small", ValueError(f"{name} must be {least} or more, not {number}."))
    return number


def whole_numbers(name: str, values: Any, least: int = 0) -> tuple[int, ...]:
    if isinstance(values, str) or not np.iterable(values):
        error = TypeError(f"{name} must be a tuple of whole numbers, not {values!r}.")
        raise with_kind("not a tuple", error)
    return tuple(whole_number(f"Each entry of {name}", value, least) for value in values)


def list_of(name: str, values: Any, kind: type[T]) -> list[T]:
    wanted = f"{name} must be a list of {kind.__name__} objects"
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(f"{wanted}, not {values!r}.")
    found = list(values)
    for number, value in enumerate(found):
        if not isinstance(value, kind):
            raise TypeError(f"{wanted}, but entry {number} is {value!r}.")
    return found


def one_number(name: str, value: Any, example: str) -> Any:
    """A real number of any type, such as NumPy's or a Fraction."""
    if isinstance(value, Real) or (hasattr(type(value), "__float__") and not np.iterable(value)):
        return value
    raise TypeError(f"{name} must be one number, such as {example}, not {value!r}.")


def number_type(name: str, value: Any) -> np.dtype[Any]:
    """A NumPy dtype that device memory can hold: of a fixed size, and with no Python objects."""
    with suppress(TypeError, ValueError):
        dtype: np.dtype[Any] = np.dtype(value)
        if dtype.itemsize and not dtype.hasobject:
            return dtype
    raise TypeError(f"{name} must be a type of number, such as np.float32, not {value!r}.")


def as_array(name: str, value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be an array, with rows all of one length.") from error


def as_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise TypeError(f"path must be the name of a file, or a Path, not {value!r}.")
    return Path(value)
