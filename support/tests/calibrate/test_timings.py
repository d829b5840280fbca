import csv
import io
from dataclasses import replace

import numpy as np
import pytest

import papergpu as pg

TIMINGS = pg.read_timings(pg.data_path("h100/copies.csv"))
FIT = pg.fit_copies(TIMINGS)
ROWS = list(csv.reader(pg.data_path("h100/copies.csv").read_text("utf-8").splitlines()))[:200]


def saved(rows, delimiter=",", newline="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=newline, **options).writerows(rows)
    return text.getvalue()


def test_the_h100_profile_is_this_fit():
    for key, constant in pg.load_profile("h100").constants.items():
        assert FIT.profile[key] == pytest.approx(constant.value, rel=0.01)


def test_the_fit_predicts_widths_that_it_has_not_seen():
    assert not {(t.method, t.width_bytes) for t in FIT.fitted} & {
        (t.method, t.width_bytes) for t in FIT.tested
    }
    for direction, memory in (("h2d", "pinned"), ("d2h", "pinned"), ("d2d", "none")):
        assert (
            np.median(FIT.misses(method="memcpy2d", direction=direction, host_memory=memory))
            <= 1.15
        )
    assert np.quantile(FIT.misses(method="memcpy2d", host_memory="pinned"), 0.9) <= 1.6
    assert np.quantile(FIT.misses(method="memcpy2d", host_memory="pageable"), 0.9) <= 2
    assert "pageable" in FIT.report()


def test_the_tested_timings_and_the_order_play_no_part():
    spoiled = [*FIT.fitted, *(replace(t, seconds=1.0) for t in FIT.tested)]
    assert pg.fit_copies(spoiled[::-1]).profile == FIT.profile


def test_the_fit_recovers_known_constants():
    truth = replace(FIT, profile=FIT.profile.with_values(h2d_bandwidth=12e9, h2d_row_seconds=4e-8))
    found = pg.fit_copies([replace(t, seconds=truth.predict(t)) for t in TIMINGS]).profile
    assert found["h2d_bandwidth"] == pytest.approx(12e9, rel=0.02)
    assert found["h2d_row_seconds"] == pytest.approx(4e-8, rel=0.02)


def test_a_constant_that_the_timings_cannot_see_is_left_alone():
    narrow = [t for t in TIMINGS if t.method == "memcpy2d" and t.width_bytes <= 16]
    found = pg.fit_copies(narrow, base="a100").profile.constants
    assert found["h2d_latency"].value > 1e-7
    assert found["h2d_row_seconds"].origin == "measured"
    assert found["h2d_bandwidth"] == pg.load_profile("a100").constants["h2d_bandwidth"]


def test_timings_with_amds_cliff_can_be_fitted():
    amd = replace(FIT, profile=replace(pg.load_profile("mi300x"), router="before_fix"))
    slower = replace(FIT, profile=amd.profile.with_values(h2d_submit_seconds=2e-5))
    fit = pg.fit_copies([replace(t, seconds=slower.predict(t)) for t in TIMINGS], base=amd.profile)
    assert fit.misses(direction="h2d", host_memory="pinned").max() < 1.05


def test_no_row_is_lost_or_misread_quietly(tmp_path):
    path, header = tmp_path / "t.csv", ",".join(ROWS[0])
    row = "flat,h2d,pinned,64,1,64,64,6.5e-06"
    for text, message in (
        (f'{header},note\n{row},"5 inch\n{row},\n{row},\n', "not closed"),
        (f"{header},\n{row.replace('.', ',')}\n", "do not line up"),
        (f"{header},note\n{row.replace('.', ',')}\n", "do not line up"),
    ):
        path.write_text(text, encoding="utf-8")
        with pytest.raises(ValueError, match=message):
            pg.read_timings(path)
    path.write_text(f"run,{header}\n#1,{row}\n#2,{row}\n", encoding="utf-8")
    assert len(pg.read_timings(path)) == 2


def test_too_few_timings_are_refused():
    with pytest.raises(ValueError, match="5 or more widths"):
        pg.fit_copies(TIMINGS[:30])


VARIANTS = {
    "byte-order mark and CRLF": saved(ROWS, newline="\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": saved(ROWS, "\t").encode("utf-16"),
    "semicolons and decimal commas": saved(ROWS, ";").replace(".", ",").encode(),
    "a comment, and two files joined": saved(
        [*ROWS[:9], ["# after lunch"], ROWS[0], *ROWS[9:]]
    ).encode(),
    "capitals": saved(ROWS).upper().encode(),
    "column order": saved(row[::-1] for row in ROWS).encode(),
    "blank rows": saved([ROWS[0], [], [""] * 8, *ROWS[1:], []]).encode(),
    "a title": ("Mesures de l'été, seconds\n\n" + saved(ROWS)).encode("cp1252"),
    "exponents": saved(
        [f"{int(c):.9E}" if c.isdigit() else c for c in row] for row in ROWS
    ).encode(),
    "six decimals": saved([f"{int(c):f}" if c.isdigit() else c for c in r] for r in ROWS).encode(),
    "accounting": saved([f"{int(c):,.2f}" if c.isdigit() else c for c in r] for r in ROWS).encode(),
    "1E+00": saved(
        [
            ROWS[0] + ["format"],
            *(["1E+00" if c == "1" else c for c in r] + ["1.0"] for r in ROWS[1:]),
        ]
    ).encode(),
    "a title in Japanese": ("測定、秒\n" + saved(ROWS)).encode("shift_jis"),
    "quotes": saved(ROWS, quoting=csv.QUOTE_ALL).encode(),
    "thousands": saved([f"{int(c):,}" if c.isdigit() else c for c in row] for row in ROWS).encode(),
    "format and notes": saved(
        [ROWS[0] + ["format", "note"], *(r + ["1", "é"] for r in ROWS[1:])]
    ).encode(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_spreadsheets_file_reads_the_same(tmp_path, name):
    (tmp_path / "t.csv").write_bytes(VARIANTS[name])
    assert pg.read_timings(tmp_path / "t.csv") == TIMINGS[:199]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("flat,h2d,pinned,64,1,64,64,6,5e-06", "9 cells do not line up"),
        ("flat,h2d,pinned,64,1,64,64,", "seconds is empty"),
        ("flat,h2d,pinned,64,1,64,64,-1", "positive"),
        ("flat,h2d,pinned,64,1,64,64,nan", "positive"),
        ("flat,up,pinned,64,1,64,64,1", "direction must be one of .*, not 'up'"),
        ("flat,d2d,pinned,64,1,64,64,1", "for d2d, host_memory must be .*'none'"),
        ("flat,h2d,pinned,1.000,1,64,64,1", "plain digits"),
        ("flat,h2d,pinned,1.05E+06,1,64,64,1", "plain digits"),
        ("flat,h2d,pinned,1E+06,1,64,64,1", "plain digits"),
        ("flat,h2d,pinned,1.5,1,64,64,1", "plain digits"),
        ("flat,h2d,pinned,64,0,64,64,1", "positive"),
        ("flat,h2d,pinned,65,1,64,64,1", "more than a pitch"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "t.csv").write_text("title\n" + saved(ROWS[:2]) + line, encoding="utf-8")
    with pytest.raises(ValueError, match=f"line 4: .*{message}"):
        pg.read_timings(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "missing"),
        (saved(row[:-1] for row in ROWS), "'seconds' is missing"),
        (saved(ROWS[:1]), "no timings"),
        (saved([ROWS[0] + ["format"], ROWS[1] + ["2"]]), "format is '2'"),
        ("x" * (17 * pg.MiB), "limit of 16 MiB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        pg.read_timings(tmp_path / "t.csv")
