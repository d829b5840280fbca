"""Lesson 10: It worked yesterday."""

from copy import deepcopy
from functools import partial
from typing import Any

from papergpu import draw
from papergpu.exercises import Exercise, brief, explained, plain, require

# The stores that round_trips is tried on, and the character at which each cuts a label short.
CUTS_AT = {"is right": "", "cuts at a comma": ",", "cuts at a space": " "}
INCLUDES = {
    "a.cpp": ["utils.hpp"],
    "b.cpp": ["gpu.h", "<thread>"],
    "c.cpp": ["queue.hpp"],
    "d.cpp": ["gpu.h"],
    "utils.hpp": ["gpu.h"],
    "queue.hpp": ["worker.hpp"],
    "worker.hpp": ["<thread>"],
    "gpu.h": [],
}


def round_trips(save_and_load: Any) -> bool:
    labels = ["plain", "direct[tile_k=256,tile_n=1]", "two words", "a=b:c;d"]
    return all(save_and_load(label) == label for label in labels)


def _try_test(test: Any, store_that: str) -> None:
    mark = CUTS_AT[store_that]
    tried = []

    def save_and_load(label: str) -> str:
        advice = "Give `save_and_load` one label at a time, as a string."
        require(isinstance(label, str), advice, f"It stored {brief(label)}.")
        tried.append(label)
        return label.split(mark)[0] if mark else label

    found_fault = "It found the fault. Now return False, in place of raising an error."
    fails_good = "It fails a good store. Return True when every label comes back whole."
    with explained({AssertionError: found_fault if mark else fails_good}):
        verdict = plain(test(save_and_load))
    rule = partial(require, detail=f"It tried {brief(tried)}, and gave {brief(verdict)}.")
    rule(tried, "It never calls `save_and_load`, so it tests nothing.")
    rule(not isinstance(verdict, list), "That is a verdict for each label. Join them with `all`.")
    rule(verdict in (True, False), "Every path must return True or False.")
    if not mark:
        rule(verdict, fails_good)
    elif any(mark in label for label in tried):
        rule(not verdict, "A label came back changed, yet it passed. Require all to be equal.")
    else:
        advice = (
            f"It misses a store that {store_that}, since no label that it tried holds one. Are "
            "your labels too tidy, or does it stop at the first that comes back whole?"
        )
        rule(not verdict, advice)


def read_label(line: str) -> str:
    entry = line.removesuffix("\n").split("=", 1)[1]
    return entry.split(":", 1)[1]


def _given(line: str) -> str:
    entry = line.rstrip("\n").split("=", 1)[1]
    return entry.split(":", 1)[1].split(",")[0]


def _diagnose_label(got: str, wanted: str, line: str) -> str:
    if got.endswith("\n"):
        return "The newline at the end is not part of the label."
    if got == wanted.strip():
        return "A label may end in a space, and `strip()` takes that too. Remove just the newline."
    if got.endswith(wanted):
        return "It starts too early. The label begins after the solver's name and its colon."
    if got and wanted.startswith(got):
        return f"It stops at {wanted[len(got)]!r}, which a label may hold. Take all the rest."
    if got and wanted.endswith(got):
        return f"It starts after a later {wanted[-len(got) - 1]!r}. Cut only at the first colon."
    return ""


def usable_label(record: str, version: str) -> str | None:
    if version == "unknown":
        return None
    major, minor = version.split(".")[:2]
    stamp = f"v{major}.{minor}:"
    return record.removeprefix(stamp) if record.startswith(stamp) else None


def _check_stamp(answer: Any, record: str, version: str) -> Any:
    """Call the answer, and explain an error by what is unusual about the case."""
    if version == "unknown":
        advice = '"unknown" has no numbers to take apart. Deal with it first.'
    elif ":" not in record:
        advice = "A record with no stamp may have no colon to cut at."
    elif record.count(":") > 1:
        advice = "A label may hold colons too. Cut only at the first."
    else:
        return answer(record, version)
    with explained({ValueError: advice, IndexError: advice, TypeError: advice}):
        return answer(record, version)


def _diagnose_stamp(got: Any, wanted: str | None, record: str, version: str) -> str:
    stamp, colon, _ = record.partition(":")
    if not isinstance(got, str | None) or got == "":
        return "Return the label itself, or else `None`."
    if got is None:
        running = ".".join(version.split(".")[:2])
        return (
            f"This record may be used: version {version} writes the stamp v{running}, with a `v`, "
            "every digit of the two numbers, and no patch number."
        )
    if wanted is not None:
        if got.endswith(wanted):
            return "Return the label without its stamp, and without the stamp's colon."
        return "The label must come back whole. Remove the stamp, and nothing more."
    if version == "unknown":
        return "Two unknown versions need not be the same version."
    if not colon:
        return "An unstamped record could come from any version, so it must select nothing."
    return (
        f"{stamp} is not the stamp of {version}. Both numbers must match in every digit, and a "
        "newer record is no safer than an older one."
    )


def broken_files(includes: dict[str, list[str]], users: list[str]) -> list[str]:
    def reaches_thread(name: str) -> bool:
        return name == "<thread>" or any(map(reaches_thread, includes.get(name, [])))

    return [name for name in users if not reaches_thread(name)]


def _check_files(answer: Any, includes: dict[str, list[str]], users: list[str]) -> Any:
    given = deepcopy(includes)
    with explained({KeyError: "Not every header has an entry. Use `includes.get(name, [])`."}):
        found = plain(answer(given, list(users)))
    # Sorting a list, or giving a header an empty entry, leaves the graph the same.
    intact = all(
        set(given.get(name, [])) == set(includes.get(name, [])) for name in given | includes
    )
    require(intact, "It changed `includes`. Copy a list before you add to it or take from it.")
    if isinstance(found, list) and all(name in users for name in found):
        alone = [name for name in users if plain(answer(deepcopy(includes), [name]))]
        advice = "A file's result depends on the files before it. Do they share a `seen` set?"
        require(set(found) == set(alone), advice, f"Asked about each file alone, it gives {alone}.")
    return found


