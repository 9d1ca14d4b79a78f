"""The lasso, its cross-validation, and non-negative least squares."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from sklearn import linear_model

import fastlr
from bench.support.harness import OURS
from bench.support.problems import correlated, flights, words

SHAPES = [(1_000_000, 50), (100_000, 200)]
NON_NEGATIVE = (0, np.inf)


def fifth_active(m, p):
    """Correlated columns with κ = 100, a fifth of which make y, with noise of half its spread."""
    X, rng = correlated(m, p, 100)[0], np.random.default_rng(1)
    y = X[:, ::5] @ rng.standard_normal(X[:, ::5].shape[1])
    return X, y + y.std() / 2 * rng.standard_normal(m)


def wide_table(m, p):
    """Neighbouring columns have a correlation of 0.6, and 50 of them make y."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((p, m))
    for j in range(1, p):
        X[j] = 0.6 * X[j - 1] + 0.8 * X[j]
    y = rng.standard_normal(50) @ X[rng.choice(p, 50, replace=False)]
    return np.ascontiguousarray(X.T), y + y.std() / 2 * rng.standard_normal(m)


def largest_alpha(X, y):
    return np.abs(X.T @ (y - y.mean())).max() / len(y)


def violation(X, y):
    """The most by which a model fails an optimality condition, as a share of the largest alpha."""

    def measure(model):
        coef, alpha = model.coef_, getattr(model, "alpha_", getattr(model, "alpha", None))
        residuals = y - X @ coef
        pull = X.T @ (residuals - residuals.mean()) / len(y)
        if alpha is None:
            excess = np.where(coef > 0, np.abs(pull), pull)
        else:
            excess = np.where(coef != 0, np.abs(pull - alpha * np.sign(coef)), np.abs(pull) - alpha)
        return max(excess.max(), 0) / largest_alpha(X, y)

    return measure


def race(compare, work, X, y, ours, **peers):
    models = {OURS: ours} | {name.replace("_", "-"): peer for name, peer in peers.items()}
    calls = {name: lambda model=model: model.fit(X, y) for name, model in models.items()}
    return compare(f"{work}, {X.shape[0]:,} × {X.shape[1]:,}", calls, violation(X, y))


@pytest.mark.parametrize(("shape", "times"), list(zip(SHAPES, [8, 2], strict=True)))
def test_lasso(compare, size, shape, times):
    X, y = fifth_active(size(shape[0]), shape[1])
    peer = linear_model.Lasso(0.01, precompute=True)
    result = race(compare, "Lasso(0.01)", X, y, fastlr.Lasso(0.01), scikit_learn=peer)
    result.faster_than("scikit-learn", times=times)


@pytest.mark.parametrize(("shape", "times"), list(zip(SHAPES, [100, 40], strict=True)))
def test_lasso_cv(compare, size, shape, times):
    X, y = fifth_active(size(shape[0]), size(shape[1], 20))
    result = race(compare, "LassoCV()", X, y, fastlr.LassoCV())
    result.add_once("scikit-learn", lambda: linear_model.LassoCV().fit(X, y), violation(X, y))
    result.faster_than("scikit-learn", times=times)


@pytest.mark.parametrize(("shape", "times"), list(zip(SHAPES, [30, 20], strict=True)))
def test_non_negative(compare, size, shape, times):
    X, y = fifth_active(size(shape[0]), shape[1])
    ours = fastlr.LinearRegression(bounds=NON_NEGATIVE)
    peer = linear_model.LinearRegression(positive=True)
    result = race(compare, "Non-negative least squares", X, y, ours, scikit_learn=peer)
    result.faster_than("scikit-learn", times=times)


def test_ten_times_the_rows(compare, size):
    X, y = fifth_active(size(1_000_000), 200)
    peer = linear_model.Lasso(0.01, precompute=True)
    race(compare, "Lasso(0.01)", X, y, fastlr.Lasso(0.01), scikit_learn=peer)
    race(compare, "LassoCV()", X, y, fastlr.LassoCV())


def test_flights(compare, size):
    frame, y = flights(drop_first=False)
    X, y = np.ascontiguousarray(frame[: size(len(y))], float), y[: size(len(y))]
    peer = linear_model.Lasso(0.01, precompute=True)
    race(compare, "Lasso(0.01) on the flights", X, y, fastlr.Lasso(0.01), scikit_learn=peer)


def wide_peers(alpha):
    """Both run at their default tolerance. Not every platform has celer."""
    peers = {"scikit_learn": linear_model.Lasso(alpha)}
    if find_spec("celer"):
        peers["celer"] = import_module("celer").Lasso(alpha)
    return peers


@pytest.mark.parametrize("divisor", [5, 20])
def test_wide(compare, size, divisor):
    X, y = wide_table(size(500, 30), size(20_000, 500))
    alpha, work = largest_alpha(X, y) / divisor, f"Lasso at 1/{divisor} of the largest alpha"
    race(compare, work, X, y, fastlr.Lasso(alpha), **wide_peers(alpha))


def test_wide_cv(compare, size):
    """Alone: scikit-learn's is slow, and celer's passes it an argument that it no longer has."""
    X, y = wide_table(size(100, 20), size(5000, 300))
    race(compare, "LassoCV()", X, y, fastlr.LassoCV())


def test_words(compare, size):
    X, rng = words(size(20_000, 200), size(100_000), 50), np.random.default_rng(0)
    common = np.argsort(-X.getnnz(axis=0))[:3000:10]
    y = X[:, common] @ rng.standard_normal(len(common))
    y += y.std() / 2 * rng.standard_normal(len(y))
    alpha, work = largest_alpha(X, y) / 100, "Lasso at 1/100 of the largest alpha, sparse words"
    race(compare, work, X, y, fastlr.Lasso(alpha), **wide_peers(alpha))
