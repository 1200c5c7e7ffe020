"""Each guard on the trouble that it is for, and on ordinary tables that it must leave alone."""

import numpy as np
import public_tables
import pytest
from forecasts import MEASURED_KINDS, load, of_kind, warnings_of, weights
from numpy.testing import assert_allclose

import gibbsjax as gj

measured = pytest.mark.parametrize("kind", MEASURED_KINDS)


def weighed(table, **options):
    return gj.weigh(table, **{"target": "y", "folds": 0} | options)


def ordinary_table(name, seed):
    rng = np.random.default_rng(seed)
    noise, signal = rng.normal(size=(300, 6)), rng.normal(size=(300, 1))
    level = np.geomspace(1, 1e5, 300)[:, None]
    claims = (rng.random((300, 1)) < 0.2) * rng.lognormal(7, 2, (300, 1))
    table = {
        "normal": 10 * signal + noise,
        "heavy tails": 10 * signal + rng.standard_t(4, (300, 6)),
        "little signal": 0.1 * signal + noise * [1, 0.1, 0.1, 0.2, 0.2, 0.5],
        "growing": level * (1 + 0.05 * noise),
        "stormy": np.exp(signal) * noise,
        "biased": 3 * signal + noise + np.array([0, 0, 0, 5, -8, 12]),
        "a constant": np.hstack([50 + 10 * signal + noise[:, :5], np.full((300, 1), 50.0)]),
        "claims": np.hstack([claims, 1600 * np.exp(0.3 * signal + 0.2 * noise[:, 1:])]),
        "counts": np.hstack([rng.poisson(np.exp(signal)), np.exp(signal + 0.2 * noise[:, 1:])]),
    }[name]
    return table[:, 1:], table[:, 0]


@pytest.mark.parametrize(
    "name",
    [
        *("normal", "heavy tails", "little signal", "growing", "stormy", "biased", "a constant"),
        *("claims", "counts"),
    ],
)
def test_an_ordinary_table_is_not_touched(name):
    for seed in range(8):
        (table, target), (new, _) = ordinary_table(name, seed), ordinary_table(name, seed + 100)
        guarded, bare = (weighed(table, target=target, robust=own) for own in (True, False))
        assert guarded.weights == bare.weights
        assert (guarded.predict(new) == bare.predict(new)).all()
        assert "repeated" not in " ".join(weighed(table, target=target, folds=2).notes)


def test_real_tables_are_not_touched():
    sweep = np.load(public_tables.path("sweep_regression_diabetes.npz"))
    tables = [(sweep["oof_pred"], sweep["y_oof"])]
    tables += [(public_tables.path(f"{name}_load.csv"), "y") for name in ("regional", "electric")]
    for table, target in tables:
        guarded, bare = (weighed(table, target=target, robust=own) for own in (True, False))
        assert guarded.weights == bare.weights
        assert "repeated" not in " ".join(weighed(table, target=target, folds=2).notes)


@pytest.mark.parametrize("spread", [40, 200])
def test_columns_that_are_no_forecasts_change_nothing_and_never_stand_in(spread):
    table, rng = load(spread=spread), np.random.default_rng(1)
    others = {"humidity": rng.uniform(20, 90, 200), "watts": 1000 * table["a"]}
    others |= {"gigawatts": table["b"] / 1000, "survey": rng.lognormal(0, 0.5, 200)}
    want, report = weighed(table, folds=2), weighed(table | others, folds=2)
    assert report.set_aside == tuple(others)
    assert all(name in warnings_of(report) for name in others)
    assert_allclose(weights(report), [*weights(want), 0, 0, 0, 0], atol=1e-9)
    assert_allclose(list(report.comparison.values()), list(want.comparison.values()), atol=1e-7)
    assert np.isnan(report.predict({name: [np.nan] for name in table} | {"humidity": [50]}))
    assert "humidity" in report.predict_frame(table | others)
    assert weighed(table | others, robust=False).log_weights["humidity"] > -np.inf


@measured
def test_other_units_are_set_aside_for_every_kind(kind):
    table, options = of_kind(kind)
    report = gj.weigh(np.concatenate([table, 100 * table[:, :1]], 1), folds=0, **options)
    assert report.set_aside == ("5",)


@measured
@pytest.mark.parametrize("size", [-1e3, 1e88, 1e250])
def test_a_wild_cell_decides_neither_the_weights_nor_a_prediction(kind, size):
    table, options = of_kind(kind)
    clean, spoilt = gj.weigh(table, folds=0, **options), table.copy()
    spoilt[9, 0] += size
    report = gj.weigh(spoilt, folds=2, **options)
    assert "'0' in row 9" in warnings_of(report)
    assert_allclose(weights(report), weights(clean), atol=0.12)
    assert report.leaderboard["0"].loss > 5 * clean.leaderboard["0"].loss
    for own in (clean, gj.Report.from_json(clean.to_json())):
        assert abs(own.predict(spoilt) - clean.predict(table)).max() < 3
    assert abs(gj.weigh(table, folds=0, robust=False, **options).predict(spoilt)).max() > 100


