from fastlr._types import Array

class ActiveSet:
    def __init__(
        self,
        gram: Array,
        cross: Array,
        noise: Array,
        l1: Array,
        l2: Array,
        bounds: Array,
        start: Array,
        level: int,
    ) -> None: ...
    def follow(self, alphas: Array, out: Array, rounds: Array, start: int) -> tuple[int, bool]: ...
    def ties(self) -> tuple[Array, Array, Array]: ...
