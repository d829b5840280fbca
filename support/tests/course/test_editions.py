"""Follow docs/editions.md, with its own code and commands, from a node to a marked class."""

import csv
import re
import shlex
import shutil
import sys
from importlib.util import find_spec

import pytest
from learners import Tab, code, command, put, zipped
from setups import LESSONS, ROOT, files_in, need, succeed

from papergpu.course import cells, copies, editions
from papergpu.exercises import overview

PAGE = (ROOT / "support" / "docs" / "editions.md").read_text(encoding="utf-8")
NODE, MODULE, SET_UP, STUB, CHECK = re.findall(r"(?s)```python\n(.*?)\n```", PAGE)
LAB, SITE, PROGRESS, GRADE = (
    shlex.split(line) for line in re.findall(r"(?m)^(?:papergpu|python3) (.*)", PAGE)
)
KEPT = [path.name for path in LESSONS if path.name[:2] in ("00", "01", "02", "03", "04", "12")]
TOPOLOGY = "\tGPU0\tGPU1\nGPU0\t X \tNV4\nGPU1\tNV4\t X \n"
RIGHT = 'upload_ms = 1000 * 2**30 / pg.load_profile("node.toml")["h2d_bandwidth"]'


@pytest.fixture
def edition(tmp_path, monkeypatch):
    """Steps 1 to 3."""
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(ROOT / "notebooks", tmp_path / "my-edition")
    shutil.rmtree(folder / "extras")
    for name in {path.name for path in LESSONS} - set(KEPT):
        (folder / name).unlink()
    (tmp_path / "topo.txt").write_text(TOPOLOGY, encoding="utf-8")
    exec(NODE, {})
    (folder / "my_exercises.py").write_text(MODULE, encoding="utf-8")
    lesson = cells.read(folder / KEPT[4])
    for cell in lesson["cells"]:
        cell["source"] = cell["source"].replace("exercises = lesson(4)", SET_UP)
    heading = {"cell_type": "markdown", "id": "mine", "metadata": {}}
    heading["source"] = "### Exercise 6: upload a GiB to our node\n\nHow many milliseconds?"
    lesson["cells"][2:2] = [heading, code(STUB, tag="stub"), code(CHECK, tag="check")]
    (folder / KEPT[4]).write_bytes(cells.to_bytes(lesson))
    yield folder
    sys.modules.pop("my_exercises", None)


@pytest.fixture
def tab(edition, tmp_path, monkeypatch):
    """Step 4, and a learner who answers the trainer's exercise."""
    command(*LAB, "--copy-only")
    monkeypatch.syspath_prepend(tmp_path / "my-course")
    return Tab(tmp_path / "my-course" / KEPT[4]).begin().solve(upload_ms=RIGHT).clear().save()


def test_a_learners_copy_has_and_links_to_only_what_the_edition_has(tab, tmp_path):
    folder = tab.path.parent
    assert command("lab", "--copy-only").endswith(
        f"(0 files added).\nYou changed these:\n  {KEPT[4]}\n"
    )
    assert [path.name for path in sorted(folder.glob("[0-9]*"))] == KEPT
    pages = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.md")}
    for path in folder.glob("*.ipynb"):
        prose = [cell["source"] for cell in cells.read(path)["cells"] if not cells.code(cell)]
        pages[path.name] = "\n".join(prose)
    links = {link[2] for page in pages.values() for link in editions.LINK.finditer(page) if link[2]}
    assert set(KEPT) < links and all((folder / link).exists() for link in links)
    nexts = re.findall(r"(?m)Next: (.*)", pages[KEPT[4]])
    assert nexts and all(link.endswith(f"]({KEPT[5]})") for link in nexts)
    assert f"]({KEPT[4]})" in pages[KEPT[5]] and "Next:" not in pages[KEPT[5]]
    start = pages["start-here.ipynb"]
    assert "An evening" in start and "A weekend" not in start and "MPI" not in start


def test_the_class_is_marked_under_the_names_that_it_gave(tab, tmp_path):
    (tmp_path / "class").mkdir()
    work = {**files_in(tab.path.parent), "learner.txt": "José"}
    (tmp_path / "class" / "paper-gpus.zip").write_bytes(zipped(work))
    shutil.copy(tab.path, tmp_path / "class" / "alone.ipynb")
    assert re.search(r"José .* 1/\d+ .* 04 Exercise", command(*PROGRESS))
    said = command(*GRADE)
    assert len(re.findall(r"(?m)^\[", said)) == 2 and "José, 04: 1 passed" in said
    rows = csv.DictReader((tmp_path / "marks.csv").read_text(encoding="utf-8-sig").splitlines())
    passed = [(row["learner"], row["exercise"]) for row in rows if row["status"] == "passed"]
    assert passed == [("José", "upload_ms"), ("alone", "upload_ms")]


