"""Where one method hands over to another, the time per fit should not jump."""

import itertools
import time
import timeit

import numpy as np
import pytest

import fastlr
from bench.support.harness import SETTLE_SECONDS
from bench.support.least_squares_peers import normal_equations

COLUMNS = [*range(1, 33), *range(36, 132, 4), *range(140, 301, 20), 380, 420]


def shortest(call, X, y):
    once = timeit.timeit(lambda: call(X, y), number=1)
    return min([once, *timeit.repeat(lambda: call(X, y), number=1, repeat=int(0.02 / once))])


def sweep_side_by_side(calls, designs, y, turns):
    """A turn is a whole sweep, since NumPy's threads go on spinning after a call."""
    best = [dict.fromkeys(designs, np.inf) for _ in calls]
    for _ in range(turns):
        for call, seconds in zip(calls, best, strict=True):
            time.sleep(SETTLE_SECONDS)
            for p, X in designs.items():
                seconds[p] = min(seconds[p], shortest(call, X, y))
    return best


@pytest.mark.parametrize("m", [100, 1000, 10_000, 100_000, 1_000_000])
def test_sweep(m, compare, size):
    rng = np.random.default_rng(0)
    numbers, y = rng.standard_normal(size(m) * COLUMNS[-1]), rng.standard_normal(size(m))
    designs = {p: numbers[: len(y) * p].reshape(-1, p) for p in COLUMNS if 2 * p <= len(y)}
    calls = fastlr.LinearRegression().fit, normal_equations
    ours, theirs = sweep_side_by_side(calls, designs, y, turns=size(3, smoke=1))
    ratios = {p: theirs[p] / ours[p] for p in designs}
    counts = list(ours)
    jumps = {b: ours[b] / ours[a] / (b / a) ** 2 for a, b in itertools.pairwise(counts)}
    result = compare(f"sweep of 1 to {counts[-1]} columns, {m:,} rows", {})
    worst, steepest = min(ratios, key=ratios.get), max(jumps, key=jumps.get)
    result.at_least(
        f"times as fast as the normal equations, at worst (p = {worst})", ratios[worst], 1
    )
    result.note(f"largest step in time / p²: {jumps[steepest]:.2f} at p = {steepest}")
    for start in range(0, len(counts), 8):
        cells = (f"{p}: {1e3 * ours[p]:.3g} ms, {ratios[p]:.1f}x" for p in counts[start:][:8])
        result.note(" | ".join(cells))
