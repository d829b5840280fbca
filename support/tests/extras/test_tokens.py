import pytest
from cases import input_for

import papergpu as pg
from papergpu.extras.explain import error_ratio, numpy_answer

ROWS = pg.measurements("rocfft-tokens.csv")
SMALL = ROWS[5]["token"]
PLAIN = "real_inverse_len_4_6_single_op_batch_2_istride_4_1_HI_ostride_8_1_R_idist_16_odist_32"


@pytest.mark.parametrize("row", ROWS, ids=range(len(ROWS)))
def test_rocffts_own_plans_get_their_builder(row):
    strategy = pg.plan_from_token(row["token"]).strategy
    assert strategy == ("gather_scatter" if row["builder"] == "C" else "exchange")


def test_a_token_with_no_fields_is_one_gpu():
    plan = pg.plan_from_token(PLAIN + "_ioffset_0_0_ooffset_0_0_scale")
    assert (plan.strategy, plan.scale, plan.target.bricks[0].strides) == (
        "single",
        0.1239,
        (32, 8, 1),
    )
    x = input_for(plan)
    assert error_ratio(plan, plan.run(x).output, numpy_answer(plan, x)) <= 1


def test_a_token_cut_off_anywhere_is_refused():
    for end in range(len(SMALL)):
        with pytest.raises(
            (ValueError, pg.GpuError), match="cut off|'br?i?c?'|'of?i?e?l?'|'ra?n?'"
        ):
            pg.plan_from_token(SMALL[:end])


@pytest.mark.parametrize(
    ("token", "word"),
    [
        (SMALL.replace("double", "half"), "half"),
        (SMALL + "_CB", "CB"),
        (SMALL + "_multigpu_2", "multigpu"),
        (SMALL + "_sideways", "sideways"),
        (PLAIN.replace("HI", "HP"), "HP"),
        (PLAIN + "_ioffset_4_0", "ioffset"),
    ],
    ids=lambda value: value[-12:],
)
def test_an_unsupported_word_is_named(token, word):
    with pytest.raises(ValueError, match=f"word '{word}'"):
        pg.plan_from_token(token)


@pytest.mark.parametrize("word", ["on", "off"])
def test_a_token_may_say_who_allocates(word):
    assert (
        pg.plan_from_token(f"{SMALL}_autoallocation_{word}").steps
        == pg.plan_from_token(SMALL).steps
    )
