"""Four views of the residuals."""

import warnings
from typing import Any

import numpy as np

from fastlr._estimators.base import Regressor
from fastlr._estimators.formula_fit import FormulaFit
from fastlr._estimators.linear_regression import LinearRegression
from fastlr._estimators.local import Loess
from fastlr._inference.influence import Influence
from fastlr._types import Array
from fastlr.exceptions import SparseDataWarning
from fastlr.plot._canvas import GUIDE, MAX_POINTS, MODEL, axes_or_new, bins, brief, cloud, pyplot
from fastlr.plot._reading import (
    estimator_of,
    has_active_bound,
    predictions,
    read_data,
    read_formula_fit,
)

_NAMED_ROWS = 3
_QUANTILES = 1000  # drawn at most, which is more than a panel has pixels across
_MIN_BIN_ROWS = 20  # the mean of fewer is too noisy to draw as a trend


def diagnostics(
    model: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, ax: Any = None
) -> Any:
    """Draw residuals against fitted values, normal quantiles, scale-location and leverage.

    The most extreme rows are marked with their position, or with their label in a pandas index.

    Parameters
    ----------
    model : fitted estimator or FormulaFit
        Only a `LinearRegression` without absorbed effects or an active bound has leverages. For any
        other, residuals are divided by their root mean square, and the last panel shows them in
        the rows' order.
    X, y, sample_weight
        The training data. Residuals are multiplied by √weight. A `FormulaFit` needs none, or
        after a pickle its table as X.
    ax : four matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import fastlr
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [1, 3, 4, 8, 9, 10]
    >>> len(fastlr.plot.diagnostics(fastlr.LinearRegression().fit(X, y), X, y).axes)
    4
    """
    has_leverage = isinstance(estimator_of(model), LinearRegression) and not has_active_bound(model)
    if isinstance(model, FormulaFit):
        seen = read_formula_fit(model, X, y, sample_weight)
        table, fitted, weights, target = seen.rows.table, seen.fitted(), seen.weights, seen.target
        rows, index = seen.rows.take(np.arange(table.n_rows)), table.index
        residuals = seen.y - fitted
        influence = model.influence(X) if has_leverage and model._absorbed is None else None
    else:
        data = read_data(model, X, y, sample_weight)
        rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
        data = data.without_absent_rows()
        fitted = predictions(model, data.X if isinstance(model, Regressor) else data.X.values, X)
        residuals, weights, target = data.y - fitted, data.weights, data.schema.target_name or ""
        index = X.index if hasattr(X, "iloc") else None
        influence = model.influence(X, y, sample_weight) if has_leverage else None
    raw_label = "residual"
    if weights is not None:
        residuals, raw_label = residuals * np.sqrt(weights), "weighted residual"
    if influence is not None:
        scaled, label = influence.studentized_residuals[rows], "studentised residual"
    else:
        scaled, label = _standardised(residuals), "standardised residual"
    index = range(rows[-1] + 1) if index is None else index
    fitted_label = f"fitted {brief(target or 'value', 44)}"

    panels = first, second, third, fourth = _four_axes(ax)
    extreme = _largest(np.abs(scaled))
    names = [index[row] for row in rows[extreme]]
    for panel, values in ((first, residuals), (third, np.sqrt(np.abs(scaled)))):
        cloud(panel, fitted, values)
        _smooth(panel, fitted, values)
        _name(panel, fitted[extreme], values[extreme], names)
    first.set(title="Residuals", xlabel=fitted_label, ylabel=raw_label)
    third.set(title="Scale-location", xlabel=fitted_label, ylabel=f"√|{label}|")
    _normal_quantiles(second, scaled)
    second.set(title="Normal quantiles", xlabel="normal quantile", ylabel=label)
    if influence is None:
        cloud(fourth, rows, scaled)
        _smooth(fourth, rows, scaled)
        fourth.set(title="Order of the rows", xlabel="row", ylabel=label)
    else:
        _leverage(fourth, influence, index)
        fourth.set(title="Leverage", xlabel="leverage", ylabel=label)
    for panel in (first, fourth):
        panel.axhline(0, color=GUIDE, linewidth=0.8, linestyle=":")
    if missing := int((~np.isfinite(scaled)).sum()):
        note = f"undefined for {missing:,} row{'s' * (missing > 1)}, not shown"
        for panel in panels[1:]:
            panel.text(0.98, 0.02, note, transform=panel.transAxes, ha="right", color=GUIDE)
    return first.figure


def _four_axes(ax: Any) -> list[Any]:
    if ax is None:
        ax = pyplot().subplots(2, 2, figsize=(9.6, 7.2), layout="constrained")[1]
    if np.size(ax) != 4:
        raise ValueError(f"ax must hold four Axes, one for each panel, got {np.size(ax)}.")
    return [axes_or_new(each) for each in np.ravel(ax)]


