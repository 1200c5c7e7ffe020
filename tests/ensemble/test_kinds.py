"""What each kind of cell loses and how it combines, against plain formulas."""

import jax.numpy as jnp
import numpy as np
import pytest
from forecasts import LEVELS, of_kind, regression, weights
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize
from scipy.special import softmax
from sklearn import metrics

import gibbsjax as gj

STACKING = {"method": "stacking", "smoothing": 0, "folds": 0}


def own_losses(report):
    return [report.leaderboard[name].loss for name in report.weights]


def test_class_probabilities_are_scored_on_the_class_that_occurred():
    table, options = of_kind("classes")
    labels = options["target"]
    report = gj.weigh(table, folds=0, **options)
    want = gj.weigh(table[np.arange(120), :, labels], values="density", folds=0)
    assert_allclose(weights(report), weights(want))
    assert_allclose(report.predict(table), np.einsum("nmc,m->nc", table, weights(want)))
    assert_allclose(report.leaderboard["2"].loss, metrics.log_loss(labels, table[:, 2]))
    assert report.metrics["2"] == pytest.approx(
        {"accuracy": np.mean(table[:, 2].argmax(1) == labels)}
    )


def test_two_classes_have_an_auc_that_counts_ties_gaps_and_row_weights():
    table, options = of_kind("two classes")
    table, labels, counts = table.round(1).clip(0.1, 0.9), options["target"], np.arange(120.0) + 1
    table[:20, 1] = np.nan
    report = gj.weigh(table, row_weights=counts, folds=0, **options)
    want = metrics.roc_auc_score(labels[20:], table[20:, 1], sample_weight=counts[20:])
    assert_allclose(report.metrics["1"]["auc"], want)


def test_votes_go_to_the_label_with_most_weight():
    rng = np.random.default_rng(0)
    labels = rng.integers(12, size=300)
    table = np.where(rng.random((300, 7)) < 0.6, labels[:, None], rng.integers(12, size=(300, 7)))
    report = gj.weigh(table, target=labels, loss="zero-one", folds=2)
    assert_allclose(own_losses(report), (table != labels[:, None]).mean(0))
    want = [np.bincount(row, weights(report)).argmax() for row in table]
    assert report.predict(table).tolist() == want
    assert report.comparison["auto"].wins


def test_a_vote_for_a_new_class_is_predicted_by_name():
    table = {"y": list("ppqq"), "a": list("ppqp"), "b": list("pqqq")}
    report = gj.weigh(table, target="y")
    assert report.predict({"a": ["r", "p"], "b": ["r", "p"]}).tolist() == ["r", "p"]


def test_votes_are_stacked_under_the_brier_score():
    table, options = of_kind("votes")
    errors = np.eye(3)[table.astype(int)] - np.eye(3)[options["target"]][:, None]
    best = minimize(lambda x: np.mean((softmax(x) @ errors) ** 2), np.zeros(5), tol=1e-10)
    assert_allclose(weights(gj.weigh(table, **options, **STACKING)), softmax(best.x), atol=1e-3)


@pytest.mark.parametrize("kind", ["absolute", "quantiles"])
def test_pinball_stacking_reaches_the_linear_programmes_loss(kind):
    table, options = of_kind(kind, rows=40)
    levels = LEVELS if kind == "quantiles" else np.array([0.5])
    errors = table.reshape(40, 5, -1) - options["target"][:, None, None]

    def score(errors):
        return 2 * np.maximum(-levels * errors, (1 - levels) * errors).mean((0, -1))

    flat, count = errors.swapaxes(1, 2).reshape(-1, 5), 40 * len(levels)
    costs = np.concatenate([np.zeros(5), np.tile(1 - levels, 40), np.tile(levels, 40)])
    equations = np.block([[flat, -np.eye(count), np.eye(count)], [np.ones(5), np.zeros(2 * count)]])
    least = 2 * linprog(costs, A_eq=equations, b_eq=np.eye(count + 1)[-1]).fun / count
    report = gj.weigh(table, **options, **STACKING)
    assert_allclose(own_losses(report), score(errors))
    assert_allclose(score(weights(report) @ errors), least, rtol=1e-5)


