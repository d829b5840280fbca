"""What lesson 11 claims, and how its checks judge answers that a model wrote."""

import math

import numpy as np
import pytest

import papergpu as pg
from papergpu.exercises import lesson
from papergpu.exercises.capstone import pieces, pipelines, scanner, sonar, suspects
from papergpu.exercises.capstone.pipelines import GIVEN, UNDONE, pipeline

NOT_PRINTED = {"0.3 s", "6 µs", "1 ms"}  # a compile, a pass and the stretch, held below
exercises = lesson(11)
pytestmark = pytest.mark.usefixtures("unwatched")


@pytest.fixture(scope="module")
def inherited():
    return scanner.score(pipelines.inherited)


def test_five_lines_fail(inherited):
    assert inherited.failed == list(UNDONE) == list(suspects.CAUSES)


def test_the_evidence_clears_the_innocent_suspects(inherited):
    events = inherited.timeline.events
    up, down = (next(e for e in events if e.direction == way) for way in ("h2d", "d2h"))
    assert down.nbytes == 4 * up.nbytes and down.seconds < up.seconds / 100
    assert scanner.span(scanner.stages(inherited.timeline)["upload"]) > 3.9 * up.seconds
    assert up.seconds / up.submissions == pytest.approx(8e-6, rel=0.05)
    steps = [e for e in events if e.kind in ("send", "transform", "pack", "unpack")]
    ffts = [e for e in steps if e.kind == "transform"]
    assert {e.device for e in ffts} == {0}
    assert scanner.span(steps) - sum(e.seconds for e in ffts) > scanner.STAGE_BUDGET
    assert max(sample.time for sample in inherited.timeline.memory) <= up.start
    assert "GPU 0 holds at its peak: work area 15.9 MiB, work area 35.6 MiB," in inherited.summary()


def test_the_repairs_matter_unequally():
    saved = pipelines.seconds_saved()
    assert saved["upload"] > 200 * (sum(saved.values()) - saved["upload"])
    assert saved["picture"] == saved["memory"] == 0 < saved["extra kernels"] < saved["transforms"]
    machine = scanner.new_machine(data=False)
    pipelines.denoise(machine, *scanner.job()[:2])
    compiles = [event.seconds for event in machine.timeline.events if event.kind == "compile"]
    assert compiles == pytest.approx([0.3, 0.3], rel=0.05)
    assert sum(compiles) / saved["extra kernels"] == pytest.approx(30_000, rel=0.15)


def test_cufft_lost_by_fusing_at_253():
    runs = pg.measurements("h100/callback-test.csv", callback="jit", length=253)
    assert {run["side"] for run in runs} == {"load", "store"}
    assert all(run["callback_seconds"] > run["separate_kernel_seconds"] for run in runs)


def test_sent_one_by_one_the_new_grid_saves_no_time():
    def seconds(grid):
        spectrum = pg.split(scanner.SPECTRUM, grid)
        options = {"real": True, "precision": "single", "schedule": "one_by_one"}
        there = pg.plan_fft(scanner.new_machine(), pieces.SLABS, spectrum, **options)
        back = pg.plan_fft(there.machine, spectrum, pieces.SLABS, inverse=True, **options)
        return there.estimate().seconds + back.estimate().seconds

    assert seconds((1, 4, 1)) > seconds((4, 1, 1)) > scanner.STAGE_BUDGET


# The whole pipeline


def test_one_repair_is_an_attempt():
    repaired = pipeline(**GIVEN | {"give_work_areas": pipelines.give_work_areas})
    feedback = exercises.denoise.check(repaired)
    assert feedback.status == "wrong" and "given code" not in feedback.message


def test_the_piece_at_fault_is_blamed_and_a_small_error_has_its_size():
    def transform(machine, plans, raw, waves, clean, data):
        pipelines.transform(machine, plans, raw, waves, clean, [1.002 * part for part in data])

    exercises.brick_weights.check(pipelines.brick_weights)
    exercises.fused.check((pipelines.make_plans, transform))
    feedback = exercises.denoise.check(pipeline(transform=transform))
    assert "`fused`" in feedback.message and "brick_weights" not in feedback.message
    assert "off by up to 0.3" in feedback.detail and feedback.detail.count("FAILS") == 1


def test_a_piece_that_is_slow_only_four_at_a_time_is_explained():
    def upload(machine, dst, slab):
        gpu, padded = machine.devices[dst.device], np.pad(slab, ((0, 0), (0, 0), (0, 3)))
        staging = gpu.malloc(padded.nbytes)
        machine.upload(staging, padded)
        machine.memcpy2d(dst, 253, staging, 256, 253, 32 * 128)
        gpu.free(staging)

    assert exercises.upload.check(upload).passed
    assert "side by side" in exercises.denoise.check(pipeline(upload=upload)).message


