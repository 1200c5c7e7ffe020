"""Stacking, judged by its optimality condition recomputed in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from public_tables import stacking_table

import gibbsjax as gj
from gibbsjax.learning import simplex

INF, NAN = np.inf, np.nan
S = np.log([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]])


def tolerance(dtype):
    return 1e-8 if dtype == "float64" else 1e-4


def loss_and_gap(table, weights, counts=None):
    table, weights = np.asarray(table, float), np.asarray(weights, float)
    shift = table.max(1, keepdims=True)
    densities = np.exp(table - shift)
    mixture = densities @ (weights / weights.sum())
    ratios = np.average(densities / mixture[:, None], 0, counts)
    return -np.average(np.log(mixture) + shift[:, 0], 0, counts), ratios.max() - 1


def assert_certified(table, dtype, counts=None):
    table = table.astype(dtype)
    fit = gj.stack(table, row_weights=counts)
    loss, gap = loss_and_gap(table, fit.weights, counts)
    rounding = 1e-12 if dtype == "float64" else 1e-5
    assert fit.converged
    assert fit.bad_row == -1
    assert fit.weights.min() >= 0
    assert gap <= tolerance(dtype)
    assert_allclose(fit.gap, gap, atol=rounding)
    assert_allclose([fit.weights.sum(), fit.loss], [1, loss], rtol=rounding, atol=rounding)
    return fit


@pytest.mark.parametrize(
    "name", ["eight_schools", "wells", "tacks", "flashr", "flusight_2015_16", "flusight_2018_19"]
)
def test_reaches_the_certified_optimum(name, dtype):
    table, counts, certified = stacking_table(name)
    fit = assert_certified(table, dtype, counts)
    assert_allclose(fit.loss, -certified["objective"], rtol=0, atol=tolerance(dtype))


def hard_tables(rows, columns):
    rng = np.random.default_rng(rows)

    def noise(scale=1.0):
        return scale * rng.normal(size=(rows, columns))

    outcomes = rng.standard_t(3, (rows, 1))
    yield noise()
    yield noise(1e-3)
    yield noise(30)
    yield noise() + rng.choice([-800, 800], (rows, 1))
    yield noise()[:, np.arange(columns) % 3]
    yield noise()[:, np.arange(columns) % 3] + noise(1e-6)
    yield np.where(
        np.arange(columns) == noise().argmax(1)[:, None], 0, np.where(noise() > -1, -INF, noise())
    )
    yield noise(0.1) + 2 * (np.arange(columns) == 1)
    yield -0.5 * (outcomes - np.linspace(-4, 4, columns)) ** 2
    scales = np.geomspace(0.1, 30, columns)
    yield -0.5 * (outcomes / scales) ** 2 - np.log(scales)
    lonely = noise()  # One row that only the worst candidate can produce.
    lonely[:, 0], lonely[0, 1:] = -9, -INF
    yield lonely


@pytest.mark.parametrize("shape", [(200, 8), (12, 300), (20_011, 40)], ids=str)
def test_hard_tables(shape, dtype):
    counts = np.random.default_rng(0).geometric(0.01, shape[0])
    for table in hard_tables(*shape):
        assert_certified(table, dtype, np.ones(shape[0]))
        assert_certified(table, dtype, counts)


@pytest.mark.parametrize(
    ("table", "want"),
    [
        (S, [7 / 9, 2 / 9]),
        (np.tile(np.c_[S, S - np.log(2), np.log([0.1] * 3)], (30_000, 1)), [7 / 9, 2 / 9, 0, 0, 0]),
        (np.log([[0.5, 0.49], [0.3, 0.3], [0.4, 0.4]]), [1, 0]),
        (np.repeat(S, 5000, axis=1), np.repeat([7 / 9, 2 / 9], 5000) / 5000),
        (np.c_[S, [-INF] * 3], [7 / 9, 2 / 9, 0]),
        (S[:, :1], [1]),
    ],
    ids=["plain", "dominated", "vertex", "copies", "zero column", "one column"],
)
def test_tables_that_other_solvers_get_wrong(table, want, dtype):
    assert_allclose(assert_certified(table, dtype).weights, want, rtol=tolerance(dtype))


def test_float64_rows_are_centred_before_they_are_rounded():
    assert_allclose(gj.stack(S - [[1e7], [0], [-1e6]]).weights, [7 / 9, 2 / 9], rtol=1e-4)


def test_the_gap_counts_candidates_without_weight():
    gradient = -jnp.exp(S - S[:, 1:]).mean(0)
    gap = simplex.duality_gap(jnp.array([0.0, 1]), gradient, jnp.zeros(2), jnp.ones(2, bool))
    assert_allclose(gap, 1.75, rtol=1e-6)


def test_a_solver_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(simplex, "MOST_ITERATIONS", 1)
    table = np.random.default_rng(0).normal(size=(33, 9))  # A shape that nothing else compiles.
    fit = gj.stack(table)
    assert not fit.converged
    assert_allclose(fit.gap, loss_and_gap(table, fit.weights)[1], atol=1e-5)


def test_a_bad_row_is_named():
    fit = gj.stack(np.r_[S, [[-INF, -INF]]])
    assert (fit.loss, fit.gap, fit.converged, fit.bad_row) == (INF, INF, False, 3)
    assert_allclose(fit.weights, [7 / 9, 2 / 9], rtol=1e-4)
    for fit in (
        gj.stack(np.r_[S, [[0, NAN]]]),
        gj.stack_squared(np.r_[S, [[0, 0]]], [0, 0, 0, NAN]),
    ):
        assert (fit.converged, fit.bad_row) == (False, 3)
        assert np.isnan([*fit.weights, fit.loss, fit.gap]).all()


@pytest.mark.parametrize("solver", [gj.stack, lambda x: gj.stack_squared(x, np.zeros(len(x)))])
def test_an_infinity_hides_no_nan_in_a_long_column(solver):
    table = np.random.default_rng(0).normal(size=(5000, 3))
    table[:2, 0] = NAN, -INF
    fit = solver(table)
    assert (fit.converged, fit.bad_row) == (False, 0)
    assert np.isnan(fit.weights).all()


def test_what_has_no_weight_is_never_read():
    table = np.pad(S, (0, 1), constant_values=NAN)
    options = {"row_weights": [1, 1, 1, 0], "prior_logits": [0, 0, -INF], "strength": 1}
    for solve in (
        gj.stack,
        lambda table, **options: gj.stack_squared(table, -np.ones(len(table)), **options),
    ):
        want = solve(S, strength=1)
        assert_allclose(solve(table, **options).weights, [*want.weights, 0], rtol=1e-5)
        gradient = jax.grad(lambda table, solve=solve: solve(table, **options).weights[0])(table)
        assert (gradient[np.isnan(table)] == 0).all()
        assert np.isfinite(gradient).all()


@pytest.mark.parametrize("strength", [0, 2])
def test_copies_share_by_the_prior(strength, dtype):
    whole = gj.stack(S, prior_logits=np.log([0.4, 0.6]), strength=strength)
    split = gj.stack(S[:, [0, 1, 0]], prior_logits=np.log([0.1, 0.6, 0.3]), strength=strength)
    assert_allclose(
        split.weights,
        whole.weights[np.array([0, 1, 0])] * np.array([0.25, 1, 0.75]),
        rtol=tolerance(dtype),
    )


@pytest.mark.parametrize("shape", [(200, 8), (12, 300)], ids=str)
def test_strength_counts_pseudo_rows(shape, dtype):
    rows, columns = shape
    logits = np.random.default_rng(1).normal(size=columns)
    logits[0] = -40
    prior, pseudo_rows = np.exp(logits) / np.exp(logits).sum(), np.where(np.eye(columns), 0, -INF)
    for table in hard_tables(*shape):
        for strength in (0.01, 1, 1e4):
            fit = gj.stack(
                table.astype(dtype),
                row_weights=np.ones(rows),
                prior_logits=logits,
                strength=strength,
            )
            assert fit.converged
            # The same objective, as plain stacking with a row that only each candidate produces.
            extended, counts = (
                np.r_[table.astype(dtype), pseudo_rows],
                np.r_[np.ones(rows), strength * prior],
            )
            weights = np.array(fit.weights, float)
            densities = np.exp(extended - extended.max(1, keepdims=True))
            improved = weights
            for _ in range(300):
                improved = improved * np.average(
                    densities / (densities @ improved)[:, None], 0, counts
                )
            gain = (
                loss_and_gap(extended, weights, counts)[0]
                - loss_and_gap(extended, improved, counts)[0]
            )
            assert gain <= fit.gap + 1e3 * np.finfo(dtype).eps
            assert_allclose(
                fit.loss, loss_and_gap(table.astype(dtype), weights)[0], rtol=1e-5, atol=1e-5
            )


@pytest.mark.parametrize("shape", [(200, 8), (12, 300), (20_011, 40)], ids=str)
def test_squared_error_in_any_units(shape, dtype):
    rng = np.random.default_rng(2)
    targets, counts = rng.normal(size=shape[0]), rng.integers(4, size=shape[0])
    noise = rng.normal(size=shape) + rng.normal(size=shape[1])
    for errors in (
        noise,
        noise[:, np.arange(shape[1]) % 3],
        abs(noise) * np.geomspace(1, 1e6, shape[1]),
    ):
        best = np.average(errors**2, 0, counts).min()
        for unit, offset in ((1, 0), (1e-15, 0), (1e9, 1e13)):
            truth = unit * targets + offset
            fit = gj.stack_squared(truth[:, None] + unit * errors, truth, row_weights=counts)
            residual = errors @ np.array(fit.weights, float)
            gradient = np.average(errors * residual[:, None], 0, counts) / best
            assert fit.converged
            assert gradient @ np.array(fit.weights, float) - gradient.min() <= tolerance(dtype)
            assert_allclose(
                fit.loss / unit**2, np.average(residual**2, 0, counts), rtol=1e-5, atol=1e-9
            )


def test_a_perfect_or_infinite_prediction(dtype):
    fit = gj.stack_squared([[1, 2, INF], [3, 5, 0]], [1, 3])
    assert fit.converged
    assert_allclose([*fit.weights, fit.loss], [1, 0, 0, 0], atol=1e-5)
    assert gj.stack_squared([[1, 1, 1], [3, 3, 3]], [1, 3]).converged


def test_under_vmap(dtype):
    tables = np.stack(list(hard_tables(200, 8))).astype(dtype)
    fits = jax.jit(jax.vmap(gj.stack))(tables)
    assert fits.converged.all()
    assert all(
        loss_and_gap(*pair)[1] <= tolerance(dtype)
        for pair in zip(tables, fits.weights, strict=True)
    )


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("shape", [(30, 5), (6, 9)], ids=str)
def test_derivatives_match_finite_differences(squared, shape):
    rng = np.random.default_rng(3)
    targets = rng.normal(size=shape[0]) + 2

    def solve(table, counts, logits, strength):
        options = {"row_weights": counts, "prior_logits": logits, "strength": strength}
        fit = gj.stack_squared(table, targets, **options) if squared else gj.stack(table, **options)
        return jnp.append(fit.weights, fit.loss)

    for strength in (0.0, 1.5):
        point = (
            rng.normal(size=shape),
            1 + rng.random(shape[0]),
            rng.normal(size=shape[1]),
            strength,
        )
        direction = (*(rng.normal(size=x.shape) for x in point[:3]), strength)

        def along(step, point, direction):
            return solve(*(x + step * d for x, d in zip(point, direction, strict=True)))

        with jax.enable_x64():
            slope = jax.jit(jax.jacrev(along))
            for function, derivative in ((along, slope), (slope, jax.jit(jax.jacfwd(slope)))):
                ahead, behind = (function(step, point, direction) for step in (1e-5, -1e-5))
                assert_allclose(
                    derivative(0.0, point, direction), (ahead - behind) / 2e-5, rtol=1e-4, atol=1e-5
                )


def test_the_loss_has_a_gradient_where_the_weights_have_none():
    table = jnp.array(S[:, [0, 0, 1]])
    gradient = jax.grad(lambda table: gj.stack(table).loss)(table)
    shares = gj.responsibilities(table, log_weights=gj.stack(table).log_weights)
    assert_allclose(gradient, -shares / 3, rtol=1e-4)


def test_invalid_options():
    with pytest.raises(ValueError, match="strength is -1"):
        gj.stack(S, strength=-1)
    with pytest.raises(ValueError, match=r"targets must have shape \(3,\)"):
        gj.stack_squared(S, [0, 1])
    fit = jax.jit(lambda strength: gj.stack(S, strength=strength))(-1.0)
    assert np.isnan(fit.weights).all()
    assert not fit.converged


def test_a_wide_table_needs_no_square_matrix():
    compiled = jax.jit(gj.stack).lower(jax.ShapeDtypeStruct((100, 10_000), "float32")).compile()
    assert "[10000,10000]" not in compiled.as_text()
    assert compiled.memory_analysis().temp_size_in_bytes < 10 * 4 * 100 * 10_000
