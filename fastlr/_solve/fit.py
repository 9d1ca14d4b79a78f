"""A closed-form fit, as the routes hand it to the estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._moments.few_rows import with_rows
from fastlr._moments.moments import Moments
from fastlr._runtime.memory import memory_limit
from fastlr._solve.active_set.program import Program
from fastlr._solve.active_set.solve import free_hat_trace, solve_bounded, touches_bound
from fastlr._solve.deferred import DeferredMoments, can_hold_moments
from fastlr._solve.duality import has_dual
from fastlr._solve.factored import Factored
from fastlr._solve.problem import Objective, Solution
from fastlr._solve.wide.fit import Wide, dual_bytes


class UnavailableError(ValueError, AttributeError):
    """From a fitted attribute, where `hasattr` and `inspect` expect an AttributeError."""


@dataclass(slots=True, eq=False)
class Fit:
    """An objective and the rows that it was given. The solve waits until it is asked for."""

    objective: Objective
    # The moments; or the rows, where those are smaller; or None, where the moments are too large.
    kept: Moments | DeferredMoments | None
    # Whether the moments were summed in float64 and judged accurate only with this penalty's help.
    # They may then not serve another.
    relied_on_penalty: bool = False
    routed: Solution | None = None  # from a route that forms no moments, or from an active set
    _factored: Factored | None = None
    has_few_rows: bool = False  # whether `kept` holds rows that `are_few` has passed

    @classmethod
    def of(cls, factored: Factored, relied_on_penalty: bool = False) -> "Fit":
        return cls(factored.objective, factored.moments, relied_on_penalty, None, factored)

    @property
    def moments(self) -> Moments:
        kept = self.kept
        assert kept is not None
        if isinstance(kept, DeferredMoments):
            kept = self.kept = kept.summed()
        return kept

    @property
    def has_moments(self) -> bool:
        """Whether there are moments, or rows whose moments would fit in memory."""
        if isinstance(kept := self.kept, DeferredMoments):
            return can_hold_moments(kept.X.shape[1], kept.n_targets)
        return kept is not None

    @property
    def for_pickle(self) -> Moments | DeferredMoments | None:
        """`kept`, but no rows of a stream, and none that are larger than their moments."""
        kept = self.kept
        if self.has_few_rows or (isinstance(kept, DeferredMoments) and kept.outweighs_moments):
            return self.moments
        return kept

    @property
    def factored(self) -> Factored:
        if self._factored is None:
            self._factored = Factored(self.moments, self.objective)
        return self._factored

    @property
    def solution(self) -> Solution:
        if self.routed is None and self.objective.net is not None:
            self.routed = Program(self.moments, self.objective).solve()
        elif self.routed is None and self.objective.bounds is not None:
            self.routed = solve_bounded(self.factored)
        return self.routed or self.factored.solution

    @property
    def has_active_bound(self) -> bool:
        if self.objective.bounds is None:
            return False
        # A fit that keeps no moments keeps its bounds only if they are active.
        return self.kept is None or touches_bound(self.solution.coef, self.objective)

    def require_no_active_bound(self, purpose: str) -> None:
        """Standard errors hold only for a fit that its bounds, if any, have not changed."""
        if self.has_active_bound:
            raise ValueError(
                f"{purpose} is not available, because a coefficient is at one of its bounds, where "
                "the usual standard errors do not hold. Fit without the bounds, or bootstrap."
            )

    @property
    def n_targets(self) -> int:
        assert self.kept is not None
        return self.kept.n_targets

    def merged(self, other: "Fit") -> "Fit":
        """The fit of both sets of rows, under the other's objective."""
        objective, rows = other.objective, other.kept
        relied = self.relied_on_penalty or other.relied_on_penalty
        added = None
        if other.has_few_rows and isinstance(rows, DeferredMoments):
            added = with_rows(self.moments, rows.X, rows.y, rows.weights)
        if added is None:
            return Fit(objective, self.moments.merged(other.moments), relied)
        moments, steps = added
        known = self._factored
        # A caller who reads the fit between rows will do so again, and an update costs O(p²).
        if known is None or not known.is_solved or not _is_same_ridge(self.objective, objective):
            return Fit(objective, moments, relied)
        assert isinstance(rows, DeferredMoments)
        if not objective.fit_intercept:
            steps = np.array(
                rows.X if rows.weights is None else rows.X * rows.weights[:, None] ** 0.5, order="C"
            )
        return Fit.of(Factored(moments, objective, known, steps), relied)

    def effective_dof(self) -> Any:
        """The trace of the hat matrix, intercept included: one for each alpha of the targets."""
        if self.routed is not None and self.routed.effective_dof is not None:
            trace = self.routed.effective_dof
            trace = trace + (self.kept.n_absorbed if isinstance(self.kept, Moments) else 0)
            return trace if np.ndim(trace) else float(trace)
        objective, kept = self.objective, self.kept
        # A working set, which serves least squares on many columns, finds no trace on its way.
        is_unpenalised = objective.alpha == 0 and objective.target_alphas is None
        is_bounded = is_unpenalised and self.has_active_bound
        if isinstance(kept, DeferredMoments) and not (self.has_few_rows or is_bounded):
            data = kept.data
            if has_dual(data, objective.R) and dual_bytes(data.n_rows) <= memory_limit():
                return Wide(data, objective).solve_for(objective).effective_dof
        if not self.has_moments:
            raise UnavailableError(
                "effective_dof_ needs the Gram matrix of the columns or of the rows, and for this "
                "fit neither would fit in memory."
            )
        if is_bounded:
            trace = free_hat_trace(self.moments, objective, self.solution.coef)
        else:
            trace = self.factored.hat_trace()
        return trace + self.moments.n_absorbed


def _is_same_ridge(first: Objective, second: Objective) -> bool:
    """Whether both add the same multiple of the identity, or nothing, to the slopes' matrix."""
    return (first.alpha, first.fit_intercept) == (second.alpha, second.fit_intercept) and not any(
        each.R is not None or each.penalize_intercept for each in (first, second)
    )
