"""Declared categories, against our own fit on dummy columns."""

import copy
import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr import GradientDescent, LinearRegression, Ridge, RidgeCV, Tikhonov, TikhonovCV
from fastlr._input.design import categorical, descent_by_blocks
from tests.categories.tables import as_arrow, as_polars, dummies, in_sorted_order, table
from tests.compatibility.record import PICKLES
from tests.support.memory import peak_bytes
from tests.support.pickles import stored_layout

R = fastlr.difference_matrix(10)
MODELS = {
    "least squares": LinearRegression,
    "ridge": lambda: Ridge(3.0),
    "tikhonov": lambda: Tikhonov(2.0, R=R, prior=np.arange(10.0)),
    "loo": lambda: RidgeCV([0.1, 1, 10]),
    "gcv": lambda: TikhonovCV([0.1, 1, 10], R=R, criterion="gcv"),
    "folds": lambda: RidgeCV([0.1, 1, 10], cv=3),
}


@pytest.mark.parametrize("offset", [0.0, 1e7])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_closed_forms(name, weighted, offset):
    X, y, weights = table(offset=offset)
    Y, weights = np.column_stack([y, y**2]), weights if weighted else None
    D = dummies(X, drop_first=name == "least squares")
    ours, expected = MODELS[name]().fit(X, Y, weights), MODELS[name]().fit(D, Y, weights)
    assert_allclose(ours.coef_, expected.coef_, rtol=1e-11)
    assert_allclose(ours.intercept_, expected.intercept_, rtol=1e-11)
    assert_allclose(getattr(ours, "cv_errors_", 0), getattr(expected, "cv_errors_", 0), rtol=1e-7)
    assert_allclose(ours.predict(X), expected.predict(D), atol=1e-5 if offset else 1e-11)
    assert ours.score(X, Y, weights) == pytest.approx(expected.score(D, Y, weights))


@pytest.mark.parametrize("batch_size", [None, 16])
def test_descent(batch_size):
    X, y, weights = table()
    model = GradientDescent(alpha=3.0, batch_size=batch_size, tol=1e-9, random_state=0)
    model.fit(X, y, weights)
    assert_allclose(model.coef_, Ridge(3.0).fit(dummies(X), y, weights).coef_, atol=1e-5)


@pytest.mark.parametrize("learning_rate", ["auto", 0.01])
@pytest.mark.parametrize("batch_size", [None, 1, 7])
def test_descent_by_blocks(batch_size, learning_rate, monkeypatch):
    X, y, weights = table()
    model = GradientDescent(alpha=3.0, batch_size=batch_size, learning_rate=learning_rate)
    model.set_params(max_iter=4, tol=None, random_state=0)
    expected = copy.copy(model).fit(X, y, weights).partial_fit(X, y, n_rows=600)
    monkeypatch.setattr(categorical, "_MOST_KEPT_ENTRIES", 0)
    monkeypatch.setattr(descent_by_blocks, "_LEAST_ROWS", 100)
    monkeypatch.delattr(categorical.CategoricalDesign, "_compressed")
    model.fit(X, y, weights).partial_fit(X, y, n_rows=600)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-8)
    assert_allclose(model.loss_curve_, expected.loss_curve_, rtol=1e-8)


def test_names():
    X, y, _ = table()
    model = LinearRegression().fit(X, y)
    names = ["x", "city[T.Bern]", "city[T.Lima]", "city[T.Agra]", "z"]
    assert list(model.coef_names_) == [*names, "size[T.2]", "size[T.3]", "size[T.4]"]
    assert (model.n_features_in_, list(model.feature_names_in_)) == (4, list(X))
    assert list(model.summary().names[1:]) == list(model.coef_names_)
    names = LinearRegression(fit_intercept=False).fit(X, y).coef_names_
    assert list(names[[1, 2, 6]]) == ["city[Oslo]", "city[Bern]", "size[T.2]"]
    assert list(Ridge().fit(X, y).coef_names_[[1, 6]]) == ["city[Oslo]", "size[1]"]
    assert list(Ridge().fit(X[["x", "z"]], y).coef_names_) == ["x", "z"]
    assert not hasattr(Ridge(), "coef_names_")


