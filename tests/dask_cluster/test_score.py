"""`score` on Dask collections, for every kind of estimator."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastlr import GradientDescent, LocalRegression, Loess, Ridge
from tests.streams.chunks import rows

X, Y, W = rows()
LOCAL = [lambda: LocalRegression(3.0), lambda: Loess(degree=1)]


@pytest.fixture(autouse=True)
def threaded():
    with dask.config.set(scheduler="threads", num_workers=2):
        yield


@pytest.mark.parametrize("make", [Ridge, GradientDescent, *LOCAL])
def test_score(make):
    model = make().fit(X[:100], Y[:100])
    weights = np.where(np.arange(300) < 80, 0, W)
    gaps = dd.from_pandas(pd.DataFrame(np.where(weights[:, None] > 0, X, np.nan)), 5)
    assert_allclose(model.score(gaps, da.from_array(Y, 77), weights), model.score(X, Y, weights))


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_score_of_many_targets_one_of_them_constant(unit):
    targets = unit * np.column_stack([Y, W, np.full(300, 0.1)])
    model, blocks = Ridge().fit(X, targets), da.from_array(X, (70, 5))
    for observed in (targets, targets + unit):
        assert_allclose(model.score(blocks, observed), model.score(X, observed), rtol=1e-12)
    assert np.isnan(model.score(blocks[:1], targets[:1]))
    with pytest.raises(ValueError, match=r"y has 1 target\(s\), but the model predicts 3"):
        model.score(blocks, Y)
    with pytest.raises(ValueError, match=r"partition 0, .* y at row 0, column 0 is missing"):
        model.score(blocks[:70], np.nan * targets[:70])
