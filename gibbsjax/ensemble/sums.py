"""Sums, medians and quantiles over tables that have missing cells, in bounded memory."""

from collections.abc import Iterator

import numpy as np

# A block of this many float64 cells, with its temporaries, stays in the processor's cache.
BLOCK_CELLS = 2**17

# So many rows are enough to tell what is typical of a column. Wide tables get fewer.
SAMPLE_ROWS = 4096
SAMPLE_CELLS = 2**20


def blocks(rows: int, width: int, least: int = 1) -> Iterator[slice]:
    """Runs of rows that are small enough for the cache, if each row has `width` cells."""
    size = max(least, BLOCK_CELLS // width)
    return (slice(start, start + size) for start in range(0, rows, size))


def evenly_spaced(rows: int, width: int) -> np.ndarray:
    """The indices of a sample of rows, which is all of them in a table of ordinary size."""
    count = min(rows, SAMPLE_ROWS, max(SAMPLE_ROWS // 32, SAMPLE_CELLS // width))
    return np.arange(count) * rows // count


def renumbered(labels: np.ndarray) -> np.ndarray:
    """Labels as numbers from 0 with no gaps, in sorted order."""
    return np.unique(labels, return_inverse=True)[1]


def sum_by(
    groups: np.ndarray, table: np.ndarray, count: int = 0, weights: np.ndarray | None = None
) -> np.ndarray:
    """The weighted sum of a table's rows in each group. There are at least `count` groups."""
    if table.ndim == 1:
        return np.bincount(groups, table, count)
    order = groups.argsort(stable=True)
    sums = np.zeros((max(count, groups.max() + 1), table.shape[1]))
    for block in blocks(len(table), table[0].size):
        rows = order[block]
        starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
        own = table[rows] if weights is None else table[rows] * weights[rows, None]
        sums[groups[rows[starts]]] += np.add.reduceat(own, starts)
    return sums


def median_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The lower median of each group, which are numbered with no gaps."""
    counts = np.bincount(groups)
    return values[np.lexsort((values, groups))][counts.cumsum() - counts // 2 - 1]


def column_means(table: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each column's weighted mean over the rows where it is not NaN, or NaN if there are none."""
    if not np.isnan(sums := shares @ table).any():
        return sums / shares.sum()
    sums, totals = np.zeros((2, table.shape[1]))
    for block in blocks(*table.shape):
        present = ~np.isnan(table[block])
        sums += shares[block] @ np.where(present, table[block], 0)
        totals += shares[block] @ present
    return sums / totals


def column_quantiles(table: np.ndarray, level: float) -> np.ndarray:
    """Each column's quantile over the rows where it is not NaN. It is always one of the values."""
    counts = len(table) - np.isnan(table).sum(0)
    places = (level * (counts - 1)).astype(int)
    return np.take_along_axis(np.sort(table, axis=0), places[None], axis=0)[0]


def weighted_median(cells: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The median over the last axis of cells[n, K, M], with masses[M] or masses[n, 1, M].

    A NaN has no mass.
    """
    masses, medians = np.broadcast_to(masses, cells.shape), np.empty(cells.shape[:2])
    for block in blocks(len(cells), cells[0].size if len(cells) else 1):
        own = cells[block]
        order = own.argsort(-1)
        below = np.take_along_axis(np.where(np.isnan(own), 0, masses[block]), order, -1).cumsum(-1)
        # A sum within rounding of a half falls between two cells, as it does in an even number.
        halves = (below[..., -1:] * half for half in (0.5 - 1e-9, 0.5 + 1e-9))
        places = np.stack([(below >= half).argmax(-1) for half in halves], -1)
        medians[block] = np.take_along_axis(own, np.take_along_axis(order, places, -1), -1).mean(-1)
    return medians
