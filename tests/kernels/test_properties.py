"""Identities, bounds and invariances, on generated problems with infinities and offsets."""

import jax
import numpy as np
import pytest
import reference
from accuracy import assert_accurate
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gibbsjax as gj

INF = np.inf
M, ROWS, G = 6, 4, 3  # Fixed, so that each property compiles once.

pytestmark = pytest.mark.parametrize("precision", ["float32", "float64"])


@st.composite
def vectors(draw, infinity, offsets):
    """Values on a random scale and offset. The first is finite."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scale, offset = draw(st.sampled_from([1e-6, 1e-2, 1, 10])), draw(st.sampled_from(offsets))
    values = offset + scale * rng.random(M)
    values[1:][rng.random(M - 1) < draw(st.sampled_from([0, 0.4]))] = infinity
    return values.astype("float32")


risks = vectors(INF, [0, 1, 1e4])
logits = vectors(-INF, [0, -50, 1e4])
tables = st.lists(risks, min_size=ROWS, max_size=ROWS).map(lambda rows: -np.stack(rows))
betas = st.sampled_from([2.0**-20, 2.0**-5, 1.0, 3.0, 2.0**10, 2.0**30])
groupings = st.lists(st.integers(0, G - 1), min_size=M, max_size=M).map(np.array)
orders = st.permutations(range(M)).map(np.array)


@pytest.fixture(autouse=True)
def _mode(precision):
    with jax.enable_x64(precision == "float64"):
        yield


def assert_at_most(small, large):
    small, large = np.asarray(small), np.asarray(large)
    assert np.all(small <= large + 32 * np.finfo(small.dtype).eps * (abs(small) + 1e-30))


@given(risks, betas, logits, groupings)
def test_gibbs_identity_and_oracle_inequality(precision, risks, beta, logits, groups):
    problem = {"risks": risks.astype(precision), "eta": beta, "n": 1, "prior_logits": logits}
    fit = jax.device_get(gj.gibbs(**problem))
    for name, want in reference.gibbs(risks, beta, logits).items():
        assert_accurate(name, getattr(fit, name), want)
    assert_allclose(fit.weights.sum(), 1, rtol=8 * np.finfo(precision).eps)
    assert fit.kl >= 0
    assert_accurate("log_partition", fit.log_partition, -beta * fit.expected_risk - fit.kl)
    assert_at_most(fit.expected_risk, -fit.log_partition / beta)
    assert_at_most(-fit.log_partition / beta, gj.oracle_bound(**problem))
    assert_at_most(
        -fit.log_partition / beta, gj.oracle_bound(**problem, groups=groups, num_groups=G)
    )


@given(tables, logits, groupings)
def test_log_loss_identity_and_mixture_guarantee(precision, table, logits, groups):
    table = table.astype(precision)
    parts, want = gj.decompose(table, log_weights=logits), reference.mixture(table, logits)
    parts = jax.device_get(parts)
    for name, got in parts._asdict().items():
        assert_accurate(name, got, want[name])
    assert (parts.kl >= 0).all()
    assert_accurate("log_loss", parts.log_loss, parts.expected_loss + parts.kl)
    assert_allclose(gj.responsibilities(table, log_weights=logits).sum(1), 1, rtol=1e-6)

    risks = -table.mean(0)
    soft_minimum = gj.decompose(np.tile(-risks, (ROWS, 1)), log_weights=logits).log_loss[0]
    assert_at_most(parts.log_loss.mean(), soft_minimum)
    assert_at_most(soft_minimum, gj.mixture_bound(risks, log_weights=logits))
    assert_at_most(
        soft_minimum, gj.mixture_bound(risks, log_weights=logits, groups=groups, num_groups=G)
    )


@given(risks, betas, logits, st.integers(0, 2**32))
def test_a_split_changes_nothing(precision, risks, beta, logits, seed):
    rng = np.random.default_rng(seed)
    copies = rng.permutation(np.concatenate([np.arange(M), rng.integers(M, size=20)]))
    risks, logits, predictions = (
        risks.astype(precision),
        logits.astype(precision),
        rng.random((ROWS, M)),
    )
    split_logits = gj.split_prior(logits, copies, rng.random(len(copies)).astype(precision))

    def summary(columns, logits):
        problem = {"risks": risks[columns], "eta": beta, "n": 1, "prior_logits": logits}
        fit = gj.gibbs(**problem)
        return [
            gj.group_mass(fit.weights, columns),
            gj.predict(predictions[:, columns], log_weights=fit.log_weights),
            fit.log_partition,
            fit.kl,
            gj.oracle_bound(**problem, groups=columns),
        ]

    for got, want in zip(summary(copies, split_logits), summary(np.arange(M), logits), strict=True):
        assert_allclose(got, want, rtol=512 * np.finfo(precision).eps, atol=1e-30)


@given(tables, betas, logits, orders)
def test_column_order_changes_nothing(precision, table, beta, logits, order):
    def summary(order):
        columns, prior = table.astype(precision)[:, order], logits[order]
        fit = gj.gibbs(-columns[0], beta, n=1, prior_logits=prior)
        shares = gj.responsibilities(columns, log_weights=prior)
        back = order.argsort()
        fit, shares = jax.device_get((fit, shares))
        return [
            fit.weights[back],
            *fit[2:],
            shares[:, back],
            *gj.decompose(columns, log_weights=prior),
        ]

    for got, want in zip(summary(order), summary(np.arange(M)), strict=True):
        assert_allclose(got, want, rtol=64 * np.finfo(precision).eps, atol=1e-30)


@given(logits, st.integers(0, 10_000))
def test_allocations_are_within_one_of_their_quotas(precision, logits, total):
    counts = np.array(gj.allocate_draws(total, log_weights=logits.astype(precision)))
    assert counts.sum() == total
    assert (abs(counts - total * reference.gibbs(np.zeros(M), 0, logits)["weights"]) < 1).all()
