"""RealMachine: pg.Machine's calls and checks, with the work done by a real GPU through CuPy."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

import papergpu as pg
from papergpu.extras.needs import require
from papergpu.simulator.arguments import true_or_false, whole_number
from papergpu.simulator.gpu import copies
from papergpu.simulator.gpu.copies import Side
from papergpu.simulator.gpu.device import check_index
from papergpu.simulator.gpu.launches import Array, checked_launch, checked_result
from papergpu.simulator.gpu.memory import Allocation, Buffer, as_buffer, check_free
from papergpu.simulator.hardware.routes import checked_copy

from . import formulas
from .cuda import Cuda, RealEvent, RealStream, Subset, check_aligned, check_stream
from .real_plans import RealPlan

_checked_copy = lru_cache(typed=True)(checked_copy)  # most programs repeat a few sizes


class RealDevice(Subset):
    """One of a RealMachine's `devices`. The simulator's help() describes each call."""

    def __init__(self, cuda: Cuda, index: int) -> None:
        self._cuda, self.index, self.null_stream = cuda, index, cuda.null_streams[index]
        self._compile = cache(cuda.cupy.RawKernel)
        self._tried: set[tuple[Any, ...]] = set()
        self.allocations: list[Allocation] = []

    def malloc(self, size: int, name: str = "buffer") -> Buffer:
        cuda, size = self._cuda, whole_number("size", size)
        cuda.use(self.index)
        address = int(cuda.runtime.malloc(size))
        self.allocations.append(Allocation(name, cuda, self.index, address, size, cuda.now()))
        return Buffer(self.allocations[-1])

    def free(self, buffer: Buffer | None) -> None:
        if buffer is not None:
            block = check_free(self._cuda, buffer, self.index)
            block.freed_at = self._cuda.synchronize()  # another GPU may be reading it
            self.allocations.remove(block)
            self._cuda.runtime.free(block.address)

    def launch(
        self,
        kernel: Callable[..., Any],
        src: Buffer | Sequence[Buffer],
        dst: Buffer | None = None,
        *,
        dtype: DTypeLike | Sequence[DTypeLike] = np.float64,
        out_dtype: DTypeLike | None = None,
        count: int | None = None,
        out_count: int | None = None,
        stream: RealStream | None = None,
        seconds: float | None = None,  # only checked: a real kernel takes its own time
    ) -> None:
        cuda, name = self._cuda, getattr(kernel, "__name__", "kernel")
        options = dtype, out_dtype, count, out_count, seconds
        inputs, output = checked_launch(cuda, self.index, kernel, src, dst, *options)
        check_stream(stream, cuda, [self.index], "The kernel")
        for array in (*inputs, output):
            check_aligned(array.buffer, array.dtype)
        formula = formulas.translate(kernel, tuple([array.dtype for array in inputs]), output.dtype)
        if formula and inputs[0].length == output.length:
            work = partial(self._run_formula, *formula, inputs, output)
        else:
            self._try_on_host(name, kernel, inputs, output)
            work = partial(self._run_function, kernel, inputs, output)
        nbytes = sum([array.nbytes for array in inputs]) + output.nbytes
        try:
            cuda.submit(pg.Event(name, "kernel", self.index, nbytes=nbytes), stream, work)
        except (AttributeError, TypeError) as error:
            raise TypeError(
                f"The kernel {name!r} cannot run on a real GPU ({error}). Keep it to NumPy's "
                "arithmetic on its own arguments."
            ) from error

    def _run_formula(
        self, source: str, numbers: list[Any], inputs: list[Array], output: Array, stream: Any
    ) -> None:
        """Run the CUDA C++ that formulas.translate made of a kernel."""
        kernel = self._compile(source, "formula", ("--std=c++17",))
        blocks = output.length // (formulas.THREADS * formulas.VALUES_A_THREAD) + 1
        addresses = [array.buffer.address for array in (output, *inputs)]
        with stream:  # CuPy passes a Python int as 64 bits, so it serves as a pointer too
            kernel((blocks,), (formulas.THREADS,), (output.length, *addresses, *numbers))

    def _run_function(self, kernel: Any, inputs: list[Array], output: Array, stream: Any) -> None:
        """Run any other kernel. NumPy's functions hand CuPy's arrays on to CuPy."""
        cupy, written = self._cuda.cupy, self._cuda.view(*output)
        # In place, the input must be the very same array as the output, or CuPy would copy it.
        read = [written if array == output else self._cuda.view(*array) for array in inputs]
        with stream:
            if isinstance(kernel, np.ufunc) and kernel.signature is None:
                kernel(*read, out=written)
                return
            result = kernel(*read)
            if not isinstance(result, cupy.ndarray) or result.size != written.size:
                raise TypeError(f"it must return {written.size} values, in an array on the GPU")
            cupy.copyto(written, result, "same_kind")

    def _try_on_host(self, name: str, kernel: Any, inputs: list[Array], output: Array) -> None:
        """Try a kernel on arrays of ones, to catch a write to its input, which CuPy would allow."""
        function = kernel.func if isinstance(kernel, partial) else kernel
        sizes = tuple((array.dtype, array.length) for array in (*inputs, output))
        key = name, getattr(function, "__code__", type(function)), sizes  # each is tried only once
        if key not in self._tried:
            ones = [np.broadcast_to(np.ones(1, dtype), count) for _, dtype, count in inputs]
            with np.errstate(all="ignore"):
                checked_result(name, kernel, ones, output.dtype, output.length)
            self._tried.add(key)

    def stream(self, blocking: bool = True) -> RealStream:
        blocking = true_or_false("blocking", blocking)
        self._cuda.streams_made += 1
        return RealStream(self._cuda, self.index, self._cuda.streams_made, blocking)

    def event(self) -> RealEvent:
        return RealEvent(self._cuda, self.index)

    def synchronize(self) -> float:
        self._cuda.use(self.index)
        self._cuda.runtime.deviceSynchronize()
        return self._cuda.now()


class RealMachine(Subset):
    """Give this to a function that was written for pg.Machine, and it runs on a real GPU.

    If the computer has fewer GPUs than `devices`, they are shared, `shared` is True, and it warns.
    With `timed=True` it keeps a `timeline`, which slows each call. Use it in a `with`, which frees
    its memory. docs/profiles.md lists how it differs from the simulator.

    >>> with RealMachine(devices=1) as machine:  # doctest: +SKIP
    ...     buffer = machine.malloc(24)
    ...     machine.upload(buffer, [1.0, 2.0, 3.0])
    ...     machine.devices[0].launch(np.square, buffer)
    ...     machine.download(buffer)
    array([1., 4., 9.])
    """

    __slots__ = ("_arrays", "_to_unpin", "cuda", "current_device", "devices", "shared", "timed")
    data = True
    plan_fft = RealPlan  # pg.plan_fft hands its arguments on to this

    def __init__(self, devices: int = 1, *, timed: bool = False) -> None:
        devices, self.timed = whole_number("devices", devices, 1), true_or_false("timed", timed)
        require("gpu")
        self.cuda = Cuda(devices, self.timed)
        self.current_device: int | RealDevice = 0
        self.devices = tuple(RealDevice(self.cuda, index) for index in range(devices))
        self._arrays: dict[int, NDArray[Any]] = {}  # the pinned arrays by id, to keep them alive
        self._to_unpin: list[int] = []  # the addresses of those that were pageable before
        self.shared = self.cuda.cards < devices
        if self.shared:
            warnings.warn(sharing(devices, self.cuda.cards), stacklevel=2)

    @property
    def now(self) -> float:
        """The seconds since this machine was made, by the wall clock."""
        return self.cuda.now()

    @property
    def timeline(self) -> pg.Timeline:
        """Wait for the work so far, and give its measured times. No races are listed.

        An event starts when its stream comes to it, so it includes any wait for an engine.
        """
        if not self.timed:
            raise ValueError("Only RealMachine(timed=True) keeps a timeline.")
        return pg.Timeline(events=self.cuda.events(), measured=self.cuda.name)

    def malloc(self, size: int, name: str = "buffer") -> Buffer:
        gpu = self.current_device
        index = gpu.index if isinstance(gpu, RealDevice) else gpu
        check_index(index, len(self.devices), "current_device")
        return self.devices[index].malloc(size, name)

    def free(self, buffer: Buffer | None) -> None:
        if buffer is not None:
            self.devices[as_buffer("What you free", buffer).device].free(buffer)

    def synchronize(self) -> float:
        return self.cuda.synchronize()

    def pin(self, array: NDArray[Any]) -> None:
        """Pin the whole of the array that this one is a part of, until `reset`."""
        whole = array
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        if id(whole) not in self._arrays:
            if whole.size and not self._is_pinned(whole):
                self.cuda.runtime.hostRegister(whole.ctypes.data, whole.nbytes, 1)  # 1: every GPU
                self._to_unpin.append(whole.ctypes.data)
            self._arrays[id(whole)] = whole

    def _is_pinned(self, array: NDArray[Any]) -> bool:
        return bool(self.cuda.runtime.pointerGetAttributes(array.ctypes.data).type)

    def memcpy(
        self, dst: Side, src: Side, nbytes: int, pinned: bool = True, *, stream: Any = None
    ) -> None:
        nbytes = whole_number("nbytes", nbytes)
        self.memcpy2d(dst, nbytes, src, nbytes, nbytes, 1, pinned, stream=stream)

    def memcpy2d(
        self,
        dst: Side,
        dst_pitch: int,
        src: Side,
        src_pitch: int,
        width: int,
        height: int,
        pinned: bool = True,
        *,
        stream: Any = None,
    ) -> None:
        sizes = dict(width=width, height=height, src_pitch=src_pitch, dst_pitch=dst_pitch)
        cuda, copy = self.cuda, _checked_copy(pinned, copies.direction_of(dst, src), **sizes)
        if not width or not height:
            return
        copies.check_sides(cuda, dst, src, copy)
        devices = [side.device for side in (src, dst) if isinstance(side, Buffer)]
        check_stream(stream, cuda, devices, "The copy")
        array = dst if isinstance(src, Buffer) else src  # the side on the host, if there is one
        in_background = stream is not None and pinned
        if isinstance(array, np.ndarray) and in_background:
            self.pin(array)
        cuda.submit(_copy_event(copy, devices), stream, partial(self._run_copy, dst, src, copy))
        if isinstance(array, np.ndarray) and not in_background and self._is_pinned(array):
            # The caller may use the array at once, and CUDA waits by itself only if it is pageable.
            (stream or self).synchronize()

    def _run_copy(self, dst: Side, src: Side, copy: pg.Copy, stream: Any) -> None:
        runtime = self.cuda.runtime
        target, source = (s.address if isinstance(s, Buffer) else s.ctypes.data for s in (dst, src))
        how = runtime.memcpyDefault, stream.ptr  # the runtime can tell where an address is
        if copy.height == 1:
            runtime.memcpyAsync(target, source, copy.width, *how)
        else:
            sides = target, copy.dst_pitch, source, copy.src_pitch
            runtime.memcpy2DAsync(*sides, copy.width, copy.height, *how)

    def upload(
        self, buffer: Buffer, array: Any, *, pinned: bool = True, stream: Any = None
    ) -> None:
        array = np.ascontiguousarray(copies.checked_upload(self.cuda, buffer, array))
        self.memcpy(buffer, array, array.nbytes, pinned, stream=stream)

    def download(
        self, buffer: Buffer, dtype: DTypeLike = float, shape: Any = None, *, stream: Any = None
    ) -> NDArray[Any]:
        like = copies.checked_download(self.cuda, buffer, dtype, shape)
        # A new NumPy array would be pageable and never touched, which is 30 times slower.
        array: NDArray[Any] = self.cuda.empty_pinned(like.shape, like.dtype)
        self.memcpy(array, buffer, array.nbytes, pinned=False, stream=stream)
        return array

    def reset(self) -> None:
        """Wait, free every buffer, unpin every array and clear the timeline. Plans are kept."""
        self.cuda.restart(self.timed)
        for gpu in self.devices:
            for block in list(gpu.allocations):
                gpu.free(Buffer(block))
        while self._to_unpin:
            self.cuda.runtime.hostUnregister(self._to_unpin.pop())
        self._arrays.clear()
        self.cuda.streams_made = self.current_device = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.reset()

    def __del__(self) -> None:
        if getattr(self, "_arrays", None):  # NumPy must not reuse memory that is still pinned
            self.reset()

    def __repr__(self) -> str:
        return f"RealMachine({len(self.devices)} on {self.cuda.cards} × {self.cuda.name})"


def sharing(devices: int, cards: int) -> str:
    """What to tell someone whose `devices` GPUs share only `cards` real ones."""
    return (
        f"{devices} GPUs were played by {cards}. The values count, but the times between devices "
        "mean nothing, and a race between them may be hidden."
    )


def _copy_event(copy: pg.Copy, devices: list[int]) -> pg.Event:
    way, nbytes = copy.direction, copy.width * copy.height
    peer = devices[1] if way == "peer" else None
    name = {"h2d": "upload", "d2h": "download", "d2d": "copy"}.get(way, f"copy to GPU {peer}")
    return pg.Event(name, "copy", devices[0], nbytes=nbytes, peer=peer, direction=way)
