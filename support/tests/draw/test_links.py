"""draw.wiring shows the links that there are, and the one that held a run back."""

import math
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from tables import TWO_SWITCHES, uniform

import papergpu as pg
from papergpu import draw
from papergpu.draw import links


@pytest.fixture(autouse=True)
def _close():
    yield
    plt.close("all")


def test_a_line_for_each_wire_and_a_key_for_each_rate():
    ax = draw.wiring(pg.Machine("mi250x"))
    assert len(ax.lines) == 12 + 8
    keys = [text.get_text() for text in ax.get_legend().get_texts()]
    assert keys == ["XGMI4: 152 GB/s", "XGMI2: 76 GB/s", "XGMI1: 38 GB/s", "host link: 27.4 GB/s"]
    assert len(draw.wiring(pg.Machine("a100", wiring=uniform(1, ""))).lines) == 1


def test_the_shared_uplink_of_a_later_node_is_named():
    box = pg.Machine("a100", 8, wiring=TWO_SWITCHES, data=False)
    assert draw.wiring(box, box.timeline).get_xlabel() == "No bytes crossed a link"
    for buffer in [box.devices[gpu].malloc(pg.GiB) for gpu in (0, 4, 5, 6)]:
        box.memcpy(buffer, np.broadcast_to(np.uint8(0), pg.GiB), pg.GiB)
    ax = draw.wiring(box, box.timeline)
    assert ax.get_xlabel().startswith("Busiest: host → PCIe switch 0 of node 1, for 100%")
    shares = sorted(text.get_text() for text in ax.texts if "%" in text.get_text())
    assert shares == ["100%"] + ["50%"] * 4
    assert [line.get_color() for line in ax.lines].count("#D55E00") == 1


def test_between_nodes_an_adapter_holds_a_plan_back():
    lumi, shape = pg.Machine("mi250x", 10), (500, 500, 500)
    plan = pg.plan_fft(lumi, pg.split(shape, (10, 1, 1)), pg.split(shape, (1, 10, 1)))
    assert "adapter 0 of node 1" in draw.wiring(lumi, plan.estimate()).get_xlabel()
    with pytest.raises(pg.GpuError, match="this machine has only 0 to 1"):
        draw.wiring(pg.Machine("mi250x", 2), plan.estimate())
    with pytest.raises(TypeError, match="machine must be"):
        draw.wiring(plan.estimate())


def test_three_lines_take_a_table_to_its_picture_and_an_ffts_price(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/wiring.md").read_text(encoding="utf-8")
    [example] = re.findall(r"(?s)```python\n(.*?)```", page)
    assert len(example.partition("\n\nmachine")[2].splitlines()) == 3
    monkeypatch.chdir(tmp_path)
    (tmp_path / "topo.txt").write_text(TWO_SWITCHES, encoding="utf-8")
    exec(example, names := {})
    # Each uplink carries four of the sixteen pieces of 2 GiB.
    uplink = 2 * pg.GiB / 4 / names["machine"].profile["h2d_bandwidth"]
    seconds = names["fft"].estimate().seconds
    assert uplink < seconds < 1.25 * uplink
    assert plt.gca().get_title().startswith(pg.format_time(seconds))
    assert "PCIe switch" in plt.gca().get_xlabel()


def test_the_caption_fits_under_a_node_with_only_pcie():
    machine = pg.Machine("a100", wiring=TWO_SWITCHES)
    rows, columns = pg.split((512, 512), (4, 1)), pg.split((512, 512), (1, 4))
    ax = draw.wiring(machine, pg.plan_fft(machine, rows, columns).estimate())
    ax.figure.canvas.draw()
    caption = ax.xaxis.label.get_window_extent()
    assert caption.x0 >= 0 and caption.x1 <= ax.figure.bbox.x1


def test_bridged_pairs_of_ten_gpus_are_neighbours_and_do_not_cross_like_a_switch():
    rows = [
        f"GPU{a} "
        + " ".join("X" if a == b else "NV4" if abs(a - b) == 5 else "SYS" for b in range(10))
        for a in range(10)
    ]
    table = "\n".join([" ".join(f"GPU{a}" for a in range(10)), *rows])
    places, lines = links._fabric(pg.Machine("a100", wiring=table).wiring, 0)
    lengths = [math.dist(places[link.src], places[link.dst]) for link, _ in lines]
    assert lengths == pytest.approx([2 * math.sin(math.pi / 10)] * 5)
