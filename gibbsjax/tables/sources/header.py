"""Where the table lies in a text file: its separator and its header, from the first lines."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import dropwhile
from typing import NamedTuple

from gibbsjax.tables.values.numbers import is_value

# The comma comes last, because it also splits numbers that have decimal commas.
SEPARATORS = "\t;|,"

# Spaces that only line up columns: all but the last of a run, and those at a line's ends.
PADDING = r"(?m)^ +| +(?= |\r?$)"

# So many cells of a line are enough to tell whether a separator has split it into numbers.
SAMPLE_CELLS = 200


class Header(NamedTuple):
    """How to read a file."""

    separator: str
    names: list[str]
    lines_above_data: int


class _Record(NamedTuple):
    cells: list[str]
    text: str
    """Its last line, as it was typed."""
    end: int
    """The number of that line."""
    values: list[str]
    """Those of its first cells that hold numbers."""

    @property
    def filled(self) -> int:
        """The first cell always counts, since it is empty above row labels."""
        return 1 + sum(bool(cell.strip()) for cell in self.cells[1:])

    @property
    def numbered(self) -> bool:
        """Whether its numbers could be the names of several columns."""
        return len(self.values) > 1 and counts_columns(self.values)


class _Split(NamedTuple):
    """The lines under one separator. Those of the table are the ones that hold most numbers."""

    separator: str
    records: list[_Record]
    width: int
    values: int
    lines: int


def find_header(lines: list[str]) -> Header:
    """The separator under which most cells are numbers, and the header above those."""
    splits = [_split(lines, separator) for separator in SEPARATORS]
    split = max(splits, key=lambda split: (split.values, split.lines))
    # Labels and dates have spaces in them, so spaces must win by far.
    if (spaced := _split(lines, " ")).values > 2 * split.values + 2:
        split = spaced
    header = _header(split)
    names, end = _uneven_header(split, header) or (header.cells, header.end)
    return Header(split.separator, names, end)


def counts_columns(names: list[str]) -> bool:
    """Whether these are the numbers that stand in for names, from 0 or from 1."""
    return any(names == [str(i + start) for i in range(len(names))] for start in (0, 1))


def is_row(line: str, header: Header) -> bool:
    """Whether a line could be one of the table's rows."""
    cells = line.split(header.separator)
    return len(cells) == len(header.names) and any(map(is_value, cells))


def _split(lines: list[str], separator: str) -> _Split:
    bare = (line.removeprefix("# ") for line in lines)  # NumPy writes its header as a comment.
    if separator == " ":
        bare = (re.sub(PADDING, "", line) for line in bare)
    reader = csv.reader(bare, delimiter=separator, skipinitialspace=True)
    records, values, counts = [], Counter(), Counter()
    with suppress(csv.Error):  # A wide line that this separator leaves whole, or an open quote.
        for cells in reader:
            if "".join(cells).strip():
                own = [cell.strip() for cell in cells[:SAMPLE_CELLS] if is_value(cell)]
                records.append(_Record(cells, lines[reader.line_num - 1], reader.line_num, own))
                values[len(cells)] += len(own)
                counts[len(cells)] += len(cells) > 1
    width = max(counts, key=lambda width: (values[width], counts[width], width), default=1)
    return _Split(separator, records, width, values[width], counts[width])


def _header(split: _Split) -> _Record:
    """The first line that is as wide as the table, mostly filled, and no title."""
    whole = [record for record in split.records if len(record.cells) == split.width]
    if not whole:
        raise csv.Error("it has no header")
    most_filled = max(record.filled for record in whole)
    header, *below = dropwhile(lambda record: 2 * record.filled <= most_filled, whole)
    for lower in below:
        if lower.filled < split.width or not _is_title(header, lower, split.separator):
            break
        if lower.numbered:
            raise csv.Error(
                f"line {header.end} or line {lower.end} could be its header. Remove any title and "
                "blank lines, and give each column a name"
            )
        if lower.values:
            break
        header = lower
    return header


def _is_title(upper: _Record, lower: _Record, separator: str) -> bool:
    """Whether it is set apart from the next: by a blank line, by empty cells, or as prose."""
    spaced = [f"{separator} " in re.sub(r'"[^"]*"', "", each.text) for each in (upper, lower)]
    prose = spaced == [True, False] and separator != " "
    return upper.end + 1 < lower.end or upper.filled < len(upper.cells) == len(lower.cells) or prose


def _uneven_header(split: _Split, header: _Record) -> tuple[list[str], int] | None:
    """If the supposed header is a row, the real one may have a cell more or less than the rows."""
    above = [each for each in split.records if each.end < header.end]
    line = next((each for each in reversed(above) if len(each.cells) != split.width), None)
    if line is None or line.values or line.filled < 2 or not header.values:
        return None
    below = split.records[split.records.index(line) + 1 :]
    if header.numbered or _is_title(line, below[0], split.separator):
        return None
    names, rows = line.cells, [each.cells for each in below]
    if len(names) == split.width + 1 and not names[-1].strip():
        return names[:-1], line.end
    if len(names) == split.width - 1 and not any(row[-1].strip() for row in rows):
        return [*names, ""], line.end
    # R's write.table has no cell above its row names, which never repeat.
    if len(names) == split.width - 1 and rows[0][0] and len({row[0] for row in rows}) == len(rows):
        return ["", *names], line.end
    return None
