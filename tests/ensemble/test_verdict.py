"""Cross-validation, and whether its verdict can be believed."""

import numpy as np
import pytest
from forecasts import log_densities, regression
from gibbsjax.learning.folds import MOST_POOLS, Dependence
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import gibbsjax as gj


def splits(dependence, folds=3, gap=0):
    return dependence.splits(folds, gap, 2, np.random.default_rng(0))


@pytest.mark.parametrize(
    "options",
    [
        {"folds": 0, "ordered": True},
        {"folds": 0, "clusters": np.arange(12) // 2},
        {"gap": 12, "ordered": True},
        {"clusters": [0] * 12},
    ],
)
def test_with_nothing_to_hold_out_there_are_weights_but_no_verdict(options):
    table, target = regression(rows=12)
    common = {"target": target, "method": "stacking"}
    report = gj.weigh(table, **common, **options)
    assert report.weights == gj.weigh(table, **common).weights
    assert str(report).startswith("No verdict")


@pytest.mark.parametrize("method", ["gibbs", "stacking"])
def test_each_fold_refits_everything(method):
    table, target = regression(rows=12)
    table[:, 1] = table[:, 0] + np.eye(12)[5]  # A copy in one fold alone.
    options = {"method": method, "families": {"0": "x", "1": "x", "2": "x"}}
    losses, singles = [], []
    for row in range(12):
        fit = gj.weigh(np.delete(table, row, 0), target=np.delete(target, row), folds=0, **options)
        losses.append((fit.predict(table)[row] - target[row]) ** 2)
        singles.append((table[row, int(fit.best)] - target[row]) ** 2)
        if row == 5 and fit.best == "0":
            singles[-1] = (table[row, :2].mean() - target[row]) ** 2
    differences = np.subtract(losses, singles)
    choosing = np.mean(singles) - ((table - target[:, None]) ** 2).mean(0).min()
    error = np.hypot(differences.std(ddof=1) / np.sqrt(12), choosing / 3)
    want = np.mean(losses), differences.mean(), error
    report = gj.weigh(table, target=target, folds=12, ordered=False, **options)
    assert_allclose(report.comparison[method], want, rtol=1e-6)
    assert_allclose(report.comparison["uniform"].loss, np.mean((table.mean(1) - target) ** 2))


def test_log_loss_is_compared_with_the_smoothing_of_the_fold():
    table = log_densities(rows=10)
    table[:, 0] += 5
    report = gj.weigh(table, values="log-density", prior="uniform", folds=10)
    densities = np.exp(table)
    want = -np.log(8 / 9 * densities[:, 0] + densities.mean(1) / 9).mean()
    assert_allclose(report.comparison["best-single"], [want, 0, 0])


def test_folds_keep_clusters_whole_and_test_each_row_once_a_shuffle():
    clusters = np.random.default_rng(0).permutation(np.arange(60) % 10)
    made = splits(Dependence(60, None, clusters))
    assert np.bincount(np.concatenate([test for _, test in made])).tolist() == [2] * 60
    assert all(not set(clusters[train]) & set(clusters[test]) for train, test in made)


@pytest.mark.parametrize("clusters", [None, np.arange(60) // 6, np.arange(60) % 3])
def test_ordered_folds_train_on_earlier_rows_only(clusters):
    times = np.arange(60) // 3
    made = splits(Dependence(60, times, clusters), gap=3)
    assert len(made) == 3
    for train, test in made:
        assert np.flatnonzero(train).tolist() == list(range(test[0] - 3))
        assert test[0] % (6 if clusters is not None and clusters[3] == clusters[4] else 3) == 0


def test_the_bootstrap_pools_many_rows_and_keeps_their_spread():
    table = np.random.default_rng(0).normal(size=(3 * MOST_POOLS, 2))
    table = (table - table.mean(0)) / np.sqrt(2 * len(table))
    table[:, 0] -= 1 / len(table)  # One standard deviation ahead.
    want = np.mean(1 / (1 + np.exp(-20 * np.random.default_rng(0).normal(1, size=100_000))))
    report = gj.weigh(20 * table, values="log-density", method="bootstrap", smoothing=0, folds=0)
    assert_allclose(report.weights["1"], want, atol=0.04)


def test_repeating_rows_within_clusters_adds_no_certainty():
    table, target = regression(rows=30)
    once = gj.weigh(table, target=target).comparison["uniform"]
    options = {"target": target.repeat(8), "clusters": np.arange(240) // 8}
    repeated = gj.weigh(table.repeat(8, 0), **options).comparison["uniform"]
    assert_allclose(repeated.standard_error, once.standard_error, rtol=0.25)
    unannounced = gj.weigh(table[:8].repeat(30, 0), target=target[:8].repeat(30))
    assert "Neighbouring rows are alike" in unannounced.notes[0]


def test_auto_leaves_the_blend_for_a_part_that_clearly_wins():
    rng = np.random.default_rng(0)
    table = np.array([1, -3, 2.5]) + 0.1 * rng.normal(size=(200, 3))
    table[:, 2] = 1.2 * rng.normal(size=200)
    report = gj.weigh(table, target=np.zeros(200))
    assert report.method == "stacking"
    assert str(report).startswith("Combining beat the best single model")
    assert gj.weigh(table, target=np.zeros(200), folds=0).method == "blend"


def test_too_few_groups_and_mere_rounding_give_no_win():
    table, target = regression()
    report = gj.weigh(table, target=target, clusters=np.arange(120) % 3)
    assert str(report).startswith("Too close to call")
    assert "this table has 3" in " ".join(report.notes)
    report = gj.weigh(table[:, [0, 0]], target=target)
    assert {own[1:] for own in report.comparison.values()} == {(0, 0)}


@pytest.mark.parametrize("rows", ["independent", "clustered", "autocorrelated"])
def test_few_false_wins_when_one_model_is_the_truth(rows):
    """`bench/honesty.py` runs far more of these."""
    rng, wins = np.random.default_rng(0), 0
    for _ in range(25):
        noise, options = rng.normal(size=(240, 5)), {}
        if rows == "clustered":
            noise, options = (
                noise[::12].repeat(12, 0) + noise / 3,
                {"clusters": np.arange(240) // 12},
            )
        elif rows == "autocorrelated":
            noise, options = lfilter([1], [1, -0.9], noise, 0), {"ordered": True}
        report = gj.weigh(noise[:, 1:] * [0, 1, 1, 1], target=noise[:, 0], folds=3, **options)
        wins += report.comparison[report.method].wins
    assert wins <= 2
