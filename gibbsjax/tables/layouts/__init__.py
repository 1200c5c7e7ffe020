"""The ways in which a table can hold forecasts. `reading.py` lists them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gibbsjax.options import Roles
from gibbsjax.tables.forecasts import Forecasts, Reading
from gibbsjax.tables.sources.sheets import Sheet


class Wanted(NamedTuple):
    """What a report asks of a new table."""

    reading: Reading
    names: list[str]
    """The candidates whose cells it needs."""
    weighed: set[str]
    """All its candidates."""
    other_columns: set[str]


class Layout(NamedTuple):
    """How to read one layout."""

    name: str
    recognises: Callable[[Sheet, Roles], bool]
    read: Callable[[Sheet, Roles], Forecasts]
    read_new: Callable[[Sheet, Wanted], Forecasts]
    open: Callable[[Any, Roles], Sheet | None] = lambda table, roles: None
    """The sheet in a container that only this layout has, such as a hub's folder."""
