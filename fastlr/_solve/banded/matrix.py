"""Sparse matrices whose rows each span a few neighbouring columns."""

import copy
from typing import Any

import numpy as np

from fastlr._core.solve.banded import WeightedBand, survey
from fastlr._linalg.extended import Extended
from fastlr._runtime.config import settings
from fastlr._types import Array

_ORDINARY = 64  # binary orders within which magnitudes are left as they are


class BandMatrix:
    """A CSR matrix, and the most columns that one of its rows spans.

    `order` lists the rows that have entries by their first column. None means all rows, in turn.
    """

    def __init__(self, csr: Any) -> None:
        self.csr, self.order = csr, None
        self.width, ordered = survey(csr)
        if not ordered:
            filled = np.flatnonzero(np.diff(csr.indptr))
            self.order = filled[csr.indices[csr.indptr[filled]].argsort(kind="stable")]

    def with_values(self, values: Array) -> "BandMatrix":
        other = copy.copy(self)
        other.csr = copy.copy(self.csr)
        other.csr.data = values
        return other

    def per_entry(self, by_row: Array) -> Array:
        return np.repeat(by_row, np.diff(self.csr.indptr))

    def rows(self, weights: Array | float) -> WeightedBand:
        return WeightedBand(self.csr, self.order, weights, settings().level)

    def residual(self, target: Any, x: Extended) -> Extended:
        """target − self·x, for a target that is a number or a vector."""
        out = Extended(np.zeros((2, self.csr.shape[0])))
        if isinstance(target, Extended):
            out.parts[:] = target.parts
        else:
            out.parts[0] = target
        self.rows(1.0).subtract(x.packed(), out.parts)
        return out

    def column_squares(self, weights: Array | float) -> Array:
        squares = self.with_values(self.csr.data**2).csr
        return np.asarray(squares.T @ np.broadcast_to(weights, squares.shape[0]))

    def equalising_weights(self) -> Array:
        """Weights that give every row with an entry about the same length."""
        lengths = self.sizes(np.ones(self.csr.shape[1]))
        return np.where(lengths > 0, np.ldexp(1.0, -2 * np.frexp(lengths)[1].clip(-400)), 0.0)

    def sizes(self, x: Array) -> Array:
        """|self|·|x|"""
        return np.asarray(self.with_values(np.abs(self.csr.data)).csr @ np.abs(x))


def in_own_unit(values: Array) -> tuple[Array, int]:
    """The values over an even power of two, if their magnitude is extreme, and its exponent."""
    largest = max(values.max(initial=0.0), -values.min(initial=0.0))
    unit = int(np.frexp(largest)[1]) // 2 * 2
    return (values, 0) if abs(unit) <= _ORDINARY else (np.ldexp(values, -unit), unit)
