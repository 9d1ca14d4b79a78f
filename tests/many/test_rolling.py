import numpy as np
import pytest

import fastlr
from tests.many.checks import (
    assert_exact_fit,
    assert_identical,
    assert_separate_fit,
    assert_unfitted,
    gappy_weights,
    hard_problems,
    problem,
    window_rows,
)
from tests.support.interrupt import assert_interruptible
from tests.support.layouts import LAYOUTS
from tests.support.warned import quietly

HARD = hard_problems(420)


@pytest.mark.parametrize("window", [1, 2, 5, 16, 17, 63, 64, 65, 129, 193, 250, 699, 700, 10**30])
@pytest.mark.parametrize("noise", [1.0, 1e-7], ids=["float64", "double-double"])
def test_every_window_has_the_right_rows(window, noise, simd):
    X, y = problem(700, 1, noise=noise)
    fits = quietly(fastlr.fit_rolling, X, y, window, min_rows=1)
    assert (fits.n_obs == np.minimum(np.arange(1, 701), min(window, 700))).all()
    for end in range(700):
        x, target = (v[window_rows(end, window)] for v in (X[:, 0], y))
        x, target = x - x.mean(), target - target.mean()
        slope = x @ target / (x @ x) if len(x) > 1 else 0
        assert abs(fits.coefficients[end, 1] - slope) <= 1e-10 * (1 + abs(slope))
        if len(x) > 3:
            sigma = np.linalg.norm(target - slope * x) / np.sqrt(len(x) - 2)
            assert abs(fits.sigma[end] - sigma) <= 1e-13 + 1e-9 * sigma


@pytest.mark.parametrize("p", [1, 2, 3, 6, 7, 11])
@pytest.mark.parametrize("window", [9, 150, None])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_equals_separate_fits(p, window, fit_intercept, simd):
    X, y = problem(330, p)
    weights = gappy_weights(X, y)
    options = {"sample_weight": weights, "fit_intercept": fit_intercept, "min_rows": 2}
    fits = quietly(fastlr.fit_rolling, X, y, window, **options)
    for end in [*range(3, 14), *range(14, 330, 41), 329]:
        assert_separate_fit(fits, end, window_rows(end, window), X, y, weights, fit_intercept)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("window", [30, 140, None])
