"""Lesson 06: Two ways to call back."""

import math
import tracemalloc
from contextlib import suppress
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, explained, kind_of, require, same

JUNK = 99.0  # what the output holds before a store: real memory does not start out as zeros


def _check_callback(role: str, callback: Any, call: Any, rows: int, length: int, data: Any) -> Any:
    """The rules for a "load" and a "store" alike. call(offsets) gives the values there."""
    with suppress(ValueError, TypeError, IndexError):  # the plan below explains these better
        call(np.arange(rows * length))
    # A plan refuses what a real kernel could not do, such as arithmetic on the whole buffer.
    machine, layout = pg.Machine("mi300x", devices=1), pg.split((rows, length), (1, 1))
    pointer = pg.function_pointer(callback, machine.devices[0])
    options: Any = {role: pointer, f"{role}_data": [data]}
    pg.plan_fft(machine, layout, layout, axes=[1]).run(np.ones((rows, length)), **options)

    values = call(np.arange(rows * length))
    some = np.array([length + 2, length, 1, 0, 2 * length - 1])  # a few offsets, out of order
    agrees = False
    with suppress(ValueError, IndexError):
        agrees = same(call(some), values[some], 1e-9)
    advice = "It counts on getting every offset, in order. Work out each one from `offset` alone."
    require(agrees, advice, f"Given just the offsets {some.tolist()}, it treats them differently.")
    return values


def _check_memory(callback: Any, length: int, *other_arguments: Any) -> None:
    """Call it for the last element of a long buffer. What it allocates must not grow with that."""
    buffer = np.zeros(20_000 * length, complex)
    tracemalloc.start()
    try:
        tracemalloc.clear_traces()  # it may have been running already
        with suppress(IndexError):  # a wrong index gets its own diagnosis, from the values
            callback(buffer, np.array([len(buffer) - 1]), *other_arguments)
        _, used = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    advice = "It builds an array as long as the buffer, on every call. Work from `offset` alone."
    detail = f"For one offset of {len(buffer):,}, it allocated {pg.format_bytes(used)}."
    require(used < len(buffer), advice, detail)


def window_rows(buffer: Any, offset: Any, data: Any) -> Any:
    return buffer[offset] * data[offset % len(data)]


def _check_load(callback: Any, rows: int, length: int) -> Any:
    signal, window = 10.0 + np.arange(rows * length), np.arange(1, length + 1) / 2

    def call(offset: Any) -> Any:
        buffer, data = signal.copy(), window.copy()
        values = callback(buffer, offset, data)
        advice = "A load callback only reads the input. Return the product, and do not store it."
        require(np.array_equal(buffer, signal), advice, "It changed `buffer`.")
        require(np.array_equal(data, window), "It changed the window, which later calls need.")
        require(values is not None, "A load callback must `return` the values to transform.")
        return np.asarray(values)

    advice = "The offsets run past the end of the window. Turn each into a column first."
    with explained({"outside data": advice}):
        values = _check_callback("load", callback, call, rows, length, window.copy())
    _check_memory(callback, length, window.copy())
    return values


def _diagnose_load(got: Any, wanted: Any, rows: int, length: int) -> str:
    at = np.flatnonzero(~np.isclose(got, wanted))[0]
    return f"Offset {at} is in column {at % length}: it needs `buffer[{at}] * data[{at % length}]`."


def keep_low(buffer: Any, offset: Any, value: Any, data: Any) -> None:
    length, keep = data
    buffer[offset] = np.where(offset % length < keep, value, 0)


def _check_store(callback: Any, rows: int, length: int, keep: int) -> Any:
    def call(offset: Any) -> Any:
        buffer = np.full(rows * length, JUNK, complex)
        returned = callback(buffer, offset, (offset + 1) * (1 + 1j), (length, keep))
        advice = "A store callback returns nothing. It does the writing: `buffer[offset] = ...`."
        require(returned is None, advice, f"It gave {kind_of(returned)}.")
        advice = "Nothing was stored. Assign to `buffer[offset]` itself, not to `value` or a copy."
        require((buffer != JUNK).any(), advice)
        advice = "Other calls write the other outputs. Store only to `buffer[offset]`."
        detail = f"Given just the offsets {offset.tolist()}, it wrote to others too."
        require((np.delete(buffer, offset) == JUNK).all(), advice, detail)
        stored = buffer[offset]  # each value was given with equal real and imaginary parts
        intact = ((stored == JUNK) | (stored.real == stored.imag)).all()
        require(intact, "Store each kept `value` as it is.", "It changed the complex numbers.")
        return stored.real

    values = _check_callback("store", callback, call, rows, length, (length, keep))
    _check_memory(callback, length, np.ones(1, complex), (length, keep))
    return values


