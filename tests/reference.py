"""The textbook formulas in 700-digit arithmetic, with derivatives by finite differences."""

from functools import lru_cache, partial

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 700
STEP, SECOND_STEP = mp.mpf(10) ** -330, mp.mpf(10) ** -50
exp = lru_cache(4096)(mp.exp)


def _numbers(values):
    return [x if isinstance(x, mp.mpf) else mp.mpf(float(x)) for x in values]


def _gibbs(risks, beta, logits):
    risks, logits = _numbers(risks), _numbers(logits)
    support = [j for j, logit in enumerate(logits) if logit > -mp.inf]
    alive = [j for j in support if risks[j] < mp.inf]
    weights, log_weights = [0] * len(risks), [-mp.inf] * len(risks)
    log_partition, expected_risk, kl = -mp.inf, mp.inf, 0
    if alive:
        prior_total = mp.fsum(exp(logits[j]) for j in support)
        masses = {j: exp(logits[j]) * exp(-beta * risks[j]) for j in alive}
        total = mp.fsum(masses.values())
        log_partition, log_total = mp.log(total / prior_total), mp.log(total)
        for j in alive:
            weights[j] = masses[j] / total
            log_weights[j] = logits[j] - beta * risks[j] - log_total
        expected_risk = mp.fsum(weights[j] * risks[j] for j in alive)
        kl = mp.fsum(weights[j] * (-beta * risks[j] - log_partition) for j in alive)
    return {
        "weights": weights,
        "log_weights": log_weights,
        "log_partition": log_partition,
        "expected_risk": expected_risk,
        "kl": kl,
    }


def _mixture(log_densities, logits):
    tilted = _gibbs([-x for x in _numbers(log_densities)], 1, logits)
    return {
        "log_loss": -tilted["log_partition"],
        "expected_loss": tilted["expected_risk"],
        "kl": tilted["kl"],
        "responsibilities": tilted["weights"],
    }


def _floats(results):
    return {name: np.array(value, float) for name, value in results.items()}


def gibbs(risks, beta, logits):
    return _floats(_gibbs(risks, mp.mpf(float(beta)), logits))


def mixture(table, logits):
    """Each field, stacked over the rows of the table."""
    rows = [_floats(_mixture(row, logits)) for row in table]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _moved(point, direction, step):
    return [x + step * d for x, d in zip(point, _numbers(direction), strict=True)]


def _slopes(function, point, names):
    """Forward differences. At an infinite value or coordinate the slope is 0 by convention."""
    base = function(point)
    slopes = {name: [0] * len(point) for name in names}
    for j in (j for j, x in enumerate(point) if mp.isfinite(x)):
        moved = function(_moved(point, np.eye(len(point))[j], STEP))
        for name in (name for name in names if mp.isfinite(base[name])):
            slopes[name][j] = (moved[name] - base[name]) / STEP
    return slopes


def _derivatives(function, point, names, direction):
    """By field, the gradient or, given a direction, its product with the Hessian."""
    point = _numbers(point)
    slopes = _slopes(function, point, names)
    if direction is None:
        return _floats(slopes)
    moved = _slopes(function, _moved(point, direction[: len(point)], SECOND_STEP), names)
    return _floats({k: (np.array(moved[k]) - np.array(slopes[k])) / SECOND_STEP for k in names})


def gibbs_derivatives(risks, beta, logits, direction=None):
    """By argument, then by field."""
    names, beta = ("log_partition", "expected_risk", "kl"), mp.mpf(float(beta))
    return {
        "risks": _derivatives(lambda x: _gibbs(x, beta, logits), risks, names, direction),
        "beta": _derivatives(lambda x: _gibbs(risks, x[0], logits), [beta], names, direction),
        "logits": _derivatives(lambda x: _gibbs(risks, beta, x), logits, names, direction),
    }


def mixture_derivatives(table, logits, direction=None):
    """By argument, then by field, with a row for each row of the table."""
    names = ("log_loss", "expected_loss", "kl")
    rows = {
        "table": [_derivatives(lambda x: _mixture(x, logits), r, names, direction) for r in table],
        "logits": [_derivatives(partial(_mixture, r), logits, names, direction) for r in table],
    }
    return {
        argument: {name: np.stack([row[name] for row in found]) for name in names}
        for argument, found in rows.items()
    }


def group_log_mass(log_weights, groups, num_groups):
    masses = [mp.exp(x) for x in _numbers(log_weights)]
    sums = (
        mp.fsum(m for m, g in zip(masses, groups, strict=True) if g == k) for k in range(num_groups)
    )
    return np.array([mp.log(total) for total in sums], float)
