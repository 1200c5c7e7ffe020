"""Hard cases: values, gradients and Hessian-vector products, against hundreds of digits.

Every case is padded to one shape with candidates and rows that are never read, so that all of
them share a compilation.
"""

import json
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import pytest
import reference
from accuracy import assert_accurate

import gibbsjax as gj

INF = np.inf
ROWS, M = 8, 12
DIRECTION = np.array([0.75, -1, 0.25, 0.5, -0.125])
UNEVEN = [0.3, -1.1, 0.8, 0.0]

# name: (risks, beta, logits). Where beta is 1, the negated risks are also a mixture's row.
CASES = {
    "ordinary": ([0.4, 0.15, 0.9, 0.55], 1, UNEVEN),
    "one candidate": ([0.8], 1, [2.5]),
    "both signs": ([-3.5, -1.25, 2.0], 1, [0.5, 0, 1]),
    "the best is excluded": ([-4e5, 0.52, 0.5, 0.57], 1, [-INF, 0.2, 0, -0.6]),
    "an infinite risk": ([0.4, INF, 0.9, 0.55], 1, UNEVEN),
    "the favourite has infinite risk": ([0.4, 0.15, INF, 0.55], 1e-9, UNEVEN),
    "one survivor": ([INF, 1.75, INF], 1, [0.5, -3, 0]),
    "the prior": ([0.4, 0.15, 0.9, 0.55], 0, UNEVEN),
    "ties at a huge beta": ([0.7, 0.7, 0.8, 0.7], 3e11, [0, -0.5, 6, 1.5]),
    "ties that overturn the prior": ([0.7, 0.7, 90, 0.7], 1, [0, -0.5, 6, 1.5]),
    "one rounding unit apart": ([0.75, 0.75 + 2**-24, 0.75 + 2**-23], 2e7, [0, 1, 0.25]),
    "tiny risks": ([3e-13, 1e-12, 2e-13], 2e12, [0.5, 0, -1]),
    "risks near a million": ([2e6, 2e6 + 0.125, 2e6 + 1.5, 2e6 + 0.75], 1, UNEVEN),
    "logits near a million": ([0.4, 0.15, 0.9], 1, [5e5, 5e5 - 1.25, 5e5 + 0.5]),
    "a tiny beta": ([0.4, 0.15, 0.9, 0.55], 3e-6, UNEVEN),
    "nearly equal risks": ([1.5, 1.5 + 2e-6, 1.5 - 1e-6, 1.5 + 5e-7], 1, UNEVEN),
    "equal risks": ([612.3] * 4, 1, UNEVEN),
    "a loss near zero": ([1e-8, 3e-7, 4e-8, 2e-7], 1, UNEVEN),
    "a confident prior": ([0.2, 2.5, 4.0], 1, [0, -21, -26]),
    "a confident prior, doubted": ([3.5, 0.25, 4.0], 1, [0, -21, -26]),
    "a confident posterior": ([0.2, 31, 44], 1, [0, 1, -0.5]),
    "a tiny prior wins": ([900, 2.5, 750], 1, [0, -300, 0.25]),
    "a tiny prior ties": ([301.5, 2.0, 302.25], 1, [0, -300, 0.25]),
    "a tiny prior on a wild row": ([9e12, 2e12, 7e12], 1, [0, -300, 0.25]),
    "a far minimum without prior": ([-3e4, 0.52, 0.5, 0.57], 20, [-5e6, 0.2, 0, -0.6]),
}

PUBLISHED_FILE = Path(__file__).parents[3] / "shared" / "cases" / "exact.json"
PUBLISHED = json.loads(PUBLISHED_FILE.read_text()) if PUBLISHED_FILE.exists() else []

SHAPES = {"risks": (M,), "prior_logits": (M,), "log_densities": (ROWS, M), "logits": (M,)}
PER_CANDIDATE = ("weights", "log_weights", "responsibilities")


