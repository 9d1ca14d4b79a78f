"""scikit-learn's linear models, fitted by fastlr. Importing this needs scikit-learn.

Each class extends scikit-learn's of the same name, from which it takes its parameters, their checks
and its tags. Fitting and prediction are fastlr's.
"""

from fastlr._runtime.optional import require as _require

_require("sklearn", "fastlr.linear_model", package="scikit-learn")

from fastlr.linear_model._lasso import ElasticNet, Lasso  # noqa: E402
from fastlr.linear_model._lasso_cv import ElasticNetCV, LassoCV  # noqa: E402
from fastlr.linear_model._least_squares import LinearRegression  # noqa: E402
from fastlr.linear_model._ridge import Ridge, RidgeClassifier  # noqa: E402
from fastlr.linear_model._ridge_cv import RidgeClassifierCV, RidgeCV  # noqa: E402

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
]

# Pickles and tracebacks then name only this module, and the private ones are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
