"""Write the table that `gibbsjax demo` ships. It needs scikit-learn: `make demo-table`.

Each cell is the log probability that one classifier gave to the true digit, on an image that
it was not trained on. Nothing is floored, so a probability of 0 is stored as -inf.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

TABLE = Path(__file__).parents[1] / "gibbsjax" / "data" / "digits.npz"
SEED = 0

# family: (model, the parameter that is swept, its values)
SWEEPS = {
    "logistic": (LogisticRegression(max_iter=5000), "alpha", [0.001, 0.01, 0.1, 1, 10, 100]),
    "neural net": (
        MLPClassifier(max_iter=2000, random_state=SEED),
        "alpha",
        [0.0001, 0.001, 0.01, 0.1, 1],
    ),
    "linear DA": (LinearDiscriminantAnalysis(solver="lsqr"), "shrinkage", [0.01, 0.1, 0.3, 0.6]),
    "quadratic DA": (QuadraticDiscriminantAnalysis(), "reg_param", [0.01, 0.03, 0.1, 0.3]),
    "neighbours": (KNeighborsClassifier(), "n_neighbors", [1, 3, 5, 15, 45]),
    "forest": (RandomForestClassifier(200, random_state=SEED), "max_depth", [3, 6, 12, None]),
    "extra trees": (ExtraTreesClassifier(200, random_state=SEED), "max_depth", [3, 6, 12, None]),
    "naive Bayes": (GaussianNB(), "var_smoothing", [0.01, 0.1, 0.3, 1]),
}


def main():
    images, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(SEED).permutation(len(digits))
    images, digits = images[order] / 16, digits[order]

    columns, models, families = [], [], []
    for family, (model, parameter, values) in SWEEPS.items():
        for value in values:
            model.set_params(**{parameter: value})
            forecasts = cross_val_predict(
                model, images, digits, cv=StratifiedKFold(5), method="predict_proba"
            )
            columns.append(forecasts[np.arange(len(digits)), digits])
            models.append(f"{family}, {parameter}={value}")
            families.append(family)

    with np.errstate(divide="ignore"):
        log_densities = np.log(np.column_stack(columns)).astype("float32")
    np.savez_compressed(TABLE, log_densities=log_densities, models=models, families=families)


if __name__ == "__main__":
    main()
