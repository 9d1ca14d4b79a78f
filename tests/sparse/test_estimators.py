"""Each closed-form estimator gives its dense answer, whichever method the shape calls for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastlr import LinearRegression, Ridge, RidgeCV, Tikhonov, TikhonovCV, difference_matrix
from tests.support.warned import fit_and_warnings

MODELS = {
    "ols": lambda p: LinearRegression(),
    "ridge": lambda p: Ridge(0.5),
    "ridge, no intercept": lambda p: Ridge(0.5, fit_intercept=False),
    "ridge, penalised intercept": lambda p: Ridge(0.5, penalize_intercept=True),
    "tikhonov": lambda p: Tikhonov(2.0, R=difference_matrix(p), prior=np.ones(p)),
    "leave-one-out": lambda p: RidgeCV([0.1, 1, 10]),
    "folds": lambda p: RidgeCV([0.1, 1, 10], cv=3),
    "gcv": lambda p: TikhonovCV([0.1, 1, 10], R=difference_matrix(p), criterion="gcv"),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("m", "p"), [(400, 12), (10, 30), (400, 110), (40, 150)])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_the_dense_answer(make, m, p, weighted):
    rng = np.random.default_rng(p)
    X = rng.standard_normal((m, p)) * (rng.random((m, p)) < 0.2)
    X[:, :3] = np.eye(3)[rng.integers(3, size=m)]
    X[:, 3] += 1000
    Y = X @ rng.standard_normal((p, 2)) + rng.standard_normal((m, 2))
    weights = rng.uniform(0.5, 2, m) * (np.arange(m) % 7 > 0) if weighted else None
    fits = []
    for given in (X, sparse.csc_array(X)):
        model, caught = fit_and_warnings(make(p), given, Y, weights)
        fits.append((model, model.predict(given), [each.category for each in caught]))
    (expected, predicted, warned), (found, found_predicted, found_warned) = fits
    assert found_warned == warned
    assert_allclose(found.coef_, expected.coef_, rtol=0, atol=1e-9)
    assert_allclose(found_predicted, predicted, rtol=0, atol=1e-9)
    for name in ("rank_", "effective_dof_", "alpha_", "cv_errors_"):
        assert_allclose(getattr(found, name, 0), getattr(expected, name, 0), rtol=1e-9)
