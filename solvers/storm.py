from collections.abc import Iterator

from numpy.random import Generator

from benchmark_ngm.methods.storm import SCHEDULES, Options, storm
from benchmark_ngm.plugin import Iterate, MethodSolver, Problem


class Solver(MethodSolver):
    """Stochastic trust regions with a first-order model (Chen, Menickelly and Scheinberg, 2018)."""

    name = "STORM"
    parameters = {"schedule": ["exponential"]}
    choices = {"schedule": SCHEDULES}

    def iterates(self, problem: Problem, rng: Generator) -> Iterator[Iterate]:
        return storm(problem, Options(self.schedule), rng)
