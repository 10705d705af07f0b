"""The damped system (Xᵀ diag(w) X + μI) x = g: in the primal, in the dual, or by CG."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmark_ngm.backends import Array, Backend
from benchmark_ngm.problem import Batch

MAX_ORDER = 4096  # No larger matrix is ever built: this one takes 128 MB.
ROUGH = 0.1  # The tolerance of an inexact solve.
_TINY = 1e-37  # Keeps 0/0 out of CG after an exact solve, in float32 too.

Preconditioner = Callable[[Array], Array]


@dataclass(frozen=True)
class Costs:
    """Rough nanoseconds on one core, from the shape alone, so that all back ends choose alike."""

    product: float
    gram_row: float
    primal: float
    dual: float

    @classmethod
    def of(cls, backend: Backend, rows: int) -> "Costs":
        n, entries = backend.n_features, backend.nnz / backend.n_samples
        if backend.is_sparse:
            row, gram_row, pair = 3 * entries, 0.7 * entries**2, entries / 8
        else:
            row, gram_row, pair = 1.2 * entries, entries + entries**2 / 16, entries / 32

        def direct(order: int, building: float) -> float:
            return building + 4 * order**2 + order**3 / 60 if order <= MAX_ORDER else math.inf

        return cls(
            product=rows * (row + 5) + 8 * n + 20_000,
            gram_row=gram_row + 5,
            primal=direct(n, rows * gram_row),
            dual=direct(rows, rows**2 * pair + 4 * rows * row + 4 * n),
        )

    @property
    def affordable(self) -> float:
        """What a direct solve may cost at every iteration: a few products, or a millisecond."""
        return 4 * self.product + 1e6

    @property
    def direct_in_products(self) -> float:
        return min(self.primal, self.dual) / self.product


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
    kernel = s[:, None] * batch.row_gram() * s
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


def is_clustered(batch: Batch) -> bool:
    """Whether most eigenvalues sit at μ, as for text: long rows, and fewer of them than columns.

    CG removes such a cluster at once, unless scaling the columns has spread it.
    """
    backend = batch.problem.backend
    return batch.size <= backend.n_features and backend.nnz >= 32 * backend.n_samples


def preconditioner(
    batch: Batch, weights: Array, shift: float, heavy_from: float = 100
) -> Preconditioner:
    """The inverse of the diagonal, and of the whole block of the heaviest columns.

    Frequent columns are the ones that depend on each other (the values of two one-hot fields
    have the same sum), and they are few. A diagonal alone leaves those eigenvalues near μ/Fⱼⱼ.
    A column is heavy if Fⱼⱼ exceeds `heavy_from`·μ.
    """
    backend = batch.problem.backend
    diagonal = batch.diagonal(weights)
    # A hundredth of the diagonal still evens out wild scales, and leaves the cluster whole.
    inverse = 1 / ((0.01 * diagonal if is_clustered(batch) else diagonal) + shift)
    costs = Costs.of(backend, batch.size)
    if is_clustered(batch) or batch.size * costs.gram_row > costs.affordable:
        return lambda r: inverse * r
    most = min(1024, int((60 * costs.product) ** (1 / 3)))
    heights, bar = backend.to_numpy(diagonal), heavy_from * shift
    heavy = np.flatnonzero(heights > bar)
    while len(heavy) > most:  # A bar, not a sort: round-off must not break ties.
        bar *= 1.25
        heavy = heavy[heights[heavy] > bar]
    if len(heavy) < 2:
        return lambda r: inverse * r
    block, columns = backend.factor(batch.gram(weights, heavy), shift), backend.send(heavy)

    def precondition(r: Array) -> Array:
        z = inverse * r
        z[columns] = block(r[columns])
        return z

    return precondition
