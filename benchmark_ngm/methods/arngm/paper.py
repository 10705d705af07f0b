"""ARNGM as in Section V of the paper: the linear, exponential and local schedules."""

from numpy.random import Generator

from benchmark_ngm import linsolve
from benchmark_ngm.backends import Array
from benchmark_ngm.methods.arngm.model import (
    ETA_1,
    Options,
    Step,
    fisher_weights,
    is_round_off,
    ratio_by_gradient,
)
from benchmark_ngm.problem import Batch, Point, Problem
from benchmark_ngm.sampling import batch_size, draw

ETA_2 = 0.001
GAMMA = 0.5  # Section V prints 2, but (20) needs 0 < γ < 1: with 2, success freezes the run.
SIGMA_MIN, SIGMA_MAX = 1e-8, 1e10


class PaperSchedule:
    local_below = 1e-4

    def __init__(self, problem: Problem, options: Options, rng: Generator) -> None:
        self.problem, self.options, self.rng = problem, options, rng
        self.sigma_0 = 0.01 if options.schedule == "local" else 1.0

    def _draw(self, size: int) -> Batch:
        return self.problem.batch(draw(self.rng, self.problem.n_samples, size))

    def estimate(self, theta: Array, k: int, sigma: float, damping: float) -> Point:
        # (87) sizes the batch by its own λ, which is circular: the previous λ stands in.
        accuracy = 1 / max(damping, 1e-100) if self.options.schedule == "local" else sigma
        size = batch_size(self.options.schedule, k, accuracy, self.problem.n_samples)
        return self._draw(size).evaluate(theta)

    def step(self, point: Point, damping: float) -> Step:
        problem = self.problem
        weights = fisher_weights(self.options.fisher, point.residuals, problem.backend, self.rng)
        x = linsolve.solve(point.batch, weights, problem.nu + damping, point.grad)
        return Step.against(point, x)

    def ratio(self, point: Point, step: Step) -> float:
        batch = self._draw(point.batch.size)
        if is_round_off(step.predicted, point):
            before = point if batch is point.batch else batch.evaluate(point.theta)
            return ratio_by_gradient(before, batch.evaluate(step.theta))
        at_theta, at_step = batch.values(point.theta, step.theta)
        return (at_theta - at_step) / step.predicted

    def next_sigma(self, sigma: float, rho: float, point: Point, step: Step) -> float:
        if rho >= ETA_1 and point.grad_norm >= ETA_2 / sigma:
            return max(GAMMA * sigma, SIGMA_MIN)
        return min(sigma / GAMMA, SIGMA_MAX)
