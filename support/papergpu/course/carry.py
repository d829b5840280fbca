"""Carry a learner's work from their copy of a lesson into a newer version of it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from . import cells, stamps, verdicts
from .answers import Work
from .cells import Cell, Notebook, code, statements, tagged
from .statements import behind, bound, used

QUOTED = "You had edited this cell in an earlier version of the lesson:"
NEEDED = "# From your earlier copy of this lesson: your code uses it."
RETIRED = "# Your answer to an exercise that the lesson no longer has."


def carry(mine: Work, new: Notebook, saved: Sequence[verdicts.Record]) -> None:
    """Put the answers, edits, added cells and verdicts of `mine` into the unrun notebook `new`."""
    holding = verdicts.holding(mine, saved)
    new["cells"] = _merged(mine, new["cells"], holding.keys())
    # Keep a verdict if the learner's statements are unchanged, even if ours around them changed.
    after = Work(mine.path, new, mine.original)
    for name, (status, was) in holding.items():
        own = {each.meaning for each in was.statements if mine.is_own(each)}
        for now in after.answers(name) if name in after.checks else ():
            same = now.check == was.check and own <= {each.meaning for each in now.statements}
            # The learner's folder still has a trainer's old module, so look in the edition first.
            if same and verdicts.task(was, mine.folders) == verdicts.task(now, after.folders[::-1]):
                record = verdicts.record(now, status, after.folders)
                new["metadata"]["papergpu"].setdefault("verdicts", []).append(record)
                break


def _merged(mine: Work, ours: list[Cell], judged: Collection[str]) -> list[Cell]:
    """Our cells with the learner's work among them. `judged` names the verdicts that hold."""
    old, given = cells.filled(mine.notebook), mine.given_cells
    untouched = {*given.values(), *map(stamps.digest, ours)}
    places = _places(old, ours, mine, untouched)
    below: dict[int, list[Cell]] = defaultdict(list)  # what goes below each of our cells
    carried: dict[int, int] = {}  # by id() of each cell of the learner's, its index in `old`
    anchor = -1  # our cell that replaces this old one, or else the nearest above it
    for i, cell in enumerate(old):
        anchor = places.get(i, anchor)
        target = ours[anchor] if i in places else {}
        if target and tagged(target, "check") and cells.checked(target) in judged:
            target["outputs"] = _unrun(cell)["outputs"]
        if stamps.digest(cell) in untouched:
            continue
        if target and tagged(target, "stub"):  # an answer
            target["source"] = "\n\n\n".join([*_newly_made(target, ours, old), cell["source"]])
        elif target and stamps.digest(target) == given.get(cell["id"]):  # only they changed it
            target.update(source=cell["source"], **_pictures(cell))
        elif cell["id"] in given and not tagged(cell, "stub"):  # both of us changed it
            typed_here = [s.text for s in statements(cell) if s.makes & mine.answer_names]
            target = _code_cell("\n".join(dict.fromkeys(typed_here)))
            below[anchor] += [_quote(cell), target] if typed_here else [_quote(cell)]
        else:  # they added it, or it has no place any more
            target = _unrun(cell)
            below[anchor].append(target)
            if tagged(cell, "stub") and _stub_for(old, i, ours) is None:
                target["source"] = f"{RETIRED}\n{cell['source']}"
        carried[id(target)] = i
    merged = below[-1] + [each for i, cell in enumerate(ours) for each in (cell, *below[i])]
    merged = _runnable(merged, carried, old)
    for i, cell in enumerate(merged):
        if not any(cell is other for other in ours):  # an id that no version of the lesson has
            cell["id"] = f"yours-{i}-{stamps.digest(cell)}"
    return merged


def _next_check(row: list[Cell]) -> str:
    """The exercise that the first check among these cells is for."""
    return next(filter(None, map(cells.checked, row)), "")


def _stub_for(old: list[Cell], i: int, ours: list[Cell]) -> int | None:
    """Which of our stubs an old cell answers: by the names that it makes, or by the next check."""
    stubs = [j for j, cell in enumerate(ours) if tagged(cell, "stub")]
    found = [j for j in stubs if bound(statements(ours[j])) & bound(statements(old[i]))]
    if tagged(old[i], "stub") and (exercise := _next_check(old[i:])):
        found += [j for j in stubs if _next_check(ours[j + 1 : j + 2]) == exercise]
    return found[0] if found else None


