import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from fastlr import GradientDescent

rng = np.random.default_rng(0)
X, NOISE = rng.normal(size=(2000, 3)), rng.normal(size=2000)
Y = X @ [1, 2, 3] + NOISE
batch_sizes = pytest.mark.parametrize("batch_size", [None, 32, 1])


@batch_sizes
@pytest.mark.parametrize(
    "closed_form",
    [
        fastlr.LinearRegression(),
        fastlr.Ridge(300.0, penalize_intercept=True),
        fastlr.Tikhonov(300.0, R=fastlr.difference_matrix(3), prior=[1, 0, 1]),
    ],
    ids=repr,
)
def test_the_same_coefficients(closed_form, batch_size):
    data = X * [0.1, 1, 1e4] + [3, -2, 1e5], Y, np.exp(X[:, 0])
    model = GradientDescent(batch_size=batch_size, tol=1e-10, random_state=0)
    model.set_params(**closed_form.get_params()).fit(*data)
    closed_form.fit(*data)
    assert_allclose(model.coef_, closed_form.coef_, rtol=1e-6)
    assert_allclose(model.intercept_, closed_form.intercept_, rtol=1e-6)


def one_dominant_direction(kind):
    if kind == "offset":
        return X + 1000, (X + 1000) @ [1, 2, 3] + NOISE / 10, None
    if kind == "outlying row":
        far = X * np.where(np.arange(2000) == 5, 1e5, 1)[:, None]
        return far, far @ [1, 2, 3] + NOISE / 10, None
    if kind == "heavy rows":
        return X, Y, np.where(np.arange(2000) < 2, 1e10, 1)
    start, length = 1.7e9 + 1e7 * X[:, 0], 5000 * np.abs(X[:, 1])
    return np.c_[start, start + length], start + 3 * length + NOISE / 10, None


@batch_sizes
@pytest.mark.parametrize("kind", ["offset", "outlying row", "heavy rows", "start and end"])
def test_one_dominant_direction_does_not_end_the_descent(kind, batch_size):
    (A, y, w), intercept = one_dominant_direction(kind), kind != "offset"
    model = GradientDescent(batch_size=batch_size, fit_intercept=intercept, random_state=0)
    models = model, fastlr.LinearRegression(fit_intercept=intercept)
    found, best = (np.average((m.fit(A, y, w).predict(A) - y) ** 2, weights=w) for m in models)
    assert model.converged_
    assert found <= best * (1 + 1e-5)
