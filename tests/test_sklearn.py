"""The scikit-learn estimators."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import gibbsjax as gj
from gibbsjax.sklearn import GibbsClassifier, GibbsRegressor

X, Y = make_friedman1(120, 5, noise=1, random_state=0)
FLOWERS, SPECIES = load_iris(return_X_y=True)
LINE, TREE = ("line", Ridge(0.01)), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))
CLASSIFIERS = [
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
    ("bayes", GaussianNB()),
]


class Counted(DummyRegressor):
    sizes = []  # noqa: RUF012

    def fit(self, X, y):
        self.sizes.append(len(y))
        return super().fit(X, y)


def passed_to_weigh(monkeypatch, model, *data, **keywords):
    passed = {}

    def weigh(table, **given):
        passed.update(given)
        return gj.weigh(table, **given)

    monkeypatch.setattr("gibbsjax.sklearn.weigh", weigh)
    model.fit(*data, **keywords)
    return passed


@parametrize_with_checks(
    [
        GibbsRegressor([("line", LinearRegression()), TREE], cv=3),
        GibbsClassifier(
            [CLASSIFIERS[0], ("ridge", RidgeClassifier(solver="lsqr", tol=1e-12))], cv=3
        ),
    ]
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_it_is_weigh_on_out_of_fold_predictions():
    folds = KFold(4, shuffle=True, random_state=0)
    model = GibbsRegressor([LINE, TREE], cv=folds, method="stacking", n_jobs=1).fit(X, Y)
    table = {name: cross_val_predict(member, X, Y, cv=folds) for name, member in (LINE, TREE)}
    weights = gj.weigh(table, target=Y, method="stacking").weights
    assert model.report_.weights == pytest.approx(weights)
    refitted = [weights[name] * clone(member).fit(X, Y).predict(X) for name, member in (LINE, TREE)]
    assert_allclose(model.predict(X), sum(refitted))


def test_only_members_with_weight_are_refitted(monkeypatch):
    monkeypatch.setattr(Counted, "sizes", [])
    model = GibbsRegressor([("mean", Counted()), LINE], cv=3, max_models=1).fit(X, Y)
    assert Counted.sizes == [80, 80, 80]
    assert list(model.named_estimators_) == ["line"]
    assert_allclose(model.predict(X), Ridge(0.01).fit(X, Y).predict(X))


def test_a_grid_search_reaches_into_the_members():
    model = GibbsRegressor([LINE, TREE], cv=2, prior={"line": 1, "tree": 2})
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {"gibbsregressor__line__alpha": [1e9, 0.5], "gibbsregressor__tree": ["drop"]}
    best = GridSearchCV(pipeline, grid, cv=2).fit(X, Y).best_estimator_[-1]
    assert [member.alpha for member in best.estimators_] == [0.5]
    assert LINE[1].alpha == 0.01


def test_frames_and_text_reach_the_members_as_they_are():
    frame = pd.DataFrame({"size": X[:, 3], "colour": np.where(X[:, 0] > 0.5, "red", "blue")})
    colours = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    members = [("line", make_pipeline(colours, Ridge())), ("mean", DummyRegressor())]
    model = GibbsRegressor(members).fit(frame.set_axis(range(500, 380, -1)), pd.Series(Y))
    assert list(model.feature_names_in_) == ["size", "colour"]
    assert model.score(frame[["colour", "size"]], Y) > 0.3

    texts, labels = ["good film", "bad film", "good play", "bad play"] * 5, ["NA", "None"] * 10
    model = GibbsClassifier([("words", make_pipeline(CountVectorizer(), MultinomialNB()))])
    assert model.fit(texts, labels).predict(["bad", "good"]).tolist() == ["None", "NA"]
    assert (model.report_.rows, model.report_.reading.classes) == (20, ("NA", "None"))


@pytest.mark.parametrize("routing", [False, True])
def test_sample_weights_reach_pipelines_and_the_leaderboard(routing):
    weights = np.random.default_rng(0).exponential(size=120) * (np.arange(120) % 10 > 0)
    members = [("line", make_pipeline(Ridge(0.01))), ("near", KNeighborsRegressor())]
    with config_context(enable_metadata_routing=routing):
        model = GibbsRegressor(members).fit(X, np.where(weights > 0, Y, 1e6), weights)
    assert_allclose(model.estimators_[0][-1].coef_, Ridge(0.01).fit(X, Y, weights).coef_)
    held_out = cross_val_predict(Ridge(0.01), X, Y, params={"sample_weight": weights})
    want = np.average((held_out - Y) ** 2, weights=weights)
    assert model.report_.leaderboard["line"].loss == pytest.approx(want)
    assert model.report_.leaderboard["near"].loss < 100
    assert "'near' takes no sample_weight" in model.report_.notes[-1]


@pytest.mark.parametrize("cv", [4, GroupKFold(3)])
def test_groups_stay_together(cv, monkeypatch):
    """A nearest neighbour is perfect if a row's twin is left among the training rows."""
    groups, members = np.tile(np.arange(60), 2), [LINE, ("near", KNeighborsRegressor(1))]
    model = GibbsRegressor(members, cv=cv)
    passed = passed_to_weigh(monkeypatch, model, X[groups], Y[groups], groups=groups)
    assert model.report_.leaderboard["near"].loss > 5
    assert passed["clusters"].tolist() == groups.tolist()


