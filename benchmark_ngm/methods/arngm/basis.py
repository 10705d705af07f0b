"""A few directions from θ, with all that makes h cheap on their span: margins and products."""

from dataclasses import dataclass

import numpy as np

from benchmark_ngm.backends import Array
from benchmark_ngm.problem import Problem


@dataclass(frozen=True)
class Move:
    """The step d = Σ aⱼ·directionⱼ, and where it leads."""

    a: Array
    step: Array
    theta: Array
    margins: Array  # X d
    z: Array  # X(θ + d)
    predicted: float
    squared_length: float
    squared_norm: float  # Of θ + d.
    growth: float  # Of round-off, through cancellation between the directions.


class Basis:
    """Only a new direction costs products of length n. Those of a step follow from its aⱼ."""

    def __init__(self, problem: Problem, size: int) -> None:
        self._problem, backend = problem, problem.backend
        self._directions = backend.zeros(size, problem.n_features)
        self._margins = backend.zeros(size, problem.n_samples)
        self._metric, self._with_theta = np.zeros((size, size)), np.zeros(size)
        self._growth = np.ones(size)
        self._added, self._slot, self._holds_a_step = 0, 0, False
        self.z, self.squared_norm = backend.zeros(problem.n_samples), 0.0  # Xθ and θ·θ

    @property
    def is_worn(self) -> bool:
        """Near the optimum steps become dependent, and their margins then drift from X d."""
        return bool(self._growth.max() > 100)

    def restart(self, theta: Array) -> None:
        backend = self._problem.backend
        self._added, self._growth[:] = 0, 1.0
        self.z = self._problem.batch().margins(theta)
        (self.squared_norm,) = backend.fetch(backend.dot(theta, theta))

    def add(self, direction: Array, theta: Array) -> None:
        """In place of the oldest."""
        backend, slot = self._problem.backend, self._added % len(self._growth)
        self._added, self._slot, self._holds_a_step = self._added + 1, slot, False
        self._directions[slot] = direction
        self._margins[slot] = self._problem.batch().margins(direction)
        products = backend.inner(self._directions[: self._added], theta, direction)
        self._metric[slot, : self._added] = self._metric[: self._added, slot] = products[:-1]
        self._with_theta[slot], self._growth[slot] = products[-1], 1.0

    def minimise(self, theta: Array, residuals: Array, weights: Array, damping: float) -> Move:
        """(12) on the span."""
        backend, nu, held = self._problem.backend, self._problem.nu, slice(self._added)
        metric, with_theta = self._metric[held, held], self._with_theta[held]
        fisher = backend.project(self._margins[held], weights, residuals)
        slope = fisher[:, -1] / len(residuals) + nu * with_theta
        model = fisher[:, :-1] + (nu + damping) * metric
        # The directions may be dependent, or zero at the optimum.
        model += np.diag(16 * backend.eps * model.diagonal() + 1e-300)
        a: Array = -np.linalg.solve(model, slope)

        predicted, squared_length = float(-slope @ a / 2), float(a @ metric @ a)
        parts = float(model.diagonal() @ (a * self._growth[held]) ** 2)
        return Move(
            a,
            *backend.mix(a, self._directions[held], theta),
            *backend.mix(a, self._margins[held], self.z),
            predicted,
            squared_length,
            squared_norm=self.squared_norm + 2 * float(a @ with_theta) + squared_length,
            growth=abs(parts / (2 * predicted)) ** 0.5 if predicted else 1.0,
        )

    def accept(self, move: Move) -> None:
        """The way gone since the newest direction came in takes that direction's place."""
        slot, held = self._slot, slice(self._added)
        change = np.eye(len(move.a))
        change[slot] = move.a + self._holds_a_step * change[slot]
        if self._holds_a_step:
            self._directions[slot] += move.step
            self._margins[slot] += move.margins
        else:
            self._directions[slot], self._margins[slot] = move.step, move.margins
        metric = self._metric[held, held]
        self._with_theta[held] = change @ (self._with_theta[held] + metric @ move.a)
        self._metric[held, held] = change @ metric @ change.T
        self._growth[slot] = max(self._growth[slot], move.growth)
        self.z, self.squared_norm, self._holds_a_step = move.z, move.squared_norm, True
