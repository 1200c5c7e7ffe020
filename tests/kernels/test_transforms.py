"""Every kernel under JAX's transformations, against autodiff of the textbook formula."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from kernel_calls import CALLS, assert_trees_close, make_inputs, scalar

import gibbsjax as gj

ROWS = 301  # Enough to take the pass over rows.
each_kernel = pytest.mark.parametrize("name", CALLS)


def stacked(x, fields=None):
    return x._replace(
        **{
            name: jnp.stack([getattr(x, name), getattr(x, name) * 1.5])
            for name in fields or x._fields
        }
    )


def over_logits(f, x):
    return lambda logits: f(x._replace(logits=logits))


def grad_of_scan(f, x):
    return jax.grad(lambda xs: lax.scan(lambda total, x: (total + f(x), None), 0.0, xs)[0])(
        stacked(x)
    )


NESTINGS = {
    "vmap(grad)": lambda f, x: jax.vmap(jax.value_and_grad(f))(stacked(x)),
    "grad(vmap)": lambda f, x: jax.grad(lambda w: jax.vmap(over_logits(f, x))(w).prod())(
        stacked(x).logits
    ),
    "grad(scan)": grad_of_scan,
    "jvp(grad)": lambda f, x: jax.jvp(jax.grad(f), (x,), (make_inputs(ROWS, x.eta.dtype, 1),)),
    "grad(jvp)": lambda f, x: jax.grad(lambda y: jax.jvp(jax.checkpoint(f), (y,), (x,))[1])(x),
    "vmap(hessian)": lambda f, x: jax.vmap(jax.hessian(over_logits(f, x)))(stacked(x).logits),
}


@each_kernel
@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.sampled(every=5)
def test_nested_transformations(name, nesting):
    with jax.enable_x64():
        x = make_inputs(ROWS, "float64")
        got, want = (
            jax.jit(NESTINGS[nesting], static_argnums=0)(scalar(f), x) for f in CALLS[name]
        )
    assert_trees_close(got, want, 1e-10)


@each_kernel
@pytest.mark.sampled(every=2)
def test_eager_float32_values_and_gradients(name):
    x = make_inputs(7, "float32")
    got, want = ((f(x), jax.grad(scalar(f))(x)) for f in CALLS[name])
    assert_trees_close(got, want, 1e-4)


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
@pytest.mark.parametrize("rows", [(), (ROWS,)])
def test_each_member_may_have_its_own_groups(kernel, rows):
    rng = np.random.default_rng(0)
    weights, groups = rng.random((250, *rows, 5), "float32"), rng.integers(3, size=(250, 5))
    got = jax.vmap(lambda w, g: kernel(w, g, 3))(weights, groups)
    for member in (0, 100, 249):
        np.testing.assert_allclose(
            got[member], kernel(weights[member], groups[member], 3), rtol=1e-5
        )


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
