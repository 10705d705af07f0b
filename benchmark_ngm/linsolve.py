"""The damped system (Xᵀ diag(w) X + μI) x = g: in the primal, in the dual, or by CG."""

import math

from benchmark_ngm.backends import Array
from benchmark_ngm.costs import Costs
from benchmark_ngm.preconditioners import Preconditioner, preconditioner
from benchmark_ngm.problem import Batch

ROUGH = 0.1  # The tolerance of an inexact solve.
_TINY = 1e-37  # Keeps 0/0 out of CG after an exact solve, in float32 too.


def solve(batch: Batch, weights: Array, shift: float, g: Array, tolerance: float = 1e-9) -> Array:
    """Solve to a relative residual of `tolerance`, in the way that the shape makes cheapest."""
    backend = batch.problem.backend
    costs = Costs.of(backend, batch.size)
    # CG's cost is known only afterwards: give it up once it has cost as much as a direct solve.
    if costs.direct_in_products > 30:
        limit = int(min(costs.direct_in_products, 10_000))
        precondition = preconditioner(batch, weights, shift)
        tolerance = max(tolerance, backend.eps)
        x, converged = solve_cg(batch, weights, shift, g, precondition, tolerance, limit)
        if converged or math.isinf(costs.direct_in_products):
            return x
    return (solve_primal if costs.primal <= costs.dual else solve_dual)(batch, weights, shift, g)


def solve_primal(batch: Batch, weights: Array, shift: float, g: Array) -> Array:
    """Factor the n × n matrix."""
    return batch.problem.backend.factor(batch.gram(weights), shift)(g)


def solve_dual(batch: Batch, weights: Array, shift: float, g: Array) -> Array:
    """Factor a b × b matrix: with S² = diag(w), μx = g − XᵀS(μI + SXXᵀS)⁻¹SXg."""
    backend, s = batch.problem.backend, weights**0.5
    kernel = s[:, None] * batch.kept_row_gram * s
    inverse = backend.factor(kernel, shift)

    def woodbury(v: Array) -> Array:
        x = v / shift
        batch.add_rows(-s * inverse(s * batch.margins(x)), x)
        return x

    x = woodbury(g)
    # The subtraction loses a factor ‖F‖/μ of accuracy, which a step of refinement wins back.
    if backend.fetch(kernel.trace())[0] > 1e4 * shift:
        x += woodbury(g - batch.product(weights, x, shift))
    return x


def solve_cg(
    batch: Batch,
    weights: Array,
    shift: float,
    g: Array,
    precondition: Preconditioner,
    tolerance: float,
    max_steps: int,
) -> tuple[Array, bool]:
    """Preconditioned conjugate gradients from 0. Returns x, and whether it met the tolerance.

    On a device the host looks at the residual only after 2, 4, 8, ... steps. Steps past
    convergence have length 0 there, so that x is the same as on the CPU.
    """
    backend = batch.problem.backend
    x, r, p = batch.problem.zeros(), 1 * g, 1 * precondition(g)
    rz, gg = backend.dot(r, p), backend.dot(g, g)
    goal = tolerance**2 * (rz if tolerance >= ROUGH else gg)
    active = rz > 0
    for k in range(1, max_steps + 1):
        ap = batch.product(weights, p, shift)
        rr = backend.cg_advance(active * rz / (backend.dot(p, ap) + _TINY), p, ap, x, r)
        z, previous = precondition(r), rz
        rz = backend.dot(r, z)
        # A rough solve is judged in the preconditioner's norm, which ignores the columns' scales.
        active = active & ((rz if tolerance >= ROUGH else rr) > goal)
        looks = not backend.asynchronous or (k > 1 and k & (k - 1) == 0)
        if looks and not backend.fetch(active)[0]:
            return x, True
        backend.cg_turn(rz / (previous + _TINY), z, p)
    return x, not backend.fetch(active)[0]
