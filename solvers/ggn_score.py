from collections.abc import Iterator

from numpy.random import Generator

from benchmark_ngm.methods.ggn_score import Options, ggn_score
from benchmark_ngm.plugin import Iterate, MethodSolver, Problem


class Solver(MethodSolver):
    """Gauss-Newton steps under self-concordant regularization (Adeoye and Bemporad)."""

    name = "GGN-SCORE"
    parameters = {"batch_size": [512], "alpha": [0.5], "m_h": [1.0]}

    def check_parameters(self) -> None:
        self.options = Options(self.batch_size, self.alpha, self.m_h)

    def iterates(self, problem: Problem, rng: Generator) -> Iterator[Iterate]:
        return ggn_score(problem, self.options, rng)
