"""The clock: shared links, engines that take turns, the host's time, and forecasts."""

import numpy as np
import pytest
from cases import slabs
from hypothesis import given
from hypothesis import strategies as st

import papergpu as pg
from papergpu.simulator.hardware import links
from papergpu.simulator.hardware.links import Link, fair_rates

H100 = pg.load_profile("h100")
# No latencies and a host that takes no time, so that sums come out round.
INSTANT = H100.with_values(**{key: 0 for key in H100 if H100.constants[key].unit == "s"})
ROUND = INSTANT.with_values(link_bandwidth=100, network_bandwidth=10)


def send(machine, src, dst, nbytes, stream=None):
    here, there = (machine.devices[index].malloc(nbytes) for index in (src, dst))
    return machine.memcpy(there, here, nbytes, stream=stream or machine.devices[src].stream())


@given(st.lists(st.sets(st.integers(0, 5), min_size=1, max_size=3), max_size=12), st.randoms())
def test_rates_are_max_min_fair(crossed, random):
    """No link is over its bandwidth, and each transfer is the fastest on some link that is full."""
    every = [Link(n, n, random.choice([1.0, 2.0, 3.0, 10.0])) for n in range(6)]
    paths = {number: tuple(every[n] for n in some) for number, some in enumerate(crossed)}
    rates = fair_rates(paths)
    on = {link: [rates[n] for n, path in paths.items() if link in path] for link in every}
    assert all(sum(on[link]) <= link.bandwidth + 1e-6 for link in every)
    for number, path in paths.items():
        full = [link for link in path if sum(on[link]) >= link.bandwidth - 1e-6]
        assert any(rates[number] >= max(on[link]) - 1e-6 for link in full)


def test_a_later_transfer_slows_an_earlier_one_and_the_forecast_follows():
    machine = pg.Machine(ROUND, 3)
    first = send(machine, 0, 1, 300)
    assert first.end == pytest.approx(3)
    second = send(machine, 0, 2, 100)  # both at 50 for 2 s, and then the first alone for 2 s
    assert (first.end, second.end, machine.now) == pytest.approx((4, 2, 0))
    assert (machine.synchronize(), first.end, second.end) == pytest.approx((4, 4, 2))


def test_a_transfer_that_joins_after_a_wait_shares_what_is_left():
    machine = pg.Machine(ROUND, 3)
    first, gpu = send(machine, 0, 1, 300), machine.devices[2]
    gpu.launch(np.sin, gpu.malloc(8), seconds=1.0)
    gpu.synchronize()
    second = send(machine, 2, 1, 400)  # into the same port: 200 bytes of each by 5 s
    assert (first.end, second.start, second.end) == pytest.approx((5, 1, 7))


def test_transfers_on_different_links_do_not_slow_each_other():
    machine = pg.Machine(ROUND, 9)
    ends = [send(machine, *pair, 100) for pair in ((0, 1), (1, 0), (2, 3), (0, 8))]
    assert [event.end for event in ends] == pytest.approx([1, 1, 1, 10])


def test_a_copy_that_is_slow_by_itself_leaves_the_rest_of_its_link_to_others():
    machine = pg.Machine(ROUND.with_values(d2d_row_seconds=1), 3)
    here, there = machine.malloc(200), machine.devices[1].malloc(200)
    slow = machine.memcpy2d(there, 20, here, 20, 10, 10, stream=machine.devices[0].stream())
    assert (send(machine, 0, 2, 180).end, slow.end) == pytest.approx((2, 10))


def test_uploads_take_turns_and_a_download_runs_beside_them():
    machine = pg.Machine(INSTANT.with_values(h2d_bandwidth=80, d2h_bandwidth=80), 1)
    gpu, host = machine.devices[0], np.zeros((3, 10))
    ups = [machine.upload(gpu.malloc(80), row, stream=gpu.stream()) for row in host[:2]]
    down = machine.memcpy(host[2], gpu.malloc(80), 80, stream=gpu.stream())
    assert [event.end for event in (*ups, down)] == pytest.approx([1, 2, 1])


@pytest.mark.parametrize("schedule", ["phased", "pipelined"])
def test_sharing_out_less_often_among_many_transfers_changes_little(monkeypatch, schedule):
    def seconds():
        return slabs(pg.Machine("a100", 16), 500, schedule=schedule).estimate().seconds

    quick = seconds()
    monkeypatch.setattr(links, "LATENESS", 0.0)
    assert quick != seconds() == pytest.approx(quick, rel=0.02)


def test_a_loop_of_small_kernels_is_bound_by_the_host():
    machine = pg.Machine("h100", 1)
    buffer, start = machine.malloc(8), machine.now
    kernels = [machine.devices[0].launch(np.sin, buffer) for _ in range(100)]
    assert machine.now - start == pytest.approx(100 * H100["launch_seconds"])
    assert kernels[-1].start == pytest.approx(machine.now)
    assert machine.synchronize() == pytest.approx(kernels[-1].end + H100["wait_latency"])
    kinds = [(call.kind, call.device) for call in machine.timeline.calls]
    assert kinds == [("call", None)] * 100 + [("synchronize", None)]


