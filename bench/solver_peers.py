"""Other libraries' solvers. Each returns its answer and the seconds that the solve alone took."""

import multiprocessing
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from arviz_stats import compare
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp

from bench.peers.loo_results import loo_result


def arviz(table, method="stacking"):
    results = {str(j): loo_result(column) for j, column in enumerate(table.T)}
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        weights = compare(results, method=method, round_to="none")["weight"]
        seconds = time.perf_counter() - start
    return weights[list(results)].to_numpy(), seconds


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


def scipy_eta(table, risks, n):
    """The least loss from a 24-point grid and Brent's method."""

    def loss(log_eta):
        return -logsumexp(table + log_softmax(-np.exp(log_eta) * n * risks), axis=1).mean()

    start = time.perf_counter()
    grid = np.log(np.geomspace(1e-2, 1e4, 24) / (n * np.ptp(risks)))
    best = np.argmin([loss(point) for point in grid]).clip(1, 22)
    least = minimize_scalar(loss, bounds=grid[[best - 1, best + 1]], method="bounded").fun
    return least, time.perf_counter() - start
