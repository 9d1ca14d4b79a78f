"""Inference by its definitions, in exact or 80-digit arithmetic."""

from types import SimpleNamespace

import mpmath
import numpy as np

from tests.support.exact import exact_gram, exact_solve


def noisy_line(m=60, p=3, seed=0):
    """X, y with unequal variances, and weights."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, p)) + 1
    y = 2 + X @ np.linspace(1, 2, p) + (0.5 + np.abs(X[:, 0])) * rng.standard_normal(m)
    return X, y, rng.uniform(0.5, 3, m)


def exact_errors(X, y, weights=None):
    """Classical standard errors, intercept first, and sigma."""
    gram = exact_gram([np.ones(len(y)), *X.T, y], weights)
    inverse = exact_solve(gram[:-1, :-1], np.eye(len(gram) - 1, dtype=int).astype(object))
    rss = gram[-1, -1] - gram[-1, :-1] @ inverse @ gram[:-1, -1]
    variance = rss / (len(y) - len(inverse))
    return np.sqrt((variance * inverse.diagonal()).astype(float)), np.sqrt(float(variance))


def wide(values):
    """Floats as mpmath's numbers, whose arithmetic has the digits of `mpmath.workdps`."""
    return np.vectorize(lambda value: mpmath.mpf(float(value)), otypes=[object])(values)


def _floats(values):
    return np.array(values).astype(float)


def by_definition(X, y, weights=None, fit_intercept=True, groups=None, max_lag=None):
    """Leverage, Cook's distance, studentised residuals, and `errors` and `wald` by covariance."""
    with mpmath.workdps(80):
        roots = wide(np.ones(len(y)) if weights is None else weights) ** 0.5
        A = wide(np.column_stack([np.ones(len(y)), X]) if fit_intercept else X) * roots[:, None]
        (m, d), b = A.shape, wide(y) * roots
        solver = exact_solve(A.T @ A, A.T).T
        e, h = b - A @ (b @ solver), (A * solver).sum(axis=1)
        rss, scores = e @ e, solver * e[:, None]
        variances = {
            "classical": (solver**2).sum(axis=0) * (rss / (m - d)),
            "HC0": (scores**2).sum(axis=0),
            "HC1": (scores**2).sum(axis=0) * m / (m - d),
            "HC2": (scores**2 / (1 - h)[:, None]).sum(axis=0),
            "HC3": ((scores / (1 - h)[:, None]) ** 2).sum(axis=0),
        }
        if groups is not None:
            sums = np.array([scores[groups == label].sum(axis=0) for label in set(groups)])
            count = len(sums)
            variances["cluster"] = (sums**2).sum(axis=0) * count * (m - 1) / (count - 1) / (m - d)
        if max_lag is not None:
            variances["HAC"] = variances["HC0"] + sum(
                (scores[lag:] * scores[:-lag]).sum(axis=0) * 2 * (max_lag + 1 - lag) / (max_lag + 1)
                for lag in range(1, max_lag + 1)
            )
        without = (-(e**2) / (1 - h) + rss) / (m - d - 1)
        slopes, wald = (b @ solver)[int(fit_intercept) :], {}
        for kind, power in (("HC2", 0.5), ("HC3", 1)):
            effects = (scores / ((1 - h) ** power)[:, None])[:, int(fit_intercept) :]
            wald[kind] = float(slopes @ exact_solve(effects.T @ effects, slopes) / len(slopes))
        return SimpleNamespace(
            wald=wald,
            errors={kind: _floats(variance**0.5) for kind, variance in variances.items()},
            leverage=_floats(h),
            cooks_distance=_floats(e**2 * h / (1 - h) ** 2 * ((m - d) / rss / d)),
            studentized_residuals=_floats(e / (without * (1 - h)) ** 0.5),
        )


def options(kind, groups, max_lag):
    extra = {"cluster": {"groups": groups}, "HAC": {"max_lag": max_lag}}
    return {"cov": kind, **extra.get(kind, {})}


KINDS = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
MEASURES = ["leverage", "cooks_distance", "studentized_residuals"]
