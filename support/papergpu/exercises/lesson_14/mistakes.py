"""Find what makes an answer raise an error or give wrong values: which copy, or which FFT."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

import papergpu as pg
from papergpu.exercises import Wrong, require

from .trial import Piece, Trial, twiddle_factors

ITEM = 16  # the bytes of a complex128
CHECK_PLANS = "Is each plan made for the shape of the brick that its buffer holds?"
CHECK_COPIES = "Does each copy start where the step before it left the piece?"
OWN_BRICK = (
    "Does each buffer go with its own brick? A buffer's place in its list is its brick's number, "
    "which need not be its GPU's."
)
OUTSIDE = (
    "An offset falls outside its buffer, or a copy does. `at` counts bytes from the corner of "
    "that buffer's own brick, not of the whole array."
)
OUTSIDE_SPARE = (
    "It runs past the end of a spare buffer. Each GPU counts its own room from 0. A packed piece "
    "has a pitch of `width` and takes `width * height` bytes, as `width` is in bytes already."
)
WRONG_GPU = (
    "A plan is for one GPU, and its buffer is on another. `pg.split` chooses GPU 0 unless you "
    "give it `devices=[...]`."
)
ONE_BRICK = "Plan on a layout of one brick: `pg.split(brick.shape, (1, 1), [brick.device])`."
# What each kind of error means in this lesson.
ERRORS: dict[Any, str] = {
    **dict.fromkeys(["past the end", "too small"], OUTSIDE),
    **dict.fromkeys(["input on another GPU", "output on another GPU"], WRONG_GPU),
    **dict.fromkeys(["cannot be cut", "not a tuple", "not a layout"], ONE_BRICK),
    "not an array": "`plan.run` is for a NumPy array. For a buffer, call `plan.execute`.",
    "inputs not a list": "A one-GPU plan takes its one buffer in a list: `[buffer]`.",
    "outputs not a list": "A plan that is not made with `in_place=True` needs a second list, of "
    "one output buffer.",
    "overlap": "A copy lands on the bytes that it reads. Give packed pieces and arriving ones "
    "separate parts of the spare buffer.",
    "another GPU's stream": "A stream takes only its own GPU's work. A copy between two GPUs may "
    "go in a stream of either.",
    "another GPU's event": "An event is recorded in a stream of its own GPU. `stream.record()` "
    "makes one there.",
    IndexError: "An index is past the end of its list. If you count on from one GPU to the next, "
    "wrap round after the last with `%`.",
}
AXES = {(): "no axis", (0,): "axis 0", (1,): "axis 1", (0, 1): "both axes"}


def copies_match_pieces(trial: Trial) -> None:
    """Fail the answer if a copy out of `inputs` or into `outputs` is not one of the pieces."""
    starts = {copy.src for copy in trial.copies if _ends(trial, copy)[0] is not None}
    landings = {copy.dst for copy in trial.copies if _ends(trial, copy)[1] is not None}
    if max(len(starts), len(landings)) > len(trial.inputs) * len(trial.outputs):
        return  # it cuts the pieces smaller, so its copies need not be like them
    for copy in trial.copies:
        require(
            not any(copy.src == piece.dst or copy.dst == piece.src for piece in trial.pieces),
            "The values go the wrong way. A copy takes its destination first, but an exchange "
            "takes its source first.",
            f"It copies from {copy.src.allocation.name} to {copy.dst.allocation.name}.",
        )
        if _ends(trial, copy) != (None, None):
            _matches_a_piece(trial, copy)
    _follow_packed(trial)


def _matches_a_piece(trial: Trial, copy: Piece) -> None:
    """Compare a copy with the piece that it is most like, of those that use the same buffers."""
    i, j = _ends(trial, copy)
    pieces, sides, route = trial.pieces, [], _route(trial, copy)
    if i is not None:
        pieces = [piece for piece in pieces if piece.src.allocation is copy.src.allocation]
        sides.append("src")
    if j is not None:
        pieces = [piece for piece in pieces if piece.dst.allocation is copy.dst.allocation]
        sides.append("dst")
    require(pieces, f"Those two bricks share nothing. {OWN_BRICK}", f"It copies {route}.")
    faults = min((list(_faults(copy, piece, sides)) for piece in pieces), key=len)
    if faults:
        why, figures = faults[0]
        if Counter(map(_with_offsets, trial.copies)) == Counter(map(_with_offsets, trial.pieces)):
            why = f"The offsets and sizes are right, but for other buffers. {OWN_BRICK}"
        raise Wrong(why, f"In the copy {route}, {figures}.")


def _faults(copy: Piece, piece: Piece, sides: list[str]) -> Iterator[tuple[str, str]]:
    """A diagnosis and its figures for each argument that is not the piece's, the plainest first.

    Only the `sides`, "src" or "dst", that lie in `inputs` or `outputs` can be compared.
    """
    mine, right = _with_offsets(copy)._asdict(), _with_offsets(piece)._asdict()
    pitches = [f"{side}_pitch" for side in sides if piece.height > 1]  # one row needs no pitch
    if copy.flat and any(right[pitch] > piece.width for pitch in pitches):
        why = "`memcpy` moves one unbroken run, but this piece's rows have gaps between them."
        yield f"{why} Use `memcpy2d`, or send a packed copy of it.", "there is no pitch"
    if copy.flat and copy.nbytes != piece.nbytes:
        why = "A flat copy takes the bytes of the whole piece: `width * height`."
        yield why, f"nbytes is {copy.nbytes}, and should be {piece.nbytes}"
    turned = (piece.height, piece.width), (piece.height * ITEM, piece.width // ITEM)
    for name in sides if copy.flat else ["width", "height", *pitches, *sides]:
        if mine[name] == right[name]:
            continue
        what, figures = f"`{name}`", f"{name} is {mine[name]}, and should be {right[name]}"
        if name in sides:
            row, column = divmod(right[name], right[f"{name}_pitch"])
            what = f"The offset into {what}"
            figures = f"the offset of {figures}: row {row}, column {column // ITEM} of that buffer"
        if name == "width" and (copy.width, copy.height) in turned:
            why = "Width and height are swapped. The width runs along axis 1, and comes first."
        elif name == "height" and copy.height == piece.height * ITEM:
            why = "The height counts rows, not bytes."
        elif name == "height":
            why = "`height` is not the piece's own number of rows."
        elif mine[name] * ITEM == right[name]:
            why = f"{what} counts elements, and should count bytes. A complex value takes 16."
        elif name == "width":
            why = "`width` is not the piece's own columns times 16 bytes."
        elif name in sides:
            why = (
                f"{what} is not the piece's corner. Count from its own brick's corner: a pitch for "
                "each row above, and 16 bytes for each column to the left."
            )
        elif (copy.src_pitch, copy.dst_pitch) == (piece.dst_pitch, piece.src_pitch):
            why = "The two pitches are swapped. Each comes right after its own buffer."
        else:
            why = (
                f"{what} is not the step from row to row in that buffer: its own brick's "
                "`strides[0]` times 16 bytes."
            )
        yield why, figures


def _follow_packed(trial: Trial) -> None:
    """Trace each piece through the answer's own buffers, and see that it ends at its own `dst`."""
    sent_flat = {copy.src for copy in trial.copies if copy.flat}
    holds = {piece.src: piece for piece in trial.pieces}  # the piece that starts at each pointer
    for copy in trial.copies:
        if copy.dst in sent_flat and copy.height > 1:
            require(
                copy.src.device == copy.dst.device,
                "Pack on the sender, `src.device`, so that the trip between GPUs is the flat one.",
                f"A piece on GPU {copy.src.device} is packed on GPU {copy.dst.device}.",
            )
            require(
                copy.dst_pitch <= copy.width,
                "A flat copy needs the packed rows to have no gaps. Pack at a pitch of `width`.",
                f"A piece {copy.width} bytes wide is packed at a pitch of {copy.dst_pitch}.",
            )
    if not holds.keys() <= {copy.src for copy in trial.copies}:
        return  # the pieces start elsewhere, as after an FFT that is not in place
    belongs = {piece.dst: piece for piece in trial.pieces}
    for copy in trial.copies:
        if copy.dst in belongs:
            require(
                holds.get(copy.src) == belongs[copy.dst],
                "A send does not match its pack. Send each piece from the very place where it "
                "was packed, to its own `dst`.",
                f"A copy to byte {copy.dst.offset} of {copy.dst.allocation.name} does not carry "
                "the piece that belongs there.",
            )
        elif copy.src in holds:
            holds[copy.dst] = holds[copy.src]


