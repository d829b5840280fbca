"""A memory pool with the rules of LLVM's OpenMP offload runtime, release 19.1.7."""

from collections import defaultdict, deque

from ..arguments import whole_number
from ..units import GiB, format_bytes
from .device import Device, as_device
from .memory import Allocation, Buffer, as_buffer

SMALL_THRESHOLD = 8192
LARGE_THRESHOLD = 3 * GiB  # from llvm-project PR 151882
LARGE_GPU_BYTES = 0xFF0000000


class Pool:
    """A memory pool: it keeps the blocks that you free, to reuse for requests of the same size.

    device: the GPU, such as machine.devices[0].
    threshold: the largest block to keep, in bytes. 0 turns the pool off. The default is LLVM's:
        3 GiB on a large AMD GPU, and otherwise 8192 bytes.

    >>> pool = pg.Pool(pg.Machine("mi300x").devices[0])
    >>> pool.free(pool.alloc(pg.MiB))
    >>> pool
    Pool(threshold 3 GiB, 0 B live, 1 MiB held)
    """

    def __init__(self, device: Device, threshold: int | None = None) -> None:
        self.device = as_device(device)
        if threshold is None:
            amd, size = device.scheduler.profile.vendor == "amd", device.memory_bytes
            threshold = LARGE_THRESHOLD if amd and size >= LARGE_GPU_BYTES else SMALL_THRESHOLD
        self.threshold = whole_number("threshold", threshold)
        self._blocks: dict[Buffer, None] = {}  # an ordered set of all that it holds
        self._waiting: dict[int, deque[Buffer]] = defaultdict(deque)  # by size, the oldest first

    @property
    def held_bytes(self) -> int:
        """The bytes that the pool has taken from the device and not given back."""
        return sum(block.size for block in self._held())

    @property
    def live_bytes(self) -> int:
        """The part of held_bytes that the program is using."""
        return sum(block.size for block in self._held() if not block.times_idle)

    def alloc(self, size: int, name: str = "buffer") -> Buffer | None:
        """A block of `size` bytes, or None for 0. Errors will call it by `name`.

        A reused block still holds what its last owner left in it.

        >>> pool = pg.Pool(pg.Machine().devices[0])
        >>> pool.free(first := pool.alloc(64))
        >>> pool.alloc(64) == first
        True
        """
        size = whole_number("size", size)
        if size == 0:
            return None
        if waiting := self._waiting.get(size):
            self._charge(f"reuse for {name}", "malloc", size)
            block = waiting.popleft()
            until = len(self.device.scheduler.timeline.submitted)
            block.allocation.former_names.append((until, block.allocation.name))
            block.allocation.name = name
            self._count(block.allocation, -1)
            return block
        if self.threshold and size > self.device.memory_bytes - self.device.used_bytes:
            self.flush()  # the device is too full, so give back every idle block first
        block = self.device.malloc(size, name)
        self._blocks[block], block.allocation.in_pool = None, True
        return block

    def free(self, buffer: Buffer | None) -> None:
        """Keep `buffer` for reuse, without waiting for the GPU. One over the threshold is freed.

        >>> pool = pg.Pool(pg.Machine().devices[0], threshold=32)
        >>> pool.free(pool.alloc(64))
        >>> pool.held_bytes
        0
        """
        if buffer is None:
            return
        if as_buffer("What you free", buffer) not in self._blocks or buffer.freed:
            self.device.free(buffer)
        elif buffer.size > self.threshold:
            self._release(buffer.allocation)
        else:  # like LLVM's, the pool does not notice a block that is freed twice
            self._charge(f"keep {buffer.allocation.name}", "free", buffer.size)
            self._waiting[buffer.size].append(buffer)
            self._count(buffer.allocation, +1)

    def flush(self) -> None:
        """Give back to the GPU every block that is being kept for reuse.

        >>> pool = pg.Pool(pg.Machine().devices[0])
        >>> pool.free(pool.alloc(64))
        >>> pool.flush()
        >>> pool.held_bytes
        0
        """
        self._waiting.clear()  # first, so that an interrupted flush hands out no freed block
        for block in self._held():
            if block.times_idle:
                self._release(block)

    def _held(self) -> list[Allocation]:
        return [buffer.allocation for buffer in self._blocks if not buffer.freed]

    def _release(self, block: Allocation) -> None:
        self.device.wait_to_free(block)
        self.device.release(block)
        del self._blocks[Buffer(block)]

    def _count(self, block: Allocation, change: int) -> None:
        """Note that a block has joined (+1) or left (-1) the list of those kept for reuse."""
        device, times = self.device, block.times_idle + change
        idle = device.idle_bytes + block.size * (bool(times) - bool(block.times_idle))
        block.times_idle, device.idle_bytes = times, idle
        device.note_memory()

    def _charge(self, name: str, kind: str, size: int) -> None:
        scheduler = self.device.scheduler
        scheduler.on_host(name, kind, scheduler.profile["pool_seconds"], size)

    def __repr__(self) -> str:
        sizes = map(format_bytes, (self.threshold, self.live_bytes, self.held_bytes))
        return "Pool(threshold {}, {} live, {} held)".format(*sizes)
