"""Cases that are listed several times, as repeated cross-validation lists them."""

import numpy as np

from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import column_quantiles, sum_by

# Fewer sets of tied targets cannot be told from chance.
FEWEST_TIES = 10

# Whole numbers with fewer values than this are classes or counts, which tie by their nature.
FEWEST_WHOLE_VALUES = 30

# Forecasts must differ this many times more between sets of ties than chance allows, given how
# they differ within them.
VARIANCE_RATIO = 8

# So many candidates are enough to tell.
MOST_CANDIDATES = 16


def repeated_cases(problem: Problem) -> np.ndarray | None:
    """A number for each row's case, if rows whose targets tie have nearly the same forecasts."""
    if not problem.kind.has_units or problem.clusters is not None:
        return None
    targets = problem.targets.mean(1)
    values, counts = np.unique(targets, return_counts=True)
    tied = counts > 1
    if tied.sum() < FEWEST_TIES or (len(values) < FEWEST_WHOLE_VALUES and not (values % 1).any()):
        return None

    cases = np.searchsorted(values, targets)
    # The median, so that neither a wild cell nor a useless candidate hides the repeats.
    middles = problem.kind.middles(problem.cells)[..., :: -(-problem.candidates // MOST_CANDIDATES)]
    forecasts = np.nan_to_num(column_quantiles(middles.mean(1).T, 0.5) - targets)
    means = sum_by(cases, forecasts) / counts
    within = sum_by(cases, (forecasts - means[cases]) ** 2)[tied] / (counts[tied] - 1)
    # Second differences remove the trend of the errors with the target.
    chance = np.convolve(1 / counts[tied], [1, 4, 1], "valid")
    between = np.diff(means[tied], 2) ** 2 / chance
    if not between.mean() > 0 or np.median(between) <= VARIANCE_RATIO * np.median(within) / 2:
        return None
    return _split_crowds(cases, forecasts, counts, int(np.median(counts[tied])))


def _split_crowds(
    cases: np.ndarray, forecasts: np.ndarray, counts: np.ndarray, repeats: int
) -> np.ndarray:
    """A target that many cases share, such as 0, is cut into runs of rows with like forecasts."""
    order = np.lexsort((forecasts, cases))
    own = cases[order]
    places = np.arange(len(own)) - (counts.cumsum() - counts)[own]
    starts = np.where(counts[own] > 4 * repeats, places % repeats, places) == 0
    numbers = np.empty_like(cases)
    numbers[order] = starts.cumsum() - 1
    return numbers
