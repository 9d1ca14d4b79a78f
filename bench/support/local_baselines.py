"""Local linear regression as an experienced NumPy user would write it."""

import numpy as np

from fastlr._types import Array


def per_query_loop(X: Array, y: Array, queries: Array, bandwidth: float) -> Array:
    """Gaussian weights and the normal equations for each query, on a design built once."""
    design = np.column_stack([np.ones(len(X)), X])
    fitted = np.empty(len(queries))
    for i, q in enumerate(queries):
        offsets = X - q
        weights = np.exp(np.einsum("ij,ij->i", offsets, offsets) * (-0.5 / bandwidth**2))
        weighted = design.T * weights
        theta = np.linalg.solve(weighted @ design, weighted @ y)
        fitted[i] = theta[0] + q @ theta[1:]
    return fitted


def gemm_batched(X: Array, y: Array, queries: Array, bandwidth: float, batch: int = 128) -> Array:
    """The same with one matrix product for a batch's distances, and one for its moments."""
    design = np.column_stack([np.ones(len(X)), X])
    d, rate = design.shape[1], 0.5 / bandwidth**2
    i, j = np.triu_indices(d)
    products = np.hstack([design[:, i] * design[:, j], design * y[:, None]])
    rows = np.vstack([2 * rate * X.T, -rate * (X * X).sum(axis=1), np.ones(len(X))])
    fitted = []
    for start in range(0, len(queries), batch):
        q = queries[start : start + batch]
        weights = np.column_stack([q, np.ones(len(q)), -rate * (q * q).sum(axis=1)]) @ rows
        moments = np.exp(weights, out=weights) @ products
        gram = np.empty((len(q), d, d))
        gram[:, i, j] = gram[:, j, i] = moments[:, : len(i)]
        theta = np.linalg.solve(gram, moments[:, len(i) :, None])[..., 0]
        fitted.append(theta[:, 0] + (q * theta[:, 1:]).sum(axis=1))
    return np.concatenate(fitted)
