"""An R whose rows repeat one another, exactly or to rounding, acts as its independent rows do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space, orth

from fastlr import RankWarning, Tikhonov, TikhonovCV
from tests.support.warned import fit_and_warnings, quietly


def differences(p, order):
    return np.diff(np.eye(p), order, axis=0)


def grid(p):
    across, down = differences(p // 4, 1), differences(4, 1)
    return np.r_[np.kron(np.eye(4), across), np.kron(down, np.eye(p // 4))]


PENALTIES = {  # none of them sees a constant
    "stacked": lambda rng, p: np.r_[differences(p, 1), differences(p, 3)],
    "scaled copies": lambda rng, p: np.r_[differences(p, 2), 0.1 * differences(p, 2)],
    "grid": lambda rng, p: grid(p),
    "Laplacian": lambda rng, p: grid(p).T @ (rng.uniform(1, 2, (len(grid(p)), 1)) * grid(p)),
    "centring": lambda rng, p: np.eye(p) - 1 / p,
    "mixed": lambda rng, p: rng.standard_normal((2 * p, p - 2)) @ differences(p, 2),
    "low rank": lambda rng, p: rng.standard_normal((p, 3)) @ differences(p, 1)[[0, 4, 7]],
}
DESIGNS = {
    "full rank": lambda rng, p: rng.standard_normal((2 * p, p)),
    "few rows": lambda rng, p: rng.standard_normal((p // 2, p)),
    "dummies": lambda rng, p: np.tile(np.eye(p), (2, 1)),
    "some dummies": lambda rng, p: np.tile(np.eye(p)[::3], (2, 1)),
}


def definition(X, y, R, prior, alpha):
    """The slopes of smallest norm, the hat matrix, and whether the slopes are the only ones."""
    centred = X - X.mean(axis=0)
    shared = null_space(np.r_[centred, R], 1e-11)
    seen, free = orth(R.T, 1e-11), null_space(np.r_[R, shared.T], 1e-11)
    # With the penalised directions divided by √α, the stack is well conditioned at any large α.
    basis = np.c_[seen / np.sqrt(alpha), free]
    Q, upper = np.linalg.qr(np.r_[centred @ basis, np.c_[R @ seen, 0 * R @ free]])
    start, Q = seen @ seen.T @ prior, Q[: len(X)]
    slopes = start + basis @ np.linalg.solve(upper, Q.T @ (y - y.mean() - centred @ start))
    return slopes, Q @ Q.T + 1 / len(X), shared.size == 0


@pytest.mark.parametrize("p", [12, 60])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_against_the_definition(penalty, design, p):
    rng = np.random.default_rng(p)
    X, R = DESIGNS[design](rng, p), PENALTIES[penalty](rng, p)
    y, prior, m = rng.standard_normal(len(X)), rng.standard_normal(p), len(X)
    for alpha in (1e-3, 1e9, 1e30, 1e80):
        slopes, hat, is_unique = definition(X, y, R, prior, alpha)
        model, caught = fit_and_warnings(Tikhonov(alpha, R=R, prior=prior), X, y)
        assert [each.category for each in caught] == [RankWarning] * (not is_unique)
        assert_allclose(model.coef_, slopes, rtol=0, atol=1e-8 * np.abs(slopes).max())
        assert model.effective_dof_ == pytest.approx(hat.trace(), rel=1e-9)
        if hat.diagonal().max() > 1 - 1e-6:
            continue
        residuals = y - y.mean() - (X - X.mean(axis=0)) @ slopes
        for criterion, slack in (("loo", 1 - hat.diagonal()), ("gcv", 1 - hat.trace() / m)):
            chosen = quietly(TikhonovCV([alpha], R=R, prior=prior, criterion=criterion).fit, X, y)
            assert_allclose(chosen.cv_errors_, np.mean((residuals / slack) ** 2), rtol=1e-7)
