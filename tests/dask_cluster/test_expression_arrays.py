"""Dask's expression arrays, which must be chosen before `dask.array` is imported."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
try:
    import dask.array
except ImportError:  # Dask 2025.1 takes the setting, but lacks the arrays
    raise SystemExit(77)
import dask, dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd
from numpy.testing import assert_allclose
from fastlr import LocalRegression, Ridge

if not hasattr(da.Array, "expr"):
    raise SystemExit(77)
rng = np.random.default_rng(0)
X, Y, w = rng.normal(size=(90, 3)), rng.normal(size=(90, 2)), rng.uniform(1, 2, 90)
blocks, weights = da.from_array(X / 2, (40, 2)) * 2, da.from_array(w, 50)
for y in (Y[:, 0], Y):
    expected, targets = Ridge().fit(X, y, w), da.from_array(y, 25)
    for rows in (blocks, blocks.persist(), dd.from_pandas(pd.DataFrame(X), 3)):
        assert_allclose(Ridge().partial_fit(rows, y, weights).coef_, expected.coef_)
        model = Ridge().fit(rows, targets, weights)
        assert_allclose(model.coef_, expected.coef_)
        assert_allclose(model.score(rows, targets), expected.score(X, y))
        assert_allclose(model.predict(rows).compute(), expected.predict(X))
    assert isinstance(model.predict(blocks), da.Array)
    assert_allclose((2 * model.predict(blocks))[30:].compute(), 2 * model.predict(X)[30:])
local = LocalRegression(2.0).fit(X, w)
assert_allclose(
    dask.compute(*local.predict(blocks, return_std=True)), local.predict(X, return_std=True)
)
"""


@pytest.mark.system
def test_fit_predict_and_score():
    settings = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=settings, capture_output=True)
    if done.returncode == 77:
        pytest.skip("this Dask has no expression arrays")
    assert done.returncode == 0, done.stderr.decode()
