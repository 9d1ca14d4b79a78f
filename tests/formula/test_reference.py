"""R's lm, on real tables as they come."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from tests.support.reference import real_table, reference_cases


def as_in_r(name):
    name = re.sub(r"\[(?:T\.)?(.*?)\]", r"\1", name.replace("intercept", "(Intercept)"))
    return name.replace("C(", "factor(").replace(" ** ", "^").replace("df=", "df = ")


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("case", reference_cases("tables.json", "lm"))
def test_lm(case, library):
    data, expected = real_table(case["data"]), case["expected"]
    if library == "polars":
        data = pytest.importorskip("polars").from_pandas(data)
    fit = fastlr.fit_formula(case["formula"], data, sample_weight=case.get("weights"))
    summary = fit.summary()

    assert list(map(as_in_r, fit.names)) == expected["names"]
    assert summary.names == fit.names
    assert_allclose(fit.coefficients, expected["coefficients"], rtol=1e-8)
    assert_allclose(summary.std_errors, expected["std_errors"], rtol=1e-9)
    assert_allclose(fit.summary(cov="HC1").std_errors, expected["hc1"], rtol=1e-8)
    if "clusters" in case:
        clustered = fit.summary(cluster=case["clusters"])
        assert_allclose(clustered.std_errors, expected["clustered"], rtol=1e-7)
    for name in ("n_obs", "df_residual", "sigma", "r_squared"):
        assert_allclose(getattr(summary, name), expected[name], rtol=1e-10, err_msg=name)
    assert summary.n_dropped == fit.n_dropped == len(data) - expected["n_obs"]

    is_used = np.isfinite(fit.residuals())
    assert is_used.sum() == fit.n_obs
    first = data.head(int(np.flatnonzero(is_used)[4]) + 1)
    assert_allclose(fit.predict(first)[is_used[: len(first)]], expected["first_fitted"], rtol=1e-9)

    table = fastlr.anova(fit)
    assert list(map(as_in_r, table.index)) == [*expected["anova"]["terms"], "residual"]
    assert table.df.tolist() == [*expected["anova"]["df"], expected["df_residual"]]
    assert_allclose(table.f_statistic[:-1], expected["anova"]["f"], rtol=1e-9)