def _diagnose_store(got: Any, wanted: Any, rows: int, length: int, keep: int) -> str:
    at = np.flatnonzero(~np.isclose(got, wanted))[0]
    if got[at] == JUNK and wanted[at]:
        return "A kept output still holds old junk. The result is in `value`, not in the buffer."
    if got[at] == JUNK:
        return "The other outputs were never written, so they hold old junk. Store 0 there."
    right = "keep its value" if wanted[at] else "be zero"
    return f"Offset {at} is in column {at % length}, so it should {right} when `keep` is {keep}."


def _keeps(test: Any) -> Any:
    """A wrong keep_low, which keeps the outputs for which test(offset, length, keep) is true."""

    def store(buffer: Any, offset: Any, value: Any, data: Any) -> None:
        buffer[offset] = np.where(test(offset, *data), value, 0)

    return store


def _draw_kept(callback: Any) -> str:
    left, right = draw.row(2, "6 rows of 16, keeping 5: black is zero, white is not", height=2)
    for store, title, ax in (callback, "yours", left), (keep_low, "expected", right):
        draw.image(_check_store(store, 6, 16, 5).reshape(6, 16) != 0, title, (0, 1), ax=ax)
    return "Which outputs your callback kept, beside the first five columns that it should keep."


def cache_key(request: Any) -> Any:
    return (request["name"], request["code"], request["length"])


def _check_key(key: Any) -> None:
    first = {"name": "window", "code": "x * w", "length": 1024, "scale": 1.0, "data": (1.0, 0.5)}
    cache = [key(request := dict(first))]
    require(cache[0] is not None, "It must `return` the key.")
    require(request == first, "It changed `request`, which is still needed to run the kernel.")
    advice = (
        "Equal requests must give equal keys, so build the key from the request's values alone."
    )
    require(key(dict(first)) in cache, advice, "The very same request compiled all over again.")
    for field, value in ("code", "x + w"), ("code", "w * x * w"), ("length", 2048):
        advice = f"The {field} is compiled in, so all of it must be in the key."
        detail = f"With another {field}, the cache returned the old kernel."
        require(key(first | {field: value}) not in cache, advice, detail)
    for field, argument in ("scale", 0.5), ("data", (0.25, 0.5)):
        advice = f"The {field} is an argument of the kernel. Leave it out of the key."
        detail = f"With only the {field} changed, it compiled all over again."
        require(key(first | {field: argument}) in cache, advice, detail)


def break_even(compile_seconds: float, baseline_seconds: float, jit_seconds: float) -> float:
    saving = baseline_seconds - jit_seconds
    return math.ceil(compile_seconds / saving) if saving > 0 else math.inf


def _diagnose_runs(got: Any, wanted: float, *seconds: float) -> str:
    compile_seconds, baseline_seconds, jit_seconds = seconds
    if wanted == math.inf:
        return "When JIT saves nothing, no number of runs repays the compile. Return `math.inf`."
    if got == math.inf or got < 0:
        return "JIT does save time here. The saving is the baseline's time minus JIT's."
    if got != int(got):
        return "Runs are whole. Round up."
    if got == math.ceil(compile_seconds / jit_seconds):
        return "Divide by what a run saves, not by what it takes."
    if got < wanted:
        return "After that many runs JIT is still behind. Divide by what one run saves; round up."
    return "JIT has caught up before that. A tie counts, so add nothing if the division is exact."


def _diagnose_counts(got: Any, wanted: list[int]) -> str:
    if isinstance(got, dict) or np.shape(got) != (4,):
        return "Give a list of four counts, one for each of the runs A to D."
    runs = ", ".join(run for run, a, b in zip("ABCD", got, wanted, strict=True) if a != b)
    return f"Look again at {runs}. How many passes of about 370 µs fit in the time?"


