import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import ROOT, benchopt_run, cli, sklearn_optimum

from benchmark_ngm.analysis.labels import split_name
from benchmark_ngm.data.bundled import load_bundled
from benchmark_ngm.data.simulated import simulate
from benchmark_ngm.leaderboard.board import cost_tables
from benchmark_ngm.leaderboard.submission import MAX_BYTES, digest, read_submission
from benchmark_ngm.leaderboard.suite import find_suite


def test_the_offline_suite_pins_the_data_and_scikit_learns_optimum():
    suite = find_suite("offline")
    for index, task in enumerate(suite.tasks):
        _, given = split_name(task.dataset)
        data = (
            simulate(given["shape"], float(given["fraction"]))
            if "shape" in given
            else load_bundled(given["dataset"])
        )
        assert (task.checksum, task.rows) == (data.train.checksum, len(data.train.y))
        assert task.optimum == pytest.approx(sklearn_optimum(data, suite.task(index).nu), abs=1e-13)


@pytest.fixture(scope="module")
def guide(make_clone):
    """The guide's steps: add the example solver, and run the suite."""
    clone = make_clone()
    shutil.copy(ROOT / "docs" / "example_solver.py", clone / "solvers" / "my_solver.py")
    config = clone / "configs" / "suite-offline.yml"
    _, process = benchopt_run(clone, "--config", config, "-s", "Barzilai-Borwein", "-s", "L-BFGS")
    return clone, process.output


@pytest.fixture
def entry(guide, tmp_path):
    outcome = cli("submit", guide[1], "--name", "mine", "--submissions", tmp_path / "all")
    assert outcome.exit_code == 0, outcome.output
    return tmp_path / "all" / "offline-1" / "mine"


def forge(entry, curves=lambda table: table, **fields):
    """Edit an entry as a cheat would, who also mends the checksum."""
    table = pd.read_csv(entry / "curves.csv")
    (entry / "curves.csv").write_text(text := curves(table).to_csv(index=False))
    header = json.loads((entry / "submission.json").read_text()) | {"curves_sha256": digest(text)}
    (entry / "submission.json").write_text(json.dumps(header | fields))


def refused(entry, *words):
    outcome = cli("verify", entry, *words)
    assert outcome.exit_code == 1
    return outcome.output


def test_the_guide_shows_the_example_that_is_tested():
    example = (ROOT / "docs" / "example_solver.py").read_text(encoding="utf-8")
    assert example in (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")


def test_an_honest_entry_passes_a_rerun_even_after_git_changed_its_line_ends(guide, entry):
    for path in entry.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    outcome = cli("verify", entry, "--rerun", "--benchmark", guide[0])
    assert outcome.exit_code == 0, outcome.output


def test_submit_does_not_overwrite_unasked(guide, entry):
    words = ("submit", guide[1], "--name", "mine", "--submissions", entry.parents[1])
    (entry / "curves.csv").write_text("earlier")
    assert "--overwrite" in cli(*words).output
    assert (entry / "curves.csv").read_text() == "earlier"
    assert cli(*words, "--overwrite").exit_code == cli("verify", entry).exit_code == 0
    assert "must be 1 to 64 letters" in cli(*words, "--name", "../out").output


def test_submit_names_what_is_missing(guide, tmp_path):
    table = pd.read_parquet(guide[1])
    lost = table.dataset_name.str.contains("digits") & (table.idx_rep == 2)
    table[~lost].to_parquet(tmp_path / "part.parquet")
    output = cli("submit", tmp_path / "part.parquet", "--submissions", tmp_path / "all").output
    assert "L-BFGS[memory=10] on digits, nu=1/N: seed 2" in output
    assert not (tmp_path / "all").exists()


def test_an_edited_curve_is_caught(entry):
    path = entry / "curves.csv"
    path.write_text(path.read_text().replace(",2.0,2.0\n", ",2.0,2.5\n"))
    assert "edited after `submit`" in refused(entry)


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda t: t[(t.seed != 1) | (t.task != 2)], "digits, nu=0.01, seed 1: the run is missing"),
        (lambda t: t.assign(value=t.value - 1e-9 * (t.epochs > 9)), "below the certified optimum"),
        (lambda t: t.assign(grad_norm=0), "a gradient norm is too small"),
        (lambda t: t.assign(passes=t.passes / 2), "fewer passes than epochs"),
        (lambda t: t.assign(time=-t.time), "a time is not a positive number"),
        (lambda t: t.assign(task=t.task + 1), "task must be a whole number below 8"),
        (lambda t: t.assign(value="__import__('os')"), "not a table of numbers"),
    ],
)
def test_a_forged_curve_is_caught(entry, edit, fault):
    forge(entry, edit)
    assert fault in refused(entry)


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"data_checksums": ["0" * 64] * 8}, "the data's checksum is not the suite's"),
        ({"format": 2}, "has format 2, and this release reads 1"),
        ({"solver_file": "solvers/../x.py"}, "solver_file"),
        ({"suite": "offline-9"}, "There is no suite"),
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


def test_a_plausible_forgery_is_caught_by_a_rerun(guide, entry):
    forge(entry, lambda t: t.assign(epochs=t.epochs / 2, passes=t.passes / 2))
    assert cli("verify", entry).exit_code == 0
    assert "has epochs 0.5, but run again it has 1" in refused(
        entry, "--rerun", "--benchmark", guide[0]
    )
    forge(entry, solver_hash="0" * 64)
    assert "not the file that made these" in refused(entry, "--rerun", "--benchmark", guide[0])


def test_a_rerun_allows_for_another_processors_round_off_and_no_more(guide, entry):
    words = ("--rerun", "--benchmark", guide[0])
    forge(entry, lambda t: t.assign(passes=1.01 * t.passes))
    assert cli("verify", entry, *words).exit_code == 0
    forge(entry, lambda t: t.assign(passes=1.02 * t.passes))
    assert "has passes 1.0302, but run again it has 1" in refused(entry, *words)


def test_time_is_relative_and_each_entry_is_ranked_where_it_belongs(entry, tmp_path):
    slow, gpu = (shutil.copytree(entry, entry.with_name(name)) for name in ("slow", "gpu"))
    forge(slow, lambda t: t.assign(time=3 * t.time), hardware="<script>alert(1)</script>")
    forge(gpu, lambda t: t.assign(epochs=np.nan, passes=np.nan), device="A card")
    costs = cost_tables([read_submission(folder) for folder in (entry, slow)])
    np.testing.assert_allclose(costs["time"].slow, costs["time"].mine)

    assert cli("leaderboard", "--submissions", entry.parents[1], "-o", tmp_path).exit_code == 0
    _, *tables = (
        (tmp_path / "leaderboard.md").read_text(encoding="utf-8").split("## offline-1: by ")
    )
    assert {
        table.splitlines()[0]: {n for n in ("mine", "slow", "gpu") if f"| {n} |" in table}
        for table in tables
    } == {"passes": {"mine", "slow"}, "time, CPU": {"mine", "slow"}, "time, GPU": {"gpu"}}
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "http" not in page


def test_the_stored_entries_open_and_rank(tmp_path):
    outcome = cli("leaderboard", "--submissions", ROOT / "leaderboard/submissions", "-o", tmp_path)
    assert outcome.exit_code == 0, outcome.output
    assert "| ARNGM |" in (tmp_path / "leaderboard.md").read_text(encoding="utf-8")
