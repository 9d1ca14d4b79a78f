"""The slopes of a lasso or an elastic net along its path."""

from typing import Any

import numpy as np

from fastlr.plot._canvas import GUIDE, axes_or_new, brief, legend_of_names
from fastlr.plot._reading import check_model, estimator_of

_NAMED = 10  # slopes with a colour and a place in the legend, as many as matplotlib has colours
_UNNAMED = "#bbbbbb"


def path(model: Any, *, ax: Any = None) -> Any:
    """Draw each slope against alpha, and mark the choice.

    The legend names the ten slopes that are largest at the chosen alpha. The others are grey.

    Parameters
    ----------
    model : fitted LassoCV or ElasticNetCV, or a FormulaFit of one
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fastlr
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 1], [5, 0]], [1, 2, 5, 7, 8, 11]
    >>> fastlr.plot.path(fastlr.LassoCV(cv=3).fit(X, y)).get_xlabel()
    'alpha'
    """
    model = estimator_of(model)
    check_model(model, "coef_path_", "a LassoCV or an ElasticNetCV")
    order = np.argsort(-model.alphas_, kind="stable")
    used = np.flatnonzero(model.coef_path_.any(axis=0))
    alphas, slopes = model.alphas_[order], model.coef_path_[:, used][order]
    by_size = np.lexsort((-np.abs(slopes).max(axis=0), -np.abs(model.coef_[used])))

    ax = axes_or_new(ax)
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    marker, names = "." if len(alphas) <= 20 else None, model.coef_names_
    ax.plot(alphas, slopes[:, by_size[_NAMED:]], color=_UNNAMED, linewidth=0.6, marker=marker)
    lines = [
        ax.plot(alphas, slopes[:, j], color=f"C{place}", marker=marker)[0]
        for place, j in enumerate(by_size[:_NAMED])
    ]
    labels = [brief(names[used[j]], 40) for j in by_size[:_NAMED]]
    lines.append(ax.axvline(model.alpha_, color="black", linewidth=0.8, linestyle="--"))
    labels.append(f"chosen: {model.alpha_:.4g}")
    if alphas[-1] > 0:
        ax.set_xscale("log")
    elif alphas[0] > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0][-1])
    ax.set(xlabel="alpha", ylabel="coefficient")
    legend_of_names(
        ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )
    return ax
