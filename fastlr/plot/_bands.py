"""A fitted curve with its band."""

import warnings
from typing import Any

import numpy as np

from fastlr._types import Array
from fastlr.exceptions import SparseDataWarning
from fastlr.plot._canvas import percent
from fastlr.plot._reading import estimator_of, has_active_bound

_CURVE_POINTS = 400


def grid_over(x: Array) -> Array:
    """Quantiles as well as even steps, so that a crowded stretch is drawn in detail."""
    sample = np.sort(x[:: 1 + len(x) // (25 * _CURVE_POINTS)])
    crowded = sample[:: 1 + 2 * len(sample) // _CURVE_POINTS]
    return np.union1d(np.linspace(x.min(), x.max(), _CURVE_POINTS), crowded)


def band_of(model: Any, rows: Any, kind: str, level: float) -> Array | None:
    """The limits at these rows, if the model has any."""
    if not hasattr(estimator_of(model), "predict_interval") or has_active_bound(model):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SparseDataWarning)  # `predict` has warned already
        band: Array = model.predict_interval(rows, kind=kind, level=level, sample_weight=1.0)
    return band if np.isfinite(band).any() else None


def band_label(kind: str, level: float, is_weighted: bool, shape: str = "band") -> str:
    return f"{percent(level)} {kind} {shape}" + " at weight 1" * (
        kind == "prediction" and is_weighted
    )


def draw_curve(
    ax: Any, x: Array, curve: Array, band: Array | None, color: Any, name: str, label: str | None
) -> Any:
    """Returns the line. `name` and `label` are for the legend, of the curve and of the band."""
    marker = "D" if len(x) == 1 else None
    (line,) = ax.plot(x, curve, color=color, linewidth=2, marker=marker, label=name)
    if band is not None:
        ax.fill_between(x, *band.T, color=color, alpha=0.2, linewidth=0, zorder=0.9, label=label)
        ax.plot(x, band, color=color, linewidth=0.5)  # a density hides the fill
    return line


def emptiest_corner(ax: Any, x: Array, y: Array, grid: Array, curve: Array) -> str:
    """matplotlib's own choice does not see a density, and is slow with many points."""
    step = 1 + len(x) // 20_000
    across = np.interp(np.r_[x[::step], grid], ax.get_xlim(), (0, 1))
    up = np.interp(np.r_[y[::step], curve], ax.get_ylim(), (0, 1))
    left, right, lower, upper = across < 0.45, across > 0.55, up < 0.2, up > 0.8
    corners = {
        "upper left": upper & left,
        "upper right": upper & right,
        "lower right": lower & right,
        "lower left": lower & left,
    }
    return min(corners, key=lambda name: corners[name].sum())
