"""From moments to coefficients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr._blas import serial_blas
from fastlr._config import settings
from fastlr._core import penalised
from fastlr._core.cholesky import Cholesky, lapack_from
from fastlr._core.least_squares import least_squares, noise_levels
from fastlr._core.penalty_gram import add_dense_gram, add_sparse_gram
from fastlr._input.sparse import is_sparse
from fastlr._linear.pencil import Pencil
from fastlr._linear.problem import Objective, Solution
from fastlr._linear.sums.moments import Moments
from fastlr._types import Array

# Below it, BLAS's threads save less than their spinning costs whatever runs next.
_THREADED_LAPACK_FROM = 2000


def solve(moments: Moments, objective: Objective) -> Solution:
    """The minimiser of the objective, of smallest norm if there are many."""
    solution = try_solve(moments, objective, plain_only=False)
    assert solution is not None
    return solution


def try_solve(moments: Moments, objective: Objective, plain_only: bool = True) -> Solution | None:
    """The same, or None if `plain_only` and the system is too hard for a float64 factor."""
    if objective.alpha > 0:
        return _solve_penalised(moments, objective, plain_only)
    arguments = moments.table, moments.exponents, objective.fit_intercept, plain_only
    fields = _with_lapack(moments, least_squares, *arguments)
    return None if fields is None else Solution(*fields)


def effective_dof(moments: Moments, objective: Objective) -> float:
    """The trace of the hat matrix, intercept included."""
    if objective.alpha == 0:
        return float(solve(moments, objective).rank + objective.fit_intercept)
    trace = _on_normal_equations(penalised.hat_trace, moments, objective)
    with serial_blas():
        return float(Pencil(moments, objective).hat_trace() if trace is None else trace)


def _solve_penalised(moments: Moments, objective: Objective, plain_only: bool) -> Solution | None:
    fields = _on_normal_equations(penalised.solve_plainly, moments, objective)
    if fields is not None:
        return Solution(*fields)
    if plain_only:
        return None
    with serial_blas():
        return Pencil(moments, objective).solve()


def _on_normal_equations(kernel: Callable[..., Any], moments: Moments, objective: Objective) -> Any:
    """The kernel's result, or None if the problem needs a `Pencil`."""
    if moments.exponents is not None:
        return None
    return _with_lapack(
        moments,
        kernel,
        moments.table,
        objective.alpha,
        None if objective.R is None else _penalty_gram(objective.R),
        None if objective.prior is None else np.ascontiguousarray(objective.prior),
        objective.fit_intercept,
        objective.penalize_intercept,
    )


def _penalty_gram(R: Any) -> Array:
    """The lower triangle of RᵀR, in double-double."""
    n, level = R.shape[1], settings().level
    gram = np.zeros((2, n, n))
    if is_sparse(R):
        add_sparse_gram(R, gram)
    else:
        add_dense_gram(np.ascontiguousarray(R), gram, level)
    return gram


def _with_lapack(moments: Moments, kernel: Callable[..., Any], *arguments: Any) -> Any:
    threads, level = settings()
    p = moments.table.shape[2] - 2
    if p + 1 < lapack_from(level):
        return kernel(*arguments, level)
    with serial_blas(p < _THREADED_LAPACK_FROM or threads == 1):
        return kernel(*arguments, level)


def dependent_in_float32(moments: Moments, solution: Solution, fit_intercept: bool) -> list[int]:
    """The columns that would be dependent if the float32 ones were rounded, not exact."""
    if moments.float32_columns is None:
        return []
    noise = np.where(
        moments.float32_columns,
        noise_levels(moments.table, fit_intercept, float(np.finfo(np.float32).eps)),
        noise_levels(moments.table, fit_intercept),
    )
    squares = moments.squares[: moments.n_features]
    if (noise**2 < squares / (100 * solution.inverse_norm)).all():
        return []
    gram, _, _ = moments.products(centred=fit_intercept)
    with serial_blas():
        factor = Cholesky(gram.packed(), noise, None, settings().level)
    return np.flatnonzero(factor.involved).tolist() if factor.rank < solution.rank else []
