"""Windows within groups, by duration and with a half-life."""

import numpy as np
import pytest

import fastlr
from tests.many.checks import (
    FIELDS,
    assert_exact_fit,
    assert_identical,
    assert_separate_fit,
    assert_unfitted,
    gappy_weights,
    hard_problems,
    problem,
)
from tests.many.windows import days, fit_windows, irregular_days
from tests.support.interrupt import assert_interruptible
from tests.support.layouts import LAYOUTS
from tests.support.memory import peak_bytes
from tests.support.warned import quietly

ALL = slice(None)
HARD = hard_problems(420)


def uneven_groups(m):
    return np.random.default_rng(3).choice(5, m, p=[0.6, 0.003, 0.3, 0.007, 0.09])


@pytest.mark.parametrize(
    ("window", "half_life"),
    [
        *[(window, None) for window in ("1D", "9D", "100D", "330D", 7, 150, None)],
        *[("330D", "40D"), ("100D", 5), (150, "3D"), (None, 30), (None, "1D"), (None, 0.5)],
    ],
)
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("noise", [1.0, 1e-5], ids=["float64", "double-double"])
def test_every_window_has_the_right_rows_and_weights(window, half_life, grouped, noise):
    m = 1200
    (X, y), day = problem(m, 1, noise=noise), irregular_days(m)
    fits, weights_of = fit_windows(
        X, y, day, uneven_groups(m) if grouped else None, window, half_life
    )
    weights = np.array([weights_of(end) for end in range(m)])
    np.testing.assert_array_equal(fits.n_obs, np.count_nonzero(weights, axis=1))
    assert (np.isnan(fits.coefficients[:, 1]) == (fits.n_obs < 2)).all()
    # Where nearly all the weight is on two rows, plain float64 is no judge.
    judged = (weights > 1e-3).sum(axis=1) > 3
    assert judged.sum() > 50
    w = weights[judged]
    x, target = (v - (w @ v / w.sum(axis=1))[:, None] for v in (X[:, 0], y))
    slopes = (w * x * target).sum(axis=1) / (w * x * x).sum(axis=1)
    rss = (w * (target - slopes[:, None] * x) ** 2).sum(axis=1)
    np.testing.assert_allclose(fits.coefficients[judged, 1], slopes, 1e-10, 1e-11)
    np.testing.assert_allclose(fits.sigma[judged], np.sqrt(rss / (fits.n_obs[judged] - 2)), 1e-9)


