"""Check a `Path` against refits."""

import numpy as np

from fastlr._input.data import check_training_data
from fastlr._tuning import routes
from fastlr._tuning.held_out import held_out_squares
from tests.support.warned import quietly


def path_of(model, X, y, weights=None):
    data = check_training_data(X, y, weights, model, scan=False)
    return data, routes.path_of(data, model._objective(data.schema, data.n_targets), for_loo=True)


def assert_path_matches_refits(model, X, Y, weights, alphas, rtol=1e-8):
    """`model` is a Tikhonov, Y is 2-D, and every weight is positive."""

    def errors(alpha, kept):
        quietly(model.set_params(alpha=alpha).fit, X, Y, weights * kept)
        return weights * ((Y - model.predict(X)) ** 2).mean(axis=1)

    rows = np.arange(len(Y))
    data, path = path_of(model, X, Y, weights)
    fold = path_of(model, X, Y, weights * (rows % 3 > 0))[1]
    for alpha in alphas:
        at, rss = np.array([alpha]), errors(alpha, True).sum()
        theta = np.c_[model.intercept_, model.coef_] if model.penalize_intercept else model.coef_
        step = (theta if model.prior is None else theta - model.prior).T
        penalty = alpha * ((step if model.R is None else model.R @ step) ** 2).sum(axis=0).mean()
        np.testing.assert_allclose(path.residual_dof(at), len(Y) - model.effective_dof_, rtol)
        np.testing.assert_allclose(np.ldexp(path.rss(at), path.unit), rss, rtol)
        found = np.ldexp(path.penalty_and_slope(at), path.unit)[:, 0]
        slope = np.diff(np.ldexp(path.rss(at * np.exp([-1e-4, 1e-4])), path.unit))[0] / 2e-4
        np.testing.assert_allclose(found, [penalty, slope], 1e-5, atol=1e-11 * rss)
        left_out = sum(errors(alpha, rows != i)[i] for i in rows)
        np.testing.assert_allclose(np.ldexp(path.loo_squares(at), path.unit), left_out, rtol)
        held_out = np.ldexp(held_out_squares(fold, data, rows[::3], np.r_[2 * at, at]), fold.unit)
        np.testing.assert_allclose(held_out[1], errors(alpha, rows % 3 > 0)[::3].sum(), rtol)
