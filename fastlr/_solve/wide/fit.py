"""More columns than rows: b = prior + Zᵀa, where (Z Zᵀ + αI) a = y − Z prior."""

import copy
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlr._core.linalg.cholesky import Cholesky
from fastlr._core.linalg.spectral import inverse_of_root
from fastlr._input.data import TrainingData
from fastlr._input.values import check_weights
from fastlr._linalg.extended import Extended
from fastlr._linalg.products import product
from fastlr._linalg.tolerances import MAX_CONDITION, MAX_ROUNDINGS
from fastlr._runtime.blas import interruptibly
from fastlr._runtime.config import settings
from fastlr._runtime.memory import require_memory
from fastlr._runtime.threads import parallel_map
from fastlr._solve.by_target import FEW_ALPHAS, alpha_groups, joined
from fastlr._solve.kept_rows import rows_for_inference
from fastlr._solve.overflow import require_in_range, warn_of_far_prior
from fastlr._solve.problem import Objective, Solution
from fastlr._solve.wide.columns import Columns
from fastlr._solve.wide.system import System, graded_system, whole_system
from fastlr._types import Array

# A column's `noise` is about 1e4 times its real rounding error. So if a change of that size moves b
# by no more than this share, real rounding moves it by no more than 1e-11.
_MAX_NOISE_EFFECT = 1e-7
# The hat trace comes from the float64 factor, unrefined, and loses digits with its condition.
_MAX_FACTOR_CONDITION = 1e8
_ROUNDING = 1e-15  # the noise in a column when only its squares are rounded, in double-double
_ALPHA_RATIO = 1e100  # within which the targets' alphas can share one unit
_REFINEMENTS = 2  # each gains six digits or more, up to _MAX_FACTOR_CONDITION
_MATRICES_HELD = 8  # of m × m double-doubles, besides one for each thread


def dual_bytes(n_rows: int) -> int:
    return 16 * (_MATRICES_HELD + settings().threads) * n_rows**2


class Equations(NamedTuple):
    """Z Zᵀ + αI, with row and column i divided by 2^exponents[i]."""

    data_part: Extended
    shrinkage: Array  # the diagonal that α adds
    exponents: Array
    factor: Cholesky


