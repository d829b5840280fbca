"""Figures are tested through what they put on their axes."""

import base64
import doctest
import importlib
import io
import pkgutil
import re
import sys
from itertools import combinations
from types import SimpleNamespace
from xml.etree import ElementTree

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import slabs
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image
from setups import succeed

import papergpu as pg
from papergpu import draw
from papergpu.draw import lanes, output, sliders
from papergpu.simulator.gpu.events import Event

ROWS, COLUMNS = pg.split((8, 8), (4, 1)), pg.split((8, 8), (1, 4))


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def outputs(monkeypatch):
    """What a notebook's cell would be sent."""
    sent = []
    publisher = SimpleNamespace(publish=lambda *both, **where: sent.append((*both, where)))
    shell = SimpleNamespace(display_pub=publisher, execution_count=1)
    monkeypatch.setattr(plt, "savefig", plt.savefig)  # draw.show replaces it
    monkeypatch.setattr(output, "_last", output.LastShown())
    for module in (output, sliders):
        monkeypatch.setattr(module, "notebook", lambda: shell)
    return sent


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def lane_names(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("devices", [2, 24])
def test_the_timeline_has_a_bar_for_every_event(ax, devices):
    timeline = slabs(pg.Machine("h100", devices), 64).estimate()
    assert draw.timeline(timeline, "costs $5 or $x^", memory=True, ax=ax) is ax
    ends = [path.vertices[:, 0].max() for bars in ax.collections for path in bars.get_paths()]
    assert sorted(ends) == sorted(event.end for event in timeline.events)
    assert len(ax.get_yticks()) <= 16
    ax.figure.draw_without_rendering()  # which is when matplotlib would read the title as maths


def test_ops_and_submissions_are_labelled(ax, machine):
    machine.memcpy2d(machine.malloc(300), 3, np.zeros(300, np.uint8), 3, 1, 100)
    plan = slabs(machine, strategy="gather_scatter", load=pg.jit(lambda b, o, d: b[o]))
    draw.timeline(machine.timeline, until=1e-3, ax=ax)
    assert "upload: row_by_row, 100 submissions" in texts(ax)
    ax.clear()
    draw.timeline(plan.estimate(), ax=ax)
    assert sum("load" in text for text in texts(ax)) == 4


def test_an_empty_figure_says_why(machine):
    assert texts(draw.timeline(machine.timeline, memory=True)) == ["No work."]
    assert texts(draw.memory(machine.timeline)) == ["Nothing was allocated."]
    late = draw.timeline([Event("k", "kernel", 0, 0, 3e-3)], since=2)
    assert texts(late) == ["No work in this stretch. The last ends at 3 ms."]


def test_traffic_is_the_plans_bytes(ax, machine):
    plan = slabs(machine, strategy="gather_scatter")
    sent = draw.traffic(plan, ax=ax).images[0].get_array()
    assert sent.sum() == plan.sent_bytes
    assert not sent[1:, 1:].any()


@pytest.mark.parametrize("grid", [(4,), (2, 2), (1, 2, 2), (1, 1, 4), (2, 1, 1, 2)])
def test_every_brick_is_labelled_with_its_gpu(ax, grid):
    draw.bricks(pg.split([8] * len(grid), grid), ax=ax)
    assert {text[-1] for text in texts(ax) if "axis" not in text} == set("0123")


def test_an_overlap_is_crossed_even_among_many_bricks(ax):
    count = 260
    bricks = [pg.Brick((i, 0), (i + 1, 8)) for i in (*range(count), count - 1)]
    draw.bricks(pg.Layout((count, 8), bricks), ax=ax)
    assert [patch.get_hatch() for patch in ax.patches].count("xxx") == 1


def test_live_and_held_memory_are_drawn_apart(ax, machine):
    pool = pg.Pool(machine.devices[0])
    pool.free(pool.alloc(1024))
    draw.memory(machine.timeline, ax=ax)
    assert [text.get_text()[:4] for text in ax.get_legend().get_texts()] == ["held", "live"]
    assert ax.lines[0].get_ydata()[-1] == 1024


def test_the_route_map_shows_ties_and_names_what_was_timed(machine):
    aligned, odd = (texts(draw.route_map(machine, aligned)) for aligned in (True, False))
    assert {"shader", "rect ≈ shader", "published:\nrect, 4 ms", "10 ms"} <= set(aligned)
    assert "rect" not in aligned
    assert "published:\nrow_by_row, 8.62 s\nshader, 283 µs" in odd
    assert not any("published" in text for text in texts(draw.route_map(pg.Machine("h100"), True)))


def test_the_route_map_follows_a_router(ax, machine):
    draw.route_map(machine, False, lambda c: "rect" if c.height > 256 else "shader", ax=ax)
    assert sorted(texts(ax)) == ["refused", "shader"]
    column = ax.images[0].get_array()[:, 0]
    assert [y for y in range(20) if (column[y] != column[y + 1]).any()] == [8]


def test_the_legend_has_the_colours_of_the_bars(ax, machine):
    plans = slabs(machine), slabs(machine, strategy="gather_scatter")
    draw.timeline([event for plan in plans for event in plan.estimate().events], ax=ax)
    drawn = {each.get_label(): tuple(each.get_facecolor()[0]) for each in ax.collections}
    patches = [patch.get_facecolor() for patch in ax.get_legend().get_patches()]
    assert dict(zip(keys(ax), patches, strict=True)) == drawn
    assert {"send", "copy", "pack", "unpack"} < set(drawn)


@pytest.mark.parametrize(
    "works",
    [
        ("FFT", "pack", "send", "send between\nnodes", "unpack", "copy"),
        ("upload", "kernel", "download"),
    ],
)
def test_kinds_of_work_differ_even_in_grey(works):
    def lightness(work):  # CIE L*, from 0 to 100
        linear = ((np.array(to_rgb(lanes.FILLS[work])) + 0.055) / 1.055) ** 2.4
        return 116 * (linear @ [0.2126, 0.7152, 0.0722]) ** (1 / 3) - 16

    assert min(abs(lightness(a) - lightness(b)) for a, b in combinations(works, 2)) > 7


@pytest.mark.parametrize("memory", [False, True])
def test_a_timeline_of_64_gpus_fits_a_small_screen(memory):
    events = [Event("k", "kernel", device, 0, 1) for device in range(64)]
    timeline = pg.Machine("h100", 64).timeline
    timeline.events += events
    assert draw.timeline(timeline, memory=memory).figure.get_figheight() * 110 < 520


def test_a_sliver_is_labelled():
    events = [Event("upload", "copy", 0, 0, 163e-6), Event("double", "kernel", 0, 163e-6, 169e-6)]
    assert texts(draw.timeline(events)) == ["upload, 163 µs", "double, 6 µs"]


def test_many_events_take_few_artists():
    events = [Event("upload", "copy", 0, i, i + 1, 0, None, "row_by_row", 20) for i in range(2000)]
    ax = draw.timeline(events)
    assert len(ax.collections) + len(ax.texts) + len(ax.lines) < 5
    assert len(ax.collections[0].get_paths()) == 2000


def test_nodes_are_ruled_off_and_sends_between_them_coloured():
    plan = slabs(pg.Machine("h100", 16), 16)
    ax = draw.timeline(plan.estimate(), gpus_per_node=8)
    assert {line.get_ydata()[0] for line in ax.lines} == {7.5}
    crossing = [each for each in ax.collections if "nodes" in each.get_label()]
    assert sum(len(each.get_paths()) for each in crossing) == 16 * 8
    boxes = draw.traffic(plan).patches
    assert [(box.get_x(), box.get_width()) for box in boxes] == [(-0.5, 8), (7.5, 8)]


def test_each_stream_has_a_lane_under_its_gpu():
    used = [(1, "stream 1"), (0, "stream 10"), (0, "stream 9"), (0, None), (0, "null stream")]
    events = [Event("k", "kernel", gpu, 0, 1, stream=stream) for gpu, stream in used]
    names = ["GPU 0:  no stream", "null stream", "stream 9", "stream 10", "GPU 1:  stream 1"]
    assert lane_names(draw.timeline(events)) == names
    assert lane_names(draw.timeline(events, lanes="gpu")) == ["GPU 0", "GPU 1"]


def test_stacked_timelines_share_an_axis_and_a_legend():
    a, b = [Event("k", "kernel", 0, 5, 6)], [Event("f", "transform", 0, 0, 3)]
    upper, lower = draw.stack({"yours": a, 2: b}, since={"yours": 5}, xlabel="time")
    assert upper.get_xlim() == lower.get_xlim() == (0, 3)
    assert [ax.get_title("left") for ax in (upper, lower)] == ["yours: 1 s", "2: 3 s"]
    assert [text.get_text() for text in upper.figure.legends[0].get_texts()] == ["FFT", "kernel"]
    assert lower.get_xlabel() == "time"


def pieces(ax):
    """The labels of the pieces that are in the source, and of those that are in the target."""
    held = [text for text in ax.texts if len(text.get_text()) == 3 and text.get_color() == "black"]
    return [{t.get_text() for t in held if (t.get_position()[0] > 4) == side} for side in (0, 1)]


@pytest.mark.parametrize("shape", [(10, 7), (9, 6, 2)])
def test_an_exchange_moves_each_piece_once_and_in_the_plans_order(machine, shape):
    source, target = (pg.split(shape, grid[: len(shape)]) for grid in ((4, 1, 1), (1, 4, 1)))
    plan = pg.plan_fft(machine, source, target, strategy="exchange")
    sends = [f"{step.device}→{step.peer}" for step in plan.steps if step.kind == "send"]
    everything = {f"{i}→{j}" for i in range(4) for j in range(4)}
    for step in range(5):
        waiting, arrived = pieces(draw.exchange(source, target, step, ax=Figure().subplots()))
        assert arrived == (set(sends[: 4 * step]) if step < 4 else everything)
        assert waiting == everything - arrived


def test_an_exchange_counts_what_was_sent():
    source, target = pg.split((10, 7), (3, 1)), pg.split((10, 7), (1, 2))  # 4x4 and 3x3 stay
    assert (
        "64.3% of the array was sent, and 2 pieces" in draw.exchange(source, target, 3).get_title()
    )
    assert {"Before", "Round 1", "Round 2", "After"} < set(texts(draw.exchange(source, target)))
    assert "0% of the array" in draw.exchange(ROWS, ROWS, 1).get_title()


def test_any_label_is_kept():
    assert lane_names(draw.bars({2: 1e-3, "2": 2e-3, "$": 0})) == ["2", "2", r"\$"]
    line = [1, 2], [1, 2]
    assert keys(draw.curves({"_old": line, 4: line}, {4: line})) == ["_old", "4", "4"]
    assert keys(draw.curves({"a": ([1, 2, 3], [0, 1, None])})) == ["a (2 points not drawn)"]
    assert draw.row(1, 0)[0].figure.get_suptitle() == "0"
    assert draw.timeline([], xlabel=None).get_xlabel() == ""
    assert draw.exchange(ROWS, ROWS, 0, title=0).get_title() == "0"
    assert texts(draw.rect(1, 13, 1))[-5::2] == ["and 1 more row", "width: 1 byte", "pitch: 1 byte"]
    assert "out of sight: GPU 5" in texts(draw.bricks(pg.split((4, 4, 4), (2, 2, 2))))


def test_a_count_keeps_its_fraction_and_is_not_called_a_time(ax):
    draw.bars({"a": 0.4, "b": 2.5, "c": 1234}, "Counts", unit="count", ax=ax)
    assert texts(ax) == ["0.4", "2.5", "1,234"] and ax.get_xlabel() == ""


def test_long_words_stay_on_the_page():
    long = "a label that goes on for far longer than its figure is wide, " * 2
    panel = draw.bricks(ROWS, long, ax=draw.row(1, long)[0])
    for ax in (panel, draw.bars({long: 1}, long), draw.curves({long: (1, 1)})):
        ax.figure.draw_without_rendering()
        drawn = ax.figure.get_tightbbox()
        assert drawn.x0 > -0.1 and drawn.x1 < ax.figure.get_figwidth() + 0.1


def test_a_panel_of_memory_stays_within_the_axes_given(machine):
    for ax in (draw.row(1, height=4)[0], plt.figure().add_axes((0.2, 0.2, 0.5, 0.7))):
        draw.timeline(slabs(machine).estimate(), memory=True, ax=ax)
        ax.figure.draw_without_rendering()
        assert ax.figure.get_tightbbox().y0 >= 0
        assert ax.figure.axes[-1].bbox.y1 < ax.bbox.y0


def test_a_node_is_named_on_its_first_gpu_and_on_the_page():
    ax = draw.timeline(
        slabs(pg.Machine("h100", 16), 16).estimate(), lanes="engine", gpus_per_node=8
    )
    ax.figure.draw_without_rendering()
    assert ax.figure.get_tightbbox().x0 >= 0
    assert lane_names(ax)[7:10] == ["GPU 7", "node 1:  GPU 8", "GPU 9"]


@pytest.mark.parametrize("aligned", [False, True])
def test_the_route_maps_labels_do_not_cover_each_other(machine, aligned):
    ax = draw.route_map(machine, aligned, ax=draw.row(2, "Routes", height=3.8)[1])
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_a_nan_is_no_shade_of_grey(ax):
    [picture] = draw.image([[0, np.nan]], ax=ax).images
    black, nan = picture.to_rgba(picture.get_array())[0]
    assert len(set(nan[:3])) > 1 and nan[3] == 1 and not black[:3].any()


def test_no_two_curves_look_alike():
    ax = draw.curves({n: ([1, 2], [n, n]) for n in range(1, 13)})
    assert len({(to_rgb(line.get_color()), line.get_linestyle()) for line in ax.lines}) == 12


def test_no_gpus_memory_is_left_out():
    machine = pg.Machine("h100", 9)
    for gpu in machine.devices[:8]:
        gpu.malloc((1 + gpu.index) * pg.MiB)
    ax = draw.memory(machine.timeline)
    assert len(ax.lines) == 8 and keys(ax)[-1] == "3 other GPUs\nup to 3 MiB"
    ax = draw.memory(machine.timeline, devices=[machine.devices[0], 8])
    assert keys(ax) == ["GPU 0\npeak 1 MiB", "GPU 8\npeak 0 B"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: draw.bars([1, 2]), "values must be"),
        (lambda: draw.bars({"a": "1"}), r"values\['a'\] must be a finite number"),
        (lambda: draw.bars({}, unit="s"), "unit must be one of"),
        (lambda: draw.curves({"a": [1, 2, 3]}), r"lines\['a'\] must be numbers"),
        (lambda: draw.curves({}, {"a": ([1], [1, 2])}), r"points\['a'\] needs one y"),
        (lambda: draw.curves({}, log=True), "log must be"),
        (lambda: draw.image(np.ones((2, 2), complex)), "array is complex"),
        (lambda: draw.image(np.eye(2), limits=255), "limits must be"),
        (lambda: draw.image(np.eye(2), limits=("a", "b")), "Each of limits must be"),
        (lambda: draw.image(np.eye(2), limits=(1, 0)), "limits must have the lower first"),
        (lambda: draw.image([[1], [1, 2]]), "array must be"),
        (lambda: draw.spectrum(np.ones((8, 8, 4))), "one slice"),
        (lambda: draw.curves({}, np.ones(2)), "points must be"),
        (lambda: draw.timeline([], memory="yes"), "memory must be True or False"),
        (lambda: draw.row(2, height=300), "at most 100 inches"),
        (lambda: draw.row(10**6), "panels must be from 1 to 64"),
        (lambda: draw.row(2, Figure().subplots()), "title must be text"),
        (lambda: draw.explore(print), "Give each slider its argument's name"),
        *(
            (lambda bad=bad: draw.explore(size=bad)(lambda size: None), r"size must be \(low, ")
            for bad in (3, "ab", None, [], (5, 1), (1,), ("a", "b"), (1, 5, 0))
        ),
        (lambda: draw.includes({"a": "b.h"}), r"graph\['a'\] must be a list"),
        (lambda: draw.includes({"a": [["b.h"]]}), r"graph\['a'\] must be a list"),
        (lambda: draw.memory(pg.Machine(devices=1).timeline, devices=[1]), "has 1 GPU,"),
        (lambda: draw.memory(pg.Machine().timeline, devices=0), "devices must be"),
        (lambda: draw.timeline(pg.Machine()), "timeline must be a Timeline"),
        (lambda: draw.timeline([], since=2, until=1), "must be later than since"),
        (lambda: draw.timeline([], lanes="streams"), "lanes must be"),
        (lambda: draw.stack({"a": []}, since={"b": 0}), "since has 'b'"),
        (lambda: draw.route_map("mi300x", True), "machine must be"),
        (lambda: draw.row(0), "panels must be"),
        (lambda: draw.bricks(ROWS, ax=0), "ax must be"),
        (lambda: draw.exchange(ROWS, COLUMNS, 5), "step must be from 0 to 4"),
        (lambda: draw.exchange(ROWS, pg.split((8, 9), (1, 4))), "one shape"),
        (lambda: draw.exchange(ROWS, pg.Layout((8, 8), COLUMNS.bricks[1:])), "target.* gap"),
        (lambda: draw.exchange(*(pg.split([4] * 3, g) for g in [(2, 2, 1), (2, 1, 2)])), "Pencils"),
        (lambda: draw.explore(size=(1, 2))(lambda width: None), "size has a slider"),
        (lambda: draw.show("Nothing"), "no figure to show"),
        (lambda: draw.save("figure.txt"), "path must be"),
    ],
)
def test_bad_input_is_named_and_leaves_no_empty_figure(call, words):
    with pytest.raises((TypeError, ValueError, pg.GpuError), match=words):
        call()
    assert not plt.get_fignums()


