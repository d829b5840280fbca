"""Talking to a terminal: text that is safe to print, and failures as one line."""

import io
import os
import sys
from collections.abc import Callable

from papergpu import GpuError
from papergpu.simulator.units import as_text


def printable(text: str) -> str:
    """One line, with nothing that a terminal would act on."""
    return " ".join(as_text(text).split())


def reason(error: Exception) -> str:
    """An error's message, without the system's error number."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


def exit_status(name: str, command: Callable[[], int]) -> int:
    """Run the command called `name`, so that nothing ends it in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Not every console can print µ. Line buffering makes a closed pipe raise inside the `try`.
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    try:
        return command()
    except KeyboardInterrupt:
        print(f"\n{name}: Stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as after `| head`, which has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GpuError, ValueError, OSError) as error:
        print(f"{name}: {reason(error)}", file=sys.stderr)
    except Exception as error:  # a broken install can raise anything
        if sys.flags.dev_mode:
            raise
        advice = "Try `papergpu check`. For a traceback, set PYTHONDEVMODE=1."
        print(f"{name}: {type(error).__name__}: {error}. {advice}", file=sys.stderr)
    return 2
