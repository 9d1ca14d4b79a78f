"""`fit` plus `predict`, degree 1. An error is the largest from the definition, over std(y)."""

import numpy as np
import pytest
from statsmodels.nonparametric.kernel_regression import KernelReg
from statsmodels.nonparametric.smoothers_lowess import lowess

import fastlr
from bench.support.harness import OURS
from bench.support.local_baselines import gemm_batched, per_query_loop
from bench.support.local_problems import error_of, noisy_wave, smooth, uniform_rows

MILLION = {"Gaussian": {"bandwidth": 0.01, "kernel": "gaussian"}, "Loess": {"span": 0.1}}


@pytest.mark.parametrize(
    ("p", "bandwidth", "target"), [(1, 0.3, 20), (3, 0.6, 20), (8, 1.5, 12), (20, 3.0, 12)]
)
def test_exact(compare, size, p, bandwidth, target):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(size(20_000), p)), rng.normal(size=(size(1000, 40), p))
    y = noisy_wave(X, 1)
    result = compare(
        f"LocalRegression(exact=True), {len(X):,} x {p}, {len(queries):,} queries",
        {
            OURS: lambda: fastlr.LocalRegression(bandwidth, exact=True).fit(X, y).predict(queries),
            "NumPy loop": lambda: per_query_loop(X, y, queries, bandwidth),
            "NumPy GEMM": lambda: gemm_batched(X, y, queries, bandwidth),
        },
        error_of(X, y, queries, {"bandwidth": bandwidth, "kernel": "gaussian"}),
    )
    result.faster_than("NumPy loop", times=target)
    result.faster_than("NumPy GEMM", times=1)


@pytest.mark.parametrize("name", MILLION)
def test_a_million_points(compare, size, name):
    X, y = uniform_rows(size(1_000_000), 1)
    x, peer = X[:, 0], "statsmodels lowess, delta=1%"
    result = compare(
        f"{name}, one feature, {len(X):,} rows and queries",
        {
            OURS: smooth(X, y, MILLION[name]),
            peer: lambda: lowess(y, x, 0.1, it=0, delta=0.01 * np.ptp(x), return_sorted=False),
        },
    )
    # lowess approximates Loess, so each is judged by its own definition.
    result.timings[OURS].error = error_of(X, y, X, MILLION[name])(smooth(X, y, MILLION[name])())
    approximate = lowess(y, x, 0.1, it=0, delta=0.01 * np.ptp(x), return_sorted=False)
    result.timings[peer].error = error_of(X, y, X, MILLION["Loess"])(approximate)
    result.at_most("times the time of lowess", result.seconds() / result.seconds(peer), 2.5)

    few = len(X) // 10
    tenth = compare(
        f"{name}, one feature, {few:,} rows and queries",
        {OURS: smooth(X[:few], y[:few], MILLION[name])},
        error_of(X[:few], y[:few], X, MILLION[name]),
    )
    tenth.at_most("times the time for ten times the rows", result.seconds() / tenth.seconds(), 14)


@pytest.mark.parametrize("name", MILLION)
def test_awkward_spacing(compare, size, name):
    rng, m = np.random.default_rng(0), size(1_000_000)
    X, y = uniform_rows(m, 1)
    shapes = {
        OURS: X,
        "fastlr, clustered x": rng.choice(X[:8], m) + rng.normal(0, 1e-4, (m, 1)),
        "fastlr, Cauchy x": rng.standard_cauchy((m, 1)),
        "fastlr, 100 distinct x": X.round(2),
    }
    calls = {shape: smooth(rows, y, MILLION[name]) for shape, rows in shapes.items()}
    compare(f"{name}, {m:,} rows and queries: uniform x against other spacings", calls)


def test_choice_of_bandwidth(compare, size):
    X, y = uniform_rows(size(2000, 60), 1)

    def by_statsmodels():
        return abs(KernelReg(y, X, "c", reg_type="ll", bw="cv_ls").bw[0])

    def left_out_error(bandwidth):
        return fastlr.LocalRegression(bandwidths=[bandwidth]).fit(X, y).cv_errors_[0]

    result = compare(
        f"Bandwidth by leave-one-out, {len(X):,} rows (error: leave-one-out mean square)",
        {OURS: lambda: fastlr.LocalRegression().fit(X, y).bandwidth_, "KernelReg": by_statsmodels},
        left_out_error,
    )
    result.faster_than("KernelReg", times=100)
    excess = result.timings[OURS].error / result.timings["KernelReg"].error - 1
    result.at_most("relative excess of our error", excess, 1e-12)


def test_loess_in_two_features(compare, size):
    X, y = uniform_rows(size(10_000), 2)
    contenders = {OURS: smooth(X, y, {"span": 0.1})}
    try:
        import fastloess
    except ImportError:
        pass
    else:
        direct = {"surface_mode": "direct", "boundary_policy": "noboundary"}
        contenders["fastloess, direct"] = lambda: np.asarray(
            fastloess.Loess(0.1, iterations=0, dimensions=2, distance_metric="euclidean", **direct)
            .fit(X.ravel(), y)
            .y
        )
    result = compare(
        f"Loess, span 0.1, two features, {len(X):,} rows and queries",
        contenders,
        error_of(X, y, X, {"span": 0.1}),
    )
    result.faster_than("fastloess, direct", times=5)
