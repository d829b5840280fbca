"""rocFFT's tests name each plan with a token. Tokens list the batch first, as axis 0."""

from collections import deque
from math import prod

from papergpu.simulator.errors import GpuError
from papergpu.simulator.fft.checks import check_problem, checked_axes
from papergpu.simulator.fft.layouts import Brick, Index, Layout
from papergpu.simulator.fft.plan import Plan
from papergpu.simulator.fft.planner import build
from papergpu.simulator.fft.problem import Problem, halved, side_dtype
from papergpu.simulator.fft.strategy import choose
from papergpu.simulator.gpu.machine import Machine, as_machine
from papergpu.simulator.units import plural

MAX_CHARACTERS = 1_000_000
TOKEN_SCALE = 0.1239  # the word `scale` carries no value, and rocFFT's own parser uses this
UNSUPPORTED = {
    "half": "the simulator has single and double precision only",
    "CP": "planar data is not simulated",
    "HP": "planar data is not simulated",
    "CB": "a token does not say what its callback does",
    "multigpu": "only tokens that list their bricks can be planned",
}


class Words:
    """A token's words, read from left to right."""

    def __init__(self, token: str) -> None:
        self.left, self.previous = deque(token.strip().split("_")), "the start"

    def at(self, word: str) -> bool:
        return bool(self.left) and self.left[0] == word

    def accept(self, word: str) -> bool:
        found = self.at(word)
        if found:
            self.previous = repr(self.left.popleft())
        return found

    def take(self, *choices: str) -> str:
        for choice in choices:
            if self.accept(choice):
                return choice
        raise self.refusal(" or ".join(map(repr, choices)))

    def numbers(self, word: str, count: int | None = None) -> Index:
        self.take(word)
        found = []
        while self.left and self.left[0].isascii() and self.left[0].isdigit():
            found.append(int(self.left.popleft()))
        if len(found) < (count or 1):
            raise self.refusal(plural(count, "number") if count else "some numbers")
        if count and len(found) > count:
            raise ValueError(f"The token has {len(found)} numbers after {word!r}, not {count}.")
        return tuple(found)

    def refusal(self, wanted: str) -> ValueError:
        word = self.left[0][:40] if self.left else ""
        if word in UNSUPPORTED:
            return ValueError(f"The token's word {word!r} is not supported: {UNSUPPORTED[word]}.")
        if not word or (len(self.left) == 1 and f"'{word}" in wanted):
            return ValueError(f"The token is cut off: expected {wanted} after {self.previous}.")
        return ValueError(
            f"The token's word {word!r} is not supported after {self.previous}: expected {wanted}."
        )


def plan_from_token(
    token: str, machine: Machine | None = None, *, schedule: str = "phased"
) -> Plan:
    """Plan the FFT that `token`, the name of one of rocFFT's tests, describes.

    The default `machine` has as many "mi300x" GPUs as the token names. `schedule` is as for
    pg.plan_fft.

    >>> pg.plan_from_token("complex_forward_len_8_double_op_batch_1_istride_1_CI_ostride_1_CI")
    Plan(1x8 complex forward, single, 1 step)
    """
    if not isinstance(token, str):
        raise TypeError(f"A token is a str, not {type(token).__name__}.")
    if len(token) > MAX_CHARACTERS:
        raise ValueError(f"The token is over the limit of {MAX_CHARACTERS:,} characters.")
    words = Words(token)
    real = words.take("complex", "real") == "real"
    inverse = words.take("forward", "inverse") == "inverse"
    lengths = words.numbers("len")
    precision = words.take("single", "double")
    in_place = words.take("ip", "op") == "ip"
    shape = words.numbers("batch", 1) + lengths
    shapes = [shape, halved(shape, len(lengths)) if real else shape]
    types = ["R", "HI"] if real else ["CI", "CI"]
    if inverse:
        shapes, types = shapes[::-1], types[::-1]
    sides = [_side(words, side, len(shape), kind) for side, kind in zip("io", types, strict=True)]
    current = 0 if machine is None else as_machine(machine).current_device
    layouts = []
    for side, size, (bricks, strides) in zip("io", shapes, sides, strict=True):
        distance = words.numbers(f"{side}dist", 1) if words.at(f"{side}dist") else None
        if not bricks:  # a side with no field is one brick on the current device
            tight = max(n * stride for n, stride in zip(size[1:], strides, strict=True))
            bricks = [Brick([0] * len(size), size, current, (distance or (tight,)) + strides)]
        layouts.append(Layout(size, bricks))
    for word in ("ioffset", "ooffset"):
        if words.at(word) and any(words.numbers(word)):
            raise ValueError(f"The token's word {word!r} is supported only with offsets of 0.")
    scale = TOKEN_SCALE if words.accept("scale") else 1.0
    if words.accept("autoallocation"):  # who allocates the work areas changes no step
        words.take("on", "off")
    if words.left:
        raise words.refusal("'brick', 'scale' or the end")
    source, target = layouts
    if in_place and bool(sides[0][0]) != bool(sides[1][0]):
        raise ValueError("An in-place token ('ip') with bricks on one side only is not simulated.")
    machine = machine or Machine("mi300x", 1 + max(b.device for b in source.bricks + target.bricks))
    axes, dtype = checked_axes(range(1, len(shape)), shape), side_dtype(precision, types[0] == "R")
    problem = Problem(
        machine.profile,
        len(machine.devices),
        source,
        target,
        axes,
        real,
        inverse,
        precision,
        scale,
        in_place,
        load=None,
        store=None,
        input_dtype=dtype,
    )
    try:
        check_problem(problem)
    except GpuError as error:
        if sum(brick.size for brick in target.bricks) < prod(target.shape):
            raise GpuError(error.status, f"{error.message} Is the token cut off?") from None
        raise
    strategy, reason = choose(problem, both_fields=all(bricks for bricks, _ in sides))
    return build(machine, problem, strategy, reason, schedule)


def _side(words: Words, side: str, rank: int, kind: str) -> tuple[list[Brick], Index]:
    """One side's bricks, or else its strides."""
    if not words.accept(f"{side}field"):
        if not words.at(f"{side}stride"):
            raise words.refusal(f"'brick', '{side}field' or '{side}stride'")
        strides = words.numbers(f"{side}stride", rank - 1)
        words.take(kind)
        return [], strides
    bricks: list[Brick] = []
    while not bricks or words.at("brick"):
        words.take("brick")
        lower, upper, strides = (words.numbers(w, rank) for w in ("lower", "upper", "stride"))
        if words.at("rank"):
            words.numbers("rank", 1)  # an MPI rank; tests in one process ignore it
        bricks.append(Brick(lower, upper, words.numbers("dev", 1)[0], strides))
    return bricks, ()
