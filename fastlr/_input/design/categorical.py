"""X as a list of terms. A categorical column is held as its codes, and never as dummy columns."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastlr._core.categories.compress import compress_strands
from fastlr._input.design import descent_by_blocks
from fastlr._input.design.base import Design, SumPlan
from fastlr._input.design.cell_sums import add_term_products, dense_part
from fastlr._input.design.sparse import SparseDesign, tally
from fastlr._input.design.terms import Term, spans_of
from fastlr._linalg.scaling import ABSENT
from fastlr._runtime.memory import require_memory
from fastlr._runtime.tasks import block_ranges
from fastlr._runtime.threads import parallel_map
from fastlr._types import Array

_LEAST_ROWS = 4096  # in a block, or the time would go on visiting each term
_LEAST_SUMMED_ROWS = 1 << 16  # enough to share among threads
# Standard deviations from zero, beyond which a column of a term with a factor gets an origin. It is
# below the 8 at which the sums are taken again.
_MAX_OFFSET = 6
# Up to this many (6 MB), a descent keeps its sparse rows. Making them anew for each pass would
# cost more than a small pass does.
_MOST_KEPT_ENTRIES = 1 << 19


class CategoricalDesign(SparseDesign):
    """The columns of each term in turn. There may be none."""

    __slots__ = ("spans", "terms")

    descent_kernels: Any = descent_by_blocks

    def __init__(self, terms: Sequence[Term], n_rows: int) -> None:
        self.terms, self._values = list(terms), None
        self.spans = spans_of(terms)
        self.shape = n_rows, self.spans[-1].stop if terms else 0

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(itertools.chain.from_iterable(term.names for term in self.terms))

    @property
    def term_sizes(self) -> tuple[tuple[str, int], ...]:
        return tuple((term.name, term.places.size) for term in self.terms)

    @property
    def width(self) -> int:
        """The most entries that a row has."""
        return sum(len(term.strands) for term in self.terms)

    @property
    def may_be_banded(self) -> bool:
        return len(self.terms) == 1

    @property
    def values(self) -> Any:
        """A CSR matrix, which is made when it is first needed. Most work has no need of it."""
        if self._values is None:
            self._values = self._compressed()
        return self._values

    @property
    def n_stored(self) -> int:
        """An upper bound, since an entry that is zero is not stored."""
        return self.shape[0] * self.width

    def rows(self, index: slice | Array) -> Array:
        n, p = self._count(index), self.shape[1]
        require_memory(8 * n * p, "Converting X to one array")
        block, (data, indices, indptr) = np.zeros((n, p)), self._compress(index)
        block[np.arange(n).repeat(np.diff(indptr)), indices] = data
        return block

    def select(self, index: slice | Array) -> "CategoricalDesign":
        return CategoricalDesign([term.select(index) for term in self.terms], self._count(index))

    def times(self, coef: Array, intercept: Any) -> tuple[Array, bool]:
        slopes, (numeric, places) = np.atleast_2d(coef), dense_part(self.terms, self.shape[0])
        if len(places) == 0:
            out = np.full((self.shape[0], len(slopes)), intercept, np.float64)
        else:
            out = numeric.times(np.ascontiguousarray(coef[..., places]), intercept)[0]
            out = out.reshape(self.shape[0], len(slopes))
        factors = [
            (term.cells, term.columns, term.by_cell(slopes.T[span]))
            for term, span in zip(self.terms, self.spans, strict=True)
            if term.cells is not None
        ]

        def add_effects(span: tuple[int, int]) -> bool:
            rows = slice(*span)
            with np.errstate(all="ignore"):
                for cells, columns, effects in factors:
                    for j, effect in enumerate(effects):
                        part = effect.take(cells[rows], axis=0)
                        out[rows] += part * columns[j][rows, None] if columns else part
            return bool(np.isfinite(out[rows]).all())

        finite = parallel_map(add_effects, block_ranges(len(out), 2 * len(slopes)))
        return out.reshape(self.shape[0], *coef.shape[:-1]), all(finite)

    def transposed_times(self, vector: Array) -> Array:
        total = np.zeros(self.shape[1])
        for rows, block in self._sparse_blocks():
            total += block.transposed_times(vector[rows])
        return total

    def first_bad(self, weights: Array | None) -> tuple[int, ...] | None:
        for rows, block in self._sparse_blocks():
            if bad := block.first_bad(None if weights is None else weights[rows]):
                return rows.start + bad[0], bad[1]
        return None

    def largest_exponents(self, row_exponents: Array) -> Array:
        largest = np.full(self.shape[1], ABSENT, np.int32)
        for rows, block in self._sparse_blocks():
            largest = np.maximum(largest, block.largest_exponents(row_exponents[rows]))
        return largest

    def summing_work(self, n_targets: int, weights: Array | None) -> float:
        """Each factor scatters a row of sums; the numeric columns go through vector kernels."""
        factors = sum(len(term.strands) for term in self.terms if term.cells is not None)
        return self.shape[0] * (self.width + n_targets) * (16.0 * factors + self.width)

    def sample_origin(self, y: Array, weights: Array | None, prefer_zero: bool) -> Array:
        """Zero for every term with a factor, since a few rows cannot show that it needs more."""
        (m, p), (numeric, places) = self.shape, dense_part(self.terms, len(y))
        origin = np.zeros(1 + p + y.size // m)
        dense = np.r_[0, 1 + places, 1 + p : len(origin)]
        origin[dense] = numeric.sample_origin(y, weights, prefer_zero)
        return origin

    def origin_near(self, means: Array, variances: Array) -> Array:
        is_shifted = means**2 > _MAX_OFFSET**2 * variances
        is_shifted[dense_part(self.terms, self.shape[0])[1]] = is_shifted[self.shape[1] :] = True
        return np.r_[0.0, np.where(is_shifted, means, 0.0)]

    def add_products(
        self, table: Array, y: Array, weights: Array | None, plan: SumPlan
    ) -> tuple[int, float]:
        shifts_a_contrast = any(
            term.contrast is not None and plan.origin[1:][span].any()
            for term, span in zip(self.terms, self.spans, strict=True)
        )
        if plan.exponents is None and not shifts_a_contrast:
            return add_term_products(self.terms, table, y, weights, plan.origin)
        # These cases are rare, and the slower kernel for sparse rows has them already.
        for rows, block in self._sparse_blocks(least=_LEAST_SUMMED_ROWS):
            block.add_products(table, y[rows], None if weights is None else weights[rows], plan)
        return tally(self.shape[0], weights)

    def for_descent(self) -> Design:
        return self if self.n_stored > _MOST_KEPT_ENTRIES else SparseDesign(self.values)

    def for_splitter(self) -> Any:
        """A splitter counts the rows, and could make no use of dummy columns."""
        return np.empty((self.shape[0], 0))

    def running_entries(self, step: int) -> Array:
        m = self.shape[0]
        return np.r_[step:m:step, m].astype(np.int64) * self.width

    def sparse_block(self, index: slice | Array) -> SparseDesign:
        from scipy import sparse

        shape = self._count(index), self.shape[1]
        return SparseDesign(sparse.csr_array(self._compress(index), shape))

    def _compress(self, index: slice | Array) -> tuple[Array, Array, Array]:
        """The three arrays of the CSR form of a block of rows."""
        strands = []
        for term, span in zip(self.terms, self.spans, strict=True):
            cells = None if term.cells is None else np.ascontiguousarray(term.cells[index])
            columns = [np.ascontiguousarray(column[index], np.float64) for column in term.columns]
            strands += [
                (cells, columns[numeric] if columns else None, span.start, places, values)
                for numeric, places, values in term.strands
            ]
        return compress_strands(strands, self._count(index))

    def _count(self, index: slice | Array) -> int:
        if isinstance(index, slice):
            return len(range(self.shape[0])[index])
        return int(index.sum()) if index.dtype == bool else len(index)

    def _blocks(self, least: int = _LEAST_ROWS) -> Iterator[slice]:
        return itertools.starmap(slice, block_ranges(self.shape[0], self.width, least))

    def _sparse_blocks(self, least: int = _LEAST_ROWS) -> Iterator[tuple[slice, SparseDesign]]:
        return ((rows, self.sparse_block(rows)) for rows in self._blocks(least))

    def _compressed(self) -> Any:
        from scipy import sparse

        most = self.n_stored
        require_memory(12 * most, "Converting X to a sparse matrix")
        index_type = np.int32 if most <= np.iinfo(np.int32).max else np.int64
        data, indices = np.empty(most), np.empty(most, index_type)
        indptr, end = np.zeros(self.shape[0] + 1, index_type), 0
        for rows in self._blocks():
            values, places, ends = self._compress(rows)
            indptr[rows.start : rows.stop + 1] = ends.astype(index_type) + end
            stored = slice(end, end := end + len(values))
            data[stored], indices[stored] = values, places
        return sparse.csr_array((data[:end], indices[:end], indptr), shape=self.shape)
