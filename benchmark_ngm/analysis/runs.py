"""From benchopt's table, with one row a point, to runs."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from benchmark_ngm.errors import InputError
from benchmark_ngm.provenance import RESULTS_FORMAT

METRICS = ("value", "grad_norm", "gap", "iteration", "epochs", "passes", "batch_size", "damping")
ABOUT = ("project_version", "project_commit", "library_versions", "solver_hash", "code_hash")
_HARDWARE = ["system-processor", "system-cpus", "system-ram (GB)", "platform", "threads", "device"]
_NAMES = ["dataset_name", "objective_name", "solver_name", "base_seed", "idx_rep"]
_NEEDED = [*_NAMES, "results_format", "time", "stop_val", *(f"objective_{m}" for m in METRICS)]


@dataclass(frozen=True, order=True)
class Task:
    dataset: str
    objective: str
    checksum: str = ""
    nu: float = math.inf


@dataclass(frozen=True, order=True)
class Series:
    """The runs that may be drawn as one curve: one solver, one machine, one version of the code."""

    solver: str
    machine: str = ""
    code: str = ""


@dataclass(frozen=True)
class Run:
    task: Task
    series: Series
    seed: tuple[int, int]  # benchopt's base seed, and the repetition.
    points: pd.DataFrame  # `time` and the METRICS, in the order of the run.
    stop_reason: str
    about: dict[str, str] = field(default_factory=dict)


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """The runs of several files. One that a cache has served into two of them counts once."""
    runs: dict[Any, Run] = {}
    for path in paths:
        try:
            # Not benchopt's reader, which unpickles some cells.
            found = runs_of(pd.read_parquet(path))
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"{path}: not a readable parquet file: {error}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        runs |= {(r.task, r.series, r.seed, r.points.time.to_numpy().tobytes()): r for r in found}
    return list(runs.values())


def runs_of(table: pd.DataFrame) -> list[Run]:
    if missing := [column for column in _NEEDED if column not in table]:
        raise InputError(f"not a result of this benchmark: it has no column {missing[0]!r}.")
    if table.results_format.max() > RESULTS_FORMAT:
        raise InputError("it has a newer results format than this release reads. Upgrade.")
    # A solver with a stopping criterion of its own leaves these out.
    table = table.assign(**{c: "" for c in ("solver_hash", "device") if c not in table})
    keys = [*_NAMES, *_HARDWARE, "data_checksum", "nu", "code_hash", "solver_hash"]
    runs = []
    for _, rows in table.groupby(keys, dropna=False, sort=False):
        last = rows.iloc[-1]
        text = last.where(last.notna(), "")
        points = rows[["time", *(f"objective_{m}" for m in METRICS)]].astype(float)
        runs.append(
            Run(
                Task(last.dataset_name, last.objective_name, last.data_checksum, float(last.nu)),
                Series(last.solver_name, _machine(text), f"{text.code_hash}/{text.solver_hash}"),
                (int(last.base_seed), int(last.idx_rep)),
                points.set_axis(["time", *METRICS], axis=1).reset_index(drop=True),
                text.stop_reason or "not recorded",
                {name: str(text[name]) for name in (*ABOUT, "threads", "device", "file_solver")},
            )
        )
    return runs


def _machine(row: pd.Series) -> str:
    """All that benchopt knows of the host. The device is the solver's choice, not the machine's."""
    processor, cpus, memory, system, threads, _ = row[_HARDWARE]
    gpu = f", {row['version-cuda']}" if row.get("version-cuda") else ""
    return f"{processor}, {threads} threads of {cpus} CPUs, {memory} GB, {system}{gpu}"


def grouped(runs: Iterable[Run]) -> dict[Task, dict[Series, list[Run]]]:
    groups: dict[Task, dict[Series, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: (run.task, run.series, run.seed)):
        groups[run.task][run.series].append(run)
    return {task: dict(series) for task, series in groups.items()}


@dataclass(frozen=True)
class Optimum:
    """low <= h* <= high."""

    low: float
    high: float

    @property
    def is_loose(self) -> bool:
        return self.high - self.low > 1e-12


def optima(runs: list[Run]) -> dict[Task, Optimum]:
    """No curve is measured against itself: value − gap bounds h* from below, whoever reached it."""
    lows: dict[Any, float] = defaultdict(float)
    highs: dict[Any, float] = defaultdict(lambda: math.log(2))
    for run in runs:
        problem = run.task.checksum, run.task.nu
        points = run.points[np.isfinite(run.points.value) & np.isfinite(run.points.gap)]
        # Far from the optimum both terms are huge, and their difference is round-off.
        points = points[points.value <= 1]
        lows[problem] = max([lows[problem], *(points.value - points.gap)])
        highs[problem] = min([highs[problem], *points.value])
    return {
        task: Optimum(lows[task.checksum, task.nu], highs[task.checksum, task.nu])
        for task in {run.task for run in runs}
    }
