"""An objective with bounds or an L1 penalty, as a quadratic program in the units of the moments."""

import numpy as np

from fastlr._core.active.active_set import ActiveSet
from fastlr._core.active.quadratic import centred_squares, full_gram, mean_residuals
from fastlr._core.moments import algebra
from fastlr._core.solve.least_squares import noise_levels
from fastlr._linalg.extended import Extended
from fastlr._linalg.tolerances import EPSILON
from fastlr._moments.moments import Moments
from fastlr._runtime.config import settings
from fastlr._runtime.memory import require_memory
from fastlr._solve.active_set.ties import least_norm
from fastlr._solve.factored import penalty_gram
from fastlr._solve.overflow import require_in_range
from fastlr._solve.problem import Objective, Solution
from fastlr._types import Array

_GRAM_NOISE = 1e-15  # of a column's norm; double-double products cannot resolve less
# XᵀWX alone decides the directions that R leaves open. Added to a penalty this many times its
# size, it still has twelve of its 32 digits.
_HEAVIEST_PENALTY = 1e20


class Program:
    """Minimise θᵀHθ/2 − cᵀθ plus the elastic net, within the bounds, for each target.

    θ is the slopes, after the intercept if that is penalised: `lead` is then 1, and else 0. H and c
    are `gram` and `cross`, and include the ridge or Tikhonov penalty.
    """

    def __init__(self, moments: Moments, objective: Objective) -> None:
        self.moments, self.objective, self.level = moments, objective, settings().level
        self.lead = lead = int(objective.penalize_intercept)
        p, table = moments.n_features, moments.table
        require_memory(48 * p * p, f"The active set of {p:,} columns")
        is_centred = objective.fit_intercept and not lead
        self.noise = noise_levels(table, is_centred)
        if not is_centred:
            table = table.copy()
            algebra.uncentre(table, None, self.level)
        self.gram = Extended(full_gram(table))
        self.cross = Extended(table[:, 1 + p :, 1 : 1 + p])
        self.units = moments.units[1 - lead : 1 + p].copy()
        if lead:
            self._add_constant()
        with np.errstate(over="ignore", invalid="ignore"):
            if objective.alpha:
                self._add_penalty()
            self.l1, self.l2 = self._net_weights()
        self.noise = np.maximum(self.noise, _GRAM_NOISE * np.sqrt(abs(self.gram.hi.diagonal())))

    def solve(self, guess: Array | None = None) -> Solution:
        """One row for each target."""
        net = self.objective.net
        alphas = np.array([0.0 if net is None else net.alpha])
        starts = [None] * self.moments.n_targets if guess is None else guess
        return concatenated([self.path(t, alphas, start) for t, start in enumerate(starts)])

    def path(self, target: int, alphas: Array, start: Array | None = None) -> Solution:
        """One row for each alpha of the elastic net. `start` is a guess at the first slopes."""
        p, n = len(self.units), len(alphas)
        target_unit = self.moments.units[1 + self.moments.n_features + target]
        shift = self.units - target_unit
        bounds, guess = np.empty((2, p)), np.zeros(p)
        bounds.T[:] = -np.inf, np.inf
        bounds[:, self.lead :] = self.objective.limits
        if start is not None:
            guess[self.lead :] = start
        with np.errstate(over="ignore", invalid="ignore"):
            bounds, l1 = np.ldexp(bounds, shift), np.ldexp(self.l1.parts, -target_unit)
            if not np.isfinite(alphas.max() * (l1[0] + self.l2.hi)).all():
                raise ValueError(
                    "The penalty is outside the range of float64. Use a smaller alpha (or alphas) "
                    "or penalty_factor, or change the units of X or y."
                )
            require_in_range(guess.clip(*bounds))
        given = self.gram.parts, self.cross[target].parts, self.noise
        solver = ActiveSet(*given, l1, self.l2.parts, bounds, np.ldexp(guess, shift), self.level)
        theta, rounds, done, tied = np.zeros((2, n, p)), np.zeros(n, np.intp), 0, set()
        while done < n:
            done, may_tie = solver.follow(alphas, theta, rounds, done)
            if may_tie:
                tied.update(self._break_ties(solver, theta[:, done - 1], target))
        intercept, rss = self._intercepts_and_rss(theta, target)
        with np.errstate(over="ignore"):
            coef = np.ldexp(theta[0], -shift)[:, self.lead :] + 0.0  # with no negative zeros
            intercept = np.ldexp(intercept, target_unit)
        require_in_range(coef, intercept)
        # Users expect a penalty to share the weight of equal columns, so that needs no warning.
        dependent = sorted(tied) if self.objective.net is None else []
        coef = np.ascontiguousarray(coef)
        return Solution(coef, intercept, rss, p - self.lead, dependent, rounds=rounds)

    def pull(self, coef: Array) -> Array:
        """XᵀWr / Σw for the residuals r of these slopes of the only target, in the data's units."""
        used, target_unit = np.flatnonzero(coef), self.moments.units[-1]
        pull = self.cross[0]
        if len(used):
            pull = pull - self.gram[:, used] @ np.ldexp(coef, self.units - target_unit)[used]
        return np.asarray(np.ldexp(pull.hi / self.moments.weight_sum.hi, self.units + target_unit))

    def fits_better(self, coef: Array, other: Array) -> bool:
        """Whether the first slopes fit some target clearly better. Both are in the data's units."""
        shift = self.units - self.moments.units[1 + self.moments.n_features :, None]
        first, second = (Extended.of(np.ldexp(each, shift)).parts for each in (coef, other))
        return any(self._fits_better(first[:, k], second[:, k], k) for k in range(len(coef)))

    def _break_ties(self, solver: ActiveSet, theta: Array, target: int) -> list[int]:
        """Replace theta by the optimum of least norm. Returns the slopes that this moved."""
        found = least_norm(theta[0], *solver.ties(), self.units)
        if found is None:
            return []
        moved = found != theta[0]
        least = np.where(moved, Extended.of(found).parts, theta)
        is_penalised = self.objective.net is not None or self.objective.alpha or self.lead
        is_tall = self.moments.n_rows > self.moments.n_features
        if not is_penalised and is_tall and self._fits_better(theta, least, target):
            return []  # the columns are not quite dependent, and the fit has used that
        theta[:] = least
        return list(np.flatnonzero(moved[self.lead :]).tolist())

    def _fits_better(self, theta: Array, other: Array, target: int) -> bool:
        """Whether theta has smaller residuals, by more than the rounding of the coefficients."""
        both = np.stack([theta, other], axis=1)
        ours, theirs = np.sqrt(self._intercepts_and_rss(both, target)[1])
        rounding = EPSILON / 2 * np.abs(other[0]) @ self.moments.norms[: other.shape[1]]
        return bool(theirs > ours * (1 + 4 * EPSILON) + rounding)

    def _intercepts_and_rss(self, theta: Array, target: int) -> tuple[Array, Array]:
        table, slopes = self.moments.table, np.ascontiguousarray(theta[..., self.lead :])
        means = mean_residuals(table, target, slopes, self.level)[0]
        if self.lead:
            intercept = theta[0, :, 0]
        else:
            intercept = means if self.objective.fit_intercept else np.zeros(len(means))
        rss = centred_squares(table, target, slopes, self.level)
        return intercept, rss + table[0, 0, 0] * (means - intercept) ** 2

    def _add_constant(self) -> None:
        """Give a penalised intercept its column of ones, ahead of the others."""
        p, total = self.moments.n_features, self.moments.weight_sum
        sums = Extended.joined([np.ones(1), self.moments.means]) * total
        beside = Extended.joined([sums[1 : 1 + p, None], self.gram], axis=1)
        self.gram = Extended.joined([sums[None, : 1 + p], beside])
        self.cross = Extended.joined([sums[1 + p :, None], self.cross], axis=1)
        self.noise, self.units[0] = np.r_[0.0, self.noise], 0

    def _add_penalty(self) -> None:
        objective, units = self.objective, self.moments.units
        shift, prior = -self.units - units[0], objective.prior
        if prior is not None:
            prior = np.ldexp(prior, self.units - units[1 + self.moments.n_features :, None])
        if objective.R is None:
            weights, diagonal = np.ldexp(objective.alpha, 2 * shift), np.diag_indices(len(shift))
            self.gram[diagonal] = self.gram[diagonal] + weights
            if prior is not None:
                self.cross = self.cross + Extended.of(prior) * weights
        else:
            penalty = Extended.symmetric(penalty_gram(objective)) * objective.alpha
            penalty = penalty.ldexp(shift[:, None] + shift)
            _require_both_to_count(self.gram.hi, penalty.hi)
            self.gram = self.gram + penalty
            if prior is not None:
                self.cross = self.cross + prior @ penalty
        require_in_range(self.gram.hi, self.cross.hi)

    def _net_weights(self) -> tuple[Extended, Extended]:
        """Of |θⱼ| and θⱼ²/2, for an alpha of 1. The first is still in the units of y."""
        net, p = self.objective.net, len(self.units)
        if net is None:
            return Extended.of(np.zeros(p)), Extended.of(np.zeros(p))
        # Rounding would weigh the columns unevenly, which nearly equal columns would magnify.
        weights = (self.moments.weight_sum * np.broadcast_to(net.factors, p)).ldexp(-self.units)
        return weights * net.l1_ratio, (weights * (1 - net.l1_ratio)).ldexp(-self.units)


def concatenated(parts: list[Solution]) -> Solution:
    """The rows of several solutions, as one."""
    if len(parts) == 1:
        return parts[0]
    coef, intercept, rss = (np.concatenate([part[i] for part in parts]) for i in range(3))
    tied = sorted({column for part in parts for column in part.dependent})
    rounds = np.concatenate([part.rounds for part in parts])
    return Solution(coef, intercept, rss, parts[0].rank, tied, rounds=rounds)


def _require_both_to_count(gram: Array, penalty: Array) -> None:
    """Raise if the penalty would round XᵀWX away in the columns that R combines."""
    is_coupled = np.count_nonzero(penalty, axis=0) > 1
    heaviest, data = (each.diagonal()[is_coupled].max(initial=0) for each in (penalty, gram))
    if heaviest > _HEAVIEST_PENALTY * data > 0:
        raise ValueError(
            "With bounds, the penalty may be at most 1e20 times the sums of squares of X, and "
            "this one is larger. Lower alpha."
        )
