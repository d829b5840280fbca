"""Exercise 1: the cause of each failing line, and the evidence against the other suspects."""

from typing import Any

from papergpu.exercises import Exercise, Wrong, require

CAUSES = {
    "picture": "offsets",
    "upload": "pitch",
    "transforms": "fallback",
    "extra kernels": "unfused",
    "memory": ["fallback", "unshared"],
}
# The evidence against each suspect that causes nothing, whichever line it is given for.
CLEARED = {
    "bandwidth": "The download moves four times as many bytes over the same links, and is quick.",
    "pageable": "Pinning changes how fast bytes move. It does not turn one copy into thousands "
    "of submissions.",
    "length": "253 = 11 × 23 is awkward, and it does lengthen the FFTs. But even with no FFT "
    "bars at all, the transforms would be over their budget.",
    "pointer": "rocFFT refuses function pointers on several GPUs, and this pipeline ran.",
    "twice": "Weights applied twice would make the picture smoother than NumPy's. Here, fast "
    "waves get through that NumPy removes.",
    "leak": "Every buffer is allocated once, before the upload. After that, memory is level.",
}
# The evidence against a suspect on one line, where the sentence above would not fit.
CLEARED_OF = {
    ("picture", "fallback"): "Gathering is slow, but its answer is right.",
    ("picture", "length"): "An awkward length makes an FFT slow, not wrong.",
    ("upload", "length"): "253 does matter, but an upload runs no FFT. What else is 253?",
    ("upload", "fallback"): "The upload is over before either plan starts.",
    ("transforms", "bandwidth"): "The sends do take most of the time. But why is so much sent, "
    "and all through one GPU?",
    ("transforms", "unfused"): "The two kernels take only a few µs each.",
    ("extra kernels", "fallback"): "Packs and unpacks are the plans' own steps, and do not count.",
    ("memory", "unfused"): "The kernels run on every GPU, and GPUs 1 to 3 are within the budget.",
}
# Where to look for the cause of each line.
LOOK = {
    "picture": "Look at the curve beside the picture. How often does it repeat, and why?",
    "upload": "Look at the upload's row of the summary, and compare it with the download's.",
    "transforms": "Look at the close view. Which GPUs run an FFT, and what fills the other time?",
    "extra kernels": "Look at the summary's two kernels. Does the job need them to be separate?",
    "memory": "Look at what each GPU holds. Why is GPU 0's share larger, and which two of its "
    "buffers are never in use at the same time?",
}
SUSPECTS = sorted({*CLEARED, "offsets", "pitch", "fallback", "unfused", "unshared"})
HOW = 'Replace each `...` with a suspect\'s name in quotes, such as "leak". Put two in a list.'


def _named(given: Any) -> set[str]:
    """The suspects that an answer names for one line."""
    names = given if isinstance(given, list | tuple | set) else [given]
    for name in names:
        known = isinstance(name, str) and name.strip().lower() in SUSPECTS
        require(known, HOW, f"{name!r} is not one of: {', '.join(SUSPECTS)}.")
    return {name.strip().lower() for name in names}


def _diagnosed(answer: Any) -> None:
    rule = "Keep the dictionary's five keys, one for each line that fails."
    has_keys = isinstance(answer, dict) and set(answer) == set(CAUSES)
    require(has_keys, rule, f"The keys should be: {', '.join(CAUSES)}.")
    blank = [line for line in CAUSES if answer[line] is ...]
    require(not blank, f"These lines are not filled in: {', '.join(blank)}. {HOW}")
    named = {line: _named(answer[line]) for line in CAUSES}
    for line, names in named.items():  # one line at a time, or trying every name would be quick
        causes = _named(CAUSES[line])
        if wrong := sorted(names - causes):
            verdict = f"`{wrong[0]}` is not a main cause of the {line} line."
            evidence = CLEARED_OF.get((line, wrong[0]), CLEARED.get(wrong[0], ""))
            raise Wrong(f"{verdict} {evidence}".strip(), LOOK[line])
        count = "two causes" if len(causes) == 2 else "one cause"
        require(names == causes, f"The {line} line has {count}.", LOOK[line])


DIAGNOSIS = Exercise(
    "diagnosis",
    CAUSES,
    given=dict.fromkeys(CAUSES, ...),
    observe=_diagnosed,
    hints=(
        "Ask what each suspect would leave behind. Does the summary show that? For the upload, "
        "divide its time by its submissions.",
        "The curve repeats once for each brick. The upload pays about 8 µs a row. Only GPU 0 "
        "runs FFTs, so it must hold the whole array, and it has two work areas.",
    ),
    why="Each brick uses the first brick's weights. The upload goes a row at a time. Both plans "
    "gather on GPU 0, which costs time and memory, and each keeps its own work area there. And "
    "two kernels do what callbacks could. You found all that without reading a line of the code.",
)
