from collections.abc import Iterator

from numpy.random import Generator

from benchmark_ngm.methods.sgd import Options, sgd
from benchmark_ngm.plugin import Iterate, MethodSolver, Problem


class Solver(MethodSolver):
    """Reshuffled mini-batch gradient descent with a decaying step (Robbins and Monro, 1951)."""

    name = "SGD"
    parameters = {"batch_size": [32]}

    def check_parameters(self) -> None:
        self.options = Options(self.batch_size)

    def iterates(self, problem: Problem, rng: Generator) -> Iterator[Iterate]:
        return sgd(problem, self.options, rng)
