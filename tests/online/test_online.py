"""The online rules: their formulas, their guarantees and their corners."""

import inspect
import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import online_reference as reference
import pandas as pd
import public_tables
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from online_reference import RULES
from scipy.special import logsumexp, softmax

import gibbsjax as gj
from gibbsjax import online

each_rule = pytest.mark.parametrize("name", RULES)
PRIOR = np.array([0.1, 0.2, 0.3, 0.4])
LOGITS = np.log(PRIOR)


def stream(seed=0):
    """Thirty rounds, in which the last expert joins late."""
    rng = np.random.default_rng(seed)
    awake = rng.random((30, 4)) < 0.7
    awake[:, 0], awake[:10, 3], awake[0, 1] = True, False, True
    return rng.random((30, 4)), rng.random(30), awake


@each_rule
def test_weights_follow_the_formula_with_sleeping_experts(name, dtype):
    losses, _, awake = stream()
    unread = np.where(awake, losses, np.nan)
    got = online.run(RULES[name](), unread, prior_logits=LOGITS, awake=awake).weights
    assert got.dtype == dtype
    want = reference.run(name, PRIOR, losses, awake)
    assert_allclose(got, want, atol=1e-11 if dtype == "float64" else 2e-5)


@each_rule
def test_a_forecast_charges_sleepers_its_own_loss_and_resumes(name):
    table, targets, awake = stream(1)
    want = reference.run(
        name,
        PRIOR,
        (table - targets[:, None]) ** 2,
        awake,
        lambda time, weights, _: (weights @ table[time] - targets[time]) ** 2,
    )
    with jax.enable_x64():
        rule, halves = RULES[name](), []
        state = rule.init(LOGITS)
        for half in (slice(15), slice(15, 30)):
            *result, state = online.forecast(
                rule, table[half], targets[half], awake=awake[half], state=state
            )
            halves.append(result)
    predictions, weights = map(np.concatenate, zip(*halves, strict=True))
    assert_allclose(weights, want, atol=1e-11)
    assert_allclose(predictions, (want * table).sum(1))


@each_rule
def test_steps_drop_into_a_users_own_scan(name):
    losses, _, awake = stream()
    rule = RULES[name]()

    def step(state, round_):
        return rule.update(state, *round_), rule.weights(state, round_[1])

    state, weights = jax.lax.scan(step, rule.init(LOGITS), (losses, awake))
    assert_allclose(weights, reference.run(name, PRIOR, losses, awake), atol=2e-5)
    assert sum(leaf.size for leaf in jax.tree.leaves(state)) <= 4 * 4


OPERA = {
    "EWA": lambda own: online.hedge(own["eta"]),
    "FS": lambda own: online.fixed_share(own["eta"], own["alpha"]),
    "BOA": lambda own: online.boa(),
    "MLpol": lambda own: online.ml_poly(),
}


@pytest.mark.parametrize("data", ["electric_load", "regional_load"])
@pytest.mark.parametrize("linearize", [False, True])
@pytest.mark.parametrize("name", ["EWA", "EWA_prior", "FS", "BOA", "MLpol"])
def test_operas_predictions(data, linearize, name):
    record = json.loads(public_tables.path(f"{data}.json").read_text())
    frame = pd.read_csv(public_tables.path(record["table"]))
    peer = record["peers"][f"opera_R_1.2.2_{name}{'_gradient' * linearize}"]
    table = frame[record["experts"]].to_numpy()
    logits = np.log(np.arange(table.shape[1]) + 1) * ("prior" in name)
    with jax.enable_x64():
        rule = OPERA[name.split("_")[0]](peer["parameters"])
        got = online.forecast(
            rule, table, frame["y"].to_numpy(), linearize=linearize, prior_logits=logits
        )
        assert_allclose(rule.weights(got.state), peer["final_weights"], atol=1e-8)
    assert_allclose(got.predictions, peer["predictions"], rtol=1e-9)


def sequences(rule):
    """Losses in [0, 1]: from an adversary who sees the weights, a trap for leaders, and chance."""

    def punish(state, _):
        weights = rule.weights(state)
        losses = (weights >= jnp.sort(weights)[2]).astype(weights.dtype)
        return rule.update(state, losses), losses

    adversary = jax.lax.scan(punish, rule.init(np.zeros(4)), length=2000)[1]
    trap = np.tile([[0.0, 1, 1, 1], [1, 0, 1, 1]], (1000, 1))
    trap[0, :2] = 0, 0.5
    rng = np.random.default_rng(0)
    drifting = rng.random((2000, 4)) < np.repeat(
        [[0.2, 0.5, 0.5, 0.6], [0.6, 0.5, 0.2, 0.5]], 1000, 0
    )
    return np.stack([adversary, trap, drifting, rng.random((2000, 4)) ** [1, 1, 1.1, 2]])


