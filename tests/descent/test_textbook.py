"""A numeric learning rate is the textbook update, step for step."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import GradientDescent
from fastlr._core.descent.shuffle import sample_rows, shuffle_rows
from tests.descent.definitions import (
    PENALTIES,
    Definition,
    make_data,
    parameters_of,
    penalties,
    textbook,
)
from tests.support.layouts import LAYOUTS


def assert_follows_definition(X, y, w, batch_size, rate=0.01, decay=0.0, **penalty):
    model = textbook(batch_size, rate, decay=decay, **penalty).fit(X, y, w)
    expected = Definition(X, y, w, **penalty).descend(batch_size, rate, 3, decay)[-1]
    assert_allclose(parameters_of(model), expected, rtol=1e-11, atol=1e-13)


def thinned(X):
    return sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < 0.3))


def with_gaps(X, y, w):
    X, y, w = X.copy(), y.copy(), w.copy()
    X[::5], y[::10], w[::5] = np.nan, np.inf, 0
    return X, y, w


@pytest.mark.parametrize("batch_size", [1, 2, 7, 32, 52, 53, 1000, None])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("form", [np.asarray, thinned])
def test_every_batch_size_and_penalty(simd, batch_size, penalty, form):
    X, y, w = make_data(53, 6)
    assert_follows_definition(form(X), y, w, batch_size, decay=0.3, **penalties(6)[penalty])


@pytest.mark.parametrize("p", [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17, 33, 600])
@pytest.mark.parametrize("order", "CF")
def test_awkward_sizes(simd, p, order):
    for m in (1, 2, 3, 4, 5, 8, 9, 13, 130):
        X, y, _ = make_data(m, p)
        for batch_size in (1, 3, 4, 5, None):
            assert_follows_definition(np.asarray(X, order=order), y, None, batch_size, 0.05 / p)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_layouts_with_and_without_absent_rows(simd, layout, dtype):
    whole = make_data(45, 7)
    for X, y, w in (whole, with_gaps(*whole)):
        X, y = LAYOUTS[layout](X.astype(dtype)), np.repeat(y, 2)[::2]
        for batch_size in (1, 6, None):
            assert_follows_definition(X, y, w, batch_size, alpha=2.0)


@pytest.mark.parametrize("batch_size", [1, 6, None])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_with_absent_rows(batch_size, index_type):
    X, y, w = with_gaps(*make_data(45, 7))
    X = thinned(X)
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    assert_follows_definition(X, y, w, batch_size, alpha=2.0)


@pytest.mark.parametrize("shrink", [1e-12, 0.4, 1.0, 1.5])
@pytest.mark.parametrize("prior", [None, np.ones(9)])
def test_sparse_columns_catch_up_on_any_shrinkage(shrink, prior):
    X, y, _ = make_data(60, 9)
    assert_follows_definition(thinned(X), y, None, 1, alpha=shrink * 60 / 0.01, prior=prior)


@pytest.mark.parametrize("batch_size", [20_000, None])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_rows_that_span_several_tasks(batch_size, form):
    X, y, w = make_data(70_001, 17)
    assert_follows_definition(form(X), y, w, batch_size, 0.1, alpha=100.0)


@pytest.mark.parametrize("batch_size", [1, 8])
def test_shuffled_epochs_are_new_permutations_of_the_present_rows(batch_size):
    X, y, w = with_gaps(*make_data(200, 4))
    orders = np.empty((3, 160), np.intp)
    for epoch, order in enumerate(orders):
        shuffle_rows(None, order, 160, 7, epoch)
        assert_array_equal(np.sort(order), np.arange(160))
    assert (orders[0] != orders[1]).mean() > 0.9
    model = textbook(batch_size, shuffle=True, random_state=7).fit(X, y, w)
    expected = Definition(X, y, w).descend(batch_size, 0.01, 3, orders=orders)[-1]
    assert_allclose(parameters_of(model), expected, rtol=1e-12)


def test_every_permutation_is_equally_likely():
    orders = np.empty((12_000, 4), np.intp)
    for epoch, order in enumerate(orders):
        shuffle_rows(None, order, 4, 0, epoch)
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert np.abs(counts - 500).max() < 90


def test_sampled_rows_come_as_often_as_their_shares():
    shares = np.array([0, 0.25, 4.5, 0, 1, 0.25, 2, 0])
    orders = np.empty((4000, 8), np.intp)
    for epoch, order in enumerate(orders):
        sample_rows(shares, order, 8, 0, epoch)
    counts = (orders[:, :, None] == np.arange(8)).sum(axis=1)
    assert (np.abs(counts - shares) < 1).all()
    assert_allclose(counts.mean(axis=0), shares, atol=0.03)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_loss_curve(penalty):
    (X, y, w), penalty = make_data(50, 3), penalties(3)[penalty]
    definition = Definition(X, y, w, **penalty)
    model = textbook(None, 0.1, 6, **penalty).fit(X, y, w)
    expected = [definition.loss(theta) for theta in definition.descend(None, 0.1, 5)]
    assert_allclose(model.loss_curve_, expected, rtol=1e-12)
    assert (model.n_iter_, model.converged_) == (6, False)
    barely_moving = textbook(4, 1e-12, **penalty).fit(X, y, w)
    assert_allclose(barely_moving.loss_curve_, [expected[0]] * 3, rtol=1e-8)


def test_tol_is_about_the_standardised_gradient():
    X, y, w = make_data(80, 3)
    X, y = X * [0.5, 1, 2], y + 100
    model = textbook(None, 0.1, 5000, tol=1e-5).fit(X, y, w)
    centred = X - np.average(X, axis=0, weights=w)
    Z = np.c_[np.ones(80), centred / np.sqrt(np.average(centred**2, axis=0, weights=w))]
    reference = np.linalg.norm(Z.T @ (w * (np.average(y, weights=w) - y)))
    before, after = (
        np.linalg.norm(Z.T @ (w * (theta[0] + X @ theta[1:] - y))) / reference
        for theta in Definition(X, y, w).descend(None, 0.1, model.n_iter_)[-2:]
    )
    assert model.converged_
    assert after <= 1e-5 < before


def test_a_constant_target_is_still_descended_to():
    X, _, _ = make_data(30, 2)
    model = textbook(None, 0.3, 1000, tol=1e-8).fit(X, np.full(30, 5.0))
    assert model.converged_
    assert_allclose(parameters_of(model), [5, 0, 0], atol=1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("batch_size", [1, None])
def test_extreme_targets(unit, batch_size):
    X, y, _ = make_data(30, 2)
    expected = textbook(batch_size).fit(X, y).coef_ * unit
    assert_allclose(textbook(batch_size).fit(X, y * unit).coef_, expected, rtol=1e-12)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("p", [1, 2, 5, 7, 10, 19])
def test_no_read_beyond_the_end_of_x(simd, p):
    """Rows are read as whole vectors. Here X ends where an unreadable page starts."""
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.float64).reshape(2, -1)
    fence = ctypes.c_void_p(memory[1].ctypes.data)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    values, y, _ = make_data(24, p)
    block = memory[0, -values.size :]
    for X in (block.reshape(24, p), block.reshape(24, p)[::-1], block.reshape(p, 24).T):
        X[:] = values
        for batch_size in (1, 5, None):
            assert_follows_definition(X, y, None, batch_size)
            assert GradientDescent(batch_size=batch_size, random_state=0).fit(X, y).converged_
