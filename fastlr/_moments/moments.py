"""The O(p²) numbers that stand for any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastlr._core.moments import algebra
from fastlr._core.moments.scaled import merge_scaled
from fastlr._linalg.extended import Extended
from fastlr._runtime.config import settings
from fastlr._runtime.pickling import storable
from fastlr._types import Array


@storable("moments")
@dataclass(slots=True, eq=False)
class Moments:
    """Weighted means and centred products of [X, Y], in double-double. Fixed once a fit has them.

    `table` is laid out as table.pxd says. To keep extreme data in range, it may describe
    column i of [1, X, Y] divided by 2^exponents[i], and the weights divided by 4^exponents[0].
    Everything read from here is in those units.
    """

    table: Array
    n_rows: int  # of positive weight
    log_weight_sum: float  # of the weights as they were given
    exponents: Array | None = None  # int32; None for zeros
    float32_columns: Array | None = None  # as in TrainingData
    n_absorbed: int = 0  # parameters of effects that were taken out of the columns beforehand

    @property
    def n_features(self) -> int:
        return int(self.table.shape[2]) - 2

    @property
    def n_targets(self) -> int:
        return int(self.table.shape[1]) - 1 - self.n_features

    @property
    def units(self) -> Array:
        """`exponents`, with zeros for None."""
        return np.zeros(self.table.shape[1], np.int32) if self.exponents is None else self.exponents

    @property
    def weight_sum(self) -> Extended:
        return Extended(self.table[:, 0, 0])

    @property
    def means(self) -> Extended:
        """Of the features, then of the targets."""
        return Extended(self.table[:, 1:, 0])

    @property
    def squares(self) -> Array:
        """The centred sums of squares of the features, then of the targets, in float64."""
        d = 1 + self.n_features
        return np.concatenate([self.table[0].diagonal()[1:d], self.table[0, d:, d]])

    @property
    def norms(self) -> Array:
        """The weighted norms of the same columns about zero."""
        return np.hypot(np.sqrt(self.squares), np.sqrt(self.table[0, 0, 0]) * self.means.hi)

    def products(self, centred: bool) -> tuple[Extended, Extended, Extended]:
        """Copies of XᵀWX (p, p), YᵀWX (k, p) and the diagonal of YᵀWY (k,)."""
        table, d = self.table.copy(), 1 + self.n_features
        if not centred:
            algebra.uncentre(table, None, settings().level)
        gram = Extended.symmetric(table[:, 1:d, 1:d])
        return gram, Extended(table[:, d:, 1:d].copy()), Extended(table[:, d:, d].copy())

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, which have the same columns."""
        table, exponents = self.table.copy(), None
        if self.exponents is None and other.exponents is None:
            algebra.merge(table, other.table, settings().level)
        else:
            exponents = self.units.copy()
            merge_scaled(table, exponents, other.table, other.units, settings().level)
        masks = [m for m in (self.float32_columns, other.float32_columns) if m is not None]
        return Moments(
            table,
            self.n_rows + other.n_rows,
            self.log_weight_sum + other.log_weight_sum,
            exponents,
            np.any(masks, axis=0) if masks else None,
        )


def unions(parts: Sequence[Moments]) -> tuple[Moments, list[Moments]]:
    """Two or more parts together, and all but each one. Nothing is subtracted, so nothing cancels.

    What is left without a part is the parts before it and those after it.
    """
    others = [parts[-1]]  # for now, those after each part, from the last but one backwards
    for part in parts[-2:0:-1]:
        others.append(part.merged(others[-1]))
    others.reverse()
    before = parts[0]
    for at in range(1, len(parts) - 1):
        others[at] = before.merged(others[at])
        before = before.merged(parts[at])
    return before.merged(parts[-1]), [*others, before]


def table_bytes(n_features: int, n_targets: int) -> int:
    return 16 * (1 + n_features + n_targets) * (n_features + 2)
