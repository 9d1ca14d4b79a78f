"""From rows to moments that keep the accuracy promise, at the lowest cost that the data allows."""

from dataclasses import replace

import numpy as np

from fastlr._config import settings
from fastlr._core.gram import small_table
from fastlr._core.origin import sample_origin
from fastlr._core.verdict import Verdict, judge_sums
from fastlr._input.data import TrainingData
from fastlr._input.sparse import dense_rows
from fastlr._linear.problem import Objective, Solution
from fastlr._linear.solve import try_solve
from fastlr._linear.sums.dense import Draft, Reading, read_rows
from fastlr._linear.sums.moments import Moments, table_bytes
from fastlr._linear.sums.sparse import full_column_means, read_sparse_rows, sparse_origin
from fastlr._linear.sums.units import choose_exponents
from fastlr._memory import require_memory
from fastlr._types import Array

# Up to this much work, double-double sums cost less than finding out whether they are needed.
_SMALL_WORK = 1 << 18
_MAX_ORIGIN_LOSS = 16
_ORIGIN_ATTEMPTS = 4
_PILOT_FROM = 1 << 19  # numbers in X; below it, a second look at the targets is cheaper
_PILOT_BELOW = 1e-3  # 1 − R² in the sample


def gather(data: TrainingData, objective: Objective | None) -> tuple[Moments, Solution | None]:
    """The moments, and the solution if judging them gave it. Raises for bad values in `data`.

    With no objective to judge them by, they are summed in double-double.
    """
    m, p = data.X.shape
    q = 1 + p + data.y.size // m
    dense = isinstance(data.X, np.ndarray)
    if dense and (m + 16) * q * (p + 24) <= _SMALL_WORK:
        small = small_table(data.X, data.y, data.weights, settings().level)
        if small is not None:
            return Moments(small[0], small[1], small[2], None, data.float32_columns), None
    require_memory(
        (3 + min(settings().threads, 1 + m // 64)) * table_bytes(p, q - 1 - p),
        f"The {p:,} × {p:,} Gram matrix, with its work space,",
        "GradientDescent needs no such matrix.",
    )
    if not dense:
        return _read_well_centred(data, Reading(None, sparse_origin(data), True)).moments, None
    origin = sample_origin(data.X, data.y, data.weights, np.ones(q))
    if objective is None or m <= p:
        return _read_well_centred(data, Reading(None, origin, exact=True)).moments, None
    reading = Reading(None, origin, exact=False)
    if m * p >= _PILOT_FROM:
        reading.pilot = _sample_pilot(data, reading, objective)
    draft = _read_well_centred(data, reading)
    for attempt in range(3):
        if attempt:
            draft = read_rows(data, reading, features_of=draft.moments)
        solution = try_solve(draft.moments, objective)
        if solution is None:
            break
        verdict = _judge(draft, reading, solution, objective.fit_intercept, data.weights)
        if verdict is Verdict.ACCEPT:
            return draft.moments, solution
        if verdict is Verdict.REDO_EXACTLY:
            break
        reading.pilot = _as_pilot(solution, draft.moments, reading.origin)
    draft = _read_well_centred(data, Reading(reading.exponents, _means(draft), exact=True))
    return draft.moments, None


def gather_exactly(data: TrainingData) -> Moments:
    """Moments summed in double-double, whatever the conditioning."""
    return gather(data, None)[0]


def gather_chunk(data: TrainingData, fit_intercept: bool) -> Moments:
    """Moments to be merged with others, and solved under any penalty."""
    # Judged without the penalty, which would otherwise excuse the errors of every chunk.
    return gather(data, Objective(fit_intercept))[0]


def _read_well_centred(data: TrainingData, reading: Reading) -> Draft:
    """Read the rows, changing `reading` until its units and origin suit them."""
    dense = isinstance(data.X, np.ndarray)
    read = read_rows if dense else read_sparse_rows
    draft = read(data, reading)
    if not draft.in_range and reading.exponents is None:
        data.check_values()
        heaviest = 0 if data.weights is None else data.weights.argmax()
        reading.exponents, reading.pilot = choose_exponents(data), None
        row = dense_rows(data.X, np.array([heaviest]))[0]
        reading.origin = np.ldexp(np.r_[0.0, row, data.y[heaviest]], -reading.exponents)
        draft = read(data, reading)
    for _ in range(_ORIGIN_ATTEMPTS):
        if draft.origin_loss <= _MAX_ORIGIN_LOSS:
            break
        reading.origin = _means(draft) if dense else full_column_means(draft.moments)
        reading.pilot = None
        draft = read(data, reading)
    return draft


def _judge(
    draft: Draft, reading: Reading, solution: Solution, fit_intercept: bool, weights: Array | None
) -> Verdict:
    solution = _in_units(solution, reading.exponents)
    verdict, fewest_rows = judge_sums(draft, reading.pilot, solution, fit_intercept)
    if verdict is Verdict.ACCEPT and fewest_rows > 1:
        rows = draft.moments.n_rows if weights is None else (weights / weights.max()).sum()
        return verdict if rows >= fewest_rows else Verdict.REDO_EXACTLY
    return verdict


def _in_units(solution: Solution, exponents: Array | None) -> Solution:
    if exponents is None:
        return solution
    d = 1 + solution.coef.shape[1]
    return solution._replace(
        coef=np.ldexp(solution.coef, exponents[1:d] - exponents[d:, None]),
        intercept=np.ldexp(solution.intercept, -exponents[d:]),
    )


def _means(draft: Draft) -> Array:
    return np.concatenate([[0.0], draft.moments.means.hi])


def _sample_pilot(data: TrainingData, reading: Reading, objective: Objective) -> Array | None:
    """A fit to a few of the rows, if it shows that the residuals will be small."""
    step = data.n_rows // (2 * data.X.shape[1] + 128) | 1
    if step < 32:
        return None
    weights = None if data.weights is None else data.weights[::step].copy()
    sample = read_rows(replace(data, X=data.X[::step], y=data.y[::step], weights=weights), reading)
    solution = try_solve(sample.moments, objective) if sample.in_range else None
    if solution is None or (solution.rss >= _PILOT_BELOW * sample.residual_squares).all():
        return None
    return _as_pilot(solution, sample.moments, reading.origin)


def _as_pilot(solution: Solution, moments: Moments, origin: Array) -> Array:
    slopes, p = _in_units(solution, moments.exponents).coef, moments.n_features
    offsets = (moments.table[0, 1:, 0] - origin[1:]) + moments.table[1, 1:, 0]
    return np.column_stack([offsets[p:] - (slopes * offsets[:p]).sum(axis=1), slopes])
