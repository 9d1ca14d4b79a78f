"""A bandwidth for each feature, given or searched."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from tests.compatibility.record import PICKLES
from tests.local.definition import left_out_error, sample, smoother_matrix

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
@pytest.mark.parametrize("standardize", ["auto", True])
@pytest.mark.parametrize("p", [1, 2, 4])
def test_given_bandwidths_are_in_the_units_of_x(kernel, standardize, p):
    X, y, w = sample(200, p)
    units, widths = np.array([1e-6, 3, 1e8, 1])[:p], np.array([0.9, 1.3, 5, 2])[:p]
    model = fastlr.LocalRegression(list(widths * units), kernel=kernel, standardize=standardize)
    L = smoother_matrix(X / widths, w, X[:20] / widths, 1, bandwidth=1.0, kernel=kernel)
    assert_allclose(model.fit(X * units, y, w).predict(X[:20] * units), L @ y, atol=1e-11)
    assert_array_equal(model.bandwidth_, widths * units)
    assert_array_equal(model.scale_, np.ones(p))


def test_the_search_beats_a_fine_grid_and_follows_the_units():
    X, _, w = sample(150, 2)
    y = np.sin(6 * X[:, 0]) + X[:, 1] ** 2 + np.random.default_rng(1).normal(0, 0.2, 150)
    model = fastlr.LocalRegression("cv_each").fit(X, y, w)
    assert model.bandwidths_.shape == (len(model.cv_errors_), 2)
    assert_array_equal(model.bandwidth_, model.bandwidths_[model.cv_errors_.argmin()])
    expected = left_out_error(X / model.bandwidth_, y, w, 1, bandwidth=1.0, kernel="gaussian")
    assert model.cv_errors_.min() == pytest.approx(expected, rel=1e-9)

    steps = np.geomspace(0.04, 2, 12)
    candidates = [[a, b] for a in steps for b in steps]
    grid = fastlr.LocalRegression("cv_each", bandwidths=candidates).fit(X, y, w)
    assert_array_equal(grid.bandwidths_, candidates)
    assert_array_equal(grid.bandwidth_, candidates[grid.cv_errors_.argmin()])
    assert model.cv_errors_.min() < grid.cv_errors_.min()

    units = np.array([1e-100, 1e50])
    scaled = fastlr.LocalRegression("cv_each").fit(X * units, y * 1e200, w)
    assert_allclose(scaled.bandwidth_, model.bandwidth_ * units, rtol=1e-3)
    again = fastlr.LocalRegression(model.bandwidth_).fit(X, y, w)
    assert_array_equal(again.predict(X), model.predict(X))


def test_the_search_smooths_away_a_feature_without_effect():
    X, noise, _ = sample(200, 4)
    X[:, 3] = 7
    y = np.sin(8 * X[:, 1]) + 0.05 * noise[::-1]
    model = fastlr.LocalRegression("cv_each", degree=0).fit(X, y)
    assert model.bandwidth_[1] < 0.05
    assert min(model.bandwidth_[[0, 2]]) > 0.5


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("options", [{"kernel": "epanechnikov"}, {"cv": 3, "cv_rows": 30}])
def test_the_search_is_no_worse_than_one_bandwidth(p, options):
    X, y, _ = sample(60, p)
    each, one = (fastlr.LocalRegression(how, **options).fit(X, y) for how in ("cv_each", "cv"))
    assert each.bandwidth_.shape == (p,)
    assert each.cv_errors_.min() <= one.cv_errors_.min() * (1 + 1e-7)


def test_a_plane_needs_no_search():
    X = sample(50, 2)[0]
    model = fastlr.LocalRegression("cv_each").fit(X, X @ [1, 2])
    assert_allclose(model.predict([[3, 4]]), 11)


def test_the_pickle_is_plain_and_the_attribute_is_a_copy():
    X, y, _ = sample(40, 2)
    model = fastlr.LocalRegression("cv_each", bandwidths=[[0.3, 0.5], [1, 2]]).fit(X, y)
    expected, sigma = model.predict(X), model.sigma_
    model.bandwidth_[:] = 100
    stored = pickle.dumps(model)
    assert b"fastlr._" not in stored
    assert_array_equal(pickle.loads(stored).predict(X), expected)
    assert pickle.loads(stored).sigma_ == sigma


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bandwidth": [1.0]}, "one entry for each of the 2 features"),
        ({"bandwidth": [1, np.nan]}, r"bandwidth\[1\] must be a finite, positive"),
        ({"bandwidth": pd.Series({"b": 1, "a": 2})}, "labelled"),
        ({"bandwidth": "each"}, "'cv_each'"),
        ({"bandwidth": "cv_each", "bandwidths": [1, 2]}, "a row for each candidate"),
        ({"bandwidth": "cv_each", "bandwidths": [[1, 2], [1, 0]]}, r"bandwidths\[1\]\[1\]"),
    ],
)
def test_bad_bandwidths_are_named(params, message):
    X, y, _ = sample(20, 2)
    with pytest.raises(ValueError, match=message):
        fastlr.LocalRegression(**params).fit(pd.DataFrame(X, columns=["a", "b"]), y)


@pytest.mark.parametrize("name", ["LocalRegression", "chosen_bandwidth", "Loess", "robust_loess"])
def test_a_released_pickle_gains_the_residual_scale(name):
    loaded = pickle.loads((PICKLES / "format_1" / f"{name}.pickle").read_bytes())
    rows = loaded._model_.fit
    fresh = type(loaded)(**loaded.get_params()).fit(rows.X, rows.y, rows.weights)
    assert_allclose(
        [loaded.sigma_, loaded.effective_dof_], [fresh.sigma_, fresh.effective_dof_], rtol=1e-6
    )
