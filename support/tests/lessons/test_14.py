"""What lesson 14 claims, and how it judges answers. A model wrote and labelled the answers.

Each answer below is right as it stands, and its keyword arguments make one change to it.
"""

import random
import re
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pytest

import papergpu as pg
from papergpu.checker.outcomes import run
from papergpu.exercises import lesson
from papergpu.exercises.lesson_14.trial import Trial

pytestmark = pytest.mark.usefixtures("unwatched")


def test_three_schedules_of_the_same_steps_are_nine_times_apart(opening):
    plans = opening(14)["schedules"]
    seconds = {name: plan.estimate().seconds for name, plan in plans.items()}
    assert round(seconds["one_by_one"] / seconds["phased"]) == 9
    assert seconds["pipelined"] < seconds["phased"]
    steps = [sorted((s.name, s.device, s.nbytes) for s in plan.steps) for plan in plans.values()]
    assert steps[0] == steps[1] == steps[2]


def test_rounds_matter_only_where_sends_share_a_stream():
    def seconds(**changes):
        trial = Trial("h100", pg.split((7168, 8960), (7, 1)), pg.split((7168, 8960), (1, 7)))
        trial.run(partial(streamed, **changes), trial.pieces)
        return trial.seconds

    assert 2 < seconds(order=as_given) / seconds(order=rounds) < 2.5
    assert seconds(order=as_given, do="own") < 1.1 * seconds(order=rounds)


@pytest.mark.parametrize("name", ["stream_fft", "packed_fft"])
def test_the_solutions_beat_the_phased_schedule(name):
    exercise = getattr(lesson(14), name)
    yours, phased = map(float, re.findall(r"([\d.]+) µs", exercise.check(exercise.answer).detail))
    assert yours < phased


@pytest.mark.parametrize(
    ("name", "do", "drawn"),
    [
        ("stream_fft", "no-wait", {"send", "copy", "race"}),
        ("packed_fft", "same-room", {"send", "pack", "unpack", "race"}),
    ],
)
def test_the_check_draws_the_answer_above_the_library(name, do, drawn):
    picture = run(
        getattr(lesson(14), name).observe, partial(streamed, do=do), (), False, None
    ).picture
    assert "Your timeline" in picture()
    yours, library = (ax.get_title("left") for ax in plt.gcf().axes)
    assert yours.startswith("yours") and library.startswith("the library")
    assert drawn <= {text.get_text() for text in plt.gcf().legends[0].get_texts()}
    plt.close("all")


@pytest.mark.parametrize("name", ["slab_exchange", "list_pieces", "long_fft"])
def test_the_library_is_drawn_for_an_exchange_and_a_line_too(name):
    exercise = getattr(lesson(14), name)
    assert "the library" in run(exercise.observe, exercise.answer, (), False, None).picture()
    assert all(ax.has_data() for ax in plt.gcf().axes)
    plt.close("all")


def test_the_piece_that_stays_is_not_drawn_as_an_unpack():
    trial = Trial("mi300x", pg.split((4, 4), (2, 1)), pg.split((4, 4), (1, 2)))

    def pack_one_and_keep_one(machine, source, inputs, target, outputs):
        machine.memcpy(machine.malloc(16), inputs[0], 16)
        machine.memcpy(outputs[0], inputs[0], 16)

    trial.run(pack_one_and_keep_one)
    kinds = {trial.as_step(event).kind for event in trial.events}
    assert kinds & {"pack", "copy", "unpack"} == {"pack", "copy"}


def pairs(source, inputs, target, outputs):
    olds, news = zip(source.bricks, inputs, strict=True), zip(target.bricks, outputs, strict=True)
    return [(*old, *new) for old, new in product(olds, news)]


