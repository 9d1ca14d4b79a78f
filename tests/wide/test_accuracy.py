import numpy as np
import pytest
from scipy import sparse

import fastlr
from tests.wide.oracle import assert_exact, exact_wide, plain_wide
from tests.wide.problems import DESIGNS, M, P

pytestmark = pytest.mark.filterwarnings("ignore::fastlr.RankWarning")


@pytest.mark.parametrize("alpha", [0, 1e-9, 3.0, 1e9])
@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("dual_from", [P, P + 1])
def test_against_exact_arithmetic(name, alpha, dual_from, monkeypatch):
    monkeypatch.setattr("fastlr._solve.routes._DUAL_RIDGE_FROM", dual_from)
    rng = np.random.default_rng(len(name))
    X, y = DESIGNS[name](rng, rng.standard_normal((M, P))), rng.standard_normal(M) + 3
    for weights, fit_intercept in [
        (None, True),
        (10 ** rng.uniform(-3, 3, M), True),
        (None, False),
    ]:
        model = fastlr.Ridge(alpha) if alpha else fastlr.LinearRegression()
        model.set_params(fit_intercept=fit_intercept).fit(X, y, weights)
        assert_exact(model, X, y, weights)


@pytest.mark.parametrize("alpha", [0, 2.0])
@pytest.mark.parametrize("density", [0.05, 0.5])
def test_sparse_rows_with_a_timestamp_and_a_huge_column(alpha, density, simd):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((10, 200)) * (rng.random((10, 200)) < density)
    y, weights = rng.standard_normal(10), rng.uniform(0.1, 9, 10)
    model = fastlr.Ridge(alpha) if alpha else fastlr.LinearRegression()
    X[:, 0] += 1.7e9
    assert_exact(model.fit(sparse.csr_array(X), y, weights), X, y, weights)
    X[3, 1] = 1e20
    assert_exact(model.fit(sparse.csr_array(X), y, weights), X, y, weights)


@pytest.mark.parametrize("name", ["plain", "offsets", "a column of 1e9", "duplicate rows"])
def test_prior(name):
    rng = np.random.default_rng(2)
    X, y = DESIGNS[name](rng, rng.standard_normal((M, P))), rng.standard_normal(M)
    model = fastlr.Tikhonov(1e-3, prior=rng.standard_normal(P))
    assert_exact(model.fit(X, y), X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["plain", "offsets"])
def test_penalised_intercept(name, form):
    rng = np.random.default_rng(3)
    X, y = DESIGNS[name](rng, rng.standard_normal((M, P))), rng.standard_normal(M)
    prior = rng.standard_normal(P + 1)
    model = fastlr.Tikhonov(0.5, prior=prior, penalize_intercept=True).fit(form(X), y)
    _, theta, dof = exact_wide(np.c_[np.ones(M), X], y, 0.5, None, False, prior)
    np.testing.assert_allclose(np.r_[model.intercept_, model.coef_], theta, atol=1e-12, rtol=0)
    assert model.effective_dof_ == pytest.approx(dof, rel=1e-10)


@pytest.mark.parametrize(
    ("x_bits", "y_bits", "w_bits"),
    [(900, 900, -900), (-900, 0, 900), (0, -900, 0), (0, 0, -1000), (-600, -600, 600), (450, 0, 0)],
)
def test_extreme_magnitudes(x_bits, y_bits, w_bits, simd):
    rng = np.random.default_rng(4)
    X, y, weights = rng.standard_normal((M, P)) + 5, rng.standard_normal(M), rng.uniform(1, 2, M)
    for alpha in (0, 30.0):
        model = fastlr.Ridge(np.ldexp(alpha, 2 * x_bits + w_bits))
        model.fit(np.ldexp(X, x_bits), np.ldexp(y, y_bits), np.ldexp(weights, w_bits))
        intercept, coef = plain_wide(X, y, alpha, weights)
        np.testing.assert_allclose(np.ldexp(model.coef_, x_bits - y_bits), coef, rtol=0, atol=1e-13)
        assert np.ldexp(model.intercept_, -y_bits) == pytest.approx(intercept, rel=1e-10)


def test_coefficients_beyond_float64_are_an_error():
    rng = np.random.default_rng(5)
    with pytest.raises(ValueError, match="outside the range of float64"):
        fastlr.LinearRegression().fit(1e-200 * rng.random((M, P)), 1e200 * rng.random(M))


@pytest.mark.parametrize("alpha", [0, 1e-20])
def test_rounding_noise_is_not_fitted(alpha):
    rng = np.random.default_rng(6)
    X, y = rng.standard_normal((30, 4)) @ rng.standard_normal((4, 300)), rng.standard_normal(30)
    model = fastlr.Ridge(alpha).fit(X + 1000 * (np.arange(300) < 2), y)
    np.testing.assert_allclose(model.coef_, plain_wide(X, y, 0)[1], rtol=0, atol=1e-13)
    assert model.effective_dof_ == pytest.approx(5)
    assert fastlr.LinearRegression().fit(X * 10 ** rng.uniform(-9, 9, 300), y).rank_ == 4


def test_a_column_that_is_constant_but_for_rounding_gets_nothing():
    rng = np.random.default_rng(7)
    X, y = rng.standard_normal((M, P)), rng.standard_normal(M)
    X[:, 0] = 1e17 + 16 * rng.integers(0, 2, M)
    model = fastlr.LinearRegression().fit(X, y)
    assert model.coef_[0] == 0
    np.testing.assert_allclose(model.coef_[1:], plain_wide(X[:, 1:], y, 0)[1], rtol=0, atol=1e-14)


@pytest.mark.parametrize("empty_rows", [0, 10])
@pytest.mark.parametrize(("times_noise", "tolerance"), [(4, 1e-6), (30, 2e-8), (1000, 1e-11)])
def test_a_column_little_above_its_rounding_is_fitted_whole(times_noise, tolerance, empty_rows):
    m, p = 40, 130
    noise = 4 * np.sqrt(p) * np.finfo(float).eps * 1e9  # of one value, by the rank rule
    for seed in range(2):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((m, p)), rng.standard_normal(m)
        X[:, 1:4] *= 3e12 * noise  # the same noise, in columns that have no offset
        X[:empty_rows] = 0
        X[:, 0] = 1e9 + times_noise * noise * rng.standard_normal(m)
        assert_exact(fastlr.Ridge(1e-6).fit(X, y), X, y, tolerance=tolerance)


@pytest.mark.parametrize("density", [0.003, 0.2])
def test_a_faint_direction_that_is_spread_over_many_rows_is_kept(density):
    """One heavy row raises the noise of an offset column to near each of its other values."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 600)) * (rng.random((150, 600)) < density)
    X[:, 1:9] *= 1e12
    X[:, 0] = 1e9 + 0.4 * rng.standard_normal(150)
    y, weights = rng.standard_normal(150), np.r_[1e9, np.ones(149)]
    from_moments = fastlr.Ridge(0.01).partial_fit(X, y, weights).coef_
    assert abs(from_moments[0]) > 1e-3
    found = fastlr.Ridge(0.01).fit(X, y, weights).coef_
    np.testing.assert_allclose(found, from_moments, rtol=0, atol=1e-6 * np.abs(from_moments).max())
