"""Each kernel as one would write it in JAX from the formula, with no guards for the corners."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.nn import log_softmax, logsumexp, softmax


def mixture_log_loss(table, logits):
    return -logsumexp(table + log_softmax(logits), -1)


def mixture_risk(table, logits):
    return mixture_log_loss(table, logits).mean()


def sweep(table, logits):
    """The risks of many weight vectors, as the matrix product that a user would write."""
    top = table.max(1, keepdims=True)
    return -(top + jnp.log(jnp.exp(table - top) @ softmax(logits).T)).mean(0)


def responsibilities(table, logits):
    return softmax(table + logits)


def log_responsibilities(table, logits):
    return log_softmax(table + logits)


def decompose(table, logits):
    log_loss, shares = mixture_log_loss(table, logits), responsibilities(table, logits)
    return log_loss, -(shares * table).sum(-1), (shares * (table + log_loss[:, None])).sum(-1)


def decompose_risk(table, logits):
    return tuple(part.mean() for part in decompose(table, logits))


def linear_pool(log_probs, logits):
    return logsumexp(log_probs + log_softmax(logits)[..., None], -2)


def log_pool(log_probs, logits):
    return log_softmax((softmax(logits)[..., None] * log_probs).sum(-2))


def gibbs(risks, beta, logits):
    log_prior = log_softmax(logits)
    scores = log_prior - beta * risks
    log_weights = log_softmax(scores)
    weights = jnp.exp(log_weights)
    kl = (weights * (log_weights - log_prior)).sum(-1)
    return weights, log_weights, logsumexp(scores, -1), (weights * risks).sum(-1), kl


def gibbs_weights(risks, beta, logits):
    return softmax(logits - beta * risks)


def gibbs_from_losses(losses, eta, logits):
    return gibbs(losses.mean(0), eta * len(losses), logits)


def group_mass(weights, groups, count):
    return jax.ops.segment_sum(weights.T, groups, count).T


def group_log_mass(log_weights, groups, count):
    top = lax.stop_gradient(jax.ops.segment_max(log_weights.T, groups, count).T)
    return top + jnp.log(group_mass(jnp.exp(log_weights - top[..., groups]), groups, count))


def split_prior(group_logits, groups, shares):
    totals = group_mass(shares, groups, len(group_logits))
    return log_softmax(group_logits)[groups] + jnp.log(shares / totals[..., groups])


def balanced_prior(groups, count):
    return -jnp.log(count * jnp.bincount(groups, length=count))[groups]


def oracle_bound(risks, beta, logits):
    return risks - log_softmax(logits) / beta


def pac_bayes_bound(risks, logits, n):
    """Newton's method from Pinsker's bound, at delta = 0.05."""
    weights = softmax(logits)
    q, kl = weights @ risks, weights @ log_softmax(logits) + jnp.log(len(risks))
    budget = (kl + jnp.log(40 * n**0.5)) / n

    def step(_, p):
        excess = q * jnp.log(q / p) + (1 - q) * jnp.log((1 - q) / (1 - p)) - budget
        return p - excess * p * (1 - p) / (p - q)

    return lax.fori_loop(0, 10, step, q + jnp.sqrt(budget / 2))


def predict(predictions, logits):
    return predictions @ softmax(logits)


def predict_available(predictions, logits, available):
    weights = softmax(jnp.where(available, logits, -jnp.inf))
    return (weights * jnp.where(available, predictions, 0)).sum(-1)


def sample_predictions(key, table, logits):
    chosen = jax.random.choice(key, len(logits), (len(table), 1), p=softmax(logits))
    return jnp.take_along_axis(table, chosen, 1)[:, 0]


def allocate_draws(total, logits):
    quotas = total * softmax(logits)
    counts = quotas.astype(int)
    return counts + ((counts - quotas).argsort().argsort() < total - counts.sum())
