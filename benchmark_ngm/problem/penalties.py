"""The penalties R(θ), all separable, and the term ν·R that they add to h."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from benchmark_ngm.backends import Array, Backend, Scalar
from benchmark_ngm.caching import cached_property
from benchmark_ngm.errors import as_number, check_choice


@dataclass(frozen=True)
class L2:
    """½‖θ‖²."""

    name: ClassVar[str] = "l2"
    #: ∇²R = I, so a pass can add the gradient, and inner products give the value.
    is_ridge: ClassVar[bool] = True

    def value(self, theta: Array, backend: Backend) -> Scalar:
        return backend.dot(theta, theta) / 2

    def gradient(self, theta: Array) -> Array:
        return theta

    def hessian(self, theta: Array) -> float:
        return 1.0


@dataclass(frozen=True)
class PseudoHuber:
    """Σ (√(μ² + θⱼ²) − μ)."""

    name: ClassVar[str] = "pseudo_huber"
    is_ridge: ClassVar[bool] = False
    mu: float = 1.0

    def _root(self, theta: Array) -> Array:
        return (theta * theta + self.mu**2) ** 0.5

    def value(self, theta: Array, backend: Backend) -> Scalar:
        return backend.dot(theta, theta / (self._root(theta) + self.mu))  # No cancellation.

    def gradient(self, theta: Array) -> Array:
        return theta / self._root(theta)

    def hessian(self, theta: Array) -> Array:
        root = self._root(theta)
        return self.mu**2 / (root * root * root)


Penalty = L2 | PseudoHuber
PENALTIES = (L2.name, PseudoHuber.name)


def penalty_named(name: str, mu: float) -> Penalty:
    check_choice("penalty", name, PENALTIES)
    known: dict[str, Penalty] = {L2.name: L2(), PseudoHuber.name: PseudoHuber(as_number("mu", mu))}
    return known[name]


class Regulariser:
    """ν·R on the first `penalised` entries of θ. The rest are intercepts."""

    def __init__(
        self, backend: Backend, penalty: Penalty, nu: float, size: int, penalised: int
    ) -> None:
        self._backend, self.penalty, self.nu = backend, penalty, nu
        self._size, self.penalised = size, penalised
        #: The multiple of θ that a pass adds to its gradient, ahead of `complete`.
        self.ridge = nu if penalty.is_ridge else 0.0
        self.is_isotropic = penalty.is_ridge and penalised == size

    def value(self, theta: Array) -> Scalar:
        return self.nu * self.penalty.value(theta[: self.penalised], self._backend)

    def complete(self, grad: Array, theta: Array) -> Array:
        """Turn ∇loss + ridge·θ into ∇h, in place."""
        if not self.penalty.is_ridge:
            grad[: self.penalised] += self.nu * self.penalty.gradient(theta[: self.penalised])
        elif not self.is_isotropic:
            grad[self.penalised :] -= self.nu * theta[self.penalised :]
        return grad

    def gradient(self, theta: Array) -> Array:
        return self.complete(self.ridge * theta, theta)

    def hessian(self, theta: Array) -> float | Array:
        """The diagonal of ν∇²R, as one number where it is constant. Not to be written to."""
        if self.is_isotropic:
            return self.nu
        return self._fixed_hessian if self.penalty.is_ridge else self._hessian(theta)

    def along(self, theta: Array, d: Array) -> Callable[[float], tuple[Scalar, Scalar, Scalar]]:
        """t ↦ ν·R(θ + td), with its first and second derivatives."""
        backend, nu, penalty = self._backend, self.nu, self.penalty
        w, d = theta[: self.penalised], d[: self.penalised]
        if penalty.is_ridge:
            a, b, c = (nu * backend.dot(*pair) for pair in ((w, w), (w, d), (d, d)))
            return lambda t: (a / 2 + t * (b + t * c / 2), b + t * c, c)

        def at(t: float) -> tuple[Scalar, Scalar, Scalar]:
            slope = backend.dot(penalty.gradient(moved := w + t * d), d)
            curvature = backend.dot(penalty.hessian(moved) * d, d)
            return nu * penalty.value(moved, backend), nu * slope, nu * curvature

        return at

    @cached_property
    def _fixed_hessian(self) -> Array:
        return self._hessian(self._backend.zeros(self._size))

    def _hessian(self, theta: Array) -> Array:
        out = self._backend.zeros(self._size)
        out[: self.penalised] = self.nu * self.penalty.hessian(theta[: self.penalised])
        return out
