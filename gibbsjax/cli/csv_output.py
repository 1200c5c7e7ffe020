"""A table as CSV, in which keys are unchanged unless a spreadsheet or terminal would obey them."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from gibbsjax.report.formatting import CONTROLS, printable

pc: Any = pyarrow.compute  # Its functions are made at run time, so a type checker sees none.

_FORMULA = r"^\s*[-+=@]"
# These begin as a formula does, but can run nothing: "-", "-Inf", "-1.5e3", "+5%", "-1 wk ahead".
_HARMLESS = re.compile(r"\s*[-+](inf(inity)?|[\d.,]+(e[-+]?\d+)?%?( [a-z ]*)?)?", re.IGNORECASE)


def write_csv(table: pa.Table, file: BinaryIO) -> None:
    """Write UTF-8, with a missing value as an empty cell."""
    pairs = zip(table.column_names, table.columns, strict=True)
    names, columns = zip(*(flat for pair in pairs for flat in _flattened(*pair)), strict=True)
    columns = [_writable(column) for column in columns]

    # Arrow quotes either all text or none, so the header is left to `csv`, which quotes by need.
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(map(_inert, names))
    file.write(header.getvalue().encode())
    texts = [column for column in columns if pa.types.is_large_string(column.type)]
    needs_quotes = any(
        pc.any(pc.match_substring_regex(column, '[",\n]')).as_py() for column in texts
    )
    if len(columns) == 1 and columns[0].null_count:  # Readers would skip a blank line.
        columns, needs_quotes = [pc.fill_null(columns[0].cast(pa.string()), "")], True
    quoting = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, names=list(names)), file, options)


def _flattened(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A column of vectors, as a numbered column for each entry."""
    if not pa.types.is_fixed_size_list(column.type):
        yield name, column
        return
    for index in range(column.type.list_size):
        yield from _flattened(f"{name} {index}", pc.list_element(column, index))


def _writable(column: Any) -> Any:
    """Numbers and dates as they are, and everything else as inert text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _writable(column.cast(kind.value_type))
    if pa.types.is_binary(kind):
        with suppress(pa.ArrowInvalid):  # Some writers of Parquet store text as bytes.
            return _writable(column.cast(pa.string()))
    if pa.types.is_floating(kind):
        # Given a plain None, Arrow would stop to import pandas.
        return pc.if_else(pc.is_nan(column), pa.nulls(len(column), kind), column)
    if pa.types.is_timestamp(kind):
        with suppress(pa.ArrowInvalid):  # The cast is refused if it would lose part of a second.
            return column.cast(pa.timestamp("s", kind.tz))
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        # Keys repeat, and few begin with a sign, so Python need look at very few.
        texts = column.unique()
        suspects = texts.filter(pc.match_substring_regex(texts, f"{_FORMULA}|{CONTROLS}"))
        if all(_inert(text) == text for text in suspects.to_pylist()):
            return column.cast(pa.large_string())
    texts = [None if value is None else _inert(str(value)) for value in column.to_pylist()]
    return pa.array(texts, pa.large_string())


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula, nor a terminal as a command."""
    is_formula = re.match(_FORMULA, text) and not _HARMLESS.fullmatch(text)
    return ("'" if is_formula else "") + printable(text, keep="\t\n")
