"""The panel that the benchmarks of absorbed effects share."""

import numpy as np
import pandas as pd

from bench.support.problems import correlated, noisy_rows

REGRESSORS = " + ".join(f"x{j}" for j in range(10))
FORMULA = f"y ~ {REGRESSORS} | worker + firm + year"


def panel(m: int, firms: str, condition: float | None = None) -> pd.DataFrame:
    """m / 10 workers for ten years, in m / 230 firms, with ten regressors and three normal effects.

    `firms` is "random", "chain" (each row in the next firm) or "movers" (5% of workers move once).
    """
    rng, rows, n_firms = np.random.default_rng(1), np.arange(m), m // 230
    worker, year = np.divmod(rows, 10)
    firm = rng.integers(n_firms, size=m) if firms == "random" else rows % n_firms
    if firms == "movers":
        first, second = rng.integers(n_firms, size=(2, worker[-1] + 1))
        moves = (rng.random(len(first)) < 0.05)[worker] & (year >= 5)
        firm = np.where(moves, second[worker], first[worker])
    X, y = noisy_rows(m, 10) if condition is None else correlated(m, 10, condition)
    factors = {"worker": worker, "firm": firm, "year": year}
    for codes in factors.values():
        y += rng.standard_normal(codes.max() + 1)[codes]
    return pd.DataFrame({"y": y, **{f"x{j}": x for j, x in enumerate(X.T)}, **factors})
