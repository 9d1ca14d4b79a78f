"""Any chunking and order gives the model of one fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastlr import LinearRegression, RankWarning, Ridge
from tests.streams.chunks import assert_same_fit, cut, each_model, each_way, rows, streamed
from tests.support.exact import coefficients, design, exact_fit, scaled_error
from tests.support.reference import assert_nist_digits, reference_cases


@each_model
@each_way
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cuts", [300, 1, [1, 2, 299], [100, 200]], ids=str)
def test_any_chunks_in_any_order(make, feed, weighted, cuts):
    X, y, weights = rows()
    weights = weights if weighted else None
    chunks = cut(cuts, X, y, weights)
    np.random.default_rng(0).shuffle(chunks)
    assert_same_fit(feed(make(), chunks), make().fit(X, y, weights))


@each_model
def test_fit_then_more_rows_of_other_kinds(make):
    X, y, weights = rows()
    X[:100], weights[200:] = X[:100].astype(np.float32), 1
    model = make().fit(X[:100].astype(np.float32), y[:100], weights[:100])
    model.partial_fit(sparse.coo_array(X[100:200]), y[100:200], weights[100:200])
    assert model.coef_.shape == (5,)
    model.merge(make().fit(X[200:].tolist(), y[200:]))
    assert_same_fit(model, make().fit(X, y, weights))
    assert_same_fit(model.fit(X[:50], y[:50]), make().fit(X[:50], y[:50]))


@each_model
@pytest.mark.parametrize("to_sparse", [False, True])
@pytest.mark.filterwarnings("ignore::fastlr.RankWarning")
def test_a_first_fit_with_more_columns_than_rows(make, to_sparse):
    X, y, _ = rows()
    model = make().fit(sparse.csr_array(X[:3]) if to_sparse else X[:3], y[:3])
    assert_same_fit(model.partial_fit(X[3:], y[3:]), make().fit(X, y))


@each_way
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("make", [LinearRegression, Ridge])
def test_many_targets(make, feed, k):
    X, y, _ = rows()
    Y = np.column_stack([y, y**2, -y])[:, :k]
    assert_same_fit(feed(make(), cut(7, X[:294], Y[:294])), make().fit(X[:294], Y[:294]))


@each_way
def test_summary(feed):
    X, y, weights = rows()
    weights[::7] = 0
    found = feed(LinearRegression(), cut(30, X, y, weights)).summary()
    expected = LinearRegression().fit(X, y, weights).summary()
    for name in ("covariance", "sigma", "r_squared", "log_likelihood", "n_obs"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-12)


@each_way
@pytest.mark.parametrize("m", [60, 90_000])
def test_sorted_timestamps_and_a_late_dummy(feed, m):
    rng = np.random.default_rng(1)
    t = np.sort(rng.random(m))
    X = np.column_stack([1.7e18 + 1e9 * t, t > 0.9, rng.standard_normal(m), (2000 + t) ** 2])
    y = 1e6 + 5 * t + X[:, 1] + 0.01 * rng.standard_normal(m)
    expected, rss = exact_fit(X, y)
    model = feed(LinearRegression(), cut(3, X, y))
    assert scaled_error(model.coef_, expected[1:], X) < 1e-11
    assert_allclose(model.intercept_, expected[0], rtol=1e-11)
    assert_allclose(model.summary().sigma_mle ** 2 * m, rss, rtol=1e-10)


@each_way
@pytest.mark.parametrize("copies", [1, 2048])
@pytest.mark.parametrize("case", reference_cases("nist.json"))
def test_nist_in_three_chunks(case, copies, feed, simd):
    X, y = np.repeat(case["X"], copies, axis=0), np.repeat(case["y"], copies)
    model = LinearRegression(fit_intercept=case["fit_intercept"])
    model = feed(model, cut([len(y) // 3, 2 * len(y) // 3], X, y))
    assert_nist_digits(model, case)


@pytest.mark.parametrize("condition", [1e3, 1e4, 1e5, 1e6])
@pytest.mark.parametrize("order", ["random", "sorted"])
def test_ill_conditioned_rows(condition, order):
    rng = np.random.default_rng(int(condition))
    X = design(rng, 100_000, 4, condition) + 10
    X = X[np.argsort(X[:, 0])] if order == "sorted" else X
    y = X @ rng.standard_normal(4) + 1e-4 * rng.standard_normal(len(X))
    expected, rss = exact_fit(X, y)
    for count in (2, 10, 1000):
        model = streamed(LinearRegression(), cut(count, X, y))
        assert scaled_error(coefficients(model), expected, X) < 1e-11
        assert_allclose(model.summary().sigma_mle ** 2 * len(y), rss, rtol=1e-10)


def test_easy_chunks_that_make_a_hard_whole():
    rng = np.random.default_rng(2)
    X = rng.standard_normal((60_000, 3)) + 1e6 * np.repeat([0, 1, 2], 20_000)[:, None]
    y = X @ [1, -2, 3] + rng.standard_normal(60_000)
    model = streamed(LinearRegression(), cut(3, X, y))
    assert scaled_error(model.coef_, exact_fit(X, y)[0][1:], X) < 1e-11


@each_way
def test_a_dependency_that_only_the_whole_shows(feed):
    rng = np.random.default_rng(3)
    X = np.column_stack([np.repeat(np.eye(3), 30_000, axis=0), rng.standard_normal(90_000)])
    y = X @ [1, 2, 3, 4] + rng.standard_normal(90_000)
    with pytest.warns(RankWarning):
        assert_same_fit(feed(LinearRegression(), cut(3, X, y)), LinearRegression().fit(X, y), 1e-10)


@each_way
@pytest.mark.parametrize(
    "units",  # of X, y and the weights, in each half
    [
        [(1e200, 1, 1), (1e200, 1, 1)],
        [(1e-200, 1e-200, 1e-300), (1e-190, 1e-200, 1e-290)],
        [(1, 1, 1), (1e200, 1e100, 1)],
        [(1e-200, 1, 1), (1, 1, 1)],
        [(1, 1, 1e300), (1, 1, 1)],
        [(1, 1, 1), (1e150, 1e150, 1e-300)],
    ],
    ids=str,
)
def test_chunks_of_extreme_magnitudes(feed, units):
    X, y, weights = rows(40)
    scales = np.repeat(units, 20, axis=0)
    X, y, weights = X * scales[:, :1], y * scales[:, 1], weights * scales[:, 2]
    model = feed(LinearRegression(), cut(2, X, y, weights))
    assert_allclose(coefficients(model), exact_fit(X, y, weights)[0], rtol=1e-11)


@each_model
def test_memory_does_not_grow_with_the_rows(make):
    X, y, _ = rows(20_000)
    early, late = make().partial_fit(X[:300], y[:300]), streamed(make(), cut(50, X, y))
    assert len(pickle.dumps(late)) == len(pickle.dumps(early)) < 4000
