"""Threaded passes over the columns of a wide X, dense or sparse."""

import math
from typing import Any

import numpy as np

from fastlr._core.solve.dual import ColumnReader, Method
from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import READ, row_ranges, task_ranges, uneven_task_ranges
from fastlr._runtime.threads import parallel_fold, parallel_map
from fastlr._types import Array

_PANEL_STEP = 384  # columns that make whole panels, plain or exact
_PLAIN_RUN = 21 * _PANEL_STEP  # the most columns that are summed in float64
_COST = {Method.PLAIN: 1, Method.EXACT: 6, Method.SPARSE: 200}  # of one product, in units of work
_PANEL_DENSITY = 1 / 8  # a fuller sparse column is quicker as part of a dense panel
_LEAST_WEIGHT_ON_ZEROS = 1e-3  # with less, a sparse column may have a large mean, and is centred
_SMALL_OFFSET = 16  # a mean of up to this many standard deviations costs about one digit
_UNIT_LIMIT = 1020  # 2^±this is a normal float64


class Columns:
    """Z = √W (X − origin) over the rows that have weight, where the origin is near the means.

    Column j is in units of 2^units[j], and the weights are in units of 4^weight_unit. A pass that
    measures fills in `origin`, `spread` and `noise`, and clears `present` for a column that the
    rank rule sets to zero.
    """

    def __init__(self, data: TrainingData, centred: bool) -> None:
        X, p = data.X, data.X.shape[1]
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        self.rows = np.flatnonzero(weights)
        self.m = len(self.rows)
        self.roots, self.weight_unit = _roots(weights[self.rows])
        self.weight_sum = self.roots @ self.roots
        shares = self.roots.hi**2 / self.weight_sum.hi
        self.design = X
        source, counts = X.by_columns(self.rows)
        self.scattered = np.zeros(p, bool)  # which columns are read entry by entry
        if counts is not None:
            self.counts, self.scattered = counts, counts <= _PANEL_DENSITY * self.m
            if centred and data.weights is not None:
                owners = np.repeat(np.arange(p), counts)
                covered = np.bincount(owners, shares[source.indices], p)
                self.scattered &= covered < 1 - _LEAST_WEIGHT_ON_ZEROS
        self.all, self.units = np.arange(p, dtype=np.intp), np.zeros(p, np.int32)
        statistics = np.zeros((5, p))
        self.scale, self.origin, self.spread, self.noise, self.present = statistics
        self.scale[:] = 1
        self.reader = ColumnReader(
            source,
            self.rows,
            self.roots.packed(),
            shares if centred else None,
            statistics,
            settings().level,
        )

    def set_units(self, columns: Array, units: Any) -> None:
        units = np.clip(units, -_UNIT_LIMIT, _UNIT_LIMIT)
        for values in (self.origin, self.spread, self.noise):
            values[columns] = np.ldexp(values[columns], self.units[columns] - units)
        self.units[columns], self.scale[columns] = units, np.ldexp(1.0, -units)

    def measure(self) -> None:
        parallel_map(lambda task: self.reader.measure(*task), self._tasks(self.all, False, 16))

    def gram(self, columns: Array, exact: bool, measure: bool = False) -> Extended:
        """Z Zᵀ over these columns."""
        m, side = self.m, -(-self.m // 4) * 4
        total = Extended(np.zeros((2, side, side)))
        scattered = self.scattered[columns]

        def sums(task: tuple[Array, Method]) -> Array:
            part = np.zeros((1 + exact, side, side))
            self.reader.add_gram(*task, measure, part)
            return part

        def absorb(part: Array) -> None:
            nonlocal total
            if exact:
                total = total + Extended(part)
            else:
                total.parts[0] += part[0]

        if scattered.any():
            # Into one matrix: clearing and merging one per task would cost more than the sums.
            sparse = columns[scattered]
            work = np.cumsum((1 + self.counts[sparse]) ** 2, dtype=float) * _COST[Method.SPARSE]
            for start, stop in uneven_task_ranges(work):
                self.reader.add_gram(sparse[start:stop], Method.SPARSE, measure, total.parts)
        with np.errstate(all="ignore"):
            parallel_fold(sums, self._tasks(columns[~scattered], exact, m // 2 + 16), absorb)
        return Extended.symmetric(total.parts[:, :m, :m])

    def combine_rows(self, columns: Array, exact: bool, factors: Extended, out: Extended) -> None:
        """out[:, columns] = factors Z[:, columns]. Unless `exact`, that is all the columns."""
        if not exact and factors.shape[0] == 1 and self._needs_no_centring():
            out.parts[0, 0] = self.design.transposed_times(factors.hi[0] * self.roots.hi)
            out.parts[0, 0] *= self.present
            return
        given, tasks = factors.packed(), self._tasks(columns, exact, 16 + factors.shape[0])
        parallel_map(lambda task: self.reader.combine_rows(*task, given, out.parts), tasks)

    def combine_columns(self, factors: Extended) -> Extended:
        """factors Zᵀ"""
        given, total = factors.packed(), Extended.of(np.zeros((factors.shape[0], self.m)))

        def absorb(part: Array) -> None:
            nonlocal total
            total = total + Extended(part)

        tasks = self._tasks(self.all, True, 16 + factors.shape[0])
        parallel_fold(lambda task: self.reader.combine_columns(*task, given), tasks, absorb)
        return total

    def _needs_no_centring(self) -> bool:
        """Whether X may replace Z in Zᵀa: a is orthogonal to √w, so small means cancel safely."""
        offsets = np.abs(self.origin) * (self.present * math.sqrt(self.weight_sum.hi))
        return self.m == self.design.shape[0] and bool(
            (offsets <= _SMALL_OFFSET * self.spread).all()
        )

    def _tasks(self, columns: Array, exact: bool, products: int) -> list[tuple[Array, Method]]:
        """Equal shares of a pass that takes this many products for each entry."""
        kinds = [(columns, Method.EXACT if exact else Method.PLAIN, self.m)]
        if (scattered := self.scattered[columns]).any():
            entries = 1 + int(self.counts[columns[scattered]].mean())
            kinds = [(columns[~scattered], *kinds[0][1:])]
            kinds.append((columns[scattered], Method.SPARSE, entries))
        tasks = []
        for chosen, method, entries in kinds:
            work = entries * products * _COST[method]
            ranges = task_ranges(len(chosen), work, READ * self.m * products, _PANEL_STEP)
            if method == Method.PLAIN and ranges and ranges[0][1] > _PLAIN_RUN:
                ranges = row_ranges(len(chosen), _PLAIN_RUN)
            tasks += [(chosen[start:stop], method) for start, stop in ranges]
        return tasks


def _roots(weights: Array) -> tuple[Extended, int]:
    """√weights in units of a power of two that brings the largest near 1, and its exponent."""
    halves = np.frexp(weights)[1] // 2
    unit = int(halves.max())
    return Extended.of(np.ldexp(weights, -2 * halves)).sqrt().ldexp(halves - unit), unit
