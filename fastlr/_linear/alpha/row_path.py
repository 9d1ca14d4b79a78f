"""The path of a decomposition, with the criteria that need another pass over the rows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._blas import serial_blas
from fastlr._config import settings
from fastlr._core.leave_one_out import left_out_squares
from fastlr._input.data import TrainingData
from fastlr._input.sparse import dense_rows, is_sparse
from fastlr._linear.alpha.decomposition import Careful, Decomposition, decompose
from fastlr._linear.alpha.spectrum import Spectrum
from fastlr._linear.extended import Extended
from fastlr._linear.problem import Objective
from fastlr._linear.solve import try_solve
from fastlr._linear.sums.gather import gather, gather_exactly
from fastlr._threads import parallel_map, row_ranges
from fastlr._types import Array

_LEAST_SLACK = 1e-3  # 1 − leverage, below which float64 would cancel too much of it
_MOST_GROWTH = 1e4  # of rounding errors in a float64 product of the rows and the basis
_PRODUCTS_PER_TASK = 1 << 26
_NUMBERS_PER_COPY = 1 << 17  # of X, where a block has to be copied
_ALPHAS_PER_PASS = 256
_COMPRESSED_FROM = 1 << 25  # products with the shares
_NARROW = 30.0  # the ratio of roots within which the shares are compressed


class RowPath(Spectrum):
    """The `Path` of ordinary data. Raises for bad values in the rows that have weight.

    The leave-one-out and held-out sums need `for_rows`.
    """

    def __init__(self, data: TrainingData, objective: Objective, for_rows: bool) -> None:
        # Moments that suit least squares suit every alpha.
        unpenalised = Objective(objective.fit_intercept)
        moments, least = gather(data, unpenalised)
        self.data, self.has_exact_moments = data, False
        self.tight: tuple[Array, Array, Array] | None = None
        least = least or try_solve(moments, unpenalised)
        self._adopt(decompose(moments, objective, least, for_rows))

    def _adopt(self, parts: Decomposition) -> None:
        self.doubt = parts.doubt()
        super().__init__(*parts.spectrum_fields())
        self.parts, self.moments = parts, parts.moments
        self.own_rows = functools.cache(lambda: _Projection.of(parts, *parts.for_own_rows()))
        self.any_rows = functools.cache(lambda: _Projection.of(parts, *parts.for_any_rows()))

    def loo_squares(self, alphas: Array) -> Array:
        with serial_blas():
            passes = row_ranges(len(alphas), _ALPHAS_PER_PASS)
            return np.concatenate([self._loo_squares(alphas[a:b]) for a, b in passes])

    def held_out_squares(self, data: TrainingData, rows: Array, alphas: Array) -> Array:
        with serial_blas():
            totals = [self._held_out(data, rows, alphas, t) for t in range(self.moments.n_targets)]
        return np.asarray((np.transpose(totals) * self.parts.target_factors**2).mean(axis=1))

    def _held_out(self, data: TrainingData, rows: Array, alphas: Array, target: int) -> Array:
        view, parts = self.any_rows(), self.parts
        kept, lost = self.shares(alphas)
        values = Extended.of(kept * parts.fitted[target] + lost * parts.wanted[target])
        theta = view.times(values, view.basis) + view.base[target]

        def squares(span: tuple[int, int]) -> Array:
            design, targets, roots = view.read(data, rows[span[0] : span[1]])
            errors = (view.times(design, theta.T) - targets[:, target, None]).hi
            with np.errstate(over="ignore"):
                return np.asarray(((errors * roots[:, None]) ** 2).sum(axis=0))

        step = 1 + _NUMBERS_PER_COPY // (theta.shape[1] + len(alphas))
        return np.asarray(np.sum(parallel_map(squares, row_ranges(len(rows), step)), axis=0))

    def _loo_squares(self, alphas: Array) -> Array:
        lost = np.ascontiguousarray(self.shares(alphas)[1].T)
        total, tight = self._loose_rows(lost)
        if tight and not self.has_exact_moments:
            self._adopt(Careful.of(gather_exactly(self.data), self.parts.objective))
            self.has_exact_moments = True
            return self._loo_squares(alphas)
        if tight:
            total += self._tight_squares(tight, lost)
        return np.asarray(total / self.moments.n_targets)

    def _loose_rows(self, lost: Array) -> tuple[Array, list[int]]:
        """The sums over the rows whose leverage is clear of 1, and the other rows."""
        view, data, level = self.own_rows(), self.data, settings().level
        (r, width), k = view.basis.shape, self.moments.n_targets
        factors = self.parts.target_factors
        gaps = self.parts.gaps * factors[:, None]
        mix, spread = self._compressed(lost, data.n_rows * (1 + k))
        shares = gaps, mix, spread, _LEAST_SLACK, level
        projector = Extended.joined([view.basis, view.base * factors[:, None]])
        rounded = np.ascontiguousarray(projector.hi)
        scale, origin = view.scale.copy(), view.origin.copy()
        scale[width:] *= factors
        origin[width:] *= factors

        def sums(span: tuple[int, int]) -> tuple[Array, list[int]]:
            rows = slice(*span)
            weights = None if data.weights is None else data.weights[rows]
            if view.is_delicate:
                design, targets, _ = view.read(data, rows)
                product = design @ projector.T
                block = product.hi[:, :r], (targets * factors - product[:, r:]).hi, weights
                reading = (
                    np.r_[scale[0], np.ones(r + k)],
                    np.zeros(1 + r + k),
                    np.eye(r + k, 1 + r, 1),
                )
            else:
                block = dense_rows(data.X, rows), data.y[rows], weights
                reading = scale, origin, rounded
            total, tight = left_out_squares(*block, *reading, *shares)  # type: ignore[arg-type]
            return total, [span[0] + row for row in tight]

        step = _PRODUCTS_PER_TASK // ((r + 16) * (width + (1 + k) * lost.shape[1]))
        if view.is_delicate or is_sparse(data.X):
            step = min(step, _NUMBERS_PER_COPY // (width + k))
        results = parallel_map(sums, row_ranges(data.n_rows, 192 * max(1, step // 192)))
        totals, tight = zip(*results, strict=True)
        return np.sum(totals, axis=0), [row for rows in tight for row in rows]

    def _compressed(self, lost: Array, n_products: int) -> tuple[Array, Array | None]:
        """Two thin factors of the shares, which vary smoothly when the roots are close."""
        from scipy.linalg import svd

        (r, count), roots = lost.shape, self.roots[self.roots > 0]
        if n_products * lost.size < _COMPRESSED_FROM or len(roots) == 0:
            return lost, None
        if roots.max() > _NARROW * roots.min():
            return lost, None
        peaks = np.maximum(lost.max(axis=0), np.finfo(float).tiny)
        _, values, right = svd(lost / peaks, full_matrices=False, lapack_driver="gesvd")
        right = right[values >= 1e-15 * values[0]]
        if len(right) * (r + count) > 0.8 * r * count:
            return lost, None
        return np.ascontiguousarray(lost / peaks @ right.T), np.ascontiguousarray(right * peaks)

    def _tight_squares(self, rows: list[int], lost: Array) -> Array:
        """The same sums for rows that least squares fits almost or quite exactly."""
        if self.tight is None:
            self.tight = self._tight_rows(np.array(rows))
        (slack, residuals, components), parts = self.tight, self.parts
        slacks, total = slack[:, None] + components**2 @ lost, np.zeros(lost.shape[1])
        for least, gaps, factor in zip(residuals.T, parts.gaps, parts.target_factors, strict=True):
            with np.errstate(all="ignore"):  # a row that alone fixes a free direction gives NaN
                errors = factor * (least[:, None] + (components * gaps) @ lost) / slacks
                total += (errors**2).sum(axis=0)
        return total

    def _tight_rows(self, rows: Array) -> tuple[Array, Array, Array]:
        """In double-double: their 1 − leverage and residuals at alpha 0, and their components."""
        parts = self.parts
        assert isinstance(parts, Careful)
        pencil, view = parts.pencil, self.own_rows()
        design, targets, _ = view.read(self.data, rows, centred=False)
        design = design[:, pencil.kept + 1 - pencil.lead]
        weights = np.ones(len(rows)) if self.data.weights is None else self.data.weights[rows]
        roots = Extended.of(weights).sqrt()[:, None] * view.scale[0]
        z = pencil.lower.substitute(design * roots)
        slack = (1 - (z * z) @ np.ones(z.shape[1])).hi
        residuals = (targets * roots - z @ pencil.fitted.T).hi
        unknowns = pencil.lower.substitute(z, transposed=True)
        pull = np.abs(unknowns.hi)
        norms = np.r_[np.zeros(pencil.lead), pencil.norms][pencil.kept]
        rounding = (pull @ norms) ** 2 + (pull * np.abs((design * roots).hi)).sum(axis=1)
        exact = (slack <= 2.0**-100 * (1 + rounding)) | (self.n_rows == len(self.roots))
        slack[exact], residuals[exact] = 0, 0
        terms = np.ldexp(pull, pencil.sizes)
        unknowns = unknowns * (terms > 1e-26 * terms.max(axis=1, keepdims=True))
        return slack, residuals, parts.components_of_rows(z, unknowns)


@dataclass(eq=False)
class _Projection:
    """A basis and a θ for each target, for rows [1, X] and targets less their origin."""

    scale: Array  # over [1, X, Y], to the units of the moments
    origin: Array
    basis: Extended
    base: Extended
    is_delicate: bool  # whether products with the basis need double-double

    @classmethod
    def of(cls, parts: Decomposition, basis: Extended, base: Extended) -> "_Projection":
        moments, p = parts.moments, parts.moments.n_features
        origin, squares = np.r_[0.0, moments.means.hi], moments.squares[:p]
        both = Extended.joined([basis, base])
        if parts.objective.fit_intercept:
            both[:, 0] = both @ np.r_[1.0, origin[1 : 1 + p]]
        else:
            squares = squares + moments.weight_sum.hi * origin[1 : 1 + p] ** 2
            both, origin = Extended.joined([np.zeros((both.shape[0], 1)), both], axis=1), 0 * origin
        basis, base = both[: basis.shape[0]], both[basis.shape[0] :]
        base[:, 0] = base[:, 0] - origin[1 + p :]
        growth = np.abs(basis.hi[:, 1:] * np.sqrt(squares)).max(initial=0.0)
        return cls(np.ldexp(1.0, -moments.units), origin, basis, base, growth > _MOST_GROWTH)

    def read(
        self, data: TrainingData, rows: Any, centred: bool = True
    ) -> tuple[Extended, Extended, Array]:
        """[1, X], Y and the roots of the weights. Rows of weight zero become zeros."""
        X = dense_rows(data.X, rows)
        roots = np.ones(len(X)) if data.weights is None else np.sqrt(data.weights[rows])
        block = np.column_stack([np.ones(len(X)), X, data.y[rows]])
        block[roots == 0] = 0
        block[:, 1:] *= self.scale[1:]
        origin, width = self.origin * centred, self.basis.shape[1]
        exact = Extended.of(block) - origin if self.is_delicate else Extended.of(block - origin)
        return exact[:, :width], exact[:, width:], roots * self.scale[0]

    def times(self, left: Extended, right: Extended) -> Extended:
        return left @ right if self.is_delicate else Extended.of(left.hi @ right.hi)
