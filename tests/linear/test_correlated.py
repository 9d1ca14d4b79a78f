"""The accuracy promise on correlated columns, on both sides of every switch between methods."""

import functools
import pickle
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr import LinearRegression, Ridge, RidgeCV, Tikhonov
from fastlr._input.design import DenseDesign
from tests.support.correlated import ExactSums, correlated, on_grid

CONDITIONS = [1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e9]


@functools.lru_cache(2)
def problem(m, p, condition, k=None):
    X, y = correlated(m, p, condition, k)
    return X, y, ExactSums(X, y)


def assert_errors(model, exact):
    columns = np.r_[0, 1 : len(exact.matrix) : 40]
    summary = model.summary()
    expected = summary.sigma * np.sqrt(exact.inverse_diagonal(columns))
    assert_allclose(summary.std_errors[columns], expected, rtol=1e-9)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_fits_streams_and_merges_on_hundreds_of_columns(condition):
    X, y, exact = problem(1500, 200, condition)
    whole = LinearRegression().fit(X, y)
    assert exact.error_of(whole) <= 1e-11
    assert_errors(whole, exact)
    halves = (X[:700], y[:700]), (X[700:], y[700:])
    assert (
        exact.error_of(LinearRegression().partial_fit(*halves[0]).partial_fit(*halves[1])) <= 1e-11
    )
    lazy = dask.array.from_array(X, (600, 200)), dask.array.from_array(y, 600)
    assert exact.error_of(LinearRegression().fit(*lazy)) <= 1e-11
    merged = LinearRegression().fit(*halves[0]).merge(LinearRegression().fit(*halves[1]))
    assert exact.error_of(merged) <= 1e-9
    assert_errors(pickle.loads(pickle.dumps(merged)), exact)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_many_targets(condition):
    X, Y, exact = problem(900, 100, condition, 60)
    assert exact.error_of(LinearRegression().fit(X, Y)) <= 1e-11
    stream = LinearRegression().partial_fit(X[:500], Y[:500]).partial_fit(X[500:], Y[500:])
    assert exact.error_of(stream) <= 1e-11


@pytest.mark.parametrize("condition", [1e2, 2e3, 1e5])
@pytest.mark.parametrize("k", [None, 3, 20])
def test_weights_penalties_and_no_intercept(condition, k, simd):
    X, y = correlated(3001, 33, condition, k)
    weights = np.random.default_rng(0).integers(0, 4, len(X)).astype(float)
    for alpha, intercept, w in (0, True, weights), (0.125, False, None), (0.125, True, weights):
        given = X if w is None else np.where(w[:, None] > 0, X, np.nan)
        model = Ridge(alpha, fit_intercept=intercept).fit(np.asfortranarray(given), y, w)
        assert ExactSums(X, y, w, alpha, intercept).error_of(model) <= 1e-11


@pytest.mark.parametrize(
    ("condition", "k", "as_chunk", "expected"),
    [
        (10, None, False, ["plain"]),
        (1e3, None, False, ["plain", "targets"]),
        (1e3, 16, False, ["plain", "targets"]),
        (2e2, None, True, ["plain", "targets"]),  # the probe
        (1e4 / 3, None, True, ["plain", "exact"]),
        (1e5, None, False, ["plain", "exact"]),
        (3e2, 200, False, ["plain", "targets"]),  # the probe, which is content
        (3e2, 200, True, ["plain", "targets"]),
        (2e3, 30, False, ["plain", "targets"]),  # refinement of every target
        (1.5e3, 200, False, ["plain", "exact"]),
    ],
)
def test_each_method_is_taken_where_it_is_cheapest(condition, k, as_chunk, expected, passes):
    X, y, exact = problem(4000, 64, condition, k)
    model = LinearRegression().partial_fit(X, y) if as_chunk else LinearRegression().fit(X, y)
    assert passes == expected
    assert exact.error_of(model) <= 1e-11


@pytest.mark.parametrize(("m", "p"), [(8200, 64), (2100, 256)])
def test_a_sample_spares_hopeless_data_the_float64_pass(m, p, passes):
    X, y, exact = problem(m, p, 1e5 if p == 64 else 1e7)
    assert exact.error_of(LinearRegression().fit(X, y)) <= 1e-11
    assert passes == ["plain", "exact"]  # of which the first is the sample's


