import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastlr
from fastlr import LinearRegression, plot


def wave(m=80):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(0, 6, m)})
    return X, (np.sin(X["dose"]) + rng.normal(0, 0.3, m)).rename("response")


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
@pytest.mark.parametrize("model", [LinearRegression(), fastlr.LocalRegression(), fastlr.Loess()])
def test_fit_draws_the_data_the_curve_and_the_band(model, kind):
    (X, y), given = wave(), pyplot.subplots()[1]
    ax = plot.fit(model.fit(X, y), X.to_numpy(), y.to_numpy(), kind=kind, level=0.9, ax=given)
    assert ax is given
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "response")
    assert_array_equal(points(ax), np.column_stack([X, y]))
    grid, curve = ax.lines[0].get_data()
    assert (grid[0], grid[-1]) == (X["dose"].min(), X["dose"].max())
    assert_allclose(curve, model.predict(grid[:, None]))
    limits = model.predict_interval(grid[:, None], kind=kind, level=0.9)
    assert_allclose(np.unique(ax.collections[1].get_paths()[0].vertices[:, 1]), np.unique(limits))


# Older scikit-learn cannot pick a Polars column by name.
@pytest.mark.parametrize(("frame", "column"), [(pd.DataFrame, "dose"), (pl.from_pandas, 0)])
def test_any_estimator(frame, column):
    X, y = wave()
    cubic = make_column_transformer((PolynomialFeatures(3, include_bias=False), [column]))
    model = make_pipeline(cubic, LinearRegression()).fit(frame(X), y)
    ax = plot.fit(model, frame(X), y)
    grid, curve = ax.lines[0].get_data()
    assert_allclose(curve, np.polyval(np.polyfit(X["dose"], y, 3), grid), rtol=0, atol=1e-10)
    assert len(ax.collections) == 1
    last = plot.diagnostics(model, frame(X), y).axes[3]
    assert last.get_xlabel() == "row"
    assert np.mean(points(last)[:, 1] ** 2) == pytest.approx(1)


def test_diagnostics_show_the_influence():
    X, y = wave()
    w = np.arange(80.0) % 4
    X.index = y.index = [f"row {i}" for i in range(80)]
    X.iloc[4], X.iloc[9], y.iloc[9] = np.nan, 12, 6
    model, kept = LinearRegression().fit(X, y, w), w > 0
    figure, axes = pyplot.subplots(1, 4)
    assert plot.diagnostics(model, X, y, w, ax=axes) is figure
    influence, fitted = model.influence(X, y, w), model.predict(X[kept])
    scaled = influence.studentized_residuals[kept]
    assert_allclose(points(axes[0]).T, [fitted, (y[kept] - fitted) * np.sqrt(w[kept])])
    assert_allclose(points(axes[1]).T, [stats.norm.ppf(np.arange(0.5, 60) / 60), np.sort(scaled)])
    assert_allclose(points(axes[2]).T, [fitted, np.abs(scaled) ** 0.5])
    assert_allclose(points(axes[3]).T, [influence.leverage[kept], scaled])
    for ax in axes[[0, 2, 3]]:
        assert "row 9" in [text.get_text() for text in ax.texts]
    h, t = axes[3].lines[0].get_data()
    cooks = t**2 * 58 / (57 + t**2) * h / (1 - h) / 2
    assert np.isfinite(cooks).any()
    assert_allclose(cooks[np.isfinite(cooks)], 0.5)
    assert len(points(plot.fit(model, X, y, w, kind="prediction"))) == 60


def test_a_million_rows_stay_light_and_keep_their_outlier():
    X, y = wave(1_000_000)
    y[123] = 9
    model = LinearRegression().fit(X, y)
    ax, figure = plot.fit(model, X, y), plot.diagnostics(model, X, y)
    assert len(points(ax)) + ax.collections[1].get_array().sum() == 1_000_000
    for panel in (ax, *figure.axes):
        assert len(points(panel)) < 5000
    assert points(ax)[:, 1].max() == 9 < ax.get_ylim()[1]
    assert points(figure.axes[1])[-1, 1] == model.influence(X, y).studentized_residuals[123]
    fitted, smooth = figure.axes[0].lines[0].get_data()
    assert_allclose(smooth, np.sin((fitted - model.intercept_) / model.coef_) - fitted, atol=0.02)


@pytest.mark.filterwarnings("ignore::fastlr.RankWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1], [2]),
        ([1, 2], [2, 5]),
        (range(9), range(9)),
        ([3] * 9, range(9)),
        ([0] * 8 + [1], range(9)),
        (np.arange(6000) % 2, np.ones(6000)),
    ],
)
def test_degenerate_fits_still_draw(x, y):
    X = np.reshape(x, (-1, 1))
    model = LinearRegression().fit(X, y)
    figure = plot.diagnostics(model, X, y)
    undefined = np.isnan(model.influence(X, y).studentized_residuals).any()
    assert any("undefined" in text.get_text() for text in figure.axes[1].texts) == undefined
    for each in (figure, plot.fit(model, X, y).figure, plot.coefficients(model).figure):
        each.canvas.draw()


def test_sparse_rows():
    X, y = wave()
    rows = sparse.csr_array(X.to_numpy())
    model = LinearRegression().fit(rows, y)
    assert_array_equal(points(plot.fit(model, rows, y))[:, 0], X["dose"])
    assert_allclose(points(plot.diagnostics(model, rows, y).axes[0])[:, 0], model.predict(X))


def test_names_are_not_read_as_mathematics():
    X, y = wave()
    X.columns, y.name = [r"$\oops$"], "$_$"
    model = LinearRegression().fit(X, y)
    for ax in (
        plot.fit(model, X, y),
        plot.coefficients(model),
        plot.diagnostics(model, X, y).axes[0],
    ):
        ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"fitted \$_\$"


def test_bad_calls_open_no_figure():
    X, y = wave()
    model, two = LinearRegression().fit(X, y), X.assign(square=X["dose"] ** 2)
    for error, message, call in [
        (ValueError, "one feature", lambda: plot.fit(LinearRegression().fit(two, y), two, y)),
        (ValueError, "one target", lambda: plot.fit(model, X, two)),
        (ValueError, "one target", lambda: plot.fit(LinearRegression().fit(X, two), X, y)),
        (ValueError, "columns of X", lambda: plot.fit(model, two[["square"]], y)),
        (ValueError, "kind", lambda: plot.fit(model, X, y, kind="band")),
        (ValueError, "not the data", lambda: plot.diagnostics(model, X[1:], y[1:])),
        (ValueError, "four Axes", lambda: plot.diagnostics(model, X, y, ax=[1, 2])),
        (TypeError, "Axes", lambda: plot.fit(model, X, y, ax="left")),
        (TypeError, "estimator", lambda: plot.fit(X, X, y)),
        (fastlr.NotFittedError, "not fitted", lambda: plot.diagnostics(LinearRegression(), X, y)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not pyplot.get_fignums()


@pytest.mark.system
def test_matplotlib_is_needed_only_to_draw():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import fastlr; "
        "fastlr.plot.coefficients(fastlr.LinearRegression().fit([[0], [1], [2]], [0, 1, 3]))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: fastlr.plot needs matplotlib" in run.stderr.splitlines()[-1]


def test_a_gap_in_the_data_is_reported_once():
    X, y = wave()
    X.loc[:10, "dose"] += 50
    model = fastlr.LocalRegression(0.5).fit(X, y)
    with pytest.warns(fastlr.SparseDataWarning) as caught:
        plot.fit(model, X, y)
    assert len(caught) == 1
