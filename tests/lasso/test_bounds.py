"""`bounds=` on least squares, ridge and Tikhonov regression."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls

import fastlr
from tests.lasso.oracle import assert_optimal
from tests.support.correlated import correlated
from tests.support.exact import design, rational

NON_NEGATIVE = (0, np.inf)


@pytest.mark.parametrize("seed", range(36))
def test_random_problems_against_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    p, alpha = int(rng.integers(2, 9)), 10 ** rng.uniform(-10, 4)
    X = design(rng, 30, p, 10 ** rng.uniform(0, 9)) + rng.normal(size=p)
    y = X @ rng.normal(size=p) + 10 ** rng.uniform(-10, 0) * rng.normal(size=30)
    weights, lead = rng.uniform(0.1, 3, 30), seed % 4 == 1
    lower = rng.choice([-np.inf, -1, 0, 0.2], p)
    bounds = lower, np.maximum(lower, rng.choice([np.inf, np.inf, 1, 0], p))
    shared = {"bounds": bounds, "fit_intercept": seed % 4 > 0}
    R, prior = fastlr.difference_matrix(p + lead), rng.normal(size=p + lead)
    model = [
        fastlr.LinearRegression(**shared),
        fastlr.Ridge(alpha, penalize_intercept=lead, **shared),
        fastlr.Tikhonov(alpha, R=R, prior=prior, penalize_intercept=lead, **shared),
    ][seed % 3]
    assert_optimal(model.fit(X, y, weights), X, y, weights, 1e-11)


@pytest.mark.parametrize("condition", [10, 300, 1e5])
def test_many_rows_keep_eleven_digits(condition):
    X, y = correlated(6000, 9, condition)
    free = fastlr.LinearRegression().fit(X, y).coef_
    model = fastlr.LinearRegression(bounds=([free[0] + 0.01, *[-np.inf] * 8], np.inf))
    assert_optimal(model.fit(X, y), X, y, tolerance=1e-11)
    assert_optimal(model.fit(X[:5000], y[:5000]).partial_fit(X[5000:], y[5000:]), X, y)


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-8, 1e-3])
@pytest.mark.parametrize("times", [np.geomspace(0.1, 10, 40), np.linspace(0.5, 5, 40)])
def test_sums_of_exponentials_fit_as_well_as_by_scipy(times, noise):
    rng = np.random.default_rng(3)
    X = np.exp(-np.linspace(0, 10, 200)[:, None] / times)
    y = X[:, rng.choice(40, 8)] @ rng.uniform(0.5, 2, 8) + noise * rng.normal(size=200)
    coef = fastlr.LinearRegression(fit_intercept=False, bounds=NON_NEGATIVE).fit(X, y).coef_
    ours, theirs = (np.linalg.norm(X @ b - y) for b in (coef, nnls(X, y, maxiter=10_000)[0]))
    assert coef.min() == 0
    assert ours <= theirs + np.finfo(float).eps * np.linalg.norm(y)  # the rounding of this check


@pytest.mark.filterwarnings("ignore::fastlr.RankWarning")
@pytest.mark.parametrize("times", [np.geomspace(0.1, 10, 40), np.linspace(0.5, 5, 40)])
def test_a_sum_of_all_the_exponentials_is_fitted_to_rounding(times):
    """The fit of least norm is within the bounds here, but leaves up to 30 times as much."""
    X = np.exp(-np.linspace(0, 10, 200)[:, None] / times)
    Y = X @ np.random.default_rng(0).uniform(0.5, 2, (40, 3)) * [1, 1e-8, 1e8]
    model = fastlr.LinearRegression(fit_intercept=False, bounds=NON_NEGATIVE)
    for coef in model.fit(X, Y).coef_, [model.fit(X, y).coef_ for y in Y.T]:
        residuals = (rational(X) @ rational(coef).T - rational(Y)).astype(float)
        assert np.min(coef) >= 0
        assert (np.linalg.norm(residuals, axis=0) <= 3e-16 * np.linalg.norm(Y, axis=0)).all()


def test_idle_bounds_keep_the_smallest_norm_of_an_exact_fit():
    x, z = np.random.default_rng(0).normal(size=(2, 30))
    X = np.c_[x, z, 0.1 * x + 0.3 * z]
    with pytest.warns(fastlr.RankWarning):
        model = fastlr.LinearRegression(bounds=NON_NEGATIVE).fit(X, x + z)
    assert_allclose(model.coef_, np.linalg.pinv(X, 1e-10) @ (x + z), rtol=1e-12)


KINDS = [fastlr.LinearRegression, fastlr.Ridge, partial(fastlr.Lasso, 1e-4)]


@pytest.mark.parametrize("kind", KINDS)
def test_merging_with_a_number_at_one_end_and_a_vector_at_the_other(kind):
    X, y = correlated(60, 3, 100)
    first = kind(bounds=(0, [0.1, 1, 2])).fit(X[:30], y[:30])
    second = kind(bounds=(0, np.array([0.1, 1, 2]))).fit(X[30:], y[30:])
    assert_optimal(first.merge(pickle.loads(pickle.dumps(second))), X, y)
    with pytest.raises(ValueError, match="differ in bounds"):
        first.merge(kind(bounds=(0, [0.1, 1, 3])).fit(X, y))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("old", "new"), [(None, (0, 0.1)), ((0, 0.1), None), ((0, 1), (-1, 0))])
def test_new_bounds_take_effect_with_the_next_rows(kind, old, new):
    X, y = correlated(60, 3, 100)
    model = kind(bounds=old).partial_fit(X[:59], y[:59]).set_params(bounds=new)
    assert_allclose(model.coef_, kind(bounds=old).fit(X[:59], y[:59]).coef_, rtol=1e-9)
    assert_optimal(model.partial_fit(X[59:], y[59:]), X, y)


def test_none_is_no_limit_for_one_coefficient():
    X = np.random.default_rng(0).normal(size=(20, 3))
    model = fastlr.LinearRegression(bounds=([None, 0, 0], (0, None, 1)))
    assert_allclose(model.fit(X, X @ [-5, 7, 1]).coef_, [-5, 7, 1], rtol=1e-12)


@pytest.mark.parametrize("labels", [["b", "a"], ["b", "misspelt"]])
def test_a_labelled_bound_never_goes_to_another_column(labels):
    X, y = correlated(10, 2, 2)
    model = fastlr.Ridge(bounds=(pd.Series([0, -1], labels), None))
    with pytest.raises(ValueError, match="labels in another order"):
        model.fit(pd.DataFrame(X, columns=["a", "b"]), y)


def test_equal_bounds_fix_a_coefficient():
    X, y = correlated(50, 3, 10)
    model = fastlr.LinearRegression(bounds=([0.3, -np.inf, -np.inf], [0.3, np.inf, np.inf]))
    rest = fastlr.LinearRegression().fit(X[:, 1:], y - 0.3 * X[:, 0])
    assert_allclose(model.fit(X, y).coef_, [0.3, *rest.coef_], rtol=1e-13)
    assert_array_equal(model.set_params(bounds=(0.1, 0.1)).fit(X, y).coef_, [0.1] * 3)


@pytest.mark.parametrize("kind", [fastlr.LinearRegression, fastlr.Ridge])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (None, 100)])
def test_idle_bounds_change_nothing(kind, bounds):
    X, y = correlated(6000, 9, 100)
    model, free = kind(bounds=bounds).fit(X, y), kind().fit(X, y)
    assert_allclose(model.coef_, free.coef_, rtol=1e-11)
    assert_allclose(model.summary().std_errors, free.summary().std_errors, rtol=1e-9)


@pytest.mark.parametrize("kind", [fastlr.LinearRegression, fastlr.Ridge, fastlr.Tikhonov])
def test_an_active_bound_has_no_standard_errors(kind):
    X, y = correlated(50, 4, 10)
    model = kind(bounds=(-0.01, 0.01)).fit(X, y)
    for each in model, pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match="at one of its bounds"):
            each.summary()
        with pytest.raises(ValueError, match="at one of its bounds"):
            each.predict_interval(X)


def test_dependent_columns_get_the_smallest_norm():
    x, z = np.random.default_rng(0).normal(size=(2, 30))
    X, y = np.c_[x, 2 * x + 1000, z], 5 * x - z
    slope = fastlr.LinearRegression().fit(x[:, None], y).coef_[0]
    for upper, expected in (np.inf, [slope / 5, slope * 0.4, 0]), (0.5, [0.5, slope / 2 - 0.25, 0]):
        with pytest.warns(fastlr.RankWarning, match="columns 0, 1 are not unique"):
            model = fastlr.LinearRegression(bounds=(0, [upper, np.inf, np.inf])).fit(X, y)
        assert_allclose(model.coef_, expected, rtol=1e-11)


def test_effective_dof_counts_the_free_columns():
    X, Y = correlated(50, 6, 10, k=2)
    model = fastlr.Ridge([3.0, 30.0], bounds=NON_NEGATIVE).fit(X, Y)
    for target, alpha in enumerate(model.alpha):
        is_free = model.coef_[target] > 0
        free = fastlr.Ridge(alpha).fit(X[:, is_free], Y[:, target])
        assert not is_free.all()
        assert_allclose(model.coef_[target, is_free], free.coef_, rtol=1e-12)
        assert_allclose(model.effective_dof_[target], free.effective_dof_, rtol=1e-12)


@pytest.mark.filterwarnings("ignore::fastlr.RankWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("shape", [(50, 10), (240, 260)], ids=["moments", "working set"])
def test_effective_dof_without_a_penalty_is_the_rank_of_the_free_columns(shape, repeats, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = 5 * X[:, 0] - X[:, 2] + rng.normal(size=len(X))
    if repeats:
        X[:, 1] = X[:, 0]
    model = fastlr.Ridge(0.0, bounds=NON_NEGATIVE).fit(form(X), y)
    expected = 1 + np.linalg.matrix_rank(X[:, model.coef_ > 0])
    assert expected < min(shape)
    assert pickle.loads(pickle.dumps(model)).effective_dof_ == expected
    assert model.effective_dof_ == expected


def test_a_smooth_that_stays_non_negative():
    y = np.sin(np.linspace(0, 20, 300)) + np.random.default_rng(0).normal(size=300) / 4
    R = fastlr.difference_matrix(300, 2)
    model = fastlr.Tikhonov(100.0, R=R, fit_intercept=False, bounds=NON_NEGATIVE)
    expected = nnls(np.vstack([np.eye(300), 10 * R.toarray()]), np.r_[y, np.zeros(298)])[0]
    assert_allclose(model.fit(sparse.identity(300), y).coef_, expected, atol=1e-11)
    with pytest.raises(ValueError, match="at most about 4,000 columns"):
        model.set_params(R=fastlr.difference_matrix(6000)).fit(
            sparse.identity(6000), np.tile(y, 20)
        )


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((1, 0), r"are \(1, 0\): the lower is above the upper"),
        (([0, 2], 1), "bounds of column 1 are"),
        ((np.inf, np.inf), "no number is within"),
        ((np.nan, 1), "no number is within"),
        (([0, 0, 0], 1), "one for each of the 2 coefficients"),
        (0, "must be a pair"),
        ("ab", "must be a pair"),
    ],
)
def test_bad_bounds(bounds, message):
    for kind in fastlr.LinearRegression, fastlr.Ridge, fastlr.Lasso, fastlr.LassoCV:
        with pytest.raises(ValueError, match=message):
            kind(bounds=bounds).fit(*correlated(10, 2, 2))
