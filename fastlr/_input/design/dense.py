"""X as an array of float64 or float32, with any strides."""

import math
from typing import Any

import numpy as np

from fastlr._core.descent import dense as descent_kernels
from fastlr._core.moments.gram import GramPass, small_table
from fastlr._core.moments.origin import sample_origin
from fastlr._core.moments.residual import residual_sums
from fastlr._core.passes.predict import predict_many_targets, predict_one_target
from fastlr._input.design.base import Design, SumPlan
from fastlr._input.design.mostly_zeros import MostlyZeros
from fastlr._linalg.extended import Extended
from fastlr._linalg.scaling import ABSENT, exponents_of
from fastlr._runtime.blas import serial_blas
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import READ, SCATTERED, WORK_FOR_THREADS, block_ranges, task_ranges
from fastlr._runtime.threads import parallel_fold, parallel_map
from fastlr._types import Array

# Up to this much work, double-double sums cost less than finding out whether they are needed.
_SMALL_WORK = 1 << 17
_COMPRESSIBLE_FROM = 48  # columns; with fewer, looking for the zeros costs what it could save
_DENSITY_SAMPLE = 16  # rows
_EXACT_COST = (32, 4, 4)  # by SIMD level: the baseline may have no fused multiply-add


class DenseDesign(Design):
    __slots__ = ()

    stores_zeros = rows_are_views = True
    descent_kernels = descent_kernels

    def running_entries(self, step: int) -> Array:
        m, p = self.shape
        return np.asarray(np.minimum(np.arange(step, m + step, step, dtype=np.int64), m) * p)

    def rows(self, index: slice | Array) -> Array:
        X: Array = self.values
        if X.flags.c_contiguous and not isinstance(index, slice):
            return X.take(index, axis=0)  # faster than indexing, but would copy any other layout
        return X[index]

    def with_constant(self) -> Design:
        return DenseDesign(np.hstack([np.ones((self.shape[0], 1), self.values.dtype), self.values]))

    def by_columns(self, rows: Array) -> tuple[Any, None]:
        return self.values, None

    def times(self, coef: Array, intercept: Any) -> tuple[Array, bool]:
        X, (n, p) = self.values, self.shape
        if coef.ndim == 1:
            out, level = np.empty(n), settings().level
            if n * p * READ < WORK_FOR_THREADS:
                return out, predict_one_target(X, coef, intercept, out, 0, n, level)
            finite = parallel_map(
                lambda rows: predict_one_target(X, coef, intercept, out, *rows, level),
                task_ranges(n, p * READ, step=16),
            )
            return out, all(finite)
        out, offsets = np.empty((n, len(coef))), np.full(len(coef), intercept, np.float64)
        with serial_blas():  # here and not in `predict`, where it would double the time of one row
            finite = parallel_map(
                lambda rows: predict_many_targets(X, coef, offsets, out, *rows),
                task_ranges(n, coef.size + READ * sum(coef.shape), READ * coef.size),
            )
        return out, all(finite)

    def transposed_times(self, vector: Array) -> Array:
        return DenseDesign(self.values.T).times(vector, 0.0)[0]

    def first_bad(self, weights: Array | None) -> tuple[int, ...] | None:
        """It also serves a vector, such as y, and then gives only the row."""
        for start, stop in block_ranges(self.shape[0], math.prod(self.shape[1:])):
            fine = np.isfinite(self.rows(slice(start, stop)))
            if fine.all():
                continue
            if weights is not None:
                fine[weights[start:stop] == 0] = True
            if not fine.all():
                row, *column = np.argwhere(~fine)[0].tolist()
                return (start + row, *column)
        return None

    def largest_exponents(self, row_exponents: Array) -> Array:
        largest = np.full(self.shape[1], ABSENT, np.int32)
        for start, stop in block_ranges(*self.shape):
            exponents = (
                exponents_of(self.rows(slice(start, stop))) + row_exponents[start:stop, None]
            )
            largest = np.maximum(largest, exponents.max(axis=0))
        return largest

    def for_summing(self, n_targets: int) -> Design:
        m, p = self.shape
        work = _work_per_row(p, 1 + p + n_targets)
        if p < _COMPRESSIBLE_FROM or m * work < 8 * WORK_FOR_THREADS:
            return self
        entries = np.count_nonzero(self.rows(slice(None, None, m // _DENSITY_SAMPLE | 1)), axis=1)
        products = ((entries + 4) * (entries + 4 + 2 * n_targets)).mean() / 2
        if READ * p + SCATTERED * products > work:
            return self
        return MostlyZeros(self, entries.mean() / p, READ * p + SCATTERED * products)

    def sample_origin(self, y: Array, weights: Array | None, prefer_zero: bool) -> Array:
        return sample_origin(self.values, y, weights, prefer_zero)

    def origin_near(self, means: Array, variances: Array) -> Array:
        return np.concatenate([[0.0], means])

    def add_products(
        self, table: Array, y: Array, weights: Array | None, plan: SumPlan
    ) -> tuple[int, float]:
        (m, p), q, level = self.shape, len(plan.origin), settings().level
        how = plan.scale, plan.origin, plan.pilot, plan.exact
        gram, count, logs = GramPass(self.readable, y, weights, *how, level), 0, 0.0

        def absorb(part: tuple[Array, int, float]) -> None:
            nonlocal count, logs
            gram.absorb(part[0], table)
            count, logs = count + part[1], logs + part[2]

        work = _work_per_row(p, q) * (_EXACT_COST[level] if plan.exact else 1)
        tasks = task_ranges(m, work, setup=READ * q * p, step=16)
        parallel_fold(lambda rows: gram.sums(*rows), tasks, absorb)
        return count, logs

    def residual_products(
        self, y: Array, weights: Array | None, origin: Array, pilot: Array
    ) -> Array:
        (m, p), k, level = self.shape, len(pilot), settings().level
        given = self.readable, y, weights, origin, pilot
        total = Extended(np.zeros((2, k, p + 2)))

        def absorb(part: Array) -> None:
            nonlocal total
            total = total + Extended(part)

        tasks = task_ranges(m, (p + 2) * (READ + 6 * k), setup=WORK_FOR_THREADS / 4, step=16)
        parallel_fold(lambda rows: residual_sums(*given, *rows, level), tasks, absorb)
        return total.packed()

    @property
    def readable(self) -> Array | list[Array]:
        """X as source.pyx takes it."""
        X: Array = self.values
        return X

    def small_table(
        self, y: Array, weights: Array | None, must_be_exact: bool
    ) -> tuple[tuple[Array, int, float, float], bool] | None:
        m, p = self.shape
        work = (m + 16) * _work_per_row(p, 1 + p + y.size // m)
        exact = must_be_exact or work <= _SMALL_WORK or m <= p
        if work >= (WORK_FOR_THREADS // 4 if exact else WORK_FOR_THREADS):
            return None
        table = small_table(self.values, y, weights, exact, settings().level)
        return None if table is None else (table, exact)


def _work_per_row(p: int, q: int) -> int:
    """Of p features among q columns: their products, and their packing."""
    return (2 * q - p) * (p + READ) // 2
