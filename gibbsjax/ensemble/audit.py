"""What a uniform prior, which gives every copy a vote, would have done to the Gibbs weights."""

from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.fitting import Fit
from gibbsjax.kernels.bounds import penalised_risks
from gibbsjax.kernels.softmax import finite_or_zero, gibbs_scores, softmax


class Audit(NamedTuple):
    """A group in the Gibbs fit, beside what a uniform prior over the columns would give it.

    Examples:
        >>> from gibbsjax import weigh
        >>> table = {"a": [0.8, 0.8, 0.2], "a again": [0.8, 0.8, 0.2], "b": [0.2, 0.2, 0.8]}
        >>> group = weigh(table, values="density").audit["a"]
        >>> print(group.members, f"{group.prior:.2f} {group.uniform_prior:.2f}")
        ('a', 'a again') 0.50 0.67
    """

    members: tuple[str, ...]
    prior: float
    mass: float
    bound: float
    """The oracle bound through this group, in the units of the loss."""
    uniform_prior: float
    uniform_mass: float
    uniform_bound: float


def audit(fit: Fit, listings: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, float]:
    """The figures of `Audit` in a row for each group, and the Gibbs-weighted risk."""
    weighed, count, risks = fit.guard.prior > 0, groups.max() + 1, fit.risks
    groups, gibbs = groups[weighed], fit.weightings.get("gibbs")
    eta = np.float64(gibbs.eta if gibbs else 0)

    def under(prior: np.ndarray) -> tuple[list[np.ndarray], float]:
        weights = softmax(gibbs_scores(fit.gaps, eta, np.log(prior)))
        masses = np.bincount(groups, prior, count)
        means = np.bincount(groups, prior * risks, count) / np.where(masses > 0, masses, 1)
        bounds = penalised_risks(means, np.log(masses), eta * fit.n / fit.eta_unit)
        risk = weights @ finite_or_zero(risks) if weights.any() else np.inf
        return [masses, np.bincount(groups, weights, count), bounds], float(risk)

    own, risk = under(fit.guard.prior[weighed])
    uniform, _ = under(listings[weighed] / listings[weighed].sum())
    return np.column_stack(own + uniform), risk
