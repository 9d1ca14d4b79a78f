"""The directions in which both XᵀWX and RᵀR are diagonal, found from the moments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._core.linalg import spectral
from fastlr._core.linalg.cholesky import Factorisation
from fastlr._linalg.extended import Extended, Triangulation
from fastlr._linalg.products import product
from fastlr._linalg.scaling import peak_exponents
from fastlr._linalg.tolerances import MAX_CANCELLATION, storage_noise
from fastlr._moments.moments import Moments
from fastlr._runtime.blas import interruptibly
from fastlr._runtime.optional import is_sparse
from fastlr._solve.factored import Factored
from fastlr._solve.problem import Objective, Solution
from fastlr._solve.stacked import Stacked, cleaned_product
from fastlr._tuning.singular import RightSingular
from fastlr._types import Array

# Up to this many columns double-double costs little, and the stricter of each pair of limits below
# applies. Beyond it, the criteria keep nine digits.
FEW_COLUMNS = 128
# Condition numbers of XᵀWX. Up to the first two, its float64 factor serves. Up to the third, so
# does an exact factor that has been rounded, which errs only by the root of that number.
_MAX_PLAIN_CONDITION, MAX_ROUGH_CONDITION, _MAX_ROUNDED_CONDITION = 1e4, 1e6, 1e12
# Float64 finds each root to within a rounding of the largest, so the smallest must be at least this
# share of it.
_LEAST_ROOT, _LEAST_ROOT_IF_LARGE = 1e-5, 1e-7
_NULL_BELOW = 1e-12  # of the largest root, provided that R is evenly scaled
_EVEN = 1e4  # the ratio of its largest entry to its smallest, up to which it counts as that
_FAR_FROM_ZERO = 100  # standard deviations; a target that is nearer loses under two digits by it
# The ratio of roots that one step separates. Its square, times a rounding, must stay below 1.
_SEPARATED_PER_STEP = 1e7
_LARGEST_TRACE = 1e-10  # a larger overlap comes from the rounding of R, and not from ours
_MOST_UNEVEN = 70  # bits, of the 106 in a double-double
_FURTHEST_PRIOR = 1e40  # times y; beyond it, the least shrinkage in `Spectrum` would still show
_LARGEST_GAP = 1e150  # whose square is in range
_FAR_PRIOR = (
    "the prior predicts values over 1e40 times those of y. Check the units of X, y and the prior."
)
_UNEVEN = (
    "R combines the coefficients of columns whose units are over 1e21 apart. Bring the columns of "
    "X to similar units."
)


@dataclass(eq=False)
class Decomposition:
    """The fit at any alpha is θ = (kept · fitted + lost · wanted) @ basis + base.

    The shares are those of `Spectrum`, vectors are rows, θ has the intercept first if there is
    one, and all is in the units of the moments. A free intercept is direction 0, whose
    value is left to `base`.
    """

    moments: Moments
    objective: Objective
    roots: Array  # (r,)
    fitted: Array  # (k, r): least squares
    wanted: Array  # (k, r): the prior
    gaps: Array  # (k, r): their difference, free of cancellation
    least_rss: Array  # (k,)

    def spectrum_fields(self) -> tuple[int, int, Array, Array, Array]:
        """The arguments of `Spectrum`."""
        unit = 2 * int(self.moments.units[0] + self.target_units.max())
        factors = self.target_factors
        energies, least_rss = (self.gaps * factors[:, None]) ** 2, self.least_rss * factors**2
        return self.moments.n_rows, unit, self.roots, energies, least_rss

    def doubt(self) -> str | None:
        """Why the criteria may be wrong, if the scales are beyond what the digits here can span."""
        moments, objective, p = self.moments, self.objective, self.moments.n_features
        if objective.R is None and objective.prior is None:
            return None
        norms, gaps = moments.norms, np.abs(self.gaps).max(axis=1, initial=0.0)
        if not gaps.max() < _LARGEST_GAP:
            raise ValueError(f"Alpha cannot be chosen, because {_FAR_PRIOR}")
        if ((gaps / _FURTHEST_PRIOR > norms[p:]) & (norms[p:] > 0)).any():
            return _FAR_PRIOR
        return None

    @property
    def target_units(self) -> Array:
        return self.moments.units[1 + self.moments.n_features :]

    @property
    def target_factors(self) -> Array:
        """They bring the targets to one unit, that of the largest."""
        return np.asarray(np.ldexp(1.0, self.target_units - self.target_units.max()))

    @property
    def has_offset(self) -> bool:
        return _offset_cancels(self.moments, self.objective, self.least_rss)

    def for_own_rows(self) -> tuple[Extended, Extended]:
        """A basis, and the θ of least squares, that predict the rows behind the moments."""
        raise NotImplementedError

    def for_any_rows(self) -> tuple[Extended, Extended]:
        """The basis and the base."""
        raise NotImplementedError

    def exact_fitted(self) -> Extended:
        """`fitted`, with any digits that are known beyond float64's."""
        return Extended.of(self.fitted)


