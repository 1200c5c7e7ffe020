"""Whatever the user calls a table, as a sheet, and an array given beside it, as a column."""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from gibbsjax.tables import limits
from gibbsjax.tables.limits import check_size
from gibbsjax.tables.names import require
from gibbsjax.tables.sources.files import arrow_sheet, read_file
from gibbsjax.tables.sources.sheets import Sheet, make_sheet
from gibbsjax.tables.values.columns import Column, from_numpy, from_texts, take


def read_sheet(table: Any, encoding: str = "utf-8", *, as_typed: bool = False) -> Sheet:
    """A path, a frame, an array or a dict of columns. `as_typed` is that of `read_file`."""
    if isinstance(table, str | os.PathLike):
        return read_file(table, encoding, as_typed=as_typed)
    if isinstance(table, Mapping):
        return _from_dict(table)
    if is_a(table, "pandas", "DataFrame"):
        return _from_pandas(table)
    if is_frame(table):
        return _from_other_frame(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        return _from_dict({name: table[name] for name in table.dtype.names})
    return _from_array(table)


def is_a(value: Any, library: str, *classes: str) -> bool:
    """As `isinstance`, without importing a library that the user has not."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, x) for x in classes))


def is_frame(value: Any) -> bool:
    """Whether this is a data frame of any library."""
    return hasattr(type(value), "columns")


def named_or_given(sheet: Sheet, role: str, value: Any) -> tuple[str | None, Column]:
    """The column that an argument names, or else the array that it is, which has no name."""
    if isinstance(value, str | int):
        name = require(value, sheet.columns, role)
        return name, sheet.columns[name]
    column = _aligned(role, value, sheet.index)
    if len(column) != sheet.rows:
        raise ValueError(f"{role} has {len(column)} rows, but the table has {sheet.rows}")
    return None, column


def _from_pandas(frame: Any) -> Sheet:
    check_size(frame.size, frame.shape[1])
    dtypes, columns = frame.dtypes.tolist(), {}
    # Taking columns one at a time is slow when there are thousands.
    for dtype in {own for own in dtypes if isinstance(own, np.dtype) and own.kind in "biuf"}:
        places = [place for place, own in enumerate(dtypes) if own == dtype]
        columns.update(zip(places, frame.iloc[:, places].to_numpy().T, strict=True))
    others = {place: frame.iloc[:, place] for place in range(len(dtypes)) if place not in columns}
    check_size(sum(map(_size, others.values())) + len(frame) * len(columns))
    for place, values in others.items():
        columns[place] = _column(f"column {frame.columns[place]!r}", values)
    names = frame.columns
    if names.nlevels > 1:
        names = ["_".join(str(part) for part in name if part != "") for name in names]
    in_order = [columns[place] for place in range(len(dtypes))]
    return _with_index(make_sheet(names, in_order, "frame", source=frame), frame.index)


def _from_other_frame(frame: Any) -> Sheet:
    table = frame
    if not isinstance(frame, pa.Table):
        import narwhals as nw  # Slow to import.

        wrapped = nw.from_native(pa.table(frame) if isinstance(frame, pa.RecordBatch) else frame)
        if isinstance(wrapped, nw.LazyFrame):
            too_many = limits.MOST_CELLS // max(len(wrapped.collect_schema()), 1) + 1
            wrapped = wrapped.head(too_many).collect()
        frame, table = wrapped.to_native(), wrapped.to_arrow()
    check_size(sum(map(_size, table.columns)), table.num_columns)
    return arrow_sheet(table, "frame", source=frame)


def _from_dict(table: Mapping) -> Sheet:
    check_size(sum(map(_size, table.values())), len(table))
    index = next((own for own in map(_index_of, table.values()) if own is not None), None)
    columns = [_aligned(f"column {name!r}", values, index) for name, values in table.items()]
    return _with_index(make_sheet(table, columns, "dict"), index)


def _from_array(table: Any) -> Sheet:
    shape = getattr(table, "shape", ())
    if len(shape) > 1:
        check_size(math.prod(shape), shape[1])
    array = _array("table", table)
    if array.ndim < 2:
        raise ValueError(
            "table must be a data frame, a dict of columns, a file's path or an array of shape "
            f"(rows, candidates), got {type(table).__name__} of shape {array.shape}"
        )
    check_size(array.size, array.shape[1])
    names, index = range(array.shape[1]), None
    if is_a(table, "xarray", "DataArray"):
        names, index = table.indexes.get(table.dims[1], names), _index_of(table)
    columns = [_column("table", column) for column in array.swapaxes(0, 1)]
    return _with_index(make_sheet(names, columns, "array", source=array), index)


def _with_index(sheet: Sheet, index: Any) -> Sheet:
    """The sheet with the levels of an index as its first columns, unless they only count rows."""
    levels = {}
    if index is not None and not (is_a(index, "pandas", "RangeIndex") and index.name is None):
        for level, name in enumerate(index.names):
            unusable = name is None or str(name) in sheet.columns
            name = f"__index_level_{level}__" if unusable else str(name)
            levels[name] = _column("the index", index.get_level_values(level))
    return replace(sheet, columns=levels | sheet.columns, index=index, index_columns=tuple(levels))


def _size(values: Any) -> int:
    """How many values a column holds, judging those in a cell by its first cell."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return math.prod(values.shape)
    if not hasattr(values, "__len__"):
        return 1
    cells = (x.as_py() if isinstance(x, pa.Scalar) else x for x in islice(values, 100))
    first = next((cell for cell in cells if cell is not None), None)
    return len(values) * (_size(first) if isinstance(first, list | tuple | np.ndarray) else 1)


def _index_of(values: Any) -> Any:
    if is_a(values, "xarray", "DataArray"):
        return values.indexes.get(values.dims[0]) if values.dims else None
    return values.index if is_a(values, "pandas", "Series", "DataFrame") else None


def _aligned(role: str, values: Any, index: Any) -> Column:
    own, column = _index_of(values), _column(role, values)
    if own is None or index is None or own.equals(index):
        return column
    if own.is_unique and index.is_unique and len(own) == len(index):
        places = own.get_indexer(index)
        if (places >= 0).all():
            return take(column, places)
    unmatched = [*own.difference(index, sort=False), *index.difference(own, sort=False)]
    cause = f"only one has the label {unmatched[0]!r}" if unmatched else "some labels repeat"
    raise ValueError(
        f"the rows of {role} cannot be matched with the table's, since {cause}. Give them the "
        "same labels, or pass plain arrays to match rows by position"
    )


def _array(role: str, values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        numeric = values.dtype.kind in "biuf"
        return values.astype(float if numeric else object).filled(np.nan)
    try:
        return np.asarray(values)
    except ValueError:
        if isinstance(values, list | tuple) and any(cell is None for cell in values):
            return np.fromiter(values, object, len(values))
        raise ValueError(f"the rows of {role} differ in length") from None


def _column(role: str, values: Any) -> Column:
    if is_a(values, "polars", "Series"):
        values = values.to_arrow()
    if is_a(getattr(values, "dtype", None), "pandas", "PeriodDtype"):
        values = getattr(values, "array", values).to_timestamp()
    if is_a(getattr(values, "dtype", None), "pandas.api.extensions", "ExtensionDtype"):
        values = _from_objects(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])

    array = _array(role, values)
    if not array.ndim:
        raise ValueError(f"{role} must have a value for each row, got {array.item()!r}")
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"{role} holds complex numbers")
    if (array.ndim > 1 and array.shape[1:] != (1,)) or array.dtype.name == "bfloat16":
        return array.astype(float)
    array = array.reshape(-1)
    if array.dtype.kind in "Mm":
        return pa.chunked_array([from_numpy(array)])
    cells = (array.astype(str) if array.dtype.kind == "S" else array).tolist()
    if all(isinstance(cell, str) for cell in cells):
        return from_texts(cells)
    if any(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        with suppress(ValueError, TypeError):  # Lists of labels, or of any length, stay lists.
            return _stacked_cells(role, cells)
    return _column(role, _from_objects(array))


def _stacked_cells(role: str, cells: list) -> np.ndarray:
    """Cells that are arrays, among which a bare None or NaN is a missing one."""
    blank = np.full(next(np.shape(cell) for cell in cells if np.ndim(cell)), np.nan)
    absent = [cell is None or (isinstance(cell, float) and cell != cell) for cell in cells]
    filled = [blank if gone else cell for cell, gone in zip(cells, absent, strict=True)]
    return _array(role, filled).astype(float, copy=False)


def _from_objects(values: Any) -> Any:
    """In the type that Arrow finds for them, or as text if they are of several."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        column = None
    kind = None if column is None else getattr(column.type, "value_type", column.type)
    if kind is None or isinstance(kind, pa.BaseExtensionType):
        return from_texts("" if cell is None else str(cell) for cell in values)
    return column
