"""A real launch copies its arguments. Here a kernel's arguments are the variables that it reads."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType
from typing import Any


def as_launched(kernel: Any, done: dict[FunctionType, FunctionType]) -> Any:
    """A twin of `kernel` whose variables keep their present values when a loop moves on.

    So do those of the functions that it calls. An array or a list is shared, not copied.
    """
    if isinstance(kernel, partial):
        return partial(as_launched(kernel.func, done), *kernel.args, **kernel.keywords)
    if not isinstance(kernel, FunctionType):
        return kernel
    if kernel in done:
        return done[kernel]
    code, originals = kernel.__code__, kernel.__closure__ or ()
    read, assigned = _variables(code)
    if assigned:  # such as a count of its calls, which the caller must be able to see
        return kernel
    names, cells = dict(kernel.__globals__), tuple(CellType() for _ in originals)
    twin = done[kernel] = FunctionType(code, names, kernel.__name__, kernel.__defaults__, cells)
    twin.__kwdefaults__, twin.__dict__ = kernel.__kwdefaults__, kernel.__dict__
    for name in read & names.keys():
        if getattr(names[name], "__module__", None) == kernel.__module__:  # not a library's
            names[name] = as_launched(names[name], done)
    for cell, original in zip(cells, originals, strict=True):
        with suppress(ValueError):  # it has no value yet
            cell.cell_contents = as_launched(original.cell_contents, done)
    return twin


@lru_cache
def _variables(code: CodeType) -> tuple[set[str], set[str]]:
    """The global names that some code reads, and the outer variables that it assigns to."""
    steps = [step for block in code_blocks(code) for step in dis.get_instructions(block)]
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return read, {step.argval for step in steps if assigns_outside(step, code)}


def assigns_outside(step: dis.Instruction, code: CodeType) -> bool:
    outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
    return outer or step.opname == "STORE_GLOBAL"


def code_blocks(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_blocks(constant)
