"""The commands that run solvers: `enter`, `submit`, `retime` and `verify --rerun`."""

import bz2
import datetime
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from common import ROOT, cli
from entries import STORED, each_run, forge, last, refused, small_suites

from benchmark_ngm.leaderboard.attempts import attempt
from benchmark_ngm.leaderboard.rerun import rerun
from benchmark_ngm.leaderboard.submission import COLUMNS, read_submission
from benchmark_ngm.leaderboard.suite import find_suite
from benchmark_ngm.plugin.driving import run_quietly

pytestmark = pytest.mark.slow
SOLVER = "Barzilai-Borwein"
MINE, LIBRARY = f"{SOLVER}-first_step-1.0", "sklearn-newton-cg"
SKIP = """
    def unsuited(self, X):
        return "too narrow" if X.shape[1] < 10 else None
"""
FRAGILE = """
from benchmark_ngm.plugin import Iterate, MethodSolver

class Solver(MethodSolver):
    name = "Fragile"

    def unsupported(self, form):
        return None

    def iterates(self, problem, rng):
        if problem.zeros().size < 20:
            raise RuntimeError("a fault of its own")
        while True:
            problem.batch().margins(problem.zeros())
            yield Iterate(problem.zeros())
"""
DEAR = """
from benchmark_ngm.plugin import Iterate, MethodSolver

class Solver(MethodSolver):
    name = "Dear"

    def iterates(self, problem, rng):
        while True:
            for _ in range(50):
                problem.batch().margins(problem.zeros())
            yield Iterate(problem.zeros())
"""


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    """With the guide's solver, made to skip iris, and three entries of the small suite."""
    folder = tmp_path_factory.mktemp("entering") / "an entrant"
    for name in ("benchmark_utils", "datasets", "solvers"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "objective.py", folder)
    example = (ROOT / "docs" / "example_solver.py").read_text(encoding="utf-8")
    (folder / "solvers" / "my_solver.py").write_text(example + SKIP, encoding="utf-8")
    with small_suites(folder / "suites"):
        credit = ("--author", "A. Author", "--description", "Two\nlines", "--link", "http://a.org")
        for words in ((SOLVER, *credit), ("STORM[schedule=exponential]",), ("sklearn[newton-cg]",)):
            outcome = run(folder, folder / "all", "enter", *words)
            assert outcome.exit_code == 0, outcome.output
            assert ("It fails iris" in outcome.output) == (words[0] == SOLVER)
        yield folder


def run(benchmark, submissions, *words):
    return cli(*words, "--suite", "small", "--benchmark", benchmark, "--submissions", submissions)


@pytest.fixture
def board(benchmark, tmp_path):
    return shutil.copytree(benchmark / "all", tmp_path / "all") / "small-1"


@pytest.fixture(scope="module")
def results(benchmark):
    """As `benchopt run` gives them, with no run cut short."""
    tasks = map(find_suite("small").task, range(2))
    table = pd.concat(
        run_quietly(benchmark, task.dataset, task.objective, [SOLVER, "L-BFGS"], 3)
        for task in tasks
    )
    table.to_parquet(benchmark / "results.parquet")
    return benchmark / "results.parquet"


def submit(results, folder, *words):
    return cli("submit", results, "--suite", "small", "--submissions", folder, *words)


def test_numpys_results_are_refused_and_those_of_earlier_releases_are_not(results, tmp_path):
    table = pd.read_parquet(results)
    assert set(table.kernels) == {"native"}
    table.assign(kernels="numpy").to_parquet(path := tmp_path / "results.parquet")
    outcome = submit(path, tmp_path / "all")
    assert outcome.exit_code == 1
    assert "from the NumPy back end" in outcome.output
    for older in (table.assign(kernels=""), table.drop(columns="kernels")):
        older.to_parquet(path)
        assert submit(path, tmp_path / "all", "--overwrite").exit_code == 0


