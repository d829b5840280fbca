"""Turn a kernel such as `lambda a, b: a * a + b` into CUDA C++, so that it runs as one pass.

Given such a function, CuPy would run a kernel for each operation, and then one more to copy the
result to `dst`. So the function is first called with placeholders that note what it computes.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

THREADS, VALUES_A_THREAD = 256, 4  # with one value each, threads cannot keep the memory busy
TYPES = {np.dtype(name): name for name in ("float32", "float64", "complex64", "complex128")}
OPERATIONS: dict[np.ufunc, str] = {
    np.add: "{} + {}",
    np.subtract: "{} - {}",
    np.multiply: "{} * {}",
    np.divide: "{} / {}",
    np.negative: "-{}",
    np.square: "{0} * {0}",
    np.absolute: "abs({})",
    **{f: f.__name__ + "({})" for f in (np.sqrt, np.exp, np.log, np.sin, np.cos)},
}
SOURCE = """#include <cupy/complex.cuh>
using float32 = float; using complex64 = complex<float>;
using float64 = double; using complex128 = complex<double>;

extern "C" __global__ void formula(long long count, {out}* out, {parameters}) {{
    {out} results[{values}];
    long long first = (long long)blockIdx.x * blockDim.x * {values} + threadIdx.x;
    #pragma unroll
    for (int k = 0; k < {values}; k++)
        if (long long i = first + k * blockDim.x; i < count) {{
            {statements}
            results[k] = {out}({result});
        }}
    #pragma unroll
    for (int k = 0; k < {values}; k++)
        if (long long i = first + k * blockDim.x; i < count) out[i] = results[k];
}}"""


class Placeholder(NDArrayOperatorsMixin):
    """An array with no values, which records OPERATIONS as C++ and refuses all others.

    `code` is its name in C++. A kernel's placeholders share `notes`: its statements and numbers.
    """

    def __init__(self, code: str, dtype: np.dtype[Any], notes: tuple[list[str], list[Any]]) -> None:
        self.code, self.dtype, self.notes = code, dtype, notes

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        statements, numbers = self.notes
        types: Any = tuple([getattr(value, "dtype", type(value)) for value in inputs])
        template, wanted, dtype = _operation(ufunc, types)
        operands = []
        for value, kind in zip(inputs, wanted, strict=True):
            if isinstance(value, Placeholder):
                operands.append(value.code)
            elif isinstance(value, (int, float, complex, np.number)):
                # A number is an argument of the kernel, so that a new value compiles nothing.
                operands.append(f"n{len(numbers)}")
                numbers.append(kind.type(value))
            else:
                return NotImplemented
        name = f"r{len(statements)}"
        statements.append(f"auto {name} = {template.format(*operands)};")
        return Placeholder(name, dtype, self.notes)

    def __pow__(self, power: Any) -> Any:
        return np.square(self) if type(power) is int and power == 2 else NotImplemented

    def _has_no_values(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A placeholder has no values.")

    __array__ = __array_function__ = __bool__ = _has_no_values


@cache
def _operation(ufunc: np.ufunc, types: tuple[Any, ...]) -> tuple[str, list[Any], np.dtype[Any]]:
    """A ufunc's C++, the types that NumPy converts its operands to, and that of its result."""
    *wanted, dtype = ufunc.resolve_dtypes((*types, None))
    casts = [f"{TYPES[kind]}({{{i}}})" for i, kind in enumerate(wanted)]
    return OPERATIONS[ufunc].format(*casts), wanted, dtype


def translate(
    kernel: Callable[..., Any], dtypes: tuple[np.dtype[Any], ...], out_dtype: np.dtype[Any]
) -> tuple[str, list[Any]] | None:
    """A kernel's source, and the numbers to pass to it. None if it is not plain arithmetic.

    >>> float64 = np.dtype(float)
    >>> source, numbers = translate(lambda a: 2 * a, (float64,), float64)
    >>> "auto r0 = float64(n0) * float64(x0[i]);" in source, numbers
    (True, [np.float64(2.0)])
    >>> translate(lambda a: a[::-1], (float64,), float64) is None
    True
    """
    statements: list[str] = []
    numbers: list[Any] = []
    try:
        notes = statements, numbers
        result = kernel(*[Placeholder(f"x{i}[i]", t, notes) for i, t in enumerate(dtypes)])
        kinds = tuple(map(type, numbers))
        source = _source(" ".join(statements), result.code, out_dtype, dtypes, kinds)
    except Exception:  # the kernel will be run on real arrays, which shows any fault of its own
        return None
    loses_imaginary_part = result.dtype.kind == "c" and out_dtype.kind != "c"
    return None if loses_imaginary_part else (source, numbers)


@cache
def _source(statements: str, result: str, out: Any, inputs: Any, numbers: Any) -> str:
    parameters = [f"const {TYPES[dtype]}* x{i}" for i, dtype in enumerate(inputs)]
    parameters += [f"{TYPES[np.dtype(kind)]} n{i}" for i, kind in enumerate(numbers)]
    parts = {"out": TYPES[out], "parameters": ", ".join(parameters), "values": VALUES_A_THREAD}
    return SOURCE.format(statements=statements, result=result, **parts)
