"""Windows by group, time and half-life, straight from their definition."""

import numpy as np

import fastlr
from tests.support.warned import quietly


def days(numbers):
    return np.asarray(numbers, np.int64).astype("M8[D]")


def irregular_days(m, seed=0):
    """Spells of ties, of daily rows and of sparse ones, with a few long gaps."""
    rng = np.random.default_rng(seed)
    rates = np.repeat(rng.choice([0.05, 1, 1, 4], m // 90 + 1), 90)[:m]
    return np.cumsum(rng.poisson(rates) + 400 * (rng.random(m) < 0.003))


def window_weights(end, day, groups=None, window=None, half_life=None, sample_weight=None):
    """The weight of every row in one window. A length that is text counts days."""
    rows = (
        np.arange(end + 1) if groups is None else np.flatnonzero(groups[: end + 1] == groups[end])
    )

    def ages(length):
        if isinstance(length, str):
            return (day[end] - day[rows]) / float(length[:-1])
        return np.arange(len(rows))[::-1] / (length or np.inf)

    weights = np.zeros(len(day))
    weights[rows] = (ages(window) < 1) * np.exp2(-ages(half_life))
    return weights if sample_weight is None else weights * sample_weight


def fit_windows(X, y, day, groups=None, window=None, half_life=None, **options):
    """The fits, and a function from a row to the weights that its fit should have had."""
    fits = quietly(
        fastlr.fit_rolling,
        *(X, y, window),
        times=days(day),
        groups=groups,
        half_life=half_life,
        **options,
    )
    weights = options.get("sample_weight")
    return fits, lambda end: window_weights(end, day, groups, window, half_life, weights)
