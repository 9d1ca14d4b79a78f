from typing import Any

from fastlr._types import Array

MOST_COLUMNS: int

def squared_lengths(X: Any) -> float: ...
def lower_triangle(
    X: Any, weights: Array | None, all_ones: bool, start: int, stop: int
) -> Array: ...
