"""The choice between the blend and its parts."""

from collections.abc import Iterable

from gibbsjax.ensemble.verdict import HeldOut


def choose(held_out: HeldOut, parts: Iterable[str]) -> str:
    """The blend, unless a part beats it by two standard errors on these rows."""
    against_blend = {part: held_out.compare(part, "blend") for part in parts}
    winners = [part for part, comparison in against_blend.items() if comparison.wins]
    return min(winners, key=lambda part: against_blend[part].loss, default="blend")
