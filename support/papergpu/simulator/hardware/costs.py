"""What a kernel and a copy cost the host, the GPU and the links."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..units import MiB, format_time, plural
from .links import Link, Path
from .profile import Profile
from .routes import Copy

STAGING_BYTES = MiB  # ordinary (pageable) host memory is copied via a pinned buffer this large
Constants = Profile | Mapping[str, Any]
Sizes = tuple[Any, Any, Any, Any]  # from copy_sizes: numbers, or arrays when fitting a profile


@dataclass(slots=True)
class Cost:
    """What the clock needs to know about one piece of work. Times are in seconds."""

    seconds: float = 0.0  # all of a kernel's time, or the latency before a transfer's bytes flow
    engine: Hashable = None  # the hardware that it holds meanwhile, which does one thing at a time
    path: Path = ()  # the links that its bytes flow over
    call: float = 0.0  # the host's time to submit it
    busy: float = 0.0  # the host's time after that, while the work may already run


def kernel_seconds(profile: Profile, bytes_read_and_written: int) -> float:
    """Memory bandwidth limits the kernels in this course, so their arithmetic is not counted."""
    return profile["kernel_latency"] + bytes_read_and_written / profile["memory_bandwidth"]


def cost_of_kernel(profile: Profile, device: int, seconds: float) -> Cost:
    return Cost(seconds, ("compute", device), call=profile["launch_seconds"])


def cost_of_copy(
    profile: Profile, copy: Copy, route: str, src: int | None, dst: int | None
) -> Cost:
    """A copy from one GPU to another or to itself. None is the host."""
    way, sizes, path = copy.direction, copy_sizes(copy), profile.wiring.path(src, dst)
    nbytes, bandwidth = sizes[0], min((link.bandwidth for link in path), default=None)
    moving = float(moving_seconds(profile, route, copy, sizes, bandwidth))
    if way == "peer" and route != "shader":  # a copy engine may be slower than the links
        moving = max(moving, nbytes * profile["peer_byte_seconds"])
    call = profile["copy_call_seconds"]
    if way == "d2d" or route == "shader":  # the driver launches a kernel of its own
        call = max(call, profile["library_step_seconds"])
    if way == "peer":
        latency = sum(link.latency for link in path)
    else:  # this constant was timed from the host, so it includes the call and the wait
        latency = max(0.0, profile[f"{way}_latency"] - call - profile["wait_latency"])
    # Uploads take turns on one engine of a GPU, and so do downloads. Copies to peers do not.
    engine = None if way == "peer" else (way, dst if src is None else src)
    if route == "shader":
        engine = "compute", dst if src is None else src
    busy = 0.0
    if route == "row_by_row":  # the host submits every row
        busy = moving - nbytes / (bandwidth or profile["d2d_bandwidth"])
    elif way == "h2d" and not copy.pinned and nbytes <= STAGING_BYTES:
        busy = nbytes / profile["h2d_pageable_bandwidth"]
    if bandwidth is None:
        return Cost(latency + moving, engine, (), call, busy)
    if moving > nbytes / bandwidth:  # a limit on this copy's rate acts as a private link
        path += (Link(object(), dst, nbytes / moving),)
    return Cost(latency, engine, path, call, busy)


def cost_of_send(profile: Profile, nbytes: int, src: int, dst: int) -> Cost:
    """The cost of a plan's send: a quicker cost_of_copy, as a plan may have a million of them."""
    if src == dst:
        return cost_of_copy(profile, Copy(nbytes, 1, nbytes, nbytes, "d2d"), "flat", src, dst)
    path = profile.wiring.path(src, dst)
    latency, byte_seconds = sum([link.latency for link in path]), profile["peer_byte_seconds"]
    if byte_seconds and all(link.bandwidth * byte_seconds > 1 for link in path):
        path += (Link(object(), dst, 1 / byte_seconds),)
    return Cost(latency, None, path)


def moving_seconds(
    constants: Constants, route: str, copy: Copy, sizes: Sizes, bandwidth: float | None = None
) -> Any:
    """How long a copy's bytes take once it has started, if it has its links to itself."""
    nbytes, rows, units, unaligned_rows = sizes
    way = "d2d" if copy.direction == "peer" else copy.direction
    bandwidth = constants[f"{way}_bandwidth"] if bandwidth is None else bandwidth
    seconds = nbytes / bandwidth
    if route == "rect":
        seconds = np.maximum(seconds, rows * constants[f"{way}_row_seconds"])
    if route == "shader":
        seconds = np.maximum(seconds, units * constants[f"{way}_unit_seconds"])
    if way != "d2d" and not copy.pinned:
        # The CPU copies to or from the staging buffer while the GPU does, and the slower decides.
        staging = nbytes / constants[f"{way}_pageable_bandwidth"]
        if route == "rect":
            staging = np.maximum(staging, rows * constants[f"{way}_pageable_row_seconds"])
            staging = staging + unaligned_rows * constants["pageable_unaligned_row_seconds"]
        if way == "d2h":  # the CPU cannot start until the first piece has arrived
            staging = staging + np.minimum(nbytes, STAGING_BYTES) / bandwidth
        seconds = np.maximum(seconds, staging)
    if route == "row_by_row":
        seconds = seconds + rows * constants[f"{way}_submit_seconds"]
    return seconds


def copy_seconds(constants: Constants, route: str, copy: Copy, sizes: Sizes) -> Any:
    """The time from a copy's call to the end of the wait for it. Profiles are fitted to this."""
    return constants[f"{copy.direction}_latency"] + moving_seconds(constants, route, copy, sizes)


def copy_sizes(copy: Copy) -> tuple[int, int, int, int]:
    """A copy's bytes, its rows, its units, and the rows that are slow in pageable memory.

    A unit is what one thread of a shader copies: 16, 4 or 1 bytes, as the alignment allows.
    """
    numbers = (copy.width, copy.src_pitch, copy.dst_pitch, copy.src_offset, copy.dst_offset)
    unit = next(unit for unit in (16, 4, 1) if all(number % unit == 0 for number in numbers))
    # On an H100, rows that the CPU wrote were slow unless 32-byte aligned, or very short.
    unaligned = copy.width % 32 or (copy.direction == "d2h" and copy.dst_pitch % 32)
    slow_rows = copy.rows if unaligned and copy.width > 16 else 0
    return copy.nbytes, copy.rows, copy.nbytes // unit, slow_rows


@dataclass(frozen=True)
class CopyCost:
    """A copy on an idle machine. `seconds` runs from its call to the end of the host's wait."""

    route: str
    submissions: int
    seconds: float

    def __repr__(self) -> str:
        count = plural(self.submissions, "submission")
        return f"CopyCost({self.route}, {count}, {format_time(self.seconds)} simulated)"


def submissions(copy: Copy, route: str) -> int:
    return copy.rows if route == "row_by_row" else 1


def price(profile: Profile, copy: Copy, route: str) -> CopyCost:
    """What one copy costs by this route. A "peer" copy is taken to go from GPU 0 to GPU 1."""
    ends = {"h2d": (None, 0), "d2h": (0, None), "d2d": (0, 0), "peer": (0, 1)}[copy.direction]
    cost = cost_of_copy(profile, copy, route, *ends)
    flowing = max((copy.nbytes / link.bandwidth for link in cost.path), default=0.0)
    seconds = cost.call + cost.seconds + flowing + profile["wait_latency"]
    return CopyCost(route, submissions(copy, route), seconds)
