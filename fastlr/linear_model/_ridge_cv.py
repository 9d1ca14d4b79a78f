"""scikit-learn's `RidgeCV` and `RidgeClassifierCV`."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_scalar
from sklearn.utils.metadata_routing import process_routing

from fastlr._input.candidates import check_candidates
from fastlr._input.data import TrainingData, check_training_data
from fastlr._linalg.search import comparable
from fastlr._runtime.blas import serial_blas
from fastlr._runtime.optional import is_sparse
from fastlr._solve.fit import Fit
from fastlr._solve.gram import chunk_moments
from fastlr._solve.problem import Objective, Solution, least_squares
from fastlr._solve.routes import fit_rows
from fastlr._types import Array
from fastlr.exceptions import _warn
from fastlr.linear_model._base import fit_method, warn_of_rounded_dependence
from fastlr.linear_model._labels import SignClassifier
from fastlr.linear_model._left_out import GivenPredictions, GivenScores, LeftOut
from fastlr.linear_model._ridge import Ridge, RidgeAdapter, RidgeClassifier

if TYPE_CHECKING:
    from typing_extensions import Self

Arguments = dict[str, Any]


class _ChosenAlpha(RidgeAdapter):
    alpha_: Any
    best_score_: Any

    def _fit(self, X: Any, y: Any, sample_weight: Any, params: Arguments) -> Self:
        alphas, keeps_results = self._checked_alphas(), self._keeps_results()
        if self.cv is not None and keeps_results:
            raise ValueError("cv!=None and store_cv_results=True are incompatible")
        if self.cv is not None and self.alpha_per_target:
            raise ValueError("cv!=None and alpha_per_target=True are incompatible")
        X, y, weights = self._check_rows(X, y, sample_weight)
        for_splitter, for_scorer = self._routed(weights, params)
        data = check_training_data(X, self._as_targets(y), weights, self, scan=False)
        objective = least_squares(bool(self.fit_intercept))
        self.__dict__.pop("cv_results_", None)
        with self._reporting_bad_values(X), serial_blas():
            if self.cv is None:
                left_out = LeftOut(data, objective, alphas)
                scores, results = self._score_left_out(left_out, for_scorer, keeps_results)
                self._choose(alphas, scores)
                fit = left_out.path.fit_at(self.alpha_)
            else:
                data.check_values()  # so that an error names the row of X, and not that of a fold
                splits = check_cv(self.cv, y, classifier=is_classifier(self))
                folds = splits.split(X, y, **for_splitter)
                self._choose(alphas, self._score_folds(X, y, weights, alphas, folds, for_scorer))
                fit = fit_rows(data, objective.with_alpha(self.alpha_))
            warn_of_rounded_dependence(fit, data.schema, X.dtype)
            self._set_solution(fit.solution, data.y, X.dtype)
        if self.alpha_per_target and data.y.shape[1:] == (1,):  # scikit-learn's shape for a column
            self.best_score_ = np.atleast_1d(self.best_score_)
        if keeps_results:
            self.cv_results_ = results.reshape(*data.y.shape, -1).astype(X.dtype, copy=False)
        return self

    def _checked_alphas(self) -> Array:
        """As in scikit-learn, an alpha of zero needs folds."""
        alphas = np.ravel(np.asarray(self.alphas, object))
        for index, alpha in enumerate(alphas):
            check_scalar(
                alpha,
                "alphas" if len(alphas) == 1 else f"alphas[{index}]",
                numbers.Real,
                min_val=0.0,
                include_boundaries="neither" if self.cv is None else "left",
            )
        return check_candidates("alphas", self.alphas, positive=False)

    def _keeps_results(self) -> bool:
        """scikit-learn 1.6 also has an older name for `store_cv_results`."""
        return bool(self.store_cv_results) or getattr(self, "store_cv_values", None) is True

    def _routed(self, weights: Array | None, params: Arguments) -> tuple[Arguments, Arguments]:
        """The keyword arguments of the splitter and of the scorer."""
        weighted = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params, **weighted)
            return routed.splitter.split, routed.scorer.score
        if params:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.fit is only supported "
                "if enable_metadata_routing=True, which you can set using `sklearn.set_config`. "
                f"Extra parameters passed are: {set(params)}"
            )
        if weighted and self.scoring is not None and not self._scorer_takes_weights():
            _warn(
                f"The scoring {self.scoring!r} does not support sample_weight, so alpha is chosen "
                "by scores that ignore the weights.",
                UserWarning,
            )
            return {}, {}
        return {}, weighted

    def _scorer(self) -> Any:
        return check_scoring(self, self.scoring)

    def _scorer_takes_weights(self) -> bool:
        """With folds, as in a grid search, the metric must name them: ``**kwargs`` will not do."""
        scorer = self._scorer()
        parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        return "sample_weight" in parameters or (takes_any and self.cv is None)

    def _score_left_out(
        self, left_out: LeftOut, for_scorer: Arguments, keeps_results: bool
    ) -> tuple[Array, Any]:
        """The scores, as `_choose` takes them, and what `cv_results_` would hold."""
        data = left_out.data
        is_per_target = self.alpha_per_target and data.n_targets > 1
        if self.scoring is None:
            squares = left_out.squares() if keeps_results else None
            errors = left_out.mean_squares() if squares is None else squares.mean(axis=0)
            return -(errors if is_per_target else errors.mean(axis=0)), squares
        predictions, scorer = left_out.predictions(), self._scorer()

        def scores(y: Array, predicted: Array) -> list[float]:
            model, truth = self._stand_in(y)
            by_alpha = np.moveaxis(predicted, -1, 0)
            return [scorer(model, each, truth, **for_scorer) for each in by_alpha]

        if is_per_target:
            return np.array(list(map(scores, data.y.T, predictions.swapaxes(0, 1)))), predictions
        y = data.y.ravel() if data.n_targets == 1 else data.y
        return np.array(scores(y, predictions.reshape(*y.shape, -1))), predictions

    def _score_folds(
        self, X: Any, y: Any, weights: Array | None, alphas: Array, folds: Any, params: Arguments
    ) -> Array:
        """Each alpha's mean score over the folds, as a grid search would find it."""
        scorer, scores = self._scorer(), []
        model = (RidgeClassifier if is_classifier(self) else Ridge)(
            fit_intercept=self.fit_intercept
        )
        model.n_features_in_ = X.shape[1]
        for train, test in folds:
            X_train, y_train, weights_train = (_rows_of(each, train, X) for each in (X, y, weights))
            targets = model._as_targets(y_train)
            data = check_training_data(X_train, targets, weights_train, self, scan=False)
            held_out = _rows_of(X, test, X), _rows_of(y, test, X)
            for_scorer = {name: _rows_of(value, test, X) for name, value in params.items()}
            for alpha, solution in _solutions(data, bool(self.fit_intercept), alphas):
                model.set_params(alpha=alpha)._set_solution(solution, targets, X.dtype)
                scores.append(scorer(model, *held_out, **for_scorer))
        if not scores:
            raise ValueError("cv gave no folds. A generator serves only one fit: pass list(cv).")
        return np.asarray(np.reshape(scores, (-1, len(alphas))).mean(axis=0))

    def _choose(self, alphas: Array, scores: Array) -> None:
        """The first of the best, from scores of shape (alphas,) or (targets, alphas)."""
        if np.isnan(scores).any():
            _warn(f"Some scores are NaN, and count as the worst: {scores}", UserWarning)
        best = comparable(-scores).argmin(axis=-1)
        if scores.ndim == 1:
            self.alpha_ = float(alphas[best]) if self.cv is None else alphas[best]
            self.best_score_ = scores[best]
        else:
            self.alpha_, self.best_score_ = alphas[best], scores[np.arange(len(best)), best]

    def _stand_in(self, y: Array) -> tuple[Any, Array]:
        """The model and the truth that a scorer is given beside the left-out predictions of y."""
        return GivenPredictions(), y


