"""From whatever the user brought to `Forecasts`."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from gibbsjax.options import Roles
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.layouts import Wanted, arviz, hubverse, long, nixtla, scoringutils, wide
from gibbsjax.tables.sources.containers import read_sheet
from gibbsjax.tables.sources.sheets import Sheet

# The first that recognises a table reads it.
LAYOUTS = (
    arviz.LAYOUT,
    long.LAYOUT,
    hubverse.LAYOUT,
    nixtla.LAYOUT,
    scoringutils.LAYOUT,
    wide.LAYOUT,
)


def read_forecasts(table: Any, roles: Roles) -> Forecasts:
    """A table to be weighed or combined, with its rows in their own order."""
    if roles.ordered is False and (roles.time is not None or roles.known is not None):
        raise ValueError("time and known put the rows in order, so ordered cannot be False")
    sheet = _open(table, roles, as_typed=False)
    layout = next(layout for layout in LAYOUTS if layout.recognises(sheet, roles))
    if roles.output_type is not None and layout.name != "hubverse":
        raise ValueError(
            "output_type needs a hub's table, with the columns model_id, output_type, "
            "output_type_id and value"
        )
    forecasts = layout.read(sheet, roles)
    del sheet
    pa.default_memory_pool().release_unused()  # Arrow keeps what a file took, unless asked.
    return forecasts


def read_new(
    table: Any,
    reading: Reading,
    names: list[str],
    *,
    weighed: Iterable[str],
    other_columns: Iterable[str],
    encoding: str = "utf-8",
) -> Forecasts:
    """New forecasts of these candidates, read as those in a report were.

    Args:
        table: Anything that `read_forecasts` takes.
        reading: How the report's table was read. The result has a `reading` of its own, with any
            classes that are new.
        names: The candidates that have weight.
        weighed: All the report's candidates, whose columns are not passed through to the output.
        other_columns: The columns of the report's table that held no forecasts.
        encoding: That of a text file.
    """
    roles = Roles(encoding=encoding, output_type=reading.output_type)
    sheet = _open(table, roles, as_typed=True)
    layout = next(layout for layout in LAYOUTS if layout.name == reading.layout)
    return layout.read_new(sheet, Wanted(reading, names, {*weighed, *names}, set(other_columns)))


def _open(table: Any, roles: Roles, *, as_typed: bool) -> Sheet:
    for layout in LAYOUTS:
        if (sheet := layout.open(table, roles)) is not None:
            return sheet
    return read_sheet(table, roles.encoding, as_typed=as_typed)
