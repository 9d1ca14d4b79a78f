"""The optimum in exact rational arithmetic, and a NumPy check of the optimality conditions."""

from fractions import Fraction

import numpy as np

from tests.support.exact import exact_gram, exact_solve, rational

UNBOUNDED = (-np.inf, np.inf)


def settings_of(model, p):
    """The weights of |b| and b²/2 for unit weight, as Fractions, and the bounds."""
    given = model.get_params()
    bounds = [np.broadcast_to(np.asarray(end, float), p) for end in given["bounds"] or UNBOUNDED]
    if "penalty_factor" not in given:
        return rational(np.zeros(p)), rational(np.zeros(p)), *bounds
    factors = 1 if model.penalty_factor is None else model.penalty_factor
    alpha = model.alpha if "alpha" in given else model.alpha_
    weights = rational(np.broadcast_to(factors, p)) * Fraction(float(alpha))
    ratio = Fraction(float(given.get("l1_ratio", 1)))
    return weights * ratio, weights * (1 - ratio), *bounds


def exact_optimum(model, X, y, weights=None):
    """Intercept and slopes. Solves on the model's active set, and asserts that this is optimal."""
    p, coef = X.shape[1], model.coef_
    l1, l2, lower, upper = settings_of(model, p)
    gram = exact_gram([np.ones(len(y)), *X.T, y], weights)
    H, c, l1 = gram[:-1, :-1].copy(), gram[:-1, -1].copy(), np.r_[0, l1] * gram[0, 0]
    H += np.diag(np.r_[0, l2] * gram[0, 0])
    if hasattr(model, "penalize_intercept"):
        first = 1 - model.penalize_intercept
        R, prior = getattr(model, "R", None), getattr(model, "prior", None)
        R = rational(np.eye(p + 1 - first) if R is None else R.toarray())
        H[first:, first:] += R.T @ R * Fraction(model.alpha)
        c[first:] += 0 if prior is None else R.T @ R @ rational(prior) * Fraction(model.alpha)
    theta, signs = rational(np.r_[0, coef]), np.sign(np.r_[0, coef]).astype(int)
    is_held = (coef == lower) | (coef == upper) | ((coef == 0) & (l1[1:] > 0))
    free = np.flatnonzero(np.r_[model.fit_intercept, ~is_held])
    theta[free] = 0
    if len(free):
        theta[free] = exact_solve(H[np.ix_(free, free)], (c - H @ theta - l1 * signs)[free])
    pull = c - H @ theta
    for j, b in enumerate(theta[1:], 1):
        assert lower[j - 1] <= b <= upper[j - 1]
        assert b == upper[j - 1] or pull[j] <= (l1[j] if b >= 0 else -l1[j])
        assert b == lower[j - 1] or pull[j] >= (l1[j] if b > 0 else -l1[j])
    return theta.astype(float)


def assert_optimal(model, X, y, weights=None, tolerance=1e-9):
    """The norm-wise error, with the columns at unit spread, is within the tolerance."""
    expected, scale = exact_optimum(model, X, y, weights), np.r_[1, X.std(axis=0)]
    error = (np.r_[model.intercept_, model.coef_] - expected) * scale
    assert np.linalg.norm(error[1:]) <= tolerance * np.linalg.norm((expected * scale)[1:])
    assert abs(error[0]) <= tolerance * np.linalg.norm(expected * scale)


def assert_stationary(model, X, y, weights=None):
    """For a lasso, an elastic net or least squares that is too large for exact arithmetic."""
    l1, l2, lower, upper = (np.array(each, float) for each in settings_of(model, X.shape[1]))
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    coef, residuals = model.coef_, shares * (y - X @ model.coef_ - model.intercept_)
    pull, rounding = X.T @ residuals - l2 * coef, 1e-12 * np.abs(X.T @ (shares * y)).max()
    assert ((lower <= coef) & (coef <= upper)).all()
    assert ((pull - np.where(coef >= 0, l1, -l1))[coef < upper] <= rounding).all()
    assert ((pull - np.where(coef > 0, l1, -l1))[coef > lower] >= -rounding).all()
    assert abs(residuals.sum()) <= 1e-12 * np.abs(y).max() or not model.fit_intercept
