"""From the engine's arrays to a report by name."""

import math

import numpy as np

from gibbsjax.ensemble.assessment import Assessment
from gibbsjax.ensemble.audit import Audit, audit
from gibbsjax.ensemble.copies import Merged
from gibbsjax.options import VALUES, Settings
from gibbsjax.report.remarks import Remarks
from gibbsjax.report.report import Report
from gibbsjax.tables.candidates import group_labels
from gibbsjax.tables.forecasts import Forecasts

# Etas whose summed loss is within this many nats of the least count as fitting about as well.
PLAUSIBLE_NATS = 2.0


def build_report(
    forecasts: Forecasts,
    settings: Settings,
    merged: Merged,
    assessment: Assessment,
    rows: np.ndarray,
    left_out: dict[str, np.ndarray],
) -> Report:
    """`rows` are the indices of those that were used, and `left_out` flags the rest by cause."""
    names, fit, verdict = forecasts.names, assessment.fit, assessment.verdict

    def by_name(values: np.ndarray) -> dict[str, float]:
        return dict(zip(names, values.tolist(), strict=True))

    *by_group, log_weights = merged.shared_out(fit.log_weights[verdict.method])
    by_group = dict(zip(forecasts.groups.names if forecasts.groups else [], by_group, strict=True))
    far = fit.set_aside[merged.fitted]
    set_aside = [n for n, own in zip(names, far, strict=True) if own or n in forecasts.set_aside]
    standings = {names[column]: own for column, own in assessment.standings.items()}
    remarks = Remarks(forecasts, settings, assessment, rows, left_out, set_aside)
    warnings = remarks.warnings()
    labels = group_labels(names, settings, merged)
    groups, expected_risk = _audit(assessment, merged, names, labels)
    gibbs, kind = fit.weightings.get("gibbs"), forecasts.reading.kind
    curve = [] if gibbs is None or gibbs.eta_curve is None else gibbs.eta_curve.tolist()
    clip = fit.guard.clip
    if clip is not None:
        clip = clip._replace(widths=tuple(np.take(clip.widths, merged.fitted).tolist()))
    unused = np.flatnonzero(np.any(list(left_out.values()), axis=0))
    return Report(
        weights=by_name(np.exp(log_weights)),
        log_weights=by_name(log_weights),
        prior=by_name(fit.guard.prior[merged.fitted] * merged.portions),
        groups=dict(zip(names, labels, strict=True)),
        method=verdict.method,
        eta=None if gibbs is None else gibbs.eta,
        comparison=verdict.comparison,
        audit=groups,
        expected_risk=expected_risk,
        best=next(iter(standings)),
        verdict_best=None if (rival := assessment.verdict_best) is None else names[rival],
        copies={name: names[first] for name, first in zip(names, merged.originals, strict=True)},
        eta_range=_eta_range(assessment) if settings.eta is None else None,
        eta_curve=tuple(map(tuple, curve)),
        values=kind if kind in VALUES else "prediction",
        loss=assessment.problem.kind.loss_name,
        rows=len(rows),
        left_out=tuple(map(forecasts.place, unused.tolist())),
        other_columns=forecasts.other_columns,
        notes=(*warnings, *remarks.notes()),
        reading=forecasts.reading,
        procedure="auto" if "auto" in verdict.comparison else verdict.method,
        leaderboard=standings,
        metrics=_metrics(forecasts, assessment),
        coverage={f"{100 * share:g}%": own for share, own in verdict.coverage.items()},
        warnings=tuple(warnings),
        set_aside=tuple(set_aside),
        eta_unit=fit.eta_unit,
        weights_by={group: by_name(np.exp(own)) for group, own in by_group.items()},
        log_weights_by={group: by_name(own) for group, own in by_group.items()},
        clip=clip,
        scales=_scales(forecasts, fit.guard.scales),
    )


def _audit(
    assessment: Assessment, merged: Merged, names: list[str], labels: list[str]
) -> tuple[dict[str, Audit], float]:
    members: dict[str, list[str]] = {}
    for name, label in zip(names, labels, strict=True):
        members.setdefault(label, []).append(name)
    numbers = {label: number for number, label in enumerate(members)}
    groups = np.array([numbers[label] for label in labels])
    figures, risk = audit(assessment.fit, merged.recipe.listings, groups)
    rows = zip(members.items(), figures.tolist(), strict=True)
    return {label: Audit(tuple(own), *row) for (label, own), row in rows}, risk


def _eta_range(assessment: Assessment) -> tuple[float, float] | None:
    """The etas that fit about as well, widened to take in what each fold chose."""
    gibbs = assessment.fit.weightings.get("gibbs")
    if gibbs is None or gibbs.eta is None or gibbs.eta_curve is None:
        return None
    grid, excess = gibbs.eta_curve.T
    plausible = [*grid[excess <= PLAUSIBLE_NATS], gibbs.eta, *assessment.verdict.etas]
    return float(min(plausible)), math.inf if max(plausible) >= grid[-1] else float(max(plausible))


def _metrics(forecasts: Forecasts, assessment: Assessment) -> dict[str, dict[str, float]]:
    problem, metrics = assessment.problem, {k: dict(v) for k, v in forecasts.metrics.items()}
    for metric, values in problem.kind.metrics(
        problem.cells, problem.targets, problem.shares
    ).items():
        for name, value in zip(forecasts.names, values.tolist(), strict=True):
            if not math.isnan(value):
                metrics.setdefault(name, {})[metric] = value
    return metrics


def _scales(forecasts: Forecasts, scales: np.ndarray | None) -> dict[str, float]:
    series = forecasts.units
    if scales is None or series is None:
        return {}
    pairs = zip(series.names, scales.tolist(), strict=False)
    return {name: scale for name, scale in pairs if not math.isnan(scale)}
