"""Lesson 00: A GPU on paper."""

from itertools import product
from math import isclose
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, Wrong, require, require_type

MI300X = pg.load_profile("mi300x")
RATIO = round(MI300X["memory_bandwidth"] / MI300X["link_bandwidth"] / 2, 1)

# For each argument of copy_seconds: {a factor that it may be multiplied by: what is wrong with it}.
SIZE_FACTORS = {2**20: "", 1e6: "A MiB is 1,048,576 bytes, not a million."}
SIZE_FACTORS |= dict.fromkeys([1, 2**10, 2**30], "The size is in MiB, each 1024 × 1024 bytes.")
RATE_FACTORS = {
    1e9: "",
    2**30: "A GB is 10**9 bytes. 2**30 bytes is a GiB.",
    **dict.fromkeys([1, 1e3, 1e6], "The bandwidth is in GB/s, and each is 10**9 bytes a second."),
    10e9: "A GB is `1e9` bytes. `10e9` is ten times that.",
}
LATENCY_FACTORS = {
    1e-6: "",
    0: "The latency is missing from the total. Add it outside the division: every copy pays it.",
    1: "The latency is still in microseconds.",
    10e-6: "A microsecond is `1e-6` seconds. `10e-6` is ten times that.",
    **dict.fromkeys([1e-3, 1e-9, 1e6], "A microsecond is a millionth of a second: `1e-6`."),
}


def copy_seconds(size_mib: float, gb_per_second: float, latency_us: float) -> float:
    return latency_us * 1e-6 + size_mib * 2**20 / (gb_per_second * 1e9)


def _diagnose_units(got: float, wanted: float, size: float, rate: float, latency: float) -> str:
    """Name the fewest wrong units that would give this time."""
    explanations = [
        list(filter(None, (SIZE_FACTORS[s], RATE_FACTORS[r], LATENCY_FACTORS[t])))
        for s, r, t in product(SIZE_FACTORS, RATE_FACTORS, LATENCY_FACTORS)
        if isclose(got, latency * t + size * s / (rate * r), rel_tol=1e-6)
    ]
    explanations.sort(key=len)
    return " ".join(explanations[0]) if explanations else ""


def _draw_copy(answer: Any) -> str:
    sizes = [2.0**power for power in range(-8, 9, 2)]
    nbytes = [size * pg.MiB for size in sizes]
    simulated = [pg.copy_cost(pg.Machine("mi300x", 1), int(n), 1).seconds for n in nbytes]
    yours = {"your formula": (nbytes, [answer(size, 55, 10.9) for size in sizes])}
    title = "Uploads: latency sets the time of small ones, and bandwidth of large ones"
    draw.curves(
        {"simulated": (nbytes, simulated)}, yours, title=title, xlabel="size", xunit="bytes"
    )
    return "Your formula's times for nine sizes of upload, drawn over the simulator's curve."


def double_on_gpu_1(machine: Any, buffer: Any) -> Any:
    gpu = machine.devices[1]
    local = gpu.malloc(buffer.size)
    machine.memcpy(local, buffer, buffer.size)
    gpu.launch(lambda values: 2 * values, local)
    return local


def double(values: Any) -> Any:
    return 2 * values


def _given(machine: Any, buffer: Any) -> Any:
    machine.devices[1].launch(double, buffer)
    return buffer


def _uploaded(values: list[float]) -> tuple[pg.Machine, pg.Buffer]:
    machine = pg.Machine("mi300x", devices=2)
    buffer = machine.malloc(8 * len(values))
    machine.upload(buffer, values)
    return machine, buffer


