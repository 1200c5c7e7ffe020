"""The kernels on tables that outgrow the cache, against textbook JAX and `torch.compile`."""

from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np

import gibbsjax as gj
from bench import tables
from bench.clock import median_seconds
from bench.markdown import figure, mean_and_worst, print_header, print_row
from bench.parts.kernels import group_twins, mixture_twins
from bench.peers import plain_kernels as plain
from bench.peers import torch_kernels
from bench.race import Twins, check, finished, race

SHAPES = [(2_700_011, 5), (800_029, 17), (160_001, 83), (2503, 5003)]
REAL_CELLS, ETAS, BUDGET = 12_000_000, 100, 0.3
RISK = "`mixture_risk` with gradient"


def large_tables():
    """A name, log densities and log weights."""
    for rows, columns in SHAPES:
        yield "forecasters", tables.forecasters(rows, columns), tables.log_weights(columns)
    yield "near -1,000", tables.documents(250_007, 50), tables.log_weights(50, spread=100)
    for name, table in tables.real_tables().items():
        yield name, tables.resampled(table, REAL_CELLS), tables.log_weights(table.shape[1])


def risk_of(table, logits):
    return gj.mixture_risk(table, log_weights=logits)


def sweep_twins(table):
    """From nearly uniform weights to nearly all on the best candidate, with gradients in eta."""
    risks = -np.maximum(table, np.quantile(table[:1000], 0.2)).mean(0, dtype=float)
    gaps = jnp.asarray((risks - risks.min()) / np.ptp(risks))

    def with_gradients(sweep):
        def run(table, etas):
            losses, back = jax.vjp(lambda etas: sweep(table, -etas[:, None] * gaps), etas)
            return losses, *back(jnp.ones_like(losses))

        return run

    ours, theirs = map(with_gradients, (jax.vmap(risk_of, (None, 0)), plain.sweep))
    return Twins(ours, theirs, (table, np.geomspace(0.01, 50, ETAS)), tolerance=0.01)


def risk_speed_ups(table, logits):
    """Over textbook JAX and over PyTorch, with our milliseconds and temporary memory."""
    arguments = jnp.asarray(table), jnp.asarray(logits)
    ours, textbook = (jax.jit(jax.value_and_grad(f, 1)) for f in (risk_of, plain.mixture_risk))
    ours = ours.lower(*arguments).compile()
    runs = {
        "ours": finished(ours, *arguments),
        "textbook": finished(textbook, *arguments),
        "torch": torch_kernels.risk_and_gradient(table, logits),
    }
    for peer in ("textbook", "torch"):
        check(runs["ours"](), runs[peer](), tolerance=0.01)
    seconds = median_seconds(runs, BUDGET)
    speed_ups = {
        f"{RISK}, against textbook JAX": seconds["textbook"] / seconds["ours"],
        f"{RISK}, against `torch.compile`": seconds["torch"] / seconds["ours"],
    }
    memory = ours.memory_analysis().temp_size_in_bytes / table.nbytes
    return speed_ups, f"{seconds['ours'] * 1e3:.1f} ms, {memory:.0%}"


def other_speed_ups(table, logits):
    count = max(2, round(table.shape[1] ** 0.7 / 1.5))
    by_row = np.random.default_rng(0).standard_normal(table.shape, "float32") + logits
    # The textbook formulas give NaN for a group or a responsibility of zero.
    finite = np.maximum(table, -1e4)
    jobs = {
        "`mixture_log_loss` by row, both gradients": (
            mixture_twins("mixture_log_loss", table, by_row, (0, 1)),
            "grad",
        ),
        f"{ETAS} etas with gradients, against a matrix product": (sweep_twins(table), "jit"),
        "`decompose`": (mixture_twins("decompose", finite, logits), "jit"),
        "`group_mass`": (
            group_twins("group_mass", np.exp(table - table.max(1, keepdims=True)), count),
            "jit",
        ),
        "`group_log_mass`": (group_twins("group_log_mass", finite, count), "jit"),
    }
    return {job: race(*twins, BUDGET).speed_up for job, twins in jobs.items()}


def main():
    names, costs, speed_ups = [], [], defaultdict(list)
    for name, table, logits in large_tables():
        table, logits = table.astype("float32"), logits.astype("float32")
        of_risk, cost = risk_speed_ups(table, logits)
        for job, speed_up in (of_risk | other_speed_ups(table, logits)).items():
            speed_ups[job].append(speed_up)
        names.append(f"{name}, {len(table):,} x {table.shape[1]:,}")
        costs.append(cost)
        jax.clear_caches()

    print_header("Speed-ups on large tables", "job", "mean (worst)", *names)
    for job, ratios in speed_ups.items():
        print_row(job, mean_and_worst(ratios), *map(figure, ratios))
    print_row(f"{RISK}: time, and temporaries / table", "", *costs)