def _offset_cancels(moments: Moments, objective: Objective, least_rss: Array) -> bool:
    """Whether a target is far from zero, and coefficients that alpha acts on must reproduce that.

    A prediction in float64 would then round away much of a residual. A free intercept spares it
    that, since the rows are then centred.
    """
    if _free(objective):
        return False
    p = moments.n_features
    norms, spreads = moments.norms[p:], np.sqrt(moments.squares[p:])
    is_far = norms > _FAR_FROM_ZERO * spreads
    return bool((is_far & (norms > MAX_CANCELLATION * np.sqrt(least_rss))).any())


def decompose(least: Factored, objective: Objective, with_basis: bool) -> Decomposition:
    """`least` is the problem without its penalty. Only with `with_basis` is there a basis."""
    moments, plain = least.moments, None
    is_large = moments.n_features > FEW_COLUMNS
    if (
        least.is_within(_MAX_ROUNDED_CONDITION if is_large else _MAX_PLAIN_CONDITION)
        and least.solution.rank == moments.n_features
        and moments.exponents is None
        and not objective.penalize_intercept
        and not _offset_cancels(moments, objective, least.solution.rss)
    ):
        factor = (
            least.plain
            if least.plain and least.is_within(MAX_ROUGH_CONDITION)
            else least.exact_gram
        )
        plain = interruptibly(
            moments.n_features, lambda: _plainly(least, factor, objective, with_basis)
        )
    return plain or JacobiDecomposition.of(least, objective)


@dataclass(eq=False)
class _Plain(Decomposition):
    """From a float64 decomposition of RL⁻ᵀ, where LLᵀ is XᵀWX."""

    least: Solution
    find_slopes: Callable[[], Array]  # of the basis; only the passes over the rows need them

    def for_own_rows(self) -> tuple[Extended, Extended]:
        slopes, coef = Extended.of(self.find_slopes()), Extended.of(self.least.coef)
        if not self.objective.fit_intercept:
            return slopes, coef
        p, means = self.moments.n_features, self.moments.means
        basis = Extended.of(np.zeros((1 + p, 1 + p)))
        basis[0, 0] = self.moments.weight_sum.hi**-0.5
        basis[1:, 0], basis[1:, 1:] = -(slopes @ means[:p]), slopes
        return basis, Extended.joined([(means[p:] - coef @ means[:p])[:, None], coef], axis=1)

    def for_any_rows(self) -> tuple[Extended, Extended]:
        basis, least = self.for_own_rows()
        base = Extended.of(np.zeros(least.shape))
        if self.objective.fit_intercept:
            base[:, 0] = self.moments.means[self.moments.n_features :]
        return basis, base


