"""Each candidate's own loss, compared in pairs on the rows that both have."""

from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.folds import groupings
from gibbsjax.ensemble.missing_cells import TELLING_CELLS, excess_losses
from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import blocks, column_means, sum_by

# To rank candidates, an infinite loss counts as this, so that fewer of them are still better.
INFINITE_LOSS = 1e280

# With under this share of the others' cells, a candidate must lead by so many standard errors. Two
# would too often let one of many such candidates through by luck.
SPARSE_SHARE = 1 / 3
PROOF = 3

# The score of a candidate that is not the best, though it has no more loss.
JUST_BEHIND = 1e-300


class Standing(NamedTuple):
    """A candidate's own loss, with no smoothing and no clipping.

    Examples:
        >>> from gibbsjax import weigh
        >>> table = {"y": [1.0, 2.0, 4.0], "a": [1.0, 2.0, 3.0], "b": [2.0, None, 2.0]}
        >>> standing = weigh(table, target="y").leaderboard["b"]
        >>> print(standing.loss, standing.difference, standing.rows)
        2.5 2.0 2
    """

    loss: float
    """Its mean over the rows on which it has a cell."""
    difference: float
    """Its loss less the best candidate's, on the rows that they share."""
    standard_error: float
    """That of the difference."""
    rows: int


def ranking(problem: Problem, losses: np.ndarray) -> np.ndarray:
    """A score for each candidate, which is 0 for the best and any that tie with it."""
    shares, counts = problem.shares, problem.present.sum(0)
    if np.isinf(losses).any():
        losses = np.minimum(losses, INFINITE_LOSS)
    if problem.present.all():
        differences = shares @ losses
        differences -= differences.min()
    else:
        differences = _from_the_winner_of_pairs(problem, losses)
    # Rounding must not break a tie, or the order of the rows would matter.
    size = shares @ np.nan_to_num(abs(losses[:, differences.argmin()]))
    tied = (differences < 1e-13 * size) & (counts == counts[differences.argmin()])
    return np.where(tied, 0, np.maximum(differences, JUST_BEHIND))


def _from_the_winner_of_pairs(problem: Problem, losses: np.ndarray) -> np.ndarray:
    """The lead passes to whoever beats the leader on their shared rows, until nobody does."""
    shares, counts = problem.shares, problem.present.sum(0)
    sparse = counts < SPARSE_SHARE * counts.max()
    groups = groupings(problem) if sparse.any() else []
    leaders = [np.where(sparse, np.inf, excess_losses(losses, shares)[0]).argmin()]
    while True:
        leader = leaders[-1]
        differences, errors, shared = paired(losses - losses[:, leader, None], shares, groups)
        comparable = ~sparse & (shared >= SPARSE_SHARE * counts[leader])
        proven = (shared >= TELLING_CELLS) & (differences < -PROOF * errors)
        leads = np.where((differences < 0) & (comparable | proven), differences, 0)
        # Pairs can beat each other in a circle, so nobody takes the lead twice.
        if not leads.any() or leads.argmin() in leaders:
            break
        leaders.append(leads.argmin())
    # Whoever is ahead without proof comes just after the leader, and whoever shares no row last.
    differences = np.where(differences < 0, JUST_BEHIND, np.nan_to_num(differences, nan=np.inf))
    differences[leader] = 0
    return differences


def standings(problem: Problem, listed: np.ndarray, favoured: np.ndarray) -> dict[int, Standing]:
    """By the index of each listed candidate, best first. A tie goes to one that is favoured."""
    problem = problem.columns(listed)
    losses = problem.losses()
    order = np.lexsort((~favoured[listed], ranking(problem, losses)))
    own, best = column_means(losses, problem.shares), losses[:, order[0], None].copy()
    same = losses == best
    losses -= best
    losses[same] = 0
    differences, errors, _ = paired(losses, problem.shares, groupings(problem))
    unknown = np.isnan(differences)  # They share no row, or each has an infinite loss.
    figures = own, np.where(unknown, np.inf, differences), errors, problem.present.sum(0)
    rows = zip(*(x[order].tolist() for x in (np.flatnonzero(listed), *figures)), strict=True)
    return {column: Standing(*row) for column, *row in rows}


def paired(
    differences: np.ndarray, shares: np.ndarray, groupings: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean where it is not NaN, the standard error of that, and how many rows it has.

    The error is the largest of those that take the rows, or the groups of a grouping, to be
    independent. It is infinite if there is only one of them. `differences` is overwritten.
    """
    means, present = column_means(differences, shares), ~np.isnan(differences)
    totals = sum(shares[block] @ present[block] for block in blocks(*present.shape))
    terms = differences
    terms -= means
    terms *= shares[:, None]
    terms[~present] = 0
    sizes = np.maximum(terms.max(0), -terms.min(0))
    terms /= np.where(sizes > 0, sizes, 1)  # So that no choice of units overflows a square.

    def error(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.sqrt(np.einsum("gm,gm->m", sums, sums) * counts / (counts - 1))

    rows = present.sum(0)
    errors = error(terms, rows)
    for groups in groupings:
        counts = np.count_nonzero(sum_by(groups, present), axis=0)
        errors = np.maximum(errors, error(sum_by(groups, terms), counts))
    errors = np.nan_to_num(errors * sizes / totals, nan=np.inf, posinf=np.inf)
    return means, np.where((sizes == 0) & (means == 0), 0, errors), rows
