"""Accuracy and memory on tables of ten million cells and more."""

import jax
import numpy as np
import pytest
import reference
from accuracy import assert_accurate

import gibbsjax as gj


@pytest.mark.parametrize("weighted", [False, True])
def test_gibbs_from_ten_million_float32_losses(weighted):
    rng = np.random.default_rng(6)
    shared = 5 + rng.standard_normal((10_000_019, 1), "float32")
    losses = shared + np.float32(1e-4) * rng.standard_normal((len(shared), 4), "float32")
    losses[:, 0] += 3
    counts = rng.integers(3, size=len(losses)) if weighted else np.ones(len(losses))
    totals = counts @ losses.astype(float)
    want = reference.gibbs(totals, 1, np.zeros(4))
    got = gj.gibbs_from_losses(losses, 1.0, row_weights=counts if weighted else None)
    assert want["weights"][1:].min() > 0.1
    np.testing.assert_allclose(got.weights, want["weights"], rtol=1e-5)
    np.testing.assert_allclose(got.log_partition, want["log_partition"], rtol=1e-5)
    np.testing.assert_allclose(got.expected_risk, want["expected_risk"] / counts.sum(), rtol=1e-5)


def test_the_gradient_of_millions_of_like_rows_does_not_drift():
    kinds, logits = (
        np.log([[0.7, 0.2, 0.1], [0.1, 0.3, 0.9]], dtype="float32"),
        np.zeros(3, "float32"),
    )
    table, want = np.tile(kinds, (1_700_001, 1)), reference.mixture(kinds, logits)
    risk = jax.value_and_grad(lambda w, table: gj.mixture_risk(table, log_weights=w))
    one, sweep = (
        jax.jit(risk)(logits, table),
        jax.jit(jax.vmap(risk, (0, None)))(np.stack([logits] * 4), table),
    )
    for value, gradient in (one, [np.asarray(x)[0] for x in sweep]):
        assert_accurate("log_loss", value, want["log_loss"].mean(), slack=64)
        assert_accurate("gradient", gradient, 1 / 3 - want["responsibilities"].mean(0), slack=64)


def temporary_share(function, *shapes):
    """Temporary memory, as a share of the last argument's."""
    compiled = (
        jax.jit(function).lower(*(jax.ShapeDtypeStruct(s, "float32") for s in shapes)).compile()
    )
    return compiled.memory_analysis().temp_size_in_bytes / (4 * np.prod(shapes[-1]))


on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU works in blocks")


@on_cpu
@pytest.mark.parametrize("shape", [(3_400_003, 3), (500_009, 21), (1301, 8000)], ids=str)
@pytest.mark.parametrize(
    "kernel",
    [
        jax.value_and_grad(lambda w, t: gj.mixture_risk(t, log_weights=w)),
        lambda w, t: gj.decompose(t, log_weights=w),
    ],
    ids=["risk", "decompose"],
)
def test_temporary_memory_is_a_small_part_of_the_table(kernel, shape):
    assert temporary_share(kernel, shape[1:], shape) < 0.1


@on_cpu
@pytest.mark.parametrize("pool", [gj.linear_pool, gj.log_pool])
def test_pooling_needs_less_memory_than_its_input(pool):
    assert temporary_share(lambda w, p: pool(p, log_weights=w), (512, 3), (512, 3, 32_000)) < 0.5
