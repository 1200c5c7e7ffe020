"""`find_duplicates` and `diversity_prior`, against NumPy and SciPy."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import public_tables
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

import gibbsjax as gj
from gibbsjax.learning import diversity, duplicates


def groups_of(table):
    seen = {}
    return [seen.setdefault(column.tobytes(), len(seen)) for column in table.swapaxes(0, 1)]


def reference_prior(table, scale):
    groups = np.array(groups_of(table))
    points = table[:, np.unique(groups, return_index=True)[1]].T.astype(float)
    factor = cholesky(np.exp(-cdist(points, points) / np.sqrt(len(table)) / scale))
    masses = nnls(factor, solve_triangular(factor.T, np.ones(len(points)), lower=True))[0]
    return (0.999 * masses / masses.sum() + 0.001 / len(points))[groups] / np.bincount(groups)[
        groups
    ]


def crowd(seed, dtype="float64"):
    """Ten candidates with a near and an exact copy among them, close enough to share mass."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 10)) + 0.1 * rng.normal(size=(30, 10))
    table[:, 8], table[:, 9] = table[:, 0] + 1e-3 * rng.normal(size=30), table[:, 1]
    return table.astype(dtype)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("float32", (3, 40)),
        ("float64", (2, 40, 2)),
        ("int8", (7, 600)),
        ("int64", (3, 40)),
        ("bool", (2, 40, 2)),
    ],
)
def test_groups_are_numbered_by_first_appearance(kind, shape):
    table = np.random.default_rng(0).integers(2, size=shape).astype(kind)
    assert gj.find_duplicates(table).tolist() == groups_of(table)


def test_zeros_and_nans_are_equal_but_nothing_is_rounded(dtype):
    table = np.array([[0.0, -0.0, np.nan, -np.nan, 1, 1 + 1e-15, 1e-320, np.inf]])
    assert gj.find_duplicates(table).tolist() == [0, 0, 1, 1, 2, 3, 4, 5]
    assert gj.find_duplicates(table.astype("float32")).tolist() == [0, 0, 1, 1, 2, 2, 0, 3]
    assert gj.find_duplicates(np.array([[2**40, 2**41, 2**40]])).tolist() == [0, 1, 0]


def test_equal_risks_are_no_evidence_and_rows_of_weight_0_are_not_read():
    table = np.array([[1, 2, 1], [2, 1, 2], [np.nan, 7, 8]], "float32")
    assert gj.find_duplicates(table).tolist() == [0, 1, 2]
    by_fold = jax.jit(jax.vmap(lambda rows: gj.find_duplicates(table, row_weights=rows)))
    assert by_fold(np.array([[1, 3, 0], [1, 1, 1.0]])).tolist() == [[0, 1, 0], [0, 1, 2]]


@pytest.mark.parametrize("paired", [0, 512])
def test_columns_that_share_a_hash_are_still_told_apart(paired, monkeypatch):
    monkeypatch.setattr(duplicates, "PAIRED_COLUMNS", paired)
    monkeypatch.setattr(duplicates, "_scrambled", lambda bits, place: bits * 0)
    table = jnp.array([[1.0, 2, 3, 2, 3, 1, 1]])
    first = jax.jit(lambda x: duplicates.first_copies(x, where=jnp.arange(7) < 6))(table)
    assert first.tolist() == [0, 1, 2, 1, 2, 0, 6]
    assert duplicates.first_copies(np.array([[1.0, 2, 1, 2], [2, 1, 2, 1]])).tolist() == [
        0,
        1,
        0,
        1,
    ]


def test_experiments_with_different_numbers_of_candidates_batch():
    masks = np.array(
        [np.arange(10) < 4, np.arange(10) % 3 > 0, np.arange(10) >= 0, np.arange(10) < 0]
    )
    tables = np.where(masks[:, None], crowd(0, "float32"), np.nan)

    @partial(jax.grad, has_aux=True)
    def experiment(table, where):
        logits = gj.diversity_prior(table, 0.5, where=where)
        return jnp.exp(logits[1]), (gj.find_duplicates(table, where=where), logits)

    slopes, (groups, logits) = jax.device_get(jax.jit(jax.vmap(experiment))(tables, masks))
    for mask, slope, own, prior in zip(masks[:3], slopes, groups, np.exp(logits), strict=False):
        want = groups_of(crowd(0)[:, mask])
        assert own[mask].tolist() == want
        assert own[~mask].tolist() == [max(want) + 1 + i for i in range((~mask).sum())]
        assert_allclose(prior[mask], reference_prior(crowd(0)[:, mask], 0.5), atol=2e-3)
        assert not prior[~mask].any()
        assert np.isfinite(slope).all()
        assert slope.any()
        assert not slope[:, ~mask].any()
    assert np.isnan(logits[3]).all()
    assert not slopes[3].any()


def test_a_difference_in_the_last_row_of_a_long_table():
    table = np.zeros((250_001, 9), "float32")
    table[-1, 3:5] = 1
    assert gj.find_duplicates(table).tolist() == groups_of(table)


