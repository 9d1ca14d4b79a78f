"""XᵀWX for a sparse X, as an operator whose products run on the threads."""

import itertools
import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastlr._core.sparse.pairs import MOST_COLUMNS, lower_triangle, squared_lengths
from fastlr._core.sparse.products import BLOCK_WIDTH, Passes, add_exactly
from fastlr._linalg.extended import Extended
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import READ, Range, task_ranges
from fastlr._runtime.threads import parallel_fold
from fastlr._types import Array

# Measured, in the unit of `tasks.py`.
_WORK_PER_ENTRY, _WORK_PER_ROW = 14, 40
_BLOCK_COST = 1.6  # of a pass with a block of vectors, in passes with one
_WORK_PER_PAIR, _WORK_PER_CELL = 18, 200  # to form XᵀWX; a cell's includes twenty products
_FEWEST_STEPS = 8  # of a solve, which is what forming the matrix is sure to save


def pass_work(n_rows: int, n_stored: int) -> float:
    return _WORK_PER_ENTRY * n_stored + _WORK_PER_ROW * n_rows


def passes_for(n_vectors: int) -> float:
    """The cost of multiplying so many vectors, in passes with one."""
    return 1 if n_vectors == 1 else _BLOCK_COST * -(-n_vectors // BLOCK_WIDTH)


def is_worth_forming(shape: tuple[int, int], n_stored: int, squared_lengths: float) -> bool:
    """Whether XᵀWX is quicker to form than to multiply by, given the sum over the rows of X."""
    m, p = shape
    work = (_WORK_PER_PAIR * (squared_lengths + n_stored) + _WORK_PER_CELL * p**2) / 2
    return p <= MOST_COLUMNS and work < _FEWEST_STEPS * pass_work(m, n_stored)


class SparseGram:
    """Making one reads X once, for each column's `sums` of w x, `squares` and `products` with y.

    Rows of weight zero are never read. Results of p + 1 rows end with that of a column of ones.
    """

    def __init__(self, X: Any, weights: Array | None, y: Array) -> None:
        self.X, self.weights = X, weights
        (m, p), level = X.shape, settings().level
        self.work = pass_work(m, X.nnz)
        self._tasks = self._cut(self.work, p)
        self._passes = Passes(X, weights, False, level)
        table = _sum_of(partial(self._passes.sums, y), self._tasks)
        self.sums, self.squares, self.products = np.ascontiguousarray(table[:p, :3].T)
        self.all_ones = not table[p, 0]
        self._passes = Passes(X, weights, self.all_ones, level)

    def transposed_times(self, y: Array) -> Array:
        """XᵀW y"""
        return _sum_of(partial(self._passes.sums, y), self._tasks)[:-1, 2]

    def times(self, vectors: Array, offsets: Array) -> Array:
        """(p + 1, k): XᵀW (X V + offsets)."""
        p, k = vectors.shape
        if k in (1, BLOCK_WIDTH):
            vectors = np.ascontiguousarray(vectors)
            return _sum_of(partial(self._passes.times, vectors, offsets), self._tasks)
        result = np.empty((p + 1, k))
        for first in range(0, k, BLOCK_WIDTH):
            count = min(BLOCK_WIDTH, k - first)
            # A short block is filled with copies of the last vector.
            chosen = np.minimum(first + np.arange(1 if count == 1 else BLOCK_WIDTH), k - 1)
            block = self.times(vectors.take(chosen, axis=1), offsets[chosen])
            result[:, first : first + count] = block[:, :count]
        return result

    def gradient(self, vector: Array, offset: float = 0.0, y: Array | None = None) -> Extended:
        """(p + 1,): XᵀW (X v + offset − y), in double-double."""
        vector = np.ascontiguousarray(vector)
        return Extended(
            _sum_of(partial(self._passes.gradient, vector, offset, y), self._tasks, add_exactly).T
        )

    def formed_times(self, vectors: Array) -> Array:
        """(p, k): XᵀWX V, by a dense XᵀWX in float64, which the first call forms."""
        from scipy.linalg.blas import dspmv

        return np.column_stack([dspmv(len(v), 1.0, self._triangle, v) for v in vectors.T])

    def formed_matrix(self) -> Any:
        """That XᵀWX as a sparse matrix."""
        from scipy import sparse

        p, cells = self.X.shape[1], np.flatnonzero(self._triangle)
        starts = np.arange(p + 1).cumsum()
        ends = np.searchsorted(cells, starts)
        columns = cells - starts[:-1].repeat(np.diff(ends))
        lower = sparse.csr_array((self._triangle[cells], columns, ends), shape=(p, p))
        return lower + sparse.tril(lower, -1).T

    @cached_property
    def formed_entries(self) -> float:
        """About how many entries `formed_matrix` has."""
        return 2.0 * np.count_nonzero(self._triangle != 0)

    @cached_property
    def matrix_products(self) -> float:
        """How many products it takes to form XᵀWX."""
        return squared_lengths(self.X)

    @cached_property
    def _triangle(self) -> Array:
        X, p = self.X, self.X.shape[1]
        triangle = _sum_of(
            partial(lower_triangle, X, self.weights, self.all_ones),
            self._cut(_WORK_PER_PAIR * self.matrix_products / 2, p**2),
        )
        triangle[np.arange(1, p + 1).cumsum() - 1] = self.squares
        return triangle

    def matrix(self, origin: Array | None = None) -> Any:
        """XᵀWX. A column with a non-zero `origin` is taken about that, and so becomes full."""
        from scipy import sparse

        X, weights = self.X, self.weights
        if weights is not None:
            X, weights = X[np.flatnonzero(weights)], weights[weights > 0]
        if origin is not None and origin.any():
            X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None, :])
        return X.T @ (X if weights is None else sparse.diags(weights) @ X)

    def _cut(self, work: float, n_sums: int) -> list[Range]:
        """Tasks that each clear and hand back so many sums. Rows may differ, so entries count."""
        X = self.X
        ranges = task_ranges(X.nnz, work / max(1, X.nnz), READ * n_sums / 4)
        cuts = np.searchsorted(X.indptr, np.array([start for start, _ in ranges], X.indptr.dtype))
        return list(itertools.pairwise(sorted({0, *cuts.tolist(), X.shape[0]}))) or [(0, 0)]


def _sum_of(
    task: Callable[[int, int], Array],
    ranges: list[Range],
    add: Callable[[Array, Array], object] = operator.iadd,
) -> Array:
    total: list[Array] = []
    parallel_fold(
        lambda rows: task(*rows),
        ranges,
        lambda part: add(total[0], part) if total else total.append(part),
    )
    return total[0]
