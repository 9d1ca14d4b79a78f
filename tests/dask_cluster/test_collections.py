"""Dask arrays and frames, on the scheduler that needs no cluster."""

import pickle
import subprocess
import sys
import uuid

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from fastlr import (
    GradientDescent,
    LinearRegression,
    NotFittedError,
    RankWarning,
    Ridge,
    RidgeCV,
    Tikhonov,
)
from fastlr._estimators import closed_form
from tests.streams.chunks import assert_same_fit, each_model, rows
from tests.support.blas import blas_threads, require_shared_blas_count
from tests.support.spoil import changed

pytestmark = pytest.mark.usefixtures("synchronous")

X, Y, W = rows()
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(y=Y, w=W)
FEATURES = list("abcde")


def array(values, chunks):
    return da.from_array(values, (chunks, *values.shape[1:]))


def unknown(values, chunks):
    blocks = array(values, chunks).to_delayed().ravel()
    shape = (np.nan, *values.shape[1:])
    parts = [da.from_delayed(block, shape, values.dtype) for block in blocks]
    return da.concatenate(parts)


def frame(values, chunks):
    table = pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)
    stops = np.cumsum(array(values, chunks).chunks[0])
    parts = [table.iloc[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=table.iloc[:0])


def in_memory(values, chunks):
    return values


def counted(calls):
    """FRAME in six partitions, each of which notes that it was computed."""

    def read(start):
        calls.append(start)
        return FRAME.iloc[start : start + 50]

    # Dask would reuse an equal frame of an earlier test, which notes its calls in another list.
    starts, unique = range(0, 300, 50), uuid.uuid4().hex
    return dd.from_map(lambda start, _: read(start), starts, args=[unique], meta=FRAME.iloc[:0])


@each_model
def test_arrays_and_frames(make):
    expected = make().fit(X, Y, W)
    assert_same_fit(make().fit(da.from_array(X, (4, 2)), array(Y, 4), array(W, 4)), expected)
    table = dd.from_pandas(FRAME, 7)
    model = make().fit(table[FEATURES], table.y, table.w)
    assert_same_fit(model, expected)
    assert list(model.feature_names_in_) == FEATURES


@pytest.mark.parametrize("y_kind", [array, unknown, frame, in_memory])
@pytest.mark.parametrize("x_kind", [array, unknown, frame])
@pytest.mark.parametrize(
    ("x_chunks", "y_chunks"),
    [
        (100, 100),
        (300, 41),
        (41, 300),
        ((100, 150, 50), (100, 50, 150)),
        ((0, 1, 0, 0, 199, 100, 0), (0, 1, 0, 0, 199, 100, 0)),
        ((0, 120, 0, 180, 0), (60, 0, 60, 0, 0, 180, 0)),
    ],
    ids=str,
)
def test_rows_are_paired_by_position(x_kind, y_kind, x_chunks, y_chunks):
    model = LinearRegression().fit(x_kind(X, x_chunks), y_kind(Y, y_chunks), y_kind(W, 77))
    assert_same_fit(model, LinearRegression().fit(X, Y, W))
    model.fit(x_kind(X, x_chunks), y_kind(Y, y_chunks))
    assert_same_fit(model, LinearRegression().fit(X, Y))


def test_a_filtered_frame_is_read_once():
    calls = []
    table = counted(calls)
    table = table[(table.index.to_series() // 50 != 2) & (table.w > 1)]
    model = LinearRegression().fit(table[FEATURES], table.y, table.w)
    assert sorted(calls) == list(range(0, 300, 50))
    kept = FRAME[(FRAME.index // 50 != 2) & (FRAME.w > 1)]
    expected = LinearRegression().fit(kept[FEATURES], kept.y, kept.w)
    assert_same_fit(model, expected)
    assert str(model.summary()) == str(expected.summary())


@pytest.mark.parametrize("k", [1, 2])
def test_many_targets_one_weight_and_sparse_blocks(k):
    targets = np.column_stack([Y, W])[:, :k]
    blocks = array(X, 70).map_blocks(sparse.csr_array)
    model = Ridge().fit(blocks, da.from_array(targets, (90, 1)), 3)
    assert_same_fit(model, Ridge().fit(X, targets, 3))
    assert_allclose(model.predict(blocks).compute(), model.predict(X))


def test_partitions_without_weight_may_hold_nan():
    weights = np.where(np.arange(300) < 130, 0, W)
    gaps = np.where(weights[:, None] > 0, X, np.nan)
    model = LinearRegression().fit(array(gaps, 50), array(Y, 50), array(weights, 50))
    assert_same_fit(model, LinearRegression().fit(X, Y, weights))


def test_partial_fit():
    model = Ridge().partial_fit(array(X[:100], 30), Y[:100]).partial_fit(X[100:200], Y[100:200])
    model.partial_fit(array(X[:0], -1), Y[:0]).partial_fit(array(X, 99), Y, 0)
    assert_same_fit(model.partial_fit(frame(X[200:], 30), Y[200:]), Ridge().fit(X, Y))


def test_warnings_come_from_the_client():
    rounded = np.column_stack([X, X[:, 0] / 3]).astype(np.float32)
    with pytest.warns(RankWarning, match="float32") as caught:
        LinearRegression().fit(array(rounded, 50), Y)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            (frame(changed(X, 207, np.nan), 100), Y),
            "partition 2, .* X at row 7, column 0 is missing",
        ),
        (
            (array(X, 100), array(changed(Y, 207, np.inf), 9)),
            "partition 2, .* y at row 7 is infinite",
        ),
        (
            (array(X, 100), Y, changed(W, 207, -1)),
            "partition 2, .* sample_weight at row 7 is negative",
        ),
        (
            (array(X, 100), array(np.ma.masked_invalid(changed(Y, 207, np.nan)), 9)),
            "partition 2, .* y at row 7 is missing",
        ),
        ((frame(X, 100), pd.Series(Y, np.arange(300)[::-1])), "partition .* index of y differs"),
        ((array(X, 100), Y, 0 * W), "Every sample_weight is zero"),
        ((array(X, 100), Y[1:]), "X has 300 rows, but y has 299"),
        ((frame(X, 100), frame(Y[1:], 100)), "X has 300 rows, but y has 299"),
        ((frame(X[:0], -1), Y[:0]), "X has no rows"),
        ((array(Y, 100), Y), "X must be 2-D, got a 1-D Dask Array"),
        ((frame(Y, 100), Y), "X must be 2-D, got a 1-D Dask Series"),
        ((array(X, 100), None), "requires y"),
        ((array(X, 100), 1.0), "y must have shape"),
        ((array(X, 100), Y, array(X, 100)), "sample_weight must be 1-D"),
        ((array(X, 100)[:, array(Y[:5], 5) > 0], Y), "number of columns of X is unknown"),
        ((array(X, 100).map_blocks(lambda block: block[1:]), Y), "lengths that were declared"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_changes_nothing(arguments, message):
    model = LinearRegression().fit(X, Y)
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert_same_fit(model, LinearRegression().fit(X, Y))


def test_a_column_of_text_is_named():
    table = dd.from_pandas(FRAME.assign(name="text"), 1)
    with pytest.raises(TypeError, match="Column 'name' of X at row 0 holds text"):
        LinearRegression().fit(table, table.y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Ridge(-1.0), "alpha"),
        (RidgeCV(), "gcv.*needs the rows in memory"),
        (RidgeCV(criterion="gcv", cv=3), "cv needs"),
    ],
)
def test_parameters_are_checked_before_any_work(model, message):
    calls = []
    table = counted(calls)
    with pytest.raises(ValueError, match=message):
        model.fit(table[FEATURES], table.y)
    assert not calls


@pytest.mark.parametrize("make", [LinearRegression, Ridge, GradientDescent])
def test_predict_is_lazy(make):
    calls = []
    model = make().fit(FRAME[FEATURES], Y)
    expected, lazy = model.predict(X), model.predict(counted(calls)[FEATURES])
    assert isinstance(lazy, da.Array) and lazy.ndim == 1 and lazy.dtype == np.float64
    model.fit(X, -Y)
    assert not calls
    assert_allclose(lazy.blocks[1].compute(), expected[50:100], rtol=0, atol=1e-13)
    assert calls == [50]
    assert_allclose(lazy.compute(), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("kind", [array, unknown, frame])
@pytest.mark.parametrize("targets", [Y, X[:, :1], X[:, :3]], ids=["flat", "column", "three"])
def test_predict_keeps_the_partitions(kind, targets):
    model = Ridge().partial_fit(X, targets)
    lazy = model.predict(kind(X, (0, 100, 0, 200)))
    assert lazy.numblocks[0] == 4 and lazy.shape[1:] == targets.shape[1:]
    assert_allclose(lazy.compute(), model.predict(X), rtol=0, atol=1e-13)


def test_predictions_join_their_frame_and_array():
    model, table = Ridge().fit(X, Y), dd.from_pandas(FRAME, 4)
    joined = table.assign(fitted=model.predict(table[FEATURES])).compute()
    assert_allclose(joined.fitted, model.predict(X), rtol=0, atol=1e-13)
    residuals = array(Y, 70) - model.predict(da.from_array(X, (70, 2)))
    assert_array_equal(residuals.chunks, array(Y, 70).chunks)
    assert_allclose(residuals.compute(), Y - model.predict(X), rtol=0, atol=1e-13)


def test_predict_on_a_range_of_labels():
    model = Ridge().fit(X, Y)
    lazy = model.predict(dd.from_pandas(FRAME, 6).loc[30:199][FEATURES])
    assert_allclose(lazy.compute(), model.predict(X[30:200]), rtol=0, atol=1e-13)


def test_predict_sends_no_moments():
    rows = np.random.default_rng(0).standard_normal((400, 200))
    model = Ridge().partial_fit(rows, rows[:, 0])
    lazy = model.predict(da.ones((10, 200)))
    assert len(pickle.dumps(dict(lazy.dask))) < 20_000
    assert_allclose(lazy.compute(), model.predict(np.ones((10, 200))))
    model.partial_fit(rows, rows[:, 0])  # the model itself still has them


def test_predict_fails_early_where_it_can():
    table = dd.from_pandas(FRAME, 4)
    with pytest.raises(NotFittedError):
        Ridge().predict(table)
    model = Ridge().fit(FRAME[FEATURES], Y)
    with pytest.raises(ValueError, match="unexpected 'y', 'w'"):
        model.predict(table)
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(array(X[:, :2], 100))
    lazy = model.predict(array(changed(X, 207, np.nan), 100))
    with pytest.raises(ValueError, match=r"partition 2, .* X at row 7, column 0 is missing"):
        lazy.compute()


def test_tasks_hold_blas_to_one_thread_and_then_release_it(monkeypatch):
    require_shared_blas_count()
    during, chunk_moments = [], closed_form.chunk_moments

    def watched(*args, **kwargs):
        during.append(blas_threads())
        return chunk_moments(*args, **kwargs)

    monkeypatch.setattr(closed_form, "chunk_moments", watched)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        LinearRegression().fit(array(X, 100), Y)
        assert blas_threads() == before
    assert during == [{1}] * 3


@pytest.mark.system
def test_dask_is_not_loaded_until_it_is_used():
    script = "import sys, fastlr; fastlr.Ridge().fit([[1]], [1]).predict([[1]]); "
    subprocess.run([sys.executable, "-c", script + "assert 'dask' not in sys.modules"], check=True)


def test_a_prior_labelled_in_another_order():
    frame, prior = dd.from_pandas(FRAME, 3), pd.Series(range(len(FEATURES)), FEATURES[::-1])
    with pytest.raises(ValueError, match="labels of prior are in another order"):
        Tikhonov(prior=prior).fit(frame[FEATURES], frame["y"])
