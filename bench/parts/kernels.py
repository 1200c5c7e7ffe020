"""Every kernel beside plain jitted JAX, at everyday sizes, and the time of its first call."""

from functools import partial

import jax
import numpy as np

import gibbsjax as gj
from bench import tables
from bench.peers import plain_kernels as plain
from bench.race import Twins, print_races

SHAPES = [(1276, 34), (20_000, 8), (60_000, 30), (1500, 300)]
GROUPS, MEMBERS, DRAWS = 4, 4, 1_000_003
# Plain float32 loses this much of a gradient that passes through a KL.
KL_TOLERANCE = 0.02


def mixture_twins(name, table, logits, gradient_in=1, **options):
    def ours(table, logits):
        return getattr(gj, name)(table, log_weights=logits)

    return Twins(ours, getattr(plain, name), (table, logits), gradient_in, **options)


def group_twins(name, values, count=GROUPS):
    groups = np.random.default_rng(0).permutation(np.arange(values.shape[-1]) % count)
    ours, theirs = (
        partial(getattr(gj, name), num_groups=count),
        partial(getattr(plain, name), count=count),
    )
    return Twins(ours, theirs, (values, groups), 0)


def twins_on(rows, columns):
    """Every kernel on a table of this shape. Those that take no table get as many candidates."""
    table, logits = tables.forecasters(rows, columns), tables.log_weights(columns)
    predictions, _ = tables.forecasts(rows, columns)
    rng = np.random.default_rng(0)
    available = (rng.random(table.shape) < 0.9) | (np.arange(columns) == 0)
    cells, groups = table.ravel(), np.arange(table.size) % GROUPS
    log_probs = np.asarray(jax.nn.log_softmax(table.reshape(-1, MEMBERS, columns)))
    problem, key = (-table, 0.7, logits), jax.random.key(0)

    def gibbs(risks, eta, logits):
        return gj.gibbs(risks, eta, n=1, prior_logits=logits)

    return {
        "gibbs": Twins(gibbs, plain.gibbs, problem, 1, KL_TOLERANCE),
        "gibbs(...).weights": Twins(lambda *x: gibbs(*x).weights, plain.gibbs_weights, problem, 1),
        "gibbs_from_losses": Twins(
            lambda losses, eta, logits: gj.gibbs_from_losses(losses, eta, prior_logits=logits),
            plain.gibbs_from_losses,
            (-table, 3 / rows, logits),
            1,
        ),
        "mixture_risk": mixture_twins("mixture_risk", table, logits),
        "mixture_log_loss": mixture_twins("mixture_log_loss", table, logits),
        "mixture_log_loss, by row": mixture_twins("mixture_log_loss", table, predictions, (0, 1)),
        "responsibilities": mixture_twins("responsibilities", table, logits),
        "log_responsibilities": mixture_twins("log_responsibilities", table, logits),
        "decompose": mixture_twins("decompose", table, logits, tolerance=KL_TOLERANCE),
        "decompose_risk": mixture_twins("decompose_risk", table, logits, tolerance=KL_TOLERANCE),
        "linear_pool": mixture_twins("linear_pool", log_probs, tables.log_weights(MEMBERS)),
        "log_pool": mixture_twins("log_pool", log_probs, tables.log_weights(MEMBERS)),
        "group_mass": group_twins("group_mass", np.exp(table)),
        "group_log_mass": group_twins("group_log_mass", table),
        "split_prior": Twins(
            gj.split_prior, plain.split_prior, (logits[:GROUPS], groups, 0.1 + np.exp(cells)), 0
        ),
        "balanced_prior": Twins(
            partial(gj.balanced_prior, num_groups=GROUPS),
            partial(plain.balanced_prior, count=GROUPS),
            (groups,),
        ),
        "oracle_bound": Twins(
            lambda risks, eta, logits: gj.oracle_bound(risks, eta, n=1, prior_logits=logits),
            plain.oracle_bound,
            problem,
            2,
        ),
        "mixture_bound": Twins(
            lambda risks, logits: gj.mixture_bound(risks, log_weights=logits),
            lambda risks, logits: plain.oracle_bound(risks, 1, logits),
            (-table, logits),
            1,
        ),
        "pac_bayes_bound": Twins(
            lambda risks, logits: gj.pac_bayes_bound(risks, log_weights=logits, n=1000),
            partial(plain.pac_bayes_bound, n=1000),
            (np.exp(cells), cells),
            (0, 1),
            KL_TOLERANCE,
        ),
        "predict": mixture_twins("predict", predictions, logits),
        "predict, with gaps": Twins(
            lambda x, logits, available: gj.predict(x, log_weights=logits, available=available),
            plain.predict_available,
            (predictions, logits, available),
            1,
        ),
        "sample_predictions": Twins(
            lambda x, logits: gj.sample_predictions(key, x, log_weights=logits),
            partial(plain.sample_predictions, key),
            (predictions, logits),
        ),
        "allocate_draws": Twins(
            lambda logits: gj.allocate_draws(DRAWS, log_weights=logits),
            partial(plain.allocate_draws, DRAWS),
            (table[:, 0],),
        ),
    }


def main():
    by_shape = [twins_on(*shape) for shape in SHAPES]
    cases = {name: [twins[name] for twins in by_shape] for name in by_shape[0]}
    print_races("Kernels against plain JAX, on 43,000 to 1,800,000 cells", cases, ("jit", "grad"))
