"""The penalised fit and its criteria in exact rational arithmetic."""

from fractions import Fraction

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from fastlr import TikhonovCV
from tests.support.exact import exact_gram, exact_solve, rational


class Exact:
    """One target. Takes the estimators' parameters."""

    def __init__(
        self, X, y, w=None, *, R=None, prior=None, fit_intercept=True, penalize_intercept=False
    ):
        design = np.column_stack([np.ones(len(y)), X]) if fit_intercept else np.asarray(X)
        self.design, self.y = rational(design), rational(y)
        self.w = rational(np.ones(len(y)) if w is None else w)
        table = exact_gram([*design.T, y], w)
        self.gram, self.cross = table[:-1, :-1], table[:-1, -1]
        free = int(fit_intercept and not penalize_intercept)
        n = design.shape[1] - free
        R = np.eye(n) if R is None else R.toarray() if sparse.issparse(R) else np.asarray(R)
        R = rational(np.column_stack([np.zeros((len(R), free)), R]))
        self.penalty = R.T.dot(R)
        self.prior = rational(np.r_[np.zeros(free), np.zeros(n) if prior is None else prior])

    def solve(self, alpha, right):
        return exact_solve(self.gram + Fraction(alpha) * self.penalty, right)

    def theta(self, alpha):
        return self.solve(alpha, self.cross + Fraction(alpha) * self.penalty.dot(self.prior))

    def dof(self, alpha):
        return np.trace(self.solve(alpha, self.gram))

    def residuals(self, alpha):
        return self.y - self.design.dot(self.theta(alpha))

    def rss(self, alpha):
        return self.w.dot(self.residuals(alpha) ** 2)

    def gcv(self, alpha):
        return len(self.y) * self.rss(alpha) / (len(self.y) - self.dof(alpha)) ** 2

    def loo(self, alpha):
        leverage = self.w * (self.design.T * self.solve(alpha, self.design.T)).sum(axis=0)
        return self.w.dot((self.residuals(alpha) / (1 - leverage)) ** 2) / self.w.sum()

    def penalty_squares(self, alpha):
        step = self.theta(alpha) - self.prior
        return step.dot(self.penalty.dot(step))


def assert_criteria_are_exact(alphas, X, y, w, parameters, rtol=1e-9):
    exact = Exact(X, y, w, **parameters)
    for criterion in ("loo", "gcv"):
        found = TikhonovCV(alphas, criterion=criterion, **parameters).fit(X, y, w).cv_errors_
        assert_allclose(found, [float(getattr(exact, criterion)(a)) for a in alphas], rtol=rtol)
