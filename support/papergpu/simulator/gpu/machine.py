"""A host and its GPUs, on one simulated clock."""

from __future__ import annotations  # so that help() shows types as they are written

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..arguments import instance_of, true_or_false, whole_number
from ..files import AnyPath
from ..hardware.costs import CopyCost, price
from ..hardware.links import Path
from ..hardware.profile import Profile, load_profile
from ..hardware.routes import ROUTERS, Router, as_router, check_pitches, checked_copy, choose_route
from ..hardware.wiring import MAX_DEVICES, Wiring
from ..units import plural
from .copies import Side, checked_download, checked_upload, submit_copy, wait_to_read
from .device import Device, check_index
from .events import Event
from .memory import Buffer, as_buffer, check_host_can_hold
from .scheduler import Scheduler
from .streams import Stream


class Machine:
    """A host (the CPU) and simulated GPUs of one kind.

    profile: "mi300x", "mi250x", "h100", "a100", a file's path or a loaded profile.
    devices: how many GPUs. By default as many as `wiring` has, or else 4.
    memory_bytes: each GPU's memory in bytes, if not the profile's.
    router: the function that chooses how a 2-D or 3-D copy is made, such as pg.before_fix.
    data: if False, work is checked, timed and searched for races, but no byte moves.
    wiring: what `nvidia-smi topo -m`, `rocm-smi` or `amd-smi topology` printed on a node, as text
        or a file's path.

    Most calls only queue a copy or a kernel, and the host goes on. Work in one stream waits for
    another stream only if you tell it to. Work with no stream waits for earlier work on its bytes.

    >>> pg.Machine("mi300x", devices=16)
    Machine('mi300x', 16 GPUs in 2 nodes, mesh)
    """

    def __init__(
        self,
        profile: AnyPath | Profile = "mi300x",
        devices: int | None = None,
        memory_bytes: int | None = None,
        router: Router | None = None,
        *,
        data: bool = True,
        wiring: AnyPath | None = None,
    ) -> None:
        self.profile = load_profile(profile)
        if wiring is not None:
            self.profile = self.profile.with_wiring(wiring)
        node = self.wiring.gpus  # this builds the graph, so that a bad one is refused here
        if devices is None:
            devices = node if self.profile.table else 4
        devices = whole_number("devices", devices, least=1)
        if devices > MAX_DEVICES:
            raise ValueError(f"{devices:,} devices are over the limit of {MAX_DEVICES:,}.")
        if memory_bytes is None:
            memory_bytes = int(self.profile["memory_bytes"])
        memory_bytes = whole_number("memory_bytes", memory_bytes, least=1)
        self.router, self.data = router, true_or_false("data", data)
        self.scheduler = Scheduler(self.profile, [memory_bytes] * devices, self.data)
        self.devices = tuple(Device(self, self.scheduler, i, memory_bytes) for i in range(devices))
        self.timeline = self.scheduler.timeline
        self.kernel_cache: set[str] = set()  # the names of the kernels compiled so far
        self._current_device = 0

    @property
    def now(self) -> float:
        """The host's clock, in seconds. Calls and waits move it on, and reading it does not."""
        return self.scheduler.now

    @property
    def wiring(self) -> Wiring:
        """The links of each node. Printing it shows the rate that is assumed for each."""
        return self.profile.wiring

    def path(self, src: int | None, dst: int | None) -> Path:
        """The links that a copy crosses, from GPU `src` to GPU `dst`. None is the host.

        A link has a `.src`, a `.dst`, a `.bandwidth` in bytes a second and a `.latency` in seconds.

        >>> pg.Machine("mi250x").path(0, 3)
        (Link(GPU 0 → GPU 1, 152 GB/s), Link(GPU 1 → GPU 3, 38 GB/s))
        """
        src = None if src is None else check_index(src, len(self.devices), "src")
        dst = None if dst is None else check_index(dst, len(self.devices), "dst")
        return self.wiring.path(src, dst)

    @property
    def router(self) -> Router:
        """The function that chooses how 2-D and 3-D copies are made. Set None for the default."""
        return self._router

    @router.setter
    def router(self, router: Router | None) -> None:
        self._router = ROUTERS[self.profile.router] if router is None else as_router(router)

    @property
    def current_device(self) -> int:
        """The number of the GPU that `malloc` uses. Set it as you would call hipSetDevice."""
        return self._current_device

    @current_device.setter
    def current_device(self, device: int | Device) -> None:
        index = device.index if isinstance(device, Device) else device
        self._current_device = check_index(index, len(self.devices), "current_device")

    def malloc(self, size: int, name: str = "buffer") -> Buffer:
        """Allocate a Buffer of `size` bytes on the current device. Errors will call it by `name`.

        >>> machine = pg.Machine()
        >>> machine.current_device = 2
        >>> machine.malloc(64).device
        2
        """
        return self.devices[self._current_device].malloc(size, name)

    def free(self, buffer: Buffer | None) -> None:
        """Give `buffer` back to its GPU, once all of that GPU's work has ended.

        >>> machine = pg.Machine()
        >>> machine.free(buffer := machine.devices[3].malloc(64))
        >>> buffer.freed
        True
        """
        if buffer is not None:
            index = as_buffer("What you free", buffer).device
            self.devices[check_index(index, len(self.devices), "The buffer")].free(buffer)

    def synchronize(self) -> float:
        """Stop the host until every GPU's work has ended. Returns the time in seconds.

        >>> machine = pg.Machine(devices=2)
        >>> for gpu in machine.devices:
        ...     _ = gpu.launch(np.sin, gpu.malloc(8), seconds=0.5)
        >>> pg.format_time(machine.synchronize())
        '500 ms'
        """
        unwaited = self.scheduler.unwaited
        return self.scheduler.wait(n for gpu in self.devices for n in unwaited(gpu.index))

    def memcpy(
        self,
        dst: Side,
        src: Side,
        nbytes: int,
        pinned: bool = True,
        *,
        stream: Stream | None = None,
    ) -> Event | None:
        """Submit a copy of `nbytes` bytes from `src` to `dst`, each a buffer or a NumPy array.

        pinned: whether the array is page-locked, so that a GPU can reach it without the CPU's help.
            If False, the host waits for the copy, unless it is an upload of up to 1 MiB, which
            goes into a staging buffer at the call. Between two buffers it has no effect.
        stream: a stream of either side's GPU. In a stream, a pinned array is read or written only
            when the copy's turn comes, so leave it alone until you have waited.

        Returns the copy's Event, or None if there are no bytes to copy.

        >>> machine, host = pg.Machine("h100", devices=1), np.ones(2)
        >>> stream = machine.devices[0].stream()
        >>> _ = machine.memcpy(host, machine.malloc(16), 16, stream=stream)
        >>> host  # the download of the new buffer's zeros is only queued
        array([1., 1.])
        >>> _ = stream.synchronize()
        >>> host
        array([0., 0.])
        """
        size = whole_number("nbytes", nbytes)
        copy = checked_copy(pinned, width=size, height=1, src_pitch=size, dst_pitch=size)
        return submit_copy(self.scheduler, dst, src, copy, None, stream)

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
        stream: Stream | None = None,
    ) -> Event | None:
        """Copy `height` rows of `width` bytes from `src` to `dst`.

        `src_pitch` and `dst_pitch` are the bytes from the start of one row to the start of the
        next, on each side. `pinned`, `stream` and the result are as for memcpy.

        >>> machine, table = pg.Machine(), np.arange(6.0).reshape(3, 2)
        >>> column = machine.malloc(24)
        >>> _ = machine.memcpy2d(column, 8, table, 16, width=8, height=3)  # table[:, 0]
        >>> machine.download(column)
        array([0., 2., 4.])
        """
        if 0 in (whole_number("width", width), whole_number("height", height)):
            return None  # HIP does not even look at the pitches
        sizes = dict(width=width, height=height, src_pitch=src_pitch, dst_pitch=dst_pitch)
        copy = checked_copy(pinned, **sizes)
        return submit_copy(self.scheduler, dst, src, copy, self.router, stream)

    def memcpy3d(
        self,
        dst: Side,
        dst_pitch: int,
        dst_slice_pitch: int,
        src: Side,
        src_pitch: int,
        src_slice_pitch: int,
        width: int,
        height: int,
        depth: int,
        pinned: bool = True,
        *,
        stream: Stream | None = None,
    ) -> Event | None:
        """Copy `depth` slices, each of `height` rows of `width` bytes, from `src` to `dst`.

        `src_pitch` and `dst_pitch` are the bytes from row to row. `src_slice_pitch` and
        `dst_slice_pitch` are the bytes from slice to slice, which must be a whole number of rows.
        `pinned`, `stream` and the result are as for memcpy.

        >>> machine, cube = pg.Machine(), np.arange(27.0).reshape(3, 3, 3)
        >>> corner = machine.malloc(64)
        >>> _ = machine.memcpy3d(corner, 16, 32, cube, 24, 72, width=16, height=2, depth=2)
        >>> np.array_equal(machine.download(corner, shape=(2, 2, 2)), cube[:2, :2, :2])
        True
        """
        sizes = dict(width=width, height=height, src_pitch=src_pitch, dst_pitch=dst_pitch)
        sizes |= dict(depth=depth, src_slice_pitch=src_slice_pitch, dst_slice_pitch=dst_slice_pitch)
        copy = checked_copy(pinned, **sizes)
        if not copy.nbytes:
            check_pitches(copy)  # unlike hipMemcpy2D, even for an empty copy
        return submit_copy(self.scheduler, dst, src, copy, self.router, stream)

    def upload(
        self, buffer: Buffer, array: Any, *, pinned: bool = True, stream: Stream | None = None
    ) -> Event | None:
        """Copy `array` to `buffer` in row-major order. `pinned` and `stream` are as for memcpy.

        Nothing is converted, so give `download` and `launch` the array's own dtype.

        >>> machine = pg.Machine()
        >>> _ = machine.upload(buffer := machine.malloc(32), np.array([[1.0, 2], [3, 4]]).T)
        >>> machine.download(buffer)
        array([1., 3., 2., 4.])
        """
        array = checked_upload(self.scheduler, buffer, array)
        if not array.flags.c_contiguous and (self.data or any(array.strides)):
            check_host_can_hold(array.nbytes, "The upload")
            wait_to_read(self.scheduler, array)
            array = np.ascontiguousarray(array)
        return self.memcpy(buffer, array, array.nbytes, pinned, stream=stream)

    def download(
        self,
        buffer: Buffer,
        dtype: DTypeLike = np.float64,
        shape: int | Sequence[int] | None = None,
        *,
        stream: Stream | None = None,
    ) -> NDArray[Any]:
        """Copy `buffer` to a new array of `dtype`, and wait for it.

        `shape` is in elements, and by default the array is flat and as large as the buffer. With no
        `stream` the copy waits for all earlier work on those bytes. In a stream, it waits only as
        that stream's other work does, so it can race with another stream.

        >>> machine = pg.Machine()
        >>> _ = machine.upload(buffer := machine.malloc(32), [1.0, 2.0, 3.0, 4.0])
        >>> machine.download(buffer, complex, shape=1)  # the bytes do not remember their type
        array([1.+2.j])
        """
        check_has_data(self, "download", "memcpy(array, buffer, nbytes) prices the copy")
        array = checked_download(self.scheduler, buffer, dtype, shape)
        if event := self.memcpy(array, buffer, array.nbytes, stream=stream):
            self.scheduler.wait([event.number])
        return array

    def __repr__(self) -> str:
        nodes = -(-len(self.devices) // int(self.profile["gpus_per_node"]))
        size = f"{plural(len(self.devices), 'GPU')} in {plural(nodes, 'node')}"
        empty = "" if self.data else ", no data"
        return f"Machine({self.profile.name!r}, {size}, {self.profile.topology}{empty})"


def copy_cost(
    machine: Machine,
    width: int,
    height: int,
    src_pitch: int | None = None,
    dst_pitch: int | None = None,
    direction: str = "h2d",
    pinned: bool = True,
    router: Router | None = None,
    *,
    src_offset: int = 0,
    dst_offset: int = 0,
    depth: int = 1,
    src_slice_pitch: int = 0,
    dst_slice_pitch: int = 0,
) -> CopyCost:
    """What a copy would cost on `machine`: its `.route`, `.submissions` and simulated `.seconds`.

    width, height, depth: the bytes in a row, the rows in a slice, and the slices.
    src_pitch, dst_pitch: the bytes from row to row. By default there is no padding.
    src_slice_pitch, dst_slice_pitch: the bytes from slice to slice, likewise.
    src_offset, dst_offset: how many bytes into its buffer each side starts.
    direction: "h2d" (host to GPU), "d2h", "d2d" (within a GPU) or "peer" (GPU 0 to GPU 1).
    pinned: whether the host's memory is page-locked.
    router: the function that chooses the route, if not the machine's own.

    The seconds are what a stopwatch around the call and a wait would show.

    >>> pg.copy_cost(pg.Machine("mi300x"), width=1, height=2**20, router=pg.before_fix)
    CopyCost(row_by_row, 1,048,576 submissions, 8.62 s simulated)
    """
    profile = as_machine(machine).profile
    sizes = dict(width=width, height=height, src_offset=src_offset, dst_offset=dst_offset)
    sizes |= dict(depth=depth, src_slice_pitch=src_slice_pitch, dst_slice_pitch=dst_slice_pitch)
    src_pitch, dst_pitch = (width if pitch is None else pitch for pitch in (src_pitch, dst_pitch))
    copy = checked_copy(pinned, direction, **sizes, src_pitch=src_pitch, dst_pitch=dst_pitch)
    if not copy.nbytes:
        return CopyCost("rect", 0, 0.0)
    if copy.depth > 1:
        copy = replace(
            copy,
            src_slice_pitch=copy.src_slice_pitch or copy.src_pitch * copy.height,
            dst_slice_pitch=copy.dst_slice_pitch or copy.dst_pitch * copy.height,
        )
    check_pitches(copy)
    route = choose_route(profile, copy, machine.router if router is None else as_router(router))
    return price(profile, copy, route)


def as_machine(value: object) -> Machine:
    return instance_of("machine", value, Machine, 'be a Machine, such as pg.Machine("h100")')


def check_has_data(machine: Machine, call: str, instead: str) -> None:
    if not machine.data:
        raise ValueError(
            f"{call} returns values, and this machine has none: it was made with data=False. "
            f"Here, {instead}."
        )


@contextmanager
def all_or_nothing(machine: Machine) -> Iterator[None]:
    """If the `with` block raises, cancel the work that it submitted and free what it allocated."""
    first_event, first_address = len(machine.timeline.submitted), machine.scheduler.next_address
    try:
        yield
    except BaseException:
        machine.scheduler.pending.drop_from(first_event)
        for gpu in machine.devices:
            for block in list(gpu.allocations.values()):
                if block.address >= first_address and block.freed_at is None and not block.in_pool:
                    gpu.free(Buffer(block))
        raise
