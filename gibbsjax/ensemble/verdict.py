from typing import NamedTuple


class Comparison(NamedTuple):
    """A method's held-out loss, beside another's.

    Examples:
        >>> Comparison(loss=1.0, difference=-0.3, standard_error=0.2).wins
        False
    """

    loss: float
    difference: float
    """Its loss less the other's, so negative is better."""
    standard_error: float
    """That of the difference."""

    @property
    def wins(self) -> bool:
        """Whether it is better by two standard errors."""
        return self.difference < -2 * self.standard_error

    @property
    def loses(self) -> bool:
        """Whether it is worse by two standard errors."""
        return self.difference > 2 * self.standard_error
