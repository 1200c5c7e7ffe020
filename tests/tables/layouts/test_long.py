"""Long tables, by `long` and as scoringutils has them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sample_tables import contents, daily, read, read_again, written

WIDE = daily()
LONG = WIDE.melt(["day", "y"], var_name="model")
ROLES = {"long": ("model", "value"), "target": "y"}


def assert_like_wide(forecasts, wide=WIDE, **roles):
    one, other = contents(forecasts), contents(read(wide, target="y", **roles))
    assert one | {"reading": None} == other | {"reading": None}


def test_a_long_table_is_its_wide_one(tmp_path):
    LONG.to_csv(tmp_path / "t.csv")
    gaps, repeats = LONG.dropna(), pd.concat([LONG, LONG[:3]])
    for table in (
        LONG,
        gaps,
        repeats,
        LONG.set_index(["model", "day"]),
        pl.from_pandas(LONG),
        tmp_path / "t.csv",
    ):
        assert_like_wide(read(table, **ROLES))
    assert_like_wide(read(LONG.drop(columns="y"), **ROLES | {"target": WIDE[["day", "y"]]}))
    assert_like_wide(read(LONG.drop(columns="y"), **ROLES | {"target": LONG.y.to_numpy()}))
    assert_like_wide(read(LONG, **ROLES, ignore="é*"), ignore="é*")


def test_roles_are_given_by_row_and_kept_by_case():
    wide = WIDE.assign(w=np.arange(14.0), shop=["a", "b"] * 7)
    table = wide.melt(["day", "y", "w", "shop"], var_name="model")
    roles = {"row_weights": "w", "by": "shop", "clusters": "shop"}
    assert_like_wide(read(table, **ROLES, **roles), wide, **roles)
    arrays = {"row_weights": table.w, "clusters": table.shop.to_numpy(), "by": list(table.shop)}
    assert_like_wide(read(table.drop(columns=["w", "shop"]), **ROLES, **arrays), wide, **roles)


def test_an_index_that_repeats_identifies_the_cases():
    table = WIDE.drop(columns="day").melt("y", var_name="model", ignore_index=False)
    assert_like_wide(read(table, **ROLES), WIDE.drop(columns="day"))


@pytest.mark.parametrize("index", [[], ["day"], ["model", "day"]])
def test_the_combination_is_one_more_model(index):
    table = LONG.set_index(index) if index else LONG
    want = LONG[:14].assign(model="gibbsjax")
    pd.testing.assert_frame_equal(
        written(read(table, **ROLES))[list(LONG)], want, check_dtype=False
    )


def test_a_model_that_is_absent_from_a_new_table_is_missing():
    first = read(LONG, **ROLES)
    new = read_again(LONG[LONG.model == "c"].drop(columns="y"), first, ["c", "b"])
    np.testing.assert_array_equal(new.cells, np.c_[WIDE.c, np.full(14, np.nan)])
    np.testing.assert_array_equal(read_again(WIDE, first).cells, first.cells)
    with pytest.raises(ValueError, match="no forecasts from the models"):
        read_again(LONG.assign(model=LONG.model + "2"), first)


def test_votes_in_a_long_table():
    table = {"case": [1, 1, 2, 2], "model": list("abab"), "value": list("xyyy"), "y": list("xxyy")}
    forecasts = read(table, **ROLES)
    assert (forecasts.reading.kind, forecasts.cells.tolist()) == ("votes", [[0, 1], [1, 1]])
    assert written(forecasts).value.tolist() == ["x", "y"]


def test_of_two_dates_the_later_says_when_the_outcome_was_known():
    table = LONG.assign(made=LONG.day - pd.Timedelta(days=3))
    forecasts = read(table, **ROLES)
    assert forecasts.ordered_by == "column 'made'"
    np.testing.assert_array_equal(forecasts.known - forecasts.times, 3)


@pytest.mark.parametrize(
    ("table", "roles", "message"),
    [
        (
            pd.concat([LONG, LONG[:1].assign(value=9)], ignore_index=True),
            {},
            "different forecasts for day '2024-01-25' in row 0 and row 42",
        ),
        (LONG.assign(y=range(42)), {}, "different values of target"),
        (
            LONG.assign(seconds=np.arange(42) / 7),
            {},
            "no case has forecasts from two models, if 'seconds'",
        ),
        (LONG.assign(model=[None, *LONG.model[1:]]), {}, "'model' is empty in row 0"),
        (LONG, {"long": "model"}, "long must name"),
        (LONG, {"long": ("model", "values")}, "Did you mean 'value'"),
        (LONG, {"ignore": "*"}, "no models left"),
        (
            LONG.drop(columns="y"),
            {"target": {"day": ["2020-01-01"], "y": [1]}},
            "no outcome matches a forecast on the columns 'day'",
        ),
        (
            LONG.drop(columns="y"),
            {"target": {"day": ["2024-01-25"] * 2, "y": [1, 2]}},
            "different values for day '2024-01-25'",
        ),
    ],
)
def test_a_long_table_that_contradicts_itself_is_refused(table, roles, message):
    with pytest.raises(ValueError, match=message):
        read(table, **ROLES | roles)


def test_the_limit_counts_the_pivoted_table(monkeypatch):
    table = {"case": np.arange(200) // 2, "model": np.arange(200), "value": np.ones(200)}
    monkeypatch.setattr("gibbsjax.tables.limits.MOST_CELLS", 10_000)
    with pytest.raises(ValueError, match="limit"):
        read(table, long=("model", "value"), values="loss")


def scored(part, values):
    """Two models on two cases. A forecast is 100 * its case + 10 * its model + its part."""
    rows = [
        {
            "case": case,
            "model": model,
            part: value,
            "predicted": 100.0 * case + 10 * m + k,
            "observed": case,
        }
        for case in (1, 2)
        for m, model in enumerate("ab")
        for k, value in enumerate(values)
    ]
    return pd.DataFrame(rows)


def test_scoringutils_quantiles():
    table = scored("quantile_level", [0.1, 0.5, 0.9])
    forecasts = read(pd.concat([table, pd.DataFrame({"case": [3], "observed": [7]})]))
    assert (forecasts.reading.layout, forecasts.reading.levels) == ("scoringutils", (0.1, 0.5, 0.9))
    assert (forecasts.cells[1, 1].tolist(), forecasts.targets.tolist()) == ([210, 211, 212], [1, 2])
    want = table[table.model == "a"].assign(model="gibbsjax").reset_index(drop=True)
    pd.testing.assert_frame_equal(written(read(table)), want, check_dtype=False)
    with pytest.raises(ValueError, match="scored by the interval score"):
        read(table, loss="squared")


@pytest.mark.parametrize("quantiles", ["tau", [0.9, 0.1]])
def test_levels_in_a_column_of_any_name(quantiles):
    roles = {"long": ("model", "predicted"), "target": "observed", "quantiles": quantiles}
    assert read(scored("tau", [0.1, 0.9]), **roles).cells[0].tolist() == [[100, 101], [110, 111]]


def test_a_missing_level_makes_a_forecast_missing_and_a_rare_one_is_not_used():
    table = scored("quantile_level", [0.1, 0.5, 0.9])
    forecasts = read(pd.concat([table[1:], table[-1:].assign(quantile_level=0.99)]))
    assert forecasts.reading.levels == (0.1, 0.5, 0.9)
    assert np.isnan(forecasts.cells).all(2).tolist() == [[True, False], [False, False]]
    assert "levels 0.99" in " ".join(forecasts.notes)


def test_a_wide_table_may_have_columns_called_model_and_predicted():
    table = WIDE.assign(model="saloon").rename(columns={"c": "predicted"})
    assert read(table, target="y").names == ["é 模型", "b", "predicted"]


def test_scoringutils_samples_may_differ_in_number():
    table = scored("sample_id", range(4)).assign(sample_id=range(16))
    forecasts = read(table[2:])
    assert forecasts.reading.kind == "samples"
    assert forecasts.cells[0].tolist() == [[102, 102, 103, 103], [110, 111, 112, 113]]
    assert written(forecasts).sample_id.tolist() == [1, 2, 3, 4] * 2


def test_scoringutils_classes_and_probabilities():
    table = scored("predicted_label", ["up", "down"]).assign(
        predicted=[0.7, 0.3] * 4, observed="up"
    )
    forecasts = read(table)
    assert (forecasts.reading.classes, forecasts.targets.tolist()) == (("down", "up"), [1, 1])
    assert forecasts.cells[0, 0].tolist() == [0.3, 0.7]
    binary = table[::2].drop(columns="predicted_label").assign(observed=["no", "no", "yes", "yes"])
    assert read(binary).reading.kind == "classes"
