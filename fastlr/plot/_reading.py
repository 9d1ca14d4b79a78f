"""Data and predictions for a plot, from our estimators or anyone's."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlr._estimators.base import Regressor
from fastlr._estimators.closed_form import ClosedForm
from fastlr._estimators.formula_fit import FormulaFit
from fastlr._formula.parsing import columns_of
from fastlr._formula.rows import Selection
from fastlr._input.data import TrainingData, check_training_data
from fastlr._input.schema import check_same_columns
from fastlr._runtime.optional import is_sparse
from fastlr._types import Array


class _Plot:
    _accepts_sparse = _accepts_many_targets = True


class Observed(NamedTuple):
    """The training rows of a formula fit."""

    rows: Selection
    y: Array
    weights: Array | None
    target: str
    columns: list[str]  # that the right side of the formula uses
    fitted: Callable[[], Array]  # which for a local model is most of a plot's work


def estimator_of(model: Any) -> Any:
    """The model itself, or the estimator within a `FormulaFit`."""
    return model.estimator if isinstance(model, FormulaFit) else model


def has_active_bound(model: Any) -> bool:
    """Such a fit has no standard errors or leverages, and is drawn without them."""
    estimator = estimator_of(model)
    is_fitted = isinstance(estimator, ClosedForm) and estimator.__sklearn_is_fitted__()
    return is_fitted and bool(estimator._fit_.has_active_bound)


def read_formula_fit(model: FormulaFit, data: Any, y: Any, sample_weight: Any) -> Observed:
    if y is not None or sample_weight is not None:
        raise TypeError("A FormulaFit knows its target and weights: pass it alone, or with data.")
    formula = model._recipe.formula
    (rows, X, y), weights = model._training(data)
    if y.ndim > 1:
        raise ValueError(f"A plot shows one target, but the model has {y.shape[1]}.")
    columns = columns_of(formula.predictors)
    return Observed(
        rows, y.to_numpy(), weights, y.name, columns, lambda: model._predictions(rows, X)
    )


def check_model(model: Any, needs: str, expected: str) -> None:
    """Raise unless the model is fitted and has the attribute `needs`."""
    if isinstance(model, Regressor):
        model._require_fitted()
    if not hasattr(model, needs):
        raise TypeError(f"model must be {expected}, got {type(model).__name__}.")


def read_data(model: Any, X: Any, y: Any, sample_weight: Any) -> TrainingData:
    """With a 1-D y, and the column names of the fit where the data has none."""
    check_model(model, "predict", "a fitted estimator")
    if X is None or y is None:
        raise TypeError("This plot needs X and y. Only a FormulaFit keeps its data.")
    coded = model._schema_ if isinstance(model, Regressor) and model._schema_.coding else None
    data = check_training_data(X, y, sample_weight, _Plot(), fitted=coded)
    data.schema = copy.copy(data.schema)  # it may be the model's own
    if data.n_targets > 1:
        raise ValueError(f"A plot shows one target, but y has shape {data.y.shape}.")
    data.y, schema = data.y.reshape(-1), data.schema
    if data.target_labels and isinstance(data.target_labels[0], str):
        schema.target_name = data.target_labels[0]
    if isinstance(model, Regressor):
        check_same_columns(schema.n_features, schema.labels, model._schema_, model)
        schema.labels = schema.labels or model._schema_.labels
        schema.target_name = schema.target_name or model._schema_.target_name
    return data


def predictions(model: Any, rows: Any, like: Any) -> Array:
    """At the rows of an array. Another library's model gets them in a frame if `like` is one."""
    if (
        is_sparse(rows)
        and hasattr(like, "columns")
        and not getattr(model, "_accepts_sparse", False)
    ):
        rows = rows.toarray()  # of a frame with sparse columns
    if not isinstance(model, Regressor) and hasattr(like, "columns"):
        if hasattr(like, "iloc"):
            rows = type(like)(rows, columns=like.columns)
        else:
            import narwhals as nw

            frame = nw.from_native(like, eager_only=True)
            rows = nw.from_numpy(rows, frame.columns, backend=frame.implementation).to_native()
    predicted = np.asarray(model.predict(rows), np.float64)
    if predicted.size != len(predicted):
        raise ValueError(f"A plot shows one target, but the model has {predicted.shape[1]}.")
    return predicted.reshape(-1)
