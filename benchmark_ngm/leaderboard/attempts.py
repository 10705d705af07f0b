"""How one entry fared on one task: what the target cost, or how far it got and what stopped it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmark_ngm.analysis.curves import (
    NOT_CERTIFIED,
    REACHED,
    accuracy,
    cost,
    median_cost,
    median_outcome,
    outcome,
)
from benchmark_ngm.analysis.optimum import Optimum
from benchmark_ngm.analysis.runs import Run
from benchmark_ngm.leaderboard.submission import ERROR, KEY, Submission
from benchmark_ngm.leaderboard.suite import SEEDS, TARGET, Suite
from benchmark_ngm.leaderboard.verify import is_counted

AXES = ("passes", "work", "epochs", "time")
#: A count that is a sum of fractions may pass its budget by this much round-off.
_ROUND_OFF = 1e-9
#: The words for stop reasons. Any other is shown as it is stored.
_ENDINGS = {
    **dict.fromkeys(("timeout", "max_seconds"), "out of time"),
    **dict.fromkeys(("converged", "finished"), "stopped by itself"),
    "max_runs": "out of solves",
    "other_optimum": "found another optimum",
    ERROR: "raised an error",
}


@dataclass(frozen=True)
class TaskAttempt:
    #: Medians over seeds. Infinity for a failure, and NaN where there is no such counter.
    costs: dict[str, float]
    #: The median seed's least (h − h*)/(h(0) − h*) within the budget. Infinity if it has none.
    accuracy: float
    #: Those of the target that it gained, and none if it skipped or diverged.
    digits: float
    #: What stopped the median seed short of the target. It is empty if the task is solved.
    ending: str = ""


def attempt(entry: Submission, index: int, target: float) -> TaskAttempt:
    if absence := entry.why_absent(index):
        costs = {axis: math.inf if counts(entry, axis) else math.nan for axis in AXES}
        return TaskAttempt(costs, math.inf, 0.0, _ENDINGS.get(absence, absence))
    optimum = entry.optimum(index)
    whole = seed_runs(entry, index)
    runs = [_within_budget(entry.suite, run) for run in whole]
    costs = {axis: median_cost(runs, target, axis, optimum) for axis in AXES}
    accuracies = [accuracy(run, optimum) for run in runs]
    middle = int(np.argsort(accuracies, kind="stable")[len(runs) // 2])
    reached = accuracies[middle]
    found = median_outcome(runs, target, optimum)
    if found == REACHED:
        return TaskAttempt(costs, reached, -math.log10(target))
    digits = math.log10(1 / np.clip(reached, target, 1))
    if found == NOT_CERTIFIED:
        return TaskAttempt(costs, reached, digits, NOT_CERTIFIED)
    return TaskAttempt(costs, reached, digits, _ending(entry.suite, whole[middle], target, optimum))


def counts(entry: Submission, axis: str) -> bool:
    """Whether the entry has this counter. A library has only its time."""
    curves = entry.curves
    return axis in curves and not np.isnan(curves[axis].to_numpy()[curves.baseline == 0]).all()


def seed_runs(entry: Submission, index: int) -> list[Run]:
    """A run for each seed, from the start of the curve.

    A library's later seeds repeat only the solves near the end of the first seed's search, so
    they borrow its cheaper ones. None of those meets the target, so no cost changes.
    """
    first, *later = (entry.runs[False, index, seed] for seed in SEEDS)
    if is_counted(first):
        return [first, *later]
    goal = entry.optimum(index).surely_within(TARGET)
    value, budget, time = (first.points[n].to_numpy() for n in ("value", "budget", "time"))

    def filled(run: Run) -> Run:
        is_new = np.isfinite(budget) & ~np.isin(budget, run.points["budget"])
        is_borrowed = is_new & (value > goal) & (time < run.points["time"].max())
        if not is_borrowed.any():
            return run
        points = pd.concat([run.points, first.points[is_borrowed]], ignore_index=True)
        return replace(run, points=points)

    return [first, *map(filled, later)]


def _within_budget(suite: Suite, run: Run) -> Run:
    is_over = _is_late(suite, run) | _is_over_count(suite, run)
    is_over[0] = False  # The start costs nothing, whatever tolerance a library was given there.
    return replace(run, points=run.points[~is_over]) if is_over.any() else run


def _is_late(suite: Suite, run: Run) -> NDArray[np.bool_]:
    """For each point. Where passes are the only budget, a slow machine fails no counted run."""
    is_untimed = suite.max_seconds is None and suite.max_passes is not None and is_counted(run)
    return run.points["time"].to_numpy() > (math.inf if is_untimed else suite.time_limit)


def _is_over_count(suite: Suite, run: Run) -> NDArray[np.bool_]:
    """For each point."""
    epochs, passes, budget = (run.points[n].to_numpy() for n in ("epochs", "passes", "budget"))
    if not is_counted(run):  # A tolerance is never as large as the limit.
        return budget > suite.max_iterations
    if suite.max_passes is not None:
        return (passes > suite.max_passes + _ROUND_OFF) | (epochs > suite.max_epochs + _ROUND_OFF)
    # Under a budget in epochs, the iteration that crosses it still counts.
    return epochs > epochs[epochs >= suite.max_epochs].min(initial=math.inf)


def _ending(suite: Suite, run: Run, target: float, optimum: Optimum) -> str:
    reason = run.stop_reason
    if outcome(run, target, optimum) == REACHED:  # It got there, but past the budget.
        reason = (
            "timeout" if cost(run, target, "time", optimum) > suite.time_limit else "max_passes"
        )
    if reason not in ("max_passes", "max_epochs"):
        return _ENDINGS.get(reason, reason)
    if not is_counted(run):
        return "out of iterations"
    return "out of epochs" if suite.max_passes is None else "out of passes"


def baseline_time(entry: Submission, index: int) -> float:
    runs = [entry.runs[True, index, seed] for seed in SEEDS]
    return median_cost(runs, TARGET, "time", entry.optimum(index))


def seconds_spent(entry: Submission) -> float:
    """In the solvers, over all of its runs. Each point of a library is a whole solve."""
    is_solve = entry.curves.passes.isna()
    return entry.curves.time[is_solve].sum() + entry.curves[~is_solve].groupby(KEY).time.max().sum()
