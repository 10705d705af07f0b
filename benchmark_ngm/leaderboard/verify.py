"""Checks of a submission's content: against its suite, and against a new run."""

import math
from itertools import product
from pathlib import Path

import numpy as np

from benchmark_ngm.analysis.runs import Optimum, Run, optima, runs_of
from benchmark_ngm.errors import InputError
from benchmark_ngm.leaderboard.submission import Submission
from benchmark_ngm.leaderboard.suite import BASELINE, SEEDS
from benchmark_ngm.provenance import source_hash

SLACK = 1e-13  # Round-off in h, on any machine.
# Another processor or thread count rounds differently, and iterations amplify that.
_RERUN_SHARE = 1e-2  # Of the suboptimality.
_RERUN_PASSES = 2e-2  # A long inner solve can stop a step sooner or later.
_RERUN_DOWN_TO = 1e-8  # The target: later points decide no rank.


def certified(submissions: list[Submission], index: int) -> Optimum:
    """The suite's h*. Where it has none, the bounds that these submissions' gradients give."""
    known = submissions[0].suite.tasks[index].optimum
    if known is not None:
        return Optimum(known, known)
    runs = [run for s in submissions for key, run in s.runs.items() if key[1] == index]
    return optima(runs)[runs[0].task] if runs else Optimum(0.0, math.log(2))


def check(submission: Submission) -> list[str]:
    """What is wrong with it. Runs no code of the submitter's."""
    suite, faults = submission.suite, []
    for index, task in enumerate(suite.tasks):
        if task.checksum not in (None, submission.header.data_checksums[index]):
            faults.append(f"{suite.label(index)}: the data's checksum is not the suite's")
        optimum = certified([submission], index)
        for key in product((False, True), [index], SEEDS):
            run = submission.runs.get(key)
            if fault := "the run is missing" if run is None else _fault(run, optimum):
                faults.append(f"{_where(submission, key)}: {fault}")
    return faults


def _where(submission: Submission, key: tuple[bool, int, int]) -> str:
    return f"{'baseline, ' * key[0]}{submission.suite.label(key[1])}, seed {key[2]}"


def _fault(run: Run, optimum: Optimum) -> str | None:
    points = run.points
    value, moved = points.value, points.value != points.value.iloc[0]
    if not abs(value.iloc[0] - math.log(2)) <= SLACK:
        return "the curve does not start at θ = 0"
    if value.min() < optimum.low - SLACK:
        return f"the value {value.min():.15g} is below the certified optimum {optimum.low:.15g}"
    # grad_norm is stored to six digits.
    if ((value <= 1) & (value - 1.0001 * points.gap > optimum.high + SLACK)).any():
        return "a gradient norm is too small for its value"
    if not (np.isfinite(points.time) & (points.time > 0)).all():
        return "a time is not a positive number"
    for name in ("epochs", "passes"):
        counter = points[name]
        if counter.isna().all():
            continue
        if not (np.isfinite(counter).all() and counter.is_monotonic_increasing and counter[0] >= 0):
            return f"{name} must be finite, and never fall"
        if name == "passes" and (counter[moved] <= 0).any():
            return "θ moves before any row is read"
    if (points.passes < points.epochs).any():
        return "there are fewer passes than epochs"
    return None


def rerun(submission: Submission, benchmark: Path) -> list[str]:
    """Run the suite again from its seeds. This runs the solver's file in `benchmark`."""
    from benchmark_ngm.plugin.driving import run_quietly

    header, suite = submission.header, submission.suite
    source = benchmark / header.solver_file
    if not source.is_file() or source_hash(source) != header.solver_hash:
        return [
            f"{source} is absent, or is not the file that made these curves "
            f"(they come from commit {header.project_commit})"
        ]
    if any(sign in header.solver.partition("[")[0] for sign in "*/\\") or ".py" in header.solver:
        raise InputError(f"{header.solver!r} is not the name of one solver")
    faults = []
    for index in range(len(suite.tasks)):
        task, solvers = suite.task(index), list(dict.fromkeys([header.solver, BASELINE]))
        # This machine may be slower than the submitter's.
        table = run_quietly(
            benchmark, task.dataset, task.objective, solvers, len(SEEDS), 4 * suite.timeout
        )
        fresh = {(r.series.solver, r.seed): r for r in ([] if table is None else runs_of(table))}
        for key in product((False, True), [index], SEEDS):
            run = submission.runs[key]
            again = fresh.get((run.series.solver, run.seed))
            if again is None:
                fault: str | None = "could not be run here: it skipped, or raised an error"
            elif not key[0] and again.about["solver_hash"] != header.solver_hash:
                fault = f"the solver of that name is not the one in {header.solver_file}"
            else:
                fault = _difference(run, again, certified([submission], index))
            if fault:
                faults.append(f"{_where(submission, key)}: {fault}")
    return faults


def _difference(run: Run, again: Run, optimum: Optimum) -> str | None:
    if again.task.checksum != run.task.checksum:
        return "the data here has another checksum"
    if again.stop_reason == "diverged" != run.stop_reason:
        return "it diverges when run again"
    # A timeout adds a last point wherever the clock happened to be.
    claimed, found = (
        r.points.iloc[:-1]
        if r.stop_reason == "timeout" and r.points.epochs.notna().any()
        else r.points
        for r in (run, again)
    )
    goal = optimum.low + _RERUN_DOWN_TO * (math.log(2) - optimum.low)
    reaches = (run.points.value <= goal).any()
    for k, point in enumerate(claimed.itertuples()):
        if k >= len(found):
            unproven = reaches or again.stop_reason != "timeout"
            return (
                f"run again, it ends after {k} points ({again.stop_reason})" if unproven else None
            )
        fresh = found.iloc[k]
        allowed = {"epochs": 1e-9, "passes": _RERUN_PASSES * np.nan_to_num(fresh.passes)}
        # How far the last step overshoots the target is round-off's doing, and decides no rank.
        if not (point.value <= goal and fresh.value <= goal):
            allowed["value"] = _RERUN_SHARE * abs(fresh.value - optimum.low) + SLACK
        for name, slack in allowed.items():
            ours, theirs = fresh[name], getattr(point, name)
            if not np.isclose(ours, theirs, rtol=0, atol=slack, equal_nan=True):
                return f"point {k} has {name} {theirs:.12g}, but run again it has {ours:.12g}"
        if point.value <= goal:
            return None
    if reaches and not (again.points.value <= goal).any():
        return "run again, it does not reach the target"
    return None
