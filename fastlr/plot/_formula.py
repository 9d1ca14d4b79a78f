"""The data and the fit of a formula, against the columns of the table and not the coded ones."""

from typing import Any

import numpy as np

from fastlr._estimators.formula_fit import FormulaFit
from fastlr._formula.parsing import columns_of
from fastlr._formula.variables import CategoricalVariable, plain_labels
from fastlr._types import Array
from fastlr.plot._bands import band_label, band_of, draw_curve, emptiest_corner, grid_over
from fastlr.plot._canvas import (
    MAX_POINTS,
    MODEL,
    axes_of_names,
    axes_or_new,
    brief,
    cloud,
    legend_of_names,
    pyplot,
)
from fastlr.plot._reading import Observed

_MOST_CURVES = 10  # as many as there are colours that can be told apart


def draw_formula(model: FormulaFit, seen: Observed, kind: str, level: float, ax: Any) -> Any:
    if model._absorbed is not None:  # whose levels are usually far too many to draw
        return _against_fitted(seen, ax)
    factors = [name for name in seen.columns if is_factor(model, seen, name)]
    numeric = [name for name in seen.columns if name not in factors]
    if len(factors) == 1 and not numeric:
        return _by_level(model, seen, factors[0], kind, level, ax)
    if len(numeric) == 1 and not factors:
        return _one_curve(model, seen, numeric[0], kind, level, ax)
    if len(numeric) == len(factors) == 1 and len(_levels(seen, factors[0])[1]) <= _MOST_CURVES:
        return _curves_by_level(model, seen, numeric[0], factors[0], kind, level, ax)
    return _against_fitted(seen, ax)


def numbers_of(seen: Observed, name: str) -> Array:
    values = seen.rows.table[name].numbers
    if values is None:
        raise ValueError(f"This plot needs numeric columns, and {name!r} is not one.")
    return seen.rows.take(values).astype(np.float64)


def is_factor(model: FormulaFit, seen: Observed, name: str) -> bool:
    """Whether the formula has a value only at the column's own values, and not between them."""
    values = seen.rows.table[name].numbers
    if name in columns_of(each for term in model._recipe.formula.effects for each in term):
        return True
    return (
        values is None
        or values.dtype == bool
        or any(
            isinstance(each, CategoricalVariable) and name in each.expression.columns
            for each in model._recipe.variables.values()
        )
    )


def _levels(seen: Observed, name: str) -> tuple[Array, Array]:
    """The level of each row, and the values of those levels."""
    codes, labels = seen.rows.table[name].labels
    used, codes = np.unique(seen.rows.take(codes), return_inverse=True)
    return codes, labels[used]


def _column(seen: Observed, name: str, levels: Array, codes: Array) -> Any:
    """Values of a column for `predict`, which code may compare by their declared order."""
    import pandas

    column = seen.rows.table[name]
    if not column.is_declared:
        return levels[codes]
    return pandas.Categorical(levels[codes], column.labels.labels, ordered=True)


def _one_curve(
    model: FormulaFit, seen: Observed, name: str, kind: str, level: float, ax: Any
) -> Any:
    x = numbers_of(seen, name)
    rows = {name: (grid := grid_over(x))}
    own = model._with_data(rows)  # so that a term that is undefined between rows leaves a gap
    curve, band = own.predict(), band_of(own, rows, kind, level)
    ax = axes_or_new(ax)
    cloud(ax, x, seen.y)
    label = band_label(kind, level, seen.weights is not None)
    draw_curve(ax, grid, curve, band, MODEL, type(model.estimator).__name__, label)
    ax.set(xlabel=brief(name), ylabel=brief(seen.target, 44))
    ax.legend(loc=emptiest_corner(ax, x, seen.y, grid, curve), frameon=False)
    return ax


def _curves_by_level(
    model: FormulaFit, seen: Observed, name: str, factor: str, kind: str, level: float, ax: Any
) -> Any:
    """Each over the range of its own rows."""
    x, y, (codes, levels) = numbers_of(seen, name), seen.y, _levels(seen, factor)
    names = [brief(each, 30) for each in plain_labels(levels)]
    ax = axes_or_new(ax, width=7.2 + 0.07 * max(map(len, [*names, brief(factor, 30)])))
    colors = np.array(pyplot().get_cmap("tab10").colors)
    if len(x) <= MAX_POINTS:
        ax.scatter(x, y, s=12, c=colors[codes], alpha=0.5, linewidths=0)
    else:
        cloud(ax, x, y)
    lines, has_band = [], False
    for code, color in enumerate(colors[: len(levels)]):
        grid = grid_over(x[codes == code])
        rows = {name: grid, factor: _column(seen, factor, levels, np.full(len(grid), code))}
        own = model._with_data(rows)
        band = band_of(own, rows, kind, level)
        lines.append(draw_curve(ax, grid, own.predict(), band, color, "", None))
        has_band |= band is not None
    ax.set(xlabel=brief(name), ylabel=brief(seen.target, 44))
    if has_band:
        ax.set_title(band_label(kind, level, seen.weights is not None, "bands"), fontsize="medium")
    legend_of_names(
        ax,
        lines,
        names,
        title=brief(factor, 30),
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    return ax


def _by_level(
    model: FormulaFit, seen: Observed, factor: str, kind: str, level: float, ax: Any
) -> Any:
    codes, levels = _levels(seen, factor)
    places = np.arange(len(levels))
    rows = {factor: _column(seen, factor, levels, places)}
    fitted, band = model.predict(rows), band_of(model, rows, kind, level)
    ax = axes_of_names(ax, list(map(str, plain_labels(levels))), least_height=2.5)
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))
    cloud(ax, seen.y, codes + jitter, cells_up=max(130, min(4 * len(levels), 600)))
    label = f"{brief(seen.target)}, with its fitted value"
    if band is not None:
        ax.hlines(places, *band.T, color=MODEL, linewidth=2)
        label += f" and {band_label(kind, level, seen.weights is not None, 'interval')}"
    ax.plot(fitted, places, "D", color=MODEL, markersize=4)
    ax.set(xlabel=label, ylabel=brief(factor, 44))
    return ax


def _against_fitted(seen: Observed, ax: Any) -> Any:
    fitted, ax = seen.fitted(), axes_or_new(ax)
    ends = [fitted.min(), fitted.max()]
    cloud(ax, fitted, seen.y)
    ax.plot(ends, ends, color=MODEL, linewidth=1.2, label="equal to the fit")
    ax.set(xlabel=f"fitted {brief(seen.target)}", ylabel=brief(seen.target, 44))
    ax.legend(loc="upper left", frameon=False)
    return ax
