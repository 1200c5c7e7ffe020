"""The published hard cases: values, gradients and second derivatives, computed with 600 digits."""

import json
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from accuracy import assert_accurate

import gibbsjax as gj

PATH = Path(__file__).parents[3] / "shared" / "cases" / "exact.json"
CASES = json.loads(PATH.read_text()) if PATH.exists() else []

pytestmark = pytest.mark.skipif(not CASES, reason="the shared cases are absent")


def outputs(kind, x):
    if kind == "gibbs":
        return gj.gibbs(x["risks"], x["eta"], n=x["n"], prior_logits=x["prior_logits"])._asdict()
    table, logits = x["log_densities"], x["logits"]
    return {
        **gj.decompose(table, log_weights=logits)._asdict(),
        "responsibilities": gj.responsibilities(table, log_weights=logits),
    }


@partial(jax.jit, static_argnums=0)
def derivatives(kind, x, directions):
    """Gradients and Hessian-vector products of each summed output, by input and then output."""

    def jacobian(name, value):
        def sums(value):
            results = outputs(kind, {**x, name: value})
            return {
                key: results[key].sum()
                for key in results
                if "ies" not in key and "weights" not in key
            }

        return jax.jacrev(sums)(value)

    return {
        name: jax.jvp(partial(jacobian, name), (x[name],), (direction,))
        for name, direction in directions.items()
    }


def arrays(numbers, dtype):
    return {
        name: jnp.asarray(np.array(value, float), dtype)
        for name, value in numbers.items()
        if "groups" not in name
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, dtype):
    x = arrays(case["inputs"], dtype)
    got = outputs(case["kind"], x)
    if "groups" in case["inputs"]:
        groups, count = case["inputs"]["groups"], case["inputs"]["num_groups"]
        got["group_log_mass"] = gj.group_log_mass(got["log_weights"], groups, count)
    for name, want in case["expected"].items():
        assert got[name].dtype == dtype
        assert_accurate(name, got[name], want)
    if case["kind"] == "mixture":
        loss = gj.mixture_log_loss(x["log_densities"], log_weights=x["logits"])
        assert_accurate("log_loss", loss, case["expected"]["log_loss"])

    if case.get("grads"):
        directions = {name: jnp.zeros_like(x[name]) for name in x if name != "n"}
        found = derivatives(case["kind"], x, directions | arrays(case["directions"], dtype))
        for order, (rule, section) in enumerate([("gradient", "grads"), ("hvp", "hvp")]):
            for key, want in case[section].items():
                output, argument = key.split("/")
                assert_accurate(rule, found[argument][order][output], want, label=key)
