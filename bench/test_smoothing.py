"""Smoothing a long series."""

import numpy as np
import pytest
from scipy import linalg, sparse

import fastlr
from bench.support.harness import OURS
from bench.support.problems import bands_of
from tests.banded.oracle import exact_smooth, series


@pytest.mark.parametrize("alpha", [1600, 1e15])
def test_smoothing(compare, size, alpha):
    """The peer is given I + αRᵀR ready made. Ours forms it, and finds the degrees of freedom."""
    n = size(1_000_000, 5000)
    y, X, R = series(n), sparse.identity(n, format="csr"), fastlr.difference_matrix(n, 2)
    bands = alpha * bands_of(R)
    bands[0] += 1
    expected = exact_smooth(y, alpha, 2)[0]
    result = compare(
        f"Smoothing {n:,} points, second differences, alpha {alpha:g}",
        {
            OURS: lambda: fastlr.Tikhonov(alpha, R=R, fit_intercept=False).fit(X, y).coef_,
            "solveh_banded": lambda: linalg.solveh_banded(bands, y, lower=True),
        },
        lambda smooth: np.abs(smooth - expected).max() / np.abs(expected).max(),
    )
    ratio = result.seconds() / result.seconds("solveh_banded")
    result.at_most("times the time of solveh_banded", ratio, 2.5)
