"""Which version of a file a learner was given, so that their changes can be told from ours.

A fingerprint holds a hash of each cell's source, by the cell's id. Any other file counts as one
cell. A notebook's metadata holds its fingerprint, which is its "stamp". A folder's manifest holds
the fingerprint of every file. docs/your-work.md describes the formats.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import cells
from .cells import Cell, Notebook

Fingerprint = dict[str, str]
FORMAT = 1
MANIFEST = ".papergpu.json"
FIRST_MANIFEST = Path(__file__).with_name("release-0.1.0.json")  # 0.1.0 wrote no manifest
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)  # what unexpected JSON raises


def digest(cell: Cell) -> str:
    return _hash(cell["source"].strip().encode(errors="replace"))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


def of_notebook(notebook: Notebook) -> Fingerprint:
    found: Fingerprint = {}
    for i, cell in enumerate(cells.filled(notebook)):
        found[cell["id"] if cell["id"] and cell["id"] not in found else f"#{i}"] = digest(cell)
    return found


def of_content(content: bytes, name: str) -> Fingerprint:
    is_notebook = name.endswith(".ipynb")
    return of_notebook(cells.from_bytes(content, name)) if is_notebook else {"": _hash(content)}


def of_file(path: Path) -> Fingerprint:
    is_notebook = path.suffix == ".ipynb"
    return of_notebook(cells.read(path)) if is_notebook else {"": _hash(path.read_bytes())}


def alike(one: Fingerprint, other: Fingerprint) -> bool:
    return list(one.values()) == list(other.values())  # some editors give cells new ids


def stamp(notebook: Notebook) -> None:
    """Make a notebook carry its own fingerprint, wherever it is moved or sent."""
    pairs = " ".join(f"{id}:{hashed}" for id, hashed in of_notebook(notebook).items())
    notebook["metadata"]["papergpu"] = {"format": FORMAT, "cells": pairs}


def given(notebook: Notebook, record: Fingerprint, latest: Fingerprint) -> Fingerprint:
    """The fingerprint that a notebook started with: its stamp, or a close match, or else {}."""
    with suppress(*MALFORMED):
        stamped = notebook["metadata"]["papergpu"]
        if stamped["format"] == FORMAT:
            return dict(pair.split(":") for pair in stamped["cells"].split())
    own = set(of_notebook(notebook).values())
    # Answers and edits can change a third of the cells, so the folder's record gets a second try.
    for version, share in ((record, 0.75), (latest, 0.75), (record, 0.5)):
        if len(own.intersection(version.values())) > share * len(version):
            return version
    return {}


def read_manifest(folder: Path) -> dict[str, Any]:
    """Under "files", each file that was put in this folder. Under "edition", where from."""
    path = folder / MANIFEST if has_manifest(folder) else FIRST_MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] == FORMAT:
            return {**stored, "files": {name: dict(f) for name, f in stored["files"].items()}}
    except MALFORMED:  # more files then look changed, and nothing is lost
        return {"format": FORMAT, "files": {}}
    raise ValueError(f"{folder} was set up by a newer papergpu. Upgrade, or use another folder.")


def has_manifest(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()
