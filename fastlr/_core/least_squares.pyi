from fastlr._types import Array

NOISE_SHARE: float

def least_squares(
    array: Array, exponents: Array | None, fit_intercept: bool, plain_only: bool, level: int
) -> tuple[Array, Array, Array, int, tuple[int, ...], float, float, bool] | None: ...
def noise_levels(array: Array, fit_intercept: bool, epsilon: float = ...) -> Array: ...
