"""The fit of a sparse problem by iteration, and whether that is cheaper than a Gram matrix."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from fastlr._input.data import TrainingData
from fastlr._runtime.memory import memory_limit
from fastlr._runtime.optional import is_sparse
from fastlr._solve.deferred import can_hold_moments
from fastlr._solve.problem import Objective, Solution
from fastlr._solve.sparse.equations import FIRM, Equations
from fastlr._solve.sparse.factor import ORDERING_WORK
from fastlr._solve.sparse.gram import is_worth_forming, pass_work, passes_for
from fastlr._solve.sparse.null_space import MOST_DIRECTIONS, TOO_MANY, NullSpace, find_null_space
from fastlr._solve.sparse.solver import Solver
from fastlr._solve.wide.fit import dual_bytes
from fastlr._types import Array
from fastlr.exceptions import ConvergenceWarning, _warn

TOLERANCE = 1e-11  # the promise of the other routes, which holds wherever one could be taken
PROMISE = 1e-9  # where none could

# Measured, in the unit of `tasks.py`.
_LEAST_WORK = 1e9  # of a Gram matrix; a quicker one also serves a summary, and is not worth saving
_WORK_PER_GRAM_ENTRY = 1000
_FEWEST_PASSES = 20  # that an easy problem costs, with the first pass, the residuals and a copy
_FEWEST_PASSES_IF_FORMED = 10  # where ridge iterates on a float64 XᵀWX
_SAMPLED_ROWS = 32
# Beside the squares of a typical column, a smaller alpha leaves rounding noise in X to be fitted,
# which only a Gram matrix's rank decision sets to zero.
_SLIGHT_ALPHA = 1e-12
_NO_SHARE = 1e-9  # of its terms: a sum this small is zero, to the error of the null space


class Outcome(NamedTuple):
    solution: Solution | None  # None if no answer was found at all
    error: float = math.inf
    shortfall: str | None = None  # as in `Answer`


def gram_work(data: TrainingData, has_dual: bool, cubes: float = 1 / 8) -> float:
    """The work of a fit by the moments or the dual; infinite if that would not fit in memory.

    Its dense algebra takes `cubes` times the cube of the matrix's order.
    """
    (m, p), k = data.X.shape, data.n_targets
    sums: float
    if has_dual:
        m = m if data.weights is None else int(np.count_nonzero(data.weights))
        fits, order, sums = dual_bytes(m) <= memory_limit(), m, m * data.X.n_stored
    else:
        fits, order, sums = can_hold_moments(p, k), p, data.X.summing_work(k, data.weights)
    return sums + (cubes * order + _WORK_PER_GRAM_ENTRY) * order**2 if fits else math.inf


def is_worth_iterating(
    data: TrainingData, objective: Objective, other_work: float, n_solves: float = 1
) -> bool:
    if not (objective.R is None or is_sparse(objective.R)) or other_work < _LEAST_WORK:
        return False
    passes = _FEWEST_PASSES_IF_FORMED if _will_be_formed(data, objective) else _FEWEST_PASSES
    passes_in_all = passes * n_solves * passes_for(data.n_targets)
    return passes_in_all * pass_work(data.n_rows, data.X.n_stored) < other_work


def _will_be_formed(data: TrainingData, objective: Objective) -> bool:
    """A guess from the mean length of a row and the entries of a few."""
    m, n_stored = data.n_rows, data.X.n_stored
    if objective.R is not None or data.n_targets > 1:
        return False
    if not is_worth_forming(data.X.shape, n_stored, n_stored**2 / m):
        return False
    rows = np.arange(0, m, 1 + m // _SAMPLED_ROWS)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    with np.errstate(all="ignore"):  # bad values are reported by whichever route is taken
        squares = weights @ data.X.rows(rows) ** 2 * (m / len(rows))
    return bool(objective.alpha > FIRM * squares.max())


def iterate(equations: Equations, objective: Objective, other_work: float) -> Solution | None:
    """The solution, or None if the route that takes `other_work` should give it after all."""
    has_other = math.isfinite(other_work)
    if objective.target_alphas is None:
        outcome = solve(equations, objective.alpha, other_work)
    else:
        outcome = _solve_each(equations, objective.target_alphas, other_work)
    if outcome.shortfall and has_other:
        return None
    if outcome.solution is None:
        refuse(equations, outcome)
    warn_of_shortfall("The coefficients", outcome.error, outcome.shortfall)
    return outcome.solution


def refuse(equations: Equations, outcome: Outcome) -> NoReturn:
    raise MemoryError(
        f"The {equations.n:,} x {equations.n:,} Gram matrix would not fit in memory, and this "
        f"fit needs it, because {outcome.shortfall}. Ridge with a positive alpha on columns of "
        "ordinary size needs no such matrix, and nor does GradientDescent."
    )


def warn_of_shortfall(subject: str, error: float, shortfall: str | None) -> None:
    if shortfall and not error <= PROMISE:
        size = f"about {error:.0e}" if error < 1 else "as large as they are"
        _warn(
            f"{subject} did not reach a relative error of 1e-9, because {shortfall}. Their error "
            f"may be {size}. Use an alpha nearer to the size of X'WX, or drop columns that nearly "
            "repeat others.",
            ConvergenceWarning,
        )


def solve(
    equations: Equations,
    alpha: float,
    other_work: float,
    start: Array | None = None,
    is_final: bool = True,
) -> Outcome:
    """It gives up early where the route that takes `other_work` is quicker or more exact.

    A fit that is not final only scores an alpha.
    """
    if reason := _obstacle(equations, alpha, math.isfinite(other_work)):
        return Outcome(None, shortfall=reason)
    solver = Solver(equations.system(alpha), other_work)
    basis, doubt = _probe(equations, alpha, solver)
    if doubt == TOO_MANY or (doubt and math.isfinite(other_work)):
        return Outcome(None, shortfall=doubt)
    tolerance = PROMISE if solver.system.floor else PROMISE / 2  # a mere estimate gets a margin
    if is_final and math.isfinite(other_work):
        tolerance = TOLERANCE
    rhs = equations.rhs(alpha)
    last = [np.zeros(rhs.shape), equations.target_means]  # a point, and its exact intercepts

    def residual(x: Array) -> Array:
        left, intercepts = equations.residual(alpha, x)
        last[:] = x.copy(), intercepts
        return left

    if equations.prefers_dual(alpha):
        # The dual is never factored, so it stops where the columns' factor may be the quicker.
        budget = min(other_work, _LEAST_WORK + 4 * ORDERING_WORK * solver.system.matrix_entries)
        start = equations.dual.slopes(alpha, tolerance, budget, start)
    if start is not None:
        rhs = rhs - equations.times(alpha, start)
    was_factored = solver.is_factored
    x, errors, shortfall = solver.solve(rhs, tolerance, residual, start)
    if solver.is_factored != was_factored and not (solver.system.floor or shortfall):
        # The estimate of the error rests on a spectrum that the factor has changed.
        doubt = doubt or _probe(equations, alpha, solver).shortfall
        x, errors, shortfall = solver.solve(residual(x), tolerance, residual, x)
    if basis.size:
        lead = int(equations.has_constant_column)
        found, x = x, _of_least_norm(x, basis, lead)
        # The error was relative to the solution found, which may have been far the larger.
        before, after = (np.linalg.norm(each[lead:], axis=0) for each in (found, x))
        if not shortfall and (before > 2 * after).any():
            x, errors, shortfall = solver.solve(residual(x), tolerance, residual, x)
            x = _of_least_norm(x, basis, lead)
    intercepts = last[1] - equations.means @ (x - last[0])
    solution = _solution_of(equations, x, intercepts, basis, solver.system.diagonal == 0)
    return Outcome(solution, math.inf if doubt else float(errors.max()), doubt or shortfall)


def _probe(equations: Equations, alpha: float, solver: Solver) -> NullSpace:
    nothing = np.zeros((equations.n, 0))
    if solver.system.floor:
        return NullSpace(nothing)
    found = find_null_space(solver, lambda x: equations.residual(alpha, x, homogeneous=True)[0])
    if alpha and found.basis.size and not equations.leaves_open(found.basis):
        return NullSpace(nothing, "float64 cannot hold both the penalty and the rows")
    return found


def _solve_each(equations: Equations, alphas: Array, other_work: float) -> Outcome:
    """With an alpha for each target. The least of them decides the rank."""
    outcomes, intercept = [], np.empty(len(alphas))
    coef = np.empty((len(alphas), equations.n - equations.has_constant_column))
    for alpha in np.unique(alphas):
        targets = np.flatnonzero(alphas == alpha)
        outcome = solve(equations.for_targets(targets), float(alpha), other_work)
        if outcome.solution is None or (outcome.shortfall and math.isfinite(other_work)):
            return outcome
        coef[targets], intercept[targets] = outcome.solution[:2]
        outcomes.append(outcome)
    assert outcomes[0].solution is not None
    rss = np.full(len(alphas), np.nan)
    whole = outcomes[0].solution._replace(coef=coef, intercept=intercept, rss=rss)
    return max(outcomes, key=lambda each: each.error)._replace(solution=whole)


def _obstacle(equations: Equations, alpha: float, has_other: bool) -> str | None:
    """A reason not to start."""
    if not equations.is_in_range(alpha):
        return "the squares of X, y or the penalty are beyond 1e60 or below 1e-60"
    filled = equations.squares > 0
    if alpha == 0:
        if has_other and equations.has_float32 and not equations.gram.all_ones:
            return "only a Gram matrix shows a dependency within the rounding of float32"
        if equations.fewest_dependencies() > MOST_DIRECTIONS:
            return TOO_MANY
    elif has_other and filled.any():
        penalty = equations.penalty.squares.max() if equations.penalty else 1.0
        if alpha * penalty < _SLIGHT_ALPHA * np.median(equations.squares[filled]):
            return "the penalty is slight"
    return None


def _of_least_norm(x: Array, basis: Array, lead: int) -> Array:
    """x, moved along the null space. A penalised intercept, the `lead`, is no part of the norm."""
    along = np.linalg.lstsq(basis[1:], x[1:], rcond=None)[0] if lead else basis.T @ x
    return np.asarray(x - basis @ along)


def _solution_of(
    equations: Equations, x: Array, intercepts: Array, basis: Array, is_empty: Array
) -> Solution:
    """`basis` is that of the null space, which with the empty columns decides the rank."""
    lead, means = int(equations.has_constant_column), equations.means
    intercepts = x[0] if lead else intercepts - equations.constants @ x
    repeats = (abs(means @ basis) > _NO_SHARE * (abs(means) @ abs(basis))).any()
    return Solution(
        np.ascontiguousarray(x[lead:].T),
        intercepts,
        np.full(len(intercepts), np.nan),  # the RSS is in the units of moments, which this lacks
        equations.n - lead - basis.shape[1] - int(is_empty[lead:].sum()),
        tuple(np.flatnonzero((is_empty | basis.any(axis=1))[lead:]).tolist()),
        bool(repeats or equations.constants[is_empty].any() or basis[:lead].any()),
    )
