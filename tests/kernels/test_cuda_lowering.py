"""What a GPU would be given to run, which can be read without one."""

import jax
import pytest
from kernel_calls import CALLS, GROUPS, make_inputs, scalar
from solver_calls import SOLVERS

import gibbsjax as gj


def lowered(function, rows, platform):
    x = jax.eval_shape(lambda: make_inputs(3, "float32"))
    x = x._replace(table=x.table.update(shape=(rows, 5)), counts=x.counts.update(shape=(rows,)))
    return jax.jit(function).trace(x).lower(lowering_platforms=(platform,)).as_text()


def blocks(text):
    """The places where the pass over rows slices the table."""
    slices = (x for x in text.splitlines() if "dynamic_slice" in x and "(tensor<5000015x" in x)
    return [line for line in slices if "-> tensor<5000015x" not in line]


DISCRETE = {
    "sample_predictions": lambda x: gj.sample_predictions(
        jax.random.key(0), x.table, log_weights=x.logits
    ),
    "allocate_draws": lambda x: x.logits * gj.allocate_draws(9, log_weights=x.logits),
    "balanced_prior": lambda x: x.logits * gj.balanced_prior(GROUPS),
}


@pytest.mark.parametrize("name", [*CALLS, *DISCRETE, *SOLVERS])
def test_lowers_for_cuda_whole_and_at_full_precision(name):
    call = (DISCRETE | SOLVERS).get(name) or CALLS[name][0]
    text = lowered(jax.value_and_grad(scalar(call)), 1_000_003, "cuda")
    assert not blocks(text)
    assert "callback" not in text
    assert all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)


def test_a_cpu_does_cut_the_table_into_blocks():
    assert blocks(lowered(CALLS["mixture_risk"][0], 1_000_003, "cpu"))
