"""Other ways to combine a sweep's models. Each gives its forecasts for the test rows."""

import warnings

import arviz
import numpy as np
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression, RidgeCV

from bench.peers.loo_results import loo_result

# Every method's densities are floored here, or one zero would decide a task.
FLOOR = 1e-10
GREEDY_ROUNDS = 50


def losses(forecasts, target):
    """The loss of each row, for forecasts of shape (n, G, ...)."""
    if target is None:
        return -np.maximum(forecasts, np.log(FLOOR))
    if forecasts.ndim == 3:
        return -np.log(forecasts[np.arange(len(target)), :, target].clip(FLOOR))
    return (forecasts - target[:, None]) ** 2


def by_weights(sweep, weights):
    if sweep.target is None:
        return logsumexp(sweep.test_cells, 1, weights / weights.sum())
    return np.einsum("nm...,m->n...", sweep.test_cells, weights / weights.sum())


def is_regression(sweep):
    return sweep.target is not None and sweep.cells.ndim == 2


def greedy(sweep, most=None):
    """Caruana's ensemble selection with replacement, keeping the best round."""
    squared = is_regression(sweep)
    own = losses(sweep.cells, sweep.target)
    cells = sweep.cells - sweep.target[:, None] if squared else np.exp(-own)
    total, counts, rounds = np.zeros((len(cells), 1)), np.zeros(cells.shape[1]), []
    for size in range(1, GREEDY_ROUNDS + 1):
        mixed = (total + cells) / size
        risks = (mixed**2 if squared else -np.log(mixed)).mean(0)
        if np.count_nonzero(counts) == most:
            risks[counts == 0] = np.inf
        counts[risks.argmin()] += 1
        total += cells[:, [risks.argmin()]]
        rounds.append((risks.min(), counts.copy()))
    return by_weights(sweep, min(rounds, key=lambda each: each[0])[1])


def compare(sweep, method):
    """ArviZ's weights. Point forecasts become Gaussians, each with its model's own variance."""
    own = losses(sweep.cells, sweep.target)
    if is_regression(sweep):
        own = (own / own.mean(0) + np.log(own.mean(0))) / 2
    with warnings.catch_warnings(action="ignore"):
        table = arviz.compare(
            dict(enumerate(map(loo_result, -own.T))), method=method, round_to="none"
        )
    return by_weights(sweep, table["weight"].sort_index().to_numpy().clip(0))


def sklearn_stacking(sweep):
    """The final estimator of StackingRegressor or StackingClassifier, on the same predictions."""
    if sweep.target is None:
        return None
    if is_regression(sweep):
        return RidgeCV().fit(sweep.cells, sweep.target).predict(sweep.test_cells)
    first = int(sweep.cells.shape[2] == 2)  # Of two classes, it drops the first.
    seen, test = (x[..., first:].reshape(len(x), -1) for x in (sweep.cells, sweep.test_cells))
    return LogisticRegression(max_iter=1000).fit(seen, sweep.target).predict_proba(test)


PEERS = {
    "greedy selection": greedy,
    "scikit-learn stacking": sklearn_stacking,
    "ArviZ stacking": lambda sweep: compare(sweep, "stacking"),
    "pseudo-BMA+": lambda sweep: compare(sweep, "BB-pseudo-BMA"),
    "equal weights": lambda sweep: by_weights(sweep, np.ones(sweep.cells.shape[1])),
    "best single model": lambda sweep: sweep.test_cells[
        :, losses(sweep.cells, sweep.target).mean(0).argmin()
    ],
}
