"""Absence never pays, and never ruins."""

import numpy as np
import pytest
from forecasts import KINDS, load, of_kind, regression, weights
from numpy.testing import assert_allclose

import gibbsjax as gj

METHODS = ["gibbs", "bootstrap", "stacking", "blend", "shrunk"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["squared", "log-density"])
def test_a_model_gains_no_weight_by_staying_away_at_random(method, kind):
    table, options = of_kind(kind, rows=400)
    whole = weights(gj.weigh(table, method=method, folds=0, **options))
    for column in range(5):
        gapped = table.copy()
        gapped[::2, column] = np.nan
        report = gj.weigh(gapped, method=method, folds=0, **options)
        assert weights(report)[column] <= whole[column] + 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_with_two_good_cells_is_not_the_best(kind):
    table, options = of_kind(kind, rows=200)
    table[2:, 4], table[:2, 4] = np.nan, table[:2, 0]
    report = gj.weigh(table, folds=2, **options)
    assert report.best != "4"
    assert report.weights["4"] < 0.011
    assert report.leaderboard["4"].rows == 2
    assert np.isfinite([own[:2] for own in report.comparison.values()]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_one_missing_cell_barely_moves_the_weights(kind):
    table, options = of_kind(kind)
    whole = gj.weigh(table, folds=0, **options)
    table[7, int(whole.best)] = np.nan
    assert_allclose(weights(gj.weigh(table, folds=0, **options)), weights(whole), atol=0.05)


@pytest.mark.parametrize("gaps", [1, 100])
@pytest.mark.parametrize("loss", ["squared", "absolute", "density"])
def test_a_useless_rival_does_not_make_gaps_costly(gaps, loss):
    table = load(spread=5000)
    table["truth"][:gaps] = np.nan
    useless = table["y"] + np.random.default_rng(5).normal(0, 2000, 200)

    def weighed(table):
        if loss != "density":
            return gj.weigh(table, target="y", loss=loss, folds=0)
        errors = {name: own - table["y"] for name, own in table.items() if name != "y"}
        return gj.weigh(
            {k: -((v / 17) ** 2) for k, v in errors.items()}, values="log-density", folds=0
        )

    without, report = weighed(table), weighed(table | {"useless": useless})
    assert report.best == "truth"
    assert_allclose(weights(report), [*weights(without), 0], atol=0.03)


def test_the_best_model_is_found_on_shared_rows():
    """The worse one has the lower mean, since it skips the hard rows."""
    rng = np.random.default_rng(0)
    better = np.repeat([1.0, 9.0], [120, 80]) + rng.normal(0, 0.1, 200)
    worse = np.where(np.arange(200) < 120, better + 0.5, np.nan)
    report = gj.weigh({"worse": worse, "better": better}, values="loss", eta=1, folds=0)
    assert list(report.leaderboard) == ["better", "worse"]
    assert_allclose(report.leaderboard["worse"], [np.nanmean(worse), 0.5, 0, 120], atol=1e-9)


def test_a_sparse_model_is_best_if_it_proves_it():
    table = load(rows=400)
    table["truth"][:300] = np.nan
    assert gj.weigh(table, target="y", folds=0).best == "truth"


def test_an_empty_column_changes_nothing():
    table, target = regression()
    got, want = (
        gj.weigh(own, target=target, folds=2) for own in (np.insert(table, 5, np.nan, 1), table)
    )
    assert_allclose(weights(got), [*weights(want), 0], atol=1e-9)
    assert_allclose(list(got.comparison.values()), list(want.comparison.values()), atol=1e-9)


def test_weight_earned_while_absent_goes_to_those_present():
    """All three tie, and the last is there on one row of two."""
    report = gj.weigh([[1, 1, np.nan], [2, 2, 2]], values="loss", eta=1, prior="uniform", folds=0)
    assert_allclose(weights(report), [5 / 12, 5 / 12, 1 / 6])
