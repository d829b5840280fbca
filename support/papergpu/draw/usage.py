"""The memory that each GPU held, over time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from papergpu.simulator.arguments import whole_number
from papergpu.simulator.gpu.device import Device
from papergpu.simulator.gpu.timeline import MemorySample, Timeline
from papergpu.simulator.units import format_bytes, plural

from .style import BESIDE, GREY, centred, check_type, colour, legend, start, time_axis, time_label


def memory(
    timeline: Timeline,
    title: str = "",
    *,
    devices: Sequence[int | Device] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The bytes held on each GPU over a `timeline`, and the part in use where a pool holds more.

    `devices` picks GPUs, by number or as devices. GPUs that hold the same amounts share a line.
    Past six lines, those with the lowest peaks are grey and share an entry in the legend.
    `title` is the heading, and `ax` the matplotlib axes to draw on.

    >>> machine = pg.Machine("h100", devices=2)
    >>> buffer = machine.devices[1].malloc(pg.MiB)
    >>> ax = draw.memory(machine.timeline, devices=[1])
    >>> print(ax.get_legend().get_texts()[0].get_text())
    GPU 1
    peak 1 MiB
    """
    check_type("timeline", timeline, Timeline, "machine.timeline")
    chosen = None
    if devices is not None:
        check_type("devices", devices, Iterable, "[0, 1]")
        numbers = [each.index if isinstance(each, Device) else each for each in devices]
        chosen = [whole_number("Each entry of devices", each) for each in numbers]
        if max(chosen, default=0) >= (count := len(timeline.capacity_bytes)):
            gpus = plural(count, "GPU")
            raise ValueError(f"devices has {max(chosen)}, but the timeline has {gpus}, from 0.")
    ax = start(ax, title, (7.5, 2.9))
    plot_memory(ax, timeline, chosen)
    time_axis(ax, timeline.seconds * 1.02, time_label(timeline.measured))
    return ax


def plot_memory(
    ax: Axes, timeline: Timeline, devices: list[int] | None, since: float = 0, most: int = 6
) -> None:
    """Draw every GPU's line, and name at most `most` of them in the legend."""
    samples: dict[int, list[MemorySample]] = {device: [] for device in devices or ()}
    for sample in timeline.memory:
        if devices is None or sample.device in devices:
            samples.setdefault(sample.device, []).append(sample)
    peaks = timeline.peak_bytes
    # GPUs whose memory differs only in timing share a line, so that 64 of them stay readable.
    alike = defaultdict(list)
    for device, history in sorted(samples.items()):
        alike[tuple((format_bytes(s.held), format_bytes(s.live)) for s in history)].append(device)
    groups = sorted(alike.values(), key=lambda group: -peaks[group[0]])
    named = len(groups) if len(groups) <= most else most - 1
    keys: dict[str, Artist] = {}
    for rank, group in enumerate(groups):
        history = samples[group[0]]
        times = [t - since for t in (0, *(s.time for s in history), timeline.seconds * 1.02)]
        held, live = [0, *(s.held for s in history)], [0, *(s.live for s in history)]
        [line] = ax.step(times, [*held, held[-1]], where="post")
        if rank >= named:
            line.set(color=GREY, linewidth=0.7, zorder=1)
            others = plural(sum(map(len, groups[named:])), "other GPU")
            keys[f"{others}\nup to {format_bytes(peaks[groups[named][0]])}"] = line
            continue
        line.set(color=colour(group[0]), linestyle=("-", "--", "-.", ":")[rank % 4])
        peak = f"{_gpus(group)}\npeak {format_bytes(peaks[group[0]])}"
        keys[f"held, {peak}" if live != held else peak] = line
        if live != held:
            keys[f"live, {_gpus(group)}"] = area = ax.fill_between(
                times, [*live, live[-1]], step="post", color=colour(group[0]), alpha=0.3, lw=0
            )
            area.set_snap(False)  # snapped to pixels, equal brief peaks would look unequal
    top = max([peaks[device] for device in samples], default=0) or 1
    capacity = min(timeline.capacity_bytes, default=0)
    if 0 < capacity <= 1.6 * top:  # any higher, and it would flatten the other lines
        line = ax.axhline(capacity, color="black", linewidth=1, linestyle=":")
        keys[f"capacity {format_bytes(capacity)}"], top = line, max(top, capacity)
    sizes = range(0, top + 1, 2 ** max(0, top.bit_length() - 2))  # steps of a power of 2
    ax.set_yticks([float(size) for size in sizes], [format_bytes(size) for size in sizes])
    ax.set(ylim=(0, top * 1.1), ylabel="memory")
    if samples:
        legend(ax, keys.items(), **BESIDE)
    else:
        words = "No memory was recorded." if timeline.measured else "Nothing was allocated."
        centred(ax, 0.5, 0.5, words, transform=ax.transAxes)


def _gpus(devices: list[int]) -> str:
    """Such as "GPU 0" or "GPUs 1-3, 5", or just how many if the list would be long."""
    firsts = [gpu for gpu in devices if gpu - 1 not in devices]
    lasts = [gpu for gpu in devices if gpu + 1 not in devices]
    if len(firsts) > 4:
        return plural(len(devices), "GPU")
    spans = [str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    return ("GPUs " if len(devices) > 1 else "GPU ") + ", ".join(spans)
