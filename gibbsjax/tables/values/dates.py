"""A column as times, if it holds dates whose reading is beyond doubt.

Arrow reads ISO dates, and dateutil any others. Since dateutil swaps day and month in any cell that
needs it, a whole column is read under each order of day, month and year in turn.
"""

import math
import re
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pyarrow as pa

from gibbsjax.tables.values.columns import (
    MISSING,
    Arrow,
    Column,
    Place,
    from_numpy,
    from_texts,
    is_missing,
    is_text,
    matches,
    pc,
    to_arrow,
    to_numpy,
)
from gibbsjax.tables.values.labels import encode

_CURE = "Write dates as 2024-12-31, or ignore the column"
_NO_TIME = np.datetime64("NaT", "us")
_ORDERS = ("dmy", "mdy", "ymd")

_OFFSET = r"[+-]\d\d(?::?\d\d)?"
_CLOCK = (
    r"(?i)(?:^|[ ,T_-])(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?)"
    rf" ?(?:z|utc|gmt)? ?(?P<offset>{_OFFSET})?"
)
_WEEK = re.compile(r"(?i)(\d{4})\W?w(\d\d?)(?:-([1-7]))?")
# Forms that dateutil does not know, in forms that it does. A quarter stands for its first month.
_RESPELLINGS = (
    (r"(?i)(?<![a-z])q([1-4])(?!\d)", lambda q: f" {('jan', 'apr', 'jul', 'oct')[int(q[1]) - 1]} "),
    (r"(?i)\b(tues|thurs?|at)\b|日", ""),
    (r"(?i)(?<=\d)([年月_m]|[./] ?| )(?=\d)", "-"),
    (r"(?i)(?<=\d)(st|nd|rd|th)\b|^\W+|[\W月]+$", ""),
    (r"(?i)(?<=[a-z])[-/._]?(?=\d)|(?<=\d)[-/._]?(?=[a-z])", " "),
)
# 3.2024 is a number, and a date has at least two parts.
_NUMBER = re.compile(r"(?i)[-+]?\d*[.,]?\d*(e[-+]?\d+)?")
_TWO_PARTS = re.compile(r"(?i)\d\D+\d|[a-z]\W*\d\d|\d\d\W*[a-z]")
_MONTH_AND_TWO_DIGITS = r"^([a-z]{3,9}|q[1-4])\W*\d\d$"

# A reading is ruled out if another explains the dates this many times better.
_CLEAR_ODDS = 700


