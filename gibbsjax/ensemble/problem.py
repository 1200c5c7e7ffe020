"""What the engine is given: a table as arrays, and the choices that all its fits share."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gibbsjax.ensemble.kinds.kind import Kind
from gibbsjax.ensemble.sums import blocks


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Every array has a row for each case. If they have times, the rows are in that order."""

    kind: Kind
    cells: np.ndarray
    """Of shape (rows, numbers in a cell, candidates). A missing cell is NaN throughout."""
    targets: np.ndarray
    """Of shape (rows, numbers), with no numbers if the cells need no target."""
    row_weights: np.ndarray
    discounts: np.ndarray | float = 1.0
    """How much each row still counts, if old ones count less."""
    times: np.ndarray | None = None
    known: np.ndarray | None = None
    """A row may train a forecast that is made after this time, which is never before its own."""
    clusters: np.ndarray | None = None
    groups: np.ndarray | None = None
    """Each has weights of its own."""
    series: np.ndarray | None = None
    """Each has units of its own."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def candidates(self) -> int:
        return self.cells.shape[2]

    @cached_property
    def present(self) -> np.ndarray:
        """Which cells are not missing."""
        return ~np.isnan(self.cells[:, 0])

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's share of a mean."""
        weights = self.row_weights / self.row_weights.max() * self.discounts
        return weights / weights.sum()

    @property
    def evidence(self) -> float:
        """How many rows of equal weight would give as precise a mean: Kish's effective size."""
        return 1 / float(np.square(self.shares).sum())

    def losses(self) -> np.ndarray:
        """The loss of each cell, with NaN where one is missing."""
        losses = np.empty((len(self), self.candidates))
        for block in blocks(len(self), self.cells[0].size):
            losses[block] = self.kind.losses(self.cells[block], self.targets[block])
        return losses

    def rows(self, chosen: np.ndarray | slice) -> "Problem":
        """Some of the rows, by their indices or by a flag for each."""
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.all():
            return self
        values = ((each.name, getattr(self, each.name)) for each in fields(self))
        return replace(self, **{k: v[chosen] for k, v in values if isinstance(v, np.ndarray)})

    def columns(self, chosen: np.ndarray) -> "Problem":
        """Some of the candidates, by a flag for each."""
        return self if chosen.all() else replace(self, cells=self.cells.compress(chosen, axis=2))


class Recipe(NamedTuple):
    """How to fit. Its arrays have an entry for each candidate."""

    parts: tuple[str, ...]
    """The methods whose mean is the blend."""
    eta: float | None
    smoothing: float
    prior: str
    """"diversity", "balanced", or "given" for one in proportion to the masses."""
    masses: np.ndarray
    """0 rules a candidate out."""
    families: np.ndarray
    """Each gets the same prior mass."""
    listings: np.ndarray
    """How many times each candidate was listed."""
    max_models: int | None
    robust: bool
    seed: int
    groups: int = 0
    """How many groups have weights of their own."""
    groups_are_unrelated: bool = False
    """Whether one with no rows gets the prior, and not the overall weights."""
    wants_eta_curve: bool = False
    """Even if eta is given."""
    tolerance: float | None = None
    """How near its optimum stacking must come, if less near than usual will do."""

    def columns(self, chosen: np.ndarray) -> "Recipe":
        """For some of the candidates."""
        arrays = {k: v[chosen] for k, v in self._asdict().items() if isinstance(v, np.ndarray)}
        return self._replace(**arrays)
