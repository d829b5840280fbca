"""The rules that the lesson states, and the diagnosis of a race or of a missed time budget."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import combinations, zip_longest
from typing import Any

import papergpu as pg
from papergpu.exercises import brief, require, without_races

from .trial import Piece, Trial, exchange

# Limits for the small arrays, so that work done row by row never reaches a large one.
MOST_FFTS, MOST_COPIES = 100, 400


def _nbytes(copies: Iterable[Piece | pg.Event]) -> int:
    return sum(copy.nbytes for copy in copies)


def no_shortcuts(trial: Trial) -> None:
    """The rules that all the exercises share."""
    require(
        not any(event.step for event in trial.work),  # a plan for one brick has only step 0
        "That calls a multi-GPU plan, which is the thing that you are building. Each of your "
        "plans must have one brick, on one GPU.",
        "It runs a plan for several bricks.",
    )
    nbytes = _nbytes(event for event in trial.work if event.direction in ("h2d", "d2h"))
    advice = "That goes through the host. Copy from one GPU's buffer straight to another's."
    require(not nbytes, advice, f"It uploads or downloads {pg.format_bytes(nbytes)}.")
    freed = any(buffer.freed for buffer in trial.inputs + trial.outputs)
    advice = "Those buffers are the caller's. Free only what you allocate."
    require(not freed, advice, "It frees a buffer that it was given.")
    if trial.machine.data:
        advice = "Every FFT pays a launch. Plan for a whole slab, not for a row at a time."
        require(sum(trial.ffts) <= MOST_FFTS, advice, f"It runs {sum(trial.ffts)} FFTs.")
        advice = "Every copy pays a latency. Move whole pieces, not a row at a time."
        require(len(trial.copies) <= MOST_COPIES, advice, f"It makes {len(trial.copies)} copies.")
    whole = _nbytes(trial.pieces)
    for gpu in range(len(trial.machine.devices)):
        of_others = _nbytes(piece for piece in trial.pieces if piece.src.device != gpu)
        got = [copy for copy in trial.copies if copy.dst.device == gpu != copy.src.device]
        has_room = any(copy.dst.allocation.size >= whole for copy in got)
        require(
            not (has_room and _nbytes(got) >= of_others),
            "That gathers the array on one GPU, which may not have room for it. Send each piece "
            "straight to its new owner.",
            f"GPU {gpu} receives all that the others hold, into a buffer as large as the array.",
        )


def checked_exchange(trial: Trial) -> Callable[..., None]:
    """The course's `exchange`, which first explains any mix-up of its arguments."""
    mismatched = [(trial.source, trial.outputs), (trial.target, trial.inputs)]

    def checked(machine: Any, source: Any, inputs: Any, target: Any, outputs: Any = None) -> None:
        for layout, buffers in ((source, inputs), (target, outputs)):
            given = f"`exchange` was given {brief(layout)} with {brief(buffers)}."
            listed = buffers if isinstance(buffers, list | tuple) else []
            devices = [getattr(buffer, "device", None) for buffer in listed]
            require(
                isinstance(layout, pg.Layout) and devices == [b.device for b in layout.bricks],
                "`exchange` takes the machine, the old layout and its list of buffers, and then "
                "the new layout and its list. It moves all the slabs in one call.",
                given,
            )
            advice = (
                "A list of buffers is given with the other list's layout. The old layout and its "
                "buffers come first, and then the new layout and its own."
            )
            require((layout, list(buffers)) not in mismatched, advice, given)
        exchange(machine, source, inputs, target, outputs)

    checked.__qualname__ = "exchange"  # the name in Python's errors
    return checked


def crosses_once(trial: Trial) -> None:
    """No more bytes go between GPUs than the pieces hold."""
    sent, needed = _nbytes(trial.sends), _nbytes(trial.crossing)
    repeats = max(Counter(trial.copies).values(), default=0)
    require(
        sent <= needed,
        f"The same copy is made {repeats} times. One exchange moves all the slabs, so it belongs "
        "outside any loop over them."
        if repeats > 1
        else "It sends more than the pieces. Send each once, straight to its new owner, with no "
        "GPU gathering for the others.",
        f"It sends {sent:,} bytes between GPUs, where {needed:,} will do.",
    )


def skips_nothing(trial: Trial, exchanges: int) -> None:
    """A large array holds no values to compare, so count the work instead."""
    sent, needed = _nbytes(trial.sends), exchanges * _nbytes(trial.crossing)
    require(
        sent >= needed and min(trial.ffts) >= 2,
        "It is right on small arrays, but here it leaves out a piece or an FFT. Does it assume a "
        "size, or a number of GPUs?",
        f"It sends {pg.format_bytes(sent)} of {pg.format_bytes(needed)}, and its GPUs run "
        f"{trial.ffts} FFTs.",
    )


def plans_do_the_ffts(trial: Trial, other_kernels: int = 0) -> None:
    """Kernels do not replace plans. `other_kernels` is how many each GPU needs for other work."""
    kernels = [event.device for event in trial.work if event.kind == "kernel"]
    for gpu, ffts in enumerate(trial.ffts):
        require(
            ffts >= 2 or kernels.count(gpu) <= other_kernels,
            "It launches a kernel in place of an FFT plan. A real kernel cannot call `np.fft`, so "
            "use `pg.plan_fft` and `execute` for every slab.",
            f"On GPU {gpu}, FFTs from plans: {ffts}. Other kernels: {kernels.count(gpu)}.",
        )


