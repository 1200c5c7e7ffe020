"""Blocks, tiles and matrix products, against the high-precision reference.

A large table is drawn from a few prototype rows, for which the reference is affordable.
"""

from functools import cache, partial
from itertools import product

import jax
import numpy as np
import pytest
import reference
from accuracy import assert_accurate

import gibbsjax as gj

INF = np.inf
# Several blocks that do not divide the rows, transposed and not.
NARROW, WIDE = (9001, 5), (1203, 33)
each_shape = pytest.mark.parametrize("shape", [NARROW, WIDE], ids=str)
pytestmark = pytest.mark.usefixtures("small_cache")
ORDINARY = 6
PRIORS = ["spread", "peaked", "padded"]


@cache
def logits_for(prior, columns):
    logits = np.random.default_rng(1).normal(size=columns)
    if prior == "peaked":
        logits[1:] -= [60, 300, *np.full(columns - 3, 25)]
    if prior == "padded":
        logits[2] = -INF
    return logits.astype("float32")


@cache
def prototypes(prior, columns):
    rng = np.random.default_rng(0)

    def noise(scale=1.0):
        return scale * rng.normal(size=columns)

    def only(column, value, others):
        return np.where(np.arange(columns) == column, value, others)

    rows = [noise() - 6 for _ in range(ORDINARY)] + [
        noise() - 800,
        noise() + 800,
        noise() - 1e6,
        noise(30) - 200,
        noise(1e-5) - 2,
        np.full(columns, -3.3),
        -abs(noise(1e-7)),
        only(0, -INF, noise() - 6),
        only(1, -1.5, -INF),
        only(3, 0.0, -INF),
        only(2, -0.5, noise() - 1000),
        only(4, -3.0, noise(1e-4) - 12),
        only(1, -3e38, noise() - 6),
    ]
    table = np.array(rows, "float32")
    table[:, logits_for(prior, columns) == -INF] = np.nan
    return table


@cache
def expected(prior, columns):
    """Each prototype's results, and the gradient of its loss in the logits."""
    arguments = prototypes(prior, columns), logits_for(prior, columns)
    want = reference.mixture(*arguments)
    weights = reference.gibbs(np.zeros(columns), 0, arguments[1])["weights"]
    return want, weights - want["responsibilities"]


