"""`fit_eta` and `fit_prior`, against dense searches and finite differences."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from public_tables import path
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp

import gibbsjax as gj

INF, NAN = np.inf, np.nan


def squared_error(data, *, log_weights, row_weights=None):
    errors = gj.predict(data["predictions"], log_weights=log_weights) - data["targets"]
    return jnp.average(errors**2, weights=row_weights)


def dense_weights(risks, logits):
    scores = logits - np.r_[0, np.geomspace(1e-7, 1e9, 6000)][:, None] * (risks - risks.min())
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


@jax.jit
@partial(jax.grad, has_aux=True)
def slope_in_a_closed_over_target(target):
    def objective(predictions, *, log_weights):
        return squared_error(
            {"predictions": predictions, "targets": target}, log_weights=log_weights
        )

    fit = gj.fit_eta(jnp.array([[0.0, 1.0]]), [0, 1], n=1, objective=objective)
    return fit.eta, fit


@pytest.mark.parametrize(("target", "boundary"), [(0.25, 0), (0, 1), (0.5, -1), (0.9, -1)])
def test_interior_and_boundary_optima(target, boundary, dtype):
    slope, fit = jax.device_get(slope_in_a_closed_over_target(float(target)))
    weight = min(target, 0.5)
    assert (fit.boundary, fit.converged) == (boundary, True)
    assert 0 <= fit.eta < INF
    assert_allclose(
        [np.exp(fit.log_weights[1]), fit.loss], [weight, (weight - target) ** 2], atol=1e-5
    )
    assert_allclose(slope, 0 if boundary else -1 / (0.25 * 0.75), rtol=1e-4)
    if not boundary:
        assert_allclose(fit.eta, np.log(3), rtol=100 * np.finfo(dtype).eps)


def test_many_curves_in_one_call_reach_their_global_minima():
    dtype = "float32"
    rng = np.random.default_rng(0)
    risks = np.exp(3 * rng.normal(size=(1000, 8))).astype(dtype)
    tables = (rng.normal(size=(1000, 30, 8)) + rng.normal(size=(1000, 1, 8))).astype(dtype)
    logits = rng.normal(size=(1000, 8)).astype(dtype)
    fits = jax.jit(jax.vmap(lambda t, r, w: gj.fit_eta(t, r, n=1, prior_logits=w)))(
        tables[:300], risks[:300], logits[:300]
    )
    several = 0
    for table, risk, logit, loss in zip(tables, risks, logits, np.array(fits.loss), strict=False):
        curve = -np.log(
            dense_weights(risk.astype(float), logit) @ np.exp(table.T, dtype=float)
        ).mean(1)
        assert loss <= curve.min() + 32 * np.finfo(dtype).eps
        slopes = np.diff(curve)
        several += (np.diff(np.sign(slopes[abs(slopes) > 1e-9])) > 0).sum() > 1
    assert several > 50


def test_a_real_sweep_in_any_units():
    sweep = np.load(path("sweep_regression_diabetes.npz"))
    predictions, targets = sweep["oof_pred"], sweep["y_oof"]
    risks = ((predictions - targets[:, None])[:150] ** 2).mean(0)
    least = ((dense_weights(risks, 0) @ predictions[150:].T - targets[150:]) ** 2).mean(1).min()
    for unit in (1e-6, 1, 1e6):
        data = {"predictions": unit * predictions[150:], "targets": unit * targets[150:]}
        fit = gj.fit_eta(data, unit**2 * risks, n=150, objective=squared_error)
        assert_allclose(fit.loss / unit**2, least, rtol=2e-6)


def problem(tasks=()):
    rng = np.random.default_rng(1)
    quality = 0.5 * rng.normal(size=(*tasks, 1, 5))
    table = 2 * rng.normal(size=(*tasks, 40, 5)) + quality
    return table, -quality[..., 0, :] + 0.2 * rng.normal(size=(*tasks, 5)), 0.3 * rng.normal(size=5)


def mixture_loss(table, risks, eta, logits=0.0, counts=None):
    """For n = 1. The risks may have a row for each row of the table."""
    log_weights = log_softmax(logits - eta * (risks - risks.min(-1, keepdims=True)), axis=-1)
    return -np.average(logsumexp(table + log_weights, axis=-1), weights=counts)


def best_eta(*problem, near, **options):
    def loss(log_eta):
        return mixture_loss(*problem, np.exp(log_eta), **options)

    return np.exp(minimize_scalar(loss, np.log(float(near)) + np.array([-0.1, 0.1]), tol=1e-10).x)


def fit(table, risks, logits=None, counts=None):
    """Always with the same types and shapes, so that one compiled program serves."""
    logits, counts = (
        np.zeros(5) if logits is None else logits,
        np.ones(40) if counts is None else counts,
    )
    return jax.device_get(
        gj.fit_eta(table, np.asarray(risks), n=1, prior_logits=logits, row_weights=counts)
    )


def test_the_fit_describes_itself_and_passes_row_weights_on():
    table, risks, logits = problem()
    counts = np.arange(40) % 3
    got = fit(np.where(counts[:, None], table, NAN), risks, logits, counts)
    assert (got.converged, got.boundary) == (True, 0)
    assert_allclose(
        got.eta, best_eta(table, risks, near=got.eta, logits=logits, counts=counts), rtol=1e-4
    )
    losses = [mixture_loss(table, risks, eta, logits, counts) for eta in [*got.grid, got.eta]]
    assert_allclose([*got.curve, got.loss], losses, rtol=1e-5)
    assert_allclose(got.log_weights, log_softmax(logits - got.eta * risks), rtol=1e-5)


def test_a_constant_in_a_row_changes_only_the_loss():
    table, risks, _ = problem()
    plain = fit(table, risks)
    table[3] -= 1e9
    assert_allclose(fit(table, risks).eta, plain.eta, rtol=1e-4)
    assert_allclose(fit(table, risks).loss, 1e9 / 40, rtol=1e-6)


def test_rows_whose_densities_underflow():
    """The best eta leaves a weight of e^-200 on the only candidate that can produce a row."""
    table, risks = np.zeros((40, 5)), np.array([0, 0.005, 1, 1, 1])
    table[:, :2], table[:, 2:] = np.log([[0.8, 0.2]] * 3 + [[0.2, 0.8]] * 1).repeat(10, 0), -9
    table[0] = -500, -500, 0, 0, 0
    counts = np.r_[1e-4, np.ones(39)]
    got = fit(table, risks, counts=counts)
    assert got.eta > 200
    assert_allclose(got.eta, best_eta(table, risks, near=got.eta, counts=counts), rtol=1e-4)
    assert_allclose(got.loss, mixture_loss(table, risks, got.eta, counts=counts), rtol=1e-5)


def test_corners_of_fit_eta():
    table, risks, _ = problem()
    assert fit(table, np.ones(5)).boundary == -1
    table[:, 4] = NAN
    padded = [*(1e6 + risks[:3]), INF, NAN]
    got = fit(table, padded, np.array([0, 0, 0, 0, -INF])).eta
    assert_allclose(got, best_eta(table[:, :3], risks[:3], near=got), rtol=1e-3)
    assert np.isnan(fit(table, risks).eta)
    assert not fit(table, risks).converged
    impossible = fit(np.full((40, 5), -INF), risks)
    assert (impossible.eta, impossible.loss, impossible.converged) == (0, INF, False)
    with pytest.raises(ValueError, match=r"risks\[4\] is nan"):
        fit(table, padded)
    with pytest.raises(ValueError, match="the objective's result"):
        gj.fit_eta(table, risks, n=1, objective=gj.mixture_log_loss)


def test_risks_by_row_tune_without_held_out_rows():
    table, _, _ = problem()
    table[3] -= 1e7
    losses = table.max(1, keepdims=True) - table
    for risks in losses.sum(0) - losses, losses.cumsum(0) - losses:
        got = jax.device_get(gj.fit_eta(table, risks, n=1))
        assert got.log_weights.shape == table.shape
        assert (got.converged, got.boundary) == (True, 0)
        assert_allclose(got.eta, best_eta(-losses, risks, near=got.eta), rtol=1e-3)


def test_an_objective_whose_gradient_is_nan_is_minimised_by_its_values():
    def objective(target, *, log_weights):
        weight = jnp.exp(log_weights[1])
        return (weight - target) ** 2 + jnp.sqrt(0 * weight)

    got = gj.fit_eta(0.25, [0, 1], n=1, objective=objective)
    assert_allclose(got.eta, np.log(3), rtol=1e-3)


@pytest.mark.parametrize(("objective", "most"), [(gj.mixture_risk, 0.4), (squared_error, 2)])
def test_memory_does_not_grow_with_the_grid(objective, most):
    table = jax.ShapeDtypeStruct((400_001, 20), "float32")

    def eta(table):
        data = table if objective is gj.mixture_risk else {"predictions": table, "targets": 0.0}
        return gj.fit_eta(data, np.arange(20), n=1, objective=objective).eta

    memory = jax.jit(eta).lower(table).compile().memory_analysis().temp_size_in_bytes
    assert memory < most * 4 * table.size


@pytest.mark.parametrize(("fit", "tasks"), [(gj.fit_eta, ()), (gj.fit_prior, (3,))])
def test_derivatives_match_finite_differences_and_are_0_if_invalid(fit, tasks):
    point = (*problem(tasks), 3.0)
    direction = [np.random.default_rng(2).normal(size=np.shape(x)) for x in point]

    @jax.jit
    @partial(jax.jacrev, has_aux=True)
    def along(step, point):
        table, risks, logits, n = (x + step * d for x, d in zip(point, direction, strict=True))
        result = fit(table, risks, n=n, prior_logits=logits)
        return (jnp.stack([result.eta, result.loss]),) * 2

    with jax.enable_x64():
        slope = (along(1e-3, point)[1] - along(-1e-3, point)[1]) / 2e-3
        assert abs(slope[0]) > 1e-3
        assert_allclose(along(0.0, point)[0], slope, rtol=1e-3)
        for invalid in (*point[:3], -1.0), (NAN * point[0], *point[1:]):
            slope, value = along(0.0, invalid)
            assert np.isnan(value).all()
            assert not slope.any()


def penalised(point, table, risks, given, strength):
    """`fit_prior`'s objective at n = 3, and its loss, in log eta and the logits."""
    tasks = zip(table.reshape(-1, 40, 5), risks.reshape(-1, 5), strict=True)
    loss = np.mean([mixture_loss(*task, 3 * np.exp(point[0]), point[1:]) for task in tasks])
    kl = np.exp(log_softmax(given)) @ (log_softmax(given) - log_softmax(point[1:]))
    return loss + strength * kl / table[..., 0].size, loss


