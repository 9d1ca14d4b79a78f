"""A fitted formula: its predictions and inference, from any table that has its columns."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fastlr._estimators.absorbed import Absorbed
from fastlr._estimators.linear_base import LinearModel
from fastlr._estimators.linear_regression import LinearRegression
from fastlr._formula.clusters import clusters_at
from fastlr._formula.coded_rows import CodedRows
from fastlr._formula.parsing import columns_of
from fastlr._formula.recipe import Arrays, Recipe
from fastlr._formula.rows import (
    Sample,
    Selection,
    complete_rows,
    read_weights,
    training_sample,
)
from fastlr._formula.table import Table
from fastlr._inference.influence import Influence
from fastlr._inference.summary import Summary
from fastlr._input.data import check_training_data
from fastlr._runtime import pickling
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.optional import require
from fastlr._runtime.parameters import InvalidKindError, check_choice, warn_of_unused
from fastlr._solve.effects.within import Factors
from fastlr._types import Array


class FormulaFit:
    """A fitted formula, as `fit_formula` returns it.

    Each method takes a table, or by default the fit's own, to which it keeps a reference. A pickle
    leaves that out. Results have one entry for each row of the table: NaN where a needed value is
    missing and, with a warning, where a level is new and has no exact answer.

    Attributes
    ----------
    formula : str
    estimator : fitted estimator
        Its features are the coded columns.
    names : list of str
        "intercept", if the model has one, then the coded columns.
    coefficients : ndarray of shape (d,), or (k, d) for k targets
        In the order of `names`. A local model has none.
    n_obs, n_dropped : int
        The rows in the fit, and those left out for a missing value or as alone in a level of an
        absorbed effect. Neither counts a row of weight zero.
    effects : dict of pandas.Series
        The absorbed effects.

    Examples
    --------
    >>> import fastlr
    >>> fastlr.fit_formula("y ~ log(x)", {"y": [1, 3, 4], "x": [1, 2, None]})
    <FormulaFit 'y ~ log(x)' by LinearRegression(): 2 rows, 1 dropped>
    """

    def __init__(
        self,
        estimator: Any,
        recipe: Recipe,
        sample: Sample,
        data: Any,
        sample_weight: Any,
        absorbed: Absorbed | None = None,
    ) -> None:
        self.formula, self.estimator = recipe.formula.text, estimator
        self.n_obs, self.n_dropped = len(sample.rows), sample.n_dropped
        self._recipe, self._data, self._sample_weight = recipe, data, sample_weight
        self._is_weighted, self._absorbed = sample_weight is not None, absorbed
        self._coded_rows: CodedRows | None = None

    @property
    def names(self) -> list[str]:
        """The name of each coefficient.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.fit_formula("y ~ 0 + g", {"y": [1, 3, 4], "g": ["a", "b", "b"]}).names
        ['g[a]', 'g[b]']
        """
        return ["intercept"] * self._has_intercept + list(self.estimator._schema_.display_names())

    @property
    def coefficients(self) -> Array:
        """The intercept, if there is one, and then the estimator's ``coef_``.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.fit_formula("y ~ 0 + g", {"y": [1, 3, 4], "g": ["a", "b", "b"]}).coefficients
        array([1. , 3.5])
        """
        model = self.estimator
        if not isinstance(model, LinearModel):
            raise AttributeError(f"{type(model).__name__} is local, and has no coefficients.")
        intercept = [np.asarray(model.intercept_)[..., None]] * self._has_intercept
        coefficients = np.concatenate([*intercept, model.coef_], axis=-1)
        if self._absorbed is not None:
            coefficients[self._absorbed.unidentified] = np.nan
        return coefficients

    @property
    def effects(self) -> dict[str, Any]:
        """For each term after the bar, a pandas series of its effects by level.

        The first carries the constant, and the others have a weighted mean of zero over the rows.

        Examples
        --------
        >>> import fastlr
        >>> data = {"y": [1, 3, 7, 9], "x": [0, 1, 1, 2], "firm": ["a", "a", "b", "b"]}
        >>> fastlr.fit_formula("y ~ x | firm", data).effects["firm"].to_dict()
        {'a': 1.0, 'b': 5.0}
        """
        return {} if self._absorbed is None else self._absorbed.as_series()

    @with_serial_blas
    def predict(self, data: Any = None) -> Array:
        """Return the fitted value of the formula's left side, which `data` need not have.

        Examples
        --------
        >>> import fastlr
        >>> fit = fastlr.fit_formula("y ~ center(x)", {"y": [1, 3, 5], "x": [0, 1, 2]})
        >>> fit.predict({"x": [10, None]})
        array([21., nan])
        """
        rows, X, _ = self._arrays(data)
        return rows.spread(self._predictions(rows, X))

    @with_serial_blas
    def residuals(self, data: Any = None) -> Array:
        """Return the formula's left side less its fitted value, without weights.

        Examples
        --------
        >>> import fastlr
        >>> fastlr.fit_formula("y ~ g", {"y": [1, 3, 4, None], "g": list("abbb")}).residuals()
        array([ 0. , -0.5,  0.5,  nan])
        """
        rows, X, y = self._arrays(data, with_y=True)
        fitted = self._predictions(rows, X)
        return rows.spread(fitted if X is None else y.to_numpy() - fitted)

    @with_serial_blas
    def predict_interval(
        self,
        data: Any = None,
        *,
        kind: str = "prediction",
        level: float = 0.95,
        sample_weight: Any = None,
    ) -> Array:
        """Return lower and upper limits for each row.

        Parameters
        ----------
        data : frame or dict of arrays, optional
        kind : {"prediction", "confidence"}, default "prediction"
            For a new observation, or for its mean.
        level : float, default 0.95
        sample_weight : str, array-like of shape (n,) or float, optional
            The precisions of the rows, which a prediction interval after a weighted fit needs.
            The fit's own data has the fit's own weights by default.

        Returns
        -------
        ndarray of shape (n, 2)

        Examples
        --------
        >>> import fastlr
        >>> fit = fastlr.fit_formula("y ~ x", {"y": [1, 3, 4, 8, 9], "x": [0, 1, 2, 3, 4]})
        >>> fit.predict_interval({"x": [2]}, kind="confidence").round(2)
        array([[3.87, 6.13]])
        """
        method = self._method("predict_interval")
        rows, X, _ = self._arrays(data, for_interval=True)
        weights = None
        if check_choice("kind", kind, ("prediction", "confidence")) == "prediction":
            is_own = sample_weight is None and self._is_own(data)
            weights = read_weights(rows.table, self._sample_weight if is_own else sample_weight)
        if weights is not None:
            weights = rows.take(weights)
            if not is_own and (is_bad := (weights <= 0) | np.isinf(weights)).any():
                raise ValueError(
                    f"sample_weight at {rows.describe(int(is_bad.argmax()))} must be positive and "
                    "finite: the variance of a row is sigma^2 / weight."
                )
            if X is not None and not (is_known := weights > 0).all():
                rows, weights = rows.narrow(is_known), weights[is_known]
                X = X.select(np.flatnonzero(is_known))
        if len(rows) == 0:
            return rows.spread(np.empty((0, 2)))
        return rows.spread(method(X, kind=kind, level=level, sample_weight=weights))

    @with_serial_blas
    def summary(
        self,
        data: Any = None,
        *,
        cov: str = "classical",
        level: float = 0.95,
        cluster: Any = None,
        max_lag: int | None = None,
    ) -> Summary:
        """Return the estimates with their errors, tests and intervals.

        Parameters
        ----------
        data : frame or dict of arrays, optional
            The training data. After a pickle, all errors but the classical ones need it.
        cov, level, max_lag
            As for `LinearRegression.summary`.
        cluster : str, list of str, or labels, optional
            The columns by which errors are clustered, one for each dimension.

        Returns
        -------
        Summary
            Its ``test`` also takes the name of a term.

        Examples
        --------
        >>> import fastlr
        >>> fit = fastlr.fit_formula("y ~ x", {"y": [1, 3, 4, 8, 9], "x": [0, 1, 2, 3, 4]})
        >>> fit.summary(cov="HC3").std_errors.round(3)
        array([0.407, 0.192])
        """
        method = self._method("summary")
        if isinstance(data, str):
            raise InvalidKindError(f"data must be a table, got text. Call summary(cov={data!r}).")
        options: dict[str, Any] = {"level": level, "cov": cov}
        if isinstance(self.estimator, LinearRegression):
            options["max_lag"] = max_lag
        else:
            warn_of_unused("a LinearRegression and cov='HAC'", max_lag=max_lag)
        if data is None and cluster is None and cov == "classical":
            summary = method(**options)
        else:
            summary = self._summary_from_rows(data, cluster, options)
        if self._absorbed is not None:
            summary = self._absorbed.completed(summary)
        terms, end = {}, int(self._has_intercept)
        for name, size in self._recipe.term_sizes:
            terms[name] = tuple(range(end, end := end + size))
        return replace(summary, n_dropped=self.n_dropped, _terms=terms)

    @with_serial_blas
    def influence(self, data: Any = None) -> Influence:
        """Return how much each row of the training data moves the fit.

        Returns
        -------
        object
            As from `LinearRegression.influence`, with NaN for the rows that are not in the fit.

        Examples
        --------
        >>> import fastlr
        >>> fit = fastlr.fit_formula("y ~ x", {"y": [1, 3, None, 8], "x": [0, 1, 5, 2]})
        >>> fit.influence().leverage.round(3)
        array([0.833, 0.333,   nan, 0.833])
        """
        method = self._method("influence")
        (rows, X, y), weights = self._training(data)
        return Influence(**{k: rows.spread(v) for k, v in vars(method(X, y, weights)).items()})

    def __repr__(self) -> str:
        rows = f"{self.n_obs:,} rows" + f", {self.n_dropped:,} dropped" * bool(self.n_dropped)
        return f"<FormulaFit {self.formula!r} by {self.estimator!r}: {rows}>"

    def __copy__(self) -> "FormulaFit":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        by_name = self._sample_weight if isinstance(self._sample_weight, str) else None
        return pickling.dump(
            vars(self) | {"_data": None, "_coded_rows": None, "_sample_weight": by_name}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(pickling.load(state))

    @property
    def _has_intercept(self) -> bool:
        is_global = isinstance(self.estimator, LinearModel)
        return self._recipe.formula.has_intercept and is_global and self._absorbed is None

    def _method(self, name: str) -> Any:
        """The estimator's method of this name, if this fit can use it."""
        if not hasattr(type(self.estimator), name):
            raise InvalidKindError(
                f"{type(self.estimator).__name__} has no {name}. LinearRegression has."
            )
        if self._absorbed is not None and name != "summary":
            raise ValueError(
                f"{name} needs each row's leverage, which is not found with absorbed effects. For "
                "effects of up to some thousands of levels, put them before the bar, inside C()."
            )
        return getattr(self.estimator, name)

    def _with_data(self, data: Any) -> "FormulaFit":
        """The same fit with this table as its own, in which an undefined term is no error."""
        other = copy.copy(self)
        other._data, other._coded_rows = data, None
        return other

    def _is_own(self, data: Any) -> bool:
        return data is None or data is self._data

    def _table(self, data: Any) -> Table:
        require("formulaic", "A FormulaFit")
        if data is None and self._data is None:
            raise ValueError("A FormulaFit keeps no rows in a pickle: pass data.")
        return Table(self._data if data is None else data)

    def _arrays(self, data: Any, with_y: bool = False, for_interval: bool = False) -> Any:
        """The rows that have a prediction, and X and y at them, which are None if no row has."""
        formula = self._recipe.formula
        names = formula.columns if with_y else columns_of(formula.predictors)
        rows = complete_rows(self._table(data), names)
        if self._absorbed is not None and self._is_own(data):
            rows = self._absorbed.without_singletons(Sample(rows, None, 0))[0].rows
        if len(rows):
            # A row that was left out of the fit may hold anything, such as the zero of a log(0).
            arrays = self._apply(
                rows, with_y, is_strict=not self._is_own(data), for_interval=for_interval
            )
            if len(rows := arrays.rows):
                return arrays
        return rows, None, None

    def _apply(self, rows: Selection, with_y: bool, **options: bool) -> Arrays:
        model = self.estimator
        is_penalised = isinstance(model, LinearModel) and model._level_rule.unseen_is_zero
        return self._recipe.apply(rows, with_y=with_y, is_penalised=is_penalised, **options)

    def _predictions(self, rows: Selection, X: Any) -> Array:
        if X is None:
            return np.empty((0, *np.shape(getattr(self.estimator, "intercept_", 0))))
        fitted = np.asarray(self.estimator.predict(X))
        if self._absorbed is not None:
            fitted += self._absorbed.sums_at(rows)
        return fitted

    def _summary_from_rows(self, data: Any, cluster: Any, options: dict[str, Any]) -> Any:
        (rows, X, y), weights, factors = self._training_with_levels(data)
        options = options | ({} if cluster is None else {"cluster": clusters_at(rows, cluster)})
        if self._absorbed is not None and factors is not None:
            given = check_training_data(X, y, weights, self.estimator, scan=False)
            X, y = self._absorbed.robust_arguments(given, factors, options)
        return self.estimator.summary(X, y, weights, **options)

    def _training(self, data: Any) -> tuple[Arrays, Array | None]:
        """The rows of the fit and their weights. The estimator checks that they are the same."""
        return self._training_with_levels(data)[:2]

    def _training_with_levels(self, data: Any) -> tuple[Arrays, Array | None, Factors | None]:
        table, factors = self._table(data), None
        if self._is_weighted and self._sample_weight is None:
            raise ValueError(
                "The weights of this fit were an array, which a pickle leaves out. Fit with "
                "sample_weight as the name of a column."
            )
        formula, coded = self._recipe.formula, self._coded_rows
        if data is None and coded is not None and coded.matches(table, formula):
            sample, factors = coded.within(table, self._sample_weight)
        else:
            sample = training_sample(table, formula.columns, self._sample_weight, "drop")
            if self._absorbed is not None:
                sample, factors = self._absorbed.without_singletons(sample)
        arrays = self._apply(sample.rows, with_y=True)
        if not len(arrays.rows) == len(sample.rows) == self.n_obs:
            raise ValueError(
                f"This is not the training data: it has {len(arrays.rows):,} usable rows, and the "
                f"fit had {self.n_obs:,}."
            )
        return arrays, sample.weights, factors
