"""Reading rows in the form in which a decomposition's basis applies to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended
from fastlr._linalg.tolerances import MAX_CANCELLATION
from fastlr._tuning.decomposition import Decomposition
from fastlr._types import Array


@dataclass(eq=False)
class Projection:
    """A decomposition's basis and base, restated for rows that have their origin taken off."""

    scale: Array  # over [1, X, Y], to the units of the moments
    origin: Array
    basis: Extended
    base: Extended
    is_exact: bool  # whether products with the basis need double-double

    @classmethod
    def of(cls, parts: Decomposition, basis: Extended, base: Extended) -> "Projection":
        base = Extended(base.parts.copy())  # which may be the decomposition's own
        moments, p = parts.moments, parts.moments.n_features
        origin, squares = np.r_[0.0, moments.means.hi], moments.squares[:p]
        if parts.objective.fit_intercept:
            for each in basis, base:
                each[:, 0] = each @ np.r_[1.0, origin[1 : 1 + p]]
        else:
            squares, origin = squares + moments.weight_sum.hi * origin[1 : 1 + p] ** 2, 0 * origin
            basis, base = (
                Extended.joined([np.zeros((each.shape[0], 1)), each], axis=1)
                for each in (basis, base)
            )
        base[:, 0] = base[:, 0] - origin[1 + p :]
        growth = (np.abs(basis.hi[:, 1:]).max(axis=0, initial=0.0) * np.sqrt(squares)).max()
        is_exact = growth > MAX_CANCELLATION or parts.has_offset
        return cls(np.ldexp(1.0, -moments.units), origin, basis, base, is_exact)

    def read(
        self, data: TrainingData, rows: Any, centred: bool = True
    ) -> tuple[Extended, Extended, Array]:
        """[1, X], Y and the roots of the weights. Rows of weight zero become zeros."""
        X = data.X.rows(rows)
        roots = np.ones(len(X)) if data.weights is None else np.sqrt(data.weights[rows])
        block = np.column_stack([np.ones(len(X)), X, data.y[rows]])
        block[roots == 0] = 0
        block[:, 1:] *= self.scale[1:]
        origin, width = self.origin * centred, self.basis.shape[1]
        exact = Extended.of(block) - origin if self.is_exact else Extended.of(block - origin)
        return exact[:, :width], exact[:, width:], roots * self.scale[0]

    def times(self, left: Extended, right: Extended) -> Extended:
        return left @ right if self.is_exact else Extended.of(left.hi @ right.hi)
