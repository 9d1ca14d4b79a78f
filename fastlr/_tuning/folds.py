"""A path for the training rows of each fold."""

from collections.abc import Iterator

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._input.folds import Folds, as_slice
from fastlr._moments.moments import Moments, unions
from fastlr._moments.summation import exact_moments
from fastlr._runtime.tasks import MAX_WORK_PER_TASK, WORK_FOR_THREADS
from fastlr._runtime.threads import parallel_map
from fastlr._solve.factored import Factored
from fastlr._solve.fit import Fit
from fastlr._solve.problem import Objective, least_squares
from fastlr._solve.routes import as_banded, fit_rows
from fastlr._tuning.held_out import held_out_squares
from fastlr._tuning.moment_path import MomentPath
from fastlr._tuning.path import Path
from fastlr._tuning.routes import path_of
from fastlr._types import Array

_MOST_KEPT = 20  # paths that hold as much as the rows; further ones are made again when needed
# From this many, held-out rows are scored faster through their moments. That goes for sparse rows
# too, since a path's predictors write them out.
_ROWS_PER_COLUMN = 3


class FoldPaths:
    """Iterating gives each fold's path."""

    def __init__(self, data: TrainingData, objective: Objective, folds: Folds) -> None:
        self.per_target = False  # as in `Path`
        self.data, self.objective, self.folds = data, objective, folds
        self.kept: dict[int, Path] = {}
        self.whole: Moments | None = None
        self.held_out_moments: dict[int, Moments] = {}
        fewest = np.count_nonzero(folds.present) - max(map(len, folds.held_out))
        if fewest >= data.X.shape[1] and folds.is_partition and as_banded(data, objective) is None:
            self._sum_each_row_once()

    def __iter__(self) -> Iterator[Path]:
        for fold in range(len(self.folds)):
            if (path := self.kept.get(fold)) is None:
                training = self.data.counting_only(self.folds[fold][0])
                path = path_of(training, self.objective, for_held_out=True)
                if fold < _MOST_KEPT or isinstance(path, MomentPath):
                    self.kept[fold] = path
            path.per_target = self.per_target
            yield path

    def squares(self, alphas: Array, unit: int) -> Array:
        """Σ w (y − ŷ)² over the held-out rows of every fold, divided by 2^unit."""
        parts = (
            np.ldexp(self._squares(fold, path, alphas), path.unit - unit)
            for fold, path in enumerate(self)
        )
        return np.asarray(sum(parts))

    def fit_at(self, alpha: float | Array) -> Fit:
        """The fit of all the rows."""
        objective = self.objective.with_alpha(alpha)
        return fit_rows(self.data, objective) if self.whole is None else Fit(objective, self.whole)

    def _squares(self, fold: int, path: Path, alphas: Array) -> Array:
        rows, known = self.folds.held_out[fold], self.held_out_moments
        if isinstance(path, MomentPath) and self._has_many(rows):
            # Exact sums of dense rows would cost more than they save, unless they are at hand.
            if fold not in known and not self.data.X.stores_zeros:
                known[fold] = exact_moments(self.data.select(as_slice(rows)))
            if fold in known and (squares := path.squares_on(known[fold], alphas)) is not None:
                return squares
        return held_out_squares(path, self.data, rows, alphas)

    def _has_many(self, rows: Array) -> bool:
        return len(rows) >= _ROWS_PER_COLUMN * self.data.X.shape[1]

    def _sum_each_row_once(self) -> None:
        """Exact sums suit every union of folds, so none of those has to be judged."""
        parts = [exact_moments(self.data.select(as_slice(rows))) for rows in self.folds.held_out]
        self.whole, training = unions(parts)
        for fold, rows in enumerate(self.folds.held_out):
            if self._has_many(rows):
                self.held_out_moments[fold] = parts[fold]
        del parts

        def decompose(moments: Moments) -> Path:
            least = Factored(moments, least_squares(self.objective.fit_intercept))
            return MomentPath(least, self.objective, with_basis=True)

        p, k = self.whole.n_features, self.whole.n_targets
        # Another thread does not see Ctrl-C, so it gets only decompositions that end soon.
        if WORK_FOR_THREADS <= 8 * p * p * (p + k) <= 4 * MAX_WORK_PER_TASK:
            self.kept = dict(enumerate(parallel_map(decompose, training)))
        else:
            self.kept = dict(enumerate(map(decompose, training)))
