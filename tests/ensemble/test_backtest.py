"""`combine`: each round from earlier outcomes alone."""

import numpy as np
import pandas as pd
import public_tables
import pytest
from forecasts import KINDS, LEVELS, of_kind
from numpy.testing import assert_allclose, assert_array_equal

import gibbsjax as gj

ROUNDS = np.arange(60) // 6


def combined(table, **options):
    frame = gj.combine(table, **{"time": ROUNDS[: len(table)]} | options | {"ordered": None})
    return frame.to_numpy(float)


@pytest.mark.parametrize("kind", KINDS)
def test_no_forecast_sees_an_outcome_early(kind):
    table, options = of_kind(kind, rows=60)
    known = ROUNDS + np.arange(60) % 3
    late, rng = known >= 6, np.random.default_rng(0)
    want = combined(table, known=known, **options)
    if "target" in options:
        target = options["target"].copy()
        target[late] = rng.permutation(target[late]) * (1e3 if target.dtype == float else 1)
        got = combined(table, known=known, **options | {"target": target})
    else:  # The cells are the outcomes, so only the rows that keep theirs can be compared.
        table[late] = rng.permutation(table[late])
        got = np.where(
            (late & (ROUNDS <= 6))[:, None], want, combined(table, known=known, **options)
        )
    assert_array_equal(got[ROUNDS <= 6], want[ROUNDS <= 6])
    assert (got[ROUNDS > 7] != want[ROUNDS > 7]).any()


@pytest.mark.parametrize("kind", ["squared", "quantiles"])
def test_the_daily_job_gives_the_backtests_rows(kind, monkeypatch):
    monkeypatch.setattr("gibbsjax.ensemble.backtest.REMEMBERED_STEPS", 3)
    table, options = of_kind(kind, rows=60)
    table[:12, 4] = table[:12, 3]  # Copies at first, which later rows must not reveal to be two.
    want = combined(table, **options)
    for today in (0, 1, 8):
        rows = 6 * today + 6
        target = np.where(today > ROUNDS, options["target"], np.nan)[:rows]
        got = combined(table[:rows], since=today, **options | {"target": target})
        assert_allclose(got, want[today == ROUNDS], rtol=1e-12)


def test_the_first_round_has_the_balanced_prior_and_copies_never_count():
    table, options = of_kind("squared", rows=60)
    want = combined(table, **options)
    assert_allclose(want[:6, 0], table[:6].mean(1))
    assert_allclose(combined(table[:, [0, 1, 2, 3, 4, 4, 4]], **options), want)


def test_it_follows_a_change_of_leader():
    rng = np.random.default_rng(0)
    target = rng.normal(0, 9, 160)
    noises = np.where(np.arange(160)[:, None] < 80, [0.1, 2, 2], [2, 0.1, 2])
    table = target[:, None] + rng.normal(0, noises)
    errors = gj.combine(table, target=target, ordered=True).to_numpy()[:, 0] - target
    assert max(errors[40:80].std(), errors[130:].std()) < 0.6 * (table.mean(1) - target).std()


@pytest.mark.parametrize("kind", ["squared", "quantiles", "samples"])
def test_wild_forecasts_and_models_that_come_and_go_do_no_harm(kind):
    table, options = of_kind(kind, rows=60)
    want = combined(table, **options)
    table[[2, 40], 0] += 1e88
    table[:30, 3] = table[20:, 4] = np.nan
    assert abs(combined(table, **options) - want).max() < 10


def test_a_model_that_is_right_against_the_rest_comes_to_be_believed():
    target = np.random.default_rng(0).normal(0, 30, 60)
    table = (target[:, None] + [0, 9, 10, 11, 12])[..., None] + LEVELS - 0.5
    medians = combined(table, target=target, quantiles=LEVELS)[:, 2]
    assert abs(medians - target)[-12:].max() < 1


def test_a_hubs_target_with_no_outcomes_gets_the_prior():
    weeks, biases = pd.date_range("2024-01-06", periods=8, freq="7D"), {"a": 0, "b": 0.2, "c": 0.7}
    keys = {"model_id": biases, "reference_date": weeks, "target": ["cases", "deaths"]}
    keys["output_type_id"] = [0.1, 0.5, 0.9]
    hub = pd.MultiIndex.from_product(map(list, keys.values()), names=keys).to_frame(index=False)
    hub = hub.assign(target_end_date=hub.reference_date, output_type="quantile")
    hub["value"] = 9 + 2 * hub.output_type_id + hub.model_id.map(biases)
    outcomes = pd.DataFrame({"target_end_date": weeks, "target": "cases", "oracle_value": 10.0})

    last = gj.combine(hub, target=outcomes, since=weeks[-1]).query("output_type_id == 0.5")
    medians = dict(zip(last.target, last.value, strict=True))
    assert medians["cases"] < 10.2
    assert medians["deaths"] == pytest.approx(10.3)
    report = gj.weigh(hub, target=outcomes)
    assert report.weights_by["deaths"] == pytest.approx(report.prior)
    assert report.weights_by["cases"]["a"] > 0.6


def test_it_needs_times_and_rows_since_then():
    table, options = of_kind("squared", rows=60)
    with pytest.raises(ValueError, match="when each forecast was made"):
        gj.combine(table, **options)
    with pytest.raises(ValueError, match="since 99"):
        combined(table, since=99, **options)
    with pytest.raises(TypeError, match="no keyword 'targt'"):
        gj.combine(table, targt="y")


def test_regional_load_is_forecast_better_than_by_ml_poly():
    table = pd.read_csv(public_tables.path("regional_load.csv"))
    frame = gj.combine(table, target="y", since=table.date[199])
    assert len(frame) == 199
    assert np.sqrt(np.mean((frame.prediction - frame.y) ** 2)) < 1000
