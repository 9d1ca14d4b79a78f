"""What the closed-form estimators share: fitting at once, in chunks, or by merging."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastlr._input.data import Schema, TrainingData, check_same_columns, check_training_data
from fastlr._input.sparse import is_sparse
from fastlr._linear.gather import gather
from fastlr._linear.moments import Moments
from fastlr._linear.problem import Objective, Solution
from fastlr._linear.rank import warn_of_dependence
from fastlr._linear.routes import fit_rows
from fastlr._linear.solve import solve
from fastlr._linear_model import LinearModel

if TYPE_CHECKING:
    from typing_extensions import Self


class ClosedForm(LinearModel):
    """A model that is the exact minimiser of an `Objective`."""

    _accepts_sparse = True
    _accepts_many_targets = True

    _moments_: Moments | None
    _objective_: Objective  # the settings of the fit, which set_params does not reach
    _flat_target_: bool  # whether y was 1-D

    def _store(
        self,
        schema: Schema,
        flat_target: bool,
        objective: Objective,
        moments: Moments | None,
        solution: Solution | None,
        **more: Any,
    ) -> Self:
        """Replace the fit. With no solution, the first read of a result solves for it."""
        if solution is not None:
            if solution.dependent or (moments is not None and moments.float32_columns is not None):
                warn_of_dependence(solution, moments, objective, schema)
            more["coef_"] = solution.coef[0] if flat_target else solution.coef
            more["intercept_"] = solution.intercept.item() if flat_target else solution.intercept
            self._add_results(more, solution)
        return self._set_fitted(
            schema, _moments_=moments, _objective_=objective, _flat_target_=flat_target, **more
        )

    def _add_results(self, fitted: dict[str, Any], solution: Solution) -> None:
        """Add the class's own fitted attributes."""


class Mergeable(ClosedForm):
    """A closed-form model whose objective is known before it sees the rows."""

    _results: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")  # that the solve provides

    def _objective(self, n_features: int, n_targets: int) -> Objective:
        """Check the parameters."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, replacing any earlier fit.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, p)
        y : array-like of shape (m,) or (m, k)
        sample_weight : array-like of shape (m,), optional
            Non-negative, and never normalised. A row of weight zero is absent, and may hold NaN.

        Returns
        -------
        self
        """
        data = check_training_data(X, y, sample_weight, self, scan=False)
        objective = self._objective(data.schema.n_features, data.y.size // len(data.y))
        return self._store(data.schema, data.y.ndim == 1, objective, *fit_rows(data, objective))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model is then that of one `fit` on all the rows so far.

        The solve is put off until a result is read. A chunk that raises changes nothing.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. A chunk may have a single row, or weights that are all zero.

        Returns
        -------
        self
        """
        known = self.__dict__.get("_schema_")
        data = check_training_data(X, y, sample_weight, self, scan=False, fitted=known)
        objective = self._objective(data.schema.n_features, data.y.size // data.n_rows)
        if _has_no_weight(data):
            return self
        # Judged without the penalty, which would otherwise excuse the errors of every chunk.
        moments, _ = gather(data, Objective(objective.fit_intercept))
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
        moments = other._kept_moments("merge")
        for name, value in self.get_params().items():
            if not _same(value, getattr(other, name)):
                raise ValueError(f"The two estimators differ in {name}, so they cannot be merged.")
        schema = self.__dict__.get("_schema_", other._schema_)
        check_same_columns(moments.n_features, other._schema_.labels, schema, self)
        objective = self._objective(moments.n_features, moments.n_targets)
        return self._extend(schema, other._flat_target_, objective, moments)

    def _extend(
        self, schema: Schema, flat_target: bool, objective: Objective, moments: Moments
    ) -> Self:
        if self.__sklearn_is_fitted__():
            earlier, flat_target = self._kept_moments("adding rows"), self._flat_target_
            if moments.n_targets != earlier.n_targets:
                raise ValueError(
                    f"y has {moments.n_targets} target(s), but the earlier rows had "
                    f"{earlier.n_targets}."
                )
            moments = earlier.merged(moments)
        return self._store(schema, flat_target, objective, moments, None)

    def _kept_moments(self, purpose: str) -> Moments:
        self._require_fitted()
        if self._moments_ is None:
            raise ValueError(
                f"With {self.n_features_in_:,} columns this fit kept no moments, since they would "
                f"pass 256 MB, and {purpose} needs them."
            )
        return self._moments_

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name not in self._results:
                return object.__getattribute__(self, name)
            moments, objective = self._kept_moments(name), self._objective_
            solution = solve(moments, objective)
            self._store(self._schema_, self._flat_target_, objective, moments, solution)
            return self.__dict__[name]


def _has_no_weight(data: TrainingData) -> bool:
    return data.weights is not None and data.weights[0] == 0 and not data.weights.any()


def _same(first: Any, second: Any) -> bool:
    first, second = (value.toarray() if is_sparse(value) else value for value in (first, second))
    return bool(np.array_equal(first, second))
