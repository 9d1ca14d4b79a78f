import copy
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import fastlr
from fastlr import LinearRegression
from fastlr._solve.factored import Factored
from tests.inference.oracle import exact_errors, noisy_line
from tests.streams.chunks import cut, streamed
from tests.support.exact import design
from tests.support.reference import reference_cases


def fit_in_chunks(X, y, chunks, **params):
    model = LinearRegression(**params)
    return model.fit(X, y) if chunks == 1 else streamed(model, cut(chunks, X, y))


@pytest.mark.parametrize("case", reference_cases("r.json", "lm"))
def test_agrees_with_r(case, simd):
    data, level, expected = (case["X"], case["y"], case["weights"]), case["level"], case["expected"]
    model = LinearRegression(fit_intercept=case["fit_intercept"]).fit(*data)
    summary, influence = model.summary(level=level), model.influence(*data)
    ours = {"confint": "conf_int", "nobs": "n_obs", "log_lik": "log_likelihood"}
    rows = expected["influence_rows"]
    found = {
        "hatvalues": influence.leverage[rows],
        "cooks_distance": influence.cooks_distance[rows],
        "query_fit": model.predict(case["query"]),
    }
    for kind in ("confidence", "prediction"):
        found[f"{kind}_interval"] = model.predict_interval(
            case["query"], kind=kind, level=level, sample_weight=1.0
        )
    for name in expected.keys() - {"hc_se", "influence_rows"}:
        value = found[name] if name in found else getattr(summary, ours.get(name, name))
        assert_allclose(value, expected[name], rtol=1e-9, err_msg=name)
    for kind, errors in expected["hc_se"].items():
        assert_allclose(model.summary(*data, cov=kind).std_errors, errors, rtol=1e-9)
    assert model.log_likelihood_ == summary.log_likelihood
    assert np.isnan(np.delete(influence.leverage, rows)).all()


@pytest.mark.parametrize("chunks", [1, 3])
@pytest.mark.parametrize("case", reference_cases("nist.json"))
def test_certified_digits(case, chunks, simd):
    X, y, certified = np.array(case["X"]), np.array(case["y"]), case["certified"]
    summary = fit_in_chunks(X, y, chunks, fit_intercept=case["fit_intercept"]).summary()
    rtol = 1e-7 if case["name"].lower() == "filip" else 1e-11
    atol = 0 if certified["residual_sd"] else 1e-14
    assert_allclose(summary.std_errors, certified["std_errors"], rtol=rtol, atol=atol)
    assert_allclose(summary.sigma, certified["residual_sd"], rtol=rtol, atol=atol)
    assert_allclose(summary.r_squared, certified["r_squared"], rtol=rtol)
    assert_allclose(summary.coefficients, case["exact_float64"]["coefficients"], rtol=1e-11)


@pytest.mark.parametrize(
    ("condition", "noise"), [(1, 1e-8), (1e3, 1), (1e4, 1), (1e5, 1), (1e6, 1), (1e6, 1e-8)]
)
def test_many_rows_at_once_and_in_chunks(condition, noise):
    rng = np.random.default_rng(1)
    X = design(rng, 100_000, 4, condition) + 3
    y = 1 + X @ [1, -2, 3, 0.5] + noise * rng.standard_normal(len(X))
    errors, sigma = exact_errors(X, y)
    for chunks in (1, 3):
        summary = fit_in_chunks(X, y, chunks).summary()
        assert_allclose(summary.std_errors, errors, rtol=1e-9)
        assert_allclose(summary.sigma, sigma, rtol=1e-9)


@pytest.mark.parametrize("condition", [3, 1e7])
def test_many_columns(condition):
    rng = np.random.default_rng(2)
    X, y = design(rng, 300, 50, condition), rng.standard_normal(300)
    A = np.column_stack([np.ones(300), X])
    summary, solver = LinearRegression().fit(X, y).summary(), np.linalg.pinv(A)
    expected = summary.sigma**2 * solver @ solver.T
    scale = np.outer(summary.std_errors, summary.std_errors)
    assert_allclose(
        summary.covariance / scale, expected / scale, rtol=1e-13, atol=1e-14 * condition
    )


def test_the_fit_maximises_the_likelihood():
    X, y, w = noisy_line()
    model = LinearRegression().fit(X, y, w)
    summary = model.summary()

    def likelihood(theta):
        return stats.norm.logpdf(y, theta[0] + X @ theta[1:-1], np.exp(theta[-1]) / w**0.5).sum()

    ours = np.r_[summary.coefficients, np.log(summary.sigma_mle)]
    search = optimize.minimize(lambda theta: -likelihood(theta), np.zeros(5))
    assert model.log_likelihood_ == pytest.approx(likelihood(ours), rel=1e-13)
    assert -search.fun <= model.log_likelihood_ + 1e-12
    assert_allclose(search.x, ours, atol=1e-4)