def every_piece_arrives(trial: Trial) -> None:
    """Fail the answer if no copy lands where one of the pieces belongs."""
    landed = {copy.dst for copy in trial.copies}
    missing = [piece for piece in trial.pieces if piece.dst not in landed]
    if missing == trial.pieces:  # which is no fault if they go to buffers of its own
        require(trial.sends, "Nothing is copied between GPUs, so no piece reaches its new owner.")
    elif missing:
        advice = "A piece is never sent. Every old brick sends to every new brick that it overlaps."
        if missing[0] not in trial.crossing:
            advice = (
                "The piece that stays on its GPU must be copied too: `outputs` are other buffers."
            )
        elif missing == [piece for piece in trial.pieces if _ends(trial, piece)[0] != 0]:
            advice = "Only the first old brick sends anything. Is a `return` inside its loop?"
        raise Wrong(advice, f"Nothing goes {_route(trial, missing[0])}.")


def _with_offsets(copy: Piece) -> Piece:
    """A copy's arguments, with an offset in place of each buffer."""
    return copy._replace(src=copy.src.offset, dst=copy.dst.offset)


def _ends(trial: Trial, copy: Piece) -> tuple[int | None, int | None]:
    """Which of `inputs` a copy reads, and which of `outputs` it writes. None is neither."""
    inputs = {buffer.allocation: i for i, buffer in enumerate(trial.inputs)}
    outputs = {buffer.allocation: j for j, buffer in enumerate(trial.outputs)}
    return inputs.get(copy.src.allocation), outputs.get(copy.dst.allocation)


