import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastlr
from fastlr import plot
from tests.inference.oracle import noisy_line

values, y, _ = noisy_line()
X = pd.DataFrame(values, columns=["a", "b", "c"])


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def bars(ax):
    return np.array(ax.collections[0].get_segments())[:, :, 0]


def test_coefficients_with_intervals():
    model = fastlr.LinearRegression().fit(X, y)
    ax = plot.coefficients(model, level=0.8)
    assert names(ax) == ["a", "b", "c"]
    assert_array_equal(ax.lines[1].get_xdata(), model.coef_)
    assert_array_equal(bars(ax), model.summary(level=0.8).conf_int[1:])
    robust = model.summary(X, y, cov="HC3", level=0.99)
    ax = plot.coefficients(robust, intercept=True)
    assert names(ax) == robust.names
    assert_array_equal(bars(ax), robust.conf_int)
    assert ax.get_xlabel() == "coefficient, with 99% interval (HC3)"


def test_coefficients_without_an_intercept_or_intervals():
    assert (
        len(names(plot.coefficients(fastlr.LinearRegression(fit_intercept=False).fit(X, y)))) == 3
    )
    model = fastlr.Ridge().fit(X, y)
    ax = plot.coefficients(model, intercept=True)
    assert names(ax) == ["intercept", "a", "b", "c"]
    assert_array_equal(ax.lines[1].get_xdata(), [model.intercept_, *model.coef_])
    assert not ax.collections


def test_a_coefficient_that_is_not_identified_says_so():
    with pytest.warns(fastlr.RankWarning):
        model = fastlr.LinearRegression().fit(X.assign(c=X["a"]), y)
    assert names(plot.coefficients(model)) == ["a (not identified)", "b", "c (not identified)"]


@pytest.mark.parametrize(("count", "all_named"), [(50, True), (400, False)])
def test_names_are_thinned_only_when_they_do_not_fit(count, all_named):
    ax = plot.coefficients(fastlr.Ridge().fit(*noisy_line(p=count)[:2]))
    assert (len(names(ax)) == count) == all_named


@pytest.mark.filterwarnings("ignore::fastlr.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "name", "label"),
    [
        (fastlr.RidgeCV(), "alpha", "leave-one-out"),
        (fastlr.RidgeCV([100, 0, 1, 0.01], cv=3), "alpha", "held-out"),
        (fastlr.RidgeCV([1.0], criterion="gcv"), "alpha", "generalised"),
        (fastlr.TikhonovCV(criterion="lcurve"), "alpha", "curvature"),
        (fastlr.TikhonovCV(criterion="discrepancy", noise_std=2.5), "alpha", "noise"),
        (fastlr.LocalRegression(), "bandwidth", "leave-one-out"),
        (fastlr.Loess("cv", degree=1, spans=[0.9, 0.3, 0.6]), "span", "leave-one-out"),
    ],
)
def test_cv_curve(model, name, label):
    ax = plot.cv_curve(model.fit(X, y))
    tried, chosen = getattr(model, f"{name}s_"), getattr(model, f"{name}_")
    assert ax.lines[0].get_xydata().tolist() == sorted(np.c_[tried, model.cv_errors_].tolist())
    assert ax.lines[2].get_xydata().tolist() == [[chosen, model.cv_errors_[tried == chosen][0]]]
    assert ax.get_xlim()[0] < chosen < ax.get_xlim()[1]
    assert ax.get_xlabel().startswith(name)
    assert label in ax.get_ylabel()


def test_loss_curves_are_told_apart():
    models = [
        fastlr.GradientDescent(batch_size=size, max_iter=epochs, tol=None, random_state=0).fit(X, y)
        for size, epochs in [(None, 500), (8, 5)]
    ]
    ax = plot.loss_curve(*models)
    assert legend(ax) == ["batch_size=None", "batch_size=8"]
    for line, model in zip(ax.lines, models, strict=True):
        assert_array_equal(line.get_ydata(), model.loss_curve_)
    assert legend(plot.loss_curve(models[0], models[0])) == ["run 1", "run 2"]


@pytest.mark.parametrize("draw", [plot.coefficients, plot.cv_curve, plot.loss_curve])
def test_the_wrong_model(draw):
    with pytest.raises(fastlr.NotFittedError):
        draw(fastlr.LinearRegression())
    with pytest.raises(TypeError, match="got Loess"):
        draw(fastlr.Loess().fit(X, y))


def test_loss_curve_needs_a_model():
    with pytest.raises(TypeError, match="at least one"):
        plot.loss_curve()
