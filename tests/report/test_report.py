"""Every form of the reports that `weigh` makes of awkward tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gibbsjax as gj

RNG = np.random.default_rng(0)
Y = RNG.normal(100, 10, 40)
POINTS = {name: Y + RNG.normal(0, 3, 40) for name in "abc"}
EARLY, GROUPS = np.arange(40) < 20, np.tile(["north", "south"], 20)
LABELS = np.tile(["cat", "dog"], 20)
APART = {"a": np.where(EARLY, POINTS["a"], np.nan), "b": np.where(EARLY, np.nan, POINTS["b"])}

CASES = {
    "one row": ({"a": [212.0], "b": [213.4]}, {"values": "loss", "eta": 0.5}),
    "one model": ({"a": POINTS["a"]}, {"target": Y}),
    "perfect": (POINTS | {"leak": Y}, {"target": Y}),
    "no shared row": (APART, {"target": Y}),
    "no forecasts": (POINTS | {"grams": 1000 * POINTS["a"], "empty": Y * np.nan}, {"target": Y}),
    "copies": (POINTS | {"again": POINTS["a"]}, {"target": Y, "max_models": 2, "folds": 0}),
    "families": (POINTS, {"target": Y, "families": {"a": "x", "b": "x"}, "method": "gibbs"}),
    "groups": (POINTS | {"place": GROUPS}, {"target": Y, "by": "place"}),
    "tiny": ({name: own * 1e-100 for name, own in POINTS.items()}, {"target": Y * 1e-100}),
    "zeros": ({"a": 1.0 * EARLY, "b": 1.0 * ~EARLY}, {"values": "density", "smoothing": 0}),
    "votes": ({"a": LABELS, "b": np.where(EARLY, LABELS, "dog")}, {"target": LABELS}),
    "quantiles": (
        {name: own[:, None] + [-4, 0, 4] for name, own in POINTS.items()},
        {"target": Y, "quantiles": [0.1, 0.5, 0.9], "ordered": True},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_can_be_shown_stored_and_applied(case):
    table, keywords = CASES[case]
    report = gj.weigh(table, **keywords)
    text = str(report.details())
    assert text.startswith(("Use ", "No verdict"))
    assert "nan" not in text
    assert all(name in text for name in report.leaderboard)
    assert len(report.plot().axes[1].patches) >= len(report.leaderboard)
    assert len(report.to_frame()) == len(report.weights)

    stored = gj.Report.from_json(report.to_json())
    assert stored == report
    assert_array_equal(stored.predict(table), report.predict(table))