def _diagnose_files(got: Any, wanted: list[str], includes: Any, users: list[str]) -> str:
    if not isinstance(got, list):
        return ""
    if strangers := [name for name in got if name not in users]:
        return f"{strangers[0]} is not one of `users`. Only a file that needs the header can break."
    if safe := [name for name in got if name not in wanted]:
        if includes[safe[0]][0] == "<thread>":
            return f'{safe[0]} includes it directly. Look for `"<thread>"`, with its brackets.'
        return f"{safe[0]} still reaches it. Follow every include of a file, not just the first."
    if missed := [name for name in wanted if name not in got]:
        return f"No path leads from {missed[0]} to the header, so that file breaks too."
    return "List each file once."


def _follows(depth: int) -> Any:
    """A wrong broken_files, which follows chains of at most `depth` includes."""

    def answer(includes: dict[str, list[str]], users: list[str]) -> list[str]:
        safe = {"<thread>"}
        for _ in range(depth):
            safe |= {name for name, headers in includes.items() if safe & set(headers)}
        return [name for name in users if name not in safe]

    return answer


def _draw_graph(answer: Any) -> str:
    found = ", ".join(sorted(answer(deepcopy(INCLUDES), ["a.cpp", "b.cpp", "c.cpp"]))) or "none"
    title = f"a.cpp, b.cpp and c.cpp need <thread>. You say that these break: {found}"
    draw.includes(INCLUDES, title)
    return "An include graph in which b.cpp and c.cpp reach the thread header, and a.cpp does not."


EXERCISES = [
    Exercise(
        answer=round_trips,
        observe=_try_test,
        cases=[(store,) for store in CUTS_AT],
        hints=(
            "A test sees only the bugs that its inputs provoke. What might a reader cut at?",
            "Try several labels, with a comma and a space among them, and compare each with "
            "what comes back.",
        ),
        why="Save, load and compare, with labels that contain every character that the format "
        "itself uses. A test with a tidy label would have passed all along.",
    ),
    Exercise(
        answer=read_label,
        given=_given,
        cases=[
            ("conv=Direct:small\n",),
            ("conv=Direct:direct[tile_k=256,tile_n=1]\n",),
            ("conv=Direct:two words\n",),
            ("conv_2=Gemm:v0.4:gemm[k=8]\n",),
            ("conv=Direct:ends in a space \n",),
        ],
        diagnose=_diagnose_label,
        hints=(
            "The label is everything after the solver's name. Which cut should not be there?",
            "`text.split(mark, 1)` cuts only at the first mark, so a label may hold later ones.",
        ),
        why="Cut only where the format needs to, and take the rest whole. The real fix likewise "
        "stores and reads the label as one string.",
    ),
    Exercise(
        answer=usable_label,
        observe=_check_stamp,
        cases=[
            ("v0.4:direct[k=1]", "0.4.0"),
            ("v0.4:direct[k=1,n=2]", "0.4.7"),
            ("v0.3:direct[k=1]", "0.4.0"),
            ("v0.5:direct[k=1]", "0.4.0"),
            ("direct[k=1]", "0.4.0"),
            ("v0.41:direct[k=1]", "0.4.0"),
            ("v0.4:direct[k=1]", "0.41.0"),
            ("v1.4:direct[k=1]", "0.4.0"),
            ("v0.1:direct[k=1]", "0.10.2"),
            ("v0.10:vector[k=1]", "0.10.2"),
            ("v1.2:a:b", "1.2.3"),
            ("v0.4:direct[k=1]", "unknown"),
            ("vunknown:direct[k=1]", "unknown"),
        ],
        diagnose=_diagnose_stamp,
        hints=(
            "Build the one stamp that this version would write, colon included.",
            'Deal with "unknown" first. Then use `record.startswith(stamp)` and '
            "`record.removeprefix(stamp)`.",
        ),
        why="The rule accepts only what is promised. A refused record costs one search, which is "
        "cheap beside running the wrong kernel.",
    ),
    Exercise(
        answer=broken_files,
        observe=_check_files,
        cases=[
            ({"a.cpp": ["gpu.h"], "b.cpp": ["<thread>"], "gpu.h": []}, ["a.cpp", "b.cpp"]),
            ({"a.cpp": ["gpu.h"], "gpu.h": ["<vector>", "<thread>"]}, ["a.cpp"]),
            (INCLUDES, ["a.cpp", "b.cpp", "c.cpp"]),
            ({"a.cpp": ["gpu.h"], "b.cpp": ["gpu.h"], "gpu.h": ["<thread>"]}, ["a.cpp", "b.cpp"]),
        ],
        any_order=True,
        diagnose=_diagnose_files,
        picture=_draw_graph,
        hints=(
            "A file is safe if some chain of includes, of any length, leads to `<thread>`.",
            "Write a helper that calls itself on each name in `includes.get(name, [])`.",
        ),
        why="A file that reaches the header only through others compiles today, but at their "
        "mercy. The lasting rule is to include what you use.",
        mistakes={
            "Those files do not include it themselves, but some still get it through a "
            "header.": _follows(1),
            "You look only one header deep. Follow the chain to its end.": _follows(2),
            "Those are the files that still compile.": (
                lambda includes, users: set(users) - set(broken_files(includes, users))
            ),
        },
    ),
]
