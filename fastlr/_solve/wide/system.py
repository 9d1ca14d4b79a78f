"""The m × m Gram matrix of a wide X, in a basis of the rows that keeps its digits.

Z Zᵀ adds up the columns, so that those in small units would drown in the rounding of those in
large ones. Where that matters, the columns are taken in groups of one size, largest first. Each
group adds to the basis the directions that it alone reaches, and is exactly zero in the rest.
"""

from typing import NamedTuple

import numpy as np

from fastlr._core.linalg.cholesky import Cholesky
from fastlr._core.linalg.householder import reflect
from fastlr._input.data import TrainingData
from fastlr._linalg.extended import Extended, for_rows
from fastlr._moments.summation import choose_exponents
from fastlr._runtime.blas import interruptibly
from fastlr._runtime.config import settings
from fastlr._solve.wide.columns import Columns
from fastlr._types import Array

_RANGE = 1e100  # norms between this and its inverse can be squared without leaving float64
_NOISE_BITS = 40  # a column's unit is this many binary orders above its noise
_NOISE = 0.7 * 2.0**-_NOISE_BITS  # in that unit, noise is from 0.5 to 1 times the power of two
_GROUP_BITS = 4  # binary orders that the units in a group span
_LAST_GROUP_BITS = 6  # the last group may span more, which saves a split


class Basis:
    """An orthonormal basis of the m rows, as a product of Householder reflections."""

    def __init__(self, m: int) -> None:
        self.reflectors = np.zeros((2, 0, m))

    def into(self, vectors: Extended) -> Extended:
        """The coordinates of each row."""
        return _reflected(self.reflectors, vectors)

    def out_of(self, coordinates: Extended, positions: Array) -> Extended:
        """The vectors with these coordinates at `positions`, and zeros elsewhere."""
        vectors = Extended.of(np.zeros((coordinates.shape[0], self.reflectors.shape[2])))
        vectors[:, positions] = coordinates
        return _reflected(self.reflectors[:, ::-1].copy(), vectors)

    def block(self, gram: Extended, positions: Array) -> Extended:
        """A symmetric matrix in this basis, at these positions."""
        return self.into(self.into(gram)[:, positions].T)[:, positions]

    def align(self, vectors: Extended, positions: Array) -> Array:
        """Rotate the axes at `positions` until some span these independent vectors; return them."""
        found = np.zeros((2, vectors.shape[0], self.reflectors.shape[2]))
        axes: list[int] = []
        for i in range(vectors.shape[0]):
            found[:, i, positions] = vectors.parts[:, i]
            vector = _reflected(found[:, :i].copy(), Extended(found[:, i : i + 1]))[0]
            vector[axes] = 0
            # Pivoting on the largest entry keeps rows of small weight from mixing with heavy ones.
            axis = int(np.abs(vector.hi).argmax())
            vector = vector / vector[axis]
            length = (vector @ vector).sqrt()
            vector[axis] = length + 1
            found[:, i] = (vector / (length * (length + 1)).sqrt()).parts
            axes.append(axis)
        self.reflectors = np.concatenate([self.reflectors, found], axis=1)
        return np.array(axes, np.intp)

    def split(self, gram: Extended, positions: Array, noise: float) -> tuple[Array, Array]:
        """Rotate the axes at `positions`. Return those where `gram` is above noise, and others."""
        seen = self._span_of_pivots(self.block(gram, positions), positions, noise)
        unseen = np.setdiff1d(positions, seen)
        # A direction that is spread over many rows can exceed the noise though no pivot does.
        left = self.block(gram, unseen).hi
        if left.trace() > noise**2:
            values, vectors = interruptibly(len(left), lambda: np.linalg.eigh(left))
            seen = np.r_[seen, self.align(Extended.of(vectors.T[values > noise**2]), unseen)]
        return seen, np.setdiff1d(positions, seen)

    def _span_of_pivots(self, block: Extended, positions: Array, noise: float) -> Array:
        """Align axes with the rows that Cholesky keeps, or with the null vectors if they are fewer.

        A float64 factor is enough: it is accepted only if the rows that it leaves out are zero.
        """
        n = len(positions)
        kept, root = Cholesky(block.packed(), np.full(n, noise), None, settings().level).root()
        if 2 * len(kept) < n:
            return self.align(block[kept], positions)
        # Each dependent row is fitted on all the pivots. The factor's own null vectors leave out
        # small terms, and would thus cut off part of a column that is little above its noise.
        dependent, lower = np.setdiff1d(np.arange(n), kept), Extended(root)
        null = Extended.of(np.eye(n)[dependent])
        halfway = lower.substitute(block[np.ix_(dependent, kept)])
        null[:, kept] = -lower.substitute(halfway, transposed=True)
        return np.setdiff1d(positions, self.align(null, positions))


