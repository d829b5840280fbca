"""Rules that an exercise's `observe` function holds an answer to. A broken one raises `Wrong`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from papergpu.simulator.gpu.timeline import Timeline
from papergpu.simulator.units import format_bytes, format_time, plural

from .errors import error_text
from .outcomes import Wrong
from .values import kind_of


def require(condition: object, fault: str, detail: str = "", diagnosis: str = "") -> None:
    """Fail the answer unless `condition` is true.

    `fault` is a sentence that names the mistake, and must end with a full stop. `detail` has this
    run's figures. If you give a `diagnosis`, the learner sees that, and `fault` is only a label.

    >>> require(16 >= 32, "An area must hold the request.", "The area has 16 bytes.")
    Traceback (most recent call last):
    papergpu.checker.outcomes.Wrong: An area must hold the request. The area has 16 bytes.
    """
    if not condition:
        raise Wrong(fault, detail, diagnosis)


def require_type(value: Any, wanted: Any, description: str, diagnosis: str = "") -> None:
    """Fail the answer unless `value`, which it returned, is an instance of `wanted`.

    `description` names that type for the learner, and `diagnosis` replaces the usual advice.

    >>> require_type(3, list | tuple, "a list of buffers")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    papergpu.checker.outcomes.Wrong: It should return a list of buffers. It gave a number, not ...
    """
    if not isinstance(value, wanted):
        missing = " Is a `return` missing?" if value is None else ""
        detail = f"It gave {kind_of(value)}, not {description}."
        raise Wrong("wrong type", detail, diagnosis or f"It should return {description}.{missing}")


def within_time(
    seconds: float, budget: float, fault: str = "too slow", what: str = "It", diagnosis: str = ""
) -> None:
    """Fail the answer if `what` took more simulated `seconds` than the `budget`, also in seconds.

    `what` is the subject of the message. `fault` and `diagnosis` are as for `require`.

    >>> within_time(250e-6, 200e-6, "Make one copy.", what="The upload")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    papergpu.checker.outcomes.Wrong: Make one copy. The upload takes 250 µs (simulated). ...
    """
    takes = f"{what} takes {format_time(seconds)} (simulated)."
    require(seconds <= budget, fault, f"{takes} The budget is {format_time(budget)}.", diagnosis)


def within_memory(peak: int, budget: int, fault: str = "too big", diagnosis: str = "") -> None:
    """Fail the answer if the fullest GPU's `peak` is over the `budget`. Both are in bytes.

    `fault` and `diagnosis` are as for `require`.

    >>> within_memory(5 * 2**20, 4 * 2**20, "Share one area.")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    papergpu.checker.outcomes.Wrong: Share one area. The fullest GPU peaks at 5 MiB. The budget ...
    """
    detail = f"The fullest GPU peaks at {format_bytes(peak)}. The budget is {format_bytes(budget)}."
    require(peak <= budget, fault, detail, diagnosis)


def without_races(timeline: Timeline, diagnosis: str = "", fault: str = "race") -> None:
    """Fail the answer if its `timeline` lists a race, and describe the first one.

    `diagnosis` replaces the usual advice, and `fault` is a label for the mistake.

    >>> gpu = pg.Machine().devices[0]
    >>> x = gpu.malloc(64, "x")
    >>> _ = gpu.launch(np.sin, x, stream=gpu.stream()), gpu.launch(np.cos, x, stream=gpu.stream())
    >>> without_races(gpu.machine.timeline, "Use one stream.")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    papergpu.checker.outcomes.Wrong: Use one stream. Race on 'x': the kernel 'sin' ...
    """
    if races := timeline.races:
        count = f"It has {plural(len(races), 'race')}. The first:\n" if len(races) > 1 else ""
        advice = "It has a race, so even right values would be luck. A wait is missing."
        raise Wrong(fault, f"{count}{races[0]}", diagnosis or advice)


@contextmanager
def explained(diagnoses: Mapping[Any, str]) -> Iterator[None]:
    """Give this exercise's own diagnosis for an error that is raised inside the `with` block.

    `diagnoses` maps an error's `kind`, its `status` or its class to a sentence. A key may also be
    an `re.compile` pattern for the error's message. The first key that fits wins.

    >>> with explained({"hipErrorOutOfMemory": "Reuse one buffer."}):  # doctest: +ELLIPSIS
    ...     pg.Machine("h100").malloc(100 * pg.GiB)
    Traceback (most recent call last):
    papergpu.checker.outcomes.Wrong: Reuse one buffer. It raised hipErrorOutOfMemory: ...
    """
    try:
        yield
    except Wrong:
        raise
    except Exception as error:
        for key, diagnosis in diagnoses.items():
            if _fits(key, error):
                raise Wrong(diagnosis, f"It raised {error_text(error)}", diagnosis) from error
        raise


def _fits(key: str | type | re.Pattern[str], error: BaseException) -> bool:
    if isinstance(key, type):
        return isinstance(error, key)
    if isinstance(key, re.Pattern):
        return bool(key.search(str(error)))
    # A kernel that fails in a stream is reported by a later call, with its error as the cause.
    errors = error, error.__cause__
    return any(getattr(each, name, "") == key for each in errors for name in ("kind", "status"))
