"""Random banded matrices."""

import numpy as np

N = 104


def band(rng, m, width, n=N):
    rows = np.zeros((m, n))
    for row, first in zip(rows, rng.integers(0, n - width + 1, m), strict=True):
        row[first : first + width] = rng.integers(-4, 5, width)
    return rows
