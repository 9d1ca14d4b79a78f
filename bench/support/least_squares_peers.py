"""Least squares with an intercept, by each contender. All return (intercept, slopes...)."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import fastlr
from bench.support.harness import OURS
from bench.support.problems import relative_error

SKLEARN, NORMAL, INTELEX = "scikit-learn", "NumPy normal equations", "intelex"


def normal_equations(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """No copy and no checks."""
    m = len(y)
    sums, mean_y = np.ones(m) @ X, y.sum() / m
    slopes = np.linalg.solve(X.T @ X - np.outer(sums, sums / m), X.T @ y - sums * mean_y)
    return np.concatenate([[mean_y - sums @ slopes / m], slopes])


def theta(result: Any) -> np.ndarray:
    return result if isinstance(result, np.ndarray) else np.r_[result.intercept_, result.coef_]


def contenders(X: np.ndarray, y: np.ndarray) -> dict[str, Callable[[], Any]]:
    design = np.column_stack([np.ones(len(X)), X])  # outside the time of those that need it
    calls = {
        OURS: lambda: fastlr.LinearRegression().fit(X, y),
        SKLEARN: lambda: LinearRegression().fit(X, y),
        NORMAL: lambda: normal_equations(X, y),
        "numpy.linalg.lstsq": lambda: np.linalg.lstsq(design, y, rcond=None)[0],
        "statsmodels": lambda: sm.OLS(y, design).fit().params,
    }
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.linear_model import LinearRegression as Intelex

        calls[INTELEX] = lambda: Intelex().fit(X, y)
    return calls


def reference(X: np.ndarray, y: np.ndarray, alpha: float = 0.0) -> np.ndarray:
    """QR, refined on the normal equations with their residual in long double."""
    design = np.column_stack([np.ones(len(X)), X])
    if alpha:  # as further rows; 1 has an exact root
        design = np.vstack([design, np.sqrt(alpha) * np.eye(design.shape[1])[1:]])
        y = np.r_[y, np.zeros(X.shape[1])]
    root, solution = np.linalg.qr(design, mode="r"), np.zeros(design.shape[1], np.longdouble)
    for _ in range(3):
        gradient = np.zeros_like(solution)
        for start in range(0, len(y), 4096):
            rows = design[start : start + 4096].astype(np.longdouble)
            gradient += (y[start : start + 4096] - rows.dot(solution)).dot(rows)
        solution += np.linalg.solve(root, np.linalg.solve(root.T, gradient.astype(float)))
    return solution.astype(float)


def error_against(expected: np.ndarray) -> Callable[[Any], float]:
    return lambda result: relative_error(theta(result), expected)
