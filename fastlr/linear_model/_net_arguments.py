"""scikit-learn's arguments of an elastic net, in fastlr's terms."""

from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_scalar

from fastlr._estimators.lasso import ElasticNet
from fastlr._input.candidates import check_candidates
from fastlr._input.data import TrainingData, check_training_data
from fastlr._runtime.optional import is_sparse
from fastlr._solve.problem import Objective
from fastlr._tuning.net_path import Alphas
from fastlr._types import Array
from fastlr.linear_model._base import NON_NEGATIVE

_DEFAULT_COUNT = 100
_GRAM_TOLERANCE = 1e-3  # relative; a Gram matrix that was summed in float32 passes
_CENTRED = 1e-8  # scikit-learn sets a Gram matrix aside if the mean of some column is larger


def training_data(X: Any, y: Any, weights: Array | None) -> TrainingData:
    """Of arrays that have passed scikit-learn's checks. Their values are not scanned."""
    return check_training_data(X, y, weights, ElasticNet(), scan=False)


def net_objective(
    data: TrainingData, l1_ratio: float, positive: bool, fit_intercept: bool, alpha: float = 1.0
) -> Objective:
    bounds = NON_NEGATIVE if positive else None
    model = ElasticNet(l1_ratio=l1_ratio, bounds=bounds, fit_intercept=fit_intercept)
    return model._net_objective(alpha, data.schema)


def alphas_to_try(alphas: Any, n_alphas: Any, eps: float, l1_ratios: Any) -> Alphas:
    """Those that are listed, in decreasing order, or else the rule for a grid.

    Older versions of scikit-learn take the count as `n_alphas`, and leave `alphas` None or a word.
    """
    if alphas is None or (isinstance(alphas, str) and alphas == "warn"):
        alphas = _DEFAULT_COUNT if n_alphas in (None, "deprecated") else n_alphas
    if not isinstance(alphas, Integral):
        for at, alpha in enumerate(alphas):
            check_scalar(alpha, f"alphas[{at}]", Real, min_val=0.0)
        return -np.sort(-check_candidates("alphas", alphas, positive=False))
    if not np.all(l1_ratios):
        raise ValueError(  # in scikit-learn's words, which programs may match
            "Automatic alpha grid generation is not supported for l1_ratio=0. Please supply a grid "
            "by providing your estimator with the appropriate `alphas=` argument."
        )
    check_scalar(eps, "eps", Real, min_val=0.0, include_boundaries="neither")
    return partial(_grid, eps=float(eps), count=check_scalar(alphas, "alphas", Integral, min_val=1))


def _grid(largest: float, eps: float, count: int) -> Array:
    if largest == 0:  # no slope ever moves, and this is what scikit-learn then reports
        return np.full(count, np.finfo(np.float64).resolution)
    return np.asarray(largest * np.geomspace(1, eps, count))


def check_gram(precompute: Any, X: Any, weights: Array | None, fit_intercept: bool) -> None:
    """Raise if a Gram matrix that scikit-learn would use belongs to some other X.

    The fit never reads it, so it would otherwise quietly answer another question than was asked.
    """
    if not hasattr(precompute, "__array__") or np.isscalar(precompute) or is_sparse(X):
        return
    m, p = X.shape
    weights = np.ones(m) if weights is None else weights * (m / weights.sum())
    if fit_intercept and np.abs(weights @ X).max() > _CENTRED * m:
        return
    gram, squares = check_array(precompute), np.einsum("i,ij,ij->j", weights, X, X)
    if gram.shape != (p, p):
        fault = f"its shape is {gram.shape}, but X has {p} columns"
    elif (wrong := np.abs(gram.diagonal() - squares) > _GRAM_TOLERANCE * squares).any():
        j = int(wrong.argmax())
        fault = f"its entry ({j}, {j}) is {gram[j, j]:g}, but X gives {squares[j]:g}"
    else:
        return
    raise ValueError(
        f"The Gram matrix in precompute did not pass validation: {fault}. Leave it out, since the "
        "fit does not need it."
    )
