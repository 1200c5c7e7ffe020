"""The kernels inside larger models: the first two jobs of docs/recipes.md."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.stats import norm

import gibbsjax as gj
from bench.markdown import figure, print_header, print_row
from bench.peers import models as plain
from bench.race import Twins, race
from gibbsjax import online

# (batch, time, features, experts), and (tokens, models, vocabulary).
HEADS = [(16, 128, 64, 8), (32, 512, 128, 32)]
ENSEMBLES = [(256, 3, 32_000), (2048, 5, 4096)]


def head(params, x, y, mask, devices):
    scores, chosen = jax.lax.top_k(x @ params["gate"], 2)
    route = gj.gibbs(-scores, jnp.exp(params["log_eta"]), n=1)
    means = jnp.take_along_axis(x @ params["experts"], chosen, -1)
    log_densities = norm.logpdf(y[..., None], means, 0.25)
    risk = gj.mixture_risk(log_densities, log_weights=route.log_weights, row_weights=mask)
    load = gj.group_mass(route.weights, devices[chosen], 2).mean((0, 1), where=mask[..., None])
    return risk + jnp.square(load).sum()


def ensemble(log_probs, tokens):
    losses = -jnp.take_along_axis(log_probs, tokens[:, None, None], 2)[..., 0]
    log_weights = online.run(online.fixed_share(1.0, 0.02), losses).log_weights
    return [pool(log_probs, log_weights=log_weights) for pool in (gj.linear_pool, gj.log_pool)]


def head_twins(batch, time, features, experts):
    rng, optimizer = np.random.default_rng(0), optax.adam(0.01)
    gate, means = rng.normal(0, features**-0.5, (2, features, experts)).astype("float32")
    params = {"gate": gate, "experts": means, "log_eta": jnp.zeros(())}
    x, y = rng.normal(size=(batch, time, features)), rng.standard_t(4, (batch, time))
    mask = np.arange(time) < rng.integers(time // 4, time, size=(batch, 1))

    def step(loss, params, state, *data):
        value, gradient = jax.value_and_grad(loss)(params, *data)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, updates), state, value

    arguments = params, optimizer.init(params), x, y, mask, np.arange(experts) % 2
    return Twins(partial(step, head), partial(step, plain.head), arguments)


def ensemble_twins(tokens, models, vocabulary):
    rng = np.random.default_rng(0)
    shared = 3 * rng.standard_normal((tokens, 1, vocabulary), "float32")
    logits = shared + rng.standard_normal((tokens, models, vocabulary), "float32")
    return Twins(ensemble, plain.ensemble, (jax.nn.log_softmax(logits), shared[:, 0].argmax(1)))


def memory(function, arguments):
    """Temporaries and results, as a multiple of the arguments."""
    sizes = jax.jit(function).lower(*arguments).compile().memory_analysis()
    return (sizes.temp_size_in_bytes + sizes.output_size_in_bytes) / sizes.argument_size_in_bytes


def main():
    columns = "job", "shape", "ms", "speed-up", "memory / input", "the same for plain JAX"
    print_header("Inside larger models, against plain JAX", *columns)
    jobs = [("mixture head, training step", head_twins, shape) for shape in HEADS]
    jobs += [("language models, both pools", ensemble_twins, shape) for shape in ENSEMBLES]
    for name, make, shape in jobs:
        twins = make(*shape)
        result = race(twins, budget=0.5)
        sizes = (memory(function, twins.arguments) for function in (twins.ours, twins.plain))
        print_row(name, shape, *map(figure, (1e3 * result.seconds, result.speed_up, *sizes)))
