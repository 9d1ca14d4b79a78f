"""`summary` and `predict_interval` of the penalised classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr.exceptions import NotFittedError, RankWarning
from tests.compatibility.record import PICKLES
from tests.penalised.posterior_oracle import by_definition, exact_posterior
from tests.penalised.route_problems import every_problem, problem
from tests.support.exact import coefficients, design
from tests.support.quantiles import t_quantile


@every_problem
def test_every_route_follows_the_definition(route, setting):
    X, y, weights, arguments = problem(route, setting)
    model = fastlr.Tikhonov(3.0, **arguments).fit(X, y, weights)
    covariance, sigma, dof, _ = by_definition(model, 3.0, X, y, weights)
    summary, errors = model.summary(level=0.9), np.sqrt(covariance.diagonal())
    assert_allclose([summary.sigma, summary.df_residual], [sigma, dof], rtol=1e-9)
    assert_allclose(summary.std_errors, errors, rtol=1e-9)
    t = t_quantile(0.95, dof)
    assert_allclose(summary.conf_int.T, coefficients(model) + np.outer([-t, t], errors), atol=1e-7)
    if route in ("dense", "sparse", "dependent"):
        assert_allclose(summary.covariance, covariance, rtol=1e-8)
    else:
        assert summary.covariance is None
    assert np.isnan([*summary.t_values, *summary.p_values, summary.f_p_value]).all()
    assert "no tests" in repr(summary)
    centre = np.average(y, weights=weights) * model.fit_intercept
    assert_allclose(summary.r_squared, 1 - sigma**2 * dof / (weights @ (y - centre) ** 2))

    # Rows of the fit, an empty one, and one that spans every column.
    rows = np.vstack([sparse.csr_array(X)[:5].toarray(), np.outer([0, 1], np.ones(X.shape[1]))])
    A = np.column_stack([np.ones((len(rows), int(model.fit_intercept))), rows])
    margin = t * np.sqrt(((A @ covariance) * A).sum(axis=1) + sigma**2 / 4)
    for query in rows, sparse.csr_array(rows):
        limits = model.predict_interval(query, level=0.9, sample_weight=4.0)
        assert_allclose(limits.T, model.predict(rows) + np.outer([-1, 1], margin), rtol=1e-7)
    with pytest.raises(ValueError, match="needs the sample_weight"):
        model.predict_interval(rows)
    loaded = pickle.loads(pickle.dumps(model))
    assert b"_inference" not in pickle.dumps(model)
    assert_allclose(loaded.summary().std_errors, errors, rtol=1e-9)


@pytest.mark.parametrize("alpha", [1e-14, 1.0, 1e14])
@pytest.mark.parametrize("kind", ["ill", "offset", "twins", "few rows", "units", "extreme"])
@pytest.mark.parametrize("order", [0, 2])
def test_hard_designs_keep_nine_digits(kind, alpha, order):
    rng = np.random.default_rng(1)
    X = design(rng, 20, 5, 1e8 if kind == "ill" else 3)
    if kind == "offset":
        X += 1e9
    elif kind == "twins":
        X[:, 1] = X[:, 0]
    elif kind == "few rows":
        X = X[:5]
    elif kind == "units":
        X *= np.geomspace(1e-8, 1e8, 5)
    y, scale = rng.standard_normal(len(X)), 2.0**400 if kind == "extreme" else 1.0
    X, R = X * scale, fastlr.difference_matrix(5, order) if order else None
    model = fastlr.Tikhonov(alpha * scale**2, R=R).fit(X, y)
    query = np.vstack([X[:2], X[0] + scale])
    sigma, dof, errors, at_query = exact_posterior(model, X, y, query=query)
    summary = model.summary()
    assert_allclose(summary.df_residual, dof, rtol=1e-9)
    assert_allclose([summary.sigma, *summary.std_errors], [sigma, *errors], rtol=1e-9)
    assert_allclose(
        model._posterior_.fitted_scales(model._check_query(query).X) * sigma, at_query, rtol=1e-9
    )


@pytest.mark.parametrize(("alpha", "spread"), [(1e-9, 1), (1e9, 1), (1.0, 1e7)])
def test_wide_variances_that_cancel(alpha, spread):
    """The columns are padded with zeros, which change nothing but the route."""
    rng = np.random.default_rng(2)
    X, y = 5 + rng.standard_normal((5, 8)) * np.geomspace(spread, 1, 8), rng.standard_normal(5)
    padded = np.pad(X, ((0, 0), (0, 200)))
    model = fastlr.Ridge(alpha).fit(padded, y)
    sigma, dof, errors, at_rows = exact_posterior(model, X, y, query=X)
    summary = model.summary()
    assert summary.covariance is None
    assert_allclose([summary.sigma, summary.df_residual], [sigma, dof], rtol=1e-9)
    assert_allclose(summary.std_errors, np.r_[errors, [sigma / alpha**0.5] * 200], rtol=1e-9)
    assert_allclose(
        model._posterior_.fitted_scales(model._check_query(padded).X) * sigma, at_rows, rtol=1e-9
    )


def test_a_penalised_intercept_beside_huge_columns():
    X, y, _, _ = problem("dense", "plain")
    model = fastlr.Ridge(1e80, penalize_intercept=True).fit(X * 1e40, y)
    assert_allclose(model.summary().std_errors, exact_posterior(model, X * 1e40, y)[2], rtol=1e-9)


def test_no_penalty_gives_the_errors_of_least_squares():
    X, y, weights, _ = problem("dense", "plain")
    ours, plain = (each.fit(X, y, weights) for each in (fastlr.Ridge(0), fastlr.LinearRegression()))
    for name in "covariance", "conf_int", "sigma", "adj_r_squared", "log_likelihood", "aic", "bic":
        assert_allclose(getattr(ours.summary(), name), getattr(plain.summary(), name), rtol=1e-11)
    assert_allclose(*(each.predict_interval(X, sample_weight=1.0) for each in (ours, plain)))


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_what_nothing_determines_is_nan(alpha):
    X, y, _, _ = problem("dependent", "plain")
    R = np.eye(7)[1:6]
    with pytest.warns(RankWarning):
        model = fastlr.Tikhonov(alpha, R=R).fit(X, y)
    reduced = fastlr.Tikhonov(alpha, R=R[:, :6]).fit(X[:, :6], y)
    expected = np.r_[reduced.summary().std_errors, np.nan]
    expected[1] = np.nan
    assert_allclose(model.summary().std_errors, expected, rtol=1e-9)
    query = X[:3].copy()
    query[2, 0] += 1e-3
    with pytest.warns(RankWarning, match="1 of 3 rows"):
        limits = model.predict_interval(query)
    assert_allclose(limits, [*reduced.predict_interval(X[:2, :6]), [np.nan] * 2], rtol=1e-9)


@pytest.mark.parametrize("route", ["dense", "wide", "banded"])
def test_a_stream_has_the_summary_of_all_its_rows(route):
    X, y, weights, arguments = problem(route, "prior")
    model, other = fastlr.Tikhonov(3.0, **arguments), fastlr.Tikhonov(3.0, **arguments)
    expected = model.fit(X, y, weights).summary().std_errors
    model.fit(X[:12], y[:12], weights[:12]).summary()
    model.partial_fit(X[12:14], y[12:14], weights[12:14]).summary()
    model.merge(other.partial_fit(X[14:], y[14:], weights[14:]))
    assert_allclose(model.summary().std_errors, expected, rtol=1e-9)
    assert_allclose(model.summary(X, y, weights).std_errors, expected, rtol=1e-9)
    with pytest.raises(ValueError, match="not the data"):
        model.summary(X, y)


def test_a_chosen_alpha_has_the_summary_of_that_alpha():
    X, y, _, _ = problem("dense", "plain")
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = fastlr.RidgeCV(cv=3).fit(frame, y)
    summary, expected = model.summary(), fastlr.Ridge(model.alpha_).fit(X, y).summary()
    assert summary.names == ["intercept", *"abcdefg"]
    assert_allclose(summary.covariance, expected.covariance, rtol=1e-9)
    assert np.isnan(summary.test("a").p_value)


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV", "Tikhonov", "TikhonovCV", "banded", "wide"])
def test_released_pickles_have_summaries(name):
    model = pickle.loads((PICKLES / "format_1" / f"{name}.pickle").read_bytes())
    summary = model.summary()
    assert_allclose(summary.coefficients, coefficients(model), rtol=1e-9)
    assert_allclose(summary.n_obs - summary.df_residual, model.effective_dof_, rtol=1e-9)
    assert (summary.std_errors > 0).all()


def test_a_very_wide_fit_keeps_no_copy_of_its_rows():
    rng = np.random.default_rng(3)
    X, y = rng.standard_normal((6, 4200)), rng.standard_normal(6)
    model = fastlr.Ridge(5e3).fit(X, y)
    state = pickle.dumps(model)
    assert len(state) < X.nbytes / 2
    expected, loaded = model.predict_interval(X[:2]), pickle.loads(state)
    with pytest.raises(ValueError, match=r"Call summary\(X, y\)"):
        loaded.predict_interval(X[:2])
    loaded.summary(X, y)
    assert_array_equal(loaded.predict_interval(X[:2]), expected)


def test_the_pickle_of_a_very_wide_sparse_fit_holds_no_rows():
    X = sparse.random(6, 4200, density=0.1, format="csr", random_state=0)
    y = np.random.default_rng(3).standard_normal(6)
    state = pickle.dumps(fastlr.Ridge().fit(X, y))
    assert X.data[:2].tobytes() not in state
    assert y.tobytes() not in state


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("was_used", [False, True])
def test_a_very_wide_fit_notices_other_rows(offset, was_used):
    rng = np.random.default_rng(3)
    X, y = rng.standard_normal((7, 4200)), offset + rng.standard_normal(7)
    X[6], weights = np.nan, np.arange(7) < 6
    original, model = X.copy(), fastlr.Ridge(5e3).fit(X, y, weights)
    expected = fastlr.Ridge(5e3).fit(X[:6], y[:6]).summary().std_errors
    if was_used:
        model.summary()
        with fastlr.config(simd="baseline"):  # other rounding is no change
            assert_allclose(model.summary().std_errors, expected, rtol=1e-9)
    X[0, 0] += 1
    with pytest.raises(ValueError, match="X has been changed"):
        model.predict_interval(original[:2])
    with pytest.raises(ValueError, match="not the data"):
        model.summary(original, 2 * y - y[:6].mean(), weights)
    assert_allclose(model.summary(original, y, weights).std_errors, expected, rtol=1e-9)


def test_absorbed_effects_count_as_free_dummies():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.standard_normal((30, 3)), columns=list("yab"))
    frame["g"] = np.arange(30) % 3
    summary = fastlr.fit_formula("y ~ a + b | g", frame, fastlr.Ridge(5.0)).summary()
    dummies = fastlr.Tikhonov(5.0, R=np.eye(5)[:2], fit_intercept=False)
    expected = dummies.fit(np.c_[frame.a, frame.b, np.eye(3)[frame.g]], frame.y).summary()
    assert_allclose(summary.conf_int, expected.conf_int[:2], rtol=1e-9)
    assert "Without an intercept" in str(expected)
    assert "Without an intercept" not in str(summary)


def test_refusals():
    X, Y, _, _ = problem("dense", "plain", n_targets=2)
    with pytest.raises(NotFittedError):
        fastlr.Ridge().summary()
    with pytest.raises(ValueError, match="one target"):
        fastlr.Ridge().fit(X, Y).predict_interval(X)
    model = fastlr.Ridge().fit(X, Y[:, 0])
    with pytest.raises(ValueError, match="only posterior"):
        model.summary(X, Y[:, 0], cov="HC1")
    with pytest.raises(ValueError, match="both X and y"):
        model.summary(X)
    with pytest.raises(ValueError, match="level"):
        model.summary(level=95)
    with pytest.raises(ValueError, match="NaN"):
        model.predict_interval(X * np.nan)


def test_intervals_cover_when_the_penalty_is_the_prior():
    """The standard error of each share is about 0.004."""
    rng, hits = np.random.default_rng(4), []
    X = design(rng, 60, 10, 30)
    for _ in range(400):
        slopes = rng.standard_normal(10) / np.sqrt(8)
        y = X @ slopes + rng.standard_normal(60)
        model = fastlr.Ridge(8.0).fit(X[:40], y[:40])
        limits = np.vstack([model.summary().conf_int[1:], model.predict_interval(X[40:])])
        truth = np.r_[slopes, y[40:]]
        hits.append((limits[:, 0] < truth) & (truth < limits[:, 1]))
    assert_allclose(
        [np.mean(hits, axis=0)[part].mean() for part in np.s_[:10, 10:]], 0.95, atol=0.012
    )


def test_an_unseen_level_has_its_prior_variance():
    X, y, _, _ = problem("dense", "plain")
    frame = pd.DataFrame({"x": X[:, 0], "g": pd.Categorical(list("abc") * 20)})
    dummies = np.column_stack([X[:, 0], np.tile(np.eye(3, 4), (20, 1))])
    new = pd.DataFrame({"x": [1.0, 2.0], "g": ["b", "d"]})
    model = fastlr.Ridge(2.0).fit(frame, y)
    assert model.summary().names == ["intercept", "x", "g[a]", "g[b]", "g[c]"]
    expected = (
        fastlr.Ridge(2.0).fit(dummies, y).predict_interval([[1, 0, 1, 0, 0], [2, 0, 0, 0, 1]])
    )
    assert_allclose(model.predict_interval(new), expected, rtol=1e-10)


def test_only_an_active_bound_prevents_a_summary():
    X, y, _, _ = problem("dense", "plain")
    loose = fastlr.Ridge(bounds=(-100, 100)).fit(X, y)
    assert_allclose(loose.summary().std_errors, fastlr.Ridge().fit(X, y).summary().std_errors)
    with pytest.raises(ValueError, match="at one of its bounds"):
        fastlr.Ridge(bounds=(0, 0.1)).fit(X, y).summary()


def test_a_fit_by_iteration_uses_its_moments_if_they_can_be_held():
    rng = np.random.default_rng(5)

    def iterated(m, p):
        columns = rng.integers(p, size=(m, 3)).ravel()
        X = sparse.csr_array((np.ones(3 * m), (np.arange(3 * m) // 3, columns)), (m, p))
        y = rng.standard_normal(m)
        model = fastlr.Ridge(2.0).fit(X, y)
        assert model._fit_.routed.effective_dof is None
        return model, X, y

    model, X, y = iterated(1500, 1000)
    dense = fastlr.Ridge(2.0).fit(X.toarray(), y)
    assert np.abs(model.summary().covariance - dense.summary().covariance).max() < 1e-12
    model, X, y = iterated(60_000, 60_000)
    with pytest.raises(ValueError, match="would not fit in memory"):
        model.summary()
    with pytest.raises(MemoryError, match="pass cv=5"):
        fastlr.RidgeCV(criterion="reml").fit(X, y)
