"""When each forecast was made and when its outcome was known, as ranks on one scale."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gibbsjax.options import Roles
from gibbsjax.tables.sources.containers import named_or_given
from gibbsjax.tables.sources.sheets import Sheet
from gibbsjax.tables.values.columns import Column, Place, from_texts, is_text
from gibbsjax.tables.values.dates import has_zone, read_dates
from gibbsjax.tables.values.labels import read_keys, says_missing
from gibbsjax.tables.values.numbers import read_numbers

_DATE_NAME = re.compile(r"(?i)(.*[_ .])?(date|datetime|time|timestamp|datum|fecha)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A date in another language, or one with no year.
_UNREAD_DATE = re.compile(
    rf"(?i)\d\d?\W+(de )?[^\W\d]{{3,}}\W+(de )?(19|20)\d\d\b|^{_MONTH}\W*\d\d?$|^\d\d?\W*{_MONTH}$"
)


def _no_times(value: Any) -> np.ndarray:
    raise ValueError("since needs rows that have times: add a column of dates, or give time")


class Times(NamedTuple):
    """The fields of `Forecasts` that say when."""

    times: np.ndarray | None = None
    known: np.ndarray | None = None
    ordered_by: str | None = None
    since: Callable[[Any], np.ndarray] = _no_times


def read_times(sheet: Sheet, roles: Roles, labels: list[str], place: Place) -> Times:
    """From `time`, else from the first of the `labels` that holds dates, else from `ordered`."""
    if roles.ordered is False:
        return Times()
    time = roles.time
    known_name, known = _given(sheet, "known", roles.known)
    if time is None:
        labels = [name for name in labels if name != known_name]
        time = next((name for name in labels if changing_dates(sheet, name) is not None), None)
    if time is None:
        if known is not None:
            raise ValueError("known needs time, which says when each forecast was made")
        if roles.ordered:
            return by_position(sheet.rows)
        for name in labels:
            _refuse_unread_dates(name, sheet.columns[name])
        return Times()

    name, column = _given(sheet, "time", time)
    source = "time" if name is None else "the index" if sheet.is_index(name) else f"column {name!r}"
    columns = [(name or "time", column)] + [(known_name or "known", known)] * (known is not None)
    values = [read_moments(*each, place, exact=known is not None) for each in columns]
    if len({each.dtype.kind for each in values}) > 1:
        raise ValueError("time and known must both be dates, or both be numbers")
    times, *later = _ranks(values)
    # An outcome with no date may not be known yet, so it trains no forecast in this table.
    known = np.nan_to_num(later[0], nan=2.0 * sheet.rows) if later else None
    return Times(times, known, source, lambda value: _since(value, *columns[0], place))


def by_position(rows: int) -> Times:
    """For rows that are in order of time, but do not say when."""
    times = np.arange(rows, dtype=float)
    return Times(times, None, "position", lambda value: _since(value, "time", times, str))


def changing_dates(sheet: Sheet, name: str) -> np.ndarray | None:
    """A column's dates, if it has more than one."""
    dates = read_dates(name, sheet.columns[name], sheet.place)
    return dates if dates is not None and np.fmin.reduce(dates) < np.fmax.reduce(dates) else None


def _given(sheet: Sheet, role: str, value: Any) -> tuple[str | None, Any]:
    return (None, None) if value is None else named_or_given(sheet, role, value)


def read_moments(name: str, column: Column, place: Place, **options: bool) -> np.ndarray:
    """Dates, or else numbers."""
    moments = read_dates(name, column, place, **options)
    if moments is None:
        moments = read_numbers({name: column}, place).get(name)
    if moments is None or moments.ndim > 1:
        raise ValueError(
            f"{name!r} must hold dates or numbers, but {place(0)} has {str(column[0])[:40]!r}. "
            "Write dates as 2024-12-31"
        )
    return moments if moments.dtype.kind == "M" else moments.astype(float)


def _ranks(values: list[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(values)
    ranks = np.unique(joined, return_inverse=True)[1].astype(float)
    ranks[np.isnan(joined)] = np.nan
    return ranks.reshape(len(values), -1)


def _since(value: Any, name: str, column: Column, place: Place) -> np.ndarray:
    text = from_texts([str(value)])
    # A date with no zone means that date where the forecasts were made.
    local = not has_zone(text)
    moments = read_moments(name, column, place, exact=True, local=local)
    if moments.dtype.kind != "M":
        with suppress(TypeError, ValueError):
            return moments >= float(value)
        raise ValueError(f"since must be a number, as the times of the rows are, got {value!r}")
    with suppress(ValueError):
        start = read_dates("since", text, str, exact=True, local=not has_zone(column))
        if start is not None:
            return moments >= start[0]
    raise ValueError(f"since must be a date such as 2024-12-31, got {value!r}")


def _refuse_unread_dates(name: str, column: Column) -> None:
    """As mere labels, dates would get shuffled."""
    if not is_text(column):
        return
    cells = dict.fromkeys(cell.strip() for cell in column[:200].to_pylist() if cell)
    spellings = [cell for cell in cells if not says_missing(cell)][:2]
    named = _DATE_NAME.fullmatch(name) and all(re.search(r"\d", each) for each in spellings)
    unread = named or all(map(_UNREAD_DATE.search, spellings))
    if spellings and unread and len(read_keys(column).names) > 1:
        raise ValueError(
            f"column {name!r} seems to hold times, but {spellings[0][:40]!r} cannot be read as a "
            "date. Write dates as 2024-12-31, or set ordered to say whether the rows are in order"
        )
