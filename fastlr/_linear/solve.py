"""From moments to coefficients."""

import numpy as np

from fastlr._config import settings
from fastlr._core.cholesky import LAPACK_FROM, Cholesky
from fastlr._core.least_squares import least_squares, noise_levels
from fastlr._linear.moments import Moments
from fastlr._linear.problem import Objective, Solution
from fastlr._threads import serial_blas

# Below it, BLAS's threads save less than their spinning costs whatever runs next.
_THREADED_LAPACK_FROM = 2000


def solve(moments: Moments, objective: Objective) -> Solution:
    """The minimiser of the objective, of smallest norm if there are many."""
    solution = try_solve(moments, objective, plain_only=False)
    assert solution is not None
    return solution


def try_solve(moments: Moments, objective: Objective, plain_only: bool = True) -> Solution | None:
    """The same, or None if `plain_only` and the system is too hard for a float64 factor."""
    threads, level = settings()
    arguments = moments.table, moments.exponents, objective.fit_intercept, plain_only, level
    p = moments.table.shape[2] - 2
    if p < LAPACK_FROM or (p >= _THREADED_LAPACK_FROM and threads > 1):
        fields = least_squares(*arguments)
    else:
        with serial_blas():
            fields = least_squares(*arguments)
    return None if fields is None else Solution._make(fields)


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
