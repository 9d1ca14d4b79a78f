"""Every alpha of a wide ridge problem, from one decomposition of its m × m Gram matrix."""

from collections.abc import Iterator

import numpy as np

from fastlr._core.linalg.spectral import graded_left_singular
from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended
from fastlr._linalg.tolerances import MAX_CANCELLATION
from fastlr._runtime.blas import interruptibly
from fastlr._runtime.tasks import LEAST_PRODUCT_ROWS, block_ranges, row_ranges
from fastlr._solve.fit import Fit
from fastlr._solve.problem import Objective
from fastlr._solve.routes import at_each_alpha, fit_wide
from fastlr._solve.wide.fit import Wide
from fastlr._solve.wide.system import System
from fastlr._tuning.held_out import exact_predictor_of, predictor_of
from fastlr._tuning.path import Predictor, pooled
from fastlr._tuning.spectrum import Spectrum
from fastlr._types import Array

_MAX_CONDITION = 1e5  # for which float64 eigenvalues all keep eleven digits
_NOISE_MARGIN = 1e3  # a singular value within this factor of the noise needs the rank rule
_ROUNDING = 1e-14  # in the entries of a unit vector
_OFFSET_SAMPLE = 5  # rows; so many hardly ever agree to four digits by chance
_COEFFICIENTS_HELD = 1 << 23  # at once; each batch of alphas costs a pass over X


