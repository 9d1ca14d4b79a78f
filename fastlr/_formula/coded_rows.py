"""The levels of a fit's own rows, which spare its summary the coding of text. Never pickled."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from fastlr._formula.effects import Levels
from fastlr._formula.parsing import Formula, columns_of
from fastlr._formula.rows import Sample, Selection, read_weights
from fastlr._formula.table import Table
from fastlr._solve.effects.within import Factors
from fastlr._types import Array

_SAMPLED_ROWS = 1000  # of a column, which show a sort at no cost that a fit would notice


class CodedRows(NamedTuple):
    """The codes are copies, in few bytes each. They hold only while the rows stay in place."""

    factors: Factors
    positions: Array | None  # in the table, as for a `Selection`
    checksum: int  # of the table at the time of the fit

    @classmethod
    def of(cls, levels: Levels, formula: Formula) -> "CodedRows":
        codes, sizes = levels.factors
        small = [c.astype(np.min_scalar_type(n)) for c, n in zip(codes, sizes, strict=True)]
        rows = levels.sample.rows
        return cls(Factors(small, sizes), rows.positions, _checksum(rows.table, formula))

    def matches(self, table: Table, formula: Formula) -> bool:
        """Whether the rows are where they were, and not sorted in place, say.

        An edit that this misses is left to the summary's check of its data, which raises.
        """
        return _checksum(table, formula) == self.checksum

    def within(self, table: Table, sample_weight: Any) -> tuple[Sample, Factors]:
        """The rows of the fit in a table that `matches`, and their levels."""
        rows, weights = Selection(table, self.positions), read_weights(table, sample_weight)
        sample = Sample(rows, None if weights is None else rows.take(weights), 0)
        codes, sizes = self.factors
        return sample, Factors([each.astype(np.intp) for each in codes], sizes)


def _checksum(table: Table, formula: Formula) -> int:
    """Of the whole target, and of a sample of each other column in case targets are tied.

    Labels that only the effects use are left out, since reading them is the work to be spared.
    """
    targets, regressors = columns_of(formula.targets), columns_of(formula.regressors)
    checksum = 0
    for name in formula.columns:
        values = table[name].numbers
        if values is None and name in targets + regressors:
            values = table[name].labels.codes
        if values is not None:
            step = 1 if name in targets else 1 + len(values) // _SAMPLED_ROWS
            checksum = zlib.crc32(np.ascontiguousarray(values[::step]).data, checksum)
    return checksum
