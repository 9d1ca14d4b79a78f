import pickle

import numpy as np
import pytest
import sklearn.exceptions
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from fastlr import LinearRegression, NotFittedError
from tests.support.memory import peak_bytes
from tests.support.sklearn_checks import assert_passes_sklearn_checks


def test_sklearn_checks():
    assert_passes_sklearn_checks(LinearRegression())


def test_pipeline_grid_search_and_clone():
    x = np.random.default_rng(0).standard_normal((60, 1))
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), LinearRegression())
    grid = {"polynomialfeatures__degree": [1, 2], "linearregression__fit_intercept": [False, True]}
    search = GridSearchCV(pipeline, grid).fit(x, 3 + x[:, 0] ** 2)
    assert_allclose(search.predict([[4.0]]), [19])
    copy = clone(LinearRegression(fit_intercept=False).fit(x, x))
    assert repr(copy) == "LinearRegression(fit_intercept=False)"
    assert not hasattr(copy, "coef_")


def test_metadata_routing_delivers_the_weights():
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((60, 2)), rng.standard_normal(60), rng.random(60)
    alone = LinearRegression().fit(X, y, weights)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(LinearRegression()).fit(X, y, sample_weight=weights)
        assert pipeline.score(X, y) == alone.score(X, y)
        assert pipeline.score(X, y, sample_weight=weights) == alone.score(X, y, weights)


@pytest.mark.parametrize("m", [50, 30_000])
def test_many_targets_are_separate_fits(m):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((m, 3)), rng.random(m)
    Y = X @ rng.standard_normal((3, 6)) + rng.standard_normal((m, 6)) * np.geomspace(1e-6, 1, 6)
    model = LinearRegression().fit(X, Y, weights)
    for t in range(6):
        single = LinearRegression().fit(X, Y[:, t], weights)
        assert type(single.intercept_) is float
        assert_allclose(model.coef_[t], single.coef_, rtol=1e-12)
        assert_allclose(model.intercept_[t], single.intercept_, rtol=0, atol=1e-14)
    column = LinearRegression().fit(X, Y[:, :1])
    assert (column.coef_.shape, column.intercept_.shape) == ((1, 3), (1,))


def test_not_fitted():
    for call in (lambda m: m.predict([[1]]), lambda m: m.score([[1]], [1]), lambda m: m.coef_):
        with pytest.raises(NotFittedError) as caught:
            call(LinearRegression())
        assert isinstance(caught.value, sklearn.exceptions.NotFittedError)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), NotFittedError)


def test_pickling():
    X = np.random.default_rng(0).standard_normal((20, 2))
    model = LinearRegression().fit(X, X[:, 0] ** 2)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_x_is_not_copied(dtype):
    X = np.random.default_rng(0).standard_normal((400_000, 10)).astype(dtype, order="F")
    y = X[:, 0].astype(float) ** 2
    LinearRegression().fit(X, y)
    peak = peak_bytes(lambda: LinearRegression().fit(X, y, np.abs(y, out=y)))
    assert peak < y.nbytes / 2
