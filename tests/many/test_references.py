import numpy as np
import pytest

import fastlr
from tests.support.reference import reference_cases


def whole_sample_fits(case, **options):
    """The same rows as one group and as one window. The last row of each is the full fit."""
    X, y = np.array(case["X"]), np.array(case["y"])
    options |= {"sample_weight": case.get("weights"), "fit_intercept": case["fit_intercept"]}
    count = len(y) if case.get("weights") is None else np.count_nonzero(case["weights"])
    yield fastlr.fit_groups(X, y, np.zeros(len(y)), **options)
    yield fastlr.fit_rolling(X, y, None, min_rows=int(count), **options)


@pytest.mark.parametrize("case", reference_cases("r.json", "lm"))
def test_lm(case):
    for fits in whole_sample_fits(case):
        for field in ("coefficients", "std_errors", "sigma", "r_squared"):
            np.testing.assert_allclose(getattr(fits, field)[-1], case["expected"][field], 1e-9)
        assert fits.n_obs[-1] == case["expected"]["nobs"]


@pytest.mark.parametrize("case", reference_cases("r.json", "ridge"))
def test_ridge(case):
    for alpha, expected in zip(case["alphas"], case["expected"]["coefficients"], strict=True):
        for fits in whole_sample_fits(case, alpha=alpha):
            np.testing.assert_allclose(fits.coefficients[-1], expected, 1e-9)


@pytest.mark.parametrize("case", reference_cases("nist.json"))
def test_nist(case):
    for fits in whole_sample_fits(case):
        exact, certified = case["exact_float64"], case["certified"]
        np.testing.assert_allclose(fits.coefficients[-1], exact["coefficients"], 1e-10)
        np.testing.assert_allclose(fits.std_errors[-1], certified["std_errors"], 1e-7, 1e-14)
