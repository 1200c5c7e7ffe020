"""The weights that `weigh` gives, against their formulas."""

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

METHODS = ["gibbs", "bootstrap", "stacking", "blend", "shrunk"]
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
    earlier = losses.cumsum(0) - losses
    etas = [report.eta, *np.geomspace(1e-3, 100, 300)]
    curve = [(softmax(-eta * earlier, 1) * losses).sum() for eta in etas]
    assert curve[0] <= min(curve) + 1e-9
    assert report.method == "gibbs"
    assert_allclose(weights(report), softmax(-report.eta * losses.sum(0)))
    assert_allclose(report.predict(losses), losses @ weights(report))
    with pytest.raises(ValueError, match="Give eta"):
        gj.weigh(losses, values="loss")


def test_shrunk_stacking_is_pulled_to_the_gibbs_weights():
    table = log_densities()
    options = {"values": "log-density", **TEXTBOOK}
    gibbs = weights(gj.weigh(table, method="gibbs", **options))

    def objective(logits):
        return -logsumexp(table, 1, softmax(logits)).sum() - 10 * gibbs @ np.log(softmax(logits))

    report = gj.weigh(table, **options)
    assert report.method == "shrunk"
    assert_allclose(weights(report), softmax(minimize(objective, np.zeros(5)).x), atol=1e-4)


def test_the_online_method_is_the_public_rule():
    table, target = regression()
    report = gj.weigh(table, target=target, method="online", ordered=True, **TEXTBOOK)
    with jax.enable_x64():
        rule = gj.online.ml_poly()
        want = rule.weights(gj.online.forecast(rule, table, target, linearize=True).state)
    assert_allclose(weights(report), want, atol=1e-4)


def test_a_given_eta_multiplies_bare_losses_and_the_report_states_the_unit_of_others():
    report = gj.weigh([[1000, 1002], [50, 51]], values="loss", eta=0.5)
    assert_allclose(weights(report), softmax([0, -1.5]))
    table, target = regression()
    report = gj.weigh(table, target=target, method="gibbs", eta=0.1, **TEXTBOOK)
    summed = ((table - target[:, None]) ** 2).sum(0)
    assert_allclose(weights(report), softmax(-0.1 * summed / report.eta_unit))


def test_row_weights_move_the_weights_but_add_no_evidence():
    options = {"target": [0, 1], "method": "stacking", **TEXTBOOK}
    assert_allclose(weights(gj.weigh([[0, 1]] * 2, row_weights=[3, 1], **options)), [0.75, 0.25])
    table, target = regression()
    counts = np.random.default_rng(0).uniform(0.2, 3, 120)
    once, scaled = (
        gj.weigh(table, target=target, row_weights=own, folds=2) for own in (counts, 1e9 * counts)
    )
    assert_allclose(weights(scaled), weights(once), atol=1e-7)
    assert_allclose(scaled.comparison["auto"], once.comparison["auto"], rtol=1e-5)
    heavy = gj.weigh(table, target=target, row_weights=np.full(120, 50), folds=2)
    assert heavy.comparison == gj.weigh(table, target=target, folds=2).comparison
    want = np.average((table[:, 0] - target) ** 2, weights=counts)
    assert_allclose(once.leaderboard["0"].loss, want)
    assert gj.weigh(table, target=target, row_weights=counts * (counts > 1), folds=0).rows < 120


@pytest.mark.parametrize("most", [1, 3])
def test_max_models_needs_only_the_chosen_columns_and_one_of_a_set_of_copies(most):
    table, target = regression(columns=7)
    table = named(table) | {"a again": table[:, 0]}
    report = gj.weigh(table, target=target, max_models=most, folds=2)
    chosen = [name for name, weight in report.weights.items() if weight]
    assert len(chosen) == most
    assert report.best in chosen
    assert "a again" not in chosen
    assert_allclose(report.predict({name: table[name] for name in chosen}), report.predict(table))
    if most == 1:  # The choice is made inside the folds, so it is the choice of the best model.
        assert report.comparison["auto"].difference == 0


def test_max_models_finds_the_pair_whose_errors_cancel():
    rng = np.random.default_rng(0)
    target = rng.normal(0, 5, 200)
    table = target[:, None] + rng.normal([1, 1.1, 1.2, 1.3, -2], 0.3, (200, 5))
    report = gj.weigh(table, target=target, max_models=2, folds=0)
    assert_allclose(weights(report), [2 / 3, 0, 0, 0, 1 / 3], atol=0.03)


def test_a_wide_table_shares_mass_between_near_copies(monkeypatch):
    table, target = regression(rows=40)
    crowd = table[:, [1]] + 1e-4 * np.random.default_rng(0).normal(size=(40, 30))
    monkeypatch.setattr("gibbsjax.ensemble.prior.EXACT_CANDIDATES", 32)
    prior = list(gj.weigh(np.hstack([table, crowd]), target=target, folds=0).prior.values())
    assert_allclose([prior[0], prior[1] + sum(prior[5:])], 0.2, atol=0.01)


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
    report = gj.weigh(table, values="loss", eta=1)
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
def test_real_tables(name):
    table, options = REAL[name](name)
    report = gj.weigh(table, **options)
    assert_allclose(weights(report).sum(), 1)
    assert np.isfinite(list(report.comparison.values())).all()
    assert all(own.bound >= report.expected_risk for own in report.audit.values())
    assert len(str(report).splitlines()) < 60
    auto, blend = report.comparison["auto"], report.comparison["blend"]
    assert not auto.loses or auto.loss < blend.loss
