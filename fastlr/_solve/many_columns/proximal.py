"""The solve for so many columns in use that even their moments would be too large.

It is the semismooth Newton augmented Lagrangian method of Li, Sun and Toh, and needs only products
with X. Each round adds a ridge about the last slopes, which leaves the optimum where it is. Every
slope is then a simple function of the residuals: its pull, shrunk and clipped. Newton's method
finds the residuals that agree with their slopes, with conjugate gradients for each step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlr._linalg.tolerances import EPSILON
from fastlr._solve.many_columns.columns import Columns
from fastlr._types import Array
from fastlr.exceptions import ConvergenceWarning, _warn

# The added ridge, as a share of each column's variance. A lighter one gains more in a round, but
# makes the round harder and magnifies rounding. So it passes the second only if rounds are slow.
_FIRST_RIDGE, _USUAL_RIDGE = 1e-1, 1e-4
_SLOW = 0.3  # of a round's change, that is left for the next
_SETTLED, _PROMISED = 1e-11, 1e-9  # relative errors in the slopes
_NOISE_MARGIN = 8  # a change of up to so many times the estimated rounding is put down to it
_STALLED = 100  # and so is a gap of up to so many times, once a step has failed to halve it
_MOST_ROUNDS = _MOST_STEPS = 100
_MOST_PRODUCTS = 2000  # in one run of conjugate gradients; a shortened run still gains


class Terms(NamedTuple):
    """Σ l1 |b| + l2 (b − centre)² / 2, with b between the bounds. Each has an entry for a slope."""

    l1: Array
    l2: Array
    centre: Array
    lower: Array
    upper: Array

    def slopes(self, pull: Array) -> Array:
        """Those that minimise the terms less pull·b. `l2` must be positive."""
        total = pull + self.l2 * self.centre
        shrunk = total - total.clip(-self.l1, self.l1)
        return np.asarray((shrunk / self.l2).clip(self.lower, self.upper))


class Proximal:
    """Minimises Σ w r² / 2 plus `Terms`, for weights that add up to 1."""

    def __init__(self, columns: Columns, weights: Array, fit_intercept: bool) -> None:
        self.columns, self.roots, self.fit_intercept = columns, np.sqrt(weights), fit_intercept
        self.means = columns.products(weights[None])[0] * fit_intercept
        squares = columns.squares(weights)
        self.sizes = np.sqrt(squares)
        variances = np.maximum(squares - self.means**2, EPSILON * squares)
        self.variances = np.where(variances > 0, variances, 1)

    def solve(self, y: Array, terms: Terms, coef: Array) -> tuple[Array, float, int]:
        """The slopes, the intercept and the number of rounds, starting from `coef`."""
        target, spreads = self._weighted(y), np.sqrt(self.variances)
        residuals = target - self._weighted(self.columns.values @ coef)
        ridge, change, error, rounds = _FIRST_RIDGE, np.inf, np.inf, 0
        while rounds < _MOST_ROUNDS:
            rounds += 1
            added = ridge * self.variances
            l2 = terms.l2 + added
            steadied = terms._replace(l2=l2, centre=(terms.l2 * terms.centre + added * coef) / l2)
            if (outcome := self._round(target, steadied, residuals, coef)) is None:
                ridge *= 4
                continue
            before, (coef, residuals, noise) = coef, outcome
            size = float(np.linalg.norm(coef * spreads))
            last, change = change, float(np.linalg.norm((coef - before) * spreads))
            is_noise = change <= _NOISE_MARGIN * noise
            # Rounds converge linearly, so what is left is the sum of a geometric series.
            error = max(noise, change if is_noise else change / max(1 - change / last, 1e-3))
            if ridge > 1.5 * _USUAL_RIDGE:
                ridge = max(ridge / 10, _USUAL_RIDGE)
            elif is_noise or error <= _SETTLED * size:
                break
            elif change > _SLOW * last and 10 * _NOISE_MARGIN * noise < _PROMISED * size:
                ridge /= 10
        size = float(np.linalg.norm(coef * spreads))
        if not error <= _PROMISED * size:
            _warn(
                f"The coefficients may be off by {error / max(size, error):.0e} of their size: the "
                f"{np.count_nonzero(coef):,} columns in use are too many to solve for exactly, and "
                "nearly dependent. A larger alpha would help.",
                ConvergenceWarning,
            )
        return coef, float(self.roots**2 @ y * self.fit_intercept - self.means @ coef), rounds

    def _round(
        self, target: Array, terms: Terms, residuals: Array, before: Array
    ) -> tuple[Array, Array, float] | None:
        """The optimum for these terms, its weighted residuals and its rounding. None if stuck."""
        X, spreads = self.columns.values, np.sqrt(self.variances)
        pull, width = self._pull(residuals), np.inf
        # The slopes are off by no more than the gap in the residuals, divided by this.
        stiffness = min(1.0, float(np.sqrt((terms.l2 / self.variances).min())))
        for _ in range(_MOST_STEPS):
            coef = terms.slopes(pull)
            is_free = (terms.lower < coef) & (coef < terms.upper) & ((coef != 0) | (terms.l1 == 0))
            free = np.flatnonzero(is_free)
            gap = target - residuals - self._weighted(X @ coef)
            # The rounding of each pull moves its slope, and that of each slope moves the gap.
            blur = np.abs(pull) / terms.l2 * is_free + np.abs(coef)
            noise = 2 * EPSILON * float(np.linalg.norm(blur * self.sizes))
            # A round need be only as exact as its change, which the next ones will correct.
            change = float(np.linalg.norm((coef - before) * spreads))
            enough = max(0.1 * change * stiffness, noise)
            last, width = width, float(np.linalg.norm(gap))
            if width <= max(enough, 8 * EPSILON * np.linalg.norm(target)):
                return coef, residuals, noise
            if last / 2 < width <= _STALLED * noise:
                return coef, residuals, width
            step = _conjugate_gradients(self._hessian(free, terms.l2[free]), gap, enough / 2)
            turn = self._pull(step)
            length = _best_length(terms, pull, turn, coef, float(step @ gap), float(step @ step))
            residuals, pull = residuals + length * step, pull + length * turn
        return None

    def _hessian(self, free: Array, l2: Array) -> Callable[[Array], Array]:
        """Multiplies by I + Z diag(1 / l2) Zᵀ, where Z is the free columns, `_weighted`."""
        X, means = self.columns.values[:, free], self.means[free]
        transposed = X.T

        def times(vector: Array) -> Array:
            pull = transposed @ (self.roots * vector) - (vector @ self.roots) * means
            return np.asarray(vector + self._weighted(X @ (pull / l2)))

        return times

    def _weighted(self, values: Array) -> Array:
        """Centred if there is an intercept, and times the roots of the weights."""
        values = values * self.roots
        for _ in range(2 * self.fit_intercept):  # the second removes the rounding of the first
            values -= (values @ self.roots) * self.roots
        return values

    def _pull(self, residuals: Array) -> Array:
        """Zᵀr over all the columns: minus the gradient of the squared errors."""
        along = residuals @ self.roots
        return np.asarray(
            self.columns.products((self.roots * residuals)[None])[0] - along * self.means
        )


def _conjugate_gradients(times: Callable[[Array], Array], right: Array, enough: float) -> Array:
    """Solve until the residual is small enough, or a hundredth of what it was."""
    solution, residual, direction = np.zeros(len(right)), right.copy(), right.copy()
    square = residual @ residual
    goal = max(enough**2, 1e-4 * square)
    for _ in range(_MOST_PRODUCTS):
        image = times(direction)
        length = square / (direction @ image)
        solution += length * direction
        residual -= length * image
        last, square = square, residual @ residual
        if square <= goal:
            break
        direction = residual + square / last * direction
    return solution


def _best_length(
    terms: Terms, pull: Array, turn: Array, coef: Array, rise: float, square: float
) -> float:
    """The share of a Newton step at which the dual objective, which is concave, stops rising."""
    from scipy.optimize import brentq

    moving = np.flatnonzero(terms.slopes(pull + turn) != coef)
    terms, pull, turn, coef = (
        Terms(*(each[moving] for each in terms)),
        *(each[moving] for each in (pull, turn, coef)),
    )

    def slope(length: float) -> float:
        return float(rise - length * square - turn @ (terms.slopes(pull + length * turn) - coef))

    return 1.0 if rise <= 0 or slope(1) >= -1e-3 * rise else float(brentq(slope, 0, 1, rtol=1e-3))
