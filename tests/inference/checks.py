"""All that a fit infers from its rows, held against the definitions."""

import numpy as np
from numpy.testing import assert_allclose

from fastlr import LinearRegression
from tests.inference.oracle import KINDS, MEASURES, by_definition, options


def everything(model, X, y, w, groups, max_lag=3):
    """Standard errors of every kind, and the measures of influence."""
    influence = model.influence(X, y, w)
    found = {k: model.summary(X, y, w, **options(k, groups, max_lag)).std_errors for k in KINDS}
    return found | {name: getattr(influence, name) for name in MEASURES}


def assert_matches_definition(X, y, w=None, fit_intercept=True, rtol=1e-10):
    groups = np.arange(len(y)) % 7
    expected = by_definition(X, y, w, fit_intercept, groups, 3)
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    for name, found in everything(model, X, y, w, groups).items():
        value = expected.errors[name] if name in KINDS else getattr(expected, name)
        assert_allclose(found, value, rtol=rtol, atol=rtol * (name in MEASURES[1:]), err_msg=name)
