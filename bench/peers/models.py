"""The first two jobs of docs/recipes.md, in plain JAX."""

import jax
import jax.numpy as jnp
from jax.nn import log_softmax, logsumexp
from jax.scipy.stats import norm


def head(params, x, y, mask, devices):
    scores, chosen = jax.lax.top_k(x @ params["gate"], 2)
    log_weights = log_softmax(jnp.exp(params["log_eta"]) * scores)
    means = jnp.take_along_axis(x @ params["experts"], chosen, -1)
    log_densities = norm.logpdf(y[..., None], means, 0.25)
    risk = -logsumexp(log_densities + log_weights, -1).mean(where=mask)
    shares = (jnp.exp(log_weights)[..., None] * jax.nn.one_hot(devices[chosen], 2)).sum(-2)
    load = shares.mean((0, 1), where=mask[..., None])
    return risk + jnp.square(load).sum()


def ensemble(log_probs, tokens):
    def step(log_weights, gains):
        shared = jnp.log(0.98) + log_softmax(log_weights + gains)
        return jnp.logaddexp(shared, jnp.log(0.02 / len(gains))), log_weights

    gains = jnp.take_along_axis(log_probs, tokens[:, None, None], 2)[..., 0]
    log_weights = jax.lax.scan(step, log_softmax(0 * gains[0]), gains)[1][..., None]
    linear = logsumexp(log_probs + log_weights, 1)
    return [linear, log_softmax((jnp.exp(log_weights) * log_probs).sum(1))]
