"""Point predictions under a loss that the user wrote."""

from collections.abc import Callable
from contextlib import suppress

import jax
import numpy as np

from gibbsjax.ensemble.kinds.kind import Linear
from gibbsjax.ensemble.kinds.points import Points

# A JAX function always gets about this many numbers at once, so that it compiles only once.
CHUNK_NUMBERS = 2**14


class Custom(Points):
    """`loss(prediction, target)` is a JAX function of one row, or an elementwise NumPy one."""

    loss_name = "custom"
    stacks = False

    def __init__(self, loss: Callable, cell_shape: tuple[int, ...], targets: np.ndarray):
        self.loss, self.cell_shape, self.target_shape = loss, cell_shape, targets.shape[1:]
        # Whole numbers beside cells of another shape are classes, which a loss may index with.
        indices = not self.has_units and not np.nan_to_num(targets % 1).any()
        self.target_type = int if indices else float
        self.on_rows: Callable | None = None

    @property
    def has_units(self) -> bool:
        return self.cell_shape == self.target_shape

    @property
    def scales_with_units(self) -> bool:
        return False

    def linear(self, cells: np.ndarray, targets: np.ndarray) -> Linear:
        return Linear(cells.copy(), targets)

    def linear_losses(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        losses = np.full((len(values), values.shape[2]), np.nan)
        rows, columns = np.nonzero(~np.isnan(values[:, 0]))
        if len(rows):
            predictions = values[rows, :, columns].reshape(-1, *self.cell_shape)
            targets = context[rows].reshape(-1, *self.target_shape).astype(self.target_type)
            with jax.enable_x64(True):
                self.on_rows = self.on_rows or _on_rows(self.loss, predictions[:3], targets[:3])
                by_row = self.on_rows(predictions, targets)
            losses[rows, columns] = np.reshape(by_row, (len(rows), -1)).mean(1)
        return losses

    def errors(self, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        if self.has_units:
            return values - context[..., None]
        return np.nan_to_num(self.linear_losses(values, context), posinf=0)[:, None]

    def constant(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
        return targets.mean(0) if self.has_units else None


def _on_rows(loss: Callable, predictions: np.ndarray, targets: np.ndarray) -> Callable:
    """The loss as a function of many rows, which stays in NumPy if it can."""
    try:
        jax.eval_shape(lambda *row: loss(*row), predictions[0], targets[0])
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        with suppress(TypeError, ValueError):
            if np.shape(loss(predictions, targets)) == predictions.shape:
                return loss
        raise ValueError(
            "loss must be a JAX function, or a NumPy one that gives a value for each prediction "
            "in an array. Use np.maximum and np.where in place of max and if"
        ) from None
    return loss if _is_plain_arithmetic(loss, predictions, targets) else _compiled(loss)


def _is_plain_arithmetic(loss: Callable, predictions: np.ndarray, targets: np.ndarray) -> bool:
    """Whether it keeps NumPy arrays in NumPy, and treats many rows as it does each alone."""
    if predictions.shape != targets.shape:
        return False
    with jax.default_device("cpu"):
        first = loss(predictions[0], targets[0])
        if isinstance(first, jax.Array) or np.shape(first) != predictions.shape[1:]:
            return False
        together = loss(predictions, targets)
    return np.shape(together) == predictions.shape and np.allclose(together[0], first, 1e-12, 0)


def _compiled(loss: Callable) -> Callable:
    # A function of its own, so that JAX reads the loss afresh and frees its code afterwards.
    on_chunk = jax.jit(jax.vmap(lambda *row: loss(*row)))

    def on_rows(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows, size = len(predictions), max(1, CHUNK_NUMBERS // predictions[0].size)
        chunks = np.arange(-(-rows // size) * size).reshape(-1, size).clip(max=rows - 1)
        with jax.default_device("cpu"):
            results = [on_chunk(predictions[chunk], targets[chunk]) for chunk in chunks]
        return np.concatenate(results)[:rows]

    return on_rows
