"""The course of a search for a bandwidth for each feature."""

from typing import Any

import numpy as np

from fastlr.plot._canvas import GUIDE, axes_or_new, brief, legend_of_names

_SAME = 1e-3  # bandwidths that differ by less than this share lie on one curve
_WIDEST_VIEW = 100  # times the chosen bandwidth; the search goes on to a kernel that is flat


def draw_profiles(model: Any, ax: Any) -> Any:
    """A curve for each feature, of the candidates whose other bandwidths are the chosen ones."""
    ratios, errors = model.bandwidths_ / model.bandwidth_, model.cv_errors_
    differs = np.abs(ratios - 1) > _SAME
    ax = axes_or_new(ax)
    lines = []
    for j, name in enumerate(model._schema_.display_names()):
        on_curve = np.flatnonzero(differs.sum(axis=1) == differs[:, j])
        on_curve = on_curve[ratios[on_curve, j].argsort()]
        label = f"{brief(name)}: {model.bandwidth_[j]:.4g}"
        lines += ax.plot(ratios[on_curve, j], errors[on_curve], ".-", markersize=5, label=label)
    ax.axvline(1, color=GUIDE, linewidth=0.8, linestyle="--")
    kind = "leave-one-out" if model.cv is None else "held-out"
    ax.set(xscale="log", xlabel="bandwidth over the chosen one")
    ax.set_ylabel(f"{kind} mean squared error")
    ax.set_xlim(right=min(ax.get_xlim()[1], _WIDEST_VIEW))
    if ax.get_ylim()[1] > 20 * np.nanmin(errors) > 0:
        ax.set_yscale("log")
    labels = [line.get_label() for line in lines]
    legend_of_names(ax, lines, labels, title="chosen", edgecolor="none", framealpha=1)
    return ax
