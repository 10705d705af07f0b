"""The first stage for sparse data with few rows for its columns: dual coordinate ascent.

This is the method of LIBLINEAR's dual solver. A visit to a row is a Fisher step on that row alone,
with the other rows' residuals remembered. It has no damping and no ratio test. Rows that share few
columns hardly undo each other's steps, so a handful of sweeps over the rows often solves the
problem. It works on the host.
"""

import math
from collections.abc import Generator as Steps

import numpy as np
from numpy.random import Generator

from benchmark_ngm.backends import Array, Targets
from benchmark_ngm.backends.cpu import cpu_backend
from benchmark_ngm.backends.numpy import NumpyBackend
from benchmark_ngm.methods import Iterate
from benchmark_ngm.methods.arngm.warm import dual_start
from benchmark_ngm.problem import Problem

# The sweeps end when this many of them have not cut the dual's gain to this share.
_WINDOW, _SLOW = 3, 0.25
# The first ones may be slower, and most of all for softmax, where they spare CG the most.
_FIRST_SWEEPS, _SLOW_AT_FIRST, _SLOW_CLASSES = 24, 0.5, 0.8
# The square of the intercept's column is these shares of νN and of a row's squared length. With a
# larger one rows undo each other's steps, and with a smaller one the intercept moves too slowly.
_BIAS_OF_PENALTY, _BIAS_OF_ROW = 0.3, 0.002
_SAMPLED_ENTRIES = 1000


def suits_dual_ascent(problem: Problem) -> bool:
    known = ("logistic", "squared") if problem.form.outputs == 1 else ("softmax",)
    return problem.labels.kind in known and problem.backend.is_sparse and problem.nu > 0


def stiffness(problem: Problem) -> float:
    """A typical row's curvature over the penalty's, q‖x‖²/νN, from evenly spaced entries."""
    X, curvature = problem.backend.host, 1.0 if problem.labels.kind == "squared" else 0.25
    step = X.nnz // _SAMPLED_ENTRIES | 1
    sample = X.data[: X.nnz : step].astype(float)
    return curvature * step * float(sample @ sample) / (problem.nu * problem.n_samples**2)


def dual_ascent(problem: Problem, rng: Generator) -> Steps[Iterate, None, Array | None]:
    """Sweep until that is slow. Returns θ, or None if it has gone too far to be a good start."""
    send, rows, has_bias = problem.backend.send, problem.n_samples, problem.form.fit_intercept
    host, targets = _on_host(problem)
    scale, outputs = 1 / (problem.nu * rows), (problem.form.outputs,) * (problem.form.outputs > 1)
    duals, norms = np.zeros((rows, *outputs)), np.full(rows, -1.0)
    theta = np.zeros(problem.n_parameters)
    if not problem.starts_at_zero:
        if (found := dual_start(problem)) is None:
            return problem.start()
        duals, theta = found
    weights, gains, mean_norm = theta.reshape(-1, *outputs), list[float](), 0.0
    while not _are_slow(gains, bool(outputs)):
        bias = has_bias * (_BIAS_OF_PENALTY / scale + _BIAS_OF_ROW * mean_norm)
        if has_bias:  # It is penalised for leaving its last value: the method of multipliers.
            weights[-1] -= scale * bias * duals.sum(axis=0)
        order = host.take(rng.permutation(rows), has_bias)
        errors, gain = order.dual_ascent(targets, scale, bias, norms, duals, weights)
        problem.charge(rows, gradient=True)
        gains.append(gain)
        if has_bias:
            errors, mean_norm = errors + np.square(duals.sum(axis=0)).sum(), norms.mean()
        # ∇h = Xᵀ(r − a)/N would be this long if the rows were orthogonal.
        yield Iterate(send(theta), batch_size=1, grad_guess=math.sqrt(errors) / rows)
    # To be below h(0) is not enough: deep in the loss's flat tail, F would be no guide.
    reached, halfway = problem.batch().values(send(theta), send(theta / 2))
    return send(theta) if reached < halfway else None


def _are_slow(gains: list[float], has_classes: bool) -> bool:
    if len(gains) <= _WINDOW:
        return not math.isfinite(sum(gains))
    at_first = _SLOW_CLASSES if has_classes else _SLOW_AT_FIRST
    return not gains[-1] < (at_first if len(gains) < _FIRST_SWEEPS else _SLOW) * gains[-1 - _WINDOW]


def _on_host(problem: Problem) -> tuple[NumpyBackend, Targets]:
    backend, labels = problem.backend, problem.labels
    if isinstance(backend, NumpyBackend):
        return backend, labels.packed
    host = cpu_backend(backend.host, backend.to_numpy(backend.y))
    weights = None if labels.weights is None else backend.to_numpy(labels.weights)
    return host, Problem(host, problem.nu, problem.form, weights).labels.packed
