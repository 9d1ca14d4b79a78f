"""Robust errors, influence and intervals: everything that reads rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import fastlr
from fastlr import LinearRegression
from fastlr._core.passes.whiten import Whitener
from fastlr._inference import rows as row_pass
from fastlr._runtime.tasks import row_ranges
from tests.inference.checks import assert_matches_definition, everything
from tests.inference.oracle import KINDS, noisy_line, options
from tests.support.exact import design
from tests.support.interrupt import assert_interruptible
from tests.support.layouts import LAYOUTS
from tests.support.memory import peak_bytes
from tests.support.quantiles import t_quantile


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("kind", KINDS[1:])
def test_agrees_with_statsmodels(kind, weighted, fit_intercept):
    X, y, w = noisy_line(200)
    w, groups = w if weighted else None, np.random.default_rng(1).integers(12, size=200)
    extra = {"cluster": {"groups": groups}, "HAC": {"maxlags": 5}}.get(kind)
    theirs = sm.WLS(y, sm.add_constant(X) if fit_intercept else X, 1.0 if w is None else w).fit(
        cov_type=kind, cov_kwds=extra, use_t=True
    )
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    ours = model.summary(X, y, w, level=0.9, **options(kind, groups, 5))
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-9)
    assert_allclose(ours.p_values, theirs.pvalues, rtol=1e-9)
    assert_allclose(ours.conf_int, theirs.conf_int(0.1), rtol=1e-9)
    assert_allclose([ours.f_statistic, ours.f_p_value], [theirs.fvalue, theirs.f_pvalue], rtol=1e-9)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(
    ("condition", "offset", "noise"),
    [(1, 0, 1), (1e3, 0, 1), (1e10, 0, 1), (1, 1e12, 1), (1, 0, 3e-10), (1e6, 1e5, 1e-8)],
)
def test_hard_designs(condition, offset, noise, weighted, simd):
    rng = np.random.default_rng(2)
    X = design(rng, 45, 3, condition) + offset
    y = X @ [1, -2, 3] + noise * rng.standard_normal(45)
    assert_matches_definition(X, y, rng.uniform(0.1, 9, 45) if weighted else None, rtol=1e-8)


def test_offsets_without_an_intercept(simd):
    X, y, w = noisy_line(40)
    assert_matches_definition(X + 1e8, y, w, fit_intercept=False)


def test_a_coefficient_that_rests_on_quiet_rows():
    rng, loud = np.random.default_rng(3), np.arange(40) % 2
    y = rng.standard_normal(40) * np.where(loud, 1, 1e-6)
    assert_matches_definition(loud[:, None].astype(float), y, rtol=1e-8)


def test_a_gross_outlier_is_studentised_by_the_other_rows():
    X, y, w = noisy_line(40)
    y[7] = 1e12
    assert_matches_definition(X, y, w)


@pytest.mark.parametrize(
    ("m", "p"),
    [(m, 2) for m in (7, 15, 16, 17, 127, 128, 129, 257)]
    + [(300, p) for p in (1, 3, 4, 5, 6, 7, 8, 12, 13, 40)]
    + [(600, 157), (600, 161)],
)
def test_awkward_sizes(m, p, simd):
    X, y, w = noisy_line(m, p)
    A, b = np.column_stack([np.ones(m), X]) * np.sqrt(w)[:, None], y * np.sqrt(w)
    solver = A @ np.linalg.inv(A.T @ A)
    leverage, residuals = (A * solver).sum(axis=1), b - A @ (b @ solver)
    model = LinearRegression().fit(X, y, w)
    assert_allclose(model.influence(X, y, w).leverage, leverage, rtol=1e-10)
    assert_allclose(
        model.summary(X, y, w, cov="HC3").std_errors,
        np.linalg.norm(solver * (residuals / (1 - leverage))[:, None], axis=0),
        rtol=1e-10,
    )
    half = np.diff(model.predict_interval(X, kind="confidence"))[:, 0] / 2
    expected = t_quantile(0.975, m - p - 1) * model.summary().sigma * np.sqrt(leverage / w)
    assert_allclose(half, expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, dtype, simd):
    X, y, w = noisy_line(150, 5)
    X, groups = X.astype(dtype), np.arange(150) // 9
    model = LinearRegression().fit(X, y, w)
    expected = everything(model, X.astype(float), y, w, groups)
    found = everything(model, LAYOUTS[layout](X), np.repeat(y, 2)[::2], w, groups)
    for name in expected:
        assert_array_equal(found[name], expected[name])


def test_sparse_rows():
    X, y, w = noisy_line(150, 5)
    X, groups = X * (X > 1), np.arange(150) % 9
    y[3] = 1e6  # which is studentised by a fit without it
    rows = sparse.csr_array(X)
    dense, model = LinearRegression().fit(X, y, w), LinearRegression().fit(rows, y, w)
    expected = everything(dense, X, y, w, groups)
    for name, found in everything(model, rows, y, w, groups).items():
        assert_allclose(found, expected[name], rtol=1e-9)
    limits = model.predict_interval(rows, sample_weight=w)
    assert_allclose(limits, dense.predict_interval(X, sample_weight=w), rtol=1e-9)


@pytest.mark.parametrize("condition", [1, 1e7])
def test_rows_of_weight_zero_are_absent(condition, simd):
    _, y, w = noisy_line(300)
    X, groups = design(np.random.default_rng(4), 300, 3, condition), np.arange(300.0) // 10
    kept = (np.arange(300) % 7 > 0) & (groups != 4)
    data = X[kept], y[kept], w[kept]
    expected = everything(LinearRegression().fit(*data), *data, groups[kept])
    X[~kept], y[~kept], w[~kept], groups[~kept] = np.nan, np.inf, 0, np.nan
    for name, found in everything(LinearRegression().fit(X, y, w), X, y, w, groups).items():
        assert_allclose(found if name in KINDS else found[kept], expected[name], rtol=1e-9)
        assert name in KINDS or np.isnan(found[~kept]).all()


@pytest.mark.parametrize(
    ("x_power", "y_power", "w_power"),
    [(900, 900, 0), (-900, -900, 0), (0, 700, 0), (-700, 0, 0), (0, 0, 1016), (90, -90, -1000)],
)
def test_extreme_magnitudes(x_power, y_power, w_power):
    (X, y, w), groups = noisy_line(), np.arange(60) % 8
    plain = LinearRegression().fit(X, y, w)
    data = np.ldexp(X, x_power), np.ldexp(y, y_power), np.ldexp(w, w_power)
    model, expected = LinearRegression().fit(*data), everything(plain, X, y, w, groups)
    for name, found in everything(model, *data, groups).items():
        powers = y_power - np.array([0, 1, 1, 1]) * x_power if name in KINDS else 0
        assert_allclose(np.ldexp(found, -powers), expected[name], rtol=1e-10)
    ours, theirs = model.summary(), plain.summary()
    assert_allclose(ours.t_values, theirs.t_values, rtol=1e-12)
    assert_allclose(np.ldexp(ours.sigma, -y_power - w_power // 2), theirs.sigma, rtol=1e-12)
    assert_allclose(ours.log_likelihood + 60 * y_power * np.log(2), theirs.log_likelihood, 1e-10)
    limits = model.predict_interval(data[0], sample_weight=data[2])
    assert_allclose(np.ldexp(limits, -y_power), plain.predict_interval(X, sample_weight=w), 1e-10)


@pytest.mark.filterwarnings("ignore:Every group has one row")
@pytest.mark.parametrize(("group_size", "max_lag"), [(1, 0), (64, 255), (700, 256), (5, 1499)])
def test_blocks_and_threads_change_nothing(group_size, max_lag, monkeypatch):
    X, y, w = noisy_line(1500)
    groups = np.random.default_rng(5).permutation(1500) // group_size
    model = LinearRegression().fit(X, y, w)
    expected, runs = everything(model, X, y, w, groups, max_lag), []
    monkeypatch.setattr(row_pass, "whitening_ranges", lambda m, p: row_ranges(m, 256))
    for threads in (1, 3):
        with fastlr.config(threads=threads):
            runs.append(everything(model, X, y, w, groups, max_lag))
    for name in expected:
        assert_allclose(runs[0][name], expected[name], rtol=1e-11)
        assert_array_equal(runs[0][name], runs[1][name])


@pytest.mark.parametrize("p", [2, 9, 70])
def test_clustered_f_needs_one_more_group_than_slopes(p):
    rng = np.random.default_rng(p)
    X, y = rng.standard_normal((400, p)), rng.standard_normal(400)
    model, few, enough = LinearRegression().fit(X, y), np.arange(400) % p, np.arange(400) % (p + 1)
    assert np.isnan(model.summary(X, y, cov="cluster", groups=few).f_statistic)
    summary = model.summary(X, y, cov="cluster", groups=enough)
    wald = model.coef_ @ np.linalg.solve(summary.covariance[1:, 1:], model.coef_) / p
    assert_allclose(summary.f_statistic, wald, rtol=1e-8)


def test_the_threads_of_blas_change_nothing():
    rng = np.random.default_rng(0)
    X, y, runs = rng.standard_normal((600, 100)), rng.standard_normal(600), []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            model = LinearRegression().fit(X, y)
            runs.append([model.summary(X, y, cov=cov).covariance for cov in ("classical", "HC1")])
    assert_array_equal(*runs)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_groups_may_be_any_labels(kind):
    (X, y, _), codes = noisy_line(), np.arange(60) % 9
    model = LinearRegression().fit(X, y)
    assert_allclose(
        model.summary(X, y, cov="cluster", groups=kind([f"g{c}" for c in codes])).std_errors,
        model.summary(X, y, cov="cluster", groups=codes).std_errors,
    )


@pytest.mark.parametrize("kind", ["HC3", "cluster", "HAC"])
def test_no_copy_of_the_design(kind):
    X, y, _ = noisy_line(200_000, 40)
    model, arguments = LinearRegression().fit(X, y), options(kind, np.arange(len(y)) // 2, 90_000)
    model.summary()
    with fastlr.config(threads=1):
        peak = peak_bytes(lambda: model.summary(X, y, **arguments))
    assert peak < X.nbytes / 4


@pytest.mark.system
def test_ctrl_c():
    X, y, _ = noisy_line(1500, 1000)
    model = LinearRegression().fit(X, y)
    before = model.predict_interval(X[:2])
    endless = np.broadcast_to(X[0], (3_000_000, 1000))
    assert_interruptible(lambda: model.predict_interval(endless), after=1.0)
    assert_array_equal(model.predict_interval(X[:2]), before)


def test_the_kernel_checks_its_arrays():
    matrix, order, ones = np.zeros((2, 3, 3)), np.arange(3, dtype=np.intp), np.ones(3)
    with pytest.raises(TypeError, match="wrong type"):
        Whitener(matrix, order.astype(np.int16), 2, 3, ones, ones, 0)
    whitener = Whitener(matrix, order, 2, 3, ones, ones, 0)
    with pytest.raises(ValueError, match="5 items, got 4"):
        whitener.read(np.ones((5, 1)), np.ones(5), None, leverage=np.empty(4))