class Wide:
    """A wide problem whose penalty is the identity. Each target is in units of its own."""

    def __init__(self, data: TrainingData, objective: Objective) -> None:
        if data.weights is not None:
            check_weights(data.weights)
        m = data.n_rows if data.weights is None else int(np.count_nonzero(data.weights))
        require_memory(
            dual_bytes(m),
            f"The {m:,} x {m:,} Gram matrix of the rows, with its work space,",
            "GradientDescent needs no such matrix.",
        )
        self.given, self.has_constant_column = data, objective.penalize_intercept
        if self.has_constant_column:
            data.check_values()
            data = replace(data, X=data.X.with_constant())
        self.data, self.centred = data, objective.fit_intercept and not self.has_constant_column
        self.columns = Columns(data, self.centred)
        given = data.y.reshape(data.n_rows, -1)[self.columns.rows].T
        if not np.isfinite(given).all():
            data.check_values()
        self.target_units = np.frexp(np.abs(given * self.columns.roots.hi).max(axis=1))[1][:, None]
        Y = Extended.of(np.ldexp(given, -self.target_units))
        self.target_means = Extended.of(np.zeros(Y.shape[0]))
        if self.centred:
            first, roots = Y[:, self.columns.roots.hi.argmax()], self.columns.roots
            self.target_means = (
                first + (Y - first[:, None]) @ (roots * roots) / self.columns.weight_sum
            )
        self.targets = (Y - self.target_means[:, None]) * self.columns.roots
        self.system: System | None = None  # the last one made; the columns are in its units
        self.prior = None
        if objective.prior is not None:
            self.prior = np.broadcast_to(objective.prior, (Y.shape[0], data.X.shape[1]))

    def whole(self, exact: bool) -> System | None:
        """Sum Z Zᵀ over all the columns at once. None if a value is bad or extreme."""
        exact = exact or not self.data.X.stores_zeros
        self.system = whole_system(self.columns, self.centred, exact)
        return self.system

    def graded(self) -> System:
        """Sum it by groups of columns of one size, as system.py explains."""
        self.system = graded_system(self.data, self.columns, self.centred)
        return self.system

    @property
    def noise(self) -> float:
        """The rounding noise of the noisiest column, while they are all in one unit."""
        return float((self.columns.noise * self.columns.present).max())

    def check_prior(self) -> None:
        """Warn of a prior far larger than the fit. Needs a system, which measures the columns."""
        if self.prior is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                terms = np.abs(self._prior().hi) * self.columns.spread
            warn_of_far_prior(terms.max(axis=1)[self.targets.hi.any(axis=1)])

    def unexplained(self, system: System) -> Extended:
        """y − Z prior for each target, in the system's basis."""
        if self.prior is None:
            return system.basis.into(self.targets)
        return system.basis.into(self.targets - self.columns.combine_columns(self._prior()))

    def equations(self, system: System, alpha: float) -> Equations:
        exponents, shrinkage = system.exponents, np.zeros(len(system.kept))
        if alpha > 0:
            unit = self.columns.weight_unit
            exponents = np.maximum(exponents, math.frexp(alpha)[1] // 2 - unit)
            shrinkage = np.ldexp(alpha, -2 * (exponents + unit))
        shifts = system.exponents - exponents
        data_part = system.gram.ldexp(shifts[:, None] + shifts)
        matrix, diagonal = Extended(data_part.parts.copy()), np.diag_indices(len(shifts))
        matrix[diagonal] = matrix[diagonal] + shrinkage
        if system.graded:
            noise = _ROUNDING * np.sqrt(np.abs(matrix.hi.diagonal()))
        else:
            noise = np.ldexp(self.noise, shifts)
        graded = system.graded and len(shifts) > 0
        factor = Cholesky(
            matrix.packed(), noise, None, settings().level, not graded, graded, parallel_map
        )
        return Equations(data_part, shrinkage, exponents, factor)

    def dual(self, equations: Equations, right: Extended) -> tuple[Extended, Array]:
        """(rows, powers), where the dual solution a of each target is its row times 2^powers."""
        exponents = equations.exponents
        middle = (exponents.min() + exponents.max()) // 2 if len(exponents) else 0
        scaled = equations.factor.solve(right.ldexp(middle - exponents).packed())
        return Extended(scaled), -exponents - middle

    def combined_rows(
        self, system: System, dual: Extended, powers: Array
    ) -> tuple[Extended, Array, Any]:
        """(rows, shifts, means): aᵀZ is rows · 2^shifts, for each a = `dual` · 2^powers.

        The means of the columns, in their own units, come from the same pass.
        """
        columns, count = self.columns, dual.shape[0]
        needs_means = self.centred and system.exact  # the origin is right only to float64
        found = Extended(np.zeros((2, count + needs_means, len(columns.all))))
        shifts = columns.units.copy()
        for members, reach in system.groups:
            top = powers[:reach].max() if reach else 0
            factors = dual[:, :reach].ldexp(powers[:reach] - top)
            factors = system.basis.out_of(factors, system.kept[:reach])
            if needs_means:
                factors = Extended.joined([factors, (columns.roots / columns.weight_sum)[None]])
            columns.combine_rows(members, system.exact, factors, found)
            shifts[members] += top
        means = found[count] + columns.origin if needs_means else columns.origin
        return Extended(found.parts[:, :count]), shifts, means

    def coefficients(
        self, system: System, dual: Extended, powers: Array, keep_low: bool = False
    ) -> tuple[Array, Array]:
        """Slopes and intercepts. For several alphas, `dual` has all targets of each in turn.

        With `keep_low`, each is the `parts` of an `Extended`.
        """
        columns, count = self.columns, dual.shape[0]
        targets, parts = np.arange(count) % len(self.target_units), slice(None) if keep_low else 0
        steps, shifts, means = self.combined_rows(system, dual, powers)
        units = self.target_units[targets]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.prior is None:
                coef = np.ldexp(steps.parts[parts], shifts + units)
            else:
                coef = (steps.ldexp(shifts + units) + self.prior[targets]).parts[parts].copy()
            intercept = np.zeros(coef.shape[:-1])
            if self.centred:
                slopes = steps.ldexp(shifts + columns.units)
                if self.prior is not None:
                    slopes = slopes + self._prior()[targets]
                mean_residuals = self.target_means[targets] - slopes @ means
                intercept = np.ldexp(mean_residuals.parts[parts], units[:, 0])
        require_in_range(coef, intercept)
        if self.has_constant_column:
            return coef[..., 1:].copy(), coef[..., 0].copy()
        return coef, intercept

    def solve(self, alpha: float) -> Solution:
        """In float64 if that proves enough, then in double-double, then with the columns graded."""
        if (solution := self._solve_ungraded(alpha)) is not None:
            return solution
        system = self.system
        if system is None or not system.graded:
            system = self.graded()
        self.check_prior()
        return _solution(self, system, self.equations(system, alpha), alpha)[0]

    def solve_for(self, objective: Objective) -> Solution:
        """At the objective's alpha, or at each target's. All of them share one Gram matrix."""
        if objective.target_alphas is None or objective.alpha == 0:
            return self.solve(objective.alpha)
        groups, parts = alpha_groups(objective), []
        if len(groups) > FEW_ALPHAS and groups[-1][0] < _ALPHA_RATIO * objective.alpha:
            solution = self._solve_ungraded(objective.alpha, objective.target_alphas)
            if solution is not None:
                return solution
        for alpha, targets in groups:
            part = copy.copy(self)
            part.targets, part.target_means = self.targets[targets], self.target_means[targets]
            part.target_units = self.target_units[targets]
            part.prior = None if self.prior is None else self.prior[targets]
            parts.append((targets, part.solve(alpha)))
            self.system = part.system
        return joined(parts)

    def _solve_ungraded(self, alpha: float, alphas: Array | None = None) -> Solution | None:
        """None if the columns must be graded. Of any `alphas`, `alpha` is the least."""
        system = self.system or self.whole(exact=False)
        while system is not None and not system.graded and len(system.kept):
            equations = self.equations(system, alpha)
            if not _is_clear_of_noise(self, system, equations):
                break
            if system.exact or equations.factor.condition <= MAX_CONDITION:
                solution, dual = _solution(self, system, equations, alpha, alphas)
                if system.exact or _is_accurate(self, system, equations, solution, dual):
                    self.check_prior()
                    return solution
            system = self.whole(exact=True)
        return None

    def _prior(self) -> Extended:
        assert self.prior is not None
        with np.errstate(over="ignore"):
            return Extended.of(np.ldexp(self.prior, self.columns.units - self.target_units))


def _solution(
    wide: Wide, system: System, equations: Equations, alpha: float, alphas: Array | None = None
) -> tuple[Solution, tuple[Extended, Array]]:
    """Also the dual solution. `alphas` has one for each target, if they differ."""
    right, rank = wide.unexplained(system)[:, system.kept], equations.factor.rank
    trace: Any
    if alphas is None:
        dual = wide.dual(equations, right)
        trace = _hat_trace(system, equations) if alpha > 0 else rank
    else:
        dual, trace = _duals_together(equations, right, alphas / alpha)
    coef, intercept = wide.coefficients(system, *dual)
    solution = Solution(
        coef,
        intercept,
        np.full(len(coef), np.nan),  # the RSS is in the units of moments, which this route lacks
        rank,
        () if alpha > 0 else tuple(range(coef.shape[1])),
        effective_dof=wide.centred + trace,
        rows=rows_for_inference(wide.given, alpha),
    )
    return solution, dual


def _duals_together(
    equations: Equations, right: Extended, ratios: Array
) -> tuple[tuple[Extended, Array], Array]:
    """As `Wide.dual`, and the hat traces, with each target's alpha this many times the equations'.

    One eigendecomposition serves them all. The system must not be graded.
    """
    gram, shrinkage = equations.data_part, ratios[:, None] * equations.shrinkage[0]
    values, vectors = interruptibly(gram.shape[0], lambda: np.linalg.eigh(gram.hi))
    shares = 1 / (values + shrinkage)

    def solve(rows: Extended) -> Array:
        return product(product(rows.hi, vectors) * shares, vectors.T)

    dual = Extended.of(solve(right))
    for _ in range(_REFINEMENTS):
        dual = dual + solve(right - dual @ gram - dual * shrinkage)
    return (dual, -2 * equations.exponents), shares @ values


def _is_clear_of_noise(wide: Wide, system: System, equations: Equations) -> bool:
    """Whether the float64 factor is accurate enough, and no direction of Z is only rounding."""
    factor, n = equations.factor, len(system.kept)
    if not factor.succeeded or factor.rank < n or factor.condition >= _MAX_FACTOR_CONDITION:
        return False
    if not equations.shrinkage.any():
        return True
    squares = equations.data_part.hi.diagonal()
    smallest = (squares + equations.shrinkage).min() / factor.inverse_norm
    largest = squares.max() * factor.condition / factor.inverse_norm
    noise = np.ldexp(wide.noise, -equations.exponents[0])
    if noise * np.sqrt(largest) <= _MAX_NOISE_EFFECT * min(smallest, largest):
        return True
    return _is_clear_of_noise(wide, system, wide.equations(system, 0))


def _is_accurate(
    wide: Wide,
    system: System,
    equations: Equations,
    solution: Solution,
    dual: tuple[Extended, Array],
) -> bool:
    """Whether the estimated error from float64 sums is small in the slopes and the intercept."""
    factor, columns, p = equations.factor, wide.columns, solution.coef.shape[1]
    with np.errstate(all="ignore"):
        terms = np.ldexp(dual[0].hi, dual[1]) * np.sqrt(np.abs(system.gram.hi.diagonal()))
        error = _norms(terms) * factor.condition / np.sqrt(max(1, factor.inverse_norm))
        slopes = np.ldexp(solution.coef, -wide.target_units)
        spread, means = columns.spread[-p:], columns.origin[-p:]
        # An error in a reaches each slope in proportion to its column's spread. The slopes are
        # weighted by that spread again, since it is their effect on the predictions that counts.
        widest = spread / spread.max()
        length = _norms(widest)
        reach = _norms(widest * widest) / length
        if not (error * reach <= MAX_ROUNDINGS * _norms(slopes * widest)).all():
            return False
        error = error * _norms(means * widest) / length + _norms(slopes * means)
        size = _norms(wide.targets.hi) / np.sqrt(columns.weight_sum.hi)
        size = np.maximum(size, np.abs(np.ldexp(solution.intercept, -wide.target_units[:, 0])))
    return bool((error <= MAX_ROUNDINGS * size).all())


def _hat_trace(system: System, equations: Equations) -> float:
    """The trace of (Z Zᵀ + αI)⁻¹ Z Zᵀ."""
    kept, root = equations.factor.root()
    if len(kept) == 0:
        return 0.0
    data_part = equations.data_part
    if not np.array_equal(kept, np.arange(len(data_part.hi))):
        data_part = data_part[np.ix_(kept, kept)]
    if system.graded:
        half = Extended(root).substitute(data_part)
        return float(Extended(root).substitute(half.T).hi.trace())
    terms = interruptibly(len(kept), lambda: inverse_of_root(root[0], squared=True)) * data_part.hi
    return float(2 * terms.sum() - terms.trace())


def _norms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...j,...j->...", rows, rows)))
