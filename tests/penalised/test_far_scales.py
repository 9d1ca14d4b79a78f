"""At the ends of float64 the criteria are right, or say that they may not be."""

import numpy as np
import pytest
from scipy import sparse

from fastlr import Tikhonov, TikhonovCV
from tests.penalised.oracle import assert_criteria_are_exact
from tests.penalised.problems import INTERCEPTS, noisy, problem

pytestmark = pytest.mark.filterwarnings("error")

APART = 2.0 ** np.array([100, 0, -100, 40, -20])


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("columns", ["singleton", "collinear", "wide"])
@pytest.mark.parametrize("units", [APART, 2.0**100], ids=["apart", "large"])
def test_a_prior_on_columns_in_far_units(units, columns, intercept):
    X, y, w, parameters = problem(columns, "identity", intercept)
    parameters["prior"] = np.cos(np.arange(5 + (intercept == "penalised")))
    assert_criteria_are_exact([2.0**-120, 1.0, 2.0**200], X * units, y, w, parameters)


@pytest.mark.parametrize("exponent", [-500, 500])
def test_a_penalised_intercept_beside_extreme_columns(exponent):
    X, y, w, parameters = problem("singleton", "identity", "penalised")
    assert_criteria_are_exact([1.0, 4.0**exponent], np.ldexp(X, exponent), y, w, parameters)


@pytest.mark.parametrize("columns", ["plain", "singleton"])
def test_a_nearly_exact_fit_of_offsets_without_an_intercept(columns):
    X, y, w, parameters = problem(columns, "identity", "none")
    X += 1e9
    y = X @ np.arange(1, 6) + 1e-4 * y
    assert_criteria_are_exact([1e-12, 1e-6, 1.0], X, y, w, parameters, 1e-8)


@pytest.mark.parametrize("cv", [None, 2])
def test_what_is_out_of_reach_is_said(cv):
    X, y, w, parameters = problem("singleton", "differences")
    with pytest.warns(RuntimeWarning, match="similar units") as caught:
        TikhonovCV([1.0], cv=cv, **parameters).fit(X * APART, y, w)
    assert len(caught) == 1
    TikhonovCV([1.0], cv=cv, R=parameters["R"].toarray() * APART).fit(X * APART, y, w)
    with pytest.warns(RuntimeWarning, match="the prior predicts"):
        TikhonovCV([1.0], cv=cv, prior=np.ones(5)).fit(X * 1e60, y, w)
    with pytest.raises(ValueError, match="the prior predicts"):
        TikhonovCV([1.0], cv=cv, prior=np.full(5, 1e200)).fit(X, y, w)


@pytest.mark.parametrize("X", [noisy(100, 120)[0], sparse.identity(120)], ids=["wide", "banded"])
def test_a_prior_that_rounds_y_away_is_named(X):
    y = np.cos(np.arange(X.shape[0]))
    Tikhonov(prior=np.full(120, 1e15)).fit(X, y)
    Tikhonov(prior=np.full(120, 1e30)).fit(X, 0 * y)
    with pytest.warns(RuntimeWarning, match="the prior predicts"):
        Tikhonov(prior=np.full(120, 1e30)).fit(X, y)
