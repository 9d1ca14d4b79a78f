"""Columns that are constant within a fit stay in float64, and give what a separate fit gives."""

import numpy as np
import pytest

import fastlr
from tests.many.checks import (
    assert_exact_fit,
    assert_separate_fit,
    gappy_weights,
    problem,
    window_rows,
)
from tests.support.exact import coefficients
from tests.support.warned import quietly

GROUPS = np.arange(600) // 30


def with_dummies():
    """Column 1 is a rare dummy, and column 3 steps from 0 to 0.1."""
    X, y = problem(600, 4)
    X[:, 1], X[:, 3] = np.isin(np.arange(600), [200, 215, 420]), 0.1 * (np.arange(600) > 340)
    return X, y


def fits_with_rows(window, X, y, **options):
    """The fits of GROUPS if `window` is "groups", and the rows of some of the fits."""
    if window == "groups":
        return fastlr.fit_groups(X, y, GROUPS, **options), {g: g == GROUPS for g in range(20)}
    ends = [*range(25, 600, 37), 199, 200, 340, 341]
    return fastlr.fit_rolling(X, y, window, **options), {e: window_rows(e, window) for e in ends}


each_kind = pytest.mark.parametrize("window", ["groups", 30, 150, None])


@each_kind
@pytest.mark.parametrize(("weighted", "fit_intercept"), [(0, True), (1, True), (1, False)])
def test_least_squares(window, weighted, fit_intercept, simd):
    X, y = with_dummies()
    weights = gappy_weights(X, y) if weighted else None
    with pytest.warns(fastlr.RankWarning, match="of columns 1, 3 are not unique") as caught:
        fits, some = fits_with_rows(
            window, X, y, sample_weight=weights, fit_intercept=fit_intercept
        )
    assert len(caught) == 1
    for fit, rows in some.items():
        assert_separate_fit(fits, fit, rows, X, y, weights, fit_intercept)


@each_kind
def test_ridge(window):
    X, y = with_dummies()
    fits, some = fits_with_rows(window, X, y, alpha=3.0)
    for fit, rows in some.items():
        model = fastlr.Ridge(3.0).fit(X[rows], y[rows])
        rank = np.count_nonzero(np.ptp(X[rows], axis=0))
        sigma = np.linalg.norm(y[rows] - model.predict(X[rows])) / np.sqrt(len(y[rows]) - rank - 1)
        np.testing.assert_allclose(fits.coefficients[fit], coefficients(model), 1e-9)
        assert (fits.rank[fit], fits.sigma[fit]) == (rank, pytest.approx(sigma, 1e-9))


@each_kind
@pytest.mark.parametrize(("value", "weight"), [(1e-170, 1.0), (1e-20, 1e-300)])
def test_a_dummy_whose_square_underflows_is_not_constant(window, value, weight, simd):
    X, y = problem(600, 2)
    X[:, 1], weights = 0, np.ones(600)
    X[200, 1], weights[200] = value, weight
    fits, _ = quietly(fits_with_rows, window, X, y, sample_weight=weights)
    if window == "groups":
        assert_exact_fit(fits, 6, GROUPS == 6, X, y, weights)
        return
    for end in (200, 199 + (window or 400)):  # the row is in the tail, and then in the head
        assert_exact_fit(fits, end, window_rows(end, window), X, y, weights)


def test_a_constant_column_changes_no_bit_of_the_other_slopes():
    """Double-double would round differently, so this shows that the fits stayed in float64."""
    X, y = problem(600, 3)
    X[:, 2] = 0.1
    for window in ("groups", 30, 150):
        fits, some = quietly(fits_with_rows, window, X, y)
        without, _ = fits_with_rows(window, X[:, :2], y)
        found, expected = fits.coefficients[list(some), 1:3], without.coefficients[list(some), 1:]
        np.testing.assert_array_equal(found, expected)
