import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from fastlr import LinearRegression
from fastlr._input.data import check_training_data
from fastlr._solve.gram import fit_by_moments
from fastlr._solve.problem import Objective
from tests.support.exact import coefficients, design, exact_fit, scaled_error
from tests.support.hard_cases import assert_hard_case, hard_cases
from tests.support.reference import assert_nist_digits, reference_cases
from tests.support.warned import quietly


@pytest.mark.parametrize("copies", [1, 1024])
@pytest.mark.parametrize("case", reference_cases("nist.json"))
def test_nist(case, copies, simd):
    X, y = np.tile(case["X"], (copies, 1)), np.tile(case["y"], copies)
    model = LinearRegression(fit_intercept=case["fit_intercept"]).fit(X, y)
    assert_nist_digits(model, case)


@pytest.mark.parametrize("case", hard_cases("LinearRegression"))
def test_hard_cases(case, simd):
    assert_hard_case(case)


def hard_problem(rng, m, condition, intercept):
    p = int(rng.integers(2, 8))
    X = design(rng, m, p, condition)
    y = X @ rng.standard_normal(p) + rng.choice([0, 1e-8, 1, 1e4]) * rng.standard_normal(m)
    if intercept and rng.random() < 0.6:  # without one, an offset raises the condition number
        X = X + rng.standard_normal(p) * 10 ** rng.uniform(0, min(8, 13 - np.log10(condition)))
    if rng.random() < 0.5:
        y = y + 10 ** rng.uniform(0, 9)
    if rng.random() < 0.5:
        X = X * 10 ** rng.uniform(-9, 9, p)
    if rng.random() < 0.3:
        order = np.argsort(X[:, 0])
        X, y = X[order], y[order]
    return X, y, 10 ** rng.uniform(-6, 6, m) if rng.random() < 0.5 else None


@pytest.mark.parametrize(("m", "trials"), [(40, 24), (700, 8), (20_000, 3)])
@pytest.mark.parametrize("condition", [1, 10, 40, 1e2, 1e3, 1e5, 1e7, 1e9, 1e10])
def test_against_exact_arithmetic(condition, m, trials):
    """Every instruction set fits the same problems, because the exact answers are the slow part."""
    rng = np.random.default_rng([m, int(condition), 4])
    checked = dict.fromkeys(fastlr.build_info()["simd_available"], 0)
    for _ in range(trials):
        intercept = rng.random() < 0.8
        X, y, weights = hard_problem(rng, m, condition, intercept)
        # Uneven weights change the condition number, by much when there are few rows.
        actual = condition_number(X, weights, intercept)
        expected, _ = exact_fit(X, y, weights, intercept)
        bound = 1e-11 if actual < 3e9 else 1e-9
        for simd in checked:
            with fastlr.config(simd=simd):
                model = quietly(LinearRegression(fit_intercept=intercept).fit, X, y, weights)
            if model.rank_ == X.shape[1] and actual < 3e10:
                assert scaled_error(coefficients(model), expected, X, weights) <= bound, simd
                assert scaled_error(model.coef_, expected[int(intercept) :], X, weights) <= bound
                checked[simd] += 1
    assert min(checked.values()) >= trials // 2


def condition_number(X, weights, intercept):
    rows = X - intercept * np.average(X, axis=0, weights=weights)
    rows *= 1 if weights is None else np.sqrt(weights)[:, None]
    return np.linalg.cond(rows / np.linalg.norm(rows, axis=0))


def test_a_large_mean_of_y_that_no_intercept_absorbs():
    rng = np.random.default_rng(0)
    X, y = design(rng, 20_000, 3), 1e9 + rng.standard_normal(20_000)
    model = LinearRegression(fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, exact_fit(X, y, fit_intercept=False)[0], rtol=1e-11)