@pytest.mark.parametrize(
    ("tasks", "optimizer", "x64"),
    [((3,), None, False), ((), None, True), ((3,), optax.adam(0.05), False)],
)
def test_fit_prior_minimises_what_it_says(tasks, optimizer, x64):
    table, risks, given = problem(tasks)
    with jax.enable_x64(x64):
        got = gj.fit_prior(table, risks, n=3, prior_logits=given, strength=4, optimizer=optimizer)
    got = jax.device_get(got)
    point, others = np.r_[np.log(got.eta), got.prior_logits].astype(float), (table, risks, given, 4)
    slopes = [
        penalised(point + h, *others)[0] - penalised(point - h, *others)[0]
        for h in 1e-5 * np.eye(6)
    ]
    assert got.converged
    assert_allclose(
        [got.loss, np.exp(got.prior_logits).sum()], [penalised(point, *others)[1], 1], rtol=1e-5
    )
    assert_allclose(np.divide(slopes, 2e-5), 0, atol=1e-6 if x64 else 1e-4)


def test_a_split_of_the_given_prior_changes_no_prediction():
    table, risks, given = problem((3,))
    whole, copies = np.array([0, 1, 2, 0, 0]), np.array([0, 1, 2, 0, 2])

    def masses(columns, shares):
        with np.errstate(divide="ignore"):
            logits = given[columns] + np.log(shares)
        got = gj.fit_prior(table[..., columns], risks[:, columns], n=3, prior_logits=logits)
        assert got.converged
        scores = np.asarray(got.prior_logits) - 3 * float(got.eta) * risks[:, columns]
        return np.exp(log_softmax(scores, axis=1)) @ np.eye(3)[columns]

    assert_allclose(
        masses(copies, [0.1, 1, 0.97, 0.9, 0.03]), masses(whole, [1, 1, 1, 0, 0]), atol=1e-3
    )


def test_fit_prior_may_close_over_what_is_differentiated():
    """Two tasks want the first weight at the target and at 0.4, and the fit can meet both."""

    @jax.jit
    @jax.grad
    def slope(target):
        def objective(is_first, *, log_weights):
            return (jnp.exp(log_weights[0]) - jnp.where(is_first[0], target, 0.4)) ** 2

        tasks = jnp.array([[True], [False]])
        return gj.fit_prior(tasks, [[0, 1], [1, 0]], n=1, objective=objective, strength=0).eta

    with jax.enable_x64():
        assert_allclose(slope(0.8), 1 / (2 * 0.8 * 0.2), rtol=1e-4)


def test_fit_prior_reports_failure():
    table, risks, given = problem((3,))
    assert not gj.fit_prior(table, risks, n=3, prior_logits=given, steps=0).converged
    with pytest.raises(ValueError, match=r"data must hold arrays of shape \(3, rows"):
        gj.fit_prior(table[:2], risks, n=3)
    table[0, 0, 0] = NAN
    got = gj.fit_prior(table, risks, n=3)
    assert np.isnan(got.eta)
    assert not got.converged
