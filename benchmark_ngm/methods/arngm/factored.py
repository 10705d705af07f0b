"""The adaptive schedule for narrow data, where F is cheap to form from a sample and to factor.

A few steps on growing samples bring θ near the optimum. From then on the batch is all the data,
and the one pass that tests a step also gives the next gradient. F is kept while the gradient
falls fast, and is formed again from twice the rows when it does not.
"""

import math

from numpy.random import Generator

from benchmark_ngm.backends import Array
from benchmark_ngm.costs import Costs
from benchmark_ngm.methods.arngm.adaptive import AdaptiveSchedule
from benchmark_ngm.methods.arngm.model import Options, Step, is_round_off, ratio_by_gradient
from benchmark_ngm.problem import Point, Problem
from benchmark_ngm.sampling import draw_stratified

_GROWTH = 4  # Of one sample over the last.
_FAST = 0.2  # A step is fast if it leaves less than this share of the gradient.
# Rows for each column: the fewest that give a usable F, and enough for F to be good to about 2%.
_USABLE, _AMPLE = 16, 2000


class FactoredSchedule(AdaptiveSchedule):
    sigma_0 = 0.03  # Enough damping to keep the first, small samples from being overfitted.

    def __init__(self, problem: Problem, options: Options, rng: Generator) -> None:
        super().__init__(problem, options, rng)
        rows, columns = problem.n_samples, problem.n_features
        costs = Costs.of(problem.backend, rows)
        self._fisher_rows = max(_USABLE * columns, int(costs.product / 2 / costs.gram_row))
        self._fisher: Array = None
        self._shift = math.inf  # The ν + λ that F was last factored with.
        # Very tall data needs a smaller last sample, whose F also serves the steps on all rows.
        self._tall = min(rows // 8, self._fisher_rows) >= _AMPLE * columns
        self._sizes: list[int] = []  # Of the samples still to come, largest first.
        size = rows // (8 if self._tall else _GROWTH)
        while size >= max(500, 4 * columns):
            self._sizes.append(size)
            size //= _GROWTH
        self._tested: tuple[Point, Point] | None = None  # Both ends of the last full-batch step.

    @staticmethod
    def suits(problem: Problem) -> bool:
        costs = Costs.of(problem.backend, problem.n_samples)
        least = min(problem.n_samples, _USABLE * problem.n_features)
        return Costs.of(problem.backend, least).primal <= min(costs.affordable, costs.dual)

    def estimate(self, theta: Array, k: int, sigma: float, damping: float) -> Point:
        problem = self.problem
        if self._tested is not None:
            before, after = self._tested
            point = after if theta is after.theta else before
            if point.grad_norm >= _FAST * before.grad_norm:
                self._fisher = None
                self._fisher_rows = min(2 * self._fisher_rows, problem.n_samples)
            return point
        if self._sizes or not self._tall:
            self._fisher = None
        size = self._sizes.pop() if self._sizes else problem.n_samples
        point = problem.batch(draw_stratified(self.rng, problem.n_samples, size)).evaluate(theta)
        # When a sample has misled, θ is worse than 0, where h is log 2: start again on all rows.
        if k and not point.value <= math.log(2) + 1e-6:
            self._sizes, self._fisher = [], None
            return problem.batch().evaluate(problem.zeros())
        return point

    def step(self, point: Point, damping: float) -> Step:
        if self._fisher is None:
            batch, weights = self.fisher_sample(point, self._fisher_rows)
            self._fisher, self._shift = batch.gram(weights), math.inf
        shift = self.problem.nu + damping
        if abs(shift - self._shift) > 0.01 * shift:  # A sampled F is off by more than that.
            self._inverse, self._shift = self.problem.backend.factor(self._fisher, shift), shift
        return Step.against(point, self._inverse(point.grad))

    def ratio(self, point: Point, step: Step) -> float:
        if point.batch.size < self.problem.n_samples:
            if is_round_off(step.predicted, point):
                return 0.0
            return (point.value - point.batch.values(step.theta)[0]) / step.predicted
        trial = point.batch.evaluate(step.theta)
        self._tested = point, trial
        if is_round_off(step.predicted, point):
            return ratio_by_gradient(point, trial)
        return (point.value - trial.value) / step.predicted
