"""The method that is used when none is named."""

from collections.abc import Iterable

from gibbsjax.ensemble.kinds.kind import Kind
from gibbsjax.ensemble.verdict import HeldOut


def first_choice(kind: Kind) -> str:
    """The best method that this kind allows, before any row has been held out."""
    if not kind.has_mixture:
        return "gibbs"
    return "shrunk" if kind.stacks else "blend"


def choose(held_out: HeldOut, rivals: Iterable[str]) -> str:
    """The first choice, unless a rival beats it by two standard errors on these rows."""
    first = first_choice(held_out.problem.kind)
    against_first = {rival: held_out.compare(rival, first) for rival in rivals}
    winners = [rival for rival, comparison in against_first.items() if comparison.wins]
    return min(winners, key=lambda rival: against_first[rival].loss, default=first)
