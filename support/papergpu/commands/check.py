"""The command `papergpu check`: will the course run here, and if not, what needs fixing?"""

import io
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path

from .. import Machine, explain, plan_fft, split
from ..exercises import cells
from ..hardware.units import plural
from ..originals import PACKAGE, lessons_in, originals
from . import copies, lab

KERNEL_SECONDS = 60  # a first start under a virus scanner is slow
PYTHON = f'"{sys.executable}"' if " " in sys.executable else sys.executable
PIP = f"{PYTHON} -m pip install"
REINSTALL = "Install papergpu again from a fresh clone."


class Fix(Exception):
    """A failure whose message already says what to do."""


def release(version: str) -> list[int]:
    """The leading numbers of a version, padded so that 2 equals 2.0.0."""
    return [int(number) for number in [*re.findall(r"\d+", version), 0, 0][:3]]


def packages() -> str:
    found, wrong, wanted = [], [], []
    for line in metadata.requires("papergpu") or []:
        if not (need := re.fullmatch(r"([\w-]+)>=([\d.]+)(; extra == .notebooks.)?", line)):
            continue
        name, oldest = need[1], need[2]
        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError:
            version = None
        if version and release(version) >= release(oldest):
            found.append(f"{name} {version}")
        else:
            wrong.append(f"{name} {version} is too old" if version else f"{name} is missing")
            wanted.append(f'"{name}>={oldest}"')
    if wrong:
        raise Fix(f"{', '.join(wrong)}.\nRun: {PIP} {' '.join(wanted)}")
    return ", ".join(found)


def lessons() -> str:
    paths = lessons_in(originals())
    numbers = {path.name[:2] for path in paths}
    with_exercises = {path.stem[-2:] for path in PACKAGE.glob("exercises/*[0-9][0-9].py")}
    if missing := sorted(with_exercises - numbers):
        raise Fix(f"There is no notebook for lesson {', '.join(missing)}.\n{REINSTALL}")
    for path in paths:
        try:
            cells.read(path)
        except ValueError:
            raise Fix(f"{path} is damaged.\n{REINSTALL}") from None
    return f"{plural(len(paths), 'lesson')} in {paths[0].parent}"


def writable(folder: Path) -> str:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryFile(dir=nearest) as file:
        file.write(b"an answer")
    return f"can save in {folder}"


def course_folder(folder: Path) -> str:
    """Look the folder over as `papergpu lab` does."""
    try:
        copies.survey(originals(), folder)
    except (OSError, ValueError) as error:
        raise Fix(str(error)) from None
    return writable(folder)


def server() -> str:
    from jupyter_core.paths import jupyter_runtime_dir
    from jupyterlab.commands import get_app_dir

    import_module("jupyterlab.labapp")
    if not Path(get_app_dir(), "static", "index.html").is_file():
        raise FileNotFoundError(f"JupyterLab's pages are not in {get_app_dir()}")
    try:
        writable(Path(jupyter_runtime_dir()))
    except OSError:
        raise Fix(
            f"JupyterLab cannot keep its files in {jupyter_runtime_dir()}.\n"
            "Set JUPYTER_RUNTIME_DIR to a folder that you can write to."
        ) from None
    return "JupyterLab loads"


def plan() -> str:
    source, target = split((10, 8, 6), grid=(4, 1, 1)), split((10, 8, 6), grid=(1, 4, 1))
    ratio = explain.compare_with_numpy(plan_fft(Machine("mi300x", devices=4), source, target))
    if not ratio <= 1:  # NaN fails too
        raise ArithmeticError("an FFT on 4 simulated GPUs differs from NumPy's")
    return "an FFT on 4 simulated GPUs matches NumPy"


def figure() -> str:
    from matplotlib.figure import Figure

    from .. import draw

    canvas = Figure()
    draw.bricks(split((8, 8), grid=(2, 2)), ax=canvas.subplots())
    canvas.savefig(io.BytesIO(), format="png")
    return "matplotlib draws"


def kernel(folder: Path) -> str:
    """Start the kernel that `papergpu lab` would, in the folder where it would."""
    from jupyter_client.manager import KernelManager

    manager = KernelManager(kernel_name="python3", kernel_spec_manager=lab.kernel_specs())
    with tempfile.TemporaryFile() as log:
        cwd = str(folder) if folder.is_dir() else None
        manager.start_kernel(cwd=cwd, env=lab.kernel_environment(), stdout=log, stderr=log)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=KERNEL_SECONDS)
            code = "import papergpu.exercises, papergpu.draw, ipywidgets"
            reply = client.execute(code, store_history=False, reply=True, timeout=KERNEL_SECONDS)
        except (RuntimeError, TimeoutError) as error:
            log.seek(0)
            said = log.read().decode("utf-8", errors="replace").strip().splitlines()
            raise RuntimeError(f"{error}. {said[-1] if said else ''}") from None
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
    if (result := reply["content"])["status"] != "ok":
        raise Fix(
            f"It starts, but `{code}` gives {result['ename']}: {result['evalue']}\n"
            f"Install what is missing, or rename any file in {folder} that has a module's name."
        )
    return "starts, and imports papergpu"


def check(folder: Path) -> bool:
    """Print a line for each check, then the verdict."""
    again = f"Run: {PIP} --force-reinstall"
    checks: list[tuple[str, Callable[[], str], str]] = [
        ("Python", lambda: f"{platform.python_version()} at {sys.executable}", ""),
        ("packages", packages, REINSTALL),
        ("lessons", lessons, ""),
        ("folder", lambda: course_folder(folder), "Work in a folder that you can write to."),
        ("plan", plan, f"{again} numpy"),
        ("figure", figure, f"{again} matplotlib"),
        ("server", server, f"{again} jupyterlab"),
        ("kernel", lambda: kernel(folder), f"Let Python connect to 127.0.0.1. {again} ipykernel"),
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
        print(f"{mark:5}{name:10}" + text.replace("\n", "\n" + " " * 15), flush=True)
    print(f"Fix these from the top, then check again: {', '.join(failed)}" if failed else "ready")
    return not failed
