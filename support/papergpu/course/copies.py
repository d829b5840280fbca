"""A learner's copy of the course: making it, saying how it differs from ours, and updating it."""

import json
import os
import re
import shutil
import textwrap
from contextlib import suppress
from datetime import date
from pathlib import Path

from papergpu.simulator.units import plural

from . import cells, editions, folders, stamps, verdicts
from .answers import Work
from .carry import carry
from .editions import KEPT, originals
from .stamps import Fingerprint

TRAINERS_ONLY = {"instructor-guide.md"}  # it has the polls' answers
# JupyterLab cannot follow a link that leaves the learner's folder.
OUTSIDE = r"\[([^\]\n]+)\]\((?:\.\./)+(support/[^)#]*)[^)]*\)"
AS_TEXT = r"\1 (`\2` in the course's repository)"
HEADINGS = {  # by a file's state: its heading in the report without --update, and with it
    "yours": ("You changed these", "You changed these, and we did not"),
    "ours": ("We changed these, and you did not", "Updated"),
    "both": ("We both changed these", "Updated, with your work carried over"),
    "unknown": (
        "These are from another version",
        "Updated, with your answers and added cells. Any other edit is only in the old file",
    ),
    "clash": ("We both changed these", "Updated, and your edits are only in the old file"),
    "recoded": ("JupyterLab cannot open these, as they are not plain UTF-8", "Saved as UTF-8"),
    "damaged": ("These cannot be read", "Could not be read, so replaced"),
    "gone": ("No longer part of the course", "No longer part of the course, so put away"),
}
OUTDATED = HEADINGS.keys() - {"yours"}
States = dict[str, str]  # by each file's name: "missing", "same", or one of HEADINGS


def default_folder() -> Path:
    """my-course, unless we are in a learner's copy: a new one inside it would hide their work."""
    here = Path.cwd()
    if (here / stamps.MANIFEST).exists() and not (here / "my-course").exists():
        return here
    return here if here.name == "my-course" else here / "my-course"


def as_handed_out(edition: Path) -> dict[str, bytes]:
    """An edition's files as a learner gets them. Stored outputs would spoil the predictions."""
    found = {n: content for n, content in editions.files(edition).items() if n not in TRAINERS_ONLY}
    for name, content in found.items():
        if name.endswith(".md"):
            found[name] = re.sub(OUTSIDE.encode(), AS_TEXT.encode(), content)
        elif name.endswith(".ipynb"):
            notebook = cells.from_bytes(content, name)
            for cell in notebook["cells"]:
                if cell["cell_type"] == "code":
                    cell.update(outputs=[], execution_count=None)
                else:
                    cell["source"] = re.sub(OUTSIDE, AS_TEXT, cell["source"])
            stamps.stamp(notebook)
            found[name] = cells.to_bytes(notebook)
    return found


def state_of(path: Path, ours: bytes, record: Fingerprint) -> str:
    """Who has changed a file since the learner got it. `record` is its entry in the manifest."""
    if not os.path.isfile(path):
        return "yours" if os.path.lexists(path) else "missing"
    try:
        mine, latest = stamps.of_file(path), stamps.of_content(ours, path.name)
    except (OSError, ValueError):
        return "damaged"
    work = _work(path, ours, record, path.parent) if path.suffix == ".ipynb" else None
    if work and json.detect_encoding(path.read_bytes()) != "utf-8":
        return "recoded"
    if stamps.alike(mine, latest):
        return "same"
    if work and not work.version:
        return "unknown"
    given = work.version if work else record
    if stamps.alike(mine, given):
        return "ours"
    if stamps.alike(given, latest):
        return "yours"
    return "both" if work else "clash"  # only notebooks can be merged


def _work(path: Path, ours: bytes, record: Fingerprint, originals: Path) -> Work:
    original = Work(originals / path.name, cells.from_bytes(ours, path.name))
    return Work(path, cells.read(path), original, record)


