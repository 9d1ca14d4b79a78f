"""Models, and ways to feed them the same rows."""

import copy

import numpy as np
import pytest

from fastlr import LinearRegression, Ridge, Tikhonov, difference_matrix

P = 5
MODELS = {
    "ols": LinearRegression,
    "ols, no intercept": lambda: LinearRegression(fit_intercept=False),
    "ridge": lambda: Ridge(3.0),
    "ridge, penalised intercept": lambda: Ridge(3.0, penalize_intercept=True),
    "tikhonov": lambda: Tikhonov(2.0, R=difference_matrix(P), prior=np.arange(P)),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def rows(m=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, P)) + np.arange(P)
    return X, X @ rng.standard_normal(P) + 7 + rng.standard_normal(m), rng.uniform(0.1, 3, m)


def cut(cuts, X, y, weights=None):
    """Into `cuts` chunks of about one size, or at these rows."""
    parts = np.array_split(np.arange(len(y)), cuts)
    return [(X[part], y[part], None if weights is None else weights[part]) for part in parts]


def streamed(model, chunks):
    for chunk in chunks:
        assert model.partial_fit(*chunk) is model
    return model


def merged(model, chunks):
    """Each chunk in a model of its own, joined in a tree."""
    models = [copy.copy(model).partial_fit(*chunk) for chunk in chunks]
    while len(models) > 1:
        models.append(models.pop(1).merge(models.pop(0)))
    return models[0]


each_way = pytest.mark.parametrize("feed", [streamed, merged])


def assert_same_fit(found, expected, rtol=1e-12):
    for name in ("coef_", "intercept_", "rank_", "effective_dof_"):
        if hasattr(expected, name):
            assert np.shape(getattr(found, name)) == np.shape(getattr(expected, name))
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=rtol)
