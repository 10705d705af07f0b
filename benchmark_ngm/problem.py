"""Objective (86) on batches of rows, with the two counters that every method is charged on."""

import math
from dataclasses import dataclass
from functools import cached_property

from benchmark_ngm.backends import Array, Backend, Indices, Rows


class Problem:
    """h(θ) = (1/N) Σ log(1 + exp(−yᵢ xᵢ·θ)) + (ν/2)‖θ‖². One instance serves one run."""

    def __init__(self, backend: Backend, nu: float) -> None:
        self.backend, self.nu = backend, nu
        self.n_samples, self.n_features = backend.n_samples, backend.n_features
        self._gradient_rows = self._rows_read = 0
        self._everything = Batch(self, None)

    @property
    def epochs(self) -> float:
        """Gradient samples over N."""
        return self._gradient_rows / self.n_samples

    @property
    def passes(self) -> float:
        """Rows read for any purpose, over N."""
        return self._rows_read / self.n_samples

    def zeros(self) -> Array:
        return self.backend.zeros(self.n_features)

    def batch(self, indices: Indices | None = None) -> "Batch":
        """The objective on these rows, or on all of them."""
        return self._everything if indices is None else Batch(self, indices)

    def charge(self, rows: int, *, gradient: bool = False) -> None:
        self._rows_read += rows
        self._gradient_rows += rows * gradient


@dataclass(frozen=True)
class Point:
    """θ, with the estimates of h and ∇h from one batch."""

    theta: Array
    batch: "Batch"
    value: float
    grad: Array
    grad_norm: float
    residuals: Array


class Batch:
    """b rows X of the data. Every method here reads them, and charges the problem for it."""

    def __init__(self, problem: Problem, indices: Indices | None) -> None:
        self.problem, self.indices = problem, indices
        self.size = problem.n_samples if indices is None else len(indices)
        self._rows = problem.backend.take(indices)

    def _read(self, *, gradient: bool = False) -> Rows:
        self.problem.charge(self.size, gradient=gradient)
        return self._rows

    def subset(self, positions: Indices | None) -> "Batch":
        if positions is None:
            return self
        return self.problem.batch(positions if self.indices is None else self.indices[positions])

    def evaluate(self, theta: Array) -> Point:
        """h and g = Xᵀr/b + νθ, where rᵢ = −yᵢ·sigmoid(−yᵢ xᵢ·θ)."""
        backend, nu = self.problem.backend, self.problem.nu
        loss, grad, residuals = self._read(gradient=True).gradient(theta, 1 / self.size, nu)
        value = loss / self.size + nu / 2 * backend.dot(theta, theta)
        value, squared_norm = backend.fetch(value, backend.dot(grad, grad))
        return Point(theta, self, value, grad, math.sqrt(squared_norm), residuals)

    def gradient_from(self, theta: Array, value: float, residuals: Array) -> Point:
        """The same, for a caller that already knows h and r from the margins."""
        backend, nu = self.problem.backend, self.problem.nu
        grad = self._read(gradient=True).transposed(residuals, 1 / self.size, nu, theta)
        (squared_norm,) = backend.fetch(backend.dot(grad, grad))
        return Point(theta, self, value, grad, math.sqrt(squared_norm), residuals)

    def values(self, *thetas: Array) -> list[float]:
        """h at one or two points, from one reading of the rows."""
        backend, nu = self.problem.backend, self.problem.nu
        pairs = zip(self._read().losses(*thetas), thetas, strict=True)
        return backend.fetch(*(f / self.size + nu / 2 * backend.dot(t, t) for f, t in pairs))

    def residuals(self, theta: Array) -> Array:
        """r alone: the gradient in row space, at no cost in n."""
        return self._read(gradient=True).residuals(theta)

    def product(self, weights: Array, v: Array, shift: float = 0.0) -> Array:
        """Xᵀ diag(weights) X v + shift·v."""
        return self._read().product(weights, v, shift)

    def margins(self, v: Array) -> Array:
        """X v."""
        return self._read().margins(v)

    def add_rows(self, coefficients: Array, out: Array) -> None:
        """out += Xᵀ coefficients."""
        self._read().add_rows(coefficients, out)

    def diagonal(self, weights: Array) -> Array:
        """The diagonal of Xᵀ diag(weights) X."""
        return self._read().diagonal(weights)

    def gram(self, weights: Array, columns: Indices | None = None) -> Array:
        """Xᵀ diag(weights) X, or its block for these ascending columns."""
        return self._read().gram(weights, columns)

    def row_gram(self) -> Array:
        """X Xᵀ."""
        return self._read().row_gram()

    @cached_property
    def kept_row_gram(self) -> Array:
        """X Xᵀ, read once for all the solves on this batch. Not to be written to."""
        return self.row_gram()
