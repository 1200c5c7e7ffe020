"""The largest tables that are accepted."""

# The diversity prior holds a matrix of candidates by candidates, and a fit several tables.
MOST_COLUMNS = 25_000
MOST_CELLS = 150_000_000
# Enough for that many numbers in text, with all their digits.
MOST_BYTES = 4_000_000_000
# And for a line of that many columns with long names.
LONGEST_LINE = 2**23


def check_size(cells: int, columns: int = 1) -> None:
    """Refuse a table that is too large. Each number in a cell that holds several counts."""
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"the table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Each candidate should be a column, and each case a row"
        )
    if cells > MOST_CELLS:
        raise ValueError(
            f"the table has more than {MOST_CELLS:,} cells, which is the limit. "
            "Weigh a sample of its rows"
        )


def check_bytes(size: int) -> None:
    """Refuse text that is too long, however few cells it has."""
    if size > MOST_BYTES:
        raise ValueError(
            f"the table is more than {MOST_BYTES:,} bytes long, which is the limit. "
            "Weigh a sample of its rows"
        )
