from fastlr._types import Array

def triangularise(
    array: Array, order: Array, priorities: Array, cancelled: float, level: int
) -> int: ...