@each_rule
def test_published_regret_bounds(name):
    rounds, log_count, eta, alpha = 2000, np.log(4), 0.07, 1 / 1999
    rule = {"hedge": online.hedge(eta), "fixed_share": online.fixed_share(eta, alpha)}.get(name)
    rule = rule or RULES[name]()
    losses = sequences(rule)
    weights = np.asarray(jax.vmap(lambda own: online.run(rule, own).weights)(losses), float)
    regrets = (weights * losses).sum(2, keepdims=True) - losses
    total, variance = regrets.sum(1), (regrets**2).sum(1)
    if name == "fixed_share":  # Against the best expert before a change, and the best after it.
        before = regrets.cumsum(1)
        total = (before.max(2) + (total[:, None] - before).max(2)).max(1)
    switching = 2 * log_count - np.log(alpha) - (rounds - 2) * np.log1p(-alpha)
    bound = {
        "hedge": log_count / eta + eta * rounds / 8,
        "fixed_share": switching / eta + eta * rounds / 8,
        "adahedge": np.sqrt(rounds * log_count) + 4 / 3 * log_count + 2,
        # Of Wintenberger's second-order form. His theorem has another rate than opera's variant.
        "boa": 2 * np.sqrt(variance * log_count)
        + np.log(1 + np.log(rounds) / 2) * np.sqrt(variance / log_count)
        + 4,
        "ml_poly": np.sqrt(4 * (1 + np.log(1 + rounds)) * (1 + variance)),
    }[name]
    assert (total <= bound).all()
    assert np.max(bound) < rounds / 4  # Following the leader has twice that regret on the trap.


def test_hedge_is_gibbs_and_under_log_loss_is_bayes():
    densities, groups = stream()[0][:, [0, 1, 2, 0, 0]], np.array([0, 1, 2, 0, 0])
    with jax.enable_x64():
        options = {"loss": lambda density, _: -jnp.log(density)}
        got = online.forecast(online.hedge(1.0), densities, np.zeros(30), **options)
        assert_allclose(got.weights[20], gj.gibbs_from_losses(-np.log(densities[:20]), 1).weights)
    totals, loss = -np.log(densities).sum(0), -np.log(got.predictions).sum()
    assert_allclose(loss, -logsumexp(-totals, b=0.2))
    assert (loss <= totals[:3] - np.log(np.bincount(groups) / 5)).all()


@pytest.mark.parametrize("name", ["hedge", "fixed_share", "boa", "ml_poly"])
def test_a_split_or_an_expert_that_is_ruled_out_changes_no_forecast(name):
    table, targets, _ = stream()
    split = np.column_stack([table, table[:, 0], np.full(30, np.nan)])
    with jax.enable_x64(), np.errstate(divide="ignore"):
        got, want = (
            online.forecast(RULES[name](), own, targets, linearize=True, prior_logits=np.log(prior))
            for own, prior in ((split, [0.03, 0.2, 0.3, 0.4, 0.07, 0]), (table, PRIOR))
        )
    assert_allclose(got.predictions, want.predictions, rtol=1e-9)


@each_rule
def test_a_terrible_expert_comes_back_in_float32(name):
    losses = np.repeat(np.eye(2, dtype="float32"), [100_000, 150_000], 0)
    weights = online.run(RULES[name](), losses).weights
    assert weights[99_999, 0] < 0.06
    assert weights[-1, 0] > 0.94


@pytest.mark.parametrize("name", ["fixed_share", "ml_poly"])
def test_an_expert_with_a_tiny_prior_takes_over_in_float32(name):
    losses = np.tile(np.array([20, 0], "float32"), (30, 1))
    got = online.run(RULES[name](), losses, prior_logits=[0, -200]).weights
    want = reference.run(name, np.exp([0, -200]), losses.astype(float), np.ones((30, 2), bool))
    assert want[:, 1].max() > 0.9
    assert_allclose(got, want, atol=1e-4)


