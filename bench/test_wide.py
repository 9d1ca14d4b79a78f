"""More columns than rows."""

import numpy as np
import pytest
from scipy import linalg
from sklearn import linear_model

import fastlr
from bench.support.harness import OURS
from bench.support.problems import relative_error


def wide_table(size):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((size(200, 20), size(100_000, 5000)))
    return X, X[:, :50].sum(axis=1) + rng.standard_normal(len(X))


def error_against_svd(X, y, alpha):
    left, values, right = linalg.svd(X - X.mean(axis=0), full_matrices=False)
    gains = values[:-1] / (values[:-1] ** 2 + alpha)  # centring took the last direction
    expected = (y - y.mean()) @ left[:, :-1] * gains @ right[:-1]
    return lambda coef: relative_error(coef, expected)


def test_wide_ridge(compare, size):
    X, y = wide_table(size)
    compare(
        f"Ridge, {len(X)} × {X.shape[1]:,}",
        {
            OURS: lambda: fastlr.Ridge().fit(X, y).coef_,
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
            OURS: lambda: fastlr.LinearRegression().fit(X, y).coef_,
            "scikit-learn": lambda: linear_model.LinearRegression().fit(X, y).coef_,
        },
        error_against_svd(X, y, 0.0),
    )
