"""The manual's jobs, each beside the plain JAX that a user would otherwise write."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, logsumexp, softmax
from numpy.testing import assert_allclose

import gibbsjax as gj


def test_eta_by_leave_one_out():
    past = 2 * np.random.default_rng(0).standard_t(4, (200, 1))
    losses = ((past - np.linspace(-6, 6, 13)) ** 2 / 2).astype("float32")
    others = losses.sum(0) - losses

    def plain_loss(eta):
        return -logsumexp(log_softmax(-eta * others) - losses, 1).mean()

    etas = jnp.geomspace(1e-5, 10, 2000)
    plain = etas[jax.vmap(plain_loss)(etas).argmin()]
    assert_allclose(gj.fit_eta(-losses, others, n=1).eta, plain, rtol=0.02)


def test_ragged_experiments_with_copies():
    def ours(losses, where):
        prior = gj.balanced_prior(gj.find_duplicates(losses, where=where), len(where), where=where)
        return gj.gibbs_from_losses(losses, 0.5, prior_logits=prior).weights

    def plain(losses, where):
        losses = jnp.where(where[None], losses, 0)
        copies = ((losses[:, :, None] == losses[:, None]).all(0) & where[None]).sum(1, dtype=float)
        return softmax(-0.5 * losses.sum(0) - jnp.log(copies), where=where)

    rng = np.random.default_rng(0)
    models, picks = rng.random((50, 12, 4), "float32"), rng.integers(4, size=(50, 1, 6))
    where = np.arange(6) < rng.integers(2, 7, size=(50, 1))
    losses = np.where(where[:, None], np.take_along_axis(models, picks, 2), np.nan)
    assert_allclose(*(jax.jit(jax.vmap(f))(losses, where) for f in (ours, plain)), atol=1e-6)


def test_a_gate_over_groups():
    rng, groups = np.random.default_rng(0), np.array([0, 0, 0, 1])
    features, table = (rng.normal(size=(40, size)).astype("float32") for size in (3, 4))

    def ours(params):
        return gj.mixture_risk(table, log_weights=gj.split_prior(features @ params, groups))

    def plain(params):
        log_weights = log_softmax(features @ params)[:, groups]
        log_weights -= jnp.log(np.bincount(groups)[None, groups].astype("float32"))
        return -logsumexp(table + log_weights, 1).mean()

    params = rng.normal(size=(3, 2)).astype("float32")
    assert_allclose(*(jax.jit(jax.grad(f))(params) for f in (ours, plain)), atol=1e-6)


def test_base_models_trained_through_stacking():
    seen, later = np.random.default_rng(0).normal(0, 2, (2, 80, 1)).astype("float32")

    def ours(means):
        log_weights = gj.stack(-((seen - means) ** 2) / 2, strength=1.0).log_weights
        return gj.mixture_risk(-((later - means) ** 2) / 2, log_weights=log_weights)

    def plain(means):
        def step(weights, _):  # Expectation-maximisation, with the same pull.
            shares = softmax(jnp.log(weights) - (seen - means) ** 2 / 2).sum(0, keepdims=True)
            return (shares + 1 / 3) / 81, None

        weights = jax.lax.scan(step, jnp.full((1, 3), 1 / 3), length=300)[0]
        return -logsumexp(jnp.log(weights) - (later - means) ** 2 / 2, 1).mean()

    means = jnp.array([[-2.0, 0.5, 2.0]])
    assert_allclose(*(jax.jit(jax.grad(f))(means) for f in (ours, plain)), atol=1e-3)
