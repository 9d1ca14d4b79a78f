"""The fitted value at new rows, and its standard error."""

import math

import numpy as np

from fastlr._inference.analysis import Analysis
from fastlr._inference.rows import make_whitener, whitening_ranges
from fastlr._inference.sparse_rows import sparse_rows
from fastlr._input.data import Query
from fastlr._linalg.tolerances import EPSILON
from fastlr._runtime.threads import parallel_map
from fastlr._solve.problem import Solution
from fastlr._types import Array
from fastlr.exceptions import RankWarning, _warn

# A new row may miss a dependency by this many standard deviations of the columns. The margin is
# wide, since the rank rule lets the training rows miss it by 1e-12.
_OFF_DEPENDENCY = 1e-9


def fitted_values(solution: Solution, query: Query) -> Array:
    """Of one target. They come from the solution, since users may have assigned to `coef_`."""
    fitted, is_finite = query.X.times(solution.coef[0], solution.intercept.item())
    if not is_finite:
        query.check_values()
    return fitted


def fitted_errors(analysis: Analysis, query: Query) -> Array:
    """In the units of y. NaN where a dependent design does not determine the fitted value."""
    n, p = query.X.shape
    if analysis.df_residual <= 0:
        return np.full(n, np.nan)
    whitener, squares = make_whitener(analysis, training=False), np.empty(n)
    dependent = len(analysis.basis.null_space) > 0
    if (sparse := sparse_rows(analysis, query.X)) is not None:
        sparse.read(None, None, squares, None)

    def read(rows: slice) -> int:
        block = query.X.rows(rows)
        if sparse is None:
            whitener.read(block, None, None, leverage=squares[rows])
        if not dependent:
            return 0
        outside = _breaks_dependency(analysis, block)
        squares[rows][outside] = np.nan
        return int(outside.sum())

    blocks = whitening_ranges(n, p) if sparse is None or dependent else []
    if count := sum(parallel_map(read, [slice(*rows) for rows in blocks])):
        _warn(
            f"{count:,} of {n:,} rows break a linear dependency that held among the columns of the "
            "fit, so the data does not determine their predictions. Their limits are NaN.",
            RankWarning,
        )
    return np.asarray(np.ldexp(analysis.sigma * np.sqrt(squares), analysis.units[-1]))


def _breaks_dependency(analysis: Analysis, block: Array) -> Array:
    null, centre = analysis.basis.null_space.T, analysis.centre.hi[:-1]
    values = np.ldexp(block.astype(np.float64), -analysis.units[1:-1])
    offsets = values - centre
    spreads = analysis.norms[:-1] / math.sqrt(analysis.weight_sum)
    slack = _OFF_DEPENDENCY * (spreads + np.abs(offsets))
    slack += 16 * math.sqrt(len(centre)) * EPSILON * (np.abs(values) + np.abs(centre))
    return np.asarray((np.abs(offsets @ null) > slack @ np.abs(null)).any(axis=1))
