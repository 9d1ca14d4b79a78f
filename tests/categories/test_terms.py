"""A design made of terms, against the matrix that it stands for."""

import functools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr._input.design import MISSING, CategoricalDesign, Factor, Numeric, Term


def factor(name, codes, n_levels, left_out=None, contrast=None):
    width = n_levels - (left_out is not None) if contrast is None else contrast.shape[1]
    return Factor(codes, n_levels, [f"{name}{j}" for j in range(width)], left_out, contrast)


def columns_of(part):
    if isinstance(part, Numeric):
        return np.column_stack(part.columns).astype(float)
    dummies = (part.codes[:, None] == np.arange(part.n_levels)).astype(float)
    if part.contrast is not None:
        return dummies @ part.contrast
    return dummies if part.left_out is None else np.delete(dummies, part.left_out, axis=1)


def multiplied_out(parts):
    def product(first, second):
        return (second[:, :, None] * first[:, None, :]).reshape(len(first), -1)

    return functools.reduce(product, map(columns_of, parts))


def problem(m=700, offset=0.0):
    """Numbers have few bits, so that the matrix holds their products exactly."""
    rng = np.random.default_rng(0)
    x, z, u, v = rng.integers(-999, 999, (4, m)) / 64
    a = factor("a", rng.integers(0, 4, m), 4, left_out=1)
    b = factor("b", rng.choice(3, m, p=[0.9, 0.05, 0.05]), 3, left_out=2)
    c = factor("c", rng.integers(0, 3, m), 3, contrast=np.array([[1, 0.5], [-2, 1], [1, -1.5]]))
    whole = Numeric([rng.integers(0, 9, m).astype(np.int16)], ["n"])
    far, spline = Numeric([x + offset], ["x"]), Numeric([z, u.astype(np.float32)], ["s0", "s1"])
    terms = [[far], [a], [b], [spline], [c], [a, b], [far, a], [a, spline, c], [whole]]
    terms += [[whole, Numeric([v], ["v"])], [factor("one", np.zeros(m, int), 1, left_out=0)]]
    design = CategoricalDesign([Term(f"t{i}", parts) for i, parts in enumerate(terms)], m)
    X = np.hstack(list(map(multiplied_out, terms)))
    return design, X, (X - X.mean(axis=0)) @ rng.normal(size=X.shape[1]) + rng.normal(size=m)


def test_rows_and_products():
    design, X, y = problem()
    assert_array_equal(design.rows(slice(None)), X)
    assert_array_equal(design.rows(np.array([5, 2, 5])), X[[5, 2, 5]])
    assert_array_equal(design.select(slice(3, None, 7)).compressed_rows().toarray(), X[3::7])
    assert design.compressed_rows().has_canonical_format
    assert_allclose(design.transposed_times(y), y @ X, rtol=1e-10)
    assert_allclose(design.times(X[:3], y[:3])[0], X @ X[:3].T + y[:3], rtol=1e-10)
    assert_allclose(design.times(X[0], 2.0)[0], X @ X[0] + 2, rtol=1e-10)


@pytest.mark.parametrize("offset", [0, 2**28])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", [fastlr.LinearRegression, fastlr.Ridge, fastlr.RidgeCV])
def test_fit_is_that_of_the_matrix(model, weighted, offset):
    design, X, y = problem(offset=offset)
    weights = np.random.default_rng(1).uniform(-0.2, 2, len(y)).clip(0) if weighted else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastlr.RankWarning)  # about the float32 column
        ours, expected = model().fit(design, y, weights), model().fit(X, y, weights)
    chooses = model is fastlr.RidgeCV
    assert_allclose(ours.coef_, expected.coef_, rtol=1e-5 if chooses else 1e-11)
    assert ours.score(design, y) == pytest.approx(expected.score(X, y))


def test_inference_and_names():
    design, X, y = problem()
    ours, expected = fastlr.LinearRegression().fit(design, y), fastlr.LinearRegression().fit(X, y)
    summary = ours.summary(design, y, cov="HC3")
    assert list(summary.names[1:]) == list(ours.coef_names_)
    assert list(ours.coef_names_[ours._schema_.terms()["t7"]][2:4]) == ["a2:s0:c0", "a0:s1:c0"]
    assert_allclose(summary.std_errors, expected.summary(X, y, cov="HC3").std_errors, rtol=1e-9)
    assert_allclose(ours.influence(design, y).leverage, expected.influence(X, y).leverage)
    assert_allclose(ours.predict_interval(design), expected.predict_interval(X))