@pytest.mark.parametrize("name", ["LinearRegression", "RidgeCV", "GradientDescent"])
def test_names_of_a_released_pickle(name):
    model = pickle.loads((PICKLES / "format_1" / f"{name}.pickle").read_bytes())
    numbered = [f"x{j}" for j in range(model.coef_.shape[-1])]
    assert list(model.coef_names_) == list(getattr(model, "feature_names_in_", numbered))


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("convert", [as_polars, as_arrow])
def test_other_libraries(convert, is_declared):
    X, y, _ = table()
    frame = convert(X, is_declared)
    ours = LinearRegression().fit(frame, y)
    expected = LinearRegression().fit(X if is_declared else in_sorted_order(X), y)
    assert_array_equal(ours.coef_names_, expected.coef_names_)
    assert_array_equal(ours.coef_, expected.coef_)
    assert_allclose(ours.predict(convert(X, not is_declared)), expected.predict(X))


def test_inference():
    X, y, weights = table()
    D = dummies(X, drop_first=True)
    ours, expected = LinearRegression().fit(X, y, weights), LinearRegression().fit(D, y, weights)
    for options in {}, {"cov": "HC1"}, {"cov": "cluster", "groups": np.arange(len(y)) % 40}:
        errors = expected.summary(D, y, weights, **options).std_errors
        assert_allclose(ours.summary(X, y, weights, **options).std_errors, errors, rtol=1e-9)
    distances = expected.influence(D, y, weights).cooks_distance
    assert_allclose(ours.influence(X, y, weights).cooks_distance, distances, rtol=1e-7)
    limits = expected.predict_interval(D, kind="confidence")
    assert_allclose(ours.predict_interval(X, kind="confidence"), limits, rtol=1e-9)


def test_predict_matches_levels_by_value():
    X, y, _ = table()
    model = LinearRegression().fit(X, y)
    text = X.astype({"city": str, "size": float})
    same = [in_sorted_order(X), text, pl.from_pandas(text), pa.Table.from_pandas(text)]
    for query in [*same, text.to_numpy(), text.to_numpy().tolist(), X.astype({"size": str})]:
        assert_array_equal(model.predict(query), model.predict(X))
    assert model.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="missing 'z'"):
        model.predict(X.drop(columns="z"))
    with pytest.raises(ValueError, match=r"has 8 features, but .* expecting 4"):
        model.predict(dummies(X, drop_first=True))


def test_unseen_levels():
    X, y, _ = table()
    query = X[:3].assign(city=["Bern", "Oslo", "Nome"])
    for model in LinearRegression(), Ridge(0.0), GradientDescent(tol=None, max_iter=1):
        with pytest.raises(ValueError, match="row 2, column 'city' has the level 'Nome'"):
            model.set_params(fit_intercept=False).fit(X[["city"]], y).predict(query[["city"]])
    model = Ridge().fit(X, y)
    D = dummies(X)[:3].copy()
    D[:, 1:5] = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert_allclose(model.predict(query), D @ model.coef_ + model.intercept_)
    with pytest.raises(ValueError, match="row 1, column 'city' is missing"):
        model.predict(query.assign(city=["Bern", None, "Nome"]))


@pytest.mark.parametrize(
    ("levels", "mistaken", "unseen"),
    [
        (["Bern", "Oslo"], 0, "Lima"),
        (["1", "2"], datetime.date(2020, 1, 1), 3),
        ([1, 2], "Bern", "3"),
        (pd.interval_range(0, 2), 0.5, pd.Interval(2, 3)),
        (pd.date_range("2020", periods=2), "2020-01-01", pd.Timestamp("2021")),
    ],
)
def test_a_value_of_another_kind_is_no_unseen_level(levels, mistaken, unseen):
    model = Ridge().fit(pd.DataFrame({"k": pd.Categorical(levels)}), [1.0, 3.0])
    assert_allclose(model.predict(pd.DataFrame({"k": [unseen]})), 2)
    with pytest.raises(ValueError, match=r"row 0, column 'k' .* another kind"):
        model.predict(pd.DataFrame({"k": [mistaken]}))


def test_rows_of_weight_zero_are_absent():
    X, y, weights = table()
    weights[X["city"] == "Oslo"] = 0
    absent = np.flatnonzero(weights == 0)
    X.loc[absent[0], "city"], X.loc[absent[1], "x"], y[absent[2]] = np.nan, np.nan, np.inf
    ours, kept = LinearRegression().fit(X, y, weights), weights > 0
    assert ours.coef_names_[1] == "city[T.Lima]"
    expected = LinearRegression().fit(dummies(X[kept], drop_first=True), y[kept], weights[kept])
    assert_allclose(ours.coef_, expected.coef_, rtol=1e-11)
    assert ours.score(X, y, weights) == pytest.approx(ours.summary(X, y, weights).r_squared)


