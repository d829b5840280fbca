"""Lets a kernel or callback that runs later see the Python values that it had at its launch.

A real launch copies its arguments. Here a kernel is a Python function that may run much later,
when a loop has changed the variables, attributes and arrays that it reads. So `as_launched` notes
what each of them holds, and sets it back for as long as the kernel runs. `walk` finds them all,
and also serves to freeze a JIT callback (fft/jit.py) and to check offsets (fft/guard.py).
"""

import argparse
import dis
import sys
import types
from collections import UserDict, UserList, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

LIBRARIES = {"numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}
NUMBERS = (int, float, complex, np.number, np.bool_)
CONSTANTS = (*NUMBERS, str, bytes, range, slice, np.dtype, type(None), type(...))
# Objects that only pass a call on, and the attributes in which they keep what they call.
METHODS = (types.MethodType, types.BuiltinMethodType, staticmethod, classmethod)
WRAPPERS = (*METHODS, property, cached_property, partial, np.vectorize)
WRAPPED = ("__func__", "__self__", "fget", "func", "args", "keywords", "pyfunc")
CONTAINERS = (tuple, frozenset, list, dict, set, deque, bytearray)
# The library classes that only hold a user's values in their attributes.
HOLDERS = (types.SimpleNamespace, argparse.Namespace, UserDict, UserList)


class Place(NamedTuple):
    """Something that holds values: the variable or attribute `word` of `owner`, or its contents."""

    name: str  # what messages call it
    owner: Any  # for a global variable, its module's dict
    word: str = ""

    def get(self) -> list[Any]:
        """What it holds now. That is [] for a variable that has no value yet."""
        _, owner, word = self
        if word and (type(owner) is dict or isinstance(owner, type)):
            names = vars(owner) if isinstance(owner, type) else owner
            return [names[word]] if word in names else []
        if word:
            with suppress(AttributeError, ValueError):
                return [getattr(owner, word)]
            return []
        if isinstance(owner, np.ndarray):
            return [owner.tobytes()]
        if isinstance(owner, WRAPPERS):
            return [getattr(owner, inner, None) for inner in WRAPPED]
        return [*owner, *owner.values()] if isinstance(owner, dict) else [*owner]

    def put(self, values: list[Any]) -> None:
        """Make it hold what `get` once gave. A tuple or a wrapper cannot change."""
        _, owner, word = self
        if word and type(owner) is dict:
            if values:
                owner[word] = values[0]
            else:
                owner.pop(word, None)
        elif word:  # not through the owner's own setattr, which a frozen dataclass would refuse
            base: Any = type if isinstance(owner, type) else object
            (base.__setattr__ if values else base.__delattr__)(owner, word, *values)
        elif isinstance(owner, np.ndarray):
            np.copyto(owner, np.frombuffer(values[0], owner.dtype).reshape(owner.shape))
        elif isinstance(owner, dict):  # the keys come first, and then the values
            owner.clear()
            owner.update(dict(zip(values, values[len(values) // 2 :], strict=False)))
        elif isinstance(owner, list | set | deque | bytearray):
            owner.clear()
            (owner.update if isinstance(owner, set) else owner.extend)(values)


def walk(**roots: Any) -> Iterator[tuple[str, Any, list[Place]]]:
    """Yield the name, the object and its places, for every object that the roots lead to."""
    todo, seen = deque(roots.items()), {}
    words: set[str] = set()  # the names that the functions so far mention
    while todo:
        name, value = todo.popleft()
        # A module is visited again if more names have come up since.
        key = id(value), len(words) if isinstance(value, types.ModuleType) else 0
        if isinstance(value, CONSTANTS) or key in seen:
            continue
        seen[key] = value
        if is_user_function(value):
            words.update(*(block.co_names for block in code_blocks(value.__code__)))
        if isinstance(value, types.ModuleType) and not _is_library(value.__name__):
            # A module leads to far too much, so follow only the names that are mentioned.
            places = [Place(word, vars(value), word) for word in words & vars(value).keys()]
        else:
            places = places_of(name, value)
        yield name, value, places
        todo.extend((place.name, item) for place in places for item in place.get())


def places_of(name: str, value: Any) -> list[Place]:
    """Where one object holds others. The insides of a library's objects are left alone."""
    if is_user_function(value):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return [
            *(Place(word, value.__globals__, word) for word in _globals_used(value.__code__)),
            *(Place(word, cell, "cell_contents") for word, cell in cells),
            *(Place("a default", value, word) for word in ("__defaults__", "__kwdefaults__")),
            *(Place(f"{value.__name__}.{word}", value, word) for word in vars(value)),
        ]
    places = [Place(name, value)] if isinstance(value, WRAPPERS + CONTAINERS) else []
    if isinstance(value, type) and _is_user_class(value):
        words = [w for w, v in vars(value).items() if not w.startswith("__") or callable(v)]
        places += [Place(f"{value.__name__}.{word}", value, word) for word in words]
        places.append(Place(name, value.__bases__))
    elif isinstance(value, HOLDERS) or _is_user_class(type(value)):
        members = (item for kind in type(value).__mro__ for item in vars(kind).items())
        slots = [word for word, member in members if type(member) is types.MemberDescriptorType]
        words = [*getattr(value, "__dict__", ()), *slots, "__class__"]
        places += [Place(f"{name}.{word}", value, word) for word in words]
    return places


def same(a: list[Any], b: list[Any]) -> bool:
    """Whether a place holds the same objects, or for an array the same bytes, at two times."""
    pairs = zip(a, b, strict=False)
    return len(a) == len(b) and all(
        x is y or type(x) is type(y) is bytes and x == y for x, y in pairs
    )


def is_user_function(value: Any) -> bool:
    if not isinstance(value, types.FunctionType):
        return False
    module = sys.modules.get(name := str(value.__globals__.get("__name__")))
    return not (_is_library(name) and getattr(module, "__dict__", None) is value.__globals__)


def _is_user_class(kind: type) -> bool:
    return not _is_library(str(getattr(kind, "__module__", "")))


@lru_cache(maxsize=1024)
def _is_library(module: str) -> bool:
    """The lessons' own modules count as the user's, since they define kernels as a user does."""
    package = module.partition(".")[0]
    if package in ("papergpu", "__main__"):
        return module.startswith("papergpu.simulator")
    file = str(getattr(sys.modules.get(package), "__file__", ""))
    return package in LIBRARIES or "site-packages" in file or "dist-packages" in file


def code_blocks(code: types.CodeType) -> Iterator[types.CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_blocks(constant)


@lru_cache(maxsize=1024)
def _globals_used(code: types.CodeType) -> list[str]:
    steps = (step for block in code_blocks(code) for step in dis.get_instructions(block))
    return sorted({step.argval for step in steps if step.opname.endswith("_GLOBAL")})


@dataclass(eq=False)
class _Saved:
    """What a place held at a launch. Launches share one until the program changes the place."""

    place: Place
    values: list[Any]


# The newest record of each place, for as long as a waiting kernel holds it.
_latest: WeakValueDictionary[Hashable, _Saved] = WeakValueDictionary()


def as_launched(kernel: Callable[..., Any], **reads: Any) -> Callable[..., Any]:
    """Wrap `kernel` so that, whenever it runs, it sees the Python values of this moment.

    `reads` gives the objects to start from, if those are not the kernel itself. What the program
    has changed in the meantime is set back while the kernel runs. What a kernel itself changes,
    such as a count of its calls, stays changed, and later kernels see it.
    """
    saved: dict[Hashable, _Saved] = {}
    for name, value, places in walk(**(reads or {"self": kernel})):
        if isinstance(value, np.ndarray):  # note the whole array, so that all its views agree
            whole = _whole(value)
            can_change = whole.flags.writeable and not whole.dtype.hasobject
            places = [Place(name, whole)] if can_change else []
        for place in places:
            key, values = (id(place.owner), place.word), place.get()
            record = _latest.get(key)
            if record is None or not same(record.values, values):
                record = _latest[key] = _Saved(place, values)
            saved[key] = record
    return partial(_run, kernel, saved) if saved else kernel


def _run(kernel: Callable[..., Any], saved: dict[Hashable, _Saved], *arguments: Any) -> Any:
    """Restore the values of the launch, call the kernel, and then put the newer values back."""
    # A kernel may have kept a view of device memory, which must never be set back.
    on_device = {(id(_whole(array)), "") for array in arguments}
    now = {record: record.place.get() for key, record in saved.items() if key not in on_device}
    changed = [record for record in now if not same(record.values, now[record])]
    try:
        for record in changed:
            record.place.put(record.values)
        result = kernel(*arguments)
        if clashes := [r.place.name for r in changed if not same(r.values, r.place.get())]:
            raise ValueError(
                f"The program changed {clashes[0]!r} while a kernel or callback that also changes "
                "it was waiting to run. Synchronize first, or give each call its own."
            )
        return deepcopy(result) if changed else result  # it may be a view of a changed array
    finally:
        for record in changed:
            record.place.put(now.pop(record))
        for record in now:  # later launches must see what this kernel changed in the rest
            record.values = record.place.get()


def _whole(array: Any) -> Any:
    """The array that owns a view's bytes."""
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array
