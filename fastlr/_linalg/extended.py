"""Arrays of double-doubles, for the O(p²) and O(p³) algebra that float64 would spoil."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._core.linalg.extended import Operation, combine, row_products, substitute
from fastlr._core.linalg.householder import triangularise
from fastlr._runtime.config import settings
from fastlr._runtime.tasks import EXACT_PRODUCT, task_ranges
from fastlr._runtime.threads import parallel_map
from fastlr._types import Array


def for_rows(n_rows: int, products_per_row: int, task: Callable[[tuple[int, int]], object]) -> None:
    """Run a double-double kernel on ranges of rows, in parallel."""
    parallel_map(task, task_ranges(n_rows, EXACT_PRODUCT * products_per_row))


@dataclass(frozen=True, slots=True, eq=False)
class Extended:
    """Numbers of about 32 digits: `parts[0] + parts[1]`. Operands may be float64, and broadcast."""

    parts: Array

    __array_ufunc__ = None  # so that an ndarray on the left defers to us

    @classmethod
    def of(cls, value: Any) -> "Extended":
        if isinstance(value, Extended):
            return value
        parts = np.zeros((2, *np.shape(value)))
        parts[0] = value
        return cls(parts)

    @classmethod
    def joined(cls, pieces: Sequence[Any], axis: int = 0) -> "Extended":
        return cls(np.concatenate([cls.of(piece).parts for piece in pieces], axis=1 + axis))

    @classmethod
    def symmetric(cls, lower: Array) -> "Extended":
        """A new matrix, from the lower triangles of its two parts."""
        return cls(np.where(np.tri(lower.shape[1], dtype=bool), lower, lower.swapaxes(1, 2)))

    @property
    def hi(self) -> Array:
        """The nearest float64 values."""
        return self.parts[0, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[1:]

    @property
    def T(self) -> "Extended":
        return Extended(self.parts.swapaxes(1, -1))

    def packed(self) -> Array:
        """The parts as the kernels take them."""
        return np.ascontiguousarray(self.parts)

    def ldexp(self, exponents: Any) -> "Extended":
        return Extended(np.stack([np.ldexp(part, exponents) for part in self.parts]))

    def sqrt(self) -> "Extended":
        """Of positive numbers."""
        root = Extended.of(np.sqrt(self.hi))
        return (root + self / root).ldexp(-1)

    def __getitem__(self, index: Any) -> "Extended":
        return Extended(np.stack([part[index] for part in self.parts]))

    def __setitem__(self, index: Any, value: Any) -> None:
        for part, new in zip(self.parts, Extended.of(value).parts, strict=True):
            part[index] = new

    def __neg__(self) -> "Extended":
        return Extended(-self.parts)

    def __add__(self, other: Any) -> "Extended":
        return self._combine(Operation.ADD, other)

    def __sub__(self, other: Any) -> "Extended":
        return self + -Extended.of(other)

    def __rsub__(self, other: Any) -> "Extended":
        return -self + other

    def __mul__(self, other: Any) -> "Extended":
        return self._combine(Operation.MULTIPLY, other)

    def __truediv__(self, other: Any) -> "Extended":
        return self._combine(Operation.DIVIDE, other)

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, other: Any) -> "Extended":
        """Of matrices and vectors."""
        other = Extended.of(other)
        inner = self.shape[-1]
        if max(len(self.shape), len(other.shape)) > 2 or other.shape[0] != inner:
            raise ValueError(f"Cannot multiply shapes {self.shape} and {other.shape}.")
        left, right = self._rows(), other.T._rows()
        out, level = np.empty((2, left.shape[1], right.shape[1])), settings().level
        for_rows(
            left.shape[1], right[0].size, lambda rows: row_products(left, right, out, *rows, level)
        )
        return Extended(out.reshape(2, *self.shape[:-1], *other.shape[1:]))

    def __rmatmul__(self, other: Any) -> "Extended":
        return Extended.of(other) @ self

    def substitute(self, vectors: Any, *, transposed: bool = False) -> "Extended":
        """L⁻¹x, or L⁻ᵀx, for each *row* x of `vectors`, where L is our lower triangle."""
        vectors = Extended.of(vectors)
        if self.shape != 2 * vectors.shape[-1:]:
            raise ValueError(f"Cannot substitute shape {vectors.shape} into {self.shape}.")
        lower, out, level = self.packed(), vectors._rows().copy(), settings().level
        for_rows(
            out.shape[1],
            lower[0].size,
            lambda rows: substitute(lower, out, transposed, *rows, level),
        )
        return Extended(out.reshape(vectors.parts.shape))

    def _rows(self) -> Array:
        return self.packed()[:, None] if len(self.shape) == 1 else self.packed()

    def _combine(self, operation: Operation, other: Any) -> "Extended":
        other = Extended.of(other)
        shape = np.broadcast_shapes(self.shape, other.shape)
        out = np.empty((2, *shape))
        combine(operation, self._spread(shape), other._spread(shape), out)
        return Extended(out)

    def _spread(self, shape: tuple[int, ...]) -> Array:
        if shape == self.shape:
            return self.packed()
        spread = np.empty((2, *shape))
        spread[0], spread[1] = self.parts
        return spread


class Triangulation:
    """Householder QR of a matrix whose *columns* are the rows of `columns`, with full pivoting.

    The pivoting keeps a light row's digits however heavy the others are. The rows of `others`
    are further columns, which are reflected but never become pivots. Pivots are chosen as if
    the columns were multiplied by 2^priorities, and an entry that cancels to the share `rounding`
    of its size counts as zero.
    """

    def __init__(
        self, columns: Extended, others: Any, priorities: Any = 0, rounding: float = 2.0**-96
    ) -> None:
        count = columns.shape[0]
        work = Extended.joined([columns, others]).packed()
        self.order = np.arange(count, dtype=np.intp)  # of the pivots
        priorities = np.full(count, priorities, np.float64)
        self.rank = rank = triangularise(work, self.order, priorities, rounding, settings().level)
        self.lower = Extended(work[:, :count, :rank])  # Rᵀ, its rows in the order of the pivots
        self.explained = Extended(work[:, count:, :rank])  # the others, along the pivots
        self.left = Extended(work[:, count:, rank:])  # and across them

    def upper(self) -> Extended:
        """R, with its columns in their original order."""
        return self.lower[self.order.argsort()].T

    def fits(self) -> Extended:
        """For each of the others, its least-squares coefficients on the columns."""
        fits = Extended.of(np.zeros((self.explained.shape[0], len(self.order))))
        pivots = self.lower[: self.rank]
        fits[:, self.order[: self.rank]] = pivots.substitute(self.explained, transposed=True)
        return fits
