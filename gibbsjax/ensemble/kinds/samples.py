"""Draws from each model's forecast, which are pooled and never averaged, under the CRPS."""

import numpy as np

from gibbsjax.ensemble.kinds.kind import Linear
from gibbsjax.ensemble.kinds.points import MeanSquare
from gibbsjax.ensemble.sums import blocks
from gibbsjax.kernels.predictions import draw_counts
from gibbsjax.kernels.softmax import softmax

COVERED_SHARES = (0.5, 0.8, 0.9)

# Stacking reads this many evenly spaced draws of each model at most. Losses read them all.
FITTED_DRAWS = 128

# The cost of each row grows as the cube of the number of models.
MOST_MODELS = 200


class Samples(MeanSquare):
    """The CRPS is the integral of (F - H)^2, for the draws' distribution F and the outcome's H.

    F is linear in the weights, so a mixture's CRPS on each row is a quadratic form in them.
    """

    loss_name = "crps"
    is_distribution = True

    @property
    def has_units(self) -> bool:
        return True

    def arranged(self, cells: np.ndarray) -> np.ndarray:
        if cells.shape[1] > MOST_MODELS:
            raise ValueError(
                f"the table has samples from {cells.shape[1]:,} models, and the limit is "
                f"{MOST_MODELS}. Choose some with models, or give their quantiles"
            )
        return np.sort(cells, axis=2).swapaxes(1, 2)

    def losses(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        draws, errors = cells.shape[1], cells - targets[..., None]
        return abs(errors).mean(1) - (2 * np.arange(draws) + 1 - draws) @ errors / draws**2

    def combine(self, cells: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """As many draws as one model gives. Each model's are evenly spaced among its own."""
        rows, draws, count = cells.shape
        # Copies draw as one model, or each would pick the same ranks.
        sums = (cells * np.sqrt(np.arange(draws) + 1)[:, None]).sum(1)
        firsts = (sums[..., None] == sums[:, None]).argmax(2)
        weights = np.broadcast_to(softmax(log_weights), (rows, count)).ravel()
        weights = np.bincount(
            (firsts + count * np.arange(rows)[:, None]).ravel(), weights, rows * count
        )
        counts = draw_counts(draws, weights.reshape(rows, count)).ravel()
        source = np.repeat(np.arange(rows * count), counts)
        number = np.arange(rows * draws) - (counts.cumsum() - counts)[source]
        ranks = (2 * number + 1) * draws // (2 * counts[source])
        return np.sort(cells[source // count, ranks, source % count].reshape(rows, draws))

    def linear(self, cells: np.ndarray, targets: np.ndarray) -> Linear:
        """On each row, a square root of that form."""
        rows, draws, count = cells.shape
        kept = min(draws, FITTED_DRAWS)
        ranks = (2 * np.arange(kept) + 1) * draws // (2 * kept)
        values = np.empty((rows, min(count, draws), count))
        for block in blocks(rows, kept * count * count):
            errors = cells[block, ranks] - targets[block, :, None]
            roots = _root(_products(np.nan_to_num(errors)), values.shape[1])
            values[block] = np.where(np.isnan(errors[:, :1]), np.nan, roots)
        return Linear(values, targets)

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.quantile(targets, (np.arange(cells.shape[1]) + 0.5) / cells.shape[1])

    def intervals(self, combined: np.ndarray) -> dict[float, tuple[np.ndarray, np.ndarray]]:
        ends = {share: [(1 - share) / 2, (1 + share) / 2] for share in COVERED_SHARES}
        return {
            share: tuple(np.quantile(combined, levels, axis=1, method="weibull"))
            for share, levels in ends.items()
        }


def _products(errors: np.ndarray) -> np.ndarray:
    """The integral of (F_j - H)(F_k - H) on each row, from the steps between its sorted draws."""
    rows, draws, count = errors.shape
    points = np.concatenate([errors.reshape(rows, -1), np.zeros((rows, 1))], axis=1)
    order = points.argsort(1)
    jumps = np.vstack([np.tile(np.eye(count), (draws, 1)), np.full(count, -draws)])
    heights = jumps[order[:, :-1]].cumsum(1)
    widths = np.diff(np.take_along_axis(points, order, 1))[..., None]
    return (heights * widths).swapaxes(1, 2) @ heights / draws**2


def _root(products: np.ndarray, numbers: int) -> np.ndarray:
    """Columns of so many numbers, the mean of whose products are these.

    With more models than draws, the weakest directions are dropped, to keep to the table's size.
    """
    # Scaled to a unit diagonal, so that rounding in a terrible model's column stays there.
    sizes = np.sqrt(np.einsum("nmm->nm", products))[:, None]
    strengths, directions = np.linalg.eigh(np.nan_to_num(products / sizes / sizes.swapaxes(1, 2)))
    kept = directions[..., -numbers:] * np.sqrt(strengths[:, None, -numbers:].clip(0))
    lengths = np.linalg.norm(kept, axis=2)[:, None]
    return kept.swapaxes(1, 2) * (np.sqrt(numbers) * sizes / np.where(lengths > 0, lengths, 1))
