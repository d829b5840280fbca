"""A cell's code as top-level statements, with the names that each one makes and uses."""

import ast
import builtins
import hashlib
import os
import re
import textwrap
import warnings
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
SCOPES = (*FUNCTIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
IMPORTS = (ast.Import, ast.ImportFrom)
# Python's built-in functions and types. IPython's are left out, as a command does not have them.
BUILT_IN = {n for n, value in vars(builtins).items() if type(value) in (type, type(len))}
CHANGES_IN_PLACE = {"append", "extend", "insert", "remove", "pop", "sort", "update", "add"}
DEFINITION = re.compile(r"(?m)^ *(?:def|class) +(\w+)|^(\w+) *=(?!=)")
TIMED = re.compile(r"(?m)^%%(?:time|capture)\b.*|^%time +")  # IPython runs what follows as usual
# IPython's own syntax: a cell that starts with %%, and lines such as %run, !ls or name?
MAGIC = re.compile(r"(?m)^( *)(%%[\s\S]*|(?:\w+ *= *)?[%!?][A-Za-z].*|[\w.]+\?\?? *$)")
MINE = "_mine"  # added to a learner's name that would replace one of the lesson's


@dataclass(frozen=True)
class Check:
    """A call such as exercises.grid.check(grid)."""

    name: str  # grid
    exercise: str  # exercises.grid
    argument: str  # the code between the brackets

    @property
    def owner(self) -> str:
        return self.exercise.partition(".")[0]

    @property
    def uses(self) -> Set[str]:
        return parse(self.argument)[0].uses


@dataclass(frozen=True)
class Renaming:
    """The global names that are the learner's own in a cell, and so get MINE added."""

    names: frozenset[str] = frozenset()
    except_calls: frozenset[str] = frozenset()  # of these, a call still means the lesson's function

    def apply(self, node: ast.AST) -> None:
        if not self.names:
            return
        inner = self
        if isinstance(node, SCOPES):
            for part in _outside(node):
                self.apply(part)
            local = _names(ast.iter_child_nodes(node))[0] - _declared_global(node)
            inner = replace(self, names=self.names - local)
        match node:
            case ast.Name(name) if name in self.names:
                node.id += MINE
            case ast.FunctionDef(name) | ast.ClassDef(name) if name in self.names:
                node.name += MINE
            case ast.Global(names):
                node.names = [name + MINE if name in self.names else name for name in names]
        for child in ast.iter_child_nodes(node):
            is_called = isinstance(node, ast.Call) and child is node.func
            if not (is_called and getattr(child, "id", "") in self.except_calls):
                inner.apply(child)


@dataclass(frozen=True, eq=False)
class Statement:
    """One statement, or a whole cell that has a syntax error."""

    text: str  # as it was typed
    cell: str  # the source of the cell that it is in
    node: ast.stmt
    meaning: str  # a hash that ignores layout, comments and docstrings
    binds: Set[str]  # the global names that it gives a value
    makes: Set[str]  # those, and the names whose values it changes in place
    uses: Set[str]  # the global names whose earlier values it needs
    error: str = ""  # why it does not run

    @property
    def code(self) -> str:
        return self.text if self.error else ast.unparse(self.node)

    @cached_property
    def checks(self) -> list[Check]:
        found = []
        may_check = "check" in self.text and not isinstance(self.node, FUNCTIONS)
        for node in ast.walk(self.node) if may_check else ():
            match node:
                case ast.Call(
                    ast.Attribute(ast.Attribute(ast.Name(), name) | ast.Name(name) as of, "check")
                ) if given := node.args + [keyword.value for keyword in node.keywords]:
                    found.append(Check(name, ast.unparse(of), ast.unparse(given[0])))
        return found

    @property
    def may_make_function(self) -> bool:
        value = getattr(self.node, "value", self.node)
        return isinstance(value, (*FUNCTIONS, ast.Lambda, ast.Name, ast.Attribute))

    @property
    def blank(self) -> bool:
        """Whether it defines a name but still has `...` where the answer goes."""
        match self.node:
            case ast.FunctionDef(body=parts):
                return all(re.fullmatch(r"\.\.\.|pass|'.*'", ast.unparse(p)) for p in parts)
            case ast.Assign(value=ast.Dict(values=values)) if values:
                return all(ast.unparse(value) == "..." for value in values)
        return isinstance(self.node, ast.Assign) and ast.unparse(self.node.value) == "..."


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


@cache
def parse(source: str, renaming: Renaming | None = None) -> tuple[Statement, ...]:
    """A cell's statements, read as IPython reads them."""
    renaming = renaming or Renaming()
    text = textwrap.dedent(source).lstrip("\n")
    if text.startswith(">>> "):  # pasted from a prompt
        text = re.sub(r"(?m)^(>>>|\.\.\.) ?", "", text)
    plain = TIMED.sub("", text)
    as_calls = MAGIC.sub(lambda line: f"{line[1]}get_ipython().run_cell({line[2]!r})", plain)
    for attempt in (plain, as_calls):  # plain first, as a line of a string may look like magic
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(attempt).body
                return tuple(s for node in body for s in _statements(node, text, source, renaming))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            why = f"{type(error).__name__}: {error}".replace("<unknown>, ", "")
    names = {a or b for a, b in DEFINITION.findall(text)} - renaming.names
    return (Statement(text, source, ast.Pass(), digest(text), names, names, set(), why),)


def _statements(node: ast.stmt, text: str, cell: str, renaming: Renaming) -> Iterable[Statement]:
    if isinstance(node, IMPORTS):  # one for each name, so that adding a name changes no other
        for alias in list(node.names):
            one = type(node)(**{**vars(node), "names": [alias]})
            names = _names([alias])[0]
            yield Statement(ast.unparse(one), cell, one, digest(_shape(one)), names, names, set())
        return
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    typed, meaning = "\n".join(text.split("\n")[first - 1 : node.end_lineno]), digest(_shape(node))
    renaming.apply(node)
    binds, uses = _names([node])
    # A call such as np.add(x, y, out=z) does not change NumPy.
    changed = set() if isinstance(node, FUNCTIONS) else set(_changed(node)) - {"np"}
    # A loop or an `if` usually gives its variables their values before it reads them.
    uses = (uses - binds if hasattr(node, "body") else uses) | changed
    yield Statement(typed, cell, node, meaning, binds, binds | changed, uses)


def _shape(node: Any) -> Any:
    """A tree as plain values. Unlike ast.dump, it is the same in every version of Python."""
    if isinstance(node, list):
        prose = [n for n in node if isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant)]
        return [_shape(part) for part in node if part not in prose]
    if not isinstance(node, ast.AST):
        return node
    fields = {key: _shape(value) for key, value in ast.iter_fields(node) if value not in (None, [])}
    return type(node).__name__, fields