def test_honest_entries_pass_a_rerun_even_after_git_changed_their_line_ends(benchmark, board):
    for path in board.glob("*/*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    outcome = cli("verify", "--submissions", board.parent, "--rerun", "--benchmark", benchmark)
    assert (outcome.exit_code, outcome.output.count("ok: ")) == (0, 3), outcome.output


def test_enter_ends_with_the_entrys_ranks_and_its_page_and_names_only_faulty_others(
    benchmark, board
):
    (board / "STORM-exponential" / "curves.csv").write_text("damaged")
    outcome = run(benchmark, board.parent, "enter", "Newton")
    assert outcome.exit_code == 0, outcome.output
    assert re.search(r"\npasses to 1e-8 +2 of 2 +1 of 2 +1.000 +Newton\n", outcome.output)
    assert re.search(r"\ntime to 1e-8 +2 of 2 +\d of 3 ", outcome.output)
    assert "passes to 1e-4" in outcome.output
    assert (outcome.output.count("FAILED"), outcome.output.count("ok: ")) == (1, 0)
    page = Path(outcome.output.splitlines()[-1].removeprefix("See its curves in "))
    assert "<h1><bdi>Newton" in page.read_text(encoding="utf-8")


def test_an_entry_has_its_date_and_credit(board):
    header = read_submission(board / MINE).header
    assert list(header.credit.model_dump().values()) == ["A. Author", "Two lines", "http://a.org"]
    assert abs(datetime.date.fromisoformat(header.date) - datetime.date.today()).days <= 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sklearn"], "One setting serves all tasks"),
        (["Nobody"], "Nobody"),
        ([SOLVER], "--overwrite"),
        ([SOLVER, "--name", "../out"], "must be 1 to 64 letters"),
        ([SOLVER, "--overwrite", "--link", "ftp://a.org"], "http:// or https://"),
    ],
)
def test_enter_refuses_before_it_runs_anything(benchmark, board, words, message):
    outcome = run(benchmark, board.parent, "enter", *words)
    assert outcome.exit_code != 0
    assert message in outcome.output
    assert "[1/2]" not in outcome.output


def test_submit_gives_the_curves_that_enter_does_and_does_not_overwrite_unasked(results, board):
    entered = read_submission(board / MINE).curves.drop(columns="time")
    (board / MINE / "curves.csv").write_text("earlier")
    assert "--overwrite" in submit(results, board.parent).output
    assert (board / MINE / "curves.csv").read_text() == "earlier"
    assert submit(results, board.parent, "--overwrite").exit_code == 0
    pd.testing.assert_frame_equal(
        read_submission(board / MINE).curves.drop(columns="time"), entered
    )


def test_submit_names_what_is_missing(results, tmp_path):
    table = pd.read_parquet(results)
    table[table.idx_rep != 2].to_parquet(tmp_path / "part.parquet")
    output = submit(tmp_path / "part.parquet", tmp_path / "all").output
    for solver in ("L-BFGS[memory=10]", f"{SOLVER}[first_step=1.0]"):
        assert f"{solver} on {find_suite('small').label(0)}: seed 2" in output
    assert not (tmp_path / "all").exists()


def test_submit_finds_the_version_of_the_suite_that_was_run(results, tmp_path):
    table = pd.read_parquet(results)
    old = table.assign(objective_name=find_suite("offline-1").task(0).objective)
    for version, rows in ((2, table), (1, old)):
        rows.to_parquet(tmp_path / "some.parquet")
        output = cli("submit", tmp_path / "some.parquet", "--submissions", tmp_path).output
        assert f"The suite offline-{version} is incomplete" in output


def test_submit_leaves_out_the_point_that_a_timeout_placed(benchmark, results, tmp_path):
    table = pd.read_parquet(results)
    own = table.solver_name.str.startswith(SOLVER)
    cut = table[own & table.stop_val.isin([0, 1, 2, 4])].assign(stop_reason="timeout")
    pd.concat([cut, table[~own]]).to_parquet(tmp_path / "cut.parquet")
    assert submit(tmp_path / "cut.parquet", tmp_path).exit_code == 0
    entry = read_submission(tmp_path / "small-1" / MINE)
    assert len(entry.runs[False, 0, 0].points) == 3
    assert rerun(entry, benchmark, [0]) == []


def optimum(run):
    return find_suite("small").tasks[run.task[0]].optimum


def jump(points):
    """Keep so many honest points, and put the optimum in place of the next."""
    return lambda run: last(run[: points + 1], value=optimum(run), grad_norm=1e-13, gap=1e-24)


def scaled(share):
    return lambda run: run.assign(epochs=share * run.epochs, passes=share * run.passes)


