"""Data frames and series, as numbers or as labels. Their columns are converted nowhere else.

Each library has a module of the form of `Library`, which is imported when one of its objects
arrives. As numbers, nulls become NaN.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from fastlr._input.arrays import FLOAT32, as_column, as_floats
from fastlr._input.design import ColumnsDesign, DenseDesign, Design, SparseDesign
from fastlr._input.frames.sparse_columns import as_sparse_matrix, is_float32
from fastlr._input.labels import Coded, Key, code, combine
from fastlr._runtime.memory import require_memory
from fastlr._runtime.parameters import InvalidKindError
from fastlr._types import Array

Labels = tuple[str | int, ...]

_FEW_ROWS = 256  # up to here, copying a column costs less than the call that gives a view of it


class Library(Protocol):
    """What each library's module offers. A column is an object of that library."""

    def names(self, frame: Any) -> list[Any]: ...
    def columns(self, frame: Any) -> list[Any]: ...

    def matrix(self, frame: Any, may_copy: bool) -> Array | None:
        """All the numbers, if one quick call gives them. A copy may be of a wider type."""

    def numbers(self, place: str, column: Any) -> Array:
        """A column as `ColumnsDesign` takes it: a view where possible, and float32 if it was."""

    def labels(self, column: Any) -> Key: ...
    def is_categorical(self, column: Any) -> bool: ...

    def levels(self, column: Any) -> Key:
        """As `labels`, but in any order that the column declares, and with codes of any width."""


class MixedColumns(NamedTuple):
    """The columns of an X that has categories."""

    columns: list[Array | Coded]

    @property
    def shape(self) -> tuple[int, int]:
        first = self.columns[0]
        return len(first.codes if isinstance(first, Coded) else first), len(self.columns)

    @property
    def float32_columns(self) -> Array:
        return np.array([not isinstance(c, Coded) and c.dtype == FLOAT32 for c in self.columns])


class Source(NamedTuple):
    """A frame or a series, and the module that reads it."""

    library: Library
    value: Any
    is_frame: bool
    row_index: Any = None  # of a pandas object

    def column_labels(self) -> Labels:
        names = self.library.names(self.value)
        if self.row_index is None:
            return tuple(names)
        return tuple([name if type(name) in (str, int) else str(name) for name in names])


class Table(NamedTuple):
    values: Any
    labels: Labels | None = None  # of a frame's columns
    row_index: Any = None  # of a pandas object


def source_of(value: Any) -> Source | None:
    """None unless `value` is a frame or a series."""
    if (pandas := sys.modules.get("pandas")) and isinstance(
        value, (pandas.DataFrame, pandas.Series)
    ):
        return Source(_library("pandas"), value, value.ndim == 2, value.index)
    if (polars := sys.modules.get("polars")) and isinstance(
        value, (polars.DataFrame, polars.Series)
    ):
        return Source(_library("polars"), value, isinstance(value, polars.DataFrame))
    if (arrow := sys.modules.get("pyarrow")) and isinstance(
        value, (arrow.Table, arrow.RecordBatch, arrow.ChunkedArray)
    ):
        return Source(_library("arrow"), value, not isinstance(value, arrow.ChunkedArray))
    if not hasattr(type(value), "to_numpy") and not hasattr(type(value), "columns"):
        return None
    import narwhals as nw

    other = nw.from_native(value, pass_through=True, allow_series=True)
    if not isinstance(other, nw.DataFrame | nw.Series):
        return None
    # Either narwhals' own wrapper of one of the above, or a library such as Modin or cuDF.
    return source_of(other.to_pandas() if other.to_native() is value else other.to_native())


def row_index_of(value: Any) -> Any:
    """The index of a pandas object, or else None."""
    return value.index if hasattr(value, "iloc") else None


def read_numbers(name: str, source: Source) -> Table:
    """A frame or series as one array of float64 or float32."""
    library, value, is_frame, index = source
    if not is_frame:
        return Table(as_floats(name, library.numbers(name, value)), None, index)
    labels, matrix = source.column_labels(), library.matrix(value, len(value) <= _FEW_ROWS)
    if matrix is None:
        columns = _numbers(name, library, labels, library.columns(value))
        matrix = _stack(name, columns, (len(value), len(labels)))
    return Table(as_floats(name, matrix), labels, index)


