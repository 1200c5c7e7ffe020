"""The weights that `weigh` gives, against their formulas, and what must not change them."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import public_tables
import pytest
from forecasts import log_densities, named, regression, weights
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp, softmax

import gibbsjax as gj

METHODS = ["gibbs", "bootstrap", "stacking", "blend"]
TEXTBOOK = {"smoothing": 0, "prior": "uniform", "folds": 0}
each_method = pytest.mark.parametrize("method", METHODS)


def test_textbook_settings_give_the_textbook_weights():
    table = log_densities() / 10

    def fit(**options):
        return weights(gj.weigh(table, values="log-density", **TEXTBOOK, **options))

    assert_allclose(fit(method="gibbs", eta=1), softmax(table.sum(0)), rtol=1e-12)
    assert_allclose(fit(method="gibbs", eta=np.inf), table.sum(0) == table.sum(0).max())
    draws = np.random.default_rng(0).dirichlet(np.ones(120), 20_000)
    assert_allclose(fit(method="bootstrap"), softmax(120 * draws @ table, 1).mean(0), atol=0.02)
    assert (1 / (np.exp(table) @ fit(method="stacking")) @ np.exp(table)).max() < 120 + 1e-6
    assert_allclose(fit(method="blend"), np.mean([fit(method=x) for x in METHODS[:3]], 0))


def test_smoothing_mixes_in_the_prior_and_eta_is_tuned_on_the_mixture():
    table = log_densities()
    table[0, table.sum(0).argmax()] = -np.inf
    report = gj.weigh(table, values="log-density", method="gibbs", smoothing=3, folds=0)
    prior, densities = np.array(list(report.prior.values())), np.exp(table)
    smoothed = (1 - 3 / 120) * densities + 3 / 120 * (densities @ prior)[:, None]

    def gibbs(eta):
        return softmax(np.log(prior) + eta * np.log(smoothed).sum(0))

    best = minimize_scalar(lambda x: -np.log(smoothed @ gibbs(x)).sum(), (0.01, 0.1))
    assert_allclose(report.eta, best.x, rtol=1e-5)
    assert_allclose(weights(report), gibbs(report.eta))
    assert report.eta_range[0] < report.eta < report.eta_range[1]
    assert "Zero densities: 1 in 1" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("loss", "formula", "factor"),
    [
        ("squared", np.square, 2),
        ("absolute", abs, 1),
        (
            lambda p, y: jnp.logaddexp(p - y, 0) - 0.3 * (p - y),
            lambda e: np.logaddexp(e, 0) - 0.3 * e,
            1,
        ),
        (lambda p, y: np.cosh(p - y), np.cosh, 1),
    ],
    ids=["squared", "absolute", "jax", "numpy"],
)
@pytest.mark.sampled(every=3)
def test_each_loss_is_scaled_by_the_best_candidates(loss, formula, factor):
    table, target = regression()
    report = gj.weigh(table, target=target, loss=loss, method="gibbs", prior="uniform", folds=0)
    risks = formula(table - target[:, None]).mean(0)

    def gibbs(eta):
        return softmax(-eta * 120 * risks / (factor * risks.min()))

    assert_allclose(weights(report), gibbs(report.eta))
    etas = [report.eta, *np.geomspace(1e-4, 10, 300)]
    curve = [formula(table @ gibbs(eta) - target).mean() for eta in etas]
    assert curve[0] <= min(curve) + 1e-8


def test_squared_stacking_is_pulled_to_the_prior_by_its_smoothing():
    table, target = regression()
    errors = table - target[:, None]

    def objective(logits):
        fit = np.mean((errors @ softmax(logits)) ** 2) / (2 * (errors**2).mean(0).min())
        return fit - 7 / 120 * np.log(softmax(logits)).mean()

    report = gj.weigh(table, target=target, method="stacking", smoothing=7, prior="uniform")
    assert_allclose(
        weights(report), softmax(minimize(objective, np.zeros(5), tol=1e-9).x), atol=1e-5
    )


def test_bare_losses_tune_eta_on_the_sequential_loss():
    losses = -log_densities()
    report = gj.weigh(losses, values="loss", ordered=True)
    earlier = (losses.cumsum(0) - losses) / losses.mean(0).min()
    etas = [report.eta, *np.geomspace(1e-3, 100, 300)]
    curve = [(softmax(-eta * earlier, 1) * losses).sum() for eta in etas]
    assert curve[0] <= min(curve) + 1e-9
    assert report.method == "gibbs"
    assert_allclose(weights(report), softmax(-report.eta * losses.sum(0) / losses.mean(0).min()))
    assert_allclose(report.predict(losses), losses @ weights(report))
    with pytest.raises(ValueError, match="Give eta"):
        gj.weigh(losses, values="loss")


def test_class_probabilities_are_scored_on_the_class_that_occurred():
    rng = np.random.default_rng(0)
    table, labels = rng.dirichlet(np.ones(3), (120, 5)), rng.integers(3, size=120)
    want = gj.weigh(table[np.arange(120), :, labels], values="density", folds=0)
    for target in (labels, np.array(["ant", "bee", "cow"])[labels], labels + 1):
        report = gj.weigh(table, target=target, loss="log", folds=0)
        assert_allclose(weights(report), weights(want))
    assert_allclose(report.predict(table), np.einsum("nmc,m->nc", table, weights(want)))

    binary, occurred = table[..., 0], labels == 0
    want = gj.weigh(np.where(occurred[:, None], binary, 1 - binary), values="density", folds=0)
    assert_allclose(weights(gj.weigh(binary, target=occurred, loss="log", folds=0)), weights(want))


@each_method
def test_copies_order_and_units_change_no_prediction(method):
    (table, target), (new, _) = regression(), regression(1)

    def predictions(columns, unit=1.0):
        report = gj.weigh(unit * table[:, columns], target=unit * target, method=method, folds=0)
        assert min(report.prior.values()) > 0
        return report.predict(unit * new[:, columns]) / unit

    want = predictions(range(5))
    for copied in (0, 4):
        assert_allclose(predictions([*range(5), *[copied] * 100]), want, atol=1e-12)
    assert_allclose(predictions([3, 1, 4, 0, 2]), want, atol=1e-7)
    for unit in (1e-30, 1e30):
        assert_allclose(predictions(range(5), unit), want, atol=1e-7)


@each_method
def test_a_hundred_near_copies_barely_move_the_predictions(method):
    table, target = regression(rows=240)
    error = np.sqrt(((table - target[:, None]) ** 2).mean(0).min())
    noise = 1e-3 * error * np.random.default_rng(0).normal(size=(240, 100))

    def predictions(table, **options):
        report = gj.weigh(table[:120], target=target[:120], method=method, folds=0, **options)
        return report.predict(table[120:])

    for copied in (0, 4):
        crowded = np.hstack([table, table[:, [copied]] + noise])
        assert np.std(predictions(crowded) - predictions(table)) < 0.005 * error
    if method == "gibbs":
        assert np.std(predictions(crowded, prior="uniform") - predictions(table)) > 0.05 * error


def test_the_audit_sets_each_group_beside_a_uniform_prior():
    table = {"a": [0.0], "b": [1.0], "a2": [0.0], "a3": [0.0]}
    report = gj.weigh(table, values="loss", eta=1e-6)  # The unit is a millionth of the largest.
    assert report.groups == {"a": "a", "b": "b", "a2": "a", "a3": "a"}
    members, *figures = report.audit["a"]
    assert members == ("a", "a2", "a3")
    assert_allclose(figures, [0.5, 0.731059, np.log(2), 0.75, 0.890768, np.log(4 / 3)], rtol=1e-6)
    assert_allclose(report.expected_risk, 1 - 0.731059, rtol=1e-5)
    assert "identical on these rows" in str(report)
    equal_risks = gj.weigh({"a": [0, 1], "b": [1, 0]}, values="loss", eta=np.inf)
    assert equal_risks.groups == {"a": "a", "b": "b"}
    assert equal_risks.weights == {"a": 0.5, "b": 0.5}


def test_families_and_given_priors():
    table = named(log_densities()) | {"a again": log_densities()[:, 0]}

    def prior(**options):
        return gj.weigh(table, values="log-density", folds=0, **options)

    report = prior(families={"a": "d", "b": "d", "c": 7}, prior="balanced")
    assert list(report.groups.values()) == ["d", "d", "7", "d (alone)", "e", "d"]
    assert_allclose(list(report.prior.values()), np.array([1, 2, 4, 4, 4, 1]) / 16)
    report = prior(families={"a": "x", "a again": "y"} | dict.fromkeys("bcde", "y"))
    assert_allclose([report.prior["a"], report.audit["y"].prior], 0.5)
    report = prior(prior=dict(zip(table, [1, 0, 2, 2, 2, 3], strict=True)))
    assert_allclose(list(report.prior.values()), [0.1, 0, 0.2, 0.2, 0.2, 0.3])
    assert report.weights["b"] == 0
    assert_allclose(report.weights["a again"], 3 * report.weights["a"])


@each_method
@pytest.mark.parametrize("kind", ["densities", "predictions"])
def test_absence_never_pays(method, kind):
    table, target = regression(rows=200)
    table[:, 4] += 1
    options = {"target": target}
    if kind == "densities":
        table, options = -((table - target[:, None]) ** 2), {"values": "log-density"}
    table[2:, 4] = table[:, 3] = table[::7, 0] = np.nan
    report = gj.weigh(table, method=method, **options)
    assert report.weights["4"] < 0.005
    assert report.weights["3"] == 0
    assert_allclose(weights(report).sum(), 1)
    assert np.isfinite([own[:2] for own in report.comparison.values()]).all()


def test_an_empty_column_changes_nothing():
    table, target = regression()
    got, want = (gj.weigh(own, target=target) for own in (np.insert(table, 5, np.nan, 1), table))
    assert_allclose(weights(got), [*weights(want), 0], atol=1e-6)
    assert_allclose(list(got.comparison.values()), list(want.comparison.values()), atol=1e-6)


def test_a_missing_cell_is_charged_the_mean_and_its_weight_is_handed_over():
    report = gj.weigh([[1, 3, np.nan], [1, 2, 1]], values="loss", eta=1, folds=0)
    earned = softmax([-2, -5, -3])
    assert_allclose(weights(report), (earned + np.append(earned[:2] / earned[:2].sum(), 0)) / 2)


def test_predictions_match_by_name_and_renormalise():
    table = {"B": [1.0], "A": [1.1], "C": [1.2]}
    report = gj.weigh(table, target=[0], method="gibbs", eta=0, prior={"A": 1, "B": 9, "C": 0})
    assert_allclose(
        report.predict({"A": [0, 5, np.nan], "b": [10, np.nan, np.nan]}), [9, 5, np.nan]
    )
    with pytest.raises(ValueError, match="lacks the columns 'B'"):
        report.predict({"A": [0.0]})
    for method in ("gibbs", "stacking"):  # The leader is absent, and the rest have no weight.
        report = gj.weigh(table, target=[0], method=method, eta=1e5, smoothing=0)
        assert report.weights["A"] == 0
        assert_allclose(report.predict({"B": [np.nan], "A": [4], "C": [8]}), [4])

    densities = log_densities() - 800
    report = gj.weigh(densities, values="log-density", folds=0)
    assert_allclose(report.predict(densities), logsumexp(densities, 1, weights(report)))
    with pytest.raises(ValueError, match="more than were weighed"):
        report.predict(np.zeros((1, 6)))


def test_rows_that_cannot_be_scored_are_left_out_and_named():
    table = log_densities()
    spoilt = np.vstack([table[:3], [-np.inf] * 5, [np.nan] * 5, table[3:]])
    report = gj.weigh(spoilt, values="log-density")
    assert report.left_out == ("row 3", "row 4")
    assert report.weights == gj.weigh(table, values="log-density").weights
    assert "no forecast: row 4" in str(report)
    frame = pd.DataFrame({"a": [1, 2.5, 3], "y": [1, None, 2.5]}, index=["p", "q", "r"])
    assert gj.weigh(frame, target="y").left_out == ("row q",)


def test_a_table_in_which_every_model_has_a_zero():
    table = log_densities()
    table[range(5), range(5)] = -np.inf
    assert np.isfinite(list(gj.weigh(table, values="log-density").comparison.values())).all()
    report = gj.weigh(table, values="log-density", smoothing=0)
    assert report.eta is None
    assert "nan" not in (str(report) + report.to_json()).lower()
    assert_allclose(weights(report), gj.stack(table).weights, atol=1e-3)
    with pytest.raises(ValueError, match="positive smoothing"):
        gj.weigh(table, values="log-density", smoothing=0, method="gibbs")


def test_it_computes_in_float64_and_leaves_the_settings_alone():
    report = gj.weigh([[1000, 1000 + 1e-5]], values="loss", eta=1e8)
    assert_allclose(weights(report), softmax([0, -1]), rtol=1e-7)
    assert jnp.zeros(1).dtype == "float32"


def test_folds_and_similar_tables_share_one_compilation(caplog):
    gj.weigh(log_densities(), values="log-density", folds=2)
    with jax.log_compiles():
        gj.weigh(log_densities(1, 99, 7), values="log-density", folds=7, eta=2, smoothing=0, seed=4)
    assert "Compiling" not in caplog.text


def _sweep(name):
    data = np.load(public_tables.path(name))
    table = dict(zip(data["model_names"], data["oof_pred"].swapaxes(0, 1), strict=True))
    return table, {"target": data["y_oof"], "loss": "log" if "class" in name else "squared"}


def _flusight(name):
    data = np.load(public_tables.path(name))
    table = dict(zip(data["models"], data["log_density"].T, strict=True))
    return table, {"values": "log-density", "clusters": data["week"]}


REAL = {
    "sweep_regression_diabetes.npz": _sweep,
    "sweep_classification_breast_cancer.npz": _sweep,
    "flusight_2018_19.npz": _flusight,
    "eight_schools.csv": lambda name: (public_tables.path(name), {"values": "log-density"}),
    "regional_load.csv": lambda name: (public_tables.path(name), {"target": "y"}),
}


@pytest.mark.parametrize("name", REAL)
@pytest.mark.sampled(every=6)
def test_real_tables(name):
    table, options = REAL[name](name)
    report = gj.weigh(table, **options)
    assert_allclose(weights(report).sum(), 1)
    assert np.isfinite(list(report.comparison.values())).all()
    assert all(own.bound >= report.expected_risk for own in report.audit.values())
    assert len(str(report).splitlines()) < 50
    assert not report.comparison[report.method].loses
