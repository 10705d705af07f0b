"""The curves behind benchopt's plots and the report's figures, and the cost of a target."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmark_ngm.analysis.runs import Optimum, Run

TARGETS = (1e-4, 1e-8)
ROUND_OFF = 1e-16
LABELS = {
    "suboptimality": "h − h*",
    "grad_norm": "‖∇h‖",
    "value": "objective h",
    "batch_size": "batch size",
    "damping": "damping λ",
    "epochs": "epochs",
    "passes": "passes",
    "time": "seconds",
    "iteration": "iterations",
}


@dataclass(frozen=True)
class Curve:
    """The median over repetitions, and their least and greatest values."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def curve(runs: list[Run], metric: str, axis: str, optimum: Optimum) -> Curve | None:
    """None if these runs have no such counter."""
    lines = [line for run in runs if len(line := _line(run, metric, axis, optimum))]
    if not lines:
        return None
    # Repetitions put their points at different places. Read them all at the median places,
    # between their own points on the log scale. A run that has ended keeps its last value.
    places = pd.DataFrame([pd.Series(line.index) for line in lines]).ffill(axis=1).median()
    x = np.unique([*places, max(line.index[-1] for line in lines)])
    ys = np.exp([np.interp(x, line.index, np.log(line)) for line in lines])
    return Curve(x, np.median(ys, axis=0), ys.min(axis=0), ys.max(axis=0))


def _line(run: Run, metric: str, axis: str, optimum: Optimum) -> pd.Series:
    points = run.points.iloc[1:] if axis == "time" else run.points  # Time is on a log scale.
    y = points.value - optimum.low if metric == "suboptimality" else points[metric]
    kept = np.isfinite(y) & np.isfinite(points[axis])
    return y[kept].clip(lower=ROUND_OFF).groupby(points[axis][kept]).last()


def cost(run: Run, target: float, axis: str, optimum: Optimum) -> float:
    """Epochs, passes or seconds until (h − h*)/(h(0) − h*) <= target.

    Infinity for a run that fails, and NaN for one that has no such counter.
    """
    points = run.points
    if points[axis].isna().all():
        return math.nan
    reached = points[points.value - optimum.low <= target * (math.log(2) - optimum.low)]
    if run.stop_reason == "diverged" or reached.empty:
        return math.inf
    return float(reached[axis].iloc[0])


def median_cost(runs: list[Run], target: float, axis: str, optimum: Optimum) -> float:
    return float(np.median([cost(run, target, axis, optimum) for run in runs]))


def looseness(optimum: Optimum) -> str:
    """What a plot must say when no run has pinned h* down."""
    return f"h* is known only to {optimum.high - optimum.low:.0e}" if optimum.is_loose else ""
