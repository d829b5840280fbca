"""Each notebook's time, peak memory and size. Exits 1 if a goal is missed. Not for Windows."""

import sys
import time
from pathlib import Path
from typing import Any

import nbformat

from papergpu.course import jupyter

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
PEAK = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
RSS_BYTES = 1 if sys.platform == "darwin" else 1024
formats: Any = nbformat  # it has no type annotations


def measure(path: Path) -> tuple[float, float]:
    """Seconds, with the kernel's start, and the kernel's peak resident megabytes."""
    notebook = formats.read(path, as_version=4)
    notebook.cells.append(formats.v4.new_code_cell(PEAK))
    start = time.perf_counter()
    with jupyter.kernel(path.parent, notebook) as client:
        for number, cell in enumerate(notebook.cells):
            client.execute_cell(cell, number)
        seconds = time.perf_counter() - start
    return seconds, int(notebook.cells[-1].outputs[0].text) * RSS_BYTES / 1e6


def main() -> int:
    core, missed = 0.0, False
    for path in sorted(NOTEBOOKS.glob("*.ipynb")) + sorted(NOTEBOOKS.glob("extras/*.ipynb")):
        (seconds, megabytes), size = measure(path), path.stat().st_size / 1e6
        core += seconds * (path.parent == NOTEBOOKS)
        over = seconds > 15 or megabytes > 500 or size > 1
        missed |= over
        figures = f"{seconds:5.1f} s{megabytes:5.0f} MB{size:6.2f} MB on disk"
        print(f"{path.stem:36}{figures}{' MISSED' * over}")
    print(f"The core lessons: {core:.0f} s (at most 120)")
    return int(missed or core > 120)


if __name__ == "__main__":
    sys.exit(main())