def test_updates_follow_the_edition_and_a_changed_exercise_loses_its_pass(tab, edition):
    def passes():
        return sum(each.passed for each in overview(tab.path.parent).lessons)

    lesson = edition / KEPT[4]
    lesson.write_bytes(lesson.read_bytes().replace(b"How many milli", b"Predict the milli"))
    (edition / KEPT[3]).unlink()
    said = command("lab", "--update", "--copy-only")
    assert f"put away:\n  {KEPT[3]}" in said and "You changed" not in said
    assert b"Predict the milli" in tab.path.read_bytes() and passes() == 1

    (edition / "my_exercises.py").write_text(MODULE.replace("1000", "2000"), encoding="utf-8")
    lesson.write_bytes(lesson.read_bytes().replace(b"a GiB to", b"2 GiB to"))
    command("lab", "--update", "--copy-only")
    assert passes() == 0 and RIGHT in map(cells.code, cells.read(tab.path)["cells"])


def test_a_copy_still_opens_when_its_edition_has_gone(tab, edition):
    shutil.rmtree(edition)
    before = files_in(tab.path.parent)
    assert "not there now" in command("lab", "--copy-only") and "1 of" in command("progress")
    command("lab", "--copy-only", "--update", status=2)
    assert files_in(tab.path.parent) == before


def test_an_edition_needs_a_notebook_and_gets_a_start_page(tmp_path):
    command("lab", tmp_path / "mine", "--lessons", tmp_path, "--copy-only", status=2)
    shutil.copy(LESSONS[0], tmp_path)
    (tmp_path / "passes").mkdir()
    (tmp_path / "passes" / "the-trainers.json").touch()
    assert copies.as_handed_out(tmp_path).keys() == {"start-here.ipynb", LESSONS[0].name}


@pytest.mark.slow
def test_the_site_has_the_editions_lessons_and_its_exercise(edition, tmp_path):
    need(find_spec("jupyterlite_core") and find_spec("myst_nb"), "the extra `site` is missing")
    succeed(sys.executable, ROOT / "support" / "site" / "make_site.py", *SITE[2:], cwd=tmp_path)
    site = files_in(tmp_path / "my-site")
    assert {
        name.rpartition("/")[2] for name in site if re.search(r"/\d\d-.*\.ipynb$", name)
    } == set(KEPT)
    assert any(b"upload a GiB to our node" in site[name] for name in site if name.endswith(".html"))
    readme, guide = (site[n].decode() for n in ("README.html", "notebooks/instructor-guide.html"))
    for work in editions.lessons(ROOT / "notebooks")[: len(LESSONS)]:
        title = f"{editions.label(work.path)} {editions.title(work)}"
        assert (title in readme) == (title in guide) == (work.path.name in KEPT), title
    assert "Part two" in readme and "Part three" not in readme and "lesson 17" not in readme
    assert "Set-up 5" in guide and "Half day" not in guide and "suit self-study" not in guide


@pytest.mark.site
def test_the_site_drops_only_our_own_sentences_on_a_dropped_lesson(tmp_path):
    need(find_spec("myst_nb"), "the extra `site` is missing")
    theirs = "Seat them in rooms of 12.\n\nWe skip lesson 05 this year.\n\n| Pack of 16 | 1 |\n"
    guide = (ROOT / "notebooks" / "instructor-guide.md").read_text(encoding="utf-8")
    put(tmp_path / "ours", {"instructor-guide.md": f"{guide}\n{theirs}".encode()})
    shutil.copy(LESSONS[0], tmp_path / "ours")
    program = (
        "import sys, reading; folder = reading.Path(sys.argv[1]); "
        "reading.Sources(folder, folder / 'ours').add(reading.ROOT / 'README.md')"
    )
    succeed(sys.executable, "-c", program, tmp_path, cwd=ROOT / "support" / "site")
    readme = (tmp_path / "README.md").read_text(encoding="utf-8")
    guide = (tmp_path / "notebooks" / "instructor-guide.md").read_text(encoding="utf-8")
    assert theirs in guide and "suit self-study" not in guide and "### 05" not in guide
    assert "explained solution.\n\n| Part one" in readme and "lesson 17" not in readme


def test_each_route_on_the_start_page_has_the_lessons_that_it_needs_and_its_time():
    def text(path):
        return "\n".join(cell["source"] for cell in cells.read(path)["cells"])

    def lessons(words):
        return set(re.findall(r"\]\((\d\d-[\w-]+\.ipynb)", words))

    hours = {"two": 2, "three": 3, "four": 4, "four and a half": 4.5, "five": 5, "six": 6}
    start = ROOT / "notebooks" / editions.START_PAGE
    routes = re.findall(r"(?m)^- .* about (.+?) hours: (.*)", text(start))
    assert len(routes) == 4 and all(path.name in start.read_text("utf-8") for path in LESSONS)
    for stated, route in routes:
        minutes = 0
        for name in lessons(route):
            opening = re.search(
                r"\*\*About (\d+) minutes(.*?)By the end", text(start.parent / name)
            )
            minutes += int(opening[1])
            whole_lesson_needs = re.split(r"for exercise \d", opening[2])[0]
            assert lessons(whole_lesson_needs) <= lessons(route), name
        assert minutes / 60 == pytest.approx(hours[stated], abs=0.6), route
