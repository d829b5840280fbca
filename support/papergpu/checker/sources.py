"""Read an answer's code: whether it is blank, whether it was edited, and how to print it."""

import ast
import dis
import inspect
import re
import textwrap
from types import CodeType, FunctionType
from typing import Any

# Instructions with no meaning of their own, which vary with the Python version and the context.
PADDING = {"RESUME", "NOP", "PUSH_NULL", "PRECALL", "EXTENDED_ARG"}


def is_blank(answer: Any) -> bool:
    """None, `...`, a tuple with `...` in it, or a function with nothing in it yet."""
    if isinstance(answer, FunctionType):
        return all(
            step.opname in {*PADDING, "RETURN_VALUE"}
            or ("CONST" in step.opname and step.argval in (None, ...))
            for step in dis.get_instructions(answer)
        )
    if isinstance(answer, tuple | list):
        return any(part is ... for part in answer)
    return answer is None or answer is ...


def fingerprint(answer: Any) -> Any:
    """A value to compare code by. It ignores layout, comments, annotations and local names.

    It reads bytecode, because a function that was made by `exec` has no source to read.
    """
    if isinstance(answer, FunctionType):
        return fingerprint(answer.__code__), fingerprint(answer.__defaults__)
    if isinstance(answer, CodeType):
        return [_meaning(s) for s in dis.get_instructions(answer) if s.opname not in PADDING]
    return list(map(fingerprint, answer)) if isinstance(answer, list | tuple) else repr(answer)


def _meaning(step: dis.Instruction) -> tuple[str, Any]:
    name = step.opname.replace("METHOD", "ATTR").replace("_BORROW", "")
    if step.opcode in dis.hasname or step.opcode in dis.hasconst:
        return name, fingerprint(step.argval)
    return name, None if step.opcode in dis.hasjrel else step.arg  # padding moves a jump's target


def as_typed(name: str, answer: Any) -> str:
    """The solution as a learner would type it."""
    parts = answer if isinstance(answer, tuple) and answer else [answer]
    if not all(map(callable, parts)):
        return f"{name} = {answer!r}"
    try:
        return "\n\n\n".join(_function(name, part) for part in parts)
    except (OSError, TypeError):  # a built-in, or typed at a prompt that keeps no source
        return f"# The source of {name} is not available."


def _function(name: str, function: FunctionType) -> str:
    parameters = inspect.signature(function).parameters.values()
    header = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    if function.__name__ == "<lambda>":
        return f"def {name}{header}:\n    return {ast.unparse(_lambda(function).body)}"
    source = textwrap.dedent(inspect.getsource(function))
    body = re.split(r":[ \t]*(?:#.*)?\n", source, maxsplit=1)
    if len(body) == 1:  # all on one line
        return source.strip()
    source = f"def {function.__name__}{header}:\n{body[1].rstrip()}"
    return re.sub(r"(def \w+\(.*\)) -> .*:", r"\1:", source.replace(": Any", ""))


def _lambda(function: FunctionType) -> ast.Lambda:
    """This lambda's syntax tree, which is the innermost lambda around its last instruction."""
    tree = ast.parse("".join(inspect.findsource(function)[0]))
    steps = function.__code__.co_positions()
    spot = max((line or 0, start or 0) for line, _, start, end in steps if end)
    holders = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda)
        and (node.body.lineno, node.body.col_offset) <= spot
        and spot < (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    ]
    return holders[-1]
