"""The data and the fitted curve."""

from typing import Any

import numpy as np

from fastlr._estimators.formula_fit import FormulaFit
from fastlr._input.intervals import check_level
from fastlr._runtime.parameters import check_choice
from fastlr.plot._bands import band_label, band_of, draw_curve, emptiest_corner, grid_over
from fastlr.plot._canvas import MODEL, axes_or_new, brief, cloud
from fastlr.plot._formula import draw_formula
from fastlr.plot._reading import predictions, read_data, read_formula_fit
from fastlr.plot._smooth import draw_smooth, is_series


def fit(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    kind: str = "confidence",
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """Draw the data, and over it the curve of a model of one feature with its band.

    Parameters
    ----------
    model : fitted estimator or FormulaFit
        Anything with ``predict``. There is a band if it also has ``predict_interval``. A formula
        is drawn against its one column, with a curve for each level if it also has a small factor.
        With more columns, the target is drawn against its fitted value.
    X : array-like or frame of shape (m, 1)
        Or the identity, as for a smoother, which is then drawn against the index of y.
        A `FormulaFit` needs no data, or after a pickle its table as X.
    y : array-like of shape (m,)
    sample_weight : array-like of shape (m,), optional
        Rows of weight zero are left out.
    kind : {"confidence", "prediction"}, default "confidence"
        A band for the curve, or for a new observation of weight 1.
    level : float, default 0.95
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fastlr
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
    >>> fastlr.plot.fit(fastlr.LinearRegression().fit(X, y), X, y).get_xlabel()
    'x0'
    """
    kind, level = check_choice("kind", kind, ("confidence", "prediction")), check_level(level)
    if isinstance(model, FormulaFit):
        return draw_formula(model, read_formula_fit(model, X, y, sample_weight), kind, level, ax)
    data = read_data(model, X, y, sample_weight)
    if data.schema.coding is not None:
        raise ValueError(
            "plot.fit draws one numeric feature, but X has categories. To draw a curve or a mean "
            "for each level, pass the result of fit_formula."
        )
    if is_series(data):
        return draw_smooth(model, data, getattr(y, "index", None), kind, level, ax)
    data = data.without_absent_rows()
    if data.schema.n_features != 1:
        raise ValueError(
            f"plot.fit draws one feature, but X has {data.schema.n_features}. For more, use "
            "plot.diagnostics or plot.coefficients."
        )
    x = data.X.rows(slice(None))[:, 0].astype(np.float64)
    grid = grid_over(x)
    curve, band = predictions(model, grid[:, None], X), band_of(model, grid[:, None], kind, level)

    ax = axes_or_new(ax)
    cloud(ax, x, data.y)
    label = band_label(kind, level, data.weights is not None)
    draw_curve(ax, grid, curve, band, MODEL, type(model).__name__, label)
    ax.set_xlabel(brief(data.schema.display_names()[0]))
    ax.set_ylabel(brief(data.schema.target_name or "y", 44))
    ax.legend(loc=emptiest_corner(ax, x, data.y, grid, curve), frameon=False)
    return ax