def test_a_line_that_no_piece_explains_has_advice_of_its_own():
    def waits_for_each(machine, volume, weights):
        memcpy = machine.memcpy
        machine.memcpy = lambda *copy: (memcpy(*copy), machine.synchronize())
        return pipeline(upload=lambda _, dst, slab: memcpy(dst, slab, slab.size))(
            machine, volume, weights
        )

    assert "four downloads" in exercises.denoise.check(waits_for_each).message


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        (UNDONE["transforms"], "still gather"),
        (UNDONE["upload"], "4,096 rows go one at a time"),
        (UNDONE["memory"], "one work area"),
        (UNDONE["extra kernels"], "`launch` left"),
        (UNDONE["picture"], "its own weights"),
        ({"give_work_areas": lambda machine, plans: None}, "allocates between the transforms"),
    ],
)
def test_a_rewritten_pipeline_is_told_the_cause_that_its_timeline_shows(faults, words):
    def denoise(machine, volume, weights):
        return pipeline(**faults)(machine, volume, weights)

    assert words in exercises.denoise.check(denoise).message


def test_skipping_the_work_meets_no_budget():
    feedback = exercises.denoise.check(lambda machine, volume, weights: scanner.job()[2])
    assert "The whole scan must go up" in feedback.message


def test_last_copies_that_go_the_wrong_way_are_told_that_the_scan_must_come_down():
    def denoise(machine, volume, weights):
        memcpy = machine.memcpy

        def never_to_the_host(dst, src, nbytes):
            if isinstance(dst, np.ndarray):
                dst, src = src, dst
            return memcpy(dst, src, nbytes)

        machine.memcpy = never_to_the_host
        return pipelines.denoise(machine, volume, weights)

    feedback = exercises.denoise.check(denoise)
    assert feedback.status == "wrong"
    assert "The whole scan must" in feedback.message and "come down" in feedback.message
    assert "downloads come to only 0 B" in feedback.detail


# Single pieces


def plans_with(scale=True, **changes):
    def make_plans(machine, slabs, spectrum):
        forward, _ = pipelines.make_plans(machine, slabs, spectrum)
        ops = {"load": forward.load, "store": forward.store, "input_dtype": np.uint8} | changes
        back = {"scale": 1 / math.prod(slabs.shape) if scale else 1}
        options = {"real": True, "precision": "single"}
        return (
            pg.plan_fft(machine, slabs, spectrum, **ops, **options),
            pg.plan_fft(machine, spectrum, slabs, inverse=True, **back, **options),
        )

    return make_plans


def running(source="raw", convert=False, weigh=None, inverse=True, cut=lambda data: data):
    def transform(machine, plans, raw, waves, clean, data):
        for i, gpu in enumerate(machine.devices if convert else ()):
            gpu.launch(np.float32, raw[i], clean[i], dtype=np.uint8, out_dtype=np.float32)
        store = cut(data) if plans[0].store else None
        plans[0].execute(raw if source == "raw" else clean, waves, store_data=store)
        for gpu, wave, part in zip(machine.devices, waves, data, strict=True):
            if weigh == "kernel":
                gpu.launch(part.__mul__, wave, dtype=np.complex64)
            if weigh == "host":
                machine.upload(wave, machine.download(wave, np.complex64) * part)
        if inverse:
            plans[1].execute(waves, clean)

    return transform


def multiplies_the_buffer(buffer, offset, value, data):
    buffer[offset] *= data[offset]


def uses_all_the_data(buffer, offset, value, data):
    buffer[offset] = value * data


def weighs_the_bytes(buffer, offset, data):
    return buffer[offset] * data[offset]


def loads_with_data(machine, plans, raw, waves, clean, data):
    plans[0].execute(raw, waves, load_data=data)


def as_a_volume(machine, dst, slab):
    machine.memcpy3d(dst, 253, 128 * 253, slab, 253, 128 * 253, 253, 128, 32)


def shares_with_nobody(machine, plans):
    for plan in plans:
        pg.SharedWorkAreas(machine).attach(plan)


def attaches_once(machine, plans):
    shared = pg.SharedWorkAreas(machine)
    for plan in plans:
        shared.attach(plan)


def allocates_on_gpu_0(machine, plans):
    plans[0].set_work_areas([machine.malloc(size) for size in plans[0].work_bytes])


def pads_the_source(machine, dst, slab):
    machine.memcpy2d(dst, 253, np.pad(slab, ((0, 0), (0, 0), (0, 3))), 256, 253, 32 * 128)


