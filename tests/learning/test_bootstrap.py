"""The Bayesian bootstrap, against NumPy's Dirichlet sampler."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gibbsjax as gj

INF, NAN = np.inf, np.nan
KEY = jax.random.key(0)
LOSSES = np.random.default_rng(0).normal(size=(37, 3))
LOSSES -= LOSSES.mean(0)


@pytest.mark.parametrize(
    ("counts", "dtype"),
    [(None, "float64"), (np.arange(37) % 2, "float32"), (np.arange(37) % 4 / 2, "float32")],
    ids=["none", "mask", "counts"],
    indirect=["dtype"],
)
def test_the_draws_have_the_right_distribution(counts, dtype):
    logits, draws = np.array([0, 0.5, -0.5]), 20_000
    got = gj.bootstrap_weights(
        KEY, LOSSES + 1e6, 0.2, prior_logits=logits, row_weights=counts, draws=draws
    )
    counts = np.ones(37) if counts is None else counts
    row_weights = counts.sum() * np.random.default_rng(1).dirichlet(counts, draws)
    want = np.exp(logits - 0.2 * row_weights @ LOSSES)
    want /= want.sum(1, keepdims=True)
    assert_allclose(got.sum(1), 1, rtol=1e-5)
    for column in range(3):  # Kolmogorov and Smirnov's distance, at the 0.01% level.
        ranks = np.searchsorted(np.sort(want[:, column]), np.sort(got[:, column]))
        assert abs(ranks - np.arange(draws)).max() / draws < 0.0223


def test_corners():
    losses = np.pad(LOSSES, ((0, 1), (0, 2)), constant_values=NAN)
    losses[:37, 3], losses[5, 3] = -9, INF

    @jax.jit
    @partial(jax.grad, has_aux=True)
    def slopes(losses, logits):
        rows = np.arange(38) < 37
        weights = gj.bootstrap_weights(
            KEY, losses, 1, prior_logits=logits, row_weights=rows, draws=50
        )
        return weights[0, 0], weights

    slope, weights = jax.device_get(slopes(losses, np.array([0, 0, 0, 0, -INF])))
    assert (weights[:, :3] > 0).all()
    assert (weights[:, 3:] == 0).all()
    assert np.isfinite(slope).all()
    assert slope.any()
    slope, weights = jax.device_get(slopes(losses, np.zeros(5)))
    assert np.isnan(weights).all()
    assert not slope.any()
    with pytest.raises(ValueError, match="draws must be 1 or more"):
        gj.bootstrap_weights(KEY, LOSSES, 1, draws=0)


def test_gradient_in_eta_under_vmap():
    def mean_weight(eta):
        return gj.bootstrap_weights(KEY, LOSSES, eta, draws=50)[:, 0].mean()

    with jax.enable_x64():
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(mean_weight)))(
            0.3 + np.array([-1e-5, 0, 1e-5])
        )
        assert_allclose(slopes[1], (values[2] - values[0]) / 2e-5, rtol=1e-6)


def test_memory_does_not_grow_as_draws_times_rows():
    losses = jax.ShapeDtypeStruct((100_000, 5), "float32")
    compiled = jax.jit(lambda x: gj.bootstrap_weights(KEY, x, 1)).lower(losses).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 0.05 * 4 * 1000 * 100_000
