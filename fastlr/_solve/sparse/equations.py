"""The normal equations (XᵀWX + αRᵀR) θ = XᵀW y + αRᵀR prior of a sparse problem.

The intercept is eliminated inside each product, so X is never centred. Residuals of the equations
come from the rows, in double-double, which lets refinement recover what float64 products lose.
"""

import copy
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastlr._core.sparse.steps import add_terms
from fastlr._input.data import TrainingData
from fastlr._input.design import SparseDesign
from fastlr._input.values import check_weights
from fastlr._linalg.extended import Extended
from fastlr._linalg.tolerances import EPSILON
from fastlr._solve.duality import is_identity
from fastlr._solve.problem import Objective
from fastlr._solve.sparse.dual import Dual
from fastlr._solve.sparse.dummies import deflated, full_sets
from fastlr._solve.sparse.gram import SparseGram, is_worth_forming
from fastlr._solve.sparse.solver import System
from fastlr._types import Array

# A column whose centred squares are below this share of its plain ones is summed again, about its
# mean. Such a column is nearly full, so there are few of them.
_CANCELS = 1e-6
# The iteration squares products of these sums, which must stay within the range of float64.
_LARGEST = 1e60
_IGNORED = 1e-20  # the share of its squares that is left along a null vector with ten right digits
# Of a column's squares. A ridge above this outweighs the rounding of its float64 sums, which a
# million equal weights can bring to 1e-11.
FIRM = 1e-9
_FORMED_WORK = 3  # of a product with a formed XᵀWX, for each entry, in the unit of `tasks.py`
_VERY_WIDE = 4  # columns for each row, from which the dual's short vectors decide
_WEAK = 0.1  # of a typical column's squares: a smaller alpha slows the columns' iteration more