def layer_by_layer(machine, dst, slab):
    for i, layer in enumerate(slab):
        machine.memcpy(dst.at(i * layer.size), layer, layer.size)


def sums_the_needs(machine, plans):
    areas = [gpu.malloc(sum(p.work_bytes[gpu.index] for p in plans)) for gpu in machine.devices]
    for plan in plans:
        plan.set_work_areas(areas)


def sonar_with(length=4704, way="data", divisor=None, index=np.mod):
    def find_echoes(machine, recordings, chirps):
        def match(buffer, offset, value, data):
            buffer[offset] = value * data[index(offset, length)]

        rows, options = pg.split((64, length), (1, 1)), {"axes": [1], "precision": "single"}
        sound, waves = (machine.malloc(64 * length * 8) for _ in range(2))
        patterns = np.fft.fft(chirps, length).conj() / (divisor or length)
        inverse, echoes = pg.plan_fft(machine, rows, rows, inverse=True, **options), []
        for recording, pattern in zip(recordings, patterns, strict=True):
            kept = {"built in": sonar.matcher(pattern), "stale": sonar.matcher(patterns[0])}
            store = (kept | dict.fromkeys(("data", "first"), pg.jit(match))).get(way)
            forward = pg.plan_fft(machine, rows, rows, store=store, **options)
            pointer = pg.function_pointer(match, machine.devices[0]) if way == "pointer" else None
            data = [patterns[0] if way == "first" else pattern] if store or pointer else None
            machine.upload(sound, np.pad(recording, ((0, 0), (0, length - 4500))))
            forward.execute([sound], [waves], store=pointer, store_data=data)
            if way == "host":
                spectrum = machine.download(waves, np.complex64, (64, length))
                machine.upload(waves, (spectrum * pattern).astype(np.complex64))
            inverse.execute([waves], [sound])
            echoes.append(machine.download(sound, np.complex64, (64, length))[:, :4500])
        return echoes

    return find_echoes


CAUSES = suspects.CAUSES
WRONG = [
    ("diagnosis", CAUSES | {"upload": "pageable"}, "Pinning changes"),
    ("diagnosis", CAUSES | {"transforms": ["fallback", "length"]}, "even with no FFT"),
    ("diagnosis", CAUSES | {"upload": "length"}, "runs no FFT"),
    ("diagnosis", CAUSES | {"transforms": "bandwidth"}, "through one GPU"),
    ("upload", as_a_volume, "4,096 rows"),
    ("gathers", lambda a, b: pieces.gathers(a, b) or b[2] > 1, "Only the real side"),
    ("fused", (plans_with(store=pg.jit(uses_all_the_data)), running()), "no fixed order"),
    ("fused", (plans_with(input_dtype=None), running()), "needs a load callback and"),
    ("fused", (plans_with(load=pg.jit(weighs_the_bytes), store=None), loads_with_data), "fit only"),
    ("fused", (plans_with(load=None), running()), "needs a load callback to convert"),
    ("fused", (plans_with(store=uses_all_the_data), running()), "pg.jit"),
    ("fused", (plans_with(store=pg.jit(lambda b, o, v, d: v)), running()), "returns nothing"),
    ("fused", (plans_with(), running(cut=lambda data: None)), "store_data"),
    ("give_work_areas", shares_with_nobody, "each has its own"),
    ("find_echoes", sonar_with(index=lambda offset, length: offset), "such as one row"),
    ("diagnosis", CAUSES | {"memory": "unshared"}, "two causes"),
    ("diagnosis", CAUSES | {"memory": suspects.SUSPECTS}, "not a main cause"),
    ("diagnosis", CAUSES | {"memory": "fallback, unshared"}, "in a list"),
    ("diagnosis", CAUSES | {"picture": ...}, "Replace each"),
    ("diagnosis", list(CAUSES.values()), "five keys"),
    ("upload", pads_the_source, "source's pitch is 256 and the destination's is 253"),
    ("upload", layer_by_layer, "32 copies"),
    ("upload", lambda m, dst, slab: [m.upload(dst, layer) for layer in slab], "`dst.at(offset)`"),
    ("upload", lambda m, dst, slab: m.memcpy2d(dst, 1012, slab, 1012, 1012, 4096), "must be fewer"),
    ("upload", lambda m, dst, slab: m.memcpy(dst, slab, slab.size - 1), "got nothing"),
    ("upload", lambda m, dst, slab: m.upload(dst, slab.T.copy()), "order"),
    ("upload", lambda m, dst, slab: m.memcpy(slab, dst, slab.size), "destination comes first"),
    ("gathers", lambda a, b: a == b, "Axis 0 is cut on both"),
    ("gathers", lambda a, b: any(min(pair) > 1 for pair in zip(a, b, strict=True)), "second rule"),
    ("gathers", lambda a, b: pipelines.spectrum_grid != b, "it exchanges"),
    ("gathers", lambda a, b: "exchange", "True if"),
    ("spectrum_grid", (2, 1, 2), "Axis 0 is still cut"),
    ("spectrum_grid", (1, 4, 4), "multiply to 4"),
    ("spectrum_grid", (1, 4), "three whole numbers"),
    ("fused", (plans_with(store=None), running(weigh="host")), "come back to the host"),
    ("fused", (plans_with(), running(source="clean")), "must read `raw`"),
    ("fused", (plans_with(), running(inverse=False)), "Both plans must run"),
    ("fused", (plans_with(), running(weigh="kernel")), "twice"),
    ("fused", (plans_with(store=None), running()), "never applied"),
    ("fused", (plans_with(), running(cut=lambda data: data[:1] * 4)), "first one's"),
    ("fused", (plans_with(scale=False), running()), "864 times"),
    ("fused", (plans_with(store=pg.jit(multiplies_the_buffer)), running()), "wave is `value`"),
    ("fused", (plans_with(store=None), running(weigh="kernel")), "Only the filter"),
    ("fused", (plans_with(), running(convert=True)), "Only the conversion"),
    ("give_work_areas", attaches_once, "must be attached again"),
    ("give_work_areas", allocates_on_gpu_0, "on the wrong GPU"),
    ("upload", lambda m, dst, slab: m.memcpy2d(dst, 256, slab, 256, 253, 4096), "for padding"),
    ("give_work_areas", sums_the_needs, "only the larger"),
    ("give_work_areas", lambda machine, plans: plans[0].auto_allocate(), "Give both"),
    ("find_echoes", sonar_with(way="built in"), "What fills the rest"),
    ("find_echoes", sonar_with(4649), "one pass"),
    ("find_echoes", sonar_with(4650), "prime factor above 7"),
    ("find_echoes", sonar_with(4608), "too short"),
    ("find_echoes", sonar_with(way="stale"), "in that ping's `store_data`"),
    ("find_echoes", sonar_with(way="first"), "Every ping is matched with `chirps[0]`"),
    ("find_echoes", sonar_with(9216), "less than twice its length"),
    ("find_echoes", sonar_with(divisor=4649), "1.012 times"),
    ("find_echoes", sonar_with(way="none"), "unmatched"),
    ("find_echoes", sonar_with(way="host"), "come down once"),
    ("find_echoes", lambda machine, *job: sonar.job()[2], "must go up"),
]


