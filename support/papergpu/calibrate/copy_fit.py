"""Fit the copy model to timings, and say how far it misses the ones that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from papergpu.simulator.files import AnyPath
from papergpu.simulator.hardware.costs import copy_seconds, copy_sizes, price
from papergpu.simulator.hardware.profile import Profile, load_profile
from papergpu.simulator.hardware.routes import ROUTERS, Copy

from .measurements import Timing

ROUTE_OF = {"flat": "flat", "memcpy2d": None, "kernel": "shader", "row_loop": "row_by_row"}

# Each direction is fitted in these stages, and a stage keeps what the earlier ones found. A stage
# is the routes of the timings that it uses, whether they are pageable, and the constants to fit.
STAGES = [
    (("rect", "flat"), False, ["{}_latency", "{}_bandwidth", "{}_row_seconds"]),
    (("flat",), True, ["{}_pageable_bandwidth"]),
    (("rect",), True, ["{}_pageable_row_seconds", "pageable_unaligned_row_seconds"]),
    (("shader",), False, ["{}_unit_seconds"]),
    (("row_by_row",), False, ["{}_submit_seconds"]),
]


def miss(predicted: Any, real: Any) -> Any:
    """How many times too high or too low a prediction is. 1 is perfect.

    >>> miss([1, 6], [2, 2]).tolist()
    [2.0, 3.0]
    """
    return np.maximum(np.divide(predicted, real), np.divide(real, predicted))


def _copy(t: Timing) -> Copy:
    pitches, pinned = (t.src_pitch_bytes, t.dst_pitch_bytes), t.host_memory != "pageable"
    return Copy(t.width_bytes, t.height_rows, *pitches, t.direction, pinned)


def _route(profile: Profile, timing: Timing) -> str:
    """A file does not say which route memcpy2d took, so we assume the profile's router chose."""
    return ROUTE_OF[timing.method] or ROUTERS[profile.router](_copy(timing))


@dataclass(frozen=True)
class CopyFit:
    """A profile fitted to the timings in `fitted`. Those in `tested` were held out of the fit."""

    profile: Profile
    fitted: tuple[Timing, ...]
    tested: tuple[Timing, ...]

    def predict(self, timing: Timing) -> float:
        """The seconds that the fitted profile gives for a timing's copy."""
        return price(self.profile, _copy(timing), _route(self.profile, timing)).seconds

    def misses(self, **where: str) -> NDArray[np.float64]:
        """The misses on the tested timings that match: fit.misses(host_memory="pinned")."""
        rows = [t for t in self.tested if all(getattr(t, k) == v for k, v in where.items())]
        return np.array([miss(self.predict(t), t.seconds) for t in rows])

    def report(self) -> str:
        """A table of the misses on the tested timings, for each kind of copy."""
        lines = [
            "Misses on widths left out of the fit (1.00 is perfect)",
            "method    direction  memory    tested  median  9 in 10   worst",
        ]
        for method, way, memory in sorted(
            {(t.method, t.direction, t.host_memory) for t in self.tested}
        ):
            misses = self.misses(method=method, direction=way, host_memory=memory)
            figures = "".join(f"{q:8.2f} " for q in np.quantile(misses, [0.5, 0.9, 1])).rstrip()
            lines.append(f"{method:10}{way:11}{memory:10}{len(misses):6}{figures}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"CopyFit(fitted to {len(self.fitted)} timings, tested on {len(self.tested)})"


def fit_copies(timings: Sequence[Timing], base: AnyPath | Profile = "h100") -> CopyFit:
    """Fit a profile's copy constants to `timings`, a list from pg.read_timings.

    `base` is the profile to start from: a name, a path or a Profile. The fit minimises the absolute
    error in log time. The result has the new `.profile`, and a `.report()` of its errors.

    Each method's widths are sorted; the 1st, 3rd, 5th... are fitted and the rest tested.
    Constants that the timings say nothing about keep their values from `base`.

    >>> fit = fit_copies(pg.read_timings(pg.data_path("h100/copies.csv")))
    >>> fit.profile.constants["h2d_row_seconds"].text
    '2.35 ns'
    """
    if not np.iterable(timings) or not all(isinstance(timing, Timing) for timing in timings):
        raise TypeError("fit_copies takes the list that pg.read_timings returns.")
    seen = {
        method: set(sorted({t.width_bytes for t in timings if t.method == method})[::2])
        for method in ROUTE_OF
    }
    fitted = [t for t in sorted(timings) if t.width_bytes in seen[t.method]]
    tested = [t for t in sorted(timings) if t.width_bytes not in seen[t.method]]
    if not tested or len(seen["memcpy2d"]) < 3:
        raise ValueError(
            "A fit needs memcpy2d timings at 5 or more widths, so that some can test it."
        )
    profile = load_profile(base)
    for way in ("d2d", "d2h", "h2d"):  # uploads last, so they decide any shared constant
        for routes, pageable, names in STAGES:
            group = [
                t
                for t in fitted
                if (t.direction, t.host_memory == "pageable") == (way, pageable)
                and _route(profile, t) in routes
            ]
            if group:
                methods = " and ".join(sorted({timing.method for timing in group}))
                source = f"fitted to {len(group)} {methods} timings"
                values = _fit_group(profile, group, routes[0], [n.format(way) for n in names])
                profile = profile.with_values("measured", source, **values)
    return CopyFit(profile, tuple(fitted), tuple(tested))


def _fit_group(
    profile: Profile, group: list[Timing], route: str, keys: list[str]
) -> dict[str, Any]:
    """The values of `keys` that best fit timings of one route, direction and kind of memory."""
    log_seconds = np.log([timing.seconds for timing in group])
    sizes: Any = tuple(np.array([copy_sizes(_copy(timing)) for timing in group], float).T)
    known = {key: profile[key] for key in profile}

    def errors(guesses: Any) -> Any:
        tried = {key: guesses[:, at, None] for at, key in enumerate(keys)}
        seconds = copy_seconds(known | tried, route, _copy(group[0]), sizes)
        return np.abs(np.log(seconds) - log_seconds).sum(axis=1)

    start = [1e10 if "bandwidth" in key else 1e-8 for key in keys]  # where the search begins
    best, values = _minimise(errors, start), {}
    good_enough = errors(best[None])[0] + 0.1
    for key, value, alone in zip(keys, best, np.eye(len(keys)), strict=True):
        old = profile[key] or value
        # If a value four times larger or smaller fits as well, the timings give only a limit for
        # this constant. Move it back towards its old value, as far as the fit stays good.
        if errors(best * 4.0 ** np.outer([1, -1], alone)).min() < good_enough:
            path = np.geomspace(1, old / value, 200)
            value *= path[errors(best * path[:, None] ** alone) < good_enough][-1]
            if np.isclose(value, old, atol=0):
                continue
        if key.endswith("pageable_bandwidth"):  # any faster, and the link would be the limit
            value = min(value, profile[key.replace("_pageable", "")])
        values[key] = float(f"{value:.3g}")
    return values


def _minimise(errors: Callable[[Any], Any], start: list[float]) -> Any:
    """Search ever finer grids around the best guess so far. It saves installing SciPy."""
    steps = np.linspace(-1, 1, 7)
    grid = np.stack(np.meshgrid(*[steps] * len(start)), axis=-1).reshape(-1, len(start))
    best = np.log(start)
    for reach in 12 * 0.8 ** np.arange(48):
        guesses = best + reach * grid
        best = guesses[errors(np.exp(guesses)).argmin()]
    return np.exp(best)
