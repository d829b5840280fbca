import io
import json
import os
import re
import subprocess
import sys
import zipfile
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import nbformat
import pytest
from setups import LESSONS, ROOT, answer, files_in, jupyterlab, short_course

from papergpu.cli import main
from papergpu.course import cells, copies, editions, handins, jupyter


@pytest.fixture
def short(tmp_path_factory, monkeypatch):
    source = short_course(tmp_path_factory.mktemp("originals"))
    monkeypatch.setattr(editions, "of", lambda folder: source)


def test_a_fresh_copy_is_the_course_unrun_with_no_poll_or_dangling_link(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["lab", "--copy-only"]) == 0
    copy, originals = files_in(tmp_path / "my-course"), files_in(ROOT / "notebooks")
    assert copy.keys() == originals.keys() - {"instructor-guide.md"}
    for name, content in copy.items():
        if not name.endswith(".ipynb"):
            assert content == originals[name] or b"../support/" in originals[name]
            continue
        mine, ours = (nbformat.reads(files[name].decode(), 4) for files in (copy, originals))
        nbformat.validate(mine)
        for got, cell in zip(mine.cells, ours.cells, strict=True):
            assert got.source == cell.source or "../support/" in cell.source
            assert got.metadata == cell.metadata
        assert not any(cell.get("execution_count") for cell in mine.cells)
        assert not any(cell.get("outputs") for cell in mine.cells)

    pages = {path: path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.md")}
    for path in tmp_path.rglob("*.ipynb"):
        pages[path] = "\n".join(c["source"] for c in cells.read(path)["cells"] if not cells.code(c))
    links = [(p, to) for p in pages for to in re.findall(r"\]\((?!https?:|#)([^)#]+)", pages[p])]
    assert len(links) > len(LESSONS)
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []


@pytest.mark.parametrize("name", ["my-course", "gpus"])
def test_coming_back_to_a_copy_does_not_nest_another_in_it(short, tmp_path, monkeypatch, name):
    main(["lab", "--copy-only", str(tmp_path / name)])
    monkeypatch.chdir(tmp_path / name)
    assert main(["lab", "--copy-only"]) == 0
    assert not (tmp_path / name / "my-course").exists()


def test_a_full_disk_leaves_no_half_copied_file(short, tmp_path, monkeypatch, capsys):
    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert main(["lab", str(tmp_path), "--copy-only"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_it_refuses_a_file_and_the_originals_as_the_folder(tmp_path):
    source, file = tmp_path / "notebooks", tmp_path / "notes.txt"
    file.touch()
    with pytest.raises(NotADirectoryError, match="is a file"):
        copies.copy_course(source, file)
    with pytest.raises(ValueError, match="original lessons"):
        copies.copy_course(source, source / "my-course")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
@pytest.mark.parametrize("command", [["lab", "--copy-only"], ["progress"], ["grade"]])
@pytest.mark.parametrize("folder", ["~nosuchuser/x", "loop", "x" * 300, "a\0b"])
def test_a_folder_that_cannot_be_is_one_line(tmp_path, monkeypatch, capsys, command, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    assert main([*command, folder]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "Errno" not in line


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (ImportError("x"), 2)])
def test_no_command_ends_in_a_traceback(monkeypatch, capsys, error, status):
    def fail():
        raise error

    monkeypatch.setattr(copies, "default_folder", fail)
    assert main(["lab"]) == status
    assert capsys.readouterr().err.strip().startswith("papergpu: ")


@pytest.mark.skipif(os.name == "nt", reason="there, a closed pipe is an ordinary error")
def test_a_closed_pipe_is_no_error(tmp_path):
    command = [sys.executable, "-m", "papergpu", "progress", tmp_path]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        assert subprocess.run(command, stdout=closed, stderr=subprocess.PIPE).stderr == b""


def test_a_console_that_cannot_show_a_name_still_gets_the_report(short, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "ascii"))
    assert main(["lab", str(tmp_path / "课程"), "--copy-only", "--updte"]) == 0
    assert b"?? (4 files added)" in shown.getvalue()
    assert b"Ignored, as JupyterLab is not opened: --updte" in shown.getvalue()


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return str(path)


def test_it_goes_on_from_a_download_and_never_replaces_other_work(short, tmp_path, capsys):
    away, home = tmp_path / "away", tmp_path / "home"
    for folder in (away, home):
        main(["lab", "--copy-only", str(folder)])
    answer(away / LESSONS[0].name, passes_per_send="passes_per_send = 42")
    answer(home / LESSONS[3].name, most_slab_gpus="most_slab_gpus = 1")
    (away / "notes.txt").write_bytes(b"mine")
    download = zipped(tmp_path / "work.zip", {f"a/b/{n}": c for n, c in files_in(away).items()})
    command = ["lab", "--from", download, str(home), "--copy-only"]
    assert main(command) == main(command) == 0
    files = files_in(home)
    assert b"passes_per_send = 42" in files[LESSONS[0].name] and files["notes.txt"] == b"mine"
    assert b"most_slab_gpus = 1" in files[LESSONS[3].name]

    answer(home / LESSONS[0].name, passes_per_send="passes_per_send = 43")
    files = files_in(home)
    assert main(command) == 2
    assert "has other work in it" in capsys.readouterr().err and files_in(home) == files


def test_lessons_in_two_subfolders_both_arrive_and_two_attempts_are_named(short, tmp_path, capsys):
    main(["lab", "--copy-only", str(away := tmp_path / "away")])
    blank = files_in(away)
    for path in (away / LESSONS[0].name, away / LESSONS[3].name):
        path.write_bytes(path.read_bytes().replace(b"# your code here", b"# mine"))
    weeks = {f"week{i}/{LESSONS[i].name}": files_in(away)[LESSONS[i].name] for i in (0, 3)}
    weeks[f"blank/{LESSONS[0].name}"] = blank[LESSONS[0].name]
    command = ["lab", str(tmp_path / "home"), "--copy-only", "--from"]
    assert main([*command, zipped(tmp_path / "weeks.zip", weeks)]) == 0
    assert files_in(tmp_path / "home") == files_in(away)

    weeks[f"again/{LESSONS[0].name}"] = blank[LESSONS[0].name].replace(b"your code", b"other")
    assert main([*command, zipped(tmp_path / "weeks.zip", weeks)]) == 2
    assert f"different copies of {LESSONS[0].name}" in capsys.readouterr().err


def test_a_download_that_cannot_all_be_saved_changes_nothing(short, tmp_path, capsys):
    download = zipped(tmp_path / "work.zip", {"a.ipynb": b'{"cells": []}', "plots/b.png": b""})
    (tmp_path / "plots").touch()
    assert main(["lab", str(tmp_path), "--copy-only", "--from", download]) == 2
    assert "plots is a file" in capsys.readouterr().err
    assert files_in(tmp_path).keys() == {"work.zip", "plots"}


def test_work_is_found_as_windows_and_a_schools_website_wrap_it(tmp_path):
    (tmp_path / "ann").mkdir()
    inner = zipped(tmp_path / "ann" / "work.zip", {"mine\\": b"", "mine\\00-a.ipynb": b"{}"})
    outer = zipped(tmp_path / "ann.zip", {"ann/work.zip": files_in(tmp_path)["ann/work.zip"]})
    for handin in (inner, outer, "ann"):
        with handins.opened(tmp_path / handin, []) as work:
            assert list(files_in(work.folder).values()) == [b"{}"]


def test_a_download_stays_in_its_folder_and_within_its_limits(short, tmp_path, monkeypatch, capsys):
    def take(path):
        return main(["lab", str(tmp_path / "a" / "b"), "--copy-only", f"--from={path}"])

    files = {LESSONS[0].name: LESSONS[0].read_bytes(), "../up.txt": b"x"}
    assert take(zipped(tmp_path / "odd.zip", files)) == 0
    assert [path.parent for path in tmp_path.rglob("up.txt")] == [tmp_path / "a" / "b"]

    assert take(LESSONS[3]) == 0
    (tmp_path / "cut.zip").write_bytes(b"PK")
    monkeypatch.setattr(handins, "MOST_BYTES", 1000)
    for path, why in (
        (tmp_path / "odd.zip", "over the limit"),
        (zipped(tmp_path / "none.zip", {"a.txt": b""}), "has no notebooks"),
        (tmp_path / "cut.zip", "cannot be read as a .zip"),
        (tmp_path / "lost.zip", "lost.zip: No such file"),
    ):
        assert take(path) == 2 and why in capsys.readouterr().err


@pytest.mark.parametrize(("given", "folder"), [([], "my-course"), (["class"], "class")])
def test_other_options_go_to_jupyterlab(short, tmp_path, monkeypatch, given, folder):
    opened = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jupyter, "open_lab", lambda *args: opened.append(args))
    main(["lab", *given, "--port", "9000", "--update", "--no-browser"])
    assert opened == [(tmp_path / folder, ["--port", "9000", "--no-browser"])]


def test_the_server_opens_the_start_page_with_our_kernel_despite_another(tmp_path):
    other = tmp_path / "other" / "kernels" / "python3"
    other.mkdir(parents=True)
    spec = {"argv": ["another-python"], "display_name": "Another", "language": "python"}
    (other / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    command = [sys.executable, "-m", "papergpu", "lab", "a café"]

    with jupyterlab(command, tmp_path, tmp_path, JUPYTER_PATH=str(tmp_path / "other")) as address:
        page, token = address.split("?token=")
        server, _, lesson = page.partition("/lab/tree/")

        def api(path, token=token):
            request = Request(f"{server}/{path}", headers={"Authorization": f"token {token}"})
            with build_opener(ProxyHandler({})).open(request) as response:
                return json.load(response)

        assert lesson == "start-here.ipynb"
        on_disk = (tmp_path / "a café" / lesson).read_bytes()
        assert "Start with" in str(api(f"api/contents/{lesson}")["content"])
        answer(
            tmp_path / "a café" / LESSONS[0].name,
            "✓ Passed.",
            passes_per_send="passes_per_send = 42",
        )
        assert "1 of 3" in str(api(f"api/contents/{lesson}")["content"])
        assert main(["lab", str(tmp_path / "a café"), "--copy-only"]) == 0
        assert (tmp_path / "a café" / lesson).read_bytes() == on_disk
        assert api("api/kernelspecs")["kernelspecs"]["python3"]["spec"]["argv"][0] == "python"
        url = "lab/api/settings/@jupyterlab/docmanager-extension:plugin"
        defaults = api(url)["schema"]["properties"]
        assert defaults["defaultViewers"]["default"] == {"markdown": "Markdown Preview"}
        with pytest.raises(HTTPError, match="403"):
            api("api/contents", token="wrong")
