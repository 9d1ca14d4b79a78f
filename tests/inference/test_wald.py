"""`Summary.test`, against refits under the restrictions and the definition in 80 digits."""

import dataclasses
import pickle
from dataclasses import replace

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastlr
from fastlr import LinearRegression
from tests.compatibility.record import PICKLES, inference_results
from tests.inference.oracle import KINDS, noisy_line, options, wide
from tests.support.exact import exact_solve
from tests.support.pickles import stored_layout

X, y, weights = noisy_line()
GROUPS = np.arange(60) % 10
SUMMARY = LinearRegression().fit(X, y).summary()


def f_of_nested(full, restricted, target):
    """F and its first df, from the residuals and ranks of two designs."""
    rss = [
        ((target - A @ np.linalg.lstsq(A, target, None)[0]) ** 2).sum() for A in (full, restricted)
    ]
    ranks = [np.linalg.matrix_rank(A) for A in (full, restricted)]
    df = ranks[0] - ranks[1]
    return (rss[1] - rss[0]) / df / (rss[0] / (len(target) - ranks[0])), df


@pytest.mark.parametrize("kind", KINDS)
def test_every_covariance(kind):
    model = LinearRegression().fit(X, y, weights)
    summary = model.summary(X, y, weights, **options(kind, GROUPS, 3))
    one = summary.test("x1")
    assert isinstance(one, fastlr.WaldTest) and isinstance(one.estimate, float)
    assert (one.estimate, one.std_error) == (summary.coefficients[2], summary.std_errors[2])
    assert_allclose([one.f_statistic, one.p_value], [summary.t_values[2] ** 2, summary.p_values[2]])
    assert_allclose(summary.test(["x0", "x1", "x2"]).f_statistic, summary.f_statistic, rtol=1e-11)

    L, value = np.array([[1, 2, 0, -1], [0, 1, -1, 0.5]]), np.array([1.5, 0.25])
    found, spread = summary.test(L, value), L @ summary.covariance @ L.T
    gap = L @ summary.coefficients - value
    expected = gap @ np.linalg.solve(spread, gap) / 2
    assert found.df == (2, 9 if kind == "cluster" else 56)
    assert_allclose(found.estimate, gap + value, rtol=1e-13)
    assert_allclose(found.std_error, np.sqrt(spread.diagonal()), rtol=1e-12)
    assert_allclose([found.f_statistic, found.p_value], [expected, stats.f.sf(expected, *found.df)])


@pytest.mark.parametrize(
    "hypothesis",
    [
        "both",
        ["x0", "x2"],
        ("x2", "both", "x0"),
        pd.Index(["x0", "x2"]),
        [{"x0": 1, "x2": 1}, {"x0": 1e-20, "x2": -1e-20}],
        [[0, 1, 0, 0], [0, 0, 0, 1], [0, 0.1, 0, 0.3], [0, 0, 0, 0]],
        pd.DataFrame({"x2": [1, 0], "x0": [0, 1]}),
    ],
)
def test_forms_of_one_hypothesis(hypothesis):
    found = replace(SUMMARY, _terms={"both": (1, 3)}).test(hypothesis)
    A = np.column_stack([np.ones(60), X])
    assert found.df == (2, 56)
    assert_allclose(found.f_statistic, f_of_nested(A, A[:, [0, 2]], y)[0], rtol=1e-11)


@pytest.mark.parametrize(
    ("hypothesis", "value", "message"),
    [
        ("x00", 0, "Did you mean 'x0'"),
        ("price", 0, "There are 'both', 'intercept'"),
        ([], 0, "empty"),
        ({}, 0, "restricts nothing"),
        (1, 0, "must be a name"),
        ({"both": 1}, 0, "a term of 2 coefficients"),
        ({"x0": "2"}, 0, "only real numbers"),
        ({"x0": np.nan}, 0, "finite"),
        ([[1, 0, 0]], 0, "needs 4 columns"),
        (["x0", "x1"], [1, 2, 3], "each of the 2 restrictions"),
        (["x0", "x0"], [1, 2], "contradict"),
    ],
)
def test_bad_hypotheses(hypothesis, value, message):
    with pytest.raises(ValueError, match=message):
        replace(SUMMARY, _terms={"both": (1, 3)}).test(hypothesis, value)


