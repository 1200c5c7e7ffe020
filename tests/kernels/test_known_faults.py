"""Kinds of fault that users of other libraries have met, each with its right answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gibbsjax as gj

INF, NAN = np.inf, np.nan


def test_gibbs_weights_of_nearly_equal_models_are_nearly_equal():
    losses = -np.log([[0.5, 0.49], [0.3, 0.3], [0.4, 0.4]])
    assert_allclose(gj.gibbs_from_losses(losses, 1).weights, [50 / 99, 49 / 99], rtol=1e-6)


def test_runs_of_one_model_do_not_each_get_a_vote():
    groups = [0, 0, 0, 1]
    for logits, want in ((gj.balanced_prior(groups), 0.731059), (None, 0.890768)):
        fit = gj.gibbs([0, 0, 0, 1], 1, n=1, prior_logits=logits)
        assert_allclose(gj.group_mass(fit.weights, groups)[0], want, atol=1e-6)


def test_the_gradient_in_eta_vanishes_at_the_best_temperature():
    def error(eta):
        return (
            gj.predict([[0, 1]], log_weights=gj.gibbs([0, 1], eta, n=1).log_weights)[0] - 0.25
        ) ** 2

    slopes = jax.vmap(jax.grad(error))(jnp.log(jnp.array([2.0, 3.0, 4.0])))
    assert slopes[0] < -0.01
    assert abs(slopes[1]) < 1e-7
    assert slopes[2] > 0.01


def test_a_missing_forecast_is_not_a_zero():
    got = gj.predict(
        [[10, NAN, 20]], log_weights=np.log([0.5, 0.3, 0.2]), available=[[True, False, True]]
    )
    assert_allclose(got, [90 / 7], rtol=1e-6)


def test_one_nan_is_named_or_left_unread():
    with pytest.raises(ValueError, match=r"risks\[1\] is nan"):
        gj.gibbs([1, NAN, 3], 1, n=1)
    fit = gj.gibbs([1, NAN, 3], 1, n=1, prior_logits=[0, -INF, 0])
    assert_allclose(fit.weights, [0.880797, 0, 0.119203], atol=1e-6)


def test_draw_counts_sum_to_the_total():
    assert gj.allocate_draws(10, log_weights=np.log([0.56, 0.37, 0.07])).tolist() == [5, 4, 1]


def test_an_absent_leader_leaves_the_runner_up():
    log_weights = gj.gibbs([1, 1.11, 1.2], 1000, n=1).log_weights
    assert gj.predict([[NAN, 4, 8]], log_weights=log_weights, available=[[False, True, True]]) == 4


def test_empty_groups_have_no_mass():
    got = gj.group_log_mass([np.log(2), np.log(3), -INF], [0, 0, 1], 3)
    assert_allclose(got, [np.log(5), -INF, -INF], rtol=1e-6)


def test_a_zero_weight_gives_no_nan():
    row, logits = np.log([0.2, 0.6, 0.9]), jnp.log(jnp.array([0.5, 0.5, 0]))
    assert_allclose(
        gj.decompose(row, log_weights=logits), [0.916291, 0.785479, 0.130812], atol=1e-6
    )
    assert_allclose(gj.responsibilities(row, log_weights=logits), [0.25, 0.75, 0], rtol=1e-6)
    gradient = jax.grad(lambda w: gj.mixture_log_loss(row, log_weights=w))(logits)
    assert_allclose(gradient, [0.25, -0.25, 0], rtol=1e-6)


def test_the_prior_survives_a_large_loss():
    fit = gj.gibbs(jnp.full(2, 3e7), 1, n=1, prior_logits=np.log([0.25, 0.75]))
    assert_allclose(fit.weights, [0.25, 0.75], rtol=1e-6)


@pytest.mark.parametrize("masked_risk", [0, -1e9, NAN])
def test_float64_is_centred_before_it_is_rounded(masked_risk):
    risks, logits = np.array([*(1000 + np.array([0, 1e-5, 2e-5])), masked_risk]), [0, 0, 0, -INF]
    want = [0.665241, 0.244728, 0.090031, 0]
    table = np.stack([risks + 7, risks - 7])
    for fit in (
        gj.gibbs(risks, 1e5, n=1, prior_logits=logits),
        gj.gibbs(risks.tolist(), 1e5, n=1, prior_logits=logits),
        jax.jit(lambda w: gj.gibbs(risks, 1e5, n=1, prior_logits=w))(jnp.array(logits)),
        gj.gibbs_from_losses(table, 5e4, prior_logits=logits),
    ):
        assert fit.weights.dtype == "float32"
        assert_allclose(fit.weights, want, atol=2e-6)
        assert_allclose([fit.expected_risk, fit.log_partition], [1000, -1e8], rtol=1e-6)


def test_large_integer_losses_are_centred_too():
    fit = gj.gibbs(np.array([2**40, 2**40 + 1]), 1, n=1)
    assert_allclose(fit.weights, [0.731059, 0.268941], atol=1e-6)


@pytest.mark.parametrize("n", [2**32, np.int64(2**32), np.array([2**32])])
def test_n_beyond_32_bit_integers(n):
    assert_allclose(
        gj.gibbs([0, 1], 2.0**-32, n=n).weights.ravel(), [0.731059, 0.268941], atol=1e-6
    )
