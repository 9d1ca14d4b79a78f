"""The penalised problem as two square roots in double-double, which any alpha can be put into.

Normal equations lose whichever of XᵀX and αRᵀR is the smaller, although it alone decides the
directions that the larger leaves open. So the null space of X is taken out first, and the rest
is solved as one stacked least-squares problem.
"""

import math

import numpy as np

from fastlr._core.linalg.cholesky import Cholesky
from fastlr._core.solve.least_squares import NOISE_SHARE, LeastSquares, noise_levels
from fastlr._linalg.extended import Extended, Triangulation
from fastlr._linalg.scaling import ABSENT, peak_exponents
from fastlr._moments.moments import Moments
from fastlr._runtime.config import settings
from fastlr._runtime.memory import require_memory
from fastlr._solve.overflow import require_in_range
from fastlr._solve.penalty_rows import dense_penalty, independent_rows
from fastlr._solve.problem import Objective, Solution
from fastlr._types import Array

_HEADROOM = 400  # right-hand sides are kept below this power of two
_MOST_NOISE = 1e-4  # the largest relative error that a null vector is ever assumed to have


class Stacked:
    """For each target, minimise ‖u·lower − fitted‖² + α 4^shift ‖u·penalty − pulls‖² + least_rss.

    Vectors are rows, and all is in the units of the moments. The unknowns u stand for the intercept
    and the independent columns of X. The coefficients are θ = u·basis + base, with the intercept
    first if there is one. `lower` is the Cholesky factor of the Gram matrix of those columns, and
    `penalty` is Rᵀ, divided by 2^shift to keep it in range. `fitted` and `pulls` are what least
    squares and the prior give in their place.
    """

    def __init__(self, moments: Moments, objective: Objective, factor: LeastSquares) -> None:
        """`factor` is that of XᵀWX, in double-double. The objective's own alpha is not used."""
        self.moments, self.objective = moments, objective
        self.lead = lead = int(objective.fit_intercept)  # the entries of θ ahead of the slopes
        p, k = moments.n_features, moments.n_targets
        rows = p if objective.R is None else objective.R.shape[0]
        require_memory(100 * (p + k) * (p + rows), "Solving so ill-conditioned a problem")
        self.units = np.r_[np.zeros(lead, int), moments.units[1 : 1 + p]]
        self.target_units = moments.units[1 + p :, None].astype(int)
        self.noise = noise_levels(moments.table, objective.fit_intercept)
        self.kept, null = self._take_data(factor)
        self.basis = Extended.of(np.eye(lead + p)[self.kept])
        self.base = Extended.of(np.zeros((k, lead + p)))
        self.shared = null[:0]  # the directions that neither X nor R sees
        # The factor of the penalty on the directions that only R sees, and those directions.
        self.unseen: tuple[Triangulation, Extended] | None = None
        given = self._penalty_in_units()
        whole = independent_rows(given, self.units)
        self.penalty = whole[self.kept]
        self.pulls = Extended.of(self._prior_in_units()) @ whole
        if null.shape[0] and objective.penalize_intercept:
            self._carry_constant(null, whole)
        if null.shape[0]:
            self._eliminate(null, whole, given)

    def solve(self, alpha: float) -> Solution:
        columns, exponents, priorities = self._stacked(alpha)
        pulls, shift = self._times_root_of_alpha(self.pulls, alpha)
        spill = np.maximum(peak_exponents(pulls.hi) + shift - _HEADROOM, 0)[:, None]
        right = Extended.joined([self.fitted.ldexp(-spill), pulls.ldexp(shift - spill)], axis=1)
        unknowns = Triangulation(columns, right, priorities).fits()
        with np.errstate(all="ignore"):
            excess = ((unknowns @ self.lower.ldexp(-exponents)).ldexp(spill) - self.fitted).hi
            rss = self.least_rss + (excess**2).sum(axis=1)
            # Straight to the units of X, since those of the moments may not hold the result.
            moves = unknowns @ self.basis.ldexp(-exponents - self.units)
            moves = moves.ldexp(self.target_units + spill)
            theta = (moves + self.base.ldexp(self.target_units - self.units)).hi
        require_in_range(theta)
        involved = self.shared.hi[:, self.lead :].any(axis=0)
        return Solution(
            np.ascontiguousarray(theta[:, self.lead :]),
            theta[:, 0].copy() if self.lead else np.zeros(len(theta)),
            rss,
            self.lower.shape[0] - self.lead,
            tuple(np.flatnonzero(involved).tolist()),
            repeats_intercept=bool(self.lead and self._constants(self.shared[:, 1:]).hi.any()),
        )

    def hat_trace(self, alpha: float) -> float:
        columns, _, priorities = self._stacked(alpha)
        data_rows = np.eye(columns.shape[0], columns.shape[1])
        return float((Triangulation(columns, data_rows, priorities).explained.hi ** 2).sum())

    def inverse_root(self, alpha: float) -> tuple[Extended, float]:
        """B with BᵀB = (XᵀWX + αRᵀR)⁻¹ over θ; and the rows less the trace of the hat matrix.

        In the `shared` directions, where there is no inverse, B is arbitrary.
        """
        columns, exponents, priorities = self._stacked(alpha)
        count, reduced = columns.shape[0], Triangulation(columns, columns[:0], priorities)
        lower, pivots = reduced.lower[: reduced.rank], reduced.order[: reduced.rank]
        root = lower.substitute(self.basis.ldexp(-exponents)[pivots].T).T
        # What the penalty takes of the trace, found directly since the difference may be tiny.
        lost = (lower.substitute(columns[pivots][:, count:].T).hi ** 2).sum()
        if self.unseen is not None:
            # Only the penalty holds these directions, and it holds them independently of the rest.
            penalty, null = self.unseen
            pivots = penalty.order[: penalty.rank]
            loose = penalty.lower[: penalty.rank].substitute(null[pivots].T).T
            scale, shift = self._times_root_of_alpha(Extended.of(1.0), alpha)
            root = Extended.joined([root, (loose / scale).ldexp(-shift)])
        return root, self.moments.n_rows - reduced.rank + float(lost)

    @property
    def sizes(self) -> Array:
        """For each unknown, the binary exponent of its column's size. Errors are relative to it."""
        return peak_exponents(self.lower.hi)

    def unevenness(self) -> int:
        """The bits by which X differs in scale, relative to R, among columns that R combines."""
        if self.objective.R is None:
            return 0
        given, moments = self._penalty_in_units(), self.moments
        root = np.sqrt(moments.weight_sum.hi)
        norms = np.r_[np.full(self.lead, root), self.norms]
        peaks = peak_exponents(given[:, np.count_nonzero(given, axis=0) > 1])
        ratios = (peaks - peak_exponents(norms[:, None]))[(peaks > ABSENT) & (norms > 0)]
        return int(np.ptp(ratios)) if len(ratios) else 0

    def _stacked(self, alpha: float) -> tuple[Extended, Array, Array]:
        """[lower, √α penalty], with row i divided by 2^exponents[i] to keep it in range.

        Also returns those exponents, and the priorities that undo them in the choice of pivots.
        """
        penalty, shift = self._times_root_of_alpha(self.penalty, alpha)
        exponents = np.maximum(self.sizes, peak_exponents(penalty.hi) + shift)[:, None]
        parts = [self.lower.ldexp(-exponents), penalty.ldexp(shift - exponents)]
        return Extended.joined(parts, axis=1), exponents, exponents[:, 0] - self.sizes

    def _times_root_of_alpha(self, rows: Extended, alpha: float) -> tuple[Extended, int]:
        """Returns (A, e) such that A · 2^e is √α · 2^shift · rows, which itself may overflow."""
        mantissa, exponent = math.frexp(alpha)
        root = Extended.of(math.ldexp(mantissa, exponent % 2)).sqrt()
        return rows * root, self.shift + exponent // 2

    def _take_data(self, factor: LeastSquares) -> tuple[Array, Extended]:
        """Set `lower` and `fitted`. Returns the unknowns' places in θ, and X's null space."""
        moments, p = self.moments, self.moments.n_features
        gram, cross, squares = moments.products(centred=bool(self.lead))
        kept, root = factor.root()
        self.norms = np.sqrt(gram.hi.diagonal())
        self.lower, null = Extended(root), Extended(factor.null_space())
        null = null.ldexp(-peak_exponents(null.hi)[:, None])
        self.fitted = self.lower.substitute(cross[:, kept])
        if self.lead:
            rss = squares - (self.fitted * self.fitted) @ np.ones(len(kept))
        else:
            rss = _rss_through_origin(
                moments, kept, self.lower.substitute(self.fitted, transposed=True)
            )
        self.least_rss = np.maximum(rss.hi, 0)
        if len(kept) + self.lead >= moments.n_rows:
            self.least_rss[:] = 0
        if not self.lead:
            return kept, null
        root_weight, means = moments.weight_sum.sqrt(), moments.means
        lower = Extended.of(np.zeros((1 + len(kept), 1 + len(kept))))
        lower[0, 0], lower[1:, 0] = root_weight, means[kept] * root_weight
        lower[1:, 1:] = self.lower
        self.lower = lower
        self.fitted = Extended.joined([(means[p:] * root_weight)[:, None], self.fitted], axis=1)
        penalised = self.objective.penalize_intercept
        constants = self._constants(null) if penalised else null @ means[:p]
        return np.r_[0, 1 + kept], Extended.joined([-constants[:, None], null], axis=1)

    def _carry_constant(self, null: Extended, whole: Extended) -> None:
        """Recombine the null vectors of X so that only one of them moves the intercept.

        Otherwise a large entry for the intercept would make them all parallel, to rounding.
        """
        constants = null[:, 0]
        if not constants.hi.any():
            return
        lowest = self.units[1:].min()
        lengths = (
            peak_exponents(np.ldexp(null.hi[:, 1:], lowest - self.units[1:])).clip(-1100) - lowest
        )
        shares = peak_exponents(constants.hi[:, None]) - lengths
        at = int(shares.argmax())
        carrier = null[at]
        null[:] = null - (constants / constants[at])[:, None] * carrier
        null[:, 0], null[at] = 0, carrier
        if shares[at] > 0:  # then its columns make a constant at less cost than the intercept
            self.basis[0] = -carrier / constants[at]
            self.basis[0, 0] = 0
            self.penalty[0] = self.basis[0] @ whole

    def _constants(self, null: Extended) -> Extended:
        """The value that each dependent combination of the columns takes; zero if it is noise."""
        constants = null @ self.moments.means[: len(self.noise)]
        noise = 4 * (np.abs(null.hi) * self.noise).sum(axis=1)
        return constants * (np.abs(constants.hi) * np.sqrt(self.moments.weight_sum.hi) > noise)

    def _penalty_in_units(self) -> Array:
        """Rᵀ, with a row for every entry of θ. Sets `shift`, which centres its magnitudes."""
        whole = dense_penalty(self.objective, self.moments.n_features)
        peaks = peak_exponents(whole)
        present = (peaks - self.units)[peaks > ABSENT]
        middle = int(present.min() + present.max()) // 2 if len(present) else 0
        self.shift = middle - int(self.moments.units[0])
        return np.asarray(np.ldexp(whole, -middle - self.units[:, None]))

    def _prior_in_units(self) -> Array:
        with np.errstate(over="ignore"):
            prior = np.ldexp(
                _full_prior(self.objective, self.moments), self.units - self.target_units
            )
        require_in_range(prior)
        return np.asarray(prior)

    def _eliminate(self, null: Extended, whole: Extended, given: Array) -> None:
        """Let the penalty, and failing that the smallest norm, decide what X leaves open."""
        if self.objective.R is not None:
            null = null[self._split(null, given)]
        seen = cleaned_product(null, whole)
        count, scale = self.basis.shape[0], -peak_exponents(seen.hi)[:, None]
        reduction = Triangulation(seen.ldexp(scale), Extended.joined([self.penalty, self.pulls]))
        self.unseen = reduction, null.ldexp(scale)
        moves = reduction.fits() @ null.ldexp(scale)
        self.penalty, self.pulls = reduction.left[:count], reduction.left[count:]
        self.basis, self.base = self.basis - moves[:count], moves[count:]
        if self.shared.shape[0]:
            units = self.units[self.lead :]
            metric = (units.min() + units.max()) // 2 - units
            both = Extended.joined([self.basis, self.base])
            shared, slopes = (rows[:, self.lead :].ldexp(metric) for rows in (self.shared, both))
            both = both - Triangulation(shared, slopes).fits() @ self.shared
            self.basis, self.base = both[:count], both[count:]

    def _split(self, null: Extended, given: Array) -> Array:
        """Set `shared`, and return the null vectors of X that span the rest.

        Only in Rᵀ as it was given is a small row sure to be real, and not left by rounding.
        """
        seen = cleaned_product(null, Extended.of(given))
        rows = seen.hi.any(axis=0)
        sizes = np.abs(null.hi) @ np.abs(given[:, rows])
        # Rank does not depend on the scale of a row of R, nor on that of a null vector.
        by_row = -peak_exponents(sizes.T)
        by_vector = -peak_exponents(np.ldexp(sizes, by_row)).clip(-1000)[:, None]
        seen, sizes = seen[:, rows].ldexp(by_row + by_vector), np.ldexp(sizes, by_row + by_vector)
        # A null vector is known only as well as the columns that it combines.
        real = self.norms > self.noise
        doubt = np.where(
            null.hi[:, self.lead :][:, real] != 0, self.noise[real] / self.norms[real], 0
        )
        doubt = np.minimum(doubt.max(axis=1, initial=NOISE_SHARE), _MOST_NOISE)
        noise = doubt * np.sqrt((sizes**2).sum(axis=1))
        factor = Cholesky((seen @ seen.T).packed(), noise, None, settings().level, exact=True)
        mixes = Extended(factor.null_space()).ldexp(np.where(noise > 0, by_vector[:, 0], 0))
        self.shared = cleaned_product(mixes.ldexp(-peak_exponents(mixes.hi)[:, None]), null, 1e-14)
        return factor.root()[0]


def _rss_through_origin(moments: Moments, kept: Array, slopes: Extended) -> Extended:
    """From the centred products, since the squares of large offsets would cancel."""
    gram, cross, squares = moments.products(centred=True)
    means = moments.means
    bias = means[moments.n_features :] - slopes @ means[kept]
    terms = (slopes @ gram[kept][:, kept] - 2 * cross[:, kept]) * slopes
    return squares + terms @ np.ones(len(kept)) + moments.weight_sum * bias * bias


def _full_prior(objective: Objective, moments: Moments) -> Array:
    """A row for each target, with a zero for a free intercept."""
    prior = np.zeros((moments.n_targets, moments.n_features + objective.fit_intercept))
    if objective.prior is not None:
        prior[:, -objective.prior.shape[-1] :] = objective.prior
    return prior


def cleaned_product(left: Extended, right: Extended, rounding: float = 1e-28) -> Extended:
    """The product, with zeros where its terms cancel to rounding."""
    product, sizes = left @ right, np.abs(left.hi) @ np.abs(right.hi)
    return product * (np.abs(product.hi) > rounding * sizes)
