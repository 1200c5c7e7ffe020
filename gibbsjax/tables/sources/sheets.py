"""A table as named columns of one length, before any of them is given a meaning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsjax.tables.names import distinct_names, is_unnamed
from gibbsjax.tables.values.columns import Column, Place, take
from gibbsjax.tables.values.labels import read_keys


@dataclass(frozen=True)
class Sheet:
    """Columns, and what is known of where they came from."""

    columns: dict[str, Column]
    rows: int
    origin: str
    """"file", "frame", "dict", "array" or "arviz"."""
    source: Any = None
    """The frame, array, ArviZ results or hub folder that the user gave."""
    index: Any = None
    """The pandas index of the source's rows, if they came with one."""
    index_columns: tuple[str, ...] = ()
    """The columns that are levels of an index."""
    separator: str | None = None
    """That of a text file."""
    source_columns: tuple[str, ...] = ()
    """The names of all the source's columns, in its order."""
    source_rows: np.ndarray | None = None
    """Where each row is in the source, unless these are all its rows in order."""
    source_place: Place | None = None
    """Names a row of the source, if that is more than one table."""

    def place(self, row: int) -> str:
        """A row, as its owner would look for it."""
        row = row if self.source_rows is None else int(self.source_rows[row])
        if self.source_place is not None:
            return self.source_place(row)
        if self.origin == "file":
            return f"data row {row + 1}"
        return f"row {row if self.index is None else self.index[row]}"

    def describe(self, row: int, names: Iterable[str]) -> str:
        """A row by what it holds in these columns."""
        cells = {name: read_keys(self.columns[name][row : row + 1]).names[0] for name in names}
        return ", ".join(
            f"{name} {cell[:40]!r}" for name, cell in cells.items() if cell
        ) or self.place(row)

    def is_index(self, name: str) -> bool:
        """Whether a column holds row labels, by the account of whatever wrote the table."""
        return name in self.index_columns or is_unnamed(name)

    def sample_rows(self, count: int) -> np.ndarray:
        """Up to so many rows, from all over the sheet."""
        return np.arange(0, self.rows, 1 + self.rows // count)

    def select(self, names: Iterable[str]) -> "Sheet":
        """These columns alone."""
        return replace(self, columns={name: self.columns[name] for name in names})

    def take(self, rows: np.ndarray) -> "Sheet":
        """These rows alone."""
        columns = {name: take(column, rows) for name, column in self.columns.items()}
        source_rows = rows if self.source_rows is None else self.source_rows[rows]
        return replace(self, columns=columns, rows=len(rows), source_rows=source_rows)


def make_sheet(names: Iterable[Any], columns: Sequence[Column], origin: str, **facts: Any) -> Sheet:
    """A sheet, if the columns are fit to be one."""
    names = distinct_names(names)
    if not columns or not len(columns[0]):
        raise ValueError(f"the table has no {'rows' if columns else 'columns'}")
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(columns[0]):
            raise ValueError(
                f"column {name!r} has {len(column)} rows, but {names[0]!r} has {len(columns[0])}"
            )
    by_name = dict(zip(names, columns, strict=True))
    return Sheet(by_name, len(columns[0]), origin, source_columns=tuple(names), **facts)
