"""A batch's outputs and targets as Torch's users give them, in the form that a loss takes.

The outputs tell the number of classes, so a batch need not hold them all.
"""

from typing import Any

import torch
from torch import Tensor

from benchmark_ngm.backends import Backend
from benchmark_ngm.errors import InputError
from benchmark_ngm.problem.labels import Definition, Labels
from benchmark_ngm.problem.losses import Bernoulli, Loss, built_in_name, declared_targets

_SUM_ERROR = 1e-3  # In a row of probabilities.


def labelled(backend: Backend, loss: Loss, z: Tensor, given: Any) -> tuple[Tensor, Labels]:
    name, y = built_in_name(loss), torch.as_tensor(given, device=z.device).detach()
    if not (z.ndim and y.ndim and len(z) == len(y) > 0):
        raise InputError(f"{_shapes(z, y)} They need the same number of rows, and one or more.")
    if y.is_floating_point() and not y.sum().isfinite():
        raise FloatingPointError("a target is not finite")
    z = z.to(backend.y.dtype)  # Under autocast it is narrower.
    if name == "softmax":
        y = _distributions(z, y)
    else:
        takes_classes = not name and declared_targets(loss) == "classes"
        z = z.reshape(len(z), -1).squeeze(1)
        y = _classes(z, y) if takes_classes else _like(z, y)
    if name == "logistic":
        loss, y = Bernoulli(), _probabilities(y)
    return z, Labels(backend, Definition(backend, loss, z[0].numel()), y)


def _shapes(z: Tensor, y: Tensor) -> str:
    return f"the outputs have shape {tuple(z.shape)}, and the targets {tuple(y.shape)}."


def _like(z: Tensor, y: Tensor) -> Tensor:
    if y.numel() != z.numel():
        advice = "This loss needs a target for each output. For classes, use loss='softmax'."
        raise InputError(f"{_shapes(z, y)} {advice}")
    return y.reshape(z.shape).to(z.dtype)


def _probabilities(y: Tensor) -> Tensor:
    if not (((y >= 0) & (y <= 1)).all() or (y.abs() == 1).all()):
        raise InputError("loss='logistic' needs targets from 0 to 1, or labels ±1.")
    return y.clip(0)


def _classes(z: Tensor, y: Tensor) -> Tensor:
    """For a user's loss: ±1 for one output, and one-hot rows for more."""
    return 2 * _probabilities(_like(z, y)) - 1 if z.ndim == 1 else _distributions(z, y)


def _distributions(z: Tensor, y: Tensor) -> Tensor:
    if z.ndim != 2 or z.shape[1] < 2 or not (y.shape == z.shape or y.numel() == len(z)):
        advice = "This loss needs outputs of shape (rows, classes), and a class for each row."
        raise InputError(f"{_shapes(z, y)} {advice}")
    if y.shape == z.shape:
        if (y < 0).any() or ((y.sum(1) - 1).abs() > _SUM_ERROR).any():
            raise InputError("each row of targets must hold probabilities that add up to 1.")
        return y.to(z.dtype)
    hot = y.reshape(-1, 1) == torch.arange(z.shape[1], device=z.device)
    if not (known := hot.any(1)).all():
        raise InputError(
            f"a target is {y.reshape(-1)[~known][0].item()}, but {z.shape[1]} outputs stand for "
            f"the classes 0 to {z.shape[1] - 1}."
        )
    return hot.to(z.dtype)