@pytest.mark.parametrize("scale", [0.02, 0.5, 5.0])
def test_the_prior_matches_nonnegative_least_squares(dtype, scale):
    for seed in range(5):
        table = crowd(seed, dtype)
        got, want = np.exp(gj.diversity_prior(table, scale)), reference_prior(table, scale)
        assert_allclose(got, want, atol=1e-6 if dtype == "float64" else 5e-3)
        assert got.min() > 0.0009 / 18
        assert got[1] == got[9]


def test_order_units_offsets_and_wild_columns_change_nothing(dtype):
    table, order = crowd(0), np.random.default_rng(0).permutation(10)
    want = reference_prior(table, 0.5)
    assert_allclose(np.exp(gj.diversity_prior(table[:, order], 0.5)), want[order], atol=2e-3)
    assert_allclose(np.exp(gj.diversity_prior(1e12 * table + 1e20, 5e11)), want, atol=2e-3)
    table[:, [0, 8]] += 1e4  # A far pair of near copies, which a matrix product cannot resolve.
    table[:, 5] *= 1e9
    assert_allclose(np.exp(gj.diversity_prior(table, 0.5)), reference_prior(table, 0.5), atol=2e-3)


def test_near_copies_gain_mass_without_a_cliff():
    rng = np.random.default_rng(0)
    table, noise = rng.normal(size=(30, 5)), rng.normal(size=(30, 5))
    masses = [
        np.exp(gj.diversity_prior(np.hstack([table, table[:, :1] + size * noise]), 0.1))[1:5].sum()
        for size in np.geomspace(1e-9, 1, 91)
    ]
    assert_allclose([masses[0], masses[-1]], [4 / 5, 4 / 10], atol=1e-3)
    assert abs(np.diff(masses)).max() < 0.05


def test_row_weights_count_rows_and_outcomes_count_alike():
    table, counts = crowd(1), np.arange(30) % 3
    want = reference_prior(table.repeat(counts, 0), 0.5)
    spoilt = np.where(counts[:, None], table, np.nan)
    assert_allclose(np.exp(gj.diversity_prior(spoilt, 0.5, row_weights=counts)), want, atol=1e-3)
    folded = table.reshape(10, 3, 10).swapaxes(1, 2)
    assert_allclose(np.exp(gj.diversity_prior(folded, 0.5)), reference_prior(table, 0.5), atol=1e-3)


def test_infinite_and_invalid_input():
    table = np.array([[0, 1e-6, 0], [-np.inf, -np.inf, 0]], "float32")
    assert_allclose(np.exp(gj.diversity_prior(table, 1.0)), [0.25, 0.25, 0.5], atol=1e-3)
    assert np.isnan(gj.diversity_prior(np.where(table < 0, np.nan, table), 1.0)).all()
    assert np.isnan(jax.jit(gj.diversity_prior)(table, -1.0)).all()
    with pytest.raises(ValueError, match="scale must be positive"):
        gj.diversity_prior(table, 0)


def test_many_candidates_get_the_right_mass_by_cluster(monkeypatch):
    monkeypatch.setattr(diversity, "EXACT_CANDIDATES", 10)
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(6), [1, 1, 2, 10, 30, 100])
    table = rng.normal(size=(20, 6))[:, clusters] + 1e-3 * rng.normal(size=(20, 144))
    got, want = np.exp(gj.diversity_prior(table, 1.0)), reference_prior(table, 1.0)
    assert_allclose(np.bincount(clusters, got), np.bincount(clusters, want), rtol=0.01)


def test_gradients_match_finite_differences():
    table, direction = crowd(2)[:, :8], crowd(3)[:, :8]
    with jax.enable_x64():
        slopes = jax.jit(jax.grad(lambda x, scale: gj.diversity_prior(x, scale)[0], (0, 1)))(
            table, 0.3
        )
        got = (slopes[0] * direction).sum() + slopes[1]
    up, down = (reference_prior(table + h * direction, 0.3 + h)[0] for h in (1e-6, -1e-6))
    assert_allclose(got, np.log(up / down) / 2e-6, rtol=1e-5)


def test_the_published_climwip_weights():
    runs = pd.read_csv(public_tables.path("climwip_cmip5.csv"))
    record = json.loads(public_tables.path("climwip_cmip5.json").read_text())
    models = pd.factorize(runs["model"])[0]
    means = np.eye(4)[models] / np.bincount(models)
    distances = means.T @ runs.iloc[:, 3:].to_numpy() @ means * (1 - np.eye(4))
    independence = -np.log(np.exp(-((distances / record["sigma_S"]) ** 2)).sum(1))
    risks = (runs["performance_distance"].to_numpy() @ means)[models] ** 2
    with jax.enable_x64():
        prior = gj.split_prior(independence, models)
        fit = gj.gibbs(risks, record["sigma_D"] ** -2, n=1, prior_logits=prior)
    assert_allclose(fit.weights, record["published"]["weights"], rtol=1e-12)
