"""The tilt of `formulas.py` on arrays of any shape, with its derivatives.

Autodiff of the formula would subtract large, nearly equal numbers. The rule here is written
from closed forms instead, in terms of the tilt's own fields, so that differentiating it again
uses it again and higher derivatives are accurate too.
"""

from collections.abc import Sequence
from functools import partial, reduce
from types import SimpleNamespace

import jax
import jax.numpy as jnp
from jax import Array

from gibbsjax.kernels import formulas, shortcuts
from gibbsjax.kernels.formulas import INF, Tilted, excess_weight, finite_or_zero, kl_terms
from gibbsjax.kernels.problems import map_problems
from gibbsjax.kernels.support.rows import Job
from gibbsjax.kernels.support.transforms import is_perturbed
from gibbsjax.kernels.support.tuning import COARSE_SHORTCUT_COLUMNS

Fields = tuple[str, ...]

_PER_PROBLEM = ("log_loss", "expected_risk", "kl")

# What the derivative of each field reads, besides the weights. A pass computes no other.
_DERIVATIVE_READS = {
    "weights": (),
    "log_weights": ("log_weights",),
    "log_loss": (),
    "expected_risk": ("deviation",),
    "kl": ("deviation", "log_ratio", "excess"),
    "log_ratio": ("log_ratio", "excess"),
    "excess": ("log_ratio", "excess"),
    "deviation": ("deviation",),
}


def tilt_risks(fields: Fields, risks: Array, beta: Array, logits: Array) -> tuple[Array, ...]:
    """The named fields of `Tilted`, for risks[..., M], beta[...] and logits[..., M]."""
    return _in_order(fields, _tilt(fields, risks, logits, beta[..., None]))


def tilt_densities(fields: Fields, log_densities: Array, logits: Array) -> tuple[Array, ...]:
    """The same for risks = -log_densities and beta = 1, without a negated copy of the table."""
    return _in_order(fields, _tilt(fields, log_densities, logits, None))


def normalise(logits: Array) -> Array:
    """Log-softmax that keeps its relative accuracy near 0, and leaves all -inf alone."""
    relative, others = _against_the_top(logits)
    return relative - jnp.log1p(others)


def _against_the_top(logits: Array) -> tuple[Array, Array]:
    """The logits less the largest, and the total mass of the others in units of its own."""
    absent = logits == -INF
    # Two plain reductions take a fraction of the time of one `argmax`.
    places, fixed = jnp.arange(logits.shape[-1]), jax.lax.stop_gradient(logits)
    leaders = jnp.where(fixed == formulas.largest(fixed, -1), places, len(places))
    top = places == leaders.min(-1, keepdims=True)
    relative = jnp.where(absent, -INF, _relative_to(top, jnp.where(absent, 0, logits)))
    return relative, _total(jnp.exp(jnp.where(top, -INF, relative)))


def _in_order(fields: Fields, results: dict[str, Array]) -> tuple[Array, ...]:
    return tuple(
        results[name][..., 0] if name in _PER_PROBLEM else results[name] for name in fields
    )


def _total(x: Array) -> Array:
    return formulas.total(x, -1)


def _relative_to(leader: Array, x: Array) -> Array:
    """`x` less the leader's entry. The mask makes the leader's own derivative exactly 0."""
    return jnp.where(leader, 0, x - _total(jnp.where(leader, x, 0)))


def _as_risks(
    values: Array, logits: Array, beta: Array | None = None
) -> tuple[Array, Array, Array]:
    if beta is None:
        return -values, jnp.ones((), values.dtype), logits
    return values, beta, logits


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _tilt(fields: Fields, values: Array, logits: Array, beta: Array | None) -> dict[str, Array]:
    def chosen(tilted: Tilted) -> dict[str, Array]:
        return {name: getattr(tilted, name) for name in fields}

    def exact(*operands: Array, axis: int) -> dict[str, Array]:
        return chosen(formulas.tilt(*_as_risks(*operands), axis))

    def shortcut(fine: bool, *operands: Array, axis: int) -> tuple[dict[str, Array], Array]:
        tilted, trusted = shortcuts.tilt(*_as_risks(*operands), axis, fine=fine)
        return chosen(tilted), reduce(jnp.logical_and, chosen(trusted).values())

    coarse, fine = partial(shortcut, False), partial(shortcut, True)
    if fields == ("weights",) and beta is None:
        in_blocks = partial(map_problems, Job(exact, coarse), values, logits)
        shares = shortcuts.responsibilities(values, logits, lambda: in_blocks()["weights"])
        return {"weights": shares}
    wide = values.shape[-1] >= COARSE_SHORTCUT_COLUMNS
    job = Job(exact, coarse, fine) if wide else Job(exact, fine)
    return map_problems(job, values, logits, *([] if beta is None else [beta]))


