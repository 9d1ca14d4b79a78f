import dataclasses
import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastlr
from fastlr._runtime.pickling import FORMAT_VERSION
from tests.compatibility.record import PICKLES
from tests.many.checks import FIELDS, assert_identical, problem


def by_group(X, y, **options):
    return fastlr.fit_groups(X, y, np.arange(len(y)) % 2, **options)


def rolling(X, y, **options):
    return fastlr.fit_rolling(X, y, 10, **options)


both = pytest.mark.parametrize("fit", [by_group, rolling])


@both
@pytest.mark.parametrize("m", [40, 40_000])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named(fit, m, value):
    X, y = problem(m, 2)
    X[31, 1] = value
    with pytest.raises(ValueError, match="X at row 31, column 'b'"):
        fit(pd.DataFrame(X, columns=["a", "b"]), y)
    y[0] = value
    with pytest.raises(ValueError, match="y at row 0"):
        fit(X[:, :1], y)


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"alpha": "1"}, "alpha"),
        ({"fit_intercept": "yes"}, "fit_intercept"),
        ({"sample_weight": np.r_[np.ones(39), -1]}, "row 39 is negative"),
        ({"sample_weight": np.r_[np.ones(39), np.nan]}, "sample_weight at row 39"),
        ({"sample_weight": np.zeros(40)}, "Every sample_weight is zero"),
        ({"sample_weight": np.ones(3)}, "sample_weight has 3"),
    ],
)
def test_bad_options(fit, options, message):
    with pytest.raises(ValueError, match=message):
        fit(*problem(40, 2), **options)


@pytest.mark.parametrize(
    ("window", "min_rows", "message"),
    [
        (0, None, "window must be"),
        (2.5, None, "window must be"),
        (True, None, "window must be"),
        ("30D", None, "window is a duration, so each row needs a time"),
        (5, 0, "min_rows must be"),
        (5, 6, "min_rows is 6, but a window has only 5"),
    ],
)
def test_bad_windows(window, min_rows, message):
    with pytest.raises(ValueError, match=message):
        fastlr.fit_rolling(*problem(40, 2), window, min_rows=min_rows)


@pytest.mark.parametrize(
    "duration",
    [np.timedelta64(12, "M"), np.timedelta64(2, "ns"), datetime.timedelta(3), pd.Timedelta("3D")],
    ids=repr,
)
@pytest.mark.parametrize("name", ["min_rows", "alpha"])
def test_a_duration_is_not_a_number(name, duration):
    with pytest.raises(TypeError, match=f"{name} must be .* A duration is not accepted"):
        fastlr.fit_rolling(*problem(40, 2), **{"window": 20, name: duration})


@both
def test_bad_shapes_and_kinds(fit):
    X, y = problem(40, 2)
    with pytest.raises(ValueError, match=r"fit_\w+ fits one target"):
        fit(X, X)
    with pytest.raises(TypeError, match="dense"):
        fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="no rows"):
        fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="outside the range of float64"):
        fit(X * 1e-200, y * 1e200)


@both
def test_the_result_is_frozen_and_pickles(fit):
    X, y = problem(40, 2)
    fits = fit(pl.DataFrame(X, ["a", "b"]), pl.Series(y))
    assert fits.names == ["intercept", "a", "b"]
    assert fit(X, y, fit_intercept=False).names == ["x0", "x1"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        fits.sigma = None
    assert_identical(pickle.loads(pickle.dumps(fits)), fit(X, y))


def test_pickles_have_a_format_version():
    fits = rolling(*problem(40, 2))
    state = fits.__getstate__()
    assert state["format_version"] == FORMAT_VERSION
    with pytest.raises(ValueError, match="Upgrade fastlr"):
        fits.__setstate__(state | {"format_version": FORMAT_VERSION + 1})


def test_pickles_of_the_first_release_load():
    """The file holds the two fits below as that release wrote them, with no format version."""
    X, y = np.array([[0.0], [1], [2], [4], [5], [9]]), [1, 3, 4, 8, 8, 7]
    expected = fastlr.fit_groups(X, y, list("aaabbb")), fastlr.fit_rolling(X, y, 4)
    recorded = pickle.loads((PICKLES / "results" / "fits_unversioned.pkl").read_bytes())
    for old, new in zip(recorded, expected, strict=True):
        assert vars(old).keys() == vars(new).keys()
        for field in FIELDS:
            np.testing.assert_allclose(getattr(old, field), getattr(new, field), 1e-9)
        pd.testing.assert_frame_equal(old.to_frame(), new.to_frame())


@both
@pytest.mark.parametrize(
    ("features", "coefficients", "errors"),
    [
        ("rank sigma", "rank.1 sigma.1", "rank_std_error sigma_std_error"),
        ("n_obs n_obs.1", "n_obs.2 n_obs.1", "n_obs_std_error n_obs.1_std_error"),
        ("intercept a", "intercept.1 a", "intercept_std_error.1 a_std_error"),
        ("a_std_error a", "a_std_error.1 a", "a_std_error_std_error a_std_error"),
        ("a a a", "a a.1 a.2", "a_std_error a_std_error.1 a_std_error.2"),
    ],
)
def test_no_two_columns_of_the_frame_share_a_name(fit, features, coefficients, errors):
    X, y = problem(40, len(features.split()))
    fits = fit(pd.DataFrame(X, columns=features.split()), y)
    expected = f"intercept {coefficients} intercept_std_error {errors} sigma r_squared n_obs rank"
    frame = fits.to_frame()
    assert list(frame) == expected.split()
    np.testing.assert_array_equal(frame, np.column_stack([getattr(fits, f) for f in FIELDS]))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("names", [["shop"], ["shop", "year"]])
def test_keys_of_any_library_name_the_index(table, names):
    keys = {"shop": ["b", "a"] * 20, "year": [2020] * 20 + [2021] * 20}
    keys = {name: keys[name] for name in names}
    fits = fastlr.fit_groups(*problem(40, 2), table(keys))
    index = pickle.loads(pickle.dumps(fits)).to_frame().index
    assert index.names == names
    assert index.tolist() == sorted(set(zip(*keys.values(), strict=True)))


def test_frames_keep_their_index_and_keys():
    X, y = problem(40, 2)
    frame = pd.DataFrame(X, pd.date_range("2020-01-01", periods=40), ["size", "rank"])
    fits = fastlr.fit_rolling(frame, y, 10)
    table = fits.to_frame()
    assert fits.labels is None and table.index.equals(frame.index)
    np.testing.assert_array_equal(table.iloc[:, :3], fits.coefficients)
    np.testing.assert_array_equal(table["size_std_error"], fits.std_errors[:, 1])
    np.testing.assert_array_equal(table.iloc[:, -1], fits.rank)

    keys = pd.DataFrame({"shop": ["b", "a"] * 20, "year": [2020] * 20 + [2021] * 20}, frame.index)
    assert fastlr.fit_groups(frame, y, keys["shop"]).to_frame().index.name == "shop"
    fits = fastlr.fit_groups(frame, y, keys)
    assert fits.to_frame().index.names == ["shop", "year"]
    assert fits.to_frame().loc[("b", 2020), "size"] == fits.coefficients[2, 1]
    assert repr(fits) == "Fits(4 groups; intercept, size, rank)"
