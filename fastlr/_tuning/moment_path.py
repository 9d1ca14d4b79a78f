"""The path of a decomposition of the moments, and its passes over the rows."""

import functools
from collections.abc import Iterator

import numpy as np

from fastlr._core.passes.leave_one_out import left_out_squares
from fastlr._core.passes.sparse_leave_one_out import sparse_left_out_squares
from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended
from fastlr._moments.moments import Moments
from fastlr._moments.summation import Summation, exact_moments
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import LEAST_PRODUCT_ROWS, READ, block_ranges, row_ranges, task_ranges
from fastlr._runtime.threads import parallel_map
from fastlr._solve.factored import Factored
from fastlr._solve.fit import Fit
from fastlr._solve.gram import fit_from_sums
from fastlr._solve.problem import Objective, least_squares
from fastlr._tuning.decomposition import (
    MAX_ROUGH_CONDITION,
    Decomposition,
    JacobiDecomposition,
    decompose,
)
from fastlr._tuning.held_out import squares_from_moments
from fastlr._tuning.path import Predictor, pooled
from fastlr._tuning.projection import Projection
from fastlr._tuning.spectrum import Spectrum
from fastlr._types import Array

_LEAST_SLACK = 1e-3  # 1 − leverage, below which a row is tight
_SLACK_GROWS_FROM = 3e4  # the condition number beyond which that limit rises in proportion
_ALPHAS_PER_PASS = 256  # with more, a block's errors would not stay in the cache
_COMPRESSED_FROM = 1 << 25  # products with the shares; with fewer, their SVD would not pay
_NARROW = 30.0  # the ratio of roots within which the shares are compressed
_SPARSE_UP_TO = 0.25  # the share of entries at which sparse rows cost what a matrix product does
_MOST_SPARSE_SLOPES = 1 << 15  # of all targets; each is held for every alpha of a pass


