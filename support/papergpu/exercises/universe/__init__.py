"""Lesson 15's universe: matter as a wave, which clumps under its own gravity.

The equations are i dpsi/dt = -laplacian(psi) / 2 + V psi and laplacian(V) = |psi|^2 - its mean
(Schrodinger-Poisson). The box wraps round, and each side is 2 pi long, so wave numbers are whole.
This file has what the notebook imports. The others in its folder hold the answers and the checks.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike, NDArray

import papergpu as pg
from papergpu import draw
from papergpu.simulator.arguments import whole_number

Array = NDArray[Any]
Shape = Sequence[int]
Step = Callable[[list[pg.Buffer]], None]


def slabs(machine: pg.Machine, shape: Shape, axis: int) -> pg.Layout:
    """An array of this shape, cut along one axis into a slab for each GPU.

    >>> slabs(pg.Machine(devices=2), (4, 6), axis=-1).bricks[0].shape
    (4, 3)
    """
    grid = [1] * len(shape)
    grid[normalize_axis_index(axis, len(shape))] = len(machine.devices)
    return pg.split(shape, grid)


def new_field(machine: pg.Machine, layout: pg.Layout, dtype: DTypeLike) -> list[pg.Buffer]:
    """A field: one buffer for each brick, on its GPU, with room for its values.

    >>> [b.size for b in new_field(pg.Machine(), pg.split((3, 2), (2, 1)), complex)]
    [64, 32]
    """
    itemsize = np.dtype(dtype).itemsize
    return [machine.devices[b.device].malloc(b.size * itemsize, "field") for b in layout.bricks]


def upload(machine: pg.Machine, array: Array) -> list[pg.Buffer]:
    """A new field with this array's values, in slabs along axis 0.

    >>> len(upload(pg.Machine(devices=2), np.ones((4, 4))))
    2
    """
    rows = slabs(machine, array.shape, axis=0)
    field = new_field(machine, rows, array.dtype)
    for brick, buffer in zip(rows.bricks, field, strict=True):
        machine.upload(buffer, array[brick.slices])
    return field


def download(machine: pg.Machine, field: list[pg.Buffer], shape: Shape, dtype: DTypeLike) -> Array:
    """The array that a field in slabs along axis 0 holds.

    >>> machine = pg.Machine(devices=2)
    >>> download(machine, upload(machine, np.eye(2)), (2, 2), float).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return np.concatenate([machine.download(buffer, dtype) for buffer in field]).reshape(shape)


def k_squared(shape: Shape, brick: pg.Brick, offset: Array) -> Array:
    """The k² at these offsets into a brick of an array's spectrum.

    `shape` is the array's own, even if a real transform has halved the spectrum's last axis.

    >>> k_squared((6, 8), pg.Brick((0, 4), (6, 6)), np.array([0, 1, 10])).tolist()
    [16, 9, 17]
    """
    table = np.zeros((), int)
    for n, part in zip(shape, brick.slices, strict=True):
        place = np.arange(part.start, part.stop)
        table = np.add.outer(table, np.minimum(place, n - place) ** 2)
    if np.max(offset, initial=0) >= table.size:
        error = ValueError(f"Offset {np.max(offset)} is outside a brick of {table.size} values.")
        vars(error)["kind"] = "outside a brick"  # by hand, as a JIT callback cannot call with_kind
        raise error
    return np.asarray(table.ravel()[offset])


def all_k_squared(shape: Shape) -> Array:
    """The k² of a whole spectrum, on the host. For small shapes only.

    >>> all_k_squared((4,)).tolist()
    [0, 1, 4, 1]
    """
    whole = pg.Brick((0,) * len(shape), tuple(shape))
    return np.reshape(k_squared(shape, whole, np.arange(math.prod(shape))), shape)


def pull(k2: Array) -> Array:
    """What turns the density's spectrum into the potential's: -1 / k², and 0 where k is 0.

    >>> pull(np.array([0, 1, 4])).tolist()
    [0.0, -1.0, -0.25]
    """
    return np.where(k2 == 0, 0, -1 / np.maximum(k2, 1))


def ripples(shape: Shape, seed: int = 1) -> Array:
    """A psi to start from: at rest, and even but for ripples. Each seed gives other ripples.

    It takes 256 points along each axis to follow them until they have clumped.

    >>> ripples((8, 8)).dtype
    dtype('complex128')
    """
    k2 = all_k_squared(shape)
    noise = np.fft.fftn(np.random.default_rng(whole_number("seed", seed)).random(shape) - 0.5)
    bumps = np.fft.ifftn(noise * k2 * np.exp(-k2 / 24)).real
    return np.asarray(90 * np.exp(0.05 * bumps / bumps.std()), complex)


def poisson(density: Array) -> Array:
    """The V of a density, by NumPy on the host.

    >>> poisson(np.array([2.0, 1.0, 0.0, 1.0])).round(9).tolist()[::2]
    [-1.0, 1.0]
    """
    return np.fft.ifftn(np.fft.fftn(density) * pull(all_k_squared(density.shape))).real


