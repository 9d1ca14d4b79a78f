from fastlr._types import Array

def left_out_squares(
    X: Array,
    y: Array,
    weights: Array | None,
    scale: Array,
    origin: Array,
    projector: Array,
    gaps: Array,
    mix: Array,
    spread: Array | None,
    least_slack: float,
    level: int,
    errors: Array | None = None,
) -> tuple[Array, list[int]]: ...
