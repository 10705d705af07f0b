"""The report: figures, costs to each target, and an account of every run that went wrong."""

import math
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from benchmark_ngm.analysis import figures
from benchmark_ngm.analysis.curves import TARGETS, cost, looseness, median_cost
from benchmark_ngm.analysis.labels import machine_names, series_labels, short_name, task_labels
from benchmark_ngm.analysis.page import Section, write_page
from benchmark_ngm.analysis.runs import ABOUT, Optimum, Run, Task, grouped, optima
from benchmark_ngm.analysis.tables import Cell, Table

#: Dataset, objective, solver and repetition.
Planned = tuple[str, str, str, int]
Optima = dict[Task, Optimum]
_AXES = {"epochs": "epochs", "passes": "passes", "time": "seconds"}
_FIGURES = (
    ("suboptimality", "epochs", "Suboptimality against epochs"),
    ("suboptimality", "passes", "Suboptimality against passes"),
    ("suboptimality", "time", "Suboptimality against time"),
    ("value", "epochs", "Objective against epochs"),
    ("grad_norm", "iteration", "Gradient norm against iterations"),
    ("batch_size", "iteration", "Batch size"),
    ("damping", "iteration", "Damping"),
)
_LEAD = (
    "Lines are medians over seeds, and bands span the least to the greatest. h* is the certified "
    "lower bound from all runs of a problem. An epoch is N gradient samples; a pass is N rows read "
    "for any purpose. Libraries have no counters, and appear against time only."
)


def write_report(runs: list[Run], folder: Path, planned: Iterable[Planned] = ()) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    bounds, sections = optima(runs), []
    for metric, axis, title in _FIGURES:
        if figure := figures.curve_figure(runs, bounds, metric, axis):
            figures.save(figure, folder, f"{metric}-{axis}")
            sections.append(Section(title, figure=f"{metric}-{axis}"))

    labels = series_labels(run.series for run in runs)
    figures.save(figures.profile_figure(_profiles(runs, bounds), labels), folder, "profiles")
    text = "To relative suboptimality 1e-8. A failed or missing run counts as infinitely costly."
    sections.append(Section("Performance profiles", text, figure="profiles"))

    costs = cost_table(runs, bounds)
    (folder / "targets.csv").write_text(costs.csv(), encoding="utf-8")
    (folder / "targets.tex").write_text(costs.latex(), encoding="utf-8")
    text = "Medians over seeds, to (h − h*)/(h(0) − h*). ∞: not reached. –: no such counter."
    files = ["targets.csv", "targets.tex"]
    sections.append(Section("Cost to each target", text, table=costs, files=files))

    troubles = trouble_table(runs, bounds, planned)
    text = "" if troubles.rows else "None."
    text += (
        "" if planned else " A solver that left no row in any file is listed only with --config."
    )
    sections.append(Section("Failed, diverged, timed out or missing", text, table=troubles))
    sections.append(Section("Versions and hardware", table=_versions(runs)))
    sections.append(Section("Problems", table=_problems(bounds)))
    return write_page(folder, "L2-regularized logistic regression", _LEAD, sections)


def cost_table(runs: list[Run], bounds: Optima) -> Table:
    tasks, labels = task_labels(bounds), series_labels(run.series for run in runs)
    columns = [(target, axis) for target in TARGETS for axis in _AXES]
    names = [f"{_AXES[axis]} to 1e{math.log10(target):.0f}" for target, axis in columns]
    rows: list[list[Cell]] = [
        [
            tasks[task],
            labels[series],
            len(some),
            *(median_cost(some, target, axis, bounds[task]) for target, axis in columns),
        ]
        for task, by_series in grouped(runs).items()
        for series, some in by_series.items()
    ]
    return Table(["problem", "solver", "runs", *names], rows)


def _profiles(runs: list[Run], bounds: Optima) -> dict[str, pd.DataFrame]:
    def costs(some: list[Run], axis: str) -> pd.DataFrame:
        rows = [
            {s: median_cost(r, TARGETS[-1], axis, bounds[task]) for s, r in by_series.items()}
            for task, by_series in grouped(some).items()
        ]
        return pd.DataFrame(rows).dropna(axis=1, how="all")

    tables = {axis: costs(runs, axis) for axis in ("epochs", "passes")}
    machines = machine_names(run.series for run in runs)
    for machine, name in machines.items():  # Seconds do not compare across machines.
        title = f"seconds, {name}" if len(machines) > 1 else "seconds"
        tables[title] = costs([run for run in runs if run.series.machine == machine], "time")
    return {title: table for title, table in tables.items() if len(table.columns)}


def trouble_table(runs: list[Run], bounds: Optima, planned: Iterable[Planned] = ()) -> Table:
    tasks, labels = task_labels(bounds), series_labels(run.series for run in runs)
    found: dict[tuple[str, str, str], list[str]] = {}
    told = set()

    def add(task: str, solver: str, what: str, seed: tuple[int, int]) -> None:
        name = f"{seed[1]} (seed {seed[0]})" if seed[0] else str(seed[1])
        found.setdefault((task, solver, what), []).append(name)

    for task, by_series in grouped(runs).items():
        for series, label in labels.items():
            for run in by_series.get(series, []):
                if what := _trouble(run, bounds[task]):
                    add(tasks[task], label, what, run.seed)
            # A run is missing if its machine ran that task and seed for another solver.
            peers = [r for s in by_series if s.machine == series.machine for r in by_series[s]]
            own = {run.seed for run in peers if run.series.solver == series.solver}
            for seed in sorted({run.seed for run in peers} - own):
                add(tasks[task], label, "missing: skipped, raised an error, or not run", seed)
                told.add((task.dataset, task.objective, series.solver, seed[1]))

    told |= {(r.task.dataset, r.task.objective, r.series.solver, r.seed[1]) for r in runs}
    for dataset, objective, solver, repetition in sorted(set(planned) - told):
        (task_label,) = task_labels([Task(dataset, objective)]).values()
        add(task_label, short_name(solver), "missing: in the config, but no rows", (0, repetition))
    rows: list[list[Cell]] = [[*key, ", ".join(seeds)] for key, seeds in sorted(found.items())]
    return Table(["problem", "solver", "what happened", "repetitions"], rows)


def _trouble(run: Run, optimum: Optimum) -> str | None:
    if run.stop_reason == "diverged":
        return "diverged"
    reached = math.isfinite(cost(run, TARGETS[-1], "time", optimum))
    if run.stop_reason == "timeout":
        return f"timed out {'after' if reached else 'before'} reaching 1e-8"
    return None if reached else f"failed to reach 1e-8 (stopped by: {run.stop_reason})"


def _versions(runs: list[Run]) -> Table:
    machines = machine_names(run.series for run in runs)
    rows = {
        (machines[r.series.machine], r.series.machine, *(r.about[name] for name in ABOUT[:3]))
        for r in runs
    }
    header = ["machine", "hardware", "version", "commit", "libraries"]
    return Table(header, [list(row) for row in sorted(rows)])


def _problems(bounds: Optima) -> Table:
    rows: list[list[Cell]] = [
        [
            label,
            task.dataset,
            task.checksum[:12],
            f"{bounds[task].low:.15f}",
            looseness(bounds[task]),
        ]
        for task, label in task_labels(bounds).items()
    ]
    return Table(["problem", "dataset", "checksum", "lower bound on h*", "note"], rows)
