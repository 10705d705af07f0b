"""The metrics of a θ, in float64, from plain NumPy and SciPy: no solver shares this code."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from benchmark_ngm.data.arrays import Data
from benchmark_ngm.errors import InputError
from benchmark_ngm.threads import blas_threads


def judge(data: Data, nu: float, theta: Any) -> dict[str, float]:
    X, y = data.train.X, data.train.y
    theta = np.asarray(theta, dtype=np.float64).ravel()
    if len(theta) != X.shape[1]:
        raise InputError(f"theta has {len(theta)} entries, but the data has {X.shape[1]} columns.")
    # A diverged θ gives NaN or infinity, which the stopping rule then reports.
    with blas_threads(), np.errstate(all="ignore"):
        margins = y * (X @ theta)
        grad = X.T @ (-y * expit(-margins)) / len(y) + nu * theta
        metrics = {
            "value": _mean_loss(margins) + nu / 2 * float(theta @ theta),
            "grad_norm": math.sqrt(grad @ grad),
            "gap": float(grad @ grad) / (2 * nu),  # Bounds h − h*, since h is ν-strongly convex.
            "test_loss": math.nan,
            "test_error": math.nan,
        }
        if data.test is not None:
            margins = data.test.y * (data.test.X @ theta)
            metrics["test_loss"] = _mean_loss(margins)
            # A margin of 0 is a coin toss.
            metrics["test_error"] = float(np.mean(1 - np.sign(margins)) / 2)
    return metrics


def _mean_loss(margins: Any) -> float:
    return float(np.mean(np.log1p(np.exp(-abs(margins))) + np.maximum(-margins, 0.0)))
