"""Just-in-time (JIT) callbacks. Planning "compiles" one by copying it and hashing the copy."""

import builtins
import dis
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..errors import with_kind
from ..gpu.captures import CONSTANTS, LIBRARIES, code_blocks, is_user_function, places_of, walk

CHANGES = (
    "A JIT callback has its own frozen copy of the variables that it uses, so it cannot "
    "change them. To pass results out, write into its `data`."
)


@dataclass(frozen=True)
class Jit:
    """A callback to compile into a plan's kernels. In a plan, `function` is the frozen copy."""

    function: Callable[..., Any]
    hash: str = ""
    source: str = ""

    def __repr__(self) -> str:
        return f"Jit({self.function.__name__})"


def jit(function: Callable[..., Any]) -> Jit:
    """Mark a `function` for `load=` or `store=` of plan_fft. It is compiled when you plan.

    A load takes (buffer, offset, data) and returns the values. A store takes (buffer, offset,
    value, data) and writes them. `offset` is an array of element offsets into one brick's flat
    `buffer`, and `data` is that brick's entry in the run's `load_data` or `store_data`.

    >>> double, line = pg.jit(lambda buffer, offset, data: 2 * buffer[offset]), pg.split((2,), (1,))
    >>> pg.plan_fft(pg.Machine(), line, line, load=double).run([1, 1]).output.real
    array([4., 0.])
    """
    if not isinstance(function, FunctionType):
        raise TypeError(f"pg.jit takes a function made with def or lambda, not {function!r}.")
    return Jit(function)


def freeze(callback: Jit) -> Jit:
    """Copy the function with everything that it reads, so that later edits cannot reach it."""
    copies: dict[int, Any] = {}  # by the original's id
    functions = []
    for name, value, _ in walk(callback=callback.function):
        if is_user_function(value):
            _check_function(value)
            names = {"__builtins__": builtins, "__name__": value.__globals__.get("__name__", "")}
            cells = tuple(CellType() for _ in value.__code__.co_freevars)
            copies[id(value)] = FunctionType(value.__code__, names, value.__name__, None, cells)
            vars(copies[id(value)]).update(vars(value))
            functions.append(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            copies[id(value)] = np.array(value)
            copies[id(value)].flags.writeable = False
        elif type(value) not in (tuple, list, dict, set, frozenset):
            _check_is_from_a_library(name, value)
            copies[id(value)] = value
    for function in functions:  # fill in each copy's variables, with copies of their values
        pairs = places_of("", function), places_of("", copies[id(function)])
        for old, new in zip(*pairs, strict=True):
            new.put(_with_copies(old.get(), copies))
    frozen = copies[id(callback.function)]
    return Jit(frozen, _hash(frozen), callback.source or _source(callback.function))


def _with_copies(value: Any, copies: dict[int, Any]) -> Any:
    """The value, with each object in it swapped for its copy. deepcopy would not swap functions."""
    if type(value) is dict:
        return dict(_with_copies(list(value.items()), copies))
    if type(value) in (tuple, list, set, frozenset):
        return type(value)(_with_copies(item, copies) for item in value)
    return copies.get(id(value), value)


def _hash(function: FunctionType) -> str:
    """Hash the code and the values that it reads. The source text would not show those values."""
    facts: list[object] = []
    numbers: dict[int, int] = {}  # objects in order of appearance, as their ids vary between runs

    def describe(value: Any) -> object:
        is_constant = isinstance(value, CONSTANTS)
        return repr(value) if is_constant else numbers.setdefault(id(value), len(numbers))

    for _, value, places in walk(callback=function):
        facts.append(type(value).__name__)
        facts += [getattr(value, "__module__", ""), getattr(value, "__name__", "")]
        if isinstance(value, np.ndarray):
            facts += [value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        for code in code_blocks(value.__code__) if is_user_function(value) else ():
            facts += [code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable]
            facts += [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
        facts += [list(map(describe, place.get())) for place in places]
    return hashlib.sha256(repr(facts).encode("utf-8")).hexdigest()


def _source(function: Callable[..., Any]) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function)).strip()
    except (OSError, TypeError):
        return "# Python kept no source for it. To see it here, define it in an ordinary cell."


def _check_function(function: FunctionType) -> None:
    code = function.__code__
    for step in (step for block in code_blocks(code) for step in dis.get_instructions(block)):
        if step.opname == "IMPORT_NAME" and step.argval.split(".")[0] not in LIBRARIES:
            raise TypeError(f"The callback imports {step.argval!r}, which cannot be frozen.")
        outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        if outer or step.opname == "STORE_GLOBAL":
            raise TypeError(f"The callback assigns to {step.argval!r}. {CHANGES}")
    for place in places_of("", function):
        if not (place.get() or hasattr(builtins, place.name)):
            raise ValueError(
                f"The callback reads {place.name!r}, which is not defined. "
                "Define it before you plan."
            )


def _check_is_from_a_library(name: str, value: Any) -> None:
    """A library's own modules, functions and types do not change, so they need no copy."""
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    home = "numpy" if isinstance(value, np.ufunc) else str(home)
    module, label = sys.modules.get(home), getattr(value, "__name__", "")
    if home.split(".")[0] in LIBRARIES and (value is module or value is getattr(module, label, 0)):
        return
    advice = "Pass it in the callback's `data` instead."
    if isinstance(value, ModuleType):  # its variables could change, and the kernel would not know
        advice = f"Import what it needs by name (from {home} import ...), or pass it as `data`."
    fault = f"The callback reads {name!r}, which holds a {type(value).__name__}"
    error = TypeError(f"{fault}, and that cannot be compiled into a kernel. {advice}")
    raise with_kind("cannot be compiled", error)
