from collections.abc import Iterator

from numpy.random import Generator

from benchmark_ngm.methods.arngm import Options, arngm
from benchmark_ngm.methods.arngm.model import CHOICES
from benchmark_ngm.plugin import Iterate, MethodSolver, Problem


class Solver(MethodSolver):
    """The adaptively regularized natural gradient method (Wu, Hu, Zhang and Wen), on the CPU."""

    name = "ARNGM-NumPy"
    parameters = {"schedule": ["adaptive"], "damping": ["gradient"], "fisher": ["exact"]}
    choices = {**CHOICES}

    def iterates(self, problem: Problem, rng: Generator) -> Iterator[Iterate]:
        return arngm(problem, Options(self.schedule, self.damping, self.fisher), rng)
