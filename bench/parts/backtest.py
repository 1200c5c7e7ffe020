"""`combine` on published forecasts, beside the official ensembles and opera's rule."""

import io

import jax
import numpy as np
import pandas as pd

import gibbsjax as gj
from bench.markdown import print_header, print_row
from bench.parts.weighing import python
from bench.tables import SHARED

SEASONS = {
    "flusight-2023-24": "FluSight-ensemble",
    "flusight-2024-25": "FluSight-ensemble",
    "covid-2024-25": "CovidHub-ensemble",
}
TASK = ["reference_date", "target_end_date", "location"]

# Errors last for weeks, so standard errors treat runs of this many rounds as independent.
HUB_BLOCK, LOAD_BLOCK = 4, 14


def ratio(ours, theirs, blocks):
    """The ratio of two mean losses, and its standard error."""
    estimate = ours.sum() / theirs.sum()
    sums = np.bincount(blocks, ours - estimate * theirs)
    return estimate, np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / theirs.sum()


def tidy(table):
    dates = [name for name in TASK[:2] if name in table]
    return table.astype(dict.fromkeys([*dates, "location"], str))


def interval_scores(quantiles, outcomes):
    """By task, from a long table of one model."""
    rows = quantiles.merge(outcomes, on=TASK[1:])
    errors = rows.value - rows.oracle_value
    scores = 2 * errors * ((errors > 0) - rows.output_type_id)
    return scores.groupby([rows[name] for name in TASK]).mean()


def backtest_a_season(season, official):
    table, oracle = (
        SHARED / "hubs" / f"{season}.parquet",
        SHARED / "hubs" / f"{season}-oracle-output.csv",
    )
    command = "-m", "gibbsjax", "combine", table, "--target", oracle, "--ignore", official
    output, seconds = python(*command)
    ours = pd.read_csv(io.StringIO(output), dtype={"location": str})
    today, one_round = python(*command, "--since", ours.reference_date.max())
    assert set(today.splitlines()) <= set(output.splitlines())

    forecasts = tidy(pd.read_parquet(table)).astype({"output_type_id": float, "model_id": str})
    outcomes = tidy(pd.read_csv(oracle, dtype={"location": str}))[[*TASK[1:], "oracle_value"]]
    levels = forecasts.groupby(["model_id", *TASK]).value.transform("count")
    whole = forecasts[(forecasts.model_id != official) & (levels == levels.max())]
    median = whole.groupby([*TASK, "output_type_id"], as_index=False).value.median()
    entrants = tidy(ours), forecasts[forecasts.model_id == official], median
    scores = pd.concat([interval_scores(own, outcomes) for own in entrants], axis=1).dropna()
    rounds = np.unique(scores.index.get_level_values(0), return_inverse=True)[1]
    ours, *peers = scores.to_numpy().T
    ratios = [ratio(ours, peer, rounds // HUB_BLOCK) for peer in peers]
    shown = (f"{estimate:.3f} ± {error:.3f}" for estimate, error in ratios)
    print_row(
        season,
        f"{len(forecasts):,}",
        f"{ours.mean():.2f}",
        *shown,
        f"{seconds:.1f}",
        f"{one_round:.1f}",
    )
    return ratios


def backtest_the_load():
    table = pd.read_csv(SHARED / "regional_load.csv")
    experts, half = table.drop(columns=["date", "y"]).to_numpy(), len(table) // 2
    with jax.enable_x64():
        rule = gj.online.forecast(gj.online.ml_poly(), experts, table.y.to_numpy(), linearize=True)
    entrants = gj.combine(table, target="y").prediction, rule.predictions, np.median(experts, 1)
    ours, *peers = (((np.asarray(own) - table.y.to_numpy()) ** 2)[half:] for own in entrants)
    print_header("Regional load, second half", "peer", "its RMSE", "combine's", "ratio")
    for name, theirs in zip(("ML-Poly, opera's default", "the median"), peers, strict=True):
        estimate, error = ratio(ours, theirs, np.arange(len(ours)) // LOAD_BLOCK)
        roots = (f"{own.mean() ** 0.5:,.0f}" for own in (theirs, ours))
        print_row(name, *roots, f"{estimate**0.5:.3f} ± {error / 2 / estimate**0.5:.3f}")


def main():
    if not SHARED.exists():
        print("\nThe backtest needs the published forecasts, which are not here.")
        return
    titles = "interval score", "over the official ensemble's", "over the median's"
    print_header("gibbsjax combine", "season", "rows", *titles, "season, s", "one round, s")
    ratios = np.array([backtest_a_season(*season) for season in SEASONS.items()])
    errors = np.sqrt((ratios[..., 1] ** 2).sum(0)) / len(ratios)
    print_row(
        "mean", "", "", *map("{:.3f} ± {:.3f}".format, ratios[..., 0].mean(0), errors), "", ""
    )
    backtest_the_load()
