"""Run notebooks and store them in the standard form. See support/docs/notebooks.md."""

import argparse
import base64
import io
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import excerpts
import nbformat
from nbclient.exceptions import CellExecutionError
from PIL import Image

from papergpu.course import console, jupyter
from papergpu.simulator.files import write_whole

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
WIDGET = "application/vnd.jupyter.widget-view+json"
PNG = re.compile(r"iVBORw0KGgo[A-Za-z0-9+/=]+")
JIT_HASH = re.compile(r"(?<=_load_)[0-9a-f]{8}|(?<=_store_)[0-9a-f]{8}")  # varies with Python
MEASURED = re.compile(r" *\d[\d.,]*(?: [nµm]?s\b)? *")
formats: Any = nbformat  # it has no type annotations


def select(names: list[str], folder: Path) -> list[Path]:
    """The notebooks that these numbers, parts of names or paths stand for. None means all."""
    every = sorted(folder.glob("*.ipynb")) + sorted(folder.glob("extras/*.ipynb"))
    chosen = []
    for name in names:
        if name.endswith(".ipynb") and Path(name).is_file():
            found = [Path(name).resolve()]
        elif name.isdecimal():
            found = [path for path in every if path.name.startswith(f"{int(name):02}-")]
        else:
            found = [path for path in every if name in path.relative_to(folder).as_posix()]
        if not found:
            sys.exit(f"No notebook matches {name!r}. There are: {', '.join(p.stem for p in every)}")
        chosen += found
    return list(dict.fromkeys(chosen)) or every


def run(notebook: Any, path: Path) -> None:
    """Run in a copy of its folder, so that no progress or saved file is left in the real one."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch, path.parent.name)
        shutil.copytree(path.parent, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        with jupyter.kernel(copy, notebook) as client:
            client.timeout = 600
            for i, cell in enumerate(notebook.cells):
                client.execute_cell(cell, i)


def standard_outputs(outputs: list[Any]) -> list[Any]:
    """Streams merged, and widgets left out: without a kernel they show only an error."""
    kept: list[Any] = []
    for output in outputs:
        data = output.get("data", {})
        if data.pop(WIDGET, None) and set(data) <= {"text/plain"}:
            return []  # all else in a slider's cell belongs to one position of it
        if "data" in output and not any(data.values()):
            continue  # the controls of draw.explore, whose picture is the next output
        if "name" in output and kept and kept[-1].get("name") == output.name:
            kept[-1].text += output.text
        else:
            kept.append(output)
    return kept


def gist(outputs: list[Any], measured: bool) -> str:
    """Outputs without what varies from one computer to the next."""

    def pixels(match: re.Match[str]) -> str:
        picture = Image.open(io.BytesIO(base64.b64decode(match[0]))).convert("RGB")
        return "" if measured else f"{picture.size} {hash(picture.tobytes())}"

    uncounted = [{**output, "execution_count": None} for output in outputs]
    text = JIT_HASH.sub("", json.dumps(uncounted, sort_keys=True, ensure_ascii=False))
    text = PNG.sub(pixels, text)
    return MEASURED.sub("#", text) if measured else text


def standardise(notebook: Any, stored: list[list[Any]]) -> None:
    """Put a notebook that has just run in the standard form. `stored` is its earlier outputs."""
    notebook.metadata, notebook.nbformat_minor, count = formats.from_dict(METADATA), 5, 0
    for cell, before in zip(notebook.cells, stored, strict=True):
        tags = sorted(set(cell.metadata.get("tags", [])))
        kept = {"tags": tags, "excerpts": cell.metadata.get("excerpts")}
        cell.metadata = formats.from_dict({key: value for key, value in kept.items() if value})
        if cell.cell_type != "code":
            continue
        if "hide-input" in tags:
            cell.metadata["jupyter"] = {"source_hidden": True}
            cell.metadata["cellView"] = "form"  # the same, for Colab
        cell.outputs, measured = standard_outputs(cell.outputs), "nbval-ignore-output" in tags
        if gist(cell.outputs, measured) == gist(before, measured):
            cell.outputs = before
        cell.execution_count = count = count + 1
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count


def refresh(path: Path, fresh: bool = False) -> str:
    """Run and store one notebook, and say what happened. It is not written unless it ran."""
    before = path.read_bytes()
    notebook = formats.reads(before.decode("utf-8"), as_version=4)
    stored: list[Any] = [[] if fresh else cell.get("outputs", []) for cell in notebook.cells]
    excerpts.rewrite(notebook)
    try:
        run(notebook, path)
    except CellExecutionError as error:
        if error.ename == "Missing":  # from papergpu.extras.needs
            return f"skipped: {error.evalue}"
        raise
    standardise(notebook, stored)
    formats.validate(notebook)
    after = (formats.writes(notebook) + "\n").encode("utf-8")
    if after == before:
        return "unchanged"
    if path.read_bytes() != before:
        raise OSError("It was edited while it ran.")
    write_whole(path, after, overwrite=True)
    return "stored"


def main() -> int:
    parser = argparse.ArgumentParser(prog="start.py refresh", description=__doc__)
    parser.add_argument("lessons", nargs="*", metavar="LESSON", help="a number or part of a name")
    parser.add_argument("--fresh", action="store_true", help="store new measurements too")
    options, failed = parser.parse_args(), False
    os.environ.pop("MPLBACKEND", None)
    for path in select(options.lessons, NOTEBOOKS):
        try:
            print(f"{path.stem}: {refresh(path, options.fresh)}")
        except Exception as why:  # one notebook's failure does not stop the rest
            plain = re.sub(r"\x1b\[[\d;]*m", "", str(why))
            print(f"{path.stem}: FAILED, and left as it was.\n{plain}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(console.exit_status("refresh", main))
