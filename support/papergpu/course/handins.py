"""Learners' work as it is handed in: a folder, a .zip or one notebook, however it is wrapped."""

import io
import os
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from papergpu.simulator.files import read_text
from papergpu.simulator.units import plural

from . import copies, editions, folders, progress, stamps
from .answers import Work
from .console import printable, reason

MOST_BYTES, MOST_FILES = 200_000_000, 2000
OTHER_ARCHIVES = (".7z", ".rar", ".tar", ".gz", ".tgz", ".xz", ".bz2")
MISNAMED = (".ipynb.json", ".ipynb.txt")  # as some browsers save a notebook
NOT_WORK = (".csv", "thumbs.db", "desktop.ini")  # such as last week's marks
UNTOUCHED = ("same", "ours")  # the states of a file that the learner has not changed


@dataclass
class Handin:
    """A scratch copy of one learner's work, in which each .zip has become a folder."""

    learner: str
    folder: Path
    works: list[Work] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each file that cannot be read, and why
    whole: bool = True  # whether every .zip could be unpacked

    def name_of(self, work: Work) -> str:
        return printable(work.path.relative_to(self.folder).as_posix())


@contextmanager
def opened(path: Path, originals: Sequence[Work]) -> Iterator[Handin]:
    """Unpack one hand-in. Errors go in its `problems`, so that they do not stop the others."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        plain = path.is_file() and path.suffix.lower() in (".zip", ".ipynb")
        handin = Handin(printable(path.stem if plain else path.name), Path(scratch))
        try:
            _gather(path, handin)
        except (OSError, ValueError) as error:
            handin.problems.append(reason(error))
        else:
            handin.works, unread = progress.notebooks_in(handin.folder, originals)
            handin.problems += unread.values()
        if not handin.works and not handin.problems:
            handin.problems.append(f"{path.name} has no notebooks (.ipynb files).")
        with suppress(OSError, ValueError, StopIteration):
            named = read_text(next(handin.folder.glob(f"**/{editions.NAME_FILE}")))
            handin.learner = printable(named.strip().partition("\n")[0])[:80] or handin.learner
        yield handin


def _gather(path: Path, handin: Handin) -> None:
    """Copy the files into the hand-in's scratch folder, and unpack them."""
    sizes: list[int] = []

    def count(more: list[int]) -> None:
        sizes.extend(more)
        if len(sizes) > MOST_FILES or sum(sizes) > MOST_BYTES:
            limit = f"{MOST_FILES:,} files or {MOST_BYTES // 10**6} MB unpacked"
            raise ValueError(f"{path.name} is over the limit of {limit}.")

    if path.exists() and not (path.is_dir() or path.is_file()):
        raise ValueError(f"{path.name} is not an ordinary file.")
    found = {n: path / n for n in folders.files_in(path)} if path.is_dir() else {path.name: path}
    count([file.stat().st_size for file in found.values()])
    for name, file in found.items():
        (handin.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, handin.folder / name)
    names = list(found)
    for name in names:  # the list grows as zips are unpacked, until `count` stops it
        if name.lower().endswith(OTHER_ARCHIVES):
            handin.problems.append(f"{name} was not opened. Unpack it, or ask for a .zip.")
        elif name.lower().endswith(MISNAMED):
            file = handin.folder / name
            file.rename(f"{file}.ipynb" if file.with_suffix("").exists() else file.with_suffix(""))
        elif name.lower().endswith(".zip"):
            try:
                names += [f"{name}/{inner}" for inner in _unpack(handin.folder / name, count)]
            except Exception as error:  # each kind of compression has errors of its own
                handin.whole = False
                handin.problems.append(f"{Path(name).name} cannot be read as a .zip file: {error}")


def _unpack(path: Path, count: Callable[[list[int]], None]) -> list[str]:
    """Replace a .zip by a folder of the same name, unless it has only data in it."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
        if not any(n.lower().endswith((".ipynb", ".zip", *MISNAMED)) for n in archive.namelist()):
            return []
        members = []
        for member in archive.infolist():  # some of Windows' tools write backslashes
            member.filename = member.filename.replace("\\", "/")
            parts = set(member.filename.split("/")) - {".", ".."}
            if not any(part.startswith(folders.LITTER) for part in parts):
                members.append(member)
        count([member.file_size for member in members])  # so a .venv does not count
        path.unlink()
        for member in members:
            archive.extract(member, path)  # which drops ".." from names, and makes no links
    return folders.files_in(path)


@contextmanager
def of_class(folder: Path, originals: Sequence[Work]) -> Iterator[list[Handin]]:
    """Everything in a class's folder, by learner. No two get the same name."""
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder. Put the hand-ins in one, and name it.")
    paths = [p for p in sorted(folder.iterdir()) if not p.name.startswith(folders.LITTER)]
    paths = [path for path in paths if path.is_dir() or not path.name.lower().endswith(NOT_WORK)]
    with ExitStack() as stack:
        handins = [stack.enter_context(opened(path, originals)) for path in paths]
        counts = Counter(handin.learner for handin in handins)
        for path, handin in zip(paths, handins, strict=True):
            if counts[handin.learner] > 1:
                handin.learner += f" ({printable(path.name)})"
        yield sorted(handins, key=lambda handin: handin.learner)


