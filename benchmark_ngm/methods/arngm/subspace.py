"""The adaptive schedule for wide data: (12) is solved on a new direction and the last few steps.

With the margins of θ and of each direction at hand, the Fisher model on their span, and h anywhere
on it, cost no reading of the data. Opening a span reads it twice, for Xᵀr and for the new
direction's margins. On a quadratic this is CG. Unlike a CG restarted at each θ it loses little
when the weights move, and a rejected or a repeated step is almost free.

The new direction is at first the preconditioned gradient. A problem that those do not solve is
ill-conditioned, and gets a rough solve of the whole system instead.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from benchmark_ngm import linsolve
from benchmark_ngm.backends import Array
from benchmark_ngm.linsolve import Costs, Preconditioner
from benchmark_ngm.methods.arngm.adaptive import AdaptiveSchedule
from benchmark_ngm.methods.arngm.model import Options, Step, is_round_off
from benchmark_ngm.problem import Point, Problem

_MOST_STEPS = 12  # On one span.


@dataclass
class _Span:
    """The progress made since the newest direction came in."""

    slot: int  # Of that direction.
    start: Point
    steps: int = 0
    moved: bool = False


@dataclass
class _Trial:
    """The latest step, and what its test found."""

    step: Array
    move: Array  # Of the margins.
    throttled: bool  # Whether λ, more than F, set its length.
    value: float = math.nan
    residuals: Array = None
    rho: float = math.nan


class SubspaceSchedule(AdaptiveSchedule):
    sigma_0 = 1e-5  # Bold, since a rejection reads no data.

    def __init__(self, problem: Problem, options: Options, rng: Generator) -> None:
        super().__init__(problem, options, rng)
        backend, rows, columns = problem.backend, problem.n_samples, problem.n_features
        # Each direction adds to an iteration's traffic: keep their sum below the data's own.
        size = max(3, min(12, backend.nnz // (3 * rows + columns)))
        self._directions, self._margins = backend.zeros(size, columns), backend.zeros(size, rows)
        self._z = backend.zeros(rows)  # Xθ
        self._opened = 0
        self._clustered = linsolve.is_clustered(problem.batch())
        costs = Costs.of(backend, rows)
        # On short rows CG's fused products cost less than these iterations, so they start sooner.
        self._cheap = 0 if costs.dual <= costs.affordable else 40 if self._clustered else 8
        self._precondition: Preconditioner = lambda g: g
        self._point: Point
        self._span: _Span
        self._trial: _Trial

    def estimate(self, theta: Array, k: int, sigma: float, damping: float) -> Point:
        if k == 0:
            _, residuals = self.problem.backend.loss_at_margins(self._z, self._z)
            return self._open(theta, math.log(2), residuals)
        point, span, trial = self._point, self._span, self._trial
        stay = True
        if theta is not point.theta:
            self._accept()
            gain, total = point.value - trial.value, span.start.value - trial.value
            # Stay while the model is off, or while λ holds back a direction that was dear.
            unfinished = abs(trial.rho - 1) > 0.3 or (trial.throttled and self._is_dear)
            stay = unfinished and gain > 0.03 * total and not is_round_off(gain, point)
            point = replace(point, theta=theta, value=trial.value, residuals=trial.residuals)
        if stay and span.steps < _MOST_STEPS:
            self._point = point  # Its g is the span's first: only λ uses it.
            return point
        # A gain this far below ‖g‖²/2ν means a condition number that cheap directions cannot beat.
        gap = span.start.grad_norm**2 / (2 * self.problem.nu)
        if self._opened >= 10 and span.start.value - point.value < 1e-4 * gap:
            self._cheap = 0
        return self._open(theta, point.value, point.residuals)

    @property
    def _is_dear(self) -> bool:
        return self._opened > self._cheap

    def _open(self, theta: Array, value: float, residuals: Array) -> Point:
        self._point = self.problem.batch().gradient_from(theta, value, residuals)
        self._span = _Span(self._opened % len(self._directions), self._point)
        self._opened += 1
        return self._point

    def _accept(self) -> None:
        """The way gone on this span takes the place of the direction that opened it."""
        span, trial = self._span, self._trial
        if span.moved:
            self._directions[span.slot] += trial.step
            self._margins[span.slot] += trial.move
        else:
            self._directions[span.slot], self._margins[span.slot] = trial.step, trial.move
        self._z += trial.move
        span.moved = True

    def _direction(self, point: Point, weights: Array, shift: float) -> Array:
        if self._is_dear:
            return linsolve.solve(point.batch, weights, shift, point.grad, linsolve.ROUGH)
        # The weights move most in the first steps. After that a change would only cost conjugacy.
        if not self._clustered and self._opened in (1, 4):
            self._precondition = linsolve.preconditioner(point.batch, weights, shift)
        return self._precondition(point.grad)

    def step(self, point: Point, damping: float) -> Step:
        backend, nu, span = self.problem.backend, self.problem.nu, self._span
        weights = self.weights(point.residuals)
        if span.steps == 0:
            direction = self._direction(point, weights, nu + damping)
            self._directions[span.slot] = direction
            self._margins[span.slot] = point.batch.margins(direction)
        span.steps += 1
        directions, margins = self._directions[: self._opened], self._margins[: self._opened]

        # (12) for d = Σ aⱼ·directionⱼ. The last columns are the products with θ and with r.
        metric = backend.project(directions, None, point.theta)
        fisher = backend.project(margins, weights, point.residuals)
        slope = fisher[:, -1] / self.problem.n_samples + nu * metric[:, -1]
        model = fisher[:, :-1] + (nu + damping) * metric[:, :-1]
        # The directions may be dependent, or zero at the optimum.
        model += np.diag(16 * backend.eps * model.diagonal() + 1e-300)
        a: Array = -np.linalg.solve(model, slope)

        predicted, squared_length = float(-slope @ a / 2), float(a @ metric[:, :-1] @ a)
        throttled = damping * squared_length > 0.2 * predicted
        self._trial = _Trial(backend.mix(a, directions), backend.mix(a, margins), throttled)
        return Step(point.theta + self._trial.step, predicted, squared_length)

    def ratio(self, point: Point, step: Step) -> float:
        backend, rows, nu = self.problem.backend, self.problem.n_samples, self.problem.nu
        trial = self._trial
        loss, trial.residuals = backend.loss_at_margins(self._z, trial.move)
        (trial.value,) = backend.fetch(loss / rows + nu / 2 * backend.dot(step.theta, step.theta))
        if not step.predicted > 0:
            trial.rho = 0.0
        elif is_round_off(step.predicted, point):
            # h cannot show the decrease, but the curvature met along the step still gives it.
            (met,) = backend.fetch(backend.dot(trial.move, trial.residuals - point.residuals))
            trial.rho = 2 - (met / rows + nu * step.squared_length) / (2 * step.predicted)
        else:
            trial.rho = (point.value - trial.value) / step.predicted
        return trial.rho
