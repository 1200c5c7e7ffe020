"""scikit-learn estimators that cross-validate their members, weigh them, and combine them."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

try:
    from sklearn import config_context
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "gibbsjax.sklearn needs scikit-learn: pip install 'gibbsjax[sklearn]'"
    ) from None

from scipy import optimize, sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, Tags, _safe_indexing, check_array, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    check_is_fitted,
    check_random_state,
    has_fit_parameter,
    validate_data,
)

from gibbsjax.options import Settings
from gibbsjax.report.report import Report
from gibbsjax.weighing import weigh

__all__ = ["GibbsClassifier", "GibbsRegressor"]

Split = tuple[np.ndarray, np.ndarray]


class _GibbsEnsemble(BaseEstimator):
    """The fitting. A subclass says what a member's output is, and how `weigh` should read it."""

    def __init__(
        self,
        estimators: Any,
        *,
        cv: Any = 5,
        n_jobs: int | None = None,
        max_models: int | None = None,
        method: str = "auto",
        prior: str | Mapping = "diversity",
        families: Mapping | None = None,
        robust: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.n_jobs = n_jobs
        self.max_models = max_models
        self.method = method
        self.prior = prior
        self.families = families
        self.robust = robust
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Weigh the members by their held-out predictions, and refit those that have weight.

        Args:
            X: Whatever the members take. It reaches them as it is, so a frame stays a frame.
            y: One outcome for each row.
            sample_weight: How much each row counts, for the members and for their weights.
            groups: A label for each row. A group stays together in every fold.
        """
        members, settings = self._members(), self._settings()
        y = validate_data(self, y=y)
        validate_data(self, X, skip_check_array=True)
        X, y, groups = indexable(X, y, groups)
        targets, weights = self._targets(y), _checked_weights(sample_weight, len(y))
        used = np.ones(len(y), bool) if weights is None else weights > 0
        splits = self._splits(X, y, groups, used)

        with Parallel(n_jobs=self.n_jobs) as parallel:
            outputs: Any = parallel(
                delayed(self._held_out_output)(member, X, y, weights, split)
                for member in members.values()
                for split in splits
            )
            plan = _plan_table(X, targets, weights, groups, splits)
            table = {
                name: np.concatenate(outputs[start : start + len(splits)])[plan.outputs]
                for name, start in zip(members, range(0, len(outputs), len(splits)), strict=True)
            }
            report = self._weigh(table, targets[plan.rows], **plan.keywords, **settings)
            kept = [name for name, weight in report.weights.items() if weight > 0]
            rows = None if used.all() else np.flatnonzero(used)
            refits = parallel(delayed(_fitted)(members[name], X, y, weights, rows) for name in kept)

        if weights is not None:
            notes = [
                f"{name!r} takes no sample_weight, so it was fitted without, but scored with it."
                for name, member in members.items()
                if _weight_keyword(member) is None
            ]
            report = replace(report, notes=(*report.notes, *notes))
        self.report_: Report = report
        self.estimators_ = list(refits)
        self.named_estimators_ = Bunch(**dict(zip(kept, refits, strict=True)))
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. If `deep`, also each member by its name, and its own as `name__key`."""
        params = super().get_params(deep)
        for name, member in self._pairs() if deep else ():
            params[name] = member
            if hasattr(member, "get_params"):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set any of those. A member that is set to "drop" is left out."""
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._pairs()):
            self.estimators = [(name, params.pop(name, member)) for name, member in self._pairs()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(member).input_tags for _, member in self._pairs() if member != "drop"]
        tags.input_tags.allow_nan = all(own.allow_nan for own in inputs)
        tags.input_tags.sparse = all(own.sparse for own in inputs)
        tags.input_tags.positive_only = any(own.positive_only for own in inputs)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "report_")

    def _targets(self, y: np.ndarray) -> np.ndarray:
        """The outcomes, as numbers."""
        raise NotImplementedError

    def _output(self, member: Any, X: Any) -> np.ndarray:
        """A fitted member's forecast for each row."""
        raise NotImplementedError

    def _weigh(self, table: dict[str, np.ndarray], targets: np.ndarray, **keywords: Any) -> Report:
        """The report on the members' held-out outputs."""
        raise NotImplementedError

    def _pairs(self) -> list[tuple[str, Any]]:
        """The named members, or none if they are malformed, which only `fit` may complain of."""
        try:
            return [(name, member) for name, member in self.estimators if isinstance(name, str)]
        except (TypeError, ValueError):
            return []

    def _members(self) -> dict[str, Any]:
        pairs = self._pairs()
        members = {name: member for name, member in pairs if member != "drop"}
        if not members or len(pairs) < len(self.estimators):
            raise ValueError("estimators must be a list of (name, estimator), not all dropped")
        taken = set(self.get_params(deep=False))
        for name, _ in pairs:
            if name in taken or "__" in name:
                raise ValueError(
                    f"a member cannot be named {name!r}. Its name must hold no '__', and differ "
                    "from those of the other members and of the parameters"
                )
            taken.add(name)
        for name, member in members.items():
            if not hasattr(member, "fit") or is_classifier(member) != is_classifier(self):
                raise ValueError(f"member {name!r} must be a {get_tags(self).estimator_type}")
        return members

    def _settings(self) -> dict[str, Any]:
        names = ("max_models", "method", "prior", "families", "robust")
        settings = {name: getattr(self, name) for name in names}
        dropped = {name for name, member in self._pairs() if member == "drop"}
        for key, value in settings.items():
            if isinstance(value, Mapping):  # A prior or families, by name.
                settings[key] = {name: own for name, own in value.items() if name not in dropped}
        Settings(**settings)  # A wrong one is refused before any member is fitted.
        return settings | {"seed": int(check_random_state(self.random_state).randint(2**31 - 1))}

    def _splits(self, X: Any, y: np.ndarray, groups: Any, used: np.ndarray) -> list[Split]:
        """The training and test rows of each split, less those that are not `used`."""
        cv: Any = self.cv
        splitter: Any = check_cv(cv, y, classifier=is_classifier(self))
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            grouped = StratifiedGroupKFold if is_classifier(self) else GroupKFold
            splitter = grouped(splitter.n_splits)
        rows, splits = np.arange(len(y)), []
        for split in splitter.split(X, y, groups):
            train, test = (rows[part][used[part]] for part in split)
            # Most classifiers refuse one class alone, and those that do not would all agree.
            if len(test) and len(np.unique(y[train])) > is_classifier(self):
                splits.append((train, test))
        if not splits:
            needed = "two classes" if is_classifier(self) else "rows"
            raise ValueError(f"no split of cv has {needed} to train on, and a row to test on")
        return splits

    def _held_out_output(
        self, member: Any, X: Any, y: np.ndarray, weights: np.ndarray | None, split: Split
    ) -> np.ndarray:
        train, test = split
        return self._output(_fitted(member, X, y, weights, train), _safe_indexing(X, test))

    def _outputs(self, X: Any) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        return {name: self._output(member, X) for name, member in self.named_estimators_.items()}

    def _combined(self, table: dict[str, np.ndarray]) -> np.ndarray:
        # A member that was not refitted is a missing forecast.
        missing = np.broadcast_to(np.nan, next(iter(table.values())).shape)
        return self.report_.predict(dict.fromkeys(self.report_.weights, missing) | table)


class GibbsRegressor(RegressorMixin, _GibbsEnsemble):
    """A weighted mean of regressors, with weights from `weigh` under squared error.

    Args:
        estimators: A list of (name, estimator).
        cv: A number of folds, any splitter, or a list of (training rows, test rows).
        n_jobs: How many members to fit at once.
        max_models: At most so many members get weight, and are refitted.
        method: As in `weigh`, and so are `prior`, `families` and `robust`.
        random_state: Seeds `weigh`. The members and the splitter have their own.

    Attributes:
        report_: The `Report` on the held-out predictions, with the weights and the verdict.
        named_estimators_: By name, the members that have weight, refitted on all the rows.
        estimators_: The same, as a list.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.dummy import DummyRegressor
        >>> from sklearn.linear_model import LinearRegression
        >>> members = [("mean", DummyRegressor()), ("line", LinearRegression())]
        >>> model = GibbsRegressor(members, max_models=1).fit(*load_diabetes(return_X_y=True))
        >>> model.report_.weights, model.estimators_
        ({'mean': 0.0, 'line': 1.0}, [LinearRegression()])
    """

    def predict(self, X: Any) -> np.ndarray:
        """The combined prediction for each row."""
        return self._combined(self._outputs(X))

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return y.astype(float)

    def _output(self, member: Any, X: Any) -> np.ndarray:
        return np.asarray(member.predict(X), float).ravel()

    def _weigh(self, table: dict[str, np.ndarray], targets: np.ndarray, **keywords: Any) -> Report:
        return weigh(table, target=targets, loss="squared", models=list(table), **keywords)


class GibbsClassifier(ClassifierMixin, _GibbsEnsemble):
    """A weighted mean of class probabilities, with weights from `weigh` under log loss.

    It has the parameters and attributes of `GibbsRegressor`, and these:

    Attributes:
        classes_: The classes, in the order of the probabilities.
        slopes_: For each member with no `predict_proba`, the factor on its scores that made
            their softmax fit the held-out rows best. A bare label scores 1, and the rest 0.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from sklearn.svm import SVC
        >>> X, y = load_iris(return_X_y=True)
        >>> model = GibbsClassifier([("bayes", GaussianNB()), ("svm", SVC())]).fit(X, y)
        >>> model.predict(X[::50]).tolist()
        [0, 1, 2]
    """

    def predict_proba(self, X: Any) -> np.ndarray:
        """The combined probability of each class, for each row."""
        return self._combined(self._probabilities(self._outputs(X)))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class for each row."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _targets(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        return numbers

    def _output(self, member: Any, X: Any) -> np.ndarray:
        """Probabilities, or else scores. A class that the member never saw is ruled out."""
        if hasattr(member, "predict_proba"):
            own, ruled_out = member.predict_proba(X), 0.0
        elif _scores_each_class(member):
            own, ruled_out = member.decision_function(X), -np.inf
            own = np.column_stack([np.zeros(len(own)), own]) if own.ndim == 1 else own
        else:
            own, ruled_out = np.asarray(member.predict(X))[:, None] == member.classes_, -np.inf
        output = np.full((len(own), len(self.classes_)), ruled_out)
        output[:, np.searchsorted(self.classes_, member.classes_)] = own
        return output

    def _probabilities(self, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            name: _softmax(own, self.slopes_[name]) if name in self.slopes_ else own
            for name, own in table.items()
        }

    def _weigh(self, table: dict[str, np.ndarray], targets: np.ndarray, **keywords: Any) -> Report:
        self.slopes_ = {
            name: _best_slope(table[name], targets, keywords["row_weights"])
            for name, member in self._members().items()
            if not hasattr(member, "predict_proba")
        }
        # The classes go in as numbers, since `weigh` would read a label such as "NA" as missing.
        keywords |= {"classes": range(len(self.classes_)), "models": list(table)}
        report = weigh(self._probabilities(table), target=targets, loss="log", **keywords)
        names = tuple(map(str, self.classes_.tolist()))
        return replace(report, reading=replace(report.reading, classes=names, class_type="str"))


# Fitting one member


def _checked_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(
        sample_weight, ensure_2d=False, dtype="float64", input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape {(rows,)}, got {weights.shape}")
    if weights.min() < 0 or not weights.any():
        raise ValueError("each sample_weight must be zero or more, and not all may be zero")
    return weights


def _weight_keyword(member: Any) -> str | None:
    """The keyword by which `fit` takes weights. A pipeline hands them to its last step."""
    if isinstance(member, Pipeline):
        name, last = member.steps[-1]
        keyword = _weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    return "sample_weight" if has_fit_parameter(member, "sample_weight") else None


def _fitted(
    member: Any, X: Any, y: np.ndarray, weights: np.ndarray | None, rows: np.ndarray | None
) -> Any:
    """A copy of the member, fitted on these rows or else on all."""
    if rows is not None:
        X, y, weights = _safe_indexing(X, rows), y[rows], None if weights is None else weights[rows]
    member, keyword = clone(member), _weight_keyword(member)
    if weights is None or keyword is None:
        member.fit(X, y)
        return member
    with config_context(enable_metadata_routing=False):  # Routing refuses a step's prefix.
        member.fit(X, y, **{keyword: weights})
    return member


# From the splits to a table


class _TablePlan(NamedTuple):
    """The table for `weigh`, which has a row each time that a split holds a case out."""

    rows: np.ndarray
    """For each of its rows, the row of X."""
    outputs: np.ndarray
    """For each of its rows, the place among the test rows of all the splits, end to end."""
    keywords: dict[str, Any]
    """How its rows depend on each other, and how much each counts."""


def _plan_table(
    X: Any, targets: np.ndarray, weights: np.ndarray | None, groups: Any, splits: list[Split]
) -> _TablePlan:
    rows = np.concatenate([test for _, test in splits])
    split_numbers = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    gap = min(int(test.min() - train.max()) - 1 for train, test in splits)
    ordered = gap >= 0  # Every split trains on earlier rows only.
    cases = rows if ordered or groups is not None else _cases(X, targets)[rows]

    # Copies of a case in one split become one row, so that a weight of 2 and a copy are the same.
    _, outputs, merged = np.unique(
        cases * len(splits) + split_numbers, return_index=True, return_inverse=True
    )
    row_weights = None
    if weights is not None or len(outputs) < len(rows):
        row_weights = np.bincount(merged, None if weights is None else weights[rows])

    rows, cases = rows[outputs], cases[outputs]
    keywords: dict[str, Any] = {"row_weights": row_weights}
    if groups is not None:
        keywords["clusters"] = np.asarray(groups)[rows]
    elif len(np.unique(cases)) < len(cases):  # A case that is held out again is no new evidence.
        keywords["clusters"] = cases
    if ordered:
        keywords |= {"ordered": True, "gap": gap}
    return _TablePlan(rows, outputs, keywords)


def _cases(X: Any, targets: np.ndarray) -> np.ndarray:
    """A number for each row, which copies of one case share.

    Rows with equal features are copies, unless some such rows differ in their outcomes. Then the
    features are too coarse to tell cases apart, and each row is a case of its own. So it is if
    the features are not numbers.
    """
    rows = np.arange(len(targets))
    try:
        features: Any = check_array(X, accept_sparse=True, ensure_all_finite=False)
    except (TypeError, ValueError):
        return rows
    # Unequal rows almost surely differ in a random direction. BLAS is avoided, since its rounding
    # depends on a row's position.
    direction = np.random.default_rng(0).normal(size=features.shape[1])
    is_sparse = sparse.issparse(features)
    keys = features @ direction if is_sparse else np.einsum("ij,j->i", features, direction)
    _, first, cases = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    are_copies = len(first) < len(rows) and np.array_equal(targets[first][cases], targets)
    return cases if are_copies else rows


# Probabilities for classifiers that give none


def _scores_each_class(member: Any) -> bool:
    """A support vector machine may score each pair of classes instead."""
    params = member.get_params().items()
    shapes = [value for key, value in params if key.endswith("decision_function_shape")]
    return hasattr(member, "decision_function") and "ovo" not in shapes


def _softmax(scores: np.ndarray, slope: float) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # A slope of 0 times a score of -inf.
        return special.softmax(np.where(scores > -np.inf, slope * scores, -np.inf), axis=1)


def _best_slope(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> float:
    """The factor on the scores, of 0 or more, whose softmax has the least log loss."""
    possible = scores > -np.inf
    finite, rows = np.where(possible, scores, 0), np.arange(len(scores))
    counts = possible[rows, targets] * (1.0 if weights is None else weights)
    # One row's worth of doubt in the labels keeps the slope finite if no row is misclassified.
    doubt = 1 / (len(rows) + 1)
    observed = (1 - doubt) * finite[rows, targets] + doubt * finite.sum(1) / possible.sum(1)

    def derivative(slope: float) -> float:
        return counts @ (np.einsum("ic,ic->i", _softmax(scores, slope), finite) - observed)

    if not np.ptp(finite) or derivative(0) >= 0:
        return 0.0
    # At this slope, scores that differ by a thousandth of their spread already part clearly.
    steepest = 1e3 / finite.std()
    if derivative(steepest) <= 0:
        return steepest
    return float(
        optimize.root_scalar(derivative, bracket=(0, steepest), xtol=1e-15 * steepest).root
    )
