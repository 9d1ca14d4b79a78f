"""Ordinary and weighted least squares."""

from typing import Any

from fastlr._input.parameters import check_flag
from fastlr._linear.closed_form import Mergeable
from fastlr._linear.problem import Objective, Solution

_OBJECTIVES = Objective(fit_intercept=False), Objective(fit_intercept=True)


class LinearRegression(Mergeable):
    """Least squares, weighted if `fit` is given ``sample_weight``.

    Minimises Σ wᵢ (b₀ + xᵢ·b − yᵢ)². Columns need no scaling or centring. If they are linearly
    dependent, the fit is the one with the smallest ‖b‖, and a `RankWarning` names them.

    Parameters
    ----------
    fit_intercept : bool, default True
        If false, b₀ is zero.

    Attributes
    ----------
    coef_ : ndarray of shape (p,), or (k, p) for k targets
    intercept_ : float, or ndarray of shape (k,)
    rank_ : int
        The number of independent columns of X, not counting the intercept.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        After a fit on a frame.

    Examples
    --------
    >>> import fastlr
    >>> model = fastlr.LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.intercept_, model.coef_
    (1.0, array([2.]))
    >>> model.predict([[10]])
    array([21.])
    """

    _results = (*Mergeable._results, "rank_")

    rank_: int

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def _objective(self, n_features: int, n_targets: int) -> Objective:
        return _OBJECTIVES[check_flag("fit_intercept", self.fit_intercept)]

    def _add_results(self, fitted: dict[str, Any], solution: Solution) -> None:
        fitted["rank_"] = solution.rank
