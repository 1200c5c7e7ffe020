"""Weights for each group of rows: the overall ones, tilted by the group's own losses.

The strength of the tilt is one number for all groups. It is fitted on rows that the tilt has not
seen, and is 0 unless the groups clearly differ.
"""

import numpy as np

from gibbsjax.ensemble.folds import inseparable, runs
from gibbsjax.ensemble.leaderboard import paired
from gibbsjax.ensemble.sums import blocks, sum_by
from gibbsjax.ensemble.training import Training
from gibbsjax.kernels.softmax import gibbs_scores, log_softmax, softmax

FOLDS = 5

# The strengths tried, in nats of tilt for a usual lead of one candidate over another in a group.
STRENGTHS = 2.0 ** np.arange(-3, 8)

# No candidate starts below this share of its prior, so that a group can still come to rely on it.
LEAST_SHARE = 1e-3


def group_log_weights(
    training: Training, log_weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """A row for each of the groups, which are numbered with no gaps.

    The first tilt is towards the candidates that are best in the group. The second is along the
    tangent of the loss, and so towards those that improve the group's combination.
    """
    problem = training.problem
    folds = _folds(training)
    keys, shape = groups * (FOLDS + 1) + folds, (groups.max() + 1, FOLDS + 1, -1)
    # For each group, scores without each fold's rows, and last with all of them.
    scores = np.tile(log_weights, (shape[0] * shape[1], 1))
    start = np.logaddexp(scores, training.logits + np.log(LEAST_SHARE))
    losses = _row_losses(training, scores, keys)

    for by_tangent in (False, True) if problem.kind.has_mixture else (False,):
        charges = _tangents(training, scores, keys) if by_tangent else training.losses
        sums = sum_by(keys, np.minimum(charges, 1e250), len(scores), training.shares)
        sums = sums.reshape(shape)
        gaps = (sums.sum(1, keepdims=True) - sums).reshape(scores.shape)
        gaps -= gaps.min(1, keepdims=True)
        weighed = (softmax(scores) * gaps).sum(1)
        if not (weighed > 0).any():
            continue
        etas = STRENGTHS / np.median(weighed[weighed > 0])
        trials = (gibbs_scores(gaps, eta, start) for eta in etas)
        gains = np.column_stack([_row_losses(training, own, keys) for own in trials])
        gains, errors, _ = paired(losses[:, None] - gains, training.shares, [training.pools])
        best = np.nan_to_num(gains, nan=-np.inf).argmax()
        if gains[best] > errors[best]:
            scores = start = gibbs_scores(gaps, etas[best], start)
            losses = _row_losses(training, scores, keys)
    return log_softmax(scores.reshape(shape)[:, -1])


def _folds(training: Training) -> np.ndarray:
    parts = inseparable(training.problem)
    if training.problem.times is not None:
        return runs(parts, FOLDS)
    shuffled = np.random.default_rng(training.recipe.seed).permutation(parts.max() + 1)
    return shuffled[parts] % FOLDS


def _row_losses(training: Training, scores: np.ndarray, keys: np.ndarray) -> np.ndarray:
    weights, kind = softmax(scores), training.problem.kind
    runs = blocks(len(keys), training.values[0].size)
    mixed = np.concatenate([training.mixed(weights[keys[rows]], rows) for rows in runs])
    return kind.linear_losses(mixed, training.context)[:, 0]


def _tangents(training: Training, scores: np.ndarray, keys: np.ndarray) -> np.ndarray:
    weights, runs = softmax(scores), blocks(len(keys), training.values[0].size)
    return np.concatenate([training.tangent_losses(weights[keys[rows]], rows) for rows in runs])
