"""Sparse fits that take the iterative route, judged by a dense solve refined in exact integers."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastlr
from fastlr import LinearRegression, Ridge, RidgeCV, Tikhonov, TikhonovCV, difference_matrix
from fastlr._runtime.config import SIMD_LEVELS, settings
from fastlr._solve import routes
from fastlr._solve.sparse import fit as sparse_fit
from fastlr._solve.sparse import solver
from fastlr._solve.sparse.dual import Dual
from fastlr._tuning import sparse_folds
from tests.sparse.oracle import (
    assert_close,
    assert_fit,
    factors,
    reference,
    was_iterated,
)
from tests.support.interrupt import assert_interruptible
from tests.support.memory import peak_bytes


@pytest.mark.parametrize("alpha", [1e-8, 1.0, 1e6])
@pytest.mark.parametrize("weighted", [False, True])
def test_ridge_on_dummies(iterating, alpha, weighted):
    """Only the penalty holds each full set of dummies, which a small residual does not show."""
    X, y, w = factors(300, [80, 20, 3])
    w = w if weighted else None
    assert_fit(Ridge(alpha).fit(X, y, w), reference(X, y, w, alpha))


@pytest.mark.parametrize("simd", SIMD_LEVELS[: settings().level + 1])
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("normal", [False, True])
def test_many_targets_with_every_kernel(iterating, simd, index, normal):
    X, y, w = factors(500, [90, 20, 5], normal)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    Y = np.column_stack([y, 1e9 + y[::-1], np.zeros(500), 1e-20 * w, y**2])
    with fastlr.config(simd=simd):
        model = Ridge(0.5).fit(X, Y, w)
    dense = Ridge(0.5).fit(X.toarray(), Y, w)
    assert was_iterated(model)
    for found, expected in zip(model.coef_, dense.coef_, strict=True):
        assert_close(found, expected)
    np.testing.assert_allclose(model.intercept_, dense.intercept_, rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, bool])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_every_format_takes_the_route(iterating, form, dtype):
    X, y, w = factors(300, [80, 20, 3])
    model = Ridge().fit(sparse.csr_matrix(X, dtype=dtype).asformat(form), y, w)
    assert was_iterated(model) and np.array_equal(model.coef_, Ridge().fit(X, y, w).coef_)


@pytest.mark.parametrize(("intercept", "penalised"), [(False, False), (True, False), (True, True)])
def test_tikhonov_with_a_prior(iterating, intercept, penalised):
    X, y, w = factors(400, [80, 40], normal=True)
    n = 120 + penalised
    R, prior = difference_matrix(n, 2) * 0.3, np.linspace(-5, 9, n)
    model = Tikhonov(7.0, R=R, prior=prior, fit_intercept=intercept, penalize_intercept=penalised)
    assert_fit(model.fit(X, y, w), reference(X, y, w, 7.0, R, prior, intercept, penalised))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("alpha", [1e-4, 2.0])
def test_the_dual_leaves_a_wide_fit_little_to_refine(iterating, monkeypatch, alpha, intercept):
    X, y, w = factors(200, [3000] * 6 + [40, 3], normal=True)
    w[::7], starts, slopes = 0, [], Dual.slopes
    monkeypatch.setattr(Dual, "slopes", lambda *given: starts.append(slopes(*given)) or starts[-1])
    model = Ridge(alpha, fit_intercept=intercept).fit(X, y, w)
    dense = Ridge(alpha, fit_intercept=intercept).fit(X.toarray(), y, w)
    assert_fit(model, np.r_[dense.intercept_, dense.coef_])
    assert_close(starts[0][:, 0], dense.coef_, 1e-10)


def test_folds_of_a_wide_problem(iterating):
    X, y, w = factors(150, [1000] * 6 + [9], normal=True)
    found, dense = (RidgeCV([0.1, 1.0, 9.0], cv=3).fit(each, y, w) for each in (X, X.toarray()))
    assert was_iterated(found)
    np.testing.assert_allclose(found.cv_errors_, dense.cv_errors_, rtol=1e-9)


def test_an_alpha_for_each_target(iterating):
    X, y, w = factors(400, [80, 40], normal=True)
    Y, alphas = np.column_stack([y, w, y]), [3.0, 0.1, 0.0]
    model, dense = Ridge(alphas).fit(X, Y), Ridge(alphas).fit(X.toarray(), Y)
    assert was_iterated(model)
    assert_close(model.coef_, dense.coef_)
    assert_close(model.effective_dof_, dense.effective_dof_)


@pytest.mark.parametrize("estimator", [Ridge(), LinearRegression()])
def test_full_columns_with_offsets_and_far_scales(iterating, estimator):
    X, y, w = factors(700, [100, 10], normal=True)
    noise = np.random.default_rng(1).normal(size=(700, 3))
    X = sparse.csr_array(sparse.hstack([X, noise * [1e3, 1e-6, 1e8] + [1.7e9, 0, 0]]))
    y = y + noise.sum(axis=1)
    found, dense = estimator.fit(X, y, w), type(estimator)().fit(X.toarray(), y, w)
    assert was_iterated(found)
    spreads = X.toarray().std(axis=0)
    assert_close(found.coef_ * spreads, dense.coef_ * spreads)
    assert_close(found.coef_, dense.coef_)
    assert found.intercept_ == pytest.approx(dense.intercept_, rel=1e-10)


@pytest.mark.parametrize("offset", [1e8, 1e10])
@pytest.mark.parametrize("look", [8, 16, 32])
def test_an_offset_does_not_spoil_the_factor(iterating, monkeypatch, offset, look):
    X, y, w = factors(300, [60, 45], normal=True)
    X, R = sparse.hstack([offset + w[:, None], X]), difference_matrix(106)
    iterating(np.inf)
    monkeypatch.setattr(solver, "_STEPS_BETWEEN_LOOKS", look)  # when the factor takes over
    found, dense = (Tikhonov(1e4, R=R).fit(each, y) for each in (X, X.toarray()))
    assert_fit(found, np.r_[dense.intercept_, dense.coef_], 1e-9)


@pytest.mark.parametrize("R", [None, difference_matrix(103, 2)], ids=["ridge", "differences"])
def test_the_rounding_of_a_large_intercept_does_not_reach_the_slopes(iterating, R):
    """A heavy row magnifies that rounding, and little but alpha resists it."""
    X, y, w = factors(300, [80, 20, 3], normal=R is not None)
    X = X if R is None else sparse.hstack([X[:, 1:], 1e9 + w[:, None]])
    y, w[0] = y + 1e12, 1e9
    iterating(np.inf)
    found, dense = (Tikhonov(1e-6, R=R).fit(each, y, w) for each in (X, X.toarray()))
    assert_fit(found, np.r_[dense.intercept_, dense.coef_], 1e-9)


def test_a_large_penalised_intercept_does_not_hide_the_errors_of_the_slopes(iterating):
    X, y, w = factors(2000, [80, 40], normal=True)
    iterating(np.inf)
    model = Tikhonov(1e-3, penalize_intercept=True).fit(X, y + 1e9, w)
    assert_fit(model, reference(X, y + 1e9, w, 1e-3, penalised=True), 1e-9)


@pytest.mark.parametrize("value", [1.0, 0.1, 1e9 + 0.1])
@pytest.mark.parametrize("estimator", [Ridge(), LinearRegression()])
def test_a_constant_target_has_slopes_of_zero(iterating, estimator, value):
    X, _, w = factors(600, [80, 40], normal=True)
    w[::7] = 0
    iterating(np.inf)
    for weights in (None, w, np.ceil(w)):
        model = estimator.fit(X, np.full(600, value), weights)
        assert was_iterated(model) and not model.coef_.any() and model.intercept_ == value


def dependent_designs():
    X, y, w = factors(900, [100, 12, 3])
    noise = np.random.default_rng(1).normal(size=(900, 1))
    yield "full sets", X, y, w
    yield "one set", sparse.hstack([X[:, :100], noise]), y, w
    yield "empty, constant", sparse.hstack([X[:, 1:100], 0 * noise, 0 * noise + 0.1, noise]), y, w
    yield "repeats", sparse.hstack([X[:, 1:100], 3 * X[:, 5:30], noise]), y, w


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("case", list(dependent_designs()), ids=lambda case: case[0])
def test_rank_and_smallest_norm_are_those_of_the_moments(iterating, case, intercept):
    _, X, y, w = case
    results = []
    for design in (X, X.toarray()):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = LinearRegression(fit_intercept=intercept).fit(design, y, w)
        results.append((model, [str(each.message) for each in caught]))
    (found, said), (dense, expected) = results
    assert (found.rank_, said) == (dense.rank_, expected)
    assert_fit(found, np.r_[dense.intercept_, dense.coef_])


def test_the_smallest_norm_is_refined_if_the_first_solution_was_far_larger(iterating):
    """The iteration shares a penalised intercept with the dummies, which repeat it."""
    X, y, w = factors(600, [100, 12])
    Y, model = np.column_stack([y + 1e9, y]), Tikhonov([0.0, 1.0], penalize_intercept=True)
    iterating(np.inf)
    with pytest.warns(fastlr.RankWarning):
        expected = LinearRegression().fit(X.toarray(), Y[:, 0], w)
    with pytest.warns(fastlr.RankWarning):
        assert was_iterated(model.fit(X, Y, w))
    assert_close(model.coef_[0], expected.coef_, 1e-9)
    assert model.intercept_[0] == pytest.approx(expected.intercept_, rel=1e-14)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10])
def test_a_nearly_repeated_column_is_never_silently_wrong(iterating, gap):
    X, y, w = factors(500, [100, 10], normal=True)
    X = sparse.csr_array(sparse.hstack([X, X[:, [105]].multiply(1 + gap * w[:, None])]))
    dense = LinearRegression().fit(X.toarray(), y)
    assert_close(LinearRegression().fit(X, y).coef_, dense.coef_, 1e-10)
    iterating(np.inf)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LinearRegression().fit(X, y)
    if any(each.category is fastlr.ConvergenceWarning for each in caught):
        assert gap < 1e-4
    else:
        assert_close(model.coef_, dense.coef_, 1e-9)


def test_too_many_dependencies_go_to_the_moments_or_are_refused(iterating):
    X, y, _ = factors(900, [70, 3], normal=True)
    X = sparse.hstack([X, X])
    with pytest.warns(fastlr.RankWarning, match="rank 73 of 146"):
        assert not was_iterated(LinearRegression().fit(X, y))
    iterating(np.inf)
    with pytest.raises(MemoryError, match=r"more than 60 dependencies.*Ridge"):
        LinearRegression().fit(X, y)


def test_extreme_magnitudes_go_to_the_moments(iterating):
    X, y, _ = factors(900, [90, 20], normal=True)
    expected = LinearRegression().fit(X, y).coef_
    for scale in (2.0**-600, 2.0**600):
        assert_close(LinearRegression().fit(X * scale, y).coef_ * scale, expected)
        assert_close(LinearRegression().fit(X, y * scale).coef_ / scale, expected)


def test_bad_values_are_named_unless_their_row_has_no_weight(iterating):
    X, y, w = factors(300, [90, 20], normal=True)
    w[7] = 0
    expected = reference(X, y, w, 1.0)
    X.data[14] = np.nan
    with pytest.raises(ValueError, match="X at row 7"):
        Ridge().fit(X, y)
    y[7] = np.inf
    assert_fit(Ridge().fit(X, y, w), expected)
    y[9] = np.nan
    with pytest.raises(ValueError, match="y at row 9"):
        Ridge().fit(X, y, w)
    with pytest.raises(ValueError, match="negative"):
        Ridge().fit(X, y, -w)


@pytest.mark.parametrize("rows", [300, 9000])  # smaller than their moments, and larger
def test_all_that_needs_the_moments_still_works(iterating, rows):
    X, y, w = factors(rows, [50, 30, 20], normal=True)
    dense, twice = LinearRegression().fit(X.toarray(), y, w), Ridge(0.5).fit(X.toarray(), y, w)
    mine = X.copy()
    plain, first, second = (each.fit(mine, y, w) for each in (LinearRegression(), Ridge(), Ridge()))
    assert was_iterated(plain) and was_iterated(first)
    mine.data[:] = 0
    stored = pickle.dumps(first)
    assert len(stored) < 200_000 and b"scipy" not in stored
    first = pickle.loads(stored)
    assert_close(plain.summary().std_errors, dense.summary().std_errors)
    assert_close(first.summary().std_errors, Ridge().fit(X.toarray(), y, w).summary().std_errors)
    assert first.effective_dof_ == pytest.approx(
        Ridge().fit(X.toarray(), y, w).effective_dof_, 1e-11
    )
    assert_close(first.merge(second).coef_, twice.coef_)
    assert_close(second.partial_fit(X, y, w).coef_, twice.coef_)


def test_a_wide_fit_finds_its_degrees_of_freedom_from_the_rows(iterating):
    X, y, _ = factors(300, [30_000] * 2 + [5], normal=True)
    model = pickle.loads(pickle.dumps(fitted := Ridge().fit(X, y)))
    assert was_iterated(fitted)
    centring = np.eye(300) - 1 / 300
    values = np.linalg.eigvalsh(centring @ (X @ X.T).toarray() @ centring)
    assert model.effective_dof_ == pytest.approx(1 + (values / (1 + values)).sum(), rel=1e-10)
    with pytest.raises(ValueError, match="kept no moments"):
        model.partial_fit(X, y)


@pytest.fixture(scope="module")
def text():
    """Too large for either Gram matrix, with a few columns that hold most of the entries."""
    rng, n = np.random.default_rng(0), 150_000
    columns = rng.permutation(n)[(n ** rng.random(6 * n)).astype(int) - 1]
    X = sparse.csr_array((rng.random(6 * n), columns, 6 * np.arange(n + 1)), (n, n))
    X.sum_duplicates()
    return X, X @ rng.normal(size=n) + rng.normal(size=n)


def test_a_problem_too_large_for_a_gram_matrix(text):
    X, y = text
    model = Ridge(30.0)
    assert peak_bytes(lambda: model.fit(X, y)) < 4 * (X.data.nbytes + X.indices.nbytes)
    residuals = y - model.predict(X)
    assert_close(X.T @ (residuals - residuals.mean()) / 30, model.coef_, 1e-9)  # bounds the error
    assert abs(residuals.mean()) < 1e-12
    with fastlr.config(threads=1):
        assert np.array_equal(Ridge(30.0).fit(X, y).coef_, model.coef_)
    assert len(pickle.dumps(model)) < 2 * model.coef_.nbytes
    for call in (lambda: model.merge(model), lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match=r"kept no moments.*360\.0 GB"):
            call()
    with pytest.raises(ValueError, match="neither would fit in memory"):
        model.effective_dof_  # noqa: B018
    assert not hasattr(model, "effective_dof_")
    with pytest.raises(ValueError, match=r"150,000 x 150,000 matrix.*would not fit in memory"):
        model.summary()
    with pytest.raises(MemoryError, match="150,000 x 150,000 Gram matrix"):
        Ridge().partial_fit(X, y)
    for criterion in ("loo", "gcv"):
        with pytest.raises(MemoryError, match="pass cv=5"):
            RidgeCV(criterion=criterion).fit(X, y)


@pytest.mark.system
def test_ctrl_c_stops_a_long_solve(text):
    X, y = text
    assert_interruptible(lambda: Ridge(1e-9).fit(X, np.column_stack([y] * 8)))


def test_a_solve_that_falls_short_says_so(iterating, monkeypatch):
    X, y, _ = factors(500, [400, 300], normal=True)
    iterating(np.inf)
    monkeypatch.setattr(solver, "_MOST_STEPS", 16)
    monkeypatch.setattr(solver, "memory_limit", lambda: 0)
    with pytest.warns(fastlr.ConvergenceWarning, match="1e-9, because conjugate gradients had not"):
        Ridge(1e-4).fit(X, y)


def test_many_levels_of_a_category_take_the_route():
    rng = np.random.default_rng(0)
    shop, day, x = (
        rng.integers(30_000, size=60_000),
        rng.integers(7, size=60_000),
        rng.random(60_000),
    )
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "day": pd.Categorical(day), "x": x})
    model = LinearRegression().fit(frame, np.sin(shop) + day + 2 * x)
    assert was_iterated(model) and model.rank_ == len(model.coef_)
    assert_close(model.coef_[-7:], [1, 2, 3, 4, 5, 6, 2])
    ridge = Ridge(3.0).fit(frame, np.sin(shop) + day + 2 * x)
    residuals = np.sin(shop) + day + 2 * x - ridge.predict(frame)
    assert was_iterated(ridge)
    assert_close(np.r_[np.bincount(day, residuals), x @ residuals] / 3, ridge.coef_[-8:], 1e-8)


@pytest.mark.parametrize(
    ("shape", "alpha"), [((20, 24), 1e-6), ((20, 24), 1e4), ((20, 24), 1e10), ((7, 6, 8), 1e10)]
)
def test_a_grid_with_gaps(iterating, shape, alpha):
    rng, n = np.random.default_rng(0), np.prod(shape)
    X, R, y, w = sparse.identity(n), difference_matrix(shape, 2), rng.normal(size=n), rng.random(n)
    iterating(np.inf)
    w[w < 0.3] = 0
    model = Tikhonov(alpha, R=R, fit_intercept=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routes, "WIDEST", 0)  # so small a grid is also a band
        model.fit(X, np.where(w > 0, y, np.nan), w)
    assert_fit(model, reference(X, y, w, alpha, R, intercept=False), sparse_fit.PROMISE)


@pytest.mark.parametrize("alpha", [1e13, 1e18, 1e40])
def test_an_enormous_alpha_is_right_or_warns(iterating, alpha):
    rng, n = np.random.default_rng(0), 1600
    y, w, (u, v) = rng.normal(size=n), rng.random(n) > 0.3, np.indices((40, 40)).reshape(2, -1)
    unpenalised = np.column_stack([np.ones(n), u, v, u * v])
    limit = unpenalised @ np.linalg.lstsq(unpenalised[w], y[w], rcond=None)[0]
    iterating(np.inf)
    model = Tikhonov(alpha, R=difference_matrix((40, 40), 2), fit_intercept=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(sparse.identity(n), y, w)
    if not any(each.category is fastlr.ConvergenceWarning for each in caught):
        assert not caught
        assert_close(model.coef_, limit, 1e-9 + 1e4 / alpha)


def test_a_grid_beside_an_intercept_has_the_smallest_norm(iterating):
    y, R = np.random.default_rng(0).normal(5, size=1600), difference_matrix((40, 40), 2)
    smooth = Tikhonov(1e4, R=R, fit_intercept=False).fit(sparse.identity(1600), y).coef_
    with pytest.warns(fastlr.RankWarning, match="set fit_intercept=False"):
        model = Tikhonov(1e4, R=R).fit(sparse.identity(1600), y)
    assert_fit(model, np.r_[smooth.mean(), smooth - smooth.mean()], 1e-9)


@pytest.mark.parametrize("shape", [(5,), (4, 5), (2, 6), (1, 4), (3, 4, 5)])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_differences_of_a_grid(shape, order):
    grid = np.random.default_rng(0).integers(99, size=shape)
    expected = [np.diff(grid, order, axis).ravel() for axis in range(len(shape))]
    assert np.array_equal(difference_matrix(shape, order) @ grid.ravel(), np.concatenate(expected))
    assert np.array_equal(difference_matrix(shape, 0).toarray(), np.eye(grid.size))


@pytest.mark.parametrize("shape", [(), (3, 0), (3, 2.5), (1, 1)])
def test_a_bad_shape(shape):
    with pytest.raises((ValueError, TypeError), match=r"\bn\b"):
        difference_matrix(shape, 2)


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("R", [None, difference_matrix(120)], ids=["ridge", "differences"])
def test_folds_give_the_errors_of_the_decompositions(iterating, R, per_target):
    X, y, w = factors(500, [80, 40], normal=True)
    w[::9], Y = 0, np.column_stack([y, y + 20 * w])
    model = TikhonovCV([1.0, 30.0, 0.1, 3.0], R=R, cv=3, alpha_per_target=per_target)
    dense = pickle.loads(pickle.dumps(model)).fit(X.toarray(), Y, w)
    assert was_iterated(model.fit(X, Y, w))
    np.testing.assert_allclose(model.cv_errors_, dense.cv_errors_, rtol=1e-9)
    assert np.array_equal(model.alpha_, dense.alpha_)
    assert_close(model.coef_, dense.coef_)


def test_a_search_finds_the_same_alpha_and_reuses_its_solutions(iterating, monkeypatch):
    X, y, _ = factors(400, [60, 40, 9], normal=True)
    steps, advance = [], solver.advance
    monkeypatch.setattr(solver, "advance", lambda *given: steps.append(advance(*given)))
    monkeypatch.setattr(solver, "ORDERING_WORK", np.inf)
    model, warm = RidgeCV(cv=3).fit(X, y), len(steps)
    assert model.alpha_ == pytest.approx(RidgeCV(cv=3).fit(X.toarray(), y).alpha_, rel=1e-3)
    monkeypatch.setattr(sparse_folds._Fold, "_start", lambda *_: None)
    RidgeCV(cv=3).fit(X, y)
    assert warm < 0.6 * (len(steps) - warm)