class WidePath(Spectrum):
    """A `Path`. Leaving a row out divides its residual by its diagonal entry of I − H."""

    doubt: str | None = None

    def __init__(self, data: TrainingData, objective: Objective, for_held_out: bool) -> None:
        self.data, self.objective = data, objective
        self.wide = wide = Wide(data, objective)
        self.far = _far_columns(data, wide.columns.rows) if for_held_out else None
        system = wide.whole(exact=self.far is not None)
        found = None if system is None else _by_eigenvalues(system, _NOISE_MARGIN * wide.noise)
        if system is None or found is None:
            system = wide.graded()
            found = _by_eigenvalues(system, 0.0)
        self.system, self.is_well_conditioned = system, found is not None
        self.axes, self.values, self.power = found or _by_jacobi(wide, system)
        wide.check_prior()
        self.right = wide.unexplained(system)

        # First the directions that alpha shrinks, then those that no alpha fits.
        shrunk = system.basis.out_of(Extended.of(self.axes), system.kept).hi
        unfitted = system.basis.out_of(Extended.of(np.eye(len(system.absent))), system.absent).hi
        self.directions = np.vstack([shrunk, unfitted * (np.abs(unfitted) > _ROUNDING)])
        self.along = (self.right[:, system.kept] @ self.axes.T).hi
        largest = int(wide.target_units.max())
        components = np.hstack([self.along, self.right.hi[:, system.absent]])
        components = np.ldexp(components, wide.target_units - largest)
        peak = int(np.frexp(np.abs(components).max(initial=0.0))[1])
        self.components = np.ldexp(components, -peak)
        energies, r = self.components**2, len(self.values)
        weight_unit, lead = wide.columns.weight_unit, np.zeros(int(wide.centred))
        with np.errstate(over="ignore"):
            roots = np.minimum(np.ldexp(1 / self.values, -self.power - weight_unit), 1e300)
        super().__init__(
            n_rows=wide.columns.m,
            unit=2 * (largest + peak + weight_unit),
            roots=np.r_[lead, roots],
            energies=np.hstack([np.zeros((len(energies), len(lead))), energies[:, :r]]),
            least_rss=energies[:, r:].sum(axis=1),
        )

    def loo_squares(self, alphas: Array) -> Array:
        blocks = block_ranges(len(alphas), len(self.directions), LEAST_PRODUCT_ROWS)
        sums = np.hstack([self._loo_squares(alphas[start:stop]) for start, stop in blocks])
        return pooled(sums, self.per_target)

    def loo_errors(self, alphas: Array) -> Array:
        return np.stack([errors.T for errors in self._loo_errors(alphas)], axis=1)

    def _loo_squares(self, alphas: Array) -> Array:
        return np.array([(errors**2).sum(axis=1) for errors in self._loo_errors(alphas)])

    def _loo_errors(self, alphas: Array) -> Iterator[Array]:
        """Each target's, as (alphas, rows)."""
        lost = self.shares(alphas)[1][:, int(self.wide.centred) :]
        lost = np.hstack([lost, np.ones((len(alphas), len(self.system.absent)))])
        spare = lost @ self.directions**2
        for target in self.components:
            with np.errstate(divide="ignore", invalid="ignore"):
                errors = (lost * target) @ self.directions / spare
            yield errors

    def predictors(self, alphas: Array, n_rows: int) -> Iterator[Predictor]:
        k, p = self.wide.targets.shape[0], self.data.X.shape[1]
        step = max(1, _COEFFICIENTS_HELD // (k * p)) if self.is_well_conditioned else 1
        for start, stop in row_ranges(len(alphas), step):
            duals = self._duals(alphas[start:stop])
            if self.far is None:
                yield predictor_of(*self.wide.coefficients(self.system, *duals), k, self.unit)
            else:
                coef, intercept = self.wide.coefficients(self.system, *duals, keep_low=True)
                yield exact_predictor_of(
                    Extended(coef), Extended(intercept), self.far, k, self.unit
                )

    def fit_at(self, alpha: float | Array) -> Fit:
        objective = self.objective.with_alpha(alpha)
        return at_each_alpha(fit_wide(self.data, objective, self.wide), self.data)

    def _duals(self, alphas: Array) -> tuple[Extended, Array]:
        if not self.is_well_conditioned:
            # Singular vectors in float64 would not give the coefficients of the largest columns.
            equations = self.wide.equations(self.system, float(alphas[0]))
            return self.wide.dual(equations, self.right[:, self.system.kept])
        kept = self.shares(alphas)[0][:, None, int(self.wide.centred) :]
        scaled = (kept * self.along / self.values**2).reshape(-1, len(self.values))
        return Extended.of(scaled @ self.axes), np.full(len(self.values), -2 * self.power)


def _far_columns(data: TrainingData, rows: Array) -> Array | None:
    """Marks the columns whose offsets would cancel in a prediction. None if X and y have none.

    A constant column, such as a dummy may be in a sample, matters only beside such an offset.
    """
    sample, p = data.select(rows[:: 1 + len(rows) // _OFFSET_SAMPLE]), data.X.shape[1]
    values = np.column_stack([sample.X.rows(slice(None)), sample.y])
    with np.errstate(all="ignore"):  # bad values are reported by the sums
        spreads = np.ptp(values, axis=0)
        is_far = np.abs(values[0]) > MAX_CANCELLATION * spreads
    return is_far[:p] if (is_far & (spreads > 0)).any() else None


def _by_eigenvalues(system: System, noise: float) -> tuple[Array, Array, int] | None:
    """Z's left singular vectors, as rows, its singular values over 2^power, and the power."""
    if len(system.kept) == 0:
        return None
    power = int(system.exponents.max())
    shifts = system.exponents - power
    gram = np.ldexp(system.gram.hi, shifts[:, None] + shifts)
    values, vectors = interruptibly(len(gram), lambda: np.linalg.eigh(gram))
    if values[0] <= max(values[-1] / _MAX_CONDITION, noise**2):
        return None
    return vectors.T, np.sqrt(values), power


def _by_jacobi(wide: Wide, system: System) -> tuple[Array, Array, int]:
    """As `_by_eigenvalues`, with each singular value right to its own last digits."""
    order, root = wide.equations(system, 0).factor.root()
    if len(order) == 0:
        return np.zeros((0, 0)), np.zeros(0), 0
    lower = Extended(root).substitute(system.gram[:, order]).hi.copy()
    lower[order] = root[0]
    power = int(system.exponents.min() + system.exponents.max()) // 2
    lower = np.asfortranarray(np.ldexp(lower, (system.exponents - power)[:, None]))
    return *interruptibly(len(order), lambda: graded_left_singular(lower)), power
