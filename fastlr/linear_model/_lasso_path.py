"""The `path` methods, which stand for scikit-learn's `enet_path` and `lasso_path`."""

from typing import Any

import numpy as np
from sklearn.utils import check_X_y

from fastlr._runtime.blas import with_serial_blas
from fastlr._solve.active_set.gap import duality_gaps
from fastlr._tuning.net_path import path_of_rows
from fastlr.linear_model._net_arguments import (
    alphas_to_try,
    check_gram,
    net_objective,
    training_data,
)

# Arguments that only tune scikit-learn's solver.
_WITHOUT_EFFECT = {"tol", "max_iter", "random_state", "selection", "do_screening", "early_stopping"}


@with_serial_blas
def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: Any = None,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: Any = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    **params: Any,
) -> tuple[Any, ...]:
    """The elastic net without an intercept at each alpha, as scikit-learn's `enet_path` gives it.

    Returns
    -------
    alphas : ndarray of shape (n,)
    coefs : ndarray of shape (p, n), or (1, p, n) if y is a column
    dual_gaps : ndarray of shape (n,)
    n_iters : list of int
        Only with `return_n_iter`.

    Examples
    --------
    >>> from fastlr.linear_model import ElasticNet
    >>> ElasticNet.path([[-1], [1]], [-2, 2], l1_ratio=1, alphas=[3, 1])[1]
    array([[0., 1.]])
    """
    if unknown := sorted(params.keys() - _WITHOUT_EFFECT):
        raise ValueError(f"Unexpected parameters in params: {', '.join(unknown)}.")
    X, y = check_X_y(
        X, y, accept_sparse="csr", dtype=[np.float64, np.float32], multi_output=True, y_numeric=True
    )
    data = training_data(X, y, None)
    if data.n_targets > 1:
        raise ValueError(
            f"path takes one target, but y has {data.n_targets}. With several, scikit-learn's path "
            "is that of the multi-task lasso, which fastlr does not fit. Call path on each target."
        )
    objective = net_objective(data, l1_ratio, positive, fit_intercept=False)
    check_gram(precompute, X, None, fit_intercept=False)
    path = path_of_rows(data, objective, alphas_to_try(alphas, n_alphas, eps, l1_ratio))
    coef = path.solutions.coef.astype(X.dtype)
    gaps = duality_gaps(path.moments or data, objective, coef, path.alphas)
    found = path.alphas, coef.T if y.ndim == 1 else coef.T[None], gaps
    return (*found, path.solutions.rounds.tolist()) if return_n_iter else found


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """The same as `ElasticNet.path` with an `l1_ratio` of 1, like scikit-learn's `lasso_path`.

    Examples
    --------
    >>> from fastlr.linear_model import LassoCV
    >>> LassoCV.path([[-1], [1]], [-2, 2], alphas=[3, 1])[1]
    array([[0., 1.]])
    """
    return enet_path(X, y, l1_ratio=1.0, **options)
