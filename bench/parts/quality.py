"""The test loss of `weigh` at its defaults, beside other ways to combine the same models."""

from functools import partial

import numpy as np

import gibbsjax as gj
from bench.markdown import print_header, print_row
from bench.peers.combiners import PEERS, greedy, is_regression, losses
from bench.sweeps import DEVELOPMENT, RESERVED

FEW = 5


def weighed(sweep, **options):
    meaning = {"target": sweep.target, "loss": "squared" if is_regression(sweep) else "log"}
    meaning = {"values": "log-density"} if sweep.target is None else meaning
    return gj.weigh(sweep.cells, **meaning, **options).predict(sweep.test_cells)


def test_loss(combiner, sweeps):
    forecasts = [combiner(sweep) for sweep in sweeps]
    if forecasts[0] is None:
        return np.nan
    pairs = zip(forecasts, sweeps, strict=True)
    return np.mean([losses(own[:, None], sweep.test_target).mean() for own, sweep in pairs])


def summary(ratios):
    """Their geometric mean as a percentage above 1, with its standard error over tasks."""
    logs = np.log([ratio for ratio in ratios if not np.isnan(ratio)])
    mean, error = np.expm1(logs.mean()), logs.std(ddof=1) / np.sqrt(len(logs))
    return f"{100 * mean:+.1f} ± {100 * error:.1f} ({np.sum(logs > 0)} of {len(logs)})"


def main():
    entrants = {"weigh": weighed, **PEERS}
    entrants[f"weigh, {FEW} models"] = partial(weighed, max_models=FEW)
    entrants[f"greedy, {FEW} models"] = partial(greedy, most=FEW)
    sets = {"reserved": RESERVED, "development": DEVELOPMENT}
    results = {}
    for name, task in (RESERVED | DEVELOPMENT).items():
        sweeps = task()
        results[name] = {key: test_loss(combiner, sweeps) for key, combiner in entrants.items()}

    title = "Test loss above weigh's, in % (and on how many tasks it is above)"
    print_header(title, "method", *(f"{len(tasks)} {name} tasks" for name, tasks in sets.items()))
    for key in list(entrants)[1:]:
        ratios = ([results[x][key] / results[x]["weigh"] for x in own] for own in sets.values())
        print_row(key, *map(summary, ratios))

    print_header("Test loss by task", "task", *entrants)
    for name, own in results.items():
        print_row(name + " (reserved)" * (name in RESERVED), *(f"{x:.4g}" for x in own.values()))