@pytest.mark.parametrize(
    ("m", "noise", "condition", "expected"),
    [
        (20_000, 1.0, 3, ["plain"]),
        (20_000, 1e-5, 3, ["plain", "targets"]),
        (20_000, 1e-9, 3, ["plain", "targets", "exact"]),
        (20_000, 1.0, 1e4, ["plain", "exact"]),
        (140_000, 1e-7, 3, ["plain", "plain"]),
    ],
)
def test_each_tier_keeps_the_residual_sum_of_squares(m, noise, condition, expected, passes):
    rng = np.random.default_rng(m)
    X = design(rng, m, 4, condition) + 3
    y = X @ [1, -2, 3, 4] + 5 + noise * rng.standard_normal(m)
    data = check_training_data(X, y, None, LinearRegression())
    solution, (theta, rss) = fit_by_moments(data, Objective(True)).solution, exact_fit(X, y)
    assert passes == expected
    assert_allclose(np.r_[solution.intercept, solution.coef[0]], theta, rtol=1e-11)
    assert_allclose(solution.rss, rss, rtol=1e-9)


def test_a_target_without_noise_needs_no_exact_pass(passes):
    X = np.random.default_rng(0).standard_normal((140_000, 4))
    assert_allclose(LinearRegression().fit(X, X @ [1, 2, 3, 4]).coef_, [1, 2, 3, 4], rtol=1e-15)
    assert passes == ["plain", "plain"]


def test_repeated_values_whose_rounding_errors_do_not_average_out(simd):
    rng = np.random.default_rng(1)
    levels = design(rng, 7, 3, 45) / 3
    X, y, counts = levels, rng.standard_normal(7), np.full(7, 30_011)
    model = LinearRegression().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert scaled_error(coefficients(model), exact_fit(X, y)[0], X) < 1e-11


@pytest.mark.parametrize("m", [30, 30_000])
def test_a_few_rows_far_from_the_rest_hold_nearly_all_the_weight(m):
    rng = np.random.default_rng(m)
    X, y, weights = rng.standard_normal((m, 2)), rng.standard_normal(m), np.full(m, 1e-30)
    X[7:12] += 1e9
    weights[7:12] = 1
    model = LinearRegression().fit(X, y, weights)
    assert_allclose(coefficients(model), exact_fit(X, y, weights)[0], rtol=1e-11)


@pytest.mark.parametrize("m", [12, 30_000])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("x_powers", "y_power", "w_power"),
    [
        ([700, 700], 700, 0),
        ([-700, -700], -700, 0),
        ([-900, 900], 0, 0),
        ([1018, 0], 1018, 1020),
        ([0, 0], -900, -1000),
        ([-520, 0], 0, 0),
    ],
)
def test_extreme_magnitudes(x_powers, y_power, w_power, fit_intercept, m, simd):
    rng = np.random.default_rng(m)
    X, weights = rng.standard_normal((m, 2)), rng.uniform(0.5, 2, m)
    y = X @ [0.5, -0.25] + 0.5 + rng.standard_normal(m) / 8
    plain = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    scaled = np.ldexp(X, x_powers), np.ldexp(y, y_power), np.ldexp(weights, w_power)
    model = LinearRegression(fit_intercept=fit_intercept).fit(*scaled)
    assert_allclose(np.ldexp(model.coef_, np.array(x_powers) - y_power), plain.coef_, rtol=1e-12)
    assert_allclose(np.ldexp(model.intercept_, -y_power), plain.intercept_, rtol=1e-12)
    assert_allclose(model.score(*scaled), plain.score(X, y, weights), rtol=1e-12)


def test_a_tiny_column_that_sums_to_zero_is_not_taken_for_a_constant():
    x = np.zeros(100)
    x[[41, 42]] = 1e-200, -1e-200
    assert_allclose(LinearRegression().fit(x[:, None], 3 * x).coef_, [3])


@pytest.mark.parametrize("power", [1, -1])
def test_a_coefficient_that_float64_cannot_hold_is_an_error(power):
    x = np.array([1.0, 2, 4])
    with pytest.raises(ValueError, match="outside the range of float64"):
        LinearRegression().fit(x[:, None] * 1e200**power, x * 1e-200**power)
