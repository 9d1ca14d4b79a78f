"""The elastic net's solutions along a grid of alphas."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._moments.moments import Moments
from fastlr._moments.summation import Summation, exact_moments
from fastlr._solve.active_set.program import Program
from fastlr._solve.constrained import suits_working_set, sums_suffice, trusted_gram
from fastlr._solve.factored import Factored
from fastlr._solve.gram import first_sums
from fastlr._solve.many_columns.columns import Columns
from fastlr._solve.many_columns.working_set import WorkingSet
from fastlr._solve.problem import Objective, Solution, least_squares
from fastlr._types import Array

# The alphas themselves, or a function that makes them from the least alpha at which no penalised
# slope wants to move. That is zero if none ever moves.
Alphas: TypeAlias = Array | Callable[[float], Array]

_N_ALPHAS, _DECADES = 100, 3


class NetPath(NamedTuple):
    alphas: Array
    solutions: Solution  # with one row for each alpha
    moments: Moments | None  # unless there were too many columns


def default_alphas(largest: float) -> Array:
    """If no slope ever moves, any grid will do."""
    return np.asarray((largest or 1.0) * np.logspace(0, -_DECADES, _N_ALPHAS))


def path_of_rows(data: TrainingData, objective: Objective, alphas: Alphas) -> NetPath:
    """The objective's own alpha is not used. The values of `data` have not been scanned."""
    if suits_working_set(data):
        columns = Columns(data)
        grid = listed(alphas, columns, objective)
        return NetPath(grid, follow(WorkingSet(columns, objective), grid), None)

    def path_of(moments: Moments) -> NetPath:
        grid = listed(alphas, moments, objective)
        return NetPath(grid, follow(Program(moments, objective), grid), moments)

    sums = first_sums(data, least_squares(objective.fit_intercept), as_chunk=False)
    if sums.exact:
        return path_of(sums.moments)
    if (gram := trusted_gram(sums, objective)) is not None:
        path = path_of(sums.moments)
        if sums_suffice_along(sums, gram, path.solutions, objective):
            return path
    return path_of(exact_moments(data, sums.moments))


def listed(alphas: Alphas, source: Moments | Columns, objective: Objective) -> Array:
    """The alphas as an array."""
    return alphas(_largest_alpha(source, objective)) if callable(alphas) else alphas


def follow(solver: Program | WorkingSet, alphas: Array) -> Solution:
    """Solve from the largest alpha down, since each solution is then a good start for the next."""
    if (np.diff(alphas) <= 0).all():
        return solver.path(0, alphas)
    order = np.argsort(-alphas, kind="stable")
    return rows_of(solver.path(0, alphas[order]), order.argsort())


def rows_of(path: Solution, places: Any) -> Solution:
    """A copy of the solutions at some of the alphas."""
    coef, intercept, rss, rounds = (each.take(places, axis=0) for each in (*path[:3], path.rounds))
    return Solution(coef, intercept, rss, path.rank, rounds=rounds)


def sums_suffice_along(
    sums: Summation, gram: Factored, path: Solution, objective: Objective
) -> bool:
    """Whether float64 sums keep the promise at every alpha."""
    rows = (rows_of(path, [at]) for at in range(len(path.coef)))
    return all(sums_suffice(sums, gram, row, objective) for row in rows)


def _largest_alpha(source: Moments | Columns, objective: Objective) -> float:
    """The least alpha at which no penalised slope wants to move."""
    net, (lower, upper) = objective.net, objective.limits
    assert net is not None
    # In the limit of a large alpha, each penalised slope is as near zero as its bounds allow.
    p = source.n_features if isinstance(source, Moments) else len(source.norms)
    bounds = np.broadcast_to(objective.limits, (2, p))
    pinned = np.where(net.factors > 0, np.zeros(p).clip(*bounds), bounds)
    limit = replace(objective, net=None, bounds=pinned)
    solver = Program(source, limit) if isinstance(source, Moments) else WorkingSet(source, limit)
    coef = solver.solve().coef[0]
    pull = solver.pull(coef)
    may_move = np.where(pull > 0, coef < upper, coef > lower) & (net.factors > 0)
    resistance = net.factors * (net.l1_ratio + (1 - net.l1_ratio) * np.abs(coef))
    largest = (np.abs(pull[may_move]) / resistance[may_move]).max(initial=0)
    return float(largest * (1 + 1e-14))  # the margin is for the rounding of the pull
