"""The right half of an SVD, at the cost of a symmetric eigenproblem."""

import numpy as np

from fastlr._core.linalg import spectral
from fastlr._linalg.products import product
from fastlr._runtime.tasks import READ, task_ranges
from fastlr._runtime.threads import parallel_map
from fastlr._types import Array

_REFINED_BELOW = 1e-4  # the share of the largest eigenvalue below which one counts as small
_CLEAR_GAP = 1e-6  # the least gap, as a share of the same, that sets the small ones apart
_FEW_ROWS, _MANY_COLUMNS = 12, 150  # where rotating the rows is cheaper than finding every vector


class RightSingular:
    """The rising singular `values` of a matrix, and the `components` of rows along its vectors.

    The matrix is squared. That costs the small values their digits, so an SVD within their own
    subspace restores them.
    """

    def __init__(self, matrix: Array, rows: Array, with_vectors: bool) -> None:
        # NumPy's products and decompositions release the GIL, and SciPy's wrappers may not.
        self._square = np.ascontiguousarray(matrix.T @ matrix)
        diagonal, beside, self._factors = spectral.tridiagonalise(self._square)
        rows, found = self._reflected(rows, inverse=True), None
        if not with_vectors and len(rows) <= _FEW_ROWS and len(diagonal) >= _MANY_COLUMNS:
            found = _with_lowest_vectors(diagonal, beside, rows)
        if found is None:
            squares, self._vectors = spectral.eigenvectors(diagonal, beside)
            found = squares, product(rows, self._vectors.T), self._vectors[: _count_small(squares)]
        squares, self.components, lowest = found
        self.values = np.sqrt(np.maximum(squares, 0))
        if small := len(lowest):
            block = np.zeros((max(small, len(matrix)), small))
            block[: len(matrix)] = matrix @ self._reflected(lowest).T
            _, refined, turn = np.linalg.svd(block, full_matrices=False)
            self.values[:small], lowest[:] = refined[::-1], turn[::-1] @ lowest
            self.components[:, :small] = rows @ lowest.T

    def vectors(self) -> Array:
        """As rows. They must have been asked for."""
        return self._reflected(self._vectors)

    def _reflected(self, rows: Array, inverse: bool = False) -> Array:
        rows = np.array(rows, order="C")
        size = self._square.size

        def reflect(span: tuple[int, int]) -> None:
            # LAPACK may write to the reflections while it works, so each task has its own.
            square = self._square if span[0] == 0 and span[1] == len(rows) else self._square.copy()
            spectral.reflect(square, self._factors, rows[slice(*span)], inverse)

        parallel_map(reflect, task_ranges(len(rows), size, setup=2 * READ * size))
        return rows


def _count_small(squares: Array) -> int:
    return int(np.searchsorted(squares, _REFINED_BELOW * squares[-1]))


def _with_lowest_vectors(
    diagonal: Array, beside: Array, rows: Array
) -> tuple[Array, Array, Array] | None:
    """None unless the small eigenvalues are few, and apart from the rest."""
    squares, components = spectral.eigencomponents(diagonal, beside, rows)
    n, small, top = len(squares), _count_small(squares), squares[-1]
    if small == 0:
        return squares, components, np.empty((0, n))
    gaps = np.diff(squares[small - 1 : small + 8])
    # Inverse iteration is unreliable where the matrix splits into blocks.
    if 4 * small > n or gaps.max() < _CLEAR_GAP * top or np.abs(beside[:-1]).min() < 1e-14 * top:
        return None
    small += int(gaps.argmax())
    vectors = spectral.inverse_iteration(diagonal / top, beside / top, squares[:small] / top)
    return None if vectors is None else (squares, components, vectors)
