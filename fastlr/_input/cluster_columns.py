"""The forms in which the argument `cluster` of a summary may hold its columns of labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlr._input.data import refuse_lazy
from fastlr._input.frames import source_of
from fastlr._input.labels import Coded
from fastlr._runtime.parameters import InvalidKindError


def split_columns(cluster: Any, n_rows: int) -> list[tuple[Any, Any]]:
    """Each column of labels, with its name or None."""
    refuse_lazy("cluster", cluster)
    if isinstance(cluster, Mapping):
        return list(cluster.items())
    if hasattr(cluster, "get_level_values"):
        return [(name, cluster.get_level_values(j)) for j, name in enumerate(cluster.names)]
    if (source := source_of(cluster)) is not None:
        library, value = source.library, source.value
        if source.is_frame:
            return list(zip(library.names(value), library.columns(value), strict=True))
        name = getattr(value, "name", None)
        return [(None if name == "" else name, value)]
    if isinstance(cluster, np.ndarray) and cluster.dtype.names is not None:
        return [(name, cluster[name]) for name in cluster.dtype.names]
    if isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        if len(cluster) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but cluster has shape {cluster.shape}.")
        return [(None, column) for column in cluster.T]
    is_list = isinstance(cluster, list | tuple) and not isinstance(cluster, Coded)
    if isinstance(cluster, str) or (
        is_list and 0 < len(cluster) < n_rows and all(isinstance(item, str) for item in cluster)
    ):
        raise InvalidKindError(
            f"cluster must hold a label for each of the {n_rows:,} rows. Pass the columns "
            "themselves: only the summary of a formula fit takes their names."
        )
    if is_list and all(
        hasattr(item, "__len__") and not isinstance(item, str | bytes) for item in cluster
    ):
        if len(cluster) != n_rows:
            return [column for item in cluster for column in split_columns(item, n_rows)]
        if not isinstance(cluster[0], tuple):  # rows of a table; a tuple is one label
            return [(None, list(column)) for column in zip(*cluster, strict=True)]
    return [(None, cluster)]
