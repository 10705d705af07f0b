"""Suites, the stored form of entries, plain `verify`, and the ranking."""

import json
import math
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from common import ROOT, cli, sklearn_optimum
from entries import STORED, each_run, forge, invent, last, refused, small_suites
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from benchmark_ngm import minimize
from benchmark_ngm.analysis.curves import cost, median_cost
from benchmark_ngm.analysis.labels import solver_label
from benchmark_ngm.analysis.names import parse_name
from benchmark_ngm.data.bundled import load_bundled
from benchmark_ngm.data.catalogue import look_up
from benchmark_ngm.data.fashion_mnist import DEBIAN, load_fashion_mnist
from benchmark_ngm.data.simulated import simulate
from benchmark_ngm.data.svmlight import load_file
from benchmark_ngm.leaderboard.attempts import attempt, seed_runs
from benchmark_ngm.leaderboard.lead import lead_of
from benchmark_ngm.leaderboard.ranking import Board
from benchmark_ngm.leaderboard.record import read_entrants
from benchmark_ngm.leaderboard.sources import METHOD_FILES
from benchmark_ngm.leaderboard.submission import MAX_BYTES, read_submission
from benchmark_ngm.leaderboard.suite import find_suite
from benchmark_ngm.support.errors import InputError

LISTS = {"offline-2": "baselines.yml", "real-1": "baselines-real.yml"}


@pytest.fixture(scope="module", autouse=True)
def _suites(tmp_path_factory):
    with small_suites(tmp_path_factory.mktemp("board") / "suites"):
        yield


@pytest.fixture
def entry(tmp_path):
    return invent(tmp_path / "small-1" / "mine", [(10, 0.1), (20, 0.2)])


def board_of(*folders):
    return Board([read_submission(folder) for folder in folders])


def softmax_optimum(data, nu):
    X, y = data.train.X, np.unique(data.train.y, return_inverse=True)[1]
    model = LogisticRegression(
        C=1 / (nu * len(y)), fit_intercept=False, solver="newton-cg", tol=1e-10
    )
    z = X @ model.fit(X, y).coef_.T
    return np.mean(logsumexp(z, axis=1) - z[range(len(y)), y]) + nu / 2 * np.sum(model.coef_**2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["offline-1", "offline-2"])
def test_an_offline_suite_pins_the_data_and_scikit_learns_optimum(name):
    suite = find_suite(name)
    for index, task in enumerate(suite.tasks):
        _, given = parse_name(task.dataset)
        data = (
            simulate(given["shape"], float(given["fraction"]))
            if task.is_synthetic
            else load_bundled(given["dataset"])
        )
        assert (task.checksum, task.rows) == (data.train.checksum, len(data.train.y))
        assert task.classes == len(np.unique(data.train.y))
        oracle = softmax_optimum if task.loss == "softmax" else sklearn_optimum
        assert task.optimum == pytest.approx(oracle(data, suite.task(index).nu), abs=1e-13)
        assert ("synthetic" in suite.label(index)) == ("shape" in given)


@pytest.mark.slow
@pytest.mark.parametrize("index", range(8))
def test_the_real_suite_pins_the_data_and_an_optimum_that_plain_numpy_confirms(index, real_data):
    """At the solver's answer, the conditions of optimality hold, and h is the pinned value."""
    suite = find_suite("real-1")
    task, nu, (_, given) = (
        suite.tasks[index],
        suite.task(index).nu,
        parse_name(suite.tasks[index].dataset),
    )
    if "rows" in given:
        if not DEBIAN.is_dir():
            pytest.skip("it needs Debian's dataset-fashion-mnist")
        train = load_fashion_mnist(rows=int(given["rows"])).train
    else:
        file = look_up(given["dataset"])[0].file.removesuffix(".bz2")
        train = load_file(real_data / f"{file}.bz2").train
    assert (task.checksum, task.rows) == (train.checksum, len(train.y))
    X, y = train.X, np.unique(train.y, return_inverse=True)[1]
    settings = {"loss": task.loss, "penalty": task.penalty, "fit_intercept": True}
    theta = minimize(X, y, nu=nu, tol=1e-9, **settings).theta.reshape(X.shape[1] + 1, -1)
    W, z = theta[:-1], X @ theta[:-1] + theta[-1]
    z = np.column_stack((0 * z, z)) if task.classes == 2 else z
    r = (softmax(z, axis=1) - np.eye(task.classes)[y])[:, -W.shape[1] :] / len(y)
    if task.penalty == "l1":
        penalty, slopes = abs(W).sum(), np.where(W, np.sign(W), (-(X.T @ r) / nu).clip(-1, 1))
    else:
        penalty, slopes = (W**2).sum() / 2, W
    assert max(abs(X.T @ r + nu * slopes).max(), abs(r.sum(axis=0)).max()) < 1e-8
    value = np.mean(logsumexp(z, axis=1) - z[range(len(y)), y]) + nu * penalty
    assert task.optimum == pytest.approx(value, abs=1e-13)


