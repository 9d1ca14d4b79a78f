"""Fits in which each target has its own alpha."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastlr._core.linalg.cholesky import Factorisation
from fastlr._core.linalg.spectral import inverse_of_root
from fastlr._linalg.extended import Extended
from fastlr._linalg.products import product
from fastlr._moments.moments import Moments
from fastlr._runtime.blas import interruptibly
from fastlr._solve.problem import Objective, Solution
from fastlr._types import Array

FEW_ALPHAS = 8  # whose Cholesky factors together cost less than one eigendecomposition
# If the decomposition magnifies rounding by no more than this, it gives ten digits of each hat
# trace, and one refinement gives every digit of the coefficients.
_MAX_MAGNIFICATION = 1e7


def alpha_groups(objective: Objective) -> list[tuple[float, Array]]:
    """Each distinct alpha, in increasing order, with the targets that have it."""
    alphas = objective.target_alphas
    assert alphas is not None
    return [(alpha, np.flatnonzero(alphas == alpha)) for alpha in np.unique(alphas).tolist()]


def moments_of_targets(moments: Moments, targets: Array) -> Moments:
    """Those of X and some of the targets."""
    lead = 1 + moments.n_features
    rows = np.r_[np.arange(lead), lead + targets]
    exponents = None if moments.exponents is None else moments.exponents[rows]
    return replace(moments, table=moments.table.take(rows, axis=1), exponents=exponents)


def joined(parts: Sequence[tuple[Array, Solution]]) -> Solution:
    """One solution from those of the groups. The first, of least alpha, tells of dependencies."""
    order = np.concatenate([targets for targets, _ in parts]).argsort()
    solutions = [solution for _, solution in parts]
    coef, intercept, rss = (
        np.concatenate(field)[order] for field in zip(*(s[:3] for s in solutions), strict=True)
    )
    traces = None
    if all(each.effective_dof is not None for each in solutions):
        traces = np.concatenate([np.full(len(s.coef), s.effective_dof) for s in solutions])[order]
    return solutions[0]._replace(coef=coef, intercept=intercept, rss=rss, effective_dof=traces)


def solve_together(
    moments: Moments, objective: Objective, factor: Factorisation, penalty: Array | None
) -> tuple[Solution, Array] | None:
    """The solution and the hat traces, from one decomposition; None if it would not serve.

    `factor` is that of H = XᵀWX + αRᵀR at the least alpha, and `penalty` the lower triangle of RᵀR,
    or None for the identity. In a basis where H is the identity and RᵀR is diagonal, a further δ of
    alpha divides each coordinate by 1 + δ · its eigenvalue.
    """
    alphas, p = objective.target_alphas, moments.n_features
    assert alphas is not None
    if objective.penalize_intercept or len(np.unique(alphas)) <= FEW_ALPHAS:
        return None
    root = factor.root()[1][0]
    inverse = interruptibly(p, lambda: inverse_of_root(root))
    if penalty is None:
        square, image = None, inverse
    else:
        square = Extended.symmetric(penalty)
        image = product(inverse, square.hi)
    values, vectors = interruptibly(p, lambda: np.linalg.eigh(image @ inverse.T))
    values, basis = np.maximum(values, 0), product(vectors.T, inverse)
    with np.errstate(over="ignore", invalid="ignore"):
        shares = 1 / (1 + (alphas - objective.alpha)[:, None] * values)
        inflation = (inverse**2).sum(axis=0) @ (root**2).sum(axis=1)
        if not inflation + p * (shares[:, 0] / shares[:, -1]).max() <= _MAX_MAGNIFICATION:
            return None

    def solve(right: Extended) -> Array:
        return product(product(right.hi, basis.T) * shares, basis)

    def pull(offsets: Extended) -> Extended:
        return (offsets if square is None else offsets @ square) * alphas[:, None]

    gram, cross, squares = moments.products(centred=objective.fit_intercept)
    right = cross
    if objective.prior is not None:
        right = cross + pull(Extended.of(np.broadcast_to(objective.prior, cross.shape)))
    coef = Extended.of(solve(right))
    fitted = coef @ gram
    coef, rough = coef + solve(right - fitted - pull(coef)), coef
    fitted = fitted + product((coef - rough).hi, gram.hi)
    rss = (squares + ((fitted - 2 * cross) * coef) @ np.ones(p)).hi
    if not np.isfinite(rss).all():
        return None
    intercept, means = np.zeros(len(alphas)), moments.means
    if objective.fit_intercept:
        intercept = (means[p:] - coef @ means[:p]).hi.copy()
    # Each direction's part of H that comes from X, found directly so that a small one has digits.
    from_data = (product(basis, gram.hi) * basis).sum(axis=1)
    traces = objective.fit_intercept + shares @ from_data
    return Solution(coef.hi.copy(), intercept, np.maximum(rss, 0), p), traces
