"""Rows kept in place of their moments, where they are the smaller of the two."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._input.schema import Schema
from fastlr._linear.problem import Objective
from fastlr._linear.sums.gather import gather
from fastlr._linear.sums.moments import Moments, table_bytes
from fastlr._pickling import storable
from fastlr._types import Array

_MOST_BYTES = 256e6


@storable("deferred_moments")
@dataclass(frozen=True, slots=True, eq=False)
class DeferredMoments:
    """The checked rows of a wide or banded fit, which needed no moments itself. It owns them."""

    X: Any
    y: Array
    weights: Array | None
    float32_columns: Array | None

    def gather(self, fit_intercept: bool) -> Moments:
        X = self.X if isinstance(self.X, np.ndarray) else self.X.tocsr()
        data = TrainingData(X, self.y, self.weights, Schema(X.shape[1]), None, self.float32_columns)
        return gather(data, Objective(fit_intercept))[0]


def moments_are_kept(data: TrainingData) -> bool:
    return table_bytes(data.X.shape[1], data.n_targets) <= _MOST_BYTES


def defer_moments(data: TrainingData) -> DeferredMoments | None:
    """A copy of the rows, or None if their moments would be too large to keep."""
    if not moments_are_kept(data):
        return None
    data = data.without_absent_rows()
    weights = None if data.weights is None else data.weights.copy()
    return DeferredMoments(data.X.copy(), data.y.copy(), weights, data.float32_columns)
