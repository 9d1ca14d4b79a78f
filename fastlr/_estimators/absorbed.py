"""The part of a formula fit that has absorbed effects. The estimator fits the within regression."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlr._estimators.closed_form import Fitted, Mergeable
from fastlr._estimators.linear_regression import LinearRegression
from fastlr._estimators.ridge_cv import RidgeCV, TikhonovCV
from fastlr._formula.effects import AbsorbedTerm, Levels, narrowed
from fastlr._formula.recipe import Arrays
from fastlr._formula.rows import Sample, Selection
from fastlr._inference.clusters import BesideEffects, Partition
from fastlr._inference.summary import Summary
from fastlr._input.data import TrainingData, check_training_data
from fastlr._input.schema import Schema, list_some
from fastlr._runtime.parameters import InvalidKindError
from fastlr._runtime.pickling import storable
from fastlr._solve.effects.fit import within_moments
from fastlr._solve.effects.pieces import mark_pieces
from fastlr._solve.effects.within import Factors, Steps, Within
from fastlr._solve.factored import Factored
from fastlr._solve.fit import Fit
from fastlr._tuning.criteria import by_totals
from fastlr._tuning.moment_path import MomentPath
from fastlr._types import Array
from fastlr.exceptions import RankWarning, _warn

# The probe's effects are about 1 in size. Over a determined sum of levels they cancel to 1e-6 or
# better. `mark_pieces` keeps them far above this for levels that no rows link. For a sum that is
# undetermined only through three or more factors together, they can come under it by chance.
_UNDETERMINED = 1e-4


@storable("absorbed effects")
@dataclass(frozen=True, slots=True, eq=False)
class Absorbed:
    terms: list[AbsorbedTerm]
    values: list[Array]  # of each term, as `Within.effects` gives them
    steps: Steps
    unidentified: list[int]  # slopes
    n_singletons: int
    target: tuple[float, float]  # the weighted mean and standard deviation of y
    total_squares: float  # of y about that mean

    def as_series(self) -> dict[str, Any]:
        import pandas

        return {
            term.name: pandas.Series(values[:, 0].copy(), term.index(), name=term.name)
            for term, values in zip(self.terms, self.values, strict=True)
        }

    def sums_at(self, rows: Selection) -> Array:
        """Of each row's effects. NaN, with a warning, where the fit does not determine it."""
        total, unseen = np.zeros((len(rows), 2)), []
        for term, values in zip(self.terms, self.values, strict=True):
            levels = term.levels_at(rows)
            total += np.vstack([values, [np.nan, np.nan]]).take(levels, axis=0)
            unseen += [term.name] * bool((levels < 0).any())
        is_unlinked = np.abs(total[:, 1]) > _UNDETERMINED
        total[is_unlinked] = np.nan
        if is_unlinked.any() or unseen:
            is_unknown = np.isnan(total[:, 0])
            causes = []
            if unseen:
                causes.append(
                    f"levels of {list_some(unseen)} that the fit has not seen, or dropped"
                )
            if is_unlinked.any():
                causes.append("levels that the rows of the fit link too weakly, or not at all")
            _warn(
                f"The result is NaN in {np.count_nonzero(is_unknown):,} row(s), first at "
                f"{rows.describe(int(is_unknown.argmax()))}, because of {', and '.join(causes)}.",
                UserWarning,
            )
        return total[:, 0]

    def without_singletons(self, sample: Sample) -> tuple[Sample, Factors]:
        """The rows of the fit, among those of the training data that have every value."""
        codes = [term.levels_at(sample.rows) for term in self.terms]
        if any(each.min(initial=0) < 0 for each in codes):
            kept = np.flatnonzero(np.all([each >= 0 for each in codes], axis=0))
            sample, codes = narrowed(sample, kept), [each.take(kept) for each in codes]
        return sample, Factors(codes, [len(each) for each in self.values])

    def robust_arguments(
        self, data: TrainingData, factors: Factors, options: dict[str, Any]
    ) -> tuple[Any, Array]:
        """X and y of the within regression. It also tells `options` of the effects."""
        if options.get("cov") in ("HC2", "HC3"):
            raise ValueError(
                f"{options['cov']} needs each row's leverage, which is not found with absorbed "
                "effects. Use HC1, or cluster."
            )
        if not all(np.bincount(c, minlength=n).all() for c, n in zip(*factors, strict=True)):
            raise ValueError("This is not the training data: it lacks a level of an effect.")
        within = Within(data, factors)
        within.repeat(self.steps)
        if "cluster" in options:
            options["cluster"] = BesideEffects(options["cluster"], list(map(Partition, *factors)))
        return within.data.X, within.data.y

    def completed(self, summary: Summary) -> Summary:
        """The summary of the whole model, from that of its within regression."""
        unexplained = summary.rss / self.total_squares if self.total_squares else math.nan
        spare = summary.df_residual if summary.df_residual > 0 else math.nan
        sizes = (
            f"{t.name} ({len(v):,} levels)" for t, v in zip(self.terms, self.values, strict=True)
        )
        note = f"Absorbed effects: {', '.join(sizes)}."
        if self.n_singletons:
            note += f" Rows dropped as alone in a level: {self.n_singletons:,}."
        return replace(
            summary,
            r_squared=1 - unexplained,
            adj_r_squared=1 - unexplained * (summary.n_obs - 1) / spare,
            within_r_squared=summary.r_squared,
            _notes=(note, *summary._notes),
        )


