"""A summary uses the fit's level codes while the rows of its table stay in place."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastlr import fit_formula
from fastlr._formula.effects import AbsorbedTerm

M = 3000  # more than are sampled


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    x = np.where(np.arange(M) == 5, np.nan, rng.normal(size=M))
    return {"y": rng.normal(size=M), "x": x, "firm": rng.choice(list("abcdefgh"), M)}


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_an_unchanged_table_is_not_coded_again_even_after_a_mistake(columns, kind):
    fit = fit_formula("y ~ x | firm", kind(columns))
    expected = fit.summary(kind(columns), cov="HC1").covariance
    with mock.patch.object(AbsorbedTerm, "levels_at", side_effect=AssertionError):
        assert_allclose(fit.summary(cov="HC1").covariance, expected, rtol=1e-12)
        with pytest.raises(ValueError, match="no column 'frim'"):
            fit.summary(cluster="frim")


@pytest.mark.parametrize("move", ["swap two rows", "sort among tied targets"])
def test_rows_that_are_moved_in_place_are_coded_again(columns, move):
    order = np.r_[:5, 6, 5, 7:M]
    if move == "sort among tied targets":
        columns["y"] = np.arange(M) // (M // 2)
        order = np.lexsort((columns["firm"], columns["y"]))
    table = pd.DataFrame(columns)
    fit = fit_formula("y ~ x | firm", table)
    expected = fit.summary(cluster="firm").covariance
    for name in table:
        table[name] = table[name].to_numpy()[order]
    assert_allclose(fit.summary(cluster="firm").covariance, expected, rtol=1e-9)
