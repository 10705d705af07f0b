"""From the results of a suite to a submission."""

import datetime
import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark_ngm.analysis.labels import short_name, solver_label
from benchmark_ngm.analysis.names import canonical_name
from benchmark_ngm.analysis.runs import Run, Task
from benchmark_ngm.analysis.troubles import LeftOut
from benchmark_ngm.leaderboard import submission as stored
from benchmark_ngm.leaderboard.submission import Credit, Key, Submission
from benchmark_ngm.leaderboard.suite import BASELINE, SEEDS, TARGET, Suite, SuiteTask, versions
from benchmark_ngm.leaderboard.verify import check, is_counted
from benchmark_ngm.support.errors import InputError


def credit_of(**given: str | None) -> Credit:
    """A text may come over several lines, and is stored on one."""
    fields = {key: " ".join((text or "").split()) or None for key, text in given.items()}
    return stored.validated(Credit, {**fields})


def suite_of(runs: list[Run], name: str) -> Suite:
    """The version of that suite which the results come from."""
    ran = {(run.task.dataset, run.task.objective) for run in runs}

    def shared(suite: Suite) -> int:
        return sum((t.dataset, t.objective) in ran for t in map(suite.task, suite.indices))

    return max(versions(name), key=shared)


def entry_name(solver: str, name: str | None) -> str:
    name = name or re.sub(r"[^A-Za-z0-9._]+", "-", short_name(solver)).strip("-._")[:64]
    if not re.fullmatch(stored.NAME, name):
        raise InputError(f"The name {name!r} must be 1 to 64 letters, digits, '.', '_' or '-'.")
    return name


def choose_solver(runs: list[Run], wanted: str | None = None) -> str:
    names = sorted({run.series.solver for run in runs})
    if wanted is None:
        found = [name for name in names if name != BASELINE] or names
    else:
        found = [n for n in names if canonical_name(wanted) in (n, short_name(n), solver_label(n))]
        found = found or [name for name in names if name.partition("[")[0] == wanted]
    if len(found) != 1:
        listed = "".join(f"\n  {name}" for name in names)
        raise InputError(f"One setting serves all tasks. Choose it with --solver, from:{listed}")
    return found[0]


def prepare(
    runs: list[Run],
    left_out: list[LeftOut],
    suite: Suite,
    solver: str,
    name: str,
    credit: Credit,
    *,
    skip_missing: bool,
) -> Submission:
    """With `skip_missing`, a task that nobody has run counts as one that the solver skips."""
    chosen = _choose_runs(runs, suite, solver, skip_missing)
    absences = [_absence(left_out, suite.task(index), solver) for index in suite.indices]
    if any(run.about["kernels"] == "numpy" for run in chosen.values()):
        raise InputError(
            "These results come from the NumPy back end, whose times are not ours. "
            "Run the suite again with the compiled core: see docs/installing.md."
        )
    own = [run for (baseline, _, _), run in chosen.items() if not baseline]
    if len({run.series.machine for run in chosen.values()}) > 1:
        raise InputError("All the runs must come from one machine, with equal threads.")
    checksums = [{r.task.checksum for k, r in chosen.items() if k[1] == i} for i in suite.indices]
    if len({run.series.code for run in own}) > 1 or any(len(found) > 1 for found in checksums):
        raise InputError("The code or the data changed between these runs. Run the suite again.")
    about = own[0].about
    if not about["solver_hash"]:
        raise InputError(f"{solver} must leave `stopping_criterion` to the benchmark.")
    chosen = {key: _repeatable(run, suite.tasks[key[1]]) for key, run in chosen.items()}
    curves = pd.concat(
        run.points.assign(baseline=int(baseline), task=task, seed=seed).assign(
            budget=np.nan if is_counted(run) else run.budgets
        )
        for (baseline, task, seed), run in chosen.items()
    )[stored.COLUMNS + stored.ADDED_COLUMNS].reset_index(drop=True)
    # The work of a torch module is unknown, although it is 0 before the first pass.
    if any(run.points.work.isna().any() for run in own):
        curves.loc[curves.baseline == 0, "work"] = np.nan
    plans = [run.about["plan"] if (run := chosen.get((False, i, 0))) else "" for i in suite.indices]
    copied = ("solver_hash", "project_version", "project_commit", "library_versions", "device")
    header = stored.validated(
        stored.Header,
        {
            "format": stored.FORMAT,
            "suite": suite.id,
            "solver": solver,
            "solver_file": about["file_solver"],
            **{key: about[key] for key in copied},
            "hardware": own[0].series.machine,
            "threads": int(about["threads"]),
            "data_checksums": [
                found.pop() if found else task.checksum
                for found, task in zip(checksums, suite.tasks, strict=True)
            ],
            "stop_reasons": {
                stored.run_id(*key): chosen[key].stop_reason if key in chosen else absences[key[1]]
                for key in product(suite.roles, suite.indices, SEEDS)
            },
            "curves_sha256": stored.digest(stored.curves_text(curves)),
            "date": datetime.datetime.now(datetime.UTC).date().isoformat(),
            "plans": plans if any(plans) else None,
            **credit.model_dump(),
        },
    )
    submission = Submission(name, header, curves)
    if faults := check(submission):
        raise InputError("\n  ".join(["These results would not pass `verify`:", *faults]))
    return submission