def outputs(x):
    if "risks" in x:
        return gj.gibbs(x["risks"], x["eta"], n=x["n"], prior_logits=x["prior_logits"])._asdict()
    table, logits = x["log_densities"], x["logits"]
    return {
        **gj.decompose(table, log_weights=logits)._asdict(),
        "responsibilities": gj.responsibilities(table, log_weights=logits),
        "mixture_log_loss": gj.mixture_log_loss(table, log_weights=logits),
    }


@jax.jit
def everything(x, directions):
    """The outputs, and of the sum of each its gradients and their change along `directions`."""

    def sums(x):
        return {name: y.sum() for name, y in outputs(x).items() if name not in PER_CANDIDATE}

    return outputs(x), *jax.jvp(jax.jacrev(sums), (x,), (directions,))


def padded(numbers, dtype, fill):
    def pad(name, value):
        value, whole = np.array(value, float), np.full(SHAPES.get(name, ()), fill, dtype)
        whole[tuple(map(slice, value.shape))] = value
        return whole

    return {name: pad(name, value) for name, value in numbers.items() if "groups" not in name}


def check(case, dtype):
    def compare(rule, got, want, **options):
        want = np.array(want, float)
        assert got.dtype == dtype
        assert_accurate(rule, np.asarray(got)[tuple(map(slice, want.shape))], want, **options)

    x = padded(case["inputs"], dtype, -INF)
    run = partial(everything, x)
    still = jax.tree.map(np.zeros_like, x)
    values, gradients, _ = run(still)
    for name, want in case["expected"].items():
        if name == "group_log_mass":
            groups = np.pad(case["inputs"]["groups"], (0, M - len(case["inputs"]["groups"])))
            values[name] = gj.group_log_mass(values["log_weights"], groups, M)
        compare(name, values[name], want)
    if "log_loss" in values:
        compare("log_loss", values["mixture_log_loss"], case["expected"]["log_loss"], slack=64)

    for key, want in (case.get("grads") or {}).items():
        output, argument = key.split("/")
        compare("gradient", gradients[output][argument], want, label=key)
        direction = padded({argument: case["directions"][argument]}, dtype, 0)
        products = run(still | direction)[2]
        compare("hvp", products[output][argument], case["hvp"][key], label=key)
        if output == "log_loss":
            compare("gradient", gradients["mixture_log_loss"][argument], want, slack=64)
            compare("hvp", products["mixture_log_loss"][argument], case["hvp"][key], slack=64)


@cache
def solved(name, kind):
    """One of `CASES` with its answers, laid out as the published ones are."""
    risks, beta, logits = (np.array(x, "float32") for x in CASES[name])
    if kind == "gibbs":
        inputs = {"risks": risks, "eta": beta, "prior_logits": logits}
        expected = reference.gibbs(risks, beta, logits)
        derivatives = partial(reference.gibbs_derivatives, risks, beta, logits)
    else:
        inputs = {"log_densities": -risks[None], "logits": logits}
        expected = reference.mixture(*inputs.values())
        derivatives = partial(reference.mixture_derivatives, *inputs.values())

    def by_key(found):
        return {
            f"{output}/{argument}": value.reshape(x.shape)
            for (argument, x), fields in zip(inputs.items(), found.values(), strict=True)
            for output, value in fields.items()
        }

    return {
        "inputs": inputs | ({"n": 1} if kind == "gibbs" else {}),
        "expected": expected,
        "directions": {key: DIRECTION[: x.size].reshape(x.shape) for key, x in inputs.items()},
        "grads": by_key(derivatives()),
        "hvp": by_key(derivatives(DIRECTION)),
    }


@pytest.mark.parametrize("name", CASES)
def test_gibbs(name, dtype):
    check(solved(name, "gibbs"), dtype)


@pytest.mark.parametrize("name", [name for name, (_, beta, _) in CASES.items() if beta == 1])
def test_mixture(name, dtype):
    check(solved(name, "mixture"), dtype)


@pytest.mark.parametrize("case", PUBLISHED, ids=lambda case: case["name"])
def test_published_case(case, dtype):
    check(case, dtype)