FORGERIES = {
    "the optimum as a third point": (MINE, jump(2), "point 2 reaches the target, but"),
    "the optimum as a second point": (MINE, jump(1), "point 1 reaches the target, but"),
    "the optimum one step early": (MINE, lambda run: jump(len(run) - 2)(run), "reaches the target"),
    "the middle cut out": (MINE, lambda run: run.iloc[[0, 1, -1]], "point 2 reaches the target"),
    "half the counts": (MINE, scaled(0.5), "point 1 has epochs 0.5, but run again it has 1"),
    "a little off every count": (MINE, scaled(0.999), "point 1 has epochs"),
    "a little off the last count": (
        MINE,
        lambda run: last(run, epochs=run.epochs - 0.1, passes=run.passes - 0.1),
        "has epochs",
    ),
    "a little off the passes": (
        "STORM-exponential",
        lambda run: last(run, passes=run.passes - 0.01),
        "has passes",
    ),
    "no counts": (
        MINE,
        lambda run: scaled(np.nan)(run).assign(work=np.nan, budget=run.index),
        "point 0 has epochs nan",
    ),
    "less work": (MINE, lambda run: run.assign(work=0.999 * run.work), "point 1 has work"),
    "a point past the target": (MINE, lambda run: pd.concat([run, run[-1:]]), "has epochs"),
    "a better value": (
        MINE,
        lambda run: last(run[:4], value=0.9 * run.value + 0.1 * optimum(run)),
        "point 3 has value",
    ),
    "a point past the budget": (
        "STORM-exponential",
        lambda run: pd.concat([run, last(run, value=optimum(run), grad_norm=0, gap=0)[-1:]]),
        "run again, it ends after",
    ),
    "a library's first solve is exact": (
        LIBRARY,
        lambda run: last(jump(1)(run), budget=1),
        "point 1 reaches the target, but",
    ),
    "a library with counts": (
        LIBRARY,
        lambda run: run.assign(passes=run.index, time=run.time.cumsum()),
        "point 0 has passes 0",
    ),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_rerun_catches_what_plain_verify_cannot(benchmark, board, forgery):
    name, edit, fault = FORGERIES[forgery]
    reasons = read_submission(board / name).header.stop_reasons
    # A timeout is the excuse for any last point.
    reasons = {key: why if why == "skipped" else "timeout" for key, why in reasons.items()}
    forge(board / name, each_run(edit), stop_reasons=reasons)
    assert cli("verify", board / name).exit_code == 0
    faults = rerun(read_submission(board / name), benchmark, [0])
    assert len(faults) == 3
    assert all(fault in found for found in faults), faults


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"solver_hash": "0" * 64}, "not the file that made these"),
        ({"solver": "L-BFGS[memory=10]"}, "is not the one in solvers/my_solver.py"),
        ({"solver": "Nobody"}, "cannot be run"),
        ({"solver": "*"}, "is not the name of one solver"),
        ({"device": "A GPU"}, "its device is 'cpu'"),
    ],
)
def test_a_rerun_checks_who_made_the_curves(benchmark, board, fields, fault):
    forge(board / MINE, **fields)
    assert fault in refused(board / MINE, "--rerun", "--benchmark", benchmark)


def test_a_library_must_meet_the_target_although_round_off_may_move_its_solves(benchmark, board):
    forge(
        board / LIBRARY,
        each_run(lambda run: run.assign(value=run.value.where(run.budget != 1, 0.6))),
    )
    assert rerun(read_submission(board / LIBRARY), benchmark, [0]) == []
    forge(board / LIBRARY, each_run(lambda run: last(jump(1)(run), budget=3)))
    assert len(rerun(read_submission(board / LIBRARY), benchmark, [0])) == 3


def test_only_another_machine_excuses_a_step_of_a_long_inner_solve(benchmark, tmp_path):
    (benchmark / "solvers" / "dear.py").write_text(DEAR, encoding="utf-8")
    assert run(benchmark, tmp_path, "enter", "Dear").exit_code == 0
    entry = tmp_path / "small-1" / "Dear"
    forge(entry, each_run(lambda run: last(run, passes=run.passes - 1)))
    assert len(rerun(read_submission(entry), benchmark, [0])) == 3
    forge(entry, hardware="Another machine")
    assert rerun(read_submission(entry), benchmark, [0]) == []
    forge(entry, each_run(lambda run: last(run, passes=run.passes - 4)))
    assert len(rerun(read_submission(entry), benchmark, [0])) == 3


