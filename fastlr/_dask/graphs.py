"""Dask collections as tasks that each give a range of whole rows."""

import contextlib
import math
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from fastlr._runtime.blas import serial_blas
from fastlr._runtime.config import config

_FAN_IN = 8  # results that one task merges, and so holds in memory at once
_ARRAYS = (("dask.array", "Array"), ("dask.array.core", "Array"))  # two, with expression arrays
_FRAMES = (("dask.dataframe", "DataFrame"), ("dask.dataframe", "Series"))


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and _is_one_of(_ARRAYS + _FRAMES, value)


def is_array(collection: Any) -> bool:
    return _is_one_of(_ARRAYS, collection)


def _is_one_of(classes: Sequence[tuple[str, str]], value: Any) -> bool:
    return any(isinstance(value, getattr(sys.modules.get(at), name, ())) for at, name in classes)


def partition_lengths(value: Any) -> Sequence[Any]:
    """NaN where they are unknown. A value in memory is one partition."""
    if not is_dask(value):
        return [len(value)]
    return list(value.chunks[0]) if is_array(value) else [math.nan] * value.npartitions


def row_shape(name: str, value: Any) -> tuple[int, ...]:
    """All of the shape but the number of rows."""
    shape = tuple(value.shape[1:])
    if any(map(math.isnan, shape)):
        raise ValueError(
            f"The number of columns of {name} is unknown: call {name}.compute_chunk_sizes()."
        )
    return shape


def check_two_dimensional(X: Any) -> None:
    """The checks in memory see only a stand-in for X, whose shape would mislead."""
    if X.ndim != 2:
        advice = "" if X.ndim != 1 else " For one feature, pass X[:, None] or X.to_frame()."
        raise ValueError(f"X must be 2-D, got a {X.ndim}-D Dask {type(X).__name__}.{advice}")


class Graph:
    """Tasks of our own, on top of those of the collections that they read."""

    def __init__(self, purpose: str) -> None:
        self.name = f"fastlr-{purpose}-{uuid.uuid4().hex}"
        self.tasks: dict[Any, Any] = {}
        self.inputs: list[Any] = []

    def partitions(self, collection: Any) -> list[Any]:
        """The keys of a collection's partitions, in order."""
        from dask.core import flatten
        from dask.delayed import Delayed
        from dask.highlevelgraph import HighLevelGraph

        if is_array(collection) and collection.ndim == 2 and collection.numblocks[1] > 1:
            collection = collection.rechunk({1: -1})
        # The graph is not optimised. One by one, X and y would then each repeat the work that they
        # share, which for a shuffle or a sample need not give the same rows twice.
        keys, tasks = list(flatten(collection.__dask_keys__())), collection.__dask_graph__()
        if not isinstance(tasks, HighLevelGraph):  # as for frames and expression arrays
            layer = f"{self.name}-input-{len(self.inputs)}"
            tasks = HighLevelGraph.from_collections(layer, _with_keyed_aliases(tasks))
            collection = Delayed(keys[0], tasks, layer=layer)
        self.inputs.append(collection)
        return keys

    def constant(self, value: Any) -> Any:
        """The key of a value that is sent along with the graph."""
        return self.add(partial(_unchanged, value))

    def add(self, function: Callable[..., Any], *keys: Any) -> Any:
        """The key of a new task. Its arguments are keys, or lists of them."""
        key = (self.name, len(self.tasks))
        self.tasks[key] = (function, *keys)
        return key

    def tree(self, combine: Callable[[list[Any]], Any], keys: Sequence[Any]) -> Any:
        """Combine neighbours, then their results. The order is fixed, so the result repeats."""
        while len(keys) > 1:
            groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
            keys = [self.add(combine, list(group)) for group in groups]
        return keys[0]

    def compute(self, key: Any) -> Any:
        from dask.delayed import Delayed

        return Delayed(key, self._layers(self.name, {}), layer=self.name).compute()

    def as_array(self, name: str, blocks: dict[Any, Any], chunks: Any, meta: Any) -> Any:
        """A lazy array whose blocks are these tasks, with keys that start with `name`."""
        import dask.array

        tasks = self._layers(name, blocks)
        # An expression array cannot be computed if its lengths are unknown, as a frame's are.
        if dask.array.Array is dask.array.core.Array or any(map(math.isnan, chunks[0])):
            return dask.array.core.Array(tasks, name, chunks, meta=meta)
        # Nor is there a public way to make one from tasks.
        from dask.array._array_expr._collection import from_graph

        return from_graph(dict(tasks), meta, chunks, list(blocks), name)

    def _layers(self, name: str, outputs: dict[Any, Any]) -> Any:
        """Dask's graph, with our tasks and the `outputs` in a last layer of this name."""
        from dask.highlevelgraph import HighLevelGraph

        return HighLevelGraph.from_collections(name, self.tasks | outputs, self.inputs)


@contextlib.contextmanager
def in_partition(number: int) -> Iterator[None]:
    """Work on one thread, since Dask runs a task on each core, and say where an error arose."""
    try:
        with config(threads=1), serial_blas():
            yield
    except (ValueError, TypeError) as error:
        place = f"In partition {number}, counting rows from its start"
        error.args = (f"{place}: {error}",)
        raise


def _with_keyed_aliases(tasks: Any) -> dict[Any, Any]:
    """`loc` gives an alias the key of its target, and the optimiser of arrays then loses it."""
    return {
        key: type(task)(key, task.target) if type(task).__name__ == "Alias" else task
        for key, task in tasks.items()
    }


def _unchanged(value: Any) -> Any:
    return value
