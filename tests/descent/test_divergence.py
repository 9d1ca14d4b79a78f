"""A learning rate that is too large is reported, and a stable one never is."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from fastlr import GradientDescent
from tests.descent.definitions import Definition, make_data, parameters_of, textbook


@pytest.mark.parametrize("batch_size", [1, 7, None])
@pytest.mark.parametrize("epochs", [1, 2, 300])
@pytest.mark.parametrize("more", [{}, {"tol": 1e-6}, {"decay": 1e-4}, {"alpha": 1e7}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_divergence_names_the_epoch_and_a_stable_rate(batch_size, epochs, more, form):
    X, y, w = make_data(50, 3)
    X, model = form(X * 100), textbook(batch_size, 0.01, epochs, **more)
    with pytest.raises(fastlr.DivergenceError, match=r"in epoch \d+ ") as caught:
        model.fit(X, y, w)
    assert not hasattr(model, "coef_")
    stable = float(re.search(r"learning_rate=(\S+) or less", str(caught.value))[1])
    model.set_params(learning_rate=stable, tol=None, max_iter=100).fit(X, y, w)
    definition = Definition(X, y, w, alpha=model.alpha)
    noise = 1.1 if batch_size else 1
    assert definition.loss(parameters_of(model)) < noise * definition.loss(np.zeros(4))


def test_the_edge_of_stability():
    X, y, _ = make_data(50, 3)
    design = Definition(X, y).D
    limit = 2 / np.linalg.eigvalsh(design.T @ design / 50)[-1]
    assert textbook(None, 0.99 * limit, 2000, tol=1e-6).fit(X, y).converged_
    with pytest.raises(fastlr.DivergenceError):
        textbook(None, 1.01 * limit, 100).fit(X, y)


def test_decay_may_repair_an_unstable_start():
    X, y, _ = make_data(50, 3)
    model = textbook(None, 4.0, 200, decay=0.5).fit(X, y)
    assert model.loss_curve_.max() > 10 * model.loss_curve_[0]
    assert_allclose(parameters_of(model), Definition(X, y).minimiser(), rtol=1e-6)


def test_noise_is_not_divergence():
    X, _, _ = make_data(3000, 5)
    y = np.random.default_rng(1).normal(size=3000)
    model = textbook(1, 0.05, 10).fit(X, y)
    assert model.loss_curve_[-1] > np.mean(y**2) / 2


@pytest.mark.parametrize("row", [0, 2500, 4999])
@pytest.mark.parametrize("epochs", [1, 2])
def test_one_row_that_ruins_the_fit_is_noticed(row, epochs):
    X, y, _ = make_data(5000, 3)
    X[:, 2] = 0
    X[row, 2] = 1e5
    with pytest.raises(fastlr.DivergenceError):
        textbook(1, 0.01, epochs).fit(X, y)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_stable_rate_on_sorted_rows_is_not_divergence(batch_size):
    X, y = np.vstack([np.full((400, 1), 10.0), np.ones((2000, 1))]), np.arange(2400) >= 400
    model = GradientDescent(
        batch_size=batch_size, learning_rate=0.01, fit_intercept=False, shuffle=False, tol=None
    )
    model.set_params(max_iter=1).fit(X, y)
    assert_allclose(model.coef_, 1 - 0.99 ** (2000 // batch_size), rtol=1e-12)


def noisy_plane():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    return X, X @ [1, 2, 3] + rng.normal(size=2000)


@pytest.mark.parametrize("tol", [None, 1e-6])
@pytest.mark.parametrize("offset", [0, 1000])
def test_an_offset_in_y_does_not_hide_the_divergence_of_small_batches(offset, tol):
    X, y = noisy_plane()
    model = GradientDescent(learning_rate=0.43, batch_size=1, max_iter=5, tol=tol, random_state=1)
    with pytest.raises(fastlr.DivergenceError):
        model.fit(X, y + offset)


@pytest.mark.parametrize("offset", [0, 1e4, 1e6])
def test_an_offset_in_y_does_not_hide_the_divergence_of_batch_descent(offset):
    X, y = noisy_plane()
    with pytest.raises(fastlr.DivergenceError):
        GradientDescent(learning_rate=0.1, max_iter=50, tol=None).fit(
            (X - X.mean(axis=0)) * [1, 1, 4.6], y + offset
        )


def test_a_stream_that_diverges_slowly_is_stopped():
    model = GradientDescent(learning_rate=2.2, fit_intercept=False)
    with pytest.raises(fastlr.DivergenceError):
        for _ in range(20):
            model.partial_fit([[1.0]], [1.0])
    assert abs(model.coef_[0]) < 5
