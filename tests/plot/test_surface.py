import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import fastlr

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def ring():
    """A plane over a square with a round hole, in very different units."""
    U = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    X = pd.DataFrame(U[np.hypot(*U.T) > 0.5] * [1, 1000], columns=["$east", "north"])
    return X, (2 * X["$east"] + X["north"] / 1000).rename("height")


def picture(ax):
    """The centres of the cells, and their values."""
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[:-1, :-1] + corners[1:, 1:]).reshape(-1, 2) / 2
    return centres / [1, 1000], mesh.get_array().ravel()


@pytest.mark.parametrize(
    "model", [fastlr.LocalRegression([0.2, 200]), fastlr.Ridge(1e-12), LinearRegression()]
)
def test_the_surface_is_the_fit_and_a_hole_is_blank(ring, model):
    X, y = ring
    ax = fastlr.plot.surface(model.fit(X, y), X, y)
    centres, values = picture(ax)
    radii = np.hypot(*centres.T)
    assert values.mask[radii < 0.35].all()
    assert values.mask[(radii > 0.5) & (np.abs(centres).max(axis=1) < 1)].mean() < 0.02
    assert_allclose(values.compressed(), centres[~values.mask] @ [2, 1], atol=1e-8)
    assert_array_equal(ax.collections[-1].get_array(), y)
    labels = ax.get_xlabel(), ax.get_ylabel(), ax.figure.axes[1].get_ylabel()
    assert labels == (r"\$east", "north", "height")


def test_beyond_a_small_bandwidth_is_blank(ring):
    X, y = ring
    model = fastlr.LocalRegression([0.02, 20], kernel="tricube", degree=0).fit(X, y)
    ax = fastlr.plot.surface(model, X.to_numpy())
    assert picture(ax)[1].mask.mean() > 0.5
    assert ax.collections[-1].get_array() is None


def test_a_formula_fit_alone(ring):
    X, y = ring
    table = X.set_axis(["a", "b"], axis=1).assign(z=y, kind=np.sign(y))
    centres, values = picture(fastlr.plot.surface(fastlr.fit_formula("z ~ a * b", table)))
    inside = ~values.mask & (np.abs(centres).max(axis=1) < 0.98)
    assert_allclose(values[inside], centres[inside] @ [2, 1], atol=1e-8)
    with pytest.raises(ValueError, match="not factors"):
        fastlr.plot.surface(fastlr.fit_formula("z ~ a + C(kind)", table))


def test_what_cannot_be_drawn_is_refused(ring):
    X, y = ring
    with pytest.raises(ValueError, match="two features, but X has 1"):
        fastlr.plot.surface(fastlr.Ridge().fit(X[["north"]], y), X[["north"]])
    with pytest.raises(TypeError, match="needs X"):
        fastlr.plot.surface(fastlr.Ridge().fit(X, y))
    with pytest.raises(fastlr.NotFittedError):
        fastlr.plot.surface(fastlr.Loess(), X)


def test_cv_curve_has_a_curve_for_each_feature(ring):
    X, y = ring[0][:100], np.sin(3 * ring[1][:100])
    candidates = [[a, b] for a in (0.1, 0.2, 0.4) for b in (100, 300)]
    model = fastlr.LocalRegression("cv_each", bandwidths=candidates).fit(X, y)
    east, north = fastlr.plot.cv_curve(model).lines[:2]
    same = model.bandwidths_ == model.bandwidth_
    assert_array_equal(east.get_ydata(), model.cv_errors_[same[:, 1]])
    assert_array_equal(north.get_xdata(), np.array([100, 300]) / model.bandwidth_[1])


def test_cv_curve_names_a_feature_that_starts_with_an_underscore(ring):
    X, y = ring[0][:100].set_axis(["_a", "b"], axis=1), ring[1][:100]
    model = fastlr.LocalRegression("cv_each", bandwidths=[[0.4, 300]]).fit(X, y)
    texts = fastlr.plot.cv_curve(model).get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["_a: 0.4", "b: 300"]
