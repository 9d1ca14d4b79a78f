"""What the closed-form estimators share: fitting at once, in chunks, or by merging."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastlr._dask.graphs import is_dask
from fastlr._dask.rows import DaskRows, Summarise
from fastlr._input.data import check_training_data
from fastlr._input.schema import Schema, check_same_columns, check_same_targets
from fastlr._linear.continuing import check_change_of_settings, lock_of, same_setting
from fastlr._linear.problem import Objective, Solution
from fastlr._linear.rank import warn_of_dependence
from fastlr._linear.routes import fit_rows
from fastlr._linear.solve import solve
from fastlr._linear.sums.deferred import DeferredMoments
from fastlr._linear.sums.gather import gather_chunk
from fastlr._linear.sums.moments import Moments
from fastlr._linear_model import LinearModel

if TYPE_CHECKING:
    from typing_extensions import Self


class ClosedForm(LinearModel):
    """A model that is the exact minimiser of an `Objective`."""

    _accepts_sparse = True
    _accepts_many_targets = True

    _moments_: Moments | DeferredMoments | None
    _objective_: Objective  # the settings of the fit, which set_params does not reach
    _flat_target_: bool  # whether y was 1-D

    def _store(
        self,
        schema: Schema,
        flat_target: bool,
        objective: Objective,
        moments: Moments | DeferredMoments | None,
        solution: Solution | None,
        **more: Any,
    ) -> Self:
        """Replace the fit. With no solution, the first read of a result solves for it."""
        if solution is not None:
            more |= self._report(schema, flat_target, objective, moments, solution)
        with lock_of(self):
            return self._set_fitted(
                schema, _moments_=moments, _objective_=objective, _flat_target_=flat_target, **more
            )

    def _report(
        self,
        schema: Schema,
        flat_target: bool,
        objective: Objective,
        moments: Moments | DeferredMoments | None,
        solution: Solution,
    ) -> dict[str, Any]:
        """Give any warning, and return the fitted attributes that come from the solution."""
        summed = moments if isinstance(moments, Moments) else None
        if solution.dependent or (summed is not None and summed.float32_columns is not None):
            warn_of_dependence(solution, summed, objective, schema)
        results = {
            "coef_": solution.coef[0] if flat_target else solution.coef,
            "intercept_": solution.intercept.item() if flat_target else solution.intercept,
        }
        self._add_results(results, solution)
        return results

    def _add_results(self, fitted: dict[str, Any], solution: Solution) -> None:
        """Add the class's own fitted attributes."""


