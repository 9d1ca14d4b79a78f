"""The choice of method for a whole data set."""

from fastlr._input.data import TrainingData
from fastlr._linear.gather import gather
from fastlr._linear.moments import Moments
from fastlr._linear.problem import Objective, Solution
from fastlr._linear.solve import solve


def fit_rows(data: TrainingData, objective: Objective) -> tuple[Moments | None, Solution]:
    """The moments, unless they would be too large to keep, and the solution.

    The values of `data` have not been scanned: every route must notice bad ones.
    """
    moments, solution = gather(data, objective)
    return moments, solution or solve(moments, objective)
