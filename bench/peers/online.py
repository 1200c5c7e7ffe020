"""The online rules as plain scans with no guards, and river's Hedge."""

import jax.numpy as jnp
from jax import lax
from jax.nn import log_softmax, logsumexp, softmax

# What a hand-written rule starts from in place of 0, so that it never divides by that.
TINY = 1e-9


def hedge(losses, logits, eta):
    return lax.scan(lambda scores, row: (scores - eta * row, softmax(scores)), logits, losses)[1]


def fixed_share(losses, logits, eta, alpha):
    prior = softmax(logits)

    def step(weights, row):
        moved = weights * jnp.exp(-eta * row)
        return (1 - alpha) * moved / moved.sum() + alpha * prior, weights

    return lax.scan(step, prior, losses)[1]


def adahedge(losses, logits):
    def step(state, row):
        totals, temperature = state
        log_weights = log_softmax(logits - (totals - totals.min()) / temperature)
        weights = jnp.exp(log_weights)
        gap = weights @ row + temperature * logsumexp(log_weights - row / temperature)
        return (totals + row, temperature + gap / jnp.log(len(row))), weights

    return lax.scan(step, (0 * logits, jnp.full((), TINY, logits.dtype)), losses)[1]


def boa(losses, logits):
    def step(state, row):
        regrets, squares = state
        weights = softmax(logits - jnp.log(squares) / 2 + regrets * lax.rsqrt(squares))
        new = weights @ row - row
        squares += 2.2 * new**2
        return (regrets + new - new**2 * lax.rsqrt(squares), squares), weights

    return lax.scan(step, (0 * logits, 0 * logits + TINY), losses)[1]


def ml_poly(losses, logits):
    prior = jnp.exp(logits)

    def step(state, row):
        regrets, squares, largest = state
        claims = prior * (regrets.clip(0) + TINY) / (largest + squares)
        weights = claims / claims.sum()
        new = weights @ row - row
        return (regrets + new, squares + new**2, jnp.maximum(largest, (new**2).max())), weights

    return lax.scan(step, (0 * logits, 0 * logits, jnp.full((), TINY, logits.dtype)), losses)[1]


def forecast(predictions, targets, logits, eta):
    """Hedge under squared error: the forecasts and the weights."""

    def step(scores, round_):
        row, target = round_
        weights = softmax(scores)
        return scores - eta * (row - target) ** 2, (weights @ row, weights)

    return lax.scan(step, logits, (predictions, targets))[1]


def river_forecast(rows, targets, eta):
    """The same forecasts from lists, except the first, whose weights river does not normalise."""
    from river import base, ensemble, optim

    class Column(base.Regressor):
        def __init__(self, column):
            self.column = column

        def predict_one(self, x):
            return x[self.column]

        def learn_one(self, x, y):
            pass

    experts = [Column(column) for column in range(len(rows[0]))]
    model = ensemble.EWARegressor(experts, optim.losses.Squared(), learning_rate=eta)
    predictions = []
    for row, target in zip(rows, targets, strict=True):
        predictions.append(model.predict_one(row))
        model.learn_one(row, target)
    return predictions
