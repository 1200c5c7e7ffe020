"""Forecasts back out, as a frame of the library that the table came in."""

from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gibbsjax.tables.names import is_unnamed
from gibbsjax.tables.sources.containers import is_a
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Column, is_missing, is_text, matches, to_arrow
from gibbsjax.tables.values.numbers import read_numbers


class Output(NamedTuple):
    """A table to be made."""

    keys: Sheet
    """Columns of the table that was read, on the rows to be written."""
    columns: Mapping[str, Column | None]
    """In order. None stands for the key of that name."""
    repeats_rows: bool = False
    """Whether these are not the table's own rows, so that their old numbers mean nothing."""
    keys_are_text: bool = False
    """Whether a key that was typed stays text, even if it spells a number."""


def make_frame(output: Output, arrow: bool) -> Any:
    """In the table's library, else in the first installed of pandas, polars and Arrow."""
    keys, source = output.keys, output.keys.source
    if not arrow and is_a(source, "pandas", "DataFrame"):
        return _like_pandas(output)
    kept = {name: keys.columns[name] for name, own in output.columns.items() if own is None}
    if not arrow and keys.separator is not None and not output.keys_are_text:
        kept = {name: _with_numbers(name, column, keys) for name, column in kept.items()}
    table = _table({**output.columns, **kept})
    if arrow:
        return table.rename_columns(["" if is_unnamed(x) else x for x in table.column_names])
    if isinstance(source, pa.Table):
        return table
    if is_a(source, "polars", "DataFrame"):
        types = {name: own for name, own in source.schema.items() if name in kept}
        return import_module("polars").from_arrow(table).cast(types)
    if find_spec("pandas") is None:
        return import_module("polars").from_arrow(table) if find_spec("polars") else table
    frame, levels = _to_pandas(table), [name for name in keys.index_columns if name in kept]
    if output.repeats_rows or not levels:
        return frame
    return frame.set_index(levels).rename_axis([None if is_unnamed(x) else x for x in levels])


def _table(columns: Mapping[str, Column]) -> pa.Table:
    arrays = [to_arrow(own) if isinstance(own, np.ndarray) else own for own in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns))


def _to_pandas(table: pa.Table) -> Any:
    # Whole numbers with a gap among them would otherwise be rounded to floats.
    return table.to_pandas(integer_object_nulls=True)


def _like_pandas(output: Output) -> Any:
    """The keys come from the user's own frame, so that they keep their types and their index."""
    keys, source = output.keys, output.keys.source
    places = {name: place for place, name in enumerate(keys.source_columns)}
    kept = [name for name, own in output.columns.items() if own is None and name in places]
    frame = source.iloc[:, [places[name] for name in kept]].iloc[keys.source_rows]
    if source.columns.nlevels > 1:
        frame = frame.set_axis(kept, axis=1)
    if output.repeats_rows:
        levels = [i for i, x in enumerate(keys.index_columns) if output.columns.get(x, 0) is None]
        frame = frame.reset_index(levels).reset_index(drop=True)
        kept = [*(keys.index_columns[level] for level in levels), *kept]
    added = {name: own for name, own in output.columns.items() if own is not None}
    new = _to_pandas(_table(added)).set_axis(frame.index)
    places = {name: place for place, name in enumerate([*kept, *added])}
    frame = import_module("pandas").concat([frame, new], axis=1)
    return frame.iloc[:, [places[name] for name in output.columns if name in places]]


def _with_numbers(name: str, column: Column, keys: Sheet) -> Column:
    """A text file's column as numbers, unless that would lose a leading zero or a digit."""
    if not is_text(column) or not len(column) or matches(column, r"^0\d|^\d{16}").any():
        return column
    with suppress(ValueError):
        for numbers in read_numbers({name: column}, keys.place, keys.separator).values():
            if matches(column, "^(true|false)$").all():
                return numbers.astype(bool)
            if not is_missing(column).all():
                return numbers.astype(int) if matches(column, r"^-?\d+$").all() else numbers
    return column
