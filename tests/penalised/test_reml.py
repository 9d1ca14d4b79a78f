"""`criterion="reml"`, against mgcv and against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import fastlr
from fastlr.exceptions import RankWarning
from tests.penalised.posterior_oracle import by_definition
from tests.penalised.route_problems import every_problem, problem
from tests.support.exact import coefficients
from tests.support.reference import real_table, reference_cases


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("case", reference_cases("tables.json", "reml"))
def test_against_mgcv(case, form):
    table = real_table(case["data"]).dropna(subset=[case["y"]])
    if case["order"]:
        X, R = np.eye(len(table)), fastlr.difference_matrix(len(table), case["order"])
        model = fastlr.TikhonovCV(R=R, criterion="reml", fit_intercept=False)
    else:
        X, model = table[case["x"]].to_numpy(float), fastlr.RidgeCV(criterion="reml")
    summary = model.fit(form(X), table[case["y"]]).summary()
    found = {
        "alpha": model.alpha_,
        "coefficients": coefficients(model),
        "std_errors": summary.std_errors,
        "effective_dof": model.effective_dof_,
        "sigma": summary.sigma,
    }
    for name, expected in case["expected"].items():
        assert_allclose(found[name], expected, rtol=1e-5, err_msg=name)


@every_problem
def test_the_criterion_follows_the_definition(route, setting):
    X, y, weights, arguments = problem(route, setting)
    alphas = [30.0, 0.1, 2.0, 1e4]
    model = fastlr.TikhonovCV(alphas, criterion="reml", **arguments).fit(X, y, weights)
    expected = np.array([by_definition(model, alpha, X, y, weights)[3] for alpha in alphas])
    assert_allclose(model.cv_errors_ - model.cv_errors_[0], expected - expected[0], atol=1e-7)
    assert model.alpha_ == alphas[expected.argmin()]


@pytest.mark.parametrize("route", ["dense", "dependent", "banded"])
def test_the_search_finds_the_maximum(route):
    X, y, weights, arguments = problem(route, "plain")
    model = fastlr.TikhonovCV(criterion="reml", **arguments).fit(X, y, weights)
    best = optimize.minimize_scalar(
        lambda at: by_definition(model, np.exp(at), X, y, weights)[3], (-1, 1), tol=1e-6
    )
    assert_allclose(model.alpha_, np.exp(best.x), rtol=1e-4)
    assert model.alpha_ == model.alphas_[model.cv_errors_.argmin()]


@pytest.mark.parametrize("repeats", [1, 2])
def test_banded_and_dense_agree_on_the_constant(repeats):
    """Here with gaps, an intercept that the identity repeats, and rows of R that repeat others."""
    rng = np.random.default_rng(0)
    y, weights = rng.standard_normal(100).cumsum(), rng.random(100) < 0.9
    R = sparse.vstack([fastlr.difference_matrix(100, 2)] * repeats)
    with pytest.warns(RankWarning):
        dense, banded = (
            fastlr.TikhonovCV([0.1, 10, 1e14], R=R, criterion="reml").fit(X, y, weights).cv_errors_
            for X in (np.eye(100), sparse.identity(100))
        )
    assert_allclose(banded, dense, atol=1e-7)
    assert abs(dense[-1]) < 1e-5  # the criterion is measured from its limit at infinite alpha


@pytest.mark.parametrize("route", ["dense", "banded"])
def test_alpha_zero_is_infinitely_unlikely(route):
    X, y, _, arguments = problem(route, "no intercept")
    model = fastlr.TikhonovCV([0, 1e9], criterion="reml", **arguments).fit(X, y)
    assert (model.alpha_, model.cv_errors_[0]) == (1e9, np.inf)


def test_targets_with_nothing_to_fit_or_no_noise():
    X = problem("dense", "plain")[0]
    assert not fastlr.RidgeCV(criterion="reml").fit(X, np.full(60, 3.0)).coef_.any()
    assert_allclose(fastlr.RidgeCV(criterion="reml").fit(X, X.sum(axis=1)).coef_, 1, rtol=1e-9)
    with pytest.raises(ValueError, match="REML is undefined"):
        fastlr.RidgeCV(criterion="reml").fit(X[:1], [1.0])


def test_on_dask_with_an_alpha_for_each_target():
    array = pytest.importorskip("dask.array")
    X, Y, _, _ = problem("dense", "plain", n_targets=3)
    model = fastlr.RidgeCV(criterion="reml", alpha_per_target=True)
    expected = model.fit(X, Y).alpha_, model.coef_
    model.fit(array.from_array(X, (25, -1)), array.from_array(Y, (25, -1)))
    assert_allclose(model.alpha_, expected[0], rtol=1e-7)
    assert_allclose(model.coef_, expected[1], rtol=1e-6)
