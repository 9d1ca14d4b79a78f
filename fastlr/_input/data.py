"""X, y and the weights together: their shapes, their alignment and the columns of a fit."""

import sys
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from fastlr._input.arrays import FLOAT64, as_floats
from fastlr._input.coding import Coding, LevelRule
from fastlr._input.design import DenseDesign, Design, SparseDesign
from fastlr._input.frames import (
    Labels,
    MixedColumns,
    Table,
    read_design,
    read_mixed,
    read_numbers,
    source_of,
)
from fastlr._input.schema import (
    Consumer,
    Schema,
    check_same_columns,
    check_target_columns,
    is_other_target,
)
from fastlr._input.sparse import as_csr
from fastlr._input.values import check_finite, check_weights
from fastlr._runtime.optional import is_sparse
from fastlr._types import Array
from fastlr.exceptions import _warn

_ADVICE = "Fill it in, drop the row, or give the row a sample_weight of zero."


@dataclass(slots=True)
class TrainingData:
    """Rows whose types and shapes are right. The arrays may be the caller's: never write to them.

    y is float64 with any strides, (m,) or (m, k). The weights are contiguous float64. Rows of
    weight zero, which are called absent, are still there, and may hold NaN.
    """

    X: Design
    y: Array
    weights: Array | None
    schema: Schema
    target_labels: Labels | None = None
    float32_columns: Array | None = None  # marks the columns of X given as float32, if any were

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_targets(self) -> int:
        return self.y.size // len(self.y)

    @property
    def has_no_weight(self) -> bool:
        return self.weights is not None and self.weights[0] == 0 and not self.weights.any()

    def check_values(self) -> None:
        """Raise for a bad weight, or for NaN or infinity in a row that has weight."""
        if self.weights is not None:
            check_weights(self.weights)
        check_finite("X", self.X, self.schema.labels, self.weights, _ADVICE)
        check_finite("y", self.y, self.target_labels, self.weights, _ADVICE)

    def without_absent_rows(self) -> "TrainingData":
        """The rows of positive weight: a copy, unless that is all of them."""
        if self.weights is None or self.weights.all():
            return self
        return self.select(np.flatnonzero(self.weights))

    def counting_only(self, rows: Array) -> "TrainingData":
        """The other rows get no weight, which needs no copy of X. A repeated row counts again."""
        counts = np.bincount(rows, minlength=self.n_rows).astype(np.float64)
        return replace(self, weights=counts if self.weights is None else counts * self.weights)

    def select(self, rows: slice | Array) -> "TrainingData":
        weights = None if self.weights is None else np.ascontiguousarray(self.weights[rows])
        return replace(self, X=self.X.select(rows), y=self.y[rows], weights=weights)


@dataclass(slots=True)
class Query:
    """Rows to predict at."""

    X: Design
    labels: Labels | None
    row_index: Any  # of a pandas frame

    def check_values(self) -> None:
        check_finite("X", self.X, self.labels)


def check_training_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    consumer: Consumer,
    *,
    scan: bool = True,
    fitted: Schema | None = None,
    adds_levels: bool = False,
    level_rule: LevelRule | None = None,
) -> TrainingData:
    """Convert and check the arguments of `fit`.

    With `scan=False` nothing looks for NaN or infinity: the caller must notice them in its own pass
    over the rows, and then call `check_values` for the error. `fitted` holds the columns that X
    must have, as in `partial_fit`. It becomes the data's schema, except that a target of another
    name keeps that name, for `check_same_targets` to see. With `adds_levels`, that schema also
    gains the levels that are new in these rows. `level_rule` stands in for the consumer's own.
    """
    if sample_weight is None and _is_plain_pair(X, y, fitted):  # for the sake of small fits
        data = TrainingData(DenseDesign(X), y, None, fitted or Schema(X.shape[1]))
        if scan:
            data.check_values()
        return data
    design, labels, index, float32 = _read_features(X, consumer, fitted)
    n_rows, n_features = design.shape
    if n_rows == 0:
        raise ValueError(f"X has no rows (shape={design.shape}).")
    if fitted is not None and isinstance(design, Design):
        check_same_columns(n_features, labels, fitted, consumer)
    targets, target_labels, target_index = _read_targets(y, n_rows, consumer)
    if target_index is not None:
        _check_index("y", target_index, "X", index)
    weights = None
    if sample_weight is not None:
        against = ("y", target_index) if index is None else ("X", index)
        weights = read_weights(sample_weight, n_rows, *against)
    if fitted is not None:
        check_target_columns(target_labels, fitted)
    name = target_labels[0] if target_labels and len(target_labels) == 1 else getattr(y, "name", 0)
    name = str(name) if isinstance(name, str) else None
    if isinstance(design, Design):
        schema = fitted or Schema(n_features, labels, name, target_labels, design.term_sizes)
    else:
        coding = None if fitted is None else fitted.coding
        if coding is None or adds_levels:
            rule = level_rule or cast(Any, consumer)._level_rule
            own = Coding.of(design, labels or (), weights, rule)
            coding = own if coding is None else coding.joined(own)
        schema = (fitted or Schema(n_features, labels, name, target_labels)).coded(coding)
        if (marks := design.float32_columns).any():
            float32 = coding.for_each_coefficient(marks)
        design = coding.design(design, weights, _ADVICE)
    if fitted is not None and is_other_target(name, fitted):
        schema = replace(schema, target_name=name, target_labels=target_labels)
    data = TrainingData(design, targets, weights, schema, target_labels, float32)
    if scan:
        data.check_values()
    return data


