"""The course of a search, and of a descent."""

import itertools
from typing import Any

import numpy as np

from fastlr._estimators.base import Regressor, _brief
from fastlr._types import Array
from fastlr.plot._bandwidths import draw_profiles
from fastlr.plot._canvas import DATA, GUIDE, MODEL, axes_or_new, literal
from fastlr.plot._reading import check_model, estimator_of

_CRITERIA = {
    "loo": "leave-one-out mean squared error",
    "gcv": "generalised cross-validation error",
    "reml": "-2 log restricted likelihood ratio",
    "lcurve": "minus the curvature of the L-curve",
    "discrepancy": "RSS less that expected from the noise",
}
_MANY_CURVES = 20  # more are drawn as thin lines, or they would merge
_LOG_FROM = 20  # an axis is logarithmic if its largest value is this many times its smallest


def cv_curve(model: Any, *, ax: Any = None) -> Any:
    """Draw the criterion against alpha, bandwidth or span, and mark the choice.

    Parameters
    ----------
    model : fitted RidgeCV or TikhonovCV, or a LocalRegression or Loess fitted with "cv"
        Or a `FormulaFit` of one. With an alpha for each target, each has its own curve.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fastlr
    >>> model = fastlr.RidgeCV([0.01, 1, 100]).fit([[0], [1], [2], [3]], [1, 3, 2, 6])
    >>> fastlr.plot.cv_curve(model).get_xlabel()
    'alpha'
    """
    model = estimator_of(model)
    check_model(
        model, "cv_errors_", "a RidgeCV, a TikhonovCV, or a local model that was fitted with 'cv'"
    )
    if np.ndim(getattr(model, "bandwidth_", 0)):
        return draw_profiles(model, ax)
    name = next(name for name in ("alpha", "bandwidth", "span") if hasattr(model, f"{name}s_"))
    order = np.argsort(getattr(model, f"{name}s_"))
    tried, errors = getattr(model, f"{name}s_")[order], model.cv_errors_[order]
    chosen, criterion = getattr(model, f"{name}_"), getattr(model, "criterion", "loo")
    label = _CRITERIA[criterion] if model.cv is None else "held-out mean squared error"

    ax = axes_or_new(ax)
    curves = errors.reshape(len(tried), -1).T  # one for each target that has its own choice
    places = np.abs(tried[:, None] - chosen).argmin(axis=0)
    lowest = curves[np.arange(len(curves)), places]
    if errors.ndim == 1:
        ax.plot(tried, errors, ".-", color=DATA, markersize=5)
        ax.axvline(
            chosen, color=MODEL, linewidth=0.8, linestyle="--", label=f"chosen: {chosen:.4g}"
        )
        ax.plot(chosen, lowest, "o", color=MODEL)
    else:
        ax.plot(tried, errors, color=DATA, linewidth=1 if len(curves) <= _MANY_CURVES else 0.3)
        ax.plot(chosen, lowest, "o", color=MODEL, markersize=4, label="chosen for each target")
    positive = tried[tried > 0]
    if _is_wide(tried):
        ax.set_xscale("log")
    elif _is_wide(positive):
        ax.set_xscale("symlog", linthresh=positive[0])
    if model.cv is None and criterion == "discrepancy":
        ax.axhline(0, color=GUIDE, linewidth=0.8)
        if errors.min() < 0 and errors.max() > -_LOG_FROM * errors.min():
            ax.set_yscale("symlog", linthresh=-errors.min())
    elif model.cv is None and criterion == "reml":
        _hide_steep_sides(ax, errors)
    elif _is_wide(errors):
        ax.set_yscale("log")
    _hide_level_tails(ax, tried, curves, places)
    if name == "bandwidth" and (model.scale_ != 1).any():
        name += ", in standard deviations"
    elif name == "bandwidth" and model._schema_.n_features == 1 and model._schema_.names:
        name += f", in units of {literal(model._schema_.names[0])}"
    ax.set(xlabel=name, ylabel=label)
    ax.legend(frameon=False)
    return ax


def loss_curve(*models: Any, ax: Any = None) -> Any:
    """Draw the loss of gradient descent by epoch, with one line for each model.

    The legend names the parameters in which the models differ.

    Parameters
    ----------
    *models : fitted GradientDescent, or FormulaFit of one
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fastlr
    >>> model = fastlr.GradientDescent().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> fastlr.plot.loss_curve(model).get_xlabel()
    'epoch'
    """
    if not models:
        raise TypeError("loss_curve needs at least one fitted GradientDescent.")
    models = tuple(map(estimator_of, models))
    for model in models:
        check_model(model, "loss_curve_", "a fitted GradientDescent")
    curves = [np.asarray(model.loss_curve_, np.float64) for model in models]

    ax = axes_or_new(ax)
    styles = itertools.cycle(["-", "--", "-.", ":"])  # runs that converge lie on one another
    for curve, label, style in zip(curves, _differences(models), styles, strict=False):
        ax.plot(curve, style, marker="." if len(curve) <= 30 else None, label=literal(label))
    if _is_wide(np.concatenate(curves)):
        ax.set_yscale("log")
    lengths = [len(curve) for curve in curves]
    if max(lengths) > max(100, _LOG_FROM * min(lengths)):  # or the short run would vanish
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=0)
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.legend(loc="best", fontsize="small", edgecolor="none")
    return ax


def _hide_steep_sides(ax: Any, errors: Array) -> None:
    """REML's criterion tends to zero on the right, and would dwarf its own valley on the left."""
    finite = errors[np.isfinite(errors)]
    depth = max(-finite.min(initial=0.0), 10.0)  # a rise of ten already rules an alpha out
    if len(finite) and finite.min() < depth < finite.max():
        ax.set_ylim(finite.min() - depth / 10, depth)


def _hide_level_tails(ax: Any, tried: Array, curves: Array, chosen: Array) -> None:
    """Leave out of view the decades at either end over which every curve has levelled off."""
    if ax.get_xscale() != "log" or not np.isfinite(curves).all():
        return
    lowest = np.take_along_axis(curves, chosen[:, None], axis=1)
    first, last = (
        np.flatnonzero((np.abs(curves - end) > 0.01 * np.abs(end - lowest)).any(axis=0))
        for end in (curves[:, :1], curves[:, -1:])
    )
    low = max(min([*chosen, *first[:1]]) - 1, 0)
    high = min(max([*chosen, *last[-1:]]) + 1, len(tried) - 1)
    ax.set_xlim(max(tried[low] / 5, tried[0] / 1.5), min(tried[high] * 5, tried[-1] * 1.5))


def _is_wide(values: Array) -> bool:
    """Whether a logarithmic axis is possible and would show more."""
    values = values[np.isfinite(values)]
    return bool(len(values) and 0 < values.min() < values.max() / _LOG_FROM)


def _differences(models: tuple[Regressor, ...]) -> list[str]:
    settings = [{k: _brief(v) for k, v in model.get_params().items()} for model in models]
    varied = [k for k in settings[0] if len({each.get(k) for each in settings}) > 1]
    # Stopping rules and seeds are named only if no other parameter tells the runs apart.
    names = [k for k in varied if k not in ("max_iter", "tol", "random_state", "verbose")]
    if len({tuple(each.get(k) for k in names) for each in settings}) < len(models):
        names = varied
    if not names:
        return [f"run {number}" for number in range(1, len(models) + 1)]
    return [", ".join(f"{k}={each.get(k)}" for k in names) for each in settings]
