"""What all profilers' files share: how their records become the events of a Timeline."""

import re
from functools import lru_cache

from papergpu.simulator.gpu.events import Event
from papergpu.simulator.gpu.timeline import Timeline
from papergpu.simulator.hardware.routes import Copy
from papergpu.simulator.units import as_text

# The kind of a host's call, by its name. Other calls, such as cudaGetDevice, are left out.
CALLS = {
    "synchronize": r"Synchronize|Memcpy(?!.*Async)",  # a copy that is not Async waits, too
    "call": r"Launch|Memcpy|Memset|Async|FromPool",  # cudaMallocAsync uses a pool, so it is cheap
    "malloc": r"Malloc|Alloc|HostRegister|MemCreate|MemMap",
    "compile": r"LibraryLoad|ModuleLoad",
    "free": r"Free|HostUnregister|MemRelease|MemUnmap",
}
COLLECTIVES = ("nccl", "rccl", "msccl")  # libraries whose kernels move data between GPUs
# As in Memcpy HtoD, CopyHostToDevice, MEMORY_COPY_HOST_TO_DEVICE and [CUDA memcpy Host-to-Device].
DIRECTION = re.compile(r"(?i)(?:copy_?|\b)([hdp])[a-z]*?[-_]?to[-_]?([hdp])")
DIRECTIONS = {"hd": "h2d", "dh": "d2h", "dd": "d2d", "pp": "peer"}
# Bytes a second of a pinned copy. These GPUs have PCIe 5, and any other is taken to have PCIe 4.
PCIE_5_GPUS, PCIE_5, PCIE_4 = r"\bG?[HB](20|[1238]00)\b|MI3\d\d|RTX 50[5-9]0", 55e9, 25e9


def host_call(name: str, start: float, duration: float, number: int) -> Event | None:
    """A call of the host's, or None if it is of no interest. `number` is its correlation id."""
    kind = _kind_of_call(name)
    return Event(as_text(name), kind, None, start, duration, number=number) if kind else None


def classify(event: Event, memory: str = "") -> Event:
    """Complete a GPU's "kernel", "memset" or "copy" from its name, and make that safe to print.

    `memory` is the profiler's words for a copy's ends. Unless they say whether the host's memory
    is pinned, `event.copy` stays None.
    """
    event.name, event.stream = as_text(event.name), event.stream and as_text(event.stream)
    if event.kind == "copy":
        event.direction = _direction(event.name)
    if event.direction in ("h2d", "d2h") and ("Pinned" in memory or "Pageable" in memory):
        event.copy = _flat_copy(event.nbytes, event.direction, "Pageable" not in memory)
    if event.direction == "peer" or event.name.removeprefix("void ").startswith(COLLECTIVES):
        event.kind = "communication"
    return event


# A trace repeats a few names and sizes very many times, so these three are cached.
@lru_cache(maxsize=4096)
def _kind_of_call(name: str) -> str | None:
    return next((kind for kind, words in CALLS.items() if re.search(words, name[:100])), None)


@lru_cache(maxsize=4096)
def _direction(name: str) -> str | None:
    ends = DIRECTION.search(name[:100])
    return DIRECTIONS.get((ends[1] + ends[2]).lower()) if ends else None


@lru_cache(maxsize=4096)
def _flat_copy(nbytes: int, direction: str, pinned: bool) -> Copy:
    return Copy(nbytes, 1, nbytes, nbytes, direction, pinned)


def measured_timeline(records: list[Event], gpu: str, tick: float) -> Timeline:
    """Time 0 is the start of the GPUs' first work, so the host's earlier calls are negative.

    Each record comes with its `start` in the profiler's ticks of `tick` seconds, and with its
    duration in `end`. Timestamps are large, so adding or scaling them first would lose digits.
    """
    origin = min((each.start for each in records if each.device is not None), default=None)
    if origin is None:
        raise ValueError(
            "it has no work of a GPU. With torch.profiler, record ProfilerActivity.CUDA and wait "
            "for the GPU inside the `with`. With rocprofv3 or nsys, give the folder that also "
            "has kernel_trace.csv or cuda_gpu_trace.csv."
        )
    for each in records:
        start = each.start - origin
        each.start, each.end, each.measured = start * tick, (start + each.end) * tick, True
    check_events(records)
    last = max(each.end for each in records if each.device is not None)
    events, calls = list[Event](), list[Event]()
    for each in sorted(records, key=lambda each: each.start):
        # As on a simulated machine, the allocations of the run are events too.
        allocates = each.kind in ("malloc", "free") and each.start >= 0 and each.end <= last
        (calls if each.device is None and not allocates else events).append(each)
    rate = PCIE_5 if re.search(PCIE_5_GPUS, gpu) else PCIE_4
    return Timeline(events=events, calls=calls, measured=as_text(gpu), pinned_rate=rate)


def check_events(events: list[Event]) -> None:
    """Refuse values that would make nonsense of every sum."""
    for each in events:
        if not (-1e9 < each.start <= each.end < 1e9 and 0 <= each.nbytes < 2**62):
            raise ValueError(f"{each.name[:60]!r} has an impossible time or size. Record it again.")
        if not 0 <= (each.device or 0) < 2**31 or abs(each.number) + abs(each.submissions) > 2**62:
            raise ValueError(f"{each.name[:60]!r} has an impossible id or count. Record it again.")
