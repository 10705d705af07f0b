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

from numpy.random import Generator

from benchmark_ngm import linsolve
from benchmark_ngm.backends import Array
from benchmark_ngm.costs import Costs
from benchmark_ngm.methods.arngm.adaptive import AdaptiveSchedule
from benchmark_ngm.methods.arngm.basis import Basis, Move
from benchmark_ngm.methods.arngm.model import Options, Step, is_round_off
from benchmark_ngm.preconditioners import Preconditioner, is_clustered, preconditioner
from benchmark_ngm.problem import Point, Problem

_MOST_STEPS = 12  # On one span.
_PILOT_ROWS = 1000


@dataclass
class _Trial:
    """The latest step, and what its test found."""

    move: Move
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
        self._basis = Basis(problem, max(3, min(12, backend.nnz // (3 * rows + columns))))
        self._spans = self._steps = 0  # Opened so far, and tried on the last.
        self._clustered = is_clustered(problem.batch())
        costs = Costs.of(backend, rows)
        # On short rows CG's fused products cost less than these iterations, so they start sooner.
        self._cheap = 0 if costs.dual <= costs.affordable else 40 if self._clustered else 8
        self._precondition: Preconditioner = lambda g: g
        self._start: Point  # Of this span.
        self._point: Point
        self._trial: _Trial

    def estimate(self, theta: Array, k: int, sigma: float, damping: float) -> Point:
        if k == 0:
            return self._open(theta, *self._evaluate(self._basis.z, 0.0))
        point, start, trial, basis = self._point, self._start, self._trial, self._basis
        stay = True
        if theta is not point.theta:
            basis.accept(trial.move)
            gain, total = point.value - trial.value, start.value - trial.value
            # Stay while the model is off, or while λ holds back a direction that was dear.
            unfinished = abs(trial.rho - 1) > 0.3 or (trial.throttled and self._is_dear)
            stay = unfinished and gain > 0.03 * total and not is_round_off(gain, point)
            point = replace(point, theta=theta, value=trial.value, residuals=trial.residuals)
        if basis.is_worn:
            basis.restart(theta)
            return self._open(theta, *self._evaluate(basis.z, basis.squared_norm))
        if stay and self._steps < _MOST_STEPS:
            self._point = point  # Its g is the span's first: only λ uses it.
            return point
        # A gain this far below ‖g‖²/2ν means a condition number that cheap directions cannot beat.
        gap = start.grad_norm**2 / (2 * self.problem.nu)
        if self._spans >= 10 and start.value - point.value < 1e-4 * gap:
            self._cheap = 0
        return self._open(theta, point.value, point.residuals)

    @property
    def _is_dear(self) -> bool:
        return self._spans > self._cheap

    def _evaluate(self, z: Array, squared_norm: float) -> tuple[float, Array]:
        """h and r, from Xθ and θ·θ."""
        problem = self.problem
        loss, residuals = problem.backend.loss_at_margins(z)
        (loss,) = problem.backend.fetch(loss)
        return loss / problem.n_samples + problem.nu / 2 * squared_norm, residuals

    def _open(self, theta: Array, value: float, residuals: Array) -> Point:
        self._start = self._point = self.problem.batch().gradient_from(theta, value, residuals)
        self._spans, self._steps = self._spans + 1, 0
        return self._point

    def _direction(self, point: Point, weights: Array, shift: float) -> Array:
        if self._is_dear:
            return linsolve.solve(point.batch, weights, shift, point.grad, linsolve.ROUGH)
        # The weights move most in the first steps. After that a change would only cost conjugacy.
        if not self._clustered and self._spans in (1, 4):
            self._precondition = self._preconditioner(point, weights, shift)
        return self._precondition(point.grad)

    def _preconditioner(self, point: Point, weights: Array, shift: float) -> Preconditioner:
        """From a sample where one will do: F + μI is matched by some multiple of tr(F)/μ rows."""
        pilot, pilot_weights = self.fisher_sample(point, _PILOT_ROWS)
        (trace,) = self.problem.backend.fetch(pilot.diagonal(pilot_weights).sum())
        size = max(_PILOT_ROWS, 200 * trace / shift)
        if not 4 * size < point.batch.size:
            return preconditioner(point.batch, weights, shift)
        # On a sample the block is cheap, so it can take in much lighter columns.
        return preconditioner(*self.fisher_sample(point, int(size)), shift, heavy_from=0.01)

    def step(self, point: Point, damping: float) -> Step:
        weights = self.weights(point.residuals)
        if self._steps == 0:
            direction = self._direction(point, weights, self.problem.nu + damping)
            self._basis.add(direction, point.theta)
        self._steps += 1
        move = self._basis.minimise(point.theta, point.residuals, weights, damping)
        self._trial = _Trial(move, damping * move.squared_length > 0.2 * move.predicted)
        return Step(move.theta, move.predicted, move.squared_length)

    def ratio(self, point: Point, step: Step) -> float:
        backend, rows, nu = self.problem.backend, self.problem.n_samples, self.problem.nu
        trial, move = self._trial, self._trial.move
        trial.value, trial.residuals = self._evaluate(move.z, move.squared_norm)
        if not step.predicted > 0:
            trial.rho = 0.0
        elif is_round_off(step.predicted, point):
            # h cannot show the decrease, but the curvature met along the step still gives it.
            (met,) = backend.fetch(backend.dot(move.margins, trial.residuals - point.residuals))
            trial.rho = 2 - (met / rows + nu * step.squared_length) / (2 * step.predicted)
        else:
            trial.rho = (point.value - trial.value) / step.predicted
        return trial.rho