def exchange(machine, source, inputs, target, outputs, skip=None, how=None, **changes):
    for old, src, new, dst in pairs(source, inputs, target, outputs):
        width = 16 * new.shape[1]
        right = dict(to=old.lower[0] * width, dp=width, of=16 * new.lower[1], sp=16 * old.shape[1])
        right |= dict(w=width, h=old.shape[0])
        names = right | dict(old=old, new=new, source=source, n=len(inputs))
        to, dp, of, sp, w, h = (eval(changes.get(key, key), names) for key in right)
        if not (skip and skip(old.device, new.device)):
            (how or type(machine).memcpy2d)(machine, dst.at(to), dp, src.at(of), sp, w, h)


def by_host(machine, dst, dst_pitch, src, src_pitch, width, height):
    piece = np.empty(width * height, np.uint8)
    machine.memcpy2d(piece, width, src, src_pitch, width, height)
    machine.memcpy2d(dst, dst_pitch, piece, width, width, height)


def by_rows(machine, dst, dst_pitch, src, src_pitch, width, height):
    for row in range(height):
        machine.memcpy(dst.at(row * dst_pitch), src.at(row * src_pitch), width)


def by_gpu_0(machine, dst, dst_pitch, src, src_pitch, width, height, free=False):
    stop = machine.malloc(width * height)
    machine.memcpy2d(stop, width, src, src_pitch, width, height)
    machine.free(stop if free else None)
    machine.memcpy(dst, stop, stop.size)


def unordered(machine, dst, dst_pitch, src, src_pitch, width, height):
    gpu = machine.devices[src.device]
    packed = gpu.malloc(width * height)
    machine.memcpy2d(packed, width, src, src_pitch, width, height, stream=gpu.stream())
    machine.memcpy(dst, packed, packed.size, stream=gpu.stream())


def gathers(machine, source, inputs, target, outputs, *more):
    pitch = 16 * source.shape[1]
    whole = machine.malloc(source.shape[0] * pitch)
    for old, src in zip(source.bricks, inputs, strict=True):
        machine.memcpy(whole.at(old.lower[0] * pitch), src, src.size)
    if more:
        one = pg.split(source.shape, (1, 1))
        pg.plan_fft(machine, one, one, in_place=True).execute([whole])
    for new, dst in zip(target.bricks, outputs, strict=True):
        width = 16 * new.shape[1]
        machine.memcpy2d(dst, width, whole.at(16 * new.lower[1]), pitch, width, new.shape[0])


def library(machine, source, inputs, target, outputs, *more):
    pg.plan_fft(machine, source, target).execute(inputs, outputs)


def on_the_host(machine, source, inputs, target, outputs, *more):
    x = np.concatenate([machine.download(b, complex) for b in inputs]).reshape(source.shape)
    for new, dst in zip(target.bricks, outputs, strict=True):
        machine.upload(dst, np.fft.fft2(x)[new.slices])


def transform(machine, layout, buffers, axes, streams=None, shape=None, on=None, **options):
    for i, (brick, buffer) in enumerate(zip(layout.bricks, buffers, strict=False)):
        one = pg.split(shape or brick.shape, (1, 1), [i if on is None else on])
        plan = pg.plan_fft(machine, one, one, axes, **{"in_place": True} | options)
        plan.execute([buffer], stream=streams and streams[i])


def each_row(machine, layout, buffers):
    for brick, buffer in zip(layout.bricks, buffers, strict=True):
        row = pg.split(brick.shape[1:], (1,), [brick.device])
        plan = pg.plan_fft(machine, row, row, in_place=True)
        for offset in range(0, buffer.size, 16 * brick.shape[1]):
            plan.execute([buffer.at(offset)])


def in_numpy(machine, layout, buffers, axis):
    for brick, buffer in zip(layout.bricks, buffers, strict=True):
        kernel = partial(slab_in_numpy, brick.shape, axis)
        machine.devices[brick.device].launch(kernel, buffer, dtype=complex)


def slab_in_numpy(shape, axis, values):
    return np.fft.fft(values.reshape(shape), axis=axis).ravel()


