"""What every kind of cell must say of itself."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gibbsjax.kernels.softmax import softmax


class Linear(NamedTuple):
    """A table in a form in which any combination is a weighted mean of the columns."""

    values: np.ndarray
    """Of shape (rows, numbers in a cell, candidates)."""
    context: np.ndarray
    """For each row, whatever else its loss depends on."""


class Kind(ABC):
    """What cells lose, how they combine, how alike two candidates are, and what stacking minimises.

    Cells have the shape (rows, numbers in a cell, candidates), and targets (rows, numbers).
    """

    loss_name: ClassVar[str]
    loss_has_units: ClassVar[bool] = True
    degree: ClassVar[int] = 1
    """The power of the target's units that a loss has."""
    has_median: ClassVar[bool] = False
    """Whether the median of a row's cells is a forecast too."""
    has_mixture: ClassVar[bool] = True
    """Whether a combination can lose less than the mean of its members."""
    stacks: ClassVar[bool] = True
    """Whether it has an `objective`."""
    is_smoothed: ClassVar[bool] = False
    """Whether a little of the prior's mixture is added, since one row can cost without limit."""
    is_distribution: ClassVar[bool] = False
    """Whether a cell's numbers describe a distribution, in ascending order."""

    @property
    def has_units(self) -> bool:
        """Whether cells are in the units of the target, so that one can be far from it."""
        return False

    @property
    def scales_with_units(self) -> bool:
        """Whether dividing cells and targets by a number divides all their losses alike."""
        return self.has_units

    def arranged(self, cells: np.ndarray) -> np.ndarray:
        """A table of shape (n, M, ...) in the shape that every other method takes."""
        return cells.reshape(*cells.shape[:2], -1).swapaxes(1, 2)

    @abstractmethod
    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The loss of each cell, of shape (rows, candidates), with NaN where one is missing."""

    def combine(self, cells: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """Each row's combined cell.

        `log_weights` has one row or as many as the cells, and is -inf where a cell is missing.
        """
        weights = softmax(log_weights)
        return (np.where(weights[:, None] > 0, cells, 0) @ weights[..., None])[..., 0]

    @abstractmethod
    def linear(self, cells: np.ndarray, targets: np.ndarray) -> Linear:
        """A new table for the methods to fit, whose values are NaN where a cell is missing."""

    @abstractmethod
    def linear_losses(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        """`losses`, for the columns of a `Linear` or for any weighted means of them."""

    def errors(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Coordinates that are near for candidates that are alike, and 0 for a perfect one."""
        return values

    def unit(self, best_loss: float) -> float:
        """The loss that is worth a nat of evidence, given the size of the best candidate's."""
        return best_loss

    def objective(self, values: np.ndarray, shares: np.ndarray, unit: float) -> Any:
        """What `learning.simplex` minimises for stacking, if the kind `stacks`."""
        raise NotImplementedError

    def middles(self, cells: np.ndarray) -> np.ndarray:
        """For a kind with units, the numbers in each cell that aim at the target itself."""
        middle = cells.shape[1] // 2
        return cells[:, middle : middle + 1] if self.is_distribution else cells

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
        """The cell that someone would give on every row who knew only the targets' spread."""
        return None

    def metrics(
        self, cells: np.ndarray, targets: np.ndarray, shares: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Familiar figures for each candidate, to show beside its loss."""
        return {}

    def intervals(self, combined: np.ndarray) -> dict[float, tuple[np.ndarray, np.ndarray]]:
        """The ends of each row's central intervals, by the share that they should cover."""
        return {}


def flat(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row for each number in a cell, with its share of the mean over all of them."""
    numbers = values.shape[1]
    return values.reshape(-1, values.shape[2]), np.repeat(shares / numbers, numbers)


def prediction_errors(cells: np.ndarray, targets: np.ndarray) -> Linear:
    """The linear form of any loss that depends on a prediction through its error alone."""
    return Linear(np.subtract(cells, targets[..., None], order="C"), targets)
