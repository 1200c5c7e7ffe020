"""The few candidates that do best together, for `max_models`."""

import numpy as np

from gibbsjax.ensemble.training import Training

# Only the heaviest candidates of the full blend are tried: this many for each place.
TRIED_PER_PLACE = 4

# The shares of the combination that are offered to a candidate.
STEPS = np.array([0.03, 0.1, 0.2, 1 / 3, 0.5])

# After each newcomer, the members may take more of the weight this many times.
ADJUSTMENTS = 3


def best_few(training: Training, log_weights: np.ndarray, first: int, most: int) -> np.ndarray:
    """A flag for each candidate. From `first`, it adds whoever lowers the loss most."""
    tried = np.lexsort((training.risks, -log_weights))[: TRIED_PER_PLACE * most]
    members, weights = [first], np.arange(len(log_weights)) == first
    while len(members) < most:
        newcomer, weights = _best_step(training, weights, np.setdiff1d(tried, members))
        members.append(newcomer)
        for _ in range(ADJUSTMENTS * (len(members) < most)):
            weights = _best_step(training, weights, np.array(members))[1]
    return np.isin(np.arange(len(log_weights)), members)


def _best_step(
    training: Training, weights: np.ndarray, candidates: np.ndarray
) -> tuple[int, np.ndarray]:
    corners = candidates[:, None] == np.arange(len(weights))
    trials = (1 - STEPS[:, None, None]) * weights + STEPS[:, None, None] * corners
    trials = trials.reshape(-1, len(weights))
    best = np.nan_to_num(training.mean_losses(trials), nan=np.inf).argmin()
    return int(candidates[best % len(candidates)]), trials[best]
