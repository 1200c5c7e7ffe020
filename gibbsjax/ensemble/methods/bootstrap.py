"""The mean of Gibbs weights under the Bayesian bootstrap, which hedges against lucky rows."""

import numpy as np

from gibbsjax.ensemble.sums import blocks, sum_by
from gibbsjax.ensemble.training import Others, Training, Weighting
from gibbsjax.kernels.softmax import gibbs_scores, softmax

DRAWS = 1000

# With fewer, the time would go into reading the pooled losses again and again.
DRAWS_AT_ONCE = 32


def fit(training: Training, others: Others) -> Weighting | None:
    """Unless eta is given, a unit of loss counts as one nat."""
    finite = np.isfinite(training.gaps)
    if not finite.any():
        return None
    eta = training.eta_unit / training.unit if training.recipe.eta is None else training.recipe.eta
    pooled = sum_by(training.pools, training.losses, weights=training.shares)
    pooled[:, ~finite] = 0
    sizes = sum_by(training.pools, training.shares)

    rng, weights = np.random.default_rng(training.recipe.seed), np.zeros(len(finite))
    for block in blocks(DRAWS, max(pooled.shape), least=DRAWS_AT_ONCE):
        draws = rng.standard_exponential((len(range(DRAWS)[block]), len(sizes)))
        risks = np.where(finite, draws @ pooled / (draws @ sizes)[:, None], np.inf)
        gaps = (risks - risks.min(1, keepdims=True)) * (training.n / training.eta_unit)
        weights += softmax(gibbs_scores(gaps, np.float64(eta), training.logits)).sum(0)
    return Weighting(np.log(weights / DRAWS))
