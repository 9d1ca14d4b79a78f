"""GradientDescent. The error is the relative excess of the loss over its minimum."""

import functools

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler

from bench.support import descent_baselines as baselines
from bench.support.harness import OURS
from bench.support.problems import noisy_rows
from fastlr import GradientDescent
from tests.descent.definitions import Definition, parameters_of
from tests.descent.tables import load_table

EPOCHS = 5
TALL, WIDE = (1_000_000, 10), (500_000, 100)


def excess_loss(X, y):
    definition = Definition(X, y)
    lowest = definition.loss(definition.minimiser())
    return lambda theta: definition.loss(theta) / lowest - 1


@functools.lru_cache(maxsize=2)
def problem(m, p):
    X, y = noisy_rows(m, p)
    return X, y, excess_loss(X, y)


def ours(X, y, **settings):
    return parameters_of(GradientDescent(random_state=0, **settings).fit(X, y))


def five_epochs(X, y, batch_size, rate, **more):
    return lambda: ours(
        X, y, batch_size=batch_size, learning_rate=rate, max_iter=EPOCHS, **{"tol": None, **more}
    )


def sgd_regressor(X, y, rate, **more):
    settings = {"penalty": None, "tol": None, "random_state": 0, "max_iter": EPOCHS, **more}
    return lambda: parameters_of(
        SGDRegressor(learning_rate="constant", eta0=rate, **settings).fit(X, y)
    )


@pytest.mark.parametrize(("m", "p", "times"), [(*TALL, 5), (*WIDE, 3.5)])
def test_stochastic(compare, size, m, p, times):
    X, y, error = problem(size(m), p)
    contenders = {OURS: five_epochs(X, y, 1, 1e-4), "SGDRegressor": sgd_regressor(X, y, 1e-4)}
    work = f"{EPOCHS} epochs of batch size 1, {len(y):,} x {p}"
    compare(work, contenders, error).faster_than("SGDRegressor", times=times)


@pytest.mark.parametrize(("m", "p", "times"), [(*TALL, 11), (*WIDE, 5)])
def test_mini_batch(compare, size, m, p, times):
    X, y, error = problem(size(m), p)
    arguments = X, y, 32, 3e-3, EPOCHS
    loops = {
        "NumPy loop": lambda: baselines.mini_batch_descent_in_place(*arguments),
        "NumPy loop on a shuffled copy": lambda: baselines.mini_batch_descent(*arguments),
    }
    work = f"{EPOCHS} epochs of batch size 32, {len(y):,} x {p}"
    comparison = compare(work, {OURS: five_epochs(X, y, 32, 3e-3), **loops}, error)
    for loop in loops:
        comparison.faster_than(loop, times=times)


@pytest.mark.parametrize(("m", "p"), [TALL, WIDE])
def test_full_batch(compare, size, m, p):
    X, y, error = problem(size(m), p)
    contenders = {
        OURS: five_epochs(X, y, None, 0.8),
        "fastlr, testing tol": five_epochs(X, y, None, 0.8, tol=1e-6),
        "NumPy": lambda: baselines.batch_descent(X, y, 0.8, EPOCHS),
    }
    work = f"{EPOCHS} epochs of the full batch, {len(y):,} x {p}"
    compare(work, contenders, error).faster_than("NumPy", times=2.5)


def scaled_sgd(X, y, **settings):
    scaler = StandardScaler()
    model = SGDRegressor(penalty=None, random_state=0, **settings).fit(scaler.fit_transform(X), y)
    slopes = model.coef_ / scaler.scale_
    return np.append(model.intercept_ - scaler.mean_ @ slopes, slopes)


@pytest.mark.parametrize("goal", [1e-2, 1e-4, 1e-6])
def test_time_to_an_excess_loss_on_flights(compare, size, goal):
    X, y = load_table("flights")
    X, y = X[: size(len(y))], y[: size(len(y))]
    error = excess_loss(X, y)
    methods = {
        OURS: functools.partial(ours, X, y),
        "fastlr, batch size 32": functools.partial(ours, X, y, batch_size=32),
        "fastlr, batch size 1": functools.partial(ours, X, y, batch_size=1),
        "StandardScaler, SGDRegressor": functools.partial(scaled_sgd, X, y),
        "the same with average=True": functools.partial(scaled_sgd, X, y, average=True),
    }
    contenders, notes = {}, []
    for name, method in methods.items():
        for epochs in (1, 2, 3, 4, 6, 8, 12, 16, 32):
            contenders[name] = functools.partial(method, max_iter=epochs, tol=None)
            if reached := error(contenders[name]()) <= goal:
                break
        notes.append(f"{name}: {'reached' if reached else 'NOT reached'} in {epochs} epochs")
    comparison = compare(f'"auto" to an excess loss of {goal:g} on flights', contenders, error)
    for note in notes:
        comparison.note(note)


def sparse_problem(n):
    rng = np.random.default_rng(0)
    columns = rng.integers(n, size=20 * n, dtype=np.int32)
    starts = np.arange(0, 20 * n + 1, 20, dtype=np.int32)
    X = sparse.csr_array((rng.normal(size=20 * n), columns, starts), shape=(n, n))
    X.sum_duplicates()
    return X, X @ rng.normal(size=n) + rng.normal(size=n)


def test_sparse_ridge(compare, size):
    n, alpha = size(1_000_000), 5.0
    X, y = sparse_problem(n)

    def relative_gradient(theta):
        gradient = X.T @ (X @ theta[1:] + theta[0] - y) + alpha * theta[1:]
        return np.linalg.norm(gradient) / np.linalg.norm(X.T @ y)

    contenders = {
        OURS: five_epochs(X, y, 1, 0.01, alpha=alpha),
        "SGDRegressor": sgd_regressor(X, y, 0.01, penalty="l2", alpha=alpha / n),
        'fastlr, "auto" to convergence': lambda: ours(X, y, alpha=alpha),
    }
    work = f"{EPOCHS} epochs of batch size 1, CSR {n:,} x {n:,} (error: relative gradient)"
    compare(work, contenders, relative_gradient)
