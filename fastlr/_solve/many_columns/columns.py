"""X as the routes for many columns read it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._input.design import design_of
from fastlr._input.schema import Schema
from fastlr._runtime.tasks import READ, task_ranges
from fastlr._runtime.threads import parallel_map
from fastlr._types import Array

_LARGEST, _SMALLEST = 1e100, 1e-100  # sizes whose squares and products are safely in range


class Columns:
    """The rows that have weight, with X in a form to be read by columns. Raises for bad values."""

    values: Any  # an array, or a CSC matrix

    def __init__(self, data: TrainingData) -> None:
        if data.weights is not None:
            data.check_values()
        self.data = data = data.without_absent_rows()
        rows = data.X.compressed_rows()
        self.is_dense = rows is None
        self.values = np.asarray(data.X.values, np.float64) if self.is_dense else rows.tocsc()
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        self.weight_sum = float(weights.sum())
        self.weights = weights / self.weight_sum
        self.norms = np.sqrt(self.squares(None))  # neither weighted nor centred, like rounding
        sizes = np.array([self.norms.max(), np.abs(data.y).max()])
        if not ((sizes < _LARGEST) & ((sizes > _SMALLEST) | (sizes == 0))).all():
            data.check_values()
            raise ValueError(
                "With so many columns, X and y must be between 1e-100 and 1e100 in size. Change "
                "their units."
            )

    def take(self, columns: Array) -> TrainingData:
        X = self.values.take(columns, axis=1) if self.is_dense else self.values[:, columns].tocsr()
        schema = Schema(len(columns))
        return replace(self.data, X=design_of(X), schema=schema, float32_columns=None)

    def squares(self, weights: Array | None) -> Array:
        """Each column's weighted sum of squares."""
        X = self.values
        if not self.is_dense:
            with np.errstate(over="ignore"):
                return np.asarray(
                    X.power(2).T @ (np.ones(X.shape[0]) if weights is None else weights)
                )
        if weights is not None:
            return np.asarray(np.einsum("i,ij,ij->j", weights, X, X))
        blocks = [X[:, slice(*part)] for part in task_ranges(X.shape[1], len(X) * READ, step=64)]
        return np.concatenate(parallel_map(lambda part: np.einsum("ij,ij->j", part, part), blocks))

    def products(self, rows: Array) -> Array:
        """rows @ X"""
        X = self.values
        if not self.is_dense:
            return np.asarray((X.T @ rows.T).T)
        out = np.empty((len(rows), X.shape[1]))
        parallel_map(
            lambda part: np.matmul(rows, X[:, slice(*part)], out=out[:, slice(*part)]),
            task_ranges(X.shape[1], len(X) * (READ + len(rows)), step=64),
        )
        return out


def columns_in_use(coef: Array) -> Array:
    """Those with a slope in any row of `coef`, and the first, so that the set is never empty."""
    return np.union1d(np.flatnonzero(np.atleast_2d(coef).any(axis=0)), [0]).astype(np.intp)
