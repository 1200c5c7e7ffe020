"""Delimited text, cut into cells by Arrow. What a cell means is decided later."""

import codecs
import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gibbsjax.tables.limits import LONGEST_LINE, check_bytes, check_size
from gibbsjax.tables.names import listed
from gibbsjax.tables.sources.header import (
    PADDING,
    SEPARATORS,
    Header,
    counts_columns,
    find_header,
    is_row,
)
from gibbsjax.tables.sources.sheets import Sheet, make_sheet
from gibbsjax.tables.values.columns import is_missing, is_text, matches, pc, to_flags
from gibbsjax.tables.values.numbers import is_value

Source: TypeAlias = Path | pa.Buffer

# The header is looked for in so many lines, or in fewer if they add up to so many characters.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 2**20

# As text, such a number takes over twice the memory of a float, and it is hardly ever a key.
_LONG_FRACTION = re.compile(r"-?\d+\.\d{8,}(e[-+]?\d+)?")


def read_delimited(source: Source, name: str, encoding: str, as_typed: bool) -> Sheet:
    """The table in a text file, which may be compressed."""
    source = in_utf8(source, encoding)
    lines = _first_lines(source, name)
    header = find_header(lines)
    lines_of_data = _checked_line_count(source, len(header.names)) - header.lines_above_data
    if lines_of_data == 0:
        raise ValueError(f"{name} has no rows below its header")
    if header.separator == " ":
        with pa.input_stream(source) as stream:
            source = copied(io.BytesIO(re.sub(PADDING.encode(), b"", stream.read())))

    sample = [] if as_typed else lines[header.lines_above_data :][:2]
    rows = csv.reader(sample, delimiter=header.separator)
    floats = {i for row in rows for i, cell in enumerate(row) if _LONG_FRACTION.fullmatch(cell)}
    table, ragged = None, []
    with suppress(pa.ArrowInvalid):
        table = _parse(source, header, floats, None, as_typed)
    if table is None:  # Some line or cell is irregular, and only a slower reading can tell which.
        table = _parse(source, header, set(), lambda row: ragged.append(row) or "skip", as_typed)
    if lines_of_data > len(table):
        _check_quotes(name, table, header)
    for row in ragged:
        if row.text.strip(f" \t{header.separator}"):
            raise ValueError(
                f"in {name}, the line {row.text[:60]!r} has {row.actual_columns} cells where the "
                f"table has {len(header.names)}. Give every row a cell for each column, and "
                "remove any notes below the header"
            )
    return _named_sheet(name, table if as_typed else _without_empty_end(table), header)


def copied(stream: Any, convert: Callable[[Any], bytes] = bytes) -> pa.Buffer:
    """All of a stream, in memory that Arrow's threads can use without Python."""
    copy = pa.BufferOutputStream()
    while block := stream.read(LONGEST_LINE):
        copy.write(convert(block))
        check_bytes(copy.tell())
    return copy.getvalue()


def in_utf8(source: Source, encoding: str) -> Source:
    """The same text in UTF-8."""
    try:
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            return source
        with io.TextIOWrapper(pa.input_stream(source), encoding, newline="") as text:
            return copied(text, str.encode)
    except LookupError:
        raise ValueError(f"encoding must name one, such as cp1252, got {encoding!r}") from None


def _first_lines(source: Source, name: str) -> list[str]:
    lines = []
    with io.TextIOWrapper(pa.input_stream(source), encoding="utf-8-sig") as text:
        while len(lines) < _SAMPLE_LINES and (line := text.readline(LONGEST_LINE)):
            if len(line) == LONGEST_LINE:
                raise ValueError(
                    f"line {len(lines) + 1} of {name} is longer than the limit of "
                    f"{LONGEST_LINE:,} characters. Each case should be on a line of its own"
                )
            if 4 * line.count("\0") > len(line):  # Every other byte of UTF-16 digits is 0.
                raise UnicodeError
            lines.append(line)
            if len(lines) > 2 and sum(map(len, lines)) > _SAMPLE_CHARACTERS:
                break
    if not any(line.strip() for line in lines):
        raise ValueError(f"{name} is empty")
    # Splitting lines of a million cells would be slow, and no header could make them fit.
    check_size(0, min(max(map(line.count, SEPARATORS)) for line in lines))
    return lines