def test_entries_of_the_released_formats_still_pass_and_rank():
    folders = [*sorted((ROOT / "tests/stored/entries").glob("*/*")), STORED / "offline-1" / "SGD"]
    assert {read_submission(folder).header.format for folder in folders} == {1, 2, 3, 4}
    assert cli("verify", *folders).exit_code == 0
    assert [ranking.axis for ranking in board_of(*folders[:2]).rankings] == ["passes", "time"]


def test_the_guide_shows_the_example_that_is_tested():
    example = (ROOT / "docs" / "example_solver.py").read_text(encoding="utf-8")
    assert example in (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("suite", ["offline-2", "real-1"])
def test_a_live_board_has_our_entries_from_one_machine(suite):
    entries = {path.name: read_submission(path) for path in STORED.glob(f"{suite}/*")}
    listed = read_entrants(STORED.parent / LISTS[suite])
    assert {"ARNGM", "ARNGM-no-sweeps", "Newton", "SDCA"} <= listed.keys() <= entries.keys()
    assert all(entries[name].header.credit == one.credit for name, one in listed.items())
    assert len({entries[name].header.hardware for name in listed}) == 1
    assert min(entries[name].header.format for name in listed) >= 3
    assert not any("error" in entries[name].header.stop_reasons.values() for name in listed)
    # These take every smooth task.
    smooth = [i for i, task in enumerate(find_suite(suite).tasks) if task.penalty == "l2"]
    for name, entry in entries.items():
        counts_work = entry.curves[entry.curves.baseline == 0].work.notna().any()
        assert not (name in listed and counts_work and any(map(entry.skips, smooth))), name


def test_every_solver_is_on_the_main_board():
    entered = {read_submission(path).header.solver_file for path in STORED.glob("real-1/*")}
    shipped = {f"solvers/{path.name}" for path in ROOT.glob("solvers/*.py")}
    assert shipped <= entered


def test_each_of_our_methods_has_its_file():
    own = {
        path.stem
        for path in ROOT.glob("solvers/*.py")
        if "PeerSolver" not in path.read_text(encoding="utf-8")
    }
    assert own == METHOD_FILES.keys()
    assert all((ROOT / "benchmark_ngm" / file).is_file() for file in METHOD_FILES.values())


def test_no_title_reads_as_the_folder_of_another_entry():
    for board in STORED.iterdir():
        titles = {
            path.name: solver_label(read_submission(path).header.solver) for path in board.iterdir()
        }
        for name, title in titles.items():
            assert re.sub(r"\W+", "-", title) not in titles.keys() - {name}


def test_an_edited_curve_is_caught(entry):
    assert cli("verify", entry).exit_code == 0
    path = entry / "curves.csv"
    path.write_text(path.read_text().replace(",10,10\n", ",9,9\n"))
    assert "edited after `submit`" in refused(entry)


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda t: t[(t.seed != 1) | (t.task != 1)], "seed 1: the run is missing"),
        (lambda t: t[(t.baseline == 1) | (t.task != 1)], "seed 0: the run is missing"),
        (lambda t: t.assign(value=t.value - 1e-9 * (t.epochs > 9)), "below the certified optimum"),
        (lambda t: t.assign(value=t.value.clip(upper=math.log(2))), "does not start at θ = 0"),
        (lambda t: t.assign(grad_norm=0), "a gradient norm is too small"),
        (lambda t: t.assign(passes=t.passes / 2), "fewer passes than epochs"),
        (lambda t: t.assign(passes=0, epochs=0), "θ moves before any row is read"),
        (lambda t: t.assign(passes=60 - t.passes), "passes must be finite, and never fall"),
        (lambda t: t.assign(passes=t.passes.where(t.task == 0)), "in every run, or in none"),
        (lambda t: t.assign(time=-t.time), "a time is not a positive number"),
        (each_run(lambda run: last(run, time=1e-7)), "the time of a counted run falls"),
        (lambda t: t.assign(task=t.task + 1), "task must be a whole number below 2"),
        (lambda t: t.assign(value="__import__('os')"), "not a table of numbers"),
    ],
)
def test_a_forged_curve_is_caught(entry, edit, fault):
    forge(entry, edit)
    assert fault in refused(entry)


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"data_checksums": ["0" * 64] * 2}, "the data's checksum is not the suite's"),
        ({"format": 5}, "has format 5, and this release reads 1 to 4"),
        ({"format": 3}, "must have the columns"),
        ({"plans": ["", ""]}, "'plans' needs format 3"),
        ({"format": 1}, "'date' needs format 2"),
        ({"format": 1, "date": None}, "an entry of small-1 must have format 2"),
        ({"date": None}, "'date' is missing"),
        ({"date": "20260131"}, "YYYY-MM-DD"),
        ({"date": "2026-02-31"}, "'date'"),
        ({"solver_file": "solvers/../x.py"}, "solver_file"),
        ({"suite": "offline-9"}, "There is no suite"),
        ({"author": "a\x1b[2J"}, "'author'"),
        ({"description": "x" * 501}, "at most 500"),
        *(
            ({"link": link}, "'link'")
            for link in (
                "javascript:alert(1)",
                "javascript://example.org/%0Aalert(1)",
                " https://example.org",
                "ht\ttp://example.org",
                "data:text/html,hello",
                "//example.org",
                "https://",
                "https://[",
                "https:example.org",
            )
        ),
    ],
)
def test_a_wrong_header_is_caught(entry, fields, fault):
    forge(entry, **fields)
    assert fault in refused(entry)


