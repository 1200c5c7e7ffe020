"""One column, held by NumPy if it came as numbers in NumPy, and otherwise by Arrow.

Arrow's own conversions from and to NumPy import pandas, which takes longer than reading most
tables. Those here share memory with it directly.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute

# Arrow makes its functions at run time, so type checkers cannot see them.
pc: Any = pyarrow.compute

Arrow: TypeAlias = Any
"""An Array or a ChunkedArray."""
Column: TypeAlias = Any
"""A NumPy array of numbers, or an Arrow ChunkedArray."""
Place: TypeAlias = Callable[[int], str]

MISSING = r"^(|na|n/a|#n/a|<na>|[+-]?nan|nat|null|none)$"


def to_numpy(column: Arrow, dtype: Any = np.float64, null: Any = np.nan) -> np.ndarray:
    """Numbers of this type, with `null` for the nulls."""
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if column.type != (wanted := pa.from_numpy_dtype(dtype)):
        column = column.cast(wanted, safe=False)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if not len(column):
        return np.empty(0, dtype)
    values = np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[column.offset :]
    return np.where(to_flags(column.is_null()), null, values) if column.null_count else values


def to_flags(column: Arrow, null: bool = False) -> np.ndarray:
    """Arrow's booleans as NumPy's."""
    return to_numpy(column, np.int8, null).astype(bool)


def from_numpy(values: np.ndarray, nulls: np.ndarray | None = None) -> Arrow:
    """Numbers, booleans or times as an Arrow array, with nulls where flagged."""

    def bits(flags: np.ndarray) -> pa.Buffer:
        return pa.py_buffer(np.packbits(flags, bitorder="little"))

    if values.dtype.kind in "Mm":
        values, nulls = values.astype(f"{values.dtype.kind}8[us]"), np.isnat(values)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = bits(values) if values.dtype == bool else pa.py_buffer(values.view(np.uint8))
    buffers = [None if nulls is None else bits(~nulls), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Iterable[str]) -> pa.ChunkedArray:
    """A column of text."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.chunked_array([pa.Array.from_buffers(pa.string(), len(encoded), buffers)])


def to_arrow(column: Column) -> Arrow:
    """The column with NumPy's NaN as null, and a categorical as its values."""
    if isinstance(column, np.ndarray):
        nulls = np.isnan(column) if column.dtype.kind == "f" else None
        return pa.chunked_array([from_numpy(column, nulls)])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.string()) if is_text(column) and column.type != pa.string() else column


def is_text(column: Column) -> bool:
    """Whether its cells are text, which may yet spell numbers or dates."""
    if isinstance(column, np.ndarray):
        return False
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_nested(column: Column) -> bool:
    """Whether a cell holds several values."""
    return column.ndim > 1 if isinstance(column, np.ndarray) else pa.types.is_nested(column.type)


def take(column: Column, rows: np.ndarray) -> Column:
    """The cells on these rows. Row -1 gives a missing cell."""
    absent = rows < 0
    if not isinstance(column, np.ndarray):
        return column.take(from_numpy(rows, absent))
    taken = column[rows]
    if absent.any():
        taken = taken.astype(float)
        taken[absent] = np.nan
    return taken


def matches(text: Arrow, pattern: str) -> np.ndarray:
    """Which cells match, whatever their letter case and surrounding space."""
    trimmed = pc.utf8_trim_whitespace(text)
    return to_flags(pc.match_substring_regex(trimmed, pattern, ignore_case=True))


def is_missing(text: Arrow) -> np.ndarray:
    """Which cells are empty, or say that they have no value."""
    return matches(text, MISSING) | to_flags(text.is_null())
