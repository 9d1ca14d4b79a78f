"""Absorbed effects on real tables, against R's fixest."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fastlr import fit_formula
from tests.support.reference import real_table, reference_cases


@pytest.mark.parametrize("case", reference_cases("tables.json", "feols"))
def test_fixest(case):
    table, expected = real_table(case["data"]), case["expected"]
    used = table[[name for name in table if name in str(case)]]
    for data in (table, pl.from_pandas(used)):
        fit = fit_formula(case["formula"], data, sample_weight=case.get("weights"))
        summary, clustered = fit.summary(), fit.summary(cluster=case["clusters"])
        fitted = fit.predict()
        found = {
            "coefficients": fit.coefficients,
            "std_errors": summary.std_errors,
            "hc1": fit.summary(cov="HC1").std_errors,
            "clustered": clustered.std_errors,
            "r_squared": summary.r_squared,
            "within_r_squared": summary.within_r_squared,
        }
        for name, value in found.items():
            assert_allclose(value, expected[name], rtol=1e-9, err_msg=name)
        assert_allclose(clustered.p_values, expected["clustered_p"], rtol=1e-7)
        assert_allclose(fitted[~np.isnan(fitted)][:5], expected["first_fitted"], rtol=1e-8)
        assert (summary.n_obs, summary.df_residual) == (expected["n_obs"], expected["df_residual"])
        assert summary.n_dropped == len(table) - summary.n_obs == np.isnan(fit.residuals()).sum()
        assert list(map(len, fit.effects.values())) == expected["levels"]
