"""Local regression as it is defined, one query at a time."""

import itertools

import numpy as np

import fastlr
from tests.support.exact import exact_solve, rational

WINDOWS = {
    "gaussian": {"bandwidth": 0.15, "kernel": "gaussian"},
    "tricube": {"bandwidth": 0.4, "kernel": "tricube"},
    "epanechnikov": {"bandwidth": 0.4, "kernel": "epanechnikov"},
    "loess": {"span": 0.3},
}


def estimator(window, **params):
    kind = fastlr.Loess if "span" in window else fastlr.LocalRegression
    return kind(**window, **{"standardize": False, **params})


def sample(m, p, seed=0):
    """X, y and weights."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (m, p))
    return X, np.sin(3 * X.sum(axis=1)) + rng.normal(0, 0.3, m), rng.uniform(0.2, 3, m)


def kernel_weights(X, q, *, bandwidth=None, span=None, kernel="tricube", present=True):
    """Relative to the largest among the rows that are `present`."""
    squares = ((X - q) ** 2).sum(axis=1)
    distances, nearest = np.sqrt(squares), np.where(present, squares, np.inf).min()
    if kernel == "gaussian":
        return np.exp(-np.maximum(squares - nearest, 0) / (2 * bandwidth**2)) * present
    if span is not None:
        k = max(1, min(len(X), int(len(X) * span + 1e-5)))
        bandwidth = np.sort(distances)[k - 1] * np.sqrt(max(span, 1))
    u = np.divide(distances, bandwidth, out=np.ones(len(X)), where=distances < bandwidth)
    weights = ((1 - u**3) ** 3 if kernel == "tricube" else 1 - u**2) * present
    return weights if weights.any() else 1.0 * (squares == nearest) * present


def design(offsets, degree):
    columns = list(offsets.T)
    terms = [
        np.prod(factors, axis=0)
        for order in range(1, degree + 1)
        for factors in itertools.combinations_with_replacement(columns, order)
    ]
    return np.column_stack([np.ones(len(offsets), offsets.dtype), *terms])


def operator(X, w, q, degree, **window):
    """The matrix that takes y to the local coefficients, for a well-conditioned fit."""
    root = np.sqrt(w * kernel_weights(X, q, present=w > 0, **window))
    weighted = design(X - q, degree) * root[:, None]
    norms = np.linalg.norm(weighted, axis=0)
    Q, R = np.linalg.qr(weighted / norms)
    return np.linalg.solve(R, Q.T * root) / norms[:, None]


def smoother_matrix(X, w, queries, degree, **window):
    return np.array([operator(X, w, q, degree, **window)[0] for q in queries])


def left_out_error(X, y, w, degree, robustness=1.0, **window):
    errors = []
    for i, q in enumerate(X):
        others = w * robustness * (np.arange(len(X)) != i)
        errors.append(y[i] - operator(X, others, q, degree, **window)[0] @ y)
    return np.average(np.square(errors), weights=w)


def exact_fit(X, y, w, q, degree, **window):
    """The coefficients in rational arithmetic; zero for a term that is not determined."""
    kernel = kernel_weights(X, q, present=w > 0, **window)
    kept = kernel > 0
    basis = design(rational(X[kept]) - rational(q), degree)
    weighted = basis.T * (rational(w[kept]) * rational(kernel[kept]))
    system = weighted @ np.column_stack([basis, rational(y[kept])])
    return exact_solve(system[:, :-1], system[:, -1], semidefinite=True).astype(float)
