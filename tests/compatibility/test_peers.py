"""What docs/migrating.md says of scikit-learn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from statsmodels.nonparametric.kernel_regression import KernelReg
from statsmodels.regression.rolling import RollingOLS

import fastlr
from tests.inference.oracle import noisy_line
from tests.support.quantiles import t_quantile

X, y, w = noisy_line()
A = sm.add_constant(X)
x = np.sort(X[:, 0])
curve = np.sin(2 * x) + 0.3 * np.random.default_rng(1).standard_t(3, 60)


@pytest.mark.parametrize("weights", [None, w])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("LinearRegression", []), ("Ridge", [3.0]), ("RidgeCV", [np.logspace(-2, 2, 20)])],
)
def test_scikit_learn(name, arguments, weights):
    ours, theirs = (getattr(m, name)(*arguments).fit(X, y, weights) for m in (fastlr, linear_model))
    assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], rtol=1e-10)


def test_the_alpha_of_stochastic_descent():
    theirs = linear_model.SGDRegressor(alpha=0.2, max_iter=3000, tol=None, random_state=0)
    ours = fastlr.GradientDescent(batch_size=1, alpha=0.2 * 60, random_state=0)
    assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, rtol=0.02)


def test_summary():
    ours, theirs = fastlr.LinearRegression().fit(X, y, w).summary(), sm.WLS(y, A, w).fit()
    limits = theirs.params[:, None] + np.outer(theirs.bse, [-1, 1]) * t_quantile(0.975, 56)
    assert_allclose(limits, theirs.conf_int(), rtol=1e-8)  # as accurate as SciPy's own quantile
    expected = np.c_[theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, limits]
    assert_allclose(ours.to_frame(), expected, rtol=1e-10)
    assert_allclose([ours.aic, ours.bic], [theirs.aic + 2, theirs.bic + np.log(60)], rtol=1e-12)


def test_influence():
    ours = fastlr.LinearRegression().fit(X, y).influence(X, y)
    theirs = sm.OLS(y, A).fit().get_influence()
    assert_allclose(ours.leverage, theirs.hat_matrix_diag, rtol=1e-10)
    assert_allclose(ours.cooks_distance, theirs.cooks_distance[0], rtol=1e-10)
    assert_allclose(ours.studentized_residuals, theirs.resid_studentized_external, rtol=1e-10)


def test_rolling():
    ours, theirs = fastlr.fit_rolling(X, y, 20, min_rows=20), RollingOLS(y, A, 20).fit()
    assert_allclose([ours.coefficients, ours.std_errors], [theirs.params, theirs.bse], rtol=1e-9)


@pytest.mark.parametrize(("iterations", "atol"), [(0, 1e-12), (3, 1e-6)])
def test_lowess(iterations, atol):
    ours = fastlr.Loess(0.4, degree=1, robust_iterations=iterations).fit(x[:, None], curve)
    theirs = sm.nonparametric.lowess(curve, x, 0.4, iterations, return_sorted=False)
    assert_allclose(ours.predict(x[:, None]), theirs, rtol=0, atol=atol)


def test_kernel_regression():
    ours = fastlr.LocalRegression(0.8, standardize=False).fit(X[:, :2], y).predict(X[:, :2])
    assert_allclose(ours, KernelReg(y, X[:, :2], "cc", bw=[0.8, 0.8]).fit()[0], rtol=1e-9)
    chosen = fastlr.LocalRegression().fit(x[:, None], curve).bandwidth_
    assert_allclose(chosen, KernelReg(curve, x, "c", bw="cv_ls").bw[0], rtol=0.01)


def test_hodrick_prescott():
    model = fastlr.Tikhonov(1600, R=fastlr.difference_matrix(60, 2), fit_intercept=False)
    trend = sm.tsa.filters.hpfilter(y, 1600)[1]
    assert_allclose(model.fit(sparse.identity(60), y).coef_, trend, rtol=1e-10)
