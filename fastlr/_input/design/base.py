"""What every kind of X offers."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastlr._types import Array


@dataclass(slots=True)
class SumPlan:
    """How to sum products of the columns of [1, X, Y]. Each is read as value / 2^exponent − origin.

    The first exponent applies to the root of the weight.
    """

    exponents: Array | None  # None for zeros
    origin: Array
    exact: bool  # whether products are summed in double-double
    pilot: Array | None = None  # (k, 1 + p): a rough fit about the origin, which is taken off Y

    @property
    def scale(self) -> Array:
        if self.exponents is None:
            return np.ones(len(self.origin))
        return np.asarray(np.ldexp(1.0, -self.exponents))


class Design:
    """The m × p matrix X. It may share the caller's memory, and so is never written to.

    Its values have not been scanned, and rows of weight zero may hold NaN.
    """

    __slots__ = ("_values", "shape")

    # Whether every entry is stored, so that shifting a column costs nothing. If not, `add_products`
    # always sums in double-double, since most columns must be summed about zero.
    stores_zeros: ClassVar[bool]
    rows_are_views: ClassVar[bool] = False  # whether `rows` of a slice costs no copy
    descent_kernels: Any  # the compiled loops of gradient descent

    def __init__(self, values: Any) -> None:
        self._values = values
        self.shape: tuple[int, int] = values.shape

    @property
    def values(self) -> Any:
        """One array or CSR matrix, for compiled kernels, pickles and other libraries."""
        return self._values

    @property
    def n_stored(self) -> int:
        return int(self.values.size)

    @property
    def names(self) -> tuple[str, ...] | None:
        """Of the columns, if the design was made with any."""
        return None

    @property
    def term_sizes(self) -> tuple[tuple[str, int], ...] | None:
        """The name of each term and its number of columns, if the design was made of terms."""
        return None

    @property
    def may_be_banded(self) -> bool:
        """Whether it is worth asking for `compressed_rows` to look for a band."""
        return not self.stores_zeros

    def running_entries(self, step: int) -> Array:
        """The number of stored entries up to the end of each block of `step` rows."""
        raise NotImplementedError

    def rows(self, index: slice | Array) -> Array:
        """Some rows, as an array of float64 or float32."""
        raise NotImplementedError

    def select(self, index: slice | Array) -> "Design":
        """Some rows, as a design."""
        return type(self)(self.values[index])

    def with_constant(self) -> "Design":
        """[1, X]"""
        raise NotImplementedError

    def compressed_rows(self) -> Any:
        """X as a CSR matrix if only its non-zero entries are stored, else None."""
        return None

    def by_columns(self, rows: Array) -> tuple[Any, Array | None]:
        """These rows as a `ColumnReader` takes them, and each column's entries unless it is all."""
        raise NotImplementedError

    def times(self, coef: Array, intercept: Any) -> tuple[Array, bool]:
        """X @ coef.T + intercept, and whether all of it is finite, which shows that X is."""
        raise NotImplementedError

    def transposed_times(self, vector: Array) -> Array:
        raise NotImplementedError

    def first_bad(self, weights: Array | None) -> tuple[int, ...] | None:
        """The row and column of the first NaN or infinity in a row that has weight."""
        raise NotImplementedError

    def largest_exponents(self, row_exponents: Array) -> Array:
        """The largest binary exponent in each column, after each row's own has been added."""
        raise NotImplementedError

    def summing_work(self, n_targets: int, weights: Array | None) -> float:
        """About what the moments cost, in the unit of `tasks.py`."""
        m, p = self.shape
        return m * p * (p / 2 + n_targets)

    def for_summing(self, n_targets: int) -> "Design":
        """The same X, in the form whose products are cheapest."""
        return self

    def for_descent(self) -> "Design":
        """The same X, in a form that its `descent_kernels` read."""
        return self

    def for_splitter(self) -> Any:
        """What a splitter of scikit-learn's kind is given as X."""
        return self.values

    def sample_origin(self, y: Array, weights: Array | None, prefer_zero: bool) -> Array:
        """A point of [1, X, Y] to sum about, from a few rows. origin.pyx explains the flag."""
        raise NotImplementedError

    def origin_near(self, means: Array, variances: Array) -> Array:
        """A point to sum about, given the means and variances of [X, Y]."""
        raise NotImplementedError

    def add_products(
        self, table: Array, y: Array, weights: Array | None, plan: SumPlan
    ) -> tuple[int, float]:
        """Add the weighted products of [1, X, Y] to an uncentred table, in one threaded pass.

        Returns the number of rows that have weight, and the sum of their weights' logarithms.
        """
        raise NotImplementedError

    def residual_products(
        self, y: Array, weights: Array | None, origin: Array, pilot: Array
    ) -> Array:
        """(2, k, p + 2): the targets' rows of such a table for what the pilot leaves, in O(mpk).

        Only a design that stores its zeros is summed roughly enough to need this.
        """
        raise NotImplementedError

    def small_table(
        self, y: Array, weights: Array | None, must_be_exact: bool
    ) -> tuple[tuple[Array, int, float, float], bool] | None:
        """If the work is too little for threads: a centred table, from one compiled call.

        It comes with the results of `add_products` and the origin's loss, and is followed by
        whether it was summed in double-double.
        """
        return None
