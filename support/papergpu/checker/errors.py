"""Diagnoses for the errors that answers often raise, in any exercise."""

import linecache
import re
import traceback

from papergpu.simulator.errors import GpuError, UseAfterFree

MODULES = {"np": "import numpy as np", "pg": "import papergpu as pg"} | {
    name: f"import {name}" for name in ("math", "itertools", "functools", "collections", "re")
}
MOST_CHARACTERS = 1000  # of an error's message
FREED = "It uses a buffer that has been freed. Free it only after its last use."
FULL = "It asks for more memory than the GPU has left."
ELSEWHERE = "A buffer is on one GPU, and the work that uses it on another."
SMALL = "A plan is larger than its buffer. Check the brick's shape, and the size of each value."
# Keyed by a GpuError's kind or status. The error's own message is shown below the diagnosis.
GPU_CAUSES = {
    **dict.fromkeys(("another GPU", "input on another GPU", "output on another GPU"), ELSEWHERE),
    **dict.fromkeys(("input too small", "output too small"), SMALL),
    "past the end": "It goes past the end of a buffer or an array. Check each size, offset and "
    "pitch: all are in bytes.",
    "outside data": "A callback reads past the end of its `data`. Offsets run through the whole "
    "brick, so data that is shorter, such as one row, needs an index of its own.",
    "outside an array": "A callback reaches outside its buffer. Offsets count elements.",
    "hipErrorInvalidPitchValue": "A pitch is less than the width. Both are counted in bytes.",
    "hipErrorInvalidDevice": "It names a GPU that the machine lacks. GPUs are numbered from 0.",
    "hipErrorInvalidHandle": "A stream or an event belongs to one GPU, and this is another's.",
    "hipErrorOutOfMemory": FULL,
    "HIPFFT_ALLOC_FAILED": FULL,
    "rocfft_status_invalid_work_buffer": "A work area is smaller than the plan needs on that GPU.",
}
# Python's and NumPy's errors can be told apart only by their messages. The first pattern that
# matches "ErrorType: message" wins, and {0} and {1} are its groups.
CAUSES = {
    "^SystemExit": "It calls `sys.exit()`, which ends a whole program. Use `return`.",
    "^RecursionError": "A function calls itself, and never stops. Did you reuse a name?",
    "^NotImplementedError": "One of its branches is not written yet.",
    r"^UnboundLocalError.*'(\w+)'": "`{0}` is read before this function has given it a value. Set "
    "it first, on every path.",
    r"^NameError: name '(\w+)'": "Python does not know `{0}`. Check its spelling against the "
    "function's arguments. If it comes from another cell, run that cell: a restart forgets every "
    "name.",
    r"memcpy2d\(\) missing 5": "`memcpy2d` takes six arguments. If you have them in one tuple, "
    "spread it with a star: `memcpy2d(*arguments)`.",
    r"append\(\) takes": "`append` takes one item. A tuple needs brackets of its own: "
    "`append((a, b))`.",
    r": (\w+\.\w+)\(\) (takes .* given|missing \d+ required|got multiple values)": "`{0}` is "
    "called with arguments that do not match its definition. `help` lists them.",
    r"(\w+|<lambda>)\(\) (takes .* given|missing \d+ required|got multiple values)": "`{0}` is "
    "called with arguments that do not match its definition. Compare the two, and keep the stub's "
    "`def` line as it was given.",
    r"plan_fft\(\) got an unexpected keyword argument 'stream'": "A plan gets its stream when it "
    "runs: `plan.execute(..., stream=...)`.",
    r"unexpected keyword argument '(\w+)'": "The function that it calls has no argument `{0}`.",
    r"'(numpy\.)?float\d*' object cannot be interpreted|indices must be integers.*float|"
    r"^TypeError: slice indices|non-int of type '(numpy\.)?float": "Something that must be a whole "
    "number is not. `/` always gives a float; `//` does not.",
    "only integers, slices|arrays used as indices must be": "An index is not a whole number. `/` "
    "always gives floats; `//` does not.",
    "^(Type|Attribute)Error.*('NoneType'|non-iterable NoneType)": "Something is None where a value "
    "is needed. A function with no `return` gives None, as do `sort` and `append`, and an argument "
    "may be None too.",
    "truth value of an? (empty )?array": "`if`, `and`, `or`, `min` and `max` take single values, "
    "and this is a whole array. Use `np.where`, `&`, `|`, `np.minimum` or `np.maximum`.",
    "arrays can be converted to Python scalars": "A whole array is used where one number is "
    "needed. NumPy's functions take arrays; `int` and `math` do not.",
    "not be broadcast|not broadcast|shape mismatch|must match exactly|same number of dim|"
    "must have the same shape|inhomogeneous shape": "It combines arrays whose shapes do not fit. "
    "Print each `.shape`, and check the axis.",
    "cannot reshape": "The new shape does not have as many elements as the array.",
    "equal division": "`np.split` needs equal parts. `np.array_split` allows uneven ones.",
    "^AxisError": "It uses an axis that the array lacks. Axes count from 0.",
    r"too many indices.* is (\d+)-dimensional, but (\d+)": "It gives {1} indices to a {0}-D array. "
    "If you flatten or reduce it, index it first.",
    "values to unpack": "The names to the left of an `=` or `in` are too many or too few.",
    "^IndexError.*(out of|empty)": "An index is out of range. The last one is the length less 1.",
    r"remove\(x\): x not in": "It removes an item that is not there. Was it removed already?",
    "index can't contain negative values": "`np.pad` is asked to add a negative number of values. "
    "Check how that count is worked out: has a variable been changed on the way?",
    "^KeyError": "It looks up a key that is not there. The key is shown below.",
    "^ZeroDivisionError": "It divides by zero. Should that value be 0? If so, give it a branch. If "
    "not, see where it comes from: `range(n)` starts at 0.",
    r"(min|max)\(\) (?:arg is an empty|iterable argument is empty)": "`{0}` has nothing to choose "
    "from. Check the range, or the test, that picks its values.",
    r"unhashable type: '([\w.]+)'": "A `{0}` cannot be a key or be in a set. A tuple can.",
    r"'([\w.]+)' object is not callable": "It puts `()` after a `{0}`, which is no function.",
    "'(method|function|builtin_function_or_method)'": "It uses a function where its result is "
    "needed. Call it, with `()`.",
    "'int' object has no attribute '(stream|event|launch|malloc|free)'": "That is a GPU's number, "
    "as `.device` is. The GPU itself is `machine.devices[number]`.",
    "unsupported operand.*'Buffer'|'Buffer' object is not": "A buffer is a pointer, not an array. "
    "To start part-way in, use `buffer.at(offset)`. To compute with its values, launch a kernel.",
    "'Layout' object is not": "A layout's bricks are in `layout.bricks`.",
    r"'([\w.]+)' (?:object )?has no attribute '(\w+)'": "`{0}` has no `.{1}`. Check the spelling, "
    "and that this is the thing that you meant.",
    r"'([\w.]+)' object is not (?:iterable|subscriptable)|type '([\w.]+)' has no len": "It treats "
    "one `{0}` as if it were a list of values.",
    r"'([\w.]+)' object does not support item": "A `{0}` cannot be changed. Build a new one.",
    r"(?:operand type\(s\) for .*:|between instances of) '([\w.]+)' and '([\w.]+)'": "It applies "
    "an operator to `{0}` and `{1}`, which do not go together.",
    "can only concatenate|multiply sequence": "`+` and `*` join and repeat a list or a tuple. To "
    "do sums on its items, go item by item.",
}


