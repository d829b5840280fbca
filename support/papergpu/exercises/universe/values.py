"""Compare an answer's values with NumPy's. If they differ, find a mistake that would give them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import papergpu as pg
from papergpu.exercises import Wrong, require

from . import Array, Shape, all_k_squared, k_squared, poisson, pull, slabs
from .trial import Trial

DIVIDED = "Is there a division where k is 0? Multiply by `pull`, which is -1 / k² but for that."
MISREAD = (
    "Is a buffer read as another type than it holds? A plan in single precision reads `complex64` "
    "or `float32`, so a kernel or a load must convert. Or is there a division where k is 0?"
)
NOT_HALVED = (
    "`k_squared` needs the field's own shape, not the halved one. A real transform drops the "
    "negative waves of the last axis, so none of the rest may count as negative."
)


def why_not_the_waves(shape: Shape, runs: list[tuple[pg.Brick, Array, Any]]) -> str:
    """The mistake that fits every run, or "". A run is a brick, its offsets and the answer's k²."""
    fitting = [
        [why for why, k2 in _wrong_waves(shape, brick, offset).items() if np.allclose(got, k2)]
        for brick, offset, got in runs
    ]
    return next((why for why in fitting[0] if all(why in others for others in fitting)), "")


def _wrong_waves(shape: Any, brick: pg.Brick, offset: Array) -> dict[str, Any]:
    """The k² that each known mistake gives at these offsets, by its diagnosis."""
    local = np.array(np.unravel_index(offset, brick.shape))
    n, lower, own = (np.array(each)[:, None] for each in (shape, brick.lower, brick.shape))
    place = lower + local
    astray = lower + np.array(np.unravel_index(offset, shape))
    as_whole = "It treats the brick as a whole array. Add `brick.lower`, and take n from `shape`."
    odd = "With an odd n, place n // 2 is still positive: 5 places are 0, 1, 2, -2, -1."

    def k(place: Array, n: Array = n) -> Array:
        return np.where(place < n / 2, place, place - n)

    squares = {
        "It forgets where the brick starts. Add `brick.lower` to each index.": k(local),
        as_whole: k(local, own),
        "The second half of each axis holds negative wave numbers: place n - 1 is k = -1.": place,
        "Offsets count within the brick, so unravel them with `brick.shape`.": k(astray),
        "An axis wraps round at the whole array's length, not at the brick's.": k(place, own),
        "Add `brick.lower` first, and then see which places are negative.": k(local) + lower,
        "Those are waves per point. `np.fft.fftfreq(n)` needs multiplying by n.": k(place) / n,
        "The box is 2π long, so k is a whole number, with no factor of 2π.": 2 * np.pi * k(place),
        "Wave 0 is at place 0, not in the middle: nothing has been shifted.": place - n // 2,
        "It uses two axes only. Loop over as many as `shape` has.": k(place)[:2],
        "Only the last axis counts. Add up the squares of all of them.": k(place)[-1:],
        odd: np.where(place < n // 2, place, place - n),
    }
    right = np.sum(k(place) ** 2, axis=0)
    in_order = right[offset.argsort()]
    return {advice: np.sum(each**2, axis=0) for advice, each in squares.items()} | {
        "Square each axis's k first, and then add.": np.sum(k(place), axis=0) ** 2,
        "It adds the wave numbers without squaring them.": np.sum(k(place), axis=0),
        "That is the square root of k². Leave it squared.": np.sqrt(right),
        "Return k² itself. The minus sign belongs to the factor.": -right,
        "It ignores the order of `offset`. Give each offset its own value.": in_order,
    }


def close(got: Array, wanted: Array, tolerance: float = 1e-4) -> bool:
    """Equal to within a share of the largest value, loosely enough for single precision."""
    return bool(np.max(abs(got - wanted)) <= tolerance * np.max(abs(wanted)))


def _finite(trial: Trial, advice: str) -> Array:
    got = trial.values()
    require(np.isfinite(got).all(), advice, "Some values are NaN or infinite.")
    return got


def _k_squared_by(bricks: Sequence[pg.Brick], shape: Shape, spectrum: pg.Layout) -> Array:
    """The k² of a whole spectrum, if GPU i mistakes `bricks[i]` for its own brick."""
    table = np.zeros(spectrum.shape)
    for own, used in zip(spectrum.bricks, bricks, strict=True):
        offset = np.arange(own.size) % used.size
        table[own.slices] = k_squared(shape, used, offset).reshape(own.shape)
    return table


def _plainly_wrong(got: Array, before: Array, wanted: Array) -> str:
    if close(got, before):
        return (
            "The field is as it was. Multiply the spectrum between the two plans, and let the "
            "inverse write into the field that you were given."
        )
    if not got.any():
        return (
            "The field is all zeros. Does the inverse read the buffers that the forward wrote? "
            "In a store callback, multiply `value`: the buffer does not hold it yet."
        )
    size = np.linalg.norm(got) / np.linalg.norm(wanted)
    if close(got, -wanted):
        return "Every value has the wrong sign."
    if close(got / size, wanted):
        return (
            f"Every value is {size:.4g} times the right one. A round trip multiplies by the number "
            f"of values, here {got.size}, so scale it once by `1 / math.prod(shape)`."
        )
    return ""


def filtered_rightly(trial: Trial, before: Array, factor: Callable[[Array], Array]) -> None:
    """Fail the answer unless the field is `before` with its spectrum multiplied by factor(k²)."""
    got, shape, real = _finite(trial, DIVIDED), trial.shape, trial.dtype is float
    forward: Any = np.fft.rfftn if real else np.fft.fftn
    inverse: Any = np.fft.irfftn if real else np.fft.ifftn
    waves, axes = forward(before), range(len(shape))
    k2 = all_k_squared(shape)[..., : waves.shape[-1]]

    def result(factors: Array) -> Array:
        return np.asarray(inverse(waves * factors, shape, axes))

    if close(got, wanted := result(factor(k2))):
        return
    rows, columns = trial.rows, slabs(trial.machine, waves.shape, axis=1)
    one, gpus = "Every GPU uses the {} brick's wave numbers. Give each its own.", len(rows.bricks)
    wrong_bricks = {
        one.format("first"): columns.bricks[:1] * gpus,
        one.format("last"): columns.bricks[-1:] * gpus,
        "It uses the rows' bricks, but the spectrum is in columns.": rows.bricks,
    }
    guesses = {
        "It multiplies by k² itself. Put k² through the function that gives the factor.": k2,
        "It multiplies by `pull`, whatever `factor` it is given.": pull(k2),
        "It divides where it should multiply.": 1 / np.where(k2 == 0, np.inf, factor(k2)),
        "The spectrum is multiplied twice. Once is enough.": factor(k2) ** 2,
        NOT_HALVED: factor(all_k_squared(waves.shape)),
    } | {why: factor(_k_squared_by(used, shape, columns)) for why, used in wrong_bricks.items()}
    named = [_plainly_wrong(got, before, wanted)]
    named += [advice for advice, factors in guesses.items() if close(got, result(factors))]
    if close(got - got.mean(), wanted - wanted.mean()):
        named.append("Only the mean is wrong. That is the wave with k = 0: check its factor.")
    if close(np.roll(np.flip(got), 1, axes), wanted):
        named.append("The field comes back mirrored. The second plan needs `inverse=True`.")
    used = forward(got) / waves
    place = np.unravel_index(np.argmax(~(abs(used - factor(k2)) < 1e-4)), waves.shape)
    mine, right = (np.real_if_close(np.round(f[place], 4)) + 0 for f in (used, factor(k2)))
    detail = f"The spectrum at {tuple(map(int, place))} was multiplied by {mine}, not {right}."
    other = (
        "Some waves get the wrong factor. Check each brick's k², and that every GPU multiplies "
        "the finished spectrum. In a store callback, that is `value`."
    )
    ffts = [event for event in trial.events if event.kind == "transform"]
    if "load" in ffts[0].ops or "store" in ffts[-1].ops:
        other = (
            "A callback sees the field, not the spectrum. Multiply in the forward plan's store, "
            "or in the inverse's load."
        )
    raise Wrong(next(filter(None, named), other), detail)


def stepped_rightly(trial: Trial, before: Array, dt: float) -> None:
    """Fail the answer unless the field is `before`, kicked and then drifted."""
    got, k2 = _finite(trial, MISREAD), all_k_squared(trial.shape)

    def kick(psi: Array, time: float = dt) -> Array:
        return np.asarray(psi * np.exp(-1j * time * poisson(abs(psi) ** 2)))

    def drift(psi: Array, time: float = dt) -> Array:
        return np.fft.ifftn(np.fft.fftn(psi) * np.exp(-0.5j * time * k2))

    if close(got, wanted := drift(kick(before))):
        return

    def with_real_gravity(k2: Array) -> bool:
        v = np.fft.irfftn(np.fft.rfftn(abs(before) ** 2) * pull(k2), trial.shape, range(k2.ndim))
        return close(got, drift(before * np.exp(-1j * dt * v)))

    halved = (*trial.shape[:-1], trial.shape[-1] // 2 + 1)
    half, whole = (slabs(trial.machine, each, axis=1) for each in (halved, trial.shape))
    kick_only = "The drift is right, and the kick is not. "
    drift_only = "The kick is right, and the drift is not. "
    # Given no time, a step should change nothing. What it does then does not depend on `dt`.
    timeless = Trial(trial.make, len(trial.machine.devices), trial.shape, complex, 0.0)
    timeless.call(before)
    still, fft = timeless.values(), np.fft.fftn
    fixed = "the same whatever `dt` it is given. Use that argument, not a fixed number."
    guesses = {
        "It drifts and then kicks. Kick first.": close(got, kick(drift(before))),
        "It drifts, but gravity has no effect. Is V 0, or never used?": close(got, drift(before)),
        "It kicks, but does not drift.": close(got, kick(before)),
        kick_only + "Gravity pushes: check the sign.": close(got, drift(kick(before, -dt))),
        drift_only + "Its factor has a half in it.": close(got, drift(kick(before), 2 * dt)),
        kick_only + NOT_HALVED: with_real_gravity(all_k_squared(halved)),
        kick_only + "Gravity's spectrum is halved, so it needs its own layout's bricks.": (
            with_real_gravity(_k_squared_by(whole.bricks, trial.shape, half))
        ),
        f"Its step is {fixed}": close(got, still),
        f"Its kick is {fixed}": close(got, drift(still)) and close(abs(still), abs(before)),
        f"Its drift is {fixed}": close(fft(got), fft(kick(before)) * fft(still) / fft(before)),
        kick_only + "Check the density, V's factor and scale, and each buffer's `dtype`.": (
            close(abs(drift(got, -dt)), abs(before))
        ),
        drift_only + "Check its factor, and each brick's k².": close(
            abs(fft(got)), abs(fft(wanted))
        ),
    }
    named = [_plainly_wrong(got, before, wanted), *(a for a, fits in guesses.items() if fits)]
    other = (
        "It does not give `numpy_step`'s values. Check that each `dtype` matches its plan's "
        "precision, and that no buffer is overwritten while it is still needed."
    )
    detail = f"Its values are off by up to {np.max(abs(got - wanted)) / np.max(abs(wanted)):.2g} "
    raise Wrong(next(filter(None, named), other), detail + "times the largest.")
