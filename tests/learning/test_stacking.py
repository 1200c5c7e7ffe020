"""Stacking, judged by its optimality condition recomputed in NumPy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from public_tables import stacking_table
from scipy.optimize import linprog
from scipy.stats import norm

import gibbsjax as gj
from gibbsjax.learning import simplex

INF, NAN = np.inf, np.nan
LEVELS = np.array([0.05, 0.5, 0.8], "float32")
S = np.log([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]])


# Called directly on a small table, a solver runs in NumPy. Under `jit` the same code is compiled.
COMPILED = {solver: jax.jit(solver) for solver in (gj.stack, gj.stack_squared, gj.stack_quantiles)}
each_way = pytest.mark.parametrize(
    "way", [lambda solver: solver, COMPILED.get], ids=["numpy", "jit"]
)


def tolerance(dtype):
    return 1e-8 if dtype == "float64" else 1e-4


def loss_and_gap(table, weights, counts=None):
    table, weights = np.asarray(table, float), np.asarray(weights, float)
    shift = table.max(1, keepdims=True)
    densities = np.exp(table - shift)
    mixture = densities @ (weights / weights.sum())
    ratios = np.average(densities / mixture[:, None], 0, counts)
    return -np.average(np.log(mixture) + shift[:, 0], 0, counts), ratios.max() - 1


def assert_certified(table, dtype, counts=None, solver=gj.stack):
    table = table.astype(dtype)
    fit = solver(table, row_weights=counts)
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


@pytest.mark.parametrize("shape", [(200, 8), (12, 300)], ids=str)
@each_way
def test_hard_tables(shape, way, dtype):
    counts = np.random.default_rng(0).geometric(0.01, shape[0]).astype(dtype)
    for table in hard_tables(*shape):
        assert_certified(table, dtype, np.ones(shape[0], dtype), way(gj.stack))
        assert_certified(table, dtype, counts, way(gj.stack))


def test_a_large_table_whose_sample_of_rows_misleads():
    *_, scales, lonely = hard_tables(270_001, 8)
    for table in (scales, lonely[::-1], scales[:, [0, 1, 2, 3, 4, 5, 6, 3]]):
        fit = assert_certified(table, "float32", solver=COMPILED[gj.stack])
    assert fit.weights[3] == fit.weights[7] > 0


def test_a_hessian_made_in_float32_still_reaches_float64s_tolerance():
    with jax.enable_x64():
        for table in list(hard_tables(1000, 150))[::2]:
            assert_certified(table, "float64", solver=COMPILED[gj.stack])


def test_a_small_table_compiles_nothing(caplog):
    table = np.random.default_rng(0).normal(size=(41, 7))
    on_device = jax.device_put(table)
    with jax.log_compiles():
        fit = gj.stack(on_device)
        gj.stack_squared(on_device, table[:, 0])
        gj.stack_quantiles(table[..., None], table[:, 0], [0.5])
    assert not caplog.records
    assert isinstance(fit.weights, jax.Array)
    assert fit.weights.dtype == "float32"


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
    gradient = -np.exp(S - S[:, 1:]).mean(0)
    with np.errstate(all="ignore"):
        gap = simplex.duality_gap(np.array([0.0, 1]), gradient, np.zeros(2), np.ones(2, bool))
    assert_allclose(gap, 1.75, rtol=1e-6)


def test_a_solver_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(simplex, "MOST_ITERATIONS", 1)
    table = np.random.default_rng(0).normal(size=(33, 9))
    fit = gj.stack(table)
    assert not fit.converged
    assert_allclose(fit.gap, loss_and_gap(table, fit.weights)[1], atol=1e-5)


def padded_problem(solver):
    """Arguments with 200 rows and 8 candidates, so that tests share their compiled programs."""
    table = np.random.default_rng(0).normal(size=(200, 8)).astype("float32")
    targets = np.zeros(200, "float32")
    return {
        gj.stack: (table,),
        gj.stack_squared: (table, targets),
        gj.stack_quantiles: (table[..., None] + LEVELS, targets, LEVELS),
    }[solver]


each_solver = pytest.mark.parametrize("solver", COMPILED, ids=lambda solver: solver.__name__)
ONES = np.ones(200, "float32")


@each_way
def test_a_row_that_nobody_can_produce_is_named_and_left_out(way):
    (table,) = padded_problem(gj.stack)
    table[3] = -INF
    fit = way(gj.stack)(table, row_weights=ONES)
    assert (fit.loss, fit.gap, fit.converged, fit.bad_row) == (INF, INF, False, 3)
    assert_allclose(fit.weights, gj.stack(np.delete(table, 3, 0)).weights, atol=1e-4)


@each_solver
@each_way
def test_a_nan_is_named_even_beside_an_infinity(solver, way):
    table, *others = padded_problem(solver)
    table[5, 0], table[6, 0] = NAN, -INF
    fit = way(solver)(table, *others, row_weights=ONES)
    assert (fit.converged, fit.bad_row) == (False, 5)
    assert np.isnan([*fit.weights, fit.loss, fit.gap]).all()


@each_solver
def test_padding_is_never_read_and_an_invalid_problem_has_no_derivative(solver):
    table, *others = padded_problem(solver)
    want = solver(table[:150, :6], *(x[:150] for x in others), strength=1)
    table[150:], table[:, 6:] = NAN, NAN
    counts, logits = np.arange(200) < 150, np.where(np.arange(8) < 6, 0, -INF).astype("float32")

    @jax.jit
    @partial(jax.grad, argnums=(0, 1, 2), has_aux=True)
    def slopes(table, logits, strength):
        fit = solver(table, *others, row_weights=counts, prior_logits=logits, strength=strength)
        return fit.weights[0] + fit.loss, fit

    (by_table, *rest), fit = slopes(table, logits, 1.0)
    direct = solver(table, *others, row_weights=counts, prior_logits=logits, strength=1)
    for got in (fit, direct):
        assert_allclose(got.weights, [*want.weights, 0, 0], atol=2e-4)
    assert (by_table[np.isnan(table)] == 0).all()
    assert all(np.isfinite(x).all() and np.any(x) for x in (by_table, *rest))
    for invalid in (table, logits, -1.0), (table, np.zeros_like(logits), 1.0):
        derivatives, fit = slopes(*invalid)
        assert np.isnan(fit.weights).all()
        assert not fit.converged
        assert not any(map(np.any, derivatives))


@pytest.mark.parametrize("strength", [0, 2])
def test_copies_share_by_the_prior(strength, dtype):
    whole = gj.stack(S, prior_logits=np.log([0.4, 0.6]), strength=strength)
    split = gj.stack(S[:, [0, 1, 0]], prior_logits=np.log([0.1, 0.6, 0.3]), strength=strength)
    want = np.asarray(whole.weights)[[0, 1, 0]] * [0.25, 1, 0.75]
    assert_allclose(split.weights, want, rtol=tolerance(dtype))


@pytest.mark.parametrize("shape", [(200, 8), (12, 300)], ids=str)
def test_strength_counts_pseudo_rows(shape, dtype):
    rows, columns = shape
    logits = np.random.default_rng(1).normal(size=columns)
    logits[0] = -40
    prior, pseudo_rows = np.exp(logits) / np.exp(logits).sum(), np.where(np.eye(columns), 0, -INF)
    for table in hard_tables(*shape):
        for strength in (0.01, 1, 1e4):
            fit = jax.device_get(
                gj.stack(table.astype(dtype), prior_logits=logits, strength=strength)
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


def test_heavily_biased_forecasters_converge_in_float32():
    rows, bias = 200, 100
    for seed in range(30):
        rng = np.random.default_rng(seed)
        biases = bias * rng.normal(size=8) * (np.arange(8) >= seed % 3)
        errors = (rng.normal(size=(rows, 8)) + biases).astype("float32")
        problem = errors, np.zeros(rows, "float32")
        fit = COMPILED[gj.stack_squared](*problem, row_weights=np.ones(rows, "float32"))
        with jax.enable_x64():
            least = float(gj.stack_squared(errors.astype(float), problem[1]).loss)
        weights, unit = np.array(fit.weights, float), 2 * (errors**2).mean(0).min()
        excess = (np.mean((errors @ (weights / weights.sum())) ** 2) - least) / unit
        assert fit.converged
        assert excess <= fit.gap + 1e-6


def linear_programme(quantiles, targets, levels, counts):
    """The least mean pinball loss, from HiGHS on the dual programme."""
    errors = (quantiles - targets[:, None, None]).swapaxes(1, 2).reshape(-1, quantiles.shape[1])
    shares = np.repeat(counts / counts.sum() / len(levels), len(levels))
    levels = np.tile(levels.astype(float), len(targets))
    bounds = [*zip(-levels * shares, (1 - levels) * shares, strict=True), (None, None)]
    rows = np.c_[-errors.T, np.ones(errors.shape[1])]
    return -linprog(np.r_[0 * shares, -1], rows, np.zeros(len(rows)), bounds=bounds).fun


def quantile_tables(rows, columns):
    rng = np.random.default_rng(rows)
    for _ in range(2):
        targets = rng.standard_t(3, rows)
        centres = rng.normal(size=(rows, columns, 1)) + rng.normal(size=(columns, 1))
        quantiles = centres + rng.uniform(0.3, 2, (columns, 1)) * norm.ppf(LEVELS)
        sizes = np.exp(2 * rng.normal(size=rows))
        yield quantiles, targets
        yield quantiles.round(), targets.round()
        yield quantiles * sizes[:, None, None], targets * sizes
        yield quantiles[:, np.arange(columns) % 3], targets
        yield quantiles * np.geomspace(1, 1e4, columns)[:, None], targets


@pytest.mark.parametrize(
    ("shape", "way"),
    [
        ((200, 8), COMPILED.get),
        ((200, 8), lambda x: x),
        ((3, 4), lambda x: x),
        ((20, 300), lambda x: x),
    ],
)
def test_quantiles_reach_the_linear_programmes_loss(shape, way, dtype):
    counts, limit = 1.0 + np.arange(shape[0]) % 3, 1e-6 if dtype == "float64" else 1e-4
    for quantiles, targets in quantile_tables(*shape):
        problem = quantiles.astype(dtype), targets.astype(dtype), LEVELS
        fit = jax.device_get(way(gj.stack_quantiles)(*problem, row_weights=counts.astype(dtype)))

        def loss(combined, targets=targets):
            errors = combined - targets[:, None]
            return np.average(
                np.maximum(errors * (1 - LEVELS), -errors * LEVELS).mean(1), 0, counts
            )

        unit, own = min(map(loss, quantiles.swapaxes(0, 1))), loss(fit.weights @ quantiles)
        assert fit.converged
        assert fit.gap <= limit
        assert_allclose(fit.loss, own, rtol=limit / 10, atol=limit / 10)
        assert (
            own - linear_programme(quantiles, targets, LEVELS, counts)
        ) / unit <= fit.gap + limit / 10


def test_quantiles_at_the_corners(dtype):
    truth = np.random.default_rng(0).normal(size=40)
    shifted = truth[:, None, None] + np.array([-1.0, 3.0, 5.0])[:, None] + 0 * LEVELS
    fit = gj.stack_quantiles(shifted[:, :2], truth, LEVELS)
    assert_allclose([*fit.weights, fit.loss], [0.75, 0.25, 0], atol=1e-6)
    assert gj.stack_quantiles(shifted[:, 1:], truth, LEVELS).weights.tolist() == [1, 0]
    assert gj.stack_quantiles(1e25 * shifted, 1e25 * truth, LEVELS).converged
    shifted[:, 1], shifted[7, 0, 1] = truth[:, None], INF
    fit = gj.stack_quantiles(shifted, truth, LEVELS)
    assert (fit.weights.tolist(), fit.loss, fit.converged) == ([0, 1, 0], 0, True)


def test_one_row_and_a_strong_prior():
    """The row sits on its kink from the first step, which must not make the kink too sharp."""
    for seed in range(20):
        errors = np.random.default_rng(seed).normal(size=(1, 30, 1))
        with jax.enable_x64():
            assert gj.stack_quantiles(errors, [0.0], [0.5], strength=1).converged


def test_a_perfect_or_infinite_prediction(dtype):
    fit = gj.stack_squared([[1, 2, INF], [3, 5, 0]], [1, 3])
    assert fit.converged
    assert_allclose([*fit.weights, fit.loss], [1, 0, 0, 0], atol=1e-5)
    assert gj.stack_squared([[1, 1, 1], [3, 3, 3]], [1, 3]).converged


def test_under_vmap():
    tables = np.stack(list(hard_tables(200, 8))).astype("float32")
    fits = jax.jit(jax.vmap(gj.stack))(tables)
    assert fits.converged.all()
    assert all(loss_and_gap(*pair)[1] <= 1e-4 for pair in zip(tables, fits.weights, strict=True))


@pytest.mark.parametrize(
    ("solver", "shape"),
    [(gj.stack, (30, 5)), (gj.stack_squared, (6, 201)), (gj.stack_quantiles, (30, 5, 3))],
)
def test_derivatives_match_finite_differences(solver, shape):
    rng = np.random.default_rng(3)
    others = {gj.stack: [], gj.stack_squared: [rng.normal(size=shape[0]) + 4]}.get(
        solver, [rng.normal(size=shape[0]), LEVELS.astype(float)]
    )

    def along(step, point, direction):
        *arrays, counts, logits, strength = (
            x + step * d for x, d in zip(point, direction, strict=True)
        )
        fit = solver(*arrays, row_weights=counts, prior_logits=logits, strength=strength)
        return jnp.append(fit.weights, fit.loss)

    slope = jax.jit(jax.jacrev(along))
    pairs = [(along, slope)] + [(slope, jax.jit(jax.jacfwd(slope)))] * (solver is gj.stack)
    # The pinball loss's optimum is found to 1e-9, and is linear over a longer step.
    step, error = (1e-4, 1e-3) if solver is gj.stack_quantiles else (1e-5, 1e-5)
    for strength in (0.0, 1.5):
        arrays = (
            rng.normal(size=shape),
            *others,
            1 + rng.random(shape[0]),
            rng.normal(size=shape[1]),
        )
        problem = (*arrays, strength), (*(rng.normal(size=x.shape) for x in arrays), strength)
        with jax.enable_x64():
            for function, derivative in pairs:
                ahead, behind = (function(x, *problem) for x in (step, -step))
                want = (ahead - behind) / (2 * step)
                assert abs(want[:-1]).max() > 0.01
                assert_allclose(derivative(0.0, *problem), want, rtol=10 * error, atol=error)


def test_the_loss_has_a_gradient_where_the_weights_have_none():
    table = jnp.array(S[:, [0, 0, 1]])
    gradient = jax.jit(jax.grad(lambda table: gj.stack(table).loss))(table)
    joint = np.exp(S[:, [0, 0, 1]]) * [7 / 18, 7 / 18, 2 / 9]
    assert_allclose(gradient, -joint / joint.sum(1, keepdims=True) / 3, rtol=1e-4)


def test_invalid_options():
    with pytest.raises(ValueError, match="strength is -1"):
        gj.stack(S, strength=-1)
    with pytest.raises(ValueError, match=r"targets must have shape \(3,\)"):
        gj.stack_squared(S, [0, 1])
    with pytest.raises(ValueError, match=r"levels must be from 0 to 1, but levels\[1\] is 50"):
        gj.stack_quantiles(np.zeros((3, 2, 2)), [0, 0, 0], [0.1, 50])
    table, targets, levels = padded_problem(gj.stack_quantiles)
    fit = COMPILED[gj.stack_quantiles](table, targets, 2 * levels, row_weights=ONES)
    assert np.isnan(fit.weights).all()


def test_a_wide_table_needs_no_square_matrix():
    traced = jax.jit(gj.stack).trace(jax.ShapeDtypeStruct((100, 10_000), "float32"))
    assert "[10000,10000]" not in str(traced.jaxpr)
    assert "[100,100]" in str(traced.jaxpr)
