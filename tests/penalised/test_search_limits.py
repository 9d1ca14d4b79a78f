"""What a search for alpha may cost, and what it says when it cannot do what was asked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit

from fastlr import ConvergenceWarning, Ridge, RidgeCV, TikhonovCV, difference_matrix
from tests.support.memory import peak_bytes


def rows(m, p, k=()):
    rng = np.random.default_rng([m, p])
    X = rng.standard_normal((m, p))
    return X, X @ rng.standard_normal((p, *k)) + rng.standard_normal((m, *k))


@pytest.mark.parametrize(
    "cv",
    [150, KFold(150, shuffle=True, random_state=0), ShuffleSplit(150, test_size=9, random_state=0)],
)
def test_memory_is_not_folds_times_rows(cv):
    X, y = rows(30_000, 2)
    assert peak_bytes(lambda: RidgeCV([1.0], cv=cv).fit(X, y)) < 150 * len(y) * 8 / 4


@pytest.mark.parametrize("shape", [(200, 50), (50, 200)])
@pytest.mark.parametrize("criterion", ["loo", "gcv", "lcurve"])
def test_memory_is_not_alphas_times_columns(criterion, shape):
    alphas, (X, y) = np.logspace(-3, 3, 40_000), rows(*shape)
    model = RidgeCV(alphas, criterion=criterion)
    assert peak_bytes(lambda: model.fit(X, y)) < alphas.nbytes * 50 / 2
    few = RidgeCV(alphas[::9999], criterion=criterion).fit(X, y)
    assert_allclose(model.cv_errors_[::9999], few.cv_errors_, rtol=1e-9)


def test_the_memory_of_folds_is_linear_in_the_targets():
    X, Y = rows(60, 5, (4000,))
    assert peak_bytes(lambda: RidgeCV([0.1, 1.0], cv=3).fit(X, Y)) < 10 * Y.nbytes


@pytest.mark.parametrize("shape", [(90, 4), (30, 40)])
@pytest.mark.parametrize("kind", ["partition", "overlapping", "repeated rows"])
def test_many_folds_against_refits(kind, shape):
    X, Y = rows(*shape, (3,))
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    folds = list(
        (
            KFold(25, shuffle=True, random_state=0)
            if kind == "partition"
            else ShuffleSplit(25, train_size=0.7, test_size=3, random_state=0)
        ).split(X)
    )
    if kind == "repeated rows":
        folds = [(np.r_[train, train[:5]], test) for train, test in folds]
    squares = [
        weights[test]
        @ (Ridge(2.0).fit(X[train], Y[train], weights[train]).predict(X[test]) - Y[test]) ** 2
        for train, test in folds
    ]
    expected = np.sum(squares) / 3 / sum(weights[test].sum() for _, test in folds)
    model = RidgeCV([2.0] * 5, cv=folds).fit(X, Y, weights)
    assert_allclose(model.cv_errors_, expected, rtol=1e-10)
    assert_allclose(model.coef_, Ridge(2.0).fit(X, Y, weights).coef_, rtol=1e-10)


def discrepancy_problems():
    yield "tall", RidgeCV(), *rows(80, 5)
    X, y = rows(20, 40)
    yield "wide", RidgeCV(), np.vstack([X, X]), np.r_[y - 1, y + 1]
    X = sparse.vstack([sparse.identity(150)] * 2, format="csr")
    yield (
        "banded",
        TikhonovCV(R=difference_matrix(150), fit_intercept=False),
        X,
        np.random.default_rng(0).normal(size=300),
    )


@pytest.mark.parametrize("alphas", [None, [1.0, 10.0]])
@pytest.mark.parametrize(("noise", "word"), [(1e-3, "small"), (1e3, "large")])
@pytest.mark.parametrize("case", list(discrepancy_problems()), ids=lambda case: case[0])
def test_a_noise_level_that_no_alpha_attains(case, noise, word, alphas):
    _, model, X, y = case
    model.set_params(criterion="discrepancy", noise_std=noise, alphas=alphas)
    with pytest.warns(ConvergenceWarning, match=f"residuals as {word} as") as caught:
        model.fit(X, y)
    left = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    assert f"root mean square of {left:.6g}"[:-2] in str(caught[0].message)
