"""What the closed-form estimators share: fitting at once, in chunks, or by merging."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastlr._dask.graphs import is_dask
from fastlr._dask.rows import DaskRows
from fastlr._estimators.continuing import check_change_of_settings, lock_of, same_setting
from fastlr._estimators.linear_base import LinearModel
from fastlr._input.data import check_training_data
from fastlr._input.schema import Schema, check_same_targets, join_columns
from fastlr._moments.moments import Moments, table_bytes
from fastlr._moments.recode import recode
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.parameters import check_flag
from fastlr._solve.constrained import fit_constrained
from fastlr._solve.fit import Fit
from fastlr._solve.gram import chunk_moments
from fastlr._solve.problem import Objective, Solution
from fastlr._solve.rank import warn_of_dependence
from fastlr._solve.routes import fit_rows

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(slots=True)
class Fitted:
    """A fit, and the form of the data that it came from."""

    fit: Fit
    schema: Schema
    flat_target: bool  # whether y was 1-D


class ClosedForm(LinearModel):
    """A model that is the exact minimiser of an `Objective`."""

    _accepts_sparse = True
    _accepts_many_targets = True

    fit_intercept: bool

    _fit_: Fit  # it holds the settings of the fit, which set_params does not reach
    _flat_target_: bool

    def _store(self, fitted: Fitted, results: dict[str, Any]) -> Self:
        """Replace the fit. The first read of a result that is not among `results` solves for it."""
        results["_fit_"], results["_flat_target_"] = fitted.fit, fitted.flat_target
        with lock_of(self):
            return self._set_fitted(fitted.schema, results)

    def _results_of(self, fitted: Fitted) -> dict[str, Any]:
        """Give any warning, and return the fitted attributes that come from the solution."""
        fit = fitted.fit
        solution = fit.solution
        if solution.dependent or getattr(fit.kept, "float32_columns", None) is not None:
            warn_of_dependence(fit, fitted.schema)
        # Copies, since users may write to them and a summary needs the solution as it was.
        if fitted.flat_target:
            results = {"coef_": solution.coef[0].copy(), "intercept_": solution.intercept.item()}
        else:
            results = {"coef_": solution.coef.copy(), "intercept_": solution.intercept.copy()}
        self._add_results(results, fit, solution)
        return results

    def _add_results(self, results: dict[str, Any], fit: Fit, solution: Solution) -> None:
        """Add the class's own fitted attributes."""

    def _drop_derived(self, attributes: dict[str, Any]) -> None:
        if (fit := attributes.pop("_fit_", None)) is not None:
            attributes.update(_moments_=fit.for_pickle, _objective_=fit.objective)
            if isinstance(self, Mergeable):
                attributes["_relied_on_penalty_"] = fit.relied_on_penalty

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stored = self.__dict__
        if "_objective_" in stored:
            relied = stored.pop("_relied_on_penalty_", False)
            self._fit_ = Fit(stored.pop("_objective_"), stored.pop("_moments_", None), relied)


def require_one_target(purpose: str, n_targets: int) -> None:
    if n_targets > 1:
        raise ValueError(
            f"{purpose} is for a fit of one target, and this one has {n_targets}. "
            "Fit each column of y by itself."
        )


