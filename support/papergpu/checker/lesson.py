"""One lesson's exercises, as a notebook uses them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from papergpu.simulator.arguments import whole_number

from .exercise import LATEST, Exercise, Replaced
from .feedback import Feedback

# papergpu.course adds a function here. Given a lesson's number and the statuses of the checks made
# since Python started, it returns the status of each exercise in the learner's notebook.
SAVED_PROGRESS: list[Callable[[int, dict[str, str]], dict[str, str]]] = []


class Lesson:
    """One lesson's exercises, each an attribute. Looping over it gives them in order.

    number     the lesson's number. A lesson of your own takes one that the course does not use
    exercises  a list of Exercise. To add to a lesson of the course, give [*lesson(4), yours]

    >>> two = Exercise("two", 2, ("Count.", "One and one."), "1 + 1 is 2.")
    >>> Lesson(50, [two]).two.check(1 + 1)
    ✓ Passed. 1 + 1 is 2.
    """

    def __init__(self, number: int, exercises: Iterable[Exercise]) -> None:
        listed: list[Any] = list(exercises) if isinstance(exercises, Iterable) else [None]
        if not all(isinstance(each, Exercise) for each in listed):
            raise TypeError(f"exercises must be a list of Exercise, not {exercises!r}.")
        self._number, self._exercises = whole_number("number", number), {e.name: e for e in listed}
        if len(self._exercises) < len(listed) or "progress" in self._exercises:
            raise ValueError("Each exercise needs a name of its own, and not `progress`.")
        vars(self).update({e.replaces: Replaced(e.replaces, e.name) for e in listed if e.replaces})
        vars(self).update(self._exercises)

    def __getattr__(self, name: str) -> Exercise:
        raise AttributeError(
            f"No exercise {name!r}. This lesson has: {', '.join(vars(self).get('_exercises', ()))}."
        )

    def __iter__(self) -> Iterator[Exercise]:
        return iter(self._exercises.values())

    def progress(self) -> Feedback:
        """List each exercise's status. A pass saved earlier counts if its answer is unchanged.

        >>> Lesson(50, [Exercise("two", 2, "Count.")]).progress()
        Lesson 50: 0 of 1 passed.
        two                   not attempted
        """
        latest = {exercise.name: exercise.status for exercise in self if exercise in LATEST}
        saved = SAVED_PROGRESS[-1](self._number, latest) if SAVED_PROGRESS else {}
        statuses = saved or {exercise.name: exercise.status for exercise in self}
        passed = sum(status == "passed" for status in statuses.values())
        message = f"Lesson {self._number:02}: {passed} of {len(statuses)} passed."
        lines = [f"{n:21} {status.replace('wrong', 'not yet')}" for n, status in statuses.items()]
        return Feedback("note", message, "\n".join(lines))

    def __repr__(self) -> str:
        return f"Lesson({self._number}: {', '.join(self._exercises)})"
