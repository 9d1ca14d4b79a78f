"""What the classes share: scikit-learn's checks and types around fastlr's fit and prediction."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, _fit_context
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from fastlr._estimators.closed_form import Mergeable
from fastlr._input.arrays import FLOAT32, FLOAT64
from fastlr._input.data import check_query
from fastlr._input.schema import Schema
from fastlr._runtime import pickling
from fastlr._runtime.blas import serial_blas
from fastlr._runtime.optional import is_sparse
from fastlr._solve.fit import Fit
from fastlr._solve.rank import warn_of_dependence
from fastlr._types import Array

NON_NEGATIVE = (0.0, np.inf)  # the bounds that `positive=True` stands for
_FLOATS = [FLOAT64, FLOAT32]  # any other type becomes the first
_SPARSE_FORMATS = ["csr", "csc", "coo"]
# Parameters that scikit-learn 1.6 has and later versions lack, and those that took their place.
_REPLACED_PARAMETERS = {"n_alphas": "alphas", "store_cv_values": "store_cv_results"}

Method = TypeVar("Method", bound=Callable[..., Any])


def fit_method(fit: Method) -> Method:
    """Decorate a `fit`: check the parameters first, and keep the earlier fit if it raises."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        earlier = self.__dict__.copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = earlier
            raise

    return cast(Method, _fit_context(prefer_skip_nested_validation=True)(guarded))


def warn_of_rounded_dependence(fit: Fit, schema: Schema, dtype: Any) -> None:
    """Warn of columns that only the rounding of float32 keeps apart: their slopes may be noise.

    As in scikit-learn, columns that are exactly dependent get no warning.
    """
    if not fit.solution.dependent and dtype == FLOAT32:
        warn_of_dependence(fit, schema)


class Adapter(BaseEstimator):
    """Comes before scikit-learn's class among the bases of each of ours.

    A fitted adapter holds only scikit-learn's attributes: no fastlr estimator, and no rows.
    """

    _accepts_sparse = _accepts_many_targets = True

    coef_: Array
    intercept_: Any

    def _check_rows(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, ...]:
        """X, y and the weights (or None) after scikit-learn's checks, which `options` go to.

        X is float64 or float32, and the caller's own array if that will do. It has not been
        scanned for NaN, because the fit notices one: run that under `_reporting_bad_values`.
        """
        options = {
            "accept_sparse": _SPARSE_FORMATS,
            "dtype": _FLOATS,
            "multi_output": True,
            "y_numeric": True,
        } | options
        X, y = validate_data(self, X, y, ensure_all_finite=False, **options)
        if options["y_numeric"] and y.dtype.kind in "SU":  # numbers as text, which X may be too
            y = y.astype(FLOAT64)
        if sample_weight is None:
            return X, y, None
        weights = _check_sample_weight(sample_weight, X, dtype=FLOAT64, ensure_non_negative=True)
        self._check_absent_rows(X, weights)
        return X, y, weights

    def _check_absent_rows(self, X: Any, weights: Array) -> None:
        """fastlr never reads a row of weight zero, but scikit-learn refuses NaN there too."""
        if not weights.all():
            self._require_finite(X if is_sparse(X) else X[weights == 0])

    def _as_targets(self, y: Any) -> Any:
        """What is to be fitted, which for a classifier is not y itself."""
        return y

    def _require_finite(self, X: Any) -> None:
        assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")

    @contextmanager
    def _reporting_bad_values(self, X: Any) -> Iterator[None]:
        """If fastlr refuses X for a NaN or an infinity, raise scikit-learn's error for that."""
        try:
            yield
        except ValueError:
            self._require_finite(X)
            raise

    def _solve(self, model: Mergeable, X: Any, y: Array, weights: Array | None) -> Fit:
        """The solved fit of a fastlr estimator."""
        with self._reporting_bad_values(X), serial_blas():
            fitted = model._read(X, y, weights, None, as_chunk=False)
            assert fitted is not None
            warn_of_rounded_dependence(fitted.fit, fitted.schema, X.dtype)
        return fitted.fit

    def _set_coefficients(self, coef: Array, intercept: Any, dtype: Any) -> None:
        """Store copies in X's type, shaped as given. Without an intercept, that is a plain 0.0."""
        self.coef_ = np.array(coef, dtype)
        self.intercept_ = np.array(intercept, dtype)[()] if self.fit_intercept else 0.0

    def _decision_function(self, X: Any) -> Array:
        """``X @ coef_.T + intercept_``. scikit-learn's regressors predict through this."""
        if not self._is_plain_query(X):
            check_is_fitted(self)
            X = validate_data(
                self, X, accept_sparse=_SPARSE_FORMATS, ensure_all_finite=False, reset=False
            )
        coef: Any = self.coef_
        p = X.shape[1]
        if type(coef) is not np.ndarray:  # users may assign to it
            coef = coef.toarray() if is_sparse(coef) else np.asarray(coef)
        if coef.ndim > 2 or coef.shape[-1:] != (p,):
            raise ValueError(f"coef_ has shape {coef.shape}, but X has {p} columns.")
        design = check_query(X, Schema(p), self, scan=False).X
        intercept = self.intercept_ if coef.ndim == 2 else np.asarray(self.intercept_).item()
        scores, finite = design.times(np.ascontiguousarray(coef, FLOAT64), intercept)
        if not finite:
            self._require_finite(X)
        return scores.astype(np.result_type(X.dtype, coef.dtype, FLOAT32), copy=False)

    def _is_plain_query(self, X: Any) -> bool:
        """Whether X would pass scikit-learn's checks, which cost more than a few rows do."""
        return (
            type(X) is np.ndarray
            and X.dtype in _FLOATS
            and X.shape[1:] == (self.__dict__.get("n_features_in_"),)
            and len(X) > 0
            and "feature_names_in_" not in self.__dict__
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return pickling.dump(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that scikit-learn has gained since the pickle was made gets its default.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        stored = defaults | pickling.load(state)
        # A subclass may hide scikit-learn's parameters behind **options, so ask scikit-learn.
        offered = inspect.signature(super().__init__).parameters
        for old, new in _REPLACED_PARAMETERS.items():
            if old in stored and new in offered and old not in offered and old not in defaults:
                value = stored.pop(old)
                if isinstance(stored[new], str | None):  # scikit-learn's marks for "not given"
                    stored[new] = offered[new].default if isinstance(value, str) else value
        self.__dict__ = stored
