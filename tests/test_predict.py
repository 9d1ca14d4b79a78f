import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from fastlr import LinearRegression
from tests.support.layouts import LAYOUTS


def fitted(p, k=None):
    rng = np.random.default_rng(p)
    Y = rng.standard_normal((3 * p + 9, k) if k else 3 * p + 9)
    return LinearRegression().fit(rng.standard_normal((3 * p + 9, p)), Y)


@pytest.mark.parametrize("k", [None, 1, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("p", [1, 2, 3, 4, 5, 8, 9])
def test_every_size_and_layout(p, dtype, k, simd):
    model, rng = fitted(p, k), np.random.default_rng(0)
    for n in (0, 1, 3, 4, 5, 2049):
        X = rng.standard_normal((n, p)).astype(dtype)
        expected = X @ model.coef_.T + model.intercept_
        for layout in LAYOUTS.values():
            found = model.predict(layout(X))
            assert found.shape == expected.shape
            assert_allclose(found, expected, rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("order", "CF")
def test_across_threads(order, k):
    model = fitted(7, k)
    X = np.random.default_rng(0).standard_normal((200_001, 7)).copy(order)
    assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_, rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("k", [None, 2])
def test_infinity_shows_even_against_a_coefficient_of_zero(k, simd):
    model = fitted(5, k)
    model.coef_ = np.zeros_like(model.coef_)
    for row, column in np.ndindex(6, 5):
        X = np.ones((6, 5))
        X[row, column] = np.inf
        with pytest.raises(ValueError, match=f"row {row}, column {column} is infinite"):
            model.predict(X)


@pytest.mark.parametrize("k", [None, 3])
def test_score(k):
    model, rng = fitted(4, k), np.random.default_rng(1)
    X, weights = rng.standard_normal((50, 4)), rng.random(50)
    Y = model.predict(X) + rng.standard_normal(model.predict(X).shape)
    for w in (None, weights):
        assert_allclose(model.score(X, Y, w), r2_score(Y, model.predict(X), sample_weight=w))
    with pytest.raises(ValueError, match="y has 2 target"):
        model.score(X, np.ones((50, 2)))


def test_score_of_a_constant_target():
    X = np.arange(7.0)[:, None]
    model = LinearRegression().fit(X, np.full(7, 0.1))
    assert model.score(X, np.full(7, 0.1)) == 1
    assert model.score(X, np.full(7, 0.2)) == 0
    assert np.isnan(model.score(X[:1], [0.1]))


def test_a_prediction_that_overflows_is_not_silent():
    model = LinearRegression().fit([[0], [1]], [0, 10])
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert model.predict([[1e308]]) == np.inf
