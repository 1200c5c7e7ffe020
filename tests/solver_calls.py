"""One call of every solver and online rule, on the inputs of `kernel_calls`."""

import jax
import jax.numpy as jnp
import numpy as np

import gibbsjax as gj
from gibbsjax import online

RISKS = np.array([0.3, 0.1, 0.35, 0.2, 0.5], "float32")
LEVELS = np.array([0.2, 0.7], "float32")


def _online(rule):
    def call(x):
        options = {"prior_logits": x.logits, "awake": x.table > -1}
        run = online.run(rule(x), x.table, **options)
        forecast = online.forecast(rule(x), x.table, x.counts, linearize=True, **options)
        return run.weights, forecast.predictions

    return call


# Those whose rows may be split over devices.
TABLE_SOLVERS = {
    "stack": lambda x: gj.stack(
        x.table, row_weights=x.counts, prior_logits=x.logits, strength=x.eta
    )[:3],
    "fit_eta": lambda x: gj.fit_eta(
        x.table - jnp.asarray(RISKS[None], x.table.dtype),
        RISKS,
        n=9,
        prior_logits=x.logits / 9,
        row_weights=x.counts,
    )[:3],
    "stack_squared": lambda x: gj.stack_squared(x.table, x.counts, strength=x.eta)[:3],
    "stack_quantiles": lambda x: gj.stack_quantiles(
        x.table[..., None] + jnp.asarray(LEVELS[None, None], x.table.dtype),
        x.counts - 1,
        LEVELS,
        strength=x.eta,
    )[:3],
    "diversity_prior": lambda x: gj.diversity_prior(x.table, x.eta, row_weights=x.counts),
}

SOLVERS = TABLE_SOLVERS | {
    "fit_prior": lambda x: gj.fit_prior(x.table, RISKS, n=9, prior_logits=x.logits)[:3],
    "bootstrap_weights": lambda x: gj.bootstrap_weights(
        jax.random.key(0), x.table, x.eta, row_weights=x.counts
    ),
    "find_duplicates": lambda x: x.logits * gj.find_duplicates(x.table).astype(x.logits.dtype),
    "pac_bayes_bound": lambda x: gj.pac_bayes_bound(RISKS * x.eta, log_weights=x.logits, n=99),
    "fit_pac_bayes": lambda x: gj.fit_pac_bayes(RISKS * x.eta, n=99, prior_logits=x.logits),
    "hedge": _online(lambda x: online.hedge(x.eta)),
    "fixed_share": _online(lambda x: online.fixed_share(x.eta, x.eta / 9)),
    "adahedge": _online(lambda x: online.adahedge()),
    "boa": _online(lambda x: online.boa()),
    "ml_poly": _online(lambda x: online.ml_poly()),
}