EXERCISES = [
    Exercise(
        answer=window_rows,
        observe=_check_load,
        cases=[(2, 4), (2, 5), (3, 7)],
        diagnose=_diagnose_load,
        hints=(
            "The offset runs over the whole array, but the window is one row long. Which "
            "column is an offset in?",
            "The column is `offset % len(data)`. It finds the weight; `offset` finds the input.",
        ),
        why="A callback is told only a flat offset, and works out the rest. The window stays one "
        "row long however many rows there are.",
        mistakes={  # b, o and d are the buffer, the offset and the data
            "`offset // length` is the row. The column is the remainder.": (
                lambda b, o, d: b[o] * d[o // len(d)]
            ),
            "Every row reads the first row's input. Only the window is looked up by column.": (
                lambda b, o, d: b[o % len(d)] * d[o % len(d)]
            ),
            "That is the window alone. Multiply it by the input.": lambda b, o, d: d[o % len(d)],
            "The input came through unchanged. Multiply it by the window.": lambda b, o, d: b[o],
            "Rows are `len(data)` long, which is not always 4.": lambda b, o, d: b[o] * d[o % 4],
        },
    ),
    Exercise(
        answer=keep_low,
        observe=_check_store,
        cases=[(2, 4, 1), (2, 5, 3), (3, 7, 2)],
        diagnose=_diagnose_store,
        picture=_draw_kept,
        hints=(
            "Find each offset's column, as in the last exercise. `if` will not work on an array.",
            "Start with `length, keep = data`. An output is kept where `offset % length < keep`. "
            "Let `np.where` choose between `value` and 0, and assign that to `buffer[offset]`.",
        ),
        why="The filter rides on the write that the FFT had to make anyway. A store callback does "
        "the writing itself, so it returns nothing.",
        mistakes={
            "Only the first row keeps anything. Compare the column, not the flat offset.": (
                _keeps(lambda o, n, k: o < k)
            ),
            "That keeps one column too many.": _keeps(lambda o, n, k: o % n <= k),
            "That keeps the columns that should be zero.": _keeps(lambda o, n, k: o % n >= k),
            "That keeps rows, not columns.": _keeps(lambda o, n, k: o // n < k),
        },
    ),
    Exercise(
        answer=cache_key,
        given=lambda request: (request["name"], request["length"]),
        observe=_check_key,
        hints=(
            "Two requests may share a kernel only if everything that is compiled in is equal.",
            "The code and the length are compiled in. The scale and the data are arguments.",
        ),
        why="Too little in a key returns a stale kernel, and too much compiles for nothing. rocFFT "
        "puts a hash of the callback's name and code into the kernel's name, beside the length.",
    ),
    Exercise(
        answer=break_even,
        cases=[(10, 5, 2), (8, 3, 1), (0.295, 731e-6, 369e-6), (0.3, 1, 2), (4, 1, 1)],
        diagnose=_diagnose_runs,
        hints=(
            "Each run saves `baseline_seconds - jit_seconds`. How many savings pay for the "
            "compile?",
            "Divide and round up with `math.ceil`. If nothing is saved, return `math.inf`.",
        ),
        why="The compile is paid once and the saving comes on every run. The answer depends on the "
        "baseline, so always name it; and with no saving there is no break-even at all.",
        mistakes={
            "Equal times save nothing either, so return `math.inf` for them.": (
                lambda cost, old, jit: math.inf if jit > old else math.ceil(cost / (old - jit))
            )
        },
    ),
    Exercise(
        name="kernel_counts",
        answer=[2, 1, 3, 2],  # as recorded in h100/callback-kernels.csv
        diagnose=_diagnose_counts,
        hints=(
            "Forget what the callback ought to do, and trust the clock. What does one pass take?",
            "Divide each time by 370 µs, and round to the nearest whole number.",
        ),
        why="At both lengths the pointer adds the time of one whole pass, and JIT adds almost "
        "nothing. Times that come in whole passes are often the first sign of a hidden kernel.",
        mistakes={
            "That is rocFFT's way, in which a callback adds no kernel. Do the pointer's "
            "times agree?": [1, 1, 2, 2],
            "The JIT runs take hardly longer than the FFT alone: no room for more.": [2, 2, 3, 3],
            "In run C the pointer adds one pass's time. It does not double it.": [2, 1, 4, 2],
            "Those are the extra kernels. Count the FFT's own as well.": [1, 0, 1, 0],
            "The longer FFT takes two passes even with no callback.": [2, 1, 2, 1],
        },
    ),
]
