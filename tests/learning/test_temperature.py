"""`fit_eta` and `fit_prior`, against dense searches and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from public_tables import path

import gibbsjax as gj

INF, NAN = np.inf, np.nan


def squared_error(data, *, log_weights, row_weights=None):
    errors = gj.predict(data["predictions"], log_weights=log_weights) - data["targets"]
    return jnp.average(errors**2, weights=row_weights)


def dense_weights(risks, logits):
    scores = logits - np.r_[0, np.geomspace(1e-7, 1e9, 6000)][:, None] * (risks - risks.min())
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


@pytest.mark.parametrize(("target", "boundary"), [(0.25, 0), (0, 1), (0.5, -1), (0.9, -1)])
def test_interior_and_boundary_optima(target, boundary, dtype):
    def fit(target):
        data = {"predictions": jnp.array([[0.0, 1.0]]), "targets": target}
        return gj.fit_eta(data, [0, 1], n=1, objective=squared_error)

    result, weight = fit(float(target)), min(target, 0.5)
    assert result.boundary == boundary
    assert 0 <= result.eta < INF
    assert_allclose(
        [jnp.exp(result.log_weights[1]), result.loss], [weight, (weight - target) ** 2], atol=1e-5
    )
    slope = jax.grad(lambda target: fit(target).eta)(float(target))
    assert_allclose(slope, 0 if boundary else -1 / (0.25 * 0.75), rtol=1e-4)
    if not boundary:
        assert_allclose(result.eta, np.log(3), rtol=100 * np.finfo(dtype).eps)


def test_a_thousand_curves_in_one_call_reach_their_global_minima(dtype):
    rng = np.random.default_rng(0)
    risks = np.exp(3 * rng.normal(size=(1000, 8))).astype(dtype)
    tables = (rng.normal(size=(1000, 30, 8)) + rng.normal(size=(1000, 1, 8))).astype(dtype)
    logits = rng.normal(size=(1000, 8)).astype(dtype)
    fits = jax.jit(jax.vmap(lambda t, r, w: gj.fit_eta(t, r, n=1, prior_logits=w)))(
        tables, risks, logits
    )
    several = 0
    for table, risk, logit, loss in zip(
        tables[:300], risks, logits, np.array(fits.loss), strict=False
    ):
        curve = -np.log(
            dense_weights(risk.astype(float), logit) @ np.exp(table.T, dtype=float)
        ).mean(1)
        assert loss <= curve.min() + 32 * np.finfo(dtype).eps
        slopes = np.diff(curve)
        several += (np.diff(np.sign(slopes[abs(slopes) > 1e-9])) > 0).sum() > 1
    assert several > 50


def test_a_real_sweep_in_any_units(dtype):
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


def test_the_fit_describes_itself_and_passes_row_weights_on():
    table, risks, logits = problem()
    counts = np.arange(40) % 3
    fit = gj.fit_eta(table, risks, n=7, prior_logits=logits, row_weights=counts)
    assert_allclose(
        fit.eta,
        gj.fit_eta(np.repeat(table, counts, 0), risks, n=7, prior_logits=logits).eta,
        rtol=1e-3,
    )
    log_weights = gj.gibbs(
        risks, jnp.append(fit.grid, fit.eta), n=7, prior_logits=logits
    ).log_weights
    losses = jax.vmap(lambda w: gj.mixture_risk(table, log_weights=w, row_weights=counts))(
        log_weights
    )
    assert_allclose(losses, [*fit.curve, fit.loss], rtol=1e-5)
    assert_allclose(fit.log_weights, log_weights[-1], rtol=1e-5)


def test_corners_of_fit_eta():
    table, risks, _ = problem()
    assert gj.fit_eta(table, np.ones(5), n=1).boundary == -1
    want = gj.fit_eta(table[:, :3], risks[:3], n=1).eta
    table[:, 4] = NAN
    padded = [*(1e6 + risks[:3]), INF, NAN]
    assert_allclose(
        gj.fit_eta(table, padded, n=1, prior_logits=[0, 0, 0, 0, -INF]).eta, want, rtol=1e-3
    )
    assert np.isnan(gj.fit_eta(table, risks, n=1).eta)
    impossible = gj.fit_eta(np.full((40, 5), -INF), risks, n=1)
    assert (impossible.eta, impossible.loss) == (0, INF)
    assert np.isnan(jax.jit(lambda n: gj.fit_eta(table[:, :3], risks[:3], n=n).eta)(-1.0))
    with pytest.raises(ValueError, match=r"risks\[4\] is nan"):
        gj.fit_eta(table, padded, n=1)
    with pytest.raises(ValueError, match="the objective's result"):
        gj.fit_eta(table, risks, n=1, objective=gj.mixture_log_loss)


@pytest.mark.parametrize(("fit", "tasks"), [(gj.fit_eta, ()), (gj.fit_prior, (3,))])
def test_the_fitted_eta_matches_finite_differences(fit, tasks):
    point = (*problem(tasks), 3.0)
    direction = [np.random.default_rng(2).normal(size=np.shape(x)) for x in point]

    def along(step):
        table, risks, logits, n = (x + step * d for x, d in zip(point, direction, strict=True))
        result = fit(table, risks, n=n, prior_logits=logits)
        return jnp.stack([result.eta, result.loss])

    with jax.enable_x64():
        slope = (along(1e-3) - along(-1e-3)) / 2e-3
        assert abs(slope[0]) > 1e-3
        assert_allclose(jax.jit(jax.jacrev(along))(0.0), slope, rtol=1e-3)


def penalised(table, risks, given, eta, logits, strength):
    log_weights = gj.gibbs(risks, eta, n=3, prior_logits=logits).log_weights
    loss = gj.mixture_log_loss(table, log_weights=log_weights[..., None, :]).mean()
    kl = optax.kl_divergence(jax.nn.log_softmax(logits), jax.nn.softmax(given))
    return loss + strength * kl / table[..., 0].size, loss


@pytest.mark.parametrize(
    ("tasks", "optimizer"), [((3,), None), ((), None), ((3,), optax.adam(0.05))]
)
def test_fit_prior_minimises_what_it_says(tasks, optimizer, dtype):
    table, risks, given = problem(tasks)
    fit = gj.fit_prior(table, risks, n=3, prior_logits=given, strength=4, optimizer=optimizer)
    objective = jax.grad(penalised, (3, 4), has_aux=True)
    (by_eta, by_logits), loss = objective(table, risks, given, fit.eta, fit.prior_logits, 4)
    assert fit.converged
    assert_allclose([fit.loss, jnp.exp(fit.prior_logits).sum()], [loss, 1], rtol=1e-5)
    assert_allclose([by_eta * fit.eta, *by_logits], 0, atol=1e-6 if dtype == "float64" else 1e-4)


def test_a_split_of_the_given_prior_changes_no_prediction(dtype):
    table, risks, given = problem((3,))
    copies = np.array([0, 0, 0, 1, 2, 3, 4, 4, 0])
    split = gj.split_prior(given, copies, [1, 2, 30, 1, 1, 1, 1, 5, 0])

    def masses(columns, logits):
        fit = gj.fit_prior(table[..., columns], risks[:, columns], n=3, prior_logits=logits)
        assert fit.converged
        return gj.group_mass(
            gj.gibbs(risks[:, columns], fit.eta, n=3, prior_logits=fit.prior_logits).weights,
            columns,
        )

    assert_allclose(
        masses(copies, split),
        masses(np.arange(5), given),
        atol=1e-6 if dtype == "float64" else 1e-3,
    )


def test_fit_prior_reports_failure():
    table, risks, _ = problem((3,))
    assert not gj.fit_prior(table, risks, n=3, steps=0).converged
    with pytest.raises(ValueError, match=r"data must hold arrays of shape \(3, rows"):
        gj.fit_prior(table[:2], risks, n=3)
    table[0, 0, 0] = NAN
    fit = gj.fit_prior(table, risks, n=3)
    assert np.isnan(fit.eta)
    assert not fit.converged
