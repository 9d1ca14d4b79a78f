import enum

from fastlr._linear.problem import Solution
from fastlr._linear.sums.dense import Draft
from fastlr._types import Array

class Verdict(enum.IntEnum):
    ACCEPT = 0
    REDO_TARGETS = 1
    REDO_EXACTLY = 2

def judge_sums(
    draft: Draft, pilot: Array | None, solution: Solution, fit_intercept: bool
) -> tuple[Verdict, float]: ...
