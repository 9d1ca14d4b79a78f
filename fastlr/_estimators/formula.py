"""`fit_formula`: from a formula and a raw table to a fitted estimator."""

import copy
from collections.abc import Iterable
from typing import Any

from fastlr._estimators.absorbed import check_can_absorb, fit_absorbed
from fastlr._estimators.base import Regressor
from fastlr._estimators.formula_fit import FormulaFit
from fastlr._estimators.linear_base import LinearModel
from fastlr._estimators.linear_regression import LinearRegression
from fastlr._formula.coded_rows import CodedRows
from fastlr._formula.effects import learn_levels
from fastlr._formula.parsing import Formula, parse
from fastlr._formula.recipe import Recipe, learn_recipe
from fastlr._formula.rows import (
    Selection,
    folds_among,
    training_sample,
)
from fastlr._formula.table import Table
from fastlr._formula.variables import CategoricalVariable
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.optional import require
from fastlr._runtime.parameters import InvalidKindError, check_choice


@with_serial_blas
def fit_formula(
    formula: str,
    data: Any,
    estimator: Any = None,
    *,
    sample_weight: Any = None,
    missing: str = "drop",
) -> FormulaFit:
    """Fit a model to a table as it comes, with its text columns and missing values.

    Parameters
    ----------
    formula : str
        Such as ``"log(wage) ~ age + sex * union"``, in the grammar of formulaic. It is code, so
        take none from a stranger. It sees the columns of `data`, and nothing of the caller's scope.
        Terms after a bar, as in ``"y ~ x | firm + sector:year"``, are absorbed effects: they get a
        free level for each value, however many there are.
    data : pandas, Polars or Arrow frame, or dict of arrays
        Text columns are categories, with sorted levels.
    estimator : fastlr estimator, default ``LinearRegression()``
        A clone of it is fitted. The formula decides the intercept.
    sample_weight : str or array-like of shape (m,), optional
        A column's name, or the weights. A row of weight zero is absent.
    missing : {"drop", "raise"}, default "drop"
        What to do with a row that lacks a value that the formula or the weights use.

    Returns
    -------
    FormulaFit

    Examples
    --------
    >>> import fastlr
    >>> data = {"y": [1, 3, 6, 8, 9], "x": [0, 1, 2, 3, None], "g": ["a", "a", "b", "b", "b"]}
    >>> fit = fastlr.fit_formula("y ~ x + g", data)
    >>> fit.names, fit.coefficients, fit.n_dropped
    (['intercept', 'x', 'g[T.b]'], array([1., 2., 1.]), 1)
    """
    require("formulaic", "fit_formula")
    estimator = LinearRegression() if estimator is None else _checked(estimator)
    missing = check_choice("missing", missing, ("drop", "raise"))
    if not isinstance(formula, str):
        raise InvalidKindError(
            f"formula must be text, such as 'y ~ x', got {type(formula).__name__}. The formula "
            "comes first, then the data."
        )
    table = Table(data)
    parsed = parse(formula, table.names)
    sample = training_sample(table, parsed.columns, sample_weight, missing)
    levels = None
    if parsed.effects:
        check_can_absorb(estimator)
        levels = learn_levels(parsed.effects, sample)
        sample = levels.sample
    recipe, arrays = learn_recipe(parsed, sample.rows, _keeps_levels(estimator))
    if arrays.X.shape[1] == 0 and not isinstance(estimator, LinearRegression):
        raise ValueError(
            f"The formula {formula!r} gives {type(estimator).__name__} no column. For the mean "
            "alone, use LinearRegression."
        )
    if not isinstance(estimator, LinearModel):
        _check_local(recipe, type(estimator).__name__)
    fitted = _clone(estimator, parsed, sample.rows)
    if levels is not None:
        absorbed = fit_absorbed(fitted, arrays, levels)
        fit = FormulaFit(fitted, recipe, sample, data, sample_weight, absorbed)
        fit._coded_rows = CodedRows.of(levels, parsed)
        return fit
    fitted.fit(arrays.X, arrays.y, sample.weights)
    return FormulaFit(fitted, recipe, sample, data, sample_weight)


def _checked(estimator: Any) -> Regressor:
    if isinstance(estimator, Regressor):
        return estimator
    if isinstance(estimator, type):
        raise InvalidKindError(f"estimator must be an instance, such as {estimator.__name__}().")
    raise InvalidKindError(
        f"estimator must be a fastlr estimator, such as fastlr.Ridge(), got "
        f"{type(estimator).__module__}.{type(estimator).__name__}."
    )


def _keeps_levels(estimator: Regressor) -> bool:
    return isinstance(estimator, LinearModel) and not estimator._level_rule.leaves_out_first


def _check_local(recipe: Recipe, name: str) -> None:
    if not recipe.formula.has_intercept:
        raise ValueError(f"Every local fit of {name} has an intercept: the formula cannot drop it.")
    for variable in recipe.variables.values():
        if isinstance(variable, CategoricalVariable):
            raise InvalidKindError(
                f"{name} measures distances between rows, and {variable.expression.label!r} is "
                "categorical. Fit each of its levels by itself."
            )


def _clone(estimator: Regressor, formula: Formula, rows: Selection) -> Any:
    params = estimator.get_params()
    if "fit_intercept" in params:
        params["fit_intercept"] = formula.has_intercept and not formula.effects
    if isinstance(cv := params.get("cv"), Iterable) and not hasattr(cv, "split"):
        params["cv"] = folds_among(rows, cv)
    return type(estimator)(**copy.deepcopy(params))
