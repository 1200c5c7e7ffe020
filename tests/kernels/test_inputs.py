"""Types, shapes and invalid values. Lists get past the shape annotations to the real checks."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError
from kernel_calls import CALLS, make_inputs

import gibbsjax as gj

INF, NAN = np.inf, np.nan
TABLE, TWO = [[0.0, 1.0], [1.0, 0.0]], [0.0, 1.0]

VALID = {
    gj.gibbs: {"risks": TWO, "eta": 1.0, "n": 2.0, "prior_logits": TWO},
    gj.gibbs_from_losses: {"losses": TABLE, "eta": 1.0, "prior_logits": TWO, "row_weights": TWO},
    gj.oracle_bound: {
        "risks": TWO,
        "eta": 1.0,
        "n": 2.0,
        "prior_logits": TWO,
        "groups": [0, 1],
        "num_groups": 2,
    },
    gj.mixture_bound: {"risks": TWO, "log_weights": TWO, "groups": [0, 1], "num_groups": 2},
    gj.group_mass: {"weights": TWO, "groups": [0, 1], "num_groups": 2},
    gj.group_log_mass: {"log_weights": TWO, "groups": [0, 1], "num_groups": 2},
    gj.split_prior: {
        "group_logits": TWO,
        "groups": [0, 1],
        "shares": [1.0, 1.0],
        "where": [True, True],
    },
    gj.balanced_prior: {"groups": [0, 1], "num_groups": 2, "where": [True, True]},
    gj.mixture_risk: {"log_densities": TABLE, "log_weights": TWO, "row_weights": TWO},
    gj.decompose_risk: {"log_densities": TABLE, "log_weights": TWO, "row_weights": TWO},
    gj.decompose: {"log_densities": TABLE, "log_weights": TWO},
    gj.pac_bayes_bound: {"risks": TWO, "log_weights": TWO, "n": 9.0, "prior_logits": TWO},
    gj.log_responsibilities: {"log_densities": TABLE, "log_weights": TWO},
    gj.linear_pool: {"log_probs": TABLE, "log_weights": TWO},
    gj.log_pool: {"log_probs": TABLE, "log_weights": TWO},
    gj.predict: {"predictions": TABLE, "log_weights": TWO, "available": [[True, True]] * 2},
}

# argument: (value, what the message says)
INVALID = {
    "eta": [(-1.0, "eta is -1"), (NAN, "eta is nan")],
    "n": [(0.0, "n is 0"), (-3.0, "n is -3"), (INF, "n is inf")],
    "risks": [([0, NAN], r"risks\[1\] is nan"), ([-INF, 0], r"risks\[0\] is -inf")],
    "prior_logits": [
        ([-INF, -INF], "prior_logits must have a finite entry"),
        ([0, NAN], r"prior_logits\[1\] is nan"),
        ([INF, 0], r"prior_logits\[0\] is inf"),
    ],
    "group_logits": [
        ([-INF, -INF], "group_logits must be finite"),
        ([0, NAN], r"logits\[1\] is nan"),
    ],
    "row_weights": [
        ([2, -1], r"row_weights\[1\] is -1"),
        ([NAN, 1], r"row_weights\[0\] is nan"),
        ([0, 0], "row_weights must have a positive entry"),
    ],
    "shares": [([1, -1], r"shares\[1\] is -1"), ([1, 0], r"each group, but shares\[1\] is 0")],
    "groups": [([0, 2], r"groups\[1\] is 2"), ([-1, 0], r"groups\[0\] is -1")],
}


def name_of(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize(
    "kernel", [k for k, valid in VALID.items() if INVALID.keys() & valid.keys()], ids=name_of
)
def test_an_invalid_value_raises_or_if_traced_gives_nan_with_derivatives_of_zero(kernel):
    valid = {
        name: np.array(x, "float32" if np.array(x).dtype == float else None)
        for name, x in VALID[kernel].items()
    }
    static = {"num_groups": int(valid.pop("num_groups"))} if "num_groups" in valid else {}

    @jax.jit
    def with_gradients(arguments):
        results, back = jax.vjp(lambda arguments: kernel(**arguments, **static), arguments)
        gradients = jax.tree.leaves(back(jax.tree.map(jnp.exp, results)))
        return jax.tree.leaves(results), [x for x in gradients if x.dtype == "float32"]

    assert all(np.isfinite(x).all() for x in jax.tree.leaves(with_gradients(valid)))
    for name in INVALID.keys() & valid.keys():
        for value, message in INVALID[name]:
            call = partial(kernel, **VALID[kernel] | {name: value})
            for way in (call, jax.jit(call)):
                with pytest.raises(ValueError, match=message):
                    way()
            results, gradients = with_gradients(valid | {name: np.array(value, valid[name].dtype)})
            assert all(np.isnan(x).all() for x in results), (name, value)
            assert not any(np.any(np.asarray(x)) for x in gradients), (name, value)


@pytest.mark.parametrize("size", [3, 100_000])
def test_one_invalid_member_is_named_or_is_alone_in_being_nan(size):
    etas = jax.device_put(np.where(np.arange(size) == 2, -1, 1).astype("float32"))
    with pytest.raises(ValueError, match=r"eta\[2\] is -1"):
        gj.gibbs(TWO, etas, n=1)
    kl = jax.jit(lambda etas: gj.gibbs(jnp.array(TWO), etas, n=1).kl)(etas)
    assert np.isnan(kl).nonzero()[0].tolist() == [2]


def test_masking_an_invalid_problem_leaves_the_gradient_of_the_rest():
    table = np.log([[[0.9, 0.3], [0.5, 0.5]]] * 3, dtype="float32")
    table[2, 0, 0] = NAN
    masks = np.array([[True, True], [False, False], [True, True]])

    def loss(logits):
        risks = jax.vmap(lambda t, m: gj.mixture_risk(t, log_weights=logits, row_weights=m))(
            table, masks
        )
        return jnp.nansum(risks), risks

    gradient, risks = jax.jit(jax.grad(loss, has_aux=True))(np.zeros(2, "float32"))
    assert np.isnan(risks).tolist() == [False, True, True]
    np.testing.assert_allclose(gradient, [-0.125, 0.125], rtol=1e-6)


def test_an_invalid_result_is_still_nan_after_the_callers_exponential():
    masses = jax.jit(lambda shares: jnp.exp(gj.split_prior(TWO, np.arange(8) % 2, shares)))
    assert np.isnan(masses(-np.ones(8))).all()


@pytest.mark.parametrize("num_groups", [3, 200])
def test_a_traced_id_out_of_range_makes_a_large_batch_nan(num_groups):
    groups = np.array([0, 1, 1, 2, num_groups])
    masses = jax.jit(gj.group_mass, static_argnums=2)(np.ones((30_000, 5)), groups, num_groups)
    assert np.isnan(masses).all()


def test_the_index_named_is_the_arguments_own():
    with pytest.raises(ValueError, match=r"risks\[1\] is nan"):
        gj.gibbs([0, NAN], 1, n=1, prior_logits=[[0, -INF], [0, 0]])
    with pytest.raises(ValueError, match=r"prior_logits\[1\] does not"):
        gj.gibbs(TWO, 1, n=1, prior_logits=[[0, -INF], [-INF, -INF]])


def test_invalid_traced_draws_are_not_plausible():
    nobody = jnp.full(2, -INF)
    allocate = jax.jit(lambda total, w: gj.allocate_draws(total, log_weights=w))
    assert allocate(-1, jnp.zeros(2)).tolist() == allocate(3, nobody).tolist() == [-1, -1]
    sample = jax.jit(lambda w: gj.sample_predictions(jax.random.key(0), TABLE, log_weights=w))
    assert np.isnan(sample(nobody)).all()


@pytest.mark.parametrize(
    ("kernel", "name"),
    [(k, name) for k, valid in VALID.items() for name, x in valid.items() if isinstance(x, list)],
    ids=name_of,
)
def test_a_wrong_shape_or_type_is_named(kernel, name):
    for value in ([], [[1, 2], [3]], ["a", "b"], [1j, 2j], [None, None]):
        with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
            kernel(**VALID[kernel] | {name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gj.gibbs(TABLE, [1, 2, 3], n=1), r"risks \(2,\), eta \(3,\)"),
        (
            lambda: gj.decompose(TABLE, log_weights=[0]),
            r"log_weights must have shape \(\.\.\., 2\)",
        ),
        (lambda: gj.mixture_risk(np.zeros((0, 2)), log_weights=TWO), "must have a row"),
        (
            lambda: gj.mixture_risk(TABLE, log_weights=TWO, row_weights=[[1], [2]]),
            r"row_weights must have shape \(2,\)",
        ),
        (lambda: gj.log_pool(TWO, log_weights=TWO), r"log_probs must have shape \(\.\.\., M, C\)"),
        (lambda: gj.balanced_prior([0, 1], where=[1, 0]), "where must hold booleans"),
        (lambda: gj.group_mass(TABLE, [[0, 1]] * 3), r"weights \(2,\), groups \(3,\)"),
        (lambda: gj.group_mass(TWO, [0.0, 1.0]), "groups must hold integers"),
        (lambda: gj.group_mass(TWO, [0, 2**40]), r"groups\[1\] is 1099511627776"),
        (lambda: gj.group_mass(TWO, [0, 0], 0), "num_groups must be from 1"),
        (lambda: jax.jit(gj.balanced_prior)(jnp.arange(2)), "num_groups must be given"),
        (lambda: gj.oracle_bound(TWO, 1, n=1, num_groups=2), "without groups"),
        (lambda: gj.predict(TABLE, log_weights=TWO, available=TABLE), "must hold booleans"),
        (lambda: gj.allocate_draws(2.5, log_weights=TWO), "total must be an integer"),
        (lambda: gj.allocate_draws(2**31, log_weights=TWO), "total must be from 0"),
        (lambda: gj.allocate_draws(1, log_weights=[-INF]), "log_weights must have a finite"),
        (lambda: gj.sample_predictions(jax.random.key(0), [[2**40]], log_weights=[0]), "must fit"),
    ],
)
def test_other_mistakes_are_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_shape_annotations_are_enforced_here():
    with pytest.raises(TypeCheckError):
        gj.mixture_risk(jnp.zeros((3, 2)), log_weights=jnp.zeros(4))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("given", ["bfloat16", "float32"])
def test_64_bit_mode_does_not_widen_the_input(name, given):
    with jax.enable_x64():
        results = jax.eval_shape(CALLS[name][0], make_inputs(7, given))
    assert {result.dtype.name for result in jax.tree.leaves(results)} == {"float32"}


def test_lists_and_numbers_take_the_arrays_precision():
    with jax.enable_x64():
        narrow = partial(gj.gibbs, eta=1.0, n=np.int64(3), prior_logits=TWO)
        assert jax.eval_shape(narrow, np.zeros(2, "float16")).weights.dtype == "float32"
        assert jax.eval_shape(lambda: gj.gibbs([True, False], 1, n=1)).weights.dtype == "float64"


def test_half_precision_is_computed_in_float32():
    table = jnp.linspace(-9, 0, 3000).reshape(1000, 3).astype("bfloat16")
    half, full = (
        gj.mixture_risk(x, log_weights=[0, 1, 2]) for x in (table, table.astype("float32"))
    )
    assert half == full


def test_leading_axes_broadcast():
    rng = np.random.default_rng(0)
    risks, etas, logits = rng.random((400, 1, 3)), rng.random((5, 1, 1)), rng.random((2, 3))
    fit = gj.gibbs(risks, etas, n=[4, 9], prior_logits=logits)
    one = gj.gibbs(risks[7, 0], etas[3, 0, 0], n=9, prior_logits=logits[1])
    for batch, single in zip(fit, one, strict=True):
        assert batch.shape == (5, 400, 2, *single.shape)
        np.testing.assert_allclose(np.asarray(batch)[3, 7, 1], single, rtol=1e-5)
