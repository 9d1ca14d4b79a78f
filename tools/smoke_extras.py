"""Usage: smoke_extras.py with|without

With the extras installed, each one's feature must work. Without them, it must name what is missing.
"""

import sys

import numpy as np
from numpy.testing import assert_allclose

import fastlr

X = np.arange(20.0)[:, None]
y = 1 + 2 * X[:, 0] + np.tile([1, -1, -1, 1], 5)  # The noise is orthogonal to the line.


def formula() -> None:
    assert_allclose(fastlr.fit_formula("y ~ x", {"x": X[:, 0], "y": y}).coefficients, [1, 2])


def plot() -> None:
    axes = fastlr.plot.fit(fastlr.LinearRegression().fit(X, y), X, y)
    axes.figure.canvas.draw()
    line = axes.lines[0]
    assert_allclose(line.get_ydata(), 1 + 2 * line.get_xdata())


def progress() -> None:
    assert_allclose(fastlr.GradientDescent(tol=1e-12, verbose=True).fit(X, y).coef_, 2, rtol=1e-4)


def sklearn() -> None:
    from fastlr.linear_model import LinearRegression

    assert_allclose(LinearRegression().fit(X, y).coef_, 2)


def dask() -> None:
    from dask.array import from_array

    assert_allclose(fastlr.LinearRegression().fit(from_array(X, 5), from_array(y, 5)).coef_, 2)


if sys.argv[1] == "with":
    for feature in formula, plot, progress, sklearn, dask:
        feature()
else:
    for feature in formula, plot, progress, sklearn:  # Nobody has a Dask array without Dask.
        try:
            feature()
        except ImportError as error:
            assert "pip install" in str(error), error
        else:
            sys.exit(f"{feature.__name__} ran without its extra")
