"""More columns than rows, and smoothing a long series."""

import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn import linear_model

import fastlr
from tests.banded.oracle import exact_smooth, series


def wide_table(size):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((size(200, 20), size(100_000, 5000)))
    return X, X[:, :50].sum(axis=1) + rng.standard_normal(len(X))


def error_against_svd(X, y, alpha):
    left, values, right = linalg.svd(X - X.mean(axis=0), full_matrices=False)
    gains = values[:-1] / (values[:-1] ** 2 + alpha)  # centring took the last direction
    expected = (y - y.mean()) @ left[:, :-1] * gains @ right[:-1]
    return lambda coef: np.linalg.norm(coef - expected) / np.linalg.norm(expected)


def test_wide_ridge(compare, size):
    X, y = wide_table(size)
    compare(
        f"Ridge, {len(X)} × {X.shape[1]:,}",
        {
            "fastlr": lambda: fastlr.Ridge().fit(X, y).coef_,
            "scikit-learn": lambda: linear_model.Ridge().fit(X, y).coef_,
        },
        error_against_svd(X, y, 1.0),
    ).faster_than("scikit-learn", times=1.5)


@pytest.mark.filterwarnings("ignore::fastlr.RankWarning")
def test_wide_least_squares(compare, size):
    X, y = wide_table(size)
    compare(
        f"LinearRegression, {len(X)} × {X.shape[1]:,}",
        {
            "fastlr": lambda: fastlr.LinearRegression().fit(X, y).coef_,
            "scikit-learn": lambda: linear_model.LinearRegression().fit(X, y).coef_,
        },
        error_against_svd(X, y, 0.0),
    )


@pytest.mark.parametrize("alpha", [1600, 1e15])
def test_smoothing(compare, size, alpha):
    """Each side is given its matrices ready made. Ours also finds the degrees of freedom."""
    n = size(1_000_000, 5000)
    y, X, R = series(n), sparse.identity(n, format="csr"), fastlr.difference_matrix(n, 2)
    normal = X + alpha * (R.T @ R)
    bands = np.array([np.r_[normal.diagonal(k), np.zeros(k)] for k in range(3)], order="F")
    expected = exact_smooth(y, alpha, 2)[0]
    result = compare(
        f"Smoothing {n:,} points, second differences, alpha {alpha:g}",
        {
            "fastlr": lambda: fastlr.Tikhonov(alpha, R=R, fit_intercept=False).fit(X, y).coef_,
            "solveh_banded": lambda: linalg.solveh_banded(bands, y, lower=True),
        },
        lambda smooth: np.abs(smooth - expected).max() / np.abs(expected).max(),
    )
    ratio = result.seconds() / result.seconds("solveh_banded")
    result.at_most("times the time of solveh_banded", ratio, 2.5)
