"""Wide and large sparse X, for which no p × p matrix is made."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr._solve import constrained
from fastlr._solve.many_columns import working_set
from tests.lasso.oracle import assert_stationary
from tests.lasso.problems import wide
from tests.support.interrupt import assert_interruptible
from tests.support.memory import peak_bytes

MODELS = [
    fastlr.Lasso(0.1),
    fastlr.Lasso(1e-3, fit_intercept=False, bounds=(0, 1)),
    fastlr.ElasticNet(0.05, l1_ratio=0.1, penalty_factor=np.arange(300) % 299 % 50 / 20 + 0.1),
    fastlr.ElasticNet(0.2, penalty_factor=np.arange(300) != 5, bounds=(-0.1, np.inf)),
    fastlr.Ridge(3.0, bounds=(0, np.inf)),
    fastlr.Tikhonov(0.1, prior=np.full(300, 0.01), bounds=(-0.02, 0.1)),
]


@pytest.mark.parametrize("most_in_use", [1000, 5], ids=["working set", "proximal"])
@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_every_route_gives_the_fit_from_the_moments(model, most_in_use, monkeypatch):
    for module in working_set, constrained:
        monkeypatch.setattr(module, "MOST_IN_USE", most_in_use)
    monkeypatch.setattr(working_set, "_MOST_DENSE_IN_USE", most_in_use)
    for density in 1.0, 0.3:
        X, y, weights = wide(density=density)
        expected = type(model)(**model.get_params()).partial_fit(X, y, weights)
        X[3] = y[3] = np.nan
        model.fit(X if density == 1 else sparse.csr_array(X), y, weights)
        assert_allclose(model.coef_, expected.coef_, atol=1e-10)
        assert_allclose(model.intercept_, expected.intercept_, atol=1e-9)
        assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
        assert_allclose(getattr(model, "effective_dof_", 0), getattr(expected, "effective_dof_", 0))


def test_the_proximal_method_on_columns_with_large_means(monkeypatch):
    monkeypatch.setattr(constrained, "MOST_IN_USE", 5)
    X, y, _ = wide()
    X = (X + 1000) * np.geomspace(0.1, 10, 300)
    expected = fastlr.Ridge(0.01, bounds=(-0.1, 0.2)).partial_fit(X, y).coef_
    assert_allclose(fastlr.Ridge(0.01, bounds=(-0.1, 0.2)).fit(X, y).coef_, expected, atol=1e-10)


def test_memory_is_far_below_that_of_a_gram_matrix():
    X, y, _ = wide(50, 8000)
    for model in fastlr.Lasso(0.01), fastlr.ElasticNet(0.1, l1_ratio=0.002):
        assert peak_bytes(partial(model.fit, X, y)) < 8 * 8000**2 / 2
        assert_stationary(model, X, y)
        assert model.coef_[0] == pytest.approx(model.coef_[-1], rel=1e-9)
    assert np.count_nonzero(model.coef_) > working_set.MOST_IN_USE


def test_non_negative_least_squares_that_fits_exactly():
    X, y, _ = wide(30, 5000)
    model = fastlr.LinearRegression(bounds=(0, np.inf))
    with pytest.warns(fastlr.RankWarning, match="not unique"):
        model.fit(X, y)
    assert model.coef_.min() == 0
    assert model.rank_ == 29
    assert_allclose(model.predict(X), y, atol=1e-12)


def test_rows_can_be_added_to_a_wide_fit():
    X, y, _ = wide()
    assert_stationary(fastlr.Lasso(0.1).fit(X[:30], y[:30]).partial_fit(X[30:], y[30:]), X, y)


@pytest.mark.parametrize("kind", [fastlr.Lasso, fastlr.LassoCV])
def test_bad_values_are_named(kind):
    X, y, _ = wide()
    with pytest.raises(ValueError, match="between 1e-100 and 1e100"):
        kind().fit(X * 1e200, y)
    X[7, 200] = np.nan
    for given in X, sparse.csr_array(X):
        with pytest.raises(ValueError, match="row 7"):
            kind().fit(given, y)


@pytest.mark.system
def test_a_long_path_can_be_interrupted():
    X, y, _ = wide(1500, 600)
    alphas = np.geomspace(1e-3, 1e-4, 5000)
    assert_interruptible(lambda: fastlr.ElasticNetCV(alphas).fit(X, y), after=0.5)
