"""What LocalRegression and Loess share: reading the data, and everything after the fit."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from fastlr._dask.predict import lazy_on_dask
from fastlr._estimators.base import Regressor
from fastlr._input.arrays import describe_place
from fastlr._input.data import Query, TrainingData
from fastlr._input.folds import check_folds
from fastlr._input.intervals import check_interval
from fastlr._input.schema import Schema
from fastlr._local.cloud import check_size
from fastlr._local.model import Answer, LocalFit, Model
from fastlr._local.selection import Scoring, pick_rows
from fastlr._local.units import standard_deviations
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.memory import require_memory
from fastlr._runtime.parameters import check_choice, check_flag, check_integer
from fastlr._runtime.progress import progress
from fastlr._types import Array
from fastlr.exceptions import SparseDataWarning, _warn

if TYPE_CHECKING:
    from typing_extensions import Self


def check_resolution(data: TrainingData, model: Model, bandwidth: float | None = None) -> None:
    """Raise if one value, such as a marker of 1e300, would make the other rows look alike."""
    X, units = model.fit.X, model.units
    if units.resolves(X, bandwidth):
        return
    row, column = divmod(int(np.abs(units.points(X)).argmax()), X.shape[1])
    given_row = row if data.weights is None else int(np.flatnonzero(data.weights)[row])
    raise ValueError(
        f"{describe_place('X', (given_row, column), data.schema.labels)} is {X[row, column]:g}, "
        "over 1e220 times the usual distance between rows, and float64 cannot hold the squares "
        "of both. If it marks a missing value, give the row a sample_weight of zero."
    )


class LocalEstimator(Regressor):
    """An estimator that keeps its rows, and fits a polynomial at each query."""

    degree: int
    standardize: bool | str
    cv: Any
    cv_rows: int | None
    exact: bool
    verbose: bool

    scale_: Array
    cv_errors_: Array
    _model_: Model

    def _read_rows(self, data: TrainingData, kernel: str, *, in_units_of_x: bool) -> Model:
        """A model of a copy of the data, with its bandwidth still to be set."""
        self._check_cv_rows()
        degree = check_choice("degree", self.degree, (0, 1, 2))
        exact = check_flag("exact", self.exact)
        check_flag("verbose", self.verbose)
        if not isinstance(self.standardize, str):
            standardize = check_flag("standardize", self.standardize)
        elif self.standardize == "auto":
            standardize = data.schema.n_features > 1 and not in_units_of_x
        else:
            raise ValueError(
                f"standardize must be True, False or 'auto', got {self.standardize!r}."
            )
        require_memory(4 * 8 * data.X.n_stored, "A local model's copies of X")
        data = data.without_absent_rows()
        check_size(data.n_rows, data.schema.n_features, degree)
        X, y = np.array(data.X.rows(slice(None)), np.float64, order="C"), np.array(data.y)
        weights = None if data.weights is None else data.weights.copy()
        scale = standard_deviations(X, weights) if standardize else np.ones(X.shape[1])
        return Model(LocalFit(X, y, weights, scale, kernel, degree, exact))

    def _check_cv_rows(self) -> int | None:
        return None if self.cv_rows is None else check_integer("cv_rows", self.cv_rows, minimum=1)

    @contextlib.contextmanager
    def _scoring(self, data: TrainingData, model: Model) -> Iterator[Scoring]:
        folds = None if self.cv is None else check_folds(self.cv, data)
        present = None if data.weights is None else data.weights > 0
        scored = pick_rows(len(model.fit.y), self._check_cv_rows())
        with progress(self.verbose, None, "Cross-validating", "fit") as advance:
            yield Scoring(folds, present, scored, advance)

    def _store(self, schema: Schema, model: Model, **results: Any) -> Self:
        return self._set_fitted(
            schema, {"_model_": model, "scale_": model.fit.scale.copy(), **results}
        )

    @property
    @with_serial_blas
    def sigma_(self) -> float:
        """The residual standard deviation of a row of weight 1, as in R's ``loess``.

        It is NaN if the fit passes through every row. The first use costs a fit at every row.

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.LocalRegression(2.0).fit([[0], [1], [2], [3], [4]], [1, 3, 2, 5, 4])
        >>> round(model.sigma_, 2)
        1.19
        """
        self._require_fitted()
        return self._model_.units.sigma(self._model_.noise.sigma)

    @property
    @with_serial_blas
    def effective_dof_(self) -> float:
        """The trace of the smoother matrix, before any robust iterations.

        The first use costs a fit at every row, which it shares with `sigma_`.

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.LocalRegression(1e6).fit([[0], [1], [2], [3], [4]], [1, 3, 2, 5, 4])
        >>> round(model.effective_dof_, 6)
        2.0
        """
        self._require_fitted()
        return self._model_.noise.trace

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    @lazy_on_dask
    @with_serial_blas
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Fit a local polynomial at each row of X, and return its value there.

        Parameters
        ----------
        X : array-like or frame of shape (n, p)
        return_std : bool, default False
            Also return the standard error of each fitted value.

        Returns
        -------
        ndarray of shape (n,), or a pair of them

        Warns
        -----
        SparseDataWarning
            Once per call, with the number of queries that had too little data near them.

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.LocalRegression(1.0).fit([[0], [1], [2], [3]], [0, 1, 4, 9])
        >>> fitted, std = model.predict([[1.5]], return_std=True)
        >>> fitted.round(2), std.round(2)
        (array([3.04]), array([0.56]))
        """
        query = self._check_query(X)
        answer = self._predict(self._model_, query, check_flag("return_std", return_std))
        return (answer.values, answer.std_errors) if return_std else answer.values

    @with_serial_blas
    def predict_interval(
        self, X: Any, *, kind: str = "prediction", level: float = 0.95, sample_weight: Any = None
    ) -> Array:
        """Return pointwise limits from Student's t. They leave out the bias of smoothing.

        Parameters
        ----------
        X : array-like or frame of shape (n, p)
        kind : {"prediction", "confidence"}, default "prediction"
            Limits for a new observation, or for the smooth curve.
        level : float, default 0.95
        sample_weight : array-like of shape (n,), optional
            The weights of the new rows. A prediction interval needs them after a weighted fit.

        Returns
        -------
        ndarray of shape (n, 2)

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.LocalRegression(2.0).fit([[0], [1], [2], [3], [4]], [1, 3, 2, 5, 4])
        >>> model.predict_interval([[2]], kind="confidence").round(1)
        array([[1.2, 4.8]])
        """
        query = self._check_query(X)
        model = self._model_
        # Weights of 0 and 1 only leave rows out, as for LinearRegression.
        weighted = model.fit.weights is not None and bool((model.fit.weights != 1).any())
        interval = check_interval(kind, level, sample_weight, query, weighted_fit=weighted)
        answer = self._predict(model, query, True)
        assert answer.std_errors is not None
        sigma = model.units.sigma(model.noise.sigma)
        return interval.limits(answer.values, answer.std_errors, sigma, model.noise.dof)

    @lazy_on_dask
    @with_serial_blas
    def gradient(self, X: Any) -> Array:
        """Return the slopes of the local polynomial at each row of X, in the units of X.

        Parameters
        ----------
        X : array-like or frame of shape (n, p)

        Returns
        -------
        ndarray of shape (n, p)

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.LocalRegression(1.0, degree=2).fit([[0], [1], [2], [3]], [0, 1, 4, 9])
        >>> model.gradient([[1.5]]).round(6)
        array([[3.]])
        """
        query = self._check_query(X)
        model = self._model_
        if model.fit.degree == 0:
            raise ValueError("A fit of degree 0 has no slopes: gradient needs degree 1 or 2.")
        with progress(self.verbose, query.X.shape[0], "Fitting locally", "query") as advance:
            answer = model.gradient(query.X.rows(slice(None)), advance)
        _warn_of_sparse_data(answer, [])
        return answer.values

    def _predict(self, model: Model, query: Query, with_errors: bool) -> Answer:
        with progress(self.verbose, query.X.shape[0], "Fitting locally", "query") as advance:
            answer = model.predict(query.X.rows(slice(None)), with_errors, advance)
        faults = []
        if with_errors and math.isnan(model.noise.sigma):
            faults.append(
                "The fit passes through every training row, so the noise cannot be estimated and "
                "the standard errors are NaN."
            )
        _warn_of_sparse_data(answer, faults)
        return answer

    def _drop_derived(self, attributes: dict[str, Any]) -> None:
        if "_model_" in attributes:
            attributes["_model_"] = attributes["_model_"].fit

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model_" in self.__dict__:
            self._model_ = Model(self.__dict__["_model_"])


def _warn_of_sparse_data(answer: Answer, other_faults: list[str]) -> None:
    faults = list(other_faults)
    if answer.n_sparse:
        faults.append(
            f"{answer.n_sparse} of {len(answer.values)} queries had too little data near them: "
            "the rows with weight did not determine every term, or the nearest was far away."
        )
    if faults:
        advice = "A larger bandwidth or span, or a lower degree, may help."
        _warn(" ".join([*faults, advice]), SparseDataWarning)