def test_the_board_tells_an_error_from_a_skip(benchmark, board, tmp_path):
    (benchmark / "solvers" / "fragile.py").write_text(FRAGILE, encoding="utf-8")
    outcome = run(benchmark, board.parent, "enter", "Fragile")
    assert re.search(r"It fails iris.* \(error\)", outcome.output), outcome.output
    assert "STORM exponential\n" in outcome.output  # The leader, by its label on the board.
    for name, ending in (("Fragile", "raised an error"), (MINE, "skipped")):
        assert attempt(read_submission(board / name), 1, 1e-8).ending == ending
    assert "raised an error" in (benchmark / "outputs/leaderboard/small-1/Fragile.html").read_text(
        encoding="utf-8"
    )

    files = []
    for index in range(2):
        task = find_suite("small").task(index)
        table = run_quietly(benchmark, task.dataset, task.objective, ["Fragile", "L-BFGS"], 3)
        files.append(tmp_path / f"{index}.parquet")
        table.to_parquet(files[-1])
    outcome = cli("submit", *files, "--suite", "small", "--submissions", tmp_path / "submitted")
    assert re.search(r"It fails iris.* \(error\)", outcome.output), outcome.output

    forge(board / "Fragile", format=3)
    assert "the run is missing" in refused(board / "Fragile")


def test_format_1_cannot_claim_the_target_by_a_timeout_or_by_its_own_bound(benchmark, tmp_path):
    words = ("--benchmark", benchmark)
    assert (
        cli("enter", SOLVER, "--suite", "loose", "--submissions", tmp_path, *words).exit_code == 0
    )
    entry = tmp_path / "loose-1" / MINE
    reasons = {f"0,0,{k}": "timeout" for k in range(3)}
    forge(entry, lambda t: t[COLUMNS], format=1, date=None, stop_reasons=reasons)
    assert cli("verify", entry, "--rerun", *words).exit_code == 0
    forge(entry, each_run(lambda run: last(run[:3], value=optimum(run), grad_norm=1e-13)))
    assert "point 2 reaches the target, but" in refused(entry, "--rerun", *words)
    # Honest values, whose small gradient says that the second is already the optimum.
    forge(entry, lambda t: t[t.passes <= 1].assign(grad_norm=1.0 * (t.passes == 0)))
    forge(entry, lambda t: pd.concat([t[t.baseline == 0], t[t.baseline == 0].assign(baseline=1)]))
    assert "point 1 reaches the target, but" in refused(entry, "--rerun", *words)


def test_retime_brings_a_board_to_this_machine_and_keeps_what_cannot_run(benchmark, board):
    shutil.rmtree(board / "STORM-exponential")
    before = read_submission(board / MINE)
    forge(board / MINE, lambda t: t.assign(time=t.time + 1000), hardware="Another machine")
    forge(shutil.copytree(board / MINE, board / "gone"), solver="Gone")
    gone = (board / "gone" / "submission.json").read_bytes()

    outcome = run(benchmark, board.parent, "retime")
    assert (outcome.exit_code, outcome.output.count("Wrote ")) == (1, 2), outcome.output
    assert "Kept gone" in outcome.output
    assert (board / "gone" / "submission.json").read_bytes() == gone
    after = read_submission(board / MINE)
    assert after.curves.time.max() < 1000
    assert (after.header.hardware, after.header.author) == (before.header.hardware, "A. Author")
    pd.testing.assert_frame_equal(*(e.curves.drop(columns="time") for e in (before, after)))


def test_retime_starts_a_board_from_a_list(benchmark, tmp_path):
    listed = tmp_path / "list.yml"
    listed.write_text(f"mine: {{solver: {SOLVER}, author: Me}}")
    outcome = run(benchmark, tmp_path / "all", "retime", "--add", listed)
    assert outcome.exit_code == 0, outcome.output
    assert "skipped: too narrow" in outcome.output
    header = read_submission(tmp_path / "all" / "small-1" / "mine").header
    assert (header.solver, header.author) == (f"{SOLVER}[first_step=1.0]", "Me")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must map entries' names"),
        ("a: [", "must map entries' names"),
        ("a: SGD", "list.yml, a: "),
        ("a: {author: Me}", "'solver': Field required"),
        ("../a: {solver: SGD}", "must be 1 to 64 letters"),
        ("a: {solver: SGD, link: 'ftp://a.org'}", "http:// or https://"),
    ],
)
def test_a_bad_list_is_refused_before_anything_runs(benchmark, tmp_path, text, message):
    (tmp_path / "list.yml").write_text(text)
    outcome = run(benchmark, tmp_path / "all", "retime", "--add", tmp_path / "list.yml")
    assert (outcome.exit_code, "[1/2]" in outcome.output) == (1, False)
    assert message in outcome.output


