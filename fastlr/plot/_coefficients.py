"""Estimates with their intervals."""

import math
from typing import Any

import numpy as np

from fastlr._estimators.base import Regressor
from fastlr._estimators.formula_fit import FormulaFit
from fastlr._estimators.linear_regression import LinearRegression
from fastlr._inference.summary import Summary
from fastlr._input.intervals import check_level
from fastlr._input.schema import Schema
from fastlr._runtime.parameters import check_flag
from fastlr._types import Array
from fastlr.plot._canvas import DATA, GUIDE, axes_of_names, literal, percent
from fastlr.plot._reading import check_model, estimator_of, has_active_bound

_CROWDED = 50  # with more coefficients than this, the marks are smaller


def coefficients(
    model: Any, *, level: float = 0.95, intercept: bool = False, ax: Any = None
) -> Any:
    """Draw each coefficient with its confidence interval.

    Parameters
    ----------
    model : fitted linear model, FormulaFit or Summary
        A `LinearRegression` gets classical intervals, and a `Summary` keeps its own, which may be
        robust. Any other model with ``coef_``, or one with an active bound, gets the estimates
        alone.
    level : float, default 0.95
        For a `LinearRegression`.
    intercept : bool, default False
        Also draw the intercept, whose size often hides the slopes.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fastlr
    >>> model = fastlr.LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> fastlr.plot.coefficients(model).get_xlabel()
    'coefficient, with 95% interval'
    """
    level, intercept = check_level(level), check_flag("intercept", intercept)
    if isinstance(estimator_of(model), LinearRegression) and not has_active_bound(model):
        model = model.summary(level=level)
    label, limits = "coefficient", None
    if isinstance(model, Summary):
        shown = slice(int(model._has_intercept and not intercept), None)
        names, values = model.names[shown], model.coefficients[shown]
        if np.isfinite(model.conf_int[shown]).any():
            limits = model.conf_int[shown]
            label += f", with {percent(model._level)} interval"
            label += f" ({model._errors})" * (model._errors != "classical")
    else:
        names, values = _estimates(estimator_of(model), intercept)
        if isinstance(model, FormulaFit) and model._absorbed is not None:
            values = model.coefficients  # NaN where the effects explain a column

    if not names:
        raise ValueError("The model has only an intercept: pass intercept=True to draw it.")
    ticks = [
        name + " (not identified)" * math.isnan(value)
        for name, value in zip(names, values, strict=True)
    ]
    ax, places, crowded = axes_of_names(ax, ticks), np.arange(len(names)), len(names) > _CROWDED
    ax.axvline(0, color=GUIDE, linewidth=0.8)
    if limits is not None:
        ax.hlines(places, *limits.T, color=DATA, linewidth=0.9 if crowded else 1.8)
    ax.plot(values, places, "o", color=DATA, markersize=3 if crowded else 5.5)
    ax.set_xlabel(literal(label))
    return ax


def _estimates(model: Any, intercept: bool) -> tuple[list[str], Array]:
    check_model(model, "coef_", "a fitted linear model or a Summary")
    values = np.atleast_2d(model.coef_)
    if len(values) > 1:
        raise ValueError(f"A plot shows one target, but the model has {len(values)}.")
    if isinstance(model, Regressor):
        schema = model._schema_
    else:
        schema = Schema(values.size, tuple(getattr(model, "feature_names_in_", ())))
    if intercept and getattr(model, "fit_intercept", True):
        return ["intercept", *schema.display_names()], np.r_[model.intercept_, values[0]]
    return schema.display_names(), values[0]
