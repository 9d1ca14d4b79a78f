"""The choice of path for a whole data set."""

import math

from fastlr._input.data import TrainingData
from fastlr._moments.summation import Summation
from fastlr._solve.duality import has_dual
from fastlr._solve.factored import Factored
from fastlr._solve.gram import first_sums, fit_by_moments, fit_from_sums, judge
from fastlr._solve.problem import Objective, least_squares
from fastlr._solve.routes import as_banded
from fastlr._solve.sparse.fit import gram_work
from fastlr._tuning.banded_path import BandedPath
from fastlr._tuning.decomposition import FEW_COLUMNS, MAX_ROUGH_CONDITION
from fastlr._tuning.moment_path import MomentPath
from fastlr._tuning.path import Path
from fastlr._tuning.wide_path import WidePath

_DUAL_FROM = 32  # columns, from which the dual overtakes the moments in a search


def path_of(
    data: TrainingData, objective: Objective, for_loo: bool = False, for_held_out: bool = False
) -> Path:
    """The flags say which sums over rows will be asked for. Raises for bad values."""
    if (banded := as_banded(data, objective)) is not None:
        return BandedPath(data, banded)
    p = data.X.shape[1]
    is_wide = p >= _DUAL_FROM and has_dual(data, objective.R)
    if not data.X.stores_zeros and math.isinf(gram_work(data, is_wide)):
        raise MemoryError(
            f"This criterion needs a Gram matrix, and for a sparse X of shape {data.X.shape} that "
            "would not fit in memory. Cross-validation by folds needs none: pass cv=5, and any R "
            "as a sparse matrix."
        )
    if is_wide:
        return WidePath(data, objective, for_held_out)
    # Moments that suit least squares suit every alpha.
    unpenalised = least_squares(objective.fit_intercept)
    if p <= FEW_COLUMNS:
        least, rough = fit_by_moments(data, unpenalised, as_chunk=True).factored, None
    else:
        least, rough = _rough_least_squares(data, unpenalised)
    rows = None if for_held_out else data
    return MomentPath(least, objective, for_loo or for_held_out, rows, rough)


def _rough_least_squares(
    data: TrainingData, unpenalised: Objective
) -> tuple[Factored, Summation | None]:
    """Also the sums, if they serve the criteria but the chosen fit may need to refine them."""
    sums = first_sums(data, unpenalised, as_chunk=False)
    least = Factored(sums.moments, unpenalised)
    if not sums.exact and least.is_within(MAX_ROUGH_CONDITION / sums.origin_loss):
        verdict = judge(sums, least)
        if verdict.rss_holds and verdict.fewest_rows <= 1:
            return least, sums
    return fit_from_sums(data, sums, unpenalised, True, least).factored, None
