"""What the length of an FFT costs, in passes over memory and in scratch memory."""

from collections.abc import Sequence
from functools import lru_cache

from ..hardware.profile import Profile


@lru_cache
def has_factor_above(length: int, limit: int) -> bool:
    """Whether any prime factor of `length` is larger than `limit`."""
    for factor in range(2, min(limit, length) + 1):
        while length % factor == 0:
            length //= factor
    return length > 1


def axis_passes(profile: Profile, length: int, real: bool = False) -> float:
    """The time of an FFT along one axis, in passes: one pass reads and writes the data once.

    >>> [axis_passes(pg.load_profile("h100"), n) for n in (10_000, 10_007, 2**20)]
    [1.0, 12.0, 2.0]
    """
    on_chip = profile["fft_pass_length"]
    passes, reach = 1.0, on_chip
    while reach < length:
        passes, reach = passes + 1, reach * on_chip
    # A length with a large prime factor needs Bluestein's method, which pads it to between 2 and 4
    # times its size. That costs more if it no longer fits in the GPU's on-chip memory.
    long = "long_" if 4 * length > on_chip else ""
    if has_factor_above(length, int(profile["fft_largest_radix"])):
        passes += profile[f"fft_{long}bluestein_passes"]
    elif has_factor_above(length, int(profile["fft_fast_radix"])):
        passes += profile[f"fft_{long}radix_passes"]
    if real and has_factor_above(length, 2):
        # A real FFT is a complex one plus one more kernel, or two more if its length is odd.
        passes += profile["fft_real_passes"] * (2 if length % 2 else 1)
    return passes


def scratch_spectra(profile: Profile, lengths: Sequence[int], real: bool) -> int:
    """The scratch memory of an FFT, as a multiple of its spectrum's size.

    If it is `real`, the last of `lengths` is the halved one. The rules are what cuFFT took in
    h100/fft-lengths.csv. rocFFT was not measured, so on AMD only two rules apply: Bluestein's
    method needs scratch, and so does an axis too long for the on-chip memory.

    >>> [scratch_spectra(pg.load_profile("h100"), [n], False) for n in (10_000, 10_007, 2**20)]
    [0, 4, 1]
    """
    on_chip, several, needs = profile["fft_pass_length"], len(lengths) > 1, [0]
    cufft = profile.vendor == "nvidia"
    for axis, length in enumerate(lengths, start=1):
        halved = real and axis == len(lengths)
        long, medium = 4 * length > on_chip, 16 * length > on_chip
        if long and has_factor_above(length, int(profile["fft_largest_radix"])):
            need = 5 if halved else 4  # Bluestein's method has two arrays of twice the length
        elif not cufft:
            need = int(length > on_chip)
        elif halved and length % 2:
            need = 2  # an odd length is widened to complex values
        elif halved and medium and has_factor_above(length, 2):
            need = 1 if several or 2 * length > on_chip else 2
        else:  # one array for partial results, if they do not fit on the chip
            awkward = long and has_factor_above(length, int(profile["fft_fast_radix"]))
            need = int(length > on_chip or awkward or (several and medium))
        needs.append(need)
    doubled = cufft and real and several and lengths[-1] % 2 == 1
    return max(needs) * (2 if doubled else 1)
