"""Fast and accurate least squares."""

try:
    from fastlr._core.common import cpu as _cpu  # noqa: F401
except ImportError as _error:
    raise ImportError(
        "fastlr's compiled core is not built for this Python. In the checkout, run `make build` "
        "to build it in place, or run `pip install .` and import fastlr from another directory."
    ) from _error

# This comes before any module that calls BLAS.
from fastlr._runtime import blas_integers as _blas_integers  # noqa: F401

# isort: split
from fastlr._estimators.anova import anova
from fastlr._estimators.differences import difference_matrix
from fastlr._estimators.formula import fit_formula
from fastlr._estimators.formula_fit import FormulaFit
from fastlr._estimators.gradient_descent import GradientDescent
from fastlr._estimators.lasso import ElasticNet, Lasso
from fastlr._estimators.lasso_cv import ElasticNetCV, LassoCV
from fastlr._estimators.linear_regression import LinearRegression
from fastlr._estimators.local import LocalRegression, Loess
from fastlr._estimators.many import fit_groups, fit_rolling
from fastlr._estimators.ridge import Ridge, Tikhonov
from fastlr._estimators.ridge_cv import RidgeCV, TikhonovCV
from fastlr._inference.summary import Summary
from fastlr._inference.wald import WaldTest
from fastlr._many.fits import Fits
from fastlr._runtime.config import build_info, config
from fastlr._version import __version__ as __version__
from fastlr.exceptions import (
    ConvergenceWarning,
    DivergenceError,
    NotFittedError,
    RankWarning,
    SparseDataWarning,
)

__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "Fits",
    "FormulaFit",
    "GradientDescent",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LocalRegression",
    "Loess",
    "NotFittedError",
    "RankWarning",
    "Ridge",
    "RidgeCV",
    "SparseDataWarning",
    "Summary",
    "Tikhonov",
    "TikhonovCV",
    "WaldTest",
    "anova",
    "build_info",
    "config",
    "difference_matrix",
    "fit_formula",
    "fit_groups",
    "fit_rolling",
]


def __getattr__(name: str) -> object:
    if name == "plot":  # on first use, so that it costs nothing at start-up
        from importlib import import_module

        return import_module("fastlr.plot")
    raise AttributeError(f"module 'fastlr' has no attribute {name!r}")


# Pickles and tracebacks then name only this module, and the private ones are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