def check_scoring_data(
    X: Any, y: Any, sample_weight: Any, fitted: Schema, consumer: Consumer
) -> TrainingData:
    """Convert and check the arguments of `score`, and leave out the rows of weight zero."""
    return check_training_data(X, y, sample_weight, consumer, fitted=fitted).without_absent_rows()


def check_query(X: Any, fitted: Schema, consumer: Consumer, *, scan: bool = True) -> Query:
    """Convert and check the argument of `predict`. It may have no rows."""
    design, labels, index, _ = _read_features(X, consumer, fitted, is_query=True)
    if not isinstance(design, Design):
        assert fitted.coding is not None
        design, labels = fitted.coding.design(design), fitted.labels
    elif labels is not None or design.shape[1] != fitted.n_features:
        check_same_columns(design.shape[1], labels, fitted, consumer)
    query = Query(design, labels, index)
    if scan:
        query.check_values()
    return query


def read_weights(sample_weight: Any, n_rows: int, other: str = "X", index: Any = None) -> Array:
    """One contiguous float64 weight per row, values unchecked. A number weights all rows alike."""
    weights, _, weight_index = read_table("sample_weight", sample_weight)
    if weights.ndim == 0:
        return np.full(n_rows, weights, np.float64)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D, got shape {weights.shape}.")
    check_same_rows("sample_weight", len(weights), weight_index, n_rows, index, other)
    return np.ascontiguousarray(weights, np.float64)


def read_table(name: str, value: Any) -> Table:
    """The numbers of any dense argument, as float64 or float32, values unchecked."""
    if type(value) is not np.ndarray:
        if is_sparse(value):
            raise TypeError(f"{name} must be dense, not sparse: pass {name}.toarray().")
        refuse_lazy(name, value)
        if (source := source_of(value)) is not None:
            return read_numbers(name, source)
    return Table(as_floats(name, value))


def refuse_lazy(name: str, value: Any) -> None:
    """Raise for a Dask collection or a lazy frame."""
    has_graph = hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None
    if has_graph or hasattr(type(value), "collect"):
        step = "collect" if hasattr(type(value), "collect") else "compute"
        raise TypeError(f"{name} is a lazy {type(value).__name__}: pass {name}.{step}().")


def check_same_rows(
    name: str, length: int, index: Any, n_rows: int, other_index: Any, other: str = "X"
) -> None:
    """Raise unless an argument has X's length and, if both come from pandas, X's index."""
    if length != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {length}.")
    _check_index(name, index, other, other_index)


def _is_plain_pair(X: Any, y: Any, fitted: Schema | None) -> bool:
    """Whether these are a matrix and a vector that would pass every check unchanged."""
    return (
        type(X) is type(y) is np.ndarray
        and X.dtype is y.dtype is FLOAT64
        and X.ndim == 2
        and X.size > 0
        and y.shape == X.shape[:1]
        and X.flags.aligned
        and y.flags.aligned
        and (fitted is None or (fitted.n_features == X.shape[1] and fitted.coding is None))
    )


