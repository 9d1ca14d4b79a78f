import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, RankWarning, Ridge, Tikhonov, difference_matrix
from fastlr._input.data import check_training_data
from fastlr._solve.gram import fit_by_moments
from fastlr._solve.problem import Objective
from tests.penalised.oracle import Exact
from tests.penalised.problems import DESIGNS, INTERCEPTS, PENALTIES, noisy, problem
from tests.support.exact import coefficients, scaled_error
from tests.support.hard_cases import assert_hard_case, hard_cases
from tests.support.interrupt import assert_interruptible
from tests.support.reference import reference_cases
from tests.support.sklearn_checks import assert_passes_sklearn_checks


def assert_exact(alpha, X, y, w, parameters, tolerance=1e-13):
    model, exact = Tikhonov(alpha, **parameters).fit(X, y, w), Exact(X, y, w, **parameters)
    assert scaled_error(coefficients(model), exact.theta(alpha).astype(float), X) < tolerance
    assert model.effective_dof_ == pytest.approx(float(exact.dof(alpha)), rel=10 * tolerance, abs=0)


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("columns", DESIGNS)
def test_against_exact_arithmetic(columns, penalty, intercept):
    for alpha in (2.0**-130, 0.75, 2.0**130):
        assert_exact(alpha, *problem(columns, penalty, intercept))


@pytest.mark.parametrize("alpha", [1e-20, 3.0, 1e20])
@pytest.mark.parametrize("columns", ["plain", "collinear", "offsets"])
def test_prior_under_every_instruction_set(simd, columns, alpha):
    for penalty, intercept in (("identity", "free"), ("differences", "penalised")):
        X, y, w, parameters = problem(columns, penalty, intercept)
        prior = np.cos(np.arange(5 + (intercept == "penalised")))
        assert_exact(alpha, X, y, w, {**parameters, "prior": prior})


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "w_unit", "r_unit", "alpha"),
    [
        (1e150, 1e150, 1, 1, 1e300),
        (1e-200, 1, 1, 1, 1.0),
        (1e200, 1e200, 1, 1e200, 1.0),
        (1, 1, 1e-300, 1, 1e-300),
        (1, 1, 1, 1e-170, 1e300),
        (1, 1e-250, 1, 1e160, 1e-320),
    ],
)
def test_extreme_magnitudes(x_unit, y_unit, w_unit, r_unit, alpha):
    X, y, w, _ = problem("plain")
    arguments, R = (X * x_unit, y * y_unit, w * w_unit), np.eye(5) * r_unit
    found = coefficients(Tikhonov(alpha, R=R).fit(*arguments))
    assert_allclose(found, Exact(*arguments, R=R).theta(alpha).astype(float), rtol=1e-13)


@pytest.mark.parametrize("offset", [0.0, 1e4])
def test_many_rows(offset):
    X, y = noisy(20_000, 6)
    X[:, 5] = X[:, 4] + 1e-7 * X[:, 5]
    for alpha in (1e-9, 1e3):
        assert_exact(alpha, X + offset, y, None, {"prior": np.ones(6)}, 1e-11)


def test_a_well_penalised_collinear_fit_is_accepted_from_the_fast_pass():
    X, y = noisy(20_000, 6)
    X[:, 5] = X[:, 4]
    data = check_training_data(X, y, None, Ridge())
    assert fit_by_moments(data, Objective(True, 1e3)).relied_on_penalty
    assert not fit_by_moments(data, Objective(True, 1e-3)).relied_on_penalty


@pytest.mark.parametrize("alpha", [1e-40, 1e-25, 1e-14])
def test_noise_directions_are_zeroed_before_the_penalty(alpha):
    X, y = noisy(40, 4)
    X[:, 2], X[:, 3] = X[:, 0] + 1000, 0.1 + 1e-17 * X[:, 3]
    with pytest.warns(RankWarning):
        least = LinearRegression().fit(X, y)
    model = Ridge(alpha).fit(X, y)
    assert_allclose(coefficients(model), coefficients(least), rtol=1e-11, atol=1e-15)
    assert model.effective_dof_ == pytest.approx(3)


def test_special_cases_share_their_code():
    X, y = noisy(30, 4)
    assert_array_equal(Ridge(0).fit(X, y).coef_, LinearRegression().fit(X, y).coef_)
    assert_array_equal(Ridge(2).fit(X, y).coef_, Tikhonov(2).fit(X, y).coef_)
    assert Ridge(0).fit(X, y).effective_dof_ == 5
    for R in (np.zeros((2, 4)), np.zeros((0, 4)), sparse.csr_array((3, 4))):
        assert_allclose(Tikhonov(R=R).fit(X, y).coef_, Ridge(0).fit(X, y).coef_, rtol=1e-14)


