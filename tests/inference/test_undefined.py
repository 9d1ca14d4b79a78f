"""What has no answer is NaN with a note, and what is wrong is refused."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastlr import LinearRegression, NotFittedError, RankWarning
from tests.inference.oracle import KINDS, MEASURES, by_definition, noisy_line, options
from tests.support.quantiles import t_quantile
from tests.support.spoil import changed

X, y, w = noisy_line()
GROUPS = np.arange(60) % 6


def says(summary, text):
    return text in " ".join(str(summary).split()) and text in summary._repr_html_()


def fit_dependent(X, y, **params):
    with pytest.warns(RankWarning):
        return LinearRegression(**params).fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_no_residual_degrees_of_freedom(kind):
    model = LinearRegression().fit(X[:4], y[:4])
    summary = model.summary(X[:4], y[:4], **options(kind, [0, 0, 1, 1], 1))
    assert says(summary, "no residual degrees of freedom")
    assert (summary.df_residual, summary.r_squared, summary.rss) == (0, 1, 0)
    assert_array_equal(summary.coefficients[1:], model.coef_)
    defined = {"names", "coefficients", "r_squared", "n_obs", "df_residual", "rss", "n_dropped"}
    for name, value in vars(summary).items():
        assert name in defined or name[0] == "_" or np.isnan(value).all(), name
    assert np.isnan(model.predict_interval(X)).all()
    influence = model.influence(X[:4], y[:4])
    assert_allclose(influence.leverage, 1)
    assert np.isnan([influence.cooks_distance, influence.studentized_residuals]).all()


def test_one_residual_degree_of_freedom_cannot_studentise():
    influence = LinearRegression().fit(X[:5], y[:5]).influence(X[:5], y[:5])
    assert np.isnan(influence.studentized_residuals).all()
    h = influence.leverage  # and every internally studentised residual is ±1
    assert_allclose(influence.cooks_distance, h / (1 - h) / 4, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("extra", "lost"),
    [(2 * X[:, 0], [1, 4]), (X[:, 0] + 1000, [0, 1, 4]), (0 * y, [4]), (0 * y + 0.1, [0, 4])],
)
def test_only_what_a_dependency_involves_is_lost(extra, lost, kind):
    more, arguments = np.column_stack([X, extra]), options(kind, GROUPS, 2)
    found = fit_dependent(more, y).summary(more, y, **arguments)
    expected = LinearRegression().fit(X, y).summary(X, y, **arguments)
    assert says(found, "Not identified")
    assert np.isnan(found.to_frame().iloc[lost]).all(axis=None)
    assert np.isnan([found.covariance[lost], found.covariance.T[lost]]).all()
    kept = np.delete(np.arange(5), lost)
    assert_allclose(found.to_frame().iloc[kept], expected.to_frame().iloc[kept], rtol=1e-8)
    for name in ("sigma", "f_statistic", "f_p_value", "adj_r_squared", "aic", "df_residual"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-8, abs=0)


def test_rows_of_a_dependent_design():
    more = np.column_stack([X, X[:, 0] - X[:, 1] + 1000])
    model, reduced = fit_dependent(more, y), LinearRegression().fit(X, y)
    for name in MEASURES:
        expected = getattr(reduced.influence(X, y), name)
        assert_allclose(getattr(model.influence(more, y), name), expected, rtol=1e-8)
    assert_allclose(model.predict_interval(more), reduced.predict_interval(X), rtol=1e-8)
    more[3, 3] += 1e-4
    with pytest.warns(RankWarning, match="1 of 60 rows"):
        assert np.argwhere(np.isnan(model.predict_interval(more))).tolist() == [[3, 0], [3, 1]]


def test_a_solve_that_was_put_off_warns_once():
    model = LinearRegression().partial_fit(np.column_stack([X, X]), y)
    with pytest.warns(RankWarning):
        model.summary()
    assert model.summary().df_residual == 56


@pytest.mark.parametrize("p", [1, 40])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_no_column_varies(fit_intercept, p):
    zeros = np.zeros((60, p))
    model = fit_dependent(zeros, y, fit_intercept=fit_intercept)
    for kind in KINDS:
        summary = model.summary(zeros, y, **options(kind, GROUPS, 2))
        assert says(summary, "No column of X varies")
        assert np.isnan(summary.f_statistic)
        assert summary.r_squared == 0
    assert_allclose(model.influence(zeros, y).leverage, fit_intercept / 60)
    mean, dof = fit_intercept * y.mean(), 60 - fit_intercept
    margin = t_quantile(0.975, dof) * np.sqrt(((y - mean) ** 2).sum() / dof)
    margin *= np.sqrt(1 + fit_intercept / 60)
    assert_allclose(model.predict_interval(zeros[:1])[0], [mean - margin, mean + margin])
    if fit_intercept:
        assert model.summary().std_errors[0] == pytest.approx(y.std(ddof=1) / np.sqrt(60))


def test_leverage_one():
    more = np.column_stack([X, np.arange(60) == 9])
    model = LinearRegression().fit(more, y)
    for kind in ("HC2", "HC3"):
        summary = model.summary(more, y, cov=kind)
        assert says(summary, "leverage 1")
        assert np.isnan([*summary.std_errors, *summary.p_values, summary.f_statistic]).all()
    others = np.delete(X, 9, axis=0), np.delete(y, 9)
    expected = by_definition(*others).errors["HC0"]
    assert_allclose(model.summary(more, y, cov="HC0").std_errors[:4], expected, rtol=1e-10)
    influence = model.influence(more, y)
    assert influence.leverage[9] == pytest.approx(1)
    assert np.flatnonzero(np.isnan(influence.cooks_distance)).tolist() == [9]
    assert np.flatnonzero(np.isnan(influence.studentized_residuals)).tolist() == [9]


@pytest.mark.parametrize("kind", ["classical", "HC1"])
def test_an_exact_fit_finds_no_effect_in_rounding(kind):
    whole = np.round(10 * X)
    exact = 3 + whole[:, 0]
    model = LinearRegression().fit(whole, exact)
    summary = model.summary(whole, exact, cov=kind)
    assert says(summary, "The fit is exact")
    assert_array_equal(summary.p_values, [0, 0, np.nan, np.nan])
    assert (summary.sigma, summary.r_squared, summary.log_likelihood) == (0, 1, np.inf)
    assert np.isnan(model.influence(whole, exact).studentized_residuals).all()


@pytest.mark.parametrize("target", [1e6 + X[:, 0], X[:, 0] + 1e-14 * y])
def test_residuals_near_rounding_are_noted(target):
    assert says(LinearRegression().fit(X, target).summary(), "rounding of the data")


def test_a_constant_target():
    summary = LinearRegression().fit(X, np.full(60, 0.1), w).summary()
    assert says(summary, "y does not vary")
    assert np.isnan([summary.r_squared, summary.adj_r_squared, summary.f_statistic]).all()


def test_too_few_groups():
    model = LinearRegression().fit(X, y)
    one = model.summary(X, y, cov="cluster", groups=np.zeros(60))
    assert says(one, "at least two groups")
    assert np.isnan(one.std_errors).all()
    three = model.summary(X, y, cov="cluster", groups=GROUPS % 3)
    assert says(three, "F is undefined")
    assert np.isnan(three.f_statistic)
    assert_allclose(three.std_errors, by_definition(X, y, groups=GROUPS % 3).errors["cluster"])


def test_two_keys_are_not_mistaken_for_two_way_clustering():
    model = LinearRegression().fit(X, y)
    panel = pd.DataFrame({"firm": GROUPS, "year": np.arange(60) // 6})
    with pytest.warns(UserWarning, match="no two-way clustering"):
        summary = model.summary(X, y, cov="cluster", groups=panel)
    assert says(summary, "60 groups of combined keys")
    assert_allclose(summary.std_errors, model.summary(X, y, cov="HC1").std_errors, rtol=1e-12)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_r_squared_about_zero_is_noted(fit_intercept):
    summary = LinearRegression(fit_intercept=fit_intercept).fit(X, y).summary()
    assert says(summary, "against zero") != fit_intercept


def test_a_dummy_for_each_cluster_leaves_nothing_to_measure():
    dummies = np.eye(6)[GROUPS, 1:]
    summary = LinearRegression().fit(dummies, y).summary(dummies, y, cov="cluster", groups=GROUPS)
    assert says(summary, "No robust error")
    assert np.isnan([*summary.p_values, summary.f_statistic]).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X[1:], y[1:], w[1:]), "59 rows of positive weight, and the fit had 60"),
        ((X, y, changed(w, 5, 0)), "59 rows"),
        ((X, y, None), "weights add up to 60,"),
        ((X, y, 2 * w), "weights add up"),
        ((X, y[::-1], w), "residuals have norm"),
        ((2 * X, y, w), "leverages add up"),
        ((X[:, :2], y, w), "2 features"),
        ((X, np.column_stack([y, y]), w), "one target"),
        ((changed(X, 5, np.nan), y, w), "X at row 5, column 0 is missing"),
        ((X, changed(y, 5, np.inf), w), "y at row 5 is infinite"),
        ((X, y, changed(w, 5, -1)), "sample_weight at row 5 is negative"),
    ],
)
def test_other_data_is_refused(data, message):
    model = LinearRegression().fit(X, y, w)
    with pytest.raises(ValueError, match=message):
        model.influence(*data)
    for kind in KINDS:
        with pytest.raises(ValueError, match=message):
            model.summary(*data, **options(kind, GROUPS[: len(data[1])], 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cov": "hc3"}, "cov must be one of"),
        ({"cov": "HC3", "X": None, "y": None}, "needs the training data"),
        ({"y": None}, "both X and y"),
        ({"level": 95}, "level"),
        ({"level": 0}, "level"),
        ({"cov": "cluster"}, "needs groups"),
        ({"groups": GROUPS}, "groups is used only"),
        ({"cov": "cluster", "groups": GROUPS[1:]}, "groups has 59"),
        ({"cov": "cluster", "groups": changed(GROUPS * 1.0, 5, np.nan)}, "groups at row 5"),
        ({"cov": "cluster", "groups": np.zeros((60, 2))}, "groups"),
        (
            {"X": pd.DataFrame(X), "cov": "cluster", "groups": pd.Series(GROUPS)[::-1]},
            "index of groups",
        ),
        ({"X": "HC3"}, r"summary\(X, y, cov='HC3'\)"),
        ({"cov": "HAC"}, "needs max_lag"),
        ({"cov": "HC0", "max_lag": 1}, "max_lag is used only"),
        ({"cov": "HAC", "max_lag": -1}, "max_lag must be an integer"),
        ({"cov": "HAC", "max_lag": 1.5}, "max_lag must be an integer"),
        ({"cov": "HAC", "max_lag": 60}, "less than the number of rows"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit(X, y).summary(**{"X": X, "y": y, **arguments})


def test_bad_new_rows():
    with pytest.raises(ValueError, match="X at row 5"):
        LinearRegression().fit(X, y).predict_interval(changed(X, 5, np.nan))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.summary(),
        lambda model: model.log_likelihood_,
        lambda model: model.predict_interval(X),
        lambda model: model.influence(X, y),
    ],
)
def test_inference_needs_a_fit_of_one_target(call):
    with pytest.raises(NotFittedError):
        call(LinearRegression())
    model = LinearRegression().fit(X, np.column_stack([y, w]))
    with pytest.raises(ValueError, match="one target"):
        call(model)
    assert "log_likelihood_" not in dict(inspect.getmembers(model))


def test_a_wide_fit():
    wide, target, _ = noisy_line(20, 300)
    assert says(fit_dependent(wide, target).summary(), "no residual degrees of freedom")
    repeated = fit_dependent(np.vstack([wide, wide]), np.r_[target - 1, target + 1]).summary()
    assert (repeated.df_residual, repeated.sigma) == (20, pytest.approx(np.sqrt(2)))
    with pytest.raises(ValueError, match="kept no moments"):
        fit_dependent(*noisy_line(5, 6000)[:2]).summary()