class Equations:
    """For every alpha. The objective's R is sparse, or None for the identity.

    The unknowns are the slopes, after the intercept if that is penalised. Raises for bad values.
    """

    def __init__(self, data: TrainingData, objective: Objective) -> None:
        X, R, weights, k = data.X.compressed_rows(), objective.R, data.weights, data.n_targets
        R = None if is_identity(R) else R
        self.has_float32 = data.float32_columns is not None
        if weights is not None:
            check_weights(weights)
        self.has_constant_column = objective.penalize_intercept
        if self.has_constant_column:
            X = SparseDesign(X).with_constant().values
        self.is_centred = objective.fit_intercept and not self.has_constant_column
        self.n, self.k = X.shape[1], k
        self.weight_sum = float(data.n_rows if weights is None else weights.sum())
        self._n_present = data.n_rows if weights is None else int(np.count_nonzero(weights))
        self.y = data.y.reshape(data.n_rows, k)
        self.prior = None
        if objective.prior is not None:
            self.prior = np.broadcast_to(objective.prior, (k, self.n)).T
        with np.errstate(all="ignore"):
            self._read_rows(X, weights)
            self.penalty = None if R is None else SparseGram(R, None, np.zeros(R.shape[0]))
        if not (np.isfinite(self.gram.squares).all() and np.isfinite(self._target_squares).all()):
            data.check_values()

    def _read_rows(self, X: Any, weights: Array | None) -> None:
        def totals_of(y: Array) -> Array:
            return np.asarray(y.sum(axis=1) if weights is None else y @ weights)

        # Taken from one of its own values, a constant target is exactly zero, and so is its fit.
        origin = self.y[0 if weights is None else weights.argmax()] * np.float64(self.is_centred)
        y = np.subtract(self.y.T, origin[:, None], order="C", dtype=np.float64)
        if self._n_present < len(self.y):
            y[:, weights == 0] = 0
        self._has_targets = y.any(axis=1)
        shifts = totals_of(y) / self.weight_sum if self.is_centred else np.zeros(self.k)
        y -= shifts[:, None]
        self.target_means = origin + shifts
        self._target_squares = np.einsum("ki,ki->k", y, y if weights is None else y * weights)
        self.gram = gram = SparseGram(X, weights, y[0])
        self.means = gram.sums / self.weight_sum if self.is_centred else np.zeros(self.n)
        self.squares = gram.squares - gram.sums * self.means
        self.constants = np.zeros(self.n)  # the values of columns that only repeat the intercept
        if len(full := np.flatnonzero(self.squares < _CANCELS * gram.squares)):
            self._centre_again(full, y[0])
        products = [self.gram.products, *map(self.gram.transposed_times, y[1:])]
        self._products = np.column_stack(products) - np.outer(self.means, totals_of(y))

    def _centre_again(self, columns: Array, y: Array) -> None:
        """A column that varies only by the rounding of its values is emptied, by the rank rule."""
        X, weights = self.gram.X, self.gram.weights
        present = slice(None) if weights is None else weights > 0
        w = np.ones(len(y)) if weights is None else weights[present]
        part = X[:, columns].tocsc()
        for place, j in enumerate(columns):
            values = part[:, [place]].toarray()[present, 0]
            self.means[j] += w @ (values - self.means[j]) / self.weight_sum
            self.squares[j] = w @ (values - self.means[j]) ** 2
        noise = 16 * self.n * EPSILON**2 * self.gram.squares[columns]
        if len(constant := columns[self.squares[columns] <= noise]):
            self.constants[constant] = self.means[constant]
            self.means[constant] = self.squares[constant] = 0
            X = X.copy()
            X.data[self.constants[X.indices] != 0] = 0
            self.gram = SparseGram(X, weights, y)

    def for_targets(self, targets: Array) -> "Equations":
        part = copy.copy(self)
        part.k, part.y = len(targets), self.y[:, targets]
        part._products = self._products[:, targets]
        part.__dict__.pop("dual", None)
        part.target_means = self.target_means[targets]
        part.prior = None if self.prior is None else self.prior[:, targets]
        return part

    def prefers_dual(self, alpha: float) -> bool:
        """Whether the iteration is quicker on the rows than on the columns."""
        if self.penalty is not None or self.prior is not None or alpha == 0:
            return False
        filled = np.count_nonzero(self.squares > 0)
        is_weak = 2 * np.count_nonzero(self.squares > alpha / _WEAK) > filled
        return bool(filled > (1 if is_weak else _VERY_WIDE) * self._n_present)

    @cached_property
    def dual(self) -> Dual:
        return Dual(self.gram, self.y - self.target_means, self.is_centred)

    def fewest_dependencies(self) -> int:
        """Among the columns that are not empty, as their pattern alone shows."""
        X, weights, filled = self.gram.X, self.gram.weights, self.squares > 0
        surplus = int(np.count_nonzero(filled)) - self._n_present
        if surplus < -10 * len(filled):  # with so many rows, few columns have only one entry
            return 0
        # Columns whose only entry is in the same row repeat one another.
        X = X if weights is None else X[np.flatnonzero(weights)]
        is_lone = filled & (np.bincount(X.indices, minlength=self.n) == 1)
        rows = np.searchsorted(X.indptr, np.flatnonzero(is_lone[X.indices]), "right")
        return max(surplus, int(np.count_nonzero(np.diff(rows) == 0)))

    def is_in_range(self, alpha: float) -> bool:
        """Whether no sum is so large or small that the iteration would overflow or underflow."""
        sizes = [[self.weight_sum], self._target_squares[self._has_targets]]
        diagonal = self.diagonal(alpha)
        # A column whose squares underflow must not pass for an empty one.
        least = diagonal.min(where=(diagonal > 0) | (self.gram.sums != 0), initial=1.0)
        sizes += [[least, diagonal.max(initial=1.0), alpha or 1.0]]
        largest = [self._largest_squares, 0 if self.prior is None else abs(self.prior).max()]
        every = np.concatenate(sizes)
        return bool(every.min() >= 1 / _LARGEST and max(every.max(), *largest) <= _LARGEST)

    def diagonal(self, alpha: float) -> Array:
        return np.asarray(self.squares + alpha * (self.penalty.squares if self.penalty else 1.0))

    def system(self, alpha: float) -> System:
        diagonal, precondition = self.diagonal(alpha), None
        sets = self._full_sets if alpha and self.is_centred and self.penalty is None else None
        if sets is not None and alpha > FIRM * self.gram.squares[sets.indices].max():
            precondition = deflated(sets, self.gram, diagonal, alpha)
        work, entries, drift = self.gram.work, self.gram.matrix_products, 0.0
        if self._is_formed(alpha):
            work, entries = _FORMED_WORK * self.n**2, self.gram.formed_entries
            # Each of its sums has at most one rounding for each row.
            drift = EPSILON * self._n_present * self._summed_squares / alpha
        return System(
            partial(self.times, alpha),
            diagonal,
            work + (self.penalty.work if self.penalty else 0),
            partial(self._matrix, alpha),
            entries + (self.penalty.matrix_products if self.penalty else self.n),
            floor=(0.0 if self.penalty else alpha) + self._data_floor,
            precondition=precondition,
            least_drift=drift,
            n_intercepts=int(self.has_constant_column),
        )

    def times(self, alpha: float, vectors: Array) -> Array:
        if self._is_formed(alpha):
            image, totals = self.gram.formed_times(vectors), self.gram.sums @ vectors
        else:
            sums = self.gram.times(vectors, -(self.means @ vectors))
            image, totals = sums[:-1], sums[-1]  # the means' rounding keeps these from being zero
        pull = self._penalty_times(vectors) if alpha else vectors
        add_terms(image, self.means, -totals, alpha, np.ascontiguousarray(pull))
        return image

    def rhs(self, alpha: float) -> Array:
        if self.prior is None:
            return self._products
        return np.asarray(self._products + alpha * self._penalty_times(self.prior))

    def intercepts(self, x: Array) -> Array:
        """The best ones for these slopes, to the rounding of the means, before `constants`."""
        return np.asarray(self.target_means - self.means @ x)

    def residual(self, alpha: float, x: Array, homogeneous: bool = False) -> tuple[Array, Array]:
        """b − A x, and the exact `intercepts`.

        With `homogeneous`, y and the prior are zero, and x may have any number of columns.
        """
        intercepts = -(self.means @ x) if homogeneous else self.intercepts(x)
        left = np.empty(x.shape)
        for j, vector in enumerate(x.T):
            y = None if homogeneous else self.y[:, j]
            sums = self.gram.gradient(vector, intercepts[j], y)
            total = sums.hi[-1] if self.is_centred else 0.0
            intercepts[j] -= total / self.weight_sum
            if self._needs_exact_means(alpha, vector, total):
                sums, total = sums - self._exact_means * sums[-1], 0.0
            prior = None if homogeneous or self.prior is None else self.prior[:, j]
            pull = 0.0
            if self.penalty is None:  # its rounding moves x by no more than x's own
                pull = alpha * (vector if prior is None else vector - prior)
            elif alpha:
                exact = self.penalty.gradient(vector)
                if prior is not None:
                    exact = exact - self.penalty.gradient(prior)
                sums = sums + exact * alpha
            left[:, j] = self.means * total - ((sums.hi[:-1] + pull) + sums.parts[1, :-1])
        return left, intercepts

    def leaves_open(self, directions: Array) -> bool:
        """Whether the rows and the penalty each ignore these, however unequal their weights."""
        assert self.penalty is not None
        by_rows = self.residual(0.0, directions, homogeneous=True)[0]
        by_penalty = np.column_stack([self.penalty.gradient(v).hi[:-1] for v in directions.T])
        return all(
            (abs((directions * image).sum(axis=0)) <= _IGNORED * (squares @ directions**2)).all()
            for image, squares in [(by_rows, self.squares), (by_penalty, self.penalty.squares)]
        )

    def _needs_exact_means(self, alpha: float, slopes: Array, total: float) -> bool:
        """Whether centring in float64 could move the slopes by more than their own rounding.

        The intercept is rounded, so the rows' errors have a `total`, which is taken out in
        proportion to the means. Each mean has at most one rounding for each row.
        """
        size = np.sqrt(self._summed_squares / self.weight_sum)  # at least the norm of the means
        floor = alpha if self.penalty is None else 0.0
        return bool(self._n_present * size * abs(total) > floor * np.linalg.norm(slopes))

    @cached_property
    def _exact_means(self) -> Extended:
        sums = self.gram.gradient(np.zeros(self.n), 1.0)
        return sums / sums[-1]

    def _is_formed(self, alpha: float) -> bool:
        X, is_firm = self.gram.X, self.penalty is None and alpha > FIRM * self._largest_squares
        return is_firm and is_worth_forming(X.shape, X.nnz, self.gram.matrix_products)

    @cached_property
    def _largest_squares(self) -> float:
        return float(self.gram.squares.max())

    @cached_property
    def _summed_squares(self) -> float:
        return float(self.gram.squares.sum())

    @cached_property
    def _full_sets(self) -> Any | None:
        return full_sets(self.gram, self.weight_sum)

    def _penalty_times(self, vectors: Array) -> Array:
        if self.penalty is None:
            return vectors
        return self.penalty.times(vectors, np.zeros(vectors.shape[1]))[:-1]

    @cached_property
    def _data_floor(self) -> float:
        """The least eigenvalue of XᵀWX if that is diagonal, as in smoothing. Otherwise zero."""
        if self.is_centred or np.diff(self.gram.X.indptr).max() > 1:
            return 0.0
        return float(self.squares.min())

    def _matrix(self, alpha: float) -> Any:
        """With the intercept as a last unknown, since eliminating it would fill the matrix."""
        from scipy import sparse

        penalty = self.penalty.matrix() if self.penalty else sparse.identity(self.n, format="csr")
        # A column's offset would cancel in the factor, and the intercept absorbs it anyway.
        is_formed = self._is_formed(alpha)  # and then the penalty outweighs that rounding
        is_offset = (self.squares < _CANCELS * self.gram.squares) & (not is_formed)
        gram = self.gram.formed_matrix() if is_formed else self.gram.matrix(self.means * is_offset)
        matrix = gram + alpha * penalty
        if not self.is_centred:
            return matrix
        border = sparse.csr_array(np.where(is_offset, 0.0, self.gram.sums)[None, :])
        return sparse.bmat([[matrix, border.T], [border, sparse.csr_array([[self.weight_sum]])]])
