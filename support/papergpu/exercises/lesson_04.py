"""Lesson 04: The eight-second megabyte."""

import math
from typing import Any

import numpy as np

import papergpu as pg
from papergpu import draw
from papergpu.exercises import Exercise, Wrong, brief, exhibit, require, within_time

# What to say about each wrong argument of the one copy in upload_column, and in upload_band.
COLUMN_ADVICE = {
    "height": "A column has one value in every row of the table.",
    "width": "A column is one element wide, and elements differ in size from table to table.",
    "src_pitch": "From one value of a column to the next is a whole row of the table.",
    "dst_pitch": "`dst` has no gaps, so each value starts where the last one ended.",
    "src": "The source must start at the column's first value. `ravel()[n:]` counts elements, "
    "not bytes.",
}
BAND_ADVICE = {
    "height": "With one submission for each slice, the copy has one row for each slice.",
    "width": "One row of the copy is all that you want from one slice.",
    "src_pitch": "From the band in one slice to the band in the next is the slice pitch.",
    "dst_pitch": "`dst` has no gaps, so each slice's band starts where the last one ended.",
    "src": "The source must start at row `first` of slice 0. `ravel()[n:]` counts elements, "
    "not rows.",
}
CHANGED = "It changed the caller's array. Leave that as it is."


def row_layout(cols: int, itemsize: int, align: int) -> tuple[int, int]:
    width = cols * itemsize
    return width, math.ceil(width / align) * align


def _diagnose_layout(got: Any, wanted: Any, cols: int, itemsize: int, align: int) -> str:
    width, pitch = got
    if (pitch, width) == wanted:
        return "The two are swapped. Return the width first."
    if width == cols:
        return "You counted elements. A width is in bytes, as a pitch is."
    if width != wanted[0]:
        return "The width is a row's elements times their size. Padding belongs only to the pitch."
    if pitch * align == wanted[1]:
        return "That is how many blocks of `align` bytes a row needs. The pitch is in bytes."
    if width + pitch == wanted[1]:
        return "That is only the padding. The pitch is the width plus the padding."
    if pitch == align:
        return "One block of `align` bytes is not always enough for a row."
    if pitch < width:
        return "This pitch is shorter than a row, so rows overlap. Round up."
    if pitch == width + width % align:
        return "`width % align` is how far a row passes a boundary. Pad it up to the next one."
    if pitch % align:
        return "The second row misses its boundary: the pitch must be a multiple of `align`."
    if width % align == 0:
        return "When the width is already a multiple of `align`, add nothing."
    return "That is more padding than a row needs. Round the width in bytes up just once."


def _draw_rows(answer: Any) -> str:
    width, pitch = answer(150, 4, 256)
    draw.rect(width, 3, pitch, "Your row_layout(150, 4, 256)")
    return f"Three rows with a width of {width} bytes and a pitch of {pitch}."


def upload_column(machine: Any, dst: Any, table: Any, column: int) -> None:
    rows, cols = table.shape
    size = table.itemsize
    machine.memcpy2d(dst, size, table.ravel()[column:], cols * size, size, rows)


def upload_band(machine: Any, dst: Any, volume: Any, first: int, count: int) -> None:
    depth, rows, cols = volume.shape
    width = count * cols
    machine.memcpy2d(dst, width, volume.ravel()[first * cols :], rows * cols, width, depth)


def _check_one_copy(answer: Any, array: Any, part: Any, advice: dict[str, str], *where: int) -> Any:
    """Run an answer that should copy `part`, a view of `array`, to the GPU. Return its event."""
    machine = pg.Machine("mi300x", devices=1, router=pg.before_fix)
    dst, given = machine.malloc(part.nbytes, "dst"), array.copy()
    try:
        answer(machine, dst, given, *where)
    except pg.GpuError as error:
        if error.copy and (diagnosis := _wrong_argument(error.copy, array, part, advice)):
            raise Wrong(diagnosis, f"It raised {error}") from error
        raise
    events = _copies(machine)
    pitched = [event for event in events if event.route != "flat"]
    made = f"Copies with a pitch: {len(pitched)}. Flat copies: {len(events) - len(pitched)}."
    require(len(events) == len(pitched) == 1, "Use exactly one copy, with a pitch.", made)
    copy, arrived = events[0].copy, machine.download(dst, part.dtype, part.shape)
    if not np.array_equal(arrived, part):
        at = np.flatnonzero(arrived != part)[0]  # long lists are cut short, so start there
        holds, wanted = (brief(values.ravel()[at:].tolist()) for values in (arrived, part))
        detail = f"From value {at} on, dst holds {holds}, not {wanted}."
        raise Wrong(_wrong_argument(copy, array, part, advice) or "wrong values", detail)
    require(np.array_equal(given, array), CHANGED)
    gathers = "That gathers the values on the host first. Let the source's pitch skip the rest."
    require(array.strides[0] in (copy.src_pitch, copy.src_slice_pitch), gathers)
    return events[0]


