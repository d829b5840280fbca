"""Run an answer on one case, and record what happened."""

import copy
import linecache
import re
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from papergpu.simulator.errors import GpuError
from papergpu.simulator.gpu.timeline import Timeline

from .errors import MOST_CHARACTERS, diagnose_error, error_text
from .limits import Stopped, is_learners, print_limit, time_limit
from .values import plain, same

NEVER_ENDS, NOT_WRITTEN = "never ends", "NotImplementedError"


class Wrong(Exception):
    """Raised by an exercise's `observe` when an answer breaks a rule.

    fault      a sentence that names the mistake. It is only a hidden label if there is a
               `diagnosis`, or if there is a `detail` and it lacks a full stop. Answers with equal
               faults in every case count as making the same mistake
    detail     what happened in this run, with its figures
    diagnosis  the sentence that the learner sees in place of `fault`

    >>> Wrong("Free the old area.", "The GPU still holds 64 bytes.").diagnosis
    'Free the old area.'
    """

    def __init__(self, fault: str, detail: str = "", diagnosis: str = "") -> None:
        is_sentence = not detail or fault.rstrip(")").endswith((".", "?", "!"))
        self.fault, self.detail = fault, detail
        self.diagnosis = diagnosis or (fault if is_sentence else "")
        super().__init__(f"{self.diagnosis} {detail}".strip())


@dataclass(frozen=True)
class Failure:
    """The outcome of an answer that raised or broke a rule. Only `fault` is compared."""

    fault: str
    detail: str = field(compare=False)
    diagnosis: str = field(default="", compare=False)
    line: str = field(default="", compare=False)  # the learner's line that raised, with its number


@dataclass
class Run:
    """What happened when one answer ran on one case."""

    value: Any = None
    seconds: float = 0.0  # of processor time
    printed: str = ""
    detail: str = ""
    picture: Callable[[], str] | Timeline | None = None

    @property
    def fault(self) -> str | None:
        return self.value.fault if isinstance(self.value, Failure) else None


_current: ContextVar[Run] = ContextVar("run")


def exhibit(detail: str = "", picture: Callable[[], str] | Timeline | None = None) -> None:
    """In an exercise's `observe`: show this with the verdict, whether it passes or not.

    `detail` is text, such as a scorecard. `picture` is a machine's timeline, or a function that
    draws a figure and returns a description of it. The verdict shows the first failing case, or
    else the last case. Call this before any rule that may fail. Outside a check it does nothing.

    >>> from papergpu.exercises import Exercise
    >>> Exercise("two", 2, "Count.", observe=lambda n: exhibit(f"You said {n}.") or n).check(2)
    ✓ Passed.
    You said 2.
    """
    current = _current.get(Run())
    current.detail = detail or current.detail
    current.picture = current.picture if picture is None else picture


def run(
    observe: Callable[..., Any],
    answer: Any,
    case: tuple[Any, ...],
    keeps_input: bool,
    solution_seconds: float | None,
) -> Run:
    """Try an answer on a copy of the case. There is no time limit if `solution_seconds` is None."""
    result, arguments = Run(), copy.deepcopy(case)
    token, start = _current.set(result), time.process_time()
    limit = nullcontext() if solution_seconds is None else time_limit(solution_seconds)
    try:
        with print_limit() as printed, limit:
            result.value = plain(observe(answer, *arguments))
        if keeps_input and not all(map(_unchanged, case, arguments)):
            advice = "Leave the input as it is, and return something new."
            raise Wrong("changed its input", "It changed its input.", advice)
    except (Exception, SystemExit, Stopped) as error:  # all of it becomes feedback
        result.value = _failure(error)
    finally:
        _current.reset(token)
    result.seconds, result.printed = time.process_time() - start, str(printed)
    return result


def _unchanged(before: Any, after: Any) -> bool:
    if isinstance(before, tuple):
        return all(map(_unchanged, before, after))
    return not isinstance(before, list | dict | set | np.ndarray) or same(after, before, 0)


def _failure(error: BaseException) -> Failure:
    if isinstance(error, Wrong):
        line = _learners_line(error) if error.__cause__ else ""
        return Failure(error.fault, error.detail, error.diagnosis, line)
    if isinstance(error, Stopped):
        advice = (
            "It does not seem to end. Either a loop never gets nearer its end, or the method "
            "takes far more steps than it needs."
        )
        detail = "It was stopped, after running far longer than the solution does."
        return Failure(NEVER_ENDS, detail, advice, _learners_line(error))
    fault = type(error).__name__
    if isinstance(error, GpuError):
        fault += f" {error.status} {error.kind}"
    elif isinstance(error, TypeError | ValueError | AttributeError):
        # Many different mistakes raise these, so tell them apart by their first three words.
        # Names and numbers vary and are skipped, except a type at the start, as in 'NoneType'.
        words = re.findall(r"^'[\w.]+'|(?<!\S)[A-Za-z]+(?!\S)", str(error)[:MOST_CHARACTERS])
        fault = " ".join([fault, *words[:3]])
    detail = f"It raised {error_text(error)}"
    return Failure(fault, detail, diagnose_error(error), _learners_line(error))


def _learners_line(error: BaseException) -> str:
    """The deepest line of the traceback that is neither ours nor a library's."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if error.__cause__:
        frames += traceback.walk_tb(error.__cause__.__traceback__)
    for frame, number in reversed(frames):
        line = linecache.getline(frame.f_code.co_filename, number or 0).strip()
        if line and is_learners(frame):
            return f"Your line {number}: {line}"
    return ""
