import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from tests.support.everything import ESTIMATORS
from tests.support.interrupt import assert_interruptible


def resident_bytes():
    return 4096 * int(Path("/proc/self/statm").read_text().split()[1])


@pytest.mark.system
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_small_fits_do_not_grow_memory(name):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 2)), rng.standard_normal(30)
    model, count = ESTIMATORS[name](2), 100_000 if name == "LinearRegression" else 1000

    def growth():
        before = resident_bytes()
        for _ in range(count // 4):
            model.fit(X, y).predict(X[:1])
        return resident_bytes() - before

    # A leak shows in every round. Python's free lists fill for some 2,000 fits, and then stop.
    assert any(growth() < 16_384 for _ in range(20))


@pytest.mark.system
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV"])
def test_ctrl_c_stops_a_closed_form_fit(name):
    X = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(8_000_000), 900)
    model = ESTIMATORS[name](900)
    assert_interruptible(lambda: model.fit(X, X[:, 0]))
    assert not hasattr(model, "n_features_in_")


@pytest.mark.huge
@pytest.mark.parametrize("order", "CF")
def test_more_than_2_to_the_31_elements(order):
    p, period, repeats = 16, 1 << 20, 129
    rng = np.random.default_rng(0)
    first, last = rng.standard_normal((2, period, p + 1)).astype(np.float32)
    last[:, p] += 100 * last[:, p - 1]  # so that the rows past 2³¹ elements matter
    X, y = np.empty((period * repeats, p), np.float32, order=order), np.empty(period * repeats)
    for i in range(repeats):
        block = last if i == repeats - 1 else first
        X[i * period : (i + 1) * period], y[i * period : (i + 1) * period] = (
            block[:, :p],
            block[:, p],
        )
    assert X.size > 2**31
    distinct, counts = np.vstack([first, last]), np.repeat([repeats - 1, 1], period)
    expected = fastlr.LinearRegression().fit(distinct[:, :p], distinct[:, p], counts)
    model = fastlr.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-10, atol=1e-13)
    assert_allclose(
        model.predict(X)[-period:], expected.predict(last[:, :p]), rtol=1e-10, atol=1e-12
    )
    descent = fastlr.GradientDescent(tol=1e-8).fit(X, y)
    assert_allclose(descent.coef_, expected.coef_, atol=1e-6)
