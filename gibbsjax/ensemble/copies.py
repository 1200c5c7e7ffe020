"""Columns that are exact copies of each other. The first of them is fitted for them all."""

from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.problem import Recipe
from gibbsjax.ensemble.sums import blocks


class Merged(NamedTuple):
    """A recipe in which only the first of each set of copies has mass."""

    recipe: Recipe
    originals: np.ndarray
    """For each candidate, the first that is its copy."""
    fitted: np.ndarray
    """For each candidate, the first that is its copy and in its family."""
    portions: np.ndarray
    """Its share of what that one gets."""

    def shared_out(self, log_masses: np.ndarray) -> np.ndarray:
        """Log masses for every candidate, from those that were fitted."""
        return log_masses[..., self.fitted] + np.log(self.portions)


def merge_copies(recipe: Recipe, prints: np.ndarray) -> Merged:
    """Merge the candidates whose `fingerprints` are equal.

    In `recipe.families`, -1 marks a candidate that joins its copy's family, or else stands alone.
    """
    originals, count = first_alike(prints), len(prints)
    inherited = count + np.arange(count)
    declared = recipe.families >= 0
    np.minimum.at(inherited, originals[declared], recipe.families[declared])
    families = np.where(declared, recipe.families, inherited[originals])

    fitted = first_alike(families * count + originals)
    totals = np.bincount(fitted, recipe.masses, count)
    portions = np.nan_to_num(recipe.masses / totals[fitted])
    if recipe.max_models is not None:  # One of them is enough to predict with.
        having = np.flatnonzero(portions)
        portions = np.isin(np.arange(count), having[first_alike(fitted[having])]).astype(float)
    merged = recipe._replace(
        masses=totals if recipe.prior == "given" else np.sign(totals),
        families=families,
        listings=np.bincount(fitted, recipe.listings, count),
    )
    return Merged(merged, originals, fitted, portions)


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
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[numbers]


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, in which each bit of the input changes half of the output's."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= factor
    return bits ^ (bits >> 31)
