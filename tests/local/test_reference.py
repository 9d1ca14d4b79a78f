"""R's values, and inputs on which other libraries have gone wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from tests.local.marks import either_path
from tests.support.hard_cases import assert_hard_case, hard_cases
from tests.support.quantiles import t_quantile
from tests.support.reference import reference_cases

pytestmark = pytest.mark.usefixtures("simd")


@either_path
@pytest.mark.parametrize("case", hard_cases("LocalRegression", "Loess"))
def test_hard_case(case, exact):
    assert_hard_case({**case, "params": {**case["params"], "exact": exact}})


@either_path
@pytest.mark.parametrize("case", reference_cases("r.json", "loess"))
def test_loess(case, exact):
    expected = case["expected"]
    model = fastlr.Loess(
        case["span"],
        degree=case["degree"],
        robust_iterations=case["iterations"] - 1,
        standardize=False,
        exact=exact,
    ).fit(case["X"], case["y"], case["weights"])
    assert_allclose(model.predict(case["X"]), expected["fitted"], rtol=1e-9)
    fitted, std = model.predict(case["query"], return_std=True)
    assert_allclose(fitted, expected["query_fit"], rtol=1e-9)
    if "query_se_fit" in expected:
        assert_allclose(std, expected["query_se_fit"], rtol=1e-9)
    else:
        assert_allclose(model._model_.fit.robustness, expected["robust_weights"], rtol=0, atol=1e-9)
    assert_allclose(model.sigma_, expected["residual_scale"], rtol=1e-9)
    assert_allclose(model.effective_dof_, expected["trace_hat"], rtol=1e-9)
    dof = expected["one_delta"] ** 2 / expected["two_delta"]
    margin = t_quantile(0.95, dof) * np.hypot(std, expected["residual_scale"] / 2)
    limits = model.predict_interval(case["query"], level=0.9, sample_weight=4)
    assert_allclose(limits.T, [fitted - margin, fitted + margin], rtol=1e-8)


@either_path
@pytest.mark.filterwarnings("ignore::fastlr.SparseDataWarning")
@pytest.mark.parametrize("case", reference_cases("r.json", "gaussian_kernel"))
def test_gaussian_kernel(case, exact):
    expected, X, y = case["expected"], case["X"], case["y"]
    model = fastlr.LocalRegression(
        case["bandwidth"], degree=case["degree"], standardize=False, exact=exact
    ).fit(X, y)
    assert_allclose(model.predict(case["query"]), expected["query_fit"], rtol=1e-9)
    if case["degree"]:
        slopes = np.array(expected["local_coefficients"])[:, 1 : 1 + len(X[0])]
        assert_allclose(model.gradient(case["query"]), slopes, rtol=1e-9)
    model.set_params(bandwidth="cv", bandwidths=case["bandwidth_grid"]).fit(X, y)
    assert_allclose(model.cv_errors_, expected["loo_mse"], rtol=1e-9)
    assert model.bandwidth_ == case["bandwidth_grid"][np.argmin(expected["loo_mse"])]
