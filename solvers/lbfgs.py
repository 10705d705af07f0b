from collections.abc import Iterator

from numpy.random import Generator

from benchmark_ngm.methods.lbfgs import Options, lbfgs
from benchmark_ngm.plugin import Iterate, MethodSolver, Problem


class Solver(MethodSolver):
    """SciPy's L-BFGS (Liu and Nocedal, 1989), on this benchmark's kernels."""

    name = "L-BFGS"
    parameters = {"memory": [10]}

    def check_parameters(self) -> None:
        self.options = Options(self.memory)

    def iterates(self, problem: Problem, rng: Generator) -> Iterator[Iterate]:
        return lbfgs(problem, self.options, rng)