def test_quantiles_that_are_off_in_opposite_ways_are_combined_and_cover():
    rng = np.random.default_rng(0)
    means = rng.normal(0, 9, 2000)
    table = means[:, None, None] + np.array([[-1], [3]]) + (2 * LEVELS - 1)
    report = gj.weigh(table, target=means + rng.uniform(-1, 1, 2000), quantiles=LEVELS, folds=2)
    assert_allclose(weights(report), [0.75, 0.25], atol=0.01)
    assert report.coverage == pytest.approx({"50%": 0.5, "90%": 0.9}, abs=0.03)


def test_the_median_is_compared_for_points():
    table, target = regression(columns=4)
    report = gj.weigh(table, target=target, prior="uniform", folds=2)
    assert_allclose(report.comparison["median"].loss, np.mean((np.median(table, 1) - target) ** 2))


def test_samples_are_stacked_under_the_crps_of_their_mixture():
    table, options = of_kind("samples", rows=40)
    misses = abs(table - options["target"][:, None, None]).mean((0, 2))
    apart = abs(table[:, :, None, :, None] - table[:, None, :, None]).mean((0, 3, 4))

    def crps(weights):
        return weights @ misses - weights @ apart @ weights / 2

    report = gj.weigh(table, **options, **STACKING)
    assert_allclose(own_losses(report), [crps(own) for own in np.eye(5)])
    least = minimize(lambda x: crps(softmax(x)), np.zeros(5), tol=1e-10).fun
    assert_allclose(crps(weights(report)), least, rtol=1e-6)


def test_samples_are_pooled_and_never_averaged():
    rng = np.random.default_rng(0)
    table, target = rng.normal(size=(500, 4, 100)), rng.normal(size=500)
    report = gj.weigh(table, target=target, loss="crps", folds=2)
    pooled = report.predict(table)
    counts = [np.isin(pooled[0], own).sum() for own in table[0]]
    assert counts == gj.allocate_draws(100, log_weights=np.log(weights(report))).tolist()
    assert_allclose([pooled.std(), report.coverage["80%"]], [1, 0.8], atol=0.04)


def test_more_models_than_draws_still_favour_the_good_ones():
    table, options = of_kind("samples", columns=20)
    assert weights(gj.weigh(table, folds=0, **options))[:10].sum() > 0.7


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, y: abs(p - y),
        lambda p, y: np.abs(p - y),
        lambda p, y: jnp.abs(p - y),
        lambda p, y: abs(p - y).mean(),
        lambda p, y: jnp.abs(p - y) @ jnp.array([0.5, 0.5]),
    ],
)
def test_a_loss_function_may_be_written_in_any_way(loss):
    table, options = of_kind("vectors")
    got, want = (
        gj.weigh(table, loss=own, method="gibbs", folds=0, **options) for own in (loss, "absolute")
    )
    assert_allclose(weights(got), weights(want), atol=1e-6)


def test_a_loss_function_may_index_with_its_target():
    table, options = of_kind("classes")
    report = gj.weigh(table, target=options["target"], loss=lambda p, y: -jnp.log(p[y]), folds=0)
    assert_allclose(own_losses(report), own_losses(gj.weigh(table, folds=0, **options)))


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_loss_function_is_read_afresh(xp):
    table, level = {"y": [0.0, 0.1, -0.1], "low": [-1.0] * 3, "high": [1.0] * 3}, [0.0]

    def pinball(prediction, target):
        return xp.maximum(level[0] * (target - prediction), (level[0] - 1) * (target - prediction))

    for level[0], best in ((0.2, "low"), (0.8, "high")):
        assert gj.weigh(table, target="y", loss=pinball).best == best


def test_a_loss_that_needs_plain_numbers_is_refused_with_the_cure():
    table, target = regression()
    with pytest.raises(ValueError, match=r"np\.maximum"):
        gj.weigh(table, target=target, loss=lambda p, y: max(p - y, 0))


def test_samples_from_too_many_models_are_refused():
    with pytest.raises(ValueError, match="limit is 200"):
        gj.weigh(np.zeros((3, 201, 2)), target=[0.0, 0.5, 1.0], loss="crps")