class Mergeable(ClosedForm):
    """A closed-form model whose objective is known before it sees the rows."""

    _results: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")  # that the solve provides

    # Whether `fit` saw some of the rows, and may have let the penalty excuse sums in float64.
    _relied_on_penalty_: bool

    def _objective(self, schema: Schema, n_targets: int) -> Objective:
        """Check the parameters."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, replacing any earlier fit.

        Parameters
        ----------
        X : array-like, frame, sparse matrix or Dask collection of shape (m, p)
        y : array-like of shape (m,) or (m, k)
        sample_weight : array-like of shape (m,), optional
            Non-negative, and never normalised. A row of weight zero is absent, and may hold NaN.

        Returns
        -------
        self
        """
        if type(X) is not np.ndarray and is_dask(X):
            rows = DaskRows(X, y, sample_weight, self)
            objective = self._objective(rows.schema, rows.n_targets)
            schema, merged = rows.reduce(_summariser(objective))
            solution = solve(merged, objective)
            return self._store(
                schema, rows.flat_target, objective, merged, solution, _relied_on_penalty_=False
            )
        data = check_training_data(X, y, sample_weight, self, scan=False)
        objective = self._objective(data.schema, data.n_targets)
        moments, solution = fit_rows(data, objective)
        relied = objective.alpha > 0 and solution.condition < np.inf and type(data.X) is np.ndarray
        return self._store(
            data.schema, data.y.ndim == 1, objective, moments, solution, _relied_on_penalty_=relied
        )

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model is then that of one `fit` on all the rows so far.

        The solve is put off until a result is read. A chunk that raises changes nothing. Several
        threads may add rows to one model.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. A chunk with no rows, or whose weights are all zero, is skipped.

        Returns
        -------
        self
        """
        known = self.__dict__.get("_schema_")
        if known is not None:
            self._kept_moments("partial_fit")  # to fail before the rows are read
        if type(X) is not np.ndarray and is_dask(X):
            rows = DaskRows(X, y, sample_weight, self, known)
            objective = self._objective(rows.schema, rows.n_targets)
            schema, moments = rows.reduce_chunk(_summariser(objective))
            if schema is None or moments is None:
                return self
            return self._extend(schema, rows.flat_target, objective, moments)
        if getattr(X, "shape", (1,))[:1] == (0,) and np.shape(y)[:1] == (0,):
            return self
        data = check_training_data(X, y, sample_weight, self, scan=False, fitted=known)
        objective = self._objective(data.schema, data.n_targets)
        if data.has_no_weight:
            return self
        moments = gather_chunk(data, objective.fit_intercept)
        return self._extend(data.schema, data.y.ndim == 1, objective, moments)

    def merge(self, other: Self) -> Self:
        """Add the rows that another fitted estimator has seen.

        Parameters
        ----------
        other : estimator
            Of the same class, settings and columns. It is not changed.

        Returns
        -------
        self
        """
        if type(other) is not type(self):
            raise TypeError(f"other must be a {type(self).__name__}, got {type(other).__name__}.")
        for name, value in self.get_params().items():
            if not same_setting(value, getattr(other, name)):
                raise ValueError(f"The two estimators differ in {name}, so they cannot be merged.")
        with lock_of(other):
            moments, schema = other._kept_moments("merge"), other._schema_
            flat_target, before = other._flat_target_, other._objective_
            relied = other._relied_on_penalty_
        objective = self._objective(schema, moments.n_targets)
        check_change_of_settings(moments, before, objective, relied)
        return self._extend(schema, flat_target, objective, moments, relied)

    def _extend(
        self,
        schema: Schema,
        flat_target: bool,
        objective: Objective,
        moments: Moments,
        relied: bool = False,
    ) -> Self:
        with lock_of(self):
            if self.__sklearn_is_fitted__():
                check_same_columns(schema.n_features, schema.labels, self._schema_, self)
                check_same_targets(schema.target_labels, self._schema_)
                earlier = self._kept_moments("merge")
                if moments.n_targets != earlier.n_targets:
                    raise ValueError(
                        f"y has {moments.n_targets} target(s), but the earlier rows had "
                        f"{earlier.n_targets}."
                    )
                schema, flat_target = self._schema_, self._flat_target_
                moments = earlier.merged(moments)
                check_change_of_settings(
                    moments, self._objective_, objective, self._relied_on_penalty_
                )
                relied |= self._relied_on_penalty_
            return self._store(
                schema, flat_target, objective, moments, None, _relied_on_penalty_=relied
            )

    def _kept_moments(self, purpose: str) -> Moments:
        with lock_of(self):
            self._require_fitted()
            if self._moments_ is None:
                raise ValueError(
                    f"With {self.n_features_in_:,} columns this fit kept no moments, since they "
                    f"would pass 256 MB, and {purpose} needs them."
                )
            if isinstance(self._moments_, DeferredMoments):
                self._moments_ = self._moments_.gather(self._objective_.fit_intercept)
            return self._moments_

    def _finish(self, name: str) -> Any:
        """Do the solve that was put off, once, however many threads ask for a result."""
        with lock_of(self):
            if name not in self.__dict__:
                moments, objective = self._kept_moments(name), self._objective_
                solution = solve(moments, objective)
                results = self._report(
                    self._schema_, self._flat_target_, objective, moments, solution
                )
                self.__dict__ = results | self.__dict__  # a result that the user assigned stays
            return self.__dict__[name]

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name in self._results:
                return self._finish(name)
            return object.__getattribute__(self, name)


def _summariser(objective: Objective) -> Summarise:
    return partial(gather_chunk, fit_intercept=objective.fit_intercept)
