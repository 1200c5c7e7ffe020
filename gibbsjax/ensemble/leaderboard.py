from typing import NamedTuple


class Standing(NamedTuple):
    loss: float
    difference: float
    standard_error: float
    rows: int
