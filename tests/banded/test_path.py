import numpy as np
import pytest
from scipy import sparse

import fastlr
from tests.banded.oracle import exact_smooth, series
from tests.banded.problems import N, band
from tests.support.paths import assert_path_matches_refits, path_of


@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"penalize_intercept": True}])
@pytest.mark.parametrize("is_identity", [True, False])
def test_matches_refits(is_identity, params):
    rng, n = np.random.default_rng(0), N + ("penalize_intercept" in params)
    X = sparse.csr_array(np.eye(N)[::2] if is_identity else band(rng, 50, 4))
    model = fastlr.Tikhonov(R=fastlr.difference_matrix(n, 2), prior=rng.random(n), **params)
    Y, weights = rng.standard_normal((X.shape[0], 2)), rng.uniform(1, 3, X.shape[0])
    assert_path_matches_refits(model, X, Y, weights, [20.0])


@pytest.mark.parametrize("order", [2, 3])
def test_criteria_are_exact_at_both_ends(order, simd):
    n, alphas = 1500, np.array([0, 1e-12, 1.0, 1e15, 1e30])
    y, weights = series(n), np.arange(n) % 4 / 2
    model = fastlr.Tikhonov(R=fastlr.difference_matrix(n, order), fit_intercept=False)
    path = path_of(model, sparse.identity(n), y, weights)[1]
    dof, loo = np.transpose([exact_smooth(y, a or 1e-40, order, weights)[1:] for a in alphas])
    np.testing.assert_allclose(path.loo_squares(alphas), loo, rtol=1e-9)
    np.testing.assert_allclose(path.n_rows - path.residual_dof(alphas), dof, rtol=1e-9)
    ends = path.n_rows - path.residual_dof(np.array(path.alpha_range()))
    np.testing.assert_allclose(ends, [path.n_rows, order], rtol=1e-4)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"criterion": "gcv"},
        {"criterion": "lcurve"},
        {"criterion": "discrepancy", "noise_std": 1.0},
        {"cv": [(np.arange(0, 120, 2), np.arange(1, 120, 2))]},
    ],
)
def test_the_search_agrees_with_that_on_the_moments(params):
    y, weights = series(120), np.arange(120) % 11 > 0
    model = fastlr.TikhonovCV(R=fastlr.difference_matrix(120, 2), fit_intercept=False, **params)
    expected = model.fit(np.eye(120), y, weights).alpha_
    assert model.fit(sparse.identity(120), y, weights).alpha_ == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("criterion", ["gcv", "loo"])
def test_a_long_search_recovers_the_signal(criterion):
    n = 20_000
    model = fastlr.TikhonovCV(R=fastlr.difference_matrix(n, 2), criterion=criterion)
    with pytest.warns(fastlr.RankWarning, match="fit_intercept=False") as caught:
        model.fit(sparse.identity(n), series(n))
    assert len(caught) == 1
    errors = model.coef_ + model.intercept_ - 300 - 5 * np.sin(np.linspace(0, 9, n))
    assert np.sqrt((errors**2).mean()) < 0.05


def test_a_row_that_alone_decides_a_direction_has_no_error():
    model = fastlr.Tikhonov(R=fastlr.difference_matrix(200, 2), fit_intercept=False)
    path = path_of(model, sparse.identity(200), series(200), np.arange(200) % 100 == 7)[1]
    assert np.isnan(path.loo_squares(np.array([1e-3, 1.0, 1e12]))).all()


def far_apart(order, step, cluster=0):
    """A noisy line that is seen once in every `step` points, and at the first `cluster`."""
    n = 10 * step
    y = np.arange(n) / n + 0.1 * np.random.default_rng(0).standard_normal(n)
    weights = ((np.arange(n) % step == 0) | (np.arange(n) < cluster)).astype(float)
    model = fastlr.TikhonovCV(R=fastlr.difference_matrix(n, order), fit_intercept=False)
    return model, (sparse.identity(n), y, weights)


@pytest.mark.parametrize("criterion", ["loo", "gcv"])
def test_the_search_goes_on_where_long_gaps_make_it_rest(criterion):
    model, rows = far_apart(3, 300)
    found = model.set_params(criterion=criterion).fit(*rows).cv_errors_.min()
    scanned = model.set_params(alphas=np.geomspace(1, 1e30, 16)).fit(*rows).cv_errors_.min()
    assert found <= scanned * (1 + 1e-4)


@pytest.mark.parametrize(("order", "step", "cluster"), [(3, 300, 0), (3, 300, 20), (4, 500, 0)])
def test_small_alphas_across_long_gaps(order, step, cluster):
    model, (X, y, weights) = far_apart(order, step, cluster)
    alphas = [1e-17, 1e-8, 1e3]
    expected = [exact_smooth(y, alpha, order, weights)[2] / weights.sum() for alpha in alphas]
    found = model.set_params(alphas=alphas).fit(X, y, weights).cv_errors_
    np.testing.assert_allclose(found, expected, rtol=1e-7)
    limits = model.set_params(alphas=[1e-30, 1e-8], criterion="gcv").fit(X, y, weights).cv_errors_
    assert limits[0] == pytest.approx(limits[1], rel=1e-6)


@pytest.mark.parametrize("criterion", ["loo", "gcv"])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_points_that_a_polynomial_joins_leave_nothing_to_score(order, criterion):
    model, (X, y, _) = far_apart(order, 30)
    weights = np.isin(np.arange(300), [5, 50, 170, 200][:order])
    for alphas in (None, [1e-6, 1.0, 1e20]):
        with pytest.raises(ValueError, match="is undefined"):
            model.set_params(alphas=alphas, criterion=criterion).fit(X, y, weights)


def test_the_rounding_of_redundant_rows_is_not_searched():
    rng, steps = np.random.default_rng(0), np.diff(np.eye(120), axis=0)
    R, y = steps.T @ (rng.uniform(1, 2, (119, 1)) * steps), rng.standard_normal(120)
    model = fastlr.TikhonovCV(R=R, fit_intercept=False).fit(sparse.identity(120), y - y.mean())
    assert model.effective_dof_ > 1 - 1e-6  # a constant is free, though shrinking it would pay