def _rows_of(value: Any, rows: Array, X: Any) -> Any:
    """Part of an argument that has an entry for each row of X. Any other is left as it is."""
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    if shape[:1] != X.shape[:1]:
        return value
    return _safe_indexing(value.tocsr() if is_sparse(value) else value, rows)


def _solutions(
    data: TrainingData, fit_intercept: bool, alphas: Array
) -> Iterator[tuple[float, Solution]]:
    """For each alpha. Dense rows that outnumber the columns are summed only once."""
    m, p = data.X.shape
    moments = chunk_moments(data, fit_intercept) if data.X.stores_zeros and m >= p else None
    for alpha in alphas.tolist():
        objective = Objective(fit_intercept, alpha)
        fit = fit_rows(data, objective) if moments is None else Fit(objective, moments)
        yield alpha, fit.solution


class RidgeCV(_ChosenAlpha, linear_model.RidgeCV):
    """`Ridge` with the best of some alphas, in place of scikit-learn's `RidgeCV`.

    `alphas`, `fit_intercept`, `scoring`, `cv`, `store_cv_results` and `alpha_per_target` mean what
    they do there. By default, the score is minus the mean squared error of leaving out each row;
    with `cv`, it is the mean R² of the folds. `gcv_mode` has no effect.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray of shape (k,) with `alpha_per_target`
    cv_results_ : ndarray of shape (m, alphas), or (m, k, alphas) for a 2-D y
        With `store_cv_results`: each row's weighted squared error when it is left out, or with
        `scoring` its prediction.
    coef_, intercept_, n_features_in_, feature_names_in_
        As for `Ridge`.

    Examples
    --------
    >>> from fastlr.linear_model import RidgeCV
    >>> model = RidgeCV().fit([[0], [1], [2], [3]], [0, 2, 1, 3])
    >>> model.alpha_, round(float(model.best_score_), 2)
    (0.1, -1.36)
    """

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha and fit with it. Metadata routing hands `params` to `cv` and `scoring`."""
        return self._fit(X, y, sample_weight, params)


class RidgeClassifierCV(SignClassifier, _ChosenAlpha, linear_model.RidgeClassifierCV):
    """`RidgeClassifier` with the best of some alphas, in place of scikit-learn's class.

    `class_weight` means what it does there, and the other parameters are as for `RidgeCV`. With
    `cv`, the default score is the accuracy, and a number of folds makes stratified ones.

    Attributes
    ----------
    alpha_, best_score_, cv_results_
        As for `RidgeCV`, on the targets of +1 and -1.
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
        As for `RidgeClassifier`.

    Examples
    --------
    >>> from fastlr.linear_model import RidgeClassifierCV
    >>> model = RidgeClassifierCV().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha and fit with it. Metadata routing hands `params` to `cv` and `scoring`."""
        return self._fit(X, y, sample_weight, params)

    def _stand_in(self, y: Array) -> tuple[Any, Array]:
        model = GivenScores(self.classes_, self._is_multilabel_)
        return model, model.predict(y)
