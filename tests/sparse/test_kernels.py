"""The passes over sparse rows, a formed Gram matrix and deflation, against plain definitions."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import fastlr
from fastlr._runtime.config import SIMD_LEVELS, settings
from fastlr._solve.sparse import equations, solver
from fastlr._solve.sparse.dummies import full_sets
from fastlr._solve.sparse.gram import SparseGram
from tests.sparse.oracle import (
    assert_close,
    assert_fit,
    factors,
    reference,
    was_iterated,
)


def ragged(m, p, longest, ones, weighted, index=np.int32):
    """Rows of every length from zero. Entries and weights are small integers, so sums are exact."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(m), rng.integers(longest + 1, size=m))
    X = sparse.csr_array((np.ones(len(rows)), (rows, rng.integers(p, size=len(rows)))), (m, p))
    X.data = np.ones(X.nnz) if ones else rng.integers(-9, 10, X.nnz).astype(float)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    return X, rng.integers(4, size=m).astype(float) if weighted else None


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize(("m", "p", "longest"), [(7, 1, 1), (300, 40, 90), (300_000, 3, 9)])
def test_the_formed_matrix(m, p, longest, ones, weighted, index):
    """In the longest, a pair occurs more often than 16 bits can count."""
    X, w = ragged(m, p, longest, ones, weighted, index)
    expected = X.T @ (X if w is None else sparse.diags(w) @ X)
    gram = SparseGram(X, w, np.zeros(m))
    assert np.array_equal(gram.formed_times(np.eye(p)), expected.toarray())
    assert np.array_equal(gram.formed_matrix().toarray(), expected.toarray())


@pytest.mark.parametrize("simd", SIMD_LEVELS[: settings().level + 1])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize("p", [30, 70_000])  # in the cache, and fetched ahead
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_every_pass_over_ragged_rows(simd, ones, weighted, p, index):
    (X, w), rng = ragged(101, p, 13, ones, weighted, index), np.random.default_rng(1)
    y, v = rng.integers(99, size=101).astype(float), rng.integers(-99, 99, p).astype(float)
    with fastlr.config(simd=simd):
        gram = SparseGram(X, w, y)
    w = np.ones(101) if w is None else w

    def transposed(values):
        return np.r_[X.T @ (w * values), w @ values]

    assert gram.all_ones == ones
    assert np.array_equal(gram.sums, X.T @ w)
    assert np.array_equal(gram.squares, X.multiply(X).T @ w)
    assert np.array_equal(gram.products, transposed(y)[:-1])
    assert np.array_equal(gram.times(v[:, None], np.array([3.0]))[:, 0], transposed(X @ v + 3))
    block = np.column_stack([transposed(X @ (c * v) + c) for c in range(6)])
    assert np.array_equal(gram.times(np.outer(v, range(6)), np.arange(6.0)), block)
    # These slopes fill all 53 bits, so their products and sums need the low parts.
    fine = rng.integers(-99, 99, p).astype(float)
    found = gram.gradient(v * 2.0**46 + fine, 3.0, y).parts
    high, low = transposed(X @ v), transposed(X @ fine + 3 - y)
    for j in np.flatnonzero(high):
        assert Fraction(found[0, j]) + Fraction(found[1, j]) == int(high[j]) * 2**46 + int(low[j])


def test_only_full_sets_are_found():
    X, _, w = factors(400, [30, 5, 2, 9])
    w[X[:, [3]].toarray()[:, 0] > 0] = 0
    # Two halves of the rows have the weight of a full set, but are the same half.
    half = sparse.csr_array((np.arange(400) < 200)[:, None] * 1.0)
    numeric = sparse.csr_array(np.random.default_rng(1).normal(size=(400, 1)))

    def members(blocks, weights):
        gram = SparseGram(sparse.csr_array(sparse.hstack(blocks)), weights, np.zeros(400))
        sets = full_sets(gram, 400.0 if weights is None else weights.sum())
        return [] if sets is None else [np.flatnonzero(row).tolist() for row in sets.toarray()]

    assert members([X[:, :35], numeric], w) == [[0, 1, 2, *range(4, 30)], [*range(30, 35)]]
    assert members([numeric, half, half, X[:, 35:37]], None) == [[3, 4]]
    assert members([X[:, 1:30], numeric], None) == []


@pytest.mark.usefixtures("iterating")
@pytest.mark.parametrize("formed", [False, True])
@pytest.mark.parametrize("alpha", [1e-5, 1.0])
def test_deflation_saves_steps_and_no_digits(monkeypatch, alpha, formed):
    X, y, w = factors(1500, [90, 20, 3])
    steps, advance = [], solver.advance
    monkeypatch.setattr(solver, "advance", lambda *given: steps.append(advance(*given)))
    monkeypatch.setattr(solver, "ORDERING_WORK", np.inf)
    monkeypatch.setattr(equations, "is_worth_forming", lambda *_: formed)
    assert_fit(fastlr.Ridge(alpha).fit(X, y, w), reference(X, y, w, alpha))
    deflated = len(steps)
    monkeypatch.setattr(equations, "full_sets", lambda *_: None)
    fastlr.Ridge(alpha).fit(X, y, w)
    assert deflated < 0.6 * (len(steps) - deflated)


@pytest.mark.usefixtures("iterating")
def test_a_formed_matrix_is_factored_when_the_steps_are_slow(monkeypatch):
    X, y, w = factors(600, [90, 20])
    X = sparse.csr_array(sparse.hstack([X, X[:, :90] @ sparse.eye(90, 9), 40 + 0.01 * w[:, None]]))
    made, matrix = [], SparseGram.formed_matrix
    monkeypatch.setattr(SparseGram, "formed_matrix", lambda g: made.append(matrix(g)) or made[-1])
    monkeypatch.setattr(solver, "_STEP_OVERHEAD", 1e9)
    monkeypatch.setattr(equations, "is_worth_forming", lambda *_: True)
    assert_fit(fastlr.Ridge(0.01).fit(X, y, w), reference(X, y, w, 0.01))
    assert len(made) == 1


@pytest.mark.usefixtures("iterating")
@pytest.mark.parametrize("rows", [300, 9000])  # smaller than their moments, and larger
def test_kept_rows_of_ones_still_give_their_moments(rows):
    X, y, _ = factors(rows, [70, 30, 20])
    model, dense = fastlr.Ridge().fit(X, y), fastlr.Ridge().fit(X.toarray(), y)
    assert was_iterated(model)
    for each in (pickle.loads(pickle.dumps(fastlr.Ridge().fit(X, y))), model):
        assert each.effective_dof_ == pytest.approx(dense.effective_dof_, rel=1e-11)
        assert_close(each.partial_fit(X, y).coef_, fastlr.Ridge(0.5).fit(X.toarray(), y).coef_)
