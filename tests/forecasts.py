"""Small simulated tables for the tests of `weigh`."""

import numpy as np


def regression(seed=0, rows=120, columns=5):
    """Predictions of differing bias and noise, and their target."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, 1))
    noise = np.linspace(0.4, 0.8, columns) * rng.normal(size=(rows, columns))
    return signal + noise + 0.3 * rng.normal(size=columns), signal[:, 0] + rng.normal(0, 0.5, rows)


def log_densities(seed=0, rows=120, columns=5):
    predictions, target = regression(seed, rows, columns)
    return -((predictions - target[:, None]) ** 2) / 1.4 - 0.74


def named(table):
    return {"abcdefgh"[number]: column for number, column in enumerate(table.swapaxes(0, 1))}


def weights(report):
    return np.array(list(report.weights.values()))


def load(seed=0, rows=200, spread=40.0):
    """Columns by name: the outcome, the truth that it varies about, and three rivals."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(1000, spread, rows)
    rivals = {name: truth + rng.normal(0, 12, rows) for name in "abc"}
    return {"y": truth + rng.normal(0, 12, rows), "truth": truth, **rivals}


LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
KINDS = [
    *("squared", "absolute", "custom", "vectors", "log-density", "density", "loss", "classes"),
    *("two classes", "votes", "quantiles", "samples"),
]
MEASURED_KINDS = ["squared", "absolute", "custom", "vectors", "quantiles", "samples"]


def of_kind(kind, seed=0, rows=120, columns=5):
    """A table of shape (n, M, ...) in which the first model is best, and how to weigh it."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, 1))
    table = signal + np.linspace(0.2, 0.9, columns) * rng.normal(size=(rows, columns))
    target = signal[:, 0] + rng.normal(0, 0.5, rows)
    errors, labels = table - target[:, None], np.digitize(target, [-0.5, 0.5])
    masses = np.exp(-((table[..., None] - [-1, 0, 1]) ** 2))
    return {
        "squared": (table, {"target": target}),
        "absolute": (table, {"target": target, "loss": "absolute"}),
        "custom": (table, {"target": target, "loss": lambda p, y: abs(p - y) ** 1.5}),
        "vectors": (table[..., None] * [1, 2], {"target": target[:, None] * [1, 2]}),
        "log-density": (-(errors**2), {"values": "log-density"}),
        "density": (np.exp(-(errors**2)), {"values": "density"}),
        "loss": (errors**2, {"values": "loss", "ordered": True}),
        "classes": (masses / masses.sum(2, keepdims=True), {"target": labels, "loss": "log"}),
        "two classes": (1 / (1 + np.exp(-2 * table)), {"target": target > 0, "loss": "log"}),
        "votes": (np.digitize(table, [-0.5, 0.5]) * 1.0, {"target": labels, "loss": "zero-one"}),
        "quantiles": (table[..., None] + 2 * LEVELS - 1, {"target": target, "quantiles": LEVELS}),
        "samples": (
            table[..., None] + rng.normal(0, 0.6, (rows, columns, 12)),
            {"target": target, "loss": "crps"},
        ),
    }[kind]


def warnings_of(report):
    return " ".join(report.warnings)
