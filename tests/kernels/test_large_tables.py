"""Shortcuts, repairs and block edges, against the high-precision reference.

A large table is drawn from a few prototype rows, for which the reference is affordable.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from accuracy import assert_accurate

import gibbsjax as gj

INF = np.inf
# Several blocks that do not divide the rows, transposed and not, and a table of one block.
SHAPES = [(70_001, 5), (20_011, 28), (501, 5)]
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
    arguments = prototypes(prior, columns), logits_for(prior, columns)
    return reference.mixture(*arguments), reference.mixture_gradients(*arguments)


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


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_row_is_accurate(shape, dtype):
    for table, logits, layout, want, _ in problems(shape, dtype):
        for name, got in gj.decompose(table, log_weights=logits)._asdict().items():
            assert_accurate(name, got, want[name][layout])
        loss = gj.mixture_log_loss(table, log_weights=logits)
        assert_accurate("log_loss", loss, want["log_loss"][layout])
        shares = gj.responsibilities(table, log_weights=logits)
        assert_accurate("responsibilities", shares, want["responsibilities"][layout])


@pytest.mark.parametrize("shape", SHAPES[1:], ids=str)
@pytest.mark.parametrize("field", gj.Decomposition._fields)
@pytest.mark.sampled(every=5)
def test_every_row_has_accurate_gradients(field, shape, dtype):
    def summed(table, logits):
        if field == "log_loss":
            return gj.mixture_log_loss(table, log_weights=logits).sum()
        return getattr(gj.decompose(table, log_weights=logits), field).sum()

    gradient = jax.jit(jax.grad(summed, (0, 1)))
    for table, logits, layout, _, want in problems(shape, dtype):
        by_table, by_logits = gradient(table, np.broadcast_to(logits, shape))
        for row in np.unique(layout, return_index=True)[1]:
            label = f"prototype {layout[row]}"
            assert_accurate(
                "gradient", by_table[row], want["table"][field][layout[row]], label=label
            )
            assert_accurate(
                "gradient", by_logits[row], want["logits"][field][layout[row]], label=label
            )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.sampled(every=5)
def test_means_and_their_gradient(weighted, shape, dtype):
    counts = np.random.default_rng(3).integers(4, size=shape[0]) if weighted else None
    risk = jax.jit(
        jax.value_and_grad(lambda w, t: gj.mixture_risk(t, log_weights=w, row_weights=counts))
    )
    for table, logits, layout, want, gradients in problems(shape, dtype):
        if weighted:
            table[counts == 0] = np.nan
        shares = np.bincount(layout, counts, len(want["kl"])) / (
            counts.sum() if weighted else shape[0]
        )
        value, gradient = risk(logits, table)
        alone = gj.mixture_risk(table, log_weights=logits, row_weights=counts)
        for got in (value, alone):
            assert_accurate("log_loss", got, shares @ want["log_loss"], slack=64)
        assert_accurate("gradient", gradient, shares @ gradients["logits"]["log_loss"], slack=64)
        parts = gj.decompose_risk(table, log_weights=logits, row_weights=counts)
        for name, got in parts._asdict().items():
            assert_accurate(name, got, shares @ want[name], slack=64)


@pytest.mark.parametrize("shape", SHAPES[:2], ids=str)
@pytest.mark.sampled(every=3)
def test_one_batch_member_needs_the_fallback(shape, dtype):
    rows, columns = shape
    table, layout = prototypes("spread", columns).astype(dtype), np.arange(rows) % ORDINARY
    layout[-1] = ORDINARY + 10
    priors = ["spread", "peaked", "spread"]
    batch = np.stack([logits_for(prior, columns) for prior in priors]).astype(dtype)
    table, shares = table[layout], np.bincount(layout, minlength=len(table)) / rows

    risk = jax.value_and_grad(lambda w: gj.mixture_risk(table, log_weights=w))
    values, gradients = jax.vmap(risk)(batch)
    mapped = jax.vmap(lambda w: gj.decompose(table, log_weights=w).kl)(batch)
    broadcast = gj.decompose(table, log_weights=batch[:, None]).kl
    for member, prior in enumerate(priors):
        want, slopes = expected(prior, columns)
        assert_accurate("log_loss", values[member], shares @ want["log_loss"], slack=64)
        assert_accurate(
            "gradient", gradients[member], shares @ slopes["logits"]["log_loss"], slack=64
        )
        assert_accurate("kl", mapped[member], want["kl"][layout])
        assert_accurate("kl", broadcast[member], want["kl"][layout])


@pytest.mark.parametrize("prior", PRIORS)
def test_a_large_batch_of_gibbs_problems(prior, dtype):
    risks, logits = abs(prototypes(prior, 5)[:-1]), logits_for(prior, 5)
    betas = 2.0 ** np.array([-INF, -60, -17, -1, 0, 5, 40])
    pairs = [(row, beta) for row in risks for beta in betas]
    want = [reference.gibbs(row, beta, logits) for row, beta in pairs]
    layout = np.arange(70_001) % len(pairs)
    risks, betas = (np.array(x, dtype)[layout] for x in zip(*pairs, strict=True))

    broadcast = gj.gibbs(risks, betas, n=1, prior_logits=logits)
    mapped = jax.vmap(lambda r, b: gj.gibbs(r, b, n=1, prior_logits=logits))(risks, betas)
    for result in (broadcast, mapped):
        for name, got in result._asdict().items():
            assert_accurate(name, got, np.stack([w[name] for w in want])[layout])


@pytest.mark.parametrize("num_groups", [4, 300])
def test_group_sums_of_a_large_batch(num_groups, dtype):
    table, groups = prototypes("spread", 28), np.arange(28) % 3 * (num_groups // 3)
    want = np.stack([reference.group_log_mass(row, groups, num_groups) for row in table])
    for layout in layouts(20_011, len(table)):
        got = gj.group_log_mass(table[layout].astype(dtype), groups, num_groups)
        assert_accurate("group_log_mass", got, want[layout])

    weights = np.random.default_rng(4).random((20_011, 28)).astype(dtype)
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
    log_weights = np.tile(np.array([-87.0, -87.5, -88, 0], "float32"), (40_000, 1))
    got = gj.group_log_mass(log_weights, [0, 0, 0, 1])
    assert_accurate(
        "group_log_mass",
        got[7],
        reference.group_log_mass(log_weights[7], np.array([0, 0, 0, 1]), 2),
    )


@pytest.mark.parametrize("kernel", [gj.mixture_log_loss, gj.responsibilities, gj.mixture_risk])
@pytest.mark.parametrize("logit", [0.0, -500.0])
def test_one_nan_is_never_lost(kernel, logit):
    table = np.zeros((70_001, 5), "float32")
    table[40_000, 3] = np.nan
    spoilt = np.isnan(kernel(table, log_weights=[0, 0, 0, logit, 0]))
    assert spoilt.all() if kernel is gj.mixture_risk else spoilt[40_000].all()
    assert spoilt.sum() == spoilt.size // (1 if kernel is gj.mixture_risk else len(table))


def test_one_impossible_row_is_infinite_and_has_no_gradient():
    table = np.random.default_rng(5).normal(size=(70_001, 5)).astype("float32")
    risk = jax.value_and_grad(lambda w, t: gj.mixture_risk(t, log_weights=w))
    _, others = risk(jnp.arange(5.0), table[:-1])
    table[-1] = -INF
    value, gradient = risk(jnp.arange(5.0), table)
    assert value == INF
    assert_accurate("gradient", gradient, others * 70_000 / 70_001, slack=64)
    assert [x[-1] for x in gj.decompose(table, log_weights=jnp.arange(5.0))] == [INF, INF, 0]


@pytest.mark.parametrize("weighted", [False, True])
def test_gibbs_from_ten_million_float32_losses(weighted):
    rng = np.random.default_rng(6)
    shared = 5 + rng.standard_normal((10_000_019, 1), "float32")
    losses = shared + np.float32(1e-4) * rng.standard_normal((len(shared), 4), "float32")
    losses[:, 0] += 3
    counts = rng.integers(3, size=len(losses)) if weighted else np.ones(len(losses))
    totals = counts @ losses.astype(float)
    want = reference.gibbs(totals, 1, np.zeros(4))
    got = gj.gibbs_from_losses(losses, 1.0, row_weights=counts if weighted else None)
    assert want["weights"][1:].min() > 0.1
    np.testing.assert_allclose(got.weights, want["weights"], rtol=1e-5)
    np.testing.assert_allclose(got.log_partition, want["log_partition"], rtol=1e-5)
    np.testing.assert_allclose(got.expected_risk, want["expected_risk"] / counts.sum(), rtol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU works in blocks")
@pytest.mark.parametrize(
    "shape", [(3_400_003, 3), (1_250_003, 8), (500_009, 21), (200_003, 50), (1301, 8000)], ids=str
)
@pytest.mark.parametrize(
    "kernel",
    [
        lambda w, t: gj.mixture_risk(t, log_weights=w),
        jax.grad(lambda w, t: gj.mixture_risk(t, log_weights=w)),
        lambda w, t: gj.decompose(t, log_weights=w),
    ],
    ids=["risk", "gradient", "decompose"],
)
@pytest.mark.sampled(every=4)
def test_temporary_memory_is_a_small_part_of_the_table(kernel, shape):
    arguments = (jax.ShapeDtypeStruct(s, "float32") for s in (shape[1:], shape))
    memory = jax.jit(kernel).lower(*arguments).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 0.1 * 4 * shape[0] * shape[1]