@pytest.mark.parametrize("contrast", [None, np.array([[-1.0, -1], [1, -1], [0, 2]])])
def test_empty_cells_of_an_interaction(contrast):
    """One cell has no rows, and another has only rows of weight zero."""
    rng = np.random.default_rng(3)
    first, second = np.divmod(rng.choice([0, 1, 2, 3, 4, 5, 6, 8], 300), 3)
    weights = np.where((first == 1) & (second == 2), 0, rng.uniform(0.5, 2, 300))
    a = factor("a", first, 3, left_out=0 if contrast is None else None, contrast=contrast)
    b, x = factor("b", second, 3, left_out=0), Numeric([rng.integers(-99, 99, 300) / 8], ["x"])
    terms = [[a], [b], [a, b], [x, a, b]]
    design = CategoricalDesign([Term(f"t{i}", parts) for i, parts in enumerate(terms)], 300)
    X, y = np.hstack(list(map(multiplied_out, terms))), rng.normal(size=300)
    roots = np.sqrt(weights)
    centred = roots[:, None] * (X - np.average(X, axis=0, weights=weights))
    smallest, _, rank, _ = np.linalg.lstsq(centred, roots * y, rcond=1e-10)
    with pytest.warns(fastlr.RankWarning, match="a1:b0"):
        fit = fastlr.LinearRegression().fit(design, y, weights)
    assert fit.rank_ == rank < X.shape[1]
    assert_allclose(fit.coef_, smallest, atol=1e-12)
    ridge = np.linalg.solve(centred.T @ centred + np.eye(X.shape[1]), centred.T @ (roots * y))
    assert_allclose(fastlr.Ridge(1.0).fit(design, y, weights).coef_, ridge, atol=1e-12)


def test_missing_and_zero_codes():
    a, b = factor("a", np.array([0, 1, 2, MISSING]), 2), factor("b", np.array([1, 0, 1, 2]), 2)
    design = CategoricalDesign([Term("a:b", [a, b])], 4)
    assert_array_equal(design.times(np.arange(1.0, 5), 0.0)[0], [3, 2, 0, np.nan])
    with pytest.raises(ValueError, match=r"row 3.* is missing"):
        fastlr.Ridge().fit(design, np.arange(4.0))
    found = fastlr.Ridge().fit(design, np.arange(4.0), [1, 1, 1, 0])
    expected = fastlr.Ridge().fit([[0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]], np.arange(3.0))
    assert_allclose(found.coef_, expected.coef_, rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("has_contrast", [False, True])
def test_a_level_with_nearly_all_the_rows(has_contrast, weighted, simd):
    """Its columns are far from zero for their spread. There are rows enough for several tasks."""
    rng, m = np.random.default_rng(2), 20_001
    a = factor("a", rng.choice(3, m, p=[0.001, 0.998, 0.001]), 3, left_out=0)
    b = factor("b", rng.integers(0, 5, m), 5, left_out=0)
    if has_contrast:
        a = factor("a", a.codes, 3, contrast=np.array([[-1.0, -1], [1, -1], [0, 2]]))
    x = Numeric([2.0**26 + rng.integers(-999, 999, m) / 64], ["x"])
    terms = [[a], [b], [x], [x, a], [b, x]]
    design = CategoricalDesign([Term(f"t{i}", parts) for i, parts in enumerate(terms)], m)
    X, Y = np.hstack(list(map(multiplied_out, terms))), rng.normal(size=(m, 5))
    weights = rng.uniform(-0.2, 2, m).clip(0) if weighted else None
    with fastlr.config(threads=2):
        ours = fastlr.LinearRegression().fit(design, Y, weights)
    with fastlr.config(threads=1):
        assert_array_equal(fastlr.LinearRegression().fit(design, Y, weights).coef_, ours.coef_)
    assert_allclose(ours.coef_, fastlr.LinearRegression().fit(X, Y, weights).coef_, rtol=1e-11)
