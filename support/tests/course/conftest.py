import shutil
import sys
from contextlib import contextmanager

import pytest
from setups import LESSONS

from papergpu.course import copies, runner


@pytest.fixture(autouse=True)
def no_python_is_left_running(monkeypatch):
    """An IPython shell changes the process that it is made in."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    yield
    if learners := sys.modules.get("learners"):
        learners.end_python()


@pytest.fixture
def edition(tmp_path):
    """Lesson 00 alone."""
    (tmp_path / "edition").mkdir()
    shutil.copy(LESSONS[0], tmp_path / "edition")
    return tmp_path / "edition"


@pytest.fixture
def tab(edition, tmp_path):
    """A learner's lesson 00, with its first cell run."""
    from learners import Tab

    copies.copy_course(edition, tmp_path / "mine")
    return Tab(tmp_path / "mine" / LESSONS[0].name).begin()


@pytest.fixture
def in_this_process(monkeypatch):
    """Grade one notebook at a time with no kernel, whose start would be most of a test's time."""
    import IPython
    from learners import new_shell

    @contextmanager
    def python(folders, stop):
        monkeypatch.setattr(IPython, "get_ipython", lambda shell=new_shell(): shell)  # noqa: B008
        yield

    monkeypatch.setattr(runner, "_python", python)
    monkeypatch.setattr(runner, "_call", lambda client, seconds, *step: runner.take_step(*step))
