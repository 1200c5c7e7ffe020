"""Which columns are exact copies of each other."""

import numpy as np

from gibbsjax.ensemble.sums import blocks


def fingerprints(cells: np.ndarray, first_row: int = 0) -> np.ndarray:
    """64 bits for each column of cells[n, K, M]. Those of consecutive runs of rows add up.

    Two columns that differ have the same bits about once in 10^19 pairs.
    """
    rows, numbers, count = cells.shape
    sums = np.zeros(count, np.uint64)
    for block in blocks(rows, numbers * count):
        # Adding 0 makes -0.0 positive, and every NaN is made the same one.
        own = np.where(np.isnan(cells[block]), np.nan, cells[block] + 0.0).reshape(-1, count)
        places = (first_row + block.start) * numbers + np.arange(len(own), dtype=np.uint64)
        sums += _scrambled(own.view(np.uint64) + _scrambled(places[:, None] + 1)).sum(0)
    return sums


def first_alike(keys: np.ndarray) -> np.ndarray:
    """For each key, the index of the first that equals it."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    return firsts[numbers]


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, in which each bit of the input changes half of the output's."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= factor
    return bits ^ (bits >> 31)
