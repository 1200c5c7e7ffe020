"""The solvers in float64, against other libraries. A first call includes any compilation."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import norm

import gibbsjax as gj
from bench.clock import median_seconds, timed
from bench.markdown import figure, print_header, print_row
from bench.peers import solvers as peers
from bench.race import finished
from bench.tables import forecasters, forecasts

STACKING_SHAPES = [
    (1_276, 34),
    (100_000, 20),
    (100_000, 100),
    (20_000, 500),
    (1_000_000, 40),
    (100, 10_000),
]
# Seconds after which a stacking peer is stopped.
LIMIT = 25
HUB_LEVELS = np.r_[0.01, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.99]


def first_and_later(function, *arguments):
    """The result, the seconds of a later call, and those of the first."""
    jax.clear_caches()
    run = finished(function, *jax.block_until_ready(jax.device_put(arguments)))
    result, first = timed(run)
    return jax.device_get(result), median_seconds({"ours": run})["ours"], first


def require(condition, job):
    if not condition:
        raise SystemExit(f"gibbsjax's answer is worse than it should be: {job}.")


def gap(table, weights):
    """How far the mean log loss can be above its least, worked out here for every entrant alike."""
    densities, weights = np.exp(table - table.max(1, keepdims=True)), np.asarray(weights).clip(0)
    return abs((1 / (densities @ weights) @ densities).max() * weights.sum() / len(table) - 1)


def race_stacking():
    rivals = {"ArviZ": peers.arviz_within}
    if peers.has_mixsqp():
        rivals["mixsqp"] = peers.mixsqp_within
    else:
        print("\nmixsqp is left out. On Debian, install r-cran-mixsqp and libopenblas0-pthread.")
    columns = [f"{name}, s (gap)" for name in rivals]
    print_header("`stack`", "table", "s (gap)", "first call, s", *columns, "speed-up")
    for shape in STACKING_SHAPES:
        table, name = forecasters(*shape), "{:,} x {:,}".format(*shape)
        fit, seconds, first = first_and_later(gj.stack, table)
        require(gap(table, fit.weights) <= 1e-8, f"stack on {name}")
        runs = [(fit.weights, seconds), *(peer(LIMIT, table) for peer in rivals.values())]
        ours, *theirs = (
            f"{figure(r[1])} ({gap(table, r[0]):.0e})" if r else "stopped" for r in runs
        )
        times = [run[1] for run in runs[1:] if run]
        ratio = figure(min(times) / seconds) if times else f"over {figure(LIMIT / seconds)}"
        print_row(name, ours, figure(first), *theirs, ratio)


def quantile_forecasts(rows, columns):
    """Each forecaster states a normal distribution, on series of very different sizes."""
    predictions, outcomes = forecasts(rows, columns)
    rng = np.random.default_rng(0)
    quantiles = predictions[..., None] + rng.uniform(0.6, 2.2, (columns, 1)) * norm.ppf(HUB_LEVELS)
    sizes = rng.lognormal(size=rows)
    return quantiles * sizes[:, None, None], outcomes * sizes, HUB_LEVELS


def other_races():
    """For each: the job, the peer, our later and first seconds, and the peer's seconds."""
    for rows, columns in (2_003, 31), (3_120, 40):
        problem = quantile_forecasts(rows, columns)
        fit, *times = first_and_later(gj.stack_quantiles, *problem)
        least, seconds = peers.highs(*problem)
        require(fit.converged and abs(fit.loss / least - 1) < 1e-6, "stack_quantiles")
        yield f"`stack_quantiles`, {rows:,} x {columns} x 23", "HiGHS", *times, seconds

    tables = np.stack([forecasters(200, 8, seed) for seed in range(1000)])
    fits, *times = first_and_later(jax.jit(jax.vmap(gj.stack)), tables)
    require(max(map(gap, tables, fits.weights)) <= 1e-8, "stack under vmap")
    yield "1,000 stacks of 200 x 8", "ArviZ", *times, sum(peers.arviz(x)[1] for x in tables)

    for rows, columns in (1_276, 34), (100_000, 50):
        seen, table = np.split(forecasters(2 * rows, columns), 2)
        fit, *times = first_and_later(
            lambda x, r, n=rows: gj.fit_eta(x, r, n=n), table, -seen.mean(0)
        )
        least, seconds = peers.scipy_eta(table, -seen.mean(0), rows)
        require(fit.loss <= least + 1e-12, "fit_eta")
        yield f"`fit_eta`, {rows:,} x {columns}", "SciPy", *times, seconds

    seen, tables = np.split(forecasters(44 * 400, 34).reshape(44, 400, 34), [20], axis=1)
    fit, *times = first_and_later(lambda x, r: gj.fit_prior(x, r, n=20), tables, -seen.mean(1))
    least, seconds = peers.scipy_prior(tables, -seen.mean(1), 20)
    penalty = -(fit.prior_logits.mean() + np.log(34)) / tables[..., 0].size
    require(fit.converged and fit.loss + penalty <= least + 1e-8, "fit_prior")
    yield "`fit_prior`, 44 x 380 x 34", "SciPy", *times, seconds

    table = forecasters(10_000, 50)
    table -= table.mean(0)  # Evenly matched, so that the draws differ and can be compared.
    draws, *times = first_and_later(lambda x: gj.bootstrap_weights(jax.random.key(0), x, 1), -table)
    weights, seconds = min(
        (peers.arviz(table, "bb-pseudo-bma") for _ in range(3)), key=lambda r: r[1]
    )
    six_errors = 6 * (2 / 1000 * (draws.mean(0) + 0.003)) ** 0.5
    require((abs(draws.mean(0) - weights) < six_errors).all(), "bootstrap_weights")
    yield "1,000 bootstrap draws, 10,000 x 50", "ArviZ", *times, seconds


def compare_etas(seeds=500, rows=200):
    """The example of docs/tuning.md: normal models of variance 1, on wider and heavier data."""

    def test_losses(past, future):
        losses, later = ((x - jnp.linspace(-6, 6, 13)) ** 2 / 2 for x in (past, future))
        risks = losses.sum(0) - losses, losses.cumsum(0) - losses
        etas = jnp.array([1, *(gj.fit_eta(-losses, own, n=1).eta for own in risks)])
        weights = gj.gibbs(losses.sum(0), etas, n=1).log_weights
        return etas, jax.vmap(lambda own: gj.mixture_risk(-later, log_weights=own))(weights)

    data = 2 * np.random.default_rng(0).standard_t(4, (seeds, 6 * rows, 1))
    etas, losses = jax.device_get(jax.jit(jax.vmap(test_losses))(data[:, :rows], data[:, rows:]))
    columns = "median eta", "nats a row gained on eta = 1", "standard error", "seeds that gain"
    print_header(f"Eta with no held-out set, over {seeds} seeds", "tuning", *columns)
    for column, name in enumerate(["leave-one-out", "prequential"], 1):
        gains = losses[:, 0] - losses[:, column]
        figures = np.median(etas[:, column]), gains.mean(), gains.std(ddof=1) / seeds**0.5
        print_row(name, *map(figure, figures), f"{np.mean(gains > 0):.0%}")


def main():
    with jax.enable_x64():
        race_stacking()
        print_header("Other solvers", "job", "peer", "s", "first call, s", "peer, s", "speed-up")
        for job, peer, seconds, first, theirs in other_races():
            print_row(job, peer, *map(figure, (seconds, first, theirs, theirs / seconds)))
        compare_etas()
