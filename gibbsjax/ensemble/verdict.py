"""Comparisons between methods on held-out rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.folds import groupings, long_runs
from gibbsjax.ensemble.leaderboard import paired
from gibbsjax.ensemble.problem import Problem
from gibbsjax.ensemble.sums import column_means

# With fewer independent groups, two standard errors are exceeded by chance too often.
FEWEST_GROUPS = 6

# The share of the cost of choosing the best model that counts as error. Models that are seen on
# different rows are chosen with more luck. Both were set by simulation.
CHOICE_SHARE, CHOICE_SHARE_WITH_GAPS = 1 / 3, 1 / 2

# Independent rows rarely give blocks a standard error this many times their own.
SERIAL_RATIO = 1.7

# No standard error is below this many nats a row, so that a trifle, however steady, is no verdict.
LEAST_ERROR = 1e-4


class Comparison(NamedTuple):
    """A method's held-out loss, beside another's.

    Examples:
        >>> Comparison(loss=1.0, difference=-0.3, standard_error=0.2).wins
        False
    """

    loss: float
    difference: float
    """Its loss less the other's, so negative is better."""
    standard_error: float
    """That of the difference."""

    @property
    def wins(self) -> bool:
        """Whether it is better by two standard errors."""
        return self.difference < -2 * self.standard_error

    @property
    def loses(self) -> bool:
        """Whether it is worse by two standard errors."""
        return self.difference > 2 * self.standard_error


@dataclass(frozen=True)
class HeldOut:
    """The losses of each method on the rows that it had not seen."""

    losses: dict[str, np.ndarray]
    """Of shape (rows, shuffles), with NaN where the method had no forecast."""
    problem: Problem
    """Those rows, for their weights, times and clusters."""
    has_missing_cells: bool = False
    serial: bool = False
    """Whether neighbouring rows are alike, though nobody said that they are in order."""

    @cached_property
    def groupings(self) -> list[np.ndarray]:
        blocks = [long_runs(np.arange(len(self.problem)))] if self.serial else []
        return [*blocks, *groupings(self.problem)]

    @property
    def independent_groups(self) -> int:
        """How many groups the standard errors rest on."""
        return min([len(self.problem), *(int(groups.max()) + 1 for groups in self.groupings)])

    def on(self, rows: np.ndarray, shuffles: slice = slice(None)) -> "HeldOut":
        """Only the rows with these flags."""
        losses = {method: own[rows, shuffles] for method, own in self.losses.items()}
        return replace(self, losses=losses, problem=self.problem.rows(rows))

    def compare(self, method: str, other: str) -> Comparison:
        """A paired comparison. Its standard error is infinite if there are too few groups."""
        shares, differences = self.problem.shares, self._differences(method, other)
        loss = float(column_means(self.losses[method], shares).mean())
        if np.isinf(differences).any():
            both = np.inf in self.losses[method] and np.inf in self.losses[other]
            return Comparison(loss, 0.0 if both else float(np.nanmean(differences)), math.inf)
        # Shuffles share their rows, so their errors are averaged: they add no evidence.
        difference, error, _ = (x.mean() for x in paired(differences, shares, self.groupings))
        if math.isnan(difference):
            return Comparison(math.inf if math.isnan(loss) else loss, 0.0, math.inf)
        if difference or error:
            error = max(error, LEAST_ERROR * self.problem.kind.unit(abs(loss)))
            error = error if self.independent_groups >= FEWEST_GROUPS else math.inf
        if other == "best-single" and method != other:
            # With half the cost or more, nothing wins unless it also beats the best in hindsight.
            cost = self._cost_of_choosing()
            share = CHOICE_SHARE_WITH_GAPS if self.has_missing_cells else CHOICE_SHARE
            error = max(math.hypot(error, share * cost), cost / 2)
        return Comparison(loss, float(difference), float(error))

    def in_blocks_if_serial(self, method: str) -> "HeldOut":
        """With blocks among the groupings, if neighbouring rows are plainly alike."""
        blocked = replace(self, serial=True)
        errors = (own.compare(method, "best-single").standard_error for own in (blocked, self))
        return blocked if next(errors) > SERIAL_RATIO * next(errors) else self

    def _cost_of_choosing(self) -> float:
        """How much worse the folds' best models did than the one that is best on all the rows.

        Rows show how a fixed choice varies, but not the luck of the choice itself.
        """
        differences = self._differences("best-single", "hindsight")
        return float(np.fmax(column_means(differences, self.problem.shares).mean(), 0))

    def _differences(self, method: str, other: str) -> np.ndarray:
        """Differences that are only rounding are 0, lest they count as a steady win."""
        ours, theirs = self.losses[method], self.losses[other]
        return np.where(
            (ours == theirs) | (abs(ours - theirs) < 1e-11 * abs(theirs)), 0, ours - theirs
        )