def _places(old: list[Cell], ours: list[Cell], mine: Work, untouched: set[str]) -> dict[int, int]:
    """By the index of each old cell, that of the new cell that replaces it. No two share one."""
    known_as: dict[str, int] = {}  # our cells but the stubs, by exercise or id, and by hash
    for j, cell in enumerate(ours):
        if not tagged(cell, "stub"):
            exercise = tagged(cell, "check") and cells.checked(cell)
            known_as[f"check {exercise}" if exercise else cell["id"]] = j
            known_as[stamps.digest(cell)] = j
    # Of several cells for one stub, the last edited one above the check is the one that counts.
    stubs: dict[int, int] = {}
    for i in sorted(range(len(old)), key=lambda i: stamps.digest(old[i]) not in untouched):
        if mine.is_stub(old[i]) and (tagged(old[i], "stub") or old[i]["id"] not in known_as):
            at = _stub_for(old, i, ours)
            if at is not None and _next_check(ours[at:]) not in map(cells.checked, old[:i]):
                stubs[at] = i
    places = {i: j for j, i in stubs.items()}
    # The cells that came with the lesson choose before any copies of them.
    given_ids = {hashed: id for id, hashed in mine.given_cells.items()}  # an editor may drop ids
    for i in sorted(range(len(old)), key=lambda i: old[i]["id"] not in mine.given_cells):
        hashed = stamps.digest(old[i])
        check = "" if mine.is_stub(old[i]) else f"check {cells.checked(old[i])}"
        keys = check, old[i]["id"], hashed, given_ids.get(hashed, hashed)
        for j in (known_as[key] for key in keys if key in known_as):
            if j not in places.values() and ours[j]["cell_type"] == old[i]["cell_type"]:
                places.setdefault(i, j)
    return places


def _newly_made(stub: Cell, ours: list[Cell], old: list[Cell]) -> list[str]:
    """The parts of a newer stub that the lesson needs and the older copy did not have."""
    had = bound(each for cell in old for each in statements(cell))
    needed = used(each for cell in ours if cell is not stub for each in statements(cell)) - had
    return [each.text for each in statements(stub) if each.binds & needed and not each.blank]


def _runnable(merged: list[Cell], carried: dict[int, int], old: list[Cell]) -> list[Cell]:
    """Add what the learner's code needs, and drop any stub that would replace an answer."""
    result: list[Cell] = []
    theirs: set[str] = set()  # the names that the learner's cells have made so far
    in_stubs = bound(each for cell in merged if tagged(cell, "stub") for each in statements(cell))
    for cell in merged:
        made = bound(statements(cell))
        if id(cell) in carried:
            present = in_stubs | bound(each for c in result for each in statements(c))
            earlier = [s for c in old[: carried[id(cell)]] for s in statements(c) if not s.error]
            lacking = [each for each in earlier if each.makes - present]
            if needed := behind(lacking, used(statements(cell)) - made - present, guess=True):
                result.append(_code_cell("\n".join([NEEDED, *(each.text for each in needed)])))
            theirs |= made
        elif tagged(cell, "stub") and made and made <= theirs:
            continue
        result.append(cell)
    return result


def _unrun(cell: Cell) -> Cell:
    """A learner's cell with its outputs kept, and its execution count and tags cleared."""
    copy: Cell = {**cell, "metadata": {**cell["metadata"], "tags": []}}
    if cell["cell_type"] == "code":
        copy["execution_count"], outputs = None, cell.get("outputs")
        copy["outputs"] = [
            {**output, "execution_count": None} if "execution_count" in output else output
            for output in (outputs if isinstance(outputs, list) else ())
            if isinstance(output, dict)
        ]
    return copy


def _code_cell(source: str) -> Cell:
    return _unrun({"cell_type": "code", "id": "", "metadata": {}, "source": source})


def _quote(cell: Cell) -> Cell:
    """The learner's edit of a cell that we changed too, as a text cell that cannot break a run."""
    text = re.sub(r"(?m)^", "    " if code(cell) else "> ", cell["source"].strip("\n"))
    source = f"*{QUOTED}*\n\n{text}"
    return {"cell_type": "markdown", "id": "", "metadata": {}, "source": source, **_pictures(cell)}


def _pictures(cell: Cell) -> Cell:
    """The pictures that were pasted into a text cell."""
    return {"attachments": cell["attachments"]} if "attachments" in cell else {}
