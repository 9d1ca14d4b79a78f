"""LassoCV and ElasticNetCV against refitting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, TimeSeriesSplit

import fastlr
from tests.lasso.problems import wide
from tests.support.correlated import correlated


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(2)])
@pytest.mark.parametrize("shape", ["small", "tall", "wide", "sparse"])
def test_errors_and_path_are_those_of_refitting(shape, cv):
    if shape in ("small", "tall"):
        X, y = correlated(60 if shape == "small" else 12_000, 8, 30)
        X, weights = X + 1e3 * (shape == "small"), np.random.default_rng(0).uniform(0, 2, len(y))
    else:
        X, y, weights = wide(density=0.3)
        X, weights = sparse.csr_array(X) if shape == "sparse" else X, weights + 0.1
    alphas = [0.03, 1.0, 0.003, 0.2]
    given = {"l1_ratio": 0.9, "bounds": (-0.3, 2), "fit_intercept": shape != "sparse"}
    model = fastlr.ElasticNetCV(alphas, cv=cv, **given).fit(X, y, weights)
    folds, errors = list((KFold(cv) if cv == 3 else cv).split(y)), []
    held_out = np.concatenate([rows for _, rows in folds])
    for alpha, coef in zip(alphas, model.coef_path_, strict=True):
        one = fastlr.ElasticNet(alpha, **given)
        predicted = [one.fit(X[a], y[a], weights[a]).predict(X[b]) for a, b in folds]
        squares = (np.concatenate(predicted) - y[held_out]) ** 2
        errors.append(np.average(squares, weights=weights[held_out]))
        assert_allclose(coef, one.fit(X, y, weights).coef_, atol=1e-10)
        if alpha == model.alpha_:
            assert_allclose(model.predict(X), one.predict(X), atol=1e-9)
    assert_array_equal(model.alphas_, alphas)
    assert_allclose(model.cv_errors_, errors, rtol=1e-9)
    assert model.alpha_ == alphas[np.argmin(errors)]


@pytest.mark.parametrize("p", [12, 300])
@pytest.mark.parametrize("bounds", [None, (-np.inf, 0), (0.01, 1)])
def test_the_grid_starts_where_the_first_slope_moves(p, bounds):
    X, y, weights = wide(p=p)
    factors = np.arange(p) % (p - 1) != 4
    given = {"bounds": bounds, "penalty_factor": factors * 2.0, "l1_ratio": 0.7}
    model = fastlr.ElasticNetCV(cv=2, **given).fit(X, y, weights)
    rest, alphas = 0.01 if bounds == (0.01, 1) else 0, model.alphas_
    assert_allclose(alphas, np.geomspace(alphas[0], alphas[0] / 1000, 100))
    assert (model.coef_path_[0, factors] == rest).all()
    below = fastlr.ElasticNet(alphas[0] * (1 - 1e-9), **given).fit(X, y, weights)
    assert (below.coef_[factors] != rest).any()


def test_errors_keep_their_digits_when_the_fit_is_nearly_exact():
    X = correlated(12_000, 8, 10)[0]
    y = X.sum(axis=1) + 1e-7 * np.random.default_rng(0).normal(size=len(X))
    fits = ((fastlr.Lasso(1e-10).fit(X[a], y[a]), b) for a, b in KFold(2).split(y))
    expected = np.mean([(fit.predict(X[b]) - y[b]) ** 2 for fit, b in fits])
    assert_allclose(fastlr.LassoCV([1e-10], cv=2).fit(X, y).cv_errors_, expected, rtol=1e-7)


def test_a_constant_target_and_absent_rows():
    X, y = correlated(30, 3, 5)
    model = fastlr.LassoCV().fit(X, np.full(30, 0.1))
    assert model.intercept_ == 0.1
    assert not model.coef_path_.any()
    expected, X[7] = model.fit(np.delete(X, 7, 0), np.delete(y, 7)).cv_errors_, np.nan
    assert_allclose(model.fit(X, y, np.arange(30) != 7).cv_errors_, expected, rtol=1e-12)
    with pytest.raises(ValueError, match="row 7"):
        model.fit(X, y)