@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_correlated_columns_keep_their_digits(cov):
    """The covariance matrix of raw powers of the year is singular in float64."""
    year = np.linspace(1990, 2020, 60)
    A = year[:, None] ** np.arange(4)
    summary = LinearRegression().fit(A[:, 1:], y).summary(A[:, 1:], y, cov=cov)
    L = np.vstack([A[30], np.eye(4)[2:]])
    with mpmath.workdps(80):
        solver = exact_solve(wide(A).T @ wide(A), wide(A).T)
        residuals = wide(y) - wide(A) @ (solver @ wide(y))
        root = (
            wide(L) @ solver * (residuals if cov == "HC0" else (residuals @ residuals / 56) ** 0.5)
        )
        gap = wide(L) @ solver @ wide(y)
        expected = float(gap @ exact_solve(root @ root.T, gap) / 3)
        errors = (root**2).sum(axis=1).astype(float) ** 0.5
    found = pickle.loads(pickle.dumps(summary)).test(L)
    assert_allclose(found.std_error, errors, rtol=1e-7)
    assert_allclose(found.f_statistic, expected, rtol=1e-7)
    stored_layout(pickle.dumps(summary))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_variances_beyond_the_range_of_floats(scale):
    found = LinearRegression().fit(X * scale, y).summary().test(["x0", "x1"])
    assert_allclose(found.f_statistic, SUMMARY.test(["x0", "x1"]).f_statistic, rtol=1e-11)


def test_dependent_columns_leave_what_can_be_tested():
    dummies = np.eye(4)[np.arange(60) % 3]  # they add up to the intercept, and the last is empty
    A = np.column_stack([np.ones(60), X[:, 0], dummies * [1, 1e6, 1, 1]])
    with pytest.warns(fastlr.RankWarning):
        summary = LinearRegression().fit(A[:, 1:], y).summary()
    term = summary.test(["x1", "x2", "x3", "x4"])
    assert_allclose((term.f_statistic, term.df[0]), f_of_nested(A, A[:, :2], y), rtol=1e-10)
    assert np.isnan(term.estimate).all() and "only 2 of the 4" in repr(term)

    contrast = summary.test({"x2": 1e6, "x1": -1})
    expected = LinearRegression().fit(np.c_[X[:, 0], dummies[:, 1:3]], y).summary().test("x1")
    for name in ("estimate", "std_error", "f_statistic", "df", "p_value"):
        assert_allclose(getattr(contrast, name), getattr(expected, name), rtol=1e-10)
    for unknown in map(summary.test, ["x1", "x4", {"x0": 1e9, "x1": 1}]):
        assert np.isnan([unknown.estimate, unknown.std_error, unknown.p_value]).all()
        assert "does not determine" in repr(unknown)


def test_singular_and_undefined_covariances():
    model = LinearRegression().fit(X, y)
    few = model.summary(X, y, cluster=np.arange(60) % 3)
    assert few.test(["x0", "x1"]).f_statistic > 0
    for summary in (few, model.summary(X, y, cluster=np.zeros(60))):
        found = summary.test(["x0", "x1", "x2"])
        assert np.isnan(found.p_value) and "undefined or singular" in repr(found)
    assert np.isnan(LinearRegression().fit(X[:4], y[:4]).summary().test("x0").p_value)
    exact = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).summary()
    assert (exact.test("x0").p_value, exact.test([1, 1]).std_error) == (0, 0)
    assert np.isnan(exact.test("x0", 2).p_value)


def test_a_summary_without_tests_or_covariance():
    summary = replace(SUMMARY, covariance=None, _has_tests=False, df_residual=55.123)
    found = summary.test(["x0", {"x0": 1, "x1": 1}])
    assert_allclose(found.std_error, [SUMMARY.std_errors[1], np.nan])
    assert np.isnan(found.p_value) and "no tests" in repr(found)
    assert "p of F" not in repr(summary) and "55.12 " in repr(summary)


def test_a_result_is_frozen_and_pickles():
    found = SUMMARY.test(["x0", "x1"])
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)
    stored_layout(pickle.dumps(found))
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.p_value = 0


@pytest.mark.parametrize("version", ["unversioned", "format_1"])
def test_an_old_summary_gains_the_new_fields(version):
    old = pickle.loads((PICKLES / "results" / f"Summary_{version}.pickle").read_bytes())
    new = inference_results()["Summary"]
    assert vars(old).keys() == vars(new).keys() and repr(old)[:500] == repr(new)[:500]
    assert_allclose([old.rss, old.n_dropped, old.within_r_squared], [new.rss, 0, np.nan])
    assert_allclose(old.test(old.names).f_statistic, old.f_statistic)


def test_rss():
    model = LinearRegression().fit(X, 1e80 * y, weights)
    assert_allclose(model.summary().rss, weights @ (1e80 * y - model.predict(X)) ** 2, rtol=1e-12)
