"""The candidates' cells as one array, checked against what they are said to be."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbsjax.tables.forecasts import Reading
from gibbsjax.tables.limits import check_size
from gibbsjax.tables.values.columns import Place

# Probabilities that were rounded to two decimals sum to 1 within this.
SUM_TOLERANCE = 0.02
# And rounding in float32 takes one no further above 1 than this.
LARGEST_PROBABILITY = 1 + 1e-6


@dataclass(frozen=True)
class Cells:
    """The fields of `Forecasts` that say what was forecast, and what happened."""

    reading: Reading
    names: list[str]
    cells: np.ndarray
    targets: np.ndarray | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def noting(self, *notes: str) -> "Cells":
        """The same with more notes."""
        return replace(self, notes=[*self.notes, *notes])


def stack(
    columns: Mapping[str, np.ndarray | None], source: Any = None, set_aside: Collection[str] = ()
) -> np.ndarray:
    """The columns side by side in float64, with NaN for one that is None or set aside.

    If they are all the columns of the array `source`, in order, that is not copied.
    """
    arrays = {
        name: column
        for name, column in columns.items()
        if column is not None and name not in set_aside
    }
    if isinstance(source, np.ndarray) and len(arrays) == len(columns) == source.shape[1]:
        places = zip(arrays.values(), source.swapaxes(0, 1), strict=True)
        if all(own.__array_interface__ == its.__array_interface__ for own, its in places):
            return source.astype(float, copy=False)
    first = max(arrays, key=lambda name: arrays[name].ndim)
    rows, *shape = arrays[first].shape
    for name, column in list(arrays.items()):
        if list(column.shape[1:]) != shape:
            if not np.isnan(column).all():
                raise ValueError(
                    f"column {name!r} has shape {column.shape}, but {first!r} has {(rows, *shape)}"
                )
            del arrays[name]
    check_size(arrays[first].size * len(columns))
    blank = np.broadcast_to(np.nan, (rows, *shape))
    filled = [arrays.get(name, blank) for name in columns]
    table = np.empty((rows, len(columns), *shape))
    for start in range(0, rows, 4096):  # A whole column at a time would miss the cache.
        block = slice(start, start + 4096)
        np.stack([column[block] for column in filled], 1, table[block], casting="unsafe")
    return table


def lone_numbers(numbers: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Columns of single numbers, such as an id, beside candidates whose cells hold several."""
    if all(column.ndim == 1 for column in numbers.values()):
        return {}
    lone = [name for name, own in numbers.items() if own.ndim == 1 and not np.isnan(own).all()]
    return dict.fromkeys(lone, "it has one number in a cell, where the candidates have several")


def checked(own: Cells, place: Place) -> Cells:
    """Refuse numbers that cannot be cells of their kind, and put quantiles in order."""
    table, kind = own.cells, own.reading.kind

    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            row, column, *_ = where = np.unravel_index(wrong.argmax(), wrong.shape)
            raise ValueError(
                f"column {own.names[column]!r} has {table[where]} in {place(int(row))}, but {cause}"
            )

    if not table.size:
        raise ValueError(f"the cells are empty: each has shape {table.shape[2:]}")
    if kind in ("log-density", "density", "loss") and table.ndim > 2:
        raise ValueError(f"each cell must be one {kind}, but has shape {table.shape[2:]}")
    least, most = np.fmin.reduce(table, None), np.fmax.reduce(table, None)
    if kind == "density" and least < 0:
        refuse(table < 0, "a density cannot be negative. Are these log densities?")
    if kind == "classes" and (least < 0 or most > LARGEST_PROBABILITY):
        wrong = (table < 0) | (table > LARGEST_PROBABILITY)
        refuse(wrong, "log loss needs probabilities from 0 to 1")
    if kind == "classes" and table.ndim > 2:
        refuse(abs(table.sum(2) - 1) > SUM_TOLERANCE, "class probabilities must sum to 1")
    finite = "a prediction must be finite. Empty it, or ignore the column"
    too_high = {
        "log-density": "a log density cannot be +inf",
        "density": "a density must be finite",
    }
    if most == np.inf and kind != "loss":
        refuse(table == np.inf, too_high.get(kind, finite))
    if least == -np.inf and kind != "log-density":
        refuse(table == -np.inf, "a loss cannot be -inf" if kind == "loss" else finite)
    return _with_ordered_quantiles(own, place) if kind == "quantiles" else own


def checked_levels(levels: Any) -> tuple[float, ...]:
    """The levels of quantiles, in the order given."""
    try:
        numbers = tuple(float(level) for level in levels)
    except (TypeError, ValueError):
        numbers = ()
    if not numbers or len(set(numbers)) < len(numbers) or not all(0 < x < 1 for x in numbers):
        raise ValueError(f"quantiles must be different levels between 0 and 1, got {levels!r}")
    return numbers


def check_shape(table: np.ndarray, parts: Sequence, noun: str) -> None:
    """Refuse cells that do not have one number for each of these levels or classes."""
    if table.shape[2:] != (len(parts),):
        raise ValueError(
            f"each cell must have a number for each of {len(parts)} {noun}, but has shape "
            f"{table.shape[2:]}"
        )


def _with_ordered_quantiles(own: Cells, place: Place) -> Cells:
    table, reading = own.cells, own.reading
    levels = reading.given_levels or reading.levels
    table = table[..., None] if table.ndim == 2 and len(levels) == 1 else table
    check_shape(table, levels, "levels")
    if levels != tuple(sorted(levels)):
        table = table[..., np.argsort(levels)]
    absent = np.isnan(table)
    partial = absent.any(2) & ~absent.all(2)
    crossed = (table[..., 1:] < table[..., :-1]).any(2) & ~partial
    if partial.any() or crossed.any():
        table = table.copy() if np.may_share_memory(table, own.cells) else table
        table[partial], table[crossed] = np.nan, np.sort(table[crossed])

    def note(flags: np.ndarray, what: str) -> str:
        row, column = np.unravel_index(flags.argmax(), flags.shape)
        return (
            f"{what}: {flags.sum():,}, such as that of {own.names[column]!r} in {place(int(row))}."
        )

    causes = {
        "Forecasts that lack a level count as missing": partial,
        "Forecasts whose quantiles crossed were sorted": crossed,
    }
    notes = [note(flags, what) for what, flags in causes.items() if flags.any()]
    return replace(own, cells=table).noting(*notes)
