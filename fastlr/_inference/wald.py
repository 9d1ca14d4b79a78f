"""Wald's test of L b = v: F = (L b − v)ᵀ (L V Lᵀ)⁻¹ (L b − v) / q, for q restrictions.

Restrictions that repeat others are left out of q. So are those that dependent columns leave
undetermined, which makes a classical F the one that compares the fits with and without them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlr._inference.hypothesis import Hypothesis
from fastlr._linalg.tolerances import EPSILON
from fastlr._runtime.pickling import Versioned, storable
from fastlr._types import Array

_REPEATED = 1e-13  # a unit row of L that is this close to the span of others repeats them
_UNDETERMINED = 1e-9  # and one with more than this along a dependency of the columns is unknown
# The smallest variance of a hypothesis, as a share of the terms that it is summed from. Above the
# first, F has about 11 right digits. Below the second, it cannot be told from a rounded zero.
WELL_DETERMINED, SINGULAR = 1e-5, 1e-13


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest(Versioned):
    """The test of a linear hypothesis on the coefficients, as `Summary.test` returns it.

    What is undefined is NaN, and the printed result ends with a note that says why.

    Attributes
    ----------
    estimate, std_error : float, or ndarray with one entry for each restriction
        The combinations of coefficients that were tested, before `value` is subtracted. They are
        floats if the hypothesis was one coefficient's name, a dict or a vector.
    f_statistic, p_value : float
        Of all the restrictions together. For one, F is the square of t.
    df : pair of int
        The number of independent restrictions, and the degrees of freedom of the summary's tests.

    Examples
    --------
    >>> import fastlr
    >>> summary = fastlr.LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).summary()
    >>> summary.test("x0", value=2)
    Wald test: F(1, 2) = 0.222222, p = 0.684
    Estimate 2.2, with standard error 0.424264
    """

    estimate: float | Array
    std_error: float | Array
    f_statistic: float
    df: tuple[int, float]
    p_value: float
    _note: str = ""

    def __repr__(self) -> str:
        p_value = "< 1e-300" if self.p_value < 1e-300 else f"= {self.p_value:.3g}"
        lines = [
            f"Wald test: F({self.df[0]}, {self.df[1]:.10g}) = {self.f_statistic:.6g}, p {p_value}"
        ]
        if isinstance(self.estimate, float):
            lines.append(f"Estimate {self.estimate:.6g}, with standard error {self.std_error:.6g}")
        lines = [line.replace("nan", "NaN") for line in lines]
        return "\n".join(lines + [f"Note: {self._note}"] * bool(self._note))


class Spread(NamedTuple):
    """A covariance, as loadings @ middle @ loadings.T."""

    loadings: Array
    middle: Array
    size: float  # that the rounding errors of `middle` are relative to

    @classmethod
    def of(cls, covariance: Array) -> "Spread":
        """As errors and correlations. An undefined variance counts as zero."""
        errors = np.sqrt(covariance.diagonal())
        usable = np.isfinite(errors) & (errors > 0)
        errors = np.where(usable, errors, 1.0)
        correlations = np.where(usable[:, None] & usable, covariance / errors / errors[:, None], 0)
        return cls(np.diag(errors), correlations, float(np.abs(correlations).sum(axis=0).max()))


@storable("wald_basis")
@dataclass(frozen=True, slots=True)
class WaldBasis:
    """What a summary keeps for its tests, where its covariance matrix would not be enough.

    That is so if the columns are dependent, and if they are so correlated that the variance of a
    combination of coefficients is lost in the rounding of the matrix.
    """

    coefficients: Array  # of the fit without the columns that repeat others
    loadings: Array  # from orthonormal coordinates; see `Spread`
    middle: Array
    size: float
    norms: Array  # of the columns
    null_space: Array  # orthonormal rows, over the coefficients times `norms`


def wald_test(
    hypothesis: Hypothesis,
    coefficients: Array,
    errors: Array,
    covariance: Array | None,
    basis: WaldBasis | None,
    dof: float,
    why_not: str = "",
) -> WaldTest:
    """`why_not` says why there is to be no F, if only the estimates are wanted."""
    from scipy.special import fdtrc

    matrix, values, is_single = hypothesis
    known = np.isfinite(coefficients)
    solution = np.where(known, coefficients, 0.0) if basis is None else basis.coefficients
    # Each spread comes with the coefficients that it cannot speak for.
    spreads = [] if covariance is None else [(Spread.of(covariance), ~_is_positive(covariance))]
    if basis is not None:
        spreads.append((Spread(basis.loadings, basis.middle, basis.size), np.zeros_like(known)))

    estimate, std_error = matrix @ solution, _errors_of(matrix, errors, spreads)
    undetermined = _undetermined_parts(matrix, known, basis).any(axis=1)
    estimate[undetermined] = std_error[undetermined] = np.nan

    matrix, values = _independent(matrix, values)
    asked = len(matrix)
    matrix, values = _determined(matrix, values, known, basis)
    gaps, statistic, note = matrix @ solution - values, math.nan, why_not
    if why_not:
        pass
    elif not len(matrix):
        note = "The columns are linearly dependent, and the data does not determine the hypothesis."
    elif not errors[known].any():
        rounding = 64 * EPSILON * (np.abs(matrix) @ np.abs(solution) + np.abs(values))
        statistic = math.inf if (np.abs(gaps) > rounding).any() else math.nan
        note = "The fit is exact."
    else:
        usable = [spread for spread, unknown in spreads if not matrix[:, unknown].any()]
        if math.isnan(statistic := f_statistic(matrix, gaps, usable)):
            note = (
                "F is undefined: the covariance of these restrictions is undefined or singular, "
                "as it is with no more clusters than restrictions."
            )
        elif len(matrix) < asked:
            note = (
                f"The columns are linearly dependent, so only {len(matrix)} of the {asked} "
                "restrictions can be tested."
            )
    return WaldTest(
        float(estimate[0]) if is_single else estimate,
        float(std_error[0]) if is_single else std_error,
        statistic,
        (len(matrix), dof),
        float(fdtrc(len(matrix), dof, statistic)),
        note,
    )


def f_statistic(matrix: Array, gaps: Array, spreads: list[Spread]) -> float:
    """From the form of the covariance that gives most digits; NaN if it is singular in all."""
    from scipy.linalg import solve_triangular

    statistic, best = math.nan, SINGULAR
    for loadings, middle, size in spreads:
        # The restrictions are made orthonormal first, so that their condition is never squared.
        axes, triangle = np.linalg.qr((matrix @ loadings).T)
        if triangle.shape[0] < len(matrix) or not triangle.diagonal().all():
            continue
        variances, rotation = np.linalg.eigh(axes.T @ middle @ axes)
        if variances[0] > best * size:
            best = variances[0] / size
            scores = solve_triangular(triangle, gaps, trans="T") @ rotation
            statistic = float((scores**2 / variances).mean())
        if best > WELL_DETERMINED:
            break
    return statistic


def _is_positive(covariance: Array) -> Array:
    variances = covariance.diagonal()
    return np.asarray((variances >= np.finfo(float).tiny) & np.isfinite(variances))


def _errors_of(matrix: Array, errors: Array, spreads: list[tuple[Spread, Array]]) -> Array:
    """The standard error of each row's combination."""
    found, best = np.full(len(matrix), np.nan), np.full(len(matrix), SINGULAR)
    for (loadings, middle, size), unknown in spreads:
        rows = matrix @ loadings
        lengths = np.hypot.reduce(rows, axis=1, initial=0.0)
        rows /= np.where(lengths > 0, lengths, 1)[:, None]
        variances = (rows @ middle * rows).sum(axis=1)
        better = (variances > best * size) & ~matrix[:, unknown].any(axis=1)
        found[better] = lengths[better] * np.sqrt(variances[better])
        best[better] = variances[better] / size
    if not errors[np.isfinite(errors)].any() and np.isfinite(errors).any():  # an exact fit
        found[:] = 0
    alone = np.count_nonzero(matrix, axis=1) == 1
    position = np.abs(matrix[alone]).argmax(axis=1)
    found[alone] = np.abs(matrix[alone, position]) * errors[position]
    found[~matrix.any(axis=1)] = 0
    return found


