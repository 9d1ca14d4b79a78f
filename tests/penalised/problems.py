"""Small penalised problems that are hard for float64, by name."""

import numpy as np

from fastlr import difference_matrix
from tests.support.exact import design

M, P = 14, 5
UNITS = 2.0 ** np.array([30, 0, -30, 12, -5])


def _duplicated(rng):
    X = np.round(64 * rng.standard_normal((M, P)))
    X[:, 2] = X[:, 0] + X[:, 1]
    return X


def _singleton(rng):
    X = rng.standard_normal((M, P))
    X[:, 0] = np.arange(M) == 3
    return X


def _outlier(rng):
    X = rng.standard_normal((M, P))
    X[3, 0] = 1e9
    return X


DESIGNS = {
    "plain": lambda rng: rng.standard_normal((M, P)),
    "units": lambda rng: rng.standard_normal((M, P)) * UNITS,
    "offsets": lambda rng: rng.standard_normal((M, P)) + 1e9,
    "ill-conditioned": lambda rng: design(rng, M, P, 1e8),
    "collinear": _duplicated,
    "collinear in units": lambda rng: _duplicated(rng) * UNITS,
    "collinear with offsets": lambda rng: _duplicated(rng) + 1e9,
    "singleton": _singleton,
    "singleton in units": lambda rng: _singleton(rng) * UNITS,
    "outlier": _outlier,
    "wide": lambda rng: rng.standard_normal((4, P)),
}

PENALTIES = {
    "identity": lambda rng, n: None,
    "differences": lambda rng, n: difference_matrix(n, 2),
    "tall and huge": lambda rng, n: 1e30 * rng.standard_normal((n + 2, n)),
    "graded": lambda rng, n: np.diag(np.geomspace(1e-10, 1e10, n)),
    "repeated rows": lambda rng, n: np.vstack([np.diff(np.eye(n), axis=0)] * 2) * 1e-20,
}

INTERCEPTS = {
    "free": {},
    "none": {"fit_intercept": False},
    "penalised": {"penalize_intercept": True},
}


def problem(columns, penalty="identity", intercept="free", seed=0):
    """X, y, weights and the estimator's parameters."""
    rng = np.random.default_rng(seed)
    X = DESIGNS[columns](rng)
    y = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.standard_normal(P) + rng.standard_normal(len(X))
    R = PENALTIES[penalty](rng, P + (intercept == "penalised"))
    return X, y + 3, rng.uniform(0.2, 3, len(X)), {"R": R, **INTERCEPTS[intercept]}


def noisy(m, p, k=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, p)) + 1
    shape = () if k is None else (k,)
    return X, X @ rng.standard_normal((p, *shape)) / 3 + rng.standard_normal((m, *shape)) + 2