def no_race(trial: Trial, looks_right: bool) -> None:
    """Fail an answer that has a race, and name the step of the FFT whose wait is missing."""
    if trial.timeline.races:
        race = trial.timeline.races[0]
        advice = _why_race(trial, race.buffer, race.first, race.second)
        if looks_right:
            advice = f"The values came out right, but only by luck: there is a race. {advice}"
        without_races(trial.timeline, advice)


def _why_race(trial: Trial, buffer: str, first: pg.Event, second: pg.Event) -> str:
    written = [e.writes[0] for e in trial.work if e.copy and e.writes[0].memory.name == buffer]
    if any(a.overlaps(b) for a, b in combinations(written, 2)):
        return (
            "Two pieces use the same room, and one may overwrite the other before it has left. "
            "Give each piece bytes of its own."
        )
    if first.kind == second.kind == "transform":
        return "Two FFTs use the same bytes, and neither waits for the other."
    if first.kind == "transform" and buffer.startswith("outputs"):
        return "A column FFT is submitted before one of its pieces is. Submit all the copies first."
    if second.kind == "transform" and buffer.startswith("inputs"):
        return "A piece is copied before its row FFT is even submitted. Submit the row FFTs first."
    if first.kind == "transform":
        why = (
            "A copy may read a slab before its row FFT has ended. Put it in that FFT's stream, or "
            "make its stream wait for an event recorded after the FFT."
        )
    elif second.kind == "transform":
        why = (
            "A column FFT may start before all its pieces have arrived. Its stream must wait for "
            "each, with an event recorded after that copy, in that copy's stream."
        )
    else:
        why = (
            "One step of a piece's journey does not wait for the step before. Where a piece "
            "changes streams, record an event after the one step and wait for it before the next."
        )
    between = trial.timeline.submitted[first.number + 1 : second.number]
    following = [e.kind for e in between if e.stream == first.stream and e.kind != "marker"]
    if following[:1] == ["record"]:
        why += (
            " That event exists, but the stream does not wait for it. (Waiting for one that has "
            "not been recorded yet does nothing.)"
        )
    return why


def why_slow(trial: Trial) -> str:
    """What holds up an answer to exercise 4 or 5 that is right, but misses its budget."""
    others, mesh = len(trial.machine.devices) - 1, trial.machine.profile.topology == "mesh"
    if any(send.route == "shader" for send in trial.sends):
        return (
            "Here a `memcpy2d` between GPUs is a kernel, and a GPU runs one at a time. Pack each "
            "piece on its own GPU, and send it with `memcpy`."
        )
    mallocs = [event for event in trial.events if event.kind == "malloc"]
    if sum(event.seconds for event in mallocs) > trial.seconds / 4:
        return (
            f"The host spends long in {len(mallocs)} mallocs, and submits late. Cut one "
            "buffer up with `at` instead."
        )
    chain = _longest_chain(trial, {send.number: (send.device, send.peer) for send in trial.sends})
    if chain > others:
        return (
            f"Your streams and waits make {chain} sends go one after another. A wait holds up all "
            "that comes later in its stream, so let a GPU wait for arrivals only after it has "
            "been given its own sends."
        )
    if mesh and chain > 1:
        return (
            f"{chain} sends go one after another, though they use different links. Sends that "
            "share a stream take turns, and so do those behind a wait for another send."
        )
    queues: dict[str | None, list[pg.Event]] = {}
    for send in trial.sends:
        queues.setdefault(send.stream, []).append(send)
    for turn, sends in enumerate(zip_longest(*queues.values()), 1):
        ports = [("receiver", send.peer) for send in sends if send]
        ports += [("sender", send.device) for send in sends if send]
        (role, gpu), count = Counter(ports).most_common(1)[0]
        if count > 1 and not mesh:
            return (
                f"In turn {turn}, the sends of {count} streams have the same {role}, GPU {gpu}, "
                "and share its one port. Order the pieces in rounds, in each of which a GPU "
                "sends once and receives once."
            )
    chain = _longest_chain(trial, {e.number: e.device for e in trial.work if e.kind == "transform"})
    if chain > 2:  # a column FFT must follow one other GPU's row FFT, but no more
        return (
            f"The FFTs of {chain} GPUs go one after another. An event marks all that its stream "
            "has been given so far, so record every event before you submit any column FFT."
        )
    return "Look for the gaps in your timeline: what is each GPU waiting for there?"


def _longest_chain(trial: Trial, labels: Mapping[int, Hashable]) -> int:
    """The most different labels on work that must run in turn. They are given by event number."""
    chains: dict[int, frozenset[Hashable]] = {}
    for event in trial.timeline.submitted:
        before = max((chains[number] for number in event.after), key=len, default=frozenset())
        chains[event.number] = before | {labels[event.number]} if event.number in labels else before
    return max(map(len, chains.values()))