def _standardised(residuals: Array) -> Array:
    relative = residuals / (np.abs(residuals).max() or np.nan)
    return np.asarray(relative / np.sqrt(np.mean(relative**2)))


def _largest(sizes: Array) -> Array:
    """The positions of the few largest finite values."""
    sizes = np.where(np.isfinite(sizes), sizes, -1)
    count = min(_NAMED_ROWS, len(sizes))
    top = np.argpartition(sizes, -count)[-count:]
    return np.asarray(top[sizes[top] > 0])


def _name(ax: Any, x: Array, y: Array, names: list[Any]) -> None:
    """Write names beside points, from the top down, moving one down if it would cover another."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float]] = []
    for i in np.argsort(-y):
        across, up = (x[i] - left) / (right - left), (y[i] - bottom) / (top - bottom)
        for other_across, other_up in taken:
            if abs(across - other_across) < 0.35:
                up = min(up, other_up - 0.045)
        taken.append((across, up))
        ax.annotate(
            brief(names[i], 30),
            (x[i], y[i]),
            (across + (0.025 if across < 0.5 else -0.025), up),
            textcoords="axes fraction",
            ha="left" if across < 0.5 else "right",
            va="center",
            fontsize="x-small",
            arrowprops={
                "arrowstyle": "-",
                "linewidth": 0.5,
                "color": GUIDE,
                "shrinkA": 0,
                "relpos": (across >= 0.5, 0.5),
            },
        )


def _smooth(ax: Any, x: Array, y: Array) -> None:
    """Loess, or with many rows the means of narrow bins, which then resolve much finer bends."""
    shown = np.isfinite(y)
    x, y = x[shown], y[shown]
    if len(x) < 6 or x.min() == x.max():
        return
    if len(x) > MAX_POINTS:
        cells, _ = bins(x, round(len(x) ** (1 / 3)))
        counts = np.bincount(cells)
        filled = counts >= _MIN_BIN_ROWS
        at, smooth = (np.bincount(cells, values)[filled] / counts[filled] for values in (x, y))
    else:
        # Only where there are rows: between the levels of a factor there is nothing to smooth.
        at = x[np.unique(bins(x, 200)[0], return_index=True)[1]]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SparseDataWarning)
            smooth = Loess(2 / 3, degree=1).fit(x[:, None], y).predict(at[:, None])
    ax.plot(at, smooth, color=MODEL, linewidth=1.8)


def _normal_quantiles(ax: Any, scaled: Array) -> None:
    from scipy.special import ndtr, ndtri

    ordered = np.sort(scaled[np.isfinite(scaled)])
    count, ranks = len(ordered), np.arange(len(ordered))
    if count > _QUANTILES:  # evenly along the axis, which keeps every row of the far tails
        edge = ndtri(0.5 / count)
        ranks = np.unique((ndtr(np.linspace(edge, -edge, _QUANTILES)) * count).astype(np.intp))
    quantiles = ndtri((ranks + 0.5) / count)
    cloud(ax, quantiles, ordered[ranks])
    if count > 1:  # through the quartiles, which outliers do not move
        low, high = np.quantile(ordered, [0.25, 0.75])
        ends = quantiles[[0, -1]]
        ax.plot(
            ends, (low + high + ends * (high - low) / ndtri(0.75)) / 2, color=MODEL, linewidth=1.2
        )


def _leverage(ax: Any, influence: Influence, index: Any) -> None:
    leverage, scaled = influence.leverage, influence.studentized_residuals
    cloud(ax, leverage, scaled)
    top = _largest(np.where(np.isfinite(scaled), influence.cooks_distance, np.nan))
    left, right = 0, min(1, ax.get_xlim()[1])
    ax.set_xlim(left, right)
    ax.set_ylim(ax.get_ylim())  # the contours must not stretch the axes
    ax.ticklabel_format(axis="x", scilimits=(-3, 3))
    _name(ax, leverage[top], scaled[top], [index[row] for row in top])
    if not len(top):
        return
    rank = round(float(np.nansum(leverage)))
    dof = int(np.isfinite(leverage).sum()) - rank
    h = np.linspace(left, right, 202)[1:-1]
    for distance, style in ((0.5, "--"), (1, "-.")):
        # Cook's distance is defined by the internally studentised residual: make it external.
        squares = distance * rank * (1 - h) / h
        limit = np.sqrt(squares * (dof - 1) / np.where(squares < dof, dof - squares, np.nan))
        if (limit < np.abs(ax.get_ylim()).max()).any():
            label = f"Cook's distance {distance:g}"
            both = np.r_[h, np.nan, h], np.r_[limit, np.nan, -limit]
            ax.plot(*both, style, color=GUIDE, linewidth=0.9, label=label)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small")
