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
)
from tests.support.exact import coefficients, exact_gram, exact_solve, scaled_error
from tests.support.interrupt import assert_interruptible, long_rows
from tests.support.layouts import LAYOUTS
from tests.support.warned import quietly

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 100, 127, 128, 129, 257, 600]
HARD = hard_problems(420)


def labelled(sizes, shuffled):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(2).permutation(labels) if shuffled else labels


@pytest.mark.parametrize("p", [1, 2, 3, 6, 7, 11])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("weighted", "fit_intercept"), [(0, True), (1, True), (1, False)])
def test_equals_separate_fits(p, shuffled, weighted, fit_intercept, simd):
    groups = labelled(SIZES, shuffled)
    X, y = problem(len(groups), p)
    weights = gappy_weights(X, y) if weighted else None
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    fits = quietly(fastlr.fit_groups, X, y, groups, **options)
    for group in range(len(SIZES)):
        if weighted and not weights[groups == group].any():
            assert_unfitted(fits, group)
        else:
            assert_separate_fit(fits, group, groups == group, X, y, weights, fit_intercept)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_hard_data(name, alpha, simd):
    X, y = HARD[name]
    groups = labelled([50, 30, 140, 200], False)
    fits = fastlr.fit_groups(X, y, groups, alpha=alpha)
    for group in range(4):
        assert_exact_fit(fits, group, groups == group, X, y, alpha=alpha)


def dependent_designs():
    X, y = problem(240, 4)
    X[:40, 3] = X[:40, 0]
    X[40:80, 2] = 1e9 * X[40:80, 1]
    X[80:120, 1] = X[80:120, 0] + 1000
    X[120:160, 2] = 0
    X[160:200] = 0.1
    return X, y, labelled([40, 40, 40, 40, 40, 3, 37], False)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_deficient_groups_share_one_warning(fit_intercept):
    X, y, groups = dependent_designs()
    with pytest.warns(fastlr.RankWarning, match=f"{5 + fit_intercept} of 7 groups") as caught:
        fits = fastlr.fit_groups(X, y, groups, fit_intercept=fit_intercept)
    assert [warning.filename for warning in caught] == [__file__]
    for group in range(7):
        assert_separate_fit(fits, group, groups == group, X, y, None, fit_intercept)


@pytest.mark.parametrize("alpha", [1e-40, 1e-8, 1.0, 1e12])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_equals_separate_fits_without_a_warning(alpha, fit_intercept):
    X, y, groups = dependent_designs()
    fits = fastlr.fit_groups(X, y, groups, alpha=alpha, fit_intercept=fit_intercept)
    assert np.isnan(fits.std_errors).all()
    for group in range(7):
        model = fastlr.Ridge(alpha, fit_intercept=fit_intercept)
        quietly(model.fit, X[groups == group], y[groups == group])
        np.testing.assert_allclose(fits.coefficients[group], coefficients(model), 1e-9, 1e-15)


def test_dependence_within_float32_rounding_warns():
    X, y = problem(200, 3)
    X[100:, 2] = X[100:, 0] / 3 + X[100:, 1]
    with pytest.warns(fastlr.RankWarning, match="float32.*columns 0, 1, 2"):
        fits = fastlr.fit_groups(X.astype(np.float32), y, labelled([100, 100], False))
    assert (fits.rank == 3).all()


def test_a_constant_target_has_no_r_squared():
    X, _ = problem(20, 2)
    fits = fastlr.fit_groups(X, np.full(20, 0.1), np.zeros(20))
    assert (fits.coefficients == [0.1, 0, 0]).all()
    assert fits.sigma == 0 and np.isnan(fits.r_squared)


@pytest.mark.parametrize("shuffled", [False, True])
def test_large_small_and_weightless_groups(shuffled):
    groups = labelled([20_000, 10, 16_384, 17_000, 10, 16_385], shuffled)
    X, y = problem(len(groups), 2)
    weights = gappy_weights(X, y) * ~np.isin(groups, [3, 4])
    fits = fastlr.fit_groups(X, y, groups, sample_weight=weights)
    ridge = fastlr.fit_groups(X, y, groups, sample_weight=weights, alpha=50)
    assert_exact_fit(ridge, 0, groups == 0, X, y, weights, alpha=50)
    for group in (0, 1, 2, 5):
        assert_separate_fit(fits, group, groups == group, X, y, weights)
    for group in (3, 4):
        assert_unfitted(fits, group)
        assert fits.n_obs[group] == 0


def test_threads_and_interleaving_change_no_bit():
    X, y = problem(200_000, 3)
    groups = np.random.default_rng(0).integers(0, 5000, len(y))
    order = np.argsort(groups, kind="stable")
    with fastlr.config(threads=3):
        fits = fastlr.fit_groups(X, y, groups)
    with fastlr.config(threads=1):
        assert_identical(fits, fastlr.fit_groups(X[order], y[order], groups[order]))
    assert (fits.n_obs == np.bincount(groups)).all()
    assert_separate_fit(fits, 4999, groups == 4999, X, y)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shuffled", [False, True])
def test_layouts(layout, dtype, shuffled, simd):
    groups = labelled([20, 131, 49], shuffled)
    X, y = problem(200, 5)
    X = X.astype(dtype)
    found = fastlr.fit_groups(LAYOUTS[layout](X), np.repeat(y, 2)[::2], groups)
    assert_identical(found, fastlr.fit_groups(X.astype(float), y, groups))


@pytest.mark.parametrize("p", [50, 257])
def test_many_columns(p):
    groups = labelled([2 * p, 20], True)
    X, y = problem(len(groups), p)
    fits = quietly(fastlr.fit_groups, X, y, groups)
    for group in (0, 1):
        assert_separate_fit(fits, group, groups == group, X, y)


@pytest.mark.system
def test_ctrl_c():
    X = long_rows(45_000, 300)
    assert_interruptible(lambda: fastlr.fit_groups(X, X[:, 0], np.arange(len(X)) // 3))


@pytest.mark.parametrize("scale", [1e-14, 1e-30])
def test_a_ridge_on_fewer_rows_than_columns_of_very_unequal_size(scale):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 4, 5)) * np.where(rng.random((30, 1, 5)) < 0.5, scale, 1)
    y = rng.standard_normal((30, 4))
    fits = fastlr.fit_groups(np.vstack(X), y.ravel(), np.arange(120) // 4, alpha=1.0)
    for rows, targets, found in zip(X, y, fits.coefficients, strict=True):
        gram = exact_gram([np.ones(4), *rows.T, targets])
        penalised = gram[:-1, :-1] + np.diag([0, 1, 1, 1, 1, 1]).astype(object)
        expected = exact_solve(penalised, gram[:-1, -1]).astype(float)
        assert scaled_error(found, expected, rows) <= 1e-11
