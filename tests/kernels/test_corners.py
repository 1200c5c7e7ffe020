"""Infinities, zeros and padding: each has a stated value and a gradient that is not NaN."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernel_calls import CALLS, assert_trees_close, make_inputs
from numpy.testing import assert_allclose, assert_array_equal

import gibbsjax as gj

INF, NAN = np.inf, np.nan


@partial(jax.jit, static_argnums=0)
def _with_gradients(function, *arguments):
    outputs, back = jax.vjp(function, *arguments)
    return outputs, back(jax.tree.map(jnp.ones_like, outputs))


def sum_and_gradients(function, *arguments):
    """Every output is summed, infinite or not, so that each sends a gradient back."""
    arrays = (np.array(x, jax.dtypes.canonicalize_dtype(float)) for x in arguments)
    outputs, gradients = jax.device_get(_with_gradients(function, *arrays))
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    return outputs, gradients


def gibbs(risks, eta, logits):
    return gj.gibbs(risks, eta, n=2, prior_logits=logits)


def from_losses(risks, eta, logits):
    return gj.gibbs_from_losses(jnp.stack([risks, risks]), eta, prior_logits=logits)


both_gibbs = pytest.mark.parametrize("weigh", [gibbs, from_losses])


@pytest.mark.parametrize(
    "name", [name for name in CALLS if "group" not in name and "split" not in name]
)
def test_a_candidate_without_weight_or_a_row_of_weight_zero_is_never_read(name):
    x = jax.tree.map(np.array, make_inputs(4, "float32"))
    x.logits[2], x.counts[3] = -INF, 0
    has_row_weights = "risk" in name or name == "gibbs_from_losses"

    def summed(x):
        outputs = CALLS[name][0](x)
        leaves = [leaf.ravel() for leaf in jax.tree.leaves(outputs)]
        return sum(leaf @ np.cos(np.arange(leaf.size, dtype="float32")) for leaf in leaves), outputs

    call = jax.jit(jax.grad(summed, has_aux=True))
    want = call(x)
    for padding in (NAN, INF, -INF, 1e30):
        table = x.table.copy()
        table[:, 2] = padding
        if has_row_weights:
            table[3] = padding
        gradients, outputs = jax.device_get(call(x._replace(table=table)))
        assert not has_row_weights or not (gradients.table[3].any() or gradients.counts[3])
        assert not gradients.table[:, 2].any()
        assert gradients.logits[2] == 0
        assert_trees_close(gradients, want[0], 1e-4)
        for got, expected in zip(*map(jax.tree.leaves, (outputs, want[1])), strict=True):
            assert_allclose(got, expected, rtol=1e-4, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("name", ["gibbs_from_losses", "mixture_risk", "decompose_risk"])
def test_row_weights_are_counts(name):
    x = jax.device_get(make_inputs(4, "float32"))
    repeated = x._replace(table=x.table[np.array([0, 0, 0, 1, 2, 2])], counts=None)
    assert_trees_close(
        CALLS[name][0](x._replace(counts=[3, 1, 2, 0])), CALLS[name][0](repeated), 1e-5
    )


@both_gibbs
@pytest.mark.parametrize("eta", [0, 1, INF])
def test_an_infinite_risk_has_no_weight_but_keeps_its_prior_mass(weigh, eta, dtype):
    fit, (by_risks, _, _) = sum_and_gradients(weigh, [0, INF, INF], eta, np.log([0.25, 0.5, 0.25]))
    assert fit.weights.tolist() == [1, 0, 0]
    assert_allclose(
        [fit.log_partition, fit.expected_risk, fit.kl], [-np.log(4), 0, np.log(4)], rtol=1e-6
    )
    assert by_risks[1] == 0


@both_gibbs
@pytest.mark.parametrize(("least", "log_partition"), [(0.5, -INF), (0, np.log(0.4)), (-0.5, INF)])
def test_infinite_eta_restricts_the_prior_to_the_best(weigh, least, log_partition, dtype):
    arguments = [least, 1, least], INF, np.log([0.1, 0.6, 0.3])
    fit, (_, by_eta, _) = sum_and_gradients(weigh, *arguments)
    for result in (fit, gibbs(*arguments)):
        assert_allclose(result.weights, [0.25, 0, 0.75], rtol=1e-6)
        assert_allclose(result[2:], [log_partition, least, -np.log(0.4)], rtol=1e-6)
    assert by_eta == 0


@both_gibbs
@pytest.mark.parametrize("eta", [0, 1, INF])
def test_all_risks_infinite(weigh, eta, dtype):
    fit, gradients = sum_and_gradients(weigh, [INF] * 3, eta, [0, 1, 2])
    assert [x.tolist() for x in fit] == [[0] * 3, [-INF] * 3, -INF, INF, 0]
    assert not any(gradient.any() for gradient in gradients)


def mixtures(table, logits):
    kernels = gj.decompose, gj.decompose_risk, gj.responsibilities, gj.mixture_risk
    by_weights = gj.mixture_risk(
        jax.lax.stop_gradient(table), log_weights=logits, row_weights=[1, 0]
    )
    return [*(kernel(table, log_weights=logits) for kernel in kernels), by_weights]


@pytest.mark.parametrize(
    ("row", "logits"), [([-INF, -INF], [0, 1]), ([0, -INF], [-INF, 1]), ([0, NAN], [-INF, -INF])]
)
def test_a_row_that_nobody_can_produce(row, logits):
    (parts, means, shares, *risks), gradients = sum_and_gradients(mixtures, [row] * 2, logits)
    assert_array_equal(np.transpose(parts), [[INF, INF, 0]] * 2)
    assert_array_equal([*risks, *means], [INF, INF, INF, INF, 0])
    assert not any(x.any() for x in (shares, *gradients))


def test_a_nan_stays_in_its_group():
    call = partial(gj.group_log_mass, groups=[0, 0, 1])
    masses, (gradient,) = sum_and_gradients(call, [0, NAN, 2])
    assert_array_equal([*masses, *gradient], [NAN, 2, 0, 0, 1])


def test_an_empty_group(dtype):
    def everything(risks, logits):
        groups = {"groups": [0, 0, 1], "num_groups": 3}
        return [
            gj.group_mass(jnp.exp(logits), **groups)[1:],
            gj.group_log_mass(logits, **groups)[1:],
            gj.oracle_bound(risks, 1, n=1, prior_logits=logits, **groups)[1:],
            gj.mixture_bound(risks, log_weights=logits, **groups)[1:],
        ]

    outputs, gradients = sum_and_gradients(everything, [1, 2, 3], [0, 1, -INF])
    assert_array_equal(outputs, [[0, 0], [-INF, -INF], [INF, INF], [INF, INF]])
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize(
    ("risks", "eta", "groups", "want"),
    [
        ([1, 3], 0, None, [INF, INF]),
        ([1, 3], 0, [0, 0], [2]),
        ([1, 3], INF, None, [1, 3]),
        ([1, INF], 1, None, [1 + np.log(2), INF]),
        ([1, INF], 1, [0, 0], [INF]),
        ([1, INF], INF, [0, 1], [1, INF]),
    ],
)
def test_limits_of_the_oracle_bound(risks, eta, groups, want):
    bounds, _ = sum_and_gradients(
        lambda r, e: gj.oracle_bound(r, e, n=1, groups=groups), risks, eta
    )
    assert_allclose(bounds, want, rtol=1e-6)


def test_a_tiny_penalty_over_a_tiny_eta_is_accurate():
    bound = gj.oracle_bound([0, 0, 1], 1e-12, n=1, prior_logits=[0, 0, -30], groups=[0, 0, 1])
    assert_allclose(bound[0], np.exp(-30) / 2 / 1e-12, rtol=1e-5)


def test_split_prior_drops_empty_groups_and_zero_shares(dtype):
    def prior(group_logits, shares):
        return jnp.exp(gj.split_prior(group_logits, [0, 0, 2, 3], shares))

    masses, _ = sum_and_gradients(prior, [0, 9, np.log(3), -INF], [2, 0, 5, 0])
    assert_allclose(masses, [0.25, 0, 0.75, 0], rtol=1e-6)
    assert_allclose(jnp.exp(gj.balanced_prior([4, 1, 4], 9)), [0.25, 0.5, 0.25], rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "by_row"),
    [((2, 3), True), ((9001, 5), False), ((3001, 3, 2, 2), True), ((901, 40, 2), False)],
    ids=str,
)
@pytest.mark.usefixtures("small_cache")
def test_predict_renormalises_over_what_is_available(shape, by_row):
    rng = np.random.default_rng(0)
    predictions, logits = rng.normal(size=shape), rng.normal(size=shape[:2] if by_row else shape[1])
    available = rng.random(shape[:2]) < 0.7
    available[0], available[1:, 0] = False, True
    everyone = np.ones_like(available)

    def mean(mask):
        weights = np.exp(logits) * mask
        return np.einsum(
            "nm,nm...->n...", weights / weights.sum(1, keepdims=True).clip(1e-99), predictions
        )

    assert_allclose(gj.predict(predictions, log_weights=logits), mean(everyone), atol=2e-6)
    want = mean(available)
    want[0], predictions[~available] = NAN, NAN
    got, gradients = sum_and_gradients(
        lambda p, w: gj.predict(p, log_weights=w, available=available), predictions, logits
    )
    assert_allclose(got, want, atol=2e-6)
    assert not gradients[0][~available].any()


def test_sampling_never_picks_a_candidate_without_weight():
    table = np.tile([NAN, 1, NAN, 2, NAN], (100_000, 1))
    logits = [-INF, 1e5, -INF, 1e5 + 1, -INF]
    draws = gj.sample_predictions(jax.random.key(1), table, log_weights=logits)
    assert abs(draws.mean() - 1.731) < 0.006  # Four standard errors.


@pytest.mark.parametrize("total", [0, 1, 2**24 + 1, 2**31 - 1])
@pytest.mark.parametrize("logits", [[0, -INF, 0.3, -90], [-INF, 0, -INF, -INF]])
def test_any_total_is_allocated_in_full(total, logits, dtype):
    counts = np.array(gj.allocate_draws(total, log_weights=logits), "int64")
    assert counts.sum() == total
    quotas = total * np.exp(logits) / np.exp(logits).sum()
    assert (abs(counts - quotas) < 1 + 4 * np.finfo(dtype).eps * quotas).all()


def test_a_tangent_that_is_never_read_may_be_nan():
    def risk(densities, weights):
        return gj.mixture_risk(jnp.log(densities), log_weights=jnp.log(weights))

    point = jnp.array([[0.5, 0, 0.2]]), jnp.array([0.5, 0.5, 0])
    _, slope = jax.jvp(risk, point, (point[0], jnp.zeros(3)))
    assert_allclose(slope, -1, rtol=1e-6)


def test_no_rows_give_no_results():
    assert gj.decompose(np.zeros((0, 3)), log_weights=np.zeros(3)).kl.shape == (0,)
    assert gj.predict(np.zeros((0, 3, 2)), log_weights=np.zeros(3)).shape == (0, 2)


def test_a_large_product_does_not_read_a_candidate_without_weight():
    table = np.tile(np.array([1, 2, 4], "float32"), (30_000, 1))
    for table[-1, 1] in (2, NAN):
        assert_allclose(gj.predict(table, log_weights=[0, -INF, 0]), 2.5, rtol=1e-6)


def test_a_mask_leaves_out_the_padding_of_sequences():
    rng = np.random.default_rng(0)
    table, logits = rng.normal(size=(2, 3, 4, 2))
    mask = np.arange(4) < np.array([[4], [1], [2]])
    table[~mask] = logits[~mask] = NAN
    for log_weights in (logits, logits[:, :1], logits[0, 0]):
        weights = np.exp(np.broadcast_to(log_weights, table.shape)[mask])
        want = -np.log((weights * np.exp(table[mask])).sum(1) / weights.sum(1)).mean()
        assert_allclose(
            gj.mixture_risk(table, log_weights=log_weights, row_weights=mask), want, rtol=1e-5
        )
    assert_allclose(
        gj.decompose_risk(table, log_weights=log_weights, row_weights=mask)[0], want, rtol=1e-5
    )


def test_log_responsibilities_survive_underflow(dtype):
    def call(table, logits):
        return gj.log_responsibilities(table, log_weights=logits)

    got, _ = sum_and_gradients(call, [[-1e4, -1e4 - 900, -INF, NAN], [-INF] * 4], [0, 1, 0, -INF])
    assert_allclose(got, [[0, -899, -INF, -INF], [-INF] * 4], rtol=1e-6)


def pools(log_probs, logits):
    return gj.linear_pool(log_probs, log_weights=logits), gj.log_pool(log_probs, log_weights=logits)


@pytest.mark.parametrize(
    ("logits", "linear", "geometric"),
    [
        ([5, 5, -INF], [0.3, 0.45, 0.25, 0], [1 / 3, 2 / 3, 0, 0]),
        ([-900, 0, -INF], [0.1, 0.4, 0.5, 0], [0.2, 0.8, 0, 0]),
        ([-INF, 0, -INF], [0.1, 0.4, 0.5, 0], [0.1, 0.4, 0.5, 0]),
        ([0, -INF, 0], [0.25, 0.25, 0, 0.5], [0, 0, 0, 0]),
        ([-INF] * 3, [0] * 4, [0] * 4),
    ],
)
def test_a_class_is_ruled_out_by_all_in_one_pool_and_by_any_in_the_other(
    logits, linear, geometric, dtype
):
    with np.errstate(divide="ignore"):
        log_probs = np.log([[0.5, 0.5, 0, 0], [0.1, 0.4, 0.5, 0], [0, 0, 0, 1]])
    log_probs[np.isinf(logits)] = NAN
    got, _ = sum_and_gradients(pools, log_probs, logits)
    assert_allclose(np.exp(got), [linear, geometric], rtol=1e-6)


def test_a_pool_keeps_a_class_that_only_a_tiny_weight_allows():
    (linear, _), _ = sum_and_gradients(
        pools, [[0, -INF, -INF, -INF], [-INF, 0, -INF, -INF], [NAN] * 4], [0, -900, -INF]
    )
    assert linear.tolist() == [0, -900, -INF, -INF]


def test_padding_is_never_read_by_a_prior():
    groups = np.array([[0, 0, 1, 2], [1, -1, 0, 99], [7, 7, 7, 7]])
    where = np.array([[True] * 4, [True, False, True, False], [False] * 4])
    shares = np.where(where, [1, 3, 2, 2], NAN)
    want = np.array([[1, 3, 8, 12], [2, 0, 1, 0], [0] * 4]) / [[24], [3], [1]]

    def prior(logits, shares):
        return jnp.exp(
            jax.vmap(lambda g, s, w: gj.split_prior(logits, g, s, where=w))(groups, shares, where)
        )

    assert_allclose(sum_and_gradients(prior, np.log([1, 2, 3]), shares)[0], want, rtol=1e-6)
    assert_allclose(
        np.exp(gj.split_prior(np.log([1, 2, 3]), groups, shares, where=where)), want, rtol=1e-6
    )
    assert_allclose(
        np.exp(gj.balanced_prior(groups, where=where)),
        [[1 / 6, 1 / 6, 1 / 3, 1 / 3], [0.5, 0, 0.5, 0], [0] * 4],
        rtol=1e-6,
    )


def test_each_row_may_draw_by_its_own_weights():
    logits = np.tile([[0, 1, -INF], [-INF, 0, 0]], (50_000, 1))
    table = np.tile([0, 1, 2], (len(logits), 1))
    draws = np.asarray(gj.sample_predictions(jax.random.key(1), table, log_weights=logits))
    shares = [np.bincount(draws[row::2], minlength=3) / 50_000 for row in (0, 1)]
    assert_allclose(shares, [[0.269, 0.731, 0], [0, 0.5, 0.5]], rtol=0.03)  # Four standard errors.


def test_named_weights_give_named_counts():
    log_weights = {"z": np.log(0.56), "a": np.log(0.37), "never": -INF, "m": np.log(0.07)}
    counts = gj.allocate_draws(10, log_weights=log_weights)
    assert list(counts.items()) == [("z", 5), ("a", 4), ("never", 0), ("m", 1)]
    assert jax.jit(lambda w: gj.allocate_draws(10, log_weights=w))(log_weights) == counts
