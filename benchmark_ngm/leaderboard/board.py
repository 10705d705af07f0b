"""The ranking, as a static site and as Markdown."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark_ngm.analysis import figures
from benchmark_ngm.analysis.curves import TARGETS, cost
from benchmark_ngm.analysis.page import Section, write_page
from benchmark_ngm.analysis.profiles import areas
from benchmark_ngm.analysis.runs import Optimum, Run, Series
from benchmark_ngm.analysis.tables import Cell, Table
from benchmark_ngm.errors import InputError
from benchmark_ngm.leaderboard.submission import Submission
from benchmark_ngm.leaderboard.suite import SEEDS
from benchmark_ngm.leaderboard.verify import SLACK, certified

_LEAD = (
    "Each solver runs to relative suboptimality 1e-8, and a task's cost is the median over 3 "
    "seeds. The score is the area under the performance profile: 1 is best on every task, and a "
    "task that fails adds 0. Costs are geometric means over the tasks solved. Time is relative to "
    "L-BFGS on the entry's own machine."
)


def write_board(submissions: list[Submission], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    by_suite = defaultdict(list)
    for submission in submissions:
        by_suite[submission.suite.id].append(submission)
    ranks, details = [], []
    for suite, entries in sorted(by_suite.items()):
        costs = cost_tables(entries)
        rankings = _rankings(entries, costs)
        for title, table in rankings.items():
            ranks.append(Section(f"{suite}: by {title}", table=_ranked(table, costs)))
        series = {e.name: Series(e.header.solver, e.name) for e in entries}
        panels = {title: table.rename(columns=series) for title, table in rankings.items()}
        figure = figures.profile_figure(panels, {one: name for name, one in series.items()})
        figures.save(figure, folder, f"{suite}-profiles")
        details += [
            Section(f"{suite}: performance profiles", figure=f"{suite}-profiles"),
            Section(f"{suite}: each task", table=_by_task(entries, costs)),
            Section(f"{suite}: entries", table=_entries(entries)),
        ]
    tables = [f"## {s.title}\n\n{s.table.markdown()}" for s in ranks if s.table]
    markdown = "\n".join([f"# Leaderboard\n\n{_LEAD}\n", *tables])
    (folder / "leaderboard.md").write_text(markdown, encoding="utf-8")
    return write_page(folder, "benchmark_ngm leaderboard", _LEAD, ranks + details)


def cost_tables(entries: list[Submission]) -> dict[str, pd.DataFrame]:
    """Tasks by entries, for epochs, passes and relative time."""
    rows: dict[str, list[dict[str, float]]] = {"epochs": [], "passes": [], "time": []}
    for index in range(len(entries[0].suite.tasks)):
        optimum = _common_optimum(entries, index)
        for axis, table in rows.items():
            table.append({entry.name: _cost(entry, index, axis, optimum) for entry in entries})
    return {axis: pd.DataFrame(table) for axis, table in rows.items()}


def _common_optimum(entries: list[Submission], index: int) -> Optimum:
    """Where the suite pins neither the data nor h*, the entries must agree with each other."""
    checksums = {entry.header.data_checksums[index]: entry.name for entry in entries}
    where = f"{entries[0].suite.id}, {entries[0].suite.label(index)}"
    if len(checksums) > 1:
        raise InputError(f"{where}: {' and '.join(checksums.values())} ran on different data.")
    optimum = certified(entries, index)
    if optimum.high < optimum.low - SLACK:
        lowest = min(entries, key=lambda entry: certified([entry], index).high)
        raise InputError(f"{where}: {lowest.name} goes below another entry's certified optimum.")
    return optimum


def _cost(entry: Submission, index: int, axis: str, optimum: Optimum) -> float:
    def within_budget(run: Run) -> float:
        spent = cost(run, TARGETS[-1], axis, optimum)
        # The iteration that crosses the limit on epochs still counts.
        late = cost(run, TARGETS[-1], "time", optimum) > entry.suite.timeout
        over = (
            cost(run, TARGETS[-1], "epochs", optimum)
            > run.points.epochs[run.points.epochs >= entry.suite.max_epochs].min()
        )
        return math.inf if (late or over) and not math.isnan(spent) else spent

    own = float(np.median([within_budget(entry.runs[False, index, seed]) for seed in SEEDS]))
    if axis != "time":
        return own
    # A baseline that misses the target stands at the time it spent on trying.
    baselines = [entry.runs[True, index, seed] for seed in SEEDS]
    times = [min(cost(r, TARGETS[-1], "time", optimum), r.points.time.max()) for r in baselines]
    return own / float(np.median(times))


def _rankings(entries: list[Submission], costs: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    on_cpu = [entry.name for entry in entries if entry.header.device == "cpu"]
    tables = {
        "passes": costs["passes"].dropna(axis=1, how="all"),
        "time, CPU": costs["time"][on_cpu],
        "time, GPU": costs["time"].drop(columns=on_cpu),
    }
    return {title: table for title, table in tables.items() if len(table.columns)}


def _ranked(table: pd.DataFrame, costs: dict[str, pd.DataFrame]) -> Table:
    def typical(column: pd.Series) -> float:
        solved = column[np.isfinite(column)].clip(lower=1e-12)
        return float(np.exp(np.log(solved).mean()) if len(solved) else column.max())

    scores = areas(table).sort_values(ascending=False, kind="stable")
    rows: list[list[Cell]] = [
        [
            1 + int((scores > score).sum()),
            str(name),
            float(score),
            f"{np.isfinite(table[name]).sum()} of {len(table)}",
            *(typical(costs[axis][name]) for axis in ("passes", "epochs", "time")),
        ]
        for name, score in scores.items()
    ]
    return Table(["rank", "entry", "score", "solved", "passes", "epochs", "time / L-BFGS"], rows)


def _by_task(entries: list[Submission], costs: dict[str, pd.DataFrame]) -> Table:
    suite = entries[0].suite
    rows: list[list[Cell]] = [
        [suite.label(index), entry.name]
        + [float(costs[axis][entry.name][index]) for axis in ("passes", "epochs", "time")]
        for index in range(len(suite.tasks))
        for entry in entries
    ]
    return Table(["task", "entry", "passes", "epochs", "time / L-BFGS"], rows)


def _entries(entries: list[Submission]) -> Table:
    rows: list[list[Cell]] = [
        [e.name, h.solver, h.device, h.hardware, h.project_commit[:12], h.library_versions]
        for e in entries
        for h in [e.header]
    ]
    return Table(["entry", "solver", "device", "hardware", "commit", "libraries"], rows)
