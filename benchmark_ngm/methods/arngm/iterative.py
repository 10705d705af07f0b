"""The stepper for data that is too wide to factor: a truncated Newton method on all rows."""

from functools import partial

from benchmark_ngm.linalg.cg import conjugate_gradients
from benchmark_ngm.linalg.preconditioners import preconditioner
from benchmark_ngm.methods.arngm.step_length import Flattening
from benchmark_ngm.methods.arngm.stepper import Position, Stepper, Trial
from benchmark_ngm.problem import Point

FORCING = 0.1


class Iterative(Stepper[Point]):
    sigma_0 = 1e-3

    def start(self) -> Position:
        point = self.problem.batch().evaluate(self.problem.start())
        self._flattening = Flattening(point)
        return Position(point, True)

    def propose(self, point: Point, damping: float) -> Trial[Point]:
        backend, penalty = self.problem.backend, self.problem.regulariser.hessian(point.theta)
        shift, g = (penalty + damping) / (1 + damping), point.grad / (1 + damping)
        curvature = self.curvature(point)
        pre = preconditioner(curvature, shift)
        x = conjugate_gradients(
            backend, partial(curvature.product, shift=shift), pre, g, FORCING, 500
        ).x
        products = backend.fetch(backend.dot(point.grad, x), backend.dot(x, x))
        step = self._flattening.step(point.theta, x, *products)
        after = point.batch.evaluate(step.theta)
        return Trial(step, self._flattening.ratio(point, step, after), after)

    def commit(self, point: Point, trial: Trial[Point]) -> Position:
        return Position(trial.findings, True)

    def drop(self, point: Point, trial: Trial[Point]) -> Position:
        return Position(point, False)
