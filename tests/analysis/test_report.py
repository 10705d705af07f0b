import json
import math
import re

import made_up_results
import numpy as np
import pandas as pd
import pytest
from common import ROOT, benchopt_run, cli, options, value_of
from made_up_results import LIBRARY, NASTY, STORED, report, results, rows_of
from numpy.testing import assert_allclose

from benchmark_ngm.analysis import troubles
from benchmark_ngm.analysis.curves import cost, curve, looseness
from benchmark_ngm.analysis.profiles import task_areas
from benchmark_ngm.analysis.runs import METRICS, Optimum, Run, Series, Task, optima, read_runs
from benchmark_ngm.analysis.scores import score_table, scores_of
from benchmark_ngm.analysis.tables import Table
from benchmark_ngm.analysis.view import Choices, view_of
from benchmark_ngm.data.bundled import load_bundled

TASK = Task("data", "objective", "checksum", 0.01)
BROKEN = """
from benchmark_ngm.plugin import MethodSolver

class Solver(MethodSolver):
    name = "Broken"
    parameters = {"way": ["skip", "raise"]}

    def unsuited(self, X):
        return "it <b>dislikes</b> this data" if self.way == "skip" else None

    def iterates(self, problem, rng):
        raise ZeroDivisionError
"""


def run_of(stop_reason="converged", **columns):
    points = pd.DataFrame(columns, dtype=float).reindex(columns=["time", *METRICS])
    return Run(TASK, Series("solver"), (0, 0), points, stop_reason)


def test_the_optimum_is_a_certified_bound_and_not_the_best_value():
    runs = [run_of(value=[0.6, 0.5], gap=[0.3, 0.1]), run_of(value=[0.55, np.nan], gap=[0.125, 0])]
    assert optima(runs)[TASK] == Optimum(pytest.approx(0.425), 0.5)
    assert "known only to" in looseness(optima(runs)[TASK])
    assert optima([run_of(value=[0.6], gap=[50])])[TASK].low == 0


def test_the_cost_of_a_target():
    columns = {"value": 0.5 + np.array([0.19, 1e-5, 3e-9, 1e-9]), "epochs": [0, 1, 2, 3]}
    run, optimum = run_of(**columns), Optimum(0.5, 0.5)
    assert [cost(run, t, "epochs", optimum) for t in (1e-4, 1e-8, 1e-12)] == [1, 3, math.inf]
    assert math.isnan(cost(run, 1e-4, "passes", optimum))
    assert cost(run_of("diverged", **columns), 1e-4, "epochs", optimum) == math.inf


def test_a_curve_is_the_median_and_the_range_over_seeds():
    runs = [run_of(grad_norm=[1, end], epochs=[0, 2]) for end in (1e-2, 1e-6)]
    runs.append(run_of(grad_norm=[1, 1e-4], epochs=[0, 1]))  # It has ended by epoch 2.
    found = curve(runs, "grad_norm", "epochs", Optimum(0, 0))
    assert_allclose([found.x, found.y], [[0, 2], [1, 1e-4]])
    assert_allclose([found.low, found.high], [[1, 1e-6], [1, 1e-2]])


def test_profile_areas_by_hand():
    costs = pd.DataFrame({"a": [1, 20, np.inf], "b": [10, 2, np.inf], "c": [1000, np.nan, np.inf]})
    assert_allclose(task_areas(costs).mean(), [(1 + 0.5) / 3, (0.5 + 1) / 3, 0])


def test_names_stay_text_in_markdown():
    table = Table(["name", "cost"], [[r"[a_b] & 50% $\x$ | <i>", math.inf]])
    assert r"| \[a\_b\] \& 50% \$\\x\$ \| \<i\> | ∞ |" in table.markdown()


@pytest.fixture(scope="module")
def real_run(make_clone):
    """The results of a run in which one solver skips, one raises, and a dataset is out of reach."""
    clone = make_clone()
    (clone / "solvers" / "broken.py").write_text(BROKEN)
    (clone / "datasets" / "absent.py").write_text(
        "from benchmark_ngm.support.errors import Unavailable\n"
        "from benchmark_ngm.plugin.dataset import LoadedDataset\n"
        "class Dataset(LoadedDataset):\n"
        "    name = 'Absent'\n"
        "    def load(self): raise Unavailable('no copy here')\n"
    )
    solvers = options("-s", "ARNGM-NumPy", "Broken", "sklearn[solver=newton-cholesky]")
    datasets = options("-d", "Bundled[dataset=digits]", "Absent")
    table, process = benchopt_run(clone, *solvers, *datasets, "-r", 2)
    assert table is not None, process.stdout
    return table, process.output


