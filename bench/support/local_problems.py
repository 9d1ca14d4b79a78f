"""The data, the fit and the measure of error that the suites of local regression share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr._types import Array
from tests.local.definition import estimator, operator


def noisy_wave(X: Array, frequency: float) -> Array:
    noise = np.random.default_rng(1).normal(0, 0.3, len(X))
    return np.sin(frequency * X.sum(axis=1)) + noise


def uniform_rows(m: int, p: int) -> tuple[Array, Array]:
    X = np.random.default_rng(0).random((m, p))
    return X, noisy_wave(X, 12)


def error_of(
    X: Array, y: Array, queries: Array, window: dict[str, Any], checked: int = 20
) -> Callable[[Array], float]:
    """The largest error from the definition at the first queries, over std(y)."""
    ones = np.ones(len(X))
    expected = np.array([operator(X, ones, q, 1, **window)[0] @ y for q in queries[:checked]])
    return lambda fitted: np.abs(fitted[:checked] - expected).max() / y.std()


def smooth(X: Array, y: Array, window: dict[str, Any]) -> Callable[[], Array]:
    return lambda: estimator(window, degree=1).fit(X, y).predict(X)