def plan(edition: Path, folder: Path, update: bool = False) -> tuple[States, dict[str, bytes]]:
    """Each file's state, and the bytes to save. It raises now if saving would fail."""
    if folder.resolve().is_relative_to(edition.resolve()):
        raise ValueError(f"{folder} is among the original lessons. Choose a folder elsewhere.")
    folders.require_writable(folder)
    stored = stamps.read_manifest(folder)
    records = {name: f for name, f in stored["files"].items() if os.path.exists(folder / name)}
    states, contents = {}, {}
    for name, ours in sorted(as_handed_out(edition).items()):
        path, record = folder / name, records.get(name, {})
        state = states[name] = state_of(path, ours, record)
        if state == "missing" or (update and state in OUTDATED):
            contents[name] = ours
        if name in contents and path.suffix == ".ipynb" and state not in ("missing", "damaged"):
            mine = _work(path, ours, record, (edition / name).parent)
            carry(mine, new := cells.from_bytes(ours, name), verdicts.saved_in(folder))
            contents[name] = cells.to_bytes(new)
        if state == "same" or name in contents:
            records[name] = stamps.of_content(ours, name)
    for name in sorted(records.keys() - states.keys()):
        with suppress(OSError, ValueError):
            inside = (folder / name).resolve().is_relative_to(folder.resolve())
            if inside and stamps.alike(stamps.of_file(folder / name), records[name]):
                states[name] = "gone"
                if update:
                    del records[name]
    manifest = {"format": stamps.FORMAT, "files": records}
    if edition.resolve() != originals().resolve():  # the default's path changes with each install
        manifest["edition"] = str(edition.resolve())
    if manifest != stored:
        contents[stamps.MANIFEST] = json.dumps(manifest).encode()  # saved after its files
    folders.require_savable(folder, [*contents, *(_outdated(states) if update else ())])
    return states, contents


def copy_course(edition: Path, folder: Path, update: bool = False) -> str:
    """Add the files that `folder` lacks, and with `update` renew the rest. Returns the report.

    Old files are backed up first, and each file is then replaced in one step. So an interruption
    leaves each file whole, and running it again finishes the job.
    """
    states, contents = plan(edition, folder, update)
    kept = _put_away(states, folder) if update and _outdated(states) else None
    folders.save(folder, contents)
    return _report(folder, states, update, kept)


def _outdated(states: States) -> list[str]:
    return [name for name, state in states.items() if state in OUTDATED]


def _put_away(states: States, folder: Path) -> Path:
    """Copy each outdated file to a new folder, and remove those that have left the course."""
    folders.require_writable(folder / KEPT)
    kept, number = folder / KEPT / str(date.today()), 1
    while os.path.lexists(kept):
        number += 1
        kept = kept.with_name(f"{date.today()}-{number}")
    for name in _outdated(states):
        path = folder / name
        folders.save(kept, {name: path.read_bytes()})
        shutil.copystat(path, kept / name)
        if states[name] == "gone":
            path.unlink()
            with suppress(OSError):  # unless something else is in it
                path.parent.rmdir()
    return kept


def _report(folder: Path, states: States, update: bool, kept: Path | None) -> str:
    added = sum(state == "missing" for state in states.values())
    lines = [f"Your copy of the course is in {folder} ({plural(added, 'file')} added)."]
    headings = {state: pair[update] for state, pair in HEADINGS.items()}
    for heading in dict.fromkeys(headings.values()):
        if listed := ", ".join(name for name in states if headings.get(states[name]) == heading):
            wrapped = textwrap.wrap(listed, 96, break_on_hyphens=False, break_long_words=False)
            lines += [f"{heading}:", *(f"  {line}" for line in wrapped)]
    if kept:
        lines.append(f"The old files are in {kept}.")
    elif _outdated(states):
        lines.append(
            "Nothing was overwritten. To take ours, with your answers carried over and the old "
            "files kept,\nrun the same command with --update."
        )
    elif update:
        lines.append("It is up to date.")
    return "\n".join(lines)