@pytest.mark.parametrize(("window", "half_life"), [("200D", None), (None, "25D"), (140, 9.5)])
@pytest.mark.parametrize(("p", "fit_intercept"), [(3, False), (7, True)])
def test_equals_separate_fits(window, half_life, p, fit_intercept, simd):
    X, y = problem(900, p)
    options = {"sample_weight": gappy_weights(X, y), "fit_intercept": fit_intercept}
    groups = np.arange(900) % 2
    fits, weights_of = fit_windows(X, y, np.arange(900) // 3, groups, window, half_life, **options)
    for end in range(40, 900, 71):
        assert_separate_fit(fits, end, ALL, X, y, weights_of(end), fit_intercept)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("alpha", [0.0, 30.0])
def test_hard_data_with_a_half_life(name, alpha):
    X, y = HARD[name]
    fits, weights_of = fit_windows(X, y, np.arange(420) // 2, None, "100D", "8D", alpha=alpha)
    for end in (130, 333):
        assert_exact_fit(fits, end, ALL, X, y, weights_of(end), alpha=alpha)


def test_a_tie_is_in_the_window_only_once_it_has_come_and_the_far_edge_is_open():
    fits, _ = fit_windows(*problem(8, 1), np.array([0, 0, 1, 2, 2, 2, 3, 5]), window="2D")
    assert fits.n_obs.tolist() == [1, 2, 3, 2, 3, 4, 4, 1]


def test_a_window_empties_over_a_long_gap_and_fills_again():
    X, y = problem(900, 2)
    day = np.arange(900) + 10**6 * (np.arange(900) >= 500)
    for window, half_life in [("300D", None), (None, "20D")]:
        fits, weights_of = fit_windows(X, y, day, None, window, half_life)
        assert fits.n_obs[500:504].tolist() == [1, 2, 3, 4]
        assert_unfitted(fits, 501)
        for end in (499, 503, 640, 899):
            assert_separate_fit(fits, end, ALL, X, y, weights_of(end))


@pytest.mark.parametrize("half_life", [0.1, 0.2, 1, "0.5D"])
@pytest.mark.parametrize("noise", [1.0, 1e-4])
def test_weights_that_underflow_are_absent(half_life, noise):
    X, y = problem(2500, 2, noise=noise)
    fits, weights_of = fit_windows(X, y, np.arange(2500), None, None, half_life)
    assert fits.n_obs[-1] == fits.n_obs[1100] <= 1075
    for end in (90, 700, 1100, 2047, 2048, 2499):
        assert_separate_fit(fits, end, ALL, X, y, weights_of(end))


@pytest.mark.parametrize(("half_life", "grouped"), [(1, False), (0.37, True), ("0.83D", True)])
@pytest.mark.parametrize("noise", [1.0, 1e-5], ids=["float64", "double-double"])
def test_a_small_weight_underflows_sooner(half_life, grouped, noise):
    m = 1500
    X, y = problem(m, 1, noise=noise)
    weights = np.random.default_rng(2).choice([0, 3, 1, 0.5, 0.3, 0.1, 1e-6, 2.0**-900, 5e-324], m)
    groups = np.arange(m) % 2 if grouped else None
    fits, weights_of = fit_windows(
        X, y, np.arange(m), groups, None, half_life, sample_weight=weights
    )
    assert fits.n_obs.tolist() == [np.count_nonzero(weights_of(end)) for end in range(m)]
    for end in (300, 1200, 1499):
        assert_separate_fit(fits, end, ALL, X, y, weights_of(end))


def test_weights_that_would_overflow_as_they_decay_are_refused():
    X, y = problem(200, 1)
    fits, weights_of = fit_windows(X, y, np.arange(200), half_life=1, sample_weight=y * 0 + 1e290)
    assert_exact_fit(fits, 199, ALL, X, y, weights_of(199))
    with pytest.raises(ValueError, match=r"at most 1e\+290, but it is 1e\+300 at row 0"):
        fastlr.fit_rolling(X, y, None, half_life=1, sample_weight=np.full(200, 1e300))


@pytest.mark.parametrize("gap", [20, 50, 80, 200, 1000])
def test_fits_are_exact_after_a_gap_once_the_new_rows_outnumber_the_coefficients(gap):
    X, y = problem(110, 3)
    fits, weights_of = fit_windows(
        X, y, np.arange(110) + gap * (np.arange(110) >= 100), None, None, "1D"
    )
    for end in range(100 if gap <= 50 else 104, 106):
        assert_exact_fit(fits, end, ALL, X, y, weights_of(end))
    assert (fits.rank[101] == 3) == (gap <= 50)


def test_a_half_life_that_leaves_one_row():
    X, y = problem(50, 2)
    fits = quietly(fastlr.fit_rolling, X, y, None, half_life=1e-300, min_rows=1)
    assert (fits.n_obs == 1).all()
    np.testing.assert_array_equal(fits.coefficients, np.c_[y, np.zeros((50, 2))])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_very_light_rows_still_decide_what_no_other_row_does(fit_intercept):
    """A dummy that was last 1 long ago keeps its coefficient until that row's weight underflows."""
    X, y = problem(1500, 2)
    X[:, 1] = np.isin(np.arange(1500), [100, 101])
    fits, weights_of = fit_windows(X, y, np.arange(1500), half_life=1, fit_intercept=fit_intercept)
    for end in (150, 350, 560, 800, 1170):
        assert_exact_fit(fits, end, ALL, X, y, weights_of(end), fit_intercept)
    assert fits.rank[1175:1177].tolist() == [2, 1]


@pytest.mark.parametrize("outlier", [1e12, 1e70, 1e150])
def test_an_outlier_fades_at_the_rate_of_its_weight(outlier):
    X, y = problem(1400, 1)
    y[200] = outlier
    for window in (None, 600):  # so that it passes through a core, and through a head
        fits, weights_of = fit_windows(X, y, np.arange(1400), None, window, 1)
        for end in (260, 640, 790, 1200):
            assert_separate_fit(fits, end, ALL, X, y, weights_of(end))


@pytest.mark.parametrize("half_life", [None, "30D"])
@pytest.mark.parametrize("window", ["20D", "250D"])
@pytest.mark.parametrize("outlier", [1e12, 1e300])
def test_an_outlier_leaves_no_trace_in_later_windows_or_other_groups(window, half_life, outlier):
    X, y = problem(3000, 3)
    day, groups = np.arange(3000) // 3, np.arange(3000) % 3
    clean, _ = fit_windows(X, y, day, groups, window, half_life)
    for row in (1, 931, 2998):  # the first and last of a group lie beside other groups' rows
        spoiled, _ = fit_windows(
            X, np.where(np.arange(3000) == row, outlier, y), day, groups, window, half_life
        )
        holds = (groups == 1) & (day >= day[row]) & (day < day[row] + int(window[:-1]))
        for field in FIELDS:
            np.testing.assert_array_equal(
                getattr(spoiled, field)[~holds], getattr(clean, field)[~holds]
            )
        assert np.nanmin(spoiled.sigma[holds]) > outlier / 1e4


@pytest.mark.parametrize(("window", "half_life"), [("250D", None), ("30000D", 900), (None, "9D")])
def test_long_series_neither_drift_nor_depend_on_threads(window, half_life):
    """One group is large enough to be shared among threads, and the others are not."""
    m = 200_000
    X, y = problem(m, 2)
    X[:, 0] += np.linspace(0, 1e5, m)
    groups = np.where(np.arange(m) % 4, 17, np.arange(m) % 37)
    with fastlr.config(threads=3):
        fits, weights_of = fit_windows(X, y, np.arange(m) // 2, groups, window, half_life)
    with fastlr.config(threads=1):
        assert_identical(fits, fit_windows(X, y, np.arange(m) // 2, groups, window, half_life)[0])
    for end in (100_001, m - 4, m - 1):
        assert_separate_fit(fits, end, ALL, X, y, weights_of(end))


def test_sorted_groups_equal_interleaved_ones():
    X, y = problem(900, 2)
    day, groups = irregular_days(900), uneven_groups(900)
    order = np.argsort(groups, kind="stable")
    interleaved, _ = fit_windows(X, y, day, groups, "150D")
    in_order, _ = fit_windows(X[order], y[order], day[order], groups[order], "150D")
    for field in FIELDS:
        np.testing.assert_array_equal(getattr(interleaved, field)[order], getattr(in_order, field))


def test_groups_of_one_row():
    X, y = problem(300, 1)
    fits = fastlr.fit_rolling(X, y, 100, groups=-np.arange(300), fit_intercept=False)
    np.testing.assert_allclose(fits.coefficients[:, 0], y / X[:, 0], 1e-15)


@pytest.mark.parametrize(("p", "m"), [(70, 420), (257, 270)])
def test_many_columns(p, m):
    X, y = problem(m + 3, p)
    groups = np.arange(m + 3) % 100 == 99
    fits, weights_of = fit_windows(X, y, np.arange(m + 3), groups, "300D", 200, min_rows=268)
    assert_separate_fit(fits, m + 2, ALL, X, y, weights_of(m + 2))


def test_a_warning_counts_rows_as_x_does():
    X, y = problem(60, 2)
    X[21::2, 1] = 4
    with pytest.warns(fastlr.RankWarning, match="16 of 60 windows, ending at row 29, 31, "):
        fastlr.fit_rolling(X, y, 5, groups=np.arange(60) % 2)


def test_interleaved_groups_need_less_memory_for_their_work_than_for_the_result():
    m = 200_000
    X, y = problem(m, 5)
    options = {"groups": np.arange(m) % 100, "times": days(np.arange(m) // 100)}
    with fastlr.config(threads=1):
        peak = peak_bytes(lambda: fastlr.fit_rolling(X, y, "250D", **options))
    assert peak < 1.7 * m * 8 * (2 * 6 + 4)


@pytest.mark.system
def test_ctrl_c():
    X, y = problem(60_000, 120)
    X[:, 1] = X[:, 0]
    groups = np.arange(60_000) % 50
    assert_interruptible(lambda: fastlr.fit_rolling(X, y, 500, groups=groups, half_life=100))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_layouts(layout, dtype):
    X, y = problem(300, 5)
    X, groups = X.astype(dtype), np.arange(300) % 2
    found = fastlr.fit_rolling(LAYOUTS[layout](X), np.repeat(y, 2)[::2], 130, groups=groups)
    assert_identical(found, fastlr.fit_rolling(X.astype(float), y, 130, groups=groups))