def _check_doubling(answer: Any, values: list[float]) -> Any:
    machine, buffer = _uploaded(values)
    try:
        result = answer(machine, buffer)
    except pg.GpuError as error:
        if error.kind == "another GPU":  # where it allocated shows which step went wrong
            advice = (
                "The new buffer is on GPU 0 too. `machine.malloc` uses the current device; "
                "`machine.devices[1].malloc` uses GPU 1."
            )
            require(machine.devices[0].used_bytes <= buffer.size, advice, str(error))
            advice = "GPU 1 has a buffer now. Launch the kernel on that one, from GPU 1."
            require(not machine.devices[1].used_bytes, advice, str(error))
        raise
    require(not isinstance(result, np.ndarray), "Return the buffer itself. The check downloads it.")
    advice = "Return the buffer that holds the result. `launch` and `memcpy` do not return it."
    require_type(result, pg.Buffer, "a device buffer", advice)
    kernels_on = {event.device for event in machine.timeline.events if event.kind == "kernel"}
    require(kernels_on, "No kernel ran. Double the values with a launch on GPU 1.")
    require(kernels_on == {1}, "That runs on GPU 0. Bring the data to GPU 1 instead.")

    got = machine.download(result)
    require(got.any(), "The new buffer is empty. Copy into it: the destination comes first.")
    advice = "Only an eighth arrived. `memcpy` counts bytes, and each value has 8."
    require(got[len(values) // 8 :].any(), advice)
    require(not np.array_equal(got, np.square(values)), "That squares the values. Multiply by 2.")
    if np.array_equal(got, values):
        require(result != buffer, "Your kernel ran on GPU 1, but you returned the old buffer.")
        advice = (
            "The values are not doubled. Copy first, then launch a doubling kernel on the copy."
        )
        raise Wrong(advice)
    if np.array_equal(got, np.multiply(2, values)):
        advice = "The values were doubled on the host. Let the kernel double what it is given."
        require(np.all(_with_inputs_raised(answer, values) - got > 1), advice)
    return got


def _with_inputs_raised(answer: Any, values: list[float]) -> Any:
    """The result when 1 is added to all that a kernel reads. A kernel that doubles makes that 2."""
    machine, buffer = _uploaded(values)
    gpu: Any = machine.devices[1]
    launch = gpu.launch

    def launch_raised(kernel: Any, *args: Any, **options: Any) -> Any:
        return launch(lambda *inputs: kernel(*(x + 1 for x in inputs)), *args, **options)

    gpu.launch = launch_raised
    return machine.download(answer(machine, buffer))


EXERCISES = [
    Exercise(
        answer=copy_seconds,
        cases=[(1, 5, 100), (64, 46.5, 30), (0.5, 2, 400)],
        tolerance=2e-3,  # an answer may be rounded to microseconds, as the lesson's example is
        diagnose=_diagnose_units,
        picture=_draw_copy,
        hints=(
            "Turn all three arguments into bytes and seconds first.",
            "A MiB is `2**20` bytes, a GB is `1e9` bytes, and a microsecond is `1e-6` seconds.",
        ),
        why="Every copy pays the latency once, then its bytes at the link's rate. Sizes come in "
        "powers of two and rates in powers of ten, so convert both to bytes.",
        mistakes={
            "Put brackets round the bandwidth: `/ a * b` multiplies by b.": (
                lambda s, r, t: t / 1e6 + s * 2**20 / r * 1e9
            ),
            "Convert all three arguments to bytes and seconds first.": lambda s, r, t: t + s / r,
            "That is in microseconds. Give seconds.": lambda *case: copy_seconds(*case) * 1e6,
            "That is in milliseconds. Give seconds.": lambda *case: copy_seconds(*case) * 1e3,
        },
    ),
    Exercise(
        name="passes_per_send",
        answer=RATIO,
        tolerance=0.06,
        hints=(
            "Work out two times for the same bytes: one over the link, and one for a pass.",
            "The send is `bytes / 46.5e9`. The pass is `2 * bytes / 3870e9`. The bytes cancel.",
        ),
        why=f"3870 / 46.5 / 2 is about {RATIO:.0f}, whatever the size. The opening's FFT is only "
        "three passes, so a little sending can undo the gain from sharing it.",
        mistakes={
            "A pass reads every byte and also writes it, so it moves twice the size.": 2 * RATIO,
            "That is upside down: the send is the slow one.": 1 / RATIO,
            "The send moves the bytes once. It is the pass that moves them twice.": 4 * RATIO,
            "That is upside down, and a pass moves the bytes twice.": 1 / RATIO / 2,
            "A pass moves the bytes twice and a send once, so divide by 2 only once.": RATIO / 2,
            "That is the link from the host. Between GPUs it is `link_bandwidth`.": (
                MI300X["memory_bandwidth"] / MI300X["h2d_bandwidth"] / 2
            ),
            "That is the small upload against its kernel, latency and launch included. Use the "
            "two bandwidths just above.": 158 / 5.84,
        },
    ),
    Exercise(
        answer=double_on_gpu_1,
        given=_given,
        observe=_check_doubling,
        cases=[([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],), (list(np.arange(40.0) - 7),)],
        hints=(
            "GPU 1 needs its own buffer, and that buffer needs the values.",
            "Three steps: `machine.devices[1].malloc(buffer.size)`, then "
            "`machine.memcpy(dst, src, nbytes)`, then the launch on the new buffer.",
        ),
        why="A kernel works in its own GPU's memory, so the data must cross the link first. "
        "That copy is the price of using a second GPU.",
    ),
]
