"""The data that people have: correlated columns, many targets, dummies and frames.

Errors are relative, and are the largest over the targets that are checked.
"""

import copy
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import linear_model

import fastlr
from bench.support.harness import OURS
from bench.support.least_squares_peers import (
    NORMAL,
    SKLEARN,
    error_against,
    normal_equations,
    reference,
)
from bench.support.problems import correlated, flights, noisy_rows, relative_error

ALPHAS = np.logspace(-3, 3, 13)
CHECKED_TARGETS = 2  # the reference is slow


def ridge_error(X, y, alpha=1.0):
    Y = y.reshape(len(y), -1)[:, :CHECKED_TARGETS]
    expected = [reference(X, target, alpha) for target in Y.T]

    def error(model):
        found = np.column_stack([np.reshape(model.intercept_, -1), np.atleast_2d(model.coef_)])
        return max(map(relative_error, found, expected))

    return error


@pytest.mark.parametrize(
    ("m", "p", "condition", "k", "target"),
    [
        (1_000_000, 50, 3e3, None, 5),
        (200_000, 200, 3e3, None, 2),
        (20_000, 768, 1e3, None, 1.6),
        (20_000, 2048, 1e3, None, 1),
        (20_000, 768, 1e3, 1000, 1),
        (2000, 500, 1e3, 3000, 1),
        (10_000_000, 50, 3e3, None, None),
        (200_000, 768, 1e3, None, None),
    ],
)
def test_ridge(m, p, condition, k, target, compare, size):
    X, y = correlated(size(m), size(p, 50), condition, k and size(k, 20))
    result = compare(
        f"Ridge, {len(X):,} × {X.shape[1]:,}, condition {condition:g}, {k or 1:,} target(s)",
        {OURS: lambda: fastlr.Ridge().fit(X, y), SKLEARN: lambda: linear_model.Ridge().fit(X, y)},
        error=ridge_error(X, y) if target else None,
    )
    if target:
        result.faster_than(SKLEARN, times=target)


def test_ill_conditioned(compare, size):
    X, y = correlated(size(20_000), size(768, 50), 1e6)
    design = np.column_stack([np.ones(len(X)), X])
    result = compare(
        f"LinearRegression, {len(X):,} × {X.shape[1]}, condition 1e6",
        {
            OURS: lambda: fastlr.LinearRegression().fit(X, y),
            "numpy.linalg.lstsq": lambda: np.linalg.lstsq(design, y, rcond=None)[0],
        },
        error=error_against(reference(X, y)),
    )
    result.faster_than("numpy.linalg.lstsq", times=1.2)


def leave_one_out_by_eigh(X, y):
    centred, targets = X - X.mean(axis=0), y - y.mean()
    values, vectors = np.linalg.eigh(centred.T @ centred)
    z, shares = centred @ vectors, 1 / (values[:, None] + ALPHAS)
    along = shares * (targets @ z)[:, None]
    errors = (targets[:, None] - z @ along) / (1 - 1 / len(y) - z**2 @ shares)
    mean_squares = (errors**2).mean(axis=0)
    return mean_squares, vectors @ along[:, mean_squares.argmin()]


def test_leave_one_out(compare, size):
    X, y = correlated(size(20_000), size(768, 50), 1e3)
    peer, expected = "NumPy, from eigh of the Gram matrix", leave_one_out_by_eigh(X, y)[0]
    result = compare(
        f"RidgeCV, 13 alphas, {len(X):,} × {X.shape[1]}, condition 1e3",
        {
            OURS: lambda: fastlr.RidgeCV(ALPHAS).fit(X, y).cv_errors_,
            peer: lambda: leave_one_out_by_eigh(X, y)[0],
        },
        error=lambda found: relative_error(found, expected),
    )
    result.faster_than(peer, times=1)


@pytest.mark.parametrize(("cv", "target"), [(None, 1.3), (5, 5)])
def test_alpha_for_many_targets(cv, target, compare, size):
    X, Y = correlated(2000, size(500, 50), 1e3, size(1000, 20))
    result = compare(
        f"RidgeCV, 13 alphas, cv={cv}, 2,000 × {X.shape[1]}, {Y.shape[1]:,} targets",
        {
            OURS: lambda: fastlr.RidgeCV(ALPHAS, cv=cv).fit(X, Y),
            SKLEARN: lambda: linear_model.RidgeCV(ALPHAS, cv=cv).fit(X, Y),
        },
    )
    result.faster_than(SKLEARN, times=target)


@pytest.mark.parametrize("copies", [1, 10])
def test_flights(copies, compare, size):
    frame, y = flights()
    X = np.ascontiguousarray(frame.to_numpy(float))
    expected = reference(X, y)
    copies = size(copies, 1)
    frame, X, y = pd.concat([frame] * copies), np.tile(X, (copies, 1)), np.tile(y, copies)
    result = compare(
        f"nycflights13 with dummies, {len(X):,} × {X.shape[1]}",
        {
            OURS: lambda: fastlr.LinearRegression().fit(X, y),
            "fastlr, on the pandas frame": lambda: fastlr.LinearRegression().fit(frame, y),
            NORMAL: lambda: normal_equations(X, y),
        },
        error=error_against(expected),
    )
    result.faster_than(NORMAL, times=1.5)