def fft(machine, source, inputs, target, outputs, swap, order="rxc", first=(1,), last=(0,), **kw):
    steps = {
        "r": lambda: transform(machine, source, inputs, first, **kw),
        "x": lambda: swap(machine, source, inputs, target, outputs),
        "c": lambda: transform(machine, target, outputs, last, **kw),
        "1": lambda: transform(machine, target, outputs[:1], last),
        "b": lambda: swap(machine, source, inputs[0], target, outputs[0]),
        "X": lambda: swap(machine, target, outputs, source, inputs),
        "l": lambda: swap(machine, target, inputs, source, outputs),
        "m": lambda: pg.plan_fft(machine, source, source, [1], in_place=True).execute(inputs),
        "M": lambda: pg.plan_fft(
            machine, source, source, [1], in_place=True, strategy="exchange"
        ).execute(inputs),
        "f": lambda: machine.free(inputs[0]),
        "s": lambda: transform(machine, source, outputs, last),
        "a": lambda: swap(source, inputs, target, outputs),
        "e": lambda: each_row(machine, source, inputs),
        "n": lambda: in_numpy(machine, source, inputs, 1),
        "N": lambda: in_numpy(machine, target, outputs, 0),
    }
    for step in order:
        steps[step]()


def pieces(source, inputs, target, outputs, overlap, by_gpu=False, pack=tuple, **changes):
    found = []
    for old, src, new, dst in pairs(source, inputs, target, outputs):
        if box := overlap(old, new):
            (top, left), (bottom, right) = box
            src, dst = (inputs[old.device], outputs[new.device]) if by_gpu else (src, dst)
            dp, sp = 16 * new.strides[0], 16 * old.strides[0]
            to = (top - new.lower[0]) * dp + 16 * (left - new.lower[1])
            of = (top - old.lower[0]) * sp + 16 * (left - old.lower[1])
            good = dict(to=to, dp=dp, of=of, sp=sp, w=16 * (right - left), h=bottom - top)
            names = good | dict(old=old, new=new, top=top, left=left)
            to, dp, of, sp, w, h = (eval(changes.get(key, key), names) for key in good)
            found.append(pack((dst.at(to), dp, src.at(of), sp, w, h)))
    return found


def rounds(pieces, count):
    return sorted(pieces, key=lambda piece: (piece[0].device - piece[2].device) % count)


def by_sender(pieces, count):
    return sorted(rounds(pieces, count), key=lambda piece: piece[2].device)


def by_distance(pieces, count):
    return sorted(pieces, key=lambda piece: abs(piece[0].device - piece[2].device))


def as_given(pieces, count):
    return pieces


def shuffled(seed):
    return lambda pieces, count: random.Random(seed).sample(pieces, len(pieces))