def test_hard_data(name, window):
    X, y = HARD[name]
    fits = quietly(fastlr.fit_rolling, X, y, window)
    for end in range(29, 420, 26):
        assert_exact_fit(fits, end, window_rows(end, window), X, y)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("alpha", [1e-6, 30.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_on_hard_data(name, alpha, fit_intercept):
    X, y = HARD[name]
    fits = fastlr.fit_rolling(X, y, 140, alpha=alpha, fit_intercept=fit_intercept)
    for end in range(29, 420, 78):
        assert_exact_fit(fits, end, window_rows(end, 140), X, y, None, fit_intercept, alpha)


@pytest.mark.parametrize("window", [20, 250])
@pytest.mark.parametrize("outlier", [1e12, 1e300])
def test_an_outlier_leaves_no_trace(window, outlier, simd):
    X, y = problem(1200, 3)
    clean = fastlr.fit_rolling(X, y, window)
    X[310, 1], y[320] = outlier, -outlier
    spoiled = quietly(fastlr.fit_rolling, X, y, window)
    untouched = np.r_[:310, 320 + window : 1200]
    for field in ("coefficients", "std_errors", "sigma", "r_squared"):
        np.testing.assert_array_equal(
            getattr(spoiled, field)[untouched], getattr(clean, field)[untouched]
        )
    assert spoiled.sigma[319 + window] > outlier / 100


@pytest.mark.parametrize("window", [250, 40_000, None])
def test_long_series_neither_drift_nor_depend_on_threads(window):
    X, y = problem(150_000, 2)
    X[:, 0] += np.linspace(0, 1e5, len(y))
    with fastlr.config(threads=3):
        fits = fastlr.fit_rolling(X, y, window)
    with fastlr.config(threads=1):
        assert_identical(fits, fastlr.fit_rolling(X, y, window))
    for end in (58_253, 58_254, 80_001, 149_999):
        assert_separate_fit(fits, end, window_rows(end, window), X, y)


@pytest.mark.parametrize("scale", [1e-300, 1e-40, 1e40, 1e300])
def test_extreme_weights(scale):
    X, y = problem(300, 2)
    weights = gappy_weights(X, y) * scale
    weights[150:] *= 1e-5
    fits = fastlr.fit_rolling(X, y, 100, sample_weight=weights)
    for end in range(20, 300, 31):
        assert_exact_fit(fits, end, window_rows(end, 100), X, y, weights)


def test_an_exact_fit_has_no_error():
    X = np.random.default_rng(0).integers(-50, 50, (300, 2)).astype(float)
    fits = fastlr.fit_rolling(X, X @ [2, -3] + 5, 100)
    assert (fits.coefficients[3:] == [5, 2, -3]).all()
    assert not fits.sigma[3:].any() and not fits.std_errors[3:].any()
    assert (fits.r_squared[2:] == 1).all() and np.isnan(fits.sigma[2])


@pytest.mark.parametrize("window", [10, 130])
def test_min_rows_counts_rows_with_weight(window):
    X, y = problem(600, 2)
    weights = gappy_weights(X, y)
    weights[200:400] = 0
    counts = np.convolve(weights > 0, np.ones(window))[:600]
    for min_rows in (None, 8):
        fits = fastlr.fit_rolling(X, y, window, sample_weight=weights, min_rows=min_rows)
        assert (fits.n_obs == counts).all()
        assert (np.isnan(fits.coefficients[:, 0]) == (counts < (min_rows or 3))).all()
        assert_unfitted(fits, 399)
        for end in (201, 420, 470):
            if counts[end] >= 8:
                assert_separate_fit(fits, end, window_rows(end, window), X, y, weights)


@pytest.mark.parametrize("window", [1, 10, None])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_fits_windows_and_groups_with_fewer_rows_than_columns(window, fit_intercept):
    X, y = problem(30, 12)
    weights = gappy_weights(X, y)
    options = {"sample_weight": weights, "alpha": 2.0, "fit_intercept": fit_intercept}
    fits = fastlr.fit_rolling(X, y, window, **options)
    Z, penalty = np.c_[np.ones(30), X], np.diag([0] + [2.0] * 12)
    if not fit_intercept:
        Z, penalty = X, penalty[1:, 1:]
    for end in range(30):
        rows = np.arange(30)[window_rows(end, window)]
        group = fastlr.fit_groups(X, y, ~np.isin(np.arange(30), rows), **options)
        rows = rows[weights[rows] > 0]
        weighted = Z[rows].T * weights[rows]
        expected = np.nan
        if len(rows):
            expected = np.linalg.solve(weighted @ Z[rows] + penalty, weighted @ y[rows])
        np.testing.assert_allclose(fits.coefficients[end], expected, 1e-9, 1e-11)
        np.testing.assert_allclose(group.coefficients[0], expected, 1e-9, 1e-11)


@pytest.mark.parametrize(
    ("m", "window", "weights", "most"),
    [(60, 10, None, 10), (12, None, None, 12), (60, 20, np.arange(60) % 2, 10)],
)
def test_least_squares_warns_if_no_window_has_enough_rows(m, window, weights, most):
    X, y = problem(m, 12)
    with pytest.warns(fastlr.RankWarning, match=f"No window .* 13 rows .* has {most}") as caught:
        fits = fastlr.fit_rolling(X, y, window, sample_weight=weights)
    assert [warning.filename for warning in caught] == [__file__]
    assert_unfitted(fits, m - 1)
    fits = quietly(fastlr.fit_rolling, X, y, window, sample_weight=weights, min_rows=1)
    assert_separate_fit(fits, m - 1, window_rows(m - 1, window), X, y, weights)


def test_one_warning_for_all_deficient_windows():
    X, y = problem(400, 3)
    X[100:300, 1] = 0.1
    with pytest.warns(fastlr.RankWarning, match="column 1 .* 51 of 400 windows.* 249,") as caught:
        fits = fastlr.fit_rolling(X, y, 150)
    assert [warning.filename for warning in caught] == [__file__]
    assert np.isnan(fits.std_errors[260]).tolist() == [True, False, True, False]
    for end in (248, 249, 299, 300):
        assert_separate_fit(fits, end, window_rows(end, 150), X, y)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_layouts(layout, dtype):
    X, y = problem(300, 5)
    X = X.astype(dtype)
    found = fastlr.fit_rolling(LAYOUTS[layout](X), np.repeat(y, 2)[::2], 130)
    assert_identical(found, fastlr.fit_rolling(X.astype(float), y, 130))


@pytest.mark.parametrize(("p", "m"), [(70, 330), (257, 275)])
def test_many_columns(p, m):
    X, y = problem(m, p)
    window = 160 if p < 100 else 272
    fits = fastlr.fit_rolling(X, y, window, min_rows=window)
    assert_unfitted(fits, window - 2)
    assert_separate_fit(fits, m - 1, window_rows(m - 1, window), X, y)


def test_a_single_row():
    assert_unfitted(quietly(fastlr.fit_rolling, [[2.0]], [6.0], None), 0)
    assert fastlr.fit_rolling([[2.0]], [6.0], 1, fit_intercept=False).coefficients == [[3]]


@pytest.mark.system
def test_ctrl_c():
    X, y = problem(60_000, 120)
    X[:, 1] = X[:, 0]
    assert_interruptible(lambda: fastlr.fit_rolling(X, y, 500))
