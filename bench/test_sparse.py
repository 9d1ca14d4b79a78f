"""Ridge on sparse designs, against scikit-learn's at its default tolerance and at a tight one."""

import numpy as np
import pytest
import scipy.linalg
from scipy import sparse
from sklearn.linear_model import Ridge

import fastlr
from bench.harness import OURS
from bench.problems import relative_error

BLOCKS, LEVELS = 10, 100


def one_hot(rng, m):
    columns = rng.integers(LEVELS, size=(m, BLOCKS)) + LEVELS * np.arange(BLOCKS)
    indptr = np.arange(0, columns.size + 1, BLOCKS, dtype=np.int32)
    parts = np.ones(columns.size), columns.ravel().astype(np.int32), indptr
    return sparse.csr_matrix(parts, shape=(m, BLOCKS * LEVELS))


def normal_equations(X, y, weights):
    """The slopes for alpha = 1, refined against the rows until they are a fair reference."""
    weights = np.ones(len(y)) if weights is None else weights
    means = X.T @ weights / weights.sum()
    gram = (X.T @ sparse.diags(weights) @ X).toarray() - weights.sum() * np.outer(means, means)
    factor, coef = scipy.linalg.cho_factor(gram + np.eye(len(gram))), np.zeros(len(gram))
    for _ in range(3):
        residuals = y - X @ coef
        residuals -= np.average(residuals, weights=weights)
        weighted = weights * residuals
        coef += scipy.linalg.cho_solve(factor, X.T @ weighted - means * weighted.sum() - coef)
    return coef


@pytest.mark.parametrize("kind", ["one-hot", "weighted one-hot", "real values"])
def test_ridge(compare, size, kind):
    rng = np.random.default_rng(0)
    X = one_hot(rng, size(1_000_000, smoke=5000))
    if kind == "real values":
        X.data = rng.standard_normal(X.nnz)
    y = X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(X.shape[0])
    weights = rng.uniform(0.5, 2, len(y)) if kind == "weighted one-hot" else None
    expected = normal_equations(X, y, weights)
    result = compare(
        f"Ridge, {X.shape[0]:,} × {X.shape[1]:,} sparse, {kind}, {BLOCKS} entries a row",
        {
            OURS: lambda: fastlr.Ridge().fit(X, y, weights),
            "scikit-learn": lambda: Ridge().fit(X, y, weights),
            "scikit-learn, tol=1e-10": lambda: Ridge(tol=1e-10).fit(X, y, weights),
        },
        error=lambda model: relative_error(model.coef_, expected),
    )
    if kind == "one-hot":
        result.faster_than("scikit-learn", times=2)
