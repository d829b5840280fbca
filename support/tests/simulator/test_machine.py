import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from cases import noise, refused, slabs

import papergpu as pg


def test_memory_is_counted_unrounded_and_addresses_are_never_reused():
    gpu = pg.Machine("h100", 1, memory_bytes=1000).devices[0]
    first = gpu.malloc(999)
    assert gpu.used_bytes == 999
    with refused("hipErrorOutOfMemory", "999 B of its 1000 B"):
        gpu.malloc(2)
    gpu.free(first)
    assert gpu.malloc(1000).address != first.address


def test_bad_accesses_are_caught_and_explained(machine):
    gpu, buffer = machine.devices[0], machine.malloc(64, "grid")
    with refused("hipErrorIllegalAddress", "reaches 72 bytes into 'grid'"):
        gpu.launch(np.negative, buffer, count=9)
    with refused("hipErrorIllegalAddress", "is for GPU 1"):
        machine.devices[1].launch(np.negative, buffer)
    with refused("hipErrorInvalidValue", "8 bytes into"):
        gpu.free(buffer.at(8))
    with refused("hipErrorInvalidValue", "reaches 65"):
        buffer.at(65)
    with pytest.raises(ValueError, match="another Machine"):
        pg.Machine().download(buffer)
    gpu.free(buffer)
    with refused("hipErrorIllegalAddress", "after its free"):
        gpu.launch(np.negative, buffer)
    with refused("hipErrorInvalidValue", "after its free"):
        gpu.free(buffer)
    assert gpu.used_bytes == 0


def test_malloc_follows_the_current_device(machine):
    machine.current_device = 2
    assert machine.malloc(8).device == 2
    with refused("hipErrorInvalidDevice", "only 0 to 3"):
        machine.current_device = 4
    assert machine.current_device == 2


def test_a_buffer_costs_the_host_nothing_until_touched(machine, monkeypatch):
    monkeypatch.setattr("papergpu.simulator.gpu.memory.host_memory_bytes", lambda: pg.GiB)
    buffer = machine.malloc(100 * pg.GiB)
    with pytest.raises(ValueError, match="estimate"):
        machine.upload(buffer, [1.0])


def test_a_32_bit_python_is_refused_an_array_that_it_cannot_hold(machine, monkeypatch):
    monkeypatch.setattr("papergpu.simulator.gpu.memory.sys", SimpleNamespace(maxsize=2**31 - 1))
    with pytest.raises(ValueError, match="limit here is 1.5 GiB"):
        machine.upload(machine.malloc(2 * pg.GiB), [1.0])


def test_work_waits_for_its_own_buffer_only(machine):
    buffers = [gpu.malloc(pg.MiB) for gpu in machine.devices[:2]]
    uploads = [machine.upload(buffer, np.ones(pg.MiB // 8)) for buffer in buffers]
    kernel = machine.devices[0].launch(np.negative, buffers[0])
    assert uploads[1].start < uploads[0].end
    assert kernel.start == uploads[0].end
    profile = machine.profile
    assert kernel.seconds == pytest.approx(
        profile["kernel_latency"] + 2 * pg.MiB / profile["memory_bandwidth"]
    )
    assert machine.download(buffers[0])[-1] == -1


def test_the_ninth_gpu_is_across_the_network():
    machine = pg.Machine("h100", 9)
    buffers = [gpu.malloc(pg.MiB) for gpu in machine.devices]
    near, far = (machine.memcpy(buffers[to], buffers[0], pg.MiB) for to in (7, 8))
    assert far.seconds > 4 * near.seconds


def test_a_trace_holds_every_event_on_tracks_that_never_overlap(machine, tmp_path):
    slabs(machine, 16).run(noise((16, 16, 16)))
    machine.malloc(8, 'a "name" </script>')
    path = tmp_path / "träce.json"
    machine.timeline.save_trace(path)
    slices = [e for e in json.loads(path.read_bytes())["traceEvents"] if e["ph"] == "X"]
    events = machine.timeline.events + machine.timeline.calls
    assert [e["name"] for e in slices] == [event.name for event in events]
    assert max(e["ts"] + e["dur"] for e in slices) == pytest.approx(
        machine.timeline.seconds * 1e6, abs=1e-3
    )
    ends = {}
    for e in sorted(slices, key=lambda e: e["ts"]):
        assert e["ts"] >= ends.get(e["tid"], 0) - 1e-6
        ends[e["tid"]] = e["ts"] + e["dur"]
    path.write_text("my notes", encoding="utf-8")
    with pytest.raises(FileExistsError):
        machine.timeline.save_trace(path)


def test_public_objects_have_short_reprs(machine):
    plan = slabs(machine, load=pg.jit(lambda buffer, offset, data: buffer[offset]))
    run = plan.run(noise((8, 8, 8)))
    things = [machine, machine.profile, machine.devices[0], machine.malloc(8), plan, plan.load, run]
    things += [
        plan.source,
        plan.source.bricks[0],
        plan.steps[0],
        run.timeline,
        run.timeline.events[0],
    ]
    things += [
        pg.Pool(machine.devices[0]),
        pg.SharedWorkAreas(machine),
        pg.copy_cost(machine, 1, 1),
    ]
    for thing in things:
        assert len(repr(thing)) < 100 and " object at " not in repr(thing)


@pytest.mark.skipif(sys.platform == "emscripten", reason="Pyodide starts no processes")
def test_the_simulator_needs_only_numpy():
    code = "import sys, papergpu; print(any(m in sys.modules for m in ('matplotlib', 'IPython')))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


def test_a_size_that_rounds_up_to_the_next_unit_takes_that_unit():
    sizes = 1023, pg.MiB - 1024, pg.MiB - 1, 1 - pg.GiB
    assert list(map(pg.format_bytes, sizes)) == ["1023 B", "1023 KiB", "1 MiB", "-1 GiB"]
