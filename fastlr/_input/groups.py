"""The `groups` argument, as an ordering of the rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlr._core.many.labels import sort_codes
from fastlr._input.data import TrainingData, check_same_rows, refuse_lazy
from fastlr._input.frames import read_keys, row_index_of
from fastlr._input.labels import Coded, Key, code, combine, objects, with_nulls
from fastlr._runtime.parameters import InvalidKindError
from fastlr._types import Array

_SAMPLE = 256  # if this many spread-out rows are not in order, the rest need no test


class Grouping(NamedTuple):
    """Group g has the label `labels[g]` and the rows `order[bounds[g]:bounds[g + 1]]`."""

    labels: Array  # distinct and sorted
    order: Array | None  # None if the rows are in order already
    bounds: Array
    names: list[Any]  # of the key columns, None for one that has no name; tuples are one column

    def rows(self, group: int) -> Any:
        """An index for the rows of a group."""
        span = slice(self.bounds[group], self.bounds[group + 1])
        return span if self.order is None else self.order[span]

    @property
    def unlabelled(self) -> Array:
        """The rows whose label is missing, which are in no group."""
        return np.empty(0, np.intp) if self.order is None else self.order[self.bounds[-1] :]


def read_groups(groups: Any, data: TrainingData, X: Any) -> Grouping:
    """Check and sort the labels of `data`, which came from `X`. Absent rows need no label."""
    grouping = sort_groups(groups, data.n_rows, row_index_of(X))
    unlabelled = grouping.unlabelled
    if data.weights is not None:
        unlabelled = unlabelled[data.weights[unlabelled] != 0]
    if len(unlabelled):
        raise ValueError(
            f"groups at row {unlabelled[0]} is missing (NaN, null or masked). Fill it in, "
            "drop the row, or give the row a sample_weight of zero."
        )
    return grouping


def sort_groups(groups: Any, n_rows: int, X_index: Any) -> Grouping:
    """Sort the rows by their labels, of which any may be missing. `X_index` is a pandas X's."""
    refuse_lazy("groups", groups)
    key, names = read_keys(groups) or (_read_array(groups), [None])
    length = len(key.codes if isinstance(key, Coded) else key)
    check_same_rows("groups", length, row_index_of(groups), n_rows, X_index)
    if not isinstance(key, Coded) and (bounds := _bounds_if_sorted(key)) is not None:
        return Grouping(key[bounds[:-1]], None, bounds, names)
    codes, labels = code(key)
    order, bounds = sort_codes(codes, len(labels))
    used = np.flatnonzero(np.diff(bounds))
    return Grouping(labels[used], order, np.append(bounds[used], bounds[-1]), names)


def _read_array(groups: Any) -> Key:
    if isinstance(groups, Sequence) and not isinstance(groups, str | bytes | range):
        return objects(groups)
    labels = np.asarray(groups)
    if labels.ndim == 0:
        kind = type(groups).__name__
        raise InvalidKindError(f"groups must hold one label for each row, got {kind}.")
    if labels.ndim != 1:
        raise ValueError(
            f"groups must be 1-D, got shape {labels.shape}. For several keys, pass a frame or a "
            "list of tuples."
        )
    if labels.dtype.names is not None:
        return combine([_read_array(np.asanyarray(groups)[name]) for name in labels.dtype.names])
    return with_nulls(labels[~groups.mask], groups.mask) if np.ma.is_masked(groups) else labels


def _bounds_if_sorted(labels: Array) -> Array | None:
    """Any comparison with NaN or NaT fails, so missing labels never pass for sorted ones."""
    if labels.dtype.kind not in "biufmMSU" or len(labels) == 0 or labels[0] != labels[0]:
        return None
    sample = labels[:: 1 + len(labels) // _SAMPLE]
    if not (sample[1:] >= sample[:-1]).all():
        return None
    changes = 1 + np.flatnonzero(labels[1:] != labels[:-1])
    bounds = np.concatenate([[0], changes, [len(labels)]], dtype=np.intp)
    firsts = labels[bounds[:-1]]
    return bounds if (firsts[1:] > firsts[:-1]).all() else None
