"""Classification as regression on targets of +1 and -1."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import column_or_1d

from fastlr._runtime.optional import is_sparse
from fastlr._types import Array
from fastlr.linear_model._base import Adapter


class SignClassifier(Adapter):
    """It has a target for each class, or one for two classes, and predicts from their scores."""

    class_weight: Any

    _is_multilabel_ = _has_sparse_labels_ = False

    # scikit-learn 1.6 has a read-only property of this name, which a plain attribute cannot hide.
    @property
    def classes_(self) -> Array:
        """The labels in sorted order, or the positions of the columns of a multilabel y."""
        if "_classes_" not in self.__dict__:
            raise AttributeError(f"This {type(self).__name__} has no classes_ until it is fitted.")
        return self._classes_

    @classes_.setter
    def classes_(self, classes: Array) -> None:
        self._classes_ = classes

    def decision_function(self, X: Any) -> Array:
        """Return the scores: (n,) for two classes, where positive is the second, or else (n, k)."""
        scores = self._decision_function(X)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def predict(self, X: Any) -> Any:
        """Return each row's class, or after a multilabel fit a matrix of zeros and ones."""
        scores = self.decision_function(X)
        chosen = choose_classes(scores, self._is_multilabel_)
        if not self._is_multilabel_:
            return self.classes_[chosen]
        return sparse.csr_matrix(chosen) if self._has_sparse_labels_ else chosen

    def _check_rows(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, ...]:
        """y stays as labels, and the weights take in `class_weight`."""
        X, y, weights = super()._check_rows(X, y, sample_weight, y_numeric=False, **options)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        if self.class_weight:
            factors = compute_sample_weight(self.class_weight, y)
            weights = factors if weights is None else weights * factors
            self._check_absent_rows(X, weights)
        return X, y, weights

    def _as_targets(self, y: Any) -> Array:
        """Note the classes, and return the signs as (m, k)."""
        self._is_multilabel_, self._has_sparse_labels_ = y.ndim == 2, is_sparse(y)
        if y.ndim == 2:
            self.classes_ = LabelBinarizer().fit(y).classes_  # which refuses a y of many values
            return _signs_of_indicators(y.toarray() if is_sparse(y) else y)
        # LabelBinarizer would take longer than the fit. Only floats and objects can be unfit to
        # serve as labels, and `unique_labels` refuses those.
        classes = self.classes_ = np.unique(y) if y.dtype.kind in "biuU" else unique_labels(y)
        if len(classes) == 1:
            return np.full((len(y), 1), -1.0)
        is_member = y == (classes[1:] if len(classes) == 2 else classes)[:, None]
        return np.asarray(2.0 * is_member.T - 1.0)


def _signs_of_indicators(y: Array) -> Array:
    """LabelBinarizer would write -1 in y's own type, which for booleans is True."""
    has_label = y == 1
    if (unclear := ~has_label & (y != 0) & (y != -1)).any():
        raise ValueError(
            "A multilabel y must hold 1 where a row has a label, and 0 or -1 where it has not, "
            f"but it holds {y[unclear][0]}."
        )
    return np.where(has_label, 1.0, -1.0)


def choose_classes(scores: Array, is_multilabel: bool) -> Array:
    """Each row's position among the classes; or for each class, whether the row has it."""
    if scores.ndim == 1 or is_multilabel:
        return (scores > 0).astype(np.intp)
    return np.asarray(scores.argmax(axis=1))
