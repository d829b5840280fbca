"""`papergpu check` says ready, and names each thing that is broken on purpose."""

import os
import shutil
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from setups import LESSONS, own_jupyter

from papergpu.cli import main
from papergpu.course import check, editions
from papergpu.extras import explain

SLOW = {"lessons": "lessons", "folder": "course_folder", "kernel": "lesson_imports"}
SLOW |= {name: name for name in ("plan", "figure", "server")}


@pytest.fixture(autouse=True)
def jupyter(tmp_path_factory, monkeypatch):
    for name, value in own_jupyter(tmp_path_factory.mktemp("jupyter")).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def fixes(tmp_path, monkeypatch, capsys):
    """Run the command, with only those checks that should fail. Gives what it says."""

    def failure(names, folder=tmp_path):
        with monkeypatch.context() as patch:
            for name in SLOW.keys() - names.split(", "):
                patch.setattr(check, SLOW[name], lambda *_: "left out")
            assert main(["check", str(folder)]) == 1
        said = capsys.readouterr().out
        assert said.splitlines()[-1].endswith(f"check again: {names}")
        return said

    return failure


def test_a_good_install_is_ready_and_nothing_is_left_behind(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    status, said = main(["check"]), capsys.readouterr().out
    assert (status, said.splitlines()[-1]) == (0, "ready"), said
    assert not list(tmp_path.iterdir()) and not os.listdir(os.environ["JUPYTER_DATA_DIR"])


def test_missing_and_old_packages(fixes, monkeypatch):
    def version(name, real=metadata.version):
        if name in ("charset-normalizer", "ipywidgets"):
            raise metadata.PackageNotFoundError(name)
        return {"numpy": "1.26.4", "matplotlib": "3.10.0rc1"}.get(name) or real(name)

    monkeypatch.setattr(metadata, "version", version)
    said = fixes("packages")
    assert "numpy 1.26.4 is too old" in said and "ipywidgets is missing." in said
    assert "charset-normalizer is missing" in said and "llvmlite" not in said
    assert '-m pip install "' in said and '"numpy>=' in said and '"ipywidgets>=' in said


def test_a_lost_or_damaged_lesson(fixes, monkeypatch, tmp_path):
    source = shutil.copytree(editions.originals(), tmp_path / "originals")
    monkeypatch.setattr(editions, "originals", lambda: source)
    lesson = source / LESSONS[0].name
    lesson.write_bytes(b'{"cells": [')
    assert f"{lesson.name} is damaged" in fixes("lessons")
    lesson.unlink()
    assert f"no notebook for lesson {lesson.name[:2]}" in fixes("lessons")


@pytest.mark.parametrize("name", ["class", "class/mine", "class/mine/extras"])
def test_a_file_in_the_way_stops_lab_and_check_alike(fixes, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    before, folder = sorted(tmp_path.rglob("*")), tmp_path / "class" / "mine"
    assert main(["lab", str(folder), "--copy-only"]) == 2
    assert f"{tmp_path / name} is a file" in capsys.readouterr().err
    assert f"{tmp_path / name} is a file" in fixes("folder", folder)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("trouble", ["a name too long", "a read-only manifest"])
def test_what_shows_only_on_saving_stops_lab_and_check_alike(fixes, tmp_path, capsys, trouble):
    folder, words = tmp_path / "new" / ("x" * 300), "Cannot save in"
    if trouble == "a read-only manifest":
        folder, words = tmp_path, "is read-only"
        (folder / ".papergpu.json").touch(0o444)
    before = sorted(tmp_path.rglob("*"))
    assert main(["lab", str(folder), "--copy-only"]) == 2
    assert words in capsys.readouterr().err and words in fixes("folder", folder)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_setting_of_the_users_that_stops_jupyterlab(fixes):
    settings = Path(os.environ["JUPYTER_CONFIG_DIR"], "jupyter_server_config.py")
    settings.write_text("c.ServerApp.certfile = 'lost.pem'", encoding="utf-8")
    said = fixes("server")
    assert "JupyterLab does not start" in said and str(settings.parent) in said


def test_a_server_with_no_pages_or_nowhere_to_write(fixes, monkeypatch, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "file" / "runtime"))
    assert "Set JUPYTER_RUNTIME_DIR" in fixes("server")
    monkeypatch.setenv("JUPYTERLAB_DIR", str(tmp_path))
    assert "--force-reinstall jupyterlab" in fixes("server")


@pytest.mark.parametrize("wrong", [1.0, np.nan])
def test_a_wrong_transform(fixes, monkeypatch, wrong):
    monkeypatch.setattr(explain, "numpy_answer", lambda plan, x: np.full(x.shape, wrong))
    assert "differs from NumPy" in fixes("plan")


def test_a_figure_that_does_not_draw(fixes, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", None)
    assert "--force-reinstall matplotlib" in fixes("figure")


@pytest.mark.parametrize(
    ("module", "advice"), [("ipykernel_launcher", "ipykernel"), ("matplotlib", "rename any file")]
)
def test_a_kernel_that_dies_or_cannot_import(tmp_path, fixes, module, advice):
    (tmp_path / f"{module}.py").write_text("raise ImportError('in the way')", encoding="utf-8")
    said = fixes("kernel")
    assert "in the way" in said and advice in said
