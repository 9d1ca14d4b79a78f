"""What a closed-form fit is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastlr._runtime.pickling import storable
from fastlr._types import Array


@storable("net_penalty")
@dataclass(frozen=True, slots=True, eq=False)
class NetPenalty:
    """2 Σ w · α Σ fⱼ (l1_ratio · |bⱼ| + (1 − l1_ratio) · bⱼ² / 2): the elastic net."""

    alpha: float
    l1_ratio: float
    factors: Array  # one entry, or one for each slope


@storable("objective")
@dataclass(frozen=True, slots=True, eq=False)
class Objective:
    """Σ w (b₀ + x·b − y)² + α‖R(θ − prior)‖², checked. It owns its arrays."""

    fit_intercept: bool
    alpha: float = 0.0
    R: Any = None  # R, `prior` and `penalize_intercept` are as in `PenaltyTerms`
    prior: Array | None = None
    penalize_intercept: bool = False
    # An alpha for each target, or None if they share one. `alpha` is then the least of
    # them, which makes the hardest problem, and so decides the route and how well to sum.
    target_alphas: Array | None = None
    bounds: Array | None = None  # on the slopes: two rows, of one entry or one for each
    net: NetPenalty | None = None  # a further term, which comes only with an alpha of zero

    @property
    def is_smooth(self) -> bool:
        """Whether one linear system gives the solution. If not, it takes an active set."""
        return self.bounds is None and self.net is None

    @property
    def limits(self) -> Array:
        """`bounds`, with infinities for None."""
        return np.array([[-np.inf], [np.inf]]) if self.bounds is None else self.bounds

    def with_alpha(self, alpha: float | Array) -> "Objective":
        """With this alpha, or with one for each target."""
        if not isinstance(alpha, np.ndarray):
            return replace(self, alpha=alpha, target_alphas=None)
        return replace(self, alpha=float(alpha.min()), target_alphas=alpha.copy())

    def for_targets(self, targets: Array, alpha: float) -> "Objective":
        """The objective of some of the targets, which share this alpha."""
        prior = self.prior if self.prior is None or self.prior.ndim == 1 else self.prior[targets]
        return replace(self, alpha=alpha, prior=prior, target_alphas=None)


_UNPENALISED = Objective(fit_intercept=False), Objective(fit_intercept=True)


def least_squares(fit_intercept: bool) -> Objective:
    """The objective without a penalty."""
    return _UNPENALISED[fit_intercept]


class Solution(NamedTuple):
    """A row for each of k targets, or along an elastic net's path for each of k alphas."""

    coef: Array  # (k, p), in the units of the data
    intercept: Array  # (k,), likewise
    rss: Array  # (k,), weighted, in the units of the moments; not set by a route that has none
    rank: int
    dependent: Sequence[int] = ()  # the columns of X whose coefficients are not unique
    repeats_intercept: bool = False  # whether the dependency involves the intercept
    # The trace of the hat matrix, from a route that keeps no moments to find it from. With an
    # alpha for each target, an array.
    effective_dof: Any = None
    # What `rows_for_inference` keeps, if anything.
    rows: Any = None
    rounds: Any = None  # (k,): how many an active set took, if one was used
