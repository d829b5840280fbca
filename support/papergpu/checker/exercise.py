"""An exercise judges an answer by comparing what it does with the solution and known mistakes."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from . import pictures
from .diagnoses import (
    NOT_IT,
    Trial,
    diagnose_edge,
    diagnose_prediction,
    diagnose_results,
    how_far_off,
)
from .feedback import Feedback
from .outcomes import NEVER_ENDS, NOT_WRITTEN, Failure, Run, run
from .sources import as_typed, fingerprint, is_blank
from .values import brief, first_difference, in_order, kind_of, plain, same

EXACT = 1e-9  # the default tolerance, which allows only for rounding
# Each exercise's latest status, and how many of its hints were shown, since Python started.
LATEST: WeakKeyDictionary["Exercise", str] = WeakKeyDictionary()
HINTS_SEEN: WeakKeyDictionary["Exercise", int] = WeakKeyDictionary()
# In a notebook, papergpu.course adds a function here that wraps each check. Given the exercise and
# a function that judges the answer, it can refuse out-of-date code or record which answer passed.
AROUND_CHECK: list[Callable[["Exercise", Callable[[], Feedback]], Feedback]] = []


class Interrupted(KeyboardInterrupt):
    """The learner pressed Stop. It ends Run All as usual, but shows one line and no traceback."""

    def _render_traceback_(self) -> list[str]:
        return ["You stopped this check. Run the cell again when you are ready."]


def call(answer: Any, *case: Any) -> Any:
    """The usual way to observe an answer: call it, unless it is a prediction."""
    return answer(*case) if callable(answer) else answer


@dataclass(frozen=True, eq=False, repr=False)
class Exercise:
    """A task with a solution, hints, and what is known about getting it wrong.

    name         the name of the learner's function or variable. By default, the solution's
    answer       the solution: a function, or for a prediction a value
    hints        a hint, or several with the gentlest first
    why          why the solution is right, which is shown with a pass
    mistakes     {diagnosis: a wrong answer that should get it}, or a list of such pairs
    cases        a list of tuples of arguments to call an answer with, from small to large
    observe      observe(answer, *case) runs an answer, and returns what is compared, if anything
    tolerance    the relative error allowed in a prediction, or where a solution gives a float
    given        the faulty code that a debugging exercise starts from
    picture      picture(answer) draws an answer, and returns a description for screen readers
    diagnose     diagnose(got, wanted, *case) names a mistake, or returns None
    keeps_input  whether an answer must leave its arguments as they were
    any_order    whether the result's items may come in any order
    replaces     the name of a retired exercise, which learners' older notebooks still call

    >>> def mib(n): return n * 2**20
    >>> task = Exercise(answer=mib, cases=[(1,), (3,)], hints="It is a power of 2.",
    ...                 why="A MiB is 1024 KiB.", mistakes={"That is MB.": lambda n: n * 10**6})
    >>> task.check(lambda n: n << 20)
    ✓ Passed. A MiB is 1024 KiB.
    >>> task.check(lambda n: 1000 * 1000 * n).message  # it behaves as the known mistake does
    'That is MB.'
    """

    name: str = ""
    answer: Any = None
    hints: Sequence[str] = ()
    why: str = ""
    mistakes: Any = ()
    cases: Sequence[tuple[Any, ...]] = ((),)
    observe: Callable[..., Any] = call
    tolerance: float = EXACT
    given: Any = None
    picture: Callable[[Any], str] | None = None
    _: KW_ONLY
    diagnose: Callable[..., str | None] | None = None
    keeps_input: bool = False
    any_order: bool = False
    replaces: str = ""
    _known_outcomes: dict[tuple[int, int], Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update(  # the class is frozen, so its fields cannot be assigned to
            name=self.name or getattr(self.answer, "__name__", ""),
            hints=(self.hints,) if isinstance(self.hints, str) else self.hints,
            mistakes=[*self.mistakes.items()] if isinstance(self.mistakes, dict) else self.mistakes,
        )
        if type(self.answer) is int and self.observe is call and self.tolerance > EXACT:
            vars(self)["answer"] = float(self.answer)  # as an int is compared exactly
        if not isinstance(self.name, str) or not self.name.isidentifier():
            raise ValueError(
                f"An exercise's name must be a Python name, not {self.name!r}. Give `name`, or a "
                "function made with `def` as `answer`."
            )
        needs = f"Exercise {self.name} needs"
        if self.answer is None:
            raise ValueError(f"{needs} its solution, as `answer`.")
        if not _list_of(self.hints, lambda hint: isinstance(hint, str)) or not self.hints:
            raise ValueError(f"{needs} a hint, or a list of hints, not {self.hints!r}.")
        if not _list_of(self.cases, lambda case: isinstance(case, tuple)) or not self.cases:
            raise ValueError(f"{needs} cases that are tuples, in a list such as [(1,)].")
        if not _list_of(self.mistakes, _is_mistake):
            raise ValueError(f"{needs} mistakes as {{diagnosis: wrong answer}} or a list of pairs.")

    def check(self, answer: Any, *, picture: bool = True) -> Feedback:
        """Judge `answer`, which is a function (not its result) or a value, and give the verdict.

        In a notebook the answer is drawn above the verdict, unless `picture` is false.
        """
        judge = partial(self._judge_and_draw, answer, picture)
        try:
            feedback = AROUND_CHECK[-1](self, judge) if AROUND_CHECK else judge()
        except KeyboardInterrupt:
            raise Interrupted from None
        LATEST[self] = feedback.status
        return feedback

    def hint(self) -> Feedback:
        """The next hint, followed by those that came before it.

        >>> Exercise("two", 2, hints=("Count.", "One and one.")).hint()
        Hint 1 of 2: Count. (Run this again for the next.)
        """
        count = len(self.hints)
        seen = HINTS_SEEN[self] = min(HINTS_SEEN.get(self, 0) + 1, count)
        parts = [f"Hint {seen} of {count}:" if count > 1 else "Hint:", self.hints[seen - 1]]
        parts += [f"(Hint {n} was: {hint})" for n, hint in enumerate(self.hints[: seen - 1], 1)]
        if seen < count:
            parts.append("(Run this again for the next.)")
        return Feedback("note", " ".join(parts))

    def solution(self) -> Feedback:
        """The solution's code, and why it is right.

        >>> Exercise("two", 2, "Count.", why="1 + 1 is 2.").solution()
        1 + 1 is 2.
        two = 2
        """
        return Feedback("note", self.why, as_typed(self.name, self.answer))

    @property
    def status(self) -> str:
        """The latest check's result since Python started: "passed", "wrong" or "not attempted"."""
        return LATEST.get(self, "not attempted")

    def outcomes(self, answer: Any) -> list[Any]:
        """For authors: what `answer` gives in each case. An error or broken rule is a Failure.

        >>> Exercise("half", lambda n: n / 2, "Divide.", cases=[(4,), (5,)]).outcomes(abs)
        [4, 5]
        """
        return [each.value for each in self._runs(answer, self._solved[1])]

    def _judge_and_draw(self, answer: Any, picture: bool) -> Feedback:
        # A prediction may be an iterator, which can fail, or never end, and is read only once.
        answer = run(self._plain, answer, (), False, 0.0).value
        feedback, shown = self._judge(answer)
        if picture and shown and shown.fault not in (NEVER_ENDS, NOT_WRITTEN):
            own = partial(self.picture, answer) if self.picture else None
            if (drawing := own if shown.picture is None else shown.picture) is not None:
                pictures.show(drawing, feedback.passed, self._solved[1])
        if feedback.passed:
            return feedback
        hints = [(f"Hint {n}", Feedback("note", hint)) for n, hint in enumerate(self.hints, 1)]
        return replace(feedback, folds=(*hints, ("Solution", self.solution())))

    def _plain(self, answer: Any) -> Any:
        """A prediction in plain values. 8.0 becomes 8, unless the solution has floats in it too."""
        parts = self.answer if isinstance(self.answer, list | tuple) else [self.answer]
        return plain(answer, whole=not any(isinstance(part, float | dict) for part in parts))

    def _run(self, answer: Any, case: tuple[Any, ...], solution_seconds: float | None) -> Run:
        each = run(self.observe, self._plain(answer), case, self.keeps_input, solution_seconds)
        return replace(each, value=in_order(each.value)) if self.any_order else each

    def _runs(self, answer: Any, solution_seconds: float | None) -> Iterator[Run]:
        for case in self.cases:
            yield (each := self._run(answer, case, solution_seconds))
            if each.fault == NEVER_ENDS:
                return

    @cached_property
    def _solved(self) -> tuple[list[Any], float]:
        """The solution's values, and the processor time of its slowest case."""
        runs = list(self._runs(self.answer, None))
        for case, each in zip(self.cases, runs, strict=True):
            if each.fault is not None:
                raise RuntimeError(
                    f"Exercise {self.name} is broken, whatever your answer: its own solution fails."
                    f"\n{_lines(self._arguments(case), each.value.detail, each.value.line)}"
                )
        return [each.value for each in runs], max(each.seconds for each in runs)

    def _known(self, answer: Any, case: int) -> Any:
        """The outcome of the given code or of a known mistake in one case, worked out once."""
        if (key := (id(answer), case)) not in self._known_outcomes:
            self._known_outcomes[key] = self._run(answer, self.cases[case], None).value
        return self._known_outcomes[key]

    def _behaves_like(self, known: Any, got: list[Any], first: int) -> bool:
        """Whether `got` matches a known answer in every case. The failing case is tried first."""
        return len(got) == len(self.cases) and all(
            same(got[i], self._known(known, i), self.tolerance) for i in (first, *range(len(got)))
        )

    def _judge(self, answer: Any) -> tuple[Feedback, Run | None]:
        """The verdict, and the run of the case that it describes."""
        blank = Feedback("not attempted", "Write your answer above, run its cell, then this one.")
        if is_blank(answer):
            return blank, None
        if isinstance(answer, Failure):
            message = f"Its values could not be read. {answer.diagnosis}".strip()
            detail = _without_repeat(answer.detail, answer.diagnosis)
            return Feedback("wrong", message, detail, named=True, fault=answer.fault), None
        if callable(answer) != callable(self.answer):
            how = ", passed without calling it" if callable(self.answer) else ""
            message = f"The answer should be {kind_of(self.answer)}{how}, not {kind_of(answer)}."
            return Feedback("wrong", message, named=True), None
        wanted, seconds = self._solved
        runs = list(self._runs(answer, seconds))
        if all(each.fault == NOT_WRITTEN for each in runs):
            return blank, None
        got = [each.value for each in runs]
        failing = [i for i in range(len(got)) if not same(got[i], wanted[i], self.tolerance)]
        if not failing:
            shown = runs[-1]
            return Feedback("passed", self.why, _lines(shown.detail, _printed(shown))), shown
        first = failing[-1] if runs[-1].fault == NEVER_ENDS else failing[0]
        detail = self._describe(self.cases[first], runs[first], wanted[first])
        as_given = self.given is not None and self._behaves_like(self.given, got, first)
        if as_given and self._untouched(answer, got):
            return Feedback("not attempted", "This is still the given code.", detail), runs[first]
        own = got[first].diagnosis if isinstance(got[first], Failure) else ""
        if as_given:
            diagnosis = f"It still fails as the given code did. {own}".strip()
        else:
            diagnosis = next(filter(None, self._diagnoses(got, failing, first)), "")
        message = diagnosis or self._unnamed(got, failing)
        if first != failing[0]:  # a case that ended may show why this one does not
            first_wrong = failing[0]
            clue = next(filter(None, self._diagnoses(got, failing, first_wrong)), "")
            case = self._describe(self.cases[first_wrong], runs[first_wrong], wanted[first_wrong])
            message = f"{message} An earlier case ends, but is wrong too. {clue}".strip()
            detail = _lines(detail, case)
        detail = _without_repeat(detail, own) if own in message else detail
        fault = runs[first].fault or ""
        return Feedback("wrong", message, detail, bool(diagnosis), fault=fault), runs[first]

    def _untouched(self, answer: Any, got: list[Any]) -> bool:
        """Whether it is the given code, with the same errors. A fix may be in a helper function."""
        details = [
            [value.detail for value in values if isinstance(value, Failure)]
            for values in (got, [self._known(self.given, i) for i in range(len(got))])
        ]
        return fingerprint(answer) == fingerprint(self.given) and details[0] == details[1]

    def _diagnoses(self, got: list[Any], failing: list[int], first: int) -> Iterator[str | None]:
        """Possible diagnoses, from the most particular to the most general. Each may be empty."""
        wanted, tolerance = self._solved[0], self.tolerance
        for diagnosis, mistake in self.mistakes:
            if self._behaves_like(mistake, got, first):
                yield diagnosis
        cases = [self._named(case) for case in self.cases[: len(got)]]
        if isinstance(got[first], Failure):
            yield got[first].diagnosis
        else:
            with suppress(Exception):  # an answer can give anything at all
                if self.diagnose:
                    yield self.diagnose(got[first], wanted[first], *self.cases[first])
            with suppress(Exception):
                if callable(self.answer):
                    trials = map(Trial, cases, got, wanted)
                    valued = [trial for trial in trials if not isinstance(trial.got, Failure)]
                    yield diagnose_results(valued, tolerance)
                elif self.observe is call:
                    yield diagnose_prediction(got[first], wanted[first], tolerance)
        right = [case for i, case in enumerate(cases) if i not in failing]
        yield diagnose_edge(right, [cases[i] for i in failing])

    def _unnamed(self, got: list[Any], failing: list[int]) -> str:
        """The message for a mistake that has no diagnosis."""
        if not callable(self.answer) and not isinstance(got[failing[0]], Failure):
            plainly = self.observe is call
            return how_far_off(got[0], self._solved[0][0], self.tolerance) if plainly else NOT_IT
        if len(failing) < len(got):
            return (
                f"It is right in {len(got) - len(failing)} of {len(got)} cases, but not this one."
            )
        return "This is where it goes wrong."

    def _named(self, case: tuple[Any, ...]) -> dict[str, Any]:
        """A case's arguments, by the names that the solution or `observe` gives them."""
        observed = self.observe is not call
        function = self.observe if observed else self.answer
        names = list(inspect.signature(function).parameters)[observed:] if case else []
        return dict(zip(names, case, strict=False))

    def _arguments(self, case: tuple[Any, ...], end: str = ":") -> str:
        pairs = ", ".join(f"{name} = {brief(value)}" for name, value in self._named(case).items())
        return pairs and f"With {pairs}{end}"

    def _describe(self, case: tuple[Any, ...], shown: Run, wanted: Any) -> str:
        got, lines = shown.value, []
        if isinstance(got, Failure):
            lines = [got.detail, got.line]
        elif callable(self.answer):  # never give a prediction away
            mine, right = brief(got), brief(wanted)
            lines = [f"  yours:    {mine}", f"  expected: {right}"] if mine != right else []
            if mine == right or len(right) > 40 or "<array" in mine + right:
                lines.append(f"  {first_difference(got, wanted, self.tolerance)}")
        exhibited = "" if shown.detail in lines else shown.detail
        below = _lines(*lines, exhibited, _printed(shown))
        return _lines(self._arguments(case, ":" if below else "."), below)

    def __repr__(self) -> str:
        return f"Exercise({self.name}: {self.status})"


@dataclass(frozen=True)
class Replaced:
    """Takes the place of a retired exercise, so that an older notebook still runs to its end."""

    old_name: str
    new_name: str
    status = "not attempted"  # a later cell may ask

    def check(self, *answer: Any, **options: Any) -> Feedback:
        """Judge nothing, and say what became of the exercise."""
        replaced = f"`{self.old_name}` has been replaced by `{self.new_name}`"
        return Feedback("note", f"{replaced}, which `papergpu lab --update` adds to your lesson.")

    hint = solution = check


def _is_mistake(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def _list_of(values: Any, holds: Callable[[Any], bool]) -> bool:
    return isinstance(values, Collection) and all(map(holds, values))


def _without_repeat(detail: str, diagnosis: str) -> str:
    """Take the diagnosis out of the detail, if it is just the error's own message."""
    return detail.replace(f": {diagnosis}", ".", 1) if diagnosis else detail


def _printed(shown: Run) -> str:
    return shown.printed and f"It printed:\n{shown.printed}"


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
