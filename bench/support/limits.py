"""What this machine can do at best, measured in the same run."""

import functools

import numpy as np
from scipy.linalg.blas import dgemm

from bench.support.harness import best_time


def read_seconds(X: np.ndarray) -> float:
    """One read of X, by BLAS on all cores."""
    flat = X.ravel(order="K")
    return best_time(lambda: flat @ flat, 0.3)[0]


@functools.cache
def dgemm_flops(n: int = 2000) -> float:
    a, out = np.ones((n, n), order="F"), np.empty((n, n), order="F")
    return 2 * n**3 / best_time(lambda: dgemm(1.0, a, a, c=out, overwrite_c=True), 1.5)[0]


def fit_limit(X: np.ndarray) -> float:
    """The larger of one read of X and m·p² flops."""
    return max(read_seconds(X), X.shape[0] * X.shape[1] ** 2 / dgemm_flops())
