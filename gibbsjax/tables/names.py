"""The names of columns and models: finding those that an argument means, and listing them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from gibbsjax.options import Roles

# What pandas, R and polars call a column of row names that had no name.
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__|__UNNAMED__0")


def is_unnamed(name: str) -> bool:
    """Whether this is what a writer of files calls the row labels."""
    return bool(_UNNAMED.fullmatch(name))


def listed(names: Iterable[str], most: int = 6, quoted: bool = True) -> str:
    """Names for a sentence, which stays short."""
    names = [repr(name) if quoted else name for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def distinct_names(names: Iterable[Any]) -> list[str]:
    """The names as text, if none repeats."""
    names = [str(name).strip() for name in names]
    for name, count in Counter(names).items():
        if count > 1:
            places = " and ".join(str(i + 1) for i, own in enumerate(names) if own == name)
            raise ValueError(f"columns {places} are all named {name!r}. Give each its own name")
    return names


def find(name: str, names: Collection[str]) -> str | None:
    """This name or, failing that, the only one that differs from it in case alone."""
    if name in names:
        return name
    alike = [own for own in names if own.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def require(name: Any, names: Collection[str], role: str, noun: str = "column") -> str:
    """As `find`, for a name that an argument gives."""
    if (found := find(str(name), names)) is not None:
        return found
    close = get_close_matches(str(name), names, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(names)}"
    raise ValueError(f"{role} names {str(name)!r}, but the table has no such {noun}. {hint}")


def choose_models(
    models: Mapping[str, Collection[str]], columns: Collection[str], roles: Roles
) -> tuple[list[str], set[str]]:
    """The models that `models` and `ignore` leave, and every name that `ignore` gives.

    A model comes with its own columns, any of which stands for it.
    """
    aliases = {model: (model, *own) for model, own in models.items()}
    names = dict.fromkeys(name for own in aliases.values() for name in own)
    ignored = _matching(() if roles.ignore is None else roles.ignore, names, columns, "ignore")
    wanted = names if roles.models is None else _matching(roles.models, names, columns, "models")
    chosen = [model for model, own in aliases.items() if any(name in wanted for name in own)]
    return [model for model in chosen if ignored.isdisjoint(aliases[model])], ignored


def _matching(patterns: Any, models: Collection[str], columns: Collection[str], role: str) -> set:
    """Each pattern is a name, or else a glob for models, or else one for other columns."""
    found, names = set(), dict.fromkeys([*models, *columns])
    for pattern in map(str, [patterns] if isinstance(patterns, str | int) else patterns):
        if pattern in names:
            found.add(pattern)
            continue
        globbed = [name for name in names if fnmatchcase(name, pattern)]
        globbed = [name for name in globbed if name in models] or globbed
        found.update(globbed or [require(pattern, names, role, "column or model")])
    return found
