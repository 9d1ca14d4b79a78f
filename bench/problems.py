"""The data and the measure of error that several suites share."""

import numpy as np
from numpy.typing import ArrayLike

from fastlr._types import Array


def noisy_rows(m: int, p: int, slopes: Array | None = None) -> tuple[Array, Array]:
    """Standard normal columns and noise. So are the slopes, unless they are given."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, p))
    return X, X @ (rng.standard_normal(p) if slopes is None else slopes) + rng.standard_normal(m)


def relative_error(found: ArrayLike, expected: ArrayLike) -> float:
    return float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected))