def is_one_learners(folder: Path) -> bool:
    """Whether this is one learner's folder, and not a class's. Either may have stray files."""
    others = [*folder.glob("*.zip"), *{path.parent for path in folder.glob("[!.]*/*.ipynb")}]
    return stamps.has_manifest(folder) or len(editions.lessons_in(folder)) >= max(len(others), 1)


def _one_of_each(folder: Path, originals: Sequence[Work]) -> bool:
    """Whether it holds only notebooks, each of a different lesson, as one learner's would."""
    if any(folder.glob("*.zip")) or any(folder.glob("[!.]*/**/*.ipynb")):
        return False
    numbers = [work.number for work in progress.notebooks_in(folder, originals)[0] if work.checks]
    return 0 < len(numbers) == len(set(numbers))


def report(path: Path, edition: Path) -> str:
    """What `papergpu progress` prints, for one learner or for a class."""
    originals = editions.lessons(edition)
    if not path.exists():
        raise NotADirectoryError(f"{path} is not there. Name the folder with your lessons.")
    if not path.is_dir():
        with opened(path, originals) as handin:
            if not handin.works:
                raise ValueError(" ".join(handin.problems))
            lines = [str(progress.read(handin.folder, originals)), *handin.problems]
            if len({work.path.parent for work in handin.works if work.checks}) > 1:
                lines.append("Its folders count as one learner's. If it is a class's, unpack it.")
            return "\n".join(lines)
    if is_one_learners(path) or _one_of_each(path, originals) or not any(path.iterdir()):
        return str(progress.read(path, originals))
    with of_class(path, originals) as handins:
        found = [(handin, progress.read(handin.folder, originals)) for handin in handins]
    labels = sorted({each.label for _, done in found for each in done.lessons if each.statuses})
    width = max(map(len, ["learner", *(handin.learner for handin in handins)]))
    lines = [f"{'learner':{width}}{''.join(f'  {label:3}' for label in labels)}  goes on at"]
    for handin, done in found:
        scores = {e.label: f"{e.passed}/{len(e.statuses)}" for e in done.lessons if e.statuses}
        row = "".join(f"  {scores.get(label, '-'):{max(len(label), 3)}}" for label in labels)
        notes = [printable(problem) for problem in handin.problems]
        if (lesson := done.go_on) and lesson.next:
            tried = " (tried)" if lesson.statuses[lesson.next.name] == "wrong" else ""
            notes.insert(0, f"{lesson.label} {lesson.next.title}{tried}")
        lines.append(f"{handin.learner:{width}}{row}  {'  '.join(notes)}".rstrip())
    return "\n".join([*lines, "Exercises passed, as saved; nothing was run. - is not handed in."])


def take_in(path: Path, edition: Path, folder: Path) -> str:
    """Put downloaded work into a learner's folder, unless that would replace other work."""
    states, _ = copies.plan(edition, folder)
    ours, arriving = copies.as_handed_out(edition), dict[str, bytes]()
    with opened(path, editions.lessons(edition)) as handin:
        if not handin.works or not handin.whole:
            raise ValueError(f"{' '.join(handin.problems)} Nothing was changed.")
        # Each folder that has lessons in it is merged into the learner's, however deep it lies.
        tops = {work.path.parent for work in handin.works if work.checks}
        tops |= {handin.folder, handin.folder / path.name}
        for file in (handin.folder / name for name in folders.files_in(handin.folder)):
            top = next(each for each in file.parents if each in tops)
            name, content = file.relative_to(top).as_posix(), file.read_bytes()
            if name in ours and copies.state_of(file, ours[name], {}) in UNTOUCHED:
                continue
            if arriving.setdefault(name, content) != content:
                raise ValueError(f"{path.name} has different copies of {name}. Take one out.")
    for name in [name for name in arriving if os.path.isfile(folder / name)]:
        if (folder / name).read_bytes() == arriving[name]:
            del arriving[name]
        elif states.get(name) not in UNTOUCHED:
            raise FileExistsError(
                f"{folder / name} has other work in it than {path.name} has. "
                "Nothing was changed. Rename it, or name a new folder."
            )
    folders.require_savable(folder, arriving)
    folders.save(folder, arriving)
    return f"Took {plural(len(arriving), 'file')} from {path.name}."
