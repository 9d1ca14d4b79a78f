import dask
import dask.array as da
import pytest
from numpy.testing import assert_allclose

from fastlr import LocalRegression, Loess
from tests.streams.chunks import rows

X, Y, _ = rows()


@pytest.mark.parametrize("make", [lambda: LocalRegression(3.0), lambda: Loess(degree=1)])
def test_local_predictions(make):
    model, blocks = make().fit(X, Y), da.from_array(X, ((0, 100, 200), 2))
    lazy = model.predict(blocks), *model.predict(blocks, return_std=True), model.gradient(blocks)
    expected = model.predict(X), *model.predict(X, return_std=True), model.gradient(X)
    assert [each.shape for each in lazy] == [each.shape for each in expected]
    for found, values in zip(dask.compute(*lazy), expected, strict=True):
        assert_allclose(found, values, rtol=0, atol=1e-10)
