"""The folders that commands are given: finding them, listing them and saving in them."""

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from uuid import uuid4

from papergpu.simulator.files import write_whole

LITTER = (".", "__pycache__", "__MACOSX")  # names that start so are not a learner's work


def located(path: Path) -> Path:
    """A path from the command line, made absolute."""
    try:
        return path.expanduser().resolve()
    except RuntimeError as error:  # ~nobody, or a link to itself
        raise ValueError(f"{path} leads nowhere. {error}") from None


def files_in(folder: Path) -> list[str]:
    """The names of all its files that are not hidden, or made by Python or a Mac's zip."""
    found: list[Path] = []
    for parent, inner, names in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(LITTER)]
        found += [Path(parent, name) for name in names if not name.startswith(LITTER)]
    return sorted(path.relative_to(folder).as_posix() for path in found if os.path.isfile(path))


def require_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made, or saved in. Only trying shows that on every system."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise NotADirectoryError(
            f"{nearest} is a file or a broken link, where a folder is needed. "
            "Rename it, or work in another folder."
        )
    trial = nearest / f".{uuid4().hex[:8]}"
    try:
        (inner := trial / folder.relative_to(nearest)).mkdir(parents=True)
        (inner / "trial").write_bytes(b"an answer")
    except OSError as error:
        raise OSError(
            f"Cannot save in {folder}: {error.strerror}. Work in a folder that you can write to."
        ) from None
    finally:
        shutil.rmtree(trial, ignore_errors=True)


def require_savable(folder: Path, names: Collection[str]) -> None:
    """Refuse, before anything has changed, if any of these files could not be made or replaced."""
    paths = [folder / name for name in names]
    for parent in sorted({path.parent for path in paths}):
        require_writable(parent)
    for path in filter(os.path.lexists, paths):
        if not path.is_file():
            raise FileExistsError(f"{path} is a folder or a broken link, where a file is needed.")
        if not (path.stat().st_mode & 0o222 and os.access(path, os.R_OK | os.W_OK)):
            raise PermissionError(f"{path} is read-only or unreadable. Change that, or rename it.")


def save(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Save each file in one step, in order."""
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(folder / name, content, overwrite=True)
