"""Work whose bytes have yet to move. This is where a missing wait becomes a wrong number.

Work reads what its buffers held at its start, and its result appears at its end. So a kernel that
starts before its upload has ended computes with the old values.
"""

import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import GpuError
from .accesses import Memory
from .events import Event
from .history import History
from .races import Race, race_with_host

Bytes = NDArray[np.uint8]


@dataclass(slots=True)
class Move:
    """`action(*sources)` does an event's work. With data=False there is no action."""

    action: Callable[..., None] | None = None
    sources: Sequence[Bytes] = ()  # views of the memory that it reads
    pinned: Bytes | None = None  # a host array's bytes, which must not change until the copy ends
    checksum: int = 0  # of those bytes, at the call

    def keep_sources(self) -> None:
        """Take a private copy of what it reads, which no later write can change."""
        self.sources = [source.copy() for source in self.sources]

    def run(self) -> None:
        if self.action:
            self.action(*self.sources)


class Pending:
    """The clock's starts and ends queue up here, and the bytes move when the host next waits."""

    def __init__(self, host_races: list[Race]) -> None:
        self.moves: dict[int, Move] = {}  # by event number
        self.moments: deque[tuple[Event, bool]] = deque()  # each start (False) and end, in order
        self.running = False  # True inside a user's kernel or callback, which may call the machine
        self._host_races = host_races
        self._reading: dict[Memory, set[Event]] = defaultdict(set)  # running work, by what it reads
        self._downloads = History()  # the downloads that have written to a pinned array
        self._failure: Exception | None = None

    def add(self, event: Event, move: Move) -> None:
        if move.pinned is not None:
            move.checksum = _checksum(move.pinned)
        self.moves[event.number] = move

    def drop_from(self, first: int) -> None:
        """Cancel the work of the event of this number, and of all later ones."""
        self.moves = {number: move for number, move in self.moves.items() if number < first}

    def move_bytes(self) -> None:
        """Go through the starts and ends that have passed, in order."""
        if not self.running:
            try:
                self._replay()
            finally:  # `_finish` resets it too, but Ctrl-C can interrupt that
                self.running = False

    def raise_failure(self) -> None:
        """Raise the error of the first kernel that has failed since the last call."""
        if self._failure and not self.running:
            failure, self._failure = self._failure, None
            raise failure

    def _replay(self) -> None:
        """Run each Move at its event's end, on the bytes that were there at the event's start."""
        while self.moments:
            event, ended = self.moments[0]
            for access in event.accesses:
                readers = self._reading[access.memory]
                if not access.writes and not ended:
                    readers.add(event)
                elif not access.writes:
                    readers.discard(event)
                elif ended:
                    # This write is about to land, so running work first copies its old input.
                    for other in readers - {event}:
                        if other.number in self.moves and any(map(access.overlaps, other.reads)):
                            self.moves[other.number].keep_sources()
            if ended and event.number in self.moves:
                self._finish(event, self.moves.pop(event.number))
            self.moments.popleft()

    def _finish(self, event: Event, move: Move) -> None:
        if move.pinned is not None:
            self._check_left_alone(event, move.pinned, move.checksum)
        try:
            self.running = True
            move.run()
        except Exception as error:
            if not self._failure:
                self._failure = _launch_failure(event, error)
            elif len(getattr(self._failure, "__notes__", ())) < 3:
                said = f"{type(error).__name__}: {error}"
                self._failure.add_note(f"Then {event.phrase} failed too. {said}")
        finally:
            self.running = False

    def _check_left_alone(self, event: Event, pinned: Bytes, checksum: int) -> None:
        """Note a race if the program, and not a download, changed the array since the call."""
        changed = _checksum(pinned) != checksum
        on_host = event.writes if event.direction == "d2h" else event.reads
        if changed and not self._downloads.conflicts(on_host, event.number):
            self._host_races.append(race_with_host(event, on_host[0]))
        if event.direction == "d2h":
            self._downloads.add(event)


def _checksum(array: Bytes) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def _launch_failure(event: Event, error: Exception) -> Exception:
    if event.step is not None and not event.stream:  # such a plan fails within its own call
        return error
    status, said = "hipErrorLaunchFailure", f"{type(error).__name__}: {error}"
    if isinstance(error, GpuError):
        status, said = error.status, error.message
    failure = GpuError(status, f"Earlier work failed: {event.phrase}. {said}")
    failure.__cause__ = error
    return failure
