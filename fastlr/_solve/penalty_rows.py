"""The rows of R as the stacked problem takes them: dense, and independent of one another."""

import functools
import itertools

import numpy as np

from fastlr._linalg.extended import Extended, Triangulation
from fastlr._linalg.scaling import peak_exponents
from fastlr._linalg.tolerances import storage_noise
from fastlr._runtime.blas import interruptibly
from fastlr._runtime.optional import is_sparse
from fastlr._solve.problem import Objective
from fastlr._types import Array

# In eliminating rows of R, an entry that shrinks to one of these shares of its size counts as zero.
# They are tried in turn, from the rounding of double-double to that of the caller's float64.
_CANCELLED = (2.0**-84, 2.0**-68, 2.0**-48, 2.0**-42, 2.0**-36)


def dense_penalty(objective: Objective, n_features: int) -> Array:
    """Rᵀ without its empty rows. A free intercept gets a row of zeros."""
    R = objective.R
    if R is None:
        R = np.eye(n_features + objective.penalize_intercept)
    elif is_sparse(R):
        R = R.toarray()
    R = R[R.any(axis=1)]
    whole = np.zeros((n_features + objective.fit_intercept, len(R)))
    whole[len(whole) - R.shape[1] :] = R.T
    return whole


def independent_rows(given: Array, priorities: Array) -> Extended:
    """Rᵀ with the same RᵀR, to rounding, and no row that repeats others.

    Such rows would cancel to rounding later on, and a large alpha would make a penalty of that.
    """
    whole, present = Extended.of(given), given != 0
    if len(np.unique(present.argmax(axis=0))) == given.shape[1]:
        return whole  # in echelon form, as differences are
    rank = _rank(given)
    if rank == given.shape[1]:
        return whole
    strictest = Triangulation(whole, whole[:0], priorities, _CANCELLED[0])
    looser = (Triangulation(whole, whole[:0], priorities, share) for share in _CANCELLED[1:])
    reduced = (each for each in itertools.chain([strictest], looser) if each.rank <= rank)
    return next(reduced, strictest).upper().T


def _rank(matrix: Array) -> int:
    """To float64's rounding, whether it is the rows or the columns that differ in scale."""
    matrix, rank = matrix[matrix.any(axis=1)], 0
    for rows in (matrix, matrix.T):
        if rank < min(matrix.shape):
            columns = np.ldexp(rows, -peak_exponents(rows)[:, None]).T
            even = np.ldexp(columns, -peak_exponents(columns)[:, None])
            values = interruptibly(
                min(even.shape), functools.partial(np.linalg.svd, even, compute_uv=False)
            )
            noise = storage_noise(max(even.shape)) * values[0]
            rank = max(rank, int((values > noise).sum()))
    return rank
