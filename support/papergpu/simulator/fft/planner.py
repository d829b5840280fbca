"""plan_fft: check the arguments, choose a strategy and list the steps."""

from __future__ import annotations  # so that help() shows types as they are written

from collections.abc import Sequence
from typing import Any, cast

from numpy.typing import DTypeLike

from ..arguments import number_type, one_of, true_or_false, whole_numbers
from ..errors import with_kind
from ..gpu.machine import Machine, as_machine
from .callbacks import check_signature
from .checks import check_input_is_read, check_problem, checked_axes, checked_scale
from .exchange import build_exchange
from .gather import build_gather_scatter
from .jit import Jit, freeze
from .kernels import compile_kernels
from .layouts import Layout, split
from .plan import Plan
from .problem import Problem, halved, side_dtype
from .schedules import SCHEDULES
from .strategy import STRATEGIES, choose


def plan_fft(
    machine: Machine,
    source: Layout,
    target: Layout,
    axes: Sequence[int] | None = None,
    real: bool = False,
    inverse: bool = False,
    precision: str = "double",
    scale: float = 1.0,
    in_place: bool = False,
    load: Jit | None = None,
    store: Jit | None = None,
    input_dtype: DTypeLike | None = None,
    strategy: str | None = None,
    schedule: str = "phased",
) -> Plan:
    """Plan an FFT on `machine`, from the layout `source` to the layout `target`.

    axes: the one to three axes to transform, by default all. Any others index separate transforms.
    real: the signal is real, so its spectrum has only n // 2 + 1 values along axes[-1].
    inverse: go from spectrum to signal. As in rocFFT, this does not divide by the length.
    precision: "single" or "double".
    scale: a factor for every output.
    in_place: each output brick replaces its input brick, in the same buffer.
    load, store: callbacks from pg.jit, which read each input and write each output.
    input_dtype: the input's NumPy type, if a `load` callback converts it to the transform's type.
    strategy: "exchange" or "gather_scatter", to overrule what rocFFT would choose.
    schedule: "phased" packs all pieces, sends all and unpacks all. "one_by_one" has the host wait
        for each send. "pipelined" sends each piece as soon as it is packed.

    >>> x = np.random.default_rng(0).random((8, 8))
    >>> plan = pg.plan_fft(pg.Machine(), pg.split((8, 8), (4, 1)), pg.split((8, 8), (1, 4)))
    >>> np.allclose(plan.run(x).output, np.fft.fft2(x))
    True
    """
    if hasattr(machine, "plan_fft"):  # a RealMachine makes its own plans, with cuFFT
        return cast(Plan, machine.plan_fft(**locals()))
    for name, layout in (("source", source), ("target", target)):
        if not isinstance(layout, Layout):
            fault = f"{name} must be a layout, as from pg.split, not {type(layout).__name__}."
            raise with_kind("not a layout", TypeError(fault))
    real, inverse = true_or_false("real", real), true_or_false("inverse", inverse)
    loaded = side_dtype(precision, real and not inverse)
    problem = Problem(
        as_machine(machine).profile,
        len(machine.devices),
        source,
        target,
        checked_axes(axes, source.shape),
        real,
        inverse,
        precision,
        checked_scale(scale),
        true_or_false("in_place", in_place),
        _compiled("load", load),
        _compiled("store", store),
        loaded if input_dtype is None else number_type("input_dtype", input_dtype),
    )
    check_problem(problem)
    plan = build(machine, problem, *_strategy(problem, strategy), schedule)
    compile_kernels(machine, problem, plan.steps)
    return plan


def work_size(machine: Machine, source: Layout, target: Layout, **options: Any) -> tuple[int, ...]:
    """The bytes of work memory that each GPU of `machine` needs for an FFT. Nothing is compiled.

    `source`, `target` and the `options` are as for plan_fft. Below, axis 0 is cut on both sides, so
    the plan gathers the array on GPU 0, and only that GPU needs room for it.

    >>> rows = pg.split((8, 8), (2, 1))
    >>> pg.work_size(pg.Machine(devices=2), rows, rows)
    (1024, 0)
    """
    spare = Machine(as_machine(machine).profile, len(machine.devices))  # so `machine` is unchanged
    spare.current_device = machine.current_device
    return plan_fft(spare, source, target, **options).work_bytes


def estimate_work_size(
    machine: Machine,
    shape: Sequence[int],
    axes: Sequence[int] | None = None,
    real: bool = False,
    precision: str = "double",
) -> int:
    """The bytes of work memory to transform `shape` on one GPU of `machine`, as hipfftEstimate3d.

    `shape` is in elements, and `axes`, `real` and `precision` are as for plan_fft. A short axis
    needs no work memory, and a long one needs as much as the array: 16 bytes an element below.

    >>> [pg.estimate_work_size(pg.Machine(), (n,)) // n for n in (2**10, 2**20)]
    [0, 16]
    """
    shape, real = whole_numbers("shape", shape), true_or_false("real", real)
    whole = split(shape, [1] * len(shape))
    spectrum = halved(whole.shape, checked_axes(axes, whole.shape)[-1]) if real else whole.shape
    target = split(spectrum, [1] * len(shape))
    return work_size(machine, whole, target, axes=axes, real=real, precision=precision)[0]


def build(machine: Machine, problem: Problem, strategy: str, reason: str, schedule: str) -> Plan:
    """List the steps of a problem that has been checked."""
    one_of("schedule", schedule, SCHEDULES)
    # A one-GPU plan may yet be given a load callback, as a function pointer.
    check_input_is_read(problem, problem.load is not None or strategy == "single")
    if strategy == "exchange":
        steps = build_exchange(problem, schedule)
    else:
        root = problem.source.bricks[0].device if strategy == "single" else machine.current_device
        steps = build_gather_scatter(problem, schedule, root)
    fields = dict[str, Any](vars(problem), steps=tuple(steps.steps), work_parts=steps.work)
    return Plan(**fields, machine=machine, strategy=strategy, reason=reason, schedule=schedule)


def _strategy(problem: Problem, forced: str | None) -> tuple[str, str]:
    chosen, reason = choose(problem)
    if forced is None or one_of("strategy", forced, STRATEGIES) == chosen:
        return chosen, reason
    if forced == "single":
        raise ValueError("The strategy 'single' needs one brick a side, on the same device.")
    long = [axis for axis, length in enumerate(problem.lengths) if length > 1]
    if forced == "exchange" and chosen != "single" and len(long) == 1 and long[0] in problem.axes:
        return chosen, "The caller forced exchange, but one axis alone can only be gathered."
    return forced, f"The caller forced {forced}; rocFFT would choose {chosen}."


def _compiled(role: str, callback: object) -> Jit | None:
    if callback is None:
        return None
    if not isinstance(callback, Jit):
        raise TypeError(
            f"At planning, {role}= takes pg.jit(function). "
            f"A function pointer is given later: plan.run(x, {role}=pointer)."
        )
    check_signature(role, callback.function)
    return freeze(callback)