def test_hedge_keeps_small_steps_beside_large_totals():
    losses = np.repeat(
        np.array([[1, 0], [0, 1], [1e-4, 0]], "float32"), [100_000, 100_000, 50_000], 0
    )
    assert_allclose(online.run(online.hedge(1.0), losses).weights[-1], softmax([-5, 0]), rtol=1e-3)


@each_rule
def test_huge_losses_and_idle_rounds(name):
    losses, _, awake = stream()
    rule = RULES[name]()

    def weights(losses, awake, rule=rule):
        return np.asarray(online.run(rule, losses, prior_logits=LOGITS, awake=awake).weights)

    want = weights(losses, awake)
    assert_allclose(weights(losses + 1e8, awake), want, atol=2e-5)
    scaled = {"hedge": online.hedge(0.7e-25), "fixed_share": online.fixed_share(0.7e-25, 0.05)}
    assert_allclose(weights(1e25 * losses, awake, scaled.get(name, rule)), want, atol=2e-5)
    idle = weights(np.insert(losses, 5, np.nan, 0)[:30], np.insert(awake, 5, False, 0)[:30])
    assert_allclose(idle, np.insert(want, 5, 0, 0)[:30], atol=1e-6)
    assert not weights(losses, awake & [True, True, False, True])[:, 2].any()
    losses[3, 0] = np.nan
    assert np.isnan(weights(losses, awake)[4:, 0]).all()


@each_rule
def test_a_traced_prior_that_is_not_valid_gives_nan(name):
    run = jax.jit(lambda losses, logits: online.run(RULES[name](), losses, prior_logits=logits))
    assert np.isnan(run(np.ones((20, 8)), np.r_[np.nan, np.zeros(7)]).weights).all()


def test_infinite_losses():
    losses = [[np.inf, 0, 0], [1, 1, 1], [np.inf] * 3, [0, 0, 0]]
    awake = np.array([[True, True, False]] + [[True] * 3] * 3)
    got = online.run(online.hedge(1.0), losses, awake=awake).weights
    assert_allclose(got[1:], [[0, 0.5, 0.5], [0, 0.5, 0.5], [0, 0, 0]])
    got = online.run(online.fixed_share(1.0, 0.3), losses, awake=awake).weights
    assert_allclose(got[1::2], [[0.1, 0.45, 0.45], [1 / 3] * 3], rtol=1e-6)
    assert_allclose(
        online.run(online.hedge(np.inf), [[0, 0, 1]] * 4, awake=awake).weights[3], [0.5, 0.5, 0]
    )
    for rule in (online.adahedge(), online.boa(), online.ml_poly()):
        with pytest.raises(ValueError, match=r"finite .* losses\[0, 0\] is inf"):
            online.run(rule, losses)
        assert np.isnan(jax.jit(online.run)(rule, np.array(losses)).weights[1]).any()


@each_rule
def test_gradients_through_a_forecast_with_gaps(name):
    table, targets, awake = stream(2)
    awake[7], targets[12] = False, np.nan
    table, scored = np.where(awake, table, np.nan), awake.any(1) & ~np.isnan(targets)

    def loss(rule, logits):
        got = online.forecast(
            rule, table, targets, linearize=True, prior_logits=logits, awake=awake
        )
        return ((got.predictions[scored] - targets[scored]) ** 2).sum(), got

    with jax.enable_x64():
        point = RULES[name](), LOGITS
        measure = jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True))
        (_, got), slopes = measure(*point)
        direction = jax.tree.map(lambda x: 1e-6 * np.cos(7 * x), point)
        up, down = (
            measure(*jax.tree.map(lambda x, d, s=sign: x + s * d, point, direction))[0][0]
            for sign in (1, -1)
        )
        along = sum(map(jnp.vdot, jax.tree.leaves(slopes), jax.tree.leaves(direction)))
        assert_allclose(along, (up - down) / 2, rtol=1e-4)
    assert_array_equal(np.isnan(got.predictions), np.arange(30) == 7)


def test_new_values_of_eta_and_alpha_are_not_traced_again():
    table, targets, _ = stream()
    loss = chex.assert_max_traces(lambda prediction, target: abs(prediction - target), n=1)
    first, second = (
        online.forecast(online.fixed_share(eta, eta / 9), table, targets, loss=loss, linearize=True)
        for eta in (1, 2.5)
    )
    assert (first.predictions[1:] != second.predictions[1:]).all()