def _copies(machine: pg.Machine) -> list[Any]:
    """The events of all the copies so far, each of which must have gone by the old router."""
    events = [event for event in machine.timeline.events if event.copy]
    same_router = all(e.route in ("flat", pg.before_fix(e.copy)) for e in events if e.copy)
    require(same_router, "Leave `machine.router` alone: users cannot change their runtime.")
    return events


def _wrong_argument(copy: pg.Copy, array: Any, part: Any, advice: dict[str, str]) -> str:
    """Name the first argument of a memcpy2d that is not as `part` needs it."""
    if copy.direction == "d2h":
        return "The destination comes first, and the source third."
    if copy.src_slice_pitch:  # a memcpy3d, whose arguments mean other things
        return ""
    height, width, pitch = len(array), part[0].nbytes, array.strides[0]
    if (copy.src_pitch, copy.dst_pitch) == (width, pitch):
        return "The two pitches are swapped. Each follows its own side: `dst`'s comes first."
    if (copy.width, copy.height) == (height, width):
        return "The width and the height are swapped."
    for name, right in dict(height=height, width=width, src_pitch=pitch, dst_pitch=width).items():
        if (yours := getattr(copy, name)) != right:
            if name != "height" and yours * array.itemsize == right:
                return f"Your `{name}` is {yours}. It counts elements, and must count bytes."
            return f"Your `{name}` is {yours}. {advice[name]}"
    return advice["src"] if copy.src_offset != part.ctypes.data - array.ctypes.data else ""


def _check_column(answer: Any, table: Any, column: int) -> None:
    _check_one_copy(answer, table, table[:, column : column + 1], COLUMN_ADVICE, column)


def _check_band(answer: Any, shape: tuple[int, int, int], first: int, count: int) -> None:
    volume = (np.arange(math.prod(shape)) % 251 + 1).astype(np.uint8).reshape(shape)
    band = volume[:, first : first + count]
    event = _check_one_copy(answer, volume, band, BAND_ADVICE, first, count)
    took = f"The {event.route} route takes {pg.format_time(event.seconds)} (simulated)."
    exhibit(f"{took} Submissions: {event.submissions:,}, of at most {len(volume)}.")
    advice = (
        "Every row of the volume is still a row of the copy. Within a slice, the rows that you "
        "want touch: could they be one row?"
    )
    require(event.submissions <= len(volume), advice)


def cost_per_row(rows_a: int, seconds_a: float, rows_b: int, seconds_b: float) -> float:
    return (seconds_b - seconds_a) / (rows_b - rows_a)


def _diagnose_slope(got: float, wanted: float, *timings: float) -> str:
    rows_a, seconds_a, rows_b, seconds_b = timings
    extra, mean_a, mean_b = seconds_b - seconds_a, seconds_a / rows_a, seconds_b / rows_b
    no_brackets = seconds_b - seconds_a / rows_b - rows_a
    slips = {
        -wanted: "The sign is wrong. Subtract the times and the rows in the same order.",
        1 / wanted: "That is rows per second. Turn it over.",
        extra: "That is the cost of all the extra rows. Divide by how many they are.",
        extra / rows_b: "Divide by the extra rows, not by all of them.",
        no_brackets: "Division comes before subtraction. Put brackets round each difference.",
    }
    for slip, diagnosis in slips.items():
        if math.isclose(got, slip):
            return diagnosis
    if math.isclose(abs(got), abs(mean_b - mean_a)):
        return "Dividing first cancels the cost of a row, not the latency. Subtract, then divide."
    if min(mean_a, mean_b) <= got <= max(mean_a, mean_b):
        return "That counts the latency as a cost of the rows. Subtract the timings to cancel it."
    return ""


def upload_image(machine: Any, dst: Any, dst_pitch: int, image: Any) -> None:
    rows, cols = image.shape
    padded = np.pad(image, ((0, 0), (0, -cols % 4)))
    machine.memcpy2d(dst, dst_pitch, padded, padded.shape[1], cols, rows)


def _given(machine: Any, dst: Any, dst_pitch: int, image: Any) -> None:
    rows, cols = image.shape
    machine.memcpy2d(dst, dst_pitch, image, cols, cols, rows, pinned=False)