def _route(trial: Trial, copy: Piece) -> str:
    i, j = _ends(trial, copy)
    old = "your own buffer" if i is None else f"inputs[{i}], which holds {trial.source.bricks[i]},"
    new = "your own buffer" if j is None else f"outputs[{j}], which holds {trial.target.bricks[j]}"
    return f"from {old} to {new}"


def why_not_the_spectrum(trial: Trial, got: NDArray[Any]) -> str:
    """The mistake in a 2-D FFT that would give these values."""
    x, rows, columns, ffts = trial.x, trial.source, trial.target, trial.ffts
    if not any(ffts):
        return "No FFT runs. Making a plan transforms nothing: call its `execute`."
    for before, after in product(AXES, AXES):  # the axes transformed before and after the exchange
        if not np.allclose(got, _by_bricks(columns, _by_bricks(rows, x, before), after)):
            continue
        if 0 in before or 1 in after:
            return (
                f"It transforms an axis that is cut: it takes {AXES[before]} of the row slabs, and "
                f"{AXES[after]} of the column slabs. A row slab holds only axis 1 whole, and a "
                "column slab only axis 0. With no `axes=`, a plan transforms both."
            )
        if before:
            return "The columns are never transformed. Do that to `outputs`, after the exchange."
        return (
            "The values that are sent have not had their rows transformed. Do that first, and send "
            "from the buffers that hold the result."
        )
    if min(ffts) != max(ffts):
        unlike = "The slabs are not all treated alike. Each GPU has one row FFT and one column FFT."
        return f"{unlike} GPU by GPU, yours runs {ffts}."
    if np.allclose(got, np.fft.ifft2(x, norm="forward")):
        return "The plans go in the wrong direction. Leave out `inverse=`."
    old, new = rows.bricks[0], columns.bricks[0]
    if old.size == new.size:
        misread = np.fft.fft(np.fft.fft(x)[new.slices].reshape(old.shape), axis=0)
        if np.allclose(got[new.slices].ravel(), misread.ravel()):
            return (
                "The column FFTs are planned for the row slabs. Plan for the shape of the brick "
                "that the buffer holds, which is now `target`'s."
            )
    return f"The result is not the FFT. {CHECK_PLANS} {CHECK_COPIES}"


def why_not_the_four_steps(trial: Trial, got: NDArray[Any]) -> str:
    """The missing or misplaced step of the four-step method that would give these values."""
    if np.isnan(got).any():
        return "`spare` is used while it is still empty. Begin by exchanging the table into it."
    x, fft, twiddles = trial.x, np.fft.fft, twiddle_factors(trial.x.shape)
    halfway = fft(x, axis=0) * twiddles
    doubles = (fft(x, axis=0).view(float) * twiddles.view(float)).view(complex)
    cut = _by_bricks(trial.source, _by_bricks(trial.target, x, (1,)) * twiddles, (0,))
    untwiddled = "That is the 2-D FFT. Multiply by the twiddles between the transforms."
    if any(event.kind == "kernel" for event in trial.work):
        untwiddled = (
            "The product is never used. `launch` leaves it in the first buffer of its list, and "
            "that is the one to exchange back, after the multiply."
        )
    for result, why in (
        (x, "`inputs` is unchanged. The result must end there, so exchange back."),
        (np.fft.fft2(x), untwiddled),
        (halfway, "The rows are never transformed. Do that last, after the exchange back."),
        (fft(x), "The rows of `inputs` are transformed as they came. Exchange back first."),
        (fft(x * twiddles), "The columns are never transformed. Do that before the multiply."),
        (fft(doubles), "The kernel multiplies floats. Give `launch` the argument `dtype=complex`."),
        (np.fft.fft2(x * twiddles), "The multiply is too early. It follows the column FFTs."),
        (np.fft.fft2(x) * twiddles, "The multiply must come before the row FFTs, not after."),
        (fft(fft(x) * twiddles, axis=0), "The rows went first. Here the columns must."),
        (cut, "It transforms the axes that are cut. A column slab holds axis 0 whole."),
    ):
        if np.allclose(got, result):
            return why
    return f"The result is not the FFT. {CHECK_PLANS} Is each step in turn?"


def _by_bricks(layout: pg.Layout, x: NDArray[Any], axes: tuple[int, ...]) -> NDArray[Any]:
    """`x` with each brick transformed on its own."""
    result = x.copy()
    for brick in layout.bricks if axes else ():
        result[brick.slices] = np.fft.fftn(x[brick.slices], axes=axes)
    return result
