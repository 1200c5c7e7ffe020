"""PAC-Bayes bounds, against mpmath and published figures."""

import json

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import public_tables
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import gibbsjax as gj


@mp.workdps(60)
def exact_bound(risks, logits, n):
    weights = [mp.exp(x) / mp.fsum(map(mp.exp, logits)) for x in logits]
    q = mp.fdot(weights, risks)
    kl = mp.fsum(w * mp.log(w * len(risks)) for w in weights)
    budget, low, high = (kl + mp.log(40 * mp.sqrt(n))) / n, q, mp.mpf(1)
    for _ in range(150):
        p = (low + high) / 2
        spent = (q and q * mp.log(q / p)) + (1 - q) * mp.log((1 - q) / (1 - p))
        low, high = (p, high) if spent < budget else (low, p)
    return low


@pytest.mark.parametrize("n", [1, 30, 10**4, 10**9])
def test_values_and_gradients(dtype, n):
    def bound(risks, logits):
        return gj.pac_bayes_bound(risks, log_weights=logits, n=n)

    for risks in ([0, 0], [2**-30, 0], [0.125, 0.5], [0.5, 1], [1 - 2**-12, 1]):
        value, slopes = jax.value_and_grad(bound, (0, 1))(
            jnp.array(risks, dtype), jnp.array([0, -1], dtype)
        )
        want = exact_bound(risks, [0, -1], n)
        assert_allclose(value, float(want), rtol=64 * np.finfo(dtype).eps)
        assert np.isfinite(slopes).all()
        with mp.workdps(60):
            step = mp.mpf(10) ** -20
            by_logit = (exact_bound(risks, [step, -1], n) - want) / step
            by_risk = (exact_bound([risks[0] + step, risks[1]], [0, -1], n) - want) / step
        assert_allclose(slopes[1][0], float(by_logit), rtol=2e-3, atol=1e-5 * float(want))
        if risks[0]:
            assert_allclose(slopes[0][0], float(by_risk), rtol=2e-3, atol=1e-5)


def test_corners():
    assert gj.pac_bayes_bound([1, 1], log_weights=[0, 0], n=10) == 1
    assert gj.pac_bayes_bound([0, 0], log_weights=[0, -500], n=10, prior_logits=[0, -np.inf]) == 1
    unread = jax.grad(lambda w: gj.pac_bayes_bound([0.1, np.nan], log_weights=w, n=10))
    assert unread(jnp.array([0, -np.inf])).tolist() == [0, 0]
    assert np.isnan(
        jax.jit(lambda r: gj.pac_bayes_bound(r, log_weights=[0], n=9))(jnp.array([1.1]))
    )
    for wrong, message in [
        ({"risks": [0.1, 1.5]}, r"risks\[1\] is 1.5"),
        ({"delta": 0}, "delta"),
        ({"n": 0}, "n must"),
    ]:
        with pytest.raises(ValueError, match=message):
            gj.fit_pac_bayes(**{"risks": [0.1, 0.2], "n": 10} | wrong)


def test_the_emocontext_figures():
    record = json.loads(public_tables.path("emocontext.json").read_text())
    n = record["shape"][0]
    risks = np.array(record["errors"]) / n
    with jax.enable_x64():
        for case in record["exact_50_digits"]:
            log_weights = gj.gibbs(risks, case["eta"], n=n).log_weights
            assert_allclose(
                gj.pac_bayes_bound(risks, log_weights=log_weights, n=n),
                case["pac_bayes_kl"],
                rtol=1e-12,
            )
        best = gj.fit_pac_bayes(risks, n=n).bound.item()
    assert best <= min(peer["bound"] for peer in record["peers"].values())
    assert best <= min(case["pac_bayes_kl"] for case in record["exact_50_digits"])


def test_no_weights_have_a_lower_bound_and_groups_ignore_copies():
    risks, groups = np.array([0.2, 0.22, 0.3]), np.array([0, 1, 2, 0, 0])
    with jax.enable_x64():
        fit = gj.fit_pac_bayes(risks, n=200)
        free = minimize(lambda x: float(exact_bound(risks, x, 200)), np.zeros(3), tol=1e-8)
        assert fit.bound <= free.fun + 1e-12
        prior = gj.balanced_prior(groups)
        split = gj.gibbs(risks[groups], fit.eta, n=200, prior_logits=prior).log_weights
        masses = [gj.group_log_mass(x, groups) for x in (split, prior)]
        got = gj.pac_bayes_bound(risks, log_weights=masses[0], n=200, prior_logits=masses[1])
        assert_allclose(got, fit.bound, rtol=1e-12)


def test_coverage_of_fitted_weights():
    truth = np.linspace(0.3, 0.32, 50)
    risks = np.random.default_rng(0).binomial(100, truth, (2000, 50)) / 100
    fits = jax.jit(jax.vmap(lambda own: gj.fit_pac_bayes(own, n=100, delta=0.2)))(risks)
    weights = np.exp(fits.log_weights)
    assert np.mean(weights @ truth > fits.bound) <= 0.2
    training_risks = (weights * risks).sum(1)
    assert np.mean(weights @ truth > training_risks) > 0.99
    assert fits.bound.mean() < 0.45
