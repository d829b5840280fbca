"""The fallback strategy: gather everything on one GPU, transform it there, and scatter it."""

from .layouts import Brick, Index, row_major, span
from .problem import Problem
from .steps import Region, StepList, end_regions
from .strategy import fft_axes


def build_gather_scatter(problem: Problem, schedule: str, root: int) -> StepList:
    """List the steps. An input or output that is already one brick on GPU `root` is not copied."""
    steps = StepList(problem)
    inputs, outputs = end_regions(problem, "input"), end_regions(problem, "output")
    whole, result = inputs[0], outputs[0]
    arrived: Index = ()
    if len(inputs) > 1 or whole.device != root:
        box = whole._replace(device=root, shape=problem.source.shape)
        [whole] = steps.side_by_side("whole", [box], problem.loaded_dtype)
        arrived = _gather(steps, inputs, whole)
    scatters = len(outputs) > 1 or result.device != root
    if scatters:
        box = result._replace(device=root, shape=problem.target.shape)
        [result] = steps.side_by_side("whole", [box], problem.output_dtype)
    axes = tuple(sorted(fft_axes(problem)))
    steps.kernel("transform", whole, result, arrived, axes=axes, last=not scatters)
    if scatters:
        _scatter(steps, result, outputs, one_at_a_time=schedule == "one_by_one")
    return steps


def _direct(bricks: tuple[Brick, ...], shape: Index) -> bool:
    """Whether each brick is one unbroken run of bytes at both ends, and so needs no packing."""
    return all(b.is_packed and span(b.shape, row_major(shape)) == b.size for b in bricks)


def _pieces(
    steps: StepList, bricks: tuple[Brick, ...], runs_code: bool, whole: Region
) -> dict[int, Region]:
    """Space on its own GPU for each brick that must be packed, scaled or given to a callback."""
    chosen = {number: b for number, b in enumerate(bricks) if runs_code or not b.is_packed}
    return dict(zip(chosen, steps.side_by_side("piece", chosen.values(), whole.dtype), strict=True))


def _gather(steps: StepList, inputs: list[Region], whole: Region) -> Index:
    """Bring the input bricks to `whole`, and return the sends that the FFT must wait for."""
    bricks, runs_code = steps.problem.source.bricks, steps.problem.load is not None
    parts = [whole.part(brick.lower, brick.shape) for brick in bricks]
    if _direct(bricks, whole.shape) and not runs_code:
        return tuple(map(steps.send, inputs, parts))
    pieces = _pieces(steps, bricks, runs_code, whole)
    staged, sent = steps.side_by_side("staging", parts, whole.dtype), []
    for number, src in enumerate(inputs):
        after: Index = ()
        if number in pieces:
            after = (steps.kernel("pack", src, pieces[number], brick=number),)
        sent.append(steps.send(pieces.get(number, src), staged[number], after))
    for number, part in enumerate(parts):
        steps.kernel("unpack", staged[number], part, (sent[number],), number)
    return ()


def _scatter(steps: StepList, whole: Region, outputs: list[Region], one_at_a_time: bool) -> None:
    """Send out the result. rocFFT's default build does so `one_at_a_time`, in one stream."""
    problem = steps.problem
    bricks, runs_code = problem.target.bricks, problem.store is not None or problem.scale != 1
    parts = [whole.part(brick.lower, brick.shape) for brick in bricks]
    direct = _direct(bricks, whole.shape) and not runs_code
    staged = parts if direct else steps.side_by_side("staging", parts, whole.dtype)
    pieces = _pieces(steps, bricks, runs_code, whole)
    sent: list[int] = []
    for number, dst in enumerate(outputs):
        if not direct:
            steps.kernel("pack", parts[number], staged[number], brick=number)
        after = (steps.last_kernel[whole.device], *(sent[-1:] if one_at_a_time else ()))
        sent.append(steps.send(staged[number], pieces.get(number, dst), after))
    for number, piece in pieces.items():
        steps.kernel("unpack", piece, outputs[number], (sent[number],), number, last=True)