class MomentPath(Spectrum):
    """The `Path` of ordinary data, from its factored least-squares problem.

    The leave-one-out sums and the predictors need `with_basis`, and the first also `data`, the rows
    behind the moments. `rough` is given if those were not summed well enough for coefficients.

    A row's slack is 1 − its leverage. A row is tight if float64 would cancel too much of that, and
    its leave-one-out errors are then found in double-double.
    """

    data: TrainingData

    def __init__(
        self,
        least: Factored,
        objective: Objective,
        with_basis: bool,
        data: TrainingData | None = None,
        rough: Summation | None = None,
    ) -> None:
        if data is not None:
            self.data = data
        self.rough = rough
        # The tight rows of the last pass, and what `_tight_rows` gave for them.
        self.tight: tuple[list[int], tuple[Array, Array, Array]] | None = None
        self._adopt(decompose(least, objective, with_basis))
        # Errors in the leverages grow with the condition number, and are divided by the slack.
        condition = (
            least.plain.condition if least.plain and least.is_within(MAX_ROUGH_CONDITION) else 0
        )
        self.least_slack = _LEAST_SLACK * max(1, condition / _SLACK_GROWS_FROM)
        # Sparse rows are always summed exactly, so this may already be what tight rows need.
        self.suits_tight_rows = (
            data is not None
            and not data.X.stores_zeros
            and isinstance(self.parts, JacobiDecomposition)
            and self.least_slack == _LEAST_SLACK
        )

    def _adopt(self, parts: Decomposition) -> None:
        self.doubt = parts.doubt()
        super().__init__(*parts.spectrum_fields())
        self.parts, self.moments = parts, parts.moments
        self.own_rows = functools.cache(lambda: Projection.of(parts, *parts.for_own_rows()))
        self.any_rows = functools.cache(lambda: Projection.of(parts, *parts.for_any_rows()))

    def fit_at(self, alpha: float | Array) -> Fit:
        objective = self.parts.objective.with_alpha(alpha)
        if self.rough is None:
            return Fit(objective, self.moments)
        return fit_from_sums(self.data, self.rough, objective)  # which uses the sums up

    def loo_squares(self, alphas: Array) -> Array:
        passes = row_ranges(len(alphas), _ALPHAS_PER_PASS)
        sums = np.hstack([self._loo_squares(alphas[start:stop]) for start, stop in passes])
        return pooled(sums, self.per_target)

    def loo_errors(self, alphas: Array) -> Array:
        errors = np.empty((self.data.n_rows, self.moments.n_targets, len(alphas)))
        self._loo_squares(alphas, errors)
        return errors

    def predictors(self, alphas: Array, n_rows: int) -> Iterator[Predictor]:
        k, r = self.parts.fitted.shape
        # Either each fit or each row must be multiplied by the basis.
        by_rows = n_rows < len(alphas) * k and k > 1 and not self.any_rows().is_exact
        make = self._projecting_predictor if by_rows else self._predictor
        for start, stop in block_ranges(len(alphas), (k + r) * 8 if by_rows else k * r):
            yield make(alphas[start:stop])

    def squares_on(self, part: Moments, alphas: Array) -> Array | None:
        """As `held_out_squares`, from the exact moments of the rows; None if they will not do."""
        if part.exponents is not None or self.moments.exponents is not None:
            return None
        sums = []
        for start, stop in block_ranges(len(alphas), self.parts.fitted.size):
            theta = self._coefficients(alphas[start:stop])
            if (found := squares_from_moments(part, theta, self.any_rows().origin)) is None:
                return None
            sums.append(found)
        return pooled(np.hstack(sums), self.per_target)

    def _projecting_predictor(self, alphas: Array) -> Predictor:
        view, parts, (kept, lost) = self.any_rows(), self.parts, self.shares(alphas)

        def errors(data: TrainingData) -> Array:
            design, targets, roots = view.read(data, slice(None))
            weighted = design.hi * roots[:, None]
            z, shape = (weighted @ view.basis.hi.T)[:, None], (data.n_rows, len(alphas), -1)
            errors = (np.concatenate(z * kept) @ parts.fitted.T).reshape(shape)
            if parts.objective.prior is not None:
                errors += (np.concatenate(z * lost) @ parts.wanted.T).reshape(shape)
            errors += (weighted @ view.base.hi.T - targets.hi * roots[:, None])[:, None]
            errors *= parts.target_factors
            return np.asarray(errors)

        return Predictor(len(alphas), errors)

    def _coefficients(self, alphas: Array) -> Extended:
        """A row for each target of each alpha in turn, for the rows of `any_rows`."""
        view, parts = self.any_rows(), self.parts
        kept, lost = (each[:, None] for each in self.shares(alphas))
        values = Extended.of(np.concatenate(kept * parts.fitted + lost * parts.wanted))
        targets = np.arange(values.shape[0]) % self.moments.n_targets
        if parts.has_offset:
            # A value that alpha hardly moves may dwarf the errors, so it needs more digits.
            moves = np.concatenate(lost * parts.gaps)
            is_near = np.abs(moves) < np.abs(values.hi)
            values[is_near] = (parts.exact_fitted()[targets] - moves)[is_near]
        return view.times(values, view.basis) + view.base[targets]

    def _predictor(self, alphas: Array) -> Predictor:
        view, parts, theta = self.any_rows(), self.parts, self._coefficients(alphas)

        def errors(data: TrainingData) -> Array:
            design, targets, roots = view.read(data, slice(None))
            predicted = view.times(design, theta.T).parts.reshape(2, data.n_rows, len(alphas), -1)
            errors = (Extended(predicted) - targets[:, None]).hi
            return np.asarray(errors * roots[:, None, None] * parts.target_factors)

        return Predictor(len(alphas), errors)

    def _loo_squares(self, alphas: Array, errors: Array | None = None) -> Array:
        """Also fills in `errors`, if they are given, as in `loo_errors`."""
        lost = np.ascontiguousarray(self.shares(alphas)[1].T)
        is_sparse = errors is None and self._reads_sparse_rows()
        results = self._sparse_sums(lost) if is_sparse else self._dense_sums(lost, errors)
        total = np.sum([sums for sums, _ in results], axis=0)
        tight = [row for _, rows in results for row in rows]
        if tight and not self.suits_tight_rows:
            objective = self.parts.objective
            least = Factored(exact_moments(self.data), least_squares(objective.fit_intercept))
            self._adopt(JacobiDecomposition.of(least, objective))
            self.rough, self.suits_tight_rows, self.least_slack = None, True, _LEAST_SLACK
            return self._loo_squares(alphas, errors)
        if tight:
            for target, found in enumerate(self._tight_errors(tight, lost)):
                total[target] += np.einsum("ia,ia->a", found, found)
                if errors is not None:
                    errors[tight, target] = found
        return np.asarray(total)

    def _reads_sparse_rows(self) -> bool:
        X, moments = self.data.X, self.moments
        return (
            not X.stores_zeros
            and X.n_stored <= _SPARSE_UP_TO * X.shape[0] * X.shape[1]
            and 0 < self.parts.fitted.size <= _MOST_SPARSE_SLOPES
            and moments.exponents is None
            and not self.own_rows().is_exact
        )

    def _sparse_sums(self, lost: Array) -> list[tuple[Array, list[int]]]:
        """As `_dense_sums`. Only a column that is far from zero, and so nearly full, is centred."""
        view, data, level = self.own_rows(), self.data, settings().level
        (m, p), means = data.X.shape, view.origin[1 : view.basis.shape[1]]
        spreads = np.sqrt(self.moments.squares[:p] / self.moments.weight_sum.hi)
        origin = np.where(np.abs(means) > 2 * spreads, means, 0.0)
        both = Extended.joined([view.basis, view.base])
        both[:, 0] = both @ np.r_[1.0, origin - means]
        directions, least = map(np.ascontiguousarray, np.split(both.hi.T, [len(lost)], axis=1))
        changes = np.stack([directions @ (gaps[:, None] * lost) for gaps in self.parts.gaps], 1)
        fits = np.concatenate([least[..., None], changes], axis=2)

        def sums(span: tuple[int, int]) -> tuple[Array, list[int]]:
            block = data.select(slice(*span))
            Y = np.subtract(block.y.reshape(block.n_rows, -1), view.origin[1 + p :], order="C")
            X, slack = block.X.compressed_rows(), self.least_slack
            total, tight = sparse_left_out_squares(
                X, Y, block.weights, origin, directions, fits, lost, slack, level
            )
            return total, [span[0] + row for row in tight]

        # A row counts as at least a share of its dense work, so that a task ends soon.
        numbers = 1 + data.X.n_stored // m + (lost.size + fits[0].size) // 1024
        return parallel_map(sums, block_ranges(m, numbers, LEAST_PRODUCT_ROWS))

    def _dense_sums(self, lost: Array, errors: Array | None) -> list[tuple[Array, list[int]]]:
        """For each task, the targets' sums over rows whose leverage is clear of 1, and the rest."""
        view, data, level = self.own_rows(), self.data, settings().level
        (r, width), k = view.basis.shape, self.moments.n_targets
        factors = self.parts.target_factors
        gaps = self.parts.gaps * factors[:, None]
        mix, spread = (
            self._compressed(lost, data.n_rows * (1 + k)) if k <= lost.shape[1] else (lost, None)
        )
        shares = gaps, mix, spread, self.least_slack, level
        base = view.base * factors[:, None]
        rounded = np.vstack([view.basis.hi, base.hi])
        projector = Extended.joined([view.basis, base]) if view.is_exact else None
        scale, origin = view.scale.copy(), view.origin.copy()
        scale[width:] *= factors
        origin[width:] *= factors

        def sums(span: tuple[int, int]) -> tuple[Array, list[int]]:
            rows = slice(*span)
            weights = None if data.weights is None else data.weights[rows]
            if projector is not None:
                design, targets, _ = view.read(data, rows)
                product = design @ projector.T
                block = product.hi[:, :r], (targets * factors - product[:, r:]).hi, weights
                packing = (
                    np.r_[scale[0], np.ones(r + k)],
                    np.zeros(1 + r + k),
                    np.eye(r + k, 1 + r, 1),
                )
            else:
                block = data.X.rows(rows), data.y[rows], weights
                packing = scale, origin, rounded
            out = None if errors is None else errors[rows]
            total, tight = left_out_squares(*block, *packing, *shares, out)  # type: ignore[arg-type]
            return total, [span[0] + row for row in tight]

        if view.is_exact or not data.X.rows_are_views:  # then each task copies its rows
            tasks = block_ranges(data.n_rows, width + k, LEAST_PRODUCT_ROWS)
        else:
            work = (r + READ) * (width + (1 + k) * lost.shape[1])
            setup = 8 * (rounded.size + gaps.size * lost.shape[1])  # for BLAS's packing
            tasks = task_ranges(data.n_rows, work, setup, step=16)
        return parallel_map(sums, tasks)

    def _compressed(self, lost: Array, n_products: int) -> tuple[Array, Array | None]:
        """The shares as a product of two thin matrices. Close roots give them a low rank."""
        (r, count), roots = lost.shape, self.roots[self.roots > 0]
        if n_products * lost.size < _COMPRESSED_FROM or len(roots) == 0:
            return lost, None
        if roots.max() > _NARROW * roots.min():
            return lost, None
        peaks = np.maximum(lost.max(axis=0), np.finfo(float).tiny)
        _, values, right = np.linalg.svd(lost / peaks, full_matrices=False)
        right = right[values >= 1e-15 * values[0]]
        if len(right) * (r + count) > 0.8 * r * count:
            return lost, None
        return np.ascontiguousarray(lost / peaks @ right.T), np.ascontiguousarray(right * peaks)

    def _tight_errors(self, rows: list[int], lost: Array) -> Iterator[Array]:
        """Each target's, as (rows, alphas), where least squares fits almost or quite exactly."""
        if self.tight is None or self.tight[0] != rows:
            self.tight = rows, self._tight_rows(np.array(rows))
        (slack, residuals, components), parts = self.tight[1], self.parts
        slacks = slack[:, None] + components**2 @ lost
        for least, gaps, factor in zip(residuals.T, parts.gaps, parts.target_factors, strict=True):
            with np.errstate(all="ignore"):  # a row that alone fixes a free direction gives NaN
                errors = factor * (least[:, None] + (components * gaps) @ lost) / slacks
            yield errors

    def _tight_rows(self, rows: Array) -> tuple[Array, Array, Array]:
        """In double-double: their 1 − leverage and residuals at alpha 0, and their components."""
        parts = self.parts
        assert isinstance(parts, JacobiDecomposition)
        stacked, view = parts.stacked, self.own_rows()
        design, targets, _ = view.read(self.data, rows, centred=False)
        design = design[:, stacked.kept + 1 - stacked.lead]
        weights = np.ones(len(rows)) if self.data.weights is None else self.data.weights[rows]
        roots = Extended.of(weights).sqrt()[:, None] * view.scale[0]
        z = stacked.lower.substitute(design * roots)
        slack = (1 - (z * z) @ np.ones(z.shape[1])).hi
        residuals = (targets * roots - z @ stacked.fitted.T).hi
        unknowns = stacked.lower.substitute(z, transposed=True)
        pull = np.abs(unknowns.hi)
        norms = np.r_[np.zeros(stacked.lead), stacked.norms][stacked.kept]
        rounding = (pull @ norms) ** 2 + (pull * np.abs((design * roots).hi)).sum(axis=1)
        exact = (slack <= 2.0**-100 * (1 + rounding)) | (self.n_rows == len(self.roots))
        slack[exact], residuals[exact] = 0, 0
        terms = np.ldexp(pull, stacked.sizes)
        unknowns = unknowns * (terms > 1e-26 * terms.max(axis=1, keepdims=True))
        return slack, residuals, parts.components_of_rows(z, unknowns)
