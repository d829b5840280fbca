"""Time the calls, copies, FFTs and allocations of a real GPU, through CuPy."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from itertools import product
from statistics import mean, median
from time import perf_counter
from typing import Any

import cupy
import numpy as np
from cupy.cuda import cufft, runtime
from cupyx import empty_pinned
from cupyx.scipy.fftpack import get_fft_plan

import papergpu as pg

from .measurements import Timing
from .real_machine import RealMachine

ROUNDS = 1000  # of calls. That takes seconds, so a busy moment does not decide the median
THREADS = 256
KINDS = {
    "h2d": runtime.memcpyHostToDevice,
    "d2h": runtime.memcpyDeviceToHost,
    "d2d": runtime.memcpyDeviceToDevice,
}
UNITS = {16: "uint4", 4: "unsigned", 1: "char"}
KERNELS = """
extern "C" __global__ void empty() {}

// Each thread moves one UNIT. The width, the pitches and the count are in units too.
extern "C" __global__ void rect(UNIT* dst, const UNIT* src, unsigned width,
                                unsigned dst_pitch, unsigned src_pitch, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned row = i / width, column = i % width;
    if (i < count) dst[row * dst_pitch + column] = src[row * src_pitch + column];
}
"""


class Gpu:
    """The first GPU that CuPy can see. CUDA_VISIBLE_DEVICES chooses another."""

    def __init__(self) -> None:
        self.free_bytes, total = runtime.memGetInfo()
        self.card: dict[str, Any] = {
            "name": runtime.getDeviceProperties(runtime.getDevice())["name"].decode(),
            "vendor": "amd" if runtime.is_hip else "nvidia",
            "memory_bytes": total,
            "driver_api": runtime.driverGetVersion(),
            "runtime": runtime.runtimeGetVersion(),
            "fft_library": cufft.getVersion(),
            "cupy": cupy.__version__,
        }
        self.has_pool = bool(cupy.cuda.Device().attributes.get("MemoryPoolsSupported"))
        self._modules = {
            unit: cupy.RawModule(code=KERNELS.replace("UNIT", name)) for unit, name in UNITS.items()
        }

    def allocation(self, allocator: str, size: int) -> float:
        """The seconds for one allocation and its free."""
        if allocator == "driver":
            return _wall_clock(lambda: runtime.free(runtime.malloc(size)))
        pool = runtime.deviceGetDefaultMemPool(runtime.getDevice())
        keep = runtime.cudaMemPoolAttrReleaseThreshold
        before = runtime.memPoolGetAttribute(pool, keep)
        runtime.memPoolSetAttribute(pool, keep, 2**63)  # keep everything that is freed
        try:
            return _wall_clock(lambda: runtime.freeAsync(runtime.mallocAsync(size, 0), 0), 100)
        finally:
            runtime.memPoolSetAttribute(pool, keep, before)
            runtime.memPoolTrimTo(pool, 0)

    def launch(self) -> float:
        """The seconds for each of 1000 empty kernels, queued."""
        return _wall_clock(partial(self._modules[1].get_function("empty"), (1,), (1,), ()), 1000)

    @staticmethod
    def calls() -> dict[str, float]:
        """The host's seconds for each kind of call through RealMachine, by its name in calls.csv.

        The calls are mixed as in a real loop, and each finds its own row of the data. One call
        repeated alone would stay in the CPU's caches, and seem faster than it is in a program.
        """
        machine: Any = RealMachine()
        gpu, array, row = machine.devices[0], np.ones((16, 128)), pg.split((64,), (1,))
        a, b, size = machine.malloc(array.nbytes), machine.malloc(array.nbytes), array[0].nbytes
        stream, other = gpu.stream(), gpu.stream()
        plan = pg.plan_fft(machine, row, row, in_place=True)

        def launch(kernel: Any, *buffers: pg.Buffer) -> None:
            gpu.launch(kernel, buffers, count=128, stream=stream)

        loop: list[tuple[str, Callable[[int], object]]] = [
            ("copy", lambda i: machine.upload(a.at(i * size), array[i], stream=stream)),
            ("launch", lambda i: launch(np.negative, a.at(i * size))),
            ("execute", lambda i: plan.execute([a.at(i * size)], stream=stream)),
            ("launch", lambda i: launch(lambda x, y: 0.5 * x + y, b, a.at(i * size))),
            ("copy", lambda i: machine.memcpy(array[i], a.at(i * size), size, stream=stream)),
            ("record and wait_event", lambda i: other.wait_event(stream.record())),
        ]
        rounds = defaultdict(list)
        with machine:
            for _ in range(ROUNDS):
                times = defaultdict(list)
                for i, (kind, call) in product(range(len(array)), loop):
                    start = machine.now
                    call(i)
                    times[kind].append(machine.now - start)
                idle = machine.synchronize()
                times["wait"].append(stream.synchronize() - idle)
                for kind, seconds in times.items():
                    rounds[kind].append(mean(seconds))
        return {kind: median(seconds) for kind, seconds in rounds.items()}

    def memory_pass(self, size: int) -> float:
        """The seconds for a kernel that reads `size` bytes and writes as many."""
        _release_cached_memory()
        src, dst = cupy.random.random(size // 8), cupy.empty(size // 8)
        case = Timing("kernel", "d2d", "none", size, 1, size, size, np.nan)
        return _gpu_clock(self._copier(case, dst.data.ptr, src.data.ptr))

    def fft(self, shape: tuple[int, ...], batch: int, dtype: str) -> tuple[int, float]:
        """The bytes of the plan's work area, and the seconds for one out-of-place transform."""
        _release_cached_memory()
        x = cupy.random.random((batch, *shape[:-1], 2 * shape[-1]), np.finfo(dtype).dtype)
        x = x.view(dtype)
        y = cupy.zeros_like(x)
        plan = get_fft_plan(x, axes=tuple(range(1, x.ndim)))
        seconds = _gpu_clock(partial(plan.fft, x, y, cufft.CUFFT_FORWARD))
        # An FFT's first output is the sum of its inputs.
        first, total = complex(y[-1].ravel()[0]), complex(x[-1].sum(dtype="complex128"))
        if not abs(first - total) <= 1e-3 * abs(total):
            raise RuntimeError(f"The {dtype} FFT of shape {shape} gave a wrong answer.")
        return (plan.work_area.mem.size if plan.work_area else 0), seconds

    def copy_timer(self, size: int) -> Callable[[Timing], float]:
        """A function that times a copy, between buffers of `size` bytes that it holds."""
        _release_cached_memory()
        pageable = np.random.default_rng(0).integers(1, 256, size, dtype=np.uint8)
        pinned = empty_pinned(size, np.uint8)
        pinned[:] = pageable
        arrays = {"pinned": pinned, "pageable": pageable, "none": cupy.asarray(pageable)}
        device = arrays["none"].copy()

        def time_copy(case: Timing) -> float:
            dst, src = device, arrays[case.host_memory]
            if case.direction == "d2h":
                dst, src = src, dst
            dst_row, src_row = (
                array[(case.height_rows - 1) * pitch :][: case.width_bytes]
                for array, pitch in ((dst, case.dst_pitch_bytes), (src, case.src_pitch_bytes))
            )
            dst_row.fill(0)  # no byte of the data is 0, so a copy that stops short shows
            seconds = _wall_clock(self._copier(case, _address(dst), _address(src)))
            arrived = cupy.asnumpy(dst_row)
            if not (arrived.all() and np.array_equal(arrived, cupy.asnumpy(src_row))):
                raise RuntimeError(f"This copy did not deliver its last row: {astuple(case)[:-1]}.")
            return seconds

        return time_copy

    def _copier(self, case: Timing, dst: int, src: int) -> Callable[[], object]:
        """A function that submits the copy, with everything else worked out beforehand."""
        method, direction, _, width, rows, src_pitch, dst_pitch, _ = astuple(case)
        kind, flat = KINDS[direction], runtime.memcpyAsync
        if method == "flat":
            return partial(flat, dst, src, width, kind, 0)
        if method == "memcpy2d":
            rectangle = (dst, dst_pitch, src, src_pitch, width, rows)
            return partial(runtime.memcpy2DAsync, *rectangle, kind, 0)
        if method == "kernel":
            unit = next(u for u in UNITS if not (width % u or src_pitch % u or dst_pitch % u))
            count = width // unit * rows
            sizes = map(np.uint32, (width // unit, dst_pitch // unit, src_pitch // unit, count))
            arguments = (np.uint64(dst), np.uint64(src), *sizes)
            kernel = self._modules[unit].get_function("rect")
            return partial(kernel, (-(-count // THREADS),), (THREADS,), arguments)
        starts = [(dst + row * dst_pitch, src + row * src_pitch) for row in range(rows)]

        def row_loop() -> None:
            for to, start in starts:
                flat(to, start, width, kind, 0)

        return row_loop


def _address(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _release_cached_memory() -> None:
    cupy.get_default_memory_pool().free_all_blocks()


def _wall_clock(submit: Callable[[], object], count: int = 1) -> float:
    """The median time to submit `count` times and then wait, divided by `count`."""

    def once() -> float:
        start = perf_counter()
        for _ in range(count):
            submit()
        runtime.deviceSynchronize()
        return perf_counter() - start

    runtime.deviceSynchronize()
    first = once()  # it warms up, and says how many runs there is time for
    return median(once() for _ in range(1 if first > 0.5 else 3 if first > 0.02 else 11)) / count


def _gpu_clock(submit: Callable[[], object]) -> float:
    """The median of 9 runs after a warm-up, between two events that the GPU stamps."""
    start, end, times = cupy.cuda.Event(), cupy.cuda.Event(), []
    for _ in range(10):
        start.record()
        submit()
        end.record()
        end.synchronize()
        times.append(float(cupy.cuda.get_elapsed_time(start, end)) / 1000)
    return median(times[1:])