@pytest.mark.slow
def test_the_report_is_whole_and_tells_a_skip_from_an_error_and_a_gap(real_run, tmp_path):
    table = real_run[0].replace({"solver_name": {"sklearn[solver=newton-cholesky]": NASTY}})
    table = table[~((table.solver_name == NASTY) & (table.idx_rep == 1))]
    outcome = report(tmp_path, [table], "--config", ROOT / "configs" / "quickstart.yml")
    folder = tmp_path / "out"
    assert outcome.stdout == f"{folder / 'index.html'}\n"
    assert re.search(r"passes to 10⁻⁸ +ARNGM tuned", outcome.stderr)
    page = (folder / "index.html").read_text("utf-8")
    links = set(re.findall(r'(?:href|src)="([^#].*?)"', page))
    assert links == {path.name for path in folder.iterdir()} - {"index.html"}
    for name in ("suboptimality-time", "value-epochs", "damping-iteration", "profiles"):
        assert {f"{name}.pdf", f"{name}.png", f"{name}.csv"} <= links
    assert "<img src=x" not in page

    part = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL))
    assert "way = skip</td><td>it &lt;b&gt;dislikes" in part["skipped"]
    assert part["skipped"].count("no copy here") == 4
    assert re.findall(r"way = \w+", part["errors"]) == ["way = raise"]
    assert "Broken" not in part["missing"]
    assert "where other solvers have them</td><td>1<" in part["missing"]
    assert "STORM exponential</td><td>in the config, but no rows" in part["missing"]

    rows = rows_of(folder / "targets.csv")
    assert list(rows[0])[:9] == [
        *("problem", "solver", "runs", "epochs to 1e-4", "passes to 1e-4", "seconds to 1e-4"),
        *("epochs to 1e-8", "passes to 1e-8", "seconds to 1e-8"),
    ]
    assert rows[0]["solver"] == f"'{NASTY}"
    own = table[table.solver_name.str.startswith("ARNGM")]
    gaps = own.objective_value - own.objective_value.min()
    passes = own[gaps <= 1e-8 * gaps.max()].groupby("idx_rep").objective_passes.min().median()
    assert (rows[1]["solver"], float(rows[1]["passes to 1e-8"])) == ("ARNGM tuned", passes)


@pytest.mark.slow
def test_the_manuals_lines_load_each_runs_final_weights(real_run):
    table, path = real_run
    manual = (ROOT / "docs" / "report.md").read_text(encoding="utf-8")
    lines, found = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {}
    exec(lines.replace('"outputs/all-solvers.parquet"', repr(str(path))), found)
    names = ["dataset_name", "objective_name", "solver_name", "idx_rep"]
    last = table.groupby(names).objective_value.last().to_dict()
    data = load_bundled("digits")
    values = {key: value_of(data, 0.01, theta) for key, theta in found["weights"].items()}
    assert values == pytest.approx(last, rel=1e-12)


def test_work_is_a_cost_with_its_own_winner(tmp_path):
    heavy = results("Heavy", 1, objective_work=50 * np.arange(41.0))
    tables = [heavy, results("Light", 0.5), results("Library", 1, **LIBRARY)]
    outcome = report(tmp_path, tables, "--axis", "work", "--metric", "suboptimality")
    assert re.search(r"work to 10⁻⁸ +Light +48", outcome.stderr)
    folder = tmp_path / "out"
    costs = {row["solver"]: row["work to 1e-8"] for row in rows_of(folder / "targets.csv")}
    assert costs == {"Heavy": "400.0", "Library": "", "Light": "48.0"}
    assert {r["curve"] for r in rows_of(folder / "suboptimality-work.csv")} == {"Heavy", "Light"}
    assert "Work is the multiply-adds" in (folder / "index.html").read_text("utf-8")


def test_results_without_work_show_none():
    assert view_of(read_runs([STORED]), Choices()).cost_axes == ["epochs", "passes", "time"]


def test_each_way_to_fall_short_is_named():
    tables = [
        results("Done", 1),
        results("Late", 1, stop_reason="timeout"),
        results("Short", 0.1),
        results("Slow", 0.1, stop_reason="timeout"),
        results("Wild", -1),
        results("Loose", 1, "B", objective_optimum_low=0.2),
        results("Network", 0.1, "C", "hidden=4"),
    ]
    view = view_of(made_up_results.runs(*tables), Choices())
    late, others = (troubles.shortfall_table(view, timed_out=t).rows for t in (True, False))
    assert [row[1] for row in late] == ["Late", "Slow"]
    assert {solver: what.split(" (")[0] for _, solver, what, _ in late + others} == {
        "Late": "timed out after reaching 1e-8",
        "Short": "failed to reach 1e-8",
        "Slow": "timed out before reaching 1e-8",
        "Wild": "diverged",
        "Loose": "1e-8 not certified: h* is known too loosely",
    }


def test_a_skip_is_dropped_once_another_file_has_the_run_or_the_solver_is_not_shown():
    table = results("Here", 1)
    names = table.dataset_name.iloc[0], table.objective_name.iloc[0]
    skips = [troubles.LeftOut(*names, solver, "skipped", "why") for solver in ("Here", "Gone")]
    for choices, expected in ((Choices(), ["Gone"]), (Choices(solvers=["Here"]), [])):
        found = troubles.left_out_table(
            view_of(made_up_results.runs(table), choices), skips, "skipped"
        )
        assert [row[1] for row in found.rows] == expected