def test_a_wild_cell_does_not_decide_between_two_chosen_models():
    table = load()
    clean = weighed(table, max_models=2)
    table["truth"][5] *= 1000
    assert_allclose(weights(weighed(table, max_models=2)), weights(clean), atol=0.05)


def test_a_wild_cell_is_found_beyond_the_rows_that_were_sampled():
    table = load(rows=10_000)
    clean = weighed(table)
    table["truth"][1] = 0
    assert_allclose(weights(weighed(table)), weights(clean), atol=0.01)


def test_a_model_that_is_wild_on_a_fifth_of_its_rows_is_used_on_the_rest():
    table = load()
    table["truth"][::5] *= 1000
    report = weighed(table)
    assert report.weights["truth"] > 0.4
    assert abs(report.predict(table) - table["y"]).max() < 60


def test_a_wild_model_with_most_of_the_prior_does_not_drag_the_others():
    table = load()
    report = weighed(table, prior={"truth": 1, "a": 10, "b": 1, "c": 1})
    assert_allclose(report.predict({"truth": [1e3], "a": [1e9], "b": [1e3], "c": [1e3]}), 1e3, 0.05)


def test_clipping_needs_three_distinct_candidates():
    table = load()
    report = weighed(table | {"a again": table["a"]})
    today = {"truth": [1e6], "a": [1e3], "a again": [1e3], "b": [np.nan], "c": [np.nan]}
    assert report.predict(today) > 1e5
    assert report.predict(today | {"b": [1e3]}) < 1100


@pytest.mark.parametrize("rows", [300, 9000])
def test_a_model_that_alone_foresees_spikes_is_believed(rows):
    table = load(rows=rows + 100)
    spikes = np.zeros(rows + 100)
    spikes[[1, 100, 201, -50, -20]] = [3000, 900, 2000, 5000, 700]
    table["y"] += spikes
    table["truth"] += spikes
    report = weighed({name: own[:rows] for name, own in table.items()})
    assert "Wild" not in warnings_of(report)
    assert abs(report.predict(table) - table["y"])[rows:].max() < 0.1 * spikes.max()


@measured
@pytest.mark.parametrize("rows", [[9], [9, 70]])
def test_a_wild_target_is_named_and_does_not_decide(kind, rows):
    table, options = of_kind(kind)
    clean, target = gj.weigh(table, folds=2, **options), options["target"].copy()
    target[rows] += 1e4
    report = gj.weigh(table, folds=2, **options | {"target": target})
    assert "foreseen by nobody: row 9" in warnings_of(report)
    assert_allclose(weights(report), weights(clean), atol=0.12)
    assert report.comparison["auto"].loss < 2 * clean.comparison["auto"].loss
    assert report.leaderboard["0"].loss > 50


@pytest.mark.parametrize("repeats", [2, 10])
@pytest.mark.parametrize("digits", [0, 9])
def test_repeated_cases_add_no_evidence(repeats, digits):
    once, rng = load(rows=80, spread=100), np.random.default_rng(1)
    once["y"] = once["y"].round(digits)
    order = rng.permutation(80 * repeats) % 80
    table = {k: own[order] + (k != "y") * rng.normal(0, 2, len(order)) for k, own in once.items()}
    single, report = (weighed(own, folds=2) for own in (once, table))
    assert "repeated cases" in " ".join(report.notes)
    errors = [own.comparison["uniform"].standard_error for own in (single, report)]
    assert_allclose(*errors, rtol=0.3)


def test_targets_that_tie_by_rounding_are_no_repeats():
    for seed in range(10):
        table = load(seed, rows=1500)
        assert "repeated" not in " ".join(weighed(table | {"y": table["y"].round()}, folds=2).notes)


def test_suspicious_results_are_said_under_the_verdict():
    table = load()
    assert not weighed(table).warnings
    assert "target on every row: 'leak'" in warnings_of(weighed(table | {"leak": table["y"]}))
    shuffled = np.random.default_rng(0).permutation(table["y"])
    assert "worse than a constant" in warnings_of(weighed(table | {"y": shuffled}))
    sizes = np.where(np.arange(200) == 17, 100, 1)
    assert "loss: row 17" in warnings_of(weighed({k: sizes * own for k, own in table.items()}))

    shops = np.array(list("pqrs"))[np.arange(200) % 4]
    assert not weighed(table | {"shop": shops}).warnings
    lopsided = {name: np.where(shops == "r", 100, 1) * own for name, own in table.items()}
    assert "shop 'r' make up 100%" in warnings_of(weighed(lopsided | {"shop": shops}))
    assert not weighed(lopsided | {"shop": shops}, by="shop").warnings