@pytest.mark.parametrize(("name", "answer", "words"), WRONG, ids=[f"{n}: {w}" for n, _, w in WRONG])
def test_a_wrong_answer_is_named(name, answer, words):
    feedback = getattr(exercises, name).check(answer)
    assert feedback.status == "wrong" and words in feedback.message, feedback


def uploads_the_weights_too(machine, plans, raw, waves, clean, data):
    for gpu, part in zip(machine.devices, data, strict=True):
        machine.upload(gpu.malloc(part.nbytes), part)
    pipelines.transform(machine, plans, raw, waves, clean, data)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("spectrum_grid", (1, 1, 4)),
        ("upload", lambda m, dst, slab: m.memcpy2d(dst, slab.size, slab, slab.size, slab.size, 1)),
        ("fused", (pipelines.make_plans, uploads_the_weights_too)),
        ("find_echoes", sonar_with(5000)),
        ("find_echoes", sonar_with(8960, "pointer")),  # the longest friendly length allowed
        ("find_echoes", sonar_with(4725, "pointer")),
    ],
)
def test_an_unusual_right_answer_passes(name, answer):
    feedback = getattr(exercises, name).check(answer)
    assert feedback.passed, feedback


def test_the_sonars_yardstick_and_stretch():
    profile, ping = pg.Machine("h100").profile, sonar.job()[0][0]
    assert profile["launch_seconds"] + 2 * ping.nbytes / profile["memory_bandwidth"] < 6e-6
    compiled = sonar.score(sonar.find_echoes).timeline.seconds
    not_compiled = sonar.score(sonar_with(way="pointer")).timeline.seconds
    assert not_compiled < 1e-3 and 200 < compiled / not_compiled < 1000


def test_the_sonar_has_two_faults_and_its_echoes_are_a_sliding_match():
    assert sonar.score(sonar.inherited).failed == ["GPU work", "whole job"]
    recordings, chirps, echoes = sonar.job()
    slid = np.correlate(np.pad(recordings[3, 7], (0, 149)), chirps[3])
    assert np.allclose(echoes[3, 7], slid, atol=sonar.WORST_ERROR / 10)
