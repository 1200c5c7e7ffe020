"""The statements, examples, pitfalls and exercises of the two texts that gibbsjax implements.

Four-digit figures are the texts', corrected where they were rounded too early.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gibbsjax as gj

INF = np.inf


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(np.array(x, float)).tolist()


def assert_four_digits(got, want):
    assert_allclose(got, want, rtol=0, atol=5.1e-5)


def assert_same(got, want):
    assert_allclose(got, want, rtol=2e-6, atol=1e-7)


def aggregate(fit, predictions):
    return gj.predict([predictions], log_weights=fit.log_weights)[0]


class TestDuplicates:
    def test_weights_come_from_mean_losses(self):
        losses, prior = np.array([[0.1, 0.9, 0.4], [0.3, 0.1, 0.8]]), np.array([0.2, 0.3, 0.5])
        masses = prior * np.exp(-1.5 * 2 * losses.mean(0))
        fit = gj.gibbs_from_losses(losses, 1.5, prior_logits=log(prior))
        assert_same(fit.weights, masses / masses.sum())
        assert_same(fit.log_partition, np.log(masses.sum()))

    def test_two_predictors(self):
        fit = gj.gibbs([0.2, 0.5], 2, n=1)
        assert_four_digits(2 * fit.weights * jnp.exp(fit.log_partition), [0.6703, 0.3679])
        assert_four_digits(fit.weights, [0.6457, 0.3543])
        assert_four_digits(aggregate(fit, [0, 1]), 0.3543)

    def test_listing_one_twice_changes_the_aggregate(self):
        fit = gj.gibbs([0.2, 0.2, 0.5], 2, n=1)
        assert_four_digits(gj.group_mass(fit.weights, [0, 0, 1]), [0.7847, 0.2153])
        assert_four_digits(aggregate(fit, [0, 0, 1]), 0.2153)
        assert_same(
            gj.group_mass(gj.gibbs([0.2, 0.2, 0.5], 0, n=1).weights, [0, 0, 1]), [2 / 3, 1 / 3]
        )

    def test_splitting_its_mass_does_not(self):
        whole = gj.gibbs([0.2, 0.5], 2, n=1, prior_logits=log([0.4, 0.6]))
        logits = gj.split_prior(log([0.4, 0.6]), [0, 0, 1], [1, 3, 1])
        split = gj.gibbs([0.2, 0.2, 0.5], 2, n=1, prior_logits=logits)
        assert_same(jnp.exp(logits), [0.1, 0.3, 0.6])
        assert_four_digits(whole.weights * jnp.exp(whole.log_partition), [0.2681, 0.2207])
        assert_four_digits(split.weights * jnp.exp(split.log_partition), [0.0670, 0.2011, 0.2207])
        assert_same(split.weights[:2] / split.weights[:2].sum(), [0.25, 0.75])
        for fit, groups in ((whole, [0, 1]), (split, [0, 0, 1])):
            assert_four_digits(jnp.exp(fit.log_partition), 0.4889)
            assert_four_digits(gj.group_mass(fit.weights, groups), [0.5485, 0.4515])
            assert_four_digits(aggregate(fit, groups), 0.4515)

    def test_a_split_keeps_the_law_of_the_randomised_predictor(self):
        fit = gj.gibbs([0.2, 0.2, 0.5], 2, n=1, prior_logits=log([0.1, 0.3, 0.6]))
        table = np.tile([0, 0, 1], (100_000, 1))
        draws = gj.sample_predictions(jax.random.key(0), table, log_weights=fit.log_weights)
        assert abs(draws.mean() - 0.4515) < 0.006  # Four standard errors.

    def test_which_oracle_penalty_changes(self):
        assert_four_digits(gj.oracle_bound([0.2, 0.4], 1, n=10), [0.2693, 0.4693])
        risks, groups = [0.2] * 5 + [0.4], [0] * 5 + [1]
        assert_four_digits(gj.oracle_bound(risks, 1, n=10, groups=groups), [0.2182, 0.5792])
        logits = gj.balanced_prior(groups)
        assert_same(jnp.exp(logits), [0.1] * 5 + [0.5])
        bounds = gj.oracle_bound(risks, 1, n=10, prior_logits=logits, groups=groups)
        assert_four_digits(bounds, [0.2693, 0.4693])

        original = aggregate(gj.gibbs([0.2, 0.4], 1, n=10), [0, 1])
        assert_same(aggregate(gj.gibbs(risks, 1, n=10, prior_logits=logits), groups), original)
        assert aggregate(gj.gibbs(risks, 1, n=10), groups) < original / 4

    def test_a_copy_cannot_lower_the_least_risk(self):
        for risks in ([0.2, 0.4], [0.2, 0.2, 0.2, 0.4], [0.2, 0.4, 0.4]):
            assert_same(gj.gibbs(risks, INF, n=10).expected_risk, 0.2)

    def test_exercise_three_copies_keep_the_total(self):
        whole = gj.gibbs([0.3, 0.1], 1, n=7, prior_logits=log([0.3, 0.7]))
        split = gj.gibbs([0.3, 0.3, 0.3, 0.1], 1, n=7, prior_logits=log([0.05, 0.1, 0.15, 0.7]))
        assert_same(split.weights[:3], float(whole.weights[0]) * np.array([1, 2, 3]) / 6)

    def test_exercise_one_of_four_is_listed_twice(self):
        prior = gj.gibbs(np.zeros(5), 0, n=1).weights
        assert_same(gj.group_mass(prior, [0, 0, 1, 2, 3]), [0.4, 0.2, 0.2, 0.2])

    def test_exercise_equal_sample_risks_are_not_equal_functions(self):
        # The target is 0. Only the first row is in the sample, and there the two tables agree.
        copies, strangers = np.array([[1, 1, 2], [1, 1, 2]]), np.array([[1, 1, 2], [1, 9, 2]])
        log_weights = gj.gibbs_from_losses(copies[:1] ** 2, 1).log_weights
        seen, unseen = gj.predict(strangers, log_weights=log_weights) - gj.predict(
            copies, log_weights=log_weights
        )
        assert seen == 0
        assert unseen > 3

    def test_exercise_the_group_bound_beats_any_one_copy(self):
        arguments = {"risks": [0.2, 0.2, 0.4], "eta": 1, "n": 10, "prior_logits": log([1, 3, 4])}
        by_group = gj.oracle_bound(**arguments, groups=[0, 0, 1])[0]
        assert_same(gj.oracle_bound(**arguments)[:2] - by_group, np.log([4, 4 / 3]) / 10)
        assert gj.gibbs(**arguments).expected_risk < by_group

    def test_exercise_the_aggregates_risk_survives_a_split_only(self):
        def risk(columns, logits):
            table = np.array(log([[0.8, 0.2], [0.7, 0.4], [0.1, 0.9]]))[:, columns]
            fit = gj.gibbs_from_losses(-table, 1, prior_logits=logits)
            return gj.mixture_risk(table, log_weights=fit.log_weights)

        assert_same(risk([0, 0, 1], gj.balanced_prior([0, 0, 1])), risk([0, 1], None))
        assert abs(risk([0, 0, 1], None) - risk([0, 1], None)) > 1e-3


class TestLogLoss:
    # Three mass functions on three outcomes, one in each column, and the true distribution.
    densities = np.array([[0.6, 0.1, 0.3], [0.3, 0.2, 0.3], [0.1, 0.7, 0.4]])
    truth = np.array([0.6, 0.3, 0.1])
    weights = np.array([0.05, 0.75, 0.2])
    risks = -truth @ np.log(densities)

    def population(self, weights):
        return gj.decompose_risk(
            log(self.densities), log_weights=log(weights), row_weights=self.truth
        )

    def test_the_mixture_is_a_distribution_and_responsibilities_share_it(self):
        arguments = {"log_densities": log(self.densities), "log_weights": log(self.weights)}
        mixture = np.exp(-gj.mixture_log_loss(**arguments))
        assert_same(mixture, self.densities @ self.weights)
        assert_same(mixture.sum(), 1)
        assert_same(
            np.divide(gj.responsibilities(**arguments), self.weights),
            self.densities / mixture[:, None],
        )

    def test_no_weight_or_no_density_means_no_responsibility(self):
        shares = gj.responsibilities(log([0.5, 0, 0.3]), log_weights=log([0, 0.5, 0.5]))
        assert shares.tolist() == [0, 0, 1]

    def test_pointwise_and_population_identity(self):
        shares = self.densities * self.weights / (self.densities @ self.weights)[:, None]
        expected_loss = -(shares * np.log(self.densities)).sum(1)
        kl = (shares * np.log(shares / self.weights)).sum(1)
        want = np.array([expected_loss + kl, expected_loss, kl])
        assert_same(gj.decompose(log(self.densities), log_weights=log(self.weights)), want)
        assert_same(self.population(self.weights), want @ self.truth)

    def test_guarantee_against_every_component(self):
        bounds = gj.mixture_bound(self.risks, log_weights=log(self.weights))
        assert_same(bounds, self.risks - np.log(self.weights))
        assert (self.population(self.weights).log_loss < bounds).all()

    def test_uniform_weights_cost_log_m(self):
        bound = gj.mixture_bound(self.risks, log_weights=[0, 0, 0]).min()
        assert_same(bound, self.risks.min() + np.log(3))
        assert self.population([1, 1, 1]).log_loss < bound

    def test_the_guarantee_holds_at_a_zero_density(self):
        bounds = gj.mixture_bound([INF, np.log(2)], log_weights=[0, 0])
        assert bounds[0] == INF
        assert_same(gj.mixture_log_loss(log([0, 0.5]), log_weights=[0, 0]), bounds[1])

    def test_pitfall_the_identity_fails_with_the_mixtures_own_weights(self):
        parts, average = self.population(self.weights), self.weights @ self.risks
        assert average + parts.kl > parts.log_loss + 0.1
        assert parts.log_loss < average  # Jensen's inequality does hold.

    @pytest.mark.parametrize("weight", [0.01, 0.5, 0.99])
    def test_pitfall_no_floor_on_the_weight_removes_the_penalty(self, weight):
        risk = gj.mixture_risk(log([[1, 0]]), log_weights=log([weight, 1 - weight]))
        assert_same(risk, -np.log(weight))  # The best member's risk is 0.

    def test_pitfall_an_infinite_loss_without_responsibility_is_left_out(self):
        parts = gj.decompose(log([0, 0.5]), log_weights=[0, 0])
        assert_same(parts, np.log([4, 2, 2]))
