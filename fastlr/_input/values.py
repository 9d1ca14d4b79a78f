"""Scans that find a bad value and say where it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlr._input.arrays import describe_place
from fastlr._types import Array

_NUMBERS_PER_BLOCK = 1 << 17


def check_weights(weights: Array) -> None:
    check_finite("sample_weight", weights)
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ValueError(f"sample_weight at row {row} is negative ({weights[row]:g}).")
    if not weights.any():
        raise ValueError("Every sample_weight is zero: at least one row needs a positive weight.")


def check_finite(
    name: str,
    values: Any,
    labels: Sequence[Any] | None = None,
    weights: Array | None = None,
    advice: str = "",
) -> None:
    """Raise for the first NaN or infinity of an array or CSR matrix, in a row that has weight."""
    find = _first_bad_dense if isinstance(values, np.ndarray) else _first_bad_sparse
    if (index := find(values, weights)) is not None:
        value = values[index]
        what = "missing (NaN, null or masked)" if np.isnan(value) else f"infinite ({value})"
        raise ValueError(f"{describe_place(name, index, labels)} is {what}. {advice}".rstrip())


def _first_bad_dense(values: Array, weights: Array | None) -> tuple[int, ...] | None:
    step = max(1, _NUMBERS_PER_BLOCK * len(values) // max(1, values.size))
    for start in range(0, len(values), step):
        fine = np.isfinite(values[start : start + step])
        if fine.all():
            continue
        if weights is not None:
            fine[weights[start : start + step] == 0] = True
        if not fine.all():
            row, *column = np.argwhere(~fine)[0].tolist()
            return (start + row, *column)
    return None


def _first_bad_sparse(matrix: Any, weights: Array | None) -> tuple[int, ...] | None:
    entries = np.flatnonzero(~np.isfinite(matrix.data))
    rows = np.searchsorted(matrix.indptr, entries, side="right") - 1
    if weights is not None:
        entries, rows = entries[weights[rows] != 0], rows[weights[rows] != 0]
    return (int(rows[0]), int(matrix.indices[entries[0]])) if len(rows) else None