def test_a_shown_figure_has_alt_text(outputs):
    draw.bars({"a": 1})
    draw.show('One "bar" <b>')
    [(data, metadata, _)] = outputs
    assert metadata["image/png"]["alt"] == 'One "bar" <b>'
    assert 'alt="One &quot;bar&quot; &lt;b&gt;"' in data["text/html"]


def show_bars(name):
    draw.bars({name: 1})
    draw.show(f"A bar called {name}")


def next_cell():
    output.notebook().execution_count += 1


@pytest.mark.parametrize("save", [lambda path: draw.save(path), lambda path: plt.savefig(path)])
def test_the_figure_just_shown_is_saved_and_no_other(outputs, tmp_path, capsys, save):
    path = tmp_path / "figure.svg"
    for name in ("first", "second"):
        show_bars(name)
        next_cell()
    next_cell()  # Run All goes on past the last figure, and then a cell is added under the first
    with pytest.raises(ValueError, match="not clear which figure"):
        save(path)
    assert not path.exists()
    show_bars("first")
    for _ in range(2):
        next_cell()
        save(path)
        assert "<!-- first -->" in path.read_text(encoding="utf-8")
        assert capsys.readouterr().out == "Saving this figure: A bar called first\n"


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf", "trace.json"])
def test_saving_again_replaces_only_what_we_wrote(outputs, machine, tmp_path, name):
    path, save = tmp_path / name, machine.timeline.save_trace if "json" in name else draw.save
    show_bars("first")
    save(path)
    first = path.read_bytes()
    show_bars("second")
    machine.malloc(8)
    save(path)
    assert (ours := path.read_bytes()) != first
    if reader := {".png": plt.imread, ".svg": ElementTree.parse}.get(path.suffix):
        reader(path)
    for theirs in (b"", b"notes", ours[:20] + b" " + ours[20:], ours + b"more"):
        path.write_bytes(theirs)
        with pytest.raises(FileExistsError):
            save(path)
        assert path.read_bytes() == theirs
    with pytest.raises(TypeError, match="overwrite must be True or False"):
        save(path, overwrite="no")
    save(path, overwrite=True)
    assert path.read_bytes() != theirs