def _names(nodes: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
    """The names that these nodes bind in their own scope, and those that they read from it."""
    binds, uses = set[str](), set[str]()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Load()):
                uses.add(name)
                continue
            case ast.Constant() | ast.expr_context() | ast.operator():  # most nodes, for speed
                continue
            case ast.Name(name) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                binds.add(name)
            case ast.alias(name, short):
                binds.add(short or name.partition(".")[0])
        inner_binds, inner_uses = _names(ast.iter_child_nodes(node))
        if isinstance(node, SCOPES):
            local = inner_binds - _declared_global(node)
            uses |= (inner_uses - local) | _names(_outside(node))[1]
        else:
            binds |= inner_binds
            uses |= inner_uses
    return binds, uses


def _declared_global(scope: ast.AST) -> set[str]:
    return {n for s in ast.iter_child_nodes(scope) if isinstance(s, ast.Global) for n in s.names}


def _outside(scope: ast.AST) -> list[ast.expr]:
    """The parts of a scope that are evaluated outside it, such as the default in `def f(n=n)`."""
    if isinstance(scope, ast.FunctionDef | ast.Lambda):
        return [*scope.args.defaults, *filter(None, scope.args.kw_defaults)]
    return [loop.iter for loop in getattr(scope, "generators", [])[:1]]


def _changed(statement: ast.stmt) -> Iterable[str]:
    """The x of `x += 1`, `x[i] = 1` and `x.append(1)`."""
    for node in ast.walk(statement):
        match node:
            case (
                ast.AugAssign(ast.Name() as target)
                | ast.Subscript(target, ctx=ast.Store())
                | ast.Attribute(target, ctx=ast.Store())
            ):
                yield re.split(r"\W", ast.unparse(target))[0]
            case ast.Expr(ast.Call(ast.Attribute(target, how))) if how in CHANGES_IN_PLACE:
                yield re.split(r"\W", ast.unparse(target))[0]


def bound(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.binds}


def used(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.uses}


def module_of(statement: Statement, folders: Sequence[Path]) -> Path | None:
    """The file that a statement imports, if that is in one of these folders."""
    if not isinstance(node := statement.node, IMPORTS):
        return None
    module = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
    files = (folder / f"{str(module).replace('.', '/')}.py" for folder in folders)
    return next(filter(os.path.isfile, files), None)


def behind(
    statements: Sequence[Statement], names: Set[str], guess: bool = False
) -> list[Statement]:
    """The statements, in order, that the final values of these names depend on.

    With `guess`, a name that none of them makes is taken to come from any `import *`.
    """
    found, end = set[int](), len(statements)
    wanted = [(name, end) for name in names]
    for name, before in wanted:  # the list grows as the loop goes
        i = next((i for i in reversed(range(before)) if name in statements[i].makes), None)
        if i is None:
            if guess and name not in BUILT_IN:
                found |= {j for j in range(before) if "*" in statements[j].binds}
            continue
        found.add(i)
        maker = statements[i]
        # A function reads global names when it is called, which may be long after its `def`.
        later = isinstance(maker.node, FUNCTIONS) or "lambda" in maker.text
        needs = {(used, at) for used in maker.uses for at in ((before, end) if later else (i,))}
        if hasattr(maker.node, "body") and not later:  # a loop builds on values set above it
            above = bound(s for s in statements[:i] if s.cell == maker.cell)
            needs |= {(made, i) for made in maker.makes & above}
        wanted += needs - set(wanted)
    return [statements[i] for i in sorted(found)]
