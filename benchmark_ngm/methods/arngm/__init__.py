"""The adaptively regularized natural gradient method: Algorithms 1 and 2.

Wu, Hu, Zhang and Wen, "Convergence analysis of an adaptively regularized natural gradient
method". Equation numbers are the paper's. The loop is here; a schedule supplies what the theory
leaves free: the batches, the accuracy of the solve and the constants of rule (20).
"""

import math
from collections.abc import Iterator
from itertools import count

from numpy.random import Generator

from benchmark_ngm.methods import Iterate
from benchmark_ngm.methods.arngm.factored import FactoredSchedule
from benchmark_ngm.methods.arngm.model import ETA_1, Options, Schedule, damping_scale
from benchmark_ngm.methods.arngm.paper import PaperSchedule
from benchmark_ngm.methods.arngm.subspace import SubspaceSchedule
from benchmark_ngm.problem import Problem

__all__ = ["Options", "arngm"]


def arngm(problem: Problem, options: Options, rng: Generator) -> Iterator[Iterate]:
    schedule = _schedule(problem, options, rng)
    theta, sigma, damping, local = problem.zeros(), schedule.sigma_0, math.inf, False
    for k in count():
        point = schedule.estimate(theta, k, sigma, damping)  # (13)
        if point.grad_norm <= schedule.local_below:
            local, sigma = True, schedule.sigma_0
        damping = sigma * damping_scale(options, point)  # (16)
        step = schedule.step(point, damping)  # (12)
        if local:  # Algorithm 2
            theta = step.theta
        else:
            rho = schedule.ratio(point, step)  # (17), (18)
            theta = step.theta if rho >= ETA_1 else point.theta  # (19)
            sigma = schedule.next_sigma(sigma, rho, point, step)  # (20)
        yield Iterate(theta, point.batch.size, damping)


def _schedule(problem: Problem, options: Options, rng: Generator) -> Schedule:
    if options.schedule != "adaptive":
        return PaperSchedule(problem, options, rng)
    if FactoredSchedule.suits(problem):
        return FactoredSchedule(problem, options, rng)
    return SubspaceSchedule(problem, options, rng)
