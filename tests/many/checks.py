"""Rows of many fits, held against separate fits and against exact arithmetic."""

from fractions import Fraction

import numpy as np

import fastlr
from tests.support.exact import coefficients, exact_gram, exact_solve
from tests.support.warned import quietly

FIELDS = ("coefficients", "std_errors", "sigma", "r_squared", "n_obs", "rank")


def problem(m, p, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, p)) + rng.standard_normal(p)
    return X, X @ rng.uniform(1, 2, p) + 3 + noise * rng.standard_normal(m)


def gappy_weights(X, y, seed=1):
    """Weights of which a fifth are zero. Their rows of X and y become NaN."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 3, len(y)) * (rng.random(len(y)) > 0.2)
    X[weights == 0], y[weights == 0] = np.nan, np.nan
    return weights


def window_rows(end, window):
    return slice(0 if window is None else max(0, end + 1 - window), end + 1)


def assert_identical(first, second):
    for field in FIELDS:
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field), field)


def assert_unfitted(fits, row):
    assert fits.rank[row] == 0
    assert all(np.isnan(getattr(fits, field)[row]).all() for field in FIELDS[:4])


def _assert_row(fits, row, theta, errors, sigma, r_squared, ridge=False):
    """Each coefficient on its own, to 1e-9 of itself or of a tenth of its standard error."""
    allowed = 1e-9 * np.fmax(np.abs(theta), 0.1 * errors)
    assert (np.abs(fits.coefficients[row] - theta) <= allowed).all(), (row, theta)
    np.testing.assert_allclose(fits.std_errors[row], np.nan if ridge else errors, rtol=1e-9)
    np.testing.assert_allclose(fits.sigma[row], sigma, rtol=1e-9)
    np.testing.assert_allclose(fits.r_squared[row], r_squared, rtol=1e-9, atol=1e-15)


def assert_separate_fit(fits, row, rows, X, y, weights=None, fit_intercept=True):
    model = fastlr.LinearRegression(fit_intercept=fit_intercept)
    quietly(model.fit, X[rows], y[rows], None if weights is None else weights[rows])
    summary = model.summary()
    assert (fits.n_obs[row], fits.rank[row]) == (summary.n_obs, model.rank_)
    assert fits.names == summary.names
    _assert_row(
        fits, row, coefficients(model), summary.std_errors, summary.sigma, summary.r_squared
    )


def assert_exact_fit(fits, row, rows, X, y, weights=None, fit_intercept=True, alpha=0.0):
    """For a fit with a unique answer and degrees of freedom to spare."""
    weights = np.ones(len(y)) if weights is None else weights
    rows = np.arange(len(y))[rows][weights[rows] > 0]
    gram = exact_gram([np.ones(len(rows)), *X[rows].T, y[rows]], weights[rows])
    total = gram[-1, -1] - (gram[0, -1] ** 2 / gram[0, 0] if fit_intercept else 0)
    gram = gram if fit_intercept else gram[1:, 1:]
    matrix, right = gram[:-1, :-1], gram[:-1, -1]
    identity = np.eye(len(matrix), dtype=int).astype(object) * Fraction(1)
    penalty = identity * Fraction(alpha)
    penalty[0, 0] *= not fit_intercept
    inverse = exact_solve(matrix + penalty, identity)
    theta = inverse.dot(right)
    rss = gram[-1, -1] - 2 * theta.dot(right) + theta.dot(matrix.dot(theta))
    variance = rss / (len(rows) - len(matrix))
    errors = np.array([_root(variance * entry) for entry in inverse.diagonal()])
    assert fits.n_obs[row] == len(rows)
    assert fits.rank[row] == X.shape[1]
    r_squared = float(1 - rss / total)
    _assert_row(fits, row, theta.astype(float), errors, _root(variance), r_squared, alpha > 0)


def _root(fraction):
    half = (fraction.numerator.bit_length() - fraction.denominator.bit_length()) // 2
    return np.ldexp(np.sqrt(float(fraction / Fraction(4) ** half)), half)


def hard_problems(m):
    """(X, y) by name, on which float64 moments alone go wrong."""
    rng = np.random.default_rng(5)
    time, (a, b, noise) = np.arange(m, dtype=float), rng.standard_normal((3, m))
    walk, years = 1e4 + np.cumsum(a), 1990 + time / 12
    spiked = np.where(time % 97 == 50, 1e12, 1.0)
    problems = {
        "nanosecond timestamps": ([1.7e18 + 1e9 * time, a], 3 + 0.01 * time + a + noise),
        "drifting prices": ([walk, walk + 0.01 * b], 2 * walk + noise),
        "cubic in years": ([years, years**2, years**3], np.sin(years) + noise),
        "almost exact": ([a, b], 1 + a - 2 * b + 1e-9 * noise),
        "tiny intercept": ([1e6 + a, b], 1e6 + a + b + 1e-4 * noise),
        "tiny slope": ([a, b], a + 1e-9 * b + 1e-10 * noise),
        "outliers in X": ([a * spiked, b], a + b + noise),
        "outliers in y": ([a, b], (a + b + noise) * spiked),
        "level shift": ([a + 1e9 * (time > m / 2), b], a + noise + 1e7 * (time > m / 2)),
        "huge": ([1e200 * a, 1e150 * b], 1e170 * (a + b + noise)),
        "tiny": ([1e-200 * a, b], 1e-100 * (a + b + noise)),
        "extreme outliers": ([a * spiked**17, b], a + b + noise),
        "magnitudes change": ([a * np.where(time < m / 2, 1e-170, 1e30), b], b + noise),
    }
    for power in range(1, 9):
        problems[f"condition 1e{power}"] = [a, a + 0.1**power * b], 1 + a + 0.1 * noise
    return {name: (np.column_stack(columns), y) for name, (columns, y) in problems.items()}
