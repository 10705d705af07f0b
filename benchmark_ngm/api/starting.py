"""A problem from a θ₀ that the caller gives."""

from typing import Any

import numpy as np

from benchmark_ngm.backends import Array
from benchmark_ngm.errors import InputError
from benchmark_ngm.problem import Problem
from benchmark_ngm.problem.linear import Linear
from benchmark_ngm.problem.model import Model


class _Started:
    """Any model, with another θ₀."""

    def __init__(self, model: Model, start: Array) -> None:
        self._model, self._start = model, start

    def start(self) -> Array:
        return 1 * self._start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def started(problem: Problem, given: Any, weights: Any) -> Problem:
    theta, size = np.asarray(given), problem.n_parameters
    if theta.shape != (size,):
        raise InputError(f"start must have shape ({size},), as theta has, not {theta.shape}.")
    if theta.dtype.kind not in "iuf" or not np.isfinite(theta).all():
        raise InputError("start must hold finite real numbers.")
    backend, form = problem.backend, problem.form
    start = backend.send(theta.astype(np.float64))
    if problem.model.is_linear:
        model: Any = Linear(backend, form.outputs, form.fit_intercept, start)
    else:
        model = _Started(problem.model, start)
    return Problem(backend, problem.nu, form, weights, model)