def _independent(matrix: Array, values: Array) -> tuple[Array, Array]:
    """Without the restrictions that follow from others."""
    from scipy.linalg import qr, solve_triangular

    used = matrix[:, matrix.any(axis=0)]
    used = used / np.abs(used).max(axis=0)
    lengths = np.hypot.reduce(used, axis=1, initial=0.0)
    lengths[lengths == 0] = 1
    triangle, order = qr((used / lengths[:, None]).T, mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > _REPEATED).sum())
    mixtures = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
    kept, repeated = np.split((values / lengths)[order], [rank])
    # Values that were typed to ten digits still count as agreeing.
    if (np.abs(mixtures @ kept - repeated) > 1e-9 * np.abs(values / lengths).max()).any():
        raise ValueError("The restrictions contradict each other: no coefficients meet them all.")
    rows = np.sort(order[:rank])
    return matrix[rows], values[rows]


def _unit_rows(matrix: Array, known: Array, basis: WaldBasis | None) -> tuple[Array, Array]:
    """What each row asks of the unidentified coefficients, at length 1, and the length it had."""
    parts = matrix[:, ~known] if basis is None else matrix[:, ~known] / basis.norms[~known]
    lengths = np.hypot.reduce(parts, axis=1, initial=0.0)
    return parts / np.where(lengths > 0, lengths, 1)[:, None], lengths


def _undetermined_parts(matrix: Array, known: Array, basis: WaldBasis | None) -> Array:
    """The component of each row along each dependency."""
    parts = _unit_rows(matrix, known, basis)[0]
    if basis is not None:
        parts = parts @ basis.null_space[:, ~known].T
    return np.where(np.abs(parts).max(axis=1, initial=0)[:, None] > _UNDETERMINED, parts, 0.0)


def _determined(
    matrix: Array, values: Array, known: Array, basis: WaldBasis | None
) -> tuple[Array, Array]:
    """The combinations of the restrictions that are the same for every minimiser."""
    parts = _undetermined_parts(matrix, known, basis)
    mixed = parts.any(axis=1)
    if not mixed.any():
        return matrix, values
    axes, sizes, _ = np.linalg.svd(parts[mixed])
    mixtures = axes[:, int((sizes > _UNDETERMINED).sum()) :].T
    mixtures /= _unit_rows(matrix[mixed], known, basis)[1]
    return (
        np.vstack([matrix[~mixed], mixtures @ matrix[mixed]]),
        np.r_[values[~mixed], mixtures @ values[mixed]],
    )