def test_only_two_small_plain_files_are_read(entry):
    (entry / "curves.csv").write_bytes(b"0" * (MAX_BYTES + 1))
    assert "past the limit of 2,000,000" in refused(entry)
    (entry / "curves.csv").unlink()
    (entry / "curves.csv").symlink_to(entry / "submission.json")
    assert "not a plain file" in refused(entry)
    (entry / "more.pickle").touch()
    assert "and no more" in refused(entry)


def test_an_entry_cannot_hide_from_the_workflow_in_another_suites_folder(entry, tmp_path):
    entry.parent.rename(tmp_path / "libsvm-1")
    outcome = cli("leaderboard", "--submissions", tmp_path, "-o", tmp_path / ".site")
    assert outcome.exit_code == 1
    assert f"it belongs in {tmp_path / 'small-1'}" in outcome.output


def test_the_score_is_the_mean_of_the_points_and_a_skip_fails_its_task(entry, tmp_path):
    costs = {
        "tenfold": [(100, 1), (200, 1)],
        "skipper": [(10, 1), None],
        "spender": [(20, 1), (200.5, 1)],
        "slow": [(10, 61), (20, 61)],  # Passes rank a counted run, whatever the machine's speed.
    }
    folders = [invent(tmp_path / name, cost) for name, cost in costs.items()]
    assert cli("verify", *folders).exit_code == 0
    ranking = board_of(entry, *folders).rankings[0]
    assert [(s.entry.name, s.rank, s.solved, round(s.score, 3)) for s in ranking.standings] == [
        ("mine", 1, 2, 1.0),
        ("slow", 1, 2, 1.0),
        ("tenfold", 3, 2, 0.5),  # It has more digits than the one that skips.
        ("skipper", 4, 1, 0.5),
        ("spender", 5, 1, 0.425),
    ]
    assert [s.endings for s in ranking.standings[3:]] == [[("skipped", 1)], [("out of passes", 1)]]
    assert ranking.standings[4].digits == 4  # What it reached past the budget does not count.
    assert "it skips every task" in refused(invent(tmp_path / "idle", [None, None]))


def stopped(folder, left, reason, passes=100):
    """An entry whose seeds end with these shares of the way left, on both tasks."""
    tasks = find_suite("small").tasks

    def short(run):
        task = tasks[run.task[0]]
        value = task.optimum + left[run.seed[0]] * (task.initial - task.optimum)
        return last(run, value=value, grad_norm=1.0)

    invent(folder, [(passes, 1)] * 2)
    reasons = dict.fromkeys(read_submission(folder).header.stop_reasons, reason)
    forge(folder, each_run(short), stop_reasons=reasons)
    return folder


def test_failures_are_ordered_by_how_far_they_got_and_say_what_stopped_them(entry, tmp_path):
    folders = [
        stopped(tmp_path / "a-wild", [9, 9, 9], "diverged"),
        stopped(tmp_path / "b-late", [1e-9, 1e-2, 1e-1], "timeout"),
        stopped(tmp_path / "c-near", [1e-6, 1e-5, 1e-7], "max_epochs"),
    ]
    entries = [read_submission(folder) for folder in (entry, *folders)]
    standings = Board(entries).rankings[0].standings[1:]
    assert [(s.entry.name, s.rank, s.score, round(s.digits, 6), s.endings) for s in standings] == [
        ("c-near", 2, 0, 6, [("out of passes", 2)]),
        ("b-late", 3, 0, 2, [("out of time", 2)]),
        ("a-wild", 4, 0, 0, [("diverged", 2)]),
    ]
    loose = Board(entries, 1e-4).rankings[0]
    assert [s.solved for s in loose.standings] == [2, 2, 0, 0]
    assert loose.standing("c-near").score == pytest.approx(1 - math.log10(10 * 5) / 4)