@each_rule
def test_log_weights_are_those_of_the_weights(name):
    losses, _, awake = stream()
    rule = RULES[name]()
    got = online.run(rule, np.where(awake, losses, np.nan), prior_logits=LOGITS, awake=awake)
    assert_allclose(np.exp(got.log_weights), reference.run(name, PRIOR, losses, awake), atol=2e-5)
    last = rule.log_weights(got.state, awake[-1])
    assert_allclose(np.exp(last), rule.weights(got.state, awake[-1]), atol=1e-6)


@each_rule
def test_weights_follow_the_formula_when_nobody_sleeps(name):
    table, targets, _ = stream(3)
    losses = (table - targets[:, None]) ** 2
    got = online.run(RULES[name](), losses, prior_logits=LOGITS)
    want = reference.run(name, PRIOR, losses, np.ones((30, 4), bool))
    assert_allclose([got.weights, np.exp(got.log_weights)], [want, want], atol=2e-5)


@pytest.mark.parametrize("rule", [online.hedge, lambda eta: online.fixed_share(eta, 0)])
def test_log_loss_is_exact_where_the_weights_underflow(rule):
    log_densities = np.array([[0, -120], [-200, 0]], "float32")

    def total(eta):
        log_weights = online.run(rule(eta), -log_densities).log_weights
        return gj.mixture_log_loss(log_densities, log_weights=log_weights).sum()

    assert_allclose(jax.jit(jax.value_and_grad(total))(1.0), [120 + np.log(2), 120], rtol=1e-6)


@pytest.mark.parametrize("name", ["hedge", "fixed_share", "ml_poly"])
def test_a_nan_prediction_means_asleep(name):
    table, targets, awake = stream(1)
    forecast = jax.jit(lambda table: online.forecast(RULES[name](), table, targets))
    for present in awake, np.ones_like(awake):
        want = reference.run(
            name,
            np.full(4, 0.25),
            (table - targets[:, None]) ** 2,
            present,
            lambda time, weights, _: (weights @ table[time] - targets[time]) ** 2,
        )
        got = forecast(np.where(present, table, np.nan))
        assert_allclose([got.weights, np.exp(got.log_weights)], [want, want], atol=2e-5)
        assert_allclose(got.predictions, (want * table).sum(1), atol=2e-5)


def test_an_invalid_rule_in_a_batch_has_no_derivative():
    def last(eta, losses):
        return online.run(online.hedge(eta), losses).weights[-1, 0]

    batch = jax.jit(jax.vmap(jax.value_and_grad(last, (0, 1)), (0, None)))
    values, slopes = jax.device_get(batch(np.array([0.1, -1, np.nan]), stream()[0]))
    assert np.isnan(values).tolist() == [False, True, True]
    for slope in slopes:
        assert slope[0].any()
        assert not slope[1:].any()


def test_a_missing_target_teaches_nothing():
    table, targets, _ = stream()
    got = online.forecast(
        online.fixed_share(1.0, 0.1), table, np.where(np.arange(30) == 4, np.nan, targets)
    )
    assert_array_equal(got.weights[5], got.weights[4])
    assert (got.weights[6] != got.weights[5]).all()


def test_alpha_has_a_slope_at_zero_and_rules_batch():
    losses = stream()[0]

    def last(alpha):
        return online.run(online.fixed_share(1.0, alpha), losses).weights[-1, 0]

    with jax.enable_x64():
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(last)))(jnp.array([0, 1e-8, 1, 1.5]))
        assert_allclose(slopes[0], (values[1] - values[0]) / 1e-8, rtol=1e-5)
    assert_allclose(np.asarray(values)[[0, 2, 3]], [softmax(-losses[:-1].sum(0))[0], 0.25, np.nan])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: online.hedge(-1), "eta must be 0 or more"),
        (lambda: online.fixed_share(1, 2), "alpha must be from 0 to 1"),
        # Unwrapped, as users have it: the tests' own type checks would come first.
        (lambda: inspect.unwrap(online.run)(online.hedge, [[0]]), "rule must be a rule"),
        (lambda: online.run(online.boa(), [[0, 1]], awake=[[1, 0]]), "awake must hold booleans"),
        (lambda: online.run(online.boa(), [[0]], state=online.hedge(1).init([0])), "same kind"),
        (
            lambda: online.run(online.boa(), [[0]], prior_logits=[0], state=online.boa().init([0])),
            "not both",
        ),
        (
            lambda: online.forecast(online.boa(), [[0, 1]], [1, 2]),
            r"targets must have shape \(1,\)",
        ),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