@pytest.mark.parametrize("alpha", [1e-9, 1.0, 1e9])
def test_a_shared_null_space_gives_the_smallest_norm(alpha):
    X, y = noisy(20, 5)
    X[:, :4] -= X[:, :4].mean(axis=1, keepdims=True)  # their sum is zero, to rounding
    R, prior = np.diff(np.eye(5)[:4], axis=0), np.arange(5.0)
    with pytest.warns(RankWarning, match="columns 0, 1, 2, 3 are") as caught:
        model = Tikhonov(alpha, R=R, prior=prior).fit(X, y)
    assert len(caught) == 1
    basis = np.eye(5)[:, 1:] - np.outer(np.eye(5)[0], [1, 1, 1, 0])  # of the zero-sum slopes
    inner = np.linalg.lstsq(R @ basis, R @ prior, rcond=None)[0]
    theta = Exact(X @ basis, y, R=R @ basis, prior=inner).theta(alpha).astype(float)
    assert_allclose(model.coef_, basis @ theta[1:], rtol=1e-9)


def test_smoothing_with_an_intercept_says_what_to_do():
    with pytest.warns(RankWarning, match="fit_intercept=False"):
        model = Tikhonov(R=difference_matrix(3)).fit(np.eye(3), [0, 4, 0])
    assert_allclose(model.predict(np.eye(3)), [1, 2, 1])
    assert model.coef_.sum() == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize("alpha", [1.0, 1e30])
def test_many_targets_each_with_a_prior(alpha):
    X, Y = noisy(30, 4, k=3)
    R, priors = difference_matrix(4), np.arange(12.0).reshape(3, 4) ** 2
    model = Tikhonov(alpha, R=R, prior=priors).fit(X, Y)
    for t in range(3):
        theta = Exact(X, Y[:, t], R=R, prior=priors[t]).theta(alpha).astype(float)
        assert_allclose(np.r_[model.intercept_[t], model.coef_[t]], theta, rtol=1e-13)


def test_streams_merges_and_pickles():
    X, y, w, parameters = problem("collinear", "differences")
    whole = Tikhonov(2, **parameters).fit(X, y, w)
    first = Tikhonov(2, **parameters).partial_fit(X[:5], y[:5], w[:5])
    assert first.effective_dof_ < whole.effective_dof_
    first.merge(Tikhonov(2, **parameters).fit(X[5:], y[5:], w[5:]))
    parameters["R"].data[:] = 0  # the fit keeps its own copy
    loaded = pickle.loads(pickle.dumps(first))
    assert loaded.effective_dof_ == pytest.approx(whole.effective_dof_, rel=1e-13)
    assert_allclose(loaded.coef_, whole.coef_, rtol=1e-13)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": -1}, "alpha must be a finite, non-negative"),
        ({"alpha": np.nan}, "alpha must be a finite"),
        ({"alpha": np.inf}, "alpha must be a finite"),
        ({"R": np.eye(3)}, "2 columns.*none for the intercept"),
        ({"R": np.eye(2), "penalize_intercept": True}, "3 columns.*one for the intercept"),
        ({"R": [[1, np.nan]]}, "R"),
        ({"prior": [1.0]}, "prior must have 2 entries"),
        ({"penalize_intercept": True, "fit_intercept": False}, "needs fit_intercept"),
    ],
)
def test_bad_parameters_leave_the_fit(parameters, message):
    X, y = noisy(9, 2)
    model = Tikhonov().fit(X, y)
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, y)
    assert model.coef_ is before


@pytest.mark.parametrize("order", [0, 1, 2, 5, 7])
def test_difference_matrix(order):
    assert_array_equal(difference_matrix(7, order).toarray(), np.diff(np.eye(7), order, axis=0))


@pytest.mark.parametrize("arguments", [(0, 0), (3, -1), (3, 4), (2.5, 1), (99, 57)])
def test_bad_difference_matrix(arguments):
    with pytest.raises(ValueError, match="must be"):
        difference_matrix(*arguments)


@pytest.mark.parametrize(
    "case", reference_cases("r.json", "ridge") + reference_cases("r.json", "tikhonov")
)
def test_against_r(case):
    for i, alpha in enumerate(case["alphas"]):
        model = Tikhonov(alpha, R=case.get("R"), fit_intercept=case["fit_intercept"])
        model.fit(case["X"], case["y"], case.get("weights"))
        assert_allclose(coefficients(model), case["expected"]["coefficients"][i], rtol=1e-8)
        assert_allclose(model.predict(case["query"]), case["expected"]["query_fit"][i], rtol=1e-9)
        assert model.effective_dof_ == pytest.approx(case["expected"]["edf"][i], rel=1e-9)


@pytest.mark.parametrize("case", hard_cases("Ridge", "Tikhonov", "RidgeCV", "TikhonovCV"))
def test_hard_cases(case):
    assert_hard_case(case)


@pytest.mark.parametrize("estimator", [Ridge, Tikhonov])
def test_sklearn_checks(estimator):
    assert_passes_sklearn_checks(estimator())


@pytest.mark.system
def test_ctrl_c():
    """Few rows, so that the time goes on the solve; `partial_fit` keeps them off the wide route."""
    X, y = noisy(20, 2200)
    model = Tikhonov(1e30, R=difference_matrix(2200)).partial_fit(X, y)
    assert_interruptible(lambda: model.coef_, after=1.0)
