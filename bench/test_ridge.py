"""Ridge and Tikhonov on tall data. Errors are relative, against plain float64 definitions."""

import contextlib

import numpy as np
import scipy.linalg
from sklearn import linear_model

import fastlr
from bench.support.harness import OURS
from bench.support.problems import noisy_rows, relative_error
from tests.support.memory import peak_bytes

BY_HAND = "scipy.linalg.eigh and a grid"


def stacked_fit(X, y, R, alpha):
    """The coefficients and the hat matrix's diagonal, by QR, with no intercept."""
    Q, upper = np.linalg.qr(np.vstack([X, np.sqrt(alpha) * R]))
    Q = Q[: len(X)]
    return scipy.linalg.solve_triangular(upper, Q.T @ y), (Q**2).sum(axis=1)


def test_ridge(compare, size):
    X, y = noisy_rows(size(1_000_000), 50, np.cos(np.arange(50)))
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + np.eye(50), centred.T @ (y - y.mean()))
    result = compare(
        f"Ridge, {len(X):,} × 50",
        {
            OURS: lambda: fastlr.Ridge().fit(X, y),
            "fastlr.LinearRegression": lambda: fastlr.LinearRegression().fit(X, y),
            "scikit-learn": lambda: linear_model.Ridge().fit(X, y),
        },
        error=lambda model: relative_error(model.coef_, expected),
    )
    result.faster_than("scikit-learn", times=4.5)
    result.note("LinearRegression shows the penalty's cost; its error is the penalty's effect")


def test_leave_one_out(compare, size):
    X, y = noisy_rows(size(100_000), 100, np.cos(np.arange(100)) / 30)
    alphas = np.geomspace(1e-3, 1e6, 50)
    centred, targets = X - X.mean(axis=0), y - y.mean()

    def error(outcome):
        alpha, mean_square = outcome
        coef, leverage = stacked_fit(centred, targets, np.eye(100), alpha)
        expected = np.mean(((targets - centred @ coef) / (1 - leverage - 1 / len(y))) ** 2)
        return relative_error(mean_square, expected)

    def ours():
        model = fastlr.RidgeCV(alphas).fit(X, y)
        return model.alpha_, model.cv_errors_.min()

    def theirs():
        model = linear_model.RidgeCV(alphas).fit(X, y)
        return model.alpha_, -model.best_score_

    work = f"RidgeCV, leave-one-out, 50 alphas, {len(X):,} × 100"
    result = compare(work, {OURS: ours, "scikit-learn": theirs}, error)
    result.faster_than("scikit-learn", times=25)
    peak = peak_bytes(ours)
    result.at_most("of the size of X in temporary arrays", peak / X.nbytes, 0.1)


def gcv_by_hand(X, y, R):
    values, vectors = scipy.linalg.eigh((R.T @ R).toarray(), X.T @ X, check_finite=False)
    fitted, alphas = vectors.T @ (X.T @ y), np.geomspace(1e-3, 1e12, 200)
    kept = 1 / (1 + alphas[:, None] * np.maximum(values, 0))
    rss = y @ y - fitted @ fitted + (1 - kept) ** 2 @ fitted**2
    best = (rss / (len(y) - kept.sum(axis=1)) ** 2).argmin()
    return alphas[best], vectors @ (kept[best] * fitted)


def test_gcv(compare, size):
    p = size(500, smoke=60)
    X, y = noisy_rows(4 * p, p, np.sin(np.linspace(0, 6, p)))
    R = fastlr.difference_matrix(p, 2)
    dense = R.toarray()

    def ours():
        model = fastlr.TikhonovCV(R=R, criterion="gcv", fit_intercept=False).fit(X, y)
        return model.alpha_, model.coef_

    contenders = {OURS: ours, BY_HAND: lambda: gcv_by_hand(X, y, R)}
    with contextlib.suppress(ImportError):
        import pytikhonov

        def theirs():
            found = pytikhonov.gcvmin(pytikhonov.TikhonovFamily(X, dense, y))
            return found["opt_lambdah"], found["x_lambdah"]

        contenders["pytikhonov"] = theirs
    result = compare(
        f"TikhonovCV, GCV, {len(X):,} × {p}, second differences",
        contenders,
        error=lambda found: relative_error(found[1], stacked_fit(X, y, dense, found[0])[0]),
    )
    result.faster_than("pytikhonov", times=2)
    result.faster_than(BY_HAND, times=1)