def _plainly(
    factored: Factored, factor: Factorisation, objective: Objective, with_basis: bool
) -> _Plain | None:
    """None if the roots are too far apart for float64."""
    moments, least, R = factored.moments, factored.solution, objective.R
    p, k = moments.n_features, moments.n_targets
    order, (lower, _) = factor.root()
    slopes = least.coef
    if objective.prior is not None:
        prior = np.broadcast_to(objective.prior, slopes.shape)
        slopes = np.vstack([slopes, prior, slopes - prior])
    whitened, rows = product(slopes[:, order], lower), order.argsort()
    inverse = spectral.inverse_of_root(lower).T[rows]
    image = inverse if R is None else R @ inverse
    peak = max(image.max(initial=0.0), -image.min(initial=0.0))
    if not 1e-100 < peak < 1e100:
        return None
    singular = RightSingular(image, whitened, with_vectors=with_basis)
    roots = singular.values
    null = max(0, p - len(image))
    least_root = roots[-1] * (_LEAST_ROOT if p <= FEW_COLUMNS else _LEAST_ROOT_IF_LARGE)
    if roots[null] < least_root and R is not None and _is_even(R, (lower**2).sum(axis=1)[rows]):
        null = max(null, int((roots < _NULL_BELOW * roots[-1]).sum()))
    if roots[null] < least_root:
        return None
    roots[:null] = 0

    values = singular.components
    if objective.fit_intercept:
        roots, values = np.r_[0.0, roots], np.insert(values, 0, 0.0, axis=1)
    fitted, wanted, gaps = values[:k], np.zeros_like(values[:k]), values[-k:]
    if objective.prior is not None:
        wanted = values[k:-k]
    rss = least.rss if moments.n_rows > len(roots) else np.zeros_like(least.rss)
    find_slopes = functools.cache(
        lambda: interruptibly(p, lambda: product(singular.vectors(), inverse.T))
    )
    return _Plain(moments, objective, roots, fitted, wanted, gaps, rss, least, find_slopes)


def _is_even(R: Any, squares: Array) -> bool:
    """Whether R, for columns of X of unit norm, has no entries that are small by scale alone."""
    entries, columns = (R.data, R.indices) if is_sparse(R) else (R[R != 0], R.nonzero()[1])
    sizes = (np.abs(entries) / np.sqrt(squares)[columns])[entries != 0]
    return bool(sizes.max() <= _EVEN * sizes.min())