def test_intervals_cover_what_they_claim():
    rng, runs = np.random.default_rng(3), 1500
    X, _, w = noisy_line(8, 2)
    truth, query, hits = np.array([1.0, 2.0, -1.0]), np.array([[2.0, 0.0]]), 0
    for _ in range(runs):
        model = LinearRegression().fit(X, 1 + X @ truth[1:] + rng.normal(0, w**-0.5), w)
        limits = np.vstack(
            [
                model.summary().conf_int,
                model.predict_interval(query, kind="confidence"),
                model.predict_interval(query, sample_weight=0.25),
            ]
        )
        targets = np.r_[truth, 5, rng.normal(5, 2)]
        hits += (limits[:, 0] < targets) & (targets < limits[:, 1])
    assert_allclose(hits / runs, 0.95, atol=3 * np.sqrt(0.95 * 0.05 / runs))


def test_a_tiny_r_squared_keeps_its_digits():
    X, y = np.array([[-1.0], [1], [-1], [1]]), np.array([1, 1 + 2.0**-30, -1, -1])
    assert LinearRegression().fit(X, y).summary().r_squared == pytest.approx(
        2.0**-64, rel=1e-8, abs=0
    )


def test_after_merging_and_pickling():
    X, y, w = noisy_line()
    whole = LinearRegression().fit(X, y, w)
    first = LinearRegression().partial_fit(X[:20], y[:20], w[:20])
    assert first.summary().n_obs == 20
    merged = pickle.loads(pickle.dumps(first.merge(LinearRegression().fit(X[20:], y[20:], w[20:]))))
    assert merged.log_likelihood_ == pytest.approx(whole.log_likelihood_, rel=1e-13)
    for arguments in ({}, {"X": X, "y": y, "sample_weight": w, "cov": "HC3"}):
        expected = whole.summary(**arguments).covariance
        assert_allclose(merged.summary(**arguments).covariance, expected, rtol=1e-12)
    with pytest.raises(ValueError, match="fit was weighted"):
        merged.predict_interval(X)


def test_nothing_is_kept_in_a_pickle_or_across_fits():
    X, y, _ = noisy_line()
    model = LinearRegression().fit(X, y)
    stored, attributes = pickle.dumps(model), set(vars(model))
    sigma = model.summary().sigma
    assert pickle.dumps(model) == stored
    assert copy.deepcopy(model).summary().sigma == sigma
    assert set(vars(model.fit(X, 2 * y))) == attributes
    assert model.summary().sigma == pytest.approx(2 * sigma)
    assert model.partial_fit(X, y).summary().n_obs == 120


def test_a_summary_is_frozen_and_owns_its_numbers():
    X, y, _ = noisy_line()
    model = LinearRegression().fit(X, y)
    summary = model.summary()
    assert type(summary) is fastlr.Summary
    with pytest.raises(dataclasses.FrozenInstanceError):
        summary.sigma = 1
    text = str(summary)
    assert str(pickle.loads(pickle.dumps(summary))) == text
    summary.coefficients[:] = summary.covariance[:] = 0
    assert str(model.summary()) == text


def test_the_settings_of_the_fit_count_not_later_ones():
    X, y, _ = noisy_line()
    model = LinearRegression().fit(X, y[:, None]).set_params(fit_intercept=False)
    assert_array_equal(model.summary().conf_int, LinearRegression().fit(X, y).summary().conf_int)


@pytest.mark.parametrize("weights", [[2] * 4, [0.5, 1.5, 1, 1], [0.5, 2, 1, 1], [1e300] * 4])
def test_prediction_after_a_weighted_fit_needs_weights(weights):
    model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8], weights)
    with pytest.raises(ValueError, match="sample_weight"):
        model.predict_interval([[1]])


def test_leaving_rows_out_is_not_weighting():
    X, y, _ = noisy_line()
    masked = LinearRegression().fit(X, y, np.arange(60) < 40)
    assert_allclose(
        masked.predict_interval(X), LinearRegression().fit(X[:40], y[:40]).predict_interval(X)
    )
    assert masked.predict_interval(X[:0]).shape == (0, 2)


@pytest.mark.parametrize(("m", "p"), [(60, 3), (20_000, 12)])
def test_a_fit_and_all_its_inference_factor_once(m, p, monkeypatch):
    made, factorise = [], Factored._unpenalised
    monkeypatch.setattr(
        Factored, "_unpenalised", lambda *given: made.append(given[1]) or factorise(*given)
    )
    X, y, _ = noisy_line(m, p)
    model = LinearRegression().fit(X, y)
    model.summary()
    model.summary(X, y, cov="HC3")
    model.predict_interval(X)
    model.influence(X, y)
    assert made == [False]
