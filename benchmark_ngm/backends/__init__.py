"""The seam between methods and hardware: whole passes over rows of the data."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

# NumPy arrays and floats on the CPU, tensors under Torch. Shared code uses only the operators
# that both have, and turns a Scalar into a float only through Backend.fetch.
Array: TypeAlias = Any
Scalar: TypeAlias = Any
Indices: TypeAlias = NDArray[np.int64]


def cholesky_margin(size: int, eps: float) -> float:
    """The relative boost to a diagonal that outweighs the round-off of a singular Gram matrix."""
    return (16 + size) * eps


class Rows(Protocol):
    """Some rows X of the data. Each method reads them once, and returns sums, not means."""

    def gradient(self, theta: Array, scale: float, shift: float) -> tuple[Scalar, Array, Array]:
        """The loss, scale·Xᵀr + shift·θ, and the residuals r."""

    def residuals(self, theta: Array) -> Array:
        """The residuals alone."""

    def losses(self, *thetas: Array) -> list[Scalar]:
        """The loss at one or two points."""

    def product(self, weights: Array, v: Array, shift: float) -> Array:
        """Xᵀ diag(weights) X v + shift·v."""

    def margins(self, v: Array) -> Array:
        """X v."""

    def transposed(self, coefficients: Array, scale: float, shift: float, v: Array) -> Array:
        """scale·Xᵀ coefficients + shift·v."""

    def add_rows(self, coefficients: Array, out: Array) -> None:
        """out += Xᵀ coefficients, touching only the columns that these rows use."""

    def diagonal(self, weights: Array) -> Array:
        """The diagonal of Xᵀ diag(weights) X."""

    def gram(self, weights: Array, columns: Indices | None) -> Array:
        """Xᵀ diag(weights) X, dense, for all columns or for these ascending ones."""

    def row_gram(self) -> Array:
        """X Xᵀ, dense."""


class Backend(Protocol):
    n_samples: int
    n_features: int
    nnz: int
    is_sparse: bool
    eps: float
    #: True where reading a Scalar makes the host wait for a device.
    asynchronous: bool

    def take(self, indices: Indices | None) -> Rows:
        """The rows with these indices, or all of them."""

    def zeros(self, *shape: int) -> Array: ...

    def send(self, array: NDArray[Any]) -> Array:
        """A host array, where the data is."""

    @staticmethod
    def to_numpy(array: Array) -> NDArray[np.float64]: ...

    def fetch(self, *scalars: Scalar) -> list[float]:
        """Scalars as floats, in one wait."""

    def warm_up(self) -> None:
        """Compile, and create library handles. Meant for a back end on a few rows of the data."""

    def synchronize(self) -> None:
        """Wait until all queued work is done."""

    def dot(self, a: Array, b: Array) -> Scalar: ...

    def mix(self, a: NDArray[np.float64], basis: Array, start: Array) -> tuple[Array, Array]:
        """a @ B and start + a @ B, for a basis B of a few long rows."""

    def inner(self, basis: Array, last: Array, v: Array) -> NDArray[np.float64]:
        """B v, followed by last·v, on the host."""

    def project(self, basis: Array, weights: Array, v: Array) -> NDArray[np.float64]:
        """[B diag(weights) Bᵀ | B v], on the host."""

    def loss_at_margins(self, z: Array) -> tuple[Scalar, Array]:
        """The loss and the residuals of all rows if their margins were z."""

    def curvatures(self, residuals: Array, scale: float) -> Array:
        """scale·|r|(1 − |r|): the loss's second derivative in each margin."""

    def cg_advance(self, alpha: Scalar, p: Array, ap: Array, x: Array, r: Array) -> Scalar:
        """x += αp and r −= α·ap, in place. Returns r·r."""

    def cg_turn(self, beta: Scalar, z: Array, p: Array) -> None:
        """p ← z + βp, in place."""

    def factor(self, matrix: Array, shift: float) -> Callable[[Array], Array]:
        """v ↦ (matrix + shift·I)⁻¹v, for a positive semi-definite matrix."""
