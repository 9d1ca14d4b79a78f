"""Analysis of variance."""

from typing import Any

import numpy as np

from fastlr._estimators.formula_fit import FormulaFit
from fastlr._estimators.linear_regression import LinearRegression
from fastlr._formula.anova import Model, Rows, comparison_table, sequential_table
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.parameters import InvalidKindError


@with_serial_blas
def anova(*fits: Any) -> Any:
    """Return the F tests of the terms of one least-squares fit, or those between nested fits.

    Parameters
    ----------
    *fits : FormulaFit or fitted LinearRegression
        Several must have seen the same rows, and each must contain the one before it.

    Returns
    -------
    pandas.DataFrame
        With the columns ``df``, ``sum_sq``, ``f_statistic`` and ``p_value``. One fit gives R's
        sequential table: what each term adds to those before it, and then "residual". Several give
        what each fit adds to the one before it, so the first row is NaN.

    Examples
    --------
    >>> import fastlr
    >>> data = {"y": [1, 3, 4, 8, 9, 11], "g": list("aabbcc")}
    >>> fastlr.anova(fastlr.fit_formula("y ~ g", data)).round(3)
              df  sum_sq  f_statistic  p_value
    g          2    64.0          8.0    0.063
    residual   3    12.0          NaN      NaN
    """
    if not fits:
        raise TypeError("anova needs at least one fit.")
    models = [_model(fit, number) for number, fit in enumerate(fits, 1)]
    if len(fits) > 1:
        return comparison_table(models)
    if isinstance(fit := fits[0], FormulaFit):
        return sequential_table(models[0], fit._recipe.term_sizes)
    return sequential_table(models[0], [(k, len(v)) for k, v in fit._schema_.terms().items()])


def _model(fit: Any, number: int) -> Model:
    is_formula = isinstance(fit, FormulaFit)
    estimator = fit.estimator if is_formula else fit
    if not isinstance(estimator, LinearRegression):
        raise InvalidKindError(
            f"anova compares least-squares fits, but fit {number} is a "
            f"{type(estimator).__name__}. Pass fits of LinearRegression, one an argument."
        )
    analysis = estimator._analysis("anova")
    return Model(
        fit.formula if is_formula else f"fit {number}",
        analysis.factored,
        estimator._schema_.names or [],  # "x0" need not be the same column in two arrays
        analysis.in_residual_units(analysis.in_residual_units(analysis.rss)),
        analysis.df_residual,
        fit._absorbed.target if is_formula and fit._absorbed else None,
        lambda: _rows(fit) if is_formula else None,
    )


def _rows(fit: FormulaFit) -> Rows | None:
    try:
        (rows, X, y), weights = fit._training(None)
    except ValueError:  # the fit is from a pickle, or its table has been changed
        return None
    y, roots = y.to_numpy(), 1.0 if weights is None else np.sqrt(weights)
    return Rows(roots * y, roots * (y - fit._predictions(rows, X)))