@dataclass(eq=False)
class JacobiDecomposition(Decomposition):
    """From a `Stacked`. Pivoted QR in double-double leaves all the ill-conditioning in the scales
    of a triangle's rows, and such a matrix can be rounded, and decomposed by Jacobi's method.
    """

    stacked: Stacked
    turn: Array  # (r, r): from the stacked problem's u·lower to the directions
    recover: Array  # (rank, rank): from a vector's image under the penalty to its components

    @classmethod
    def of(cls, least: Factored, objective: Objective) -> "JacobiDecomposition":
        moments = least.moments
        stacked = Stacked(moments, objective, least.exact_gram)
        r = stacked.lower.shape[0]
        free = _free(objective)
        second = _triangulated(stacked, stacked.pulls)
        triangle, rank = second.upper(), second.rank
        turn, roots, recover = np.eye(r), np.zeros(r), np.zeros((0, 0))
        if rank:
            left, values, right = interruptibly(r, lambda: _svd(triangle.hi[:, free:].copy()))
            with np.errstate(all="ignore"):
                turn[free:, free:], recover = right, left / values
                roots[free : free + rank] = np.minimum(np.ldexp(values, stacked.shift), 1e300)
        wanted, unknown = second.fits(), np.empty(0)
        self = cls(
            moments, objective, roots, unknown, unknown, unknown, stacked.least_rss,
            stacked, turn, recover,
        )  # fmt: skip
        # The prior's image is known. Found from `wanted`, its small columns would be rounded away.
        image = cleaned_product(stacked.fitted, triangle.T)
        self.fitted = self._components(stacked.fitted, image)
        self.wanted = self._components(wanted, second.explained)
        gaps = self._components(stacked.fitted - wanted, image - second.explained)
        self.gaps = gaps * (roots > 0)
        self.fitted[:, :free] = 0
        return self

    def for_own_rows(self) -> tuple[Extended, Extended]:
        """On the independent columns alone: the others could add only their noise."""
        r, stacked = len(self.roots), self.stacked
        both = Extended.of(np.zeros((self._unknowns.shape[0], stacked.basis.shape[1])))
        both[:, stacked.kept] = self._unknowns
        return both[:r], both[r:]

    def for_any_rows(self) -> tuple[Extended, Extended]:
        basis, base = self._separated @ self.stacked.basis, self.stacked.base
        if _free(self.objective):
            base = base + self.stacked.fitted[:, :1] @ basis[:1]
        return basis, base

    def exact_fitted(self) -> Extended:
        # The directions are orthogonal only to rounding, so this is a step of refinement.
        rounded, stacked = Extended.of(self.fitted), self.stacked
        missed = (stacked.fitted - rounded @ self._separated @ stacked.lower).hi @ self.turn.T
        missed[:, : _free(self.objective)] = 0
        return rounded + missed

    def doubt(self) -> str | None:
        stacked = self.stacked
        return super().doubt() or (_UNEVEN if stacked.unevenness() > _MOST_UNEVEN else None)

    def components_of_rows(self, z: Extended, unknowns: Extended) -> Array:
        """Of z = unknowns·lower. The penalty is applied to the unknowns, whose zeros are exact."""
        image = cleaned_product(unknowns, self.stacked.penalty)
        return self._components(z, _triangulated(self.stacked, image).explained)

    def _components(self, vectors: Extended, images: Extended) -> Array:
        """`vectors @ turn.T`. Their images under the penalty give the small ones their digits."""
        plain, image, rank = (vectors @ self.turn.T).hi, images.hi, len(self.recover)
        free = _free(self.objective)
        with np.errstate(over="ignore", invalid="ignore"):
            doubt = np.abs(image) @ np.abs(self.recover)
            better = doubt < np.abs(vectors.hi).max(axis=1, keepdims=True, initial=0.0)
            np.copyto(plain[:, free : free + rank], image @ self.recover, where=better)
        return plain

    @functools.cached_property
    def _unknowns(self) -> Extended:
        """The stacked problem's u for each direction, then for each target's least squares."""
        rows = Extended.joined([self.turn, self.stacked.fitted])
        return self.stacked.lower.substitute(rows, transposed=True)

    @functools.cached_property
    def _separated(self) -> Extended:
        """The u of each direction, without what rounding has mixed in of more penalised ones.

        Such a trace is a rounding on the rows behind the moments. But a direction that those
        hardly reach has huge coefficients, and on other rows its trace can exceed the whole fit.
        The images under the penalty should be orthogonal, so their overlaps measure the traces.
        """
        roots, penalised = self.roots, self.roots[self.roots > 0]
        unknowns = self._unknowns[: len(roots)]
        if len(penalised) == 0:
            return unknowns
        floor, least = penalised.max(), penalised.min()
        if floor / MAX_CANCELLATION <= least and not self.has_offset:
            return unknowns
        while floor >= least:
            floor /= _SEPARATED_PER_STEP
            images, clean = cleaned_product(unknowns, self.stacked.penalty).hi, roots > floor
            peaks = peak_exponents(images[clean])
            axes = np.ldexp(images[clean], -peaks[:, None])
            with np.errstate(all="ignore"):
                traces = np.ldexp(images @ axes.T / (axes**2).sum(axis=1), -peaks)
            is_trace = (roots[:, None] < roots[clean] / 2) & (np.abs(traces) < _LARGEST_TRACE)
            unknowns = unknowns - np.where(is_trace, traces, 0.0) @ unknowns.hi[clean]
        return unknowns


def _triangulated(stacked: Stacked, others: Extended) -> Triangulation:
    """The penalty as a triangle that acts on u·lower, and `others` reflected with it."""
    # A direction that R penalises only by its own rounding is not worth searching for.
    noise = storage_noise(stacked.lower.shape[0])
    first = Triangulation(stacked.penalty, others, -stacked.sizes, noise)
    return Triangulation(stacked.lower.substitute(first.upper()).T, first.explained)


def _free(objective: Objective) -> int:
    """1 if there is an intercept that the penalty leaves alone, else 0."""
    return int(objective.fit_intercept and not objective.penalize_intercept)


def _svd(triangle: Array) -> tuple[Array, Array, Array]:
    """By the usual method if that keeps the small values' digits, else by Jacobi's."""
    sizes = np.abs(triangle).max(axis=1)
    if sizes.min() > 1e-3 * sizes.max():
        left, values, right = np.linalg.svd(triangle)
        if values[-1] > _LEAST_ROOT * values[0]:
            return left, values, right
    return spectral.graded_svd(triangle)
