"""One call of every differentiable kernel, beside the same thing in textbook JAX."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, logsumexp, softmax

import gibbsjax as gj

GROUPS = np.array([0, 1, 0, 2, 1], "int32")
MEMBERS = np.eye(3, dtype="float32")[GROUPS]


class Inputs(NamedTuple):
    table: jax.Array
    logits: jax.Array
    eta: jax.Array
    counts: jax.Array


def make_inputs(rows, dtype, seed=0):
    rng = np.random.default_rng(seed)
    values = (
        rng.normal(size=(rows, 5)),
        rng.normal(size=5),
        rng.uniform(0.2, 1),
        rng.random(rows) + 0.5,
    )
    return Inputs(*(jax.device_put(np.asarray(x).astype(jnp.dtype(dtype))) for x in values))


def _gibbs(risks, beta, logits):
    scores = log_softmax(logits) - beta * risks
    w, log_w = softmax(scores), log_softmax(scores)
    kl = (w * (log_w - log_softmax(logits))).sum(-1)
    return w, log_w, logsumexp(scores, -1), (w * risks).sum(-1), kl


def _decompose(x):
    _, _, log_density, expected_loss, kl = _gibbs(-x.table, 1, x.logits)
    return -log_density, expected_loss, kl


def _mean(values, x):
    return x.counts @ values / x.counts.sum()


def _group_bound(risks, beta, logits):
    mass = softmax(logits) @ MEMBERS
    return (softmax(logits) * risks) @ MEMBERS / mass - jnp.log(mass) / beta


def _split_prior(x):
    shares = jnp.exp(x.logits)
    return jnp.log(softmax(x.table.mean(0)[:3])[GROUPS] * shares / (shares @ MEMBERS)[GROUPS])


def _available(x):
    return (x.table > -0.5) | (jnp.arange(5) == 0)[None]


def _by_row(x):
    """Log weights that differ by row."""
    return x.logits[None] + jnp.sin(x.counts[:, None] * jnp.arange(5, dtype=x.counts.dtype)[None])


def _classes(x):
    """Log probabilities of shape (rows, 5, 2)."""
    return jnp.stack([x.table, -x.table], -1) / 4 - 1


def _routes(x):
    """Groups that differ by row."""
    return (GROUPS[None] + (x.counts[:, None] > 1).astype("int32")) % 3


def _leniently(textbook):
    def call(x):
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return textbook(x)

    return call


CALLS = {
    "gibbs": (
        lambda x: gj.gibbs(x.table, x.eta, n=3, prior_logits=x.logits),
        lambda x: _gibbs(x.table, 3 * x.eta, x.logits),
    ),
    "gibbs_from_losses": (
        lambda x: gj.gibbs_from_losses(
            x.table, x.eta / 30, prior_logits=x.logits, row_weights=x.counts
        ),
        lambda x: _gibbs(_mean(x.table, x), x.eta / 30 * x.counts.sum(), x.logits),
    ),
    "group_mass": (
        lambda x: gj.group_mass(x.table**2, GROUPS),
        lambda x: x.table**2 @ MEMBERS,
    ),
    "group_log_mass": (
        lambda x: gj.group_log_mass(x.table, GROUPS),
        lambda x: jnp.log(jnp.exp(x.table) @ MEMBERS),
    ),
    "group_log_mass_by_row": (
        lambda x: gj.group_log_mass(x.table, _routes(x), 3),
        lambda x: jnp.log(
            (jnp.exp(x.table)[..., None] * (_routes(x)[..., None] == np.arange(3))).sum(1)
        ),
    ),
    "split_prior": (
        lambda x: gj.split_prior(x.table.mean(0)[:3], GROUPS, jnp.exp(x.logits)),
        _split_prior,
    ),
    "oracle_bound": (
        lambda x: gj.oracle_bound(x.table, x.eta, n=3, prior_logits=x.logits, groups=GROUPS),
        lambda x: _group_bound(x.table, 3 * x.eta, x.logits),
    ),
    "mixture_bound": (
        lambda x: gj.mixture_bound(x.table, log_weights=x.logits),
        lambda x: x.table - log_softmax(x.logits),
    ),
    "mixture_log_loss": (
        lambda x: gj.mixture_log_loss(x.table, log_weights=x.logits),
        lambda x: _decompose(x)[0],
    ),
    "responsibilities": (
        lambda x: gj.responsibilities(x.table, log_weights=x.logits),
        lambda x: softmax(x.table + x.logits),
    ),
    "log_responsibilities": (
        lambda x: gj.log_responsibilities(x.table, log_weights=_by_row(x)),
        lambda x: log_softmax(x.table + _by_row(x)),
    ),
    "decompose": (lambda x: gj.decompose(x.table, log_weights=x.logits), _decompose),
    "mixture_risk": (
        lambda x: gj.mixture_risk(x.table, log_weights=x.logits, row_weights=x.counts),
        lambda x: _mean(_decompose(x)[0], x),
    ),
    "mixture_risk_by_row": (
        lambda x: gj.mixture_risk(x.table, log_weights=_by_row(x), row_weights=x.counts),
        lambda x: _mean(-logsumexp(x.table + log_softmax(_by_row(x)), -1), x),
    ),
    "linear_pool": (
        lambda x: gj.linear_pool(_classes(x), log_weights=x.logits),
        lambda x: jnp.log(softmax(x.logits) @ jnp.exp(_classes(x))),
    ),
    "log_pool": (
        lambda x: gj.log_pool(_classes(x), log_weights=x.logits),
        lambda x: log_softmax(softmax(x.logits) @ _classes(x)),
    ),
    "decompose_risk": (
        lambda x: gj.decompose_risk(x.table, log_weights=x.logits, row_weights=x.counts),
        lambda x: [_mean(part, x) for part in _decompose(x)],
    ),
    "predict": (
        lambda x: gj.predict(x.table, log_weights=x.logits),
        lambda x: x.table @ softmax(x.logits),
    ),
    "predict_available": (
        lambda x: gj.predict(x.table, log_weights=x.logits, available=_available(x)),
        lambda x: (x.table * softmax(jnp.where(_available(x), x.logits, -jnp.inf))).sum(1),
    ),
}
CALLS = {name: (ours, _leniently(textbook)) for name, (ours, textbook) in CALLS.items()}


def scalar(call):
    """A nonlinear summary of every output, so that no derivative cancels."""
    return lambda x: sum(jnp.sin(1 + leaf).mean() for leaf in jax.tree.leaves(call(x)))


def assert_trees_close(got, want, tolerance):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert np.isfinite(b).all()
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.abs(b).max() + 1e-15)
