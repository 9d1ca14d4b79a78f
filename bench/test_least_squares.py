import subprocess
import sys

import numpy as np
import pytest
import sklearn.linear_model

import fastlr
from bench.support.harness import OURS
from bench.support.least_squares_peers import (
    INTELEX,
    NORMAL,
    SKLEARN,
    contenders,
    error_against,
    reference,
)
from bench.support.limits import fit_limit

TARGETS = {
    (100, 5): (20, 1),
    (2_000_000, 10): (35, 4),
    (1_000_000, 50): (30, 3),
    (200_000, 200): (14, 1.7),
    (20_000, 1000): (5, 1.1),
}
LARGE = list(TARGETS)[1:]


def problem(m, p):
    rng = np.random.default_rng(p)
    X = rng.standard_normal((m, p))
    signal = X @ rng.standard_normal(p) + 3
    return X, signal + rng.standard_normal(m), signal


def fit(*data):
    return lambda: fastlr.LinearRegression().fit(*data)


@pytest.mark.parametrize(("m", "p"), TARGETS)
def test_fit(m, p, compare, size):
    X, y, _ = problem(size(m), size(p, 50))
    result = compare(f"fit, {m:,} × {p:,}", contenders(X, y), error_against(reference(X, y)))
    result.faster_than(SKLEARN, times=TARGETS[m, p][0])
    result.faster_than(NORMAL, INTELEX, times=TARGETS[m, p][1])
    if (m, p) in LARGE:
        limit = fit_limit(X)
        result.at_most(f"times the limit of {limit * 1e3:.3g} ms", result.seconds() / limit, 1.5)


@pytest.mark.parametrize(("m", "p"), LARGE)
def test_variants(m, p, compare, size):
    X, y, signal = problem(size(m), size(p, 50))
    variants = {
        "weights": (fit(X, y, np.random.default_rng(0).uniform(0.5, 2, len(y))), 1.25),
        "Fortran order": (fit(np.asfortranarray(X), y), 1.25),
        "float32": (fit(X.astype(np.float32), y), 1.25),
        "no noise": (fit(X, signal), 1.5),
    }
    calls = {OURS: fit(X, y)} | {name: call for name, (call, _) in variants.items()}
    result = compare(f"kinds of input, {m:,} × {p:,}", calls)
    for name, (_, target) in variants.items():
        result.at_most(f"times the time: {name}", result.seconds(name) / result.seconds(), target)


@pytest.mark.parametrize("kind", ["condition number 1e5", "rank-deficient"])
@pytest.mark.parametrize(("m", "p"), LARGE[:3])
def test_hard_data(m, p, kind, compare, size):
    X, y, _ = problem(size(m), p)
    if kind == "rank-deficient":
        X[:, -1] = X[:, 0]
        expected = reference(X[:, :-1], y)
        expected = np.r_[expected[0], expected[1] / 2, expected[2:], expected[1] / 2]
    else:
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((p, p)))[0]
        X = (X * np.geomspace(1, 1e-5, p)) @ rotation
        expected = reference(X, y)
    calls = {name: call for name, call in contenders(X, y).items() if name in ("fastlr", SKLEARN)}
    result = compare(f"fit, {kind}, {m:,} × {p:,}", calls, error_against(expected))
    result.faster_than(SKLEARN, times=2 if p <= 50 else 1)


@pytest.mark.parametrize(("m", "p"), [(1, 10), (2_000_000, 10), (1_000_000, 50), (200_000, 200)])
def test_predict(m, p, compare, size):
    X, y, _ = problem(max(size(m), 1000), p)
    ours = fastlr.LinearRegression().fit(X[:1000], y[:1000])
    theirs = sklearn.linear_model.LinearRegression().fit(X[:1000], y[:1000])
    rows = X[:m]
    calls = {
        OURS: lambda: ours.predict(rows),
        SKLEARN: lambda: theirs.predict(rows),
        "NumPy, no checks": lambda: rows @ ours.coef_ + ours.intercept_,
    }
    compare(f"predict, {m:,} × {p:,}", calls).faster_than(SKLEARN, times=10 if m == 1 else 2)


PEAK_MEMORY = """
import re, sys, numpy as np, fastlr
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
rng = np.random.default_rng(0)
X, y = rng.standard_normal((int(sys.argv[1]), 50)), rng.standard_normal(int(sys.argv[1]))
before = peak()
fastlr.LinearRegression().fit(X, y)
print(100 * (peak() - before) / X.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(compare, size):
    percent = float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, f"{size(10**6)}"]))
    result = compare("peak memory of a first fit, 1,000,000 × 50", {})
    result.at_most("percent of X", percent, 5)
