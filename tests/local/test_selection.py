import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, ShuffleSplit

import fastlr
from tests.local.definition import estimator, sample
from tests.support.memory import peak_bytes

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kernel", ["gaussian", "tricube", "epanechnikov"])
def test_no_bandwidth_of_a_fine_grid_does_better(p, kernel):
    X, y, w = sample(400, p)
    model = fastlr.LocalRegression(kernel=kernel).fit(X, y, w)
    assert model.bandwidth_ == model.bandwidths_[model.cv_errors_.argmin()]
    grid = fastlr.LocalRegression(kernel=kernel, bandwidths=np.geomspace(0.02, 20, 80)).fit(X, y, w)
    assert model.cv_errors_.min() <= grid.cv_errors_.min() * (1 + 1e-6)
    again = fastlr.LocalRegression(model.bandwidth_, kernel=kernel, standardize=p > 1).fit(X, y, w)
    assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize(("m", "slack"), [(120, 0), (600, 1e-3)])
def test_no_span_does_better(m, slack):
    X, y, _ = sample(m, 1)
    model = fastlr.Loess("cv").fit(X, y)
    every = fastlr.Loess("cv", spans=np.arange(5, m + 1) / m).fit(X, y)
    assert model.span_ == model.spans_[model.cv_errors_.argmin()]
    assert model.cv_errors_.min() <= every.cv_errors_.min() * (1 + slack)


@pytest.mark.parametrize(
    "cv", [4, KFold(3, shuffle=True, random_state=0), ShuffleSplit(2, random_state=0)]
)
@pytest.mark.parametrize("name", ["bandwidth", "span"])
@pytest.mark.parametrize("p", [1, 2])
def test_folds_equal_refitting(cv, name, p):
    X, y, w = sample(160, p)
    extra, candidates = {"robust_iterations": 1} if name == "span" else {}, [0.9, 0.4]
    folds = list((KFold(cv) if cv == 4 else cv).split(X))
    held_out = np.concatenate([test for _, test in folds])
    expected = []
    for candidate in candidates:
        one = estimator({name: candidate}, **extra)
        found = np.concatenate([one.fit(X[a], y[a], w[a]).predict(X[b]) for a, b in folds])
        expected.append(np.average((y[held_out] - found) ** 2, weights=w[held_out]))
    model = estimator({name: "cv", f"{name}s": candidates}, cv=cv, **extra).fit(X, y, w)
    assert_array_equal(getattr(model, f"{name}s_"), candidates)
    assert_allclose(model.cv_errors_, expected, rtol=1e-10)


def test_folds_skip_rows_of_weight_zero():
    X, y, w = sample(90, 1)
    w[[0, 1, 40, 89]] = 0
    folds, kept = list(KFold(3, shuffle=True, random_state=0).split(X)), w > 0
    one = fastlr.LocalRegression(0.3)
    squares = [w[b] @ (y[b] - one.fit(X[a], y[a], w[a]).predict(X[b])) ** 2 for a, b in folds]
    X[~kept] = np.nan
    model = fastlr.LocalRegression(bandwidths=[0.3], cv=folds).fit(X, y, w)
    assert_allclose(model.cv_errors_, sum(squares) / w.sum(), rtol=1e-10)


@pytest.mark.parametrize(("cv", "candidates"), [(200, 1), (None, 200)], ids=["folds", "candidates"])
def test_a_search_holds_one_fold_and_few_candidates_at_a_time(cv, candidates):
    X, y, w = sample(4000, 1)
    model = fastlr.LocalRegression(bandwidths=np.linspace(0.1, 1, candidates), cv=cv)
    with fastlr.config(threads=2):
        assert peak_bytes(lambda: model.fit(X, y, w)) < 70 * y.nbytes


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("model", [fastlr.LocalRegression(), fastlr.Loess("cv", degree=1)])
def test_a_straight_line_ends_at_the_limit_without_a_warning(model, noise):
    x = np.arange(60.0)
    y = 3 * x + noise * (-1) ** x
    assert_allclose(
        model.fit(x[:, None], y).predict(x[:, None]), np.polyval(np.polyfit(x, y, 1), x), atol=0.05
    )


@pytest.mark.parametrize("p", [1, 2])
def test_the_choice_follows_the_unit_and_ignores_the_order(p):
    X, y, _ = sample(350, p)
    model = fastlr.LocalRegression(standardize=False)
    expected = model.fit(X, y).bandwidth_
    assert_allclose(
        model.fit(X[::-1] * 1e-200, y[::-1] * 1e200).bandwidth_, expected * 1e-200, 1e-6
    )


def test_fine_structure_in_a_cluster_is_found():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1e-4, 1500), rng.uniform(1, 100, 500))
    truth = np.where(x < 1, np.sin(3e5 * x), 0)
    model = fastlr.LocalRegression(degree=0).fit(x[:, None], truth + rng.normal(0, 0.1, 2000))
    assert np.abs(model.predict(x[:1500, None]) - truth[:1500]).mean() < 0.03


@pytest.mark.parametrize("degree", [0, 1])
def test_replicates_without_a_trend_give_their_means(degree):
    rng = np.random.default_rng(0)
    x, means = np.repeat(np.arange(12.0), 20)[:, None], rng.normal(0, 10, 12)
    y = np.repeat(means, 20) + rng.normal(size=240)
    model = fastlr.LocalRegression(degree=degree).fit(x, y)
    assert_allclose(model.predict(x[::20]), y.reshape(12, 20).mean(axis=1), atol=0.2)


def test_underflow_does_not_win_the_search():
    # Two columns of Hald's cement data. The row at 21 is far from the replicates at 11.
    x = [7, 1, 11, 11, 7, 11, 3, 1, 2, 21, 1, 11, 10]
    y = [78.5, 74.3, 104.3, 87.6, 95.9, 109.2, 102.7, 72.5, 93.1, 115.9, 83.8, 113.3, 109.4]
    model = fastlr.LocalRegression().fit(np.c_[x], y)

    def left_out_error(i):
        others = [(mpmath.mpf(x[j] - x[i]), y[j]) for j in range(13) if j != i]
        rows = [(mpmath.exp(-((d / model.bandwidth_) ** 2) / 2), d, t) for d, t in others]
        s0, s1, s2 = (sum(w * d**k for w, d, _ in rows) for k in range(3))
        t0, t1 = (sum(w * d**k * t for w, d, t in rows) for k in range(2))
        return float(y[i] - (s2 * t0 - s1 * t1) / (s0 * s2 - s1**2))

    with mpmath.workdps(5000):
        expected = np.mean([left_out_error(i) ** 2 for i in range(13)])
    assert model.cv_errors_.min() == pytest.approx(expected, rel=1e-9)
