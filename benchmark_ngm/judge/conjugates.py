"""The loss's part of the duality gap, when the dual point u = ∇L(z) is shrunk to su.

That is L(z) + L*(su) − su·z for each row. It is of second order in 1 − s.
"""

import math

import numpy as np
from scipy.special import xlogy

from benchmark_ngm.judge.definitions import Definition, Floats

_NEWTON_STEPS = 30
_SETTLED = 1e-14  # Of the largest slope.


def shrinking_gap(h: Definition, z: Floats, s: float) -> float:
    name, y = h.form.loss_name, h.targets
    if name == "squared":
        return (1 - s) ** 2 * h.mean_loss(z)
    if name not in ("logistic", "softmax"):
        return _by_newton(h, z, s)
    # The divergence from the model's probabilities of their mixture with the label.
    losses = h.loss.value(z, y)
    wrong = -np.expm1(-losses)
    right = 1 - s * wrong
    return max(0.0, float(h.shares @ (xlogy(right, right) + right * losses + wrong * xlogy(s, s))))


def _by_newton(h: Definition, z: Floats, s: float) -> float:
    """L*(su) is attained where ∇L = su. It is taken as infinite if no such point is found."""
    loss, y, moved = h.loss, h.targets, z
    wanted = s * loss.gradient(z, y)
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            excess, hessian = loss.gradient(moved, y) - wanted, loss.hessian(moved, y)
            if not (np.isfinite(excess).all() and np.isfinite(hessian).all()):
                break
            if abs(excess).max() <= _SETTLED * max(1.0, abs(wanted).max()):
                linear = (wanted * (z - moved)).reshape(len(z), -1).sum(axis=1)
                return max(
                    0.0, float(h.shares @ (loss.value(z, y) - loss.value(moved, y) - linear))
                )
            if hessian.ndim == 3:
                moved = moved - np.einsum("ikl,il->ik", np.linalg.pinv(hessian, 1e-12), excess)
            else:
                moved = moved - np.where(excess == 0, 0.0, excess / hessian)
    return math.inf
