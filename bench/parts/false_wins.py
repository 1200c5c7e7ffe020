"""How often `weigh` claims a win when one model is the truth, and how often it finds a real one."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import numpy as np
from scipy.signal import lfilter

import gibbsjax as gj
from bench.markdown import print_header, print_row

# With so many tables, the standard error of a rate of 5% is 1.5%.
RUNS = 200
ROWS, CLUSTER_ROWS, MODELS = 240, 8, 6

# Each model's error is the target's own noise, plus this much noise of its own.
OFFSETS = {
    "one is the truth, rivals off by 0.3": [0] + [0.3] * (MODELS - 1),
    "by 1": [0] + [1] * (MODELS - 1),
    "no truth: all off by 0.5": [0.5] * MODELS,
}
TROUBLES = (
    *("none", "clusters", "autocorrelation", "gaps", "late joiner", "poor rivals and gaps"),
    *("wild cells", "repeated cases"),
)


def table_with(trouble, offsets, rng):
    """Predictions, of which the first has the first offset, and the keywords for `weigh`."""
    draws, options = rng.normal(size=(ROWS + 100, MODELS + 1)), {}
    noise = draws[100:]
    if trouble == "clusters":
        options["clusters"] = np.arange(ROWS) // CLUSTER_ROWS
        noise = 0.8 * draws[options["clusters"]] + 0.6 * noise
    if trouble == "autocorrelation":
        noise, options["ordered"] = lfilter([0.19**0.5], [1, -0.9], draws, 0)[100:], True
    signal = rng.normal(50, 5, (ROWS, 1))
    table, target = signal + noise[:, 1:] * offsets, signal[:, 0] + noise[:, 0]

    if "gaps" in trouble:
        table[rng.random(table.shape) < 0.2] = np.nan
    if "poor rivals" in trouble:
        table = np.hstack([table, signal + rng.normal(size=(ROWS, 2)) * [5, 10]])
    if trouble == "late joiner":
        table[: ROWS // 2, 0], options["ordered"] = np.nan, True
    if trouble == "wild cells":
        table[rng.integers(ROWS, size=MODELS), range(MODELS)] *= 1000
    if trouble == "repeated cases":
        cases = np.arange(ROWS) % (ROWS // 4)
        jitter = 0.1 * np.array(offsets) * rng.normal(size=table.shape)
        table, target = table[cases] + jitter, target[cases]
    return table, {"target": target, **options}


def share_of_wins(trouble, offsets):
    rng, wins = np.random.default_rng(0), 0
    runs = RUNS if not offsets[0] else RUNS // 5
    for _ in range(runs):
        table, options = table_with(trouble, offsets, rng)
        wins += gj.weigh(table, **options).comparison["auto"].wins
    return f"{wins / runs:.1%}"


def main():
    print_header("Claimed wins", "trouble", *OFFSETS)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        shares = pool.map(share_of_wins, *zip(*product(TROUBLES, OFFSETS.values()), strict=True))
        for trouble in TROUBLES:
            print_row(trouble, *(next(shares) for _ in OFFSETS))
