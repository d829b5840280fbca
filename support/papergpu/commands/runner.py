"""Run the steps that grade one notebook, in a kernel of their own and with a time limit."""

import ast
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..exercises import cells
from . import lab
from .steps import Step

START_SECONDS = 120  # for a kernel and the instructor's imports, on a busy computer
LIMITS_A_NOTEBOOK = 10  # all its steps together get this many times the limit of one
MARKER = "__import__('importlib').import_module('papergpu.commands.marker')"
Verdict = list[str]  # status, message, detail


class KernelLost(Exception):
    """A step ran out of time or ended Python."""


def run(
    todo: list[Step], setup: str, folders: list[Path], seconds: int
) -> dict[Step, Verdict | None]:
    """Run every step. When one costs us the kernel, start another and go on without it."""
    results: dict[Step, Verdict | None] = {}
    lost: set[Step] = set()
    deadline = time.monotonic() + START_SECONDS + LIMITS_A_NOTEBOOK * seconds
    while any(step.exercise and step not in results for step in todo):
        with _kernel(folders) as call:
            if failure := call(f"run({setup!r}, instructors=True)", START_SECONDS):
                raise RuntimeError(f"The lesson's own first cells fail: {failure[1]}")
            for step in [s for s in todo if s not in lost and not (s.exercise and s in results)]:
                if time.monotonic() > deadline:
                    late = ["error", "The notebook ran out of time before this check.", ""]
                    return {each: results.get(each, late) for each in todo}
                what = f"check({step.exercise!r}, " if step.exercise else "run("
                try:
                    results[step] = call(f"{what}{step.source!r})", seconds)
                except KernelLost as why:
                    results[step] = ["error", str(why), ""]
                    lost.add(step)
                    break
    return results


@contextmanager
def _kernel(folders: list[Path]) -> Iterator[Callable[[str, int], Verdict | None]]:
    """A fresh Python, in a scratch folder that has the files beside the notebooks."""
    import nbformat
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellTimeoutError, DeadKernelError

    class Client(NotebookClient):
        def output(self, outs: Any, msg: Any, *rest: Any) -> Any:  # a loop may display for ever
            return super().output(outs, msg, *rest) if msg["msg_type"] == "execute_result" else None

    formats: Any = nbformat.v4  # it has no type annotations
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=lab.kernel_specs())
    client = Client(formats.new_notebook(cells=[formats.new_code_cell()]), km=manager)
    client.allow_errors, client.shutdown_kernel = True, "immediate"
    client.comm_open_handlers.clear()

    def call(function: str, seconds: int) -> Verdict | None:
        client.timeout, cell = seconds, formats.new_code_cell(f"[{MARKER}.{function}]")
        try:
            client.execute_cell(cell, 0, store_history=False)
        except CellTimeoutError:
            raise KernelLost(f"It was stopped after {seconds} s. Does a loop never end?") from None
        except DeadKernelError:
            raise KernelLost("It ended Python, or ran out of memory.") from None
        if not cell.outputs:
            raise KernelLost("It left Python unable to go on.")
        verdict: Verdict | None = ast.literal_eval(cell.outputs[-1].data["text/plain"])[0]
        return verdict

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for path in (path for folder in folders for path in folder.iterdir()):
            if (
                path.is_file()
                and path.suffix != ".ipynb"
                and path.stat().st_size < cells.MOST_BYTES
            ):
                shutil.copyfile(path, Path(scratch, path.name))
        env = {**lab.kernel_environment(), "OPENBLAS_NUM_THREADS": "1"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with client.setup_kernel(cwd=scratch, env=env, cleanup_kc=True, **quiet):
            yield call
