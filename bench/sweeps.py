"""Tasks for the quality benchmark: out-of-fold predictions to weigh, and test rows of their own.

Every third task is reserved. Those were set aside before the default was worked on, so use
`DEVELOPMENT` alone to try an idea.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import statsmodels.datasets
from sklearn import datasets, discriminant_analysis, ensemble, naive_bayes, neighbors, svm, tree
from sklearn.base import clone
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, train_test_split
from sklearn.preprocessing import StandardScaler

from bench.tables import SHARED

REPEATS = 3
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 800, 3000

cached = joblib.Memory(Path(__file__).parents[1] / ".cache" / "sweeps", verbose=0).cache


class Sweep(NamedTuple):
    """Cells are predictions (n, M), probabilities (n, M, C), or log densities with no target."""

    cells: np.ndarray
    target: np.ndarray | None
    test_cells: np.ndarray
    test_target: np.ndarray | None


def regressors():
    models = [Ridge(alpha) for alpha in (0.1, 10, 100, 1000)] + [Lasso(0.01), Lasso(0.1)]
    models += [neighbors.KNeighborsRegressor(k) for k in (1, 5, 15, 40)]
    models += [svm.SVR(C=c, gamma=g) for c in (0.3, 3) for g in ("scale", 0.01)]
    models += [tree.DecisionTreeRegressor(max_depth=d, random_state=0) for d in (2, 5, None)]
    forest = {"n_estimators": 25, "max_features": 0.4, "random_state": 0}
    models += [ensemble.RandomForestRegressor(**forest), ensemble.ExtraTreesRegressor(**forest)]
    boost = partial(ensemble.GradientBoostingRegressor, learning_rate=0.2, **forest)
    return [*models, boost(max_depth=1), boost(max_depth=4)]


def classifiers():
    models = [LogisticRegression(alpha=alpha, max_iter=50) for alpha in (1e-4, 1e-3, 0.03, 1)]
    models += [neighbors.KNeighborsClassifier(k) for k in (1, 5, 15, 40)]
    models += [tree.DecisionTreeClassifier(max_depth=d, random_state=0) for d in (1, 3, 6, None)]
    models += [naive_bayes.GaussianNB(var_smoothing=s) for s in (1e-9, 0.1)]
    models += [discriminant_analysis.LinearDiscriminantAnalysis("lsqr", s) for s in (0.01, 0.5)]
    for leaf in (1, 5):
        forest = {"n_estimators": 25, "min_samples_leaf": leaf, "random_state": 0}
        models += [
            ensemble.RandomForestClassifier(**forest),
            ensemble.ExtraTreesClassifier(**forest),
        ]
    return models


@cached
def fitted_sweep(features, target, classify, seed, rows=MOST_TRAINING_ROWS):
    """Five-fold predictions on some rows, and the refitted models' on the others."""
    rows = min(rows, len(target) * 3 // 5)
    sizes = {"train_size": rows, "test_size": min(len(target) - rows, MOST_TEST_ROWS)}
    features = StandardScaler().fit_transform(features)
    target = np.unique(target, return_inverse=True)[1] if classify else target / target.std()
    x, test_x, y, test_y = train_test_split(
        features, target, **sizes, stratify=target if classify else None, random_state=seed
    )
    folds = (StratifiedKFold if classify else KFold)(5, shuffle=True, random_state=seed)
    models, method = (classifiers(), "predict_proba") if classify else (regressors(), "predict")
    with warnings.catch_warnings(action="ignore"):  # A sweep has models that do not converge.
        cells = [cross_val_predict(model, x, y, cv=folds, method=method) for model in models]
        test = [getattr(clone(model).fit(x, y), method)(test_x) for model in models]
    return Sweep(np.stack(cells, 1), y, np.stack(test, 1), test_y)


def sweeps(data, classify=False, **options):
    """A task, from a function that gives features and a target."""
    return lambda: [fitted_sweep(*data(), classify, seed, **options) for seed in range(REPEATS)]


def bundled(name, column=None):
    """One of scikit-learn's data sets. With a column, that feature is the target."""

    def data():
        features, target = getattr(datasets, f"load_{name}")(return_X_y=True)
        if column is None:
            return features, target
        return np.delete(features, column, 1), features[:, column]

    return data


def survey(name, column, transform=lambda target: target):
    """One of statsmodels' data sets."""

    def data():
        frame = getattr(statsmodels.datasets, name).load_pandas().data.select_dtypes("number")
        return frame.drop(columns=column).to_numpy(float), transform(frame[column].to_numpy(float))

    return data


def simulated(name, **options):
    return partial(getattr(datasets, f"make_{name}"), n_samples=4000, random_state=0, **options)


def among_noise(rows, columns, classify):
    """A few real forecasters among hundreds that know nothing, on few rows."""

    def sweep(seed):
        rng = np.random.default_rng(seed)
        signal = rng.normal(size=(rows + 2000, 1))
        real = signal + np.linspace(0.5, 1, 4) * rng.normal(size=(len(signal), 4))
        cells = np.hstack([real, rng.normal(size=(len(signal), columns))])
        target = signal[:, 0] + rng.normal(size=len(signal))
        if classify:
            target, last = (target > 0).astype(int), 1 / (1 + np.exp(-1.3 * cells))
            cells = np.stack([1 - last, last], 2)
        return Sweep(cells[:rows], target[:rows], cells[rows:], target[rows:])

    return lambda: [sweep(seed) for seed in range(4 * REPEATS)]


def biased():
    """Forecasters whose biases cancel."""
    rng = np.random.default_rng(0)
    targets = rng.normal(0, 5, (REPEATS, 3000))
    errors = rng.normal(size=(*targets.shape, 1)) + rng.normal(
        [-2, -1.5, 1, 3], 1, (*targets.shape, 4)
    )
    pairs = zip(targets[..., None] + errors, targets, strict=True)
    return [Sweep(cells[:500], target[:500], cells[500:], target[500:]) for cells, target in pairs]


def shared_sweep(name):
    def task():
        data = np.load(SHARED / f"sweep_{name}.npz")
        return [Sweep(*(data[key] for key in ("oof_pred", "y_oof", "test_pred", "y_test")))]

    return task


def in_halves(load):
    """A table that is ready made. Each half is weighed for the other, by alternate runs of rows."""

    def task():
        cells, target, run = load()
        odd = np.arange(len(cells)) // run % 2 == 1
        return [
            Sweep(cells[own], None, cells[~own], None)
            if target is None
            else Sweep(cells[own], target[own], cells[~own], target[~own])
            for own in (odd, ~odd)
        ]

    return task


def flusight(season):
    return lambda: (np.load(SHARED / f"flusight_{season}.npz")["log_density"], None, 4 * 44)


def regional_load():
    table = np.loadtxt(
        SHARED / "regional_load.csv", delimiter=",", skiprows=1, usecols=range(1, 67)
    )
    return table[:, 1:], table[:, 0], 14


def wells():
    return np.loadtxt(SHARED / "wells.csv", delimiter=",", skiprows=1), None, 1


def is_positive(target):
    return target > 0


TASKS = {
    "diabetes": sweeps(bundled("diabetes")),
    "breast cancer": sweeps(bundled("breast_cancer"), True),
    "digits": sweeps(bundled("digits"), True),
    "wine": sweeps(bundled("wine"), True),
    "wine, alcohol": sweeps(bundled("wine", 0)),
    "breast cancer, texture": sweeps(bundled("breast_cancer", 1)),
    "digits, one pixel": sweeps(bundled("digits", 27), rows=400),
    "iris": sweeps(bundled("iris"), True),
    "election, vote": sweeps(survey("anes96", "vote"), True),
    "election, party": sweeps(survey("anes96", "PID"), True),
    "election, age": sweeps(survey("anes96", "age")),
    "health, visits": sweeps(survey("randhie", "mdvis")),
    "health, any visit": sweeps(survey("randhie", "mdvis", is_positive), True),
    "marriage, affairs": sweeps(survey("fair", "affairs")),
    "marriage, rating": sweeps(survey("fair", "rate_marriage"), True),
    "schools, low income": sweeps(survey("star98", "LOWINC")),
    "travel, mode": sweeps(survey("modechoice", "choice"), True),
    "Friedman 1": sweeps(simulated("friedman1", noise=1)),
    "Friedman 2": sweeps(simulated("friedman2", noise=100), rows=300),
    "Friedman 3": sweeps(simulated("friedman3", noise=0.1), rows=150),
    "Hastie": sweeps(simulated("hastie_10_2"), True),
    "sparse linear": sweeps(simulated("regression", n_features=40, noise=80), rows=120),
    "four clusters": sweeps(simulated("classification", n_informative=6, n_classes=4), True),
    "moons": sweeps(simulated("moons", noise=0.3), True, rows=200),
    "60 rows, 300 noise columns": among_noise(60, 300, False),
    "80 labels, 200 noise columns": among_noise(80, 200, True),
    "40 rows, 500 noise columns": among_noise(40, 500, False),
    "biases that cancel": biased,
}
if SHARED.exists():
    TASKS |= {
        "FluSight 2015/16": in_halves(flusight("2015_16")),
        "FluSight 2018/19": in_halves(flusight("2018_19")),
        "regional load": in_halves(regional_load),
        "diabetes, 48 models": shared_sweep("regression_diabetes"),
        "breast cancer, 48 models": shared_sweep("classification_breast_cancer"),
        "wells": in_halves(wells),
    }

RESERVED = dict(list(TASKS.items())[2::3])
DEVELOPMENT = {name: task for name, task in TASKS.items() if name not in RESERVED}
