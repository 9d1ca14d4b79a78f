"""Errors on held-out rows keep their digits where a prediction has terms that dwarf them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastlr import RidgeCV, TikhonovCV
from tests.penalised.oracle import Exact, assert_criteria_are_exact
from tests.support.exact import rational

ALPHAS = [1e-6, 1.0, 1e3]
DIFFERENCES = np.diff(np.eye(4), axis=0)


def exact_fold_errors(X, y, weights, **parameters):
    """For `cv=3`, at each of ALPHAS."""
    rows, squares = np.arange(len(y)), np.zeros(len(ALPHAS), object)
    for held_out in np.array_split(rows, 3):
        training, test = (
            Exact(X[each], y[each], weights[each], **parameters)
            for each in (np.setdiff1d(rows, held_out), held_out)
        )
        for at, alpha in enumerate(ALPHAS):
            squares[at] += test.w.dot((test.y - test.design.dot(training.theta(alpha))) ** 2)
    return (squares / rational(weights).sum()).astype(float)


def with_offset(m, decades):
    """One column, and so y, is 1e8 from zero."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, 4)) + np.array([0, 1e8, 0, 0])
    y = X @ rng.standard_normal(4) + 0.1 * rng.standard_normal(m)
    return X, y, 10 ** rng.uniform(-decades / 2, decades / 2, m)


@pytest.mark.parametrize("decades", [0, 12])
@pytest.mark.parametrize("m", [24, 120])  # the larger folds are scored through their moments
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_folds_of_an_offset_without_an_intercept(form, m, decades):
    X, y, weights = with_offset(m, decades)
    found = RidgeCV(ALPHAS, cv=3, fit_intercept=False).fit(form(X), y, weights).cv_errors_
    assert_allclose(found, exact_fold_errors(X, y, weights, fit_intercept=False), rtol=1e-12)


@pytest.mark.parametrize(
    "parameters",
    [
        {"fit_intercept": False},
        {"fit_intercept": False, "R": DIFFERENCES},
        {"fit_intercept": False, "prior": np.arange(4.0)},
        {"penalize_intercept": True},
    ],
)
def test_every_criterion_of_an_offset_without_a_free_intercept(parameters):
    X, y, weights = with_offset(18, 12)
    assert_criteria_are_exact(ALPHAS, X, y, weights, parameters, rtol=1e-11)
    found = TikhonovCV(ALPHAS, cv=3, **parameters).fit(X, y, weights).cv_errors_
    assert_allclose(found, exact_fold_errors(X, y, weights, **parameters), rtol=1e-11)


@pytest.mark.parametrize(
    ("parameters", "faint"),
    [
        ({}, 1e-9),
        ({}, 1e-40),
        ({"fit_intercept": False}, 1e-40),
        ({"prior": np.arange(4.0)}, 1e-40),
        ({"R": DIFFERENCES}, 1e-18),
    ],
)
def test_a_column_that_is_faint_outside_one_fold(parameters, faint):
    """As a narrow radial basis function is, when the rows are in order."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((18, 4))
    X[6:, 3] *= faint
    X[:12, 0] *= faint**0.5
    y = X @ rng.standard_normal(4) + 0.1 * rng.standard_normal(18)
    found = TikhonovCV(ALPHAS, cv=3, **parameters).fit(X, y).cv_errors_
    assert_allclose(found, exact_fold_errors(X, y, np.ones(18), **parameters), rtol=1e-11)


def test_folds_of_a_long_series_ignore_its_offset():
    """Differences do not penalise a constant, and these values are exact with or without it."""
    rng, rows = np.random.default_rng(2), np.arange(300)
    y = (np.sin(rows / 20) + 0.1 * rng.standard_normal(300) + 1e8) - 1e8
    X, R = sparse.identity(300, format="csr"), sparse.csr_array(np.diff(np.eye(300), 2, axis=0))
    cv = [(rows % 3 != fold, rows % 3 == fold) for fold in range(3)]
    model = TikhonovCV(ALPHAS, R=R, cv=cv, fit_intercept=False)
    assert_allclose(model.fit(X, y + 1e8).cv_errors_, model.fit(X, y).cv_errors_, rtol=1e-13)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_folds_of_a_wide_offset(form, fit_intercept):
    """Columns of zeros change no fit, but they take it to the route for wide data."""
    X, y, weights = with_offset(12, 12)
    model = RidgeCV(ALPHAS, cv=3, fit_intercept=fit_intercept)
    found = model.fit(form(np.hstack([X, np.zeros((12, 40))])), y, weights).cv_errors_
    assert_allclose(
        found, exact_fold_errors(X, y, weights, fit_intercept=fit_intercept), rtol=1e-11
    )