def test_a_ranking_names_the_entries_that_it_leaves_out(entry, tmp_path):
    folders = [
        entry,
        invent(tmp_path / "library", [(np.nan, 0.01), (np.nan, 0.02)]),
        invent(tmp_path / "elsewhere", [(9, 1), (9, 1)], hardware="Z"),
    ]
    entries = [read_submission(folder) for folder in folders]
    for target, untimed in ((1e-8, ["elsewhere"]), (1e-4, ["library", "elsewhere"])):
        passes, time, _ = Board(entries, target).rankings
        assert [e.name for some in passes.left_out.values() for e in some] == ["library"]
        assert [e.name for some in time.left_out.values() for e in some] == untimed


def test_the_lead_is_traced_to_the_tasks_that_give_it(entry, tmp_path):
    lead = lead_of(board_of(entry, invent(tmp_path / "other", [(1, 1), None])).rankings[0])
    assert (lead.only_leader.tasks, lead.only_rival.tasks, lead.both.tasks) == ([1], [], [0])
    assert (lead.only_leader.gain, lead.both.gain) == pytest.approx((0.5, -0.25))
    assert (lead.cheaper, lead.margin) == (0, pytest.approx(0.1))


def test_a_librarys_later_seeds_borrow_the_first_seeds_early_solves_and_no_cost_moves():
    entry = read_submission(STORED / "real-1" / "sklearn-lbfgs")
    optimum = entry.optimum(0)
    stored = [entry.runs[False, 0, seed] for seed in range(3)]
    filled = seed_runs(entry, 0)
    assert len(filled[1].points) > len(stored[1].points)
    costs = [[median_cost(r, t, "time", optimum) for t in (1e-2, 1e-8)] for r in (stored, filled)]
    assert costs[1][0] <= cost(stored[0], 1e-2, "time", optimum)
    assert costs[1][1] == costs[0][1]


def test_times_are_ranked_only_within_a_machine(entry, tmp_path):
    board = board_of(
        entry,
        invent(tmp_path / "library", [(np.nan, 0.01), (np.nan, 0.02)]),
        invent(tmp_path / "elsewhere", [(9, 1e-4), (9, 1e-4)], hardware="A faster machine"),
        invent(tmp_path / "card", [(11, 1e-4), (21, 1e-4)], device="A GPU"),
    )
    assert [
        (ranking.axis, {s.entry.name: round(s.score, 2) for s in ranking.standings})
        for ranking in board.rankings
    ] == [
        ("passes", {"elsewhere": 1.0, "mine": 0.9, "card": 0.89}),
        ("time", {"library": 1.0, "mine": 0.5}),
        ("time", {"elsewhere": 1.0}),
        ("time", {"card": 1.0}),
    ]


def test_a_library_costs_its_cheapest_solve_and_each_solve_has_the_time_limit(tmp_path):
    library = invent(tmp_path / "library", [(np.nan, 59.0), (np.nan, 70.0)])
    forge(library, each_run(lambda run: pd.concat([run, last(run, time=run.time - 1)[1:]])))
    assert cli("verify", library).exit_code == 0
    assert list(board_of(library).costs["time"].library) == [58.0, math.inf]


def test_where_no_optimum_is_pinned_no_entry_changes_anothers_cost(tmp_path):
    sharp = invent(tmp_path / "sharp", [(10, 1), None])
    checksums = json.loads((sharp / "submission.json").read_text())["data_checksums"][:1]
    forge(sharp, lambda t: t[t.task == 0], suite="loose-1", data_checksums=checksums)
    vague, low = (shutil.copytree(sharp, tmp_path / name) for name in ("vague", "low"))
    forge(vague, lambda t: t.assign(grad_norm=t.grad_norm.clip(lower=1e-3)))
    assert board_of(vague).costs["passes"].vague[0] == math.inf
    assert list(board_of(sharp, vague).costs["passes"].loc[0]) == [10, math.inf]
    assert attempt(read_submission(vague), 0, 1e-8).ending == "not certified"
    forge(low, lambda t: t.assign(value=t.value - 1e-6 * (t.passes > 0)))
    with pytest.raises(InputError, match="low goes below another entry's certified optimum"):
        board_of(sharp, low)
