"""Other rows are coded as those of the fit were, also after a pickle."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from tests.support.pickles import stored_layout


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=6):b + poly(z, 3)",
        "cr(x, df=4) + cc(z, df=4)",
        "cr(x, df=4, constraints='center') + scale(z) * C(a, Sum)",
        "I(center(x) * center(x)) + poly(scale(z), 2)",
        "I((x - x.mean())**2) + I(z / np.abs(z).max())",
        "C(np.digitize(x, np.quantile(x, [0.3, 0.6])))",
        "I((day - day.min()).dt.days**2) + x.map(lambda value: np.log(value))",
        "C(day) + band",
    ],
)
def test_state_is_learned_once_and_survives_a_pickle(table, terms):
    table["day"] = pd.Timestamp("2020-01-01", tz="Europe/Oslo") + pd.to_timedelta(table.k, "D")
    table["band"] = pd.cut(table.z, 3)
    fit = fastlr.fit_formula(f"log(y + 9) ~ {terms}", table, sample_weight="w")
    pickled = pickle.dumps(fit)
    stored_layout(pickled)
    loaded, fitted = pickle.loads(pickled), fit.predict()
    for rows in ([5], [90, 3, 3, 41]):
        assert_allclose(
            loaded.predict(table.drop(columns="y").iloc[rows]), fitted[rows], rtol=1e-12
        )
    assert_array_equal(loaded.summary().std_errors, fit.summary().std_errors)
    assert_array_equal(loaded.summary(table, cov="HC3").t_values, fit.summary(cov="HC3").t_values)
    assert fastlr.anova(loaded).equals(fastlr.anova(fit))


def test_a_pickle_holds_no_rows(table):
    many = pd.concat([table] * 50, ignore_index=True)
    fit = fastlr.fit_formula("y ~ bs(x, df=4) + a", many, sample_weight=many.w)
    assert len(pickle.dumps(fit)) < len(many)
    loaded = pickle.loads(pickle.dumps(fit))
    with pytest.raises(ValueError, match="pass data"):
        loaded.predict()
    with pytest.raises(ValueError, match="name of a column"):
        loaded.influence(many)


@pytest.mark.parametrize(
    "term", ["x.rank()", "np.cumsum(x)", "I(k - k.mode()[0])", "C(x.rank() > 9)"]
)
def test_a_term_that_depends_on_other_rows_is_refused(table, term):
    with pytest.raises(ValueError, match="depends on the other rows"):
        fastlr.fit_formula(f"y ~ {term}", table)


def test_knots_and_centres_come_from_the_rows_that_are_left(table):
    formula = "y ~ bs(x, df=5) + center(z) + a"
    expected = fastlr.fit_formula(formula, table[2:], sample_weight="w")
    table.loc[0, ["y", "x", "z", "a"]] = np.nan, 3.0, 1e6, "only without y"
    table.loc[1, ["w", "x", "z", "a"]] = 0.0, np.inf, np.nan, "only without weight"
    fit = fastlr.fit_formula(formula, table, sample_weight="w")
    assert (fit.names, fit.n_obs, fit.n_dropped) == (expected.names, len(table) - 2, 1)
    assert_array_equal(fit.coefficients, expected.coefficients)


def test_results_have_an_entry_for_each_row(table):
    table.loc[0, "y"], table.loc[1, "a"] = np.nan, None
    table.loc[2, ["w", "x"]] = 0.0  # its logarithm is no error, since the row is absent
    fit = fastlr.fit_formula("y ~ log(x) + a", table, sample_weight="w")
    rest = table[3:]
    X = np.c_[np.log(rest.x), rest.a == "north", rest.a == "west"]
    model = fastlr.LinearRegression().fit(X, rest.y, rest.w)

    assert_array_equal(np.isnan(fit.predict()[:4]), [False, True, True, False])
    assert_allclose(fit.residuals(), np.r_[[np.nan] * 3, rest.y - model.predict(X)])
    assert_allclose(fit.predict_interval()[3:], model.predict_interval(X, sample_weight=rest.w))
    assert_array_equal(fit.predict_interval(rest, sample_weight="w"), fit.predict_interval()[3:])
    for name, values in vars(model.influence(X, rest.y, rest.w)).items():
        assert_allclose(getattr(fit.influence(), name), np.r_[[np.nan] * 3, values])
    assert fit.predict(table[:0]).shape == (0,)
    assert np.isnan(fit.predict_interval(table[1:2], kind="confidence")).all()
    with pytest.raises(ValueError, match=r"'log\(x\)' is infinite \(-inf\) at row 2"):
        fit.predict(table.copy())
    with pytest.raises(ValueError, match="needs the sample_weight"):
        fit.predict_interval(rest)
    with pytest.raises(ValueError, match=r"row 1 \(index '4'\) must be positive"):
        fit.predict_interval(rest[:2], sample_weight=[1, 0])


def test_unseen_levels_and_cells_give_nan_and_one_warning(table):
    with pytest.warns(fastlr.RankWarning):
        fit = fastlr.fit_formula("y ~ a * b + C(k)", table[(table.a != "west") | (table.b != "u")])
    new = {"a": ["east", "south", "west", "west"], "b": ["u", "u", "u", "v"], "k": [1, 1, 1, 9]}
    with pytest.warns(UserWarning, match="'south'.* 9.*'west', 'u'") as caught:
        predicted = fit.predict(new)
    assert_array_equal(np.isnan(predicted), [False, True, True, True])
    assert [each.filename for each in caught] == [__file__]


def test_without_any_penalty_an_unseen_level_has_no_answer(table):
    fit = fastlr.fit_formula("y ~ a", table, fastlr.GradientDescent())
    with pytest.warns(UserWarning, match="has not seen"):
        assert np.isnan(fit.predict({"a": ["south"]}))


def test_levels_are_matched_by_value(table):
    fit = fastlr.fit_formula("y ~ a + k", table.astype({"k": "category"}))
    new = (
        table[:9]
        .astype({"k": float})
        .assign(a=lambda f: pd.Categorical(f.a, ["west", "north", "east"]))
    )
    assert_array_equal(fit.predict(new), fit.predict()[:9])


def test_under_a_penalty_a_level_in_another_form_is_not_silently_new(table):
    fit = fastlr.fit_formula("y ~ a + C(k)", table, fastlr.Ridge())
    assert_array_equal(fit.predict(table.astype({"k": str})), fit.predict())
    with pytest.warns(UserWarning, match="letter case.*'East '"):
        fit.predict({"a": ["East "], "k": [1]})


def test_a_b_spline_is_extended_with_a_warning():
    x = np.linspace(0, 1, 30)
    fit = fastlr.fit_formula("y ~ bs(x, df=5)", {"x": x, "y": x**3})
    with pytest.warns(UserWarning, match="beyond the range") as caught:
        assert_allclose(fit.predict({"x": [0.5, 2]}), [0.125, 8])
    assert caught[0].filename == __file__


def test_a_cubic_spline_does_not_repeat_the_intercept(table):
    reduced, whole = (fastlr.fit_formula(f"y ~ {c} + cr(x, df=4)", table) for c in (1, 0))
    assert len(reduced.names) == len(whole.names) == 4
    assert_allclose(reduced.predict(), whole.predict())


def test_clusters_by_name_or_as_labels(table):
    table.loc[0, ["x", "a"]] = np.nan, None
    fit, rest = fastlr.fit_formula("y ~ x", table), table[1:]
    model = fastlr.LinearRegression().fit(rest[["x"]], rest.y)
    one = model.summary(rest[["x"]], rest.y, cluster=rest.k).std_errors
    two = model.summary(rest[["x"]], rest.y, cluster=rest[["k", "a"]]).std_errors
    for cluster in ("k", ["k"], table.k, list(table.k.astype(str))):
        assert_allclose(fit.summary(cluster=cluster).std_errors, one)
    for cluster in (["k", "a"], table[["k", "a"]], [table.k, table.a], table[["k", "a"]].values):
        assert_allclose(fit.summary(cluster=cluster).std_errors, two)
    for cluster in (table.set_index(["k", "a"]).index, table[["k", "a"]].values.tolist()):
        assert_allclose(fit.summary(cluster=cluster).std_errors, two)
    with pytest.raises(ValueError, match="'gap' is missing at row 7"):
        fit.summary(table.assign(gap=table.k.mask(table.index == 7)), cluster="gap")
    with pytest.raises(ValueError, match="120 rows, but cluster has 119"):
        fit.summary(cluster=rest.k.to_numpy())


def test_other_data_is_not_taken_for_the_training_data(table):
    fit = fastlr.fit_formula("y ~ x + a", table)
    with pytest.raises(ValueError, match="not the training data"):
        fit.summary(table[1:], cov="HC1")
    table["y"] += table.z  # the fit holds no copy, so it sees this
    with pytest.raises(ValueError, match="not the data that the model was fitted on"):
        fit.influence()


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x + a", "y ~ 0 + x"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_bootstrap_sample_is_not_the_training_data(table, formula, weights):
    fit = fastlr.fit_formula(formula, table, sample_weight=weights)
    signs = np.random.default_rng(0).choice([-1, 1], len(table))
    other = table.assign(y=fit.predict() + signs * fit.residuals())
    for call in (fit.influence, lambda data: fit.summary(data, cluster="k")):
        with pytest.raises(ValueError, match="another mean or spread"):
            call(other)
