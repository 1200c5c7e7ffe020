"""Dates in every documented spelling, and never an order that is in doubt."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from sample_tables import DAYS, daily, read

PLAIN = daily().drop(columns="day")
SHUFFLE = np.random.default_rng(0).permutation(14)


def dated(spellings, name="day", **roles):
    spellings = list(spellings)
    table = {name: spellings, "y": np.arange(len(spellings)) / 7}
    return read(table | {"a": table["y"] + 0.1}, target="y", **roles)


FORMATS = [
    *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%d. %m. %Y"),
    *("%d%b%Y", "%A, %dth of %B %Y", "%a %b %d %Y", "%Y年%m月%d日", "%m/%d/%Y %I:%M%p"),
    *("%d/%m/%Y %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S UTC", "%d. %m. %y", "%d %m %y", "%y-%m-%d"),
    *("%Y/%m/%d", "%d-%b-%y", "%Y-%b-%d", "%a %b %d %H:%M:%S %Y", "%B %d, %Y at %I:%M p.m."),
    *("%Y_%m_%d", "%Y-%m-%dT%H:%M:%S.%f000+01:00", "%a, %d %b %Y %H:%M:%S GMT", "%b-%d-%y"),
]


@pytest.mark.parametrize("spelling", FORMATS)
def test_days_in_any_spelling(spelling):
    forecasts = dated(DAYS[SHUFFLE].strftime(spelling))
    np.testing.assert_array_equal(forecasts.times, SHUFFLE)
    np.testing.assert_array_equal(forecasts.since("2024-02-01"), SHUFFLE >= 7)


PERIODS = {
    "weeks": lambda i: f"{2024 + i // 10}-W{i % 10 + 1}",
    "quarters": lambda i: f"Q{i % 4 + 1} {2020 + i // 4}",
    "quarters after the year": lambda i: f"{2020 + i // 4}Q{i % 4 + 1}",
    "months": lambda i: f"{2020 + i // 12}M{i % 12 + 1:02}",
    "ISO months": lambda i: f"{2020 + i // 12}-{i % 12 + 1:02}",
    "months first": lambda i: f"{i % 12 + 1}/{2020 + i // 12}",
    "named months": lambda i: date(2020 + i // 12, i % 12 + 1, 1).strftime("%B %Y"),
    "offsets": lambda i: f"25/01/2024 12:{30 - i} -{i:02}:00",
    "hours": lambda i: f"1/25/2024 {(i + 4) % 12 + 1}:00 {'AM' if i < 7 else 'PM'}",
    "pandas' periods": lambda i: pd.Period("2020-01", "M") + i,
    "Python's dates": lambda i: date(2024, 1, i + 1),
}


@pytest.mark.parametrize("form", PERIODS)
def test_other_periods(form):
    spellings = pd.Series([PERIODS[form](int(i)) for i in SHUFFLE])
    np.testing.assert_array_equal(read(PLAIN.assign(t=spellings), target="y").times, SHUFFLE)


def test_a_month_with_two_digits_is_read_only_in_a_run_of_months():
    months = pd.date_range("2023-06-01", periods=14, freq="MS")
    np.testing.assert_array_equal(dated(months[::-1].strftime("%b-%y")).times, range(14)[::-1])
    for start in ("2024-01-25", "2024-12-25"):
        spellings = pd.date_range(start, periods=14).strftime("%b %d")
        with pytest.raises(ValueError, match="seems to hold times"):
            dated(spellings)
        assert dated(spellings, ordered=True).ordered_by == "position"


def test_a_short_year_is_found_by_how_the_dates_lie():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(14) ** 2, "D")
    for spelling in ("%d/%m/%y", "%y/%m/%d"):
        np.testing.assert_array_equal(dated(days[SHUFFLE].strftime(spelling)).times, SHUFFLE)
    with pytest.raises(ValueError, match="or the year"):
        dated(["21/01/20", "20/01/21"])


@pytest.mark.parametrize(
    ("spellings", "message"),
    [
        (["01/02/2024", "02/01/2024"], "day or the month first"),
        (["13/01/2024", "01/14/2024", "15/01/2024"], "dates, but row 1 has '01/14/2024'"),
        (["2024-01-30", "2024-01-31", "2024-01-32"], "dates, but row 2"),
        (DAYS.strftime("%d. Januar %Y"), "'day' seems to hold times"),
    ],
)
def test_doubtful_dates_are_refused(spellings, message):
    with pytest.raises(ValueError, match=message):
        dated(spellings)


def test_an_order_may_be_sure_though_the_dates_are_not():
    forecasts = dated(f"{day:02}/03/2024" for day in range(1, 12))
    np.testing.assert_array_equal(forecasts.times, range(11))
    with pytest.raises(ValueError, match="day or the month first"):
        forecasts.since("2024-03-05")


def test_times_of_day_alone_need_ordered():
    hours = [f"{hour}:00" for hour in range(14)]
    with pytest.raises(ValueError, match="set ordered"):
        dated(hours, "Time")
    np.testing.assert_array_equal(dated(hours, "Time", ordered=True).times, range(14))


@pytest.mark.parametrize(
    "label",
    ["run {}", "mar_{}_x", "v1.{}.0", "INV-2024-{}", "q{}", "{}-{}", "may {} go", "t{}", "{}h"],
)
def test_labels_are_not_taken_for_dates(label):
    assert dated(label.format(i, i) for i in range(14, 0, -1)).times is None


def test_ordered():
    assert dated(DAYS, ordered=False).times is None
    assert dated(DAYS[::-1], ordered=True).times[0] == 13
    assert np.isnan(dated(["2024-01-01", "", "2024-01-02"]).times).tolist() == [False, True, False]
    with pytest.raises(ValueError, match="ordered cannot be False"):
        dated(DAYS, time="day", ordered=False)


def test_time_and_known_share_a_scale():
    due = (DAYS + pd.Timedelta(days=2)).strftime("%d/%m/%Y")
    table = PLAIN.assign(due=[*due[:13], None], made=DAYS)
    for roles in ({"time": "made"}, {}):
        forecasts = read(table, target="y", known="due", **roles)
        np.testing.assert_array_equal(forecasts.known[:12], forecasts.times[2:])
        assert forecasts.known[13] > forecasts.times.max()
    with pytest.raises(ValueError, match="both be dates"):
        read(table, target="y", time=np.arange(14), known="due")
    with pytest.raises(ValueError, match="known needs time"):
        read(PLAIN, target="y", known=DAYS)


@pytest.mark.parametrize(
    "start",
    ["2024-02-01", "1 Feb 2024", date(2024, 2, 1), datetime(2024, 2, 1), DAYS[7], DAYS.values[7]],
)
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_since_a_date_means_that_date_where_the_table_is(start, zone):
    table = PLAIN.assign(day=DAYS.tz_localize(zone))
    for own in (table, table.astype({"day": str})):
        np.testing.assert_array_equal(read(own, target="y").since(start), np.arange(14) >= 7)


def test_since_a_moment_or_a_number():
    tokyo = read(PLAIN.assign(day=DAYS.tz_localize("Asia/Tokyo")), target="y")
    assert tokyo.since(datetime(2024, 2, 1, tzinfo=UTC)).sum() == 6
    years = dated(range(2010, 2024), "year", time="year")
    assert (years.names, years.since(2020).sum(), years.since("2020").sum()) == (["a"], 4, 4)
    for forecasts, start, message in [
        (years, "2020-01-01", "must be a number"),
        (tokyo, "01/02/2024", "must be a date"),
        (read(PLAIN, target="y"), 3, "rows that have times"),
    ]:
        with pytest.raises(ValueError, match=message):
            forecasts.since(start)


def test_two_runs_of_days_are_not_taken_for_years():
    days = pd.date_range("2024-01-15", "2024-01-31").union(
        pd.date_range("2024-06-01", "2024-06-14")
    )
    np.testing.assert_array_equal(dated(days.strftime("%d/%m/%y")).times, range(31))


def test_numbers_are_not_months_and_years():
    shares = [f"{month}.2024" for month in range(12, 0, -1)]
    assert dated(shares, "share", row_weights="share").times is None
