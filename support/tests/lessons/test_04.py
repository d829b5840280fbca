"""What lesson 04 claims, and how it judges answers that a model wrote."""

import math

import numpy as np
import pytest

import papergpu as pg
from papergpu.exercises import lesson

pytestmark = pytest.mark.usefixtures("unwatched")

# Published times, constants of the profile, and a budget.
NOT_PRINTED = {"0.03 ms", "8.627 s", "8.616 s", "8 µs", "8.22 µs", "8220 ns", "15.2 ns", "0.5 ms"}


def test_a_megabyte_takes_eight_seconds(opening):
    names = opening(4, count=3)
    assert names["flat_seconds"] == pytest.approx(0.03e-3, rel=0.01)
    assert round(names["rows_seconds"], 1) == 8.6
    assert round(names["four_wide"].seconds * 1e3) == 4


def test_the_figures_that_only_the_prose_gives():
    machine = pg.Machine("mi300x", devices=1, router=pg.before_fix)
    costs = [machine.profile[f"h2d_{key}_seconds"] for key in ("row", "submit")]
    assert [pg.format_time(cost) for cost in costs] == ["15.2 ns", "8.22 µs"]
    table = "published-copy-times.csv"
    uploads = pg.measurements(table, runtime="before_fix", direction="h2d", width_bytes=1)
    times = {row["host_memory"]: round(row["seconds"], 3) for row in uploads}
    assert times == {"pinned": 8.616, "pageable": 8.627}
    mi50 = pg.measurements(table, gpu="mi50")
    routes = [pg.copy_cost(machine, row["width_bytes"], 1000).route for row in mi50]
    assert len(routes) == 9
    assert routes == ["row_by_row" if row["seconds"] > 1e-3 else "rect" for row in mi50]
    lesson(4).upload_band.answer(
        machine, machine.malloc(200 * 16 * 253), np.ones((200, 64, 253), np.uint8), 0, 16
    )
    assert machine.timeline.events[-1].seconds < 0.03e-3


def test_padding_rescues_the_upload_from_pageable_memory_too():
    def answer(machine, dst, dst_pitch, image):
        rows, cols = image.shape
        wider = np.pad(image, ((0, 0), (0, dst_pitch - cols)))
        machine.memcpy2d(dst, dst_pitch, wider, dst_pitch, cols, rows, pinned=False)

    assert lesson(4).upload_image.check(answer).passed


def column(**changes):
    """upload_column, with some arguments worked out otherwise from the table and the column."""

    def answer(machine, dst, t, c):
        right = dict(dst_pitch=t.itemsize, src=t.ravel()[c:], src_pitch=t.strides[0])
        right |= dict(width=t.itemsize, height=len(t))
        machine.memcpy2d(dst, **right | {name: how(t, c) for name, how in changes.items()})

    return answer


def padded(extra, pitch=None, dtype=np.uint8):
    def answer(machine, dst, dst_pitch, image):
        rows, cols = image.shape
        wider = np.pad(image, ((0, 0), (0, extra(cols)))).astype(dtype)
        machine.memcpy2d(dst, dst_pitch, wider, (pitch or extra)(cols) + cols, cols, rows)

    return answer


def borrows_the_fix(machine, dst, pitch, x):
    old, machine.router = machine.router, pg.after_fix
    machine.memcpy2d(dst, pitch, x, x.shape[1], x.shape[1], len(x))
    machine.router = old


def many_calls(machine, dst, pitch, x):
    wide = np.pad(x, ((0, 0), (0, pitch - x.shape[1])))
    for i in range(0, len(x), 50):
        machine.memcpy(dst.at(i * pitch), wide[i : i + 50], 50 * pitch)


def band_in_3d(machine, dst, v, first, count):
    depth, rows, cols = v.shape
    start = v.ravel()[first * cols :]
    machine.memcpy3d(dst, cols, count * cols, start, cols, rows * cols, cols, count, depth)


def band(start=lambda first, cols: first * cols, pitch=lambda rows, cols: rows * cols):
    def answer(machine, dst, v, first, count):
        depth, rows, cols = v.shape
        src = v.ravel()[start(first, cols) :]
        machine.memcpy2d(dst, count * cols, src, pitch(rows, cols), count * cols, depth)

    return answer


def band_from_a_copy(machine, dst, v, first, count):
    part = v[:, first : first + count].copy()
    machine.memcpy2d(dst, part[0].size, part, part[0].size, part[0].size, len(v))


def one(table, column):
    return 1


def itemsize(table, column):
    return table.itemsize


def sends_the_table_first(machine, dst, t, c):
    spare = machine.malloc(t.nbytes)
    machine.upload(spare, t)
    machine.memcpy2d(dst, t.itemsize, spare.at(c * t.itemsize), t.strides[0], t.itemsize, len(t))


def moves_the_column_to_the_front(machine, dst, t, c):
    t[:, 0] = t[:, c]
    column()(machine, dst, t, 0)


def column_backwards(machine, dst, t, c):
    machine.memcpy2d(t.ravel()[c:], t.strides[0], dst, t.itemsize, t.itemsize, len(t))


