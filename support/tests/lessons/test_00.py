"""What lesson 00 claims, and how it judges answers. A model wrote and labelled the answers."""

import numpy as np
import pytest

from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")


def test_four_gpus_lose_to_one_on_the_mesh_at_any_size(opening):
    timeline = opening(0)["fft_timeline"]

    def ratio(name, n):
        return timeline(name, 4, n).seconds / timeline(name, 1, n).seconds

    assert round(ratio("h100", 256), 1) == 0.7
    assert round(ratio("mi300x", 256), 2) == 1.31
    assert round(ratio("mi300x", 2048), 1) == 1.3


@pytest.mark.parametrize(
    ("name", "by_hand", "loses"),
    [("mi300x", 16 * 2**20 / 46.5e9, True), ("h100", 3 * 16 * 2**20 / 378e9, False)],
)
def test_one_division_says_whether_four_gpus_lose(opening, name, by_hand, loses):
    timeline = opening(0)["fft_timeline"]
    sends = [event for event in timeline(name, 4).events if event.kind == "send"]
    assert [event.nbytes for event in sends] == [16 * 2**20] * 12
    sending = max(event.end for event in sends) - min(event.start for event in sends)
    assert sending == pytest.approx(by_hand, rel=0.03)
    assert (sending > 3 / 4 * timeline(name, 1).seconds) == loses


def on_gpu_1(*steps):
    """An answer to exercise 3 that allocates on GPU 1, then takes these steps."""

    def answer(machine, buffer):
        gpu = machine.devices[1]
        new = gpu.malloc(buffer.size)
        actions = {
            "copy": lambda: machine.memcpy(new, buffer, buffer.size),
            "copy back": lambda: machine.memcpy(buffer, new, buffer.size),
            "launch": lambda: gpu.launch(lambda x: x + x, new),
            "launch old": lambda: gpu.launch(lambda x: x + x, buffer),
            "copy an eighth": lambda: machine.memcpy(new, buffer, buffer.size // 8),
            "upload doubled": lambda: machine.upload(new, 2 * machine.download(buffer)),
            "launch square": lambda: gpu.launch(np.square, new),
            "launch idle": lambda: gpu.launch(lambda x: x, new),
            "launch add": lambda: gpu.launch(kernel=np.add, src=[new, new]),
            "download": lambda: machine.download(new),
            "new": lambda: new,
            "old": lambda: buffer,
        }
        return [actions[step]() for step in steps][-1]

    return answer


def allocates_on_gpu_0(machine, buffer):
    machine.devices[1].launch(lambda x: 2 * x, machine.malloc(buffer.size))


def kernel_returns_the_hosts_result(machine, buffer):
    new, doubled = machine.devices[1].malloc(buffer.size), 2 * machine.download(buffer)
    machine.devices[1].launch(lambda x: doubled, new)
    return new


WRONG = [
    ("copy_seconds", lambda s, r, t: t * 10e-6 + s * 2**20 / (r * 10e9), "`10e9` is ten times"),
    ("copy_seconds", lambda s, r, t: t * 10e-6 + s * 2**20 / (r * 1e9), "`10e-6` is ten times"),
    ("copy_seconds", lambda s, r, t: t / 1e6 + s / r / 1e3, "not a million"),
    ("copy_seconds", lambda s, r, t: t / 1e6 + s / r / 1024, "is a GiB"),
    ("copy_seconds", lambda s, r, t: s * 2**20 / r / 1e9, "latency is missing"),
    ("copy_seconds", lambda s, r, t: t + s * 2**20 / r / 1e9, "still in microseconds"),
    ("copy_seconds", lambda s, r, t: t / 1e3 + s * 2**20 / r / 1e9, "a millionth"),
    ("copy_seconds", lambda s, r, t: t / 1e6 + s * 1024 / r / 1e9, "1024 × 1024"),
    ("copy_seconds", lambda s, r, t: t + s * 2**20 / r / 1e3, "Give seconds"),
    ("copy_seconds", lambda s, r, t: t + s / r, "Convert all three"),
    ("passes_per_send", 35.2, "link from the host"),
    ("double_on_gpu_1", on_gpu_1("copy", "launch", "download"), "buffer itself"),
    ("double_on_gpu_1", on_gpu_1("copy", "launch"), "do not return it"),
    ("double_on_gpu_1", on_gpu_1("copy", "launch", "old"), "the old buffer"),
    ("double_on_gpu_1", on_gpu_1("launch", "copy", "new"), "Copy first"),
    ("double_on_gpu_1", on_gpu_1("copy", "launch old", "new"), "on that one"),
    ("double_on_gpu_1", on_gpu_1("copy", "new"), "with a launch"),
    ("double_on_gpu_1", lambda m, b: m.devices[0].launch(lambda x: 2 * x, b) and b, "on GPU 0"),
    ("copy_seconds", lambda s, r, t: (t * 1e-6 + s * 2**20) / (r * 1e9), "outside the division"),
    ("passes_per_send", 26, "upload against its kernel"),
    ("double_on_gpu_1", on_gpu_1("copy", "launch square", "new"), "squares"),
    ("double_on_gpu_1", allocates_on_gpu_0, "on GPU 0 too"),
    ("double_on_gpu_1", on_gpu_1("launch", "new"), "is empty"),
    ("double_on_gpu_1", on_gpu_1("copy an eighth", "launch", "new"), "counts bytes"),
    ("double_on_gpu_1", on_gpu_1("upload doubled", "launch idle", "new"), "on the host"),
    ("double_on_gpu_1", kernel_returns_the_hosts_result, "on the host"),
]
RIGHT = [
    ("copy_seconds", lambda s, r, t: round(t / 1e6 + s * 2**20 / r / 1e9, 6)),
    ("passes_per_send", 41),
    ("double_on_gpu_1", on_gpu_1("copy", "launch", "copy back", "old")),
    ("double_on_gpu_1", on_gpu_1("copy", "launch add", "new")),
    ("double_on_gpu_1", on_gpu_1("copy", "launch idle", "launch", "new")),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(0), name).check(answer)
    assert feedback.status == "wrong" and words in feedback.message, feedback


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(lesson(0), name).check(answer)
    assert feedback.passed, feedback
