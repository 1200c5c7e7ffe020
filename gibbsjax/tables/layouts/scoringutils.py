"""The long table of the R package scoringutils: `model`, `observed` and `predicted`."""

from dataclasses import replace

from gibbsjax.options import Roles
from gibbsjax.tables.forecasts import Forecasts
from gibbsjax.tables.layouts import Layout, long
from gibbsjax.tables.sources.sheets import Sheet


def recognises(sheet: Sheet, roles: Roles) -> bool:
    """By its names. In place of `observed`, the outcomes may be a target outside the table."""
    is_outside = roles.target is not None and str(roles.target) not in sheet.columns
    has_outcomes = "observed" in sheet.columns or is_outside
    return has_outcomes and {"model", "predicted"} <= sheet.columns.keys()


def read(sheet: Sheet, roles: Roles) -> Forecasts:
    """Points, probabilities, quantiles or samples, as its other columns say."""
    if roles.target is None:
        roles = replace(roles, target="observed")
    reading = long.describe(sheet, roles, "scoringutils", "model", "predicted")
    return long.read_long(sheet, roles, replace(reading, extra_columns=("observed",)), long.PLAIN)


LAYOUT = Layout("scoringutils", recognises, read, long.read_new)
