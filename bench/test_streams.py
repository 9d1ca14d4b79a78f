"""A stream of chunks against one fit on the same rows."""

import pytest

import fastlr
from bench.support.harness import OURS
from bench.support.problems import noisy_rows, relative_error


def streamed(make, X, y, chunk):
    model = make()
    for start in range(0, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    return model.coef_


@pytest.mark.parametrize("make", [fastlr.LinearRegression, fastlr.Ridge])
def test_large_chunks(compare, size, make):
    chunk = size(100_000, smoke=500)
    X, y = noisy_rows(20 * chunk, 50)
    expected = make().fit(X, y).coef_
    result = compare(
        f"{make.__name__}.partial_fit, 20 chunks of {chunk:,} × 50",
        {OURS: lambda: streamed(make, X, y, chunk), "one fit": lambda: make().fit(X, y).coef_},
        error=lambda coef: relative_error(coef, expected),
    )
    result.at_most("times the time of one fit", result.seconds() / result.seconds("one fit"), 1.5)
    result.note(f"{len(y) / result.seconds():,.0f} rows a second")


def test_single_rows(compare, size):
    X, y = noisy_rows(size(10_000, smoke=100), 10)
    expected = fastlr.LinearRegression().fit(X, y).coef_
    result = compare(
        f"LinearRegression.partial_fit, {len(y):,} single rows of 10 columns",
        {OURS: lambda: streamed(fastlr.LinearRegression, X, y, 1)},
        error=lambda coef: relative_error(coef, expected),
    )
    result.note(f"{1e6 * result.seconds() / len(y):.1f} µs a row")
