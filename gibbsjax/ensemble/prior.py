"""The prior of a fit: equal mass for each family, shared out as given or by diversity."""

import numpy as np

from gibbsjax.ensemble.problem import Problem, Recipe
from gibbsjax.ensemble.sums import blocks, renumbered
from gibbsjax.learning.distances import similarities_of
from gibbsjax.learning.diversity import diverse_masses

# Candidates start to count as different at this share of the best one's RMS error.
DIVERSITY_SCALE = 0.1

# Beyond this many candidates, a matrix of them all by all would outgrow the table.
EXACT_CANDIDATES = 1024

# Distances are measured on at most about this many rows, which gives them to within 1%.
DISTANCE_ROWS = 2**15


def prior_masses(problem: Problem, recipe: Recipe) -> np.ndarray:
    """Masses that sum to 1, for candidates that each have a cell and a given mass."""
    masses, families = recipe.masses, renumbered(recipe.families)
    if (
        recipe.prior == "diversity"
        and problem.kind.has_mixture
        and len(masses) > families.max() + 1
    ):
        points = _points(problem)
        if len(masses) <= EXACT_CANDIDATES:
            alike = similarities_of(points) * (families[:, None] == families)
            masses = diverse_masses(alike, families)
        else:
            masses = 1 / _crowding(points, families)
    return given_masses(masses, families)


def given_masses(masses: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Masses in these proportions within each family, and equal between those that have any."""
    within = np.nan_to_num(masses / np.bincount(families, masses)[families])
    return within / within.sum()


def typical_size(sizes: np.ndarray, best: float) -> float:
    """The size of the best candidate's loss or, if that is 0, a millionth of the largest."""
    if 0 < best < np.inf:
        return float(best)
    return 1e-6 * float(sizes.max(where=np.isfinite(sizes), initial=0)) or 1.0


def _points(problem: Problem) -> np.ndarray:
    """A column for each candidate, in units of the scale, with the best at the origin."""
    if len(problem) > DISTANCE_ROWS:
        # At random, since every nth row could fall in step with the table's own pattern.
        draws = np.random.default_rng(0).random(len(problem))
        problem = problem.rows(draws < DISTANCE_ROWS / len(problem))
    kind, shares = problem.kind, problem.shares
    errors = kind.errors(*kind.linear(problem.cells, problem.targets))
    errors *= np.sqrt(shares / errors.shape[1])[:, None, None]
    # A missing cell counts as no error, so that it depends on no other candidate.
    points = np.nan_to_num(errors, copy=False).reshape(-1, problem.candidates)
    sizes = np.nan_to_num(np.einsum("im,im->m", points, points) / (shares @ problem.present))
    best = np.where(problem.present.any(0), sizes, np.inf).argmin()
    points -= points[:, best, None].copy()
    points /= DIVERSITY_SCALE * np.sqrt(typical_size(sizes, sizes[best]))
    return points.clip(-1e100, 1e100, out=points)  # Their squares must not overflow.


def _crowding(points: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Each candidate's summed similarity to its neighbours, which is near its cluster's size.

    Near copies lie equally far from the origin, so only neighbours in that order are compared.
    """
    order = np.lexsort((np.einsum("im,im->m", points, points), families))
    sums = np.empty(len(order))
    for block in blocks(len(order), EXACT_CANDIDATES // 2):
        own = order[block]
        near = order[max(block.start - EXACT_CANDIDATES, 0) : block.stop + EXACT_CANDIDATES]
        alike = similarities_of(points[:, own], points[:, near])
        others = (families[own, None] == families[near]) & (own[:, None] != near)
        sums[own] = 1 + alike.sum(1, where=others)
    return sums