def test_an_error_is_listed_although_other_seeds_ran():
    (run,) = made_up_results.runs(results("Flaky", 1))
    error = troubles.LeftOut(run.task.dataset, run.task.objective, "Flaky", "error", "why")
    found = troubles.left_out_table(view_of([run], Choices()), [error], "error")
    assert found.rows == [["A, ν = 0.01", "Flaky", "why"]]


def test_machines_are_never_joined_and_a_cached_run_counts_once(tmp_path):
    other = tmp_path / "other.parquet"
    pd.read_parquet(STORED).assign(**{"system-processor": "Another"}).to_parquet(other)
    view = view_of(read_runs([STORED, STORED, other]), Choices())
    assert [row[1:3] for row in score_table(view, scores_of(view)).rows] == [
        ["ARNGM tuned (machine 1)", 2],
        ["ARNGM tuned (machine 2)", 2],
    ]


@pytest.mark.parametrize("hashes", ["ab", "ba"])
def test_versions_are_numbered_in_the_order_that_they_were_run(hashes):
    days = ("2026-01-31", "2026-02-01")
    tables = [results("S", 1, code_hash=h, run_date=d) for h, d in zip(hashes, days, strict=True)]
    labels = view_of(made_up_results.runs(*reversed(tables)), Choices()).solvers
    assert [(series.code[0], label) for series, label in labels.items()] == [
        (hashes[0], "S (version 1)"),
        (hashes[1], "S (version 2)"),
    ]


def test_other_files_are_refused_by_name(tmp_path):
    path, stored = tmp_path / "x.parquet", pd.read_parquet(STORED)
    for write, cause in (
        (lambda: path.write_text("text"), "not a readable parquet file"),
        (lambda: pd.DataFrame({"a": [1]}).to_parquet(path), "not a result of this benchmark"),
        (lambda: stored.assign(results_format=99).to_parquet(path), "newer results format"),
        (lambda: stored.assign(left_out=json.dumps([1])).to_parquet(path), "left_out is damaged"),
        (lambda: stored.head(0).to_parquet(path), "no rows"),
    ):
        write()
        assert re.search(f"x.parquet: .*{cause}", cli("report", path, "-o", tmp_path).output)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--target 0", "Give a number > 0"),
        ("--target 5", "below 1"),
        ("--width wide", "one or two"),
        ("--width 345", "inches"),
        ("--best --best-overall", "not both"),
        ("--axis work", "older releases hold no work"),
        ("--metric test_error", "No problem has a test split"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(words, cause, tmp_path):
    outcome = cli("report", STORED, "-o", tmp_path / "out", *words.split())
    assert outcome.exit_code == 1
    assert cause in outcome.output
    assert not (tmp_path / "out").exists()


def test_the_test_error_of_a_regression_is_refused_with_the_metric_to_use(tmp_path):
    real = results("S", 1, settings="loss=squared", objective_test_loss=0.5)
    assert "no error rate. Give --metric test_loss" in (
        report(tmp_path, [real], "--metric", "test_error").output
    )
    assert report(tmp_path, [real], "--metric", "test_loss", "--axis", "passes").exit_code == 0


def test_results_of_format_1_still_open():
    runs = read_runs([STORED])
    assert [run.stop_reason for run in runs] == ["converged", "converged"]
    assert optima(runs)[runs[0].task].is_loose is False
    assert troubles.read_left_out([STORED]) == []


@pytest.mark.parametrize("name", ["results-1", "results-2"])
def test_results_saved_as_csv_give_the_same_report(name, tmp_path):
    stored = STORED.with_stem(name)
    # As benchopt saves them.
    pd.read_parquet(stored).to_csv(copy := tmp_path / "results.csv", index=False)
    tables = []
    for path in (stored, copy):
        folder = tmp_path / path.suffix[1:]
        assert cli("report", path, "-o", folder).exit_code == 0
        tables.append((folder / "targets.csv").read_text(encoding="utf-8"))
    assert tables[0] == tables[1]
    assert len(read_runs([stored, copy])) == len(read_runs([stored]))


def test_a_hash_of_digits_stays_text_in_a_csv(tmp_path):
    table = pd.read_parquet(STORED).assign(code_hash="0012e4", solver_name="NA")
    table.to_csv(path := tmp_path / "results.csv", index=False)
    series = read_runs([path])[0].series
    assert (series.solver, series.code.partition("/")[0]) == ("NA", "0012e4")


def test_a_second_report_keeps_and_names_the_figures_that_it_did_not_draw(tmp_path):
    def draw(axis):
        return report(tmp_path, [results("SGD", 1)], "--metric", "value", "--axis", axis).output

    assert "Not from this report" not in draw("epochs")
    assert re.search(r"Not from this report, and left in .*: value-epochs\.", draw("passes"))
    assert (tmp_path / "out" / "value-epochs.pdf").exists()
