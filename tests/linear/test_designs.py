"""Every kind of X gives the fit of the same numbers in a plain array."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, RankWarning, Ridge, RidgeCV
from fastlr._core.moments.compress import compress_rows
from fastlr._core.moments.gram import GramPass
from fastlr._core.moments.residual import residual_sums
from fastlr._input.arrays import as_floats
from fastlr._runtime.config import settings
from tests.support.correlated import ExactSums, correlated, on_grid
from tests.support.layouts import LAYOUTS
from tests.support.memory import peak_bytes

TYPES = ["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


def mixed_frame(m):
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 100, (len(TYPES), m))
    values[2:6] -= 50
    values[-1] = values[-1] > 70
    frame = pd.DataFrame({kind: row.astype(kind) for kind, row in zip(TYPES, values, strict=True)})
    X = frame.to_numpy(float)
    return frame, X, X @ rng.standard_normal(len(TYPES)) + 50 * rng.standard_normal(m)


@pytest.mark.parametrize("m", [300, 5003])
@pytest.mark.parametrize("view", [lambda f: f, lambda f: f[::-2], pl.from_pandas])
def test_columns_of_every_type(view, m, simd):
    frame, _, y = mixed_frame(m)
    frame["y"] = y
    frame = view(frame)
    rows, y = frame[TYPES], np.array(frame["y"])
    X = np.column_stack([np.asarray(frame[name], float) for name in TYPES])
    for weights in None, np.arange(len(y)) % 3:
        for make in LinearRegression, lambda: RidgeCV([1, 1e4]), lambda: RidgeCV([1, 1e4], cv=3):
            found, expected = make().fit(rows, y, weights), make().fit(X, y, weights)
            assert_allclose(found.coef_, expected.coef_, rtol=1e-9)
    assert_allclose(found.predict(rows), X @ found.coef_ + found.intercept_, atol=1e-10)


@pytest.mark.parametrize("extra", [1, 7, 8, 13])
@pytest.mark.parametrize("mode", ["plain", "exact", "residuals", "compressed"])
def test_each_pass_reads_the_last_rows_of_every_type(mode, extra, simd):
    frame, X, y = mixed_frame(512 + extra)
    columns, level = [frame[name].to_numpy() for name in TYPES], settings().level
    origin, pilot = np.r_[0, X[0], 1], np.ones((1, 1 + len(TYPES)))

    def read(given):
        if mode == "compressed":
            return np.concatenate(compress_rows(given, 0, len(y), 1.0, level))
        if mode == "residuals":
            return residual_sums(given, y, None, origin, pilot, 0, len(y), level)
        how = np.ones(len(origin)), origin, None, mode == "exact", level
        return GramPass(given, y, None, *how).sums(0, len(y))[0]

    assert_array_equal(read(columns), read(np.asfortranarray(X)))


def test_a_long_frame_with_an_odd_number_of_rows():
    frame, X, y = mixed_frame(100_005)
    assert_allclose(Ridge().fit(frame, y).coef_, Ridge().fit(X, y).coef_, rtol=1e-11)


@pytest.mark.parametrize("condition", [1e3, 1e6])
def test_correlated_columns_of_a_frame(condition):
    X, y = correlated(3000, 20, condition)
    assert ExactSums(X, y).error_of(LinearRegression().fit(pl.DataFrame(X), y)) <= 1e-11


def test_a_frame_is_not_copied():
    frame, X, y = mixed_frame(200_000)
    model = Ridge().fit(frame, y)
    assert peak_bytes(lambda: Ridge().fit(frame, y)) < X.nbytes / 20
    assert peak_bytes(lambda: RidgeCV([1.0]).fit(frame, y)) < X.nbytes / 2
    assert peak_bytes(lambda: model.predict(frame)) < X.nbytes / 2


def dummies(m=30_000):
    rng = np.random.default_rng(0)
    numbers = on_grid(rng.standard_normal((m, 2)) + np.array([0, 100]))
    X = np.column_stack([numbers, *(np.eye(n)[rng.integers(n, size=m)][:, 1:] for n in (100, 9))])
    return X, on_grid(X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(m))


def test_dummy_columns_are_summed_by_their_entries(passes):
    X, y = dummies()
    X[19_000:20_500] = on_grid(np.random.default_rng(1).standard_normal((1500, X.shape[1])))
    weights = np.arange(len(y)) % 3
    gaps = np.where(weights[:, None] > 0, X, np.nan)
    gaps[weights == 0, 2:] = 0
    for w, forms in (None, [X, pl.DataFrame(X)]), (weights + 0.0, [np.asfortranarray(gaps)]):
        exact = ExactSums(X, y, w)
        for given in forms:
            assert exact.error_of(LinearRegression().fit(given, y, w)) <= 1e-11
    assert set(passes) == {"compressed"}


def test_bad_and_dependent_dummy_columns():
    X, y = dummies()
    X[:, 2] = 1 - X[:, -8:].sum(axis=1)
    with pytest.warns(RankWarning, match="rank 108 of 109"):
        LinearRegression().fit(X, y)
    X[29_999, 7] = np.inf
    with pytest.raises(ValueError, match="row 29999, column 7 is infinite"):
        LinearRegression().fit(X, y)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_compressed_rows(layout, simd):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((403, 7)) * (rng.random((403, 7)) < np.linspace(0, 1, 403)[:, None])
    expected = sparse.csr_array(X[3:400])
    found = compress_rows(as_floats("X", layout(X)), 3, 400, 0.0, settings().level)
    for array, name in zip(found, ("data", "indices", "indptr"), strict=True):
        assert_array_equal(array, getattr(expected, name))
