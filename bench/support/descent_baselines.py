"""Gradient descent as one would write it in NumPy. Each returns the intercept, then the slopes."""

import numpy as np

from fastlr._types import Array


def batch_descent(X: Array, y: Array, rate: float, epochs: int) -> Array:
    """Without an intercept: an epoch is the one expression, and nothing else."""
    theta = np.zeros(X.shape[1])
    for _ in range(epochs):
        theta -= rate / len(y) * (X.T @ (X @ theta - y))
    return np.append(0.0, theta)


def mini_batch_descent(X: Array, y: Array, size: int, rate: float, epochs: int) -> Array:
    """Without an intercept. Shuffles a copy of X each epoch, so that a batch is a slice."""
    rng, theta = np.random.default_rng(0), np.zeros(X.shape[1])
    for _ in range(epochs):
        order = rng.permutation(len(y))
        rows, targets = X.take(order, axis=0), y.take(order)
        for start in range(0, len(y), size):
            batch = rows[start : start + size]
            theta -= rate / len(batch) * (batch.T @ (batch @ theta - targets[start : start + size]))
    return np.append(0.0, theta)


def mini_batch_descent_in_place(X: Array, y: Array, size: int, rate: float, epochs: int) -> Array:
    """The same with no copy of X, which is the usual loop."""
    rng, theta = np.random.default_rng(0), np.zeros(X.shape[1])
    for _ in range(epochs):
        order = rng.permutation(len(y))
        for start in range(0, len(y), size):
            chosen = order[start : start + size]
            batch = X[chosen]
            theta -= rate / len(batch) * (batch.T @ (batch @ theta - y[chosen]))
    return np.append(0.0, theta)
