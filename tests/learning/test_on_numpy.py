"""The functions that `weigh` shares: the same answers on NumPy arrays, without starting JAX."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gibbsjax.learning import objectives
from gibbsjax.learning.distances import similarities_of
from gibbsjax.learning.diversity import diverse_masses
from gibbsjax.learning.eta_search import best_log_eta, log_eta_grid
from gibbsjax.learning.objectives import LogLoss, Pinball, SquaredError
from gibbsjax.learning.simplex import optimum
from gibbsjax.online.second_order import Polynomial

RNG = np.random.default_rng(0)
TABLE, SHARES = RNG.normal(size=(3000, 4)) + RNG.normal(size=4), np.full(3000, 1 / 3000)
START, NO_PULL = np.array([0.5, 0.25, 0.25, 0]), np.zeros(4)


@pytest.fixture(autouse=True)
def _as_the_engine_calls_them():
    with np.errstate(all="ignore"), jax.enable_x64():
        yield


def test_the_simplex_solver_agrees_with_itself_compiled():
    problem = SquaredError(TABLE, SHARES), START, np.array([0.01, 0.1, 0, 0])
    weights, converged = optimum(*problem)
    assert type(weights) is np.ndarray
    assert converged
    assert weights[3] == 0
    assert_allclose(weights, jax.jit(optimum)(*problem)[0], atol=1e-10)


def test_a_loose_tolerance_is_met_but_not_chased():
    objective = Pinball(TABLE, SHARES, np.full(3000, 0.3))
    fits = [optimum(objective, START, NO_PULL, tolerance) for tolerance in (1e-2, None)]
    rough, least = (SHARES @ objectives.pinball_loss(TABLE @ w, 0.3) for w, _ in fits)
    assert all(converged for _, converged in fits)
    assert 1e-9 < rough - least < 1e-2


def test_a_hessian_from_a_sample_of_rows_changes_no_answer(monkeypatch):
    densities = np.exp(TABLE[:, :2])
    densities[:, 0], densities[1, 1] = (
        1e-3,
        0,
    )  # The first is needed only on a row that is not sampled.
    problem = LogLoss(densities, SHARES), np.full(2, 0.5), np.zeros(2)
    want, _ = optimum(*problem)
    monkeypatch.setattr(objectives, "ROUGH_PRODUCTS", 0)
    weights, converged = optimum(*problem)
    assert converged
    assert_allclose(weights, want, rtol=1e-6)


def test_the_eta_search_measures_a_dip_only_a_few_times():
    calls = []

    def measure(log_eta):
        calls.append(log_eta)
        weight = 1 / (1 + np.exp(np.exp(log_eta)))
        return (weight - 0.25) ** 2, -2 * (weight - 0.25) * weight * (1 - weight) * np.exp(log_eta)

    grid = log_eta_grid(np.array([0.0, 1]), np.zeros(2))
    log_eta, boundary = best_log_eta(measure, grid, measure(grid)[0])
    assert_allclose([np.exp(log_eta), boundary], [np.log(3), 0], rtol=1e-12)
    assert len(calls) <= 7


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_similarities_resolve_near_copies_far_from_the_centre(convert):
    points = 1e5 * TABLE[:20]
    points[:, 1] = points[:, 0] + 1e-3 * TABLE[20:40, 0]
    want = np.exp(-cdist(points.T, points.T))
    call = similarities_of if convert is np.asarray else jax.jit(similarities_of)
    assert_allclose(call(convert(points)), want, atol=1e-6)
    assert_allclose(call(convert(points), convert(points[:, 1:3])), want[:, 1:3], atol=1e-6)


def test_diverse_masses_sum_to_1_in_each_family():
    alike = np.eye(5)
    alike[0, 1] = alike[1, 0] = 0.5
    first_family = 0.999 * np.array([2, 2, 3]) / 7 + 0.001 / 3
    assert_allclose(diverse_masses(alike, np.array([0, 0, 0, 1, 1])), [*first_family, 0.5, 0.5])


def test_ml_polys_memory():
    logits = np.log([0.2, 0.3, 0.5])
    assert_allclose(Polynomial.blank(logits).scores(logits), logits)
    memory = Polynomial.blank(logits).plus(np.array([1.0, 2, -1])).plus(np.array([2.0, -1, 0]))
    masses = np.exp(memory.scores(logits))
    assert_allclose(masses / masses[0], [1, (0.3 * 1 / 9) / (0.2 * 3 / 9), 0])


def test_no_backend_is_started():
    code = """
import numpy as np, jax
from gibbsjax.learning import distances, diversity, eta_search, objectives, simplex
from gibbsjax.online.second_order import Polynomial
x, half = np.eye(2), np.full(2, 0.5)
for own in objectives.LogLoss(x, half), objectives.Pinball(x, half, half):
    simplex.optimum(own, half, half)
grid = eta_search.log_eta_grid(x[0], half)
eta_search.best_log_eta(lambda x: (x**2, 2 * x), grid, grid**2)
diversity.diverse_masses(distances.similarities_of(x), np.zeros(2, int))
Polynomial.blank(half).plus(half).scores(half)
jax.config.update("jax_num_cpu_devices", 2)  # This raises once a backend has started.
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
