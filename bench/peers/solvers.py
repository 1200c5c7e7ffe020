"""Other libraries' solvers. Each returns its answer and the seconds that the solve alone took."""

import multiprocessing
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
from arviz_stats import compare
from scipy.optimize import linprog, minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from bench.clock import timed
from bench.peers.loo_results import loo_result


def arviz(table, method="stacking"):
    results = {str(j): loo_result(column) for j, column in enumerate(table.T)}
    with warnings.catch_warnings(action="ignore"):
        comparison, seconds = timed(lambda: compare(results, method=method, round_to="none"))
    return comparison["weight"][list(results)].to_numpy(), seconds


def arviz_within(limit, table):
    """None if it takes longer than `limit` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(arviz, (table[:10, :2],))
        try:
            return pool.apply_async(arviz, (table,)).get(limit)
        except multiprocessing.TimeoutError:
            return None


def has_mixsqp():
    command = ["Rscript", "-e", "library(mixsqp)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def mixsqp_within(limit, table):
    """None if it takes longer than `limit` seconds."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "densities"), Path(folder, "result")
        np.exp(table - table.max(1, keepdims=True)).T.tofile(source)
        command = ["Rscript", Path(__file__).with_name("mixsqp.R"), source, str(len(table)), result]
        try:
            subprocess.run(command, check=True, timeout=limit, capture_output=True)
        except subprocess.TimeoutExpired:
            return None
        numbers = np.fromfile(result)
    return numbers[1:], numbers[0]


def highs(quantiles, targets, levels):
    """The least mean pinball loss, by the faster of HiGHS's two methods on the dual programme.

    The dual has a constraint for each candidate, where the primal has one for each quantile.
    """
    errors = (quantiles - targets[:, None, None]).swapaxes(1, 2).reshape(-1, quantiles.shape[1])
    levels = np.tile(levels, len(targets))
    bounds = np.r_[np.c_[-levels, 1 - levels], [[-np.inf, np.inf]]]
    costs, rows = np.r_[0 * levels, -1], np.c_[-errors.T, np.ones(errors.shape[1])]

    def solve(method):
        return -linprog(costs, rows, 0 * rows[:, 0], bounds=bounds, method=method).fun / len(errors)

    runs = [timed(lambda method=method: solve(method)) for method in ("highs-ds", "highs-ipm")]
    return min(runs, key=lambda run: run[1])


def scipy_eta(table, risks, n):
    """The least loss from a 24-point grid and Brent's method, exponentiating the table once."""

    def solve():
        levels = table.max(1)
        densities = np.exp(table - levels[:, None])

        def loss(log_eta):
            return -np.log(densities @ softmax(-np.exp(log_eta) * n * risks)).mean()

        grid = np.log(np.geomspace(1e-2, 1e4, 24) / (n * np.ptp(risks)))
        best = np.argmin([loss(point) for point in grid]).clip(1, 22)
        least = minimize_scalar(loss, bounds=grid[[best - 1, best + 1]], method="bounded").fun
        return least - levels.mean()

    return timed(solve)


def scipy_prior(tables, risks, n):
    """The least of `fit_prior`'s objective at strength 1, by L-BFGS-B with an exact gradient."""
    tasks, rows, count = tables.shape

    def solve():
        levels = tables.max(2, keepdims=True)
        densities, gaps = np.exp(tables - levels), n * (risks - risks.min(1, keepdims=True))

        def objective(point):
            eta, log_prior = np.exp(point[0]), log_softmax(point[1:])
            weights = softmax(log_prior - eta * gaps, axis=1)
            mixtures = densities @ weights[..., None]
            slopes = (
                weights * (1 - ((1 / mixtures).swapaxes(1, 2) @ densities)[:, 0] / rows) / tasks
            )
            penalty = -(log_prior.mean() + np.log(count)) / (tasks * rows)
            by_logits = slopes.sum(0) + (np.exp(log_prior) - 1 / count) / (tasks * rows)
            return penalty - np.log(mixtures).mean(), np.r_[-eta * (slopes * gaps).sum(), by_logits]

        start = np.r_[-np.log(gaps.mean()), np.zeros(count)]
        options = {"gtol": 1e-8, "ftol": 1e-14}
        return (
            minimize(objective, start, jac=True, method="L-BFGS-B", options=options).fun
            - levels.mean()
        )

    return timed(solve)
