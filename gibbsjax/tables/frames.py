"""Forecasts back out, as a frame of the library that the table came in."""

from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gibbsjax.tables.columns import Column, is_missing, is_text, matches, to_arrow
from gibbsjax.tables.containers import is_a
from gibbsjax.tables.names import is_unnamed
from gibbsjax.tables.numbers import read_numbers
from gibbsjax.tables.sheets import Sheet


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
    columns = {k: keys.columns[k] if own is None else own for k, own in output.columns.items()}
    if not arrow and keys.separator is not None and not output.keys_are_text:
        columns = {name: _with_numbers(name, own, keys) for name, own in columns.items()}
    arrays = [to_arrow(own) if isinstance(own, np.ndarray) else own for own in columns.values()]
    names = ["" if arrow and is_unnamed(name) else name for name in columns]
    table = pa.Table.from_arrays(arrays, names)
    if arrow or isinstance(source, pa.Table):
        return table
    if is_a(source, "polars", "DataFrame"):
        kept = {k: own for k, own in source.schema.items() if output.columns.get(k, 0) is None}
        return import_module("polars").from_arrow(table).cast(kept)
    if find_spec("pandas") is None:
        return import_module("polars").from_arrow(table) if find_spec("polars") else table
    frame = _to_pandas(table)
    if keys.index is not None and not output.repeats_rows:
        frame = frame.drop(columns=[name for name in keys.index_columns if name in frame])
        return frame.set_axis(keys.index[keys.source_rows])
    return frame


def _to_pandas(table: pa.Table) -> Any:
    """Whole numbers with a gap among them would otherwise be rounded to floats."""
    return table.to_pandas(integer_object_nulls=True)


def _like_pandas(output: Output) -> Any:
    keys, source = output.keys, output.keys.source
    places = {name: place for place, name in enumerate(keys.source_columns)}
    columns = {
        k: own
        for k, own in output.columns.items()
        if k not in keys.index_columns or own is not None
    }
    frame = source.iloc[:, [places[name] for name, own in columns.items() if own is None]]
    frame = frame.iloc[keys.source_rows]
    if source.columns.nlevels > 1:
        frame = frame.set_axis([name for name, own in columns.items() if own is None], axis=1)
    if output.repeats_rows:
        levels = [name for name in frame.index.names if output.columns.get(str(name), 0) is None]
        frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    added = {name: own for name, own in columns.items() if own is not None}
    arrays = [to_arrow(own) if isinstance(own, np.ndarray) else own for own in added.values()]
    new = _to_pandas(pa.Table.from_arrays(arrays, list(added))).set_axis(frame.index)
    frame = import_module("pandas").concat([frame, new], axis=1)
    if not output.repeats_rows:
        return frame
    order = {name: place for place, name in enumerate(output.columns)}
    return frame.iloc[:, np.argsort([order[str(name).strip()] for name in frame.columns])]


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
