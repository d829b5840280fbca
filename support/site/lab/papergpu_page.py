"""Gives the browser's Python the learner's files, and gives the page those that Python writes.

It starts with the untouched course. files.js sends each file that the learner has saved over it.
"""

import base64
import json
import os
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import comm

from papergpu.course import cells, copies, editions, progress
from papergpu.course.answers import Work
from papergpu.course.editions import originals
from papergpu.course.folders import files_in

FOLDER = Path.home() / "my-course"
known: dict[str, tuple[int, int]] = {}  # each file's time and size when the page last had it


def state(name: str) -> tuple[int, int]:
    about = (FOLDER / name).stat()
    return about.st_mtime_ns, about.st_size


def receive(channel: Any, message: Any) -> None:
    request = json.loads(message["content"]["data"]["json"])
    for name, content in request["files"].items():
        path = FOLDER / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(base64.b64decode(content))
        elif (originals() / name).is_file():  # deleting a lesson brings back the untouched one
            shutil.copyfile(originals() / name, path)
        else:
            path.unlink(missing_ok=True)
            continue
        known[name] = state(name)
    if request.get("update"):
        try:
            copies.copy_course(originals(), FOLDER, update=True)
        except Exception as error:  # the page is waiting, and nobody else would see it
            send(files={}, error=str(error))
        else:
            send(files=written())
        return
    if notebook := request.get("notebook"):
        os.environ["JPY_SESSION_NAME"] = str(FOLDER / notebook)  # as Jupyter's server sets it
    # A lesson does not wait for this as it opens, as its progress can change only with a save.
    if notebook == editions.START_PAGE or not notebook:
        progress.keep_old_passes(FOLDER)
        send(files=written(), progress=progress_so_far())


def progress_so_far() -> dict[str, Any]:
    """The start page's table, and the words and the address of the front page's "Go on"."""
    done = progress.read(FOLDER, lessons())
    found: dict[str, Any] = {"data": {"text/plain": repr(done), "text/html": done._repr_html_()}}
    if (lesson := done.go_on) and lesson.next and any(each.begun for each in done.lessons):
        found["goOn"] = {
            "words": f"Go on with {lesson.label} {lesson.title}, {lesson.next.title}",
            "search": f"?path={quote(lesson.path.relative_to(FOLDER).as_posix())}",
            "hash": f"#cell-id={quote(lesson.next.cell)}",
        }
    return found


@cache
def lessons() -> list[Work]:
    return editions.lessons(originals())


def written() -> dict[str, str]:
    """The files that Python has made or changed since the page last heard."""
    files = {}
    for name in files_in(FOLDER):
        if known.get(name) != state(name):
            _, size = known[name] = state(name)
            if size > cells.MOST_BYTES:
                limit = f"{cells.MOST_BYTES // 10**6} MB"
                print(f"{name} is over {limit}, so the browser will not keep it.", file=sys.stderr)
            else:
                files[name] = base64.b64encode((FOLDER / name).read_bytes()).decode("ascii")
    return files


def send(**reply: Any) -> None:
    comm.create_comm(target_name="papergpu", data={"json": json.dumps(reply)}).close()


def after_cell(result: Any) -> None:
    if files := written():
        send(files=files)


def load_ipython_extension(shell: Any) -> None:
    shutil.copytree(originals(), FOLDER)
    os.chdir(FOLDER)
    known.update({name: state(name) for name in files_in(FOLDER)})
    comm.get_comm_manager().register_target("papergpu", receive)
    shell.events.register("post_run_cell", after_cell)
