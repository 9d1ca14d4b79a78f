"""A fit with an active bound has no standard errors or leverages, and is drawn without them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlr
from fastlr import plot

X = np.random.default_rng(0).normal(size=(30, 3))
DATA = {"x": X[:, 0], "z": X[:, 1], "y": X @ [1, -1, 0.1], "a": np.arange(30) % 3}


@pytest.mark.parametrize("lower", [0, -5])
def test_intervals_and_leverages_are_drawn_unless_a_bound_is_active(lower):
    model = fastlr.LinearRegression(bounds=(lower, 5))
    formula = fastlr.fit_formula("y ~ x + z", DATA, model)
    for fit, data in (formula, ()), (model.fit(X[:, :2], DATA["y"]), (X[:, :2], DATA["y"])):
        ax = plot.coefficients(fit)
        assert ax.lines[-1].get_xdata() == pytest.approx(model.coef_)
        assert ("interval" in ax.get_xlabel()) == (lower < 0)
        last = plot.diagnostics(fit, *data).axes[-1]
        assert last.get_title() == ("Leverage" if lower < 0 else "Order of the rows")


def test_a_column_that_the_effects_explain_is_marked():
    with pytest.warns(fastlr.RankWarning):
        fit = fastlr.fit_formula(
            "y ~ z + sqrt(a) | a", DATA, fastlr.LinearRegression(bounds=(0, 5))
        )
    ax = plot.coefficients(fit)
    assert_array_equal(ax.lines[-1].get_xdata(), [0, np.nan])
    assert ax.get_yticklabels()[1].get_text() == "sqrt(a) (not identified)"
