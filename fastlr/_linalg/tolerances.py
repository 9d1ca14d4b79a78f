"""The limits on rounding error that several routes share."""

import math

from fastlr._core.solve.verdict import LIMITS

# EPSILON is the spacing of float64 numbers above 1. Up to a condition number of MAX_CONDITION,
# float64 sums or a float64 factor keep 11.5 digits of a Gram matrix's inverse. MAX_ROUNDINGS is
# the error that a coefficient may have, in roundings.
EPSILON, MAX_CONDITION, MAX_ROUNDINGS = LIMITS

# A float64 sum whose terms are more than this many times its size is taken in double-double.
MAX_CANCELLATION = 1e4

# Standard errors and merges must keep 1e-9. Where X has only a few weak directions, float64 sums do
# up to this norm of the inverse of its scaled Gram matrix, even if they err by ten roundings.
MAX_INVERSE_NORM = 6e5


def storage_noise(n_columns: int) -> float:
    """The relative singular value that rounding the entries to float64 could explain.

    This is the first threshold of the rank rule in docs/accuracy.md.
    """
    return 4 * math.sqrt(n_columns) * EPSILON
