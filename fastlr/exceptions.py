"""The errors and warnings of fastlr."""

import functools
import os
import sys
import warnings
from types import FrameType
from typing import Any

__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "NotFittedError",
    "RankWarning",
    "SparseDataWarning",
]


class NotFittedError(ValueError, AttributeError):
    """A result was asked of an estimator that has not been fitted.

    Examples
    --------
    >>> import fastlr
    >>> try:
    ...     fastlr.LinearRegression().predict([[1.0]])
    ... except fastlr.NotFittedError as error:
    ...     print(error)
    This LinearRegression is not fitted yet: call fit first.
    """


class DivergenceError(ArithmeticError):
    """Gradient descent diverged. The message gives a learning rate that would be stable.

    Examples
    --------
    >>> import fastlr
    >>> try:
    ...     fastlr.GradientDescent(learning_rate=1.0).fit([[100.0], [200.0]], [1.0, 2.0])
    ... except fastlr.DivergenceError:
    ...     print("too large")
    too large
    """


class RankWarning(UserWarning):
    """The columns are linearly dependent, so the data does not determine every coefficient.

    Examples
    --------
    >>> import warnings, fastlr
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", fastlr.RankWarning)
    ...     fastlr.LinearRegression().fit([[1, 1], [2, 2], [3, 3]], [2, 4, 6]).coef_
    array([1., 1.])
    """


class ConvergenceWarning(UserWarning):
    """An iteration stopped short of its tolerance, or a search ended at the edge of its range.

    Examples
    --------
    >>> import warnings, fastlr
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", fastlr.ConvergenceWarning)
    ...     model = fastlr.GradientDescent(learning_rate=0.01, max_iter=2).fit([[1], [2]], [1, 3])
    >>> model.converged_
    False
    """


class SparseDataWarning(UserWarning):
    """A local fit had too little data near a query.

    Examples
    --------
    >>> import warnings, fastlr
    >>> model = fastlr.LocalRegression(1.0).fit([[0], [1], [2]], [0, 2, 4])
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", fastlr.SparseDataWarning)
    ...     model.predict([[10]]).round(6)
    array([20.])
    """


def _not_fitted(message: str) -> NotFittedError:
    """Our error, which is also scikit-learn's if that is loaded."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
    return NotFittedError(message) if theirs is None else _joint_error(theirs)(message)


@functools.cache
def _joint_error(theirs: type) -> Any:
    members = {"__module__": "fastlr", "__reduce__": lambda self: (_not_fitted, self.args)}
    return type("NotFittedError", (NotFittedError, theirs), members)


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the first line outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
