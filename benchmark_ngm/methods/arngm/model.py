"""What all of ARNGM's schedules share: the options, the damped Fisher model and its test."""

import math
from dataclasses import dataclass
from typing import Protocol

from numpy.random import Generator

from benchmark_ngm.backends import Array, Backend
from benchmark_ngm.errors import check_choice
from benchmark_ngm.problem import Point

CHOICES = {
    "schedule": ("adaptive", "exponential", "linear", "local"),
    "damping": ("gradient", "residual"),
    "fisher": ("exact", "sampled", "empirical"),
}
ETA_1 = 0.1


@dataclass(frozen=True)
class Options:
    schedule: str = "adaptive"
    damping: str = "gradient"
    fisher: str = "exact"

    def __post_init__(self) -> None:
        for name, valid in CHOICES.items():
            check_choice(name, getattr(self, name), valid)


@dataclass(frozen=True)
class Step:
    theta: Array  # θ + d
    predicted: float  # m(0) − m(d)
    squared_length: float

    @classmethod
    def against(cls, point: Point, x: Array) -> "Step":
        """The step d = −x. Where x minimises (12), also over CG's subspace, −m(d) = g·x/2."""
        backend = point.batch.problem.backend
        slope, squared_length = backend.fetch(backend.dot(point.grad, x), backend.dot(x, x))
        return cls(point.theta - x, slope / 2, squared_length)


class Schedule(Protocol):
    sigma_0: float
    local_below: float

    def estimate(self, theta: Array, k: int, sigma: float, damping: float) -> Point:
        """Choose iteration k's batch, and evaluate on it. `damping` is the previous λ."""

    def step(self, point: Point, damping: float) -> Step: ...

    def ratio(self, point: Point, step: Step) -> float: ...

    def next_sigma(self, sigma: float, rho: float, point: Point, step: Step) -> float: ...


def damping_scale(options: Options, point: Point) -> float:
    """λ/σ. (16) prints ‖r‖/√b, which does not vanish at the optimum of a logistic loss."""
    if options.damping == "gradient":
        return point.grad_norm
    backend, r = point.batch.problem.backend, point.residuals
    return math.sqrt(backend.fetch(backend.dot(r, r))[0] / point.batch.size)


def fisher_weights(kind: str, residuals: Array, backend: Backend, rng: Generator) -> Array:
    """w/b, for F = Xᵀ diag(w) X / b."""
    if kind == "exact":  # (49)
        return backend.curvatures(residuals, 1 / len(residuals))
    p = abs(residuals)  # The model's probability of the label that was not observed.
    if kind == "empirical":  # (10)
        weights = p * p
    else:  # (9): the residual has size 1 − p if the other label is drawn, else p.
        other = backend.send(rng.random(len(p))) < p
        weights = (p + other * (1 - 2 * p)) ** 2
    weights /= len(p)
    return weights


def is_round_off(predicted: float, point: Point) -> bool:
    """Whether a predicted decrease is too small to be seen in h, so that ρ would be noise."""
    return predicted <= 32 * point.batch.problem.backend.eps * abs(point.value)


def ratio_by_gradient(before: Point, after: Point) -> float:
    """Stands in for ρ below round-off: a step succeeds if it shortens the gradient."""
    return float(after.grad_norm < before.grad_norm)
