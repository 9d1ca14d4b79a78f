"""The factorisation of a problem's normal equations, and all that follows from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlr._core.solve.least_squares import LeastSquares
from fastlr._core.solve.penalised import Penalised
from fastlr._core.solve.penalty_gram import add_dense_gram, add_sparse_gram
from fastlr._linalg.tolerances import MAX_CONDITION
from fastlr._moments.moments import Moments
from fastlr._runtime.config import settings
from fastlr._runtime.optional import is_sparse
from fastlr._runtime.threads import parallel_map
from fastlr._solve.by_target import alpha_groups, joined, moments_of_targets, solve_together
from fastlr._solve.problem import Objective, Solution
from fastlr._solve.stacked import Stacked
from fastlr._types import Array

# An earlier factor to update, and the rows whose outer products it lacks.
_Known = tuple[LeastSquares | Penalised | None, Array | None]


class Factored:
    """XᵀWX + αRᵀR, factored in float64 when it is made. It is never pickled.

    Where float64 will not do, the first question asked of it factors again in double-double.
    Threads may share one. With an alpha for each target, the factor is that of the least.
    """

    __slots__ = ("_exact", "_solution", "_stacked", "_traces", "moments", "objective", "plain")

    def __init__(
        self,
        moments: Moments,
        objective: Objective,
        previous: "Factored | None" = None,
        rows: Array | None = None,
    ) -> None:
        """`previous` lends its factor, if its matrix lacks only the outer products of `rows`."""
        self.moments, self.objective = moments, objective
        self._exact: LeastSquares | None = None
        self._stacked: Stacked | None = None
        self._solution: Solution | None = None
        self._traces: Array | None = None
        known = None if previous is None else previous.plain, rows
        factor = self._penalised(known) if objective.alpha > 0 else self._unpenalised(False, known)
        # The float64 factor, or None. Its `condition` and `inverse_norm` are for columns of X of
        # unit norm, and so say how much errors in the moments are magnified.
        self.plain: LeastSquares | Penalised | None = None
        if factor is not None and factor.succeeded:
            self.plain = factor

    @property
    def is_solved(self) -> bool:
        return self._solution is not None

    def is_within(self, condition: float) -> bool:
        """Whether there is a float64 factor, with no more than this condition number."""
        return self.plain is not None and self.plain.condition <= condition

    @property
    def solution(self) -> Solution:
        """The minimiser of the objective, of smallest norm if there are many."""
        if self._solution is None and self.objective.target_alphas is not None:
            self._solution = self._solve_each_target()
        if self._solution is None:
            factor = self.plain or (None if self.objective.alpha > 0 else self.exact_gram)
            fields = None if factor is None else factor.solution()
            self._solution = (
                Solution(*fields) if fields else self.stacked.solve(self.objective.alpha)
            )
        return self._solution

    def hat_trace(self) -> Any:
        """The trace of the hat matrix, intercept included: one for each alpha of the targets."""
        if self.objective.target_alphas is not None:
            return self._trace_of_each_target()
        if self.objective.alpha == 0:
            return float(self.solution.rank + self.objective.fit_intercept)
        if isinstance(self.plain, Penalised):
            return self.plain.hat_trace()
        return self.stacked.hat_trace(self.objective.alpha)

    @property
    def exact_gram(self) -> LeastSquares:
        """XᵀWX alone, factored in double-double. This one decides the rank."""
        self._exact = self._exact or self._unpenalised(True, (None, None))
        return self._exact

    @property
    def accurate_gram(self) -> LeastSquares:
        """A factor of XᵀWX whose root has digits enough to be inverted as it is."""
        if isinstance(self.plain, LeastSquares) and self.is_within(MAX_CONDITION):
            return self.plain
        return self.exact_gram

    @property
    def stacked(self) -> Stacked:
        self._stacked = self._stacked or Stacked(self.moments, self.objective, self.exact_gram)
        return self._stacked

    def dependent_in_float32(self) -> list[int]:
        """The columns that would be dependent if the float32 ones were rounded, not exact."""
        is_float32 = self.moments.float32_columns
        if is_float32 is None or self.objective.alpha > 0:
            return []
        factor = self.plain if isinstance(self.plain, LeastSquares) else self.exact_gram
        return list(np.flatnonzero(factor.dependent_in_float32(is_float32)).tolist())

    def _solve_each_target(self) -> Solution:
        if isinstance(self.plain, Penalised):
            penalty = None if self.objective.R is None else penalty_gram(self.objective)
            if found := solve_together(self.moments, self.objective, self.plain, penalty):
                solution, self._traces = found
                return solution
        return joined([(targets, part.solution) for targets, part in self._by_alpha()])

    def _trace_of_each_target(self) -> Array:
        traces = np.empty(len(self.solution.coef))  # the solve may find them on its way
        if self._traces is not None:
            return self._traces.copy()
        for targets, part in self._by_alpha():
            traces[targets] = part.hat_trace()
        return traces

    def _by_alpha(self) -> Iterator[tuple[Array, "Factored"]]:
        """The targets that share each alpha, and their own factored problem."""
        for alpha, targets in alpha_groups(self.objective):
            moments = moments_of_targets(self.moments, targets)
            yield targets, Factored(moments, self.objective.for_targets(targets, alpha))

    def _unpenalised(self, exact: bool, known: _Known) -> LeastSquares:
        moments, fit_intercept = self.moments, self.objective.fit_intercept
        return LeastSquares(
            moments.table,
            moments.exponents,
            fit_intercept,
            exact,
            settings().level,
            parallel_map,
            *known,
        )

    def _penalised(self, known: _Known) -> Penalised | None:
        objective = self.objective
        if self.moments.exponents is not None:
            return None
        return Penalised(
            self.moments.table,
            objective.alpha,
            None if objective.R is None else penalty_gram(objective),
            None if objective.prior is None else np.ascontiguousarray(objective.prior),
            objective.fit_intercept,
            objective.penalize_intercept,
            settings().level,
            parallel_map,
            *known,
        )


def penalty_gram(objective: Objective) -> Array:
    """The lower triangle of RᵀR, in double-double."""
    R = objective.R
    gram = np.zeros((2, R.shape[1], R.shape[1]))
    if is_sparse(R):
        add_sparse_gram(R, gram)
    else:
        add_dense_gram(np.ascontiguousarray(R), gram, settings().level)
    return gram
