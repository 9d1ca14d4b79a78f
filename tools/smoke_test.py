"""Fit every kind of model with an installed fastlr and its run-time dependencies alone."""

from importlib.resources import files

import numpy as np

import fastlr

X = np.random.default_rng(0).standard_normal((50_000, 2))
y = 1 + X @ [2, 3]
for model in (
    fastlr.LinearRegression(),
    fastlr.Ridge(1e-6),
    fastlr.Tikhonov(1e-6, R=fastlr.difference_matrix(2)),
    fastlr.RidgeCV([1e-6, 1.0]),
    fastlr.GradientDescent(batch_size=32, tol=1e-9),
    fastlr.LocalRegression(0.5),
    fastlr.Loess(0.1),
):
    np.testing.assert_allclose(model.fit(X, y).predict([[1, 1]]), [6], rtol=1e-6)
np.testing.assert_allclose(fastlr.fit_rolling(X, y, 50).coefficients[-1], [1, 2, 3])
assert (files("fastlr") / "py.typed").is_file()
assert (files("fastlr") / "_core" / "gram.pyi").is_file()
print(fastlr.__file__, fastlr.build_info())