class Mergeable(ClosedForm):
    """A closed-form model whose objective is known before it sees the rows."""

    _results: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")  # that the solve provides

    def _objective(self, schema: Schema, n_targets: int) -> Objective:
        """Check the parameters."""
        raise NotImplementedError

    @with_serial_blas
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
        fitted = self._read(X, y, sample_weight, None, as_chunk=False)
        assert fitted is not None
        return self._store(fitted, self._results_of(fitted))

    @with_serial_blas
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
            self._extendable("partial_fit")  # to fail before the rows are read
        fitted = self._read(X, y, sample_weight, known, as_chunk=True)
        return self if fitted is None else self._extend(fitted)

    @with_serial_blas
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
        theirs = other._extendable("merge")
        moments = theirs.fit.moments
        fit = Fit(self._objective(theirs.schema, moments.n_targets), moments)
        fit.relied_on_penalty = theirs.fit.relied_on_penalty
        check_change_of_settings(theirs.fit, fit)
        return self._extend(replace(theirs, fit=fit))

    def _read(
        self, X: Any, y: Any, weights: Any, known: Schema | None, as_chunk: bool
    ) -> Fitted | None:
        """The fit of these rows alone. A chunk may be empty or weightless, which gives None."""
        if type(X) is not np.ndarray and is_dask(X):
            rows = DaskRows(X, y, weights, self, known, adds_levels=True)
            if not rows.has_categories:  # whose levels decide the shape of a penalty
                self._objective(rows.schema, rows.n_targets)  # to fail before the rows are read
            fit_intercept = check_flag("fit_intercept", self.fit_intercept)
            summarise = partial(chunk_moments, fit_intercept=fit_intercept)
            schema, moments = (rows.reduce_chunk if as_chunk else rows.reduce)(summarise)
            if schema is None or moments is None:
                return None
            objective = self._objective(schema, rows.n_targets)
            return Fitted(Fit(objective, moments), schema, rows.flat_target)
        if as_chunk and getattr(X, "shape", (1,))[:1] == (0,) and np.shape(y)[:1] == (0,):
            return None
        data = check_training_data(X, y, weights, self, scan=False, fitted=known, adds_levels=True)
        objective = self._objective(data.schema, data.n_targets)
        if as_chunk and data.has_no_weight:
            return None
        if as_chunk or objective.is_smooth:
            fit = fit_rows(data, objective, as_chunk)
        else:
            fit = fit_constrained(data, objective)
        return Fitted(fit, data.schema, data.y.ndim == 1)

    def _extend(self, more: Fitted) -> Self:
        with lock_of(self):
            if not self.__sklearn_is_fitted__():
                return self._store(more, {})
            schema = self._schema_
            if more.schema is not schema:
                schema = join_columns(schema, more.schema, self)
                check_same_targets(more.schema, self._schema_)
            earlier = self._extendable("merge")
            ours, theirs = earlier.fit, more.fit
            if theirs.n_targets != ours.n_targets:
                raise ValueError(
                    f"y has {theirs.n_targets} target(s), but the earlier rows had "
                    f"{ours.n_targets}."
                )
            if schema.coding is not None:
                ours, theirs = self._recoded(earlier, schema), self._recoded(more, schema)
            fit = ours.merged(theirs)
            check_change_of_settings(ours, fit)
            return self._store(Fitted(fit, schema, earlier.flat_target), {})

    def _recoded(self, fitted: Fitted, schema: Schema) -> Fit:
        """The same rows, with a column for each level of `schema`."""
        fit = fitted.fit
        if fitted.schema.coding is schema.coding:
            return fit
        moments = recode(fit.moments, fitted.schema.coding, schema.coding)
        if moments is fit.moments:
            return fit
        objective = self._objective(schema, fit.n_targets)
        objective = replace(objective, fit_intercept=fit.objective.fit_intercept)
        return Fit(objective, moments, fit.relied_on_penalty)

    def _extendable(self, purpose: str) -> Fitted:
        """The fit so far, which must be able to take more rows."""
        fitted = self._fitted(purpose)
        if isinstance(kept := fitted.fit.kept, Moments) and kept.n_absorbed:
            raise ValueError(
                f"{purpose} is not available after a fit with absorbed effects, since more rows "
                "would change the effects. Call fit_formula on all the rows."
            )
        return fitted

    def _fitted(self, purpose: str) -> Fitted:
        """The fit so far, which must have moments."""
        with lock_of(self):
            self._require_fitted()
            if not self._fit_.has_moments:
                p = self._schema_.n_features
                raise ValueError(
                    f"With {p:,} columns this fit kept no moments, and {purpose} needs them. They "
                    f"would take {table_bytes(p, 1) / 1e9:,.1f} GB. A wide or banded fit keeps "
                    "them up to 256 MB, and any other while they fit in memory with work space."
                )
            return Fitted(self._fit_, self._schema_, self._flat_target_)

    @with_serial_blas
    def _finish(self, name: str) -> Any:
        """Do the solve that was put off, once, however many threads ask for a result."""
        with lock_of(self):
            if name not in self.__dict__:
                results = self._results_of(self._fitted(name))
                self.__dict__ = results | self.__dict__  # a result that the user assigned stays
            return self.__dict__[name]

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name in self._results:
                return self._finish(name)
            return object.__getattribute__(self, name)
