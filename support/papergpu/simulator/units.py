"""Sizes, times, rates and names as people read them."""

from functools import lru_cache

from .arguments import one_number

KiB, MiB, GiB = 2**10, 2**20, 2**30


def _three_digits(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_bytes(size: float) -> str:
    """A `size` in bytes, as text with a unit that is a power of 1024.

    >>> format_bytes(524_288)
    '512 KiB'
    """
    size = one_number("size", size, "sum(plan.work_bytes)")
    for unit, step in (("TiB", 2**40), ("GiB", GiB), ("MiB", MiB), ("KiB", KiB)):
        if abs(size) >= step * 1023.5 / 1024:  # or a little less would be rounded to 1024 KiB
            return f"{_three_digits(size / step)} {unit}"
    return f"{size:.0f} B"


def format_time(seconds: float) -> str:
    """A time in `seconds`, as text with three digits and a unit.

    >>> format_time(0.000283)
    '283 µs'
    """
    seconds = one_number("seconds", seconds, "timeline.seconds")
    seconds = float(f"{seconds:.3g}")  # round first, so that 999.9 µs becomes 1 ms
    for unit, step in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9), ("ps", 1e-12)):
        if abs(seconds) >= step:
            return f"{_three_digits(seconds / step)} {unit}"
    return f"{seconds:g} s"


def format_rate(bytes_per_second: float) -> str:
    """A bandwidth in powers of ten, as vendors give it.

    >>> format_rate(46.5e9)
    '46.5 GB/s'
    """
    return f"{_three_digits(bytes_per_second / 1e9)} GB/s"


def format_shape(shape: tuple[int, ...]) -> str:
    """A shape such as '4x8'."""
    return "x".join(map(str, shape))


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as '1 row' or '1,024 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@lru_cache(maxsize=4096)  # the cache also makes repeats of a long name share one string
def as_text(name: str) -> str:
    """A name with spaces for its control characters, on which a terminal would act."""
    return name if name.isprintable() else "".join(c if c.isprintable() else " " for c in name)
