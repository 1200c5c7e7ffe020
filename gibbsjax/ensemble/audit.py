from typing import NamedTuple


class Audit(NamedTuple):
    members: tuple[str, ...]
    prior: float
    mass: float
    bound: float
    uniform_prior: float
    uniform_mass: float
    uniform_bound: float
