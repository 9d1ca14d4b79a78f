"""Bounds and the L1 penalty on many columns, through the moments of a few of them at a time.

The working set holds the columns in use and those nearest to being used. The program is solved on
their moments, and one product with X then checks the optimality conditions of all the others. Any
that fail join the set, so the objective falls until none does.
"""

from dataclasses import replace

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._linalg.tolerances import EPSILON
from fastlr._moments.summation import exact_moments
from fastlr._solve.active_set.program import Program, concatenated
from fastlr._solve.many_columns.columns import Columns, columns_in_use
from fastlr._solve.many_columns.proximal import Proximal, Terms
from fastlr._solve.problem import Objective, Solution
from fastlr._types import Array

_FEWEST_NEW = 48  # columns that a round may add; it may also add half as many as are in use
_ALPHAS_AT_ONCE = 10  # one product with X checks them all, for about the cost of checking one
# A column joins the set if its condition is within this share of the terms of failing. That is far
# above the rounding of the check, which therefore decides nothing.
_MARGIN = 1e-11
# Past so many columns in use, products with X cost less than their moments and factor. A dense X
# has costlier products, and keeps to the working set up to twice its rows, or the second number.
MOST_IN_USE, _MOST_DENSE_IN_USE = 1200, 4000


class WorkingSet:
    """Like `Program`, for least squares or the elastic net. `rows` may pick the training rows."""

    def __init__(self, columns: Columns, objective: Objective, rows: Array | None = None) -> None:
        self.columns, self.objective, self.rows = columns, objective, rows
        p, net = columns.data.X.shape[1], objective.net
        self.weights = columns.weights
        if rows is not None:
            self.weights = self.weights * np.bincount(rows, minlength=len(self.weights))
            self.weights /= self.weights.sum()
        self.bounds = np.broadcast_to(objective.limits, (2, p))
        self.l1 = np.broadcast_to(0.0 if net is None else net.factors * net.l1_ratio, p)
        self.l2 = np.broadcast_to(0.0 if net is None else net.factors * (1 - net.l1_ratio), p)
        self.most_in_use = MOST_IN_USE
        if columns.is_dense:
            self.most_in_use = min(max(MOST_IN_USE, 2 * len(self.weights)), _MOST_DENSE_IN_USE)

    def solve(self) -> Solution:
        """One row for each target."""
        net = self.objective.net
        alphas = np.array([0.0 if net is None else net.alpha])
        return concatenated([self.path(t, alphas) for t in range(self.columns.data.n_targets)])

    def path(self, target: int, alphas: Array) -> Solution:
        """One row for each alpha. The residual sums of squares are left at zero."""
        n, p, done = len(alphas), len(self.l1), 0
        coef, intercept, rounds = np.zeros((n, p)), np.zeros(n), np.zeros(n, np.intp)
        guess, tied = np.zeros(p).clip(*self.bounds), np.zeros(0, np.intp)
        chosen = columns_in_use(guess)
        while done < n and np.count_nonzero(guess) <= self.most_in_use:
            part = self._part(chosen, target)
            program, needed = self._program(part, chosen), None
            while needed is None and done < n:
                batch = alphas[done : done + _ALPHAS_AT_ONCE]
                found = program.path(0, batch, guess[chosen])
                rounds[done : done + len(batch)] += found.rounds
                excess = self._excess(part, chosen, found, batch)
                fails = (excess > 0).sum(axis=1) > (excess[:, chosen] > 0).sum(axis=1)
                count = int(fails.argmax()) if fails.any() else len(batch)
                coef[done : done + count, chosen] = found.coef[:count]
                intercept[done : done + count] = found.intercept[:count]
                guess[chosen] = found.coef[min(count, len(batch) - 1)]
                tied = chosen[found.dependent]
                done += count
                if count < len(batch):
                    needed = _next_set(chosen, found.coef[count:], excess[count:])
            chosen = chosen if needed is None else needed
        if done < n:
            solver = Proximal(self.columns, self.weights, self.objective.fit_intercept)
            y = self.columns.data.y.reshape(len(self.weights), -1)[:, target]
            guess = np.zeros(p).clip(*self.bounds)  # from here, equal columns stay equal
            for at in range(done, n):
                terms = Terms(alphas[at] * self.l1, alphas[at] * self.l2, np.zeros(p), *self.bounds)
                guess, intercept[at], more = solver.solve(y, terms, guess)
                coef[at], rounds[at] = guess, rounds[at] + more
        return Solution(coef, intercept, np.zeros(n), p, tied.tolist(), rounds=rounds)

    def pull(self, coef: Array) -> Array:
        """As in `Program`."""
        used = columns_in_use(coef)
        residuals = self._residuals(self._part(used, 0), coef[None, used])
        return np.asarray(self.columns.products(residuals * self.weights)[0])

    def _part(self, chosen: Array, target: int) -> TrainingData:
        part = self.columns.take(chosen)
        return replace(part, y=part.y.reshape(part.n_rows, -1)[:, target])

    def _program(self, part: TrainingData, chosen: Array) -> Program:
        objective, net = self.objective, self.objective.net
        if net is not None:
            net = replace(net, factors=np.broadcast_to(net.factors, len(self.l1))[chosen])
        moments = exact_moments(part if self.rows is None else part.select(self.rows))
        return Program(moments, replace(objective, net=net, bounds=self.bounds[:, chosen]))

    def _residuals(self, part: TrainingData, coef: Array) -> Array:
        residuals = part.y - part.X.times(np.ascontiguousarray(coef), 0.0)[0].T
        for _ in range(2 * self.objective.fit_intercept):  # the second removes the first's rounding
            residuals -= (residuals @ self.weights)[:, None]
        return np.ascontiguousarray(residuals)

    def _excess(self, part: TrainingData, chosen: Array, found: Solution, alphas: Array) -> Array:
        """For each alpha and column: by how much its pull may pass its L1 term, over its norm.

        Where this is positive, a slope of zero may not be optimal.
        """
        weights, norms = self.weights, self.columns.norms
        residuals = self._residuals(part, found.coef) * weights
        terms = (np.linalg.norm(part.y) + np.abs(found.coef) @ norms[chosen]) * weights.max()
        sizes = np.linalg.norm(residuals, axis=1)
        pull = self.columns.products(residuals)
        if self.objective.bounds is None:
            excess = np.abs(pull, out=pull)
        else:
            up = np.where(self.bounds[1] > 0, pull, -np.inf)
            excess = np.maximum(up, np.where(self.bounds[0] < 0, -pull, -np.inf))
        excess -= alphas[:, None] * self.l1
        excess /= np.where(norms > 0, norms, 1)
        excess += (_MARGIN * sizes + 16 * EPSILON * terms)[:, None]
        excess[:, norms == 0] = -np.inf
        if self.objective.net is None:  # a perfect fit cannot be improved, although all columns tie
            excess[sizes <= 16 * EPSILON * terms] = -np.inf
        return np.asarray(excess)


def _next_set(chosen: Array, coef: Array, excess: Array) -> Array:
    """The columns still needed, and those of most excess.

    The rows start at the first alpha that failed. The later ones show what will soon be needed.
    """
    kept = chosen[coef.any(axis=0) | (excess[0, chosen] > 0)]
    count = min(_FEWEST_NEW + len(kept) // 2, excess.shape[1])
    excess[:, kept] = -np.inf
    now, soon = excess[0], excess.max(axis=0)
    urge = np.where(now > 0, now + max(soon.max(), 0), soon) if len(excess) > 1 else now
    best = np.argpartition(urge, -count)[-count:]
    return np.union1d(kept, best[urge[best] > -np.inf])