def _checked_line_count(source: Source, columns: int) -> int:
    """Refuse a file that is too large, without keeping any of it."""
    lines, size, ended = 0, 0, True
    with pa.input_stream(source) as stream:
        while block := stream.read(2**20):
            codes = np.frombuffer(block, np.uint8)
            lines += max(int(np.count_nonzero(codes == end)) for end in b"\n\r")
            ended = block.endswith((b"\n", b"\r"))
            check_size(max(lines - _SAMPLE_LINES, 1) * columns, columns)
            check_bytes(size := size + len(block))
    return lines + (not ended)


def _parse(
    source: Source, header: Header, floats: set[int], on_ragged: Callable | None, as_typed: bool
) -> pa.Table:
    types = {str(i): pa.float64() if i in floats else pa.string() for i in range(len(header.names))}
    # Read in one call: Arrow's streaming reader would release `on_ragged` on a thread of its own,
    # which aborts the process if Python is exiting by then.
    return pyarrow.csv.read_csv(
        pa.input_stream(source),
        pyarrow.csv.ReadOptions(
            column_names=list(types),
            skip_rows=header.lines_above_data,
            # Each block costs an array for each column, so a block holds a few hundred rows.
            block_size=max(LONGEST_LINE, 2**12 * len(types)),
            use_threads=on_ragged is None,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            # In a table of one column, an empty line is an empty cell.
            ignore_empty_lines=len(types) > 1 or not as_typed,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=["", "NA"]),
    )


def _check_quotes(name: str, table: pa.Table, header: Header) -> None:
    """A quotation mark that is left open takes the following rows into its cell."""
    texts = [chunk for column in filter(is_text, table.columns) for chunk in column.chunks]
    cells = pa.chunked_array(texts, pa.string())
    for cell in np.flatnonzero(to_flags(pc.match_substring_regex(cells, "[\r\n]"))).tolist():
        lines = cells[cell].as_py().splitlines()
        if any(is_row(line, header) for line in lines):
            raise ValueError(
                f"in {name}, the quotation mark before {lines[0][:40]!r} in data row "
                f"{cell % len(table) + 1} is not closed on its line. Close it, or remove it"
            )


def _without_empty_end(table: pa.Table) -> pa.Table:
    """Spreadsheets write rows of empty cells below a table."""
    filled = np.zeros(len(table), bool)
    for column in table.columns:
        if not filled[-1:].all():
            filled |= matches(column, ".") if is_text(column) else to_flags(column.is_valid())
    return table.slice(0, np.flatnonzero(filled).max(initial=-1) + 1)


def _named_sheet(file: str, table: pa.Table, header: Header) -> Sheet:
    names, columns = [], []
    for number, (name, column) in enumerate(zip(header.names, table.columns, strict=True)):
        if name.strip() or not (is_text(column) and is_missing(column).all()):
            if columns and not name.strip():
                raise ValueError(f"column {number + 1} of {file} has no name in the header")
            names.append(name.strip())
            columns.append(column)

    # Numbers are names only if they count the columns, or if words name some other numbers.
    numeric = [name for name in names if re.fullmatch(r"(?i)[-+]?([\d.,]+(e[-+]?\d+)?|inf)", name)]
    if numeric and not counts_columns(numeric):
        worded = any(
            re.search(r"(?i)^(?!nan?$|inf$)[^\W\d]", name)
            and any(is_value(str(cell)) for cell in column[:20].to_pylist())
            for name, column in zip(names, columns, strict=True)
        )
        if not worded or any(re.search(r"^-|[.,]\d{5}", name) for name in numeric):
            raise ValueError(
                f"the first line of the table in {file} has numbers where names should be "
                f"({listed(numeric, 3)}). Add a header with a name, not a number, for every column"
            )
    return make_sheet(names, columns, "file", separator=header.separator)