def test_a_suite_without_a_baseline_takes_l1_and_an_intercept(benchmark, tmp_path):
    words = ("--suite", "sparse", "--submissions", tmp_path)
    for solver in ("ARNGM-NumPy", "L-BFGS"):
        outcome = cli("enter", solver, *words, "--benchmark", benchmark)
        assert outcome.exit_code == 0, outcome.output
    ours, theirs = (read_submission(tmp_path / "sparse-1" / name) for name in ("ARNGM", "L-BFGS"))
    assert (ours.header.format, ours.header.plans) == (4, ["factored", "proximal"])
    assert set(ours.curves.baseline) == {0}
    assert (ours.curves.work[1:3] > ours.curves.passes[1:3]).all()
    assert (ours.skips(1), theirs.skips(0), theirs.skips(1)) == (False, False, True)
    assert rerun(ours, benchmark) == rerun(theirs, benchmark) == []
    forge(entry := tmp_path / "sparse-1" / "ARNGM", plans=["dual sweeps", "proximal"])
    assert "its plan is 'factored'" in refused(entry, "--rerun", "--benchmark", benchmark)
    forge(entry, lambda t: t.assign(work=t.work.max() - t.work))
    assert "work must be finite, and never fall" in refused(entry)
    forge(entry, lambda t: t.assign(gap=0))
    assert "too small for its value" in refused(entry)
    forge(entry, lambda t: t[COLUMNS], format=2, plans=None)
    assert "must have format 3" in refused(entry)


def test_a_task_that_nobody_ran_is_a_skip_only_if_that_is_said(benchmark, tmp_path):
    task = find_suite("sparse").task(0)
    table = run_quietly(benchmark, task.dataset, task.objective, ["L-BFGS"], 3)
    table.to_parquet(tmp_path / "r.parquet")
    words = ("submit", tmp_path / "r.parquet", "--suite", "sparse", "--submissions", tmp_path)
    assert "give --skip-missing" in cli(*words).output
    assert "It fails breast_cancer, ℓ1" in cli(*words, "--skip-missing").output


def test_data_out_of_reach_is_no_skip(benchmark, tmp_path):
    outcome = cli(
        "enter", "SGD", "--suite", "absent", "--submissions", tmp_path, "--benchmark", benchmark
    )
    assert (outcome.exit_code, "[1/" in outcome.output) == (1, False)
    assert "File[" in outcome.output


def rerun_shipped(folder, tasks):
    """An older scikit-learn lacks some solvers, and may need more iterations in the others."""
    entry = read_submission(folder)
    if entry.header.solver_file == "solvers/scikit_learn.py":
        release = re.search(r"scikit-learn (\d+\.\d+)", entry.header.library_versions)[1]
        pytest.importorskip("sklearn", minversion=release)
    return rerun(entry, ROOT, tasks)


@pytest.mark.parametrize("folder", sorted(STORED.glob("offline-2/*")), ids=lambda f: f.name)
def test_the_shipped_entries_pass_a_rerun(folder):
    """On a two-class and a softmax task, and the leader on all. The workflow reruns the rest."""
    header = json.loads((folder / "submission.json").read_text(encoding="utf-8"))
    if header["device"] != "cpu":
        pytest.skip("it needs a GPU")
    if folder.name.startswith(("LIBLINEAR", "Cyanure")):
        pytest.importorskip(folder.name.partition("-")[0].lower())
    faults = rerun_shipped(folder, None if folder.name == "ARNGM" else [0, 5])
    assert not faults, "If the change is meant, run: benchmark-ngm retime"


@pytest.mark.parametrize(
    "name", ["ARNGM", "ARNGM-exponential", "Newton", "SDCA", "sklearn-newton-cg"]
)
def test_entries_of_the_main_board_pass_a_rerun(name, real_data, tmp_path, monkeypatch):
    """On a9a under ℓ2 and ℓ1, and on dna."""
    (tmp_path / "libsvm").mkdir()
    for file in ("a9a", "a9a.t", "dna.scale", "dna.scale.t"):
        text = bz2.decompress((real_data / f"{file}.bz2").read_bytes())
        (tmp_path / "libsvm" / file).write_bytes(text)
    monkeypatch.setenv("LIBSVMDATA_HOME", str(tmp_path))
    faults = rerun_shipped(STORED / "real-1" / name, [0, 3, 6])
    assert not faults, "If the change is meant, run: benchmark-ngm retime --suite real"
