"""Start JupyterLab, or a kernel alone, with the course's settings."""

import os
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .editions import PACKAGE, START_PAGE

# This folder has the course's kernel, whose command "python" Jupyter replaces with its own
# interpreter. It also has JupyterLab's default settings, which a learner's own settings override.
JUPYTER_DATA = PACKAGE / "jupyter"
START_SECONDS = 120  # a first start under a virus scanner is slow


def environment() -> dict[str, str]:
    """Put this environment's kernel, settings and commands before any others of the same name."""
    env = dict(os.environ)
    for name, first in (
        ("JUPYTER_PATH", JUPYTER_DATA),
        ("JUPYTER_CONFIG_PATH", JUPYTER_DATA),
        ("PATH", sysconfig.get_path("scripts")),
    ):
        env[name] = os.pathsep.join(filter(None, [str(first), env.get(name)]))
    return env


def lab_arguments(folder: Path) -> list[str]:
    """What JupyterLab is started with, here and by `papergpu check`."""
    page = f"/lab/tree/{START_PAGE}"
    files = f"--ServerApp.contents_manager_class={__package__}.start_page.FilesWithProgress"
    return [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url={page}", files, "--allow-root"]


def open_lab(folder: Path, options: Sequence[str]) -> None:
    """Serve `folder` until the learner stops JupyterLab."""
    if not find_spec("jupyterlab"):
        raise ValueError("JupyterLab is not installed. `papergpu check` says how to get it.")
    os.environ.update(environment())
    from jupyterlab.labapp import LabApp

    if hasattr(os, "geteuid") and os.geteuid() == 0:
        print("You are root, as is usual in a container, so the lessons will run as root.")
    print("Opening JupyterLab. If no browser appears, open the address below.")
    print("To stop, press Ctrl-C twice.")
    # Yesterday's tabs would come back, sometimes in front of the start page, each with a kernel.
    with tempfile.TemporaryDirectory() as tabs:
        no_tabs = f"--LabApp.workspaces_dir={tabs}"
        LabApp.launch_instance([*lab_arguments(folder), no_tabs, *options])


@contextmanager
def kernel(folder: Path, notebook: Any = None, **variables: str) -> Iterator[Any]:
    """nbclient's client for a fresh Python in `folder`, which is ended afterwards."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_core.utils import ensure_event_loop
    from nbclient import NotebookClient
    from nbformat import from_dict

    ensure_event_loop(prefer_selector_loop=True)  # zmq warns about Windows' default, the Proactor
    specs = KernelSpecManager(kernel_dirs=[str(JUPYTER_DATA / "kernels")])
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs)
    one_cell = from_dict({"cells": [{}]})  # type: ignore[no-untyped-call]
    client = NotebookClient(notebook or one_cell, km=manager)
    client.startup_timeout, client.shutdown_kernel = START_SECONDS, "immediate"
    client.comm_open_handlers.clear()  # nbclient's mock widgets sometimes stall the kernel
    with tempfile.TemporaryFile() as log:
        client.start_new_kernel(cwd=folder, env=environment() | variables, stdout=log, stderr=log)
        try:
            client.start_new_kernel_client()
        except RuntimeError as error:
            log.seek(0)
            raise RuntimeError(f"{error}. {last_line(log.read())}") from None
        with client.setup_kernel(cleanup_kc=True):
            yield client


def last_line(log: bytes) -> str:
    """The line in which a program that could not start says why."""
    return log.decode(errors="replace").strip().rpartition("\n")[2]


def execute(client: Any, source: str, seconds: int) -> list[Any]:
    """Run code that is not in a notebook, and return its outputs."""
    from nbformat.v4 import new_code_cell

    client.timeout = seconds
    cell = new_code_cell(source)  # type: ignore[no-untyped-call]
    return list(client.execute_cell(cell, 0, store_history=False).outputs)