def error_text(error: BaseException) -> str:
    """The error as a traceback's last line has it. A GpuError starts with its status instead."""
    message = str(error)[:MOST_CHARACTERS]
    if isinstance(error, GpuError):
        return message
    return f"{type(error).__name__}: {message}".removesuffix(": ")


def diagnose_error(error: BaseException) -> str:
    """The mistake that this error shows, or "" if we cannot tell."""
    if isinstance(error, UseAfterFree):
        return FREED
    if isinstance(error, GpuError):
        if error.__cause__:  # a kernel failed in a stream, and a later call reports it
            return diagnose_error(error.__cause__)
        return GPU_CAUSES.get(error.kind) or GPU_CAUSES.get(error.status, error.message)
    if isinstance(error, NameError) and error.name in MODULES:
        return f"`{error.name}` is not imported. Put `{MODULES[error.name]}` above your answer."
    said = error_text(error)
    if "ellipsis" in said.lower() and not isinstance(error, IndexError):  # Python's name for `...`
        return "A `...` is still there, where a value is needed."
    if _is_refusal(error):
        return str(error)[:MOST_CHARACTERS]
    for pattern, cause in CAUSES.items():
        if found := re.search(pattern, said):
            return cause.format(*filter(None, found.groups()))
    return ""


def _is_refusal(error: BaseException) -> bool:
    """Whether the package raised it on purpose. If so, its message already says what to do."""
    frame, number = list(traceback.walk_tb(error.__traceback__))[-1]
    ours = str(frame.f_globals.get("__name__")).startswith("papergpu.")
    return ours and linecache.getline(frame.f_code.co_filename, number).split()[:1] == ["raise"]