def _needs_no_conversion(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype is FLOAT64 and value.flags.aligned


def _read_features(
    X: Any, consumer: Consumer, fitted: Schema | None, is_query: bool = False
) -> tuple[Design | MixedColumns, Labels | None, Any, Array | None]:
    """The design, its column labels and pandas index, and the mask `float32_columns`."""
    if fitted is not None and fitted.coding is not None and not isinstance(X, Design):
        return _read_as_coded(X, consumer, fitted, fitted.coding)
    design: Design | MixedColumns
    labels: Labels | None = None
    index = float32 = None
    if _needs_no_conversion(X):
        design = DenseDesign(X)
    elif isinstance(X, Design) and (X.stores_zeros or consumer._accepts_sparse):
        return X, X.names, None, None
    elif isinstance(X, Design):
        design, labels = DenseDesign(X.rows(slice(None))), X.names
    elif type(X) is not np.ndarray and (source := source_of(X)) and source.is_frame:
        may_code = fitted is None and hasattr(type(consumer), "_level_rule")
        design, labels, float32 = read_design(source, consumer._accepts_sparse, is_query, may_code)
        index = source.row_index
        float32 = float32 if float32 is not None and float32.any() else None
    else:
        if consumer._accepts_sparse and is_sparse(X):
            design = SparseDesign(as_csr("X", X))
        else:
            design = DenseDesign(read_table("X", X).values)
        if not is_query and getattr(getattr(X, "dtype", None), "char", None) in ("e", "f"):
            float32 = np.ones(design.shape[-1:], bool)
    shape: tuple[int, ...] = design.shape
    if len(shape) == 1:
        for_series = " X.to_frame() keeps the name of a series." * hasattr(X, "to_frame")
        raise ValueError(
            f"X must be 2-D, got shape {shape}. Reshape your data with np.reshape(X, (-1, 1)) if "
            f"it is one feature, or np.reshape(X, (1, -1)) if it is one row.{for_series}"
        )
    if len(shape) != 2:
        raise ValueError(f"X must be 2-D, with one row per observation, got shape {shape}.")
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return design, labels, index, float32


def _read_as_coded(
    X: Any, consumer: Consumer, fitted: Schema, coding: Coding
) -> tuple[MixedColumns, Labels, Any, None]:
    """After a fit on categories. Their columns may now be of any type, and X may be an array."""
    are_categorical = [levels is not None for levels in coding.levels]
    if (source := source_of(X)) is not None and source.is_frame:
        labels = source.column_labels()
        check_same_columns(len(labels), labels, fitted.of_input, consumer)
        return read_mixed(source, labels, are_categorical), labels, source.row_index, None
    array = X if type(X) is np.ndarray else np.array(X, object)
    if array.ndim != 2 or np.ma.is_masked(X):
        raise ValueError(
            "The fit had categorical columns, so X must be a frame or a plain 2-D array with "
            f"{fitted.of_input.describe(range(len(are_categorical)))}."
        )
    check_same_columns(array.shape[1], None, fitted.of_input, consumer)
    return read_mixed(array, coding.labels, are_categorical), coding.labels, None, None


def _read_targets(y: Any, n_rows: int, consumer: Consumer) -> tuple[Array, Labels | None, Any]:
    if _needs_no_conversion(y) and y.shape == (n_rows,):
        return y, None, None
    owner = type(consumer).__name__
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    values, labels, index = read_table("y", y)
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(f"y must have shape (m,) or (m, k) with k > 0, got {values.shape}.")
    check_same_rows("y", len(values), None, n_rows, None)
    if values.ndim == 2 and not consumer._accepts_many_targets:
        if values.shape[1] > 1:
            raise ValueError(f"{owner} fits one target, but y has shape {values.shape}.")
        theirs = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", None)
        _warn(
            "A column-vector y was passed when a 1d array was expected. It was flattened.",
            theirs or UserWarning,
        )
        values = values[:, 0]
    return values.astype(np.float64, copy=False), labels, index


def _check_index(name: str, index: Any, other: str, other_index: Any) -> None:
    if index is None or other_index is None or index.equals(other_index):
        return
    for row, (ours, theirs) in enumerate(zip(index, other_index, strict=True)):
        if repr(ours) != repr(theirs):
            raise ValueError(
                f"The index of {name} differs from that of {other}: at row {row} it is {ours!r}, "
                f"not {theirs!r}. If the rows are in the same order, as after reset_index, pass "
                f"{name}.to_numpy(). If equal labels mark the same row, pass "
                f"{name}.loc[{other}.index]."
            )
