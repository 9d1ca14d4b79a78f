from typing import Any

from fastlr._types import Array

def fit_moments(
    array: Array | None, exponents: Array | None, n_rows: int, results: Any, fit: int
) -> None: ...
