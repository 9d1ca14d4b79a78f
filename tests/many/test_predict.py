"""`Fits.predict`."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from tests.compatibility.record import PICKLES
from tests.many.checks import problem
from tests.many.windows import days
from tests.support.pickles import stored_layout

M = 300
X, Y = problem(M, 2)
GROUPS = np.random.default_rng(0).choice(4, M, p=[0.5, 0.01, 0.3, 0.19])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_row_uses_the_fit_of_its_group(fit_intercept):
    fits = fastlr.fit_groups(X, Y, np.arange(M) % 3, fit_intercept=fit_intercept)
    new, _ = problem(200_000, 2, seed=9)
    labels = np.arange(len(new)) % 5 - 1
    predicted = fits.predict(new, groups=labels)
    assert (np.isnan(predicted) == np.isin(labels, [-1, 3])).all()
    for group in (0, 2):
        rows = slice(group, None, 3)
        model = fastlr.LinearRegression(fit_intercept=fit_intercept).fit(X[rows], Y[rows])
        assert_allclose(predicted[labels == group], model.predict(new[labels == group]), 0, 1e-11)
    assert fits.predict(new[:0], groups=labels[:0]).shape == (0,)


DAYS, WORDS = days([0, 1, 2]), ["ash", "birch", "cedar"]
SAME_LABELS = {
    "text": [
        np.array(WORDS),
        WORDS,
        pd.Categorical(WORDS, WORDS[::-1], ordered=True),
        pl.Series(WORDS, dtype=pl.Categorical),
        pa.array(WORDS).dictionary_encode(),
        pd.DataFrame({"tree": WORDS}),
    ],
    "numbers": [np.array([1, 2, 3], kind) for kind in (np.int8, np.int64, np.uint64, float)],
    "dates": [DAYS, DAYS.astype("M8[ns]"), DAYS.tolist(), list(pd.DatetimeIndex(DAYS))],
    "instants": [
        pd.DatetimeIndex(DAYS).tz_localize("UTC").tz_convert(zone) for zone in ("UTC", "Asia/Tokyo")
    ],
    "pairs": [
        list(zip(WORDS, DAYS.tolist(), strict=True)),
        pd.DataFrame({"tree": WORDS, "day": DAYS.astype("M8[ns]")}),
        pl.DataFrame({"tree": WORDS, "day": DAYS}),
    ],
}


def take(labels, rows):
    if isinstance(labels, list):
        return [labels[row] for row in rows]
    return labels[rows] if isinstance(labels, pl.Series | pl.DataFrame) else labels.take(rows)


@pytest.mark.parametrize("kind", SAME_LABELS)
def test_labels_are_matched_by_value(kind):
    fitted, asked = [0, 2] * (M // 2), [2, 1, 0, 2]
    expected = fastlr.fit_groups(X, Y, fitted).predict(X[:4], groups=asked)
    assert np.isnan(expected).tolist() == [False, True, False, False]
    for first in SAME_LABELS[kind]:
        fits = fastlr.fit_groups(X, Y, take(first, fitted))
        for second in SAME_LABELS[kind]:
            assert_array_equal(fits.predict(X[:4], groups=take(second, asked)), expected)


def test_labels_that_only_look_alike_do_not_match():
    fits = fastlr.fit_groups(X, Y, np.full(M, 2**53 + 1))
    for label in (float(2**53), str(2**53 + 1), None, datetime.date(1970, 1, 1)):
        assert np.isnan(fits.predict(X[:1], groups=[label]))


@pytest.mark.parametrize("groups", [None, GROUPS, np.sort(GROUPS)], ids=["none", "mixed", "sorted"])
@pytest.mark.parametrize("lag", [0, 1, 7, M, 10**30])
def test_lag_counts_rows_of_the_group(groups, lag):
    fits = fastlr.fit_rolling(X, Y, "40D", groups=groups, times=days(np.arange(M) // 2))
    labels = np.zeros(M) if groups is None else groups
    earlier = pd.DataFrame(fits.coefficients).groupby(labels).shift(min(lag, M)).to_numpy()
    expected = earlier[:, 0] + (earlier[:, 1:] * X).sum(axis=1)
    assert np.isnan(expected).all() == (lag >= M)
    assert_allclose(fits.predict(X, lag=lag), expected, 0, 1e-12)
    assert_array_equal(fits.predict(X, groups=-labels, lag=lag), fits.predict(X, lag=lag))


def test_a_lag_of_one_never_sees_the_row_or_a_later_one():
    def forecast(y):
        return fastlr.fit_rolling(X, y, 100, groups=GROUPS, half_life=30).predict(X, lag=1)

    later = np.arange(M) >= 250
    assert_array_equal(forecast(Y + 100 * later)[:251], forecast(Y)[:251])
    rows = np.flatnonzero(GROUPS[:250] == GROUPS[250])[-100:]
    weights = 0.5 ** (np.arange(len(rows))[::-1] / 30)
    model = fastlr.LinearRegression().fit(X[rows], Y[rows], weights)
    assert_allclose(forecast(Y)[250], model.predict(X[250:251])[0], 1e-10)


def test_missing_values_give_nan_and_infinite_ones_raise():
    frame, labels = pd.DataFrame(X.copy(), columns=["a", "b"]), (np.arange(M) % 2).astype(float)
    frame.loc[100, "b"] = labels[200] = np.nan
    rolling = fastlr.fit_rolling(frame, Y, 30, groups=labels, missing="drop")
    assert np.flatnonzero(np.isnan(rolling.predict(frame, lag=1))).tolist() == [*range(6), 100, 200]
    grouped = fastlr.fit_groups(frame, Y, labels, missing="drop")
    assert np.flatnonzero(np.isnan(grouped.predict(frame, groups=labels))).tolist() == [100, 200]
    frame.loc[150] = 1.7e308
    with pytest.warns(RuntimeWarning, match="overflow"):
        rolling.predict(frame)
    frame.loc[150, "b"] = np.inf
    with pytest.raises(ValueError, match="X at row 150, column 'b' is infinite"):
        rolling.predict(frame)


FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize(
    ("rolling", "given", "options", "message"),
    [
        (False, FRAME, {}, "predict needs groups="),
        (False, FRAME, {"groups": GROUPS, "lag": 1}, "lag is for the results of fit_rolling"),
        (False, FRAME, {"groups": GROUPS[1:]}, "X has 300 rows, but groups has 299"),
        (False, FRAME[["b", "a"]], {"groups": GROUPS}, "in another order"),
        (True, X[:, :1], {}, "X has 1 features, but Fits is expecting 2"),
        (True, FRAME[:10], {}, "X has 10 rows, but there are 300 rolling fits"),
        (True, FRAME[::-1], {}, "The index of X differs"),
        (True, FRAME, {"groups": np.arange(M) % 2 + (np.arange(M) == 8)}, "puts row 8 with other"),
        (True, FRAME, {"lag": -1}, "lag must be an integer of at least 0"),
        (True, FRAME, {"lag": datetime.timedelta(1)}, "lag must be an integer"),
    ],
)
def test_bad_calls(rolling, given, options, message):
    groups = np.arange(M) % 2
    if rolling:
        fits = fastlr.fit_rolling(FRAME, Y, 30, groups=groups)
    else:
        fits = fastlr.fit_groups(FRAME, Y, groups)
    with pytest.raises(ValueError, match=message):
        fits.predict(given, **options)


def test_a_pickle_is_plain_and_remembers_the_groups():
    frame = pl.DataFrame(X, ["a", "b"])
    fits = fastlr.fit_rolling(frame, Y, "40D", groups=GROUPS, times=days(range(M)))
    stored_layout(pickle.dumps(fits))
    loaded = pickle.loads(pickle.dumps(fits))
    assert_array_equal(loaded.predict(frame, lag=2), fits.predict(X, lag=2))


def test_fits_of_the_first_release_predict():
    X, y, labels = np.array([[0.0], [1], [2], [4], [5], [9]]), [1, 3, 4, 8, 8, 7], list("aaabbb")
    grouped, rolling = pickle.loads((PICKLES / "results" / "fits_unversioned.pkl").read_bytes())
    expected = fastlr.fit_groups(X, y, labels).predict(X, groups=labels)
    assert_allclose(grouped.predict(X, groups=labels), expected, 1e-12)
    assert_allclose(rolling.predict(X, lag=1), fastlr.fit_rolling(X, y, 4).predict(X, lag=1), 1e-12)
    with pytest.raises(ValueError, match="X has 2 features, but Fits is expecting 1"):
        rolling.predict(np.c_[X, X])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("columns", [["a", "b"], ["intercept", "b"], [0, 1], [7, "b"]])
def test_format_1_fits_know_their_columns_by_name(columns, fit_intercept):
    frame = pd.DataFrame(X, columns=columns)
    fits = fastlr.fit_rolling(frame, Y, 30, fit_intercept=fit_intercept)
    released = {name: vars(fits)[name] for name in list(vars(fits))[:9]}
    old = object.__new__(fastlr.Fits)
    old.__setstate__({"format_version": 1, "attributes": released})
    assert vars(old).keys() == vars(fits).keys()
    assert_array_equal(old.predict(frame, lag=1), fits.predict(frame, lag=1))
    if "b" in columns:
        with pytest.raises(ValueError, match="columns of X"):
            old.predict(frame[columns[::-1]])
