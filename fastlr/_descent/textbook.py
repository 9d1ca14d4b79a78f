"""Descent with a given learning rate: the textbook update on the raw features, and no more."""

import math

import numpy as np

from fastlr._descent.divergence import Watch
from fastlr._descent.excess import ExcessLoss
from fastlr._descent.objective import Objective, Problem, reference_norm
from fastlr._descent.orders import EpochOrders
from fastlr._descent.penalty import norm
from fastlr._descent.run import Outcome, Plan
from fastlr._types import Array

_PROBED_ROWS = 1024  # at the end of the last epoch, whose loss is read again for divergence


def descend_by_the_book(problem: Problem, plan: Plan) -> Outcome:
    objective = problem.raw()
    watch = Watch(problem, objective, plan)
    stepper = (_WholeBatch if plan.batch_size == problem.rows.count else _SmallBatches)(
        objective, plan, watch
    )
    tolerance = None if plan.tol is None else _Tolerance(problem, objective, plan.tol)
    losses: list[float] = []
    converged, distance = False, math.nan
    assert plan.learning_rate is not None
    while len(losses) < plan.epochs and not converged:
        rate = plan.learning_rate / (1 + plan.decay * (plan.history.epochs + len(losses)))
        losses.append(objective.raw_loss(stepper.run_epoch(rate)))
        if tolerance is not None:
            converged, distance = tolerance.judge(stepper.z, *stepper.evaluate(), len(losses))
        plan.advance(loss=losses[-1])
    if not stepper.surely_stable():
        watch.check(stepper.evaluate()[0], len(losses), is_last=True)
    error = math.sqrt(watch.zero_model_loss) / objective.rows.y_scale if plan.is_stream else 0.0
    theta = objective.raw_parameters(stepper.z)
    return Outcome(theta, losses, converged, distance, zero_model_error=error)


class _Stepper:
    def __init__(self, objective: Objective, plan: Plan, watch: Watch) -> None:
        self.objective, self.plan, self.watch = objective, plan, watch
        self.z = objective.own_parameters(plan.start)
        self.epochs = 0
        self.known: tuple[float, Array] | None = None

    def evaluate(self) -> tuple[float, Array]:
        """The loss and the gradient at z, at the cost of a pass unless they are known."""
        if self.known is None:
            self.known = self.objective.evaluate(self.z)
            self.watch.check(self.known[0], self.epochs)
        return self.known

    def run_epoch(self, rate: float) -> float:
        """Move z, and return the epoch's entry in the loss curve."""
        raise NotImplementedError

    def surely_stable(self) -> bool:
        """Whether divergence can be ruled out without another pass over the rows."""
        raise NotImplementedError


class _WholeBatch(_Stepper):
    def __init__(self, objective: Objective, plan: Plan, watch: Watch) -> None:
        super().__init__(objective, plan, watch)
        self.previous: Array | None = None

    def run_epoch(self, rate: float) -> float:
        loss, gradient = self.evaluate()
        if self.previous is not None:
            self.watch.check_swing(norm(gradient - self.previous), rate, self.epochs)
        self.z, self.known, self.previous = self.z - rate * gradient, None, gradient
        self.epochs += 1
        return loss

    def surely_stable(self) -> bool:
        # An unstable direction grows at every step, which `check_swing` would have seen.
        return self.epochs >= 4 and self.plan.decay == 0


class _SmallBatches(_Stepper):
    def __init__(self, objective: Objective, plan: Plan, watch: Watch) -> None:
        super().__init__(objective, plan, watch)
        self.orders = EpochOrders(objective.rows, plan)
        self.running_loss = math.nan

    def run_epoch(self, rate: float) -> float:
        self.running_loss = self.orders.run_next(lambda: self._visit(0, rate))
        self.known = None
        self.epochs += 1
        self.watch.check_running(self.running_loss, self.z, self.epochs)
        return self.running_loss

    def surely_stable(self) -> bool:
        # The running loss shows the harm that a row did in an earlier epoch. What the last rows
        # did may have had no time to show, so they are visited again, with a rate of zero.
        start = self.objective.rows.count - _PROBED_ROWS
        if start <= 0 or self.epochs < 2 or self.known is not None:
            return False
        return self.watch.looks_calm(self.running_loss, self._visit(start, 0.0))

    def _visit(self, start: int, rate: float) -> float:
        rows, penalty, size = self.orders.rows, self.objective.penalty, self.plan.batch_size
        squares = rows.kernels.descend(
            rows, self.z, self.orders.order, start, rows.count, size, rate, *penalty.step_terms
        )
        return squares / (2 * (rows.count - start)) + penalty.loss_and_gradient(self.z)[0]


class _Tolerance:
    """Applies `tol`, which is about standardised coordinates, to a descent in raw ones."""

    def __init__(self, problem: Problem, raw: Objective, tol: float) -> None:
        self.raw, self.tol = raw, tol
        standard, spread = problem.standardised()
        self.standard, self.excess = standard, ExcessLoss(problem.data, standard, spread, tol * tol)
        origin = standard.own_parameters(None)
        self.reference = reference_norm(standard.evaluate(origin)[1])
        if self.reference <= standard.gradient_noise(origin):
            # The mean of y is the answer, but this descent has yet to get there from zero.
            at_zero = standard.evaluate(standard.own_parameters(origin))[1]
            self.reference = norm(at_zero)

    def judge(self, z: Array, loss: float, gradient: Array, epochs: int) -> tuple[bool, float]:
        """Whether z has converged, and its relative gradient."""
        gradient = self.standard.own_gradient(self.raw, gradient)
        loss, size = self.standard.own_loss(self.raw, loss), norm(gradient)
        point = self.standard.own_parameters(self.raw.raw_parameters(z))
        bound = max(self.tol * self.reference, self.standard.gradient_noise(point))
        converged = size <= bound < math.inf and self.excess.is_small(point, loss, gradient, epochs)
        return converged, float(np.divide(size, self.reference))