def layouts(rows, kinds):
    """Which prototype each row is: all kinds mixed, then one hard row alone at each edge."""
    rng = np.random.default_rng(2)
    yield rng.integers(kinds, size=rows)
    yield np.full(rows, ORDINARY)
    for place in (0, rows // 3, rows // 3 + 1, rows - 1):
        layout = rng.integers(ORDINARY, size=rows)
        layout[place] = ORDINARY + 10
        yield layout


def problems(shape, dtype):
    rows, columns = shape
    for prior in PRIORS:
        table, logits = prototypes(prior, columns).astype(dtype), logits_for(prior, columns)
        for layout in layouts(rows, len(table)):
            yield table[layout], logits.astype(dtype), layout, *expected(prior, columns)


@pytest.mark.parametrize("shape", [NARROW, WIDE, (2051, 5)], ids=str)
def test_every_row_is_accurate(shape, dtype):
    kernels = gj.decompose, gj.mixture_log_loss, gj.responsibilities
    everything = jax.jit(lambda table, w: [kernel(table, log_weights=w) for kernel in kernels])
    for table, logits, layout, want, _ in problems(shape, dtype):
        parts, loss, shares = everything(table, logits)
        for name, got in parts._asdict().items():
            assert_accurate(name, got, want[name][layout])
        assert_accurate("log_loss", loss, want["log_loss"][layout], slack=64)
        assert_accurate("responsibilities", shares, want["responsibilities"][layout])


@pytest.mark.parametrize("shape", [NARROW, (2051, 5)], ids=str)
def test_every_row_has_accurate_gradients(shape):
    def summed(table, logits):
        return gj.decompose(table, log_weights=logits).kl.sum()

    gradient = jax.jit(jax.grad(summed, (0, 1)))
    for prior in PRIORS:
        table, logits = prototypes(prior, 5), logits_for(prior, 5)
        layout, want = np.arange(shape[0]) % len(table), kl_gradients(prior)
        got = jax.device_get(gradient(table[layout], np.broadcast_to(logits, shape)))
        for found, argument in zip(got, want, strict=True):
            for row in range(-len(table), 0):
                assert_accurate("gradient", found[row], want[argument]["kl"][layout[row]])


@cache
def kl_gradients(prior):
    return reference.mixture_derivatives(prototypes(prior, 5), logits_for(prior, 5))


@each_shape
@pytest.mark.parametrize("weighted", [False, True])
def test_the_risk_and_its_gradient(weighted, shape, dtype):
    counts = np.random.default_rng(3).integers(4, size=shape[0]) if weighted else None

    @jax.jit
    def both_ways(logits, table, counts):
        risk = partial(gj.mixture_risk, table, row_weights=counts)
        return risk(log_weights=logits), *jax.value_and_grad(lambda w: risk(log_weights=w))(logits)

    for table, logits, layout, want, gradients in problems(shape, dtype):
        if weighted:
            table[counts == 0] = np.nan
        shares = np.bincount(layout, counts, len(gradients))
        shares = shares / shares.sum()
        *values, gradient = both_ways(logits, table, counts)
        for value in values:
            assert_accurate("log_loss", value, shares @ want["log_loss"], slack=64)
        assert_accurate("gradient", gradient, shares @ gradients, slack=64)


@each_shape
def test_a_sweep_redoes_the_rows_on_which_its_product_underflows(shape, dtype):
    rows, columns = shape
    priors = ["spread", "peaked", "spread", "peaked"]
    batch = np.stack([logits_for(prior, columns) for prior in priors]).astype(dtype)
    sweep = jax.jit(jax.vmap(jax.value_and_grad(risk_of), (0, None)))
    assert "dot_general" in sweep.lower(batch, np.zeros(shape, dtype)).as_text()

    kinds = prototypes("spread", columns).astype(dtype)
    for layout in layouts(rows, len(kinds)):
        shares = np.bincount(layout, minlength=len(kinds)) / rows
        values, gradients = jax.device_get(sweep(batch, kinds[layout]))
        for member, prior in enumerate(priors):
            want, slopes = expected(prior, columns)
            assert_accurate("log_loss", values[member], shares @ want["log_loss"], slack=64)
            assert_accurate("gradient", gradients[member], shares @ slopes, slack=64)

    alone = jax.jit(jax.vmap(risk_of, (0, None)))(batch, kinds[layout])
    assert_accurate("log_loss", alone, values, slack=64)

    table = kinds[np.zeros(rows, int)]
    table[-1, 2], batch[0, 2] = np.nan, -INF
    assert np.isnan(sweep(batch, table)[0]).tolist() == [False, True, True, True]
    table[-1] = -INF
    values, gradients = sweep(batch, table)
    assert np.isposinf(values).all()
    assert np.isfinite(gradients).all()


def risk_of(logits, table):
    return gj.mixture_risk(table, log_weights=logits)


@pytest.mark.parametrize("prior", PRIORS)
def test_a_large_batch_of_gibbs_problems(prior, dtype):
    risks, logits = abs(prototypes(prior, 5)[:-1]), logits_for(prior, 5)
    betas = 2.0 ** np.array([-INF, -60, -17, -1, 0, 5, 40])
    pairs = [(row, beta) for row in risks for beta in betas]
    want = [reference.gibbs(row, beta, logits) for row, beta in pairs]
    layout = np.arange(NARROW[0]) % len(pairs)
    risks, betas = (np.array(x, dtype)[layout] for x in zip(*pairs, strict=True))

    for name, got in gj.gibbs(risks, betas, n=1, prior_logits=logits)._asdict().items():
        assert_accurate(name, got, np.stack([w[name] for w in want])[layout])


@pytest.mark.parametrize("num_groups", [4, 300])
def test_group_sums_of_a_large_batch(num_groups, dtype):
    table, groups = prototypes("spread", 33), np.arange(33) % 3 * (num_groups // 3)
    want = np.stack([reference.group_log_mass(row, groups, num_groups) for row in table])
    for layout in layouts(2003, len(table)):
        got = gj.group_log_mass(table[layout].astype(dtype), groups, num_groups)
        assert_accurate("group_log_mass", got, want[layout])

    weights = np.random.default_rng(4).random((2003, 33)).astype(dtype)
    for corner in (0.5, INF, np.nan):
        weights[-1, 0] = corner
        want = np.stack([weights[:, groups == g].sum(1, dtype=float) for g in range(num_groups)], 1)
        np.testing.assert_allclose(gj.group_mass(weights, groups, num_groups), want, rtol=1e-6)


def test_rows_that_are_large_but_do_not_overflow():
    """Adding a logit to these in float32 would round off more than a responsibility may lose."""
    table = np.random.default_rng(5).normal(-78, 0.5, (20, 5)).astype("float32")
    logits = np.log([0.3, 0.1, 0.25, 0.15, 0.2]).astype("float32")
    got, want = gj.responsibilities(table, log_weights=logits), reference.mixture(table, logits)
    np.testing.assert_allclose(got, want["responsibilities"], rtol=1e-6)


def test_a_group_with_members_on_both_sides_of_underflow():
    log_weights = np.tile(np.array([-87.0, -87.5, -88, 0], "float32"), (9001, 1))
    got = gj.group_log_mass(log_weights, [0, 0, 0, 1])
    assert_accurate(
        "group_log_mass",
        np.asarray(got)[7],
        reference.group_log_mass(log_weights[7], np.array([0, 0, 0, 1]), 2),
    )


@pytest.mark.parametrize("kernel", [gj.mixture_log_loss, gj.responsibilities, gj.mixture_risk])
@each_shape
def test_one_nan_is_never_lost(kernel, shape):
    table, logits = np.zeros(shape, "float32"), np.zeros(shape[1], "float32")
    for table[1100, 3], logits[3] in product([np.nan, INF], [0, -500]):
        is_nan = np.isnan(kernel(table, log_weights=logits))
        assert is_nan.all() if kernel is gj.mixture_risk else is_nan[1100].all()
        assert is_nan.sum() == is_nan.size // (1 if kernel is gj.mixture_risk else len(table))


def test_one_impossible_row_is_infinite_and_has_no_gradient():
    table = np.random.default_rng(5).normal(size=NARROW).astype("float32")
    table[-1] = -INF
    shares = np.exp(table[:-1]) / np.exp(table[:-1]).sum(1, keepdims=True, dtype=float)
    value, gradient = jax.jit(jax.value_and_grad(risk_of))(np.zeros(5, "float32"), table)
    assert value == INF
    assert_accurate("gradient", gradient, (0.2 - shares).sum(0) / len(table), slack=64)