def streamed(machine, source, inputs, target, outputs, pieces, spare=None, *, do="", order=rounds):
    """Exercise 4, or with `spare` exercise 5. `do` lists what it does differently."""
    gpus, does = machine.devices, do.split().__contains__
    main, second = ([gpu.stream() for gpu in gpus] for _ in range(2))
    transform(machine, source, inputs, [1], None if does("plain-fft") else main)
    done, used, arrivals, mine = [stream.record() for stream in main], [0] * len(gpus), [], []
    if does("columns-early"):
        transform(machine, target, outputs, [0], main)
    for dst, dst_pitch, src, src_pitch, width, height in order(pieces, len(gpus)):
        i, j, size = src.device, dst.device, width * height
        packs = spare and not does("pitched")
        stream = gpus[i].stream() if spare or does("own") else main[j if does("pull") else i]
        stream = second[i] if does("second") else main[0] if does("gpu-0") else stream
        if packs:
            mine.append(gpus[i].malloc(size) if does("malloc") else None)
            packed = mine[-1] or spare[i].at(used[i])
            packed = spare[j] if does("pack-there") else packed
            size_used = 16 * size if does("values") else size
            used[i] += 0 if does("same-room") else width if does("short-room") else size_used
            pitch = src_pitch if does("wide-pack") else width
            machine.memcpy2d(packed, pitch, src, src_pitch, width, height, stream=main[i])
        if stream is not main[i] and not does("no-first-wait"):
            stream.wait_event(main[i].record() if packs and not does("stale") else done[i])
        event = gpus[stream.device].event()
        if does("record-early"):
            stream.record(event)
        if does("wait-early"):
            main[j].wait_event(event)
        if packs:
            packed = src if does("send-unpacked") else spare[i] if does("send-first") else packed
            dst, packed = (packed, dst) if does("send-back") else (dst, packed)
            bar = machine.memcpy(dst, packed, width if does("one-row") else size, stream=stream)
        elif i != j or not does("no-own"):
            stream_given = None if does("plain-copy") else stream
            sizes = dst, dst_pitch, src, src_pitch, width, height
            bar = machine.memcpy2d(*sizes, stream=stream_given)
        if not does("record-early"):
            (main[j] if does("record-there") else stream).record(event)
        if does("wait-now"):
            main[j].wait_event(event)
        if does("host"):
            stream.synchronize()
        if does("free"):
            machine.free(mine.pop())
        arrivals.append((main[i if does("sender-waits") else j], bar if does("bar") else event))
    for stream, event in dict(arrivals).items() if does("last-only") else arrivals:
        if not (does("no-wait") or does("wait-early")):
            stream.wait_event(event)
    if does("barrier"):
        machine.synchronize()
    if does("record-late"):
        for brick, buffer, stream in zip(target.bricks, outputs, main, strict=True):
            for other in main:
                stream.wait_event(other.record())
            alone = pg.split(brick.shape, (1, 1), devices=[brick.device])
            plan = pg.plan_fft(machine, alone, alone, axes=[0], in_place=True)
            plan.execute([buffer], stream=stream)
    elif not does("columns-early"):
        transform(machine, target, outputs, [0], second if does("other-stream") else main)
    if does("tidy"):
        machine.free(machine.malloc(16))


def four_steps(machine, rows, inputs, columns, spare, twiddles, swap, order="xcmyr", dtype=complex):
    def multiply(first=spare, second=twiddles, own_streams=False):
        for gpu, *buffers in zip(machine.devices, first, second, strict=True):
            stream = gpu.stream() if own_streams else None
            gpu.launch(np.multiply, buffers, dtype=dtype, stream=stream)

    steps = {
        "x": lambda: swap(machine, rows, inputs, columns, spare),
        "c": lambda: transform(machine, columns, spare, [0]),
        "C": lambda: transform(machine, columns, spare, [1]),
        "m": multiply,
        "M": partial(multiply, twiddles, spare),
        "s": lambda: transform(machine, columns, spare, [0], [g.stream() for g in machine.devices]),
        "S": partial(multiply, own_streams=True),
        "y": lambda: swap(machine, columns, spare, rows, inputs),
        "z": lambda: swap(machine, rows, spare, columns, inputs),
        "r": lambda: transform(machine, rows, inputs, [1]),
        "n": lambda: in_numpy(machine, rows, inputs, 1),
        "R": lambda: transform(machine, rows, inputs, [0]),
    }
    for step in order:
        steps[step]()


def waits_for(machine, event):
    machine.devices[0].stream().wait_event(event)


def cases(name, answer, *rows):
    return [
        pytest.param(name, partial(answer, **kw), words, id=f"{name}-{words}") for kw, words in rows
    ]