def clears_the_image(machine, dst, pitch, x):
    padded(lambda cols: -cols % 4)(machine, dst, pitch, x)
    x[:] = 0


def ignores_dst_pitch(machine, dst, pitch, x):
    padded(lambda cols: -cols % 4)(machine, dst, x.shape[1] + -x.shape[1] % 4, x)


WRONG = [
    ("row_layout", lambda c, s, a: (c * s, -c * s % a), "only the padding"),
    ("row_layout", lambda c, s, a: (c * s, math.ceil(c * s / a)), "how many blocks"),
    ("row_layout", lambda c, s, a: (c * s, c * s + c * s % a), "passes a boundary"),
    ("row_layout", lambda c, s, a: (c * s, c * s + a), "misses its boundary"),
    ("row_layout", lambda c, s, a: (c * s, round(c * s / a) * a), "Round up"),
    ("row_layout", lambda c, s, a: (c * s, math.ceil(c / a) * a * s), "more padding"),
    ("upload_column", column(dst_pitch=one, src_pitch=lambda t, c: t.shape[1], width=one), "bytes"),
    ("upload_column", column(src=lambda t, c: t.ravel()[c * t.itemsize :]), "elements, not bytes"),
    ("upload_column", column(src=lambda t, c: t), "must start at"),
    ("upload_column", column(src=lambda t, c: t[:, c]), "slice with gaps"),
    ("upload_column", column(src=lambda t, c: t[:, c].copy(), src_pitch=itemsize), "on the host"),
    ("upload_column", column(dst_pitch=lambda t, c: t.strides[0], src_pitch=itemsize), "swapped"),
    ("upload_column", column(dst_pitch=lambda t, c: t.strides[0]), "no gaps"),
    ("upload_column", column(width=lambda t, c: 4), "differ in size"),
    ("cost_per_row", lambda a, s, b, t: (s / a + t / b) / 2, "latency"),
    ("cost_per_row", lambda a, s, b, t: (t - s) / (a - b), "sign"),
    ("cost_per_row", lambda a, s, b, t: t - s / b - a, "brackets"),
    ("cost_per_row", lambda a, s, b, t: t / b - s / a, "Subtract, then divide"),
    ("upload_image", padded(lambda cols: 0), "Pinned or not"),
    ("upload_image", padded(lambda cols: 3), "pitch of 769"),
    ("upload_image", padded(lambda cols: 0, lambda cols: -cols % 4), "does not move its rows"),
    ("upload_image", padded(lambda cols: -cols % 4, lambda cols: 0), "does not move its rows"),
    ("upload_image", padded(lambda cols: -cols % 4, dtype=float), "not uint8"),
    ("upload_image", lambda m, dst, pitch, x: m.memcpy(dst, x, x.nbytes), "A flat copy"),
    ("upload_image", many_calls, "Each call"),
    ("upload_image", borrows_the_fix, "router"),
    ("upload_band", band_in_3d, "touch"),
    ("upload_band", band(start=lambda first, cols: first), "not rows"),
    ("upload_band", band(pitch=lambda rows, cols: cols), "slice pitch"),
    ("upload_band", band_from_a_copy, "on the host"),
    ("upload_band", lambda m, dst, v, a, n: m.upload(dst, v[:, a : a + n]), "one copy"),
    ("row_layout", lambda c, s, a: (c, math.ceil(c / a) * a), "counted elements"),
    ("row_layout", lambda c, s, a: (c, math.ceil(c * s / a) * a), "counted elements"),
    ("row_layout", lambda c, s, a: (c * s, c * s), "misses its boundary"),
    ("row_layout", lambda c, s, a: (c * s, a), "not always enough"),
    ("row_layout", lambda c, s, a: (math.ceil(c * s / a) * a,) * 2, "only to the pitch"),
    ("row_layout", lambda c, s, a: (c * s, (c * s // a + 1) * a), "add nothing"),
    ("cost_per_row", lambda a, s, b, t: t / b, "counts the latency"),
    ("cost_per_row", lambda a, s, b, t: s / a, "counts the latency"),
    ("cost_per_row", lambda a, s, b, t: (t - s) / b, "not by all of them"),
    ("cost_per_row", lambda a, s, b, t: (b - a) / (t - s), "rows per second"),
    ("upload_column", sends_the_table_first, "exactly one copy"),
    ("upload_column", moves_the_column_to_the_front, "caller's array"),
    ("upload_column", column_backwards, "destination comes first"),
    (
        "upload_image",
        lambda m, dst, p, x: padded(lambda c: p - c)(m, dst.at(256), p, x),
        "past the end",
    ),
    ("upload_image", clears_the_image, "caller's array"),
    ("upload_image", ignores_dst_pitch, "Pass that pitch"),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG, ids=[row[0] for row in WRONG])
def test_a_mistake_is_named(name, answer, words):
    feedback = getattr(lesson(4), name).check(answer)
    assert feedback.status == "wrong"
    assert words in feedback.message