@partial(_tilt.defjvp, symbolic_zeros=True)
def _tilt_jvp(
    fields: Fields, primals: Sequence, tangents: Sequence
) -> tuple[dict[str, Array], dict[str, Array]]:
    by_values, by_logits, by_beta = map(is_perturbed, tangents)
    reads = {*fields, *(name for field in fields for name in _DERIVATIVE_READS[field])}
    if by_values or fields != ("log_loss",):
        reads.add("weights")
    if by_logits and "log_loss" in fields:
        reads.add("excess")
    if by_beta:
        reads.update(("weights", "deviation", "expected_risk"))
    results = _tilt(tuple(sorted(reads)), *primals)
    at = SimpleNamespace(**results)

    # Entries that are never read may come with a NaN tangent, as the logarithm of 0 does.
    risks, beta, logits = _as_risks(*primals)
    d_logits = d_risks = d_beta = jnp.zeros((), risks.dtype)
    if by_logits:
        d_logits = jnp.where(logits == -INF, 0, tangents[1])
    if by_values:
        d_risks = _as_risks(tangents[0], logits, primals[2])[0]
        d_risks = jnp.where((logits == -INF) | (risks == INF), 0, d_risks)
    if by_beta:
        d_beta = jnp.where(beta == INF, 0, tangents[2])
    beta = finite_or_zero(beta)

    derivatives = {}
    if fields != ("log_loss",):
        d_exponents = -beta * d_risks - (d_beta * at.deviation if by_beta else 0)
        rules = _Derivatives(at, beta, logits, d_logits, d_risks, d_exponents)
        derivatives = {name: getattr(rules, name)() for name in fields if name != "log_loss"}
    if "log_loss" in fields:
        derivatives["log_loss"] = (
            (beta * _total(at.weights * d_risks) if by_values else 0)
            + (d_beta * finite_or_zero(at.expected_risk) if by_beta else 0)
            - (_total(at.excess * d_logits) if by_logits else 0)
        )
    return {name: results[name] for name in fields}, derivatives


class _Derivatives:
    """The tangent of each field of `Tilted`, as a method of the same name.

    Tangents are taken relative to the leader's. Otherwise a weight near 1 would have the
    derivative w (1 - w), which rounds to 0.
    """

    def __init__(
        self,
        at: SimpleNamespace,
        beta: Array,
        logits: Array,
        d_logits: Array,
        d_risks: Array,
        d_exponents: Array,
    ):
        self.at, self.beta, self.logits = at, beta, logits
        self.d_logits, self.d_risks, self.d_exponents = d_logits, d_risks, d_exponents
        self.d_scores = self._relative(d_logits + d_exponents)

    def weights(self) -> Array:
        return self.at.weights * self._centred(self.d_scores)

    def log_weights(self) -> Array:
        return jnp.where(self.at.log_weights == -INF, 0, self._centred(self.d_scores))

    def expected_risk(self) -> Array:
        return _total(self.at.weights * self.d_risks + self._spread() * self.d_scores)

    def deviation(self) -> Array:
        return self._centred(self._relative(self.d_risks)) - _total(self._spread() * self.d_scores)

    def log_ratio(self) -> Array:
        d_log_mean = _total(self.at.excess * self.d_logits)
        return self._centred(self._relative(self.d_exponents)) - d_log_mean

    def excess(self) -> Array:
        d_logits = jnp.broadcast_to(self.d_logits, self.logits.shape) + jnp.zeros_like(self.logits)
        prior, d_prior = jax.jvp(self._prior, (self.logits,), (d_logits,))
        primals = self.at.weights, prior, self.at.log_ratio
        return jax.jvp(excess_weight, primals, (self.weights(), d_prior, self.log_ratio()))[1]

    def kl(self) -> Array:
        at = self.at
        by_exponents = -self.beta * self._spread()
        # Two forms of one slope. The first cancels when the KL is large, the second when small.
        terms = kl_terms(at.weights, self._prior(self.logits), at.log_ratio)
        by_logits = jnp.where(
            at.kl < 1, terms - at.weights * _total(terms), by_exponents - at.excess
        )
        return _total(
            by_logits * self._relative(self.d_logits)
            + by_exponents * self._relative(self.d_exponents)
        )

    def _relative(self, tangent: Array) -> Array:
        return _relative_to(self.at.weights > 0.75, tangent)

    def _centred(self, tangent: Array) -> Array:
        return tangent - _total(self.at.weights * tangent)

    def _spread(self) -> Array:
        """w * (risk - expected_risk), whose product with d_scores is a covariance."""
        return self.at.weights * jnp.where(self.at.weights == 0, 0, self.at.deviation)

    def _prior(self, logits: Array) -> Array:
        """Zero where nobody has weight, so that such a row has no gradient."""
        relative, others = _against_the_top(logits)
        return jnp.where(_total(self.at.weights) == 0, 0, jnp.exp(relative) / (1 + others))