def check_can_absorb(estimator: Any) -> None:
    """Refuse an estimator that cannot absorb effects, before any are coded."""
    if isinstance(estimator, RidgeCV | TikhonovCV):
        needs = f'With absorbed effects, {type(estimator).__name__} needs criterion="gcv"'
        if estimator.criterion == "loo" or estimator.cv is not None:
            raise ValueError(f"{needs} and no cv, since leaving rows out would change the effects.")
        if estimator.criterion != "gcv":
            raise ValueError(
                f"{needs}, the only one that counts their degrees of freedom. Got "
                f"{estimator.criterion!r}."
            )
    elif not isinstance(estimator, Mergeable):
        raise InvalidKindError(
            f"{type(estimator).__name__} cannot absorb effects. Use LinearRegression, Ridge or "
            'RidgeCV(criterion="gcv").'
        )


def fit_absorbed(estimator: Any, arrays: Arrays, levels: Levels) -> Absorbed:
    """Fit the estimator, which has no intercept, and find the effects."""
    weights, factors = levels.sample.weights, levels.factors
    data = check_training_data(arrays.X, arrays.y, weights, estimator, scan=False)
    if data.y.ndim > 1:
        raise ValueError("Absorbed effects are for one target. Fit each by itself.")
    within = Within(data, factors)
    is_plain = isinstance(estimator, LinearRegression) and estimator.bounds is None
    least = within_moments(within, factors.n_parameters, for_any_objective=not is_plain)
    unidentified = _fit_slopes(estimator, least, data.schema)
    if unidentified:
        _warn_of_dependence(unidentified, within.explained(), data.schema)

    values = within.effects(estimator.coef_)
    mark_pieces(factors, [each[:, 1] for each in values])
    total = float(least.moments.n_rows if weights is None else weights.sum())
    for q, others in enumerate(values[1:], 1):
        shares = levels.counts[q] if weights is None else np.bincount(factors.codes[q], weights)
        mean = (shares / total) @ others[:, 0]
        others[:, 0] -= mean
        values[0][:, 0] += mean
    target = within.target_mean, within.target_spread
    squares = total * within.target_spread**2
    return Absorbed(
        levels.terms,
        values,
        within.fewest_steps(),
        unidentified,
        levels.n_singletons,
        target,
        squares,
    )


class _WithinPath(MomentPath):
    """The fits of a within regression, whose effects have taken degrees of freedom too."""

    n_absorbed = 0

    def residual_dof(self, alphas: Array) -> Array:
        left = super().residual_dof(alphas) - self.n_absorbed
        return np.where(left > 0, left, np.nan)


def _fit_slopes(estimator: Any, least: Factored, schema: Schema) -> list[int]:
    """Give the estimator the fit of these moments, and return the slopes that they leave open."""
    results: dict[str, Any] = {}
    if isinstance(estimator, Mergeable):
        fit = Fit(estimator._objective(schema, 1), least.moments)
    else:
        rule, objective = estimator._rule(), estimator._checked_objective(0.0, schema, 1)
        path = _WithinPath(least, objective, with_basis=False)
        path.n_absorbed = least.moments.n_absorbed
        search = by_totals(path, *rule)
        fit = Fit(path.fit_at(search.best).objective, least.moments)
        results = {"alpha_": search.best, "alphas_": search.candidates, "cv_errors_": search.errors}
    solution = fit.solution
    results |= {"coef_": solution.coef[0].copy(), "intercept_": 0.0}
    estimator._add_results(results, fit, solution)
    estimator._store(Fitted(fit, schema, True), results)
    if fit.objective.bounds is not None and fit.objective.net is None:
        solution = fit.factored.solution  # since an active set does not report dependent columns
    return list(map(int, solution.dependent))


def _warn_of_dependence(unidentified: list[int], explained: list[int], schema: Schema) -> None:
    alone = [j for j in unidentified if j in explained]
    together = [j for j in unidentified if j not in explained]
    causes = [f"The absorbed effects explain {schema.describe(alone)}."] * bool(alone)
    if together:
        causes.append(
            f"There is a combination of {schema.describe(together)} that is zero, or that the "
            "absorbed effects explain."
        )
    outcome = "The data does not determine these coefficients, so they are NaN."
    _warn(" ".join([*causes, outcome]), RankWarning)
