"""The programs that other platforms and `jax.export` are given."""

import re

import jax
import numpy as np
import pytest
from kernel_calls import CALLS, GROUPS, make_inputs, scalar

import gibbsjax as gj

KERNELS = {name: ours for name, (ours, _) in CALLS.items()} | {
    "sample_predictions": lambda x: gj.sample_predictions(
        jax.random.key(0), x.table, log_weights=x.logits
    ),
    "allocate_draws": lambda x: x.logits * gj.allocate_draws(9, log_weights=x.logits).astype(float),
    "balanced_prior": lambda x: x.logits * gj.balanced_prior(GROUPS),
    "pac_bayes_bound": lambda x: gj.pac_bayes_bound(
        jax.nn.sigmoid(x.logits), log_weights=x.logits, n=99
    ),
}


def with_rows(rows):
    x = jax.eval_shape(lambda: make_inputs(3, "float32"))
    return x._replace(table=x.table.update(shape=(rows, 5)), counts=x.counts.update(shape=(rows,)))


def lowered(function, platform):
    traced = jax.jit(function).trace(with_rows(1_000_003))
    return traced.lower(lowering_platforms=(platform,)).as_text()


def branches(text):
    """Choices made at run time. JAX 0.10 also writes the choice of platform as a constant one."""
    indices = re.findall(
        r'(%\w+) = "stablehlo.case"\((%\w+)\)|"stablehlo.(?:case|if)"\((%\w+)\)', text
    )
    results = {result for result, _, _ in indices}
    chosen = [index or other for _, index, other in indices]
    return [index for index in chosen if not index.startswith("%c") and index not in results]


@pytest.mark.parametrize("name", KERNELS)
def test_cuda_gets_no_branch_no_loop_and_full_precision(name):
    call = KERNELS[name]
    text = lowered(lambda x: (call(x), jax.grad(scalar(call))(x)), "cuda")
    assert not branches(text)
    assert "stablehlo.while" not in text
    assert "callback" not in text
    assert all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)


def test_a_cpu_gets_blocks_and_a_guarded_product():
    assert "stablehlo.while" in lowered(KERNELS["mixture_risk"], "cpu")
    assert branches(lowered(KERNELS["predict"], "cpu"))


@pytest.mark.parametrize("name", KERNELS)
def test_export_with_any_number_of_rows(name):
    (rows,) = jax.export.symbolic_shape("rows")
    function = jax.jit(jax.value_and_grad(scalar(KERNELS[name])))
    exported = jax.export.export(function)(with_rows(rows))
    assert exported.out_avals[1].shape == (rows, 5)


def test_an_exported_mean_counts_the_rows_that_it_is_given():
    (rows,) = jax.export.symbolic_shape("rows")
    risk = jax.jit(lambda x: gj.mixture_risk(x.table, log_weights=x.logits))
    x = make_inputs(7, "float32")
    weights = np.exp(x.logits) / np.exp(x.logits).sum()
    got = jax.export.export(risk)(with_rows(rows)).call(x)
    np.testing.assert_allclose(got, -np.log(np.exp(x.table) @ weights).mean(), rtol=1e-5)
