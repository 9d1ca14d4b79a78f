"""The data that several modules of these tests share."""

import numpy as np
import pandas as pd


def wide(m=40, p=300, density=1.0):
    """X, y and weights. The last column repeats the first, and one column and one weight are 0."""
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(m, p)) + 1) * (rng.random((m, p)) < density)
    X[:, -1], X[:, -2] = X[:, 0], 0
    y = X[:, :10] @ np.linspace(3, -2, 10) + rng.normal(size=m)
    return X, y, rng.uniform(0.5, 2, m) * (np.arange(m) != 3)


def frame_with_categories():
    rng = np.random.default_rng(0)
    city, flag = np.sort(rng.integers(6, size=300)), rng.integers(2, size=300)
    X = pd.DataFrame({"x": rng.normal(size=300), "city": np.array([*"abcdef"])[city], "flag": flag})
    y = X["x"].to_numpy() + city + flag + rng.normal(size=300)
    return X.astype({"city": "category", "flag": "category"}), y