def test_the_host_runs_ahead_of_kernels_with_a_time_of_their_own():
    machine = pg.Machine("h100", 1)
    gpu, buffer = machine.devices[0], machine.malloc(8)
    kernels = [gpu.launch(np.cos, buffer, seconds=2.4e-3) for _ in range(3)]
    assert machine.now < 1e-4 and kernels[2].end - kernels[0].start == pytest.approx(7.2e-3)
    assert machine.download(buffer) == np.cos(np.cos(np.cos(0)))
    for bad in (-1, float("nan"), float("inf"), "1 ms"):
        with pytest.raises((ValueError, TypeError), match="seconds must be"):
            gpu.launch(np.cos, buffer, seconds=bad)


def test_a_library_submits_from_a_thread_for_each_gpu():
    machine = pg.Machine("h100", 8, data=False)
    plan, gpus = slabs(machine, 8), machine.devices
    plan.auto_allocate()
    buffers, start = [[gpu.malloc(1024) for gpu in gpus] for _ in "io"], machine.now
    plan.execute(*buffers, stream=gpus[0].stream())
    later_steps = (len(plan.steps) / 8 - 1) * H100["library_step_seconds"]
    assert machine.now - start == pytest.approx(H100["plan_call_seconds"] + later_steps)


@pytest.mark.parametrize(("pinned", "route"), [(False, "rect"), (True, "row_by_row")])
def test_the_host_is_busy_while_it_stages_a_copy_or_submits_its_rows(pinned, route):
    machine = pg.Machine("h100", 1, router=lambda copy: route)
    buffer, start = machine.malloc(pg.MiB), machine.now
    copy = machine.memcpy2d(buffer, 8192, np.zeros(2**17), 8192, 8192, 128, pinned)
    assert copy.waited_before is None and machine.now - start > 0.9 * copy.seconds


calls = st.tuples(*[st.integers(0, 2)] * 2, st.integers(1, 50), st.integers(0, 7))


@given(st.lists(calls, max_size=25))
def test_the_last_forecast_comes_true_and_reading_it_changes_nothing(program):
    def times(reading):
        machine, host = pg.Machine("h100", 3, data=False), np.broadcast_to(0.0, 2**25)
        streams = [[gpu.stream(), gpu.stream()] for gpu in machine.devices]
        buffers = [[gpu.malloc(pg.GiB) for _ in "ab"] for gpu in machine.devices]
        for src, dst, mib, what in program:
            stream, here, size = streams[src][mib % 2], buffers[src][0], mib * pg.MiB
            if what == 0:
                streams[dst][0].synchronize()
            elif what == 1:
                streams[dst][0].wait_event(stream.record())
            elif what == 2:
                machine.memcpy(here, host, size, stream=stream)
            elif what < 5:
                machine.devices[src].launch(np.sin, here, stream=stream, seconds=mib * 1e-5)
            else:
                machine.memcpy(buffers[dst][1], here, size, stream=stream)
            assert not reading or machine.timeline.seconds > 0
        if not reading:
            machine.synchronize()
        return [time for event in machine.timeline.events for time in (event.start, event.end)]

    assert times(True) == pytest.approx(times(False), rel=1e-9)


def test_reading_each_events_time_does_not_run_the_clock_again(monkeypatch):
    monkeypatch.setattr("papergpu.simulator.gpu.clock.Clock", None)
    machine = pg.Machine(INSTANT.with_values(h2d_bandwidth=80, copy_call_seconds=1e-9), 1)
    gpu, streams = machine.devices[0], [machine.devices[0].stream() for _ in range(3)]
    for chunk, stream in enumerate(streams * 3):
        machine.upload(buffer := gpu.malloc(80), np.ones(10), stream=stream)
        kernel = gpu.launch(np.sin, buffer, stream=stream, seconds=0.5)
        assert kernel.end == pytest.approx(chunk + 1.5)


def test_a_timeline_of_measured_events_says_so(tmp_path):
    timeline = pg.Timeline([pg.Event("fft", "kernel", 1, 1.0, 3.0)], measured="an H100")
    timeline.save_trace(tmp_path / "trace.json")
    assert (timeline.seconds, timeline.races) == (3.0, [])
    assert "measured on an H100" in (tmp_path / "trace.json").read_text(encoding="utf-8")


def test_a_timeline_of_your_own_takes_memory_samples_with_no_capacity():
    timeline = pg.Timeline(memory=[(0.0, 1, 64, 64), (1.0, 1, 16, 16)])
    assert (timeline.peak_bytes, timeline.fits) == ((0, 64), True)
