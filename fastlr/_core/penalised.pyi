from fastlr._types import Array

def solve_plainly(
    array: Array,
    alpha: float,
    gram: Array | None,
    prior: Array | None,
    fit_intercept: bool,
    penalize_intercept: bool,
    level: int,
) -> tuple[Array, Array, Array, int, tuple[int, ...], float, float] | None: ...
def hat_trace(
    array: Array,
    alpha: float,
    gram: Array | None,
    prior: Array | None,
    fit_intercept: bool,
    penalize_intercept: bool,
    level: int,
) -> float | None: ...