def test_what_is_shown_is_what_matplotlib_would_save(outputs):
    figure, saved = draw.bars({"a": 1}, "One bar").figure, io.BytesIO()
    draw.show("One bar")
    figure.savefig(saved, dpi=110)
    shown = io.BytesIO(base64.b64decode(outputs[0][0]["image/png"]))
    a, b = (np.array(Image.open(png).convert("RGB"), int) for png in (shown, saved))
    assert abs(a - b).max() <= 8  # it has 256 colours


def test_matplotlib_is_not_loaded_until_something_is_drawn():
    code = "import sys; from papergpu import draw; print('matplotlib' in sys.modules, dir(draw))"
    assert succeed(sys.executable, "-c", code).strip() == f"False {draw.__all__}"
    with pytest.raises(AttributeError, match="no 'bar'. It has bars, "):
        draw.bar({})


def test_a_slider_has_one_picture_and_redraws_it_in_place(outputs):
    pitch = ipywidgets.IntSlider(4)

    @draw.explore(pitch=pitch)
    def rows(pitch):
        draw.rect(1, pitch, pitch)
        print("<pitch>", pitch)
        draw.show(f"A pitch of {pitch}")

    (live, _), (still, _, place) = outputs
    assert 'alt="A pitch of 4"' in still["text/html"] and "image/png" in still
    reference = "IPY_MODEL_" + live[sliders.WIDGET]["model_id"]
    assert ipywidgets.widget_serialization["from_json"](reference, None).children == (pitch,)
    box = re.search("<div style=.*?>", still["text/html"])[0]
    for pitch.value, words in [
        (2, 'alt="A pitch of 2"'),
        (0, "ValueError"),
        (3, "&lt;pitch&gt; 3"),
    ]:
        frame, _, where = outputs[-1]
        assert words in frame["text/html"] and box in frame["text/html"]
        assert where == place | {"update": True}
    assert not plt.get_fignums()