def test_rows_in_order_of_time_are_weighed_in_that_order(monkeypatch):
    model = GibbsRegressor([LINE, TREE], cv=TimeSeriesSplit(3, gap=2))
    passed = passed_to_weigh(monkeypatch, model, X, Y)
    assert (passed["ordered"], passed["gap"]) == (True, 2)
    assert_allclose(passed["target"], Y[30:])
    assert (
        not {"ordered", "clusters"}
        & passed_to_weigh(monkeypatch, model.set_params(cv=3), X, Y).keys()
    )


@pytest.mark.parametrize(
    "cv", [RepeatedKFold(n_splits=3, n_repeats=4, random_state=0), ShuffleSplit(9, random_state=0)]
)
def test_a_row_that_is_held_out_again_is_one_case(cv, monkeypatch):
    passed = passed_to_weigh(monkeypatch, GibbsRegressor([LINE, TREE], cv=cv), X, Y)
    held_out = np.sort(np.concatenate([test for _, test in cv.split(X)]))
    assert passed["clusters"].tolist() == held_out.tolist()
    assert_allclose(passed["target"], Y[held_out])


def test_rows_with_coarse_features_are_not_taken_for_copies():
    model = GibbsClassifier(CLASSIFIERS).fit(FLOWERS[:, :2].round(), SPECIES)
    assert model.report_.rows == 150


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_a_member_with_no_probabilities_is_calibrated(classes, shape):
    rows = 3 - classes <= SPECIES
    features, labels = FLOWERS[rows, :2], SPECIES[rows]
    model = GibbsClassifier([("svm", SVC(decision_function_shape=shape))]).fit(features, labels)
    probabilities, alone = model.predict_proba(features), SVC().fit(features, labels)
    assert np.mean(model.predict(features) == alone.predict(features)) > 0.98
    assert probabilities.max(1).mean() == pytest.approx(alone.score(features, labels), abs=0.05)
    assert log_loss(labels, probabilities) < 0.65


def test_members_that_do_worse_than_chance_are_no_reason_to_refuse():
    features, labels = np.r_[0:20, 0:20][:, None], np.r_[np.arange(20) > 9, np.arange(20) <= 9]
    model = GibbsClassifier(CLASSIFIERS, cv=KFold(2)).fit(features, labels)
    assert model.report_.metrics["bayes"]["accuracy"] == 0


@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_class_that_a_fold_never_saw(rare):
    labels = np.array(["m", "n", "o"])[SPECIES]
    labels[7] = rare
    members = [*CLASSIFIERS[:1], ("line", LogisticRegression(max_iter=500)), ("svm", SVC())]
    model = GibbsClassifier(members, cv=KFold(3, shuffle=True, random_state=0)).fit(FLOWERS, labels)
    assert model.score(FLOWERS, labels) > 0.95
    assert min(own["accuracy"] for own in model.report_.metrics.values()) > 0.9
    assert_allclose(model.predict_proba(FLOWERS).sum(1), 1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GibbsRegressor([Ridge()]), r"list of \(name, estimator\)"),
        (GibbsRegressor([("line", "drop")]), "not all dropped"),
        (GibbsRegressor([LINE, LINE]), "cannot be named 'line'"),
        (GibbsRegressor([("cv", Ridge())]), "cannot be named 'cv'"),
        (GibbsRegressor(CLASSIFIERS), "'tree' must be a regressor"),
        (GibbsRegressor([("broken", Ridge(-1))], max_models=0), "max_models"),
    ],
)
def test_a_wrong_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_without_scikit_learn_the_extra_is_named():
    program = "import sys; sys.modules['sklearn'] = None; import gibbsjax.sklearn"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'gibbsjax[sklearn]'" in done.stderr.splitlines()[-1]
