"""Wide designs that are hard for float64, by name."""

import numpy as np

M, P = 7, 130


def conditioned(rng, condition):
    left = np.linalg.qr(rng.standard_normal((M, M)))[0]
    return (left * np.geomspace(1, 1 / condition, M)) @ rng.standard_normal((M, P))


def with_large_columns(X, sizes):
    X[:, : len(sizes)] *= sizes
    return X


DESIGNS = {
    "plain": lambda rng, X: X,
    "condition 1e3": lambda rng, X: conditioned(rng, 1e3),
    "condition 1e9": lambda rng, X: conditioned(rng, 1e9),
    "offsets": lambda rng, X: X + 1e6 * rng.standard_normal(P),
    "a timestamp": lambda rng, X: X + 1.7e9 * (np.arange(P) == 5),
    "duplicate rows": lambda rng, X: X[[0, 1, 2, 1, 4, 1, 0]],
    "a column of 1e3": lambda rng, X: with_large_columns(X, [1e3]),
    "a column of 1e9": lambda rng, X: with_large_columns(X, [1e9]),
    "a few huge columns": lambda rng, X: with_large_columns(X, [1e15, 1e40, 1e15, 1e7]),
    "twin huge columns": lambda rng, X: with_large_columns(X[:, [0, *range(P - 1)]], [1e9, 1e9]),
    "all units differ": lambda rng, X: X * 10 ** rng.uniform(-12, 12, P),
    "huge columns and duplicate rows": lambda rng, X: with_large_columns(X, [1e20, 1e9])[
        [0, 1, 2, 3, 4, 1, 0]
    ],
    "low rank": lambda rng, X: (X[:, :3] * 8).round() @ rng.integers(-9, 9, (3, P)),
    "constant columns": lambda rng, X: np.where(np.arange(P) % 3, X, 0.1),
}