def energies(psi: Array) -> tuple[float, float]:
    """The energy of motion and the energy of gravity. The true equations keep their sum.

    >>> energies(np.ones((4, 4), complex))
    (0.0, 0.0)
    """
    density, waves = abs(psi) ** 2, abs(np.fft.fftn(psi) / psi.size) ** 2
    motion = np.sum(all_k_squared(psi.shape) * waves) / 2
    return float(motion), float(np.mean(density * poisson(density)) / 2)


# The notebook repeats the next two functions, and a test checks that the copies agree.


def make_filter(machine: pg.Machine, shape: Shape, factor: Callable[[Array], Array]) -> Step:
    """A function that multiplies the spectrum of a complex field by factor(k²).

    >>> machine = pg.Machine(devices=2)
    >>> field = upload(machine, np.eye(2, dtype=complex))
    >>> make_filter(machine, (2, 2), lambda k2: k2 == 0)(field)
    >>> download(machine, field, (2, 2), complex).real.tolist()
    [[0.5, 0.5], [0.5, 0.5]]
    """
    rows, columns = slabs(machine, shape, axis=0), slabs(machine, shape, axis=1)
    forward = pg.plan_fft(machine, rows, columns)
    inverse = pg.plan_fft(machine, columns, rows, inverse=True, scale=1 / math.prod(shape))
    forward.auto_allocate()
    inverse.auto_allocate()
    spectrum = new_field(machine, columns, complex)

    def apply(field):  # type: ignore[no-untyped-def]
        forward.execute(field, spectrum)
        for gpu, brick, buffer in zip(machine.devices, columns.bricks, spectrum, strict=True):

            def multiply(values, brick=brick):  # type: ignore[no-untyped-def]
                return values * factor(k_squared(shape, brick, np.arange(values.size)))

            gpu.launch(multiply, buffer, dtype=complex)
        inverse.execute(spectrum, field)

    return apply


def make_step(machine: pg.Machine, shape: Shape, dt: float) -> Step:
    """A function that moves psi, a complex field, on by the time dt: a kick and then a drift.

    >>> start, end = evolve(make_step, ripples((8, 8)), dt=0.001, steps=1, every=1)
    >>> np.allclose(start, end), np.allclose(np.linalg.norm(start), np.linalg.norm(end))
    (False, True)
    """
    gravity = make_filter(machine, shape, pull)
    drift = make_filter(machine, shape, lambda k2: np.exp(-0.5j * dt * k2))
    potential = new_field(machine, slabs(machine, shape, axis=0), complex)

    def density(psi):  # type: ignore[no-untyped-def]
        return abs(psi) ** 2

    def kick(psi, v):  # type: ignore[no-untyped-def]
        return psi * np.exp(-1j * dt * v.real)

    def step(field):  # type: ignore[no-untyped-def]
        for gpu, psi, v in zip(machine.devices, field, potential, strict=True):
            gpu.launch(density, psi, v, dtype=complex)
        gravity(potential)
        for gpu, psi, v in zip(machine.devices, field, potential, strict=True):
            gpu.launch(kick, [psi, v], psi, dtype=complex)
        drift(field)

    return step


def evolve(
    make_step: Callable[..., Step], psi: Array, dt: float, steps: int, every: int
) -> list[Array]:
    """Run a solver on four GPUs. Returns psi at the start, and then after each `every` steps.

    `make_step(machine, shape, dt)` returns a function that moves a field on by one step.

    >>> len(evolve(lambda *_: lambda psi: None, ripples((8, 8)), dt=0.1, steps=6, every=2))
    4
    """
    steps, every = whole_number("steps", steps), whole_number("every", every, least=1)
    machine, psi = pg.Machine("h100", devices=4), np.asarray(psi, complex)
    step, field, frames = make_step(machine, psi.shape, dt), upload(machine, psi), [psi]
    for done in range(1, steps + 1):
        step(field)
        if done % every == 0:
            frames.append(download(machine, field, psi.shape, complex))
    return frames


def paint(psi: Array, title: str = "", ax: Any = None) -> None:
    """Draw a 2-D psi's density, from black to yellow, on a logarithmic scale.

    It goes on `ax`, or else on a new figure, which draw.show then shows.

    >>> paint(ripples((8, 8)), "The start")
    """
    if np.ndim(psi) != 2:
        raise ValueError(f"psi must be 2-D, not {np.shape(psi)}. Pick one frame, or one layer.")
    if ax is None:
        (ax,) = draw.row(1, height=6.2)
        ax.figure.set_figwidth(6.2)
    density = abs(psi) ** 2
    level = np.log10(density / density.mean() + 0.1)
    # Blended colours would not fit the palette of a stored picture, so blend the values.
    smooth = {"interpolation": "bicubic", "interpolation_stage": "data"}
    ax.imshow(level, cmap="inferno", vmin=-0.85, vmax=1.25, **smooth)
    ax.set_title(title, fontsize=10)
    ax.set_axis_off()
