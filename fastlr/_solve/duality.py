"""Which problems have a dual: more columns than rows, under a plain ridge penalty or none."""

from typing import Any

import numpy as np

from fastlr._input.data import TrainingData


def has_dual(data: TrainingData, R: Any) -> bool:
    return spare_columns(data) > 0 and is_identity(R)


def spare_columns(data: TrainingData) -> int:
    """How many more columns there are than rows of positive weight, if there are more.

    Otherwise it is just some number below 1, which spares a tall X a count of all its weights.
    """
    (m, p), weights = data.X.shape, data.weights
    if weights is not None and np.count_nonzero(weights[: 2 * p]) < p:
        m = int(np.count_nonzero(weights))
    return int(p - m)


def is_identity(R: Any) -> bool:
    if R is None:
        return True
    n = R.shape[1]
    if R.shape[0] != n or not (R.diagonal() == 1).all():
        return False
    return bool(np.count_nonzero(R if isinstance(R, np.ndarray) else R.data) == n)