def read_design(
    source: Source, accepts_sparse: bool, is_query: bool, accepts_categories: bool = False
) -> tuple[Design | MixedColumns, Labels, Array | None]:
    """A frame as X, its labels, and a mask of its float32 columns, which a query does not need."""
    library, frame, labels = source.library, source.value, source.column_labels()
    m, p = len(frame), len(labels)
    if (matrix := library.matrix(frame, is_query and m <= _FEW_ROWS)) is not None:
        float32 = None if is_query else np.full(p, matrix.dtype.char in "ef")
        return DenseDesign(as_floats("X", matrix)), labels, float32
    columns = library.columns(frame)
    if accepts_categories and any(are_categorical := list(map(library.is_categorical, columns))):
        return read_mixed(source, labels, are_categorical), labels, None
    if (csr := as_sparse_matrix(columns, _places("X", labels), library.numbers)) is not None:
        float32 = np.array(list(map(is_float32, columns)))
        if accepts_sparse:
            return SparseDesign(csr), labels, float32
        require_memory(8 * m * p, "Converting X to one array")
        return DenseDesign(csr.toarray(order="F")), labels, float32
    arrays = list(_numbers("X", library, labels, columns))
    float32 = None if is_query else np.array([array.dtype == FLOAT32 for array in arrays])
    if m <= _FEW_ROWS or p == 0:
        return DenseDesign(_stack("X", arrays, (m, p))), labels, float32
    return ColumnsDesign(arrays), labels, float32


def has_categories(frame: Any) -> bool:
    if (source := source_of(frame)) is None or not source.is_frame:
        return False
    return any(map(source.library.is_categorical, source.library.columns(source.value)))


def read_mixed(
    source: Source | Array, labels: Labels, are_categorical: Sequence[bool]
) -> MixedColumns:
    """A frame or a 2-D array, with the marked columns as levels, whatever their type."""
    columns: Iterable[Any]
    numbers: Callable[[str, Any], Array]
    levels: Callable[[Any], Key]
    if isinstance(source, Source):
        columns, numbers = source.library.columns(source.value), source.library.numbers
        levels = source.library.levels
    else:
        columns, numbers, levels = source.T, as_column, np.asarray

    def read(place: str, column: Any, is_categorical: bool) -> Array | Coded:
        if not is_categorical:
            return numbers(place, column)
        try:
            return code(levels(column))
        except InvalidKindError as error:
            raise InvalidKindError(f"{place} holds values that cannot be levels.") from error

    return MixedColumns(list(map(read, _places("X", labels), columns, are_categorical)))


def read_keys(value: Any) -> tuple[Key, list[Any]] | None:
    """The labels in an object of a frame library, and the names of its columns; else None."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(value, (pandas.Index, pandas.api.extensions.ExtensionArray)):
        return _library("pandas").labels(value), list(getattr(value, "names", [None]))
    if arrow and isinstance(value, arrow.Array):
        return _library("arrow").labels(value), [None]
    if (source := source_of(value)) is None:
        return None
    library, value, is_frame, _ = source
    if is_frame:
        return combine(list(map(library.labels, library.columns(value)))), library.names(value)
    name = getattr(value, "name", None)
    return library.labels(value), [None if name == "" else name]  # "" is Polars' lack of a name


@functools.cache
def _library(name: str) -> Library:
    return cast(Library, import_module(f"{__name__}.{name}_columns"))


def _places(name: str, labels: Labels) -> Iterable[str]:
    return (f"Column {label!r} of {name}" for label in labels)


def _numbers(
    name: str, library: Library, labels: Labels, columns: Sequence[Any]
) -> Iterable[Array]:
    return map(library.numbers, _places(name, labels), columns)


def _stack(name: str, columns: Iterable[Array], shape: tuple[int, int]) -> Array:
    require_memory(8 * shape[0] * shape[1], f"Converting {name} to one array")
    transposed = np.empty(shape[::-1])
    for j, column in enumerate(columns):
        transposed[j] = column
    return transposed.T
