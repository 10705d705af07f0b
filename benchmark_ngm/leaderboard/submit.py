"""From the results of a suite to a submission."""

import re
from pathlib import Path

import pandas as pd

from benchmark_ngm.analysis.labels import short_name
from benchmark_ngm.analysis.runs import Run
from benchmark_ngm.errors import InputError
from benchmark_ngm.leaderboard import submission as stored
from benchmark_ngm.leaderboard.submission import Submission
from benchmark_ngm.leaderboard.suite import BASELINE, SEEDS, Suite
from benchmark_ngm.leaderboard.verify import check


def prepare(runs: list[Run], suite: Suite, solver: str | None, name: str | None) -> Submission:
    solver = _choose_solver(runs, solver)
    name = name or re.sub(r"[^A-Za-z0-9._]+", "-", short_name(solver)).strip("-._")[:64]
    if not re.fullmatch(stored.NAME, name):
        raise InputError(f"The name {name!r} must be 1 to 64 letters, digits, '.', '_' or '-'.")
    chosen = _choose_runs(runs, suite, solver)
    own = [run for (baseline, _, _), run in chosen.items() if not baseline]
    if len({run.series.machine for run in chosen.values()}) > 1:
        raise InputError("The solver and its baseline must run on one machine, with equal threads.")
    checksums = [{r.task.checksum for k, r in chosen.items() if k[1] == i} for i in _indices(suite)]
    if len({run.series.code for run in own}) > 1 or any(len(found) > 1 for found in checksums):
        raise InputError("The code or the data changed between these runs. Run the suite again.")
    about = own[0].about
    if not about["solver_hash"]:
        raise InputError(f"{solver} must leave `stopping_criterion` to the benchmark.")
    curves = pd.concat(
        run.points.assign(baseline=int(baseline), task=task, seed=seed)
        for (baseline, task, seed), run in chosen.items()
    )[stored.COLUMNS]
    copied = ("solver_hash", "project_version", "project_commit", "library_versions", "device")
    header = stored.validated(
        {
            "format": stored.FORMAT,
            "suite": suite.id,
            "solver": solver,
            "solver_file": about["file_solver"],
            **{key: about[key] for key in copied},
            "hardware": own[0].series.machine,
            "threads": int(about["threads"]),
            "data_checksums": [found.pop() for found in checksums],
            "stop_reasons": {stored.run_id(*key): run.stop_reason for key, run in chosen.items()},
            "curves_sha256": stored.digest(stored.curves_text(curves)),
        }
    )
    submission = Submission(name, header, curves)
    if faults := check(submission):
        raise InputError("\n  ".join(["These results would not pass `verify`:", *faults]))
    return submission


def write(submission: Submission, submissions: Path, *, overwrite: bool) -> Path:
    folder = submissions / submission.suite.id / submission.name
    if folder.exists() and not overwrite:
        raise InputError(f"{folder} exists. Choose another --name, or replace it with --overwrite.")
    text = stored.curves_text(submission.curves)
    if len(text) > stored.MAX_BYTES:
        raise InputError(f"The curves take {len(text):,} bytes, past {stored.MAX_BYTES:,}.")
    folder.mkdir(parents=True, exist_ok=True)
    header = submission.header.model_dump_json(indent=1) + "\n"
    for name, content in ((stored.CURVES, text), (stored.HEADER, header)):
        (folder / name).write_text(content, encoding="utf-8", newline="\n")
    return folder


def _indices(suite: Suite) -> range:
    return range(len(suite.tasks))


def _choose_solver(runs: list[Run], wanted: str | None) -> str:
    names = sorted({run.series.solver for run in runs})
    if wanted is None:
        found = [name for name in names if name != BASELINE] or names
    else:
        found = [name for name in names if wanted in (name, short_name(name))]
        found = found or [name for name in names if name.partition("[")[0] == wanted]
    if len(found) != 1:
        listed = "".join(f"\n  {name}" for name in names)
        raise InputError(f"One setting serves all tasks. Choose it with --solver, from:{listed}")
    return found[0]


def _choose_runs(runs: list[Run], suite: Suite, solver: str) -> dict[tuple[bool, int, int], Run]:
    chosen, missing = {}, []
    for baseline, name in ((False, solver), (True, BASELINE)):
        for index in _indices(suite):
            task, absent = suite.task(index), []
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
            if absent:
                missing.append(f"{name} on {suite.label(index)}: seed {', '.join(absent)}")
    if missing:
        advice = f"Run configs/suite-{suite.name}.yml as it is, with -s L-BFGS beside your solver."
        lines = [f"The suite {suite.id} is incomplete. Missing:", *dict.fromkeys(missing)]
        raise InputError("\n  ".join(lines) + f"\n{advice}")
    return chosen
