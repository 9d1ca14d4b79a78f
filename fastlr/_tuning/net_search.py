"""Cross-validation of the elastic net's alpha."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlr._core.active.quadratic import centred_squares, mean_residuals
from fastlr._input.data import TrainingData
from fastlr._input.folds import Folds, as_slice
from fastlr._linalg.extended import Extended
from fastlr._moments.moments import Moments, unions
from fastlr._moments.summation import Summation, exact_moments
from fastlr._runtime.config import settings
from fastlr._runtime.threads import parallel_map
from fastlr._solve.active_set.program import Program
from fastlr._solve.constrained import suits_working_set, trusted_gram
from fastlr._solve.fit import Fit
from fastlr._solve.gram import first_sums
from fastlr._solve.many_columns.columns import Columns, columns_in_use
from fastlr._solve.many_columns.working_set import WorkingSet
from fastlr._solve.problem import Objective, Solution, least_squares
from fastlr._tuning.net_path import Alphas, follow, listed, rows_of, sums_suffice_along
from fastlr._types import Array

_MAX_CANCELLATION = 1e6  # in a sum of squared errors from float64 moments, which then keeps 1e-9
# Another thread does not see Ctrl-C, so it gets only paths of so few columns that they end soon.
_THREADED_UP_TO = 400


class NetSearch(NamedTuple):
    alphas: Array
    fold_errors: Array  # (folds, alphas): weighted mean squared errors
    errors: Array  # the same over all held-out rows
    path: Solution  # of all the rows, with one row for each alpha
    objective: Objective
    whole: Moments | None  # of all the rows, unless there were too many columns

    @property
    def best(self) -> int:
        """The place of the least error. Of equally good alphas, the largest."""
        return int(np.lexsort((-self.alphas, self.errors))[0])

    def fit_at(self, place: int) -> Fit:
        assert self.objective.net is not None
        net = replace(self.objective.net, alpha=float(self.alphas[place]))
        return Fit(replace(self.objective, net=net), self.whole, routed=rows_of(self.path, [place]))


def search_rows(
    data: TrainingData, objectives: Sequence[Objective], folds: Folds, alphas: Alphas
) -> list[NetSearch]:
    """One search for each objective, from the same sums. They may differ only in `l1_ratio`.

    Their own alpha is not used. The values of `data` have not been scanned.
    """
    if suits_working_set(data):
        columns = Columns(data)
        return [_by_working_sets(columns, each, folds, alphas) for each in objectives]
    try:
        return _by_moments(data, objectives, folds, alphas)
    except ValueError:
        data.check_values()  # which names a bad row by its place in X, not in its fold
        raise


def search_parts(parts: Sequence[Moments], objective: Objective, alphas: Alphas) -> NetSearch:
    """Each part is held out in turn."""
    whole, training = unions(parts)
    return _search(whole, training, parts, objective, alphas)


def _by_moments(
    data: TrainingData, objectives: Sequence[Objective], folds: Folds, alphas: Alphas
) -> list[NetSearch]:
    parts = (data.select(as_slice(rows)) for rows in folds.held_out)
    if folds.is_partition:
        unpenalised = least_squares(objectives[0].fit_intercept)
        sums = [first_sums(part, unpenalised, as_chunk=False) for part in parts]
        is_rough = not all(each.exact for each in sums)
        if is_rough and (searches := _from_rough_sums(sums, objectives, alphas)) is not None:
            return searches
        held_out = [
            each.moments if each.exact else exact_moments(data.select(as_slice(rows)), each.moments)
            for each, rows in zip(sums, folds.held_out, strict=True)
        ]
        whole, training = unions(held_out)
    else:
        held_out = [exact_moments(part) for part in parts]
        training = [exact_moments(data.select(as_slice(rows))) for rows, _ in folds]
        whole = exact_moments(data)
    return [_search(whole, training, held_out, each, alphas) for each in objectives]


def _from_rough_sums(
    sums: list[Summation], objectives: Sequence[Objective], alphas: Alphas
) -> list[NetSearch] | None:
    """None if sums in float64 are not accurate enough."""
    parts, loss = [each.moments for each in sums], max(each.origin_loss for each in sums)
    whole, training = unions(parts)
    total = Summation(whole, False, True, loss)
    gram = trusted_gram(total, objectives[0])
    if gram is None or not all(
        trusted_gram(replace(total, moments=each), objectives[0]) for each in training
    ):
        return None
    searches, squares = [], whole.squares
    for objective in objectives:
        search = _search(whole, training, parts, objective, alphas)
        terms = (search.path.coef**2 @ squares[:-1] + squares[-1]) / whole.weight_sum.hi
        cancels = (loss * terms > _MAX_CANCELLATION * search.errors).any()
        if cancels or not sums_suffice_along(total, gram, search.path, objective):
            return None
        searches.append(search)
    return searches


def _search(
    whole: Moments,
    training: Sequence[Moments],
    held_out: Sequence[Moments],
    objective: Objective,
    alphas: Alphas,
) -> NetSearch:
    alphas = listed(alphas, whole, objective)

    def path_of(moments: Moments) -> Solution:
        return follow(Program(moments, objective), alphas)

    row_sets = [whole, *training]
    is_quick = whole.n_features <= _THREADED_UP_TO
    path, *paths = parallel_map(path_of, row_sets) if is_quick else map(path_of, row_sets)
    errors = [
        _held_out_errors(found.coef, rows, part, objective.fit_intercept)
        for found, rows, part in zip(paths, training, held_out, strict=True)
    ]
    unit = max(part.units[0] for part in held_out)
    weights = [np.ldexp(part.weight_sum.hi, 2 * (part.units[0] - unit)) for part in held_out]
    return _scored(alphas, errors, weights, path, objective, whole)


def _held_out_errors(coef: Array, training: Moments, part: Moments, fit_intercept: bool) -> Array:
    """The weighted mean squared error on `part` of each row of slopes."""
    level = settings().level

    def slopes(moments: Moments) -> Array:
        return Extended.of(np.ldexp(coef, moments.units[1:-1] - moments.units[-1])).parts

    def means(moments: Moments) -> Extended:
        found = Extended(mean_residuals(moments.table, 0, slopes(moments), level))
        return found.ldexp(moments.units[-1])

    with np.errstate(over="ignore", invalid="ignore"):
        bias = (means(part) - means(training) if fit_intercept else means(part)).hi
        variance = centred_squares(part.table, 0, slopes(part), level) / part.weight_sum.hi
        return np.asarray(np.ldexp(variance, 2 * part.units[-1]) + bias**2)


def _by_working_sets(
    columns: Columns, objective: Objective, folds: Folds, alphas: Alphas
) -> NetSearch:
    alphas = listed(alphas, columns, objective)
    places, errors, weights = np.cumsum(folds.present) - 1, [], []
    for training, held_out in folds:
        found = follow(WorkingSet(columns, objective, places[training]), alphas)
        used = columns_in_use(found.coef)
        part = columns.take(used).select(places[held_out])
        shares = columns.weights[places[held_out]]
        predicted = part.X.times(found.coef.take(used, axis=1), found.intercept)[0]
        errors.append(shares @ (predicted - part.y.reshape(-1, 1)) ** 2 / shares.sum())
        weights.append(shares.sum())
    path = follow(WorkingSet(columns, objective), alphas)
    return _scored(alphas, errors, weights, path, objective, None)


def _scored(
    alphas: Array,
    fold_errors: list[Array],
    weights: list[float],
    path: Solution,
    objective: Objective,
    whole: Moments | None,
) -> NetSearch:
    errors = np.average(fold_errors, axis=0, weights=weights)
    if not np.isfinite(errors).all():
        raise ValueError("The squared errors are outside the range of float64. Change y's units.")
    return NetSearch(alphas, np.array(fold_errors), errors, path, objective, whole)
