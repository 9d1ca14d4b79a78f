"""What a fit with absorbed effects gives, against the same model with a dummy for every level."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr import fit_formula
from tests.effects.panels import dummies, graph, with_values
from tests.support.pickles import stored_layout

TABLE = with_values(graph("random", 30))
TABLE = TABLE.assign(w=np.random.default_rng(3).uniform(0.5, 2, 120), g=list("uvw") * 40)
FORMULA, DUMMIES = "y ~ x + z + g | b + a + c", "y ~ x + z + g + C(b) + C(a) + C(c)"


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_summary_is_that_of_dummies(weights):
    fit, full = (fit_formula(each, TABLE, sample_weight=weights) for each in (FORMULA, DUMMIES))
    assert fit.names == full.names[1:5] and full.effects == {}
    crossed = np.arange(120) % 17
    for options in ({}, {"cov": "HC1"}, {"cov": "HAC", "max_lag": 3}, {"cluster": crossed}):
        found, expected = fit.summary(**options), full.summary(**options)
        assert_allclose(found.to_frame(), expected.to_frame()[1:5], rtol=1e-8)
        assert_allclose(found.f_statistic, expected.test(fit.names).f_statistic, rtol=1e-9)
        assert_allclose(found.test("g").p_value, expected.test("g").p_value, rtol=1e-9)
    for name in ("rss", "sigma", "sigma_mle", "r_squared", "adj_r_squared", "bic", "df_residual"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-11, err_msg=name)
    alone = fit_formula("y ~ 1 | a + b + c", TABLE, sample_weight=weights).summary()
    assert_allclose(found.within_r_squared, 1 - found.rss / alone.rss, rtol=1e-11)
    assert "Within R-squared" in repr(found) and "a (30 levels)" in repr(found)
    assert np.isnan(expected.within_r_squared)

    new = TABLE.assign(a=TABLE.a[::-1].to_numpy(), x=1.5).drop(columns="y")
    assert_allclose(fit.predict(new), full.predict(new), rtol=0, atol=1e-9)
    assert list(fit.effects) == ["b", "a", "c"]
    parts = [fit.effects[name][TABLE[name]].to_numpy() for name in "bac"]
    X = np.column_stack([TABLE.x, TABLE.z, TABLE.g == "v", TABLE.g == "w"])
    assert_allclose(sum(parts) + X @ fit.coefficients, full.predict(), rtol=0, atol=1e-9)
    assert_allclose(np.average(parts[1:], 1, weights and TABLE.w), 0, atol=1e-13)


def test_effects_that_are_nested_in_a_cluster_do_not_count():
    clusters = TABLE.a // 2
    found, full = (fit_formula(f, TABLE).summary(cluster=clusters) for f in (FORMULA, DUMMIES))
    ratio = full.df_residual / (full.df_residual + 29)
    assert_allclose(found.covariance, full.covariance[1:5, 1:5] * ratio, rtol=1e-8)


def test_anova():
    fits = [fit_formula(f, TABLE) for f in ("y ~ x", "y ~ x | a", "y ~ x | b + a + c", FORMULA)]
    full = ["y ~ x", "y ~ x + C(a)", "y ~ x + C(a) + C(b) + C(c)", DUMMIES]
    assert_allclose(fastlr.anova(*fits), fastlr.anova(*(fit_formula(f, TABLE) for f in full)))
    sequential = fastlr.anova(fit_formula("y ~ C(b) + C(a) + C(c) + x + z + g", TABLE))
    assert_allclose(fastlr.anova(fits[-1]), sequential[3:])
    with pytest.raises(ValueError, match="different rows"):
        fastlr.anova(fits[1], fit_formula(FORMULA, TABLE.assign(y=TABLE.y + TABLE.a)))


def test_ridge_leaves_the_effects_free():
    X = np.column_stack([TABLE.x, TABLE.z, dummies(TABLE, "g").toarray()])
    A = np.column_stack([X, *(dummies(TABLE, name).toarray()[:, 1:] for name in "abc")])
    R, alphas = np.eye(5, A.shape[1]), [0.1, 3.0, 100.0]
    for ours, theirs in [
        (fastlr.Ridge(7.0), fastlr.Tikhonov(7.0, R=R)),
        (fastlr.RidgeCV(alphas, criterion="gcv"), fastlr.TikhonovCV(alphas, R=R, criterion="gcv")),
        (fastlr.RidgeCV(criterion="gcv"), fastlr.TikhonovCV(R=R, criterion="gcv")),
    ]:
        fit, full = (
            fit_formula(FORMULA, TABLE, ours, sample_weight="w"),
            theirs.fit(A, TABLE.y, TABLE.w),
        )
        rtol = 1e-5 if getattr(ours, "alphas", 0) is None else 1e-9
        assert_allclose(fit.coefficients, full.coef_[:5], rtol=rtol)
        assert_allclose(fit.predict(), full.predict(A), rtol=0, atol=10 * rtol)
        assert_allclose(fit.estimator.effective_dof_, full.effective_dof_, rtol=rtol)
        found, expected = fit.summary(), full.summary()
        assert_allclose(found.std_errors, expected.std_errors[1:6], rtol=10 * rtol)
        assert_allclose(found.adj_r_squared, expected.adj_r_squared, rtol=rtol)
        if getattr(ours, "alphas", None):
            assert_allclose(fit.estimator.cv_errors_, full.cv_errors_, rtol=1e-10)


def test_a_penalty_gives_an_explained_regressor_zero():
    fit = fit_formula("y ~ x + sqrt(b) | a + b", TABLE, fastlr.Ridge(1e-20))
    assert_allclose(fit.coefficients, [*fit_formula("y ~ x | a + b", TABLE).coefficients, 0])
    assert "Without an intercept" not in repr(fit.summary())


def test_singletons_are_dropped_until_none_is_left():
    """Each row of the tail is alone only once the next is gone. Absent rows keep none company."""
    steps = np.arange(50_000)
    tail = pd.DataFrame({"a": 100 + steps // 2, "b": 99 + (steps + 1) // 2, "c": 0, "w": 1.0})
    tail.loc[0, "b"] = 0
    absent = tail[-1:].assign(w=0.0)
    table = pd.concat([tail, absent, TABLE], ignore_index=True).fillna(
        {"x": 1, "y": 2, "z": 3, "g": "new"}
    )
    table.loc[len(table)] = table.iloc[-1].replace(TABLE.x[119], np.nan)
    fit, expected = (fit_formula(FORMULA, each, sample_weight="w") for each in (table, TABLE))
    assert (fit.n_obs, fit.n_dropped, fit.names) == (120, 50_001, expected.names)
    found = fit.summary(cluster="b")
    assert_allclose(found.to_frame(), expected.summary(cluster="b").to_frame(), rtol=1e-9)
    assert found.n_dropped == 50_001 and "alone in a level: 50,000" in repr(found)
    assert_array_equal(np.flatnonzero(~np.isnan(fit.residuals())), 50_001 + np.arange(120))


LABELS = {
    "text": lambda codes: "firm " + codes.astype(str),
    "numbers as text": lambda codes: codes.astype(str),
    "floats": lambda codes: codes / 3,
    "huge integers": lambda codes: codes + 2**60,
    "dates": lambda codes: pd.to_datetime(codes, unit="D"),
    "days": lambda codes: pd.to_datetime(codes, unit="D").dt.date,
    "zoned times": lambda codes: pd.to_datetime(codes, unit="h", utc=True).dt.tz_convert("CET"),
    "categories": lambda codes: pd.Categorical(codes.astype(str), [*map(str, range(99, -1, -1))]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_levels_of_any_type_survive_a_pickle(kind):
    table = TABLE.assign(a=LABELS[kind](TABLE.a), d=LABELS[kind](TABLE.b % 2))
    fit = fit_formula("y ~ x | a + g:d", table, sample_weight="w")
    plain = TABLE.assign(e=TABLE.g + (TABLE.b % 2).astype(str))
    expected = fit_formula("y ~ x | a + e", plain, sample_weight="w")
    stored_layout(pickled := pickle.dumps(fit))
    loaded, reversed_ = pickle.loads(pickled), pl.from_pandas(table[::-1])
    assert_allclose(loaded.predict(reversed_)[::-1], expected.predict())
    assert_allclose(loaded.predict(table[5:8]), expected.predict()[5:8])
    found = loaded.summary(reversed_, cluster="b")
    assert_allclose(found.to_frame(), expected.summary(cluster="b").to_frame(), rtol=1e-8)
    assert repr(loaded.summary()) == repr(fit.summary())
    assert_allclose(loaded.effects["a"][table.a], expected.effects["a"][TABLE.a])
    assert loaded.effects["g:d"].index.names == ["g", "d"]
    assert_allclose(
        loaded.effects["g:d"][table.g[0], table.d[0]], expected.effects["e"][plain.e[0]]
    )


def test_predictions_that_the_data_does_not_determine():
    table = with_values(graph("pieces", 12))
    fit = fit_formula("y ~ x | a + b", table)
    new = pd.DataFrame({"x": 0.0, "a": [0, 0, 99, None, 11], "b": [1, 7, 1, 1, 7]})
    with pytest.warns(
        UserWarning, match=r"levels of 'a' that the fit has not seen.* link"
    ) as caught:
        found = fit.predict(new)
    assert len(caught) == 1
    assert_array_equal(np.isnan(found), [False, True, True, True, False])
    assert np.isnan(fit.predict(new[3:4])).all()


@pytest.mark.parametrize("third", ["", " + c"])
def test_no_two_of_many_pieces_pass_for_linked(third):
    rows = np.random.default_rng(0).permutation(3600)
    table = with_values({"a": rows // 3, "b": rows // 6 * 2 + rows % 2, "c": rows % 5})
    fit = fit_formula(f"y ~ x | b + a{third}", table)
    first, second = np.divmod(np.arange(600**2), 600)
    with pytest.warns(UserWarning, match="link"):
        found = fit.predict({"x": 0.0 * first, "a": 2 * first, "b": 2 * second, "c": first % 5})
    assert_array_equal(np.isnan(found), first != second)


def test_the_effects_count_in_a_bounded_ridge():
    bounded = fit_formula("y ~ x + z | a + b", TABLE, fastlr.Ridge(3.0, bounds=(0, 9))).estimator
    free = fit_formula("y ~ x | a + b", TABLE, fastlr.Ridge(3.0)).estimator
    assert_allclose(bounded.coef_, [*free.coef_, 0])
    assert_allclose(bounded.effective_dof_, free.effective_dof_)


def test_an_explained_regressor_is_nan_beside_an_active_bound():
    bounded = fastlr.LinearRegression(bounds=(0, 0.25))
    with pytest.warns(fastlr.RankWarning, match=r"explain column 'sqrt\(b\)'"):
        fit = fit_formula("y ~ x + z + sqrt(b) | a + b", TABLE, bounded)
    assert_array_equal(fit.coefficients, [0.25, 0, np.nan])


@pytest.mark.parametrize("n_singletons", [0, 1])
def test_a_table_that_is_edited_after_the_fit(n_singletons):
    table = pd.concat([TABLE[:n_singletons].assign(a=99), TABLE], ignore_index=True)
    fit = fit_formula(FORMULA, table, sample_weight="w")
    expected = fit.summary(table.copy(), cluster="b").covariance
    assert_allclose(fit.summary(cluster="b").covariance, expected, rtol=1e-9)
    for name in table:
        table[name] = table[name].to_numpy()[::-1]
    assert_allclose(fit.summary(cluster="b").covariance, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "value"), [("x", 5.0), ("x", np.nan), ("y", np.nan), ("g", None), ("w", 0.0)]
)
def test_a_changed_value_is_noticed(name, value):
    table = TABLE.copy()
    fit = fit_formula(FORMULA, table, sample_weight="w")
    table.loc[7, name] = value
    with pytest.raises(ValueError, match=r"not the (training )?data"):
        fit.summary(cluster="b")


def test_no_rows_can_be_added():
    model, X = fit_formula("y ~ x | a", TABLE).estimator, TABLE[["x"]]
    plain = fastlr.LinearRegression(**model.get_params()).fit(X, TABLE.y)
    for call, arguments in [
        (model.partial_fit, (X, TABLE.y)),
        (model.merge, (plain,)),
        (plain.merge, (model,)),
    ]:
        with pytest.raises(ValueError, match="would change the effects"):
            call(*arguments)


def test_forms_of_the_formula():
    table = TABLE[["y", "x", "z", "a", "b"]]
    expected = fit_formula("y ~ x + z | a + b", table).coefficients
    for formula in ("y ~ . | a + b", "y ~ 0 + x + z | C(a) + I(b + 1)", "y ~ x + z | b + a + b"):
        assert_allclose(fit_formula(formula, table).coefficients, expected, rtol=1e-11)


def test_fits_that_leave_nothing():
    flat = fit_formula("y ~ x | a + b", TABLE.assign(y=np.sqrt(TABLE.a) + TABLE.b)).summary()
    assert (flat.rss, flat.r_squared, flat.coefficients[0]) == (0, 1, 0)
    assert "The effects explain y" in repr(flat)
    exact = TABLE.assign(y=TABLE.x / 3 + 1e3 * np.sqrt(TABLE.a + 1) + 1e3 * np.sqrt(TABLE.b))
    found = fit_formula("y ~ x | a + b", exact).summary(cov="HC1")
    assert_allclose([found.coefficients[0], found.std_errors[0]], [1 / 3, 0], rtol=0, atol=1e-11)
    one_firm = fit_formula("y ~ I(x * (a == 0)) | a", TABLE).summary(cluster="a")
    assert np.isnan(one_firm.std_errors).all() and one_firm.df_residual == 89
    fit = fit_formula("y ~ x | a + I(a + 1) + I(a + 2) + I(a + 3) + I(a + 4)", TABLE)
    for summary in (fit.summary(), fit.summary(cov="HC1"), fit.summary(cluster="b")):
        assert summary.df_residual < 0 < summary.rss and np.isnan(summary.test("x").p_value)
        assert "no residual degrees of freedom" in " ".join(repr(summary).split())


@pytest.mark.parametrize(
    ("formula", "estimator", "message"),
    [
        ("y ~ x | a | b", None, "several bars"),
        ("y ~ x | 1", None, "must name the effects"),
        ("y ~ x | .", None, "must name the effects"),
        ("y ~ x | y", None, "on both sides"),
        ("y ~ x | firm", None, "no column 'firm'"),
        ("y ~ x | a + z", None, "No row is left.*'z' has 120 levels"),
        ("y + z ~ x | a", None, "one target"),
        ("y ~ I(x * 1e-170) | a", None, "Change its units"),
        ("I(y * 1e170) ~ x | a", None, "the target are not"),
        ("y ~ x | a", fastlr.RidgeCV(), 'criterion="gcv"'),
        ("y ~ x | a", fastlr.RidgeCV(criterion="reml"), "degrees of freedom. Got 'reml'"),
        ("y ~ x | a", fastlr.Loess(), "Loess cannot absorb"),
    ],
)
def test_refused_fits(formula, estimator, message):
    with pytest.raises(ValueError, match=message):
        fit_formula(formula, TABLE, estimator)


def test_refused_methods():
    fit = fit_formula(FORMULA, TABLE)
    for cov in ("HC2", "HC3"):
        with pytest.raises(ValueError, match=f"{cov} needs each row's leverage"):
            fit.summary(cov=cov)
    for method in (fit.influence, fit.predict_interval):
        with pytest.raises(ValueError, match="absorbed effects"):
            method()
    for other in (TABLE[1:], TABLE.assign(y=TABLE.z), TABLE.assign(a=TABLE.a // 2)):
        with pytest.raises(ValueError, match=r"not the (training )?data"):
            fit.summary(other, cov="HC1")
