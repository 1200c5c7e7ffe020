"""Every kernel under JAX's transformations, against autodiff of the textbook formula."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from kernel_calls import CALLS, assert_trees_close, make_inputs, scalar

import gibbsjax as gj

ROWS = 7


def nested(f, batch, direction):
    """Values, gradients and Hessian-vector products, for a batch."""
    return jax.vmap(lambda x: jax.jvp(jax.value_and_grad(f), (x,), (direction,)))(batch)


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives_in_a_batch(name):
    with jax.enable_x64():
        *members, direction = (make_inputs(ROWS, "float64", seed) for seed in range(3))
        batch = jax.tree.map(lambda *x: np.stack(x), *members)
        got, want = (jax.jit(partial(nested, scalar(f)))(batch, direction) for f in CALLS[name])
    assert_trees_close(got, want, 1e-10)


def grad_of_vmap(f, batch):
    return jax.grad(lambda w: jax.vmap(f)(w).prod())(batch)


def grad_of_scan(f, batch):
    return jax.grad(lambda w: lax.map(f, w).prod())(batch)


def grad_of_jvp(f, batch):
    return jax.grad(lambda w: jax.jvp(jax.checkpoint(f), (w,), (batch[1],))[1])(batch[0])


def vmap_of_hessian(f, batch):
    return jax.vmap(jax.hessian(f))(batch)


@pytest.mark.usefixtures("small_cache")
@pytest.mark.parametrize("nesting", [grad_of_vmap, grad_of_scan, grad_of_jvp, vmap_of_hessian])
def test_nested_transformations_of_the_blocked_risk(nesting):
    def run(kernel, x, batch):
        return nesting(lambda w: kernel(x._replace(logits=w)), batch)

    with jax.enable_x64():
        x, batch = make_inputs(9001, "float64"), np.random.default_rng(0).normal(size=(3, 5))
        got, want = (jax.jit(partial(run, kernel))(x, batch) for kernel in CALLS["mixture_risk"])
    assert_trees_close(got, want, 1e-10)


def test_third_derivative_in_eta():
    def loss(kernel):
        return lambda eta: scalar(kernel)(x._replace(eta=eta))

    with jax.enable_x64():
        x = make_inputs(3, "float64")
        got, want = (
            jax.jit(jax.grad(jax.jacfwd(jax.grad(loss(f)))))(x.eta) for f in CALLS["gibbs"]
        )
    assert_trees_close(got, want, 1e-10)


@pytest.mark.parametrize("kernel", [gj.group_mass, gj.group_log_mass])
def test_each_member_may_have_its_own_groups(kernel):
    rng = np.random.default_rng(0)
    weights, groups = rng.random((4, ROWS, 5), "float32"), rng.integers(3, size=(4, 5))
    plain = weights if kernel is gj.group_mass else np.exp(weights)
    want = plain @ np.eye(3)[groups]
    for got in (
        jax.vmap(lambda w, g: kernel(w, g, 3))(weights, groups),
        kernel(weights, groups[:, None], 3),
    ):
        np.testing.assert_allclose(got if kernel is gj.group_mass else np.exp(got), want, rtol=1e-5)


def test_discrete_kernels_under_jit_and_vmap():
    keys, logits = jax.random.split(jax.random.key(0)), jnp.array([[0, -jnp.inf], [-jnp.inf, 0]])
    draw = jax.jit(jax.vmap(lambda k, w: gj.sample_predictions(k, [[1, 2]], log_weights=w)))
    assert draw(keys, logits).tolist() == [[1], [2]]
    allocate = jax.jit(jax.vmap(lambda total, w: gj.allocate_draws(total, log_weights=w)))
    assert allocate(jnp.array([3, 4]), logits).tolist() == [[3, 0], [0, 4]]
    balance = jax.jit(jax.vmap(lambda groups: jnp.exp(gj.balanced_prior(groups, 2))))
    np.testing.assert_allclose(
        balance(jnp.array([[0, 0, 1], [0, 1, 1]])), [[0.25, 0.25, 0.5], [0.5, 0.25, 0.25]]
    )


def test_new_values_of_eta_and_n_compile_nothing(caplog):
    def call_all(eta, n):
        gj.gibbs(jnp.zeros(11), eta, n=n)
        gj.gibbs(np.full(11, eta / 7 if eta < np.inf else 0.0), eta, n=n)
        gj.oracle_bound(jnp.zeros(11), eta, n=n)
        gj.gibbs_from_losses(jnp.zeros((2, 11)), eta)

    with jax.log_compiles():
        call_all(1.0, 10)
        assert "Compiling" in caplog.text
        caplog.clear()
        for eta, n in [(0, 3), (2.5, 2**40), (np.inf, 7.5), (np.float32(3), np.int64(4))]:
            call_all(eta, n)
    assert "Compiling" not in caplog.text
