"""From the settings of `weigh`, which name the candidates, to the engine's recipe."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gibbsjax.ensemble.copies import Merged
from gibbsjax.ensemble.problem import Recipe
from gibbsjax.options import Settings
from gibbsjax.tables.forecasts import Forecasts
from gibbsjax.tables.names import listed


def recipe_for(forecasts: Forecasts, settings: Settings, parts: tuple[str, ...]) -> Recipe:
    """Its copies are not yet merged. `parts` are the methods of the blend."""
    names, declared = forecasts.names, _families(settings, forecasts.names)
    numbers = {label: number for number, label in enumerate(sorted(set(declared.values())))}
    families = [numbers[declared[name]] if name in declared else -1 for name in names]
    return Recipe(
        parts=parts,
        eta=None if settings.eta is None else float(settings.eta),
        smoothing=float(settings.smoothing),
        prior=settings.prior if settings.prior in ("diversity", "balanced") else "given",
        masses=_masses(settings.prior, names),
        families=np.array(families) if declared else np.zeros(len(names), int),
        listings=np.ones(len(names)),
        max_models=settings.max_models,
        robust=settings.robust,
        seed=settings.seed,
        groups=len(forecasts.groups.names) if forecasts.groups else 0,
        groups_are_unrelated=forecasts.groups_are_unrelated,
    )


def group_labels(names: list[str], settings: Settings, merged: Merged) -> list[str]:
    """For each name, its family or else the name of its first copy."""
    declared = _families(settings, names)
    labels = sorted(set(declared.values()))

    def label(family: int, original: int) -> str:
        if family < len(labels):
            return labels[family]
        return names[original] + " (alone)" * (names[original] in labels)

    return list(map(label, merged.recipe.families.tolist(), merged.originals.tolist()))


def _families(settings: Settings, names: list[str]) -> dict[str, str]:
    given = _by_name("families", settings.families or {}, names)
    return {name: str(label) for name, label in given.items()}


def _by_name(role: str, mapping: Mapping, names: list[str]) -> dict[str, Any]:
    """A user's dict about candidates, refused if it names something else."""
    mapping = {str(name).strip(): value for name, value in mapping.items()}
    if unknown := sorted(mapping.keys() - set(names)):
        raise ValueError(f"{role} names {listed(unknown)}, but the candidates are {listed(names)}")
    return mapping


def _masses(prior: Mapping | str, names: list[str]) -> np.ndarray:
    """The prior mass that the user gave to each name, or 1 for each."""
    if isinstance(prior, str):
        return np.ones(len(names))
    masses = _by_name("prior", prior, names)
    if absent := [name for name in names if name not in masses]:
        raise ValueError(f"prior has no mass for {listed(absent)}. Give one for every candidate")
    for name, mass in masses.items():
        if isinstance(mass, str) or not hasattr(mass, "__float__") or not 0 <= mass < np.inf:
            raise ValueError(f"prior gives {name!r} {mass!r}, but a mass is a number of 0 or more")
    if not any(masses.values()):
        raise ValueError("prior must give some candidate a positive mass")
    return np.array([masses[name] for name in names], float) / float(max(masses.values()))
