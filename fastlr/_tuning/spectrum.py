"""What a decomposition says about every alpha, in O(p) each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastlr._runtime.tasks import block_ranges
from fastlr._tuning.path import LEVEL, bounded_range, pooled, ratio_to_limit
from fastlr._types import Array

_LOWEST_SHRINKAGE = 1e-18  # a smaller share changes no coefficient in float64


@dataclass(eq=False)
class Spectrum:
    """A fit in orthonormal directions of the weighted rows, which alpha shrinks one by one.

    Direction j keeps the share 1 / (1 + α roots[j]²) of its least-squares value. A root is zero
    where nothing is penalised, as for a free intercept. The units are those of `Path`.
    """

    n_rows: int
    unit: int
    roots: Array  # (r,), one for every direction that least squares fits
    energies: Array  # (k, r): the squared component of each target's y − X·prior along each
    least_rss: Array  # (k,), at alpha 0; exactly zero if r is `n_rows`

    per_target = False

    def shares(self, alphas: Array) -> tuple[Array, Array]:
        """The shares that are kept and lost, each (alphas, r) and free of cancellation."""
        largest = self.roots.max(initial=0.0)
        # Far below any rounding, yet ratios of lost shares have their limits at alpha 0.
        scales = np.maximum(np.sqrt(alphas), 1e-35 / max(largest, 1e-300))
        with np.errstate(over="ignore", under="ignore"):
            odds = np.minimum(scales[:, None] * self.roots, 1e150) ** 2
        kept = 1 / (1 + odds)
        return kept, odds * kept

    def alpha_range(self) -> tuple[float, float]:
        penalised = self.roots > 0
        if not penalised.any():
            return LEVEL, 1 / LEVEL
        # The best shrinkage is about the ratio of noise to signal, however small that is.
        signal = pooled(self.energies, self.per_target)[..., penalised].max(axis=-1, keepdims=True)
        spare, shrinkage = self.n_rows - len(self.roots), LEVEL
        if spare > 0 and signal.any():
            noise = (self._least_rss[signal > 0] / signal[signal > 0]).min() / spare
            shrinkage = min(max(1e-2 * noise, _LOWEST_SHRINKAGE), LEVEL)
        with np.errstate(over="ignore", under="ignore"):
            low = shrinkage * self.roots.max() ** -2.0
            high = self.roots[penalised].min() ** -2.0 / LEVEL
        return bounded_range(low, high)

    def rss(self, alphas: Array) -> Array:
        return self._least_rss + self._energy(alphas, lambda kept, lost: lost**2)

    def residual_dof(self, alphas: Array) -> Array:
        return self.n_rows - len(self.roots) + self._total(alphas, lambda kept, lost: lost)

    def penalty_and_slope(self, alphas: Array) -> tuple[Array, Array]:
        return (
            self._energy(alphas, lambda kept, lost: kept * lost),
            2 * self._energy(alphas, lambda kept, lost: kept * lost**2),
        )

    def likelihood_terms(self, alphas: Array) -> tuple[Array, Array, int]:
        # A direction adds log(1 + α root²) − log α, which tends to log root².
        penalised = self.roots > 0
        with np.errstate(divide="ignore"):
            logs = self._total(alphas, lambda kept, lost: -np.log(lost[:, penalised]))
        energies = pooled(self.energies, self.per_target)[..., penalised]
        limit = self._least_rss + energies.sum(axis=-1, keepdims=True)
        squares = self._least_rss + self._energy(alphas, lambda kept, lost: lost)
        if penalised.any() and self.n_rows > len(self.roots):
            logs[alphas == 0] = np.inf
        return ratio_to_limit(squares, limit), logs, int((~penalised).sum())

    @property
    def _least_rss(self) -> Array:
        return pooled(self.least_rss[:, None], self.per_target)

    def _energy(self, alphas: Array, terms: Callable[[Array, Array], Array]) -> Array:
        """As `_total`, with each term multiplied by its direction's energy."""
        energies = pooled(self.energies, self.per_target)
        blocks = (alphas[start:stop] for start, stop in block_ranges(len(alphas), len(self.roots)))
        return np.concatenate([energies @ terms(*self.shares(block)).T for block in blocks], -1)

    def _total(self, alphas: Array, terms: Callable[[Array, Array], Array]) -> Array:
        """The sum over the directions of a function of the shares, for each alpha."""
        blocks = (alphas[start:stop] for start, stop in block_ranges(len(alphas), len(self.roots)))
        return np.concatenate([terms(*self.shares(block)).sum(axis=1) for block in blocks])
