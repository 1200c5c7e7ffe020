"""Reports made by hand, so that a test chooses every figure and fits nothing."""

import math

import gibbsjax as gj
from gibbsjax.tables.forecasts import Reading

HOSTILE = ["\x1b[2Jclear", "[bold]x[/]", "<script>", r"$\nothing$", "inf"]


def made_report(losses=None, ours=81.0, single=100.0, error=1.0, weights=None, **changes):
    """One on models with these `losses`, whose combination lost `ours` against `single`."""
    losses = losses or {"a": 100.0, "b": 121.0, "c": 144.0}
    weights = weights or dict.fromkeys(losses, 1 / len(losses))
    best, prior = min(losses, key=losses.get), 1 / len(losses)
    fields = {
        "weights": weights,
        "log_weights": {name: math.log(w) if w else -math.inf for name, w in weights.items()},
        "prior": dict.fromkeys(losses, prior),
        "groups": {name: name for name in losses},
        "copies": {name: name for name in losses},
        "method": "blend",
        "procedure": "auto",
        "comparison": {
            "auto": gj.Comparison(ours, ours - single, error),
            "blend": gj.Comparison(1.0, 1.0 - single, 0.0),
            "best-single": gj.Comparison(single, 0.0, 0.0),
        },
        "leaderboard": {
            name: gj.Standing(losses[name], losses[name] - losses[best], 4.2 * (name != best), 200)
            for name in sorted(losses, key=losses.get)
        },
        "audit": {
            name: gj.Audit((name,), prior, weight, 150.0, prior, weight, 150.0)
            for name, weight in weights.items()
        },
        "best": best,
        "eta": 0.25,
        "eta_range": (0.1, 0.5),
        "eta_curve": ((0.0, 3.0), (0.25, 0.0)),
        "expected_risk": 110.0,
        "values": "prediction",
        "loss": "squared",
        "reading": Reading(kind="point"),
        "rows": 200,
        "left_out": (),
        "other_columns": (),
        "notes": (),
    }
    return gj.Report(**fields | changes)


def hostile_report():
    """Users' text in every place that shows it."""
    name = HOSTILE[0] + HOSTILE[2] + HOSTILE[3]
    losses = {name: 1.0} | dict.fromkeys(HOSTILE, 2.0)
    return made_report(
        losses,
        error=100.0,
        notes=(name, f"{name}."),
        warnings=(name,),
        weights_by={name: dict.fromkeys(losses, 1 / 6)},
        log_weights_by={name: dict.fromkeys(losses, -math.log(6))},
        reading=Reading(kind="point", by=(name,)),
    )


def large_report(models=20_000):
    """The model in place 5,001 has half of the weight."""
    losses = {f"model {i}": 100.0 + i for i in range(models)}
    weights = dict.fromkeys(losses, 0.5 / (models - 1)) | {"model 5000": 0.5}
    return made_report(losses, weights=weights)