def _check_image(answer: Any, rows: int, cols: int) -> None:
    machine = pg.Machine("mi300x", devices=1, router=pg.before_fix)
    image = np.random.default_rng(rows).integers(1, 256, (rows, cols), np.uint8)
    dst, pitch = machine.devices[0].malloc_pitch(cols, rows, "dst")
    given, start = image.copy(), machine.synchronize()
    try:
        answer(machine, dst, pitch, given)
    except pg.GpuError as error:
        copy = error.copy
        if copy and error.kind == "past the end" and (copy.height, copy.dst_offset) == (rows, 0):
            raise Wrong(_wrong_pitch(copy, pitch), f"It raised {error}") from error
        raise
    seconds, events = machine.synchronize() - start, _copies(machine)
    pitched = [event.copy for event in events if event.route != "flat"]
    arrived = machine.download(dst, np.uint8, (rows, pitch))[:, :cols]
    if wrong := int((arrived != image).any(axis=1).sum()):
        detail = f"{wrong} of {rows} rows are not what, or where, they should be."
        for dtype in ("float64", "float32", "int64", "int32"):
            widened = np.array_equal(arrived[0], image[0].astype(dtype).view(np.uint8)[:cols])
            advice = f"Your array holds {dtype}, not uint8, so its bytes are not the image's."
            require(not widened, advice, detail)
        advice = "Every row must arrive whole, and `dst_pitch` bytes after the one before."
        if arrived.any() and not pitched:
            advice = (
                "A flat copy spreads nothing out. Its source must have rows `dst_pitch` bytes "
                "apart already, and all of it must be sent."
            )
        elif np.array_equal(arrived[0], image[0]) and pitched[-1].height == rows:
            advice = _wrong_pitch(pitched[-1], pitch)
        raise Wrong(advice, detail)
    require(np.array_equal(given, image), CHANGED)

    slow = [event.copy for event in events if event.route == "row_by_row"]
    advice = "Each call costs a latency. Move all the rows in one or two."
    if len(slow) > 1:
        advice = "The rows go one by one, in several calls. That only adds time."
    elif slow:
        advice = (
            f"Pinned or not, rows go one by one at a pitch of {slow[0].src_pitch}: it is not a "
            "multiple of 4."
        )
    within_time(seconds, 0.5e-3, advice, "The upload")


def _wrong_pitch(copy: pg.Copy, dst_pitch: int) -> str:
    """For a copy that has all the rows but steps wrongly between them: which pitch is at fault."""
    if copy.dst_pitch != dst_pitch:
        return "The rows of `dst` are `dst_pitch` apart. Pass that pitch as it is."
    return (
        f"You say that rows are {copy.src_pitch} bytes apart, but in your source they are not. A "
        "pitch describes an array; it does not move its rows."
    )


EXERCISES = [
    Exercise(
        answer=row_layout,
        cases=[(150, 4, 256), (12, 4, 32), (64, 4, 256), (3, 2, 4)],
        diagnose=_diagnose_layout,
        picture=_draw_rows,
        hints=(
            "The width is the easy one: elements times their size. Draw the boundaries on a "
            "line, and lay a row along it.",
            "`math.ceil(width / align)` says how many whole blocks the row touches.",
        ),
        why="A row of 600 bytes touches three blocks of 256, so the next row can start at "
        "768. Only the 600 get copied.",
    ),
    Exercise(
        answer=upload_column,
        observe=_check_column,
        cases=[
            (np.arange(12, dtype=np.int32).reshape(3, 4), 1),
            (np.arange(1000, 1015, dtype=np.int16).reshape(5, 3), 2),
            (np.arange(0.5, 16).reshape(2, 8), 0),
        ],
        hints=(
            "A column is a rectangle one element wide. How far apart are its rows in `table`, "
            "and in `dst`?",
            "The width and `dst_pitch` are `table.itemsize`. `src_pitch` is a whole row of "
            "`table`, in bytes.",
        ),
        why="Each side has its own pitch: the source steps over a whole row, and the destination "
        "packs the values tightly. Copies of a million narrow rows really do arise this way.",
    ),
    Exercise(
        answer=cost_per_row,
        cases=[(10, 100e-6, 110, 900e-6), (2, 27.3e-6, 50, 421.7e-6), (400, 3e-3, 1, 7e-5)],
        tolerance=1e-6,
        diagnose=_diagnose_slope,
        hints=(
            "Both timings include the same latency. How can you make it cancel?",
            "Divide the extra time by the extra rows.",
        ),
        why="Subtracting cancels the fixed part and leaves the slope. If the slope is several "
        "microseconds a row whatever the width, each row is a submission.",
    ),
    Exercise(
        answer=upload_image,
        given=_given,
        observe=_check_image,
        cases=[(4000, 1001), (3000, 766)],
        hints=(
            "`dst_pitch` is already a multiple of 256. Which pitch is not a multiple of 4?",
            "Make a host copy with a few extra columns (`np.pad`), and pass its row length as "
            "`src_pitch`.",
        ),
        why="Both pitches must be multiples of 4, and the width may be anything. Another cure "
        "is a flat `memcpy` into a spare buffer and then a `memcpy2d` within the GPU, "
        "where there is no cliff. The clock does not count the time that NumPy takes to "
        "pad.",
    ),
    Exercise(
        answer=upload_band,
        observe=_check_band,
        cases=[((3, 4, 5), 1, 2), ((4, 7, 6), 2, 5), ((200, 64, 253), 8, 16)],
        hints=(
            "In the picture, the shaded rows of a slice touch. Read the picture as a 2-D "
            "rectangle: what are its width, height and pitch?",
            "Use `memcpy2d`, with one row for each slice. A row is `count * volume.shape[2]` "
            "bytes, and the source's pitch is the slice pitch.",
        ),
        why="The runtime does not notice that rows touch, but you can. With the slice pitch as "
        "the pitch, the copy is one submission if its pitches are aligned, and at worst one for "
        "each slice.",
    ),
]
