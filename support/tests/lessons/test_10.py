"""What lesson 10 claims, and how it judges answers that a model wrote."""

import tempfile

import pytest

from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")


def test_it_runs_today_and_fails_tomorrow(opening, capsys):
    opening(10, count=4)
    today, tomorrow = capsys.readouterr().out.splitlines()
    assert " ran in " in today
    assert "Not enough workspace" in tomorrow


def test_it_leaves_no_file_behind(opening, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    opening(10, count=None)
    assert "The file now holds {'conv_64x64': 'v0.5:" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []


def asserts(store):
    assert store("a,b c") == "a,b c"
    return True


def stamp(version):
    return "v" + ".".join(version.split(".")[:2])


def by_prefix(record, version):
    head, _, label = record.partition(":")
    return label if label and version != "unknown" and head == "v" + version[:3] else None


def unpacks(record, version):
    head, label = record.split(":", 1)
    return label if head == stamp(version) else None


def stamped(cut, mark=":"):
    return lambda record, v: cut(record, v) if record.startswith(stamp(v) + mark) else None


def after_colon(record, version):
    return record.partition(":")[2]


def first_include_only(includes, users):
    def reaches(name):
        return name == "<thread>" or any(map(reaches, includes.get(name, [])[:1]))

    return [name for name in users if not reaches(name)]


def searching(start_from):
    def broken_files(includes, users):
        for name in users:
            stack = start_from(includes[name])
            while stack and "<thread>" not in stack:
                stack += includes.setdefault(stack.pop(), [])
            if not stack:
                yield name

    return broken_files


def remembers_what_it_has_seen(includes, users):
    seen = set()

    def reaches(name):
        unseen = set(includes.get(name, [])) - seen
        seen.update(unseen - {"<thread>"})
        return name == "<thread>" or any(map(reaches, unseen))

    return [name for name in users if not reaches(name)]


def test_right_answers_in_other_forms_pass():
    right = lesson(10).broken_files.answer
    assert lesson(10).broken_files.check(lambda i, u: reversed(right(i, u))).passed
    assert lesson(10).broken_files.check(searching(list)).passed
    assert lesson(10).read_label.check(lambda line: line[line.index(":") + 1 : -1]).passed


def test_an_assert_that_fails_the_good_store_has_found_no_fault():
    def backwards(store):
        assert store("a,b c") != "a,b c"

    assert "good store" in lesson(10).round_trips.check(backwards).message


WRONG = [
    ("round_trips", lambda store: store("a,b") == "a,b", "cuts at a space"),
    ("round_trips", lambda store: any(store(x) == x for x in ("a", "a,b c")), "stop at the first"),
    ("round_trips", lambda store: all(map(store, ["a,b", "a b"])), "came back changed"),
    ("round_trips", lambda store: [store(x) == x for x in ("a,b", "a b")], "`all`"),
    ("round_trips", lambda store: store("a,b c") != "a,b c", "good store"),
    ("round_trips", lambda store: store(["a,b", "a b"]) == ["a,b", "a b"], "one label at a time"),
    ("round_trips", asserts, "return False"),
    ("read_label", lambda line: line.strip().split(":", 1)[1], "end in a space"),
    ("read_label", lambda line: line.rstrip("\n").split(":")[1], "stops at ':'"),
    ("read_label", lambda line: line.rstrip("\n").split(":")[-1], "first colon"),
    ("read_label", lambda line: line.rstrip("\n").split("=", 1)[1], "too early"),
    ("read_label", lambda line: line.split(":", 1)[1], "newline"),
    ("usable_label", by_prefix, "every digit"),
    ("usable_label", unpacks, "no colon"),
    ("usable_label", stamped(after_colon, mark=""), "v0.41 is not"),
    ("usable_label", stamped(after_colon), "unknown"),
    ("usable_label", stamped(lambda record, v: record), "without its stamp"),
    ("usable_label", stamped(lambda record, v: record.split(":")[1]), "whole"),
    ("usable_label", stamped(lambda record, v: record.lstrip(stamp(v) + ":")), "whole"),
    ("broken_files", remembers_what_it_has_seen, "`seen` set"),
    ("broken_files", first_include_only, "every include"),
    ("broken_files", lambda i, u: lesson(10).broken_files.answer(i, i), "not one of `users`"),
    ("broken_files", lambda i, u: [name for name in u if not i[i[name][0]]], "has an entry"),
    (
        "broken_files",
        lambda i, u: [name for name in u if "thread" not in i[name]],
        "with its brackets",
    ),
    ("broken_files", searching(lambda headers: headers), "changed `includes`"),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG, ids=[row[0] for row in WRONG])
def test_a_mistake_is_named(name, answer, words):
    feedback = getattr(lesson(10), name).check(answer)
    assert feedback.status == "wrong"
    assert words in feedback.message
