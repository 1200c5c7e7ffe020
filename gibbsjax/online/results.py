"""What a run over a stream returns."""

from collections.abc import Iterator
from typing import Any

from jax import Array
from jaxtyping import Float

from gibbsjax.kernels.support.pytrees import pytree
from gibbsjax.online.rule import State


class _UnpacksWithoutLogs:
    """A record that unpacks like a tuple of its fields, with `log_weights` left to its name."""

    def __iter__(self) -> Iterator[Any]:
        return (value for name, value in vars(self).items() if name != "log_weights")

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self)[index]


@pytree
class Run(_UnpacksWithoutLogs):
    """The weights of each round, and the state from which to go on.

    Examples:
        >>> from gibbsjax.online import hedge, run
        >>> weights, state = run(hedge(1.0), [[0.0, 1.0]])
        >>> print(weights[-1], hedge(1.0).weights(state))
        [0.5 0.5] [0.7311 0.2689]
        >>> print(run(hedge(1.0), [[0.0, 120.0], [200.0, 0.0]]).log_weights[1])
        [   0. -120.]
    """

    weights: Float[Array, "n M"]
    state: State
    log_weights: Float[Array, "n M"]
    """Exact where the weights underflow. Use them under log loss."""


@pytree
class Forecast(_UnpacksWithoutLogs):
    """The combined forecast and the weights of each round, and the state from which to go on.

    Examples:
        >>> from gibbsjax.online import forecast, hedge
        >>> predictions, weights, state = forecast(hedge(1.0), [[0.0, 1.0]], [1.0])
        >>> print(predictions, weights)
        [0.5] [[0.5 0.5]]
    """

    predictions: Float[Array, " n"]
    weights: Float[Array, "n M"]
    state: State
    log_weights: Float[Array, "n M"]
    """Exact where the weights underflow."""
