"""What the two forms of `schedule=adaptive` share: the rule for σ, and samples for F.

This schedule is the project's own. Every iteration is still a damped Fisher step under the ratio
test; the shape of the data chooses how the step is found (`factored.py` or `subspace.py`).
"""

import math

from numpy.random import Generator

from benchmark_ngm.backends import Array
from benchmark_ngm.methods.arngm.model import ETA_1, Options, Step, damping_scale, fisher_weights
from benchmark_ngm.problem import Batch, Point, Problem
from benchmark_ngm.sampling import draw_stratified


class AdaptiveSchedule:
    local_below = -1.0  # Never: the test costs little here, and guards a stale or sampled F.

    def __init__(self, problem: Problem, options: Options, rng: Generator) -> None:
        self.problem, self.options, self.rng = problem, options, rng

    def weights(self, residuals: Array) -> Array:
        return fisher_weights(self.options.fisher, residuals, self.problem.backend, self.rng)

    def fisher_sample(self, point: Point, size: int) -> tuple[Batch, Array]:
        """About `size` of the point's rows, and their weights."""
        positions, r = draw_stratified(self.rng, point.batch.size, size), point.residuals
        r = r if positions is None else r[self.problem.backend.send(positions)]
        return point.batch.subset(positions), self.weights(r)

    def next_sigma(self, sigma: float, rho: float, point: Point, step: Step) -> float:
        """Rule (20) with bolder factors, so that a run spends few iterations on finding σ."""
        if rho >= 0.75:
            return max(sigma / 10, 1e-20)
        if rho >= ETA_1:
            return sigma
        # After a failure, add as much damping as the model had curvature along the step. That
        # about halves the step at any scale of the data, where doubling a tiny σ does nothing.
        scale = damping_scale(self.options, point) * step.squared_length
        halving = 2 * step.predicted / scale if scale > 0 else 0.0
        overshoot = min(max(1.0, -rho), 10.0) if math.isfinite(rho) else 10.0
        return min(max(4 * sigma, overshoot * halving), 1e10)
