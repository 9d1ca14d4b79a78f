"""Rows kept in place of their moments, where they are the smaller of the two."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._input.design import design_of
from fastlr._input.schema import Schema
from fastlr._moments.moments import Moments, table_bytes
from fastlr._moments.summation import exact_moments
from fastlr._runtime.config import settings
from fastlr._runtime.memory import memory_limit
from fastlr._runtime.optional import is_sparse
from fastlr._runtime.pickling import storable
from fastlr._runtime.tasks import READ, task_ranges
from fastlr._runtime.threads import parallel_map
from fastlr._types import Array

_MOST_BYTES = 256e6


@storable("deferred_moments")
@dataclass(frozen=True, slots=True, eq=False)
class DeferredMoments:
    """The checked rows of a fit that needed no moments itself. It owns them."""

    X: Any
    y: Array
    weights: Array | None
    float32_columns: Array | None

    @property
    def n_targets(self) -> int:
        return self.y.size // len(self.y)

    @property
    def data(self) -> TrainingData:
        X, schema = self.X, Schema(self.X.shape[1])
        if is_sparse(X) and not X.data.flags.c_contiguous:  # one value stands for them all
            X = copy.copy(X)
            X.data = X.data.copy()
        return TrainingData(design_of(X), self.y, self.weights, schema, None, self.float32_columns)

    @property
    def outweighs_moments(self) -> bool:
        return bool(8 * self.X.size > table_bytes(self.X.shape[1], self.n_targets))

    def summed(self) -> Moments:
        return exact_moments(self.data)


def can_hold_moments(n_features: int, n_targets: int) -> bool:
    """Whether they fit in memory, with the copies that summing and solving them take."""
    size = table_bytes(n_features, n_targets)
    return size <= _MOST_BYTES or (3 + settings().threads) * size <= memory_limit()


def moments_are_kept(data: TrainingData) -> bool:
    return table_bytes(data.X.shape[1], data.n_targets) <= _MOST_BYTES


def defer_moments(data: TrainingData) -> DeferredMoments | None:
    """A copy of the rows, or None if their moments would be too large to keep."""
    return copy_rows(data) if moments_are_kept(data) else None


def copy_rows(data: TrainingData, all_ones: bool = False) -> DeferredMoments:
    """`all_ones` says that every entry of a sparse X is 1, so that only one need be kept."""
    present = data.without_absent_rows()
    if present is not data:
        return DeferredMoments(present.X.values, present.y, present.weights, data.float32_columns)
    weights = None if data.weights is None else data.weights.copy()
    X = _copy(data.X.values, all_ones)
    return DeferredMoments(X, data.y.copy(), weights, data.float32_columns)


def _copy(X: Any, all_ones: bool) -> Any:
    """A sparse X is copied on the threads, since that takes as long as several steps of its fit."""
    if not is_sparse(X):
        return X.copy()
    new = copy.copy(X)
    new.data = np.broadcast_to(1.0, X.data.shape) if all_ones else np.empty_like(X.data)
    new.indices, new.indptr = np.empty_like(X.indices), X.indptr.copy()

    def fill(span: tuple[int, int]) -> None:
        entries = slice(*span)
        new.indices[entries] = X.indices[entries]
        if not all_ones:
            new.data[entries] = X.data[entries]

    parallel_map(fill, task_ranges(len(X.data), READ))
    return new