def read_dates(
    name: str, column: Column, place: Place, *, exact: bool = False, local: bool = False
) -> np.ndarray | None:
    """The column as times, with NaT where it is empty, or None if it does not hold dates.

    Args:
        exact: Whether the dates themselves must be beyond doubt, and not only their order.
        local: Whether to give what the clock showed in its own zone, and not in UTC.
    """
    if isinstance(column, np.ndarray):
        return None
    column = to_arrow(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        zoned = local and has_zone(column)
        return _to_times(pc.local_timestamp(column) if zoned else column)
    if not is_text(column) or not looks_like_dates(column):
        return None

    codes, spellings = encode(pc.utf8_trim_whitespace(column))
    present = ~is_missing(spellings)
    spellings = spellings.filter(from_numpy(present))
    readings = _readings(spellings, local)
    whole = [reading for reading in readings if not np.isnat(reading).any()]
    if not whole:
        fullest = min(readings, key=lambda reading: np.isnat(reading).sum())
        row = int((codes == np.flatnonzero(present)[np.isnat(fullest).argmax()]).argmax())
        raise ValueError(
            f"column {name!r} holds dates, but {place(row)} has {column[row].as_py()[:40]!r}. "
            f"{_CURE}"
        )
    if matches(spellings[:1], _MONTH_AND_TWO_DIGITS)[0] and not _is_run_of_months(whole[0]):
        return None
    if (chosen := _clear_reading(readings, exact)) is None:
        raise ValueError(
            f"dates such as {spellings[0].as_py()!r} in column {name!r} could put the day or the "
            f"month first, or the year, and the result depends on it. {_CURE}"
        )
    times = np.full(len(present), _NO_TIME)
    times[present] = chosen
    return times[codes]


def looks_like_dates(text: Arrow) -> bool:
    """Whether at least half of a few cells from all over the column are dates."""

    def sample(column: Arrow) -> list[str]:
        rows = range(0, len(column), 1 + len(column) // 7)
        cells = ((column[row].as_py() or "").strip() for row in rows)
        return [cell for cell in cells if not re.match(MISSING, cell, re.IGNORECASE)]

    cells = sample(text) or sample(text.filter(from_numpy(~is_missing(text))))
    if all(map(_NUMBER.fullmatch, cells)) or not any(map(_TWO_PARTS.search, cells)):
        return False
    return any(np.isnat(reading).mean() <= 0.5 for reading in _readings(from_texts(cells), False))


def has_zone(column: Column) -> bool:
    """Whether its times say which zone they are in."""
    if is_text(column):
        return bool(matches(to_arrow(column)[:100], rf":[\d.]+ ?(z|utc|gmt|{_OFFSET})$").any())
    return getattr(getattr(column, "type", None), "tz", None) is not None


def _to_times(column: Arrow) -> np.ndarray:
    stamps = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
    return to_numpy(stamps, np.int64, _NO_TIME.astype(np.int64)).view(_NO_TIME.dtype)


def _readings(spellings: Arrow, local: bool) -> list[np.ndarray]:
    """The times under each order, with NaT where a spelling does not fit it."""
    for zone in (None,) if local else (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            spellings[:1].cast(pa.timestamp("us", zone))  # Arrow goes on after a failure.
            return [_to_times(spellings.cast(pa.timestamp("us", zone)))]

    # Days and times of day each repeat far more often than they do together.
    parts = pc.extract_regex(spellings, _CLOCK)
    elapsed = np.zeros(len(spellings), "timedelta64[us]")
    for part in ("clock",) if local else ("clock", "offset"):
        codes, texts = encode(pc.struct_field(parts, part))
        spans = [_time_of_day(text, part) for text in texts.to_pylist()]
        elapsed += np.array(spans, elapsed.dtype)[codes]
    codes, days = encode(pc.replace_substring_regex(spellings, _CLOCK, " "))
    days = [_respelled(day) for day in days.to_pylist()]
    return [
        np.array([_read_day(day, order) for day in days], _NO_TIME.dtype)[codes] + elapsed
        for order in _ORDERS
    ]


def _time_of_day(text: str | None, part: str) -> np.timedelta64 | None:
    """What a clock time or a zone's offset adds to midnight in UTC."""
    if not text:
        return np.timedelta64(0, "us")
    midnight = datetime(2000, 1, 1)
    if (time := _parse(text if part == "clock" else f"0:00{text}", default=midnight)) is None:
        return None
    offset = np.timedelta64(time.utcoffset() or 0, "us")
    return np.timedelta64(time.replace(tzinfo=None) - midnight) - offset


def _respelled(day: str) -> str:
    if week := _WEEK.fullmatch(day):
        with suppress(ValueError):
            return str(date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1)))
    for pattern, replacement in _RESPELLINGS:
        day = re.sub(pattern, replacement, day)
    return day


def _read_day(day: str, order: str) -> datetime | None:
    """The date, if its numbers stand in this order and include a year."""
    numbers = re.findall(r"\d+", day)
    if not numbers or len(numbers) > 3 or ":" in day:
        return None
    if len(numbers[0]) == 4:
        order = "ymd"
    if len(numbers) == 1 and len(numbers[0]) == 2:  # dateutil would take it for the day.
        day = day.replace(numbers[0], f"1 {numbers[0]}") if day[0].isalpha() else ""
        numbers, order = ["1", *numbers], "mdy"
    first = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"}
    # A part that the text lacks comes from the default, and so differs between these two.
    one, other = (_parse(day, default=datetime(n, n, n), **first) for n in (1, 2))
    if one is None or other is None or (one.year, one.month) != (other.year, other.month):
        return None
    values = {"d": one.day, "m": one.month, "y": one.year}
    given = [part for part in order if part != "d" or one.day == other.day]
    if len(given) > len(numbers):  # The month has a name.
        given.remove("m")
    elif len(numbers) == 2 and max(map(len, numbers)) != 4:  # Such as 3-45.
        return None
    fits = len(given) == len(numbers) and all(
        f"{values[part]:04}".endswith(number) and (part != "y" or len(number) in (2, 4))
        for part, number in zip(given, numbers, strict=True)
    )
    return one if fits else None


def _parse(text: str, **options: object) -> datetime | None:
    from dateutil import parser  # Most tables have ISO dates or none.

    try:
        return parser.parse(text, tzinfos=lambda name, offset: offset, **options)  # pyright: ignore
    except (ValueError, OverflowError):
        return None


def _clear_reading(readings: list[np.ndarray], exact: bool) -> np.ndarray | None:
    """The reading that agrees with all the others, or that the evidence singles out.

    Evidence never decides whether the day or the month is first, if the order depends on that.
    """

    def agree(one: np.ndarray, other: np.ndarray, exact: bool = exact) -> bool:
        if exact:
            return np.array_equal(one, other)
        return np.array_equal(one.argsort(stable=True), other.argsort(stable=True))

    fits = [not np.isnat(reading).any() for reading in readings]
    if fits[:2] == [True, True] and not agree(readings[0], readings[1], exact=False):
        return None
    readings = [reading for reading, fit in zip(readings, fits, strict=True) if fit]
    if all(agree(readings[0], other) for other in readings[1:]):
        return readings[0]

    # A wrong reading scatters the dates over the calendar, and shuffles rows that were in order.
    count = len(np.unique(readings[0].astype("datetime64[D]")))
    scatter = np.array([_scatter(reading) for reading in readings])
    disorder = np.array([0 if _is_sorted(own) else math.lgamma(count + 1) for own in readings])
    likely = np.all([x - x.min() < math.log(_CLEAR_ODDS) for x in (scatter, disorder)], 0)
    left = [reading for reading, stays in zip(readings, likely, strict=True) if stays]
    return left[0] if left and all(agree(left[0], other) for other in left) else None


def _scatter(times: np.ndarray) -> float:
    """The log of the number of ways to place as many dates on the coarsest grid that has these."""
    days = np.unique(times.astype("datetime64[D]"))
    months = days.astype("datetime64[M]")
    ends = (days + np.timedelta64(1, "D")).astype(months.dtype) > months
    is_monthly = len(set(days - months)) == 1 or ends.all()
    steps = np.diff(months if is_monthly else days).astype(int)
    places = 1 + steps.sum() // max(np.gcd.reduce(steps), 1)
    return (
        math.lgamma(places + 1) - math.lgamma(len(days) + 1) - math.lgamma(places - len(days) + 1)
    )


def _is_sorted(times: np.ndarray) -> bool:
    return bool((times[1:] >= times[:-1]).all() or (times[1:] <= times[:-1]).all())


def _is_run_of_months(times: np.ndarray) -> bool:
    """Whether "Jan 25" and its like are months or quarters in a row, and not days with no year."""
    steps = abs(np.diff(times.astype("datetime64[M]")).astype(int))
    return _is_sorted(times) and bool((steps <= 3).all())
