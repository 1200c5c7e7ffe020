"""The data that every part runs on. Tables of log densities are (rows, candidates)."""

from pathlib import Path

import numpy as np

DIGITS = Path(__file__).parents[1] / "gibbsjax" / "data" / "digits.npz"
SHARED = Path(__file__).parents[2] / "shared" / "data"
FLUSIGHT = SHARED / "flusight_2018_19.npz"


def forecasts(rows, columns, seed=0):
    """Point forecasts (rows, columns) and their heavy-tailed outcomes (rows,).

    Forecasters come in about sqrt(columns) families that share an error, and each has a bias and
    a noise of its own.
    """
    rng = np.random.default_rng(seed)
    signal = 3 * rng.standard_normal((rows, 1), "float32")
    families = rng.integers(round(columns**0.5), size=columns)
    shared = 0.5 * rng.standard_normal((rows, families.max() + 1), "float32")
    own = rng.uniform(0.1, 0.8, columns) * rng.standard_normal((rows, columns), "float32")
    predictions = signal + shared[:, families] + own + 0.3 * rng.normal(size=columns)
    return predictions, signal[:, 0] + rng.standard_t(4, rows)


def forecasters(rows, columns, seed=0):
    """The log densities of those outcomes, if each forecaster states a normal distribution."""
    predictions, outcomes = forecasts(rows, columns, seed)
    spreads = np.random.default_rng(seed + 1).uniform(0.8, 2.2, columns)
    errors = (predictions - outcomes[:, None]) / spreads
    return -0.5 * errors**2 - np.log(spreads * np.sqrt(2 * np.pi))


def documents(rows, columns, seed=0):
    """Log densities near -1,000 and tens of nats apart, as of whole documents or images."""
    lengths = np.random.default_rng(seed + 2).uniform(300, 700, (rows, 1))
    return -2 * lengths + np.sqrt(lengths) * (forecasters(rows, columns, seed).clip(-20) + 2)


def log_weights(columns, spread=1.0, seed=0):
    """Unnormalised log weights with this standard deviation. Those for `documents` have 100."""
    return spread * np.random.default_rng(seed + 3).normal(size=columns)


def real_tables():
    """Tables with -inf entries, by name."""
    tables = {"digits": np.load(DIGITS)["log_densities"]}
    if FLUSIGHT.exists():
        tables["FluSight"] = np.load(FLUSIGHT)["log_density"].astype("float32")
    return tables


def resampled(table, cells):
    """Rows of `table`, drawn with replacement until there are about this many cells."""
    return table[np.random.default_rng(0).integers(len(table), size=cells // table.shape[1])]
