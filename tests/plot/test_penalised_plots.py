"""The bands of penalised fits, the curves of their searches, and the path of a lasso."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr import plot
from tests.banded.oracle import series
from tests.penalised.route_problems import problem
from tests.support.correlated import correlated


@pytest.mark.parametrize("identity", [np.eye, sparse.identity])
def test_a_smooth_is_drawn_against_the_index_with_its_band(identity):
    X, y = identity(120), pd.Series(series(120), pd.RangeIndex(1900, 2020, name="year"))
    y.iloc[40:60] = np.nan
    model = fastlr.Tikhonov(50, R=fastlr.difference_matrix(120, 2), fit_intercept=False)
    ax = plot.fit(model.fit(X, y, y.notna()), X, y, y.notna(), level=0.9)
    assert (ax.get_xlabel(), len(ax.collections[0].get_offsets())) == ("year", 100)
    assert_array_equal(ax.lines[0].get_xydata(), np.column_stack([y.index, model.coef_]))
    drawn = np.column_stack([line.get_ydata() for line in ax.lines[1:]])
    assert_allclose(drawn, model.summary(level=0.9).conf_int)


def test_a_ridge_has_a_band_unless_a_bound_is_active():
    X, y, _, _ = problem("dense", "plain")
    for bounds, count in (None, 2), ((5, 6), 1):
        ax = plot.fit(fastlr.Ridge(bounds=bounds).fit(X[:, :1], y), X[:, :1], y)
        assert len(ax.get_legend().get_texts()) == count


def test_each_target_has_its_curve_and_its_choice():
    X, Y, _, _ = problem("dense", "plain", 3)
    model = fastlr.RidgeCV(criterion="reml", alpha_per_target=True).fit(X, Y)
    *curves, chosen = plot.cv_curve(model).lines
    assert_array_equal(np.column_stack([line.get_ydata() for line in curves]), model.cv_errors_)
    assert_array_equal(chosen.get_data(), [model.alpha_, model.cv_errors_.min(axis=0)])


def test_the_path_of_a_lasso():
    X, y = correlated(200, 14, 3)
    model = fastlr.LassoCV().fit(pd.DataFrame(X).add_prefix("_$x$"), y)
    ax = plot.path(model)
    ax.figure.canvas.draw()
    first = int(np.abs(model.coef_).argmax())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (len(labels), labels[0]) == (11, rf"_\$x\${first}")
    drawn = {tuple(line.get_ydata()) for line in ax.lines}
    assert all(tuple(slopes) in drawn for slopes in model.coef_path_.T if slopes.any())
    assert plot.cv_curve(model).get_ylabel() == "held-out mean squared error"
    assert plot.path(fastlr.LassoCV([1e3, 0]).fit(X, 0 * y)).get_xscale() == "symlog"
    with pytest.raises(TypeError, match="must be a LassoCV"):
        plot.path(fastlr.Lasso().fit(X, y))
