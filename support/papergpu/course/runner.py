"""Run one notebook with nbclient, in a kernel of its own, and check its answers on the way.

It is run a statement at a time, so that one that fails or never ends costs only the answers that
depend on it.
"""

import ast
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from threading import Event
from typing import Any

from papergpu.checker.outcomes import NEVER_ENDS

from . import editions, jupyter
from .answers import Answer, Work
from .console import reason
from .statements import Statement

LIMITS_A_NOTEBOOK = 10  # a whole notebook may take this many times one step's time limit
UNNAMED = "A mistake that the checker could not name."
Step = Statement | Answer  # a statement to run, or an answer to check
Verdict = tuple[str, str, str]  # status, message, detail
RAN: Verdict = ("", "", "")  # of a statement that raised no error
TOO_LATE: Verdict = ("error", "The notebook ran out of time before this check.", "")
exercises_of = cache(editions.exercises_of)


def run(work: Work, lesson: Work, seconds: int, stop: Event) -> Iterator[tuple[str, Verdict]]:
    """The verdict on each of a notebook's answers, with its exercise's name."""
    answers = [answer for name in lesson.checks for answer in work.answers(name)]
    steps: list[Step] = []
    reached = 0
    for answer in sorted(answers, key=lambda answer: len(answer.before)):
        steps += [each for each in answer.before[reached:] if not _is_skipped(each)]
        steps.append(answer)
        reached = len(answer.before)
    try:
        results = _results(steps, work, lesson, seconds, stop)
    except (OSError, RuntimeError) as error:
        results = dict.fromkeys(answers, ("error", reason(error), ""))
    for answer in answers:
        # If one of its statements failed, the check may have seen a stub or an older answer.
        failures = [results[each] for each in answer.statements if results.get(each, RAN) != RAN]
        verdict = failures[0] if failures else results.get(answer, TOO_LATE)
        if answer.undefined and (slip := work.misspelling(answer.undefined[0], work.program)):
            verdict = ("error", slip, "")
        yield answer.check.name, verdict


def _is_skipped(statement: Statement) -> bool:
    """Whether it only draws or checks, or would install packages, as a notebook from Colab does."""
    if statement.text.startswith(("%pip ", "!pip ", "%conda ", "!conda ")):
        return not statement.error  # with a syntax error, it is a whole cell, and cannot run
    return not statement.makes and bool(statement.checks or statement.uses & {"draw", "exercises"})


def _results(
    steps: list[Step], work: Work, lesson: Work, seconds: int, stop: Event
) -> dict[Step, Verdict]:
    """Take every step. If one hangs or kills the kernel, start another and leave that step out."""
    results: dict[Step, Verdict] = {}
    deadline = time.monotonic() + jupyter.START_SECONDS + LIMITS_A_NOTEBOOK * seconds
    while steps and steps[-1] not in results and not stop.is_set():
        with _python(work.folders, stop) as client:
            loading = _call(client, jupyter.START_SECONDS, str(lesson.path), "", "")
            if loading != RAN:
                raise RuntimeError(f"The lesson's own exercises cannot be loaded: {loading[1]}")
            for step in steps:
                if time.monotonic() > deadline or stop.is_set():
                    return results
                exercise = step.check.name if isinstance(step, Answer) else ""
                code = step.check.argument if isinstance(step, Answer) else step.code
                try:
                    results[step] = _call(client, seconds, str(lesson.path), exercise, code)
                except RuntimeError as why:
                    results[step] = ("error", str(why), "")
                    done = {step, *(each for each in results if isinstance(each, Answer))}
                    steps = [each for each in steps if each not in done]
                    break
    return results


@contextmanager
def _python(folders: list[Path], stop: Event) -> Iterator[Any]:
    """A fresh kernel, in a scratch folder with the learner's files and then the trainer's."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for folder in folders:
            ignore = shutil.ignore_patterns(".*", "*.ipynb", "passes")
            shutil.copytree(folder, scratch, ignore=ignore, dirs_exist_ok=True)
        with jupyter.kernel(Path(scratch), OPENBLAS_NUM_THREADS="1", MPLBACKEND="Agg") as client:
            alive = client.kc.is_alive  # nbclient asks each second, so a stop need not wait
            client.kc.is_alive = lambda: not stop.is_set() and alive()
            yield client


def _call(client: Any, seconds: int, *arguments: str) -> Verdict:
    """Call `take_step` in the kernel. A RuntimeError means that this kernel is of no more use."""
    from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

    call = f"__import__('importlib').import_module({__name__!r}).take_step(*{arguments!r})"
    try:
        outputs = jupyter.execute(client, call, seconds)  # a magic such as %pwd adds a result
        *_, result = [each for each in outputs if each.output_type == "execute_result"]
    except CellTimeoutError:
        raise RuntimeError(f"It was stopped after {seconds} s. Does a loop never end?") from None
    except DeadKernelError:
        raise RuntimeError("It ended Python, or ran out of memory.") from None
    except (CellExecutionError, ValueError):
        raise RuntimeError("It left Python unable to go on.") from None
    verdict: Verdict = ast.literal_eval(result.data["text/plain"])
    return verdict


def take_step(lesson: str, exercise: str, code: str) -> Verdict:
    """In the kernel: run `code`, and if an exercise of the lesson is named, check its value.

    What it prints or shows is thrown away, since a loop may do that for ever.
    """
    shell = sys.modules["IPython"].get_ipython()
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)  # IPython's own would end the kernel
    shell.display_pub.publish = lambda *_, **__: None
    with (
        open(os.devnull, "w", encoding="utf-8", errors="replace") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
    ):
        try:
            exercises = exercises_of(Path(lesson))  # not those that the learner's notebook makes
            if not exercise:
                exec(compile(code, shell.compile.cache(code), "exec"), shell.user_ns)
                return RAN
            feedback = exercises[exercise].check(eval(code, shell.user_ns), picture=False)
        except SyntaxError as error:
            return "error", f"SyntaxError: {error.msg}", f"Line {error.lineno}: {error.text}"
        except BaseException as error:
            return "error", f"{type(error).__name__}: {error}"[:500], ""
    if feedback.status != "wrong":
        return feedback.status, "", ""
    status = "error" if feedback.fault == NEVER_ENDS else "wrong"
    return status, feedback.message if feedback.named else UNNAMED, feedback.detail