def test_the_exchanges_slider_starts_before_the_first_round(outputs):
    draw.explore_exchange(ROWS, COLUMNS)
    assert "Before: 16 pieces" in outputs[-1][0]["text/plain"]


def test_the_examples_in_docstrings_are_true():
    for module in pkgutil.iter_modules(draw.__path__, "papergpu.draw."):
        given = {"np": np, "pg": pg, "draw": draw}
        assert not doctest.testmod(importlib.import_module(module.name), extraglobs=given).failed
        plt.close("all")


def racing(wait):
    machine = pg.Machine("h100", 1)
    gpu, x = machine.devices[0], np.ones(2**20, np.float32)
    buffer, first, second = gpu.malloc(x.nbytes), gpu.stream(), gpu.stream()
    machine.upload(buffer, x, stream=first)
    if wait:
        second.wait_event(first.record())
    gpu.launch(np.negative, buffer, stream=second)
    machine.synchronize()
    return machine.timeline


def test_both_ends_of_a_race_are_marked():
    timeline = racing(wait=False)
    ax, [race] = draw.timeline(timeline), timeline.races
    [dots] = [line for line in ax.lines if line.get_label() == "race"]
    middles = [(event.start + event.end) / 2 for event in (race.first, race.second)]
    assert list(dots.get_xdata()) == pytest.approx(middles)
    assert "race" in keys(ax) and "race" not in keys(draw.timeline(racing(wait=True)))


def test_lanes_by_engine():
    ax = draw.timeline(racing(wait=True), lanes="engine")
    assert lane_names(ax) == ["host", "GPU 0:  uploads", "kernels"]


def test_where_labels_collide_the_longest_work_keeps_its_own():
    events = [
        Event("brief", "kernel", 0, 0.0, 0.001),
        Event("longer", "kernel", 0, 0.001, 0.01),
        Event("fft_fwd_len8_load_0123abcd", "compile", None, 0.0, 1.0),
    ]
    labels = {text.get_text() for text in draw.timeline(events).texts}
    assert labels == {"longer, 9 ms", "compile, 1 s"}
