"""Cross-validation, and whether its verdict can be believed."""

import numpy as np
import pytest
from forecasts import load, log_densities, regression
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import gibbsjax as gj
from gibbsjax.ensemble.folds import MOST_POOLS, Split, splits
from gibbsjax.ensemble.kinds.losses import Losses
from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.validation import auto_losses
from gibbsjax.ensemble.verdict import HeldOut


def rows_with(**dependence):
    arrays = {"cells": np.zeros((60, 1, 2)), "targets": np.zeros((60, 0))}
    return Problem(kind=Losses(), row_weights=np.ones(60), **arrays, **dependence)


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


@pytest.mark.parametrize("method", ["gibbs", "stacking", "shrunk"])
def test_each_fold_refits_everything(method):
    table, target = regression(rows=12)
    table[:, 0] = target + (table[:, 0] - target) / 3  # The best in every fold.
    options = {"method": method, "families": {"0": "x", "1": "x", "2": "x"}}
    losses = []
    for row in range(12):
        fit = gj.weigh(np.delete(table, row, 0), target=np.delete(target, row), folds=0, **options)
        losses.append((fit.predict(table)[row] - target[row]) ** 2)
    differences = losses - (table[:, 0] - target) ** 2
    want = np.mean(losses), differences.mean(), differences.std(ddof=1) / np.sqrt(12)
    report = gj.weigh(table, target=target, folds=12, ordered=False, **options)
    assert_allclose(report.comparison[method], want, rtol=1e-6)
    assert_allclose(report.comparison["uniform"].loss, np.mean((table.mean(1) - target) ** 2))


def test_beating_a_badly_chosen_model_is_no_win():
    """Two models tie, so each row's absence hands the choice to the one that is worse on it."""
    losses = np.array([[0.0, 1.0], [1.0, 0.0]] * 15)
    report = gj.weigh(losses, values="loss", eta=0, folds=30, ordered=False)
    assert_allclose(report.comparison["auto"][:2], [0.5, -0.5])
    assert not report.comparison["auto"].wins


def test_auto_is_scored_on_what_each_fold_would_have_chosen():
    """Stacking is better in the first half alone, so each half chooses what fails in the other."""
    first = np.arange(60) < 30
    losses = {"gibbs": np.ones((60, 1)), "stacking": np.where(first, 0.0, 3.0)[:, None]}
    halves = [Split(0, ~own, np.flatnonzero(own)) for own in (first, ~first)]
    chosen = auto_losses(HeldOut(losses, rows_with()), np.ones(60, bool), halves, ["stacking"])
    assert_allclose(chosen[:, 0], np.where(first, 1, 3))


def test_the_verdict_is_on_the_rows_where_the_best_model_has_a_cell():
    table = load()
    table["truth"][::2] = np.nan
    report = gj.weigh(table, target="y", folds=2)
    assert_allclose(report.comparison["best-single"].loss, report.leaderboard["truth"].loss, 0.05)
    assert not report.comparison["auto"].wins


def test_a_large_table_is_judged_on_a_sample_and_fitted_on_all(monkeypatch):
    table = load(rows=8000)
    want = gj.weigh(table, target="y", method="stacking", folds=2)
    monkeypatch.setattr("gibbsjax.ensemble.assessment.VALIDATED_CELLS", 1)
    report = gj.weigh(table, target="y", method="stacking", folds=2)
    assert report.weights == want.weights
    assert "a random 5,000 of the rows" in " ".join(report.notes)
    assert_allclose(report.comparison["uniform"].loss, want.comparison["uniform"].loss, rtol=0.05)


def test_log_loss_is_compared_with_the_smoothing_of_the_fold():
    table = log_densities(rows=10)
    table[:, 0] += 5
    report = gj.weigh(table, values="log-density", prior="uniform", folds=10)
    densities = np.exp(table)
    want = -np.log(8 / 9 * densities[:, 0] + densities.mean(1) / 9).mean()
    assert_allclose(report.comparison["best-single"], [want, 0, 0])


def test_folds_keep_clusters_whole_and_test_each_row_once_a_shuffle():
    clusters = np.random.default_rng(0).permutation(np.arange(60) % 10)
    made = splits(rows_with(clusters=clusters), 3, 0, 0)
    assert np.bincount(np.concatenate([test for *_, test in made])).tolist() == [10] * 60
    assert all(not set(clusters[train]) & set(clusters[test]) for _, train, test in made)


@pytest.mark.parametrize("clusters", [None, np.arange(60) // 6, np.arange(60) % 3])
def test_ordered_folds_train_on_earlier_rows_only(clusters):
    times = np.arange(60) // 3
    made = splits(rows_with(times=times, known=times, clusters=clusters), 3, 3, 0)
    assert len(made) == 3
    for _, train, test in made:
        assert np.flatnonzero(train).tolist() == list(range(test[0] - 3))
        assert test[0] % (6 if clusters is not None and clusters[3] == clusters[4] else 3) == 0


def test_no_fold_sees_an_outcome_before_it_is_known():
    (table, target), times = regression(), np.arange(120) // 12
    known = times + np.tile([0, 1, 2], 40)
    for _, train, test in splits(rows_with(times=times[::2], known=known[::2]), 4, 0, 0):
        assert (train == (known[::2] < times[::2][test].min())).all()
    never = np.where(times < 2, 99, known)  # The rows before the first fold, so never scored.
    options = {"time": times, "known": never, "folds": 4, "method": "stacking"}
    scrambled = np.where(times < 2, target[::-1], target)
    got, want = (gj.weigh(table, target=own, **options) for own in (scrambled, target))
    assert got.comparison["stacking"].loss == want.comparison["stacking"].loss
    assert got.weights != want.weights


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


def test_auto_leaves_its_first_choice_for_a_method_that_clearly_wins():
    rng = np.random.default_rng(0)
    target = rng.normal(0, 9, 60)
    table = target[:, None] + rng.normal([1, -3, 0], [0.01, 0.01, 1.2], (60, 3))
    report = gj.weigh(table, target=target, smoothing=0)
    assert report.method != "shrunk"
    assert str(report).startswith("Use the combination")
    assert gj.weigh(table, target=target, smoothing=0, folds=0).method == "shrunk"


def test_too_few_groups_and_mere_rounding_give_no_win():
    table, target = regression()
    report = gj.weigh(table, target=target, clusters=np.arange(120) % 3)
    assert report.comparison["auto"].standard_error == np.inf
    assert "this table has 3" in " ".join(report.notes)
    report = gj.weigh(table[:, [0, 0]], target=target)
    assert {own[1:] for own in report.comparison.values()} == {(0, 0)}


def test_few_false_wins_when_one_model_is_the_truth():
    """At a true rate of 10% this passes one time in 130. The benchmark has many more tables."""
    rng, wins = np.random.default_rng(0), 0
    for number in range(150):
        noise, options = rng.normal(size=(240, 5)), {}
        if number % 3 == 1:
            noise, options = (
                noise[::12].repeat(12, 0) + noise / 3,
                {"clusters": np.arange(240) // 12},
            )
        elif number % 3 == 2:
            noise, options = lfilter([1], [1, -0.9], noise, 0), {"ordered": True}
        table = noise[:, 1:] * [0, 0.5, 0.5, 0.5]
        wins += gj.weigh(table, target=noise[:, 0], folds=2, **options).comparison["auto"].wins
    assert wins <= 6
