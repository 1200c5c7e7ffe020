from typing import NamedTuple


class Clip(NamedTuple):
    widths: tuple[float, ...]
    error: float
    relative_error: float
