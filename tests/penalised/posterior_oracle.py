"""The posterior and the restricted likelihood of a penalised fit, by their definitions."""

import math

import numpy as np
from scipy import sparse

from fastlr._runtime.blas import with_serial_blas
from tests.penalised.oracle import Exact
from tests.support.exact import rational


def exact_posterior(model, X, y, query=None):
    """For a `Ridge` or `Tikhonov`: sigma, the residual degrees of freedom, and the standard errors
    of the coefficients and of the fitted values at `query`.
    """
    names = "R", "prior", "fit_intercept", "penalize_intercept"
    exact = Exact(X, y, **{name: getattr(model, name, None) for name in names})
    n, dof = len(exact.gram), len(y) - exact.dof(model.alpha)
    variance, rows = exact.rss(model.alpha) / dof, np.eye(n)
    if query is not None:
        rows = np.vstack([rows, np.c_[np.ones((len(query), int(model.fit_intercept))), query]])
    inverse = exact.solve(model.alpha, rational(np.eye(n)))
    errors = np.array([math.sqrt(variance * x.dot(inverse.dot(x))) for x in rational(rows)])
    return math.sqrt(variance), float(dof), errors[:n], errors[n:]


def full_penalty(model, p):
    """R, dense, with a column for the intercept if there is one."""
    R = getattr(model, "R", None)
    R = np.eye(p + model.penalize_intercept) if R is None else sparse.csr_array(R).toarray()
    return np.column_stack([np.zeros((len(R), p + model.fit_intercept - R.shape[1])), R])


@with_serial_blas
def by_definition(model, alpha, X, y, weights=None):
    """In float64: the covariance, sigma, the residual degrees of freedom, and REML's criterion."""
    X = sparse.csr_array(X).toarray()
    weights = np.ones(len(y)) if weights is None else weights
    A = np.column_stack([np.ones((len(y), int(model.fit_intercept))), X])
    R, prior = full_penalty(model, X.shape[1]), np.zeros(A.shape[1])
    if getattr(model, "prior", None) is not None:
        prior[-len(model.prior) :] = model.prior
    gram = A.T @ (A * weights[:, None])
    H = gram + alpha * R.T @ R
    inverse = np.linalg.inv(H)
    step = inverse @ (A.T @ (weights * (y - A @ prior)))
    rss, m = weights @ (y - A @ (prior + step)) ** 2, np.count_nonzero(weights)
    dof, rank = m - (inverse * gram).sum(), np.linalg.matrix_rank(R)
    reml = (m - len(H) + rank) * np.log(rss + alpha * ((R @ step) ** 2).sum())
    reml += np.linalg.slogdet(H)[1] - rank * np.log(alpha)
    return rss / dof * inverse, math.sqrt(rss / dof), dof, reml