@pytest.mark.parametrize("k", [None, 40])
@pytest.mark.parametrize("p", [8, 20])
@pytest.mark.parametrize("repeat", [np.tile, np.repeat], ids=["tiled", "in runs"])
def test_repeated_rows_whose_rounding_errors_add_up(repeat, p, k):
    for condition in np.geomspace(20, 1e4, 12):
        X, y = correlated(2 * p + 1, p, condition, k)
        rows = repeat(np.arange(len(X)), 12_000 // len(X))
        exact = ExactSums(X, y)
        model = LinearRegression().fit(X[rows], y[rows])
        assert exact.error_of(model) <= 1e-11
        # As many rows again, of other targets, move the solution far from the refined one.
        other = on_grid(X @ np.cos(np.arange(p * y[:1].size)).reshape(p, *y.shape[1:]))
        both = ExactSums(np.vstack([X, X]), np.concatenate([y, other]))
        assert both.error_of(model.partial_fit(X[rows], other[rows])) <= 1e-9


@pytest.mark.parametrize("p", [8, 16])
def test_exact_targets_do_not_hide_the_error_of_another(p):
    for seed, condition in enumerate(np.geomspace(100, 3000, 30)):
        X, y = correlated(1000, p, condition, seed=seed)
        model = LinearRegression().fit(X, np.c_[y, np.zeros((1000, 400))])
        first = SimpleNamespace(coef_=model.coef_[0], intercept_=model.intercept_[0])
        assert ExactSums(X, y).error_of(first) <= 1e-11


def test_the_probe_notices_sums_that_are_worse_than_usual(monkeypatch, passes):
    X, Y, exact = problem(4000, 64, 3e2, 200)
    add_products = DenseDesign.add_products

    def roughly(self, table, y, weights, plan):
        counts = add_products(self, table, y, weights, plan)
        if not plan.exact:
            table[0] *= 1 + 1e-14 * np.random.default_rng(0).standard_normal(table[0].shape)
        return counts

    monkeypatch.setattr(DenseDesign, "add_products", roughly)
    assert exact.error_of(LinearRegression().fit(X, Y)) <= 1e-11
    assert passes == ["plain", "targets", "exact"]


def test_a_penalty_does_not_excuse_sums_that_merges_will_outgrow():
    X, y = correlated(12, 5, 1e7)
    rows = np.tile(np.arange(12), 1000)
    models = [Ridge(0.125).fit(X[rows], y[rows]), Ridge(0.125).fit(X[rows], -y[rows] / 2)]
    for _ in range(12):
        for model in models:
            model.merge(pickle.loads(pickle.dumps(model)))
    both = np.vstack([X, X]), np.r_[y, -y / 2]
    exact = ExactSums(on_grid(both[0]), both[1], alpha=0.125 / (1000 * 4096))
    assert exact.error_of(models[0].merge(models[1])) <= 1e-9


@pytest.mark.parametrize("condition", [1e2, 1e3, 1e5])
def test_priors_and_general_penalties_for_many_targets(condition):
    X, Y = correlated(1500, 40, condition, 24)
    rng = np.random.default_rng(0)
    R, prior = fastlr.difference_matrix(41, 1), rng.standard_normal((24, 41))
    settings = {"R": R, "penalize_intercept": True}
    together = Tikhonov(0.5, prior=prior, **settings).fit(X, Y)
    for t in 0, 23:
        alone = Tikhonov(0.5, prior=prior[t], **settings).partial_fit(X, Y[:, t])
        found = np.r_[together.intercept_[t], together.coef_[t]]
        expected = np.r_[alone.intercept_, alone.coef_]
        assert np.linalg.norm(found - expected) <= 1e-11 * np.linalg.norm(expected)
    rows = np.column_stack([np.ones(len(X)), X])
    hat = np.linalg.qr(np.vstack([rows, np.sqrt(0.5) * R.toarray()]))[0][: len(X)]
    assert_allclose(together.effective_dof_, (hat**2).sum(), rtol=1e-10)


@pytest.mark.parametrize("condition", [1e2, 1e3, 1e5])
@pytest.mark.parametrize("k", [None, 20])
@pytest.mark.parametrize("how", [{}, {"criterion": "gcv"}, {"cv": 3}], ids=["loo", "gcv", "folds"])
def test_the_choice_of_alpha(how, k, condition):
    X, y = correlated(900, 140, condition, k)
    alphas, Y = 2.0 ** np.arange(-8, 6, 3), y.reshape(len(y), -1)
    model = RidgeCV(alphas, **how).fit(X, y)
    assert ExactSums(X, y, alpha=model.alpha_).error_of(model) <= 1e-11

    def by_svd(rows):
        left, values, right = np.linalg.svd(X[rows] - X[rows].mean(axis=0), full_matrices=False)
        along, shares = (
            left.T @ (Y[rows] - Y[rows].mean(axis=0)),
            values / (values**2 + alphas[:, None]),
        )
        z = (X - X[rows].mean(axis=0)) @ right.T
        errors = (z * shares[:, None]) @ along + Y[rows].mean(axis=0) - Y
        return errors, 1 / len(rows) + (shares * values) @ left.T**2

    errors, leverage = by_svd(np.arange(900))
    if "cv" in how:
        folds = np.arange(900).reshape(3, -1)
        errors = np.hstack([by_svd(np.setdiff1d(folds, fold))[0][:, fold] for fold in folds])
    elif how:
        errors /= (1 - leverage.mean(axis=1))[:, None, None]
    else:
        errors /= (1 - leverage)[:, :, None]
    assert_allclose(model.cv_errors_, (errors**2).mean(axis=(1, 2)), rtol=1e-9)


def test_the_thread_count_changes_no_bit():
    X, Y = correlated(1300, 600, 1e3, 400)
    fits = []
    for threads in 1, 3:
        with fastlr.config(threads=threads):
            fits.append(Ridge().fit(X, Y).coef_)
    assert_array_equal(*fits)