class Group(NamedTuple):
    columns: Array
    reach: int  # these columns are zero along all but the first `reach` kept axes


class System(NamedTuple):
    """Entry (i, j) of Z Zᵀ along the kept axes is gram[i, j] · 2^(exponents[i] + exponents[j])."""

    basis: Basis
    kept: Array
    absent: Array  # the axes that neither X nor the intercept reaches, if they were looked for
    gram: Extended
    exponents: Array
    groups: list[Group]
    exact: bool  # whether products are summed in double-double
    graded: bool  # whether the rank rule was applied, and the columns were grouped


def whole_system(columns: Columns, centred: bool, exact: bool) -> System | None:
    """All the columns in one sum. None if a value is bad or extreme."""
    gram = columns.gram(columns.all, exact, measure=True)
    if not (1 / _RANGE < columns.spread.max() < _RANGE and columns.noise.max() < _RANGE):
        return None
    basis, kept = _centring(columns, centred)
    groups = [Group(columns.all, len(kept))]
    gram, exponents = basis.block(gram, kept), np.zeros(len(kept), int)
    return System(basis, kept, kept[:0], gram, exponents, groups, exact, graded=False)


def graded_system(data: TrainingData, columns: Columns, centred: bool) -> System:
    """The columns by groups, in double-double. Changes their units."""
    data.check_values()
    columns.origin[:] = columns.spread[:] = columns.noise[:] = 0
    columns.set_units(columns.all, choose_exponents(data)[1 : 1 + len(columns.all)])
    columns.measure()
    is_live = (columns.present > 0) & (columns.spread > 0)
    live = np.flatnonzero(is_live)
    columns.set_units(live, columns.units[live] + np.frexp(columns.noise[live])[1] + _NOISE_BITS)
    basis, free = _centring(columns, centred)
    # In these units every column has about the same noise, so one threshold decides the rank.
    free, absent = basis.split(columns.gram(live, exact=True), free, _NOISE)
    kept, groups = free[:0], [Group(np.flatnonzero(~is_live), 0)]
    gram, exponents = Extended.of(np.zeros((len(free), len(free)))), np.zeros(len(free), int)
    while len(live):
        units = columns.units[live]
        top = int(units.max())
        is_last = len(free) == 0 or units.min() > top - _LAST_GROUP_BITS
        chosen = units > (-np.inf if is_last else top - _GROUP_BITS)
        members, live = live[chosen], live[~chosen]
        columns.set_units(members, top)
        part = columns.gram(members, exact=True)
        if is_last:
            new, free = free, free[:0]
        else:
            new, free = basis.split(part, free, _NOISE * 2.0 ** (-_GROUP_BITS / 2))
        kept = np.r_[kept, new]
        reach = len(kept)
        exponents[reach - len(new) : reach] = top
        shifts = top - exponents[:reach]
        part = basis.block(part, kept).ldexp(shifts[:, None] + shifts)
        gram[:reach, :reach] = gram[:reach, :reach] + part
        groups.append(Group(members, reach))
    return System(basis, kept, absent, gram, exponents, groups, exact=True, graded=True)


def _centring(columns: Columns, centred: bool) -> tuple[Basis, Array]:
    """A basis in which the intercept has an axis of its own, and the other axes."""
    basis, axes = Basis(columns.m), np.arange(columns.m, dtype=np.intp)
    if centred:
        axes = np.setdiff1d(axes, basis.align(columns.roots[None], axes))
    return basis, axes


def _reflected(reflectors: Array, vectors: Extended) -> Extended:
    out, level = vectors.parts.copy(), settings().level
    for_rows(out.shape[1], reflectors.size, lambda rows: reflect(reflectors, out, *rows, level))
    return Extended(out)
