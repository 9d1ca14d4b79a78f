"""Where one method hands over to another, the time per fit should not jump."""

import itertools
import timeit

import numpy as np
import pytest

import fastlr
from bench.least_squares_peers import normal_equations

COLUMNS = [*range(1, 33), *range(36, 132, 4), *range(140, 301, 20), 380, 420]


def seconds(call, X, y):
    once = timeit.timeit(lambda: call(X, y), number=1)
    return min(
        timeit.repeat(lambda: call(X, y), number=1, repeat=max(3, min(200, int(0.05 / once))))
    )


@pytest.mark.parametrize("m", [100, 1000, 10_000, 100_000, 1_000_000])
def test_sweep(m, compare, size):
    rng = np.random.default_rng(0)
    numbers, y = rng.standard_normal(size(m) * COLUMNS[-1]), rng.standard_normal(size(m))
    designs = {p: numbers[: len(y) * p].reshape(-1, p) for p in COLUMNS if 2 * p <= len(y)}
    # All of ours first, since NumPy's threads go on spinning after a call.
    ours = {p: seconds(fastlr.LinearRegression().fit, X, y) for p, X in designs.items()}
    ratios = {p: seconds(normal_equations, X, y) / ours[p] for p, X in designs.items()}
    counts = list(ours)
    jumps = {b: ours[b] / ours[a] / (b / a) ** 2 for a, b in itertools.pairwise(counts)}
    result = compare(f"sweep of 1 to {counts[-1]} columns, {m:,} rows", {})
    worst, steepest = min(ratios, key=ratios.get), max(jumps, key=jumps.get)
    result.note(f"least speed-up over NumPy's normal equations: {ratios[worst]:.2f} at p = {worst}")
    result.note(f"largest step in time / p²: {jumps[steepest]:.2f} at p = {steepest}")
    for start in range(0, len(counts), 8):
        cells = (f"{p}: {1e3 * ours[p]:.3g} ms, {ratios[p]:.1f}x" for p in counts[start:][:8])
        result.note(" | ".join(cells))
