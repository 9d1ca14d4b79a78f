"""Sparse problems, and their answers from a dense solve that is refined in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse


def was_iterated(model):
    return model._fit_.routed is not None and model._fit_.routed.effective_dof is None


def factors(m, levels, normal=False, seed=0):
    rng = np.random.default_rng(seed)
    columns = rng.integers(levels, size=(m, len(levels))) + np.cumsum([0, *levels[:-1]])
    entries = rng.normal(size=columns.size) if normal else np.ones(columns.size)
    starts = len(levels) * np.arange(m + 1)
    X = sparse.csr_array((entries, columns.ravel(), starts), (m, sum(levels)))
    return X, 3 + X @ rng.normal(size=X.shape[1]) + rng.normal(size=m), rng.uniform(0.1, 3, m)


def exactly(values):
    return np.array([Fraction(value) for value in np.asarray(values, float).tolist()], object)


def exact_product(A, vector):
    A = sparse.coo_array(A)
    total = np.full(A.shape[0], Fraction(0), object)
    np.add.at(total, A.row, exactly(A.data) * vector[A.col])
    return total


def reference(X, y, w, alpha, R=None, prior=None, intercept=True, penalised=False):
    """The slopes, after any intercept. Residuals are exact, so the solve's rounding cancels."""
    m, p = X.shape
    A = sparse.csr_array(sparse.hstack([np.ones((m, int(intercept))), X]))
    R = sparse.identity(p + penalised) if R is None else R
    free = int(intercept and not penalised)
    R = sparse.csr_array(sparse.hstack([sparse.csr_array((R.shape[0], free)), R]))
    prior = exactly(np.zeros(A.shape[1]) if prior is None else np.r_[np.zeros(free), prior])
    w = np.ones(m) if w is None else w
    H = (A.T @ sparse.diags(w) @ A + alpha * R.T @ R).toarray()
    scale = H.diagonal() ** -0.5
    inverse = np.linalg.inv(H * scale * scale[:, None]) * scale * scale[:, None]
    theta = exactly(np.zeros(len(H)))
    for _ in range(8):
        left = exact_product(A.T, exactly(w) * (exactly(y) - exact_product(A, theta)))
        left -= Fraction(alpha) * exact_product(R.T, exact_product(R, theta - prior))
        step = inverse @ left.astype(float)
        theta += exactly(step)
        if np.linalg.norm(step) < 1e-13 * np.linalg.norm(theta.astype(float)):
            return theta.astype(float)
    raise AssertionError("The reference did not converge.")


def assert_close(found, expected, rtol=1e-11):
    assert np.linalg.norm(np.subtract(found, expected)) <= rtol * np.linalg.norm(expected)


def assert_fit(model, expected, rtol=1e-11):
    assert was_iterated(model)
    assert_close(model.coef_, expected[-len(model.coef_) :], rtol)
    assert model.intercept_ == pytest.approx(expected[0] * model.fit_intercept, rel=10 * rtol)
