"""The null space that a banded X and a banded R share.

It depends on neither alpha nor the weights, so it is found with all rows scaled to one length.
"""

import functools

import numpy as np

from fastlr._core.solve.banded import Factor
from fastlr._core.solve.least_squares import NOISE_SHARE
from fastlr._linalg.extended import Extended
from fastlr._runtime.memory import require_memory
from fastlr._solve.banded.matrix import BandMatrix
from fastlr._types import Array

# With a penalty, a singular value counts as zero only at the level of rounding, because those of a
# difference matrix across a long gap are tiny and yet real.
_ROUNDING = 2e-15
_NEGLIGIBLE = 1e-14  # an entry of a null vector, relative to the largest


class NullSpace:
    """The null space of X stacked on R. `constant` is the intercept's column in each of the two."""

    def __init__(self, X: BandMatrix, R: BandMatrix, constant: tuple[Array, Array]) -> None:
        self.X, self.R, self.constant, self.n = X, R, constant, X.csr.shape[1]
        self.noise = _ROUNDING if R.csr.nnz else NOISE_SHARE

    @functools.cached_property
    def pinned(self) -> Array:
        """A mask of columns without which the others are independent."""
        return self._reduction[1]

    @property
    def empty(self) -> Array:
        """A mask of the columns that have no entries."""
        return self._norms == 0

    def vectors(self) -> Extended:
        """A null vector for each pinned column that has entries."""
        pins = np.flatnonzero(self.pinned & ~self.empty)
        require_memory(
            64.0 * len(pins) * self.n,
            f"The null space that X and R share, of {len(pins):,} directions,",
            "Add rows to R that determine them.",
        )
        vectors = Extended(np.zeros((2, len(pins), self.n)))
        for i, pin in enumerate(pins):
            unit = Extended.of(np.arange(self.n) == pin)
            vectors[i] = self._fit(self.X.residual(0, unit), self.R.residual(0, unit)) + unit
        return vectors

    def involved(self, vectors: Extended) -> Array:
        """A mask of the columns that these null vectors move."""
        sizes = np.abs(vectors.hi) * self._norms
        return np.asarray((sizes > _NEGLIGIBLE * sizes.max(axis=1)[:, None]).any(axis=0))

    @functools.cached_property
    def repeated_intercept(self) -> Extended | None:
        """Slopes that do just what an intercept of 1 does, if there are any."""
        ones = np.ones(self.n)
        sums = self.X.csr @ ones
        if (common := sums[self.constant[0].argmax()]) != 0:
            # As for the identity and for splines, which need no factorisation to show it.
            slopes = Extended.of(ones / common)
            if self._is_noise([self.constant[0] - sums / common, None], slopes):
                return slopes
        slopes = self._fit(*map(Extended.of, self.constant))
        return slopes if self._is_noise([None, None], slopes) else None

    def _is_noise(self, known: list[Array | None], slopes: Extended) -> bool:
        """Whether these slopes reproduce the intercept's column, in X and in R, to rounding.

        `known` has the residual in each of the two, or None if it must be computed.
        """
        for matrix, constant, left in zip((self.X, self.R), self.constant, known, strict=True):
            if left is None:
                left = matrix.residual(constant, slopes).hi
            if left.any():
                sizes = matrix.sizes(slopes.hi) + np.abs(constant)
                shares = left[sizes > 0] / sizes[sizes > 0]
                if np.sqrt((shares**2).mean()) > self.noise:
                    return False
        return True

    @functools.cached_property
    def _weights(self) -> tuple[Array, Array]:
        return self.X.equalising_weights(), self.R.equalising_weights()

    @functools.cached_property
    def _norms(self) -> Array:
        data, penalty = self._weights
        return np.asarray(np.sqrt(self.X.column_squares(data) + self.R.column_squares(penalty)))

    @functools.cached_property
    def _reduction(self) -> tuple[Factor, Array]:
        """Rotations find exact dependencies, and inverse iteration those that rounding hides."""
        rows = self.X.rows(self._weights[0]), self.R.rows(self._weights[1])
        chosen, width = np.zeros(self.n, bool), max(self.X.width, self.R.width)
        start = np.random.default_rng(0).uniform(-0.5, 1.5, self.n)
        while True:
            pinned = chosen.copy()
            factor, weakest = Factor(*rows, self.n, width, pinned), start
            for _ in range(2):
                step = Extended.of(weakest * self._norms / np.sqrt((weakest**2).sum()))
                factor.solve(step.parts)
                weakest = step.hi * self._norms
                growth = np.abs(weakest).max()
                if not 0 < growth < 1e100:
                    break
            if growth < 1e100 and np.sqrt((weakest**2).sum()) < self.noise**-2:
                return factor, pinned
            chosen[np.where(chosen, -1, np.nan_to_num(np.abs(weakest), nan=0)).argmax()] = True

    def _fit(self, data: Extended, penalty: Extended) -> Extended:
        fit = Extended(np.zeros((2, self.n)))
        self.X.rows(self._weights[0]).project(data.packed(), fit.parts)
        self.R.rows(self._weights[1]).project(penalty.packed(), fit.parts)
        self._reduction[0].solve(fit.parts)
        return fit