def free_folder(submissions: Path, suite: Suite, name: str, *, overwrite: bool) -> Path:
    folder = submissions / suite.id / name
    if folder.exists() and not overwrite:
        raise InputError(f"{folder} exists. Choose another --name, or replace it with --overwrite.")
    return folder


def write(submission: Submission, submissions: Path, *, overwrite: bool) -> Path:
    folder = free_folder(submissions, submission.suite, submission.name, overwrite=overwrite)
    text = stored.curves_text(submission.curves)
    if len(text) > stored.MAX_BYTES:
        raise InputError(f"The curves take {len(text):,} bytes, past {stored.MAX_BYTES:,}.")
    folder.mkdir(parents=True, exist_ok=True)
    header = submission.header.model_dump_json(indent=1, exclude_none=True) + "\n"
    for name, content in ((stored.CURVES, text), (stored.HEADER, header)):
        (folder / name).write_text(content, encoding="utf-8", newline="\n")
    return folder


def _absence(left_out: list[LeftOut], task: Task, solver: str) -> str:
    """The stop reason of the solver's runs on this task, should it have none."""
    error = (task.dataset, task.objective, solver, "error")
    return stored.ERROR if any(one[:4] == error for one in left_out) else stored.SKIPPED


def _repeatable(run: Run, task: SuiteTask) -> Run:
    """A counted run without the points that no second run could show.

    The clock places the last point of a timeout, and round-off decides those past the target.
    """
    if not is_counted(run):
        return run
    if run.stop_reason == "timeout" and len(run.points) > 1:
        run = replace(run, points=run.points.iloc[:-1])
    if task.pinned is None:  # The later points certify h*.
        return run
    hits = np.flatnonzero(run.points.value <= task.pinned.surely_within(TARGET))
    if len(hits) == 0:
        return run
    return replace(run, points=run.points.iloc[: hits[0] + 1], stop_reason="target")


def _choose_runs(runs: list[Run], suite: Suite, solver: str, skip_missing: bool) -> dict[Key, Run]:
    """A solver has skipped a task if it has no run there, where another has."""
    chosen, missing, ran = {}, [], {(run.task.dataset, run.task.objective) for run in runs}
    for baseline, index in product(suite.roles, suite.indices):
        name, task, absent = BASELINE if baseline else solver, suite.task(index), []
        for seed in SEEDS:
            wanted = (task.dataset, task.objective, name, (0, seed))
            found = [
                run
                for run in runs
                if (run.task.dataset, run.task.objective, run.series.solver, run.seed) == wanted
            ]
            if len(found) > 1:
                raise InputError(
                    f"{name} has {len(found)} runs of seed {seed} on {suite.label(index)}. "
                    "Give the results of one run of the suite."
                )
            if found:
                chosen[baseline, index, seed] = found[0]
            else:
                absent.append(str(seed))
        may_skip = not baseline and (skip_missing or (task.dataset, task.objective) in ran)
        if absent and not (may_skip and len(absent) == len(SEEDS)):
            missing.append(f"{name} on {suite.label(index)}: seed {', '.join(absent)}")
    if missing:
        configs = ", ".join(suite.config_files)
        lines = [f"The suite {suite.id} is incomplete. Missing:", *dict.fromkeys(missing)]
        advice = f"Run {configs} unchanged" + (
            ", with -s L-BFGS beside your solver."
            if suite.has_baseline
            else ". If your solver cannot take these tasks, give --skip-missing."
        )
        raise InputError("\n  ".join(lines) + f"\n{advice}")
    if all(baseline for baseline, _, _ in chosen):
        raise InputError(
            f"{solver} skipped every task of {suite.id}, or raised an error. "
            f"`benchopt run . --config {suite.config_files[0]}` with this solver says which."
        )
    return chosen
