"""Numbers and users' text, as they are shown."""

import math
import re
from collections.abc import Sequence

# Below this a share would be printed as 0.0%, which is kept for a share of exactly 0.
LEAST_SHARE = 0.0005
# Outside this range a number has too many zeros to count, and is written with an exponent.
PLAIN_RANGE = (1e-4, 1e9)

# Control codes, and the marks that break a line or reverse its direction.
# Unusual spaces and joiners are not among them, since many languages need those.
CONTROLS = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


def printable(text: str, keep: str = "") -> str:
    """Users' text, with nothing left in it that a terminal would obey, but for `keep`."""
    return re.sub(
        CONTROLS, lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text
    )


def share(mass: float) -> str:
    """A weight, as a percentage."""
    return "<0.1%" if 0 < mass < LEAST_SHARE else f"{mass:.1%}"


def percentage(fraction: float) -> str:
    """The size of a relative change, to two significant digits."""
    size = 100 * abs(fraction)
    if size < 0.01:
        return "under 0.01%"
    # 99.7% must not be rounded to 100%, which would claim a loss of 0.
    if 99 <= size < 100:
        return f"{math.floor(10 * size) / 10}%"
    return rounded(size) + "%"


def rounded(value: float) -> str:
    """Two significant digits, which is all that a difference or its standard error can claim."""
    return _with_digits([value], 2)[0]


def numbers(values: Sequence[float], most: int = 6) -> list[str]:
    """Numbers with common decimals: four significant digits, or up to `most` if they then differ.

    Examples:
        >>> numbers([51210.2, 51210.4, 3e88])
        ['51,210.2', '51,210.4', '3e+88']
    """
    attempts = [_with_digits(values, digits) for digits in range(4, most + 1)]
    return max(attempts, key=lambda texts: len(set(texts)))  # The first of those that tie.


def _with_digits(values: Sequence[float], digits: int) -> list[str]:
    def is_moderate(value: float) -> bool:
        return PLAIN_RANGE[0] <= abs(value) < PLAIN_RANGE[1]

    smallest = min(map(abs, filter(is_moderate, values)), default=1)
    power = int(f"{smallest:.{digits - 1}e}".partition("e")[2])  # Taken after rounding.
    decimals = max(digits - 1 - power, 0)
    return [f"{x:,.{decimals}f}" if is_moderate(x) else f"{x + 0.0:.{digits}g}" for x in values]
