"""Stop an answer that runs or prints for ever. It uses sys.settrace, which works in browsers."""

import dis
import io
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import Any

from papergpu.simulator.units import plural

LEAST_SECONDS = 3.0  # of processor time, which other programs on a busy laptop do not use up
TIMES_THE_SOLUTION = 30  # or this many times the solution's time, to allow for slow computers
TIMES_ON_THE_WALL = 10  # this many times the limit in wall-clock time stops a loop that sleeps
MOST_LINES, MOST_COLUMNS = 6, 160
LIBRARIES = sys.stdlib_module_names | {"papergpu", "numpy"}


class Stopped(BaseException):
    """Raised inside an answer that has run out of time."""


def is_learners(frame: FrameType) -> bool:
    """Whether this frame runs code that is neither ours nor a library's."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in LIBRARIES and "-packages" not in frame.f_code.co_filename


@lru_cache(maxsize=256)
def _spins(code: CodeType) -> bool:
    """Whether an instruction jumps to itself, as in `while True: pass`, giving no line event."""
    return any(s.opcode in dis.hasjrel and s.argval == s.offset for s in dis.get_instructions(code))


@contextmanager
def time_limit(solution_seconds: float) -> Iterator[None]:
    """Raise Stopped at each line of a learner's code that starts after the time is up."""
    seconds = max(LEAST_SECONDS, TIMES_THE_SOLUTION * solution_seconds)
    wall_start, cpu_start = time.monotonic(), time.process_time()

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        if not is_learners(frame):
            return None
        frame.f_trace = on_line
        frame.f_trace_opcodes = _spins(frame.f_code)
        return on_line

    def on_line(frame: FrameType, event: str, arg: Any) -> Any:
        waited = time.monotonic() - wall_start  # the cheaper clock first
        if waited < seconds or event not in ("line", "opcode"):
            return on_line
        if time.process_time() - cpu_start < seconds and waited < TIMES_ON_THE_WALL * seconds:
            return on_line
        # Python stops tracing when a trace function raises, and then drops frame.f_trace.
        # Start again at that moment, or a bare `except:` in the loop would keep it going.
        frame.f_trace = partial(on_line)
        weakref.finalize(frame.f_trace, trace_again, frame).atexit = False
        raise Stopped

    def trace_again(frame: FrameType) -> None:
        if running:
            sys.settrace(on_call)
            frame.f_trace = on_line

    running, before = True, sys.gettrace()  # a debugger's, perhaps
    sys.settrace(on_call)
    try:
        yield
    finally:
        running = False
        sys.settrace(before)


class Printed(io.StringIO):
    """Keeps the start of what is written to it, and counts the rest."""

    lines = 0

    def write(self, text: str) -> int:
        self.lines += text.count("\n")
        super().write(text[: max(0, 50 * MOST_COLUMNS - self.tell())])
        return len(text)

    def __str__(self) -> str:
        kept = self.getvalue().splitlines()[:MOST_LINES]
        lines = [f"{line[:MOST_COLUMNS]} ..." if line[MOST_COLUMNS:] else line for line in kept]
        if self.lines > len(kept):
            lines.append(f"... and {plural(self.lines - len(kept), 'more line')}")
        return "\n".join(lines)


@contextmanager
def print_limit() -> Iterator[Printed]:
    """Collect what is printed, warnings too, in place of showing it."""
    printed = Printed()
    with redirect_stdout(printed), redirect_stderr(printed):
        yield printed
