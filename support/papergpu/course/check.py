"""The command `papergpu check`: will the course run here, and if not, what needs fixing?"""

import io
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from papergpu import Machine, plan_fft, split
from papergpu.exercises import LESSONS
from papergpu.extras import explain

from . import copies, editions, folders, jupyter
from .console import reason

PYTHON = f'"{sys.executable}"' if " " in sys.executable else sys.executable
PIP = f"{PYTHON} -m pip install"
REINSTALL = "Install papergpu again from a fresh clone."
START_AND_STOP = """
import sys
from jupyterlab.labapp import LabApp
server = LabApp.initialize_server(sys.argv[1:])
server.io_loop.add_callback(server.stop)
server.start()
"""


class Fix(Exception):
    """A failure whose message already says what to do."""


def packages() -> str:
    found, wrong, wanted = [], [], []
    for need in map(Requirement, metadata.requires("papergpu") or []):
        if need.marker and not need.marker.evaluate({"extra": "notebooks"}):
            continue
        try:
            version = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            wrong.append(f"{need.name} is missing")
        else:
            if need.specifier.contains(version, prereleases=True):
                found.append(f"{need.name} {version}")
                continue
            wrong.append(f"{need.name} {version} is too old")
        wanted.append(f'"{need.name}{need.specifier}"')
    if wrong:
        raise Fix(f"{', '.join(wrong)}.\nRun: {PIP} {' '.join(wanted)}")
    return ", ".join(found)


def lessons() -> str:
    source = editions.originals()
    found = {work.number for work in editions.lessons(source)} & set(LESSONS)
    if missing := [f"{number:02}" for number in LESSONS if number not in found]:
        raise FileNotFoundError(f"There is no notebook for lesson {', '.join(missing)}.")
    return f"{len(found)} lessons in {source}"


def course_folder(folder: Path) -> str:
    """Work out the copy that `papergpu lab` would make, which finds whatever is in its way."""
    try:
        copies.plan(editions.of(folder), folder)
    except (OSError, ValueError) as error:
        raise Fix(reason(error)) from None
    return f"can save in {folder}"


def plan() -> str:
    source, target = split((10, 8, 6), grid=(4, 1, 1)), split((10, 8, 6), grid=(1, 4, 1))
    ratio = explain.compare_with_numpy(plan_fft(Machine("mi300x", devices=4), source, target))
    if not ratio <= 1:  # NaN fails too
        raise ArithmeticError("an FFT on 4 simulated GPUs differs from NumPy's")
    return "an FFT on 4 simulated GPUs matches NumPy"


def figure() -> str:
    from matplotlib.figure import Figure

    from papergpu import draw

    canvas = Figure()
    draw.bricks(split((8, 8), grid=(2, 2)), ax=canvas.subplots())
    canvas.savefig(io.BytesIO(), format="png")
    return "matplotlib draws"


def server(folder: Path) -> str:
    """Start JupyterLab as `papergpu lab` would, under the user's own settings, and stop it."""
    from jupyter_core.paths import jupyter_config_dir, jupyter_runtime_dir
    from jupyterlab.commands import get_app_dir

    if not Path(get_app_dir(), "static", "index.html").is_file():
        raise FileNotFoundError(f"JupyterLab's pages are not in {get_app_dir()}")
    try:
        folders.require_writable(Path(jupyter_runtime_dir()).resolve())
    except OSError:
        raise Fix(
            f"JupyterLab cannot keep its files in {jupyter_runtime_dir()}.\n"
            "Set JUPYTER_RUNTIME_DIR to a folder that you can write to."
        ) from None
    options = [*jupyter.lab_arguments(folder), "--no-browser"]
    command = [sys.executable, "-P", "-c", START_AND_STOP, *options]
    env, seconds = jupyter.environment(), jupyter.START_SECONDS
    trial = subprocess.run(command, env=env, input=b"", capture_output=True, timeout=seconds)
    if trial.returncode:
        raise Fix(
            f"JupyterLab does not start: {jupyter.last_line(trial.stderr)}\n"
            f"Correct or rename your settings in {jupyter_config_dir()}. If you have none, run: "
            f"{PIP} --force-reinstall jupyterlab"
        )
    return "JupyterLab starts"


def lesson_imports(folder: Path) -> str:
    from nbclient.exceptions import CellExecutionError

    code = "import papergpu.exercises, papergpu.draw, ipywidgets, matplotlib.pyplot"
    try:
        with jupyter.kernel(folder) as client:
            jupyter.execute(client, code, jupyter.START_SECONDS)
    except CellExecutionError as error:
        raise Fix(
            f"It starts, but `{code}` gives {error.ename}: {error.evalue}\n"
            f"Install what is missing, or rename any file in {folder} that has a module's name."
        ) from None
    return "starts, and imports papergpu"


def check(folder: Path) -> bool:
    """Print a line for each check, then the verdict."""
    start_in = folder if os.path.isdir(folder) else jupyter.JUPYTER_DATA  # any folder would do
    again = f"Run: {PIP} --force-reinstall"
    connect = "Let Python connect to 127.0.0.1."
    checks: list[tuple[str, Callable[[], str], str]] = [
        ("Python", lambda: f"{platform.python_version()} at {sys.executable}", ""),
        ("packages", packages, REINSTALL),
        ("lessons", lessons, REINSTALL),
        ("folder", lambda: course_folder(folder), REINSTALL),
        ("plan", plan, f"{again} numpy"),
        ("figure", figure, f"{again} matplotlib"),
        ("server", lambda: server(start_in), f"{again} jupyterlab"),
        ("kernel", lambda: lesson_imports(start_in), f"{connect} {again} ipykernel"),
    ]
    failed = []
    for name, run, remedy in checks:
        try:
            mark, text = "ok", run()
        except Fix as fix:
            mark, text = "FIX", str(fix)
        except Exception as error:  # a broken install can raise anything
            mark, text = "FIX", f"{type(error).__name__}: {error}\n{remedy}".strip()
        if mark == "FIX":
            failed.append(name)
        print(f"{mark:5}{name:10}" + text.replace("\n", "\n" + " " * 15))
    print(f"Fix these from the top, then check again: {', '.join(failed)}" if failed else "ready")
    return not failed
