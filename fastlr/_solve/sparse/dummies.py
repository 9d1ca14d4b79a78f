"""A preconditioner for ridge on full sets of dummies, such as a one-hot encoder makes.

The columns of a full set add up to the intercept's, so only alpha holds their common level. With
the diagonal as preconditioner, finding that level takes most of the steps. But it is an
eigenvector, with eigenvalue alpha, so it can be solved for apart from the rest (deflation).

Any orthonormal directions give a valid preconditioner, so a set found wrongly costs only steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr._solve.sparse.gram import SparseGram
from fastlr._types import Array

_SAME = 1e-9  # of the total weight: sums that differ by less differ only by their rounding
_SAMPLED_ROWS = 64


def full_sets(gram: SparseGram, weight_sum: float) -> Any | None:
    """(sets, p): a sparse row of unit length over each set of neighbouring dummies; or None."""
    from scipy import sparse

    X, weights = gram.X, gram.weights
    dummies = np.flatnonzero((gram.sums == gram.squares) & (gram.sums > 0))
    # A set ends where the running weight of the dummies is a whole multiple of the total.
    running = np.cumsum(gram.sums[dummies]) / weight_sum
    ends = 1 + np.flatnonzero((abs(running - np.rint(running)) < _SAME) & (running > 0.5))
    if not len(ends):
        return None
    members = np.ones(ends[-1]), dummies[: ends[-1]], np.r_[0, ends]
    sets = sparse.csr_array(members, shape=(len(ends), X.shape[1]))
    # That also happens by chance, so some rows must show exactly one member each.
    rows = np.arange(0, X.shape[0], 1 + X.shape[0] // _SAMPLED_ROWS)
    rows = rows if weights is None else rows[weights[rows] > 0]
    sets = sets[np.flatnonzero(((X[rows] @ sets.T).toarray() == 1).all(axis=0))]
    sizes = np.diff(sets.indptr)
    sets.data /= np.sqrt(sizes).repeat(sizes)
    return sets if len(sizes) else None


def deflated(
    sets: Any, gram: SparseGram, diagonal: Array, alpha: float
) -> Callable[[Array], Array]:
    """`diagonal` is that of the centred and penalised matrix."""
    spread, inverse = sets.T, 1 / diagonal[:, None]
    # Taking out a set's level already does what centring its columns would.
    inverse[sets.indices, 0] = 1 / (gram.squares[sets.indices] + alpha)

    def precondition(left: Array) -> Array:
        levels = sets @ left
        z = inverse * (left - spread @ levels)
        return np.asarray(z + spread @ (levels / alpha - sets @ z))

    return precondition
