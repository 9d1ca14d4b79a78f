"""The longest that Ctrl-C could wait: the largest gap between chances to run a signal handler."""

import signal
import time

import numpy as np
import pytest
from scipy import sparse

import fastlr

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")


def rows(m, p, dependent=False):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, p))
    if dependent:
        X[:, -1] = X[:, 0] + X[:, p // 2]
    return X, np.sin(X[:, 0]) + rng.standard_normal(m)


def smoothing(n):
    R = fastlr.difference_matrix(n, 2)
    model = fastlr.TikhonovCV(R=R, criterion="gcv", fit_intercept=False)
    return model.fit, (sparse.identity(n, format="csr"), rows(n, 1)[1])


def robust_summary(X, y):
    return fastlr.LinearRegression().fit(X, y).summary(X, y, cov="HC3")


def smooth(model):
    return lambda X, y: model.fit(X, y).predict(X, return_std=True)


def descend(batch_size):
    settings = {"learning_rate": 1e-4, "max_iter": 100, "tol": None}
    return fastlr.GradientDescent(batch_size=batch_size, **settings).fit


WORK = {
    "LinearRegression, 12,000 × 5,000": lambda n: (
        fastlr.LinearRegression().fit,
        rows(n(12_000), n(5000, 50)),
    ),
    "rank-deficient, 6,000 × 2,000": lambda n: (
        fastlr.LinearRegression().fit,
        rows(n(6000), n(2000, 50), dependent=True),
    ),
    "Ridge, 5,000 × 12,000": lambda n: (fastlr.Ridge().fit, rows(n(5000, 50), n(12_000))),
    "RidgeCV, 6,000 × 3,000": lambda n: (fastlr.RidgeCV().fit, rows(n(6000), n(3000, 50))),
    "RidgeCV, 3,000 × 8,000": lambda n: (fastlr.RidgeCV().fit, rows(n(3000, 50), n(8000))),
    "HC3 summary, 6,000 × 2,500": lambda n: (robust_summary, rows(n(6000), n(2500, 50))),
    "smoothing by GCV, 1,000,000": lambda n: smoothing(n(1_000_000)),
    "Loess, 5,000,000 × 1": lambda n: (smooth(fastlr.Loess(0.1)), rows(n(5_000_000), 1)),
    "LocalRegression, 10,000 × 10": lambda n: (
        smooth(fastlr.LocalRegression(2.0)),
        rows(n(10_000, 200), 10),
    ),
    "stochastic descent, 500,000 × 100": lambda n: (descend(1), rows(n(500_000), 100)),
    "batch descent, 500,000 × 100": lambda n: (descend(None), rows(n(500_000), 100)),
    "fit_rolling, 2,000,000 × 20": lambda n: (
        lambda X, y: fastlr.fit_rolling(X, y, 500),
        rows(n(2_000_000), 20),
    ),
    "fit_groups, 10,000,000 × 5": lambda n: (
        lambda X, y: fastlr.fit_groups(X, y, np.arange(len(y)) % 100_003),
        rows(n(10_000_000), 5),
    ),
}


@pytest.mark.parametrize("name", WORK)
def test_longest_wait(name, compare, size):
    call, data = WORK[name](size)
    ticks = [time.perf_counter()]
    previous = signal.signal(signal.SIGALRM, lambda *_: ticks.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        call(*data)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    ticks.append(time.perf_counter())
    result = compare(f"Ctrl-C during {name} ({ticks[-1] - ticks[0]:.1f} s in all)", {})
    result.at_most("seconds of longest wait", np.diff(ticks).max(), 1)
