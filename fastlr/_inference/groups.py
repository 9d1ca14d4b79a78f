"""Cluster labels as integers."""

from typing import Any

import numpy as np

from fastlr._input.data import TrainingData, check_same_rows
from fastlr._types import Array


def group_codes(groups: Any, data: TrainingData, X: Any) -> Array:
    labels = np.asarray(groups)
    if labels.ndim != 1:
        raise ValueError(f"groups must be 1-D, got shape {labels.shape}.")
    index = [v.index if hasattr(v, "iloc") else None for v in (groups, X)]
    check_same_rows("groups", len(labels), index[0], data.n_rows, index[1])
    missing = (labels != labels) & (True if data.weights is None else data.weights > 0)
    if missing.any():
        raise ValueError(f"groups at row {missing.argmax()} is missing.")
    return np.unique(labels, return_inverse=True)[1]
