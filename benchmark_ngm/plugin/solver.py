"""The two base solvers. They own the seed, the warm-up, the points and the counters."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from benchopt import BaseSolver
from benchopt.stopping_criterion import INFINITY
from numpy.random import Generator

from benchmark_ngm.backends import Array, Backend
from benchmark_ngm.backends.cpu import CpuBackend
from benchmark_ngm.backends.kernels import Floats
from benchmark_ngm.methods import Iterate
from benchmark_ngm.plugin.refusals import Checked
from benchmark_ngm.problem import Problem
from benchmark_ngm.threads import blas_threads


class _Solver(Checked, BaseSolver):
    #: The module that this solver needs, and how to install it. Without it the solver skips.
    needs: ClassVar[tuple[str, str] | None] = None
    #: Any other name ranks the solver among the GPU entries.
    device_name = "cpu"

    def skip(self, X: Any, y: Floats, nu: float) -> tuple[bool, str | None]:
        if self.needs and find_spec(self.needs[0]) is None:
            return True, f"{self.needs[0]} is not installed. Run: {self.needs[1]}"
        reason = self.unsuited(X)
        return reason is not None, reason

    def unsuited(self, X: Any) -> str | None:
        """Why this solver cannot take X, if it cannot."""
        return None

    def set_objective(self, X: Any, y: Floats, nu: float) -> None:
        self.X, self.y, self.nu = X, y, nu
        self.seed = self.get_seed(use_repetition=True)
        # benchopt's warm_up runs once for all datasets, and its time counts toward the timeout.
        self.prepare()

    def prepare(self) -> None:
        """Untimed: compile, or convert the data to a library's container. Compute nothing else."""


class MethodSolver(_Solver):
    """A solver that reads the data only through a Problem, which counts its epochs and passes."""

    sampling_strategy = "callback"
    _backend: Backend | None = None

    @abstractmethod
    def iterates(self, problem: Problem, rng: Generator) -> Iterator[Iterate]:
        """Yield θ after each iteration, starting from 0. The benchmark decides when to stop."""

    def make_backend(self, X: Any, y: Floats) -> Backend:
        return CpuBackend(X, y)

    def prepare(self) -> None:
        """A few iterations on the first rows compile whatever the method calls."""
        backend = self.make_backend(self.X[:64], self.y[:64])
        with blas_threads():
            backend.warm_up()
            list(islice(self.iterates(Problem(backend, 1.0), np.random.default_rng(0)), 2))

    def pre_run_hook(self, callback: Any) -> None:
        self._backend = self.make_backend(self.X, self.y)
        self._rng = np.random.default_rng(self.seed)

    def run(self, callback: Callable[[], bool]) -> None:
        assert self._backend is not None
        try:
            with blas_threads():
                self._run(Problem(self._backend, self.nu), callback)
        finally:
            self._backend = None  # Frees a GPU for the next solver.

    def _run(self, problem: Problem, callback: Any) -> None:
        def record(iterate: Iterate, reason: str | None = None) -> bool:
            problem.backend.synchronize()  # The clock stops on entering the callback.
            self._to_numpy = problem.backend.to_numpy
            self._result = {
                "theta": iterate.theta,
                "iteration": iteration,
                "epochs": problem.epochs,
                "passes": problem.passes,
                "batch_size": iterate.batch_size,
                "damping": iterate.damping,
                "stop_reason": reason,
            }
            return bool(callback())

        rule, limit = callback.stopping_criterion, self._objective.epoch_limit
        iteration, next_epochs, iterate = 0, 0.0, Iterate(problem.zeros())
        if not record(iterate):
            return
        for iterate in self.iterates(problem, self._rng):
            iteration += iterate.steps
            epochs = problem.epochs
            # The margin keeps round-off from deciding whether epochs have grown by 0.1.
            due = iteration <= 20 or epochs >= min(next_epochs - 1e-9, limit)
            if due or getattr(rule, "is_out_of_time", False):
                next_epochs = max(1.1 * epochs, epochs + 0.1)
                if not record(iterate):
                    return
        record(iterate, "finished")

    def get_next(self, stop_val: int) -> int:
        """Every callback is a point. benchopt asks for this just before it restarts the clock."""
        if isinstance(self._backend, CpuBackend):
            self._backend.wake()  # The evaluation has let the threads fall asleep.
        return stop_val + 1

    def get_result(self) -> dict[str, Any]:
        return self._result | {"theta": self._to_numpy(self._result["theta"])}


class LibrarySolver(_Solver):
    """A solver that runs to a budget and cannot be counted. It is compared on time alone."""

    #: "iteration" if the budget is a number of iterations, "tolerance" if it is a tolerance.
    sampling_strategy = "iteration"
    #: `fit` sets this once a larger budget would change nothing, which ends the curve.
    stop_reason: str | None = None

    @abstractmethod
    def fit(self, budget: Any) -> Array:
        """θ from a whole new solve, with `self.X`, `self.y`, `self.nu` and `self.seed`."""

    def run(self, budget: float) -> None:
        self.stop_reason = None
        self._theta = np.zeros(self.X.shape[1]) if budget in (0, INFINITY) else self.fit(budget)

    def get_result(self) -> dict[str, Any]:
        return {"theta": self._theta, "stop_reason": self.stop_reason}
