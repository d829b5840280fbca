"""The simulator's errors and warnings."""

import inspect
import traceback
import warnings
from itertools import takewhile
from typing import Any, TypeVar

E = TypeVar("E", bound=Exception)


class GpuError(RuntimeError):
    """A call that a real GPU library would refuse.

    `status` is that library's name for the error, and `message` explains it. `kind` tells apart
    the mistakes that share a status, or is "". If a copy was refused, `copy` is its Copy, and `src`
    and `dst` are its two sides.

    >>> try:
    ...     pg.Machine("h100").malloc(100 * pg.GiB)
    ... except pg.GpuError as error:
    ...     print(error.status)
    hipErrorOutOfMemory
    """

    copy: Any = None
    src: Any = None
    dst: Any = None

    def __init__(self, status: str, message: str, kind: str = "") -> None:
        super().__init__(status, message)
        self.status, self.message, self.kind = status, message, kind

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


class UseAfterFree(GpuError):
    """A buffer was used after its free. Real libraries report it as any other bad pointer."""


def with_kind(kind: str, error: E) -> E:
    """Give an error a `kind`, so that an exercise's checker need not search its message."""
    vars(error)["kind"] = kind
    return error


def warn(message: str) -> None:
    """Issue a warning that points at the user's own line, however deep in the package we are."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__package__") or "" for frame, _ in frames)
    ours = takewhile(lambda package: package.partition(".")[0] == "papergpu", modules)
    warnings.warn(message, stacklevel=1 + len(list(ours)))
