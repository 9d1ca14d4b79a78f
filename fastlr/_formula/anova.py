"""Analysis of variance, from the moments of least-squares fits. Rows serve only as a check."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlr._linalg.extended import Extended
from fastlr._linalg.tolerances import MAX_CONDITION
from fastlr._moments.moments import Moments
from fastlr._runtime.optional import require
from fastlr._solve.explained import explained_squares, total_squares
from fastlr._solve.factored import Factored
from fastlr._types import Array
from fastlr.exceptions import _warn

# Moments are right to about 1e-13 of their size, and data that differs moves them by far more.
_SAME = 1e-10
_SAME_MEAN = 1e-14  # of the mean itself, which is right to its last digits however far it is from 0
_ORTHOGONAL = 1e-7  # residuals that give their fit's RSS to _SAME are good for a cosine this small


class Rows(NamedTuple):
    """The training rows of a fit, times the roots of their weights."""

    y: Array
    residuals: Array


class Model(NamedTuple):
    name: str
    factored: Factored
    features: list[str]
    rss: float
    df_residual: int
    target: tuple[float, float] | None  # the mean and spread of y, if effects were taken out of it
    rows: Callable[[], Rows | None]  # None if the fit no longer has them


def sequential_table(model: Model, term_sizes: Sequence[tuple[str, int]]) -> Any:
    """What each term explains after those before it. One that adds nothing has no row."""
    moments, objective = model.factored.moments, model.factored.objective
    ends = list(itertools.accumulate(size for _, size in term_sizes))
    if model.factored.solution.rank == moments.n_features:
        terms = np.searchsorted(ends, np.arange(moments.n_features), side="right")
        squares = _explained_in_order(model.factored) ** 2
        df, sum_sq = (np.bincount(terms, each, len(ends)) for each in (None, squares))
    else:  # fit the first term, then the first two, and so on, so that each rank is that of a fit
        steps = [(0, 0.0)] * (1 + ends.count(0))
        steps += [
            _rank_and_explained(Factored(_of_first(moments, end), objective)) for end in ends if end
        ]
        # At the edge of the rank rule, a fit may keep a column that one with more terms does not.
        df, sum_sq = np.diff(np.minimum.accumulate(steps[::-1])[::-1], axis=0).T
    sum_sq = np.ldexp(sum_sq, 2 * (moments.units[0] + moments.units[-1]))
    shown = np.flatnonzero((df > 0) | (sum_sq > _SAME * _total(model))).tolist()
    table = _tested([term_sizes[i][0] for i in shown], df[shown], sum_sq[shown], model)
    last = _frame(["residual"], [model.df_residual], [model.rss], np.nan, np.nan)
    return require("pandas", "anova").concat([table, last]).astype({"df": np.int64})


def comparison_table(models: Sequence[Model]) -> Any:
    """Each fit against the one before it, with the variance of the largest, as in R."""
    for number, pair in enumerate(itertools.pairwise(models), 1):
        _check_same_rows(*pair, number)
    df = -np.diff([model.df_residual for model in models])
    sum_sq = -np.diff([model.rss for model in models])
    for number, (more, gain) in enumerate(zip(df, sum_sq, strict=True), 1):
        noise = _SAME * max(map(_total, models[number - 1 : number + 1]))
        if (more <= 0 and gain > noise) or (more >= 0 and gain < -noise):
            raise ValueError(
                f"Fits {number} and {number + 1} are not nested: one has no more coefficients "
                "than the other, and yet fits better. Compare them by AIC or by cross-validation."
            )
        _check_nesting(models[number - 1], models[number], number)
    largest = min(models, key=lambda model: model.df_residual)
    names = [model.name for model in models]
    return _tested(names, np.r_[np.nan, df], np.r_[np.nan, sum_sq], largest)


def _explained_in_order(factored: Factored) -> Array:
    """y along each independent column, once the columns before it are taken out of that one."""
    gram, cross, _ = factored.moments.products(centred=factored.objective.fit_intercept)
    if factored.moments.n_features == 0:
        return np.empty(0)
    if factored.is_within(MAX_CONDITION):
        return Extended(factored.accurate_gram.root()[1]).substitute(cross[0]).hi
    # The fit's own factor is pivoted. This is Cholesky's method in order, with y as a last row.
    lower = Extended.joined([gram, cross])
    for j in range(gram.shape[0]):
        column = lower[j:, j] - lower[j:, :j] @ lower[j, :j] if j else lower[:, 0]
        lower[j:, j] = column / column[:1].sqrt()
    return lower[-1].hi


def _rank_and_explained(factored: Factored) -> tuple[int, float]:
    kept, root = factored.accurate_gram.root()
    cross = factored.moments.products(centred=factored.objective.fit_intercept)[1]
    return len(kept), explained_squares(factored, Extended(root).substitute(cross[0][kept]).hi)


def _of_first(moments: Moments, count: int) -> Moments:
    """The moments of the first features and the one target, whose row and column come last."""
    kept = np.r_[: 1 + count, -1]
    return replace(
        moments,
        table=np.ascontiguousarray(moments.table[:, kept][:, :, kept]),
        exponents=None if moments.exponents is None else moments.exponents[kept],
        float32_columns=None,
    )


def _total(model: Model) -> float:
    """The sum of squares of y that the fit divides into explained and residual."""
    units = model.factored.moments.units
    return float(np.ldexp(total_squares(model.factored), 2 * (units[0] + units[-1])))


def _check_same_rows(first: Model, second: Model, number: int) -> None:
    """`number` is that of the first, counted from 1."""
    ours, theirs = first.factored.moments, second.factored.moments
    if ours.n_rows != theirs.n_rows:
        raise ValueError(
            f"The fits saw different rows: fit {number} has {ours.n_rows:,}, and fit {number + 1} "
            f"has {theirs.n_rows:,}. If missing values are the cause, drop those rows first."
        )
    shared = _shared_features(first, second)
    (a, allowed), (b, _) = _fingerprint(first, shared), _fingerprint(second, shared)
    if (np.abs(a - b) > allowed).any():
        raise _different_rows(number, "their targets, their weights or the columns that they share")


def _check_nesting(first: Model, second: Model, number: int) -> None:
    """A fit that has each column of the other is nested as it stands. Else the rows can tell."""
    small, large = sorted((first, second), key=lambda model: -model.df_residual)
    small_intercept, large_intercept = (m.factored.objective.fit_intercept for m in (small, large))
    has_all = len(_shared_features(small, large)) == small.factored.moments.n_features
    if has_all and small_intercept <= large_intercept and not small.target:
        return
    if (ours := _rows_of(small)) is None or (theirs := _rows_of(large)) is None:
        return
    if np.abs(ours.y - theirs.y).max() > _SAME * np.abs(ours.y).max():
        raise _different_rows(number, "their targets, their weights or their order")
    # The residuals of a fit are orthogonal to all that it spans, such as its step from a smaller.
    overlap = theirs.residuals @ (ours.residuals - theirs.residuals)
    if abs(overlap) > _ORTHOGONAL * np.sqrt(small.rss) * np.sqrt(large.rss):
        _warn(
            f"Fits {number} and {number + 1} are not nested: the larger cannot reproduce the "
            "smaller, so the F test does not hold. Compare them by AIC or by cross-validation.",
            UserWarning,
        )


def _rows_of(model: Model) -> Rows | None:
    """None also if the table was changed after the fit, or the residuals are mostly rounding."""
    rows = model.rows()
    if rows is None or not abs(rows.residuals @ rows.residuals - model.rss) < _SAME * model.rss:
        return None
    return rows


def _different_rows(number: int, what: str) -> ValueError:
    return ValueError(
        f"Fits {number} and {number + 1} saw different rows: they have as many, but {what} are not "
        "the same."
    )


def _shared_features(first: Model, second: Model) -> list[str]:
    """With absorbed effects, a column is what those have left of it, whatever its name."""
    return [] if first.target or second.target else list({*first.features} & {*second.features})


def _fingerprint(model: Model, features: list[str]) -> tuple[Array, Array]:
    """Σw, the means, spreads and correlations of these features and y, and the error of each."""
    moments, places = model.factored.moments, {name: j for j, name in enumerate(model.features)}
    columns = np.array([*(places[name] for name in features), moments.n_features])
    weight, units = moments.weight_sum.hi, moments.units[1:][columns]
    norms = np.sqrt(moments.squares[columns])
    means, spreads = (
        np.ldexp(moments.means.hi[columns], units),
        np.ldexp(norms / weight**0.5, units),
    )
    if model.target:
        means[-1], spreads[-1] = model.target
    # The table holds the centred products below its diagonal, after a row and column for the means.
    pairs = np.triu_indices(len(columns), 1)
    lower, upper = np.sort(1 + columns[np.array(pairs)], axis=0)
    divisors = np.where(norms > 0, norms, 1)
    correlations = moments.table[0, upper, lower] / divisors[pairs[0]] / divisors[pairs[1]]
    weight = np.ldexp(weight, 2 * moments.units[0])
    of_means = _SAME * spreads + _SAME_MEAN * abs(means)
    allowed = np.r_[_SAME * weight, of_means, _SAME * spreads, np.full(len(lower), _SAME)]
    return np.r_[weight, means, spreads, correlations], allowed


def _tested(names: list[str], df: Array, sum_sq: Array, model: Model) -> Any:
    from scipy.special import fdtrc

    with np.errstate(all="ignore"):  # an exact fit divides by zero
        variance = np.float64(model.rss) / model.df_residual
        f_statistic = np.where(df == 0, np.nan, (sum_sq / df).clip(0) / variance)
    return _frame(names, df, sum_sq, f_statistic, fdtrc(abs(df), model.df_residual, f_statistic))


def _frame(names: list[str], *columns: Any) -> Any:
    header = ["df", "sum_sq", "f_statistic", "p_value"]
    table = dict(zip(header, columns, strict=True))
    return require("pandas", "anova").DataFrame(table, index=names, dtype=float)
