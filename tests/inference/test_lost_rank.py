"""Sums of squares of a fit whose columns are dependent only because one row outweighs the rest."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr


@pytest.mark.parametrize(("seed", "weight"), [(4, 1e24), (4, 1e25), (0, 1e24)])
def test_r_squared_f_and_anova_divide_the_squares_of_y(seed, weight):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(10, 3)) + 1e3, rng.normal(size=10), np.ones(10)
    weights[0] = weight
    with pytest.warns(fastlr.RankWarning):
        model = fastlr.LinearRegression().fit(X, y, weights)
    w, values = (np.array(list(map(Fraction, each))) for each in (weights, y))
    total = float(w @ (values - w @ values / w.sum()) ** 2)
    summary = model.summary()
    explained = total - summary.rss
    assert_allclose(summary.r_squared, explained / total, rtol=1e-10)
    assert_allclose(summary.adj_r_squared, 1 - summary.sigma**2 / (total / 9), rtol=1e-10)
    assert_allclose(summary.f_statistic, explained / model.rank_ / summary.sigma**2, rtol=1e-10)
    assert_allclose(fastlr.anova(model)["sum_sq"].sum(), total, rtol=1e-10)
