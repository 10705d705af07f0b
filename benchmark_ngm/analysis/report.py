"""The report: a folder of figures and tables, and a page that loads nothing from a network."""

import math
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from benchmark_ngm.analysis import figures, sensitivity, troubles
from benchmark_ngm.analysis.answer import answer_table, verdicts
from benchmark_ngm.analysis.charts import Chart, curve_charts, profile_charts
from benchmark_ngm.analysis.curves import WORK, looseness
from benchmark_ngm.analysis.explorer import explorer_data, script_files
from benchmark_ngm.analysis.labels import machine_names
from benchmark_ngm.analysis.latex import latex
from benchmark_ngm.analysis.runs import ABOUT
from benchmark_ngm.analysis.scores import score_table, scores_of
from benchmark_ngm.analysis.sheets import sheets_of
from benchmark_ngm.analysis.tables import Cell, Table
from benchmark_ngm.analysis.view import View
from benchmark_ngm.support.errors import InputError


def write_report(
    view: View,
    folder: Path,
    left_out: Sequence[troubles.LeftOut] = (),
    planned: Sequence[troubles.Planned] = (),
) -> tuple[Path, str]:
    """Returns the page, and a summary for a terminal."""
    charts, scores = _charts(view), scores_of(view)
    sheets, answers = sheets_of(view, scores), verdicts(view, scores)
    kept = sensitivity.kept_table(view)
    lists = {
        "Skipped": troubles.left_out_table(view, left_out, "skipped"),
        "Errors": troubles.left_out_table(view, left_out, "error"),
        "Missing": troubles.missing_table(view, left_out, planned),
        "Timeouts": troubles.shortfall_table(view, timed_out=True),
        "Shortfalls": troubles.shortfall_table(view, timed_out=False),
    }
    template = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = template.get_template("report.html").render(
        answers=answers,
        work=WORK if "work" in view.cost_axes else "",
        charts=charts,
        data=explorer_data(charts),
        sheets=sheets,
        kept=kept,
        rule=sensitivity.rule(view),
        lists=lists,
        seeds=_seeds(view),
        commands=_commands(view),
        versions=_versions(view),
        problems=_problems(view),
    )
    texts = {
        "targets.csv": score_table(view, scores).csv(),
        "targets.tex": latex(sheets),
        **({"tuning.csv": sensitivity.trial_table(view).csv()} if view.grids else {}),
        **{f"{chart.name}.csv": chart.table().csv() for chart in charts},
        **script_files(),
        "index.html": page,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for chart in charts:
        figures.save(figures.draw(chart, view.choices.width), folder, chart.name)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")

    summary = [f"{answer_table(answers).aligned()}\n{_seeds(view)}\n"]
    if view.choices.best:
        summary.insert(0, _tuning_summary(view, kept))
    if counts := [f"{title}: {len(t.rows)}." for title, t in lists.items() if t.rows]:
        summary.append(" ".join([*counts, "The page lists them.\n"]))
    if others := _other_figures(folder, charts):
        summary.append(f"Not from this report, and left in {folder}: {', '.join(others)}.\n")
    return folder / "index.html", "\n".join(summary)


def _other_figures(folder: Path, charts: list[Chart]) -> list[str]:
    """They stay, since a paper's figures may come from several reports in one folder."""
    drawn = {chart.name for chart in charts}
    return sorted(
        path.stem
        for path in folder.glob("*.pdf")
        if path.stem not in drawn and path.with_suffix(".csv").exists()
    )


def _seeds(view: View) -> str:
    counts = [len(runs) for by_series in view.groups.values() for runs in by_series.values()]
    if max(counts) == 1:
        return "Each result comes from 1 seed."
    fewer = f"{min(counts)} to " if min(counts) < max(counts) else ""
    return f"Each result is the median of {fewer}{max(counts)} seeds."


def _charts(view: View) -> list[Chart]:
    charts = curve_charts(view)
    for metric in view.choices.metrics:
        if not any(chart.name.startswith(f"{metric}-") for chart in charts):
            raise InputError(f"--metric {metric} has nothing to show. {_why_absent(view, metric)}")
    if not charts and view.choices.axes:
        raise InputError(
            "No run has a counter for --axis. A library is measured in time alone, and the "
            "results of older releases hold no work."
        )
    return charts + profile_charts(view) + sensitivity.sensitivity_charts(view)


def _why_absent(view: View, metric: str) -> str:
    def is_recorded(name: str) -> bool:
        return any(run.points[name].notna().any() for run in view.runs)

    if metric == "suboptimality" or is_recorded(metric):
        return "No run has it on these axes."
    if metric == "test_error" and is_recorded("test_loss"):
        return "The targets are real numbers, which have no error rate. Give --metric test_loss."
    return "No problem has a test split." if metric.startswith("test") else "No run records it."


def _tuning_summary(view: View, kept: Table) -> str:
    if not kept.rows:
        return "No method ran with several settings, so there was nothing to choose.\n"
    warnings = [
        f"Warning: the best setting of {method} on {problem} is on the grid's edge: {edges}.\n"
        for problem, method, _, _, edges in kept.rows
        if edges
    ]
    brief = Table(kept.header[:-1], [row[:-1] for row in kept.rows])
    return "".join([sensitivity.rule(view), "\n\n", brief.aligned(), *warnings])


def _commands(view: View) -> Table:
    commands = {run.about.get("command") or "not recorded" for run in view.runs}
    return Table(["command"], [[command] for command in sorted(commands)])


def _versions(view: View) -> Table:
    machines = machine_names(view.solvers)
    curves: dict[tuple[str, ...], set[str]] = {}
    for run in view.runs:
        machine = run.series.machine
        key = machines[machine], machine, *(run.about[name] for name in ABOUT[:3])
        curves.setdefault(key, set()).add(view.solvers[run.series])
    rows: list[list[Cell]] = [
        [*key, "; ".join(sorted(labels)) if len(curves) > 1 else "all"]
        for key, labels in sorted(curves.items())
    ]
    return Table(["machine", "hardware", "version", "commit", "libraries", "curves"], rows)


def _problems(view: View) -> Table:
    rows: list[list[Cell]] = []
    for task, by_series in view.groups.items():
        optimum = view.optima[task]
        notes = {run.about["data_notes"] for runs in by_series.values() for run in runs}
        note = "; ".join(filter(None, [looseness(optimum), *sorted(notes)]))
        low = "–" if math.isnan(optimum.low) else f"{optimum.low:.15f}"
        rows.append([view.problems[task], task.dataset, task.checksum[:12], low, note])
    return Table(["problem", "dataset", "checksum", "lower bound on h*", "note"], rows)
