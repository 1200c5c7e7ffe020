"""Which rows train, which test, and which are independent of each other."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import renumbered

# Shuffles are repeated until about this many rows have been scored, so that no seed decides.
SCORED_ROWS = 5000
MOST_SHUFFLES = 10

# They also stop once they have covered this many cells, where more would take seconds.
SHUFFLED_CELLS = 500_000

# Fewer blocks give too rough a standard error. More would be too short to be independent.
FEWEST_BLOCKS = 8

# Where a method needs more than the total over rows, they are pooled into at most this many sums.
MOST_POOLS = 4096


class Split(NamedTuple):
    """The rows of one fit."""

    shuffle: int
    train: np.ndarray
    """A flag for each row."""
    test: np.ndarray
    """Indices."""


def splits(problem: Problem, folds: int, gap: int, seed: int) -> list[Split]:
    """Shuffled folds or, if the rows have times, folds that train on what was known before."""
    parts = inseparable(problem)
    count = parts.max() + 1
    if not folds or count == 1:
        return []
    if problem.known is not None:
        return list(_forward(problem, runs(parts, min(folds + 1, count)), gap))
    wanted = min(SCORED_ROWS / len(problem), SHUFFLED_CELLS / problem.cells.size, MOST_SHUFFLES)
    rng, made = np.random.default_rng(seed), []
    for shuffle in range(1 if folds >= count else math.ceil(wanted)):
        fold = (rng.permutation(count) % folds)[parts]
        tests = (fold == number for number in range(min(folds, count)))
        made += [Split(shuffle, ~test, np.flatnonzero(test)) for test in tests]
    return made


def inseparable(problem: Problem) -> np.ndarray:
    """Numbers for the groups of rows that a fold never splits."""
    if problem.times is None:
        return _clusters(problem)
    starts = np.diff(problem.times, prepend=-np.inf) > 0
    if problem.clusters is not None and not clusters_span_time(problem):
        starts &= _cuts(problem.clusters)
    return starts.cumsum() - 1


def clusters_span_time(problem: Problem) -> bool:
    """Whether clusters recur, as places do, so that no cut in time keeps them whole."""
    if problem.times is None or problem.clusters is None:
        return False
    starts = np.diff(problem.times, prepend=-np.inf) > 0
    possible = min(len(np.unique(problem.clusters)), np.count_nonzero(starts))
    return bool(2 * np.count_nonzero(starts & _cuts(problem.clusters)) <= possible)


def groupings(problem: Problem) -> list[np.ndarray]:
    """The groups of rows that could be independent, besides the rows themselves."""
    found = [] if problem.clusters is None else [_clusters(problem)]
    return found if problem.times is None else [*found, long_runs(inseparable(problem))]


def pools(problem: Problem, seed: int) -> np.ndarray:
    """What a bootstrap draws. Sums over random pools have the covariance of their rows'."""
    clusters = _clusters(problem)
    if (count := clusters.max() + 1) <= MOST_POOLS:
        return clusters
    return (np.random.default_rng(seed).permutation(count) % MOST_POOLS)[clusters]


def steps(problem: Problem) -> np.ndarray:
    """Runs of rows in time, few enough to keep weights for each."""
    parts = np.arange(len(problem)) if problem.times is None else inseparable(problem)
    return runs(parts, min(int(parts.max()) + 1, MOST_POOLS))


def long_runs(parts: np.ndarray) -> np.ndarray:
    """Runs of consecutive parts, whose number grows slowly so that their length grows fast."""
    count = parts.max() + 1
    return runs(parts, min(count, max(FEWEST_BLOCKS, round(count ** (1 / 3)))))


def runs(parts: np.ndarray, count: int) -> np.ndarray:
    """Consecutive parts, joined into so many runs."""
    return parts * count // (parts.max() + 1)


def _clusters(problem: Problem) -> np.ndarray:
    return np.arange(len(problem)) if problem.clusters is None else renumbered(problem.clusters)


def _cuts(clusters: np.ndarray) -> np.ndarray:
    """True for each row before which every earlier cluster has ended."""
    places, last = np.arange(len(clusters)), np.zeros(clusters.max() + 1, int)
    np.maximum.at(last, clusters, places)
    return np.append(True, np.maximum.accumulate(last[clusters])[:-1] < places[1:])


def _forward(problem: Problem, chunks: np.ndarray, gap: int) -> Iterator[Split]:
    assert problem.times is not None
    assert problem.known is not None
    for number in range(1, chunks.max() + 1):
        test = np.flatnonzero(chunks == number)
        train = problem.known < problem.times[test[0]]
        train[max(test[0] - gap, 0) :] = False
        if train.any():
            yield Split(0, train, test)
