"""`gibbsjax demo`: 36 real classifiers, weighed and combined."""

from importlib.resources import files
from typing import Any

import numpy as np

import gibbsjax as gj
from gibbsjax.report.contents import Heading, Section, Table, group_weights
from gibbsjax.report.formatting import share
from gibbsjax.report.verdict import verdict

COPIES = 10


def load_table() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Out-of-fold log densities of shape (rows, models), the models' names and their families."""
    with (files("gibbsjax") / "data" / "digits.npz").open("rb") as file:
        data = np.load(file)
        return data["log_densities"], data["models"], data["families"]


def run() -> dict[str, Any]:
    """Weigh on two thirds of the rows, and score on the rest."""
    table, models, labels = load_table()
    thirds = np.split(table, [2 * len(table) // 3])
    seen, test = (dict(zip(models.tolist(), rows.T, strict=True)) for rows in thirds)
    families = dict(zip(seen, labels.tolist(), strict=True))
    report = gj.weigh(seen, values="log-density", families=families)
    best, weights = report.best, group_weights(report)

    def listing(times: int, prior: str) -> dict[str, float]:
        def repeated(table: dict) -> dict:
            return table | {f"copy {number}": table[best] for number in range(1, times)}

        options: dict[str, Any] = {"method": "gibbs", "eta": report.eta, "folds": 0}
        fit = gj.weigh(repeated(seen), values="log-density", prior=prior, **options)
        own, loss = fit.audit[best], -fit.predict(repeated(test)).mean().item()
        return {"prior": own.prior, "weight": own.mass, "bound": own.bound, "test_loss": loss}

    held_out = np.column_stack(list(test.values()))
    parts = gj.decompose_risk(held_out, log_weights=list(report.log_weights.values()))
    return {
        "rows": {"weighed": report.rows, "test": len(held_out)},
        "verdict": verdict(report).advice,
        "method": report.method,
        "eta": report.eta,
        "expected_risk": report.expected_risk,
        "weights": report.weights,
        "families": [
            {"family": label, "weight": weight} | report.audit[label]._asdict()
            for label, weight in weights.items()
        ],
        "best_model": best,
        "test": {name: part.item() for name, part in parts._asdict().items()}
        | {"best_model": -test[best].mean().item()},
        "duplicates": {
            "once": listing(1, "balanced"),
            "uniform": listing(COPIES, "uniform"),
            "split": listing(COPIES, "balanced"),
        },
    }


def sections(results: dict[str, Any]) -> list[Section]:
    """One screen."""
    rows, test = results["rows"], results["test"]
    families = [
        [
            own["family"],
            str(len(own["members"])),
            *(share(own[name]) for name in ("weight", "mass")),
            f"{own['bound']:.4f}",
        ]
        for own in results["families"]
    ]
    titles = {"once": "listed once", "uniform": "uniform prior", "split": "split prior"}
    listings = [
        [
            titles[key],
            *(share(own[name]) for name in ("prior", "weight")),
            *(f"{own[name]:.4f}" for name in ("bound", "test_loss")),
        ]
        for key, own in results["duplicates"].items()
    ]
    return [
        [
            f"{len(results['weights'])} classifiers of {rows['weighed']:,} handwritten digits "
            "(data: Alpaydin and Kaynak).",
            Heading(results["verdict"]),
        ],
        [
            Table(["family", "models", "weight", "Gibbs weight", "oracle bound"], families),
            f"The method is {results['method']!r}. Gibbs weights are at the tuned eta = "
            f"{results['eta']:.3f}.",
            f"Every bound lies above the Gibbs-weighted risk, {results['expected_risk']:.4f}.",
        ],
        [
            Heading(f"The mixture's loss on {rows['test']} further rows"),
            f"{test['log_loss']:.4f} = {test['expected_loss']:.4f} responsibility-weighted loss "
            f"+ {test['kl']:.4f} KL. The best alone: {test['best_model']:.4f}.",
        ],
        [
            Heading(f"Listing the best model ({results['best_model']}) {COPIES} times"),
            Table(["", "its prior", "its Gibbs weight", "its bound", "test loss"], listings),
            "A uniform prior counts each copy as a vote. A split prior changes nothing.",
        ],
    ]
