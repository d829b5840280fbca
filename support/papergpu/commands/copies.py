"""A learner's copy of the course: making it, saying how it differs from ours, and updating it."""

import itertools
import os
import shutil
import textwrap
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ..exercises import cells
from ..hardware.files import write_whole
from ..hardware.units import plural
from . import editions
from .carry import carry

NOT_FOR_LEARNERS = {"instructor-guide.md"}  # it has the polls' answers
KEPT = "before-update"
HEADINGS = {  # each state that is worth a word: what is said without --update, and with it
    "yours": ("You changed these", "You changed these, and we did not"),
    "ours": ("We changed these, and you did not", "Updated"),
    "both": ("We both changed these", "Updated, with your work carried over"),
    "clash": ("We both changed these", "Updated, and your edits are only in the old file"),
    "damaged": ("These cannot be read", "Could not be read, so replaced"),
    "gone": ("No longer part of the course", "No longer part of the course, so put away"),
}
OUTDATED = HEADINGS.keys() - {"yours"}


@dataclass(frozen=True)
class File:
    name: str  # from the top of the course, with forward slashes
    state: str  # "missing", "same", or one of HEADINGS


def default_folder() -> Path:
    here = Path.cwd()
    return here if here.name == "my-course" else here / "my-course"


def files_in(folder: Path) -> list[str]:
    """The names of all its files that are not hidden, or made by Python or a Mac's zip."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    litter = (".", "__pycache__", "__MACOSX")
    return sorted(n.as_posix() for n in found if not any(p.startswith(litter) for p in n.parts))


def unrun(original: Path) -> cells.Notebook:
    """A notebook as a learner first gets it. Its outputs would spoil the predictions."""
    notebook = cells.read(original)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    editions.stamp(notebook)
    return notebook


def state_of(name: str, source: Path, folder: Path, record: editions.Fingerprint) -> str:
    """Who has changed a file since the learner got it. `record` is its entry in the manifest."""
    path, ours = folder / name, editions.of_file(source / name)
    if not path.is_file():
        return "yours" if os.path.lexists(path) else "missing"
    try:
        mine = editions.of_file(path)
    except ValueError:
        return "damaged"
    notebook = path.suffix == ".ipynb"
    given = editions.given(cells.read(path), name, ours, record) if notebook else record
    if editions.alike(mine, ours):
        return "same"
    if editions.alike(mine, given):
        return "ours"
    if editions.alike(given, ours):
        return "yours"
    return "both" if notebook else "clash"


def survey(source: Path, folder: Path, update: bool = False) -> list[File]:
    """The state of each file. It changes nothing, and refuses where copying would fail."""
    if folder.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"{folder} is among the original lessons. Choose a folder elsewhere.")
    require_writable(folder)
    records = editions.read_manifest(folder)
    names = [name for name in files_in(source) if name not in NOT_FOR_LEARNERS]
    files = [File(name, state_of(name, source, folder, records.get(name, {}))) for name in names]
    for name in sorted(records.keys() - names):
        if _is_untouched(folder, name, records[name]):
            files.append(File(name, "gone"))
    changing = {"missing", *(OUTDATED if update else ())}
    for parent in {(folder / file.name).parent for file in files if file.state in changing}:
        require_writable(parent)
    return files


def _is_untouched(folder: Path, name: str, record: editions.Fingerprint) -> bool:
    path = folder / name
    try:
        return path.resolve().is_relative_to(folder.resolve()) and editions.alike(
            editions.of_file(path), record
        )
    except (OSError, ValueError):
        return False


def require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise NotADirectoryError(
            f"{nearest} is a file or a broken link, where a folder is needed. "
            "Rename it, or work in another folder."
        )
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"{nearest} is read-only. Work in a folder that you can write to.")


def copy_course(source: Path, folder: Path, update: bool = False) -> str:
    """Add the files that `folder` lacks, and with `update` renew the rest. Returns the report.

    All is worked out, and every old file is kept, before any is replaced in one step. So an
    interruption leaves each file whole, and running it again finishes the job.
    """
    files = survey(source, folder, update)
    outdated = [file for file in files if update and file.state in OUTDATED]
    added = [file for file in files if file.state == "missing"]
    records = editions.read_manifest(folder)
    contents = {
        file.name: _content(file, source, folder, records.get(file.name, {}))
        for file in added + outdated
        if file.state != "gone"
    }
    kept = _keep([file.name for file in outdated], folder) if outdated else None
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(folder / name, content, overwrite=File(name, "missing") not in added)
    for file in outdated:
        if file.state == "gone":
            _remove(folder / file.name, folder)
    for file in files:
        if file.name in contents or file.state == "same":
            records[file.name] = editions.of_file(source / file.name)
    present = {name: record for name, record in records.items() if (folder / name).exists()}
    if present != editions.read_manifest(folder):
        write_whole(folder / editions.MANIFEST, editions.manifest(present), overwrite=True)
    return _report(folder, files, update, kept)


def _content(file: File, source: Path, folder: Path, record: editions.Fingerprint) -> bytes:
    if not file.name.endswith(".ipynb"):
        return (source / file.name).read_bytes()
    new = unrun(source / file.name)
    if file.state in ("ours", "both"):
        mine = cells.read(folder / file.name)
        carry(mine, editions.given(mine, file.name, editions.of_notebook(new), record), new)
    return cells.to_bytes(new)


def _keep(names: list[str], folder: Path) -> Path:
    require_writable(folder / KEPT)
    tries = (folder / KEPT / f"{date.today()}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
    kept = next(path for path in tries if not os.path.lexists(path))
    for name in names:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(kept / name, (folder / name).read_bytes(), overwrite=False)
        shutil.copystat(folder / name, kept / name)
    return kept


def _remove(path: Path, folder: Path) -> None:
    path.unlink()
    if path.parent != folder and not any(path.parent.iterdir()):
        path.parent.rmdir()


def _report(folder: Path, files: list[File], update: bool, kept: Path | None) -> str:
    added = sum(file.state == "missing" for file in files)
    lines = [f"Your copy of the course is in {folder} ({plural(added, 'file')} added)."]
    for heading in dict.fromkeys(pair[update] for pair in HEADINGS.values()):
        states = [state for state, pair in HEADINGS.items() if pair[update] == heading]
        if listed := ", ".join(file.name for file in files if file.state in states):
            wrapped = textwrap.wrap(listed, 96, break_on_hyphens=False, break_long_words=False)
            lines += [f"{heading}:", *(f"  {line}" for line in wrapped)]
    if kept:
        lines.append(f"The old files are in {kept}.")
    elif any(file.state in OUTDATED for file in files):
        lines.append(
            "Nothing was overwritten. To take ours, with your answers carried over and the old "
            "files kept,\nrun the same command with --update."
        )
    elif update:
        lines.append("It is up to date.")
    return "\n".join(lines)
