"""Weights by group."""

import numpy as np
import pytest
from forecasts import load, weights
from numpy.testing import assert_allclose

import gibbsjax as gj


def shops(seed, rows, noises, biases=0, sizes=1):
    """Forecasts for several shops. Each model has a noise and a bias in each."""
    rng, noises = np.random.default_rng(seed), np.array(noises)
    shop = np.arange(rows) % len(noises)
    biases, sizes = np.broadcast_to(biases, noises.shape), np.broadcast_to(sizes, len(noises))[shop]
    signal = rng.normal(50, 8, rows)
    table = (signal[:, None] + rng.normal(biases[shop], noises[shop])) * sizes[:, None]
    columns = {
        "shop": np.char.add("s", shop.astype(str)),
        "y": (signal + rng.normal(size=rows)) * sizes,
    }
    return columns | dict(zip("abcd", table.T, strict=False))


def loss(report, table):
    return np.mean((report.predict(table) - table["y"]) ** 2)


def test_each_group_gets_its_own_best_model_whatever_its_units():
    noises = [[0.2, 2, 2], [2, 0.2, 2], [2, 2, 0.2]]
    table = shops(0, 300, noises, sizes=[1e4, 1, 1e-3])
    report = gj.weigh(table, target="y", by="shop", folds=2)
    assert all(report.weights_by[f"s{i}"][name] > 0.8 for i, name in enumerate("abc"))
    assert report.comparison["auto"].wins
    same = gj.weigh(shops(0, 300, noises), target="y", by="shop", folds=2)
    assert_allclose(weights(report), weights(same), atol=1e-6)
    assert report.weights_by["s2"] == pytest.approx(same.weights_by["s2"], abs=1e-6)

    report = gj.Report.from_json(report.to_json())
    today = {"shop": ["s1", "new"], "a": [50, 50], "b": [52, 52], "c": [51, 51]}
    want = [
        np.dot([50, 52, 51], list(own.values()))
        for own in (report.weights_by["s1"], report.weights)
    ]
    assert_allclose(report.predict(today), want)


def test_a_group_gets_the_combination_that_cancels_its_biases():
    design = {"noises": [[0.3, 0.3]] * 2, "biases": [[1, -3], [3, -1]]}
    report = gj.weigh(shops(0, 600, **design), target="y", by="shop", folds=0)
    assert_allclose(
        [report.weights_by[shop]["a"] for shop in ("s0", "s1")], [0.75, 0.25], atol=0.06
    )


@pytest.mark.parametrize("groups", [3, 30])
def test_groups_that_do_not_differ_cost_under_two_percent(groups):
    noises, ratios = [[0.7, 1, 1, 1.5]] * groups, []
    test = shops(99, 6000, noises)
    for seed in range(10):
        table = shops(seed, 300, noises)
        reports = (gj.weigh(table, target="y", by=by, folds=0) for by in ("shop", None))
        ratios.append(np.divide(*(loss(report, test) for report in reports)))
    assert np.mean(ratios) < 1.02


def test_wild_values_are_judged_in_each_series_own_units():
    table = shops(0, 300, [[1, 1, 1]] * 2, sizes=[1e4, 1])
    clean = gj.weigh(table, target="y", by="shop", folds=0)
    assert_allclose(clean.predict({"shop": ["s1"], "a": [50], "b": [50], "c": [5000]}), 50, atol=3)
    table["a"][1], table["y"][3] = 5000, 5000
    report = gj.weigh(table, target="y", by="shop", folds=0)
    assert "'a' in row 1" in report.warnings[0]
    assert "row 3" in report.warnings[1]
    assert_allclose(weights(report), weights(clean), atol=0.1)


def test_a_model_that_serves_one_group_has_its_weight_there_alone():
    table = load(rows=400) | {"shop": np.array(["p", "q"] * 200)}
    table["truth"][::2] = np.nan
    report = gj.weigh(table, target="y", by="shop", folds=0)
    assert report.weights_by["p"]["truth"] < 1e-9
    assert report.weights_by["q"]["truth"] > 0.5
