"""A fit on two features, as a map."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlr._estimators.formula_fit import FormulaFit
from fastlr._estimators.local import LocalRegression
from fastlr._types import Array
from fastlr.exceptions import SparseDataWarning
from fastlr.plot._canvas import MAX_POINTS, axes_or_new, bins, brief
from fastlr.plot._formula import is_factor, numbers_of
from fastlr.plot._reading import check_model, predictions, read_data, read_formula_fit

_CELLS = 240  # along each side
_MARGIN = 0.02  # of the data's range, so that the outermost rows lie on the surface
_LEAST_REACH = 0.03  # of the picture's side; a smaller blank would be a speck
_SPACINGS = 3  # among evenly scattered rows, 0.2% of the area is farther than this from them all
_GAUSSIAN_REACH = 3  # in bandwidths, where a row's weight has fallen to a hundredth


class _Scene(NamedTuple):
    points: Array
    y: Array | None
    names: list[str]
    target: str
    predict: Callable[[Array], Array]


def surface(model: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Draw a fit on two features in colour, with contours, and blank where no row is nearby.

    Parameters
    ----------
    model : fitted estimator or FormulaFit
        Anything with ``predict``. A formula must use two numeric columns.
    X : array-like or frame of shape (m, 2)
        A `FormulaFit` needs no data, or after a pickle its table as X.
    y : array-like of shape (m,), optional
        Colours the rows on the scale of the surface, so that a row stands out where the fit misses
        it. Without it, they are dots.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import numpy as np, fastlr
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> y = np.sin(4 * X[:, 0]) + X[:, 1]
    >>> fastlr.plot.surface(fastlr.LocalRegression(0.1).fit(X, y), X, y).get_ylabel()
    'x1'
    """
    scene = _formula_scene(model, X, y) if isinstance(model, FormulaFit) else _scene(model, X, y)
    edges = [_edges(x) for x in scene.points.T]
    across, up = ((edge[:-1] + edge[1:]) / 2 for edge in edges)
    cells = np.column_stack([np.tile(across, _CELLS), np.repeat(up, _CELLS)])
    shown = _is_near(model, scene.points, cells, edges)
    sample = slice(None, None, 1 + (len(scene.points) - 1) // MAX_POINTS)
    rows = scene.points[sample]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SparseDataWarning)  # of cells, which the user did not pick
        fitted = scene.predict(np.vstack([rows, cells[shown]]))
    heights = np.full(len(cells), np.nan)
    heights[shown] = fitted[len(rows) :]
    heights = np.ma.masked_invalid(heights.reshape(_CELLS, _CELLS))
    # The fit at the rows sets the scale. Beyond them, a steep extrapolation would wash it out.
    low, high = bins(fitted[: len(rows)][np.isfinite(fitted[: len(rows)])], 1)[1]

    ax = axes_or_new(ax, height=5.2)
    mesh = ax.pcolormesh(*edges, heights, cmap="viridis", vmin=low, vmax=high, rasterized=True)
    values = np.r_[heights.compressed(), [] if scene.y is None else scene.y[sample]]
    extend = ["neither", "min", "max", "both"][(values < low).any() + 2 * (values > high).any()]
    bar = ax.figure.colorbar(mesh, ax=ax, extend=extend, label=brief(scene.target, 44))
    levels = [tick for tick in bar.get_ticks() if low < tick < high]
    if levels and heights.count() and heights.min() < heights.max():
        style = {"colors": "white", "linewidths": 0.6, "linestyles": "solid", "alpha": 0.7}
        ax.contour(across, up, heights, levels, **style)
    if len(scene.points) <= MAX_POINTS:  # more would hide the surface
        _draw_rows(ax, scene, mesh)
    ax.set(xlabel=brief(scene.names[0]), ylabel=brief(scene.names[1]))
    return ax


def _scene(model: Any, X: Any, y: Any) -> _Scene:
    check_model(model, "predict", "a fitted estimator")
    if X is None:
        raise TypeError("plot.surface needs X. Only a FormulaFit keeps its data.")
    data = read_data(model, X, np.zeros(np.shape(X)[:1]) if y is None else y, None)
    if data.schema.n_features != 2:
        raise ValueError(
            f"plot.surface draws two features, but X has {data.schema.n_features}. Use plot.fit "
            "for one, and plot.diagnostics for more."
        )
    return _Scene(
        data.X.rows(slice(None)).astype(np.float64),
        None if y is None else data.y,
        list(data.schema.display_names()),
        data.schema.target_name or "y",
        lambda cells: predictions(model, cells, X),
    )


def _formula_scene(model: FormulaFit, data: Any, y: Any) -> _Scene:
    seen = read_formula_fit(model, data, y, None)
    if len(seen.columns) != 2 or any(is_factor(model, seen, name) for name in seen.columns):
        raise ValueError(
            "plot.surface draws two numeric columns that are not factors, but the formula uses "
            f"{seen.columns}. Use plot.fit or plot.diagnostics."
        )
    points = np.column_stack([numbers_of(seen, name) for name in seen.columns])

    def predict(cells: Array) -> Array:
        # A term may be undefined outside the range of the rows, as log(x) and a spline are.
        inside = np.clip(cells, points.min(axis=0), points.max(axis=0))
        return model._with_data(dict(zip(seen.columns, inside.T, strict=True))).predict()

    return _Scene(points, seen.y, seen.columns, seen.target, predict)


def _edges(x: Array) -> Array:
    low, high = bins(x, 1)[1]
    return np.linspace(low - _MARGIN * (high - low), high + _MARGIN * (high - low), _CELLS + 1)


def _is_near(model: Any, points: Array, cells: Array, edges: list[Array]) -> Array:
    """Whether each cell has a row nearby, both to the eye and by the model's bandwidth."""
    from scipy.spatial import KDTree

    corner = np.array([edge[0] for edge in edges])
    sides = np.array([edge[-1] for edge in edges]) - corner
    # Rows in one cell count once, so that neither ties nor a million rows matter.
    occupied = np.unique(((points - corner) / sides * _CELLS).astype(np.intp) @ [1, _CELLS])
    spots, cells = (cells[occupied] - corner) / sides, (cells - corner) / sides
    tree = KDTree(spots)
    spacing = np.median(tree.query(spots, 2)[0][:, 1])
    is_near = tree.query(cells)[0] <= max(_LEAST_REACH, _SPACINGS * spacing)
    if isinstance(model, LocalRegression):
        reach = model.bandwidth_ * model.scale_ / sides
        reach *= _GAUSSIAN_REACH if model._model_.fit.kernel == "gaussian" else 1
        reach = np.clip(reach, 1 / _CELLS, 10)
        is_near &= KDTree(spots / reach).query(cells / reach, distance_upper_bound=1)[0] <= 1
    return np.asarray(is_near)


def _draw_rows(ax: Any, scene: _Scene, mesh: Any) -> None:
    size = float(np.clip(300 / np.sqrt(len(scene.points)), 3, 24))
    if scene.y is None:
        ax.scatter(*scene.points.T, s=size / 4, color="black", alpha=0.6, linewidths=0, zorder=3)
        return
    colours = {"c": scene.y, "cmap": mesh.cmap, "norm": mesh.norm, "edgecolors": "black"}
    ax.scatter(*scene.points.T, s=size, linewidths=size / 40, zorder=3, **colours)
