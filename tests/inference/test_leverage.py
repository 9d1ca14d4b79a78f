"""Leverage near 1 and at 1, and inference from moments that are only just good enough."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, RankWarning
from fastlr._inference.rows import TrainingRows
from tests.inference.checks import assert_matches_definition
from tests.inference.oracle import by_definition, noisy_line
from tests.support.exact import design


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("far", [1e3, 999999, 9999999999])
@pytest.mark.parametrize(
    "cells", [([7], [0]), ([7, 7], [0, 2]), ([7, 20], [0, 1])], ids=["cell", "row", "two rows"]
)
def test_far_rows(cells, far, fit_intercept):
    X, y, w = noisy_line(30)
    X[cells] = far
    assert_matches_definition(X, y, w if fit_intercept else None, fit_intercept, rtol=1e-9)


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_the_wald_test_with_a_far_row(kind):
    X, y, w = noisy_line(30)
    X[7, :2] = 1e9, -2e9
    found = LinearRegression().fit(X, y, w).summary(X, y, w, cov=kind)
    assert_allclose(found.f_statistic, by_definition(X, y, w).wald[kind], rtol=1e-9)


def test_a_far_row_on_the_line_and_in_extreme_units():
    X, y, w = noisy_line(30)
    X[7, 0], y[7] = 1e6, 1e6 + 3
    assert_matches_definition(X, y, w, rtol=1e-9)
    expected = by_definition(X, y, w)
    data = np.ldexp(X, 600), np.ldexp(y, 600), np.ldexp(w, -900)
    model = LinearRegression().fit(*data)
    assert_allclose(model.influence(*data).cooks_distance, expected.cooks_distance, rtol=1e-9)
    assert_allclose(model.summary(*data, cov="HC3").std_errors[1:], expected.errors["HC3"][1:])


@pytest.mark.parametrize("m", [40, 20_000])
@pytest.mark.parametrize("mixed", [False, True])
def test_leverage_one_beside_a_far_row(m, mixed):
    X, y, w = noisy_line(m)
    X[7, 0] = 999999
    alone = 0.3 * (np.arange(m) == 9) + mixed * (0.1 * X[:, 1] + 1000.1)
    more, others = np.column_stack([X, alone]), np.arange(m) != 9
    model = LinearRegression().fit(more, y, w)
    influence = model.influence(more, y, w)
    assert influence.leverage[9] == 1
    assert np.flatnonzero(np.isnan(influence.cooks_distance)).tolist() == [9]
    without = X[others], y[others], w[others]
    expected = LinearRegression().fit(*without).influence(*without).studentized_residuals
    assert_allclose(influence.studentized_residuals[others], expected, rtol=1e-7, atol=1e-9)
    assert np.isnan(model.summary(more, y, w, cov="HC3").std_errors).all()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("first", "passes"), [(1, 0), (0, 1)])
def test_many_rows_of_leverage_one_cost_at_most_one_more_summation(
    convert, first, passes, monkeypatch
):
    """Row 0 is alone in the level that may be left out, and so is then alone in no column."""
    calls, again = [], TrainingRows.summed_again
    monkeypatch.setattr(TrainingRows, "summed_again", lambda self: calls.append(0) or again(self))
    levels = np.r_[np.arange(60), np.full(200, 60)]
    X = convert(np.delete(np.eye(61), 60 * first, axis=1)[levels])
    y = np.random.default_rng(0).standard_normal(260)
    influence = LinearRegression().fit(X, y).influence(X, y)
    assert_array_equal(np.isnan(influence.cooks_distance), levels < 60)
    assert len(calls) == passes


def test_a_far_row_in_a_dependent_design():
    X, y, _ = noisy_line(30)
    X[7, 0] = 999999
    more = np.column_stack([X, 2 * X[:, 0]])
    with pytest.warns(RankWarning):
        found = LinearRegression().fit(more, y).influence(more, y).cooks_distance
    assert_allclose(found, by_definition(X, y).cooks_distance, rtol=1e-9)


def with_rough_moments(X, y):
    """A fit whose products are each wrong by a rounding of float64."""
    model = pickle.loads(pickle.dumps(LinearRegression().fit(X, y)))
    table = model._fit_.moments.table
    table[1] = 0
    table[0, 1:, 1:] *= 1 + 2e-16 * np.random.default_rng(0).choice([-1, 1], table[0, 1:, 1:].shape)
    return model


def test_rough_moments_do_not_reach_one_minus_leverage():
    rng = np.random.default_rng(0)
    X, y = design(rng, 40, 3, 1e3), rng.standard_normal(40)
    X[7] += 100 * np.linalg.svd(X)[2][-1] * np.linalg.norm(X, -2)
    model, expected = with_rough_moments(X, y), by_definition(X, y)
    assert_allclose(model.influence(X, y).cooks_distance, expected.cooks_distance, rtol=1e-10)
    assert_allclose(model.summary(X, y, cov="HC3").std_errors, expected.errors["HC3"], rtol=1e-10)


def test_rough_moments_do_not_hide_a_vanishing_error():
    rng, groups = np.random.default_rng(0), np.arange(60) % 4
    X, y = design(rng, 4, 3, 1e3)[groups], 100 * groups + rng.standard_normal(60)
    summary = with_rough_moments(X, y).summary(X, y, cov="cluster", groups=groups)
    assert np.isnan([*summary.std_errors, summary.f_statistic]).all()