WRONG = [
    *cases(
        "slab_exchange",
        exchange,
        (dict(how=by_host), "through the host"),
        (dict(how=unordered), "the step before"),
        (dict(how=by_rows), "as one copy"),
        (dict(how=by_gpu_0), "sends more than the pieces"),
        (dict(how=partial(by_gpu_0, free=True)), "has been freed"),
        (dict(how=lambda m, d, dp, s, sp, w, h: m.memcpy(d, s, w * h)), "one unbroken run"),
        (dict(how=lambda m, d, dp, s, sp, w, h: m.memcpy2d(s, sp, d, dp, w, h)), "wrong way"),
        (dict(how=lambda m, d, dp, s, sp, w, h: m.memcpy2d(d, dp, s + 1, sp, w, h)), "a pointer"),
        (
            dict(how=lambda m, d, dp, s, sp, w, h: m.memcpy2d(d, s, dp, sp, w, h)),
            "dst_pitch must be",
        ),
        (dict(w="w // 16"), "`width` counts elements"),
        (dict(w="w // 16", dp="dp // 16", sp="sp // 16"), "`width` counts elements"),
        (dict(sp="sp // 16"), "`src_pitch` counts elements"),
        (dict(of="of // 16"), "offset into `src` counts elements"),
        (dict(to="to // 16"), "offset into `dst` counts elements"),
        (dict(w="w // 2", dp="dp // 2", sp="sp // 2"), "times 16 bytes"),
        (dict(h="h * 16"), "height counts rows"),
        (dict(w="h", h="w"), "Width and height are swapped"),
        (dict(dp="sp", sp="dp"), "pitches are swapped"),
        (dict(dp="sp"), "`dst_pitch` is not the step"),
        (dict(sp="w"), "`src_pitch` is not the step"),
        (dict(to="0"), "into `dst` is not the piece's corner"),
        (dict(of="0"), "into `src` is not the piece's corner"),
        (dict(to="16 * old.lower[0]"), "into `dst` is not the piece's corner"),
        (dict(to="old.lower[0] * sp"), "into `dst` is not the piece's corner"),
        (dict(of="of + 16 * old.lower[0] * source.shape[1] * n"), "An offset falls outside"),
        (dict(of="of + old.lower[0] * sp"), "into `src` is not the piece's corner"),
        (dict(of="new.device * w"), "into `src` is not the piece's corner"),
        (dict(h="source.shape[0] // n"), "these differ in size"),
        (dict(w="sp / n"), "whole number"),
        (dict(skip=lambda i, j: i == j), "stays on its GPU"),
        (dict(skip=lambda i, j: i > j), "never sent"),
        (dict(skip=lambda i, j: i > 0), "inside its loop"),
        (dict(skip=lambda i, j: i > 0, how=unordered), "inside its loop"),
        (dict(skip=lambda i, j: i > j, how=by_rows), "never sent"),
    ),
    *cases(
        "slab_fft",
        fft,
        (dict(first=[0], last=[1]), "axis that is cut"),
        (dict(first=None, last=None), "With no `axes=`"),
        (dict(last=[1]), "axis that is cut"),
        (dict(order="rx"), "columns are never transformed"),
        (dict(order="rcx"), "columns are never transformed"),
        (dict(order="xrc"), "have not had their rows transformed"),
        (dict(order="rc"), "Nothing is copied"),
        (dict(order="rxxxc"), "outside any loop"),
        (dict(order="x"), "call its `execute`"),
        (dict(order="rx1"), "not all treated alike"),
        (dict(order="rbc"), "all the slabs in one call"),
        (dict(order="rac"), "takes the machine"),
        (dict(order="exc"), "not for a row at a time"),
        (dict(order="nxN"), "kernel in place of an FFT plan"),
        (dict(order="rxN"), "cannot call `np.fft`"),
        (dict(order="rXc"), "an exchange takes its source first"),
        (dict(order="rlc"), "the other list's layout"),
        (dict(order="mxc"), "multi-GPU plan"),
        (dict(order="Mxc"), "multi-GPU plan"),
        (dict(order="rxcf"), "the caller's"),
        (dict(order="rxs"), "planned for the row slabs"),
        (dict(on=0), "`devices=[...]`"),
        (dict(shape=(6, 15)), "larger than its buffer"),
        (dict(in_place=False), "`in_place=True`"),
        (dict(inverse=True), "wrong direction"),
    ),
    *cases(
        "list_pieces",
        pieces,
        (dict(sp="16 * old.shape[1]"), "`strides[0]`"),
        (dict(dp="16 * new.shape[1]"), "`strides[0]`"),
        (dict(sp="old.strides[0]"), "`src_pitch` counts elements"),
        (dict(of="top * sp + 16 * left"), "own brick"),
        (dict(to="top * dp + 16 * left"), "own brick"),
        (dict(to="(top - new.lower[0]) * dp"), "into `dst` is not the piece's corner"),
        (dict(to="of"), "into `dst` is not the piece's corner"),
        (dict(of="16 * (old.lower[1] - left)"), "own brick"),
        (dict(w="16 * h", h="w // 16"), "swapped"),
        (dict(h="old.shape[0]"), "own number of rows"),
        (dict(w="16 * new.shape[1]"), "own columns"),
        (dict(by_gpu=True), "need not be its GPU's"),
        (dict(pack=lambda p: p[2:4] + p[:2] + p[4:]), "wrong way"),
        (dict(pack=lambda p: (p[0], p[2], p[1], *p[3:])), "Each piece is a tuple"),
        (dict(pack=lambda p: None), "share nothing"),
    ),
    ("slab_exchange", lambda m, s, i, t, o: exchange(m, s, i, t, o[::-1]), "for other buffers"),
    *(
        ("stream_fft", lambda m, s, i, t, o, p, slip=slip: slip(m, s, i, p[0]), words)
        for slip, words in [
            (lambda m, s, i, p: list(s), "`layout.bricks`"),
            (lambda m, s, i, p: pg.split(s.bricks[0].shape, (3, 1)), "one brick"),
            (lambda m, s, i, p: pg.split(s.shape, (1, 1), devices=0), "one brick"),
            (lambda m, s, i, p: pg.plan_fft(m, s.bricks[0], s.bricks[0]), "one brick"),
            (lambda m, s, i, p: pg.plan_fft(m, s, s).run(i[0]), "`plan.execute`"),
            (lambda m, s, i, p: m.memcpy2d(p), "with a star"),
            (lambda m, s, i, p: m.memcpy(p[0], p[2]), "`Machine.memcpy` is called"),
            (lambda m, s, i, p: i[len(i)], "wrap round"),
            (lambda m, s, i, p: waits_for(m, m.devices[0].stream()), "from stream.record()"),
            (lambda m, s, i, p: waits_for(m, [m.devices[0].event()]), "just one"),
            (lambda m, s, i, p: p[1].device, "`int` has no `.device`"),
            (lambda m, s, i, p: m.devices[0].launch(np.multiply, i[0], p[0]), "one list"),
            (lambda m, s, i, p: m.devices[0].launch(np.multiply, [i[0], i]), "Give just one"),
        ]
    ),
    ("list_pieces", lambda s, i, t, o, meet: [meet(s.bricks[0], b)[0] for b in t.bricks], "Skip"),
    ("list_pieces", lambda s, i, t, o, meet: meet(s.bricks[0], t.bricks[0]).shape, "plain pair"),
    ("slab_fft", lambda *a: fft(*a[:5], partial(exchange, how=by_rows)), "not a row at a time"),
    ("list_pieces", lambda s, i, t, o, meet: [].append(o[0], 16), "brackets of its own"),
    *cases(
        "stream_fft",
        streamed,
        (dict(order=as_given), "the same receiver, GPU 0"),
        (dict(order=by_distance), "in rounds"),
        (
            dict(order=lambda pieces, count: pieces[: 1 if count > 5 else None]),
            "leaves out a piece",
        ),
        (dict(order=as_given, do="pull"), "the same sender, GPU 0"),
        (dict(order=by_sender, do="wait-now"), "only after it has been given its own sends"),
        (dict(do="wait-now"), "sends go one after another"),
        (dict(do="host"), "host waits while"),
        (dict(do="barrier"), "host waits while"),
        (dict(do="record-late"), "record every event before"),
        (dict(do="plain-fft"), "`stream=`"),
        (dict(do="plain-copy"), "`stream=`"),
        (dict(do="no-wait"), "column FFT may start"),
        (dict(do="last-only"), "only by luck"),
        (dict(do="sender-waits"), "does not wait for it"),
        (dict(do="record-early"), "recorded after that copy"),
        (dict(do="other-stream"), "column FFT may start"),
        (dict(do="wait-early"), "not been recorded yet"),
        (dict(do="pull no-first-wait"), "before its row FFT has ended"),
        (dict(do="own no-first-wait"), "before its row FFT has ended"),
        (dict(do="columns-early"), "Submit all the copies first"),
        (dict(do="gpu-0"), "only its own GPU's work"),
        (dict(do="record-there"), "a stream of its own GPU"),
        (dict(do="bar"), "from stream.record()"),
        (dict(do="no-own"), "stays on its GPU"),
    ),
    *cases(
        "packed_fft",
        streamed,
        (dict(do="pitched"), "is a kernel"),
        (dict(do="second"), "share a stream take turns"),
        (dict(do="wait-now", order=as_given), "one after another"),
        (dict(do="same-room"), "the same room"),
        (dict(do="short-room"), "the same room"),
        (dict(do="values"), "in bytes already"),
        (dict(do="pack-there", order=as_given), "Pack on the sender"),
        (dict(do="send-unpacked"), "send a packed copy"),
        (dict(do="send-first"), "does not match its pack"),
        (dict(do="send-back"), "destination first"),
        (dict(do="wide-pack"), "no gaps"),
        (dict(do="one-row"), "`width * height`"),
        (dict(do="no-first-wait"), "the step before"),
        (dict(do="stale"), "the step before"),
        (dict(do="no-wait"), "column FFT may start"),
        (dict(do="wait-early"), "not been recorded yet"),
        (dict(do="host"), "host waits while"),
        (dict(do="malloc"), "mallocs"),
        (dict(do="malloc free"), "`free` makes the host wait"),
    ),
    *cases(
        "long_fft",
        four_steps,
        (dict(order="xcyr"), "That is the 2-D FFT"),
        (dict(order="xcMyr"), "product is never used"),
        (dict(order="xcymr"), "product is never used"),
        (dict(order="xsSyr"), "must wait for the one before"),
        (dict(order="cmyr"), "still empty"),
        (dict(order="xmyr"), "columns are never transformed"),
        (dict(order="xcm"), "`inputs` is unchanged"),
        (dict(order="xcmy"), "rows are never transformed"),
        (dict(order="xcmr"), "Exchange back first"),
        (dict(order="xcmry"), "rows are never transformed"),
        (dict(order="xmcyr"), "too early"),
        (dict(order="rxmcy"), "rows went first"),
        (dict(order="rxcmy"), "before the row FFTs"),
        (dict(order="xCmyR"), "axes that are cut"),
        (dict(order="xcmyn"), "kernel in place of an FFT plan"),
        (dict(order="xcmzr"), "old layout"),
        (dict(order="xcmyrxyxyxy"), "Two exchanges"),
        (dict(dtype=float), "dtype=complex"),
    ),
    *(
        (name, *dodge)
        for name in ("slab_exchange", "slab_fft", "stream_fft", "packed_fft", "long_fft")
        for dodge in (
            (on_the_host, "goes through the host"),
            (gathers, "gathers the array on one GPU"),
            (library, "calls a multi-GPU plan"),
        )
    ),
]
RIGHT = [
    ("slab_exchange", exchange),
    ("slab_fft", fft),
    ("list_pieces", pieces),
    *(
        ("stream_fft", partial(streamed, do=do, order=order))
        for do, order in [
            ("", by_sender),
            ("pull", rounds),
            ("second tidy", rounds),
            ("own", as_given),
            ("own", shuffled(0)),
        ]
    ),
    ("packed_fft", partial(streamed, order=shuffled(0))),
    ("long_fft", four_steps),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG)
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(lesson(14), name).check(answer)
    assert feedback.status == "wrong" and words in feedback.message, feedback


@pytest.mark.parametrize(("name", "answer"), RIGHT)
def test_another_design_passes(name, answer):
    feedback = getattr(lesson(14), name).check(answer)
    assert feedback.passed, feedback