@pytest.mark.parametrize("kind", ["every dummy", "a repeated column"])
def test_dependent_columns(kind, compare, size):
    if kind == "every dummy":
        (full, y), (dependent, _) = flights(), flights(drop_first=False)
        full, dependent = full.to_numpy(float), dependent.to_numpy(float)
    else:
        full, y = noisy_rows(size(200_000), 200)
        dependent = np.column_stack([full[:, :-1], full[:, 0]])
    result = compare(
        f"{kind} beside the intercept, {len(y):,} × {dependent.shape[1]}",
        {
            OURS: lambda: fastlr.LinearRegression().fit(dependent, y),
            "full rank": lambda: fastlr.LinearRegression().fit(full, y),
        },
    )
    result.at_most("times the time at full rank", result.seconds() / result.seconds("full rank"), 4)


@pytest.mark.parametrize("library", ["Polars", "pandas"])
def test_frames(library, compare, size):
    X, y = correlated(size(1_000_000), 50, 3e3)
    types = [np.float64, np.float32, np.int64, np.int32] if library == "pandas" else [np.float64]
    columns = {f"x{j}": (1e4 * X[:, j]).astype(types[j % len(types)]) for j in range(50)}
    frame = pl.DataFrame(columns) if library == "Polars" else pd.DataFrame(columns)
    array, peer = np.array(list(columns.values()), np.float64).T, "fastlr, on a Fortran array"
    result = compare(
        f"Ridge, {len(X):,} × 50, a {library} frame of {len(types)} dtype(s)",
        {OURS: lambda: fastlr.Ridge().fit(frame, y), peer: lambda: fastlr.Ridge().fit(array, y)},
    )
    result.faster_than(peer, times=0.8)
    model, rows = fastlr.Ridge().fit(frame, y), (frame[:1], array[:1])
    compare(
        f"predict, one row of that {library} frame",
        {
            OURS: lambda: model.predict(rows[0]),
            "fastlr, on an array": lambda: model.predict(rows[1]),
        },
    )


def test_folds_are_linear_in_the_targets(compare, size):
    X, Y = correlated(2000, 100, 1e2, size(4000, 40))
    result = compare(
        f"RidgeCV, cv=5, 2,000 × 100, {Y.shape[1]:,} targets",
        {
            OURS: lambda: fastlr.RidgeCV(ALPHAS, cv=5).fit(X, Y),
            "a tenth of them": lambda: fastlr.RidgeCV(ALPHAS, cv=5).fit(
                X, Y[:, : Y.shape[1] // 10]
            ),
        },
    )
    result.at_most(
        "times the time of a tenth", result.seconds() / result.seconds("a tenth of them"), 14
    )


def test_row_by_row(compare, size):
    start, steps, p = 1000, size(200, 5), 300
    X, y = correlated(start + steps, p, 1e2)
    design = np.column_stack([np.ones(len(X)), X])
    begun = fastlr.LinearRegression().partial_fit(X[:start], y[:start])
    inverse = np.linalg.inv(design[:start].T @ design[:start])
    first = inverse @ (design[:start].T @ y[:start])

    def ours():
        model = copy.copy(begun)
        for row in range(start, len(X)):
            model.partial_fit(X[row : row + 1], y[row : row + 1]).predict(X[row : row + 1])
        return model

    def recursive():
        P, theta = inverse.copy(), first.copy()
        for x, target in zip(design[start:], y[start:], strict=True):
            Px = P @ x
            gain = Px / (1 + x @ Px)
            theta += gain * (target - x @ theta)
            P -= np.outer(gain, Px)
            x @ theta
        return theta

    peer = "recursive least squares in NumPy"
    result = compare(
        f"{steps} times one row of partial_fit, then predict, {p} columns",
        {OURS: ours, peer: recursive},
        error=error_against(reference(X, y)),
    )
    result.faster_than(peer, times=0.5)


@pytest.mark.parametrize("variant", ["plain", "weights", "20 targets", "chunk"])
def test_condition_sweep(variant, compare, size):
    """What a fit costs as its columns grow more alike, over that of independent ones."""
    seconds = {}
    for condition in 1, 1e2, 1e3, 1e4, 1e6, 1e9:
        X, y = correlated(size(100_000), 100, condition, 20 if variant == "20 targets" else None)
        weights = np.linspace(1, 2, len(X)) if variant == "weights" else None
        method = "partial_fit" if variant == "chunk" else "fit"
        times = []
        for _ in range(size(7, 1)):
            begin = time.perf_counter()
            getattr(fastlr.LinearRegression(), method)(X, y, weights).coef_  # noqa: B018
            times.append(time.perf_counter() - begin)
        seconds[condition] = min(times)
    result = compare(f"{len(X):,} × 100, {variant}: {1e3 * seconds[1]:.1f} ms at condition 1", {})
    result.note(" | ".join(f"{c:g}: {t / seconds[1]:.2f}x" for c, t in seconds.items()))