@pytest.mark.parametrize("model", [LinearRegression, RidgeCV, GradientDescent])
def test_bad_values_are_named(model):
    X, y, weights = table()
    for column in "city", "z":
        bad = X.copy()
        bad.loc[7, column] = np.nan
        with pytest.raises(ValueError, match=f"row 7, column '{column}' is missing.*drop the row"):
            model().fit(bad, y)
    for bad, message in (0 * weights, "Every sample_weight"), (-weights, "is negative"):
        with pytest.raises(ValueError, match=message):
            model().fit(X, y, bad)
    with pytest.raises(TypeError, match=r"'city' of X.* holds text.*declare.*fit_formula"):
        model().fit(X.astype({"city": str}), y)
    with pytest.raises(TypeError, match="'size' of X holds categorical"):
        model().fit(X[["size"]].astype(int), y).predict(X[["size"]])


def test_a_factor_of_one_level():
    X, y, _ = table()
    one = X.assign(one=pd.Categorical(["a"] * len(y)))
    assert_allclose(LinearRegression().fit(one, y).coef_, LinearRegression().fit(X, y).coef_)
    assert_allclose(Ridge().fit(one, y).coef_, [*Ridge().fit(X, y).coef_, 0], rtol=1e-11)
    assert_allclose(LinearRegression().fit(one[["one"]], y).predict(one[["one"]]), y.mean())


def test_nested_factors_are_named_in_the_warning():
    X, y, _ = table()
    with pytest.warns(fastlr.RankWarning, match=r"'size\[T.4\]', 'large\[T.True\]'"):
        LinearRegression().fit(X.assign(large=pd.Categorical(X["size"] == 4)), y)


@pytest.mark.parametrize("shape", [(40, 150), (400, 150), (3000, 700)])
@pytest.mark.parametrize("columns", [["a"], ["a", "b", "x"]])
def test_many_levels(shape, columns):
    (m, n_levels), rng = shape, np.random.default_rng(0)
    a, b = map(pd.Categorical, rng.integers(0, [[n_levels], [150]], (2, m)))
    X, y = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=m)})[columns], rng.normal(size=m)
    assert_allclose(Ridge().fit(X, y).coef_, Ridge().fit(dummies(X), y).coef_, atol=1e-11)


DAYS = pd.date_range("2020-10-25", periods=3, freq="h")
KINDS = {
    "intervals": pd.cut([1, 5, 9], 3).categories,
    "times": DAYS,
    "zoned times": DAYS.tz_localize("UTC").tz_convert("Europe/Oslo"),
    "durations": DAYS - DAYS[0],
    "periods": DAYS.to_period("h"),
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    "decimals": [decimal.Decimal(text) for text in ("0.1", "0.5", "2")],
    "large integers": [2**60, 2**60 + 1, 2**60 + 2],
    "mixed": [1, "1", (1, 2)],
}


@pytest.mark.parametrize("kind", KINDS)
def test_levels_of_any_type_survive_a_plain_pickle(kind):
    X = pd.DataFrame({"k": pd.Categorical.from_codes([0, 1, 2], KINDS[kind])})
    pickled = pickle.dumps(LinearRegression().fit(X, [1, 2, 4]))
    stored_layout(pickled)
    model = pickle.loads(pickled)
    reordered = X.assign(k=X["k"].cat.reorder_categories(X["k"].cat.categories[::-1]))
    assert_allclose(model.predict(reordered), [1, 2, 4])
    if kind not in ("mixed", "intervals", "periods"):
        plain = pa.table({"k": pa.array(list(KINDS[kind]))})
        for query in plain, pl.from_arrow(plain), plain.to_pandas():
            assert_allclose(model.predict(query), [1, 2, 4])


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(), RidgeCV([1, 2], criterion="gcv"), GradientDescent()]
)
def test_memory_is_that_of_the_codes(model):
    rng, m = np.random.default_rng(0), 200_000
    a, b = map(pd.Categorical, rng.integers(0, 60, (2, m)))
    X, y = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=m)}), rng.normal(size=m)
    # Each factor has 4 bytes a row. Even as a sparse matrix, X would have 40.
    with fastlr.config(threads=1):
        assert peak_bytes(lambda: model.fit(X, y)) < 24 * m
