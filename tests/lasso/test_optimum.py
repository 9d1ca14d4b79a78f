"""The fit is the exact optimum, with true zeros, however the rows arrive."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr._runtime.config import SIMD_LEVELS, settings
from tests.lasso.oracle import assert_optimal, assert_stationary
from tests.lasso.problems import frame_with_categories
from tests.streams.chunks import cut, streamed
from tests.support.correlated import correlated
from tests.support.exact import design
from tests.support.reference import real_table, reference_cases


@pytest.mark.parametrize("case", reference_cases("tables.json", "elastic_net"))
def test_glmnet(case):
    table = real_table(case["data"]).dropna(subset=[case["y"], *case["x"]])
    X, y = table[case["x"]].to_numpy(float), table[case["y"]].to_numpy(float)
    weights = table[case["weights"]].to_numpy(float) if "weights" in case else None
    given = {name: case.get(name) for name in ("alpha", "l1_ratio", "bounds", "penalty_factor")}
    for model in (
        fastlr.ElasticNet(**given).fit(X, y, weights),
        fastlr.ElasticNet(**given).fit(sparse.csr_array(X), y, weights),
        streamed(fastlr.ElasticNet(**given), cut(3, X, y, weights)),
    ):
        assert_allclose(model.coef_, case["expected"]["coefficients"], rtol=1e-9)
        assert_allclose(model.intercept_, case["expected"]["intercept"], rtol=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_against_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    p, is_wide = int(rng.integers(2, 10)), seed % 5 == 0
    X = rng.normal(size=(3, p)) if is_wide else design(rng, 30, p, 10 ** rng.uniform(0, 9))
    y = X @ rng.normal(size=p) + 10 ** rng.uniform(-10, 0) * rng.normal(size=len(X))
    units = 10 ** rng.uniform(-4, 4, p) if seed % 3 == 0 else np.ones(p)
    X = (X + rng.choice([0, 100]) * rng.normal(size=p)) * units
    weights = rng.uniform(0.1, 3, len(X)) if seed % 2 else None
    lower = rng.choice([-np.inf, -np.inf, -1, 0, 0.2], p) / units
    model = fastlr.ElasticNet(
        10 ** rng.uniform(-12, 0),
        l1_ratio=rng.choice([1, 1, 0.5, 0]),
        penalty_factor=rng.uniform(0.1, 2, p) * (is_wide | (rng.random(p) < 0.9)),
        bounds=(lower, np.maximum(lower, rng.choice([np.inf, np.inf, 1, 0], p) / units)),
        fit_intercept=seed % 4 > 0,
    )
    with fastlr.config(simd=SIMD_LEVELS[seed % (settings().level + 1)]):
        assert_optimal(model.fit(X, y, weights), X, y, weights, 1e-11)


@pytest.mark.parametrize("condition", [10, 1e3, 1e5, 1e8])
def test_sums_are_accurate_enough_for_the_active_set(condition):
    """There are rows enough for float64 sums to be tried, and the weak directions are in use."""
    rng = np.random.default_rng(0)
    X = design(rng, 6000, 8, condition) + rng.normal(size=8)
    y = X @ rng.normal(size=8) + rng.normal(size=len(X)) / condition
    alpha = 0.1 / condition**2
    first = fastlr.Lasso(alpha).fit(X[:5000], y[:5000])
    for model in (
        fastlr.Lasso(alpha).fit(X, y),
        streamed(fastlr.Lasso(alpha), cut(3, X, y)),
        first.merge(fastlr.Lasso(alpha).fit(X[5000:], y[5000:])),
        fastlr.LassoCV([alpha], cv=2).fit(X, y),
    ):
        assert np.count_nonzero(model.coef_) >= 7
        assert_optimal(model, X, y)


def test_many_correlated_columns():
    X, y = correlated(2000, 150, 1e3)
    for model in fastlr.Lasso(1e-4), fastlr.ElasticNet(1e-3, bounds=(-0.05, 0.1)):
        assert_stationary(model.fit(X, y), X, y)
        assert 20 < np.count_nonzero(model.coef_) < 150


def test_zeros_are_true_at_the_least_alpha_that_gives_them():
    for seed in range(10):
        X, y = correlated(50, 4, 10, seed=seed)
        alpha = np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max() / 50
        assert not fastlr.Lasso(alpha).fit(X, y).coef_.any()
        assert np.count_nonzero(fastlr.Lasso(alpha * (1 - 1e-12)).fit(X, y).coef_) == 1


def test_equal_columns_share_their_weight():
    X, y = correlated(60, 5, 10)
    alone = fastlr.Lasso(0.01).fit(X, y)
    X = np.column_stack([X, X[:, 0], 1000 - X[:, 0], X[:, 1] / 2, np.full(60, 0.1), np.zeros(60)])
    third = alone.coef_[0] / 3
    assert third != 0
    for model in (
        fastlr.Lasso(0.01).fit(X, y),
        fastlr.Lasso(0.01).fit(sparse.csr_array(X), y),
        streamed(fastlr.Lasso(0.01), cut(3, X, y)),
    ):
        assert_allclose(model.coef_, [third, *alone.coef_[1:], third, -third, 0, 0, 0], rtol=1e-10)


def test_sharing_keeps_within_the_bounds():
    x = np.array([-1.0, 1.0])
    model = fastlr.Lasso(1.0, bounds=(0, [0.25, np.inf, np.inf])).fit(np.c_[x, x, x], 4 * x)
    assert_allclose(model.coef_, [0.25, 1.375, 1.375], rtol=1e-13)


def test_ties_do_not_depend_on_the_order_of_the_columns():
    """Small integers leave many equal columns exactly at a bound."""
    rng = np.random.default_rng(0)
    for _ in range(20):
        X = rng.integers(2, size=(6, 12))[:, rng.integers(12, size=18)].astype(float)
        y, order = X @ rng.integers(2, size=18), rng.permutation(18)
        model = fastlr.Lasso(0.125, bounds=(-1, 1), fit_intercept=False)
        expected = model.fit(X, y).coef_[order]
        assert_stationary(model, X, y)
        assert_allclose(model.fit(X[:, order], y).coef_, expected, atol=1e-12)


def test_the_ends_of_the_family_are_least_squares_and_ridge():
    X, y = correlated(40, 5, 30)
    assert_array_equal(fastlr.Lasso(0).fit(X, y).coef_, fastlr.LinearRegression().fit(X, y).coef_)
    found = fastlr.ElasticNet(0.25, l1_ratio=0).fit(X, y).coef_
    assert_allclose(found, fastlr.Ridge(10).fit(X, y).coef_, rtol=1e-13)


@pytest.mark.parametrize(("x_power", "y_power"), [(500, 0), (-500, -400), (0, 600)])
def test_magnitudes_whose_squares_are_out_of_range(x_power, y_power):
    X, y = correlated(40, 5, 30)
    expected = fastlr.Lasso(0.01, bounds=(-0.1, 1)).fit(X, y)
    bounds = np.ldexp([-0.1, 1], y_power - x_power)
    model = fastlr.Lasso(np.ldexp(0.01, x_power + y_power), bounds=bounds)
    model.fit(np.ldexp(X, x_power), np.ldexp(y, y_power), np.full(40, 1e-200))
    assert_allclose(model.coef_, np.ldexp(expected.coef_, y_power - x_power), rtol=1e-12)
    assert_allclose(model.intercept_, np.ldexp(expected.intercept_, y_power), rtol=1e-12)


def test_each_target_is_fitted_by_itself():
    X, Y = correlated(80, 6, 30, k=3)
    model = fastlr.ElasticNet(0.05).fit(X, Y)
    for target, y in enumerate(Y.T):
        alone = fastlr.ElasticNet(0.05).fit(X, y)
        assert_allclose(model.coef_[target], alone.coef_, rtol=1e-12)
        assert_allclose(model.intercept_[target], alone.intercept_, rtol=1e-12)


def test_a_stream_goes_on_after_a_pickle_and_a_change_of_alpha():
    X, y = correlated(60, 40, 30)
    model = fastlr.Lasso(1.0, penalty_factor=np.arange(40) / 20, bounds=(-1, 0.2))
    model = pickle.loads(pickle.dumps(model.fit(X[:57], y[:57]))).set_params(alpha=0.01)
    for row in range(57, 60):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
        assert_stationary(model, X[: row + 1], y[: row + 1])


@pytest.mark.parametrize("model", [fastlr.Lasso(0.01), fastlr.ElasticNetCV(), fastlr.LassoCV()])
def test_categories_and_formulas_are_their_dummies(model):
    X, y = frame_with_categories()
    expected = model.fit(pd.get_dummies(X).to_numpy(float), y).coef_
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-12)
    assert_allclose(model.coef_[-1], -model.coef_[-2])  # neither level is preferred
    pytest.importorskip("formulaic")
    fit = fastlr.fit_formula("y ~ x + city + flag", X.assign(y=y), model)
    assert_allclose(fit.coefficients, [model.intercept_, *expected], atol=1e-12)


@pytest.mark.parametrize("kind", [fastlr.Lasso, fastlr.ElasticNet])
def test_absorbed_effects_are_unpenalised_dummies(kind):
    X, y = frame_with_categories()
    X["z"] = np.cos(np.arange(len(y)))
    fit = fastlr.fit_formula("y ~ x + z | city", X.assign(y=y), kind(0.3))
    columns = pd.get_dummies(X[["x", "z", "city"]], drop_first=True).to_numpy(float)
    dummies = kind(0.3, penalty_factor=np.arange(7) < 2).fit(columns, y)
    assert_optimal(dummies, columns, y)
    assert fit.coefficients[0] > 0 == fit.coefficients[1]
    assert_allclose(fit.predict(), dummies.predict(columns), rtol=0, atol=1e-9)


def test_a_stream_may_bring_new_levels():
    X, y = frame_with_categories()
    model = fastlr.Lasso(0.01, bounds=(-1, 1))
    for start in range(0, 300, 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    assert_allclose(model.coef_, fastlr.Lasso(0.01, bounds=(-1, 1)).fit(X, y).coef_, atol=1e-12)
