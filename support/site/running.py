"""The lessons that run in the browser: JupyterLite, a copy of the course, and its packages."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import zipfile
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from course import write

from papergpu.course import cells, copies, editions, progress, stamps
from papergpu.course.editions import PACKAGE, START_PAGE
from papergpu.course.folders import files_in
from papergpu.course.jupyter import JUPYTER_DATA

LAB = Path(__file__).with_name("lab")
FROM_PYODIDE = ["numpy", "matplotlib", "charset-normalizer", "ipython", "jedi", "micropip"]
NOT_IN_PYODIDE = ["comm", "ipywidgets"]  # so the site carries the ones that are installed here
EXTENSIONS = ["@jupyterlite/pyodide-kernel-extension", "@jupyter-widgets/jupyterlab-manager"]
CORE = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip"]
LOCK = "pyodide-lock.json"
FROM_THE_WORKER = "../../../.."  # Python's address is extensions/@jupyterlite/NAME/static/
SCRIPTS = ["zip.js", "files.js", "drafts.js", "download.js", "update.js", "page.js"]
# JupyterLab loads an extension as a webpack container, which needs only `init` and `get`.
PLUGIN = """(window._JUPYTERLAB ??= {}).papergpu = {
init() {},
get: async () => () => ({ id: "papergpu:page", autoStart: true, async activate(app) {
%s}}),
};
"""


def build(edition: Path, out: Path, scratch: Path, pyodide: Path | None) -> None:
    lite, built = scratch / "lite", int(time.time()) - 1
    course = learners_copy(edition, scratch / "course")
    wheels = write_wheels(course, scratch / "wheels")
    kernel = {
        "disablePyPIFallback": True,
        "loadPyodideOptions": {
            "packages": FROM_PYODIDE
            + [f"{FROM_THE_WORKER}/{wheel.relative_to(scratch).as_posix()}" for wheel in wheels]
        },
    }
    config = {
        "appName": "Paper GPUs",
        "exposeAppInBrowser": True,  # for the tests
        # It needs https, which a laptop in a room does not have. lab/files.js does its work.
        "disabledExtensions": ["@jupyterlite/application-extension:service-worker-manager"],
        # Reopening every notebook of the last visit would start a Python for each.
        "enableMemoryStorage": True,
        "workspacesStorageDrivers": ["memoryStorageDriver"],
        "contentsStorageDrivers": ["asyncStorage"],  # IndexedDB: answers are never only in memory
        "settingsStorageName": "Paper GPUs settings",  # apart, as page.js closes the other database
        "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel},
    }
    whole = {"jupyter-lite-schema-version": 0, "jupyter-config-data": config}
    write(lite / "jupyter-lite.json", json.dumps(whole))
    write(lite / "overrides.json", json.dumps(settings()))
    if pyodide:
        carry_pyodide(pyodide, lite / "static" / "pyodide")
    installed = Path(sysconfig.get_path("data"), "share", "jupyter", "labextensions")
    ours = write_extension(course, built, scratch / "papergpu")
    options = {
        "apps": ["lab"],
        "contents": [str(course)],
        "output_dir": str(out),
        "federated_extensions": [str(ours), *(str(installed / name) for name in EXTENSIONS)],
        "ignore_sys_prefix": True,
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
        "source_date_epoch": built,
    }
    write(lite / "jupyter_lite_config.json", json.dumps({"LiteBuildConfig": options}))
    command = [sys.executable, "-m", "jupyterlite_core", "build"]
    result = subprocess.run(command, cwd=lite, capture_output=True, errors="replace", text=True)
    if result.returncode:
        raise ValueError(f"JupyterLite's build failed:\n{result.stdout[-2000:]}{result.stderr}")
    shutil.move(scratch / "wheels", out)  # only now, as the build starts by emptying it


def settings() -> dict[str, Any]:
    """What `papergpu lab` sets, and then what differs in a browser."""
    found = json.loads((JUPYTER_DATA / "labconfig" / "default_setting_overrides.json").read_bytes())
    for plugin, values in json.loads((LAB / "settings.json").read_bytes()).items():
        found[plugin] = found.get(plugin, {}) | values
    return dict(found)


def learners_copy(edition: Path, course: Path) -> Path:
    """The course as `papergpu lab` copies it, with a start page that is true of a browser."""
    source = shutil.copytree(edition, course.with_name("for-browsers"))
    page = cells.read(source / START_PAGE)
    if not any(cell["id"] == "jupyter" for cell in page["cells"]):  # a trainer's own start page
        page["cells"].append({"id": "jupyter", "cell_type": "markdown", "metadata": {}})
    for cell in page["cells"]:
        if cell["id"] == "jupyter":  # the cell that says how to save, stop and start afresh
            cell["source"] = (LAB / "start-page.md").read_text(encoding="utf-8").strip()
    (source / START_PAGE).write_bytes(cells.to_bytes(page))
    copies.copy_course(source, course)
    (course / stamps.MANIFEST).unlink()  # each notebook has its own stamp
    return course


def write_wheels(course: Path, folder: Path) -> list[Path]:
    """Pyodide only unpacks these, so each is a zip of installed files. Nothing is downloaded."""
    ours = {f"papergpu/{name}": PACKAGE / name for name in files_in(PACKAGE)}
    ours |= {f"papergpu/lessons/{name}": course / name for name in files_in(course)}
    ours |= {path.name: path for path in LAB.glob("papergpu_*.py")}
    release = f"papergpu-{version('papergpu')}"
    ours[f"{release}.data/data/etc/ipython/ipython_config.py"] = LAB / "ipython_config.py"
    contents = {release: {name: path.read_bytes() for name, path in ours.items()}}
    about = f"Metadata-Version: 2.1\nName: papergpu\nVersion: {version('papergpu')}\n"
    contents[release][f"{release}.dist-info/METADATA"] = about.encode()
    for package in map(distribution, NOT_IN_PYODIDE):
        contents[f"{package.name}-{package.version}"] = {
            file.as_posix(): file.read_binary()
            for file in package.files or ()
            if file.suffix != ".pyc" and ".." not in file.parts
        }
    folder /= digest(repr(contents))
    folder.mkdir(parents=True)
    wheels = [folder / f"{name}-py3-none-any.whl" for name in contents]
    for wheel, members in zip(wheels, contents.values(), strict=True):
        with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    return wheels


def write_extension(course: Path, built: int, folder: Path) -> Path:
    """The scripts in lab/ as a JupyterLab extension, with what they must know of this edition."""
    notebooks = [name for name in files_in(course) if name.endswith(".ipynb")]
    start = cells.read(course / START_PAGE)
    unbegun = progress.read(course, editions.lessons(course))
    edition = {
        "progress": {"data": {"text/plain": repr(unbegun), "text/html": unbegun._repr_html_()}},
        "built": built * 1000,
        "stamps": {n: cells.read(course / n)["metadata"]["papergpu"]["cells"] for n in notebooks},
        "startPage": START_PAGE,
        "startText": "".join(cell["source"] for cell in start["cells"]),
        "kernelspec": start["metadata"]["kernelspec"],
    }
    scripts = "".join((LAB / name).read_text(encoding="utf-8") for name in SCRIPTS)
    script = PLUGIN % f"const EDITION = {json.dumps(edition)};\n{scripts}"
    entry = f"static/remoteEntry.{digest(script)}.js"
    write(folder / entry, script)
    about = {"extension": True, "_build": {"load": entry, "extension": "./extension"}}
    package = {"name": "papergpu", "version": version("papergpu"), "jupyterlab": about}
    write(folder / "package.json", json.dumps(package))
    return folder


def digest(text: str) -> str:
    """For a file's name, so that no browser takes it from the cache of an older site."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def pyodide_lock(folder: Path) -> dict[str, Any]:
    """A distribution's lock, cut down to what the course needs. Refuses one that lacks any."""
    from jupyterlite_pyodide_kernel.constants import PYODIDE_PYTHON_VERSION, PYODIDE_VERSION

    advice = f"Unpack the full distribution of Pyodide {PYODIDE_VERSION}, and name its folder."
    try:
        lock = json.loads((folder / LOCK).read_bytes())
        python, needed, kept = lock["info"]["python"], list(FROM_PYODIDE), {}
        for name in needed:  # grows as it goes
            if (name := re.sub(r"[-_.]+", "-", name).lower()) not in kept:
                kept[name] = lock["packages"][name]
                needed += kept[name]["depends"]
    except (OSError, ValueError, TypeError):
        raise ValueError(f"{folder} has no {LOCK} that can be read. {advice}") from None
    except KeyError as missing:
        raise ValueError(f"{folder / LOCK} does not list {missing}. {advice}") from None
    if not python.startswith(f"{PYODIDE_PYTHON_VERSION}."):
        raise ValueError(f"{folder} has Python {python}, not {PYODIDE_PYTHON_VERSION}. {advice}")
    for name in CORE + [package["file_name"] for package in kept.values()]:
        if not (folder / name).is_file():
            raise ValueError(f"{folder} lacks {name}. {advice}")
    return dict(lock, packages=kept)


def carry_pyodide(folder: Path, target: Path) -> None:
    lock = pyodide_lock(folder)
    write(target / LOCK, json.dumps(lock))
    for name in CORE + [package["file_name"] for package in lock["packages"].values()]:
        shutil.copy(folder / name, target)
