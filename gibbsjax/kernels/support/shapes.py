"""Shape annotations of the public functions. The tests enforce them; users pay nothing.

`n` counts rows, `M` candidates, `G` groups and `C` classes. `...` stands for leading axes that
broadcast as in NumPy. Nested lists are accepted wherever an array is.
"""

from collections.abc import Sequence
from typing import Any

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Shaped

Scalar = Shaped[ArrayLike, ""]
PerProblem = Shaped[ArrayLike, "..."] | Sequence[Any]
PerCandidate = Shaped[ArrayLike, "M"] | Sequence[Any]
BatchOfCandidates = Shaped[ArrayLike, "... M"] | Sequence[Any]
BatchOfGroups = Shaped[ArrayLike, "... G"] | Sequence[Any]
PerRow = Shaped[ArrayLike, "n"] | Sequence[Any]
Table = Shaped[ArrayLike, "n M"] | Sequence[Any]
Predictions = Shaped[ArrayLike, "n M *outcome"] | Sequence[Any]
ClassTable = Shaped[ArrayLike, "... M C"] | Sequence[Any]

ProblemResult = Float[Array, "..."]
CandidateResult = Float[Array, "... M"]
GroupResult = Float[Array, "... G"]
ClassResult = Float[Array, "... C"]
