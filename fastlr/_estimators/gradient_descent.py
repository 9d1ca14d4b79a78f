"""The GradientDescent estimator: its arguments, and the fit that it keeps."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr._descent.auto import descend_automatically
from fastlr._descent.objective import Problem
from fastlr._descent.penalty import raw_penalty
from fastlr._descent.rows import raw_rows
from fastlr._descent.run import History, Outcome, Plan
from fastlr._descent.stream import follow_stream
from fastlr._descent.textbook import descend_by_the_book
from fastlr._estimators.linear_base import LinearModel
from fastlr._input.data import TrainingData, check_training_data
from fastlr._input.penalty import check_penalty_terms
from fastlr._input.schema import Schema, check_same_targets
from fastlr._input.values import check_finite
from fastlr._runtime.blas import with_serial_blas
from fastlr._runtime.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    warn_of_unused,
)
from fastlr._runtime.progress import Advance, progress
from fastlr._types import Array
from fastlr.exceptions import ConvergenceWarning, _warn

if TYPE_CHECKING:
    from typing_extensions import Self


class GradientDescent(LinearModel):
    """Least squares by batch, stochastic or mini-batch gradient descent.

    Minimises L = (1/2m) [Σ wᵢ (b₀ + xᵢ·b − yᵢ)² + α ‖R (θ − prior)‖²], like the closed forms.

    Parameters
    ----------
    batch_size : int, optional
        Rows for each step: 1 is stochastic descent. None, or m and more, is batch descent.
    learning_rate : "auto" or float, default "auto"
        "auto" finds the minimum whatever the units of the data. A number η runs the textbook
        update on the raw features, from θ = 0.
    decay : float, default 0.0
        A numeric rate is divided by 1 + decay · epoch. "auto" does not use it.
    alpha : float, default 0.0
        The strength of the penalty, as in `Ridge`.
    R : array-like or sparse matrix, optional
        The penalty's operator, with a column for each entry of θ. The default is the identity.
    prior : array-like, optional
        What θ is pulled towards. The default is zero.
    fit_intercept : bool, default True
    penalize_intercept : bool, default False
        Whether θ is (b₀, b) and not b.
    max_iter : int, default 1000
        The most epochs of a `fit`.
    tol : float or None, default 1e-6
        Stop when the standardised gradient has fallen to this share of its size at zero slopes,
        and the loss is near its minimum. None runs `max_iter` epochs.
    shuffle : bool, default True
        Whether each epoch takes the rows in a new random order.
    warm_start : bool, default False
        Whether `fit` carries on from the last fit.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        The same integer gives the same bits.
    verbose : bool, default False
        Show a progress bar with the loss. It needs tqdm.
    bounds : None
        A descent takes no bounds. The argument is here so that the parameters of a closed form
        can be passed on whole.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    coef_names_ : ndarray of str
        A categorical column of X has a coefficient for each level.
    intercept_ : float
    n_iter_ : int
        The epochs of the last `fit`, and of each `partial_fit` since.
    converged_ : bool
        Whether `tol` was met near the least loss. False with ``tol=None`` and after `partial_fit`.
    loss_curve_ : ndarray of shape (n_iter_,)
        L at the start of each epoch; with a numeric rate and small batches, its running mean.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (p,)
        After a fit on a frame.

    Examples
    --------
    >>> import fastlr
    >>> X, y = [[1000.0], [2000.0], [3000.0], [4000.0]], [5.0, 7.0, 9.0, 11.0]
    >>> model = fastlr.GradientDescent(batch_size=1, random_state=0).fit(X, y)
    >>> model.coef_.round(6), round(model.intercept_, 3), model.converged_
    (array([0.002]), 3.0, True)
    """

    _accepts_sparse = True

    n_iter_: int
    converged_: bool
    loss_curve_: Array
    _history_: History

    def __init__(
        self,
        *,
        batch_size: int | None = None,
        learning_rate: float | str = "auto",
        decay: float = 0.0,
        alpha: float = 0.0,
        R: Any = None,
        prior: Any = None,
        fit_intercept: bool = True,
        penalize_intercept: bool = False,
        max_iter: int = 1000,
        tol: float | None = 1e-6,
        shuffle: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
        bounds: None = None,
    ) -> None:
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.decay = decay
        self.alpha = alpha
        self.R = R
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.penalize_intercept = penalize_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.bounds = bounds

    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Descend until `tol` is met or `max_iter` epochs have run.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, p)
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional
            Rows of weight zero are left out, and may hold NaN.

        Returns
        -------
        self

        Raises
        ------
        DivergenceError
            If a numeric `learning_rate` is too large.

        Warns
        -----
        ConvergenceWarning
            If the epochs run out first.
        """
        resume = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        return self._descend(X, y, sample_weight, None, resume=resume, is_stream=False)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, n_rows: int | None = None
    ) -> Self:
        """Run one epoch over these rows, from the present coefficients.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        n_rows : int, optional
            The number of rows of positive weight in the whole data set, over which the penalty
            is spread. Required when alpha > 0.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastlr
        >>> model = fastlr.GradientDescent(learning_rate=0.5, fit_intercept=False)
        >>> [float(model.partial_fit([[1.0]], [8.0]).coef_[0]) for _ in range(3)]
        [4.0, 6.0, 7.0]
        """
        if n_rows is not None:
            n_rows = check_integer("n_rows", n_rows, minimum=1)
        elif check_number("alpha", self.alpha) > 0:
            raise ValueError(
                "partial_fit needs n_rows, the size of the whole data set, when alpha > 0: "
                "each step carries alpha / n_rows of the penalty."
            )
        resume = self.__sklearn_is_fitted__()
        return self._descend(X, y, sample_weight, n_rows, resume=resume, is_stream=True)

    def _descend(
        self, X: Any, y: Any, weights: Any, n_rows: int | None, *, resume: bool, is_stream: bool
    ) -> Self:
        fitted = self._schema_ if resume else None
        data = check_training_data(X, y, weights, self, scan=False, fitted=fitted, adds_levels=True)
        max_iter = check_integer("max_iter", self.max_iter, minimum=1)
        if is_stream and data.has_no_weight:
            return self
        if is_stream and fitted is not None:
            check_same_targets(data.schema, fitted)
            data.schema = replace(
                data.schema, target_name=fitted.target_name, target_labels=fitted.target_labels
            )
        if self.bounds is not None:
            raise ValueError(
                "bounds must be None for GradientDescent. LinearRegression, Ridge and Tikhonov "
                "take bounds."
            )
        epochs, verbose = 1 if is_stream else max_iter, check_flag("verbose", self.verbose)
        # Overflow is how divergence and bad values show, and both get a better message.
        with np.errstate(all="ignore"):
            problem = self._problem(data, n_rows)
            with progress(verbose, epochs, "GradientDescent", "epoch") as advance:
                plan = self._plan(problem, epochs, advance, resume=resume, is_stream=is_stream)
                if plan.learning_rate is not None:
                    outcome = descend_by_the_book(problem, plan)
                else:
                    outcome = (follow_stream if is_stream else descend_automatically)(problem, plan)
        if not np.isfinite(outcome.theta).all():
            raise ValueError("The coefficients overflow float64. Rescale X or y.")
        if plan.tol is not None and not outcome.converged:
            _warn(_shortfall(plan, outcome, problem.rows.count), ConvergenceWarning)
        earlier, before = self.loss_curve_ if resume and is_stream else (), plan.history
        results = {
            "coef_": outcome.theta[1:].copy(),
            "intercept_": float(outcome.theta[0]),
            "n_iter_": len(earlier) + len(outcome.losses),
            "converged_": bool(outcome.converged),
            "loss_curve_": np.append(earlier, outcome.losses),
            "_history_": History(
                before.epochs + len(outcome.losses),
                before.rows_visited + len(outcome.losses) * problem.rows.count,
                outcome.spread or before.spread,
                outcome.zero_model_error,
            ),
        }
        return self._set_fitted(data.schema, results)

    def _problem(self, data: TrainingData, n_rows: int | None) -> Problem:
        fit_intercept, p = check_flag("fit_intercept", self.fit_intercept), data.schema.n_features
        terms = check_penalty_terms(
            self.R, self.prior, self.penalize_intercept, fit_intercept, data.schema
        )
        rows = raw_rows(data, fit_intercept)
        if n_rows is not None and n_rows < rows.count:
            raise ValueError(
                f"n_rows is the size of the whole data set, but {n_rows} is less than the "
                f"{rows.count} rows given."
            )
        strength = check_number("alpha", self.alpha) / (n_rows or rows.count)
        penalty = raw_penalty(terms, strength, p)
        return Problem(data, rows, penalty, terms.penalize_intercept and strength > 0)

    def _plan(
        self, problem: Problem, epochs: int, advance: Advance, *, resume: bool, is_stream: bool
    ) -> Plan:
        size, rate = problem.rows.count, None
        if self.batch_size is not None:
            size = min(size, check_integer("batch_size", self.batch_size, minimum=1))
        decay = check_number("decay", self.decay)
        if isinstance(self.learning_rate, str):
            check_choice("learning_rate, if it is not a number,", self.learning_rate, ["auto"])
            warn_of_unused("a numeric learning_rate", decay=decay or None)
        else:
            rate = check_number("learning_rate", self.learning_rate, positive=True)
        tol = None if self.tol is None else check_number("tol", self.tol)
        start, history = self._progress(problem.data.schema) if resume else (None, History())
        return Plan(
            batch_size=size,
            learning_rate=rate,
            decay=decay,
            epochs=epochs,
            tol=None if is_stream else tol,
            shuffle=check_flag("shuffle", self.shuffle),
            seed=_seed_from(self.random_state),
            is_stream=is_stream,
            start=start,
            history=history,
            advance=advance,
        )

    def _progress(self, schema: Schema) -> tuple[Array, History]:
        """Where the descent stands, with a column for each level of `schema`."""
        theta, history, old = self._present_parameters(), self._history_, self._schema_.coding
        if old is None or schema.coding is None or old is schema.coding:
            return theta, history
        sources = schema.coding.recoding_from(old).sources

        def moved(values: Array) -> Array:  # a new level has been zero in every row so far
            return np.append(values, 0.0)[sources]

        if (spread := history.spread) is not None:
            mean, std = (np.append(moved(v[:-1]), v[-1]) for v in (spread.mean, spread.std))
            history = replace(history, spread=replace(spread, mean=mean, std=std))
        return np.append(theta[0], moved(theta[1:])), history

    def _present_parameters(self) -> Array:
        # Users may assign to coef_ to choose a start.
        coef, p = np.asarray(self.coef_, np.float64), self._schema_.n_features
        if coef.shape != (p,):
            raise ValueError(f"coef_ has shape {coef.shape}, but X has {p} columns.")
        theta = np.append(float(self.intercept_) if self.fit_intercept else 0.0, coef)
        check_finite("[intercept_, *coef_]", theta)
        return theta


def _seed_from(random_state: Any) -> int:
    if random_state is None:
        return int.from_bytes(os.urandom(8), "little")
    if hasattr(random_state, "bytes"):  # either kind of NumPy generator
        return int.from_bytes(random_state.bytes(8), "little")
    return check_integer("random_state", random_state, minimum=0) % 2**64


def _shortfall(plan: Plan, outcome: Outcome, n_rows: int) -> str:
    advice = "Raise max_iter or tol."
    if plan.learning_rate is not None:
        advice = 'Raise max_iter or tol, or use learning_rate="auto".'
        if plan.batch_size < n_rows and plan.decay == 0:
            advice += " Small batches with a constant rate never settle: set decay."
    if plan.tol is not None and outcome.relative_gradient <= plan.tol:
        advice = (
            "The loss may still be well above its minimum, because columns of X are nearly "
            "dependent. Centre them before taking powers or products, fit an intercept, or use "
            "LinearRegression or Ridge, which solve such problems directly."
        )
    return (
        f"Gradient descent did not converge in {plan.epochs} epochs: the relative gradient is "
        f"{outcome.relative_gradient:.2g}, and tol is {plan.tol:g}. {advice}"
    )
