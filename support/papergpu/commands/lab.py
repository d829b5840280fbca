"""Open JupyterLab on a learner's folder, with the course's kernel and settings."""

import os
import sysconfig
from collections.abc import Sequence
from contextlib import chdir, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..exercises import cells, overview
from ..hardware.files import write_whole
from ..originals import PACKAGE

START_PAGE = "start-here.ipynb"
# Its kernel runs "python", which Jupyter replaces with the interpreter that Jupyter runs in. Its
# labconfig holds defaults, which the learner's own settings override.
JUPYTER_DATA = PACKAGE / "jupyter"


def kernel_environment() -> dict[str, str]:
    """Put this environment's kernel, settings and commands before any others of the same name."""
    env = dict(os.environ)
    for name, first in (
        ("JUPYTER_PATH", JUPYTER_DATA),
        ("JUPYTER_CONFIG_PATH", JUPYTER_DATA),
        ("PATH", sysconfig.get_path("scripts")),
    ):
        env[name] = os.pathsep.join(filter(None, [str(first), env.get(name)]))
    return env


def kernel_specs() -> Any:
    """The course's kernel, and no other."""
    from jupyter_client.kernelspec import KernelSpecManager

    return KernelSpecManager(kernel_dirs=[str(JUPYTER_DATA / "kernels")])


def fill_in_start_page(folder: Path) -> None:
    """Store today's progress as the output of its cell, so that it is true before anything runs."""
    with suppress(OSError, ValueError), chdir(folder):  # the lessons matter more than this page
        page, progress = cells.read(Path(START_PAGE)), overview()
        data = {"text/plain": repr(progress), "text/html": progress._repr_html_()}
        outputs = [{"output_type": "display_data", "data": data, "metadata": {}}]
        for cell in page["cells"]:
            if cells.code(cell).rstrip().endswith("overview()") and cell.get("outputs") != outputs:
                cell.update(outputs=outputs, execution_count=None)
                write_whole(START_PAGE, cells.to_bytes(page), overwrite=True)


def open_lab(folder: Path, options: Sequence[str]) -> None:
    """Serve `folder` until the learner stops JupyterLab."""
    if not find_spec("jupyterlab"):
        raise ValueError("JupyterLab is not installed. `papergpu check` says how to get it.")
    os.environ.update(kernel_environment())
    from jupyterlab.labapp import LabApp

    argv = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{START_PAGE}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in options:
        print("You are root, as is usual in a container, so the lessons will run as root.")
        argv.append("--allow-root")
    print("Opening JupyterLab. If no browser appears, open the address below.")
    print("To stop, press Ctrl-C twice.", flush=True)
    # Yesterday's tabs would come back, sometimes in front of the start page, each with a kernel.
    with TemporaryDirectory() as tabs:
        LabApp.launch_instance([*argv, f"--LabApp.workspaces_dir={tabs}", *options])
