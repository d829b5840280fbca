"""Run an answer from lessons 12 to 14 in the simulator or on a real GPU, and keep the times."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import median_low
from typing import Any

import numpy as np

import papergpu as pg
from papergpu.simulator.arguments import one_of, whole_number
from papergpu.simulator.files import AnyPath, read_text, write_whole
from papergpu.simulator.units import plural

from .jobs import JOBS, Setup
from .real_machine import RealMachine, sharing

FORMAT = 1
COLUMNS = ("name", "kind", "device", "start", "end", "nbytes", "peer", "stream", "direction")


@dataclass(frozen=True)
class Trial:
    """Runs of one answer on a real GPU. Times are measured seconds from its first submission."""

    exercise: str
    options: dict[str, Any]
    gpu: str  # the real GPU's name
    cards: int  # how many real GPUs there were
    right: list[bool]  # for each run, whether its values were right
    times: list[float]  # for each run, when the host knew that its work had ended
    submitted: float  # when the host submitted the last work of the median run
    events: list[pg.Event]  # from one more run, made a little slower by timing each event

    @property
    def seconds(self) -> float:
        """The time of the median run."""
        return median_low(self.times)

    def __repr__(self) -> str:
        devices = JOBS[self.exercise][0]
        caveat = f" {sharing(devices, self.cards)}" if self.cards < devices else ""
        return (
            f"{self.exercise}: right in {sum(self.right)} of {plural(len(self.right), 'run')}, "
            f"median {pg.format_time(self.seconds)}, measured on {self.gpu}.{caveat}"
        )


def simulate(
    exercise: str, answer: Callable[..., Any], profile: Any = "h100", **options: Any
) -> list[pg.Event]:
    """The simulated GPU work of `answer`, on the job that `run_for_real` would give it.

    `profile` is as for pg.Machine. Times are in seconds from the start of the first work.

    >>> from papergpu.exercises import lesson
    >>> events = simulate("pipeline", lesson(13).pipeline.answer, chunks=1, ffts=1)
    >>> [event.kind for event in events]
    ['copy', 'transform', 'copy']
    """
    devices, job = _job(exercise, answer)
    machine = pg.Machine(profile, devices, data=exercise == "double_on_gpu")  # it needs values
    arguments, _ = job(machine, **options)
    machine.synchronize()
    before = len(machine.timeline.events)
    answer(machine, *arguments)
    return _from_zero([e for e in machine.timeline.events[before:] if e.device is not None])


def run_for_real(exercise: str, answer: Callable[..., Any], runs: int = 5, **options: Any) -> Trial:
    """Run `answer` on this computer's GPU `runs` times, after a warm-up, and check its values.

    `exercise` is its name in the lesson. The `options` are those of its job in jobs.py, such as
    chunks=16. Arrays are pinned, and kernels and plans compiled, before the clock starts.

    >>> run_for_real("pipeline", pipeline, chunks=8).right  # doctest: +SKIP
    [True, True, True, True, True]
    """
    (devices, job), runs = _job(exercise, answer), whole_number("runs", runs, least=1)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Trial repeats it
        machine = RealMachine(devices)
    cuda, right, times, submitting = machine.cuda, [], [], []
    # The first run compiles. The last keeps a timeline, which slows it. Neither is counted.
    for run in range(runs + 2):
        with machine:
            arguments, is_right = job(machine, **options)
            for argument in arguments:
                if isinstance(argument, np.ndarray):
                    machine.pin(argument)
            cuda.restart(timed=run > runs)
            result = answer(machine, *arguments)
            end, calls, events = machine.synchronize(), cuda.submitted, cuda.events()
            if not calls:
                raise ValueError("That answer gave the GPU no work. Does it pass its check?")
            if 1 <= run <= runs:
                times.append(end - calls[0])
                submitting.append(calls[-1] - calls[0])
                right.append(is_right(result))
        del arguments, is_right, result  # so that the next run can reuse their memory
    submitted, events = submitting[times.index(median_low(times))], _from_zero(events)
    return Trial(exercise, options, cuda.name, cuda.cards, right, times, submitted, events)


def seconds_of(events: Sequence[pg.Event]) -> float:
    """When the last of these events ends."""
    return max((event.end for event in events), default=0.0)


def _job(exercise: str, answer: object) -> tuple[int, Callable[..., Setup]]:
    one_of("exercise", exercise, JOBS)
    if not callable(answer):
        raise TypeError(f"answer must be your function, such as {exercise}, not {answer!r}.")
    return JOBS[exercise]


def _from_zero(events: list[pg.Event]) -> list[pg.Event]:
    first = min((event.start for event in events), default=0.0)
    return [replace(event, start=event.start - first, end=event.end - first) for event in events]


def save_trials(path: AnyPath, trials: Mapping[str, Trial]) -> None:
    """Write named trials to a new JSON file. Each event is a row of the file's "columns"."""
    saved = {
        label: vars(trial) | {"events": list(map(attrgetter(*COLUMNS), trial.events))}
        for label, trial in trials.items()
    }
    text = json.dumps({"format": FORMAT, "columns": COLUMNS, "trials": saved}) + "\n"
    write_whole(path, text.encode("utf-8"), overwrite=False, read_back=True)


def read_trials(path: AnyPath) -> dict[str, Trial]:
    """The trials that `save_trials` wrote, by name."""
    text = read_text(path)
    try:
        saved = json.loads(text)
        if saved["format"] != FORMAT:
            raise ValueError(f"it has format {saved['format']!r}, and this version reads {FORMAT}")
        trials = {}
        for label, fields in saved["trials"].items():
            rows = (dict(zip(saved["columns"], row, strict=True)) for row in fields["events"])
            trials[label] = Trial(**fields | {"events": [pg.Event(**row) for row in rows]})
        return trials
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as trials: {error}.") from None
