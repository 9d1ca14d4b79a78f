"""Scoring each alpha by leaving out one row at a time."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fastlr._input.data import TrainingData
from fastlr._solve.problem import Objective
from fastlr._tuning.routes import path_of
from fastlr._types import Array
from fastlr.linear_model._labels import choose_classes


class LeftOut:
    """The fits without each row. Results for the rows have the shape (rows, targets, alphas)."""

    def __init__(self, data: TrainingData, objective: Objective, alphas: Array) -> None:
        self.data, self.alphas, self.present = data, alphas, data.without_absent_rows()
        if objective.fit_intercept and self.present.n_rows == 1:
            raise ValueError(
                "Leave-one-out needs two rows of positive weight to fit an intercept, got "
                "n_samples=1."
            )
        self.path = path_of(self.present, objective, for_loo=True)
        self.path.per_target = True

    def mean_squares(self) -> Array:
        """The mean of `squares` over the rows, without an array of them."""
        return np.asarray(
            np.ldexp(self.path.loo_squares(self.alphas) / self.data.n_rows, self.path.unit)
        )

    def squares(self) -> Array:
        """Each row's squared error, times its weight."""
        return self._for_every_row(np.ldexp(self.path.loo_errors(self.alphas) ** 2, self.path.unit))

    def predictions(self) -> Array:
        data, present, exponent = self.data, self.present, self.path.unit // 2
        errors = np.ldexp(self.path.loo_errors(self.alphas), exponent)
        if present.weights is not None:
            errors /= np.sqrt(present.weights)[:, None, None]
        errors = self._for_every_row(errors)
        if present is not data:  # no fit has seen a row of weight zero
            absent = np.flatnonzero(data.weights == 0)
            rows = replace(data.select(absent), weights=None)
            parts = [each.errors(rows) for each in self.path.predictors(self.alphas, len(absent))]
            errors[absent] = -np.ldexp(np.concatenate(parts, axis=1), exponent).swapaxes(1, 2)
        return np.asarray(data.y.reshape(data.n_rows, -1, 1) - errors)

    def _for_every_row(self, values: Array) -> Array:
        """With zeros for the rows of weight zero."""
        if self.present is self.data:
            return values
        padded = np.zeros((self.data.n_rows, *values.shape[1:]))
        padded[self.data.weights != 0] = values
        return padded


class GivenPredictions(RegressorMixin, BaseEstimator):
    """A scorer asks a model to predict from X. This one is given its predictions as X."""

    def predict(self, predictions: Array) -> Array:
        return predictions

    decision_function = predict


class GivenScores(ClassifierMixin, BaseEstimator):
    """The same for the scores of a classifier."""

    def __init__(self, classes: Array, is_multilabel: bool) -> None:
        self.classes = self.classes_ = classes
        self.is_multilabel = is_multilabel

    def decision_function(self, scores: Array) -> Array:
        return scores

    def predict(self, scores: Array) -> Array:
        chosen = choose_classes(scores, self.is_multilabel)
        return chosen if self.is_multilabel else self.classes_[chosen]
