"""Every path against the plain definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from fastlr._local import uncertainty
from fastlr._local.job import sort_line
from tests.local.definition import (
    estimator,
    exact_fit,
    left_out_error,
    operator,
    sample,
    smoother_matrix,
)
from tests.local.marks import each_path, each_window
from tests.support.quantiles import t_quantile

pytestmark = pytest.mark.filterwarnings("ignore::fastlr.SparseDataWarning")
each_degree = pytest.mark.parametrize("degree", [0, 1, 2])


@each_window
@each_degree
@each_path
def test_values_and_slopes(simd, p, exact, degree, window):
    X, y, w = sample(3000, p)
    queries = np.random.default_rng(1).uniform(-1.02, 1.02, (900, p))
    model = estimator(window, degree=degree, exact=exact).fit(X, y, w)
    expected = np.array([operator(X, w, q, degree, **window) @ y for q in queries[:20]])
    assert_allclose(model.predict(queries)[:20], expected[:, 0], rtol=0, atol=1e-10)
    assert_allclose(model.predict(queries[:1]), expected[0, 0], rtol=0, atol=1e-10)
    if degree:
        assert_allclose(model.gradient(queries)[:20], expected[:, 1 : p + 1], rtol=0, atol=1e-9)


@pytest.mark.parametrize(("p", "degree"), [(3, 2), (5, 1), (8, 1), (8, 2), (24, 1)])
@pytest.mark.parametrize("window", [{"bandwidth": 0.8, "kernel": "gaussian"}, {"span": 0.6}])
def test_many_features(simd, p, degree, window):
    X, y, w = sample(700, p)
    X += 1e6
    model = estimator(window, degree=degree).fit(X, y, w)
    expected = np.array([operator(X, w, q, degree, **window) @ y for q in X[:8]])
    assert_allclose(model.predict(X[:301])[:8], expected[:, 0], rtol=0, atol=1e-10)
    assert_allclose(model.gradient(X[:301])[:8], expected[:, 1 : p + 1], rtol=0, atol=1e-9)


@each_path
@pytest.mark.parametrize("m", [15, 16, 17, 63, 64, 65, 96, 127, 128, 129, 255, 257, 385, 1025])
def test_awkward_sizes(simd, p, exact, m):
    X, y, w = sample(m, p)
    for window in ({"bandwidth": 3.0, "kernel": "gaussian"}, {"span": 0.9}):
        model = estimator(window, degree=1, exact=exact).fit(X, y, w)
        expected = smoother_matrix(X, w, X[:5], 1, **window) @ y
        assert_allclose(model.predict(X)[:5], expected, rtol=0, atol=1e-10)
        assert_allclose(model.predict(X, return_std=True)[0][:5], expected, rtol=0, atol=1e-10)


@each_window
@each_degree
@each_path
def test_standard_errors_and_intervals(p, exact, degree, window):
    X, y, w = sample(250, p)
    window = {**window, "bandwidth": 3 * window["bandwidth"]} if "kernel" in window else window
    X[:20] = X[20:40]
    queries = X[:30] * 0.9
    residual_maker = np.eye(len(X)) - smoother_matrix(X, w, X, degree, **window)
    M = residual_maker @ residual_maker.T
    sigma = np.sqrt(w @ (residual_maker @ y) ** 2 / np.trace(M))
    rows = smoother_matrix(X, w, queries, degree, **window)
    expected = sigma * np.sqrt((rows**2 / w).sum(axis=1))
    model = estimator(window, degree=degree, exact=exact).fit(X, y, w)
    assert_allclose(model.predict(queries, return_std=True)[1], expected, rtol=1e-9)
    t = t_quantile(0.975, np.trace(M) ** 2 / np.sum(M * M))
    low, high = model.predict_interval(queries, kind="confidence").T
    assert_allclose(
        [low, high], [rows @ y - t * expected, rows @ y + t * expected], rtol=0, atol=1e-9
    )
    low, high = model.predict_interval(queries, sample_weight=w[:30]).T
    assert_allclose((high - low) / 2, t * np.sqrt(expected**2 + sigma**2 / w[:30]), rtol=1e-9)


@pytest.mark.parametrize("span", [0.01, 0.05, 0.5])
def test_approximate_degrees_of_freedom_barely_move_an_interval(monkeypatch, span):
    X, y, _ = sample(1000, 1)
    widths = []
    for limit in (1000, 0):
        monkeypatch.setattr(uncertainty, "MOST_ROWS_FOR_EXACT_DOF", limit)
        widths.append(np.diff(fastlr.Loess(span).fit(X, y).predict_interval(X[:1])).item())
    assert 0 < abs(widths[1] / widths[0] - 1) < 5e-4


@each_window
@each_degree
@each_path
def test_leave_one_out(p, exact, degree, window):
    X, y, w = sample(200, p)
    X[:30] = X[30:60]
    w[0] = 1e9  # so that subtracting it from its tie would cancel
    name = "span" if "span" in window else "bandwidth"
    window = {**window, name: 3 * window[name]}
    model = estimator(
        {**window, name: "cv", f"{name}s": [window[name]]}, degree=degree, exact=exact
    )
    expected = left_out_error(X, y, w, degree, **window)
    assert_allclose(model.fit(X, y, w).cv_errors_, [expected], rtol=1e-8)


@each_path
def test_robust_iterations(p, exact):
    X, y, w = sample(200, p)
    y[::17] += 30
    robustness = np.ones(len(y))
    for _ in range(2):
        sizes = np.abs(y - smoother_matrix(X, w * robustness, X, 1, span=0.4) @ y)
        u = sizes / (6 * np.median(sizes))
        robustness = np.select([u <= 0.001, u > 0.999], [1, 0], (1 - u**2) ** 2)
    model = fastlr.Loess(
        "cv", spans=[0.4], degree=1, robust_iterations=2, standardize=False, exact=exact
    ).fit(X, y, w)
    expected = smoother_matrix(X, w * robustness, X, 1, span=0.4) @ y
    assert_allclose(model.predict(X), expected, rtol=0, atol=1e-10)
    assert_allclose(model.cv_errors_, left_out_error(X, y, w, 1, robustness, span=0.4), rtol=1e-9)


@each_path
def test_a_window_that_robustness_empties_has_its_prior_weights(p, exact):
    x = np.arange(120.0)
    y = 10 + 20 * np.exp(-(((x - 60) / 5) ** 2)) + np.random.default_rng(0).normal(0, 0.03, 120)
    X, w, span = np.column_stack([x, x % 2 / 2])[:, :p], np.ones(120), 9 / 120
    params = {"degree": 1, "standardize": False, "exact": exact}
    model = fastlr.Loess("cv", spans=[span], robust_iterations=3, **params).fit(X, y)
    expected = np.array([operator(X, w, q, 1, span=span) @ y for q in X[57:64]])
    with pytest.warns(fastlr.SparseDataWarning, match="7 of 7"):
        assert_allclose(model.predict(X[57:64]), expected[:, 0], rtol=1e-10)
    assert_allclose(model.gradient(X[57:64]), expected[:, 1:], rtol=0, atol=1e-9)
    assert np.abs(model.predict(X) - y).max() < 2.5
    assert model.cv_errors_[0] < 1  # it is over 20 without the peak


@each_path
def test_robustness_among_replicates_that_fill_the_window(p, exact):
    X = np.repeat(np.arange(6.0), 10)[:, None] * np.ones(p)
    y = 10 * X[:, 0] + np.tile([-0.1, 0.1], 30)
    y[:2] += [3, 1]  # outliers of one group, which its other rows outvote
    y[30:40] += np.tile([-5, 5], 5)  # a group so noisy that it loses every row
    model = fastlr.Loess(0.1, degree=1, robust_iterations=3, exact=exact).fit(X, y)
    assert_allclose(model.predict(X[::10]), 10 * np.arange(6), rtol=0, atol=0.05)


def awkward_rows(shape, rng, m, p):
    if shape == "heavy tails":
        return rng.standard_cauchy((m, p))
    if shape == "ties":
        return rng.integers(-6, 6, (m, p)) / 4
    return rng.normal(size=(4, p))[rng.integers(0, 4, m)] + 1e-3 * rng.normal(size=(m, p))


each_shape = pytest.mark.parametrize("shape", ["heavy tails", "ties", "clusters"])


@each_shape
@each_window
@each_degree
def test_compression_agrees_with_the_rows_themselves(shape, window, degree):
    rng = np.random.default_rng(2)
    X = awkward_rows(shape, rng, 2500, 1)
    y, w = np.sin(3 * X[:, 0]) + rng.normal(size=len(X)), 10 ** rng.uniform(-2, 2, len(X))
    queries = np.vstack([X[:300], np.linspace(-3, 3, 193)[:, None]])
    fast, exact = (estimator(window, degree=degree, exact=e).fit(X, y, w) for e in (False, True))
    assert_allclose(fast.predict(queries), exact.predict(queries), rtol=1e-9, atol=1e-9)


@each_shape
@each_window
@pytest.mark.parametrize(("p", "degree"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_thin_data_against_exact_arithmetic(shape, window, p, degree):
    rng = np.random.default_rng(3)
    X = awkward_rows(shape, rng, 14, p)
    y, w = rng.normal(size=14), 10.0 ** rng.integers(-6, 6, 14)
    queries = np.vstack([X[:2], rng.integers(-24, 24, (3, p)) / 16])
    expected = np.array([exact_fit(X, y, w, q, degree, **window) for q in queries])
    for exact in (False, True):
        model = estimator(window, degree=degree, exact=exact).fit(X, y, w)
        assert_allclose(model.predict(queries), expected[:, 0], rtol=1e-8, atol=1e-9)
        assert_allclose(model.gradient(queries), expected[:, 1 : p + 1], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("n", [0, 1, 2, 1000, 4096])
def test_sorting_tells_apart_numbers_that_differ_in_their_last_bits(n):
    rng = np.random.default_rng(4)
    x = rng.choice([-1e9, -0.0, 0.0, 1.0], n) * (1 + rng.integers(0, 50, n) * 2.0**-52)
    order, found = sort_line(x[:, None])
    np.testing.assert_array_equal(found[:, 0], np.sort(x))
    np.testing.assert_array_equal(x[order], np.sort(x))
    np.testing.assert_array_equal(np.sort(np.arange(n)[order]), np.arange(n))
